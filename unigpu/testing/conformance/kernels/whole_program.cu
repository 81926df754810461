// A program as it would be given to nvcc. Only its kernels and variables are compiled.
#include <cuda_runtime.h>
#include <sys/time.h>
#include <thrust/device_vector.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

using namespace std;
using namespace std::chrono;

#define CHECK(call)                                        \
  do {                                                     \
    cudaError_t status = (call);                           \
    if (status != cudaSuccess) throw runtime_error(#call); \
  } while (0)
#define BOTH __host__ __device__
#define KERNEL(name) __global__ void name
#define TILE 4

static const string title = "smoothing";
vector<float> samples(100);
int n = printf("host code ran\n");
constexpr int kRadius = 1;
enum Edge { kClamp, kZero };

__constant__ float weights[2 * kRadius + 1] = {1, 2, 1};

template <class T>
struct Bits;
template <>
struct Bits<uint64_t> {
  static constexpr int code = 1;
};
template <>
struct Bits<unsigned long long> {
  static constexpr int code = 2;
};

class Row {
 public:
  explicit Row(const vector<float>& values);
  string describe() const { return title + to_string(length); }
  void release() { CHECK(cudaFree(data)); }
  BOTH void print(ostream& out) const { out << length; }
  __device__ float at(int i) const;
  static vector<Row*> all;

  float* data;
  int length;
};

Row::Row(const vector<float>& values) : length(values.size()) { CHECK(cudaMalloc(&data, 4)); }
__device__ float Row::at(int i) const { return i < 0 || i >= length ? 0 : data[i]; }

struct Timer {
  steady_clock::time_point start = steady_clock::now();
  ~Timer() { cout << title << endl; }
} timer;

BOTH inline float scaled(float x) { return x / 4; }
inline double scaled(const vector<double>& x) { return x[0]; }

KERNEL(smooth)(float* out, Row row, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float timer = 0;
#pragma unroll TILE
  for (int k = -kRadius; k <= kRadius; ++k) timer += weights[k + kRadius] * row.at(i + k);
  if (i < n) out[i] = scaled(timer) + kClamp;
}

template <class T, int kCount>
__global__ void describe(int* out) {
  *out = Bits<T>::code * 100 + kCount + int(M_PI);
}

template <class T>
void launch(int* out) {
  describe<T, TILE><<<1, 1>>>(out);
}

int main(int argc, char** argv) try {
  Row row(samples);
  thrust::device_vector<float> out(n);
  smooth<<<(n + 31) / 32, 32>>>(out.data().get(), row, n);
  CHECK(cudaDeviceSynchronize());
} catch (const exception& error) {
  cerr << error.what();
}
