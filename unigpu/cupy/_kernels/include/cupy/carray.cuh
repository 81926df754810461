// CArray and CIndexer, through which CuPy's kernels see arrays of any layout.
#pragma once

#include <cupy/float16.cuh>
#include <initializer_list>

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#define CUPY_FOR(i, n)                                                          \
  for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); \
       i += ptrdiff_t(gridDim.x) * blockDim.x)

// Not those of <type_traits>: a source that was written for NVRTC may define its own `std`.
namespace cupy {
namespace type_traits {

template <bool condition, class IfTrue, class IfFalse>
struct conditional {
  using type = IfFalse;
};
template <class IfTrue, class IfFalse>
struct conditional<true, IfTrue, IfFalse> {
  using type = IfTrue;
};

template <bool condition, class Type = void>
struct enable_if {};
template <class Type>
struct enable_if<true, Type> : conditional<true, Type, void> {};

template <class First, class Second>
struct is_same : unigpu::detail::flag<false> {};
template <class Both>
struct is_same<Both, Both> : unigpu::detail::flag<true> {};

}  // namespace type_traits
}  // namespace cupy

template <class Element, int rank, bool is_contiguous = false, bool is_narrow = false>
class CArray {
 public:
  static const int ndim = rank;
  static const bool c_contiguous = is_contiguous;
  using index_t = typename cupy::type_traits::conditional<is_narrow, int, ptrdiff_t>::type;

  __device__ CArray() : data_(nullptr), size_(1), shape_(), strides_() {}

  template <class Length, class Stride>
  __device__ CArray(Element* data, const Length* shape, const Stride* strides)
      : data_(data), size_(1) {
    for (int axis = 0; axis < rank; ++axis) {
      size_ *= shape_[axis] = shape[axis];
      strides_[axis] = strides[axis];
    }
  }

  template <class Length>
  __device__ CArray(Element* data, const Length* shape) : data_(data), size_(1) {
    static_assert(is_contiguous && sizeof(Length),
                  "only a contiguous CArray can do without strides");
    for (int axis = rank - 1; axis >= 0; --axis) {
      strides_[axis] = size_ * sizeof(Element);
      size_ *= shape_[axis] = shape[axis];
    }
  }

  template <class Length>
  __device__ CArray(Element* data, std::initializer_list<Length> shape)
      : CArray(data, shape.begin()) {}

  template <class Length, class Stride>
  __device__ CArray(Element* data, std::initializer_list<Length> shape,
                    std::initializer_list<Stride> strides)
      : CArray(data, shape.begin(), strides.begin()) {}

  __device__ ptrdiff_t size() const { return size_; }
  __device__ const ptrdiff_t* shape() const { return shape_; }
  __device__ const ptrdiff_t* strides() const { return strides_; }

  // By position in C's order.
  __device__ Element& operator[](ptrdiff_t position) { return nth(position); }
  __device__ const Element& operator[](ptrdiff_t position) const { return nth(position); }

  // By an index for each axis.
  template <class Index>
  __device__ Element& operator[](const Index (&index)[rank]) {
    return at(index);
  }
  template <class Index>
  __device__ const Element& operator[](const Index (&index)[rank]) const {
    return at(index);
  }

 private:
  template <class Index>
  __device__ Element& at(const Index* index) const {
    ptrdiff_t offset = 0;
    for (int axis = 0; axis < rank; ++axis) offset += strides_[axis] * ptrdiff_t(index[axis]);
    return *(Element*)((char*)data_ + offset);
  }

  __device__ Element& nth(ptrdiff_t position) const {
    if (is_contiguous) return data_[position];
    ptrdiff_t index[rank];
    for (int axis = rank - 1; axis > 0; --axis) {
      index[axis] = position % shape_[axis];
      position /= shape_[axis];
    }
    index[0] = position;
    return at(index);
  }

  // A launch writes these in this order.
  Element* data_;
  ptrdiff_t size_, shape_[rank], strides_[rank];
};

template <class Element, bool is_contiguous, bool is_narrow>
class CArray<Element, 0, is_contiguous, is_narrow> {
 public:
  static const int ndim = 0;
  using index_t = typename cupy::type_traits::conditional<is_narrow, int, ptrdiff_t>::type;

  __device__ explicit CArray(Element* data = nullptr) : data_(data), size_(1) {}

  __device__ ptrdiff_t size() const { return size_; }
  __device__ const ptrdiff_t* shape() const { return nullptr; }
  __device__ const ptrdiff_t* strides() const { return nullptr; }

  // Every index names the one element.
  template <class Index>
  __device__ Element& operator[](const Index&) {
    return *data_;
  }
  template <class Index>
  __device__ const Element& operator[](const Index&) const {
    return *data_;
  }

 private:
  Element* data_;
  ptrdiff_t size_;
};

// Turns a position in C's order into an index for each axis.
template <int rank, bool is_narrow = false>
class CIndexer {
 public:
  static const int ndim = rank;

  __device__ CIndexer() : size_(1), shape_(), index_() {}

  template <class Length>
  __device__ explicit CIndexer(const Length* shape) : CIndexer() {
    for (int axis = 0; axis < rank; ++axis) size_ *= shape_[axis] = shape[axis];
  }

  template <class Length, class Index>
  __device__ CIndexer(const Length* shape, const Index* index) : CIndexer(shape) {
    for (int axis = 0; axis < rank; ++axis) index_[axis] = index[axis];
  }

  template <class Length>
  __device__ CIndexer(std::initializer_list<Length> shape) : CIndexer(shape.begin()) {}

  template <class Length, class Index>
  __device__ CIndexer(std::initializer_list<Length> shape, std::initializer_list<Index> index)
      : CIndexer(shape.begin(), index.begin()) {}

  __device__ ptrdiff_t size() const { return size_; }
  __device__ const ptrdiff_t (&get() const)[rank] { return index_; }

  __device__ void set(ptrdiff_t position) {
    for (int axis = rank - 1; axis > 0; --axis) {
      index_[axis] = position % shape_[axis];
      position /= shape_[axis];
    }
    index_[0] = position;
  }

 private:
  // A launch writes these in this order.
  ptrdiff_t size_, shape_[rank], index_[rank];
};

template <bool is_narrow>
class CIndexer<0, is_narrow> {
 public:
  static const int ndim = 0;

  __device__ CIndexer() : size_(1) {}

  __device__ ptrdiff_t size() const { return size_; }
  __device__ const ptrdiff_t* get() const { return nullptr; }
  __device__ void set(ptrdiff_t) {}

 private:
  ptrdiff_t size_;
};

// NumPy's `//`, which gives 0 for an integer divided by zero.
#define UNIGPU_FLOOR_DIVIDE(Integer)                                     \
  __device__ inline Integer _floor_divide(Integer top, Integer bottom) { \
    if (bottom == 0) return 0;                                           \
    return top / bottom - (top % bottom && (top > 0) != (bottom > 0));   \
  }
UNIGPU_FLOOR_DIVIDE(int)
UNIGPU_FLOOR_DIVIDE(unsigned)
UNIGPU_FLOOR_DIVIDE(long long)
UNIGPU_FLOOR_DIVIDE(unsigned long long)
#undef UNIGPU_FLOOR_DIVIDE
__device__ inline float _floor_divide(float top, float bottom) { return floorf(top / bottom); }
__device__ inline double _floor_divide(double top, double bottom) { return floor(top / bottom); }
