// What the parts of the stand-in for AMD's HSA runtime share.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdint>
#include <cstring>

namespace simulation {

// An agent's handle is 1 for the host and counts on from there for the devices.
constexpr uint64_t host_agent = 1;
constexpr uint64_t device_count = 2;

constexpr hsa_status_t success = HSA_STATUS_SUCCESS;
// The HIP runtime asks about many optional things, and does without those that get this answer.
constexpr hsa_status_t unknown_attribute = HSA_STATUS_ERROR_INVALID_ARGUMENT;

// Replies to one of HSA's queries.
template <class T>
hsa_status_t answer(void* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return success;
}

// Threads run until the process ends, so whatever they use must never be destroyed.
template <class T>
T& immortal() {
  return *new T;
}

unsigned wavefront_size();
uint64_t free_bytes(hsa_agent_t agent);

}  // namespace simulation
