// The engine's interface to Python (engine.py), and the one translation unit of the library.
//
// Each function returns a Status. Streams, events and modules are handles that are looked up, so
// a stale one is an error and not a crash.
#include "hooks.hpp"
#include "state.hpp"

namespace unigpu::detail::cpu {

// Defines an exported function whose exceptions become its status.
#define UNIGPU_API(name, ...) \
  extern "C" __attribute__((visibility("default"))) Status unigpu_cpu_##name(__VA_ARGS__) try
#define UNIGPU_END                \
  catch (const std::exception&) { \
    return status_of_exception(); \
  }

UNIGPU_API(last_message, const char** message, uint64_t* from_checker) {
  *message = last_failure.message.c_str();
  *from_checker = last_failure.from_checker;
  return kOk;
}
UNIGPU_END

UNIGPU_API(last_place, uint64_t index, const char** image, uint64_t* nbytes, uint64_t* offset) {
  const Place place = index < last_failure.places.size() ? last_failure.places[index] : Place{};
  *image = place.image ? place.image->data() : nullptr;
  *nbytes = place.image ? place.image->size() : 0;
  *offset = place.offset;
  return kOk;
}
UNIGPU_END

UNIGPU_API(open, uint64_t is_checked, uint64_t* handle, uint64_t* cores) {
  const Lock lock = engine.lock();
  Device& device = engine.devices.emplace_back();
  device.is_checked = is_checked;
  if (is_checked) engine.checker.is_in_use = true;
  *handle = engine.add_stream(device, false);
  device.default_stream = engine.streams.at(*handle);
  *cores = engine.scheduler.cores();
  return kOk;
}
UNIGPU_END

// Memory.

UNIGPU_API(allocate, uint64_t nbytes, uint64_t kind, uint64_t is_checked, char** address) {
  // An overrun is seen only if it lands in no other allocation, so a larger one gets more room.
  const size_t margin = is_checked ? round_up(std::min<size_t>(nbytes, 1 << 20), kPageBytes) : 0;
  if (nbytes > SIZE_MAX / 2) return kOutOfMemory;
  std::unique_lock lock(engine.memory.mutex);
  *address = engine.memory.allocate(nbytes, kind, margin);
  lock.unlock();
  if (is_checked) memset(*address, kUninitialised, nbytes);
  return kOk;
}
UNIGPU_END

UNIGPU_API(free, char* address) {
  std::unique_lock lock(engine.memory.mutex);
  const Allocation allocation = engine.memory.allocation_at(address);
  lock.unlock();
  // Checked memory shares its shadow pages with nothing.
  engine.checker.note_gone(uintptr_t(address),
                           round_up(allocation.nbytes, allocation.is_checked ? kPageBytes : 1));
  lock.lock();
  engine.memory.free(address);
  return kOk;
}
UNIGPU_END

UNIGPU_API(adopt, char* address, uint64_t nbytes, uint64_t kind) {
  const std::lock_guard lock(engine.memory.mutex);
  engine.memory.adopt(address, nbytes, kind);
  return kOk;
}
UNIGPU_END

UNIGPU_API(disown, char* address, uint64_t* nbytes) {
  std::unique_lock lock(engine.memory.mutex);
  *nbytes = engine.memory.disown(address);
  lock.unlock();
  engine.checker.note_gone(uintptr_t(address), *nbytes);
  return kOk;
}
UNIGPU_END

UNIGPU_API(kind_at, char* address, uint64_t* kind_plus_one) {
  const std::lock_guard lock(engine.memory.mutex);
  *kind_plus_one = engine.memory.kind_at(address) + 1;
  return kOk;
}
UNIGPU_END

UNIGPU_API(share, char* address, uint64_t* descriptor, uint64_t* inode, uint64_t* offset,
           uint64_t* nbytes) {
  const std::lock_guard lock(engine.memory.mutex);
  const Export shared = engine.memory.share(address);
  *descriptor = shared.descriptor;
  *inode = shared.inode;
  *offset = shared.offset;
  *nbytes = shared.nbytes;
  return kOk;
}
UNIGPU_END

UNIGPU_API(copy, char* destination, const char* source, uint64_t nbytes, uint64_t stream) {
  return source ? transfer(destination, source, 0, nbytes, stream) : kInvalidValue;
}
UNIGPU_END

UNIGPU_API(set_bytes, char* address, uint64_t value, uint64_t nbytes, uint64_t stream) {
  return transfer(address, nullptr, value, nbytes, stream);
}
UNIGPU_END

// Streams and events.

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
  return report(device.failures.report(serial));
}
UNIGPU_END

// Modules and launches.

UNIGPU_API(load_module, const char* image, uint64_t nbytes, const ModuleLayout* layout,
           const Extent* private_thread_locals, uint64_t count, uint64_t* handle, uint64_t* base) {
  auto module = std::make_shared<Module>(std::make_shared<std::string>(image, nbytes), *layout);
  module->private_thread_locals.assign(private_thread_locals, private_thread_locals + count);
  *base = module->base;
  {
    const std::lock_guard lock(engine.memory.mutex);
    engine.memory.lend({module->base, module->base + module->size});
  }
  const Lock lock = engine.lock();
  *handle = ++engine.last_handle;
  engine.modules[*handle] = std::move(module);
  return kOk;
}
UNIGPU_END

UNIGPU_API(unload_module, uint64_t handle) {
  Lock lock = engine.lock();
  const std::shared_ptr<Module> module = engine.modules.at(handle);
  engine.modules.erase(handle);
  for (const Function& function : module->functions) engine.functions.erase(function.handle);
  lock.unlock();
  end_loan({module->base, module->base + module->size});
  return kOk;
}
UNIGPU_END

// `extents` holds the parameters and then the static shared variables.
UNIGPU_API(add_function, uint64_t device, uint64_t module_handle, const char* name, uint64_t record,
           const Extent* extents, uint64_t parameters, uint64_t variables,
           uint64_t uses_dynamic_shared, uint64_t* handle) {
  const Lock lock = engine.lock();
  Module& module = *engine.modules.at(module_handle);
  *handle = ++engine.last_handle;
  module.functions.push_back(
      {*handle,
       &module,
       name,
       *reinterpret_cast<void (**)(const BlockContext*)>(module.base + record),
       {extents, extents + parameters},
       {extents + parameters, extents + parameters + variables},
       uses_dynamic_shared != 0});
  engine.functions[*handle] = {&module.functions.back(), &engine.device(device)};
  return kOk;
}
UNIGPU_END

// Has the parameters of cuLaunchKernel.
UNIGPU_API(launch, uint64_t function_handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
           unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
           uint64_t stream_handle, void** parameters, void** extra) {
  const BlockContext shape{
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, {}, parameters};
  const double threads = double(block_x) * block_y * block_z;
  if (extra || threads < 1 || threads > kMaxThreads || shared_bytes > kMaxSharedBytes || !grid_x ||
      !grid_y || !grid_z || grid_y > 0xffff || grid_z > 0xffff) {
    return kInvalidValue;
  }
  Lock lock = engine.lock();
  const auto [function, device] = engine.functions.at(function_handle);
  const StreamPointer stream =
      stream_handle == 0 ? device->default_stream : engine.streams.at(stream_handle);
  if (stream->device != device) return kInvalidValue;
  enqueue_work<Launch, CheckedLaunch>(lock, stream, *function, shape, shared_bytes,
                                      engine.scheduler.cores());
  return kOk;
}
UNIGPU_END

// What the checker is told.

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
  last_failure = {"unordered export: nothing has waited for " + write + advice, {place}, true};
  return kFailed;
}
UNIGPU_END

}  // namespace unigpu::detail::cpu
