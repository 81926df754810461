// The host and the two devices, and what they say about themselves.
#include "device/support.h"
#include "hsa/common.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace simulation {
namespace {

constexpr uint64_t ticks_per_second = 1'000'000'000;

std::string target_id() {
  const char* id = std::getenv("SIMULATED_AMD_TARGET");
  if (!id) fail("start the program with tests/simulated_amd/run");
  return id;
}

hsa_status_t answer_text(void* out, const std::string& text) {
  std::strcpy(static_cast<char*>(out), text.c_str());
  return success;
}

}  // namespace

unsigned wavefront_size() {
  static const unsigned lanes = target_id().starts_with("gfx9") ? 64 : 32;
  return lanes;
}

}  // namespace simulation

using namespace simulation;

hsa_status_t hsa_init() {
  report_kernel_faults();
  return success;
}

hsa_status_t hsa_shut_down() { return success; }

hsa_status_t hsa_status_string(hsa_status_t, const char** text) {
  return answer<const char*>(text, "an error in the simulated HSA runtime");
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* out) {
  switch (static_cast<int>(attribute)) {
    case HSA_SYSTEM_INFO_TIMESTAMP:
      return answer(out, now_ns());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
      return answer(out, ticks_per_second);
    case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED:
      return answer(out, true);
    case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
    case HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED:
      return answer(out, false);
  }
  return unknown_attribute;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  for (uint64_t agent = host_agent; agent <= host_agent + device_count; ++agent) {
    if (hsa_status_t status = visit({agent}, data)) return status;
  }
  return success;
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
  return visit({1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void* out) {
  const std::string name = "amdgcn-amd-amdhsa--" + target_id();
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return answer<uint32_t>(out, name.size() + 1);
  return attribute == HSA_ISA_INFO_NAME ? answer_text(out, name) : unknown_attribute;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* out) {
  static uint32_t flush_registers[2];
  switch (static_cast<int>(attribute)) {
    // Identity
    case HSA_AGENT_INFO_DEVICE:
      return answer(out, agent.handle == host_agent ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
      return answer_text(out, target_id().substr(0, target_id().find(':')));
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_text(out, "Simulated AMD GPU");
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(out, "GPU-000000000000000" + std::to_string(agent.handle));
    case HSA_AMD_AGENT_INFO_BDFID:
      return answer<uint32_t>(out, agent.handle << 8);
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return answer<uint32_t>(out, agent.handle - host_agent);
    case HSA_AMD_AGENT_INFO_ASIC_REVISION:
    case HSA_AMD_AGENT_INFO_CHIP_ID:
    case HSA_AMD_AGENT_INFO_DOMAIN:
      return answer<uint32_t>(out, 0);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return answer<uint16_t>(out, 1);
    case HSA_AGENT_INFO_PROFILE:
      return answer(out, HSA_PROFILE_BASE);

    // Execution
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
      return answer<uint32_t>(out, wavefront_size());
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
      return answer<uint32_t>(out, max_block_size);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return answer(out, std::array<uint16_t, 3>{max_block_size, max_block_size, max_block_size});
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
      return answer<uint32_t>(out, 4);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
      return answer<uint32_t>(out, 32);
    case HSA_AMD_AGENT_INFO_NUM_XCC:
      return answer<uint32_t>(out, 1);
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
      return answer<uint32_t>(out, 1 << 17);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY:
      return answer<uint32_t>(out, 1000);  // MHz
    case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY:
      return answer<uint64_t>(out, ticks_per_second / ns_per_wall_clock_tick);

    // Memory
    case HSA_AMD_AGENT_INFO_MEMORY_AVAIL:
      return answer(out, free_bytes(agent));
    case HSA_AGENT_INFO_CACHE_SIZE:
      return answer(out, std::array<uint32_t, 4>{16 << 10, 8 << 20});
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH:
      return answer<uint32_t>(out, 64);
    case HSA_AMD_AGENT_INFO_NUM_SDMA_ENG:
      return answer<uint32_t>(out, 2);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return answer(out, hsa_amd_hdp_flush_t{&flush_registers[0], &flush_registers[1]});

    // What the devices lack
    case HSA_AGENT_INFO_EXTENSIONS:
      return answer(out, std::array<uint8_t, 128>{});
    case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES:
      return answer(out, std::array<uint8_t, 8>{});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
      return answer(out, false);
  }
  return unknown_attribute;
}
