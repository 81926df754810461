// Any update of any element, made atomic by compare-and-swap or under a lock.
//
// Which of the two guards an element depends on its size and address alone, so all operators and
// modules on a device agree.
#pragma once

#include <unigpu/reduction/bits.h>

extern "C" {
// The runtime points every module of a device at the same table. Each of the parts that are linked
// into one module may define the pointer.
#if !defined(UNIGPU_CUDA)
__attribute__((weak))
#elif defined(__CUDACC_RDC__)
inline  // NVRTC 13.0 ignores the attribute.
#endif
__device__ unsigned* unigpu_lock_table;
}

#if defined(UNIGPU_CUDA) && __CUDA_ARCH__ >= 900
#define UNIGPU_DETAIL_WIDE_ATOMICS
#endif

namespace unigpu::detail::reduction {

constexpr int kLockCount = 65536;

#ifdef UNIGPU_DETAIL_WIDE_ATOMICS
constexpr int kWidestSwap = 16;
#else
constexpr int kWidestSwap = 8;
#endif
#ifdef UNIGPU_CPU
constexpr int kNarrowestSwap = 1;
#else
constexpr int kNarrowestSwap = 4;
#endif

template <class T>
constexpr bool kSwappable = is_power_of_two(sizeof(T)) && sizeof(T) <= kWidestSwap;

template <class T, int Alignment>
UNIGPU_DETAIL_INLINE bool is_aligned(const char* address) {
  return alignof(T) <= Alignment || misalignment(address, alignof(T)) == 0;
}

// A read that is not torn and is not served by a stale cache.
template <class W>
UNIGPU_DETAIL_INLINE W peek(W* word) {
  return atomic_load<Scope::device>(word);
}

// A write that is not torn, and that other blocks soon see.
template <class W>
UNIGPU_DETAIL_INLINE void poke(W* word, W value) {
#ifdef UNIGPU_CUDA
  *static_cast<volatile W*>(word) = value;
#else
  atomic_store<Scope::device>(word, value);
#endif
}

// Bits are compared, never values, so that a NaN cannot loop for ever. An update that changes
// nothing, as most do in a running maximum, costs one read.
template <class W, class Change>
UNIGPU_DETAIL_INLINE void swap_until_done(W* word, Change change) {
  for (W seen = peek(word);;) {
    const W desired = change(seen);
    if (desired == seen) return;
    const W found = atomic_compare_exchange<Scope::device>(word, seen, desired);
    if (found == seen) return;
    seen = found;
  }
}

#ifdef UNIGPU_DETAIL_WIDE_ATOMICS
// A 16-byte read may be torn, so here it is only a first guess and the swap is never skipped.
template <class Change>
UNIGPU_DETAIL_INLINE void swap_until_done(ulonglong2* word, Change change) {
  for (ulonglong2 seen = __ldcg(word), found;; seen = found) {
    const ulonglong2 desired = change(seen);
    asm volatile(
        "{ .reg .b128 seen, desired, found;\n"
        "  mov.b128 seen, {%2, %3};\n"
        "  mov.b128 desired, {%4, %5};\n"
        "  atom.cas.b128 found, [%6], seen, desired;\n"
        "  mov.b128 {%0, %1}, found; }"
        : "=l"(found.x), "=l"(found.y)
        : "l"(seen.x), "l"(seen.y), "l"(desired.x), "l"(desired.y), "l"(word)
        : "memory");
    if (found.x == seen.x && found.y == seen.y) return;
  }
}
#endif

// `address` is a multiple of the size. `change` takes a T& and may be called several times.
template <class T, class Change>
UNIGPU_DETAIL_INLINE void update_by_swap(char* address, Change change) {
  using W = conditional_t<sizeof(T) == 16, ulonglong2, Word<sizeof(T)>>;
  const auto changed = [&](W bits) {
    T value = bit_cast<T>(bits);
    change(value);
    return bit_cast<W>(value);
  };
  if constexpr (sizeof(T) >= kNarrowestSwap) {
    swap_until_done(&at<W>(address), changed);
  } else {
    const int offset = misalignment(address, 4), shift = 8 * offset;
    swap_until_done(&at<uint32_t>(address - offset), [&](uint32_t word) {
      const W part = W(word >> shift);
      return word ^ uint32_t(part ^ changed(part)) << shift;
    });
  }
}

// For shared memory under a lock, where compute-sanitizer takes any plain store for a race.
template <class T>
UNIGPU_DETAIL_INLINE void store_by_atomics(char* address, const T& value) {
  using Words = Stored<T, 1, 4>;
  using W = Word<Words::kWordBytes>;
  const Words stored = bit_cast<Words>(value);
  for (const W word : stored.words) {
    if constexpr (sizeof(W) == 4) {
      atomicExch(&at<W>(address), word);
    } else {
      update_by_swap<W>(address, [&](W& part) { part = word; });
    }
    address += sizeof(W);
  }
}

// Whether an operator that treats each field on its own may update them one by one, with no lock.
template <class T>
constexpr bool kHasAtomicFields = (alignof(T) == 4 || alignof(T) == 8) && sizeof(T) <= 128;

// An update under the lock of a struct whose fields others may update without it. Each word is
// swapped in, and one that has changed meanwhile is computed again from its new value.
template <class T, class Change>
UNIGPU_DETAIL_INLINE void update_by_words(char* address, Change change) {
  using W = Word<alignof(T)>;
  constexpr int kCount = sizeof(T) / sizeof(W);
  W* const words = &at<W>(address);
  Pack<W, kCount> seen;
#pragma unroll
  for (int i = 0; i < kCount; ++i) seen.lanes[i] = peek(words + i);
  for (uint32_t left = ~0u >> (32 - kCount); left;) {
    T value = bit_cast<T>(seen);
    change(value);
    const auto desired = bit_cast<Pack<W, kCount>>(value);
    Pack<W, kCount> found = seen;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!(left >> i & 1) || desired.lanes[i] == seen.lanes[i]) continue;
      found.lanes[i] =
          atomic_compare_exchange<Scope::device>(words + i, seen.lanes[i], desired.lanes[i]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) left &= ~(uint32_t(found.lanes[i] == seen.lanes[i]) << i);
    seen = found;
  }
}

template <bool Shared, class Work>
UNIGPU_DETAIL_INLINE void under_lock(unsigned* lock, Work work) {
  const auto fence = [] { Shared ? __threadfence_block() : __threadfence(); };

  // The lock is released inside the iteration that took it. Lanes in lockstep would otherwise wait
  // for a holder that cannot run until they stop waiting.
  bool waiting = true;
  for (bool again = true; again;) {
    if (waiting && atomicCAS(lock, 0u, 1u) == 0u) {
      fence();
      work();
      fence();
      atomicExch(lock, 0u);
      waiting = false;
    }
#ifdef UNIGPU_HIP
    // The vote keeps the optimiser from moving the locked section behind the loop.
    again = __any(waiting);
#else
    again = waiting;
#endif
  }
}

template <class T, int Alignment, class Change>
UNIGPU_DETAIL_INLINE void update_atomically(char* address, Change change) {
  if constexpr (kSwappable<T> && sizeof(T) <= Alignment) {
    update_by_swap<T>(address, change);
  } else {
    if constexpr (kSwappable<T>) {
      if (misalignment(address, sizeof(T)) == 0) return update_by_swap<T>(address, change);
    }
    const uint64_t element = reinterpret_cast<uint64_t>(address) / sizeof(T);
    unsigned* const locks = global_pointer<unsigned>(reinterpret_cast<uint64_t>(unigpu_lock_table));
    under_lock<false>(locks + element % kLockCount, [&] {
      if constexpr (kHasAtomicFields<T> && sizeof(T) > alignof(T)) {
        if (is_aligned<T, Alignment>(address)) return update_by_words<T>(address, change);
      }
      T value = load<T, Alignment>(address);
      change(value);
      store<Alignment>(address, value);
    });
  }
}

}  // namespace unigpu::detail::reduction
