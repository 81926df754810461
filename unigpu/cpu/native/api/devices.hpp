// The engine's interface: opening a device, and reading the last failure.
#pragma once

#include "export.hpp"

namespace unigpu::detail::cpu {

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

}  // namespace unigpu::detail::cpu
