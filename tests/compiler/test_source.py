"""Source files as people save them, includes, and the arguments of a compile."""

import codecs
import os
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu._compiler import text
from unigpu._compiler.includes import MAX_INCLUDE_DEPTH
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


def value_of(module):
    out = module.device.zeros(1, np.int32)
    module["k"](out, grid=1, block=1)
    return out.to_numpy()[0]


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_gives_the_same_program_however_it_was_saved(tmp_path, save):
    programs = []
    for encode in (str.encode, save):
        (tmp_path / "main.cu").write_bytes(encode(MAIN))
        (tmp_path / "sizes.h").write_bytes(encode(HEADER))
        programs.append(make_program(tmp_path / "main.cu"))
    assert programs[0] == programs[1]


def test_odd_paths_are_only_data(cpu, nvrtc, tmp_path):
    folder = tmp_path / os.fsdecode(b'-a "b" \\ $(touch made) `c`; \n \xff \xe6\x97\xa5')
    folder.mkdir()
    (folder / "-main.cu").write_text(MAIN.rstrip() + " // ends in a backslash \\")
    (folder / "sizes.h").write_text(HEADER.rstrip())
    assert value_of(cpu.compile(folder / "-main.cu", options=["-lineinfo"])) == 7
    assert unigpu.compile(folder / "-main.cu", target=nvrtc, options=["-lineinfo"]).log == ""
    assert not Path("made").exists()


def test_includes_are_found_as_a_compiler_finds_them(cpu, tmp_path):
    files = {
        "src/main.cu": f"""
            #include "../a/part.h"
            #include "..\\b\\part.h"
            #include "{tmp_path}/a/../a/part.h"
            #define CHOSEN "chosen.h"
            #include CHOSEN
            #if __has_include("empty.h") && !__has_include("absent.h")
            #include "empty.h"
            #include <math.h>
            __global__ void k(int* p) {{ *p = a + b + chosen + int(sqrtf(1e6f)); }}
            #else
            #include "absent.h"
            #include "unreadable.h"
            #endif""",
        "src/chosen.h": "constexpr int chosen = 100;",
        "src/empty.h": "",
        "src/unreadable.h": "text with a \0",
        "a/part.h": '#pragma once\n#include "common.h"\n#include "part.h"',
        "a/common.h": "constexpr int a = 1;",
        "b/part.h": '#include "common.h"',
        "b/common.h": "constexpr int b = 10;",
        "system/math.h": "#error a system folder does not displace the portable header",
    }
    for name, contents in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(contents)
    module = cpu.compile(tmp_path / "src/main.cu", options=["-I", str(tmp_path / "system")])
    assert value_of(module) == 1111


def test_the_compiler_finds_no_file_behind_the_caches_back(nvrtc, tmp_path, monkeypatch):
    (tmp_path / "here.h").write_text("")
    monkeypatch.chdir(tmp_path)
    for target in (nvrtc, "cpu"):
        for source in ('#include "here.h"', '#include "given.h"'):
            with pytest.raises(unigpu.CompileError, match="include_dirs="):
                unigpu.compile(source, target=target, headers={"given.h": '#include "here.h"'})


def test_a_late_instance_is_made_from_the_text_that_was_compiled(cpu, tmp_path):
    path = tmp_path / "main.cu"
    path.write_text("template <int N> __global__ void t(int* p) { *p = N; }")
    module = cpu.compile(path)
    path.unlink()
    out = cpu.zeros(1, np.int32)
    module["t<5>"](out, grid=1, block=1)
    assert out.to_numpy()[0] == 5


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


def test_ndebug_switches_assertions_off(cpu):
    source = "__global__ void k(int* p) { assert(*p == 1); *p = 3; }"
    assert value_of(cpu.compile(source, defines={"NDEBUG": None})) == 3


def test_too_much_source_is_refused(tmp_path):
    with pytest.raises(ValueError, match="32 MiB"):
        make_program(Path("/dev/zero"))
    half = " " * (text.MAX_SOURCE_BYTES // 2)
    with pytest.raises(ValueError, match="32 MiB"):
        make_program('#include "a.h"\n#include "b.h"', headers={"a.h": half, "b.h": half})


def test_includes_may_nest_to_the_limit_and_no_deeper(nvrtc):
    def chain(depth):
        headers = {f"{n}.h": f'#include "{n + 1}.h"' for n in range(1, depth)}
        return headers | {f"{depth}.h": "__global__ void deepest() {}"}

    binary = unigpu.compile('#include "1.h"', target=nvrtc, headers=chain(MAX_INCLUDE_DEPTH))
    assert "deepest" in repr(binary)
    with pytest.raises(ValueError, match="128 files deep"):
        make_program('#include "1.h"', headers=chain(MAX_INCLUDE_DEPTH + 1))
    with pytest.raises(unigpu.CompileError, match="#pragma once"):
        unigpu.compile('#include "a.h"', target=nvrtc, headers={"a.h": '#include "a.h"'})


QUOTING = "#define QUOTE(x) #x\n#define NAME(x) QUOTE(x)\n"


@pytest.mark.parametrize(
    ("value", "include"),
    [('"{}/part.h"', "PART"), ('"../part.h"', "PART"), ("inner/part.h", "NAME(PART)")],
)
def test_an_edit_is_seen_in_a_header_that_a_macro_names(cpu, tmp_path, value, include):
    main = tmp_path / "src" / "main.cu"
    (main.parent / "inner").mkdir(parents=True)
    main.write_text(f"{QUOTING}#include {include}")
    for number in (1, 2):
        header = main.parent / value.strip('"').format(tmp_path)
        header.write_text(f"__global__ void k(int* p) {{ *p = {number}; }}")
        assert value_of(cpu.compile(main, defines={"PART": value.format(tmp_path)})) == number


def test_an_absolute_path_that_macros_piece_together_is_refused(tmp_path):
    (tmp_path / "part.h").write_text("")
    source = f"{QUOTING}#include NAME(FOLDER/part.h)"
    with pytest.raises(unigpu.CompileError, match="cache would not see"):
        unigpu.compile(source, target="cpu", defines={"FOLDER": str(tmp_path)})
