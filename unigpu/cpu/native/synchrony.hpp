// Which accesses the barriers, warp operations and hand-offs of a running block have ordered.
//
// A hand-off is a fence, then an atomic write, then an atomic read of that location. It is tracked
// for whole blocks, and inside a block for whole warps, which errs on the side of silence.
#pragma once

#include "checker.hpp"

namespace unigpu::detail::cpu {

class Synchrony {
 public:
  Synchrony(Checker& checker, const Position& position, std::shared_ptr<History> history,
            unsigned warp_size)
      : checker_(checker),
        position_(position),
        history_(std::move(history)),
        warp_size_(warp_size) {}

  void begin_block(uint64_t serial) {
    serial_ = serial;
    device_fence_ = 0;
    acquired_ = 0;
    on_barrier();
  }

  uint64_t serial() const { return serial_; }
  uint32_t time() const { return time_; }
  bool is_in_launch(const Access& access) const {
    return access.serial >= history_->first_serial && access.serial <= history_->last_serial;
  }

  void on_barrier() { barrier_ = ++time_; }

  void on_meeting(unsigned first_thread, LaneMask group, bool is_whole_warp) {
    ++time_;
    if (is_whole_warp) {
      warp_of(first_thread).met = time_;
      return;
    }
    known_.resize(kMaxThreads);
    LaneTimes joined{};
    for_each_lane(group, [&](unsigned lane) {
      const LaneTimes& known = known_[first_thread + lane];
      for (size_t other = 0; other < 64; ++other)
        joined[other] = std::max(joined[other], known[other]);
      joined[lane] = time_;
    });
    for_each_lane(group, [&](unsigned lane) { known_[first_thread + lane] = joined; });
  }

  void on_fence(unsigned thread, bool whole_device) {
    warp_of(thread).fenced = ++time_;
    if (whole_device) device_fence_ = time_;
  }

  void on_atomic_read(unsigned thread, uintptr_t address) {
    warp_of(thread).acquired = time_;
    if (checker_.channels.empty()) return;
    const auto found = checker_.channels.find(address);
    if (found != checker_.channels.end()) acquired_ |= found->second;
  }

  void on_atomic_write(unsigned thread, uintptr_t address) {
    warp_of(thread).released = warp_of(thread).fenced;
    if (device_fence_ == 0) return;
    const Channels channel = channel_of(address);
    checker_.channels[address] |= channel | acquired_;
    Release& release = history_->releases[serial_];
    release.time = device_fence_;
    release.channels |= channel;
  }

  // Whether an access that `stream` made comes before what `thread` does now.
  bool precedes(const Access& earlier, uint64_t stream, unsigned thread, bool is_shared) const {
    if (earlier.serial == serial_) return precedes_in_block(earlier, thread);
    if (is_shared) return true;  // Another block's shared memory is other memory.
    if (!is_in_launch(earlier) && position_.follows(stream, earlier.serial)) return true;
    return acquired_ != 0 && was_handed_over(earlier);
  }

  // Whether an atomic access to `address` was itself another block's hand-off to this one. So the
  // last block to finish may reset the counter.
  bool was_a_hand_off(const Access& earlier, uintptr_t address) const {
    const Release* release = earlier.serial == serial_ ? nullptr : release_of(earlier);
    return release && (release->channels & acquired_ & channel_of(address));
  }

  bool share_a_warp(unsigned thread, unsigned other) const { return (thread ^ other) < warp_size_; }

 private:
  using LaneTimes = std::array<uint32_t, 64>;

  // When each last happened. Time runs on from block to block, so nothing needs resetting.
  struct WarpTimes {
    uint32_t met, fenced, released, acquired;
  };

  WarpTimes& warp_of(unsigned thread) { return warps_[thread / warp_size_]; }

  bool precedes_in_block(const Access& earlier, unsigned thread) const {
    if (earlier.time < barrier_ || earlier.thread == thread) return true;
    const unsigned shift = __builtin_ctz(warp_size_);
    const WarpTimes &theirs = warps_[earlier.thread >> shift], &ours = warps_[thread >> shift];
    if (earlier.time < theirs.released && earlier.time < ours.acquired) return true;
    if (&theirs != &ours) return false;
    return earlier.time < ours.met ||
           (!known_.empty() && earlier.time < known_[thread][earlier.thread & (warp_size_ - 1)]);
  }

  __attribute__((noinline)) bool was_handed_over(const Access& earlier) const {
    if (!checker_.history_of(earlier.serial)) return true;  // Too old to tell.
    const Release* release = release_of(earlier);
    return release && earlier.time < release->time && (release->channels & acquired_);
  }

  const Release* release_of(const Access& earlier) const {
    const History* history = checker_.history_of(earlier.serial);
    if (!history) return nullptr;
    const auto found = history->releases.find(earlier.serial);
    return found == history->releases.end() ? nullptr : &found->second;
  }

  static Channels channel_of(uintptr_t address) {
    return Channels{1} << (address * 0x9e3779b97f4a7c15 >> 58);
  }

  Checker& checker_;
  const Position& position_;
  const std::shared_ptr<History> history_;
  const unsigned warp_size_;

  uint64_t serial_ = 0;
  uint32_t time_ = 0, barrier_ = 0, device_fence_ = 0;
  Channels acquired_ = 0;
  WarpTimes warps_[kMaxThreads / 32]{};
  std::vector<LaneTimes> known_;  // For each thread, what it has heard from each lane of its warp.
};

}  // namespace unigpu::detail::cpu
