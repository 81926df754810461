// Element-wise updates between different fastest axes, through a tile in shared memory.
//
// x is axis 0, along which the destination is read and written; y is axis 1, along which the
// source is read. Both are loaded before the barrier, so that their latencies overlap.
#pragma once

#include <unigpu/reduction/rows.h>

namespace unigpu::detail::reduction {

// With more than one lane both operands must be contiguous along their own axis. The tile is then
// skewed: it moves each row back to the pack's boundary before it, and gives up one pack of its
// width or height to cover that.
template <class U, int Width, int Height>
class Tile {
  static constexpr int kLanes = U::kLanes;
  static constexpr bool kSkewed = kLanes > 1;
  using Rhs = typename U::Rhs;
  using Single = typename U::template Source<1>;
  using Source = typename U::template Source<kLanes>;
  using Old = typename U::template Old<kLanes>;

  static constexpr int kPacks = Width * Height / kLanes / kThreads;  // for each thread
  static constexpr int kRowBytes = Height * U::kRhsBytes;
  // Threads that read side by side are `kLanes` rows apart. This moves them to different banks.
  static constexpr int kPadBytes = larger(int(alignof(Source)), 4);
  // Rotating each row does the same with no padding. That matters on AMD, where a padded tile takes
  // just over a half or a quarter of a compute unit's 64 KiB, so that one block fewer would fit.
#ifdef UNIGPU_HIP
  static constexpr bool kRotated = is_power_of_two(kRowBytes) && Width * kRowBytes >= 16384;
#else
  static constexpr bool kRotated = false;
#endif

  const ReductionLayout& layout_;
  char* const shared_;
  Cursor corner_;
  int margin_x_ = 0, margin_y_ = 0;
  // The part of the arrays that exists, relative to the corner and clamped to the tile's reach.
  int begin_x_, end_x_, begin_y_, end_y_;
  unsigned thread_;

 public:
  static constexpr int kSharedBytes =
      Width * kRowBytes + (kRotated ? 0 : Width / kLanes * kPadBytes);

  UNIGPU_DETAIL_INLINE Tile(const ReductionLayout& layout, char* shared)
      : layout_(layout), shared_(shared) {
    if constexpr (kSkewed) {
      uint64_t destination = layout.destination | layout.destination_strides[1];
      uint64_t source = layout.source | layout.source_strides[0];
#pragma unroll 1
      for (int axis = 2; axis < int(layout.rank); ++axis) {
        destination |= layout.destination_strides[axis];
        source |= layout.source_strides[axis];
      }
      margin_x_ = destination % sizeof(Old) ? kLanes : 0;
      margin_y_ = source % sizeof(Source) ? kLanes : 0;
    }
  }

  // Returns false if `index` is past the last tile.
  UNIGPU_DETAIL_INLINE bool move_to(int64_t index) {
    const int64_t width = layout_.shape[0], height = layout_.shape[1];
    const int64_t columns = margin_x_ ? divide_up(width + kLanes - 1, Width - kLanes)  //
                                      : divide_up(width, Width);
    const int64_t rows = margin_y_ ? divide_up(height, Height - kLanes) : divide_up(height, Height);
    if (index >= columns * rows * count_from(layout_, 2)) return false;
    const int64_t x = split_off(index, columns) * (Width - margin_x_);
    const int64_t y = split_off(index, rows) * (Height - margin_y_);
    corner_ = origin(layout_);
    corner_.advance(layout_, 0, x);
    corner_.advance(layout_, 1, y);
    corner_.seek(layout_, 2, index);
    begin_x_ = x ? -kLanes : 0;
    begin_y_ = y ? -kLanes : 0;
    end_x_ = int(smaller<int64_t>(width - x, Width));
    end_y_ = int(smaller<int64_t>(height - y, Height));
    thread_ = threadIdx.x;
#ifdef UNIGPU_HIP
    // Clang would find every pack's place before the first tile, and keep them all in registers.
    asm volatile("" : "+v"(thread_));
#endif
    return true;
  }

  UNIGPU_DETAIL_INLINE void update(const typename U::Data& data) const {
    InFlight<Source, kPacks> sources UNIGPU_DETAIL_UNSET;
    InFlight<Old, kPacks> olds UNIGPU_DETAIL_UNSET;
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const Span span = source_span(i);
      if (span.whole()) sources.packs[i] = at<Source>(span.address);
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const Span span = destination_span(i);
      if (span.whole()) olds.packs[i] = U::template fetch<kLanes>(span.address);
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) stage(source_span(i), sources.packs[i]);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kPacks; ++i) commit(destination_span(i), olds.packs[i], data);
  }

 private:
  // A pack that starts at (x, y), of whose lanes those from `begin` to `end` exist.
  struct Span {
    char* address;
    int x, y, begin, end;
    UNIGPU_DETAIL_INLINE bool whole() const { return begin <= 0 && end >= kLanes; }
  };

  // How many elements before y = 0 the source's row `x` is read from.
  UNIGPU_DETAIL_INLINE int source_skew(int x) const {
    if constexpr (!kSkewed) return 0;
    const unsigned start = misalignment(corner_.source, sizeof(Source)) +
                           unsigned(x) * unsigned(layout_.source_strides[0]);
    return start % sizeof(Source) / U::kRhsBytes;
  }

  UNIGPU_DETAIL_INLINE Span source_span(int i) const {
    constexpr int kPerRow = Height / kLanes;
    const int x = thread_ / kPerRow + i * (kThreads / kPerRow) - margin_x_;
    const int y = thread_ % kPerRow * kLanes - source_skew(x);
    const char* address = corner_.source + x * layout_.source_strides[0] +
                          y * (kLanes > 1 ? U::kRhsBytes : layout_.source_strides[1]);
    const bool exists = (!kSkewed || x >= begin_x_) && x < end_x_;
    // `end_y_` is clamped to the tile, which a skewed pack never passes.
    return {global_pointer(address), x, y, kSkewed ? begin_y_ - y : 0, exists ? end_y_ - y : 0};
  }

  UNIGPU_DETAIL_INLINE Span destination_span(int i) const {
    constexpr int kPerRow = Width / kLanes;
    const int y = thread_ / kPerRow + i * (kThreads / kPerRow);
    const int unskewed = thread_ % kPerRow * kLanes;
    char* const row = corner_.destination + y * layout_.destination_strides[1];
    const int x = unskewed - (kSkewed ? misalignment(row, sizeof(Old)) / U::kLhsBytes : 0);
    char* const address = row + x * (kLanes > 1 ? U::kLhsBytes : layout_.destination_strides[0]);
    const bool exists = y < smaller(end_y_, Height - margin_y_) && unskewed < Width - margin_x_;
    return {global_pointer(address), x, y, kSkewed ? begin_x_ - x : 0, exists ? end_x_ - x : 0};
  }

  UNIGPU_DETAIL_INLINE char* staged(int x, int y) const {
    const unsigned row = x + margin_x_;
    if constexpr (kRotated) {
      const unsigned turn = row / kLanes * larger(int(sizeof(Source)), 4);
      return shared_ + row * kRowBytes + (turn + (y + source_skew(x)) * U::kRhsBytes) % kRowBytes;
    } else {
      return shared_ + row * kRowBytes + row / kLanes * kPadBytes +
             (y + source_skew(x)) * U::kRhsBytes;
    }
  }

  UNIGPU_DETAIL_INLINE void stage(const Span& span, const Source& source) const {
    char* const target = staged(span.x, span.y);
    if (span.whole()) {
      at<Source>(target) = source;
    } else if constexpr (kLanes > 1) {
#pragma unroll 1
      for (int i = larger(span.begin, 0); i < smaller(span.end, kLanes); ++i) {
        at<Single>(target + i * U::kRhsBytes) = at<Single>(span.address + i * U::kRhsBytes);
      }
    }
  }

  UNIGPU_DETAIL_INLINE Rhs read(int x, int y) const {
    return load<Rhs, U::kAlignment>(staged(x, y));
  }

  UNIGPU_DETAIL_INLINE void commit(const Span& span, const Old& old,
                                   const typename U::Data& data) const {
    if (span.whole()) {
      Pack<Rhs, kLanes> rhs;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) rhs.lanes[i] = read(span.x + i, span.y);
      U::template commit<kLanes>(span.address, old, rhs, data);
    } else if constexpr (kLanes > 1) {
#pragma unroll 1
      for (int i = larger(span.begin, 0); i < smaller(span.end, kLanes); ++i) {
        U::one(span.address + i * U::kLhsBytes, read(span.x + i, span.y), data);
      }
    }
  }
};

// Needs blocks of `kThreads` threads.
template <class U, int Width, int Height>
UNIGPU_DETAIL_INLINE void update_tiles(const ReductionLayout& layout,
                                       const typename U::Data& data) {
  using Worker = Tile<U, Width, Height>;
  __shared__ Bits<(Worker::kSharedBytes + kPackBytes - 1) / kPackBytes * kPackBytes, kPackBytes>
      shared;
  Worker tile(layout, reinterpret_cast<char*>(&shared));
#pragma unroll 1
  for (int64_t index = blockIdx.x; tile.move_to(index); index += gridDim.x) {
    if (index != blockIdx.x) __syncthreads();
    tile.update(data);
  }
}

}  // namespace unigpu::detail::reduction
