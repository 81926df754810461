// Every function of complex numbers, one row of results for each. test_device_complex.py lists
// them in the same order.
#include <cupy/complex.cuh>

template <class Part>
__global__ void functions(const complex<Part>* first, const complex<Part>* second,
                          complex<Part>* out, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  complex<Part> z = first[index], w = second[index];
  const complex<Part> results[] = {
      sqrt(z),  exp(z),  log(z),           log2(z),  log10(z),  sin(z),
      cos(z),   tan(z),  sinh(z),          cosh(z),  tanh(z),   asin(z),
      acos(z),  atan(z), asinh(z),         acosh(z), atanh(z),  log1p(z),
      expm1(z), proj(z), {abs(z), arg(z)}, z / w,    pow(z, w), thrust::polar(z.real(), w.real())};
  for (const complex<Part>& result : results) out[index] = result, out += count;
}
