// The state that all checked work shares. One worker at a time has the turn to use it.
#pragma once

#include <condition_variable>

#include "block.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "shadow.hpp"

namespace unigpu::detail::cpu {

// Fills new memory. A byte counts as uninitialised only while it holds this, so a write that the
// checker did not see, by the host or by another device, raises no false alarm.
constexpr uint8_t kUninitialised = 0xfb;

// The atomic locations through which accesses were handed over, hashed to one bit each.
using Channels = uint64_t;

// A block's accesses before `time` were followed by a fence and then by an atomic write.
struct Release {
  uint32_t time = 0;
  Channels channels = 0;
};

// What is kept of an operation for as long as something may race with it.
struct History {
  std::string name;  // A kernel's symbol, or words for a copy or a fill.
  Image image;       // Null unless it is a kernel.
  BlockContext shape;
  uint64_t first_serial, last_serial;
  std::unordered_map<uint64_t, Release> releases;  // By the block's serial number.
};

// A lock that is granted in the order it was asked for, so that a spinning kernel starves nobody.
class Turn {
 public:
  void take() {
    std::unique_lock lock(mutex_);
    const uint64_t ticket = issued_++;
    changed_.wait(lock, [&] { return serving_ == ticket; });
  }

  bool try_take() {
    const std::lock_guard lock(mutex_);
    return issued_ == serving_ && ++issued_;
  }

  void give() {
    const std::lock_guard lock(mutex_);
    ++serving_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t issued_ = 0, serving_ = 0;
};

class Checker {
 public:
  explicit Checker(Memory& memory) : memory(memory) {}

  void lock() {
    turn.take();
    apply_changes();
  }
  void unlock() { turn.give(); }

  // These two never wait for a running kernel. They need the memory's mutex not to be held.
  void note_gone(uintptr_t address, size_t nbytes) { post({address, nbytes, true}); }
  void note_written(uintptr_t address, size_t nbytes) { post({address, nbytes, false}); }

  // The rest needs the turn.

  std::shared_ptr<History> remember(const Work& work, History history) {
    const Position& position = work.position;
    while (!histories_.empty() &&
           (histories_.begin()->first <= position.horizon || histories_.size() > kMaxHistories)) {
      histories_.erase(histories_.begin());
    }
    if (histories_.empty() && !channels.empty()) channels = {};
    history.first_serial = position.serial;
    history.last_serial = position.serial + work.count - 1;
    auto& kept = histories_[history.last_serial];
    if (!kept) kept = std::make_shared<History>(std::move(history));
    return kept;
  }

  const History* history_of(uint64_t serial) const {
    const auto found = histories_.lower_bound(serial);
    const bool holds = found != histories_.end() && found->second->first_serial <= serial;
    return holds ? found->second.get() : nullptr;
  }

  // Such as "a write by kernel f at f.cu:3, block (0, 0, 0), thread (1, 0, 0)".
  std::string describe(const Access& access, Kind kind, Place& place) const {
    const std::string what = format("%s %s by ", is_atomic(kind) ? "an" : "a", name_of(kind));
    const History* history = history_of(access.serial);
    if (!history) return what + "earlier work";
    if (!history->image) return what + history->name;
    place = {history->image, access.instruction};
    return what +
           format("kernel " UNIGPU_NAME UNIGPU_PLACE ", block %s, thread %s", history->name.c_str(),
                  spell_index(access.serial - history->first_serial, history->shape.grid).c_str(),
                  spell_index(access.thread, history->shape.block).c_str());
  }

  // Describes an access to these bytes that conflicts with `kind` and does not precede `position`.
  bool find_unordered(uintptr_t begin, size_t size, Kind kind, const Position& position,
                      std::string& description, Place& place) {
    Access probe{};
    probe.is_narrow = (begin | size) % 4 != 0;
    for_each_piece(begin, size, [&](uintptr_t address, unsigned nbytes) {
      Page* page = description.empty() ? shadow.find(address) : nullptr;
      if (!page) return;
      for (Plane& plane : page->planes) {
        if (!conflict(kind, plane.kind) || position.follows(plane.stream, plane.latest)) continue;
        plane.for_each(address % kPageBytes, nbytes, [&](const Access& earlier) {
          if (description.empty() && earlier.may_race_with(probe) &&
              !position.follows(plane.stream, earlier.serial)) {
            description = describe(earlier, plane.kind, place);
          }
        });
      }
    });
    return !description.empty();
  }

  Memory& memory;
  Turn turn;
  Shadow shadow;
  std::unordered_map<uintptr_t, Channels> channels;
  uint64_t generation = 0;  // Changes when pages or ranges may have gone.
  std::atomic<bool> is_in_use{false};

  void apply_changes() {
    std::vector<Change> changes;
    {
      const std::lock_guard lock(memory.mutex);
      changes.swap(changes_);
    }
    for (const Change& change : changes) {
      if (change.is_gone) {
        shadow.forget(change.address, change.nbytes);
        ++generation;
      } else {
        shadow.set_written(change.address, change.nbytes, true);
      }
    }
  }

 private:
  // Bounds the memory of a program that never waits. Older work is then reported without a name.
  static constexpr size_t kMaxHistories = 1 << 16;

  struct Change {
    uintptr_t address;
    size_t nbytes;
    bool is_gone;
  };

  void post(const Change& change) {
    if (!is_in_use) return;
    {
      const std::lock_guard lock(memory.mutex);
      changes_.push_back(change);
    }
    if (!turn.try_take()) return;
    const std::lock_guard held(*this, std::adopt_lock);
    apply_changes();
  }

  std::vector<Change> changes_;                             // Guarded by the memory's mutex.
  std::map<uint64_t, std::shared_ptr<History>> histories_;  // By their last serial numbers.
};

inline const char kStreamAdvice[] =
    " on another stream, with no wait between them. Make one stream wait for the other";

}  // namespace unigpu::detail::cpu
