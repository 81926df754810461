"""Source files as people save them, and the arguments of a compile."""

import codecs
import os
from pathlib import Path

import pytest

import unigpu
from unigpu._compiler import text
from unigpu._compiler.program import make_program

MAIN = """// Größe in µm
#include "sizes.h"
#define STORE(p) \\
    *p = SIZE
__global__ void k(int* p) { STORE(p); }
"""
HEADER = "#pragma once\n/* 25 °C */\n#define SIZE 7\n"

SAVED_AS = {
    "bom": lambda s: codecs.BOM_UTF8 + s.encode(),
    "crlf": lambda s: s.replace("\n", "\r\n").encode(),
    "cr": lambda s: s.replace("\n", "\r").encode(),
    "doubled cr": lambda s: s.replace("\n", "\r\r\n").encode(),
    "latin-1": lambda s: s.encode("latin-1"),
    "bom and latin-1": lambda s: codecs.BOM_UTF8 + s.encode("latin-1"),
    "utf-16 and crlf": lambda s: s.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda s: codecs.BOM_UTF16_BE + s.encode("utf-16-be"),
    "unmarked utf-16-le": lambda s: s.encode("utf-16-le"),
    "unmarked utf-16-be": lambda s: s.encode("utf-16-be"),
    "utf-32": lambda s: s.encode("utf-32"),
    "dos end mark": lambda s: s.encode() + b"\x1a",
    "no-break spaces": lambda s: s.replace(" ", "\xa0").encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_gives_the_same_code_however_it_was_saved(write, target, save):
    images = {
        unigpu.compile(write({"sizes.h": header(HEADER), "main.cu": main(MAIN)}), target=target)
        for main, header in ((str.encode, str.encode), (save, str.encode), (str.encode, save))
    }
    assert all("bytes: k>" in repr(binary) for binary in images)
    if target.startswith("cuda"):  # The others name their symbols by a hash of the paths.
        assert len({len(binary.image) for binary in images}) == 1


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_every_encoding_gives_the_same_text(save):
    assert text.decode(save(MAIN), "main.cu") == MAIN


def test_odd_paths_are_only_data(cpu, nvrtc, tmp_path, value_of):
    folder = tmp_path / os.fsdecode(b'-a "b" \\ $(touch made) `c`; \n \xff \xe6\x97\xa5')
    folder.mkdir()
    (folder / "-main.cu").write_text(MAIN.rstrip() + " // ends in a backslash \\")
    (folder / "sizes.h").write_text(HEADER.rstrip())
    assert value_of(cpu.compile(folder / "-main.cu", options=["-lineinfo"])) == 7
    assert unigpu.compile(folder / "-main.cu", target=nvrtc, options=["-lineinfo"]).log == ""
    assert not Path("made").exists()


def test_a_nul_is_named_with_its_line(nvrtc):
    with pytest.raises(ValueError, match="NUL character in line 2"):
        make_program("__global__ void a() {}\n\0__global__ void b() {}")
    with pytest.raises(unigpu.CompileError, match=r"part\.h has a NUL character in line 1"):
        unigpu.compile('#include "part.h"', target=nvrtc, headers={"part.h": "\0"})


def test_a_file_name_as_str_is_refused(tmp_path):
    (tmp_path / "kernels").write_text("")
    for name in ("no/such/kernels.cu", " k.HIP\n", str(tmp_path / "kernels")):
        with pytest.raises(ValueError, match=r"pathlib\.Path"):
            make_program(name)
    assert make_program("// see kernels.cu").name == "<source>"


def test_what_is_not_a_source_file_is_refused(tmp_path):
    (tmp_path / "k.cubin").write_bytes(b"\x7fELF\x02\x01" + bytes(100))
    with pytest.raises(ValueError, match=r"Device\.load"):
        make_program(tmp_path / "k.cubin")
    with pytest.raises(FileNotFoundError):
        make_program(tmp_path / "absent.cu")
    with pytest.raises(IsADirectoryError):
        make_program(tmp_path)
    with pytest.raises(TypeError, match="not bytes"):
        make_program(b"__global__ void k() {}")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"kernels": "k<int>"}, TypeError, r"kernels=\['k<int>'\]"),
        ({"kernels": ["k)); int x = (("]}, ValueError, "not a C"),
        ({"include_dirs": Path("a")}, TypeError, "takes a list"),
        ({"options": [3]}, TypeError, "list of str"),
        ({"options": ["-std=c++23"]}, ValueError, "c\\+\\+20"),
        ({"options": ["-I"]}, ValueError, "needs a value"),
        ({"options": ["--pre-include=a.h"]}, ValueError, "cache"),
        ({"options": ["-Wp,-include,a.h"]}, ValueError, "cache"),
        ({"options": ["-Xclang", "-include"]}, ValueError, "cache"),
        ({"options": ["-Xcudafe=--preinclude=a.h"]}, ValueError, "cache"),
        ({"options": ["-MD"]}, ValueError, "what the compiler writes"),
        ({"options": ["-arch=sm_80"]}, ValueError, "target="),
        ({"options": ["-rdc=true"]}, ValueError, "relocatable=True"),
        ({"defines": ["A"]}, TypeError, "dict"),
        ({"defines": {"A B": 1}}, ValueError, "name of a macro"),
        ({"defines": {"A": "1\n#error"}}, ValueError, "one complete line"),
        ({"defines": {"A": "1 /*"}}, ValueError, "one complete line"),
        ({"defines": {"A": [1]}}, TypeError, "a number"),
        ({"headers": {"a.h": Path("a.h")}}, TypeError, "must be text"),
        ({"warp_size": 16}, ValueError, "32, 64"),
        ({"reductions": ["sum"]}, TypeError, "ReductionOp"),
    ],
)
def test_a_bad_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        make_program("", **arguments)


def test_each_vendors_spelling_of_an_option_is_the_same_option():
    nvidia = ["--use_fast_math", "-lineinfo", "--std", "c++20", "--define-macro=A=2"]
    clang = ["-ffast-math", "-gline-tables-only", "-std=c++20", "-D", "A=2"]
    program = make_program("", options=nvidia)
    assert program == make_program("", options=clang)
    assert (program.fast_math, program.line_info, program.standard) == (True, True, 20)
    assert program.options == ()


def test_ndebug_switches_assertions_off(cpu, value_of):
    source = "__global__ void k(int* p) { assert(*p == 1); *p = 3; }"
    assert value_of(cpu.compile(source, defines={"NDEBUG": None})) == 3


def test_too_much_source_is_refused(tmp_path):
    with pytest.raises(ValueError, match="32 MiB"):
        make_program(Path("/dev/zero"))
    half = " " * (text.MAX_SOURCE_BYTES // 2)
    with pytest.raises(ValueError, match="32 MiB"):
        make_program('#include "a.h"\n#include "b.h"', headers={"a.h": half, "b.h": half})


@pytest.mark.parametrize(
    "source",
    [
        "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "M0",
        "#define TWICE(x) x x\n" + "TWICE(" * 60 + "a" + ")" * 60,
        "#define M0(x) x x\n"
        + "".join(f"#define M{n + 1}(x) M{n}(M{n}(x))\n" for n in range(6))
        + "M6(a)",
    ],
    ids=["objects", "arguments", "both"],
)
def test_macros_that_explode_are_refused(nvrtc, source):
    with pytest.raises(unigpu.CompileError, match="expand to more than 100,000,000"):
        unigpu.compile(source, target=nvrtc)
    unused = source.rpartition("\n")[0]
    assert "no kernels" in repr(unigpu.compile(unused, target=nvrtc))
