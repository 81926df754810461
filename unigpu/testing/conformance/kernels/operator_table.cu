// Calls one of OPERATORS in its four forms, each on its own row of `results`.
template <class Op>
__device__ __noinline__ void call(char* results, const char* rhs, int count, int64_t row_bytes) {
  using T = typename Op::LHS;
  const auto row = [&](int form) { return reinterpret_cast<T*>(results + form * row_bytes); };
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const T value = reinterpret_cast<const T*>(rhs)[i];
    Op::template apply<true>(row(0)[i], value);
    Op::template apply<false>(row(1)[i], value);
    Op::template fold<true>(row(2)[i], value);
    Op::template fold<false>(row(3)[i], value);
  }
}

template <class... Ops>
__device__ void call_one(int which, char* results, const char* rhs, int count, int64_t row_bytes) {
  int k = 0;
  ((k++ == which ? call<Ops>(results, rhs, count, row_bytes) : void()), ...);
}

__global__ void call_operator(int which, void* results, const void* rhs, int count,
                              int64_t row_bytes) {
  call_one<OPERATORS>(which, static_cast<char*>(results), static_cast<const char*>(rhs), count,
                      row_bytes);
}
