__device__ int counter = 5;
__constant__ float weights[4];
static __device__ unsigned file_local[2] = {7, 8};
__constant__ const double fixed[2] = {0.5, 1.5};

namespace physics {
struct Constants {
  double charge;
  int steps;
};
__constant__ Constants constants;
}  // namespace physics

__global__ void count() { counter += 1; }

__global__ void read_all(double* out) {
  const int i = threadIdx.x;
  out[i] = weights[i] + file_local[i % 2] + fixed[i % 2] +
           physics::constants.charge * physics::constants.steps;
}

template <class T>
__global__ void add_to_counter(T amount) {
  counter += amount;
}
