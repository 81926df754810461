// CUB's small types. Everything of CUB is in cub_api, which the public headers make `cub` or
// `hipcub`.
#pragma once

namespace unigpu {
namespace cub_detail {
using namespace detail;
}

namespace cub_api {

struct NullType {};

template <class KeyType, class ValueType>
struct KeyValuePair {
  using Key = KeyType;
  using Value = ValueType;
  Key key;
  Value value;

  KeyValuePair() = default;
  __host__ __device__ __forceinline__ KeyValuePair(const Key& key, const Value& value)
      : key(key), value(value) {}
  __host__ __device__ __forceinline__ bool operator==(const KeyValuePair& other) const {
    return key == other.key && value == other.value;
  }
  __host__ __device__ __forceinline__ bool operator!=(const KeyValuePair& other) const {
    return !(*this == other);
  }
};

// Room for an object whose constructor would keep it out of shared memory and of unions.
template <class Object>
struct Uninitialized {
  alignas(Object) unsigned char storage[sizeof(Object)];
  __host__ __device__ __forceinline__ Object& Alias() { return reinterpret_cast<Object&>(*this); }
};

// Rounded up.
template <int Number>
struct Log2 {
  static constexpr int VALUE = 1 + Log2<(Number + 1) / 2>::VALUE;
};
template <>
struct Log2<1> {
  static constexpr int VALUE = 0;
};

template <int Number>
struct PowerOfTwo {
  static constexpr bool VALUE = (Number & (Number - 1)) == 0;
};

}  // namespace cub_api
}  // namespace unigpu
