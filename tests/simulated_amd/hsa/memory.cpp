// Memory pools. Every allocation is host memory with an inaccessible page on each side.
#include "device/atomics.h"
#include "device/kernel.h"
#include "device/support.h"
#include "hsa/common.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>

namespace simulation {
namespace {

constexpr size_t page_bytes = 4096;
constexpr size_t shared_memory_bytes = 64 << 10;

enum class PoolKind : uint32_t { coarse_grained, fine_grained, kernel_arguments, shared_memory };

struct Pool {
  uint32_t agent;
  PoolKind kind;
};

Pool pool_of(hsa_amd_memory_pool_t pool) { return std::bit_cast<Pool>(pool); }

// The host may never be given a device's memory. Another device may, unless the variable is set.
bool may_be_given(hsa_agent_t agent, Pool pool) {
  if (agent.handle == host_agent) return false;
  return pool.agent == host_agent || !std::getenv("SIMULATED_AMD_NO_PEER_ACCESS");
}

size_t capacity_bytes(uint64_t agent) { return size_t{agent == host_agent ? 16u : 8u} << 30; }

// A device's memory is a range of one sparse file, so that another process can map it too. This
// describes the range, and is also the IPC handle.
struct Range {
  int32_t process, file;
  uint64_t offset, nbytes, agent;
};
static_assert(sizeof(Range) == sizeof(hsa_amd_ipc_memory_t));

struct Allocation : Range {
  bool is_imported, is_fine_grained;
};

std::mutex mutex;
auto& allocations = immortal<std::map<char*, Allocation, std::less<>>>();
auto& variables = immortal<std::map<const char*, Variable>>();
size_t used_bytes[host_agent + device_count + 1];
uint64_t next_offset;

// The entry of `allocations` or of `variables` that holds the address, or null.
template <class Map>
const typename Map::value_type* holder(const Map& ranges, const void* address) {
  const char* const wanted = static_cast<const char*>(address);
  const auto after = ranges.upper_bound(wanted);
  if (after == ranges.begin()) return nullptr;
  const auto& entry = *std::prev(after);
  return wanted < entry.first + entry.second.nbytes ? &entry : nullptr;
}

int device_memory_file() {
  static const int file = [] {
    const int created = memfd_create("simulated-amd-memory", MFD_CLOEXEC);
    if (created < 0 || ftruncate(created, off_t{1} << 60)) fail("no file for device memory");
    return created;
  }();
  return file;
}

// `file` is -1 for memory that no other process needs. Gives null if the system refuses.
char* map_between_guards(size_t nbytes, int file, uint64_t offset) {
  constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  // Like AMD's, an allocation is aligned to up to 2 MiB. `malloc` in kernels counts on that.
  const size_t alignment = std::min<size_t>(std::bit_floor(nbytes), 2 << 20);
  const size_t outer_bytes = nbytes + alignment + page_bytes;
  char* outer = static_cast<char*>(mmap(nullptr, outer_bytes, PROT_NONE, anonymous, -1, 0));
  if (outer == MAP_FAILED) return nullptr;
  char* inner = outer + alignment - reinterpret_cast<uintptr_t>(outer) % alignment;
  const int flags = MAP_FIXED | (file < 0 ? anonymous : MAP_SHARED);
  if (mmap(inner, nbytes, PROT_READ | PROT_WRITE, flags, file, offset) == MAP_FAILED) {
    munmap(outer, outer_bytes);
    return nullptr;
  }
  char *low = inner - page_bytes, *high = inner + nbytes + page_bytes;
  if (low > outer) munmap(outer, low - outer);
  if (high < outer + outer_bytes) munmap(high, outer + outer_bytes - high);
  return inner;
}

hsa_status_t unmap(void* address) {
  std::lock_guard lock(mutex);
  const auto entry = allocations.extract(static_cast<char*>(address));
  if (!entry) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  const Allocation& allocation = entry.mapped();
  munmap(entry.key() - page_bytes, allocation.nbytes + 2 * page_bytes);
  if (allocation.is_imported) return success;
  used_bytes[allocation.agent] -= allocation.nbytes;
  // A forked child shares the file, and must leave its parent's data alone.
  if (allocation.file >= 0 && allocation.process == getpid()) {
    fallocate(allocation.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, allocation.offset,
              allocation.nbytes);
  }
  return success;
}

}  // namespace

uint64_t free_bytes(hsa_agent_t agent) {
  std::lock_guard lock(mutex);
  return capacity_bytes(agent.handle) - used_bytes[agent.handle];
}

// Managed memory and what the program has pinned come from no pool.
Place place_of(const void* address) {
  std::lock_guard lock(mutex);
  const auto* entry = holder(allocations, address);
  if (!entry) return holder(variables, address) ? Place::own : Place::host;
  const Allocation& allocation = entry->second;
  if (allocation.agent == host_agent) return Place::host;
  if (allocation.agent != running_agent) return Place::peer;
  return allocation.is_fine_grained ? Place::own_fine_grained : Place::own;
}

void add_variable(const Variable& variable) {
  std::lock_guard lock(mutex);
  variables[variable.start] = variable;
}

void remove_variable(const Variable& variable) {
  std::lock_guard lock(mutex);
  variables.erase(variable.start);
}

}  // namespace simulation

using namespace simulation;

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  using enum PoolKind;
  const PoolKind own_kind = agent.handle == host_agent ? kernel_arguments : shared_memory;
  for (PoolKind kind : {coarse_grained, fine_grained, own_kind}) {
    const Pool pool{uint32_t(agent.handle), kind};
    if (auto status = visit(std::bit_cast<hsa_amd_memory_pool_t>(pool), data)) return status;
  }
  return success;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void* out) {
  const auto [agent, kind] = pool_of(pool);
  const bool is_shared = kind == PoolKind::shared_memory;
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer(out, is_shared ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: {
      uint32_t flags = kind == PoolKind::coarse_grained
                           ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                           : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
      if (kind == PoolKind::kernel_arguments) flags |= HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
      return answer(out, flags);
    }
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer(out, is_shared ? shared_memory_bytes : capacity_bytes(agent));
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE:
      return answer(out, page_bytes);
    default:
      return unknown_attribute;
  }
}

// The devices hang on a PCIe bus with atomics.
hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* out) {
  switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
      if (agent.handle == pool_of(pool).agent) {
        return answer(out, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
      }
      return answer(out, !may_be_given(agent, pool_of(pool))
                             ? HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
                             : HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
      return answer<uint32_t>(out, 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO:
      return answer(out, hsa_amd_memory_pool_link_info_t{.atomic_support_32bit = true,
                                                         .atomic_support_64bit = true,
                                                         .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE,
                                                         .numa_distance = 20});
    default:
      return unknown_attribute;
  }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t nbytes, uint32_t,
                                          void** out) {
  if (nbytes == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  const uint64_t agent = pool_of(pool).agent;
  std::lock_guard lock(mutex);
  if (nbytes > capacity_bytes(agent) - used_bytes[agent]) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  nbytes = (nbytes + page_bytes - 1) / page_bytes * page_bytes;
  const int file = agent == host_agent ? -1 : device_memory_file();
  char* address = map_between_guards(nbytes, file, next_offset);
  if (!address) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  const bool is_fine_grained = pool_of(pool).kind != PoolKind::coarse_grained;
  allocations[address] = {{getpid(), file, next_offset, nbytes, agent}, false, is_fine_grained};
  used_bytes[agent] += nbytes;
  next_offset += nbytes;
  return answer(out, address);
}

hsa_status_t hsa_amd_memory_pool_free(void* address) { return unmap(address); }

hsa_status_t hsa_amd_memory_lock_to_pool(void* address, size_t, hsa_agent_t*, int,
                                         hsa_amd_memory_pool_t, uint32_t, void** out) {
  return answer(out, address);
}

hsa_status_t hsa_amd_pointer_info(const void* address, hsa_amd_pointer_info_t* info,
                                  void* (*)(size_t), uint32_t*, hsa_agent_t**) {
  info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  std::lock_guard lock(mutex);
  if (const auto* entry = holder(allocations, address)) {
    const auto& [start, allocation] = *entry;
    info->type = allocation.is_imported ? HSA_EXT_POINTER_TYPE_IPC : HSA_EXT_POINTER_TYPE_HSA;
    info->agentBaseAddress = info->hostBaseAddress = start;
    info->sizeInBytes = allocation.nbytes;
    info->agentOwner = {allocation.agent};
  }
  return success;
}

hsa_status_t hsa_amd_ipc_memory_create(void* address, size_t, hsa_amd_ipc_memory_t* out) {
  std::lock_guard lock(mutex);
  const auto found = allocations.find(static_cast<char*>(address));
  if (found == allocations.end() || found->second.file < 0) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  return answer<Range>(out, found->second);
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t* handle, size_t, uint32_t,
                                       const hsa_agent_t*, void** out) {
  const auto range = std::bit_cast<Range>(*handle);
  if (range.nbytes == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  const auto path = "/proc/" + std::to_string(range.process) + "/fd/" + std::to_string(range.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  char* address = map_between_guards(range.nbytes, file, range.offset);
  close(file);
  if (!address) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  std::lock_guard lock(mutex);
  allocations[address] = {range, true, false};
  return answer(out, address);
}

hsa_status_t hsa_amd_ipc_memory_detach(void* address) { return unmap(address); }
