// Where the waiting threads of a block keep their stacks.
//
// Each has a stack of its own if it can. Otherwise they take turns on the first one, whose used
// part is copied out and in. That is several times slower, but puts all locals in one range.
#pragma once

#include <sys/resource.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "pages.hpp"

namespace unigpu::detail::cpu {

constexpr unsigned kMaxThreads = 1024;  // Mirrored in variant.py.
// Twice a GPU's limit on local memory, which leaves room for the C library's frames.
constexpr size_t kKernelStackBytes = 1 << 20;

class Stacks {
 public:
  const GuardedPages first{kKernelStackBytes};

  Stacks() { tops_[0] = first.end(); }

  ~Stacks() {
    in_process_ -= own_.size();
    for (Copy& copy : copies_) free(copy.bytes);
  }

  // Whether there now is a stack for each of so many threads.
  bool provide(unsigned threads) {
    if (threads - 1 <= own_.size()) return true;
    if (in_process_ + threads - own_.size() > kMostInProcess) return false;
    if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) return false;
    try {
      while (own_.size() < threads - 1) {
        // The odd page and the offset spread the tops over the sets of the TLB and of the cache.
        const size_t offset = own_.size() * 320 % 4096;
        char* const end = own_.emplace_back(kKernelStackBytes + 4096).end();
        tops_[own_.size()] = end - offset;
        ++in_process_;
      }
    } catch (const std::bad_alloc&) {
      // The program needs what is left, so no worker tries again.
      in_process_ += kMostInProcess - own_.size();
      own_.clear();
      return false;
    }
    return true;
  }

  char* top(unsigned thread) const { return tops_[thread]; }

  bool has_guard_at(const char* address) const {
    bool has = first.is_just_below(address);
    for (const GuardedPages& stack : own_) has |= stack.is_just_below(address);
    return has;
  }

  // Copies the first stack out, from `lowest` up. False if there is no memory for it.
  bool save(unsigned thread, const char* lowest) {
    Copy& copy = copies_[thread];
    copy.size = first.end() - lowest;
    if (copy.size > copy.capacity) {
      char* larger = static_cast<char*>(realloc(copy.bytes, copy.size));
      if (!larger) return false;
      copy.bytes = larger;
      copy.capacity = copy.size;
    }
    memcpy(copy.bytes, lowest, copy.size);
    return true;
  }

  void restore(unsigned thread) const {
    const Copy& copy = copies_[thread];
    memcpy(first.end() - copy.size, copy.bytes, copy.size);
  }

 private:
  struct Copy {
    char* bytes;
    unsigned size, capacity;
  };

  // Stacks are hardly touched, but would count in full against a limit that a batch system has set.
  static bool is_limited(int resource) {
    rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
  }

  // Each takes two mappings, of which Linux allows a process 65,530.
  static constexpr size_t kMostInProcess = 8192;
  static inline std::atomic<size_t> in_process_{0};

  std::deque<GuardedPages> own_;
  char* tops_[kMaxThreads];
  Copy copies_[kMaxThreads]{};
};

}  // namespace unigpu::detail::cpu
