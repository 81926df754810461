// An ElementwiseKernel. Its code may name `i`, `_ind`, and `_raw_x` for a parameter `x`.
extern "C" __global__ void $name($parameters, const ptrdiff_t _threads) {
  $loop_prep;
  // Not CUPY_FOR: on the simulated AMD device, an empty loop that steps by blockDim never ends.
  for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < _ind.size();
       i += _threads) {
    _ind.set(i);
    $elements;
    $operation;
  }
  $after_loop;
}
