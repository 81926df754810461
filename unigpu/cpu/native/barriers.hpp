// Whether all threads of a checked block wait at one and the same barrier.
#pragma once

#include <bitset>

#include "block.hpp"

namespace unigpu::detail::cpu {

class Barriers {
 public:
  explicit Barriers(Block& block) : block_(block), module_(*block.function->module) {}

  // `frame` holds the caller's frame pointer, and then its return address.
  void arrive(unsigned thread, int line, uintptr_t instruction, const void* frame) {
    Arrival arrival{thread, line, 1, {instruction}};
    const auto* record = static_cast<const uintptr_t*>(frame);
    while (module_.layout.has_frame_pointers && arrival.depth < kDeepest) {
      const auto* outer = reinterpret_cast<const uintptr_t*>(record[0]);
      if (outer <= record || uintptr_t(outer) > uintptr_t(block_.stacks.first.end()) - 16) break;
      record = outer;
      if (record[1] - module_.base >= module_.size) break;
      arrival.calls[arrival.depth++] = record[1] - 1;
    }
    if (arrived_.none()) {
      first_ = arrival;
    } else if (line != first_.line || arrival.calls != first_.calls) {
      note_other_barrier(arrival);
    }
    arrived_.set(thread);
  }

  void release() {
    if (arrived_.count() < block_.size()) {
      block_.note(first_.thread, first_.calls[0], Cause::kBarrier, [&] {
        unsigned absent = 0;
        while (arrived_[absent]) ++absent;
        return about(absent, "exited without reaching it");
      });
    }
    arrived_.reset();
  }

 private:
  static constexpr unsigned kDeepest = 8;

  struct Arrival {
    unsigned thread;
    int line;
    unsigned depth;
    std::array<uintptr_t, kDeepest> calls;  // The innermost comes first.

    uintptr_t hash() const {
      uintptr_t sum = line;
      for (uintptr_t call : calls) sum = sum * 0x9e3779b97f4a7c15 + call;
      return sum;
    }
  };

  std::string about(unsigned thread, const char* what) const {
    return "divergent barrier: thread " + spell_index(thread, block_.context.block) + " " + what;
  }

  __attribute__((noinline)) void note_other_barrier(const Arrival& other) {
    if (!block_.work->is_new(Cause::kBarrier, first_.hash(), other.hash())) return;
    Failure found = block_.failure(first_.thread, first_.calls[0], Cause::kBarrier,
                                   about(other.thread, "waits at another one" UNIGPU_PLACE),
                                   module_.place(other.calls[0]));
    // The line is the same, but the calls that lead to it differ. Either a helper was called from
    // two branches, which is a bug, or the compiler has copied one call, which is none.
    if (other.line == first_.line) {
      found.first_chain = first_.depth;
      found.places.clear();
      for (const Arrival& arrival : {first_, other}) {
        for (unsigned level = 0; level < arrival.depth; ++level) {
          found.places.push_back(module_.place(arrival.calls[level]));
        }
      }
    }
    block_.work->note(std::move(found));
  }

  Block& block_;
  const Module& module_;
  std::bitset<kMaxThreads> arrived_;
  Arrival first_;
};

}  // namespace unigpu::detail::cpu
