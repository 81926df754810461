// nvcuda::wmma for the targets that have no CUDA toolkit. A warp of 32 lanes multiplies its
// fragments with shuffles and plain arithmetic: no matrix unit is used.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Source keeps its bfloat16, tf32 and double products behind a test for this architecture, and
// their kernels would be left empty.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#undef __CUDA_ARCH__
#define __CUDA_ARCH__ 800
#endif

namespace nvcuda {
namespace wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}

// Rounds to 10 bits after the point, with ties away from zero.
__device__ __forceinline__ float __float_to_tf32(float x) {
  unsigned bits = __float_as_uint(x);
  return __uint_as_float((bits << 1 > 0xff000000 ? bits | 0x400000 : bits + 0x1000) & ~0x1fffu);
}

}  // namespace wmma
}  // namespace nvcuda

namespace unigpu {
namespace detail {
namespace wmma {

using namespace nvcuda::wmma;

template <class Element>
using stored_t = conditional_t<is_one_of<Element, precision::tf32>::value, float, Element>;

// Whether NVIDIA has products of this shape for an operand, or a sum, of this type.
template <class Element, bool is_sum>
constexpr bool has_shape(int rows, int columns, int depth) {
  if (rows == 8 && columns == 8 && depth == 4) return is_one_of<Element, double>::value;
  if (rows == 16 && columns == 16 && depth == 8) {
    return is_one_of<Element, conditional_t<is_sum, float, precision::tf32>>::value;
  }
  return rows * columns == 256 && rows >= 8 && columns >= 8 && depth == 16 &&
         (is_sum ? is_one_of<Element, __half, float, int>::value
                 : is_one_of<Element, __half, __nv_bfloat16, int8_t, uint8_t>::value);
}

// A matrix of `Lines` x `Length` is cut into tiles of 8 lines. In a tile, four neighbouring lanes
// share a line, and each holds `Run` neighbouring elements of it.
template <int Lines, int Length, int Run, bool LinesFirst>
struct Tiling {
  static constexpr int across = Lines / 8, along = Length / (4 * Run), run = Run;
  static constexpr int count = across * along * Run;

  static constexpr int index(int tile_across, int tile_along, int in_run) {
    int tile = LinesFirst ? tile_across + across * tile_along : tile_along + along * tile_across;
    return tile * Run + in_run;
  }

  // Calls visit(index, line, place in the line) for each element of the calling lane. The warp
  // meets before and after, since a load or store is one instruction on NVIDIA. The mask depends on
  // a template's argument so that only a module that comes here needs 32 lanes.
  template <class Visit>
  static __device__ __forceinline__ void each(Visit visit) {
    const auto warp = ~conditional_t<Run != 0, unsigned, Visit>();
    __syncwarp(warp);
    const int lane = lane_id();
    for (int i = 0; i < across; ++i) {
      for (int j = 0; j < along; ++j) {
        for (int k = 0; k < Run; ++k) {
          visit(index(i, j, k), 8 * i + lane / 4, (4 * j + lane % 4) * Run + k);
        }
      }
    }
    __syncwarp(warp);
  }
};

template <class Type>
constexpr int run_of = sizeof(Type) < 4 ? 4 / sizeof(Type) : 1;

// The lines of the second operand are its columns. So are those of a sum that is wider than it is
// high: NVIDIA does not document where a sum's elements lie, but source relies on it.
template <class Use, int Rows, int Columns, int Depth, class Stored>
using tiling_t = conditional_t<
    is_one_of<Use, accumulator>::value,
    conditional_t<(Rows < Columns), Tiling<Columns, Rows, 2, true>, Tiling<Rows, Columns, 2, true>>,
    conditional_t<is_one_of<Use, matrix_a>::value, Tiling<Rows, Depth, run_of<Stored>, true>,
                  Tiling<Columns, Depth, run_of<Stored>, false>>>;

// What one lane holds of a fragment.
template <class Element, class ItsTiling, bool IsSum>
struct Elements {
  using element_type = Element;
  using storage_element_type = stored_t<Element>;
  using Tiling = ItsTiling;

  // As in NVIDIA's, an operand of halves repeats its elements to make 16.
  enum { num_elements = !IsSum && is_one_of<Element, __half>::value ? 16 : Tiling::count };
  enum { num_storage_elements = num_elements };
  storage_element_type x[num_storage_elements];
};

// A lane's distinct elements, as one value for a shuffle.
template <class Stored, int Count>
struct Share {
  Stored x[Count];
};

template <class Fragment>
__device__ __forceinline__ auto share_of(const Fragment& fragment, int lane) {
  Share<typename Fragment::storage_element_type, Fragment::Tiling::count> own;
  copy_bytes<sizeof(own)>(&own, fragment.x);
  return __shfl_sync(~conditional_t<sizeof(own) != 0, unsigned, Fragment>(), own, lane);
}

// The hardware ignores the last 13 bits of a tf32.
template <class Sum, class Element, class Stored>
__device__ __forceinline__ Sum factor(Stored x) {
  if constexpr (is_one_of<Element, precision::tf32>::value) {
    return bit_cast<float>(bit_cast<unsigned>(x) & ~0x1fffu);
  } else {
    return Sum(x);
  }
}

// Adds the dot product of each line of `first` with each line of `second` to this lane's sums.
template <class OfSums, class Sum, class First, class Second>
__device__ __forceinline__ void add_products(Sum* sums, const First& first, const Second& second) {
  using Element = typename First::element_type;
  using OfFirst = typename First::Tiling;
  using OfSecond = typename Second::Tiling;
  constexpr int run = OfFirst::run;
  const int lane = lane_id();
  for (int quarter = 0; quarter < 4; ++quarter) {
    const auto left = share_of(first, lane / 4 * 4 + quarter);
    for (int side = 0; side < 2; ++side) {
      const auto right = share_of(second, (lane % 4 * 2 + side) * 4 + quarter);
      for (int i = 0; i < OfFirst::across; ++i) {
        for (int j = 0; j < OfSecond::across; ++j) {
          for (int k = 0; k < OfFirst::along * run; ++k) {
            sums[OfSums::index(i, j, side)] +=
                factor<Sum, Element>(left.x[OfFirst::index(i, k / run, k % run)]) *
                factor<Sum, Element>(right.x[OfSecond::index(j, k / run, k % run)]);
          }
        }
      }
    }
  }
}

template <class Fragment, class Stored>
__device__ __forceinline__ void load(Fragment& fragment, const Stored* from, size_t stride,
                                     bool are_lines_contiguous) {
  using Tiling = typename Fragment::Tiling;
  Tiling::each([&](int index, int line, int place) {
    fragment.x[index] = from[are_lines_contiguous ? line * stride + place : place * stride + line];
  });
  for (int i = Tiling::count; i < Fragment::num_elements; ++i) {
    fragment.x[i] = fragment.x[i - Tiling::count];
  }
}

}  // namespace wmma
}  // namespace detail
}  // namespace unigpu

namespace nvcuda {
namespace wmma {

template <class Use, int Rows, int Columns, int Depth, class Element, class Layout = void>
class fragment : public unigpu::detail::wmma::Elements<
                     Element,
                     unigpu::detail::wmma::tiling_t<Use, Rows, Columns, Depth,
                                                    unigpu::detail::wmma::stored_t<Element>>,
                     unigpu::detail::is_one_of<Use, accumulator>::value> {
  static constexpr bool is_sum = unigpu::detail::is_one_of<Use, accumulator>::value;
  static_assert(unigpu::detail::wmma::has_shape<Element, is_sum>(Rows, Columns, Depth) &&
                    is_sum != unigpu::detail::is_one_of<Layout, row_major, col_major>::value,
                "unigpu: wmma has no fragment of this shape, type and layout");
};

template <class Element, class Tiling, bool IsSum>
__device__ __forceinline__ void fill_fragment(
    unigpu::detail::wmma::Elements<Element, Tiling, IsSum>& filled,
    const unigpu::detail::wmma::stored_t<Element>& value) {
  for (auto& element : filled.x) element = value;
}

template <class Use, int Rows, int Columns, int Depth, class Element, class Layout>
__device__ __forceinline__
    unigpu::detail::enable_if_t<!unigpu::detail::is_one_of<Layout, void>::value>
    load_matrix_sync(fragment<Use, Rows, Columns, Depth, Element, Layout>& operand,
                     const unigpu::detail::wmma::stored_t<Element>* from, unsigned stride) {
  using unigpu::detail::is_one_of;
  unigpu::detail::wmma::load(
      operand, from, stride,
      is_one_of<Use, matrix_a>::value == is_one_of<Layout, row_major>::value);
}

template <int Rows, int Columns, int Depth, class Element>
__device__ __forceinline__ void load_matrix_sync(
    fragment<accumulator, Rows, Columns, Depth, Element>& sum, const Element* from, unsigned stride,
    layout_t layout) {
  unigpu::detail::wmma::load(sum, from, stride, (layout == mem_row_major) == (Rows >= Columns));
}

template <int Rows, int Columns, int Depth, class Element>
__device__ __forceinline__ void store_matrix_sync(
    Element* to, const fragment<accumulator, Rows, Columns, Depth, Element>& sum, unsigned stride,
    layout_t layout) {
  const bool are_lines_contiguous = (layout == mem_row_major) == (Rows >= Columns);
  unigpu::detail::type_of<decltype(sum)>::Tiling::each([&](int index, size_t line, size_t place) {
    to[are_lines_contiguous ? line * stride + place : place * stride + line] = sum.x[index];
  });
}

// d = a b + c. Products of less than doubles are exact, and their sum is rounded once.
template <int Rows, int Columns, int Depth, class Result, class Element, class LayoutA,
          class LayoutB, class Start>
__device__ __forceinline__ void mma_sync(
    fragment<accumulator, Rows, Columns, Depth, Result>& d,
    const fragment<matrix_a, Rows, Columns, Depth, Element, LayoutA>& a,
    const fragment<matrix_b, Rows, Columns, Depth, Element, LayoutB>& b,
    const fragment<accumulator, Rows, Columns, Depth, Start>& c, bool saturates = false) {
  using namespace unigpu::detail;
  using OfSums = typename type_of<decltype(c)>::Tiling;
  constexpr bool is_whole = is_integer<Element>::value;
  static_assert(is_whole == is_integer<Result>::value && is_whole == is_integer<Start>::value,
                "unigpu: wmma sums integers as int, and nothing else");
  using Sum = conditional_t<is_whole, int64_t, double>;

  Sum sums[OfSums::count];
  for (int i = 0; i < OfSums::count; ++i) sums[i] = Sum(c.x[i]);
  if constexpr (Rows >= Columns) {
    unigpu::detail::wmma::add_products<OfSums>(sums, a, b);
  } else {
    unigpu::detail::wmma::add_products<OfSums>(sums, b, a);
  }
  for (int i = 0; i < OfSums::count; ++i) {
    if (is_whole && saturates) sums[i] = ::min(::max(sums[i], Sum(-0x80000000ll)), Sum(0x7fffffff));
    d.x[i] = Result(sums[i]);
  }
}

}  // namespace wmma
}  // namespace nvcuda
