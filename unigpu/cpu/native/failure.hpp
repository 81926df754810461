// What went wrong in queued work, kept until a wait reports it.
#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace unigpu::detail::cpu {

using Image = std::shared_ptr<const std::string>;

// An instruction of an image, which Python turns into a file and a line.
struct Place {
  Image image;
  uint64_t offset;
};

// In a message: the next of the failure's places, and a mangled name. Python fills them in.
#define UNIGPU_PLACE "\x01"
#define UNIGPU_NAME "\x02%s\x02"

struct Failure {
  std::string message;
  std::vector<Place> places;
  bool from_checker = false;
  bool reported = false;
};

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
