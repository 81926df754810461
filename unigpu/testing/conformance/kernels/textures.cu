// Reads a texture at each of `count` points, whose coordinates lie with x first.

template <class T>
__global__ void sample(cudaTextureObject_t texture, int rank, const float* points, T* out,
                       int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const float* at = points + i * rank;
  if (rank == 1) out[i] = tex1D<T>(texture, at[0]);
  if (rank == 2) out[i] = tex2D<T>(texture, at[0], at[1]);
  if (rank == 3) tex3D(out + i, texture, at[0], at[1], at[2]);
}

template <class T>
__global__ void fetch(cudaTextureObject_t texture, const int* indices, T* out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = tex1Dfetch<T>(texture, indices[i]);
}

__global__ void first_of_each(const cudaTextureObject_t* textures, float* out) {
  out[threadIdx.x] = tex1D<float>(textures[threadIdx.x], 0);
}
