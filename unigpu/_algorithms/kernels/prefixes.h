// Folds of all that comes before: among the levels of a line, and among the splits of a group.
//
// Values are folded in their order, and bracketed in a way that the plan alone decides.
#pragma once

#include <unigpu/reduction/atomic.h>
#include <unigpu/reduction/lines.h>

namespace unigpu::detail::reduction {

// The fold of some neighbouring elements. If a segment ends among them, only of those after that.
template <class Fold>
struct Partial {
  static constexpr int kHasValue = 1, kHasEnd = 2;

  typename Fold::Lhs value;
  int state;

  static UNIGPU_DETAIL_INLINE Partial nothing() { return {Fold::identity(), 0}; }

  // The identity is never folded in: it would turn a sum of -0 into 0, and a complex infinity into
  // NaN.
  UNIGPU_DETAIL_INLINE Partial then(const Partial& later, const typename Fold::Data& data) const {
    const bool is_cut_off = later.state & kHasEnd;
    Partial both = {value, is_cut_off ? later.state : state | later.state};
    if (state & later.state & kHasValue && !is_cut_off) {
      Fold::apply(both.value, later.value, data);
    } else if (later.state) {
      both.value = later.value;
    }
    return both;
  }
};

// Blocks post their totals for later blocks on the board, in global memory. It holds a tree over
// each group's splits, with `kBranches` at a node.
constexpr int kBranchBits = 2, kBranches = 1 << kBranchBits;

struct PrefixPlan {
  LinePlan lines;
  uint64_t board;  // zeros: a counter, and from `kFirstNode` on, each group's `nodes`
  int64_t nodes;
  int height;   // of the tree
  int steps;    // of a line, that each level takes
  int carries;  // where they lie in shared memory, one for each line
  int earlier;  // the same for the folds of earlier siblings, at each height of the tree
};
constexpr int kFirstNode = 16;  // in words

__global__ void __launch_bounds__(256) clear_kernel(uint64_t address, int64_t count) {
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    global_pointer<unsigned long long>(address)[i] = 0;
  }
}

// A block waits for others only if they have a lower number. No GPU promises to start blocks in
// order, so they are numbered as they start.
UNIGPU_DETAIL_INLINE int64_t block_number(const PrefixPlan& plan) {
  if (plan.lines.splits == 1) return blockIdx.x;
  unsigned* const number = in_shared<unsigned>(plan.earlier);
  if (threadIdx.x == 0) *number = atomicAdd(global_pointer<unsigned>(plan.board), 1u);
  __syncthreads();
  return *number;
}

template <class Fold>
class Prefixes {
  using Total = Partial<Fold>;
  using Value = typename Fold::Lhs;
  // Each word on the board holds 32 bits of a value beside its state, and so needs no fence.
  using BoardWord = unsigned long long;
  static constexpr int kWords = (sizeof(Value) + 3) / 4, kIsPosted = 4;

  const PrefixPlan& plan_;
  const typename Fold::Data& data_;
  const int lines_, depth_;
  Total* const totals_;

 public:
  UNIGPU_DETAIL_INLINE Prefixes(const PrefixPlan& plan, const typename Fold::Data& data)
      : plan_(plan),
        data_(data),
        lines_(plan.lines.lines.value),
        depth_(plan.lines.depth.value),
        totals_(in_shared<Total>(plan.lines.totals)) {}

  // What comes before the box in a line.
  UNIGPU_DETAIL_INLINE Total& carry(int line) const {
    return in_shared<Total>(plan_.carries)[line];
  }

  // Gives each level of a line the fold of the levels up to it. Every thread must call this, and
  // one that has an item passes that item's total.
  UNIGPU_DETAIL_INLINE void join_levels(const Item& item, Total total) const {
    const bool has_item = int(threadIdx.x) < plan_.lines.items;
    const int slot = item.level * lines_ + item.line;
    if (has_item) totals_[slot] = total;
    __syncthreads();
#pragma unroll 1
    for (int distance = 1; distance < depth_; distance *= 2) {
      const bool joins = has_item && item.level >= distance;
      if (joins) total = totals_[slot - distance * lines_].then(total, data_);
      __syncthreads();
      if (joins) totals_[slot] = total;
      __syncthreads();
    }
  }

  // The carry and the first levels of a line, once they are joined.
  UNIGPU_DETAIL_INLINE Total before(int line, int level) const {
    return level ? carry(line).then(totals_[(level - 1) * lines_ + line], data_) : carry(line);
  }
  UNIGPU_DETAIL_INLINE Total through(int line) const { return before(line, depth_); }

  // Every thread must call this. One thread for each line posts this split's total, and is returned
  // the fold of all earlier splits. To find that, each thread reads one height of the tree for one
  // line. The last split under a node posts it, and needs only the node's children to do so, so no
  // split waits for a long chain of others.
  UNIGPU_DETAIL_INLINE Total look_back(const Share& share, const Total& own) const {
    const int row = lines_ * kWords, count = plan_.height * lines_;
    BoardWord* const tree =
        global_pointer<BoardWord>(plan_.board) + kFirstNode + share.group * plan_.nodes * row;
    Total* const earlier = in_shared<Total>(plan_.earlier);
    if (int(threadIdx.x) < lines_) post(tree + share.split * row + threadIdx.x * kWords, own);
#pragma unroll 1
    for (int first = 0; first < count; first += blockDim.x) {
      int height = first + threadIdx.x;
      bool waits = height < count, posts = true;
      BoardWord* level = tree + plan_.lines.lines.split_off(height) * kWords;
      int64_t node = share.split, nodes = plan_.lines.splits;
#pragma unroll 1
      for (int i = 0; waits && i < height; ++i) {
        posts &= node % kBranches == kBranches - 1;
        level += nodes * row;
        node >>= kBranchBits, nodes >>= kBranchBits;
      }
      const int before = int(node) % unsigned(kBranches);
      posts &= before == kBranches - 1;
      BoardWord* const siblings = level + (node - before) * row;
      do {
        if (!waits) continue;
        bool are_posted = true;
        Total totals[kBranches], total = Total::nothing();
#pragma unroll
        for (int i = 0; i < kBranches; ++i) {
          totals[i].state = 0;
          if (i < before + posts) are_posted &= read(siblings + i * row, totals[i]);
        }
        if (!are_posted) continue;
#pragma unroll
        for (int i = 0; i + 1 < kBranches; ++i) total = total.then(totals[i], data_);
        if (posts) {
          post(level + (nodes + (node >> kBranchBits)) * row,
               total.then(totals[kBranches - 1], data_));
        }
        earlier[first + threadIdx.x] = total;
        waits = false;
      } while (__syncthreads_or(waits));
    }
    Total total = Total::nothing();
#pragma unroll 1
    for (int i = threadIdx.x; int(threadIdx.x) < lines_ && i < count; i += lines_) {
      total = earlier[i].then(total, data_);
    }
    return total;
  }

 private:
  static UNIGPU_DETAIL_INLINE void post(BoardWord* words, const Total& total) {
    uint32_t parts[kWords] = {};
    copy_bytes<sizeof(Value)>(parts, &total.value);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      poke(words + i, BoardWord(total.state | kIsPosted) << 32 | parts[i]);
    }
  }

  // Returns whether it is posted.
  static UNIGPU_DETAIL_INLINE bool read(BoardWord* words, Total& total) {
    uint32_t parts[kWords];
    int state = ~0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const BoardWord word = peek(words + i);
      parts[i] = uint32_t(word);
      state &= int(word >> 32);
    }
    copy_bytes<sizeof(Value)>(&total.value, parts);
    total.state = state & ~kIsPosted;
    return state & kIsPosted;
  }
};

}  // namespace unigpu::detail::reduction
