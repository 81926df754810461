"""Files and options as other projects have them: with host code, and in either vendor's words."""

import ctypes
import warnings

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, Guarded, pattern

ROW = np.dtype([("data", np.uint64), ("length", np.int32)], align=True)


def result_of(device, source, *arguments, dtype=np.int32, **options):
    out = device.zeros(1, dtype)
    device.compile(source, **options)["k"](out, *arguments, grid=1, block=1)
    return out.item()


def test_a_whole_program_gives_its_kernels_and_variables(unigpu_device, capfd):
    instances = ["describe<uint64_t, TILE>", "describe<unsigned long long, 5>"]
    module = unigpu_device.compile(KERNELS / "whole_program.cu", kernels=instances)
    x = pattern(50, np.float32)
    data, out = unigpu_device.asarray(x), Guarded(unigpu_device, np.zeros_like(x))
    module.variable("weights", np.float32)[2] = 3
    module["smooth"](out.array, np.array((data.ptr, x.size), ROW), x.size, grid=2, block=32)
    np.testing.assert_allclose(out.read(), np.convolve(x, [3, 2, 1], "same") / 4, rtol=1e-6)

    codes = unigpu_device.zeros(2, np.int32)
    for number, name in enumerate(instances):
        module[name](codes[number:], grid=1, block=1)
    assert codes.to_numpy().tolist() == [107, 208]
    assert "host code ran" not in capfd.readouterr().out


def test_host_code_that_would_compile_is_not_run(unigpu_device, capfd):
    source = """
        int greeted = printf("host code ran");
        __global__ void k(int* out) { *out = 1; }
        int main() { return greeted; }"""
    assert result_of(unigpu_device, source) == 1
    assert "host code ran" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("declarations", "expression", "expected"),
    [
        ("typedef unsigned long uint64_t; typedef long int64_t;", "uint64_t(1) << 40 >> 38", 4),
        ("typedef char int8_t;", "sizeof(int8_t)", 1),
        ("typedef unsigned long long uint;", "sizeof(uint)", 8),
        ("#include <stdlib.h>\nstruct ulong { int a, b, c; };", "sizeof(ulong)", 12),
        ("#include <stdlib.h>", "sizeof(ulong)", 8),
        (
            "#include <hip/hip_runtime.h>\n__device__ unsigned __lane_id() { return 77; }",
            "__lane_id()",
            77,
        ),
        ("#include <hip/hip_fp16.h>", "__low2float(__half2(3)) + __high2float(half2(0))", 3),
        ("#include <new>\nstruct S { int a = 6; }; __device__ int room;", "(new (&room) S)->a", 6),
        ("#include <type_traits>", "alignof(std::aligned_storage<3, 32>::type)", 32),
        ("#include <type_traits>", "sizeof(std::common_type_t<char, short, double>)", 8),
        (
            "#define LARGER(a, b) ({ __typeof__(a) x = (a); typeof(b) y = (b); x > y ? x : y; })",
            "LARGER(LARGER(out[0], 3), 2) + ({ int n = 0; for (int i : {1, 9}) { n += i; } n; })",
            13,
        ),
        (
            "__device__ __forceinline__ int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }",
            "f(*out + 6)",
            8,
        ),
        ("#include <unistd.h>\n#ifndef __linux__\n#error\n#endif", "1", 1),
        ("__const__ int n = 4;", "n", 4),
        (
            "#include <algorithm>\nusing namespace std; const int count = 3;",
            "max(count, 1)",
            3,
        ),
        (
            "#include <utility>\nnamespace std { template <class T> struct pair { T a, b; }; }",
            "sizeof(std::pair<short>)",
            4,
        ),
        ("", "int(M_PI * 100) + (INT_MAX > 0)", 315),
        ("HIP_DYNAMIC_SHARED(int, unused)", "hipThreadIdx_x + 2", 2),
        ("#include <stdio.h>\nstruct Log { FILE* file; ssize_t size; };", "sizeof(Log)", 16),
    ],
)
def test_what_a_vendors_own_compiler_accepts(unigpu_device, declarations, expression, expected):
    source = f"{declarations}\n__global__ void k(int* out) {{ *out = {expression}; }}"
    assert result_of(unigpu_device, source) == expected


def test_a_hip_file_may_define_what_only_cuda_has(unigpu_device):
    source = """
        #include <hip/hip_bf16.h>
        __device__ __hip_bfloat162 make_bfloat162(__hip_bfloat16 a, __hip_bfloat16 b) {
            __hip_bfloat162 swapped;
            swapped.x = b, swapped.y = a;
            return swapped;
        }
        __global__ void k(int* out) { *out = __low2float(make_bfloat162(1.0f, 2.0f)); }"""
    assert result_of(unigpu_device, source) == 2


def test_an_instance_of_a_variable_template_can_be_written(unigpu_device):
    source = """
        template <class T> __constant__ T taps[3];
        template <class T> __global__ void k(T* out) { out[threadIdx.x] = taps<T>[threadIdx.x]; }"""
    module = unigpu_device.compile(source, kernels=["k<double>", "k<int>"])
    module.variable("taps< double >", np.float64).copy_from(np.arange(3.0))
    out = unigpu_device.zeros(3, np.float64)
    module["k<double>"](out, grid=1, block=3)
    assert out.to_numpy().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="int32"):
        module.variable("taps<int>", np.float32)


@pytest.mark.parametrize("options", [["--fmad=false"], ["-fmad", "false"], ["-ffp-contract=off"]])
def test_fusing_is_switched_off_in_either_spelling(unigpu_device, options):
    source = """
        __global__ void k(float2* out, const float2* a, const float2* b, int n) {
            for (int i = 0; i < n; ++i)
                out[i] = {a[i].x * b[i].x - a[i].y * b[i].y, a[i].x * b[i].y + a[i].y * b[i].x};
        }"""
    a, b = np.random.default_rng(0).normal(size=(2, 100, 2)).astype(np.float32)
    out = unigpu_device.zeros(a.shape, np.float32)
    kernel = unigpu_device.compile(source, options=options)["k"]
    kernel(out, unigpu_device.asarray(a), unigpu_device.asarray(b), 100, grid=1, block=1)
    (ax, ay), (bx, by) = a.T, b.T
    np.testing.assert_array_equal(out.to_numpy().T, [ax * bx - ay * by, ax * by + ay * bx])


def test_exact_division_wins_over_fast_maths(unigpu_device):
    source = """
        __global__ void k(float* x, float divisor) {
            for (int i = 0; i < 100; ++i) x[i] = sqrtf(x[i] / divisor);
        }"""
    options = ["--use_fast_math", "--prec-div=true", "--prec-sqrt=true", "--ftz=false"]
    x = np.random.default_rng(1).random(100, np.float32)
    x[0] = 1e-40
    data = unigpu_device.asarray(x)
    unigpu_device.compile(source, options=options)["k"](data, 3, grid=1, block=1)
    np.testing.assert_array_equal(data.to_numpy(), np.sqrt(x / np.float32(3)))


@pytest.mark.parametrize(
    "options",
    [
        ["-O0", "-g"],
        ["-G"],
        ["-O3", "-Xptxas", "-O2", "--maxrregcount=32", "--expt-relaxed-constexpr", "-restrict"],
        ["-Wall", "-Wno-unused-result", "-munsafe-fp-atomics", "-Xcompiler -fPIC", "-flto", "-w"],
        ["-diag-suppress", "186", "-mllvm", "-amdgpu-early-inline-all=true", "-funroll-loops"],
    ],
    ids=" ".join,
)
def test_options_for_speed_and_debugging_change_no_result(unigpu_device, options):
    source = """
        __global__ void k(int* out) {
            __shared__ int slots[32];
            slots[threadIdx.x] = threadIdx.x;
            __syncthreads();
            atomicAdd(out, __shfl_xor(slots[31 - threadIdx.x], 1));
        }"""
    out = unigpu_device.zeros(1, np.int32)
    unigpu_device.compile(source, options=options)["k"](out, grid=1, block=32)
    assert out.item() == sum(range(32))


STRUCTS = """
    struct Inner { short tag; double weights[2]; };
    template <class T> struct Base { T* data; };
    typedef struct { int a; float2 b; double d; } Padded;
    struct Mixed : Base<float> { Inner inner[2]; union { int whole; float real; }; int flags : 3; };
    __constant__ Padded settings;
    __global__ void by_value(float* out, Padded p) { *out = p.b.x + settings.b.y; }
    __global__ void by_pointer(float* out, const Mixed* m) { *out = m->inner[1].weights[1]; }
"""
INNER = np.dtype([("tag", "i2"), ("weights", "f8", 2)], align=True)


def padded(*fields):
    names, formats, offsets = zip(*fields, strict=True)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": 24})


@pytest.fixture(scope="module")
def structs(unigpu_device):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return unigpu_device.compile(STRUCTS)


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype([("a", "i4"), ("b", "f4", 2), ("d", "f8")], align=True),
        np.dtype([("a", "i4"), ("x", "f4"), ("y", "f4"), ("d", "f8")], align=True),
        padded(("a", "f4", 0), ("b", "c8", 8), ("d", "f8", 16)),
        padded(("a", "i4", 0), ("b", "f8", 8), ("d", "f8", 16)),
        padded(("a", "i4", 0), ("b", "c8", 8), ("d", "i8", 16)),
    ],
)
def test_a_struct_whose_fields_would_be_misread_is_refused(unigpu_device, structs, dtype):
    out = unigpu_device.zeros(1, np.float32)
    with pytest.raises(TypeError, match=r"would misread the field .* Padded has"):
        structs["by_value"](out, np.zeros((), dtype), grid=1, block=1)
    with pytest.raises(TypeError, match="would misread"):
        structs.variable("settings", dtype)


@pytest.mark.parametrize(
    "dtype",
    [
        padded(("a", "u4", 0), ("b", "c8", 8), ("d", "f8", 16)),
        padded(("a", "i4", 0), ("pad", "f4", 4), ("b", "2f4", 8), ("d", "f8", 16)),
        padded(("a", "i8", 0), ("b", "2f4", 8)),
        padded(("bytes", "24u1", 0)),
        padded(("opaque", "V24", 0)),
    ],
)
def test_a_struct_may_be_spelled_in_other_ways(unigpu_device, structs, dtype):
    value = np.array([0, 0, 5, 0, 0, 0], np.float32).view(dtype)
    out = unigpu_device.zeros(1, np.float32)
    structs["by_value"](out, value, grid=1, block=1)
    assert out.item() == 5


def test_fields_are_checked_in_bases_inner_structs_and_ctypes(unigpu_device, structs):
    def launch(data="u8", inner=INNER, member="f4"):
        fields = [("data", data), ("inner", inner, 2), ("member", member), ("flags", "i4")]
        values = np.zeros(1, np.dtype(fields, align=True))
        values["inner"]["weights"] = 7
        structs["by_pointer"](out, unigpu_device.asarray(values), grid=1, block=1)

    out = unigpu_device.zeros(1, np.float32)
    launch()
    launch(data="i8", member="i4")
    assert out.item() == 7
    with pytest.raises(TypeError, match="field 'data'"):
        launch(data="f8")
    with pytest.raises(TypeError, match=r"field 'inner\.weights'"):
        launch(inner=np.dtype([("tag", "i2"), ("weights", "f4", 5)], align=True))

    class Shifted(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_float * 2), ("d", ctypes.c_double))

    with pytest.raises(TypeError, match="field 'b'"):
        structs["by_value"](out, Shifted(), grid=1, block=1)


def test_a_saved_binary_remembers_its_fields(unigpu_device, tmp_path):
    unigpu.compile(STRUCTS, target=unigpu_device.target).save(tmp_path / "saved")
    with pytest.raises(TypeError, match="would misread"):
        unigpu_device.load(tmp_path / "saved").variable("settings", padded(("a", "f4", 0)))
