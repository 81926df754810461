"""Parameter types, as compilers report them and as users write them."""

import numpy as np
import pytest

import unigpu
from unigpu._compiler.catalog.signature import Element, layout
from unigpu._compiler.catalog.signature_text import parse_signature
from unigpu.backend.registry import compiler_for

PREAMBLE = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuComplex.h>
struct Opaque;
struct Empty {};
struct Pair { double x; char tag; };
struct Nested { char a; Pair pairs[2]; float4 v; int *p, n; };
enum class Mode : unsigned short { one };
enum Plain { first, second };
enum Fixed : unsigned { third };
template <class R> struct complex { R re, im; __device__ R imag() const { return im; } };
typedef float real;
"""
PAIR = "struct Pair { double x; char tag; }"

# What the source declares, and the same as `signature=` text.
TYPES = {
    **{
        name: name
        for name in (
            *("bool", "char", "signed char", "unsigned char", "short int", "unsigned", "long"),
            *("unsigned long long", "int64_t", "size_t", "float", "double", "half", "__half2"),
            *("__nv_bfloat16", "__nv_bfloat162*", "char1", "uchar3", "short4", "int2", "float3"),
            *("float4", "double2", "ulong2", "dim3", "cuFloatComplex", "const cuDoubleComplex*"),
            *("void*", "const void*", "float const* const __restrict__", "volatile int*", "int**"),
            *("unigpu::View<const float, 3>", "unigpu::View<__half, 1>"),
        )
    },
    "const real": "float",
    "Mode": "uint16_t",
    "Plain*": "int*",
    "Fixed": "unsigned",
    "Opaque*": "void*",
    "Empty": "struct Empty {}",
    "Pair": PAIR,
    "const Pair*": f"const {PAIR}*",
    "Nested": f"struct Nested {{ char a; {PAIR} pairs[2]; float4 v; int *p, n; }}",
}


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_the_compiler_and_the_parser_agree_with_each_other_and_the_image(target, nvrtc):
    declared, written = (
        ", ".join(f"{name} p{number}" for number, name in enumerate(names))
        for names in (TYPES, TYPES.values())
    )
    source = f"{PREAMBLE} __global__ void k({declared}) {{}}"
    source += "__global__ void others(complex<double>* z, const float (*rows)[5]) {}"
    binary = unigpu.compile(source, target=target)
    entry = binary._catalog.kernels["k"]
    assert entry.parameters() == parse_signature(written)
    assert (
        layout(entry.parameters())
        == compiler_for(target).inspect(binary.image).kernels[entry.symbol]
    )

    z, rows = binary._catalog.kernels["others"].parameters()
    assert z.element.accepts(np.dtype(np.complex128))
    assert (rows.const, rows.element.scalar, rows.element.lanes) == (True, "float32", 5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("float", ("number", 4, 4, "float32", False, "float")),
        ("long unsigned int n", ("number", 8, 8, "uint64", False, "uint64_t n")),
        ("(const __half2* x)", ("pointer", 8, 8, "float16", True, "const __half2* x")),
        ("float3", ("vector", 12, 4, "float32", False, "float3")),
        ("View<int const, 2>", ("view", 40, 8, "int32", True, "unigpu::View<const int, 2>")),
        ("struct {char a; double b[2]; char c}", ("struct", 32, 8, "struct", False, "struct")),
    ],
)
def test_a_written_parameter(text, expected):
    (p,) = parse_signature(text)
    assert (p.kind, p.size, p.alignment, p.element.scalar, p.const, str(p)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("float int", "expected ','"),
        ("float,", "not the end"),
        ("Particle* p", "use void\\*"),
        ("short long", "not a type"),
        ("int, void", "void is not"),
        ("float x[4]", "expected ','"),
        ("struct { int x;", "expected a type"),
        ("struct {" * 100, "nest at most"),
        ("View<float, 1000>", "dimensions"),
        ("int," * 20_000, "at most 65536"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_signature_says_why(text, message):
    with pytest.raises(ValueError, match=message):
        parse_signature(text)


def test_a_struct_takes_only_a_dtype_of_its_size_and_layout():
    fields = [("tag", "u1"), ("x", "f8"), ("rest", "u1", 7)]
    aligned = Element("struct", 16, 8, "S")
    assert aligned.accepts(np.dtype(fields[:2], align=True))
    assert not aligned.accepts(np.dtype(fields[:2]))
    assert not aligned.accepts(np.dtype(fields))  # The right size, but packed.
    assert not aligned.accepts(np.dtype([("inner", fields)]))
    assert not aligned.accepts(np.dtype([("x", ">f8"), ("y", ">f8")]))
    assert not aligned.accepts(np.dtype(np.complex128))
    assert Element("struct", 16, 1, "Packed").accepts(np.dtype(fields))
