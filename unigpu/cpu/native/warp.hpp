// The lanes of one warp, and what they compute when they meet.
#pragma once

#include <cstdint>
#include <cstring>

#include "../abi.h"

namespace unigpu::detail::cpu {

inline LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }
inline unsigned lowest_lane(LaneMask mask) { return __builtin_ctzll(mask); }

template <class Visit>
inline void for_each_lane(LaneMask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(lowest_lane(mask));
}

// What a waiting thread asked for.
struct Request {
  WarpOperation operation;
  unsigned source_lane;
  LaneMask mask;
  uint64_t value;
  int line;
  const char* function;
  uintptr_t instruction;

  void ask(WarpOperation what, LaneMask lanes, uint64_t given, unsigned source) {
    operation = what, mask = lanes, value = given, source_lane = source;
  }
};

struct Warp {
  LaneMask existing;    // The last warp of a block may be short.
  LaneMask live;        // Not exited.
  LaneMask meeting;     // Waiting in an operation with a mask.
  LaneMask converging;  // Waiting to learn the active mask.
  LaneMask yielded;
  Request* requests;
  uint64_t* answers;

  // The lanes of the operation that `lane` waits in, if all have arrived; otherwise none.
  LaneMask complete_group(unsigned lane) const {
    const LaneMask group = requests[lane].mask & live;
    if (group & ~meeting) return 0;
    bool agreed = true;
    for_each_lane(group, [&](unsigned other) { agreed &= (requests[other].mask & live) == group; });
    return agreed ? group : 0;
  }

  // A correct shuffle often has some lanes read past the edge of their group and drop the value.
  // Only if all lanes read the same absent one is it sure to be a bug.
  bool all_read_one_absent_lane(LaneMask group) const {
    const unsigned source = requests[lowest_lane(group)].source_lane;
    bool all = (group & (group - 1)) != 0 && source < 64 && !(group & lane_bit(source));
    for_each_lane(all ? group : 0, [&](unsigned lane) {
      all &= requests[lane].operation == WarpOperation::kExchange &&
             requests[lane].source_lane == source;
    });
    return all;
  }

  void answer(LaneMask group) {
    LaneMask others = 0;
    for_each_lane(group, [&](unsigned lane) {
      const Request& request = requests[lane];
      if (request.operation == WarpOperation::kExchange) {
        const bool took_part = request.source_lane < 64 && (group & lane_bit(request.source_lane));
        answers[lane] = requests[took_part ? request.source_lane : lane].value;
      } else {
        others |= lane_bit(lane);
      }
    });
    const LaneMask in_favour =
        others ? lanes_where(group, [](uint64_t value) { return value != 0; }) : 0;
    for_each_lane(others, [&](unsigned lane) {
      const auto is_equal = [&](uint64_t value) { return value == requests[lane].value; };
      const bool matches = requests[lane].operation == WarpOperation::kMatch;
      answers[lane] = matches ? lanes_where(group, is_equal) : in_favour;
    });
    meeting &= ~group;
  }

  // Answers the converging lanes that are furthest behind, so that they may catch the others up
  // as they would on a GPU. A source line names a site even where the compiler has copied a call.
  // Code in which no call was copied names no function, and its sites go by their addresses.
  LaneMask answer_earliest_site() {
    const Request* earliest = &requests[lowest_lane(converging)];
    for_each_lane(converging, [&](unsigned lane) {
      const Request& request = requests[lane];
      if (in_one_function(request, *earliest) ? request.line < earliest->line
                                              : request.instruction < earliest->instruction) {
        earliest = &request;
      }
    });
    LaneMask group = 0;
    for_each_lane(converging, [&](unsigned lane) {
      const Request& request = requests[lane];
      if (in_one_function(request, *earliest) ? request.line == earliest->line
                                              : request.instruction == earliest->instruction) {
        group |= lane_bit(lane);
      }
    });
    for_each_lane(group, [&](unsigned lane) { answers[lane] = group; });
    converging &= ~group;
    return group;
  }

 private:
  template <class Holds>
  LaneMask lanes_where(LaneMask group, Holds holds) const {
    LaneMask lanes = 0;
    for_each_lane(group,
                  [&](unsigned lane) { lanes |= LaneMask{holds(requests[lane].value)} << lane; });
    return lanes;
  }

  static bool in_one_function(const Request& a, const Request& b) {
    if (!a.function || !b.function) return false;
    return a.function == b.function || strcmp(a.function, b.function) == 0;
  }
};

}  // namespace unigpu::detail::cpu
