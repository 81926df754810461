"""What the stand-in's kernels do where CuPy would garble an argument, or say less."""

import inspect
import re
import runpy
import warnings

import cupy
import numpy as np
import pytest

import unigpu
from unigpu._compiler import build

SOURCE = """
#include <cupy/complex.cuh>
struct Pair { int n; float x; };
__device__ const int primes[3] = {2, 3, 5};
#define KEEP(name, Type) \\
    extern "C" __global__ void name(void* out, Type value) { *(Type*)out = value; }
KEEP(keep_bool, bool)
KEEP(keep_int, int)
KEEP(keep_long, long long)
KEEP(keep_float, float)
KEEP(keep_double, double)
KEEP(keep_complex, complex<float>)
KEEP(keep_float3, float3)
KEEP(keep_pair, Pair)
KEEP(keep_floats, float*)
KEEP(keep_counts, unsigned*)
KEEP(keep_pairs, Pair*)
extern "C" __global__ void overrun(float* x) {
    x[threadIdx.x + 1] = primes[threadIdx.x % 3];  // raw
}
"""
MODULE = cupy.RawModule(code=SOURCE)
PAIR = np.dtype([("n", "i4"), ("x", "f4")])


def kept(kind, *values):
    out = cupy.zeros(16, np.uint8)
    MODULE.get_function(f"keep_{kind}")((1,), (1,), (out, *values))
    return out.get().tobytes()


@pytest.fixture
def use(monkeypatch):
    """Changes the default device."""

    def change(spec):
        dev = unigpu.device(spec)
        monkeypatch.setattr(unigpu, "device", lambda: dev)

    return change


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("int", True, np.int32(1)),
        ("int", np.uint8(200), np.int32(200)),
        ("int", 2**32 - 1, np.int32(-1)),
        ("long", np.int32(5), np.int64(5)),
        ("bool", 1, np.True_),
        ("float", 0, np.float32(0)),
        ("float", 0.0, np.float32(0)),
        ("complex", np.float32(2), np.complex64(2)),
        ("pair", np.array((1, 2), PAIR)[()], np.array((1, 2), PAIR)),
    ],
)
def test_a_number_that_reads_back_is_taken(kind, value, expected):
    assert kept(kind, value) == expected.tobytes().ljust(16, b"\0")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float", 0.5),
        ("float", 1),
        ("float", np.float16(1)),
        ("double", np.float32(1)),
        ("double", 1),
        ("int", 1.0),
        ("int", np.float32(1)),
        ("int", 2**32),
        ("long", np.int32(-1)),
        ("bool", 256),
        ("complex", 1j),
        ("complex", 1.0),
        ("float3", np.float32(1)),
        ("float3", np.ones(1, "i4, i4, i4")),
        ("pair", np.ones(1, "f4, i4")),
        ("pair", 1.5),
        ("floats", 1.5),
    ],
)
def test_a_number_that_would_be_garbled_is_refused(kind, value):
    with pytest.raises(TypeError, match=f"keep_{kind}: argument 2"):
        kept(kind, value)


@pytest.mark.parametrize("kind", ["float", "int", "long", "double", "complex"])
def test_an_array_is_no_number(kind):
    with pytest.raises(TypeError, match="passes the address"):
        kept(kind, cupy.array(1))


def test_missing_arguments_are_refused_and_extra_ones_ignored():
    with pytest.raises(TypeError, match="takes 2 argument"):
        kept("int")
    assert kept("int", 3, 4) == kept("int", 3)


SUSPECTS = [
    ("floats", lambda: cupy.zeros(4), "float64 array as float", True),
    ("pairs", lambda: cupy.zeros(4, "f4, i4"), "as Pair", True),
    ("floats", lambda: cupy.zeros(4, np.float32)[::2], "not C-contiguous", True),
    ("floats", lambda: cupy.zeros((2, 2), np.float32).T, "not C-contiguous", True),
    ("floats", lambda: cupy.zeros((2, 2), np.float32, order="F"), "not C-contiguous", False),
    ("floats", lambda: cupy.zeros(4, np.uint8), "uint8 array as float", False),
    ("counts", lambda: cupy.zeros(4, np.int32), "int32 array as unsigned", False),
]


@pytest.mark.parametrize("spec", ["cpu", "cpu+check"])
@pytest.mark.parametrize(("kind", "make", "words", "is_finding"), SUSPECTS)
def test_a_suspect_array_is_passed_with_a_warning(use, spec, kind, make, words, is_finding):
    use(spec)
    array = make()
    if is_finding and spec == "cpu+check":
        with pytest.raises(unigpu.CheckError, match=words):
            kept(kind, array)
        return
    with pytest.warns(unigpu.PortabilityWarning, match=words) as caught:
        assert int.from_bytes(kept(kind, array), "little") == array.data.ptr
    assert [warning.filename for warning in caught] == [__file__]


def test_the_advice_about_logical_warps_can_be_followed_in_cupy(use):
    use("cpu+warp64")
    source = 'extern "C" __global__ void k(int* p) { *p = __shfl_sync(0xffffffff, warpSize, 0); }'
    lanes = cupy.zeros(1, np.int32)
    with pytest.warns(unigpu.PortabilityWarning, match="logical warps.*64-bit masks") as caught:
        cupy.RawKernel(source, "k")((1,), (64,), (lanes,))
    assert lanes[0] == 32
    assert [warning.filename for warning in caught] == [__file__]
    assert "warp_size" not in str(caught[0].message)


def test_a_standard_too_old_for_cupys_complex_numbers_is_warned_of(use, tmp_path):
    use("cpu")
    (tmp_path / "common.cuh").write_text("#include <cupy/complex.cuh>\n")
    source, old = '#include "common.cuh"', ("-std=c++14", f"-I{tmp_path}")
    with pytest.warns(unigpu.PortabilityWarning, match=r"with -std=c\+\+14. Pass") as caught:
        cupy.RawModule(code=source, options=old).compile()
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        cupy.RawModule(code=source, options=("-std=c++17", old[1])).compile()
        cupy.RawModule(code=f"// {source}", options=("-std=c++11", old[1])).compile()
        cupy.RawModule(code=f"{source} // again", options=old).compile()


def test_a_rule_allows_a_suspect_array(use, monkeypatch):
    use("cpu+check")
    with pytest.raises(unigpu.CheckError) as caught:
        kept("floats", cupy.zeros(4))
    (finding,) = caught.value.findings
    assert finding[:3] == ("bounds", "keep_floats", __file__)
    monkeypatch.setenv("UNIGPU_CHECK_ALLOW", f"bounds@test_kernels.py:{finding.line}")
    array = cupy.zeros(4)
    assert int.from_bytes(kept("floats", array), "little") == array.data.ptr


def place_of(mark):
    lines = inspect.getsource(inspect.getmodule(place_of)).splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return rf"test_kernels\.py:{number}\b"


def test_a_finding_names_the_users_line(use):
    use("cpu+check")
    x = cupy.zeros(4, np.float32)
    MODULE.get_function("overrun")((1,), (4,), (x,))
    with pytest.raises(unigpu.CheckError, match=place_of("raw")):
        x.get()

    operation = """
        T here = x[i];
        y = here + x[i + 1];  // elementwise
    """
    y = cupy.ElementwiseKernel("raw T x", "T y", operation)(x, size=4)
    with pytest.raises(unigpu.CheckError, match=place_of("elementwise")):
        y.get()

    total = cupy.ReductionKernel("T x", "T y", " ".join("x*x"), "a + b", "y = a", "0", "total")
    y = total(cupy.empty(4, np.float32))
    with pytest.raises(unigpu.CheckError, match=r"<map_expr at line .*>:1.*uninitialised"):
        y.get()
    assert total(cupy.ones((3, 700), np.float32), axis=1).tolist() == [700] * 3


def test_a_finding_names_this_checkout_though_another_filled_the_cache(use, tmp_path, monkeypatch):
    use("cpu+check")
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        cupy.clear_memo()
        script = tmp_path / name / "maker.py"
        script.write_text(
            """k = RawKernel('extern "C" __global__ void k(int* x) { x[1] = 1; }', 'k')"""
        )
        x = cupy.zeros(1, np.int32)
        runpy.run_path(str(script), {"RawKernel": cupy.RawKernel})["k"]((1,), (1,), (x,))
        with pytest.raises(unigpu.CheckError) as caught:
            x.get()
        assert caught.value.findings[0].file == str(script)


def test_source_that_was_read_from_a_file_is_called_by_its_name(tmp_path):
    (tmp_path / "broken.cu").write_text("\n#error stop\n")
    script = tmp_path / "maker.py"
    script.write_text("RawModule(code=(folder / 'broken.cu').read_text()).compile()")
    with pytest.raises(cupy.cuda.compiler.CompileException, match=r"broken\.cu[:(]2"):
        runpy.run_path(script, {"RawModule": cupy.RawModule, "folder": tmp_path})


def test_a_compile_error_names_the_users_line():
    operation = """
        y = x;
        y += undeclared;  // broken
    """
    with pytest.raises(cupy.cuda.compiler.CompileException) as caught:
        cupy.ElementwiseKernel("T x", "T y", operation)(cupy.zeros(1))
    assert re.search(place_of("broken"), str(caught.value).replace("(", ":"))


@pytest.fixture
def primes(use):
    use("cpu")  # Other compilers need not export a constant.
    return cupy.ndarray(3, np.int32, MODULE.get_global("primes"))


def test_a_constant_is_read_and_cannot_be_changed(primes):
    assert primes.tolist() == [2, 3, 5]
    primes[0] = 7
    x = cupy.zeros(2, np.float32)
    MODULE.get_function("overrun")((1,), (1,), (x,))
    assert x.tolist() == [0, 2]


def test_a_path_is_code_for_this_device(tmp_path):
    path, x = tmp_path / "saved", cupy.zeros(1, np.int32)
    source = 'extern "C" __global__ void fill(int* x, int n) { *x = n; }'
    binary = unigpu.compile(source, target=unigpu.device().target)
    binary.save(path)
    cupy.RawModule(path=str(path)).get_function("fill")((1,), (1,), (x, 3))
    assert x.item() == 3

    path.with_suffix(".image").write_bytes(binary.image)  # It records only sizes.
    untyped = cupy.RawModule(path=str(path.with_suffix(".image"))).get_function("fill")
    untyped((1,), (1,), (x, -4))
    assert x.item() == -4
    with pytest.raises(TypeError, match="takes 4 bytes"):
        untyped((1,), (1,), (x, 0.5))

    path.with_suffix(".cubin").write_bytes(b"\x7fELF" + bytes(100))
    with pytest.raises(cupy.cuda.driver.CUDADriverError, match="give its source"):
        cupy.RawModule(path=str(path.with_suffix(".cubin"))).compile()


def test_a_dtype_is_spelled_in_cpp():
    headers = set()
    names = [cupy._core._scalar.get_typename(each, headers) for each in (np.int8, "F", "e")]
    assert names == ["signed char", "thrust::complex<float>", "float16"]
    assert headers == {"#include <cupy/float16.cuh>"}


def test_what_is_lacking_says_so():
    with pytest.raises(NotImplementedError, match="structured"):
        cupy.ElementwiseKernel("T x", "T y", "y = x")(cupy.zeros(1, PAIR))
    with pytest.raises(NotImplementedError, match="surfaces"):
        cupy.cuda.texture.SurfaceObject(None)


@pytest.mark.parametrize("dtype", [np.float16, np.complex64])
def test_generated_kernels_compile_for_cuda(monkeypatch, dtype):
    pytest.importorskip("cuda.bindings", reason="NVRTC comes with the cuda extra")
    programs = []
    monkeypatch.setattr(build, "observers", [lambda program, target: programs.append(program)])
    cupy.clear_memo()
    x = cupy.ones((2, 3), dtype)
    cupy.ElementwiseKernel("T x, raw T y, T s", "T z", "z = x * y[i] + s", "on_cuda")(x, x, 2)
    cupy.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "on_cuda")(x, axis=1).get()
    for program in programs:
        assert "on_cuda" in build.build(program, "cuda:sm_80")[0]._catalog.kernels
    assert len(programs) == 2
