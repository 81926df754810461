// What a compiled image and the engine agree on. Both are built from this file, so it includes
// nothing. Saved images use it, so it can only be added to.
#ifndef UNIGPU_CPU_ABI_H_
#define UNIGPU_CPU_ABI_H_

namespace unigpu {
namespace detail {
namespace cpu {

// A set of lanes of one native warp: bit n is lane n.
typedef unsigned long long LaneMask;

// What a kernel's entry needs to run the threads of one block.
struct BlockContext {
  unsigned grid[3];
  unsigned block[3];
  unsigned block_index[3];
  unsigned first_thread[3];  // The threads before it have been started already.
  void* const* parameters;
};

enum class WarpOperation : unsigned { kSync, kExchange, kBallot, kMatch };

struct Votes {
  unsigned in_favour;  // Threads whose predicate was true.
  unsigned present;    // Threads that had not exited.
};

// The engine. `thread` is the caller's linear index in its block.
#pragma GCC visibility push(default)
extern "C" {
// The running image's thread-local storage, or null outside a kernel. compiler.py reads it.
extern __thread char* unigpu_cpu_thread_locals __attribute__((tls_model("initial-exec")));
Votes unigpu_cpu_barrier(unsigned thread, bool predicate, int line);
unsigned long long unigpu_cpu_warp(unsigned thread, WarpOperation operation, LaneMask mask,
                                   unsigned long long value, unsigned source_lane);
LaneMask unigpu_cpu_active_mask(unsigned thread, int line, const char* function);
void unigpu_cpu_yield(unsigned thread, unsigned nanoseconds);
void unigpu_cpu_note_fence(bool whole_device);
[[noreturn]] void unigpu_cpu_trap(unsigned thread);
[[noreturn]] void unigpu_cpu_assert(unsigned thread, const char* condition, const char* file,
                                    int line);
unsigned long long unigpu_cpu_clock();
int unigpu_cpu_print(const char* format, __builtin_va_list arguments);
}
#pragma GCC visibility pop

}  // namespace cpu
}  // namespace detail
}  // namespace unigpu

#endif  // UNIGPU_CPU_ABI_H_
