"""RawKernel and RawModule, as CuPy has them."""

import io
import pickle

import cupy
import numpy as np
import pytest

CompileException = cupy.cuda.compiler.CompileException
DriverError = cupy.cuda.driver.CUDADriverError

SOURCE = r"""
#include <cupy/carray.cuh>
#include <cupy/complex.cuh>
#include <cupy/float16.cuh>

struct Point { double x; int n; };
__constant__ float weights[4];
__device__ int total = 7;

template <class T> __global__ void twice(T* x) { x[threadIdx.x] *= 2; }
__global__ void mangled(int* x) { *x = 1; }

extern "C" {
__global__ void axpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void geometry(int* out) {
    if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z) return;
    out[0] = gridDim.x; out[1] = gridDim.y; out[2] = gridDim.z;
    out[3] = blockDim.x; out[4] = blockDim.y; out[5] = blockDim.z;
}
__global__ void integers(long long* out, signed char a, unsigned short b, int c, unsigned d,
                         long long e, size_t f, bool g) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f >> 1; out[6] = g;
}
__global__ void reals(double* out, float16 a, float b, double c, complex<float> d,
                      complex<double> e, float2 f) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d.imag(); out[4] = e.imag(); out[5] = f.y;
}
__global__ void records(double* out, Point p, float3 v, const Point* q) {
    out[0] = p.x + p.n; out[1] = v.x + 10 * v.y + 100 * v.z; out[2] = q[1].x + q[1].n;
}
__global__ void first_or(float* out, const float* x) { *out = x ? *x : -1; }
__global__ void rows(CArray<float, 2> x, float* out) {
    ptrdiff_t index[] = {threadIdx.x, x.shape()[1] - 1};
    out[threadIdx.x] = x[index];
}
__global__ void reverse(int* x) {
    extern __shared__ int room[];
    room[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x];
}
__global__ void weigh(float* x) { x[threadIdx.x] *= weights[threadIdx.x]; atomicAdd(&total, 1); }
__global__ void add_both_ways(int* same) { total += 1; __threadfence(); atomicAdd(same, 10); }
}
"""
INSTANCES = ("twice<int>", "twice<complex<double>>")
MODULE = cupy.RawModule(code=SOURCE, name_expressions=INSTANCES)
ONE = (1,)


def run(name, *args, block=ONE, **options):
    MODULE.get_function(name)(ONE, block, args, **options)


def test_a_kernel_writes_only_what_it_is_given():
    x = np.arange(100, dtype=np.float32)
    y = cupy.full(102, 3, np.float32)
    MODULE.get_function("axpy")((4,), (32,), (np.float32(2), cupy.asarray(x), y[1:], 100))
    assert y.get().tolist() == [3, *(3 + 2 * x), 3]


@pytest.mark.parametrize(
    ("grid", "block", "seen"),
    [
        ((2, 3), (4,), [2, 3, 1, 4, 1, 1]),
        ((2, 3.5), (4, 1, np.ceil(1.5)), [2, 3, 1, 4, 1, 2]),
        ((2, 0, 0), (0, 3, 2), [2, 1, 1, 1, 3, 2]),
        ((np.int64(2), np.int32(1), 3), (np.uint8(5),), [2, 1, 3, 5, 1, 1]),
    ],
)
def test_lengths_that_are_left_out_or_zero_are_one(grid, block, seen):
    out = cupy.zeros(6, np.int32)
    MODULE.get_function("geometry")(grid=grid, block=block, args=[out])
    assert out.tolist() == seen


@pytest.mark.parametrize(
    ("grid", "block", "error"),
    [
        (1, ONE, TypeError),
        ((2.0,), ONE, TypeError),
        (ONE, [1], TypeError),
        (ONE, (2048,), DriverError),
    ],
)
def test_a_bad_geometry_is_refused(grid, block, error):
    with pytest.raises(error):
        MODULE.get_function("geometry")(grid, block, (cupy.zeros(6, np.int32),))


def test_a_python_int_does_for_any_integer():
    out = cupy.zeros(7, np.int64)
    run("integers", out, -5, 65535, -(2**31), -1, -(2**40), 2**63 + 2, True)
    assert out.tolist() == [-5, 65535, -(2**31), 2**32 - 1, -(2**40), 2**62 + 1, 1]


def test_numbers_go_by_value():
    out = cupy.zeros(6)
    halves = np.float16(0.5), np.array([1.5], np.float32), 2.5
    run("reals", out, *halves, np.complex64(3j), 1 + 4j, np.complex64(1 + 5j))
    assert out.tolist() == [0.5, 1.5, 2.5, 3, 4, 5]


def test_structs_go_by_value_and_by_pointer():
    point = np.dtype([("x", "f8"), ("n", "i4")], align=True)
    points = np.array([(1.5, 2), (4.25, 8)], point)
    vector = np.array([1, 2, 3], np.float32).view([(axis, "f4") for axis in "xyz"])
    out = cupy.zeros(3)
    run("records", out, points[:1], vector, cupy.asarray(points.view(np.uint8)).data)
    assert out.tolist() == [3.5, 321, 12.25]


@pytest.mark.parametrize(
    ("pointer", "expected"),
    [
        (lambda x: 0, -1),
        (lambda x: None, -1),
        (lambda x: x[2:], 5),
        (lambda x: x.data + 4, 4),
        (lambda x: x.data.ptr + 12, 6),
        (lambda x: x.view(np.complex64)[1:], 5),
    ],
)
def test_what_does_for_a_pointer(pointer, expected):
    x, out = cupy.arange(3, 7, dtype=np.float32), cupy.zeros(1, np.float32)
    run("first_or", out, pointer(x))
    assert out.item() == expected


@pytest.mark.parametrize("value", [np.zeros(2, np.float32), [1.0], "x"])
def test_host_data_is_no_argument(value):
    with pytest.raises(TypeError):
        run("first_or", cupy.zeros(1, np.float32), value)


def test_a_carray_parameter_sees_strides():
    x, out = cupy.arange(24, dtype=np.float32).reshape(4, 6).T[::2], cupy.zeros(3, np.float32)
    run("rows", x, out, block=(3,))
    assert out.tolist() == [18, 20, 22]


def test_dynamic_shared_memory_beyond_the_default_must_be_asked_for():
    kernel, x = MODULE.get_function("reverse"), cupy.arange(70, dtype=np.int32)
    before = kernel.max_dynamic_shared_size_bytes
    kernel(ONE, (70,), (x,), shared_mem=280)
    assert x.tolist() == list(range(70))[::-1]
    with pytest.raises(DriverError):
        kernel(ONE, (70,), (x,), shared_mem=before + 1024)
    kernel.max_dynamic_shared_size_bytes = before + 1024
    kernel(ONE, (70,), (x,), shared_mem=before + 1024)
    kernel.max_dynamic_shared_size_bytes = before
    assert x.tolist() == list(range(70))
    with pytest.raises(DriverError):
        kernel.max_dynamic_shared_size_bytes = 1 << 30


def test_attributes():
    kernel = MODULE.get_function("axpy")
    assert len(kernel.attributes) == 10
    assert kernel.attributes["max_threads_per_block"] == kernel.max_threads_per_block >= 256
    assert kernel.shared_size_bytes == 0
    assert kernel.num_regs > 0


def test_a_launch_goes_on_the_current_stream_or_a_given_one():
    x, stream = cupy.arange(4, dtype=np.int32), cupy.cuda.Stream()
    with stream:
        run("twice<int>", x, block=(4,))
    run("twice<int>", x, block=(4,), stream=stream)
    stream.synchronize()
    assert x.tolist() == [0, 4, 8, 12]


def test_name_expressions_give_instances():
    z = cupy.array([1 + 2j, 3j])
    run("twice<complex<double>>", z, block=(2,))
    assert z.tolist() == [2 + 4j, 6j]


@pytest.mark.parametrize("name", ["absent", "mangled", "twice<float>"])
def test_only_c_names_and_name_expressions_are_found(name):
    with pytest.raises(DriverError, match=r"NOT_FOUND|NotFound"):
        MODULE.get_function(name)


@pytest.fixture
def variables():
    weights = cupy.ndarray(4, np.float32, MODULE.get_global("weights"))
    return weights, cupy.ndarray((), np.int32, MODULE.get_global("total"))


def test_variables_are_written_and_read_through_arrays(variables):
    weights, total = variables
    x, before = cupy.ones(4, np.float32), int(total)
    for _ in range(2):
        weights[...] = cupy.arange(4) + int(total) - before
        run("weigh", x, block=(4,))
    assert x.tolist() == [0, 5, 12, 21]
    run("add_both_ways", total)
    assert int(total) == before + 19
    with pytest.raises(DriverError):
        MODULE.get_global("absent")


def test_kernels_and_modules_pickle():
    x = cupy.arange(3, dtype=np.int32)
    kernel = pickle.loads(pickle.dumps(MODULE.get_function("twice<int>")))
    kernel(ONE, (3,), (x,))
    pickle.loads(pickle.dumps(MODULE)).get_function("twice<int>")(ONE, (3,), (x,))
    assert x.tolist() == [0, 4, 8]


def test_options_reach_the_compiler_and_helpers_need_no_mark(tmp_path):
    (tmp_path / "offset.h").write_text("int offset() { return 5; }")
    code = """
    #include "offset.h"
    extern "C" __global__ void fill(int* x) { int unused; *x = VALUE + offset(); }"""
    options = ("-DVALUE=30", f"-I{tmp_path}", "--std=c++14", "--maxrregcount=32")
    kernel, x, log = cupy.RawKernel(code, "fill", options), cupy.zeros(1, np.int32), io.StringIO()
    kernel.compile(log_stream=log)
    kernel(ONE, ONE, (x,))
    assert x.item() == 35
    assert "unused" in log.getvalue()
    assert (kernel.code, kernel.name, kernel.options) == (code, "fill", options)


def test_cucomplex_is_translated():
    code = """
    #include <cuComplex.h>
    extern "C" __global__ void square(cuFloatComplex* z) { *z = cuConjf(cuCmulf(*z, *z)); }"""
    z = cupy.array([1 + 2j], np.complex64)
    cupy.RawKernel(code, "square", translate_cucomplex=True)(ONE, ONE, (z,))
    assert z.item() == -3 - 4j


def test_an_error_in_the_source_is_raised_at_the_first_use():
    kernel = cupy.RawKernel('extern "C" __global__ void k() { undeclared_name; }', "k")
    with pytest.raises(CompileException, match="undeclared_name") as caught:
        kernel(ONE, ONE, ())
    assert str(pickle.loads(pickle.dumps(caught.value))) == caught.value.get_message()


def test_a_missing_file_is_raised_at_the_first_use(tmp_path):
    module = cupy.RawModule(path=str(tmp_path / "absent.cubin"))
    with pytest.raises(DriverError, match=r"FILE_NOT_FOUND|FileNotFound"):
        module.get_function("k")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, TypeError),
        ({"code": "", "path": "a.cubin"}, TypeError),
        ({"code": "", "options": ["-DA"]}, TypeError),
        ({"path": "a.cubin", "name_expressions": ["k"]}, ValueError),
        ({"code": "", "backend": "nvcc", "name_expressions": ["k"]}, ValueError),
    ],
)
def test_a_module_refuses_bad_arguments(arguments, error):
    with pytest.raises(error):
        cupy.RawModule(**arguments)
