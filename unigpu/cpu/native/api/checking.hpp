// The engine's interface: what the checker is told.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

UNIGPU_API(note_borrowed, char* address, uint64_t nbytes) {
  const std::lock_guard lock(engine.memory.mutex);
  engine.memory.lend(Range::of(address, nbytes));
  return kOk;
}
UNIGPU_END

UNIGPU_API(note_returned, char* address, uint64_t nbytes) {
  end_loan(Range::of(address, nbytes));
  return kOk;
}
UNIGPU_END

UNIGPU_API(note_host_view, uintptr_t address, uint64_t nbytes) {
  std::unique_lock lock(engine.memory.mutex);
  const Range range = engine.memory.range_at(address);
  lock.unlock();
  if (range.starts_uninitialised) engine.checker.note_written(address, nbytes);
  return kOk;
}
UNIGPU_END

UNIGPU_API(note_stream_waited, uint64_t stream) {
  const Lock lock = engine.lock();
  for (const Marker& end : engine.ends(stream)) {
    // Another thread may have queued more since the wait, so only what has run can count.
    Clock clock = end.clock;
    for (auto& entry : clock) entry.second = std::min(entry.second, end.stream->completed);
    engine.scheduler.host_order.note_waited(clock);
  }
  return kOk;
}
UNIGPU_END

UNIGPU_API(note_event_waited, uint64_t event) {
  const Lock lock = engine.lock();
  engine.scheduler.host_order.note_waited(engine.events.at(event).marker.clock);
  return kOk;
}
UNIGPU_END

UNIGPU_API(check_export, uintptr_t address, uint64_t nbytes) {
  constexpr unsigned kPatienceMs = 3000;
  const char* advice = ". Call synchronize() on the array before handing it over";
  std::unique_lock memory_lock(engine.memory.mutex);
  const Range range = engine.memory.range_at(address);
  memory_lock.unlock();

  // Only by running does work show what it writes. This wait is not the program's.
  Lock lock = engine.lock();
  const uint64_t serial = engine.scheduler.last_serial();
  const Position position = engine.scheduler.host_order.position(0, serial + 1, {});
  const bool has_run = engine.scheduler.drain(lock, kPatienceMs, [&](const Stream& stream) {
    return std::any_of(
        stream.operations.begin(), stream.operations.end(), [&](const Operation& it) {
          return it.serial <= serial && it.work && it.work->mentions(range.begin, range.end);
        });
  });
  lock.unlock();

  std::string write = has_run ? "" : "work that was given the array and is still queued";
  Place place;
  if (has_run) {
    const std::lock_guard turn(engine.checker);
    if (!engine.checker.find_unordered(address, nbytes, Kind::kRead, position, write, place)) {
      return kOk;
    }
  }
  return report({{"unordered export: nothing has waited for " + write + advice,
                  {place},
                  Cause::kExport,
                  "",
                  false}});
}
UNIGPU_END

}  // namespace unigpu::detail::cpu
