// Cooperative groups of blocks, tiles and coalesced threads, for the targets that have no CUDA
// toolkit. A tile lies within one warp.
#pragma once

namespace cooperative_groups {

// A block, or some lanes of one warp. The other groups convert to it.
class thread_group {
 public:
  __device__ __forceinline__ unsigned num_threads() const {
    return lanes_ ? __popcll(lanes_) : unigpu::detail::block_size();
  }
  __device__ __forceinline__ unsigned size() const { return num_threads(); }
  __device__ __forceinline__ unsigned thread_rank() const {
    using namespace unigpu::detail;
    return lanes_ ? __popcll(lanes_ & low_lanes(lane_id())) : unigpu::detail::thread_rank();
  }
  __device__ __forceinline__ void sync(unigpu::detail::Site site = {}) const {
    lanes_ ? __syncwarp(lanes_) : __syncthreads(site);
  }

  // A mask of 0 means the whole block.
  __device__ __forceinline__ explicit thread_group(unigpu::detail::mask_t lanes) : lanes_(lanes) {}
  unigpu::detail::mask_t lanes_;
};

class thread_block : public thread_group {
 public:
  __device__ __forceinline__ thread_block() : thread_group(0) {}

  static __device__ __forceinline__ void sync(unigpu::detail::Site site = {}) {
    __syncthreads(site);
  }
  static __device__ __forceinline__ dim3 group_index() {
    return {blockIdx.x, blockIdx.y, blockIdx.z};
  }
  static __device__ __forceinline__ dim3 thread_index() {
    return {threadIdx.x, threadIdx.y, threadIdx.z};
  }
  static __device__ __forceinline__ dim3 dim_threads() {
    return {blockDim.x, blockDim.y, blockDim.z};
  }
  static __device__ __forceinline__ dim3 group_dim() { return dim_threads(); }
};

class grid_group {
 public:
  static __device__ __forceinline__ uint64_t num_blocks() {
    return uint64_t(gridDim.x) * gridDim.y * gridDim.z;
  }
  static __device__ __forceinline__ uint64_t block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + uint64_t(gridDim.y) * blockIdx.z);
  }
  static __device__ __forceinline__ uint64_t num_threads() {
    return num_blocks() * unigpu::detail::block_size();
  }
  static __device__ __forceinline__ uint64_t size() { return num_threads(); }
  static __device__ __forceinline__ uint64_t thread_rank() {
    return block_rank() * unigpu::detail::block_size() + unigpu::detail::thread_rank();
  }
  static __device__ __forceinline__ dim3 block_index() { return thread_block::group_index(); }
  static __device__ __forceinline__ dim3 dim_blocks() { return {gridDim.x, gridDim.y, gridDim.z}; }
  static __device__ __forceinline__ bool is_valid() { return false; }

  template <bool supported = false>
  static __device__ void sync(unigpu::detail::Site = {}) {
    static_assert(supported,
                  "unigpu: a barrier across the grid is not supported; launch two kernels");
  }
};

}  // namespace cooperative_groups

namespace unigpu {
namespace detail {

// The aligned run of `size` lanes that holds the caller, less those beyond the end of the block.
__device__ __forceinline__ mask_t tile_lanes(unsigned size) {
  return low_lanes(size) << (lane_id() & -size) & low_lanes(lanes_in_warp());
}

// The collectives of a group within a warp. `Group` maps ranks to lanes with `lane_of`, and sets of
// lanes to sets of ranks with `ranks_of`.
template <class Group>
class LaneGroup : public cooperative_groups::thread_group {
 public:
  using thread_group::thread_group;

  template <class Type>
  __device__ __forceinline__ Type shfl(UNIGPU_MAY_BE_UNSET Type value, unsigned rank) const {
    return exchange(lanes_, value, self().lane_of(rank % self().size()));
  }
  template <class Type>
  __device__ __forceinline__ Type shfl_up(UNIGPU_MAY_BE_UNSET Type value, unsigned delta) const {
    unsigned rank = self().thread_rank();
    return shfl(value, rank >= delta ? rank - delta : rank);
  }
  template <class Type>
  __device__ __forceinline__ Type shfl_down(UNIGPU_MAY_BE_UNSET Type value, unsigned delta) const {
    unsigned rank = self().thread_rank();
    return shfl(value, rank + delta < self().size() ? rank + delta : rank);
  }

  __device__ __forceinline__ int any(int vote) const { return __any_sync(lanes_, vote); }
  __device__ __forceinline__ int all(int vote) const { return __all_sync(lanes_, vote); }
  __device__ __forceinline__ auto ballot(int vote) const {
    return self().ranks_of(detail::ballot(lanes_, vote));
  }
  template <class Type>
  __device__ __forceinline__ auto match_any(Type value) const {
    return self().ranks_of(__match_any_sync(lanes_, value));
  }
  template <class Type>
  __device__ __forceinline__ auto match_all(Type value, int& all_equal) const {
    return self().ranks_of(__match_all_sync(lanes_, value, &all_equal));
  }

 private:
  __device__ __forceinline__ const Group& self() const { return static_cast<const Group&>(*this); }
};

}  // namespace detail
}  // namespace unigpu

namespace cooperative_groups {

template <unsigned Size, class Parent = void>
class thread_block_tile : public unigpu::detail::LaneGroup<thread_block_tile<Size, Parent>> {
  static_assert(Size && Size <= UNIGPU_WARP_SIZE && (Size & (Size - 1)) == 0,
                "unigpu: a tile's size must be a power of two and at most the warp size");
  using Base = unigpu::detail::LaneGroup<thread_block_tile>;
  using Ranks = unigpu::detail::conditional_t<Size == 64, unigpu::detail::Lanes, unsigned>;

 public:
  __device__ __forceinline__ thread_block_tile(unsigned index, unsigned tiles)
      : Base(unigpu::detail::tile_lanes(Size)), index_(index), tiles_(tiles) {}
  template <class Other>
  __device__ __forceinline__ thread_block_tile(const thread_block_tile<Size, Other>& tile)
      : thread_block_tile(tile.meta_group_rank(), tile.meta_group_size()) {}

  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
  static __device__ __forceinline__ unsigned thread_rank() {
    return unigpu::detail::lane_id() % Size;
  }
  __device__ __forceinline__ unsigned meta_group_rank() const { return index_; }
  __device__ __forceinline__ unsigned meta_group_size() const { return tiles_; }
  __device__ __forceinline__ void sync(unigpu::detail::Site = {}) const {
    __syncwarp(this->lanes_);
  }

  template <class Type>
  __device__ __forceinline__ Type shfl_xor(UNIGPU_MAY_BE_UNSET Type value, unsigned flipped) const {
    return __shfl_xor_sync(this->lanes_, value, flipped, Size);
  }

 private:
  friend Base;
  static __device__ __forceinline__ unsigned lane_of(unsigned rank) {
    return unigpu::detail::lane_indexed(rank, Size);
  }
  static __device__ __forceinline__ Ranks ranks_of(unigpu::detail::mask_t lanes) {
    return Ranks(lanes >> lane_of(0));
  }

  unsigned index_, tiles_;
};

class coalesced_group : public unigpu::detail::LaneGroup<coalesced_group> {
 public:
  using LaneGroup::LaneGroup;

 private:
  friend LaneGroup;
  __device__ __forceinline__ unsigned lane_of(unsigned rank) const {
    unigpu::detail::mask_t left = lanes_;
    while (rank--) left &= left - 1;
    return unigpu::detail::lowest_lane(left);
  }
  __device__ __forceinline__ unigpu::detail::Lanes ranks_of(unigpu::detail::mask_t lanes) const {
    unigpu::detail::mask_t ranks = 0, bit = 1;
    for (auto left = lanes_; left; left &= left - 1, bit <<= 1) {
      if (lanes & left & -left) ranks |= bit;
    }
    return unigpu::detail::Lanes(ranks);
  }
};

__device__ __forceinline__ thread_block this_thread_block() { return {}; }
__device__ __forceinline__ thread_block_tile<1> this_thread() { return {0, 1}; }
__device__ __forceinline__ grid_group this_grid() { return {}; }
__device__ __forceinline__ coalesced_group coalesced_threads(unigpu::detail::Site site = {}) {
  return coalesced_group(unigpu::detail::active_lanes(site));
}

template <unsigned Size, class Parent>
__device__ __forceinline__ thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  static_assert(!unigpu::detail::is_one_of<Parent, coalesced_group, grid_group>::value,
                "unigpu: only a block or a tile can be cut into tiles");
  return {parent.thread_rank() / Size, (parent.size() + Size - 1) / Size};
}

__device__ __forceinline__ thread_group tiled_partition(const thread_group& parent, unsigned size) {
  assert(size && size <= warpSize && (size & (size - 1)) == 0);
  if (!parent.lanes_) return thread_group(unigpu::detail::tile_lanes(size));
  return thread_group(unigpu::detail::match_bits(parent.lanes_, parent.thread_rank() / size));
}

template <class Group, class Label>
__device__ __forceinline__ coalesced_group labeled_partition(const Group& group, Label label) {
  static_assert(!unigpu::detail::is_one_of<Group, thread_block, grid_group>::value,
                "unigpu: only a tile or a coalesced group can be cut by labels");
  return coalesced_group(__match_any_sync(group.lanes_, label));
}

template <class Group>
__device__ __forceinline__ coalesced_group binary_partition(const Group& group, bool side) {
  return labeled_partition(group, int(side));
}

template <class Group>
__device__ __forceinline__ void sync(const Group& group, unigpu::detail::Site site = {}) {
  group.sync(site);
}

}  // namespace cooperative_groups
