// The language and the primitives on hipRTC.
//
// hipRTC's built-in header is switched off. Its contents differ between releases of ROCm, its warp
// functions know nothing of logical warps, and parsing it takes most of a small compile. What
// follows needs only Clang's builtins and AMD's device libraries (ockl and ocml).
#pragma once

#if defined(HIP_INCLUDE_HIP_HIP_RUNTIME_H)
#error "unigpu: hipRTC's built-in header is on; compile with --hiprtc-no-builtin-header"
#endif

#define __HIP_PLATFORM_AMD__ 1

// Source that asks the compiler for the warp size must get the logical one.
#if UNIGPU_WARP_SIZE != UNIGPU_NATIVE_WARP_SIZE
#undef __AMDGCN_WAVEFRONT_SIZE
#undef __AMDGCN_WAVEFRONT_SIZE__
#define __AMDGCN_WAVEFRONT_SIZE UNIGPU_WARP_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ UNIGPU_WARP_SIZE
#endif

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__  // The host reaches variables only through their module.
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __grid_constant__

// CUDA allows `alignas` after `__shared__`, and Clang allows only GNU's attribute there. The
// attribute cannot replace `alignas` everywhere, so unigpu defines this only for source that needs
// it.
#if defined(__UNIGPU_HIP_LATE_ALIGNAS__)
#define alignas(...) __attribute__((aligned(::unigpu::detail::alignment<__VA_ARGS__>())))
#endif

// The second argument means blocks to CUDA and waves to HIP. It is a hint, and is dropped.
#define __launch_bounds__(...) UNIGPU_LAUNCH_BOUNDS(__VA_ARGS__, 0)
#define UNIGPU_LAUNCH_BOUNDS(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))

extern "C" {
__device__ __attribute__((const)) size_t __ockl_get_local_id(unsigned);
__device__ __attribute__((const)) size_t __ockl_get_group_id(unsigned);
__device__ __attribute__((const)) size_t __ockl_get_local_size(unsigned);
__device__ __attribute__((const)) size_t __ockl_get_num_groups(unsigned);
__device__ __attribute__((convergent)) int __ockl_wgred_add_i32(int);
__device__ __attribute__((convergent)) int __ockl_wgred_and_i32(int);
__device__ __attribute__((convergent)) int __ockl_wgred_or_i32(int);
__device__ uint64_t __ockl_dm_alloc(uint64_t);
__device__ void __ockl_dm_dealloc(uint64_t);
__device__ uint64_t __ockl_steadyctr_u64();
__device__ int printf(const char*, ...);

// Tables of virtual functions refer to these.
__device__ __attribute__((weak)) inline void __cxa_pure_virtual() { __builtin_trap(); }
__device__ __attribute__((weak)) inline void __cxa_deleted_virtual() { __builtin_trap(); }
}

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

namespace unigpu {
namespace detail {

template <class T>
constexpr size_t alignment() {
  return alignof(T);
}
template <size_t nbytes>
constexpr size_t alignment() {
  return nbytes;
}

// The type of threadIdx and its like: reading a member calls the device library.
template <size_t (*Read)(unsigned)>
struct Coordinates {
  __declspec(property(get = get_x)) unsigned x;
  __declspec(property(get = get_y)) unsigned y;
  __declspec(property(get = get_z)) unsigned z;
  static __device__ __forceinline__ unsigned get_x() { return Read(0); }
  static __device__ __forceinline__ unsigned get_y() { return Read(1); }
  static __device__ __forceinline__ unsigned get_z() { return Read(2); }
  __device__ __forceinline__ operator uint3() const { return {get_x(), get_y(), get_z()}; }
  __device__ __forceinline__ operator dim3() const { return {get_x(), get_y(), get_z()}; }
};

}  // namespace detail
}  // namespace unigpu

extern const __device__ __attribute__((weak)) unigpu::detail::Coordinates<__ockl_get_local_id>
    threadIdx;
extern const __device__ __attribute__((weak)) unigpu::detail::Coordinates<__ockl_get_group_id>
    blockIdx;
extern const __device__ __attribute__((weak)) unigpu::detail::Coordinates<__ockl_get_local_size>
    blockDim;
extern const __device__ __attribute__((weak)) unigpu::detail::Coordinates<__ockl_get_num_groups>
    gridDim;

__device__ __forceinline__ void __syncthreads(unigpu::detail::Site = {}) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The library's reductions order no memory in a block of one wavefront, hence the barriers.
__device__ __forceinline__ int __syncthreads_count(int vote) {
  __syncthreads();
  return __ockl_wgred_add_i32(vote != 0);
}
__device__ __forceinline__ int __syncthreads_and(int vote) {
  __syncthreads();
  return __ockl_wgred_and_i32(vote != 0);
}
__device__ __forceinline__ int __syncthreads_or(int vote) {
  __syncthreads();
  return __ockl_wgred_or_i32(vote != 0);
}

// A fence starts to write the L2 cache back, and must wait for that. LLVM drops its own wait if no
// other access is under way, and a later store can then be seen before the earlier ones.
#if defined(__GFX9__)
#define UNIGPU_AWAIT_WRITE_BACK asm volatile("s_waitcnt vmcnt(0)" ::: "memory")
#elif defined(__GFX12__)
#define UNIGPU_AWAIT_WRITE_BACK asm volatile("s_wait_storecnt 0" ::: "memory")
#else
#define UNIGPU_AWAIT_WRITE_BACK
#endif

__device__ __forceinline__ void __threadfence_block() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
__device__ __forceinline__ void __threadfence() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
  UNIGPU_AWAIT_WRITE_BACK;
}
__device__ __forceinline__ void __threadfence_system() {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  UNIGPU_AWAIT_WRITE_BACK;
}
#undef UNIGPU_AWAIT_WRITE_BACK

// One step sleeps for about 128 clocks. CUDA allows any time from none to twice the request.
__device__ __forceinline__ void __nanosleep(unsigned nanoseconds) {
  for (unsigned steps = (nanoseconds < 1000000 ? nanoseconds : 1000000) / 128 + 1; steps; --steps) {
    __builtin_amdgcn_s_sleep(2);
  }
}

// The cycle counter of gfx11 has 20 bits, so it would wrap more than once in a millisecond.
__device__ __forceinline__ long long clock64() {
#if defined(__GFX11__)
  return __ockl_steadyctr_u64();
#else
  return __builtin_readcyclecounter();
#endif
}

[[noreturn]] __device__ __forceinline__ void __trap() { __builtin_trap(); }

__device__ __forceinline__ void* memcpy(void* to, const void* from, size_t nbytes) {
  return __builtin_memcpy(to, from, nbytes);
}
__device__ __forceinline__ void* memset(void* to, int byte, size_t nbytes) {
  return __builtin_memset(to, byte, nbytes);
}
__device__ inline void* malloc(size_t nbytes) {
  return reinterpret_cast<void*>(__ockl_dm_alloc(nbytes));
}
__device__ inline void free(void* address) {
  __ockl_dm_dealloc(reinterpret_cast<uint64_t>(address));
}

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winline-new-delete"
__device__ inline void* operator new(size_t nbytes) { return malloc(nbytes); }
__device__ inline void* operator new[](size_t nbytes) { return malloc(nbytes); }
__device__ inline void operator delete(void* address) noexcept { free(address); }
__device__ inline void operator delete[](void* address) noexcept { free(address); }
__device__ inline void operator delete(void* address, size_t) noexcept { free(address); }
__device__ inline void operator delete[](void* address, size_t) noexcept { free(address); }
#pragma clang diagnostic pop

// Source often sets a variable only in the lanes that a shuffle reads. Without this, Clang may
// treat the call in the other lanes as undefined behaviour.
#define UNIGPU_MAY_BE_UNSET __attribute__((maybe_undef))

namespace unigpu {
namespace detail {

[[noreturn]] __device__ __attribute__((noinline)) inline void fail_assertion(const char* condition,
                                                                             const char* file,
                                                                             int line) {
  printf("%s:%d: Assertion `%s` failed.\n", file, line, condition);
  __builtin_trap();
}

__device__ __forceinline__ unsigned native_lane_id() {
  unsigned low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
  return UNIGPU_NATIVE_WARP_SIZE == 64 ? __builtin_amdgcn_mbcnt_hi(~0u, low) : low;
}

__device__ __forceinline__ unsigned lane_id() { return native_lane_id() % UNIGPU_WARP_SIZE; }

// Where the caller's warp starts in its wavefront: 32 in the upper one of two logical warps.
__device__ __forceinline__ unsigned first_lane() {
  return UNIGPU_WARP_SIZE == UNIGPU_NATIVE_WARP_SIZE ? 0 : native_lane_id() - lane_id();
}

// A wavefront runs in lockstep, so the lanes that a mask names are already here.
using word_t = uint32_t;

__device__ __forceinline__ word_t exchange_word(mask_t, UNIGPU_MAY_BE_UNSET word_t word,
                                                unsigned source_lane) {
  return __builtin_amdgcn_ds_bpermute(4 * (first_lane() + source_lane), word);
}

__device__ __forceinline__ mask_t ballot(mask_t mask, bool vote) {
#if UNIGPU_NATIVE_WARP_SIZE == 64
  return mask_t(__builtin_amdgcn_ballot_w64(vote) >> first_lane()) & mask;
#else
  return __builtin_amdgcn_ballot_w32(vote) & mask;
#endif
}

__device__ __forceinline__ mask_t active_lanes(Site) { return ballot(~mask_t(0), true); }

// One round for each distinct value among the lanes.
__device__ __forceinline__ mask_t match_bits(mask_t mask, uint64_t bits) {
  mask_t peers = 0;
  for (mask_t left = ballot(mask, true); left;) {
    unsigned leader = __builtin_ctzll(left);
    uint64_t low = exchange_word(mask, word_t(bits), leader);
    uint64_t high = exchange_word(mask, word_t(bits >> 32), leader);
    bool same = (high << 32 | low) == bits;
    mask_t group = ballot(mask, same);
    if (same) peers = group;
    left &= ~group;
  }
  return peers;
}

__device__ __forceinline__ void sync_warp(mask_t) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

}  // namespace detail
}  // namespace unigpu
