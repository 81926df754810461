"""Saved binaries, linking, and NVIDIA's image formats. Whatever the bytes, errors are typed."""

import contextlib
import hashlib
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unigpu
from unigpu._compiler import binary as binary_format
from unigpu._compiler.catalog.hints import Hints
from unigpu._compiler.catalog.signature_text import parse_signature
from unigpu._compiler.names import canonical_name, demangle
from unigpu._compiler.source.code import Code
from unigpu.backend.registry import compiler_for

SAMPLES = Path(__file__).with_name("samples")
FOREIGN_KERNELS = {
    "saxpy": ((0, 4), (8, 8), (16, 8), (24, 4)),
    "_ZN5tools4rampEc5RangePd": ((0, 1), (8, 16), (24, 8)),
    "pick": ((0, 4), (4, 8000), (8008, 8)),
}


@pytest.fixture(scope="module")
def compiled(nvrtc):
    return unigpu.compile(SAMPLES / "foreign.cu", target=nvrtc)


@pytest.fixture(scope="module")
def from_nvcc(tmp_path_factory):
    if shutil.which("nvcc") is None:
        pytest.skip("nvcc is not installed")
    folder = tmp_path_factory.mktemp("nvcc")
    shutil.copy(SAMPLES / "foreign.cu", folder)
    for command in (
        "foreign.cu -ptx -arch=compute_80 -lineinfo -o k.ptx",
        "k.ptx -cubin -arch=sm_80 -o k.cubin",
        "k.ptx -fatbin -arch=sm_80 -Xfatbin=-compress=false -o k.fatbin",
        "k.ptx -fatbin -arch=sm_80 -Xfatbin=-compress-all -o k.compressed",
    ):
        subprocess.run(["nvcc", *command.split()], cwd=folder, check=True)
    return {path.suffix[1:]: path.read_bytes() for path in folder.glob("k.*")}


def inspect(image, target="cuda:sm_86"):
    return compiler_for(target).inspect(image)


@pytest.mark.parametrize("kind", ["ptx", "cubin", "fatbin"])
def test_files_made_by_nvcc_are_read(from_nvcc, kind):
    contents = inspect(from_nvcc[kind])
    assert (contents.kernels, contents.variables) == (FOREIGN_KERNELS, {"calls": 4})


def test_a_compressed_fatbin_is_known_to_hold_more(from_nvcc):
    assert not inspect(from_nvcc["compressed"]).complete


def test_a_newer_gpu_takes_ptx_but_not_machine_code(from_nvcc):
    assert inspect(from_nvcc["fatbin"], "cuda:sm_90").kernels == FOREIGN_KERNELS
    with pytest.raises(unigpu.CompileError, match=r"cuda:sm_80.*cuda:sm_90"):
        inspect(from_nvcc["cubin"], "cuda:sm_90")
    for image in from_nvcc.values():
        with pytest.raises(unigpu.CompileError, match=r"cuda:sm_80.*cuda:sm_75"):
            inspect(image, "cuda:sm_75")


def test_ptx_in_the_style_of_rust_is_read():
    ((symbol, parameters),) = inspect((SAMPLES / "rust_style.ptx").read_bytes()).kernels.items()
    assert (demangle(symbol), parameters) == ("kernels::add_one", ((0, 8), (8, 8), (16, 16)))


def test_every_truncation_of_a_binary_image_is_refused(from_nvcc):
    for image in (from_nvcc["cubin"], from_nvcc["fatbin"]):
        for length in [*range(0, len(image), 61), len(image) - 1]:
            with pytest.raises(unigpu.CompileError):
                inspect(image[:length])


def test_another_backends_code_is_refused(cpu, compiled):
    with pytest.raises(unigpu.CompileError, match=r"cuda:sm_90.*cpu"):
        cpu.load(compiled)
    with pytest.raises(unigpu.CompileError, match=r"NVIDIA.*hip:gfx90a"):
        inspect(compiled.image, "hip:gfx90a")
    with pytest.raises(unigpu.CompileError, match=r"use compile\(\)"):
        inspect(b"__global__ void k() {}")
    with pytest.raises(TypeError, match="PTX as bytes"):
        cpu.load(".version 8.0\n")


def test_a_saved_binary_comes_back_equal(compiled, tmp_path):
    compiled.save(tmp_path / "k.bin")
    assert [path.name for path in tmp_path.iterdir()] == ["k.bin"]
    assert binary_format.decode((tmp_path / "k.bin").read_bytes()) == compiled
    with pytest.raises(FileNotFoundError, match=r"absent/k\.bin"):
        compiled.save(tmp_path / "absent" / "k.bin")


def test_format_1_stays_readable():
    description = (
        b'{"target":"cpu","log":"","warp_size":32,"variables":{},"templates":[],"overloaded":[],'
        b'"kernels":{"k":["_Z1kPKf",[1,1,0,6,4,4,4],[["x","float"]]]},"has_state":false,'
        b'"is_adapted":false,"is_relocatable":false}'
    )
    body = b"\x89UNIGPU\n" + struct.pack("<IQQ", 1, len(description), 5) + description + b"image"
    binary = binary_format.decode(body + hashlib.sha256(body).digest())
    (parameter,) = binary._catalog.kernels["k"].parameters()
    assert (binary.image, str(parameter)) == (b"image", "const float* x")


def test_another_format_or_any_changed_byte_is_refused(compiled):
    data = binary_format.encode(compiled)
    with pytest.raises(unigpu.CompileError, match=r"format 2.*format 1"):
        binary_format.decode(data[:8] + b"\2" + data[9:])
    for position in [*range(64), *range(64, len(data), 509), len(data) - 1]:
        with pytest.raises(unigpu.CompileError):
            binary_format.decode(
                data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]
            )


def test_cuda_code_is_linked_without_a_gpu(nvrtc, capfd, tmp_path):
    caller, library = (
        unigpu.compile(source, target=nvrtc, relocatable=True)
        for source in (
            "__device__ int f(); __global__ void k(int* p) { *p = f(); }",
            "__device__ int v; __device__ int f() { return v; }",
        )
    )
    library.save(tmp_path / "library.bin")
    contents = inspect(unigpu.link([caller, tmp_path / "library.bin"]).image, nvrtc)
    assert (list(contents.kernels), contents.variables["v"]) == (["_Z1kPi"], 4)
    with pytest.raises(unigpu.CompileError, match="Undefined reference to '_Z1fv'"):
        unigpu.link([caller])
    with pytest.raises(unigpu.CompileError, match="multiple definition of v"):
        unigpu.link([caller, library, library])
    assert capfd.readouterr() == ("", "")


def test_only_relocatable_binaries_of_one_target_are_linked(compiled):
    parts = [unigpu.compile("", target=t, relocatable=True) for t in ("cuda:sm_80", "cuda:sm_90")]
    for binaries, message in (([], "at least one"), ([compiled], "relocatable"), (parts, "sm_80")):
        with pytest.raises(ValueError, match=message):
            unigpu.link(binaries)
    with pytest.raises(TypeError, match="not bytes"):
        unigpu.link([compiled.image])


@settings(max_examples=200)
@given(data=st.data())
def test_fuzzed_images(compiled, from_nvcc, mutations, data):
    images = [compiled.image, from_nvcc["ptx"], from_nvcc["fatbin"]]
    image = data.draw(mutations(images[data.draw(st.integers(0, 2))]))
    with contextlib.suppress(unigpu.CompileError):
        assert all(isinstance(name, str) for name in inspect(image, "cuda:sm_90").kernels)


@settings(max_examples=150)
@given(data=st.data())
def test_fuzzed_descriptions_with_a_valid_checksum(compiled, mutations, data):
    saved = binary_format.encode(compiled)
    description = saved[28 : -32 - len(compiled.image)]
    description = data.draw(mutations(description, st.sampled_from(b'0129-[]",:')))
    body = saved[:12] + struct.pack("<QQ", len(description), 0) + description
    with contextlib.suppress(unigpu.CompileError):
        catalog = binary_format.decode(body + hashlib.sha256(body).digest())._catalog
        assert all(p.size > 0 for entry in catalog.kernels.values() for p in entry.parameters())


def phrases(words):
    return st.lists(st.sampled_from(words.split(" ")), max_size=40).map(" ".join) | st.text()


@settings(max_examples=150)
@given(phrases("const float unsigned long void struct View { } [ ] < > , ; * ( ) x 2 0 :: _Z N3"))
def test_fuzzed_signatures_and_names(text):
    assert isinstance(demangle(text.replace(" ", "")), str)
    with contextlib.suppress(ValueError):
        assert all(parameter.size > 0 for parameter in parse_signature(text))
    with contextlib.suppress(ValueError):
        name = canonical_name(text)
        assert canonical_name(name) == name


@settings(max_examples=300)
@given(
    phrases(
        "__global__ __device__ void template namespace extern static a b ( ) { } [ ] < > , ; = :: "
        "* \n \n#define \n#if \n#elif \n#else \n#endif \n#include a(b) # ## ... 1 ? \" ' /* defined"
    )
)
def test_fuzzed_source(text):
    hints = Hints(Code(f"\n{text}", lambda file: False).own)
    assert all(canonical_name(name) == name for name in hints.kernels)
    assert hints.is_constant("a") in (True, False)
    assert set(hints.field_names("a b")) <= set(text.replace("(", " ").replace(")", " ").split())
