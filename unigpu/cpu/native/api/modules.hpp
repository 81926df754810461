// The engine's interface: modules and launches.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

// A module with no pieces may be used whole.
inline std::vector<Range> ranges_of(const Module& module) {
  if (module.pieces.empty()) return {{module.base, module.base + module.size}};
  std::vector<Range> ranges;
  for (const auto& [offset, size] : module.pieces)
    ranges.push_back({module.base + offset, module.base + offset + size});
  return ranges;
}

// `extents` holds the private thread-local variables, and then the memory that kernels may use.
UNIGPU_API(load_module, const char* image, uint64_t nbytes, const ModuleLayout* layout,
           const Extent* extents, uint64_t thread_locals, uint64_t pieces, const char* hits_file,
           uint64_t* handle, uint64_t* base) {
  auto module = std::make_shared<Module>(std::make_shared<std::string>(image, nbytes), *layout);
  module->private_thread_locals.assign(extents, extents + thread_locals);
  module->pieces.assign(extents + thread_locals, extents + thread_locals + pieces);
  if (hits_file) module->record_hits_in(hits_file);
  *base = module->base;
  {
    const std::lock_guard lock(engine.memory.mutex);
    for (const Range& range : ranges_of(*module)) engine.memory.lend(range);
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
  for (const Range& range : ranges_of(*module)) end_loan(range);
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
       reinterpret_cast<const uintptr_t*>(module.base + record)[1],
       {extents, extents + parameters},
       {extents + parameters, extents + parameters + variables},
       uses_dynamic_shared != 0});
  engine.functions[*handle] = {&module.functions.back(), &engine.device(device)};
  return kOk;
}
UNIGPU_END

// `refusal`, unless it is null, says why a GPU would not take the launch.
UNIGPU_API(launch_with_rules, uint64_t function_handle, unsigned grid_x, unsigned grid_y,
           unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
           unsigned shared_bytes, uint64_t stream_handle, void** parameters,
           uint64_t allowed_causes, const char* refusal) {
  const BlockContext shape{
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, {}, parameters};
  const double threads = double(block_x) * block_y * block_z;
  if (threads < 1 || threads > kMaxThreads || shared_bytes > kMaxSharedBytes || !grid_x ||
      !grid_y || !grid_z || grid_y > 0xffff || grid_z > 0xffff) {
    return kInvalidValue;
  }
  Lock lock = engine.lock();
  const auto [function, device] = engine.functions.at(function_handle);
  const StreamPointer stream =
      stream_handle == 0 ? device->default_stream : engine.streams.at(stream_handle);
  if (stream->device != device) return kInvalidValue;
  Operation operation = work_for<Launch, CheckedLaunch>(*stream, *function, shape, shared_bytes,
                                                        engine.scheduler.cores());
  operation.work->allowed_causes = allowed_causes;
  if (refusal) {
    operation.work->note(
        {format("kernel " UNIGPU_NAME UNIGPU_PLACE ": %s", function->name.c_str(), refusal),
         {function->module->place(function->address)},
         Cause::kLimit,
         function->name});
  }
  engine.scheduler.enqueue(lock, stream, std::move(operation));
  return kOk;
}
UNIGPU_END

// Has the parameters of cuLaunchKernel.
UNIGPU_API(launch, uint64_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
           unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
           uint64_t stream, void** parameters, void** extra) {
  if (extra) return kInvalidValue;
  return unigpu_cpu_launch_with_rules(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                      shared_bytes, stream, parameters, 0, nullptr);
}
UNIGPU_END

}  // namespace unigpu::detail::cpu
