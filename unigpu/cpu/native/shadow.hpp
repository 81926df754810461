// What the checker remembers about each byte: whether it was written, and who last used it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace unigpu::detail::cpu {

// Volatile accesses count as atomic ones, as in NVIDIA's memory model.
enum class Kind : uint8_t { kRead, kWrite, kAtomicRead, kAtomicWrite };

inline bool writes(Kind kind) { return kind == Kind::kWrite || kind == Kind::kAtomicWrite; }
inline bool is_atomic(Kind kind) { return kind >= Kind::kAtomicRead; }
inline bool conflict(Kind a, Kind b) {
  return (writes(a) || writes(b)) && !(is_atomic(a) && is_atomic(b));
}
inline const char* name_of(Kind kind) {
  constexpr const char* kNames[] = {"read", "write", "atomic read", "atomic write"};
  return kNames[int(kind)];
}

struct Access {
  uint64_t serial : 52;  // Names the operation and the block. Zero for no access.
  uint64_t thread : 10;
  // A GPU updates a small element by swapping the word around it, which harms no neighbour. So an
  // access of under four bytes never races with an atomic read of four.
  uint64_t is_narrow : 1;
  uint64_t is_word_read : 1;
  uint32_t time;         // Counts the block's barriers, fences and warp operations.
  uint32_t instruction;  // An offset in the kernel's image.

  bool may_race_with(const Access& other) const {
    return !(is_narrow & other.is_word_read) && !(is_word_read & other.is_narrow);
  }
};

constexpr unsigned kPageShift = 10;
constexpr uintptr_t kPageBytes = uintptr_t{1} << kPageShift;

// The accesses of one kind that one stream made to one page, in cells as wide as they allow.
class Plane {
 public:
  Plane(uint64_t stream, Kind kind, bool is_second)
      : stream(stream), kind(kind), is_second(is_second) {}

  template <class Visit>
  void for_each(unsigned offset, unsigned nbytes, Visit visit) {
    Access* cells = cells_ ? cells_.get() : &whole_;
    const unsigned last = (offset + nbytes - 1) >> shift_;
    for (unsigned index = offset >> shift_; index <= last; ++index) visit(cells[index]);
  }

  // Makes the cells narrow enough for these bytes to have their own.
  void fit(unsigned offset, unsigned nbytes) {
    const unsigned shift = __builtin_ctz(offset | nbytes);
    if (shift < shift_) refine(shift);
  }

  uint64_t stream;
  uint64_t latest = 0;  // No cell has a higher serial number.
  Kind kind;
  bool is_second;  // For accesses that may overlap in time with those of the first such plane.

 private:
  __attribute__((noinline)) void refine(unsigned shift) {
    std::unique_ptr<Access[]> finer(new Access[kPageBytes >> shift]);
    for (unsigned index = 0; index < kPageBytes >> shift; ++index) {
      finer[index] = cells_ ? cells_[index >> (shift_ - shift)] : whole_;
    }
    cells_ = std::move(finer);
    shift_ = shift;
  }

  uint8_t shift_ = kPageShift;
  Access whole_{};
  std::unique_ptr<Access[]> cells_;
};

class Page {
 public:
  Plane& plane(uint64_t stream, Kind kind, bool is_second = false) {
    for (Plane& plane : planes) {
      if (plane.kind == kind && plane.stream == stream && plane.is_second == is_second)
        return plane;
    }
    return planes.emplace_back(stream, kind, is_second);
  }

  // Drops the other streams' planes that hold nothing after `horizon`.
  void drop_settled(uint64_t stream, uint64_t horizon) {
    const auto settled = [&](const Plane& plane) {
      return plane.stream != stream && plane.latest <= horizon;
    };
    planes.erase(std::remove_if(planes.begin(), planes.end(), settled), planes.end());
  }

  bool is_written(unsigned offset) const { return written_[offset / 64] >> offset % 64 & 1; }

  void set_written(unsigned offset, unsigned nbytes, bool value) {
    while (nbytes > 0) {
      const unsigned count = std::min(nbytes, 64 - offset % 64);
      const uint64_t bits = ~uint64_t{0} >> (64 - count) << offset % 64;
      uint64_t& word = written_[offset / 64];
      word = value ? word | bits : word & ~bits;
      offset += count;
      nbytes -= count;
    }
  }

  bool is_all_written() const {
    return std::all_of(written_.begin(), written_.end(), [](uint64_t word) { return ~word == 0; });
  }

  std::vector<Plane> planes;

 private:
  std::array<uint64_t, kPageBytes / 64> written_{};
};

// Calls `visit(address, nbytes)` for each part of a range that lies in one page.
template <class Visit>
inline void for_each_piece(uintptr_t address, size_t nbytes, Visit visit) {
  while (nbytes > 0) {
    const unsigned count = std::min(nbytes, kPageBytes - address % kPageBytes);
    visit(address, count);
    address += count;
    nbytes -= count;
  }
}

class Shadow {
 public:
  Page& page(uintptr_t address) {
    Group& group = groups_[address / kGroupBytes];
    std::unique_ptr<Page>& page = group.pages[address % kGroupBytes / kPageBytes];
    if (!page) {
      page = std::make_unique<Page>();
      ++group.count;
    }
    return *page;
  }

  Page* find(uintptr_t address) {
    const auto group = groups_.find(address / kGroupBytes);
    if (group == groups_.end()) return nullptr;
    return group->second.pages[address % kGroupBytes / kPageBytes].get();
  }

  void set_written(uintptr_t begin, size_t size, bool value) {
    for_each_piece(begin, size, [&](uintptr_t address, unsigned nbytes) {
      page(address).set_written(address % kPageBytes, nbytes, value);
    });
  }

  void forget(uintptr_t begin, size_t size) {
    for_each_piece(begin, size, [&](uintptr_t address, unsigned nbytes) {
      Page* page = find(address);
      if (page && nbytes == kPageBytes) {
        Group& group = groups_[address / kGroupBytes];
        group.pages[address % kGroupBytes / kPageBytes].reset();
        if (--group.count == 0) groups_.erase(address / kGroupBytes);
      } else if (page) {
        const unsigned offset = address % kPageBytes;
        page->set_written(offset, nbytes, false);
        for (Plane& plane : page->planes) {
          plane.fit(offset, nbytes);
          plane.for_each(offset, nbytes, [](Access& access) { access = {}; });
        }
      }
    });
  }

 private:
  static constexpr uintptr_t kGroupBytes = 64 * kPageBytes;
  struct Group {
    std::array<std::unique_ptr<Page>, kGroupBytes / kPageBytes> pages;
    unsigned count = 0;
  };
  std::unordered_map<uintptr_t, Group> groups_;
};

}  // namespace unigpu::detail::cpu
