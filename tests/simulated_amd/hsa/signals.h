// HSA's signals, and ways to wait for them that leave the processor idle.
#pragma once

#include "device/support.h"
#include "hsa/common.h"

#include <hsa/amd_hsa_signal.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

namespace simulation {

constexpr uint64_t forever = UINT64_MAX;

// Threads sleep on a bell, and whoever changes what they may be waiting for rings it.
class Bell {
 public:
  void ring();
  void wait_until(const std::function<bool()>& condition, uint64_t timeout_ns = forever);

 private:
  std::atomic<uint32_t> rings_ = 0, sleepers_ = 0;
};

// The bell of every signal but the queues' doorbells.
extern Bell common_bell;

// Kernels and the HIP runtime both read the fields of the base.
struct Signal : amd_signal_t {
  Bell* bell;
  uint64_t mailbox;
};

bool satisfies(int64_t value, uint32_t condition, int64_t operand);

// Whether the work that a signal stands for is done. A null signal always is.
bool is_complete(hsa_signal_t signal);
void complete(hsa_signal_t signal, uint64_t start_ns);

// A thread that tries each of its jobs whenever a signal changes, until the job returns true.
class Watcher {
 public:
  void add(std::function<bool()> job);

 private:
  bool try_jobs(std::vector<std::function<bool()>>& jobs);

  std::once_flag started_;
  std::mutex mutex_;
  std::vector<std::function<bool()>> new_jobs_;
};

}  // namespace simulation
