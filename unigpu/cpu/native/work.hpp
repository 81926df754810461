// Something that a stream does: numbered items, which any number of workers claim in order.
#pragma once

#include <atomic>
#include <functional>

#include "failure.hpp"
#include "faults.hpp"
#include "order.hpp"

namespace unigpu::detail::cpu {

class Block;

class Work {
 public:
  virtual ~Work() = default;

  // Runs items on the calling worker until none is left or one fails.
  void take_part(Block& block) {
    Escape escape;
    FaultHandlers::arm();
    if (sigsetjmp(escape.target, 0) == 0) {
      current_escape = &escape;
      run_items(block);
    } else if (escape.signal != 0) {
      current_escape = nullptr;
      fail(describe(escape, block));
    }
    current_escape = nullptr;
    leave(block);
  }

  // The first failure stands, and the other workers stop.
  void fail(Failure found) {
    if (!cancelled.exchange(true)) failure = std::make_shared<Failure>(std::move(found));
  }

  void fail_for_memory() { fail({"the host ran out of memory while it ran queued work", {}}); }

  bool has_unclaimed_items() const { return next_ < count; }

  // Whether the work was given an address in this range.
  virtual bool mentions(uintptr_t begin, uintptr_t end) const = 0;

  uint64_t count = 1;
  uint64_t items_per_claim = 1;
  bool is_checked = false;
  Position position;  // Only if it is checked.
  std::atomic<bool> cancelled{false};
  std::shared_ptr<Failure> failure;

 protected:
  virtual void enter(Block&) {}
  virtual void run(Block& block, uint64_t item) = 0;
  virtual void leave(Block&) {}
  virtual Failure describe(const Escape& escape, const Block& block) const = 0;

 private:
  __attribute__((noinline)) void run_items(Block& block) {
    try {
      uint64_t item = next_.fetch_add(items_per_claim);
      if (item < count) enter(block);
      for (; item < count && !cancelled; item = next_.fetch_add(items_per_claim)) {
        const uint64_t end = std::min(count, item + items_per_claim);
        for (; item < end; ++item) run(block, item);
      }
    } catch (const std::bad_alloc&) {
      fail_for_memory();
    }
  }

  std::atomic<uint64_t> next_{0};
};

}  // namespace unigpu::detail::cpu
