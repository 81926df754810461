// The engine's interface: opening a device, and reading the last failures.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

// One of those that the last failed call on this thread met, or a null message after the last.
UNIGPU_API(last_failure, uint64_t index, const char** message, const char** kernel, uint64_t* cause,
           uint64_t* ends_work, uint64_t* places, uint64_t* first_chain) {
  if (index >= last_failures.size()) return kOk;
  const Failure& failure = last_failures[index];
  *message = failure.message.c_str();
  *kernel = failure.kernel.c_str();
  *cause = uint64_t(failure.cause);
  *ends_work = failure.ends_work;
  *places = failure.places.size();
  *first_chain = failure.first_chain;
  return kOk;
}
UNIGPU_END

UNIGPU_API(last_place, uint64_t failure, uint64_t index, const char** image, uint64_t* nbytes,
           uint64_t* offset) {
  const Place& place = last_failures.at(failure).places.at(index);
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

}  // namespace unigpu::detail::cpu
