"""Options in either vendor's spelling, and what the cpu backend reads out of the code."""

import re
import subprocess
import sys
import warnings

import pytest

import unigpu
from unigpu._compiler.program import make_program
from unigpu._vendor.options import read_options
from unigpu.backend.elf import Elf
from unigpu.cpu import flags, packing, toolchain

ARITHMETIC = "__global__ void k(float* x) { x[0] = x[1] * x[2] + x[3] / sqrtf(x[4]); }"


def instructions(target, *options):
    """The machine code, without the symbols, which may hold a hash of the options."""
    image = Elf(unigpu.compile(ARITHMETIC, target=target, options=options).image)
    return [image.contents(s) for s in image.sections if s.name.startswith((".text", ".rodata"))]


@pytest.mark.parametrize(
    ("nvidia", "clang"),
    [
        (["--fmad=false"], ["-ffp-contract=off"]),
        (["-ftz", "true"], ["-fgpu-flush-denormals-to-zero"]),
        (["--prec-div=false", "-prec-sqrt=false"], ["-fno-hip-fp32-correctly-rounded-divide-sqrt"]),
    ],
)
def test_both_spellings_give_a_gpu_the_same_other_code(target, nvidia, clang):
    if target == "cpu":
        pytest.skip("the cpu warns instead")
    assert instructions(target, *nvidia) == instructions(target, *clang) != instructions(target)


@pytest.mark.parametrize(
    ("option", "warning_targets"),
    [
        ("--ftz=true", "cpu"),
        ("--prec-div=false", "cpu hip"),
        ("--prec-sqrt=false", "cpu hip"),
        ("--ftz=false", ""),
        ("--use_fast_math", ""),
    ],
)
def test_what_a_backend_cannot_give_warns_each_time(cache_folder, target, option, warning_targets):
    for _ in ("compiled", "cached"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            unigpu.compile(ARITHMETIC, target=target, options=[option])
        expected = [(unigpu.PortabilityWarning, __file__)] * (target[:3] in warning_targets)
        assert [(warning.category, warning.filename) for warning in caught] == expected
        assert all(option.partition("=")[0] in str(warning.message) for warning in caught)


@pytest.mark.parametrize("option", ["-G", "--Ofast-compile=max"])
def test_an_unoptimised_compile_leaves_later_ones_as_they_were(nvrtc, cache_folder, option):
    """In a process of its own, whose NVRTC is known to be fresh."""
    script = """if 1:
        import sys, unigpu
        source = '''struct P { long a[200]; };
                    __device__ long at(const P& p, int i) { return p.a[i]; }
                    __global__ void k(const P p, long* x) { *x = at(p, *x); } //'''
        def size(comment, *options):
            return len(unigpu.compile(source + comment, target="cuda:sm_90", options=options).image)
        print(size("before"), size("", sys.argv[1]), size("after"))"""
    before, _, after = subprocess.check_output([sys.executable, "-c", script, option]).split()
    assert before == after


def test_debugging_options_give_line_tables(target):
    for options, has_lines in ([], False), (["-g"], True), (["-G"], True):
        image = unigpu.compile(ARITHMETIC, target=target, options=options).image
        assert bool(re.search(rb"\.debug_line\0", image)) == has_lines


def test_of_the_host_compilers_options_only_macros_reach_a_kernel():
    options = [
        "-Xcompiler",
        "-ffast-math",
        "-Xcompiler=-DA=1,-O0",
        "-Xptxas",
        "-O1",
        "--fmad=false",
    ]
    program = make_program("", options=options)
    assert program == make_program("", options=["-DA=1", *options[3:]])
    chosen = read_options(program.options, "gcc")
    assert (program.fast_math, chosen.fuses, chosen.level) == (False, False, None)


def test_what_makefiles_pass_is_accepted(target):
    options = "-O 3 -x cu -c -g0 -rdc=false -fno-gpu-rdc -Xfatbin -compress-all -fvisibility=hidden"
    options += " -fgpu-default-stream=per-thread -fconstexpr-steps=99999 -Wall -Werror"
    assert unigpu.compile(ARITHMETIC, target=target, options=options.split()).log == ""


def test_a_bad_value_and_an_unknown_option_are_errors(target):
    with pytest.raises(ValueError, match="true or false"):
        unigpu.compile(ARITHMETIC, target=target, options=["--fmad=maybe"])
    with pytest.raises(unigpu.CompileError, match="no-such-option"):
        unigpu.compile(ARITHMETIC, target=target, options=["--no-such-option"])


@pytest.mark.parametrize(
    ("family", "kept"),
    [
        ("nvidia", ["-Xptxas=-v", "--maxrregcount=32", "-Werror=all-warnings"]),
        ("amd", ["-Werror", "-munsafe-fp-atomics", "-mllvm", "-x"]),
        ("clang", ["-Werror", "-march=native", "-mllvm", "-x"]),
        ("gcc", ["-Werror", "-march=native"]),
    ],
)
def test_a_hint_reaches_only_the_compilers_that_know_it(family, kept):
    given = ["-Xptxas -v", "--maxrregcount", "32", "-Werror", "all-warnings", "-Werror"]
    given += ["-munsafe-fp-atomics", "-march=native", "-x", "cu", "-mllvm", "-x"]
    options = read_options(given, family)
    assert (options.others, options.level) == (kept, None)


@pytest.mark.parametrize(
    ("code", "is_slow"),
    [
        ("#if 0\nvolatile int a;\n#endif", False),
        ("#define UNUSED volatile", False),
        ('#include <type_traits>\n// volatile\nconstexpr auto s = "volatile";', False),
        ("#include <vector>\nvoid wait(volatile bool* done) { cudaFree(0); }", False),
        ("#define JOIN(a, b) a##b\n__device__ JOIN(vola, tile) int a;", True),
    ],
)
def test_only_volatile_that_is_compiled_makes_threads_take_turns(code, is_slow):
    image = unigpu.compile(f"{code}\n{ARITHMETIC}", target="cpu").image
    assert packing.unpack(image)[1].engine_starts_threads == is_slow


def test_only_a_huge_function_loses_gccs_slowest_pass(monkeypatch, cache_folder):
    if toolchain.find().is_clang:
        pytest.skip("Clang has no such pass")
    commands, plain = [], flags.compile_flags
    monkeypatch.setattr(flags, "compile_flags", lambda *a: commands.append(plain(*a)) or plain(*a))
    line = "unused_variable_with_a_long_name = 1;\n"
    for count in (1, 20):
        body = f"int {line}" + line * (2000 // count)
        source = "#define KERNEL __global__\n"
        source += "".join(f"KERNEL void k{i}() {{ {body} }}" for i in range(count))
        unigpu.compile(source, target="cpu")
        assert ("-fno-tree-slp-vectorize" in commands[-1]) == (count == 1)
