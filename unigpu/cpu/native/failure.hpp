// What went wrong in queued work, kept until a wait reports it.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

// A debugger stops here at each failure, in the thread that met it.
extern "C" __attribute__((visibility("default"), noinline)) inline void unigpu_on_failure() {
  asm volatile("");
}

namespace unigpu::detail::cpu {

using Image = std::shared_ptr<const std::string>;

// An instruction of an image, which Python turns into a file and a line.
struct Place {
  Image image;
  uint64_t offset;

  bool operator==(const Place& other) const {
    return image == other.image && offset == other.offset;
  }
};

// In a message: the next of the failure's places, and a mangled name. Python fills them in.
#define UNIGPU_PLACE "\x01"
#define UNIGPU_NAME "\x02%s\x02"

// A fault, or a kind of the checker's findings. Mirrored in failures.py.
enum class Cause : unsigned {
  kFault,
  kBounds,
  kAlignment,
  kUninitialised,
  kRace,
  kBarrier,
  kMask,
  kShift,
  kStream,
  kExport,
  kLimit
};

struct Failure {
  std::string message;
  std::vector<Place> places;
  Cause cause = Cause::kFault;
  std::string kernel = {};
  bool ends_work = true;
  // If not zero, `places` is two chains of calls, of which the first is this long. The finding
  // stands only if they lead through different lines of the source.
  size_t first_chain = 0;
  bool reported = false;

  bool repeats(const Failure& other) const {
    return !ends_work && !other.ends_work && cause == other.cause && places == other.places &&
           kernel == other.kernel;
  }
};

using FailurePointer = std::shared_ptr<Failure>;

inline std::string format_list(const char* pattern, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int size = vsnprintf(nullptr, 0, pattern, arguments);
  std::string text(size > 0 ? size : 0, '\0');
  vsnprintf(text.data(), text.size() + 1, pattern, again);
  va_end(again);
  return text;
}

__attribute__((format(printf, 1, 2))) inline std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text = format_list(pattern, arguments);
  va_end(arguments);
  return text;
}

}  // namespace unigpu::detail::cpu
