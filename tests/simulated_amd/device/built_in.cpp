// The runtime's own kernels are OpenCL and carry no bitcode, so these do their work.
#include "device/kernel.h"
#include "device/support.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace simulation {
namespace {

void copy_buffer(const char* arguments) {
  struct Arguments {
    const char* source;
    char* destination;
    uint64_t nbytes;
  };
  const auto& copy = *reinterpret_cast<const Arguments*>(arguments);
  std::memmove(copy.destination, copy.source, copy.nbytes);
}

void fill_buffer(const char* arguments) {
  struct Arguments {
    char* start;
    const char* pattern;
    uint32_t pattern_elements, element_bytes;
    char* end;
  };
  const auto& fill = *reinterpret_cast<const Arguments*>(arguments);
  const size_t nbytes = fill.end - fill.start;
  size_t done = std::min<size_t>(nbytes, fill.pattern_elements * fill.element_bytes);
  std::memcpy(fill.start, fill.pattern, done);
  for (; done < nbytes; done *= 2) {
    std::memcpy(fill.start + done, fill.start, std::min(done, nbytes - done));
  }
}

// The zeros of new memory are an empty heap: `malloc` in a kernel then asks the host for slabs.
void prepare_heap(const char*) {}

void refuse(const char*) {
  fail(std::string("the runtime's kernel ") + running_kernel + " is not simulated");
}

}  // namespace

bool is_built_in(const std::string& name) { return name.starts_with("__amd_rocclr_"); }

Kernel built_in_kernel(const std::string& name) {
  const std::map<std::string, void (*)(const char*)> entries = {
      {"__amd_rocclr_copyBuffer", copy_buffer},
      {"__amd_rocclr_fillBufferAligned", fill_buffer},
      {"__amd_rocclr_initHeap", prepare_heap},
  };
  return {name, entries.contains(name) ? entries.at(name) : refuse};
}

}  // namespace simulation
