// Kernels with one bug each. A comment with the kernel's name marks the line to be reported.
// clang-format off

__global__ void read_at(const int* in, int* out, int offset) {
  out[threadIdx.x] = in[int(threadIdx.x) + offset];  // read_at
}

__global__ void write_at(int* out, int offset) {
  out[int(threadIdx.x) + offset] = 1;  // write_at
}

__global__ void wrapped_index(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x - 1];  // wrapped_index
}

__global__ void atomic_at(int* out, int offset) {
  atomicAdd(out + threadIdx.x + offset, 1);  // atomic_at
}

struct Triple {
  int a, b, c;
};

__global__ void struct_copy(const Triple* in, Triple* out) {
  out[0] = in[threadIdx.x];  // struct_copy
}

__global__ void byte_copy(const int* in, int* out, int nbytes) {
  memcpy(out, in, nbytes);  // byte_copy
}

__global__ void static_shared(int* out, int write_offset, int read_offset) {
  __shared__ int before[32], tile[32], after[32];
  const int lane = threadIdx.x;
  before[lane] = after[lane] = lane;
  tile[lane + write_offset] = lane;  // static_shared write
  __syncthreads();
  out[lane] = before[lane] + after[lane] + tile[lane + read_offset];  // static_shared read
}

__global__ void dynamic_shared(int* out, int offset) {
  extern __shared__ int dynamic[];
  dynamic[int(threadIdx.x) + offset] = 1;  // dynamic_shared
  __syncthreads();
  out[threadIdx.x] = dynamic[0];
}

__global__ void local_array(int* out, int index) {
  int local[4] = {1, 2, 3, 4};
  out[threadIdx.x] = local[index];  // local_array
}

__device__ int table[8];

__global__ void module_variable(int* out, int index) {
  out[0] = table[index];  // module_variable
}

__global__ void misaligned_vector(const float* in, float* out) {
  const float4 v = *reinterpret_cast<const float4*>(in + 2);  // misaligned_vector
  out[0] = v.x + v.y + v.z + v.w;
}

__global__ void misaligned_word(int* out) {
  *reinterpret_cast<int*>(reinterpret_cast<char*>(out) + 1) = 1;  // misaligned_word
}

__global__ void unwritten_shared(int* out) {
  __shared__ int tile[32];
  if (threadIdx.x < 16 || blockIdx.x == 0) tile[threadIdx.x] = 1;
  __syncthreads();
  out[blockIdx.x * 32 + threadIdx.x] = tile[threadIdx.x];  // unwritten_shared
}

__global__ void shared_race(int* out, int step) {
  __shared__ int tile[64];
  tile[threadIdx.x] = 0;
  __syncthreads();
  tile[threadIdx.x] = 1; out[threadIdx.x] = tile[(threadIdx.x + step) % 64];  // shared_race
}

__global__ void warp_barrier_only(int* out) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  __syncwarp();
  if (threadIdx.x >= 32) out[threadIdx.x] = tile[threadIdx.x - 32];  // warp_barrier_only
}

__global__ void lost_update(int* out) {
  if (threadIdx.x == 0) out[0] += 1;  // lost_update
}

__global__ void lost_update_in_block(int* out) {
  out[0] += 1;  // lost_update_in_block
}

__global__ void read_beside_atomic(int* out) {
  if (blockIdx.x == 0) atomicAdd(out, 1);
  if (blockIdx.x == 1) out[1] = out[0];  // read_beside_atomic
}

// data[0] is handed from block 0 to block 1 through data[1]. `fault` picks what is left out.
__global__ void hand_off(int* data, int fault) {
  if (blockIdx.x == 0) {
    if (fault != 3) data[0] = 7;
    if (fault != 1) __threadfence();
    atomicExch(data + 1, 1);
    if (fault == 3) data[0] = 7;
  } else {
    while (fault != 2 && atomicAdd(data + 1, 0) == 0) {
    }
    data[2] = data[0];  // hand_off
  }
}

__global__ void skipped_barrier(int* out) {
  if (threadIdx.x < 16) __syncthreads();  // skipped_barrier
  out[threadIdx.x] = 1;
}

__global__ void two_barriers(int* out) {
  if (threadIdx.x < 16) {
    __syncthreads();  // two_barriers
  } else {
    __syncthreads();
  }
  out[threadIdx.x] = 1;
}

__global__ void mask_without_caller(int* out) {
  out[threadIdx.x] = __shfl_sync(0xffff, 1, 0);  // mask_without_caller
}

__global__ void mask_with_exited_lane(int* out) {
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_sync(0xffffffff, 1, 0);  // mask_with_exited_lane
}

__global__ void mask_with_waiting_lane(int* out) {
  if (threadIdx.x < 16) __syncwarp();  // mask_with_waiting_lane
  __syncthreads();
}

__global__ void source_outside_mask(int* out) {
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_sync(0xffff, 1, 20);  // source_outside_mask
}

__global__ void use_after_free(int* out) {
  int* heap = static_cast<int*>(malloc(sizeof(int) * 4));
  atomicExch(heap, 1);
  free(heap);
  out[0] = atomicAdd(heap, 1);  // use_after_free
}

__global__ void two_values_in_shared(int* out) {
  __shared__ int winner;
  winner = threadIdx.x / 20;  // two_values_in_shared
  __syncthreads();
  out[threadIdx.x] = winner;
}

__global__ void two_values_in_global(int* out) {
  out[0] = threadIdx.x == 31;  // two_values_in_global
}

__global__ void lanes_up_to_mine(int* out) {
  out[threadIdx.x] = (1u << (threadIdx.x + 1)) - 1;  // lanes_up_to_mine
}

__global__ void misaligned_shared(int* out) {
  __shared__ int count;
  __shared__ int tile[16];
  count = 1;
  *reinterpret_cast<int4*>(tile) = *reinterpret_cast<int4*>(out);  // misaligned_shared
  out[0] = count + tile[1];
}
