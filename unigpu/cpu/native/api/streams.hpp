// The engine's interface: streams and events.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

UNIGPU_API(create_stream, uint64_t device, uint64_t is_blocking, uint64_t* handle) {
  const Lock lock = engine.lock();
  *handle = engine.add_stream(engine.device(device), is_blocking);
  return kOk;
}
UNIGPU_END

UNIGPU_API(destroy_stream, uint64_t handle) {
  const Lock lock = engine.lock();
  const StreamPointer stream = engine.streams.at(handle);
  Device& device = *stream->device;
  if (stream == device.default_stream) return kInvalidValue;
  if (stream->operations.empty() && !device.is_checked) device.ahead_of_default.erase(stream);
  engine.streams.erase(handle);
  return kOk;
}
UNIGPU_END

UNIGPU_API(stream_done, uint64_t stream) {
  const Lock lock = engine.lock();
  return query(engine.ends(stream));
}
UNIGPU_END

// For callers that take any failure for an error. A stream may have inherited findings from a
// checked one that a rule allows, so those are left for a wait that goes through Python.
UNIGPU_API(plain_stream_done, uint64_t stream) {
  const Lock lock = engine.lock();
  const std::vector<Marker> ends = engine.ends(stream);
  const auto has_findings = [](const Marker& end) { return end.stream->failures.has_findings(); };
  return std::any_of(ends.begin(), ends.end(), has_findings) ? kNotReady : query(ends);
}
UNIGPU_END

UNIGPU_API(stream_wait_event, uint64_t handle, uint64_t event) {
  Lock lock = engine.lock();
  const StreamPointer stream = engine.streams.at(handle);
  Operation operation{};
  operation.waits.push_back(engine.events.at(event).marker);
  if (operation.waits[0].stream) engine.scheduler.enqueue(lock, stream, std::move(operation));
  return kOk;
}
UNIGPU_END

UNIGPU_API(create_event, uint64_t is_timing, uint64_t* handle) {
  const Lock lock = engine.lock();
  *handle = ++engine.last_handle;
  engine.events[*handle].is_timing = is_timing;
  return kOk;
}
UNIGPU_END

UNIGPU_API(destroy_event, uint64_t event) {
  const Lock lock = engine.lock();
  return engine.events.erase(event) ? kOk : kInvalidValue;
}
UNIGPU_END

UNIGPU_API(record_event, uint64_t handle, uint64_t stream_handle) {
  Lock lock = engine.lock();
  const StreamPointer stream = engine.streams.at(stream_handle);
  const auto timestamp =
      engine.events.at(handle).is_timing ? std::make_shared<uint64_t>() : nullptr;
  if (timestamp || !engine.scheduler.implied_waits(stream).empty()) {
    Operation operation{};
    operation.timestamp_ns = timestamp;
    engine.scheduler.enqueue(lock, stream, std::move(operation));
  }
  Event& event = engine.events.at(handle);
  event.marker = end_of(stream);
  event.timestamp_ns = timestamp;
  return kOk;
}
UNIGPU_END

UNIGPU_API(event_done, uint64_t event) {
  const Lock lock = engine.lock();
  const Marker& marker = engine.events.at(event).marker;
  return marker.stream ? query({marker}) : kOk;
}
UNIGPU_END

UNIGPU_API(event_time_ns, uint64_t event, uint64_t* time_ns) {
  const Lock lock = engine.lock();
  const auto& timestamp = engine.events.at(event).timestamp_ns;
  if (!timestamp || *timestamp == 0) return kInvalidValue;
  *time_ns = *timestamp;
  return kOk;
}
UNIGPU_END

UNIGPU_API(last_serial, uint64_t* serial) {
  const Lock lock = engine.lock();
  *serial = engine.scheduler.last_serial();
  return kOk;
}
UNIGPU_END

// Waits for the device's work up to a serial number, but not for longer than `timeout_ms`.
UNIGPU_API(synchronize, uint64_t handle, uint64_t serial, uint64_t timeout_ms) {
  Lock lock = engine.lock();
  Device& device = engine.device(handle);
  const auto is_behind = [&](const Stream& stream) {
    return stream.device == &device && stream.operations.front().serial <= serial;
  };
  if (!engine.scheduler.drain(lock, timeout_ms, is_behind)) return kNotReady;
  Clock waited;
  for (auto entry = device.queued.begin(); entry != device.queued.end();) {
    waited[entry->first] = std::min(entry->second, serial);
    entry = entry->second <= serial ? device.queued.erase(entry) : std::next(entry);
  }
  engine.scheduler.host_order.note_waited(waited);
  std::vector<Failure> failures;
  device.failures.report(serial, failures);
  return report(std::move(failures));
}
UNIGPU_END

}  // namespace unigpu::detail::cpu
