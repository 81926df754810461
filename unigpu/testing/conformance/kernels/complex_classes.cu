// The complex classes of five headers side by side, used as their libraries' users do.
#include <pycuda-complex.hpp>
#include <thrust/complex.h>

#include <complex>
#include <cupy/complex.cuh>

static_assert(alignof(complex<float>) == 8 && alignof(complex<double>) == 16);
static_assert(alignof(std::complex<float>) == 4);
static_assert(alignof(pycuda::complex<double>) == 8 && sizeof(pycuda::complex<double>) == 16);
static_assert(std::is_trivially_copyable<complex<float>>::value);
static_assert(std::is_same<decltype(complex<float>() * 2), complex<float>>::value);
static_assert(std::is_same<decltype(2.0 - complex<float>()), complex<double>>::value);
static_assert(std::is_same<decltype(std::polar<float>(1, 0.5)), std::complex<float>>::value);
static_assert(std::is_same<decltype(thrust::polar(1.f, 0.5)), complex<double>>::value);

using namespace std::complex_literals;
static_assert((10i - 5.0) / (1.0 + 2.0i) == std::conj(3) + 4.0if);

template <class Part>
__device__ void atomicAdd(complex<Part>* total, const complex<Part>& z) {
  atomicAdd(reinterpret_cast<Part*>(total), z.real());
  atomicAdd(reinterpret_cast<Part*>(total) + 1, z.imag());
}

// CuPy has no operators for mixed types, so files bring their own.
template <class Part>
__device__ complex<Part> operator*(const complex<Part>& z, short times) {
  return z * Part(times) + Part(1000);
}

__constant__ complex<float> weights[2] = {{1, 2}, {3, -4}};
__constant__ std::complex<double> offset;

template <class Number>
__device__ void reverse_and_scale(Number* data, Number factor, Number* staged) {
  staged[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  Number z = staged[blockDim.x - 1 - threadIdx.x];
  z *= factor;
  data[threadIdx.x] = conj(z) + z.real();
}

#define REVERSING(name, Number)                       \
  __global__ void name(Number* data, Number factor) { \
    __shared__ Number staged[8];                      \
    reverse_and_scale(data, factor, staged);          \
  }
REVERSING(reverse_thrust, thrust::complex<float>)
REVERSING(reverse_cupy, complex<double>)
REVERSING(reverse_std, std::complex<float>)
REVERSING(reverse_pycuda, pycuda::complex<double>)

// NVIDIA's own takes seconds to compile, so it is left out where this file is only compiled.
#ifdef WITH_LIBCUDACXX
#include <cuda/std/complex>
static_assert(alignof(cuda::std::complex<float>) == 8);
static_assert(std::is_same<decltype(cuda::std::sqrt(4.f)), float>::value);
REVERSING(reverse_libcudacxx, cuda::std::complex<float>)
#endif

__global__ void mixed(const complex<float>* narrow, const complex<double>* wide,
                      complex<double>* out, complex<float>* total) {
  complex<float> a = narrow[threadIdx.x], compound = a;
  complex<double> b = wide[threadIdx.x];
  out += 16 * threadIdx.x;
  atomicAdd(total, a);

  *out++ = a * b;
  *out++ = 3 - a;
  *out++ = b / 4.f + 0.1;
  *out++ = a * short(2);
  compound += b, compound -= 1, compound *= {0, 2}, compound /= 4;
  *out++ = compound;
  *out++ = -a * weights[threadIdx.x % 2] + complex<double>(offset);
  *out++ = pow(a, 2);
  *out++ = {double(a < b) + 2 * (a >= a.real()), double(a == b) + 2 * (a.real() != a)};
  *out++ = min(complex<double>(a), b);
  *out++ = max(complex<double>(a), b);
  *out++ = rint(b / 4);

  std::complex<float> standard;
  pycuda::complex<double> from_pycuda;
  standard += std::complex<float>(b);
  from_pycuda._M_im += std::norm(a.real());
  *out++ = standard + 0.5if;
  *out++ = from_pycuda;
  *out++ = std::sqrt(4.f) * std::norm(std::complex<float>(a));

  volatile pycuda::complex<double> kept;
  kept = from_pycuda;
  from_pycuda = kept;
  *out++ = kept * kept + from_pycuda;
  a.imag(NAN);
  b.real(INFINITY);
  *out++ = {double(isnan(a)) + 2 * isinf(a), double(isinf(b)) + 2 * isfinite(b)};
}
