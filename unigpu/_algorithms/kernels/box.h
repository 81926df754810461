// Tiles that span any number of axes, and their images in shared memory. boxes.py plans them.
//
// A box is a tile with a side along each axis. An operand's part of it is a set of rows, each of
// which is one evenly spaced run of elements. At most two axes are cut, so that the last box along
// them is shorter. Shapes are read at run time, so one kernel serves them all.
#pragma once

#include <unigpu/reduction/staging.h>

namespace unigpu::detail::reduction {

constexpr int kDestination = 0, kSource = 1;

// Divides with one multiplication. The product of the two numbers must be less than 2^31.
struct Divisor {
  int value;
  uint32_t reciprocal;  // 2^31 / value, rounded up

  // Leaves the quotient in `number`, and returns the remainder.
  UNIGPU_DETAIL_INLINE int split_off(int& number) const {
    const int quotient = __umulhi(2 * number, reciprocal), remainder = number - quotient * value;
    number = quotient;
    return remainder;
  }
};

struct BoxAxis {
  int64_t extent, strides[2];
  int64_t boxes;  // how many lie along it
  Divisor side;
  int pitches[2];  // the strides in the two images
  int cut;         // what a step adds to a word of coordinates: 1 or 2^16 if it is cut, else 0
  int spread;      // padding after every few steps in the source's image, against bank conflicts
};

// Numbers of axes, the fastest first.
struct AxisList {
  uint8_t count, axes[15];
};

// In a dense image every address equals its original's modulo 16 or 32, so that runs move in
// aligned chunks whatever their elements' size. Other runs move an element at a time.
struct Image {
  int start, table;  // where it and its table of rows lie in shared memory
  int is_dense, row_count;
  int swizzle;  // see `swizzled`
  int modulus;
  int64_t step;          // from one element of a run to the next
  int last_axis, inner;  // a run has `inner` elements for each step along its last axis
  Divisor moves;         // the most that one row takes
  Divisor pieces[3];     // the most packs, fours and single elements that one row is written in
  AxisList row_axes;
};

struct BoxPlan {
  uint64_t addresses[2];
  int64_t count;
  int rank;
  int may_read_past;  // whether a chunk may hold bytes beside a run, though never beside the array
  Image images[2];
  BoxAxis axes[18];  // in the order in which the boxes follow each other
};

// An element of a box, relative to the corner.
struct Spot {
  int64_t offset = 0;
  int places[2] = {};
  int coordinates = 0;
};

struct alignas(16) Row {
  int64_t offset;
  uint16_t places[2];
  int coordinates;
};

struct alignas(16) Corner {
  uint64_t addresses[2];
  int last;          // the highest coordinates that exist
  int is_inside[2];  // whether the operand goes on for a chunk, both before the box and after it
  int unused;

  UNIGPU_DETAIL_INLINE bool has(int coordinates) const {
    return !((last - coordinates) & 0x80008000);
  }
  UNIGPU_DETAIL_INLINE int side(const BoxAxis& axis) const {
    return axis.cut == 0 ? axis.side.value : (axis.cut == 1 ? last & 0xffff : last >> 16) + 1;
  }
};

constexpr int kCorners = 32;  // worked out at once, by as many threads

extern __shared__ Bits<kPackBytes, kPackBytes> box_memory[];

template <class T = char>
UNIGPU_DETAIL_INLINE T* in_shared(int offset) {
  return reinterpret_cast<T*>(reinterpret_cast<char*>(box_memory) + offset);
}

// Where padding cannot keep threads from reading the same banks, the chunks of each 128 bytes are
// shuffled instead, by three higher bits of their place. A `shift` of 0 leaves them as they are.
UNIGPU_DETAIL_INLINE int swizzled(int place, int shift) {
  return place ^ (place >> shift & (shift ? 0x70 : 0));
}

// `index` counts through the listed axes. Padding follows every `SpreadPeriod` steps.
template <int Operand, int SpreadPeriod = 1>
UNIGPU_DETAIL_INLINE Spot locate(const BoxPlan& plan, const AxisList& list, int index) {
  Spot spot;
#pragma unroll 1
  for (int i = 0; i < list.count; ++i) {
    const BoxAxis& axis = plan.axes[list.axes[i]];
    const int steps = i + 1 < list.count ? axis.side.split_off(index) : index;
    spot.offset += steps * axis.strides[Operand];
    spot.places[kDestination] += steps * axis.pitches[kDestination];
    spot.places[kSource] += steps * axis.pitches[kSource];
    if (SpreadPeriod > 1) spot.places[kSource] += unsigned(steps) / SpreadPeriod * axis.spread;
    spot.coordinates += steps * axis.cut;
  }
  return spot;
}

UNIGPU_DETAIL_INLINE Corner corner_of(const BoxPlan& plan, int64_t index) {
  Corner corner = {{plan.addresses[0], plan.addresses[1]}};
  int64_t below[2] = {}, above[2] = {};
#pragma unroll 1
  for (int i = 0; i < plan.rank; ++i) {
    const BoxAxis& axis = plan.axes[i];
    if (axis.boxes == 1 && !axis.cut) continue;
    const int64_t before = split_off(index, axis.boxes) * axis.side.value;
    const int64_t side = smaller<int64_t>(axis.side.value, axis.extent - before);
    const int64_t after = axis.extent - before - side;
    corner.last += int(side - 1) * axis.cut;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const int64_t stride = axis.strides[k];
      corner.addresses[k] += before * stride;
      below[k] += stride < 0 ? after * -stride : before * stride;
      above[k] += stride < 0 ? before * -stride : after * stride;
    }
  }
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    corner.is_inside[k] = plan.may_read_past && smaller(below[k], above[k]) >= kPackBytes;
  }
  return corner;
}

// Calls `work(corner, i)` for `count` boxes, each after a barrier. `work` must contain a barrier
// too, or the corners could be overwritten while some thread still reads them.
template <class Work>
UNIGPU_DETAIL_INLINE void for_each_box(const BoxPlan& plan, int64_t first, int count, Work work) {
  Corner* const corners = in_shared<Corner>(0);
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    // The last threads work the corners out, since the first ones are busy with the tables of rows.
    const int ahead = blockDim.x - 1 - threadIdx.x;
    if (i % kCorners == 0 && ahead < smaller(kCorners, count - i)) {
      corners[ahead] = corner_of(plan, first + i + ahead);
    }
    __syncthreads();
    const Corner corner = corners[i % kCorners];
    work(corner, i);
  }
}

template <int Operand, int SpreadPeriod = 1>
UNIGPU_DETAIL_INLINE void list_rows(const BoxPlan& plan) {
  const Image& image = plan.images[Operand];
#pragma unroll 1
  for (int i = threadIdx.x; i < image.row_count; i += blockDim.x) {
    const Spot spot = locate<Operand, SpreadPeriod>(plan, image.row_axes, i);
    const Row row = {
        spot.offset, {uint16_t(spot.places[0]), uint16_t(spot.places[1])}, spot.coordinates};
    store<kPackBytes>(in_shared(image.table + i * sizeof(Row)), row);
  }
}

// One operand's part of one box.
template <int Operand, class T, int Alignment, bool MaySwizzle = false>
class Part {
  static constexpr int kSize = sizeof(T);

  const Image& image_;
  const Corner& corner_;
  char* const origin_;
  const int length_;

 public:
  const int start;  // the corner's place in shared memory

  UNIGPU_DETAIL_INLINE Part(const BoxPlan& plan, const Corner& corner)
      : image_(plan.images[Operand]),
        corner_(corner),
        origin_(global_pointer(corner.addresses[Operand])),
        length_(image_.inner * corner.side(plan.axes[image_.last_axis])),
        start(image_.start + (image_.is_dense ? misalignment(origin_, image_.modulus) : 0)) {}

  // Begins to fill the image. It is whole after `finish_staging()`.
  UNIGPU_DETAIL_INLINE void stage() const {
    const int count = image_.row_count * image_.moves.value, nbytes = length_ * kSize;
    if (!image_.is_dense) {
      return stage_each<Stored<T, 1, Alignment>>(count, [&](int slot) {
        const int column = image_.moves.split_off(slot);
        const Row row = row_at(slot);
        return Move{origin_ + row.offset + column * image_.step,
                    in_shared(start + row.places[Operand] + column * kSize),
                    corner_.has(row.coordinates) && column < length_};
      });
    }
    // Gives where the chunk begins, in bytes from the start of its run.
    const auto chunk = [&](int slot, Move& move) {
      const int column = image_.moves.split_off(slot);
      const Row row = row_at(slot);
      const char* const run = origin_ + row.offset;
      const int first = column * kPackBytes - misalignment(run, image_.modulus);
      move = {run + first, chunk_at(start + row.places[Operand] + first),
              corner_.has(row.coordinates)};
      return first;
    };
    const bool is_inside = corner_.is_inside[Operand];
    const int lowest = is_inside ? 1 - kPackBytes : 0;
    const int highest = nbytes - (is_inside ? 1 : kPackBytes);
    using Chunk = Stored<char, kPackBytes, kPackBytes>;
    if (kCopiesDirectly<Chunk> && image_.row_count == 1) {
      const int skew = misalignment(origin_, image_.modulus);
      stage_each<Chunk>((highest + skew) / kPackBytes + 1, [&](int slot) {
        const int first = slot * kPackBytes - skew;
        return Move{origin_ + first, chunk_at(start + first),
                    (first >= lowest) & (first <= highest)};
      });
    } else
      stage_each<Chunk>(count, [&](int slot) {
        Move move;
        const int first = chunk(slot, move);
        move.exists &= (first >= lowest) & (first <= highest);
        return move;
      });
    if (is_inside) return;
    using Unit = Word<smaller(lowest_bit(kSize), smaller(Alignment, 8))>;
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
      Move move;
      const int first = chunk(slot, move);
      if (!move.exists || (first >= 0 && first <= highest)) continue;
#pragma unroll 1
      for (int i = larger(-first, 0); i < smaller(nbytes - first, kPackBytes); i += sizeof(Unit)) {
        at<Unit>(move.to + i) = at<Unit>(move.from + i);
      }
    }
  }

  // Asks for the part to be brought into the cache, where a later block will find it.
  UNIGPU_DETAIL_INLINE void prefetch() const {
    constexpr int kChunks = 128 / kPackBytes;
    if (!image_.is_dense) return;
    const int lines = (image_.moves.value + kChunks - 1) / kChunks;
    for (int slot = threadIdx.x; slot < image_.row_count * lines; slot += blockDim.x) {
      const Row row = row_at(slot / lines);
      const int first = slot % lines * kChunks * kPackBytes;
      if (corner_.has(row.coordinates) && first < length_ * kSize) {
        prefetch_line(origin_ + row.offset + first);
      }
    }
  }

  // Covers the rows in aligned packs, and what is left at their ends in smaller pieces. Calls
  // `write(Count<lanes>(), address, row, column)` for each.
  template <int Lanes, class Write>
  UNIGPU_DETAIL_INLINE void cover(Write write) const {
    if constexpr (Lanes > 1) cover_in<Lanes, 1>(image_.pieces[0], write);
    if constexpr (Lanes > 4) cover_in<4, Lanes>(image_.pieces[1], write);
    cover_in<1, smaller(Lanes, 4)>(image_.pieces[2], write);
  }

  template <int Lanes>
  UNIGPU_DETAIL_INLINE Stored<T, Lanes, Alignment> staged(const Row& row, int column) const {
    return at<Stored<T, Lanes, Alignment>>(in_shared(start + row.places[Operand] + column * kSize));
  }

 private:
  // Covers, in pieces of `Lanes` elements, what pieces of `Wider` elements have left uncovered.
  template <int Lanes, int Wider, class Write>
  UNIGPU_DETAIL_INLINE void cover_in(const Divisor& pieces, Write write) const {
    const int count = image_.row_count * pieces.value;
#pragma unroll 1
    for (int slot = threadIdx.x; slot < count; slot += blockDim.x) {
      int number = slot, column = pieces.split_off(number) * Lanes;
      const Row row = row_at(number);
      char* const run = origin_ + row.offset;
      if (Lanes > 1) column += bytes_until(run, Lanes * kSize) / kSize;
      if (Wider > 1 && image_.is_dense) {
        const int head = bytes_until(run, Wider * kSize) / kSize;
        if (column >= head) column += larger(length_ - head, 0) & -Wider;
      }
      if (corner_.has(row.coordinates) & (column + Lanes <= length_)) {
        write(Count<Lanes>(), Lanes > 1 ? run + column * kSize : run + column * image_.step, row,
              column);
      }
    }
  }

  UNIGPU_DETAIL_INLINE char* chunk_at(int place) const {
    return in_shared(MaySwizzle ? swizzled(place, image_.swizzle) : place);
  }

  UNIGPU_DETAIL_INLINE Row row_at(int number) const {
    return load<Row, kPackBytes>(in_shared(image_.table + number * sizeof(Row)));
  }
};

}  // namespace unigpu::detail::reduction
