// One operator applied to one element or to a pack of them, exclusively or atomically.
#pragma once

#include <unigpu/reduction/native.h>

namespace unigpu::detail::reduction {

// What an operator does to one of its fields.
template <class Op, class T, int Offset, Kind K>
struct FieldOperator : Operator<T, T, typename Op::Data> {
  static constexpr Kind kKind = K;

  static UNIGPU_DETAIL_INLINE void apply(T& lhs, const T& rhs, const typename Op::Data& data) {
    typename Op::Lhs left = {}, right = {};
    at<T>(reinterpret_cast<char*>(&left) + Offset) = lhs;
    at<T>(reinterpret_cast<char*>(&right) + Offset) = rhs;
    Op::apply(left, right, data);
    lhs = at<T>(reinterpret_cast<char*>(&left) + Offset);
  }
};

template <class Struct, class... T, int... Offset, Kind... K>
__host__ __device__ constexpr bool are_atomic(FieldList<Field<T, Offset, K>...>) {
  return sizeof...(T) > 0 && kHasAtomicFields<Struct> &&
         ((Offset % sizeof(T) == 0 && sizeof(T) <= alignof(Struct)) && ...);
}

// Every element's address is as aligned as its size, up to `Alignment`.
template <class Op, Access A, int Alignment>
struct Update {
  using Operation = Op;
  using Lhs = typename Op::Lhs;
  using Rhs = typename Op::Rhs;
  using Data = typename Op::Data;
  template <int Other>
  using Realigned = Update<Op, A, Other>;
  // The destination's old contents, and the source, as they wait in registers.
  template <int Lanes>
  using Old = Stored<Lhs, Lanes, Alignment>;
  template <int Lanes>
  using Source = Stored<Rhs, Lanes, Alignment>;

  static constexpr int kAlignment = Alignment;
  static constexpr int kLhsBytes = sizeof(Lhs), kRhsBytes = sizeof(Rhs);
  static constexpr bool kExclusive = A == Access::kExclusive;
  static constexpr bool kFetches = kExclusive && Op::kReadsLhs;
  static constexpr bool kNative = !kExclusive && has_native_atomic<Op, A>();
  static constexpr bool kByFields = !kExclusive && are_atomic<Lhs>(typename Op::Fields());
  static constexpr int kPlainLanes =
      Alignment == kPackBytes && is_power_of_two(kLhsBytes) && is_power_of_two(kRhsBytes)
          ? larger(1, kPackBytes / larger(kLhsBytes, kRhsBytes))
          : 1;
  // How many adjacent elements one thread should take at once.
  static constexpr int kLanes = kExclusive  ? kPlainLanes
                                : kByFields ? 1
                                : !kNative
                                    ? larger(1, smaller(kPlainLanes, kWidestSwap / kLhsBytes))
                                : kSame<Lhs, float> && kWidestSwap == 16 && kPlainLanes == 4 ? 4
                                                                                             : 1;

  // Apart from `commit`, so that a thread can have many loads in flight before it uses one.
  template <int Lanes>
  static UNIGPU_DETAIL_INLINE Old<Lanes> fetch(const char* address) {
    if constexpr (kFetches) {
      return at<Old<Lanes>>(address);
    } else {
      return {};
    }
  }

  template <int Lanes>
  static UNIGPU_DETAIL_INLINE void commit(char* address, const Old<Lanes>& old,
                                          const Pack<Rhs, Lanes>& rhs, const Data& data) {
    const auto change = [&](Pack<Lhs, Lanes>& lhs) {
#pragma unroll
      for (int i = 0; i < Lanes; ++i) Op::apply(lhs.lanes[i], rhs.lanes[i], data);
    };
    if constexpr (kExclusive) {
      auto lhs = unpack<Lhs, Lanes>(old);
      change(lhs);
      at<Old<Lanes>>(address) = bit_cast<Old<Lanes>>(lhs);
    } else {
      if constexpr (kByFields) {
        if (is_aligned<Lhs, Alignment>(address)) {
          return each_field(typename Op::Fields(), address, rhs.lanes[0], data);
        }
      } else if constexpr (kNative && Lanes == 1) {
        const bool aligned = kLhsBytes <= Alignment || misalignment(address, kLhsBytes) == 0;
        if (aligned && try_native_atomic<Op>(address, rhs.lanes[0])) return;
      } else if constexpr (kNative) {
        if (try_native_atomic<Op>(address, rhs)) return;
      }
      update_atomically<Pack<Lhs, Lanes>, Alignment>(address, change);
    }
  }

  static UNIGPU_DETAIL_INLINE void one(char* address, const Rhs& rhs, const Data& data) {
    if constexpr (kExclusive) {
      Lhs lhs;
      if constexpr (Op::kReadsLhs) lhs = load<Lhs, Alignment>(address);
      Op::apply(lhs, rhs, data);
      store<Alignment>(address, lhs);
    } else {
      commit<1>(address, {}, {{rhs}}, data);
    }
  }

 private:
  template <class... T, int... Offset, Kind... K>
  static UNIGPU_DETAIL_INLINE void each_field(FieldList<Field<T, Offset, K>...>, char* address,
                                              const Rhs& rhs, const Data& data) {
    const char* const right = reinterpret_cast<const char*>(&rhs);
    (Update<FieldOperator<Op, T, Offset, K>, A, kPackBytes>::one(address + Offset,
                                                                 at<T>(right + Offset), data),
     ...);
  }
};

}  // namespace unigpu::detail::reduction
