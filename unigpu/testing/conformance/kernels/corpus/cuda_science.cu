// Simulation kernels, written as CUDA programmers write them. None knows of unigpu.
#include <cuda.h>
#include <cuComplex.h>
#include <assert.h>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

// Old architectures lacked this overload, and many files still carry the guard.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
#error "double atomicAdd needs sm_60"
#endif

inline __host__ __device__ float3 operator-(float3 a, float3 b) {
  return make_float3(a.x - b.x, a.y - b.y, a.z - b.z);
}
inline __host__ __device__ float3 operator*(float3 a, float s) {
  return make_float3(a.x * s, a.y * s, a.z * s);
}
inline __host__ __device__ void operator+=(float3& a, float3 b) {
  a.x += b.x;
  a.y += b.y;
  a.z += b.z;
}
inline __host__ __device__ float dot(float3 a, float3 b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}
inline __host__ __device__ float3 make_float3(float4 a) { return make_float3(a.x, a.y, a.z); }

__global__ void __launch_bounds__(128)
    nbody(const float4* bodies, float3* accelerations, int n, float softening2) {
  extern __shared__ float4 tile[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float3 me = make_float3(bodies[i]), acc = {0.f, 0.f, 0.f};
  for (int start = 0; start < n; start += blockDim.x) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
#pragma unroll 4
    for (int j = 0; j < blockDim.x; j++) {
      float3 r = make_float3(tile[j]) - me;
      float inv = rsqrtf(dot(r, r) + softening2);
      acc += r * (tile[j].w * inv * inv * inv);
    }
    __syncthreads();
  }
  accelerations[i] = acc;
}

struct Particle {
  double x, charge;
  int alive;
};

__global__ void deposit_cic(const Particle* particles, int n, double* grid, int cells) {
  int p = blockIdx.x * blockDim.x + threadIdx.x;
  if (p >= n || !particles[p].alive) return;
  int cell = __double2int_rd(particles[p].x);
  assert(cell >= 0 && cell < cells);
  double w = particles[p].x - cell;
  atomicAdd(&grid[cell], particles[p].charge * (1 - w));
  atomicAdd(&grid[(cell + 1) % cells], particles[p].charge * w);
}

__global__ void dft(const cuDoubleComplex* in, cuDoubleComplex* out, int n) {
  cuDoubleComplex sum = make_cuDoubleComplex(0, 0);
  for (int t = 0; t < n; t++) {
    double s, c;
    sincospi(-2.0 * t * threadIdx.x / n, &s, &c);
    sum = cuCadd(sum, cuCmul(in[t], make_cuDoubleComplex(c, s)));
  }
  out[threadIdx.x] = sum;
}

__global__ void black_scholes(float* call, const float* S, const float* K, float T, float r,
                              float v) {
  int i = threadIdx.x;
  float d1 = (__logf(S[i] / K[i]) + (r + 0.5f * v * v) * T) / (v * std::sqrt(T));
  float d2 = d1 - v * sqrtf(T);
  call[i] = S[i] * normcdff(d1) - K[i] * __expf(-r * T) * 0.5f * erfcf(-d2 * float(M_SQRT1_2));
}

// A counter-based generator in the manner of Philox.
__global__ void random_bits(uint2* out, uint32_t key) {
  uint2 c = make_uint2(threadIdx.x, blockIdx.x);
  for (int round = 0; round < 10; ++round, key += 0x9E3779B9u)
    c = make_uint2(__umulhi(0xD256D193u, c.x) ^ key ^ c.y, 0xD256D193u * c.x);
  out[blockIdx.x * blockDim.x + threadIdx.x] = c;
}

// CUDA has no atomicMax for float, so everybody writes one.
__device__ static float atomicMax(float* address, float value) {
  int* as_int = (int*)address;
  int old = __float_as_int(-FLT_MAX), assumed;
  do {
    assumed = old;
    old = atomicCAS(as_int, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
  return __int_as_float(old);
}

__global__ void max_norm(const float* x, float* result) {
  atomicMax(result, fabsf(x[blockIdx.x * blockDim.x + threadIdx.x]));
}

namespace ops {

struct Square {
  template <class T>
  __device__ T operator()(T x) const {
    return x * x;
  }
};

template <class T, class Op, int UNROLL = 4>
__global__ void transform(const T* in, T* out, std::size_t n) {
  static_assert(std::is_arithmetic<T>::value, "numbers only");
  auto shifted = [](T x) {
    if constexpr (std::is_integral_v<T>) {
      return x + 1;
    } else {
      return std::abs(x) + T(0.5);
    }
  };
  std::size_t base = (std::size_t(blockIdx.x) * blockDim.x + threadIdx.x) * UNROLL;
#pragma unroll
  for (int u = 0; u < UNROLL; ++u)
    if (base + u < n) out[base + u] = Op()(shifted(in[base + u]));
}

}  // namespace ops
