// One explicit step of the heat equation. Both fields have one layer of halo or wall on every side.
__global__ void diffuse(unigpu::View<double, 3> next, unigpu::View<const double, 3> u,
                        double rate) {
  long long k = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  long long j = 1 + blockIdx.y * blockDim.y + threadIdx.y;
  long long i = 1 + blockIdx.z;
  if (j >= u.shape(1) - 1 || k >= u.shape(2) - 1) return;
  double neighbours = u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k) +
                      u(i, j, k - 1) + u(i, j, k + 1);
  next(i, j, k) = u(i, j, k) + rate * (neighbours - 6 * u(i, j, k));
}
