// Reads of shared memory that no thread has written. One is harmless if its value is only copied to
// other shared memory, which then counts as unwritten too.
#pragma once

#include <optional>

#include "regions.hpp"

namespace unigpu::detail::cpu {

class Strays {
 public:
  explicit Strays(Block& block) : block_(block) {}

  // Before each access. `page` is null unless it is a plain store to shared memory.
  void before_access(Page* page, uintptr_t address, unsigned nbytes) {
    if (!page && !stray_) return;
    const Store store{page, address, nbytes, block_.thread()};
    if (stray_) judge(store);
    if (page) last_store_ = store;
  }

  void note(uintptr_t instruction, size_t nbytes, Kind kind) {
    confirm();
    // In a copy of a struct, the store's hook comes before the read's.
    const Store copy = kind == Kind::kRead ? std::exchange(last_store_, {}) : Store{};
    stray_ = {instruction, nbytes, block_.thread(), copy, false};
    if (kind != Kind::kRead) confirm();
  }

  void confirm() {
    if (stray_) judge({});
  }

 private:
  struct Store {
    Page* page;
    uintptr_t address;
    size_t nbytes;
    int thread;
  };

  struct Stray {
    uintptr_t instruction;
    size_t nbytes;
    int thread;
    Store copy;
    bool has_tried_next;

    bool fits(const Store& store) const {
      return store.page && store.nbytes == nbytes && store.thread == thread;
    }
  };

  // `next` has not happened yet.
  __attribute__((noinline)) void judge(const Store& next) {
    Stray stray = *std::exchange(stray_, {});
    const auto* bytes = reinterpret_cast<const uint8_t*>(stray.copy.address);
    const auto is_poison = [](uint8_t byte) { return byte == kUninitialised; };
    if (stray.fits(stray.copy) && std::all_of(bytes, bytes + stray.nbytes, is_poison)) {
      stray.copy.page->set_written(stray.copy.address % kPageBytes, stray.nbytes, false);
    } else if (stray.fits(next) && !stray.has_tried_next) {
      stray_ = {stray.instruction, stray.nbytes, stray.thread, next, true};
    } else {
      block_.note(stray.thread, stray.instruction, Cause::kUninitialised, [&] {
        return format(
            "read of uninitialised shared memory: no thread of the block has written these %zu "
            "bytes, or a barrier is missing (a race)",
            stray.nbytes);
      });
    }
  }

  Block& block_;
  Store last_store_{};
  std::optional<Stray> stray_;
};

}  // namespace unigpu::detail::cpu
