// What kernels call: the functions that abi.h declares.
#pragma once

#include "block.hpp"

// An address inside the kernel's call instruction.
#define UNIGPU_CALLER (reinterpret_cast<uintptr_t>(__builtin_return_address(0)) - 1)

namespace unigpu::detail::cpu {

__thread char* unigpu_cpu_thread_locals __attribute__((tls_model("initial-exec")));

// No exception can pass through a kernel's frames.
template <class Action>
__attribute__((always_inline)) inline auto from_kernel(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
  }
  current_block->work->fail_for_memory();
  leave_work();
}

// `frame` holds the kernel's frame pointer, and then the address to which its call returns.
inline uintptr_t caller_in(const void* frame) {
  return static_cast<const uintptr_t*>(frame)[1] - 1;
}

__attribute__((always_inline)) inline void enter_barrier(Block& block, unsigned thread,
                                                         bool predicate, int line,
                                                         const void* frame) {
  if (block.observer) block.observer->on_arrival(thread, line, caller_in(frame), frame);
  block.barrier(thread, predicate, caller_in(frame));
}

extern "C" Resume unigpu_choose(void* suspended) { return current_block->choose(suspended); }

#ifdef UNIGPU_NATIVE_SWITCH

extern "C" Resume unigpu_in_suspend(long, long, long, long, long, void* suspended) {
  return current_block->choose_quickly(suspended);
}
UNIGPU_SUSPENDING(unigpu_suspend, unigpu_in_suspend)
asm(".hidden unigpu_suspend");

__attribute__((noinline)) inline Resume wait_at_barrier(unsigned thread, bool predicate, int line,
                                                        void* suspended) {
  Block& block = *current_block;
  enter_barrier(block, thread, predicate, line, Switcher::frame_of(suspended));
  return block.choose_quickly(suspended);
}

extern "C" Resume unigpu_in_barrier(unsigned thread, bool predicate, int line, long, long,
                                    void* suspended) {
  if (!current_block->can_pass_barrier())
    return wait_at_barrier(thread, predicate, line, suspended);
  return current_block->pass_barrier(thread, predicate, caller_in(Switcher::frame_of(suspended)),
                                     suspended);
}
UNIGPU_SUSPENDING(unigpu_cpu_barrier, unigpu_in_barrier)

__attribute__((noinline)) inline Resume wait_in_warp(unsigned thread, WarpOperation operation,
                                                     LaneMask mask, uint64_t value,
                                                     unsigned source_lane, void* suspended) {
  Block& block = *current_block;
  const uintptr_t caller = caller_in(Switcher::frame_of(suspended));
  from_kernel([&]() __attribute__((always_inline)) {
    block.meet(thread, operation, mask, value, source_lane, caller);
  });
  return block.choose_quickly(suspended);
}

extern "C" Resume unigpu_in_warp(unsigned thread, WarpOperation operation, LaneMask mask,
                                 uint64_t value, unsigned source_lane, void* suspended) {
  if (!current_block->can_pass_meeting(thread, mask))
    return wait_in_warp(thread, operation, mask, value, source_lane, suspended);
  return current_block->pass_meeting(thread, operation, mask, value, source_lane,
                                     caller_in(Switcher::frame_of(suspended)), suspended);
}
UNIGPU_SUSPENDING(unigpu_cpu_warp, unigpu_in_warp)

#else

Votes unigpu_cpu_barrier(unsigned thread, bool predicate, int line) {
  const uintptr_t frame[] = {*static_cast<uintptr_t*>(__builtin_frame_address(0)),
                             UNIGPU_CALLER + 1};
  enter_barrier(*current_block, thread, predicate, line, frame);
  const uint64_t answer = current_block->switcher.suspend();
  Votes votes;
  memcpy(&votes, &answer, sizeof votes);
  return votes;
}

unsigned long long unigpu_cpu_warp(unsigned thread, WarpOperation operation, LaneMask mask,
                                   unsigned long long value, unsigned source_lane) {
  const uintptr_t caller = UNIGPU_CALLER;
  from_kernel([&] { current_block->meet(thread, operation, mask, value, source_lane, caller); });
  return current_block->switcher.suspend();
}

#endif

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
