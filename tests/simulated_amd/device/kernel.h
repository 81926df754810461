// What a dispatch packet points at.
#pragma once

#include <hsa/hsa.h>

#include <string>

namespace simulation {

// The device whose queue this thread serves.
inline thread_local uint64_t running_agent;

struct Kernel {
  std::string name;
  // Takes the packet's arguments. Runs one lane, or all of a built-in kernel's work.
  void (*entry)(const char* arguments) = nullptr;
  // Where the hidden arguments begin, behind the user's.
  size_t hidden_arguments_offset = 0;
  // Where dynamic shared memory begins, behind the whole module's `__shared__` variables.
  size_t dynamic_shared_offset = 0;

  // Returns when the last block has ended.
  void run(const hsa_kernel_dispatch_packet_t& packet) const;
};

// The kernels with which the HIP runtime itself copies and fills memory.
bool is_built_in(const std::string& name);
Kernel built_in_kernel(const std::string& name);

}  // namespace simulation
