// Updates that one atomic instruction does, where it gives exactly the operator's result.
#pragma once

#include <unigpu/reduction/atomic.h>
#include <unigpu/reduction/operators.h>

namespace unigpu::detail::reduction {

enum class Access {
  kExclusive,
  kAtomic,
  kAtomicOnDevice,  // known to be in shared memory or in the device's own
};

template <class Op, Access A>
__host__ __device__ constexpr bool has_native_atomic() {
  using T = typename Op::Lhs;
  constexpr Kind kKind = Op::kKind;
  constexpr bool kAdds = kKind == Kind::kSum || kKind == Kind::kDiff;
  constexpr bool kWord = kInteger<T> && sizeof(T) >= 4;
#ifdef UNIGPU_HIP
  if (A != Access::kAtomicOnDevice && !atomics_reach_any_memory) return kWord && kAdds;
#endif
  return (kWord && kKind != Kind::kOther && kKind != Kind::kProd && kKind != Kind::kDiv) ||
         (kReal<T> && kAdds);
}

// GPUs flush subnormal operands and results of a float atomic to zero. Beside an addend of this
// size a subnormal operand is lost to rounding anyway, and no sum is subnormal.
UNIGPU_DETAIL_INLINE bool survives_flushing(float addend) { return !(fabsf(addend) < 0x1p-100f); }

template <class Op>
UNIGPU_DETAIL_INLINE typename Op::Lhs addend(const typename Op::Rhs& rhs) {
  using T = typename Op::Lhs;
  const T value = convert<T>(rhs);
  if constexpr (Op::kKind == Kind::kSum) {
    return value;
  } else if constexpr (kReal<T>) {
    return -value;
  } else {
    return combine<Kind::kDiff>(T(0), value);
  }
}

// On AMD, `atomicMin` and its like allow for any memory. Here the instruction is known to work.
#ifdef UNIGPU_HIP
#define UNIGPU_DETAIL_ATOMIC(Operation, address, value) \
  device_memory_atomic<Scope::device>(static_cast<detail::Operation*>(nullptr), address, value)
#else
#define UNIGPU_DETAIL_ATOMIC(Operation, address, value) atomic##Operation(address, value)
#endif

// Returns false, having done nothing, if the instruction would not be exact for this value.
template <class Op>
UNIGPU_DETAIL_INLINE bool try_native_atomic(char* address, const typename Op::Rhs& rhs) {
  using T = typename Op::Lhs;
  using W = Word<sizeof(T)>;
  constexpr Kind kKind = Op::kKind;
  if constexpr (kKind == Kind::kSum || kKind == Kind::kDiff) {
    using Addend = conditional_t<kReal<T>, T, W>;
    if constexpr (kSame<T, float>) {
      if (!survives_flushing(addend<Op>(rhs))) return false;
    }
    UNIGPU_DETAIL_ATOMIC(Add, &at<Addend>(address), Addend(addend<Op>(rhs)));
  } else if constexpr (kKind == Kind::kAnd) {
    UNIGPU_DETAIL_ATOMIC(And, &at<W>(address), W(convert<T>(rhs)));
  } else if constexpr (kKind == Kind::kOr) {
    UNIGPU_DETAIL_ATOMIC(Or, &at<W>(address), W(convert<T>(rhs)));
  } else if constexpr (kKind == Kind::kXor) {
    UNIGPU_DETAIL_ATOMIC(Xor, &at<W>(address), W(convert<T>(rhs)));
  } else {
    using Ordered = conditional_t<(T(-1) > T(0)), W, conditional_t<sizeof(T) == 4, int, long long>>;
    Ordered* const target = &at<Ordered>(address);
    const Ordered value = convert<T>(rhs);
    if constexpr (kKind == Kind::kMin || kKind == Kind::kFmin) {
      if (value < peek(target)) UNIGPU_DETAIL_ATOMIC(Min, target, value);
    } else {
      if (value > peek(target)) UNIGPU_DETAIL_ATOMIC(Max, target, value);
    }
  }
  return true;
}
#undef UNIGPU_DETAIL_ATOMIC

#ifdef UNIGPU_DETAIL_WIDE_ATOMICS
// Four floats in global memory at once, under the same condition.
template <class Op>
UNIGPU_DETAIL_INLINE bool try_native_atomic(char* address, const Pack<typename Op::Rhs, 4>& rhs) {
  const float4 sum = {addend<Op>(rhs.lanes[0]), addend<Op>(rhs.lanes[1]), addend<Op>(rhs.lanes[2]),
                      addend<Op>(rhs.lanes[3])};
  if (!(survives_flushing(sum.x) & survives_flushing(sum.y) & survives_flushing(sum.z) &
        survives_flushing(sum.w))) {
    return false;
  }
  atomicAdd(&at<float4>(address), sum);
  return true;
}
#endif

}  // namespace unigpu::detail::reduction
