// Everything that the engine holds for the process, and what becomes of it at a fork.
#pragma once

#include <unordered_map>

#include "checked_work.hpp"
#include "streams.hpp"

namespace unigpu::detail::cpu {
namespace {

// Mirrored in engine.py. The text of an error, or the failure, is kept for the calling thread.
enum Status { kOk, kNotReady, kFailed, kOutOfMemory, kInvalidValue, kSystemError, kInvalidImage };

struct Event {
  bool is_timing;
  Marker marker;
  std::shared_ptr<uint64_t> timestamp_ns;
};

struct Engine {
  Scheduler scheduler;
  Memory memory;
  Checker checker{memory};

  // Guarded by the scheduler's mutex.
  uint64_t last_handle = 2;  // DLPack and CUDA give 0, 1 and 2 meanings of their own.
  std::list<Device> devices;
  std::unordered_map<uint64_t, StreamPointer> streams;
  std::unordered_map<uint64_t, Event> events;
  std::unordered_map<uint64_t, std::shared_ptr<Module>> modules;
  std::unordered_map<uint64_t, std::pair<const Function*, Device*>> functions;

  Lock lock() { return Lock(scheduler.mutex); }

  // A device is named by the handle of its default stream.
  Device& device(uint64_t handle) { return *streams.at(handle)->device; }

  uint64_t add_stream(Device& device, bool is_blocking) {
    const auto stream = std::make_shared<Stream>();
    stream->handle = ++last_handle;
    stream->device = &device;
    stream->is_blocking = is_blocking;
    streams[stream->handle] = stream;
    return stream->handle;
  }

  // What a wait for the stream covers.
  std::vector<Marker> ends(uint64_t handle) {
    const StreamPointer& stream = streams.at(handle);
    std::vector<Marker> markers{end_of(stream)};
    if (stream == stream->device->default_stream) {
      for (Marker& wait : scheduler.implied_waits(stream)) markers.push_back(std::move(wait));
    }
    return markers;
  }
};

// Never destroyed: workers may still be running when the process exits.
Engine& engine = *new Engine;

thread_local std::vector<Failure> last_failures;

void lock_for_fork() {
  engine.checker.turn.take();
  engine.memory.mutex.lock();
  engine.scheduler.mutex.lock();
  FaultHandlers::mutex.lock();
}

void unlock_mutexes() {
  FaultHandlers::mutex.unlock();
  engine.scheduler.mutex.unlock();
  engine.memory.mutex.unlock();
}

void unlock_in_parent() {
  unlock_mutexes();
  engine.checker.turn.give();
}

void reset_in_child() {
  engine.scheduler.abandon_work();
  engine.memory.retire_shared_slabs();
  new (&engine.checker.turn) Turn;
  unlock_mutexes();
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(lock_for_fork, unlock_in_parent, reset_in_child);

Status status_of_exception() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::system_error& error) {
    last_failures = {Failure{error.what(), {}}};
    return kSystemError;
  } catch (const std::logic_error&) {
    return kInvalidValue;
  } catch (const std::runtime_error& error) {
    last_failures = {Failure{error.what(), {}}};
    return kInvalidImage;
  }
}

Status report(std::vector<Failure> failures) {
  if (failures.empty()) return kOk;
  last_failures = std::move(failures);
  return kFailed;
}

Status query(const std::vector<Marker>& markers) {
  for (const Marker& marker : markers) {
    if (marker.stream->completed < marker.serial) return kNotReady;
  }
  std::vector<Failure> failures;
  for (const Marker& marker : markers) marker.stream->failures.report(marker.serial, failures);
  return report(std::move(failures));
}

// The kind of work that the stream's device does.
template <class Plain, class Checked, class... Arguments>
Operation work_for(const Stream& stream, const Arguments&... arguments) {
  Operation operation{};
  if (stream.device->is_checked) {
    operation.work = std::make_unique<Checked>(engine.checker, arguments...);
  } else {
    operation.work = std::make_unique<Plain>(arguments...);
  }
  return operation;
}

// The shadow is kept while any other range still covers the memory.
void end_loan(const Range& range) {
  std::unique_lock lock(engine.memory.mutex);
  if (!engine.memory.take_back(range)) throw std::invalid_argument("no such loan");
  if (engine.memory.range_at(range.begin).end || engine.memory.range_at(range.end - 1).end) return;
  lock.unlock();
  engine.checker.note_gone(range.begin, range.end - range.begin);
}

Status transfer(char* destination, const char* source, int value, size_t nbytes, uint64_t handle) {
  Lock lock = engine.lock();
  const StreamPointer stream = engine.streams.at(handle);
  engine.scheduler.enqueue(
      lock, stream,
      work_for<Transfer, CheckedTransfer>(*stream, destination, source, value, nbytes));
  return kOk;
}

}  // namespace

}  // namespace unigpu::detail::cpu
