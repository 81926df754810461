// The first parameter of a reduction descriptor's advanced and transpose kernels.
#pragma once

namespace unigpu {

// Axis 0 is the destination's fastest. For a transpose kernel, axis 1 is the source's fastest.
// Strides count bytes and may be zero or negative. Entries past `rank` are zero.
struct ReductionLayout {
  static constexpr uint32_t kVersion = 1;
  static constexpr int kMaxRank = 8;

  uint32_t version;
  uint32_t rank;
  uint64_t destination;
  uint64_t source;
  int64_t count;
  int64_t shape[kMaxRank];
  int64_t destination_strides[kMaxRank];
  int64_t source_strides[kMaxRank];
};

}  // namespace unigpu
