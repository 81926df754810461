// Cloud-in-cell deposition of charged particles on a periodic square grid.

__global__ void push(double2* position, const double2* velocity, long long count, double dt,
                     double width) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i >= count) return;
  double x = position[i].x + dt * velocity[i].x;
  double y = position[i].y + dt * velocity[i].y;
  position[i] = make_double2(x - width * floor(x / width), y - width * floor(y / width));
}

// Each particle shares its charge among the four nodes round it, so many threads meet at a node.
__global__ void deposit(unigpu::View<double, 2> grid, const double2* position, const double* charge,
                        long long count) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i >= count) return;
  long long row = position[i].x, column = position[i].y;
  double down = position[i].x - row, right = position[i].y - column;
  for (int a = 0; a < 2; ++a) {
    for (int b = 0; b < 2; ++b) {
      double share = (a ? down : 1 - down) * (b ? right : 1 - right);
      double& node = grid((row + a) % grid.shape(0), (column + b) % grid.shape(1));
      sum_float64::apply<false>(node, share * charge[i]);
    }
  }
}
