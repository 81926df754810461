// The memory that a checked kernel may use, and what to say about an address outside it.
#pragma once

#include "checker.hpp"

namespace unigpu::detail::cpu {

// The part of one shadow page that lies in one region.
struct Window {
  uintptr_t begin = 0, end = 0;
  Page* page = nullptr;  // Null for memory that is not tracked.
  bool is_shared = false;
  bool starts_uninitialised = false;
};

class Regions {
 public:
  Regions(Checker& checker, const Position& position) : checker_(checker), position_(position) {}

  void add_shared(Range range) { shared_.push_back(range); }
  void add_untracked(Range range) { untracked_.push_back(range); }

  void begin_block() {
    for (const Range& range : shared_) {
      memset(reinterpret_cast<void*>(range.begin), kUninitialised, range.end - range.begin);
      shared_shadow_.set_written(range.begin, range.end - range.begin, false);
    }
  }

  // To be called whenever others may have changed the checker.
  void refresh() {
    if (std::exchange(generation_, checker_.generation) != generation_) {
      windows_.fill({});
      with_margins_ = {};
    }
  }

  // Null if the address lies in no region.
  const Window* find(uintptr_t address) {
    const uintptr_t page = address >> kPageShift;
    Window& window = windows_[(page ^ page >> 8 ^ page >> 16) % windows_.size()];
    return (address >= window.begin && address < window.end) || open(address, window) ? &window
                                                                                      : nullptr;
  }

  // Whether an access that is out of bounds reaches only an array and the unused bytes round it.
  bool is_harmless(uintptr_t address, size_t nbytes) {
    if (!with_margins_.holds(address)) {
      const auto [range, is_shared] = array_near(address);
      const size_t margin = is_shared ? kNearShared
                            : range.starts_uninitialised
                                ? margin_of_checked(range.end - range.begin)
                                : 0;
      with_margins_ = {range.begin - margin, range.end + margin};
    }
    return with_margins_.holds(address) && nbytes <= with_margins_.end - address;
  }

  // Such as "in shared memory: 4 bytes, 0 bytes past the end of an array of 128 bytes".
  std::string describe_outside(uintptr_t address, size_t nbytes) {
    std::string text = describe_near(address, nbytes);
    if (!text.empty()) return text;
    text = describe_near(address - (nbytes << 32), nbytes);
    if (!text.empty()) return text + " (an unsigned index has wrapped round)";
    return format("in global memory: %zu bytes at 0x%lx, which is in no live allocation", nbytes,
                  address);
  }

 private:
  static constexpr size_t kNearShared = 8 << 10, kNearGlobal = 1 << 20;

  __attribute__((noinline)) bool open(uintptr_t address, Window& window) {
    const auto holds = [&](const Range& range) { return range.holds(address); };
    Range range;
    if (auto found = std::find_if(shared_.begin(), shared_.end(), holds); found != shared_.end()) {
      range = *found;
      window = {0, 0, &shared_shadow_.page(address), true, true};
    } else if (found = std::find_if(untracked_.begin(), untracked_.end(), holds);
               found != untracked_.end()) {
      range = *found;
      window = {};
    } else {
      std::unique_lock lock(checker_.memory.mutex);
      range = checker_.memory.range_at(address);
      lock.unlock();
      if (!range.holds(address)) return false;
      window = {0, 0, &checker_.shadow.page(address), false, range.starts_uninitialised};
      window.page->drop_settled(position_.stream, position_.horizon);
    }
    window.begin = std::max(range.begin, address & -kPageBytes);
    window.end = std::min(range.end, (address & -kPageBytes) + kPageBytes);
    return true;
  }

  // The nearest one, and whether it is in shared memory.
  std::pair<Range, bool> array_near(uintptr_t address) {
    const auto closer = [&](const Range& a, const Range& b) {
      return a.distance(address) < b.distance(address);
    };
    const auto shared = std::min_element(shared_.begin(), shared_.end(), closer);
    const bool is_shared = shared != shared_.end() && shared->distance(address) < kNearShared;
    const std::lock_guard lock(checker_.memory.mutex);
    return {is_shared ? *shared : checker_.memory.range_near(address), is_shared};
  }

  std::string describe_near(uintptr_t address, size_t nbytes) {
    const auto [range, is_shared] = array_near(address);
    if (range.end == 0 || range.distance(address) > kNearGlobal) return "";
    const std::string where =
        address < range.begin ? format("%lu bytes before the start", range.begin - address)
        : address < range.end ? "running over the end"
                              : format("%lu bytes past the end", address - range.end);
    return format("in %s memory: %zu bytes, %s of an %s of %lu bytes",
                  is_shared ? "shared" : "global", nbytes, where.c_str(),
                  is_shared ? "array" : "allocation", range.end - range.begin);
  }

  Checker& checker_;
  const Position& position_;
  std::vector<Range> shared_, untracked_;
  Range with_margins_;
  Shadow shared_shadow_;
  std::array<Window, 256> windows_;
  uint64_t generation_ = 0;
};

}  // namespace unigpu::detail::cpu
