// A ReductionKernel. Each result has `_lanes` threads of one block, which is a power of two. The
// inputs have the folded axes first. Its code may name `_in_ind`, `_out_ind`, `_i` (the result's
// position), `_J` (the input's, along the folded axes) and `_j` (the input's among all).
using _type_reduce = $reduce_type;

extern "C" __global__ void $name($parameters, const int _lanes) {
  // Bytes, since shared memory may not hold a type with a constructor.
  __shared__ __align__(alignof(_type_reduce)) char _room[$block_size * sizeof(_type_reduce)];
  _type_reduce* _partials = reinterpret_cast<_type_reduce*>(_room) + threadIdx.x;
  auto _fold = [&](_type_reduce a, _type_reduce b) -> _type_reduce { return a = ($reduce_expr); };

  const int _lane = threadIdx.x % _lanes;
  const ptrdiff_t _i = (ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x) / _lanes;
  const ptrdiff_t _count = _i < _out_ind.size() ? _in_ind.size() / _out_ind.size() : 0;

  _type_reduce _s = _type_reduce($identity);
  for (ptrdiff_t _position = _lane; _position < _count; _position += _lanes) {
    [[maybe_unused]] const IndexT _J = _position;
    const ptrdiff_t _j = _position * _out_ind.size() + _i;
    _in_ind.set(_j);
    $inputs;
    _s = _fold(_s, static_cast<_type_reduce>($map_expr));
  }
  *_partials = _s;
  __syncthreads();
  if (_lane != 0 || _i >= _out_ind.size()) return;

  // A tree, as in CuPy, so that float sums are as accurate. One thread walks it, because barriers
  // cost more than they save on a processor.
  for (int _half = _lanes / 2; _half > 0; _half /= 2) {
    for (int _k = 0; _k < _half; ++_k) _partials[_k] = _fold(_partials[_k], _partials[_k + _half]);
  }
  _out_ind.set(_i);
  $outputs;
  {
    _type_reduce a = *_partials;
    ($post_map_expr);
  }
}
