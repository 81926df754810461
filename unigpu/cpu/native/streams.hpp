// Streams: queues of work, and the waits between them.
#pragma once

#include <set>

#include "workers.hpp"

namespace unigpu::detail::cpu {

struct Stream;
using StreamPointer = std::shared_ptr<Stream>;

// A point in a stream.
struct Marker {
  StreamPointer stream;
  uint64_t serial = 0;
  Clock clock;
};

struct Operation {
  uint64_t serial;
  uint64_t settled;  // What the host had waited for when this was queued, on a checked device.
  std::vector<Marker> waits;
  std::unique_ptr<Work> work;
  std::shared_ptr<uint64_t> timestamp_ns;
};

// Unreported failures, each with the serial number of the operation from which it is visible.
class Failures {
 public:
  void add(uint64_t serial, const FailurePointer& failure) {
    drop_reported();
    size_t endings = 0;
    for (const Entry& entry : entries_) {
      if (entry.failure == failure || entry.failure->repeats(*failure)) return;
      endings += entry.failure->ends_work;
    }
    // Only failures that end their work count towards the limit. A rule cannot allow those, so an
    // error is still raised after later failures are dropped.
    if (endings < kLimit) entries_.push_back({serial, failure});
  }

  void inherit(const Failures& source, uint64_t source_serial, uint64_t serial) {
    if (&source == this) return;
    for (const Entry& entry : source.entries_) {
      if (entry.serial <= source_serial && !entry.failure->reported) add(serial, entry.failure);
    }
  }

  bool has_findings() const {
    return std::any_of(entries_.begin(), entries_.end(),
                       [](const Entry& entry) { return !entry.failure->ends_work; });
  }

  // Moves those that are visible at `serial` to the end of `found`.
  void report(uint64_t serial, std::vector<Failure>& found) {
    for (const Entry& entry : entries_) {
      if (entry.serial > serial || std::exchange(entry.failure->reported, true)) continue;
      found.push_back(*entry.failure);
    }
    drop_reported();
  }

 private:
  static constexpr size_t kLimit = 256;
  struct Entry {
    uint64_t serial;
    FailurePointer failure;
  };

  void drop_reported() {
    const auto reported = [](const Entry& entry) { return entry.failure->reported; };
    entries_.erase(std::remove_if(entries_.begin(), entries_.end(), reported), entries_.end());
  }

  std::vector<Entry> entries_;
};

struct Device {
  bool is_checked;
  StreamPointer default_stream;
  // The blocking streams that have had work since the default stream last did.
  std::set<StreamPointer> ahead_of_default;
  Failures failures;
  Clock queued;
};

struct Stream {
  uint64_t handle;
  Device* device;
  bool is_blocking;

  std::deque<Operation> operations;
  uint64_t queued = 0, completed = 0;  // Serial numbers.
  uint64_t default_seen = 0;
  unsigned participants = 0;
  std::multimap<uint64_t, StreamPointer> waiters;
  Failures failures;
  Clock clock;
};

inline Marker end_of(const StreamPointer& stream) {
  return {stream, stream->queued, stream->clock};
}

// Every method needs `mutex` to be held.
class Scheduler {
 public:
  std::mutex mutex;
  HostOrder host_order;

  unsigned cores() const { return workers_.cores; }
  uint64_t last_serial() const { return last_serial_; }

  // What the legacy default stream's rules make the stream's next operation wait for.
  std::vector<Marker> implied_waits(const StreamPointer& stream) const {
    const Device& device = *stream->device;
    std::vector<Marker> waits;
    if (stream == device.default_stream) {
      for (const StreamPointer& other : device.ahead_of_default) waits.push_back(end_of(other));
    } else if (stream->is_blocking && stream->default_seen < device.default_stream->queued) {
      waits.push_back(end_of(device.default_stream));
    }
    return waits;
  }

  // Blocks while the queue is full, as a GPU's driver does, so that its memory stays bounded.
  void enqueue(Lock& lock, const StreamPointer& stream, Operation operation) {
    if (stream->operations.size() >= kMaxQueued) {
      progress_.wait(lock, [&] { return stream->operations.size() <= kMaxQueued / 2; });
    }
    if (operation.work) workers_.require_one();
    Device& device = *stream->device;
    for (Marker& wait : implied_waits(stream)) operation.waits.push_back(std::move(wait));
    if (stream == device.default_stream) device.ahead_of_default.clear();
    if (stream->is_blocking) device.ahead_of_default.insert(stream);
    stream->default_seen = device.default_stream->queued;
    for (const Marker& wait : operation.waits) merge(stream->clock, wait.clock);

    operation.settled = device.is_checked ? host_order.settled(last_serial_) : UINT64_MAX;
    const uint64_t first = ++last_serial_;
    if (Work* work = operation.work.get(); work && work->is_checked) {
      last_serial_ += std::min(work->count, kMaxCheckedItems) - 1;  // One for each block.
      work->position = host_order.position(stream->handle, first, stream->clock);
      host_order.note_queued(stream->handle, first, last_serial_, stream->clock);
      device.queued[stream->handle] = last_serial_;
    }
    operation.serial = last_serial_;
    stream->operations.push_back(std::move(operation));
    stream->queued = last_serial_;
    if (stream->operations.size() == 1) {
      active_.insert(stream);
      advance(stream);
      workers_.dispatch();
    }
  }

  // Waits until no operation that `matters` is queued. Returns false if the time runs out.
  template <class Predicate>
  bool drain(Lock& lock, unsigned timeout_ms, Predicate matters) {
    return progress_.wait_for(lock, std::chrono::milliseconds(timeout_ms), [&] {
      return std::none_of(active_.begin(), active_.end(),
                          [&](const StreamPointer& stream) { return matters(*stream); });
    });
  }

  // In a forked child. What was queued belongs to the parent, and is reported as lost.
  void abandon_work() {
    workers_.forget();
    new (&progress_) std::condition_variable;
    for (const StreamPointer& stream : active_) {
      record_failure(*stream, stream->operations.front().serial,
                     std::make_shared<Failure>(Failure{
                         "work that was still queued when this process was forked did not run in "
                         "it: wait for the device before forking",
                         {}}));
      // Unloading a module here could need a lock that one of the parent's threads held.
      for (Operation& operation : stream->operations) operation.work.release();
      stream->operations.clear();
      stream->waiters.clear();
      stream->participants = 0;
      stream->completed = stream->queued;
    }
    active_.clear();
  }

 private:
  static constexpr size_t kMaxQueued = 1 << 15;
  static constexpr uint64_t kMaxCheckedItems = uint64_t{1} << 32;

  static void record_failure(Stream& stream, uint64_t serial, const FailurePointer& failure) {
    stream.failures.add(serial, failure);
    stream.device->failures.add(serial, failure);
  }

  // Starts the stream's next operation, and those of the streams that this lets go on.
  void advance(const StreamPointer& first) {
    for (moving_.push_back(first); !moving_.empty();) {
      const StreamPointer stream = std::move(moving_.back());
      moving_.pop_back();
      while (!stream->operations.empty() && waits_are_over(stream)) {
        if (Work* work = stream->operations.front().work.get()) {
          if (work->is_checked) work->position.horizon = horizon();
          workers_.post(stream);
          // The checker runs one block at a time.
          uint64_t helpers = work->is_checked ? 0 : work->count - 1;
          for (; helpers > 0 && workers_.spare_cores() > 0; --helpers) workers_.post(stream);
          break;
        }
        complete(stream);
      }
    }
  }

  uint64_t horizon() const {
    uint64_t serial = UINT64_MAX;
    for (const auto& stream : active_)
      serial = std::min(serial, stream->operations.front().settled);
    return serial;
  }

  bool waits_are_over(const StreamPointer& stream) {
    Operation& operation = stream->operations.front();
    for (; !operation.waits.empty(); operation.waits.pop_back()) {
      const Marker& wait = operation.waits.back();
      if (wait.stream->completed < wait.serial) {
        wait.stream->waiters.emplace(wait.serial, stream);
        return false;
      }
      stream->failures.inherit(wait.stream->failures, wait.serial, operation.serial);
    }
    return true;
  }

  void complete(const StreamPointer& stream) {
    const Operation& operation = stream->operations.front();
    if (operation.timestamp_ns) *operation.timestamp_ns = now_ns();
    if (const Work* work = operation.work.get()) {
      for (const FailurePointer& found : work->findings)
        record_failure(*stream, operation.serial, found);
      if (work->failure) record_failure(*stream, operation.serial, work->failure);
    }
    stream->completed = operation.serial;
    stream->operations.pop_front();
    if (stream->operations.empty()) active_.erase(stream);
    auto& waiters = stream->waiters;
    for (; !waiters.empty() && waiters.begin()->first <= stream->completed;
         waiters.erase(waiters.begin())) {
      moving_.push_back(waiters.begin()->second);
    }
    progress_.notify_all();
  }

  // The last worker to leave a piece of work moves its stream on.
  void serve(const StreamPointer& stream, Block& block, Lock& lock) {
    Work& work = *stream->operations.front().work;
    block.recruit = [this, &stream] { recruit(stream); };
    ++stream->participants;
    ++workers_.busy;
    lock.unlock();
    work.take_part(block);
    lock.lock();
    --workers_.busy;
    workers_.withdraw(stream);
    if (--stream->participants > 0) return;
    complete(stream);
    advance(stream);
  }

  // Lets blocks that wait for each other all run at once, if the grid is small.
  void recruit(const StreamPointer& stream) {
    std::lock_guard lock(mutex);
    const Work& work = *stream->operations.front().work;
    if (work.items_per_claim > 1 || !work.has_unclaimed_items()) return;
    workers_.post(stream);
    workers_.dispatch();
  }

  Workers<StreamPointer> workers_{mutex, [this](const StreamPointer& stream, Block& block,
                                                Lock& lock) { serve(stream, block, lock); }};
  std::condition_variable progress_;
  std::set<StreamPointer> active_;
  std::vector<StreamPointer> moving_;
  uint64_t last_serial_ = 0;
};

}  // namespace unigpu::detail::cpu
