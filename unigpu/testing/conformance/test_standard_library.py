"""std, cuda::std and Thrust's small types in a kernel."""

import numpy as np

from unigpu.testing.conformance.support import Guarded, module_of, pattern

ROW = np.dtype([("elements", np.int32, 7)])
# Not in the folder of kernels, which is compiled for many GPUs: NVIDIA's Thrust takes seconds.
THRUST = """
#include <utility>
#include <cuda_fp16.h>
#include <cuda/std/limits>
#include <limits>
#include <thrust/extrema.h>
#include <thrust/functional.h>
#include <thrust/pair.h>
#include <thrust/swap.h>
#include <thrust/tuple.h>

struct Fixed { int bits; };
namespace std {
template <> class numeric_limits<Fixed> { public: static constexpr int digits = 5; };
}

__global__ void k(float* p) {
    thrust::swap(p[0], p[1]);
    const auto [a, b] = thrust::make_pair(thrust::maximum<float>()(p[0], p[2]), p[1]);
    const auto [c, d] = std::make_pair(a, thrust::square<float>()(b));
    thrust::tie(p[2], p[3]) = thrust::make_tuple(c, d);
    p[4] = thrust::max(std::numeric_limits<Fixed>::digits, int(b));
    p[5] = thrust::minus<>()(b, thrust::get<0>(thrust::tuple<float>(a)));
    p[6] = cuda::std::numeric_limits<__half>::lowest();
    p[7] = cuda::std::numeric_limits<const __half>::epsilon();
}"""


def test_a_kernel_uses_the_standard_library(unigpu_device):
    rows, weights = pattern((40, 7), np.int32), pattern(7, np.int32, seed=1)
    out = Guarded(unigpu_device, np.zeros((40, 9), np.float32))
    kernel = module_of(unigpu_device, "standard_library.cu")["summarise"]
    data = unigpu_device.asarray(rows.view(ROW))
    kernel(data, weights.view(ROW)[0], out.array, grid=1, block=40)

    weighted, ordered = rows @ weights, np.sort(rows)
    largest = ordered[:, -1]
    columns = np.broadcast_arrays(
        weighted,
        ordered[:, 3].min(),
        ordered[:, 3].max(),
        ordered[:, 0],
        largest,
        [int(x).bit_count() for x in weighted],
        [int(x).bit_length() for x in largest],
        np.gcd(largest, ordered[:, -2]) / 2,
        np.minimum(largest, 90),
    )
    np.testing.assert_array_equal(out.read().T, columns)


def test_a_kernel_uses_thrust_and_cuda_std(unigpu_device):
    out = unigpu_device.asarray(np.float32([3, 8, np.nan, 0, 0, 0, 0, 0]))
    unigpu_device.compile(THRUST)["k"](out, grid=1, block=1)
    half = np.finfo(np.float16)
    assert out.to_numpy().tolist() == [8, 3, 8, 9, 5, -5, half.min, half.eps]
