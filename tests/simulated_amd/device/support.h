// Time, failure and the few facts that every part of the simulation needs.
#pragma once

#include <cstdint>
#include <string>

namespace simulation {

constexpr unsigned max_block_size = 1024;
constexpr uint64_t ns_per_wall_clock_tick = 10;

uint64_t now_ns();

// Prints the reason and aborts, as AMD's runtime does when a device cannot go on.
[[noreturn]] void fail(const std::string& reason);

// The name of the kernel that this thread is running, or null. With this model of storage a
// signal handler may read it.
[[gnu::tls_model("initial-exec")]] extern thread_local constinit const char* running_kernel;

// From now on a kernel's bad access ends the process with a message that names the kernel.
void report_kernel_faults();

// Makes whatever waits for a signal look at it again, since a kernel has changed one.
void interrupt_host();

}  // namespace simulation
