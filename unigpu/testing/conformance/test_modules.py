"""Compiling source, finding its kernels and variables, and loading saved code."""

import dataclasses
import warnings

import numpy as np
import pytest

import unigpu
from unigpu.testing.conformance.support import KERNELS, Guarded, module_of, pattern

LANES_SOURCE = """
__global__ void sum_lanes(const int* x, int* out) {
    int value = x[threadIdx.x];
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(MASK, value, step);
    if (threadIdx.x % 32 == 0) out[threadIdx.x / 32] = value;
    if (threadIdx.x == 0) out[2] = warpSize;
}"""


def stored_by(kernel, *arguments, dtype=np.int32):
    out = kernel.device.zeros(1, dtype)
    kernel(out, *arguments, grid=1, block=1)
    return out.to_numpy()[0]


@pytest.fixture(scope="module")
def names(unigpu_device):
    return module_of(unigpu_device, "module_names.cu")


@pytest.fixture(scope="module")
def stateful_binary(unigpu_device):
    source = KERNELS / "module_variables.cu"
    return unigpu.compile(source, target=unigpu_device.target, kernels=["add_to_counter<unsigned>"])


@pytest.fixture
def stateful(unigpu_device):
    source = KERNELS / "module_variables.cu"
    return unigpu_device.compile(source, kernels=["add_to_counter<unsigned>"])


def test_kernels_are_found_however_they_are_declared(names):
    expected = ["plain", "with_c_linkage", "in_c_block", "outer::inner::plain"]
    expected += ["outer::defined_outside", "file_local", "anonymous", "made_eight"]
    expected += ["switched_on", "fma"]
    assert [stored_by(names[name]) for name in expected] == list(range(1, 11))
    assert stored_by(names["scaled<int, 11>"], 1) == 11


def test_a_name_gives_one_kernel_however_it_is_spaced(names):
    assert names["scaled<int,11>"] is names[" scaled< int , 11 >"]
    assert names["::plain"] is names.kernel("plain")
    assert names.handle
    assert names["plain"].handle != names["anonymous"].handle


def test_a_template_instance_is_compiled_when_first_asked_for(names):
    kernel = names["scaled<double, 3>"]
    assert stored_by(kernel, 1.5, dtype=np.float64) == 4.5
    with pytest.raises(TypeError, match="out"):
        stored_by(kernel, 1.5, dtype=np.float32)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "no kernel 'missing'.*with_c_linkage"),
        ("helper", "no kernel"),
        ("switched_off", "no kernel"),
        ("overloaded", "overloaded"),
        ("scaled", "template"),
        ("plain(); int x", "not a C\\+\\+ name"),
    ],
)
def test_a_name_that_is_no_one_kernel_is_a_key_error(names, name, message):
    with pytest.raises(KeyError, match=message):
        names[name]


def test_variables_are_shared_with_the_kernels(unigpu_device, stateful):
    counter = stateful.variable("counter", np.int32)
    stateful["count"](grid=1, block=1)
    stateful["add_to_counter<unsigned>"](10, grid=1, block=1)
    assert counter.to_numpy().tolist() == [16]

    record = np.dtype([("charge", np.float64), ("steps", np.int32)], align=True)
    weights = pattern(4, np.float32)
    stateful.variable("weights", np.float32).copy_from(weights)
    stateful.variable("file_local", np.uint32).copy_from(np.array([100, 200], np.uint32))
    stateful.variable("physics::constants", record).copy_from(np.array([(0.25, 8)], record))
    out = Guarded(unigpu_device, np.zeros(4))
    stateful["read_all"](out.array, grid=1, block=4)
    np.testing.assert_array_equal(out.read(), weights + np.tile([100.5, 201.5], 2) + 2)


def test_each_module_has_its_own_variables(unigpu_device, stateful, stateful_binary):
    other = unigpu_device.load(stateful_binary)
    other["count"](grid=1, block=1)
    assert other.variable("counter", np.int32).to_numpy()[0] == 6
    assert stateful.variable("counter", np.int32).to_numpy()[0] == 5


def test_variables_refuse_a_wrong_name_a_wrong_dtype_and_writes_to_const(stateful):
    with pytest.raises(KeyError, match=r"no variable 'count'.*counter"):
        stateful.variable("count", np.int32)
    with pytest.raises(TypeError, match="float32"):
        stateful.variable("weights", np.float64)
    fixed = stateful.variable("fixed", np.float64)
    assert fixed.to_numpy().tolist() == [0.5, 1.5]
    with pytest.raises(ValueError, match="read-only"):
        fixed.copy_from(np.zeros(2))


def test_a_module_with_variables_refuses_a_second_image(stateful):
    with pytest.raises(KeyError, match=r"kernels=\[.*add_to_counter<int>"):
        stateful["add_to_counter<int>"]
    assert stateful["add_to_counter<unsigned int>"] is stateful["add_to_counter<unsigned>"]


def test_defines_headers_and_options_mean_the_same_everywhere(unigpu_device, tmp_path):
    (tmp_path / "on_disk.h").write_text("constexpr int on_disk = 7;")
    module = unigpu_device.compile(
        """
        #include <on_disk.h>
        #include "given/outer.h"
        __global__ void store(double* out, double nan) {
            constexpr int standard = __cplusplus >= 202002L ? 20 : 0;
            const T values[] = {N, RATE, ON, OFF, BARE, TWICE(2), FROM_OPTION, sizeof(TEXT),
                                on_disk, inner, standard, T(float(nan) != float(nan))};
            for (int i = 0; i < 12; ++i) out[i] = values[i];
        }""",
        defines={"T": "double", "N": np.int64(-3), "RATE": 0.1, "ON": True, "OFF": False}
        | {"BARE": None, "TWICE(x)": "((x) * 2)", "TEXT": '"$(a) `b`; c"'},
        include_dirs=[tmp_path],
        headers={"given/outer.h": '#include "inner.h"', "given/inner.h": "enum { inner = 8 };"},
        options=["-DFROM_OPTION=6", "--std=c++20", "--use_fast_math", "-lineinfo"],
    )
    out = unigpu_device.zeros(12, np.float64)
    module["store"](out, np.nan, grid=1, block=1)
    assert out.to_numpy().tolist() == [-3, 0.1, 1, 0, 1, 4, 6, 12, 7, 8, 20, 1]


def test_an_edited_header_is_compiled_again(unigpu_device, tmp_path):
    (tmp_path / "main.cu").write_text('#include "a.h"\n__global__ void get(int* p) { *p = B; }')
    (tmp_path / "a.h").write_text('#include "b.h"')
    for value in (1, 2):
        (tmp_path / "b.h").write_text(f"#define B {value}")
        assert stored_by(unigpu_device.compile(tmp_path / "main.cu")["get"]) == value


def test_an_error_names_the_users_file_and_line(unigpu_device, tmp_path):
    folder = tmp_path / "my kernels (é) $HOME"
    folder.mkdir()
    (folder / "main.cu").write_text('\n#include "part.h"\n__global__ void k() {}')
    (folder / "part.h").write_text("\n\n__device__ int f() { return not_declared; }")
    with pytest.raises(unigpu.CompileError) as caught:
        unigpu_device.compile(folder / "main.cu")
    assert f"{folder / 'part.h'}:3:" in str(caught.value)
    assert "not_declared" in caught.value.log


def test_a_32_bit_mask_gets_32_lanes(unigpu_device):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module = unigpu_device.compile(LANES_SOURCE, defines={"MASK": "0xffffffff"})
    expected = [unigpu.PortabilityWarning] * (unigpu_device.properties.warp_size == 64)
    assert [warning.category for warning in caught] == expected
    assert module.warp_size == 32
    x, out = pattern(64, np.int32), unigpu_device.zeros(3, np.int32)
    module["sum_lanes"](unigpu_device.asarray(x), out, grid=1, block=64)
    assert out.to_numpy().tolist() == [x[:32].sum(), x[32:].sum(), 32]


def test_a_module_sees_the_devices_own_warp_size(unigpu_device, names):
    assert names.warp_size == unigpu_device.properties.warp_size


def test_asking_for_64_lanes_refuses_a_32_bit_mask(unigpu_device):
    has_64 = unigpu_device.properties.warp_size == 64
    error = unigpu.CompileError if has_64 else unigpu.UnsupportedError
    with pytest.raises(error, match="warp_size=32" if has_64 else "32 lanes"):
        unigpu_device.compile(LANES_SOURCE, defines={"MASK": "~0u"}, warp_size=64)


def test_a_saved_binary_loads_with_its_signatures(unigpu_device, stateful_binary, tmp_path):
    path = tmp_path / "kernels.bin"
    stateful_binary.save(path)
    for saved in (path, str(path), path.read_bytes()):
        module = unigpu_device.load(saved)
        module["add_to_counter<unsigned>"](2, grid=1, block=1)
        assert module.variable("counter", np.int32).to_numpy()[0] == 7
    with pytest.raises(OverflowError, match="amount"):
        module["add_to_counter<unsigned>"](-1, grid=1, block=1)
    with pytest.raises(KeyError, match="kernels="):
        module["add_to_counter<int>"]


def test_a_bare_image_needs_a_signature_of_the_right_sizes(unigpu_device, stateful_binary):
    module = unigpu_device.load(stateful_binary.image)
    with pytest.raises(KeyError, match="signature="):
        module["count"]
    with pytest.raises(ValueError, match=r"parameter 1 .* 4 bytes"):
        module.kernel("add_to_counter", signature="size_t")
    with pytest.raises(ValueError, match="has 1 parameters"):
        module.kernel("add_to_counter", signature="unsigned, int")
    with pytest.raises(KeyError, match="no kernel 'missing'"):
        module.kernel("missing", signature="")
    module.kernel("add_to_counter", signature="unsigned amount")(3, grid=1, block=1)
    assert module.variable("counter", np.int32).to_numpy()[0] == 8


def test_damaged_and_foreign_code_is_refused(unigpu_device, stateful_binary):
    image = stateful_binary.image
    for length in (0, 3, 40, 64, len(image) // 2, len(image) - 1):
        with pytest.raises(unigpu.CompileError):
            unigpu_device.load(image[:length])
    with pytest.raises(unigpu.CompileError, match="other:x1") as caught:
        unigpu_device.load(dataclasses.replace(stateful_binary, target="other:x1"))
    assert unigpu_device.target in str(caught.value)


@pytest.mark.unigpu_requires("linking")
def test_separately_compiled_code_is_linked(unigpu_device):
    caller, library = (
        unigpu.compile(source, target=unigpu_device.target, relocatable=True)
        for source in (
            "__device__ int shift(int); __global__ void call(int* out, int x) { *out = shift(x); }",
            "__device__ int offset = 40; __device__ int shift(int x) { return x + offset; }",
        )
    )
    module = unigpu_device.load(unigpu.link([caller, library]))
    assert stored_by(module["call"], 2) == 42
    module.variable("offset", np.int32).copy_from(np.array([1], np.int32))
    assert stored_by(module["call"], 2) == 3

    with pytest.raises(unigpu.CompileError, match="link"):
        unigpu_device.load(caller)
    with pytest.raises(unigpu.CompileError, match="shift"):
        unigpu.link([caller])
    with pytest.raises(unigpu.CompileError, match=r"offset|shift"):
        unigpu.link([caller, library, library])


@pytest.mark.unigpu_requires("linking")
def test_a_name_that_linked_parts_each_keep_to_themselves_is_refused(unigpu_device):
    source = """
        static __device__ int own = N;
        inline __device__ float2 common[2];
        static __global__ void twin(int* out) { *out = N; }
        __global__ void READ(int* out) { *out = own++ + common[1].y; }"""
    parts = [
        unigpu.compile(source, target=unigpu_device.target, defines=defines, relocatable=True)
        for defines in ({"N": 1, "READ": "first"}, {"N": 2, "READ": "second"})
    ]
    module = unigpu_device.load(unigpu.link(parts))
    with pytest.raises(KeyError, match="no one kernel"):
        module["twin"]
    with pytest.raises(KeyError, match="no one variable"):
        module.variable("own", np.int32)
    with pytest.raises(TypeError, match="float32"):
        module.variable("common", np.int32)
    module.variable("common", np.complex64).fill(10j)
    assert (stored_by(module["first"]), stored_by(module["second"])) == (11, 12)
