// The allocator. It keeps clear of the C library's heap, so that a kernel that runs off the end
// of an array reaches other arrays or a guard, and never the interpreter's own data.
#pragma once

#include <sys/stat.h>

#include <map>
#include <set>

#include "faults.hpp"
#include "module.hpp"
#include "pages.hpp"
#include "shadow.hpp"

namespace unigpu::detail::cpu {

// One mapping: a large allocation, or equal slots for small ones.
struct Slab {
  Slab(size_t nbytes, size_t slot_bytes, int kind)
      : pages(nbytes), slot_bytes(slot_bytes), kind(kind) {}

  size_t slots() const { return pages.size() / slot_bytes; }

  GuardedPages pages;
  const size_t slot_bytes;
  const int kind;
  size_t next_unused = 0, live = 0;
  std::vector<char*> freed;
  std::optional<Descriptor> file;  // Once it is shared with other processes.
  bool is_retired = false;         // No more slots are handed out.
};

struct Allocation {
  size_t nbytes;
  int kind;
  Slab* slab;  // Null for memory that was registered or imported.
  char* slot;
  bool is_checked;
};

// Memory that kernels may use.
struct Range {
  uintptr_t begin = 0, end = 0;
  bool starts_uninitialised = false;

  static Range of(const void* address, size_t nbytes, bool starts_uninitialised = false) {
    return {uintptr_t(address), uintptr_t(address) + nbytes, starts_uninitialised};
  }
  bool holds(uintptr_t address) const { return address >= begin && address < end; }
  size_t distance(uintptr_t address) const {
    return address < begin ? begin - address : address < end ? 0 : address - end;
  }
};

// An overrun is seen only if it lands in no other allocation, so a larger one gets more room.
inline size_t margin_of_checked(size_t nbytes) {
  return round_up(std::min<size_t>(nbytes, 1 << 20), kPageBytes);
}

// What another process needs to map an allocation.
struct Export {
  uint64_t descriptor, inode, offset, nbytes;
};

// Every method needs `mutex` to be held.
class Memory {
 public:
  static constexpr size_t kAlignment = 256;

  std::mutex mutex;

  // Checked memory has a `margin` of unused bytes on each side.
  char* allocate(size_t nbytes, int kind, size_t margin) {
    const size_t needed = nbytes + 2 * margin;
    Slab* slab;
    if (needed > kLargestSlot) {
      slab = new Slab(needed, needed, kind);
      slab->is_retired = true;
      if (needed >= kHugePageThreshold) {
        madvise(slab->pages.begin(), slab->pages.size(), MADV_HUGEPAGE);
      }
    } else {
      size_t slot_bytes = kAlignment;
      while (slot_bytes < needed) slot_bytes *= 2;
      auto& open = open_slabs_[{kind, slot_bytes}];
      if (open.empty())
        open.insert(new Slab(std::max(kSlabBytes, 8 * slot_bytes), slot_bytes, kind));
      slab = *open.begin();
      if (slab->live + 1 == slab->slots()) open.erase(slab);
    }
    char* slot;
    if (slab->next_unused < slab->slots()) {
      slot = slab->pages.begin() + slab->next_unused++ * slab->slot_bytes;
    } else {
      slot = slab->freed.back();
      slab->freed.pop_back();
    }
    ++slab->live;
    allocations_[slot + margin] = {nbytes, kind, slab, slot, margin > 0};
    return slot + margin;
  }

  // Takes note of memory that is not ours.
  void adopt(char* address, size_t nbytes, int kind) {
    if (!foreign_.try_emplace(address, Allocation{nbytes, kind, nullptr, nullptr, false}).second) {
      throw std::invalid_argument("the range is registered already");
    }
  }

  size_t disown(char* address) { return take(foreign_, address).nbytes; }

  // Other memory that checked kernels may use. Loans may overlap, and the same one may repeat.
  void lend(const Range& range) {
    loans_.insert({range.begin, range.end});
    loan_sizes_.insert(range.end - range.begin);
  }

  bool take_back(const Range& range) {
    const auto found = loans_.find({range.begin, range.end});
    if (found == loans_.end()) return false;
    loans_.erase(found);
    loan_sizes_.erase(loan_sizes_.find(range.end - range.begin));
    return true;
  }

  // The allocation, registration or loan that holds `address`; an empty range if there is none.
  Range range_at(uintptr_t address) const {
    for (const auto* table : {&allocations_, &foreign_}) {
      const auto next = table->upper_bound(reinterpret_cast<char*>(address));
      if (next != table->begin() && range_of(*std::prev(next)).holds(address)) {
        return range_of(*std::prev(next));
      }
    }
    for (auto loan = loans_.upper_bound({address, UINTPTR_MAX}); loan != loans_.begin();) {
      --loan;
      if (address < loan->second) return {loan->first, loan->second};
      if (address - loan->first >= *loan_sizes_.rbegin()) break;
    }
    return {};
  }

  // For an error's message, so it may take its time.
  Range range_near(uintptr_t address) const {
    Range nearest;
    const auto consider = [&](const Range& range) {
      if (range.distance(address) < nearest.distance(address)) nearest = range;
    };
    for (const auto& entry : allocations_) consider(range_of(entry));
    for (const auto& entry : foreign_) consider(range_of(entry));
    for (const auto& [begin, end] : loans_) consider({begin, end});
    return nearest;
  }

  const Allocation& allocation_at(char* address) const { return allocations_.at(address); }

  void free(char* address) {
    const Allocation allocation = take(allocations_, address);
    Slab* slab = allocation.slab;
    --slab->live;
    if (!slab->is_retired) {
      slab->freed.push_back(allocation.slot);
      auto& open = open_slabs_[{slab->kind, slab->slot_bytes}];
      open.insert(slab);
      // One empty slab is kept, so that allocating and freeing in turn maps nothing.
      if (slab->live == 0 && (open.size() > 1 || slab->file)) retire(slab);
    }
    if (slab->is_retired && slab->live == 0) delete slab;
  }

  // The kind of the memory that holds `address`, or -1.
  int kind_at(char* address) const {
    for (const auto* table : {&allocations_, &foreign_}) {
      auto found = table->upper_bound(address);
      if (found == table->begin()) continue;
      --found;
      if (address < found->first + found->second.nbytes) return found->second.kind;
    }
    return -1;
  }

  Export share(char* address) {
    const Allocation& allocation = allocations_.at(address);
    Slab& slab = *allocation.slab;
    if (!slab.file) move_to_file(slab);
    struct stat status;
    if (fstat(slab.file->number, &status) != 0) throw_errno();
    return {uint64_t(slab.file->number), status.st_ino, uint64_t(address - slab.pages.begin()),
            allocation.nbytes};
  }

  // In a forked child, where a shared slab's free slots are still the parent's.
  void retire_shared_slabs() {
    for (const auto& [address, allocation] : allocations_) {
      if (allocation.slab->file) retire(allocation.slab);
    }
  }

 private:
  static constexpr size_t kLargestSlot = 1 << 20, kSlabBytes = 1 << 20;
  static constexpr size_t kHugePageThreshold = 4 << 20;

  static Range range_of(const std::pair<char* const, Allocation>& entry) {
    return Range::of(entry.first, entry.second.nbytes, entry.second.is_checked);
  }

  static Allocation take(std::map<char*, Allocation>& table, char* address) {
    const Allocation allocation = table.at(address);
    table.erase(address);
    return allocation;
  }

  void retire(Slab* slab) {
    if (!slab->is_retired) open_slabs_[{slab->kind, slab->slot_bytes}].erase(slab);
    slab->is_retired = true;
  }

  // Memory is private until it is exported: that is faster, and a forked child gets its own copy.
  // Kernels may be writing to the slab, so it is read-only while it moves, and they wait.
  static void move_to_file(Slab& slab) {
    char* begin = slab.pages.begin();
    const size_t nbytes = slab.pages.size();
    slab.file.emplace(memfd_create("unigpu-memory", MFD_CLOEXEC));
    FaultHandlers::arm();
    const MovingPages::Move move(moving_pages);
    try {
      if (mprotect(begin, nbytes, PROT_READ) != 0) throw_errno();
      slab.file->write_all(begin, nbytes);
      if (mmap(begin, nbytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, slab.file->number,
               0) == MAP_FAILED) {
        throw_errno();
      }
    } catch (...) {
      mprotect(begin, nbytes, PROT_READ | PROT_WRITE);
      slab.file.reset();
      throw;
    }
  }

  std::map<char*, Allocation> allocations_, foreign_;
  std::multiset<std::pair<uintptr_t, uintptr_t>> loans_;
  std::multiset<size_t> loan_sizes_;
  std::map<std::pair<int, size_t>, std::set<Slab*>> open_slabs_;
};

}  // namespace unigpu::detail::cpu
