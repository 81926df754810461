// Anonymous memory between two inaccessible ranges, so that running off either end faults.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>

namespace unigpu::detail::cpu {

inline size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

class GuardedPages {
 public:
  // A multiple of every page size in use.
  static constexpr size_t kGuardBytes = 256 << 10;

  explicit GuardedPages(size_t nbytes) : size_(round_up(nbytes, sysconf(_SC_PAGESIZE))) {
    void* whole = mmap(nullptr, span(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole == MAP_FAILED) throw std::bad_alloc();
    start_ = static_cast<char*>(whole) + kGuardBytes;
    if (mprotect(start_, size_, PROT_READ | PROT_WRITE) != 0) {
      munmap(whole, span());
      throw std::bad_alloc();
    }
  }
  GuardedPages(const GuardedPages&) = delete;
  ~GuardedPages() { munmap(start_ - kGuardBytes, span()); }

  char* begin() const { return start_; }
  char* end() const { return start_ + size_; }
  size_t size() const { return size_; }
  bool is_just_below(const char* address) const {
    return address < start_ && address >= start_ - kGuardBytes;
  }

 private:
  size_t span() const { return size_ + 2 * kGuardBytes; }

  char* start_;
  size_t size_;
};

}  // namespace unigpu::detail::cpu
