// What kernels call: the functions that abi.h declares.
#pragma once

#include "block.hpp"

// An address inside the kernel's call instruction.
#define UNIGPU_CALLER (reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1)

namespace unigpu::detail::cpu {

// No exception can pass through a kernel's frames.
template <class Action>
inline auto from_kernel(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
  }
  current_block->work->fail_for_memory();
  leave_work();
}

Votes unigpu_cpu_barrier(unsigned thread, bool predicate, int line) {
  const uintptr_t caller = UNIGPU_CALLER;
  if (current_block->observer) {
    current_block->observer->on_arrival(thread, line, caller, __builtin_frame_address(0));
  }
  return current_block->barrier(thread, predicate, caller);
}

unsigned long long unigpu_cpu_warp(unsigned thread, WarpOperation operation, LaneMask mask,
                                   unsigned long long value, unsigned source_lane) {
  const uintptr_t caller = UNIGPU_CALLER;
  return from_kernel(
      [&] { return current_block->meet(thread, operation, mask, value, source_lane, caller); });
}

LaneMask unigpu_cpu_active_mask(unsigned thread, int line, const char* function) {
  return current_block->active_mask(thread, line, function, UNIGPU_CALLER);
}

void unigpu_cpu_yield(unsigned thread, unsigned nanoseconds) {
  current_block->yield(thread, nanoseconds);
}

void unigpu_cpu_trap(unsigned thread) {
  current_block->fail(thread, UNIGPU_CALLER, Cause::kFault, "trap");
}

void unigpu_cpu_assert(unsigned thread, const char* condition, const char* file, int line) {
  current_block->fail(thread, 0, Cause::kFault,
                      format("assertion `%s` failed at %s:%d", condition, file, line));
}

unsigned long long unigpu_cpu_clock() {
  // A kernel that waits for the time to pass must not hold the checker meanwhile.
  if (BlockObserver* observer = current_block->observer) {
    observer->pause();
    observer->resume();
  }
  return now_ns();
}

// One write for each call, so that the lines of different blocks do not mix.
int unigpu_cpu_print(const char* pattern, va_list arguments) {
  const std::string text = from_kernel([&] { return format_list(pattern, arguments); });
  for (size_t done = 0; done < text.size();) {
    const ssize_t written = write(STDOUT_FILENO, text.data() + done, text.size() - done);
    if (written < 0) return -1;
    done += written;
  }
  return text.size();
}

}  // namespace unigpu::detail::cpu
