// Turns a kernel into a function that the engine can call, and a record that describes it.
#ifndef UNIGPU_CPU_ENTRY_H_
#define UNIGPU_CPU_ENTRY_H_

#include "prelude.h"

namespace unigpu {
namespace detail {
namespace cpu {

template <unsigned... kIndices>
struct Indices {};
template <unsigned kCount, unsigned... kIndices>
struct CountTo : CountTo<kCount - 1, kCount - 1, kIndices...> {};
template <unsigned... kIndices>
struct CountTo<0, kIndices...> {
  typedef Indices<kIndices...> type;
};

template <class... Parameters>
auto plain_type(void (*)(Parameters...)) -> void (*)(Parameters...);

// Read out of the object file by objects.py. The engine reads `entry`.
template <class Kernel, unsigned kCount>
struct Record {
  void (*entry)(const BlockContext*);
  Kernel kernel;
  unsigned long long count;
  unsigned long long sizes_and_alignments[2 * kCount + 1];
};

#ifdef __UNIGPU_CPU_ENGINE_STARTS__
// Also keeps the kernel, if it is instrumented, from being inlined.
#define __UNIGPU_CPU_ENTRY__ __attribute__((no_sanitize("thread")))
#else
#define __UNIGPU_CPU_ENTRY__
#endif

// How a launch holds a parameter. A reference travels as a pointer.
template <class Parameter>
struct Passed {
  typedef Parameter type;
  __UNIGPU_CPU_ENTRY__ static Parameter& read(void* place) { return *static_cast<type*>(place); }
};
template <class Referent>
struct Passed<Referent&> {
  typedef Referent* type;
  __UNIGPU_CPU_ENTRY__ static Referent& read(void* place) { return **static_cast<type*>(place); }
};

template <class Kernel, Kernel kKernel>
struct Entry;

template <class... Parameters, void (*kKernel)(Parameters...)>
struct Entry<void (*)(Parameters...), kKernel> {
  typedef Record<void (*)(Parameters...), sizeof...(Parameters)> Description;

  // The arguments are copies, so that the compiler knows that the kernel's stores spare them.
  __UNIGPU_CPU_ENTRY__ static void run_threads(const BlockContext* context,
                                               Parameters... arguments) {
    const unsigned width = context->block[0], height = context->block[1], depth = context->block[2];
    gridDim.x = context->grid[0], gridDim.y = context->grid[1], gridDim.z = context->grid[2];
    blockDim.x = width, blockDim.y = height, blockDim.z = depth;
    const unsigned* index = context->block_index;
    blockIdx.x = index[0], blockIdx.y = index[1], blockIdx.z = index[2];
#ifdef __UNIGPU_CPU_ENGINE_STARTS__
    kKernel(arguments...);  // The engine has set threadIdx.
#else
    has_waited = false;
    unsigned x = context->first_thread[0], y = context->first_thread[1];
    for (unsigned z = context->first_thread[2]; z < depth; ++z, y = 0) {
      for (; y < height; ++y, x = 0) {
        threadIdx.y = y, threadIdx.z = z;
        for (; x < width; ++x) {
          threadIdx.x = x;
          kKernel(arguments...);
          if (has_waited) return;
        }
      }
    }
#endif
  }

  template <unsigned... kIndices>
  __UNIGPU_CPU_ENTRY__ static void unpack(const BlockContext* context, Indices<kIndices...>) {
    run_threads(context, Passed<Parameters>::read(context->parameters[kIndices])...);
  }

  __UNIGPU_CPU_ENTRY__ static void enter(const BlockContext* context) {
    unpack(context, typename CountTo<sizeof...(Parameters)>::type());
  }

  static constexpr Description describe() {
    return {enter,
            kKernel,
            sizeof...(Parameters),
            {sizeof(typename Passed<Parameters>::type)...,
             alignof(typename Passed<Parameters>::type)...}};
  }
};

}  // namespace cpu
}  // namespace detail
}  // namespace unigpu

#define __UNIGPU_CPU_EXPORT__ extern "C" __attribute__((visibility("default"), used))

#define __UNIGPU_CPU_KERNEL__(record, ...)                                                    \
  __UNIGPU_CPU_EXPORT__ constexpr auto record =                                               \
      ::unigpu::detail::cpu::Entry<decltype(::unigpu::detail::cpu::plain_type(&__VA_ARGS__)), \
                                   &__VA_ARGS__>::describe();

#define __UNIGPU_CPU_ADDRESS__(record, ...) __UNIGPU_CPU_EXPORT__ const auto record = __VA_ARGS__;

#endif  // UNIGPU_CPU_ENTRY_H_
