// Normal numbers are made in pairs, and each of cuRAND's states keeps the unused one of a pair for
// the next call. It has one such place for floats and one for doubles.
#pragma once

namespace unigpu {
namespace detail {
namespace rng {

// What a place holds. The values are NVIDIA's, so that a stored state can move between backends.
enum Spare : int { no_spare = 0, spare_normal = 1, spare_log_normal = 2 };

template <class State>
__device__ __forceinline__ void clear_spares(State* state) {
  state->boxmuller_flag = state->boxmuller_flag_double = no_spare;
  state->boxmuller_extra = 0;
  state->boxmuller_extra_double = 0;
}

// As in cuRAND, a spare of the other kind is lost, and a spare log-normal number keeps the mean and
// deviation of the call that made it.
template <class Real, class DrawPair>
__device__ __forceinline__ Real spare_or_new(Spare wanted, int& held, Real& spare, DrawPair draw) {
  if (held == wanted) {
    held = no_spare;
    return spare;
  }
  auto pair = draw();
  held = wanted;
  spare = pair.y;
  return pair.x;
}

}  // namespace rng
}  // namespace detail
}  // namespace unigpu
