// Source for NVIDIA's warps of 32 lanes: wmma, pipelines, and PTX that names lanes and memory.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <cuda/pipeline>

using namespace nvcuda;

// Each warp makes one d = a b + c. Every matrix has lines that are `stride` elements apart.
// `held` gets the elements of d as the lanes hold them.
template <int M, int N, int K, class Element, class Sum, class LayoutA, class LayoutB>
__global__ void product(const void* a, const void* b, const Sum* c, Sum* d, Sum* held, int stride,
                        bool sums_by_rows) {
  wmma::fragment<wmma::matrix_a, M, N, K, Element, LayoutA> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Element, LayoutB> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> start, sum;
  using Stored = typename decltype(left)::storage_element_type;
  int at = threadIdx.x / 32 * 32 * stride;
  auto layout = sums_by_rows ? wmma::mem_row_major : wmma::mem_col_major;

  wmma::load_matrix_sync(left, static_cast<const Stored*>(a) + at, stride);
  wmma::load_matrix_sync(right, static_cast<const Stored*>(b) + at, stride);
  wmma::load_matrix_sync(start, c + at, stride, layout);
  wmma::fill_fragment(sum, Sum(1));
  wmma::mma_sync(sum, left, right, sum);
  for (int i = 0; i < sum.num_elements; ++i) {
    sum.x[i] += start.x[i];
    held[threadIdx.x * sum.num_elements + i] = sum.x[i];
  }
  wmma::store_matrix_sync(d + at, sum, stride, layout);
}

__global__ void saturating(int* out, int start, bool saturates) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, signed char, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, signed char, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, int> sum;
  wmma::fill_fragment(left, start < 0 ? -100 : 100);
  wmma::fill_fragment(right, 100);
  wmma::fill_fragment<int>(sum, start);
  wmma::mma_sync(sum, left, right, sum, saturates);
  out[threadIdx.x] = sum.x[0];
}

// Squares a matrix through shared memory, with no wait but those of wmma.
__global__ void squared(const float* in, float* out) {
  __shared__ alignas(32) half a[256];
  __shared__ alignas(32) float c[256];
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  for (int i = threadIdx.x; i < 256; i += 32) a[i] = in[i];
  wmma::fill_fragment(sum, 0);
  wmma::load_matrix_sync(left, a, 16);
  wmma::load_matrix_sync(right, a, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);
  for (int i = threadIdx.x; i < 256; i += 32) out[i] = c[i];
}

#if __CUDA_ARCH__ >= 800
__global__ void to_tf32(float* x) { x[threadIdx.x] = wmma::__float_to_tf32(x[threadIdx.x]); }
#endif

// Three ways to bring `in` to shared memory. Each thread adds up what another one copied.
__global__ void pipelines(const int* in, int* out, int stages) {
  __shared__ alignas(16) int by_block[2][64], by_thread[64], by_c[64][2];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cooperative_groups::this_thread_block();
  auto together = cuda::make_pipeline(block, &state);
  auto alone = cuda::make_pipeline();
  int t = threadIdx.x, sum = 0;
  for (int stage = 0; stage < stages; ++stage, in += 64) {
    together.producer_acquire();
    cuda::memcpy_async(block, by_block[stage % 2], in, cuda::aligned_size_t<16>(256), together);
    together.producer_commit();
    together.consumer_wait();
    sum += by_block[stage % 2][63 - t];
    together.consumer_release();

    alone.producer_acquire();
    if (stage % 2) {
      cuda::memcpy_async(&by_thread[t], &in[t], cuda::aligned_size_t<4>(4), alone);
    } else {
      cuda::memcpy_async(cooperative_groups::this_thread(), &by_thread[t], &in[t], 4, alone);
    }
    alone.producer_commit();
    cuda::pipeline_consumer_wait_prior<0>(alone);
    __pipeline_memcpy_async(by_c[t], &in[t & ~1], 8, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    block.sync();
    sum += 10 * by_thread[t ^ 33] + 100 * by_c[t ^ 32][0] + by_c[t][1];
    block.sync();
    alone.consumer_release();
  }
  out[t] = sum;
}

#define SPECIAL(name)                                   \
  asm volatile("mov.u32 %0, %%" name ";" : "=r"(*out)); \
  out += 64;
// The value that a lane gets, or its complement if the lane it asked for is out of bounds.
#define SHUFFLED(mode)                                      \
  asm volatile("{ .reg .pred p; shfl.sync." mode            \
               ".b32 %0|p, %1, %2, %3, 0xffffffff;\n"       \
               "@!p not.b32 %0, %0; }"                      \
               : "=r"(*out)                                 \
               : "r"(threadIdx.x), "r"(step), "r"(bounds)); \
  out += 64;

__global__ void ptx_lanes(unsigned* out, int step, int bounds) {
  out += threadIdx.x;
  SPECIAL("laneid") SPECIAL("tid.x") SPECIAL("ntid.x") SPECIAL("ctaid.y") SPECIAL("nctaid.z");
  SPECIAL("lanemask_eq") SPECIAL("lanemask_lt") SPECIAL("lanemask_le");
  SPECIAL("lanemask_gt") SPECIAL("lanemask_ge");
  SHUFFLED("up") SHUFFLED("down") SHUFFLED("bfly") SHUFFLED("idx");
}

// The first warp swaps pairs, and then tells the second, which reads their first bytes.
__global__ void ptx_memory(const int2* in, int2* swapped, unsigned* flags, int* out) {
  int t = threadIdx.x % 32;
  unsigned long long times[2];
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[0]));
  asm volatile("st.volatile.global.u32 [%0], 0; bar.sync 1;" ::"l"(flags + threadIdx.x) : "memory");
  if (threadIdx.x < 32) {
    int2 pair;
    asm("ld.global.nc.L1::no_allocate.L2::128B.v2.s32 {%0, %1}, [%2 + %3 * 8];"
        : "=r"(pair.x), "=r"(pair.y)
        : "l"(in + t + 1), "n"(-1));
    float kept = __int_as_float(pair.x);
    asm volatile("" : "+f"(kept)::"memory");
    pair.x = __float_as_int(kept);
    asm volatile(R"(st.global.cs.v2.s32 [%0], {%2, %1};
                    st.release.cta.u32 [%3], 1;)"
                 :
                 : "l"(swapped + t), "r"(pair.x), "r"(pair.y), "l"(flags + t)
                 : "memory");
  }
  __syncwarp();
  if (threadIdx.x >= 32) {
    for (unsigned flag = 0; !flag;)
      asm volatile("ld.acquire.cta.u32 %0, [%1];" : "=r"(flag) : "l"(flags + t) : "memory");
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(times[1]));
    int total = times[1] < times[0] ? -1000 : 0;
    asm volatile("{ .reg .s32 t; ld.s8 t, [%1+4]; add.s32 %0, %0, t; }"
                 : "+r"(total)
                 : "l"(swapped + t)
                 : "memory");
    out[t] = total;
  }
}
