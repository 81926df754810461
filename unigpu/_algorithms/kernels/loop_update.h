// Apply, fold and copy as plain loops, which a host's compiler vectorises.
#pragma once

#include <unigpu/reduction/loops.h>
#include <unigpu/reduction/rows.h>

namespace unigpu::detail::reduction {

template <class U>
UNIGPU_DETAIL_INLINE void update_run(char* destination, int64_t destination_stride,
                                     const char* source, int64_t source_stride, int64_t count,
                                     const typename U::Data& data) {
  const auto loop = [&](int64_t to_step, int64_t from_step) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) {
      U::one(destination + i * to_step,
             load<typename U::Rhs, U::kAlignment>(source + i * from_step), data);
    }
  };
  constexpr bool kVectorises = U::kExclusive && !kIsLarge<typename U::Lhs>;
  if (kVectorises && destination_stride == U::kLhsBytes && source_stride == U::kRhsBytes) {
    loop(U::kLhsBytes, U::kRhsBytes);
  } else if (kVectorises && destination_stride == U::kLhsBytes && source_stride == 0) {
    loop(U::kLhsBytes, 0);
  } else {
    loop(destination_stride, source_stride);
  }
}

template <class U>
__global__ void loop_update_kernel(const ReductionLayout layout, typename U::Data data) {
  const auto [begin, end] = own_range(layout.count);
  for (int64_t next = begin; next < end;) {
    int64_t row = next;
    const int64_t column = split_off(row, layout.shape[0]);
    const int64_t count = smaller(layout.shape[0] - column, end - next);
    Cursor cursor = origin(layout);
    cursor.advance(layout, 0, column);
    cursor.seek(layout, 1, row);
    update_run<U>(cursor.destination, layout.destination_strides[0], cursor.source,
                  layout.source_strides[0], count, data);
    next += count;
  }
}

// A tile's rows are too short for the processor to learn where the next read will be.
constexpr int kRowsAhead = 4;

UNIGPU_DETAIL_INLINE void prefetch(const char* address, int nbytes) {
#ifdef UNIGPU_CPU
  for (int offset = 0; offset < nbytes; offset += 64) __builtin_prefetch(address + offset);
#endif
}

// The source is copied tile by tile, because rows that lie a power of two apart would evict each
// other from the cache before their lines were used up. Blocks have one thread.
template <class U, int Width, int Height>
__global__ void host_tiles_kernel(const ReductionLayout layout, typename U::Data data) {
  using Rhs = typename U::Rhs;
  __shared__ Rhs tile[Height][Width + 64 / sizeof(Rhs)];
  const int64_t columns = divide_up(layout.shape[0], Width);
  const int64_t rows = divide_up(layout.shape[1], Height);
  const Range own = own_range(columns * rows * count_from(layout, 2));
  for (int64_t next = own.begin; next < own.end; ++next) {
    int64_t index = next;
    const int64_t left = split_off(index, columns) * Width, top = split_off(index, rows) * Height;
    const int64_t width = smaller<int64_t>(Width, layout.shape[0] - left);
    const int64_t height = smaller<int64_t>(Height, layout.shape[1] - top);
    Cursor corner = origin(layout);
    corner.advance(layout, 0, left);
    corner.advance(layout, 1, top);
    corner.seek(layout, 2, index);
    const int64_t step_x = layout.source_strides[0], step_y = layout.source_strides[1];
    const auto stage = [&](int64_t x, int rows) __attribute__((always_inline)) {
      for (int i = 0; i < rows; ++i) {
        prefetch(corner.source + (x + kRowsAhead + i) * step_x, Height * sizeof(Rhs));
      }
      for (int64_t y = 0; y < height; ++y) {
        for (int i = 0; i < rows; ++i) {
          tile[y][x + i] = load<Rhs, 1>(corner.source + (x + i) * step_x + y * step_y);
        }
      }
    };
    int64_t x = 0;
    for (; x + kRowsAhead <= width; x += kRowsAhead) stage(x, kRowsAhead);
    for (; x < width; ++x) stage(x, 1);
    for (int64_t y = 0; y < height; ++y) {
      prefetch(corner.destination + (y + kRowsAhead) * layout.destination_strides[1],
               Width * U::kLhsBytes);
      update_run<U>(corner.destination + y * layout.destination_strides[1],
                    layout.destination_strides[0], reinterpret_cast<char*>(tile[y]), sizeof(Rhs),
                    width, data);
    }
  }
}

}  // namespace unigpu::detail::reduction
