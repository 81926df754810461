// The standard library as kernels use it.
#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <new>
#include <numeric>
#include <tuple>

constexpr int kCeiling = 90;

struct Halve {
  __device__ float operator()(int x) const { return x / 2.0f; }
};
static_assert(std::is_same_v<std::invoke_result_t<Halve, short>, float>);
static_assert(std::is_trivially_copyable_v<std::pair<int, std::tuple<float, std::array<char, 3>>>>);

// Each thread takes a row of 7 numbers, and writes 9.
__global__ void summarise(const std::array<int, 7>* rows, std::array<int, 7> weights, float* out) {
  __shared__ std::array<int, 64> medians;
  std::array<int, 7> row = rows[threadIdx.x];
  int weighted = std::inner_product(row.begin(), row.end(), weights.begin(), 0);
  std::sort(row.begin(), row.end(), [](int a, int b) { return a > b; });
  medians[threadIdx.x] = row[3];
  __syncthreads();

  const auto [least, most] = std::minmax_element(medians.begin(), medians.begin() + blockDim.x);
  int low, high;
  std::tie(low, std::ignore, high) = std::make_tuple(*least, 0, *most);
  std::pair ends(row.front(), row.back());
  std::swap(ends.first, ends.second);
  int* bits = new (std::nothrow) int(std::popcount(unsigned(weighted)));
  std::array<float, 9> results = {float(weighted),
                                  float(low),
                                  float(high),
                                  float(ends.first),
                                  float(std::get<1>(ends)),
                                  float(*bits),
                                  float(std::bit_width(unsigned(row[0]))),
                                  std::invoke(Halve(), std::gcd(row[0], row[1])),
                                  float(std::min(row[0], kCeiling))};
  std::copy(results.begin(), results.end(), out + 9 * threadIdx.x);
  delete bits;
}
