// An ElementwiseKernel. Its code may name `i`, `_ind`, and `_raw_x` for a parameter `x`.
extern "C" __global__ void $name($parameters) {
  $loop_prep;
  CUPY_FOR(i, _ind.size()) {
    _ind.set(i);
    $elements;
    $operation;
  }
  $after_loop;
}
