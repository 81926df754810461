#include "hsa/signals.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <deque>
#include <thread>

namespace simulation {
namespace {

// The runtime may destroy a signal that a packet or a handler has yet to read for the last time,
// so its memory is reused only after this many others have been destroyed.
constexpr size_t quarantine_length = 1 << 14;
auto& quarantine = immortal<std::deque<Signal*>>();
std::mutex quarantine_mutex;

Watcher& handlers = immortal<Watcher>();

Signal& signal_of(hsa_signal_t signal) { return *reinterpret_cast<Signal*>(signal.handle); }

Signal* allocate_signal() {
  std::lock_guard lock(quarantine_mutex);
  if (quarantine.size() < quarantine_length) return new Signal;
  Signal* oldest = quarantine.front();
  quarantine.pop_front();
  return oldest;
}

}  // namespace

Bell common_bell;

void interrupt_host() { common_bell.ring(); }

void Bell::ring() {
  ++rings_;
  if (sleepers_) syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Bell::wait_until(const std::function<bool()>& condition, uint64_t timeout_ns) {
  const uint64_t start = now_ns();
  for (;;) {
    const uint32_t seen = rings_;
    if (condition()) return;
    const uint64_t waited = now_ns() - start;
    if (waited >= timeout_ns) return;
    const uint64_t left = std::min<uint64_t>(timeout_ns - waited, LONG_MAX / 2);
    const timespec timeout{long(left / 1'000'000'000), long(left % 1'000'000'000)};
    ++sleepers_;
    syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, &timeout);
    --sleepers_;
  }
}

bool satisfies(int64_t value, uint32_t condition, int64_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
      return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
      return value < operand;
    default:
      return value >= operand;
  }
}

bool is_complete(hsa_signal_t signal) {
  return !signal.handle || hsa_signal_load_relaxed(signal) <= 0;
}

void complete(hsa_signal_t signal, uint64_t start_ns) {
  if (!signal.handle) return;
  signal_of(signal).start_ts = start_ns;
  signal_of(signal).end_ts = now_ns();
  hsa_signal_subtract_relaxed(signal, 1);
}

void Watcher::add(std::function<bool()> job) {
  std::call_once(started_, [this] {
    std::thread([this] {
      std::vector<std::function<bool()>> jobs;
      for (;;) common_bell.wait_until([&] { return try_jobs(jobs); });
    }).detach();
  });
  {
    std::lock_guard lock(mutex_);
    new_jobs_.push_back(std::move(job));
  }
  common_bell.ring();
}

// Whether any job finished.
bool Watcher::try_jobs(std::vector<std::function<bool()>>& jobs) {
  {
    std::lock_guard lock(mutex_);
    jobs.insert(jobs.end(), new_jobs_.begin(), new_jobs_.end());
    new_jobs_.clear();
  }
  return std::erase_if(jobs, [](const auto& job) { return job(); }) > 0;
}

}  // namespace simulation

using namespace simulation;

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*,
                               hsa_signal_t* out) {
  Signal* signal = new (allocate_signal()) Signal{};
  signal->kind = AMD_SIGNAL_KIND_USER;
  signal->value = value;
  signal->bell = &common_bell;
  // A kernel interrupts the host only over a signal that has a mailbox.
  signal->event_mailbox_ptr = reinterpret_cast<uint64_t>(&signal->mailbox);
  return answer(out, signal);
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, uint64_t,
                                   hsa_signal_t* out) {
  return hsa_signal_create(value, 0, nullptr, out);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  std::lock_guard lock(quarantine_mutex);
  if (signal.handle) quarantine.push_back(&signal_of(signal));
  return success;
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t** out) {
  return answer(out, &signal_of(signal).value);
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
  return __atomic_load_n(&signal_of(signal).value, __ATOMIC_SEQ_CST);
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_store_n(&signal_of(signal).value, value, __ATOMIC_SEQ_CST);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_silent_store_relaxed(signal, value);
  signal_of(signal).bell->ring();
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_screlease(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  __atomic_fetch_add(&signal_of(signal).value, value, __ATOMIC_SEQ_CST);
  signal_of(signal).bell->ring();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t operand, uint64_t timeout_ns,
                                             hsa_wait_state_t) {
  hsa_signal_value_t value;
  signal_of(signal).bell->wait_until(
      [&] { return satisfies(value = hsa_signal_load_relaxed(signal), condition, operand); },
      timeout_ns);
  return value;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t operand,
                                          hsa_amd_signal_handler handler, void* data) {
  handlers.add([=] {
    // A handler returns true to be called again.
    const int64_t value = hsa_signal_load_relaxed(signal);
    return satisfies(value, condition, operand) && !handler(value, data);
  });
  return success;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* out) {
  *out = {signal_of(signal).start_ts, signal_of(signal).end_ts};
  return success;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t* out) {
  *out = {signal_of(signal).start_ts, signal_of(signal).end_ts};
  return success;
}
