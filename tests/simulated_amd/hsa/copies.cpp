// The copy engine, which all devices share.
#include "hsa/signals.h"

#include <algorithm>

using namespace simulation;

static Watcher& engine = immortal<Watcher>();

hsa_status_t hsa_memory_copy(void* destination, const void* source, size_t nbytes) {
  std::memcpy(destination, source, nbytes);
  return success;
}

hsa_status_t hsa_amd_memory_async_copy(void* destination, hsa_agent_t, const void* source,
                                       hsa_agent_t, size_t nbytes, uint32_t precondition_count,
                                       const hsa_signal_t* preconditions, hsa_signal_t completion) {
  engine.add([=, waits = std::vector(preconditions, preconditions + precondition_count)] {
    if (!std::ranges::all_of(waits, is_complete)) return false;
    const uint64_t start_ns = now_ns();
    std::copy_n(static_cast<const char*>(source), nbytes, static_cast<char*>(destination));
    complete(completion, start_ns);
    return true;
  });
  return success;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void* destination, hsa_agent_t destination_agent,
                                                 const void* source, hsa_agent_t source_agent,
                                                 size_t nbytes, uint32_t precondition_count,
                                                 const hsa_signal_t* preconditions,
                                                 hsa_signal_t completion, hsa_amd_sdma_engine_id_t,
                                                 bool) {
  return hsa_amd_memory_async_copy(destination, destination_agent, source, source_agent, nbytes,
                                   precondition_count, preconditions, completion);
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, uint32_t* idle_engines) {
  return answer<uint32_t>(idle_engines, HSA_AMD_SDMA_ENGINE_0 | HSA_AMD_SDMA_ENGINE_1);
}

// Managed memory has nowhere to move to, so this is a copy of nothing.
hsa_status_t hsa_amd_svm_prefetch_async(void*, size_t, hsa_agent_t agent,
                                        uint32_t precondition_count,
                                        const hsa_signal_t* preconditions,
                                        hsa_signal_t completion) {
  return hsa_amd_memory_async_copy(nullptr, agent, nullptr, agent, 0, precondition_count,
                                   preconditions, completion);
}
