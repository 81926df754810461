#include "device/support.h"

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace simulation {
namespace {

struct sigaction earlier_action;

void on_segmentation_fault(int number, siginfo_t* info, void* context) {
  if (running_kernel) {
    std::fprintf(stderr, "simulated_amd: memory access fault at %p in the kernel %s\n",
                 info->si_addr, running_kernel);
    std::abort();
  }
  if (earlier_action.sa_flags & SA_SIGINFO) {
    return earlier_action.sa_sigaction(number, info, context);
  }
  sigaction(SIGSEGV, &earlier_action, nullptr);
  std::raise(number);
}

}  // namespace

[[gnu::tls_model("initial-exec")]] thread_local constinit const char* running_kernel = nullptr;

uint64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void fail(const std::string& reason) {
  std::fprintf(stderr, "simulated_amd: %s\n", reason.c_str());
  std::abort();
}

void report_kernel_faults() {
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action = {};
    action.sa_sigaction = on_segmentation_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &earlier_action);
  });
}

}  // namespace simulation
