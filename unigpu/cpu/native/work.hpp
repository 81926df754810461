// Something that a stream does: numbered items, which any number of workers claim in order.
#pragma once

#include <time.h>

#include <atomic>
#include <functional>
#include <set>
#include <tuple>

#include "../abi.h"
#include "failure.hpp"
#include "faults.hpp"
#include "order.hpp"

namespace unigpu::detail::cpu {

class Block;

inline uint64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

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
    unigpu_cpu_thread_locals = nullptr;
    leave(block);
  }

  // The first failure stands, and the other workers stop.
  void fail(Failure found) {
    if (!cancelled.exchange(true)) failure = std::make_shared<Failure>(std::move(found));
  }

  // These three need the checker's turn. The first is true once for each cause and pair of sites.
  bool is_new(Cause cause, uintptr_t site, uintptr_t other_site) {
    return seen_.insert({cause, site, other_site}).second;
  }

  // A finding after which the work goes on.
  void note(Failure found) {
    found.ends_work = false;
    const bool may_be_allowed = found.first_chain || allowed_causes >> unsigned(found.cause) & 1;
    if (!may_be_allowed && deadline_ns_ == 0) deadline_ns_ = now_ns() + kGraceNs;
    findings.push_back(std::make_shared<Failure>(std::move(found)));
    if (!findings.back()->first_chain) unigpu_on_failure();
  }

  // A bug may have sent the kernel into an endless loop, and its result is not wanted anyway.
  void leave_if_stopped() {
    if (deadline_ns_ != 0 && now_ns() > deadline_ns_) {
      fail({"the launch was ended a second after its first finding", {}});
    }
    if (cancelled) leave_work();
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
  unsigned allowed_causes = 0;  // A bit for each cause that some rule names.
  std::vector<FailurePointer> findings;
  FailurePointer failure;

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

  static constexpr uint64_t kGraceNs = 1'000'000'000;

  std::atomic<uint64_t> next_{0};
  std::set<std::tuple<Cause, uintptr_t, uintptr_t>> seen_;
  uint64_t deadline_ns_ = 0;
};

}  // namespace unigpu::detail::cpu
