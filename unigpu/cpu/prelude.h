// Comes before every source that is compiled for the cpu backend: CUDA's qualifiers, the index
// variables, and the primitives on which the portability header builds the device API.
//
// The compiler defines UNIGPU_NATIVE_WARP_SIZE, and these where they apply:
//   __UNIGPU_CPU_ENGINE_STARTS__  when the engine, not a loop in the image, starts each thread;
//   __UNIGPU_CPU_LATE_ALIGNAS__   when the source writes `__shared__ alignas(...)`;
//   __UNIGPU_CPU_EXACT_SITES__    when the optimiser is kept from copying and merging calls.
#ifndef __UNIGPU_CPU__
#define __UNIGPU_CPU__ 1

#include "abi.h"

#define __host__
#define __device__
// Everything else is hidden, so the visibility marks the kernels in the symbol table.
#ifdef __UNIGPU_CPU_EXACT_SITES__
// Each use of a helper gets a copy of it, and so an address of its own.
#define __global__ __attribute__((visibility("protected"), flatten, noinline, noclone))
#else
#define __global__ __attribute__((visibility("protected")))
#endif
// The host may write these, so the compiler must not fold their initial values.
#define __managed__ __attribute__((used))
#if __has_attribute(retain)
#define __constant__ __attribute__((used, retain))  // The second lets objects.py tell them apart.
#else
#define __constant__ __attribute__((used))
#endif
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#if defined(__x86_64__) && !defined(__clang__)
// The one attribute that leaves a number of a template's choosing in the object: so many idle
// instructions before the function, which objects.py counts.
#define __launch_bounds__(...)                                                       \
  __attribute__((patchable_function_entry(::unigpu::detail::cpu::bound(__VA_ARGS__), \
                                          ::unigpu::detail::cpu::bound(__VA_ARGS__))))
#else
#define __launch_bounds__(...)
#endif
#define __grid_constant__

// Clang takes these to mean that no call touches the memory, and a barrier is a call.
#ifdef __clang__
#define __restrict__
#define __restrict
#endif

// One operating-system thread runs one block at a time.
#ifdef __UNIGPU_CPU_ENGINE_STARTS__
#define __shared__ __attribute__((used)) thread_local
#else
#define __shared__ thread_local
#endif

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return uint3{x, y, z}; }
};

// No pointer can alias a static variable whose address is never taken, so the compiler keeps
// these in registers. They are global only where other code has to reach them.
#ifdef __UNIGPU_CPU_ENGINE_STARTS__
#define __UNIGPU_CPU_STATE__ __attribute__((weak, visibility("hidden"))) __thread
#else
#define __UNIGPU_CPU_STATE__ static __thread
#endif

__UNIGPU_CPU_STATE__ uint3 threadIdx;
__UNIGPU_CPU_STATE__ uint3 blockIdx;
__UNIGPU_CPU_STATE__ dim3 blockDim;
__UNIGPU_CPU_STATE__ dim3 gridDim;

namespace unigpu {
namespace detail {
namespace cpu {

// Set once the running thread has waited: the engine has then started the later threads itself.
__UNIGPU_CPU_STATE__ bool has_waited;
__UNIGPU_CPU_STATE__ unsigned spin_count;

constexpr int bound(long threads, long = 0, long = 0) {
  return threads > 0 && threads < 1024 ? threads : 0;
}

// A place in the user's source. As the default argument of a device function, it names the caller.
struct Site {
  int line;
  const char* function;
  __forceinline__ constexpr Site(int line = __builtin_LINE(),
                                 const char* function = __builtin_FUNCTION())
      : line(line), function(function) {}
};

__forceinline__ unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__forceinline__ unsigned lane() { return thread_rank() % UNIGPU_NATIVE_WARP_SIZE; }

// Spans a call during which other threads of the block run.
struct Waiting {
  unsigned x, y, z;
  __forceinline__ Waiting() : x(threadIdx.x), y(threadIdx.y), z(threadIdx.z) {}
  __forceinline__ ~Waiting() {
#ifndef __UNIGPU_CPU_ENGINE_STARTS__  // There the engine restores the index.
    threadIdx.x = x;
    threadIdx.y = y;
    threadIdx.z = z;
    has_waited = true;
#endif
  }
};

// Waits for every thread of the block that has not exited.
__forceinline__ Votes barrier(bool predicate = false, Site site = Site()) {
  Waiting waiting;
  return unigpu_cpu_barrier(thread_rank(), predicate, site.line);
}

__forceinline__ unsigned long long meet(WarpOperation operation, LaneMask mask,
                                        unsigned long long value, unsigned source_lane) {
  Waiting waiting;
  return unigpu_cpu_warp(thread_rank(), operation, mask, value, source_lane);
}

// The next four wait for the lanes in `mask` that exist and have not exited.
__forceinline__ void sync_warp(LaneMask mask) { meet(WarpOperation::kSync, mask, 0, 0); }

// The value that `source_lane` passed, or the caller's own if that lane took no part.
__forceinline__ unsigned long long exchange(LaneMask mask, unsigned long long value,
                                            unsigned source_lane) {
  return meet(WarpOperation::kExchange, mask, value, source_lane);
}

__forceinline__ LaneMask ballot(LaneMask mask, bool predicate) {
  return meet(WarpOperation::kBallot, mask, predicate, 0);
}

// The lanes that passed the same value as the caller.
__forceinline__ LaneMask match(LaneMask mask, unsigned long long value) {
  return meet(WarpOperation::kMatch, mask, value, 0);
}

// The lanes that reach `site` together with the caller.
__forceinline__ LaneMask active_mask(Site site = Site()) {
  Waiting waiting;
#ifdef __UNIGPU_CPU_EXACT_SITES__
  site.function = nullptr;  // The address of this call says more than the line.
#endif
  return unigpu_cpu_active_mask(thread_rank(), site.line, site.function);
}

// Lets the block's other threads run, and sleeps if all of them are doing the same.
__forceinline__ void yield(unsigned nanoseconds = 0) {
  Waiting waiting;
  unigpu_cpu_yield(thread_rank(), nanoseconds);
}

// A cheap hint that the caller may be polling: an atomic operation changed nothing.
__forceinline__ void spin() {
  if (__builtin_expect(++spin_count % 16 == 0, 0)) yield();
}

// The same after an operation that is seldom a poll, such as an atomicMax that was too small.
__forceinline__ void spin_rarely() {
  if (__builtin_expect(++spin_count % 1024 == 0, 0)) yield();
}

// Orders the caller's accesses for the whole device, or only for its block.
__forceinline__ void fence(bool whole_device = true) {
#ifdef __UNIGPU_CPU_ENGINE_STARTS__
  unigpu_cpu_note_fence(whole_device);
#else
  if (whole_device) __atomic_thread_fence(__ATOMIC_SEQ_CST);
  __asm__ __volatile__("" ::: "memory");
#endif
}

[[noreturn]] __forceinline__ void trap() { unigpu_cpu_trap(thread_rank()); }

[[noreturn]] __forceinline__ void fail_assertion(const char* condition, const char* file,
                                                 int line) {
  unigpu_cpu_assert(thread_rank(), condition, file, line);
}

// Nanoseconds since some fixed moment.
__forceinline__ unsigned long long clock() { return unigpu_cpu_clock(); }

#ifdef __UNIGPU_CPU_LATE_ALIGNAS__
// C++ allows no `alignas` after `thread_local`, but it does allow GNU's attribute.
template <class T>
constexpr unsigned long alignment() {
  return alignof(T);
}
template <unsigned long kBytes>
constexpr unsigned long alignment() {
  return kBytes;
}
#define alignas(...) __attribute__((aligned(::unigpu::detail::cpu::alignment<__VA_ARGS__>())))
#endif

}  // namespace cpu
}  // namespace detail
}  // namespace unigpu

// Replaces the C library's, whose lock a faulting kernel would leave held.
extern "C" inline int printf(const char* format, ...) {
  __builtin_va_list arguments;
  __builtin_va_start(arguments, format);
  const int count = unigpu::detail::cpu::unigpu_cpu_print(format, arguments);
  __builtin_va_end(arguments);
  return count;
}

#endif  // __UNIGPU_CPU__
