// The engine's interface: modules and launches.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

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

}  // namespace unigpu::detail::cpu
