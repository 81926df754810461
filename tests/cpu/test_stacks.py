"""Waiting threads keep their locals, on stacks of their own or by taking turns on one."""

import pytest

SCRIPT = '''
import resource, numpy as np, unigpu
if {is_limited}:
    resource.setrlimit(resource.RLIMIT_AS, (1 << 46, 1 << 46))
dev = unigpu.device("cpu")
module = dev.compile("""
__device__ __noinline__ int descend(int depth) {{
    int kept[40];
    for (int& each : kept) each = depth + threadIdx.x;
    asm("" : : "r"(kept) : "memory");
    const int below = depth ? descend(depth - 1) : __syncthreads_count(1);
    return below + kept[depth % 40] + __shfl_xor_sync(1u << threadIdx.x % 32, 0, 0);
}}
__global__ void k(const int* depths, int* out, unsigned long long* places) {{
    const int depth = depths[threadIdx.x];
    places[threadIdx.x] = reinterpret_cast<unsigned long long>(__builtin_frame_address(0));
    if (depth >= 0) out[threadIdx.x] = descend(depth);
}}""")

def run(depths):
    out, places = dev.zeros(len(depths), np.int32), dev.zeros(len(depths), np.uint64)
    module["k"](dev.asarray(depths, np.int32), out, places, grid=1, block=len(depths))
    return out.to_numpy(), places.to_numpy()

try:
    run([0, 0, 10**6])
except unigpu.KernelError as error:
    print("stack overflow" in str(error))
rng = np.random.default_rng(0)
for threads in (2, 33, 1024, 100):
    depths = rng.integers(-20, 30, threads)
    depths[:2], depths[2:][-3:] = 1, -1  # The last ones never wait.
    out, places = run(depths)
    sums = (depths + 1) * (depths + 2 * np.arange(threads)) // 2 + (depths >= 0).sum()
    np.testing.assert_array_equal(out, np.where(depths >= 0, sums, 0))
print(places[0] == places[1])
'''


@pytest.mark.parametrize("is_limited", [False, True])
def test_threads_that_wait_at_any_depth_or_not_at_all(project, is_limited):
    output = project.script(SCRIPT.format(is_limited=is_limited))
    assert output.split() == ["True", str(is_limited)]
