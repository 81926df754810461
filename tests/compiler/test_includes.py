"""Includes are found by the compiler's rules, and the files that it read decide the cache's key."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import unigpu
from unigpu._compiler import build, translation
from unigpu._compiler.source import mentions
from unigpu.backend.registry import compiler_for

NAMED_BY_V = "\n#define JOIN(a, b) a##b\n#define NAME(v) JOIN(k, v)\n__global__ void NAME(V)() {}\n"


def seen(path, target, **options):
    """The value of V, which the source must end by putting in its kernel's name."""
    (name,) = unigpu.compile(path, target=target, **options)._catalog.kernels
    return int(name[1:])


def test_includes_are_found_as_a_compiler_finds_them(cpu, tmp_path, value_of):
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


def test_a_late_instance_is_made_from_the_text_that_was_compiled(cpu, tmp_path, value_of):
    path = tmp_path / "main.cu"
    path.write_text("template <int N> __global__ void t(int* p) { *p = N; }")
    module = cpu.compile(path)
    path.unlink()
    out = cpu.zeros(1, np.int32)
    module["t<5>"](out, grid=1, block=1)
    assert out.to_numpy()[0] == 5


QUOTING = "#define QUOTE(x) #x\n#define NAME(x) QUOTE(x)\n"


@pytest.mark.parametrize(
    ("value", "include"),
    [('"{}/part.h"', "PART"), ('"../part.h"', "PART"), ("inner/part.h", "NAME(PART)")],
)
def test_an_edit_is_seen_in_a_header_that_a_macro_names(cpu, tmp_path, value_of, value, include):
    main = tmp_path / "src" / "main.cu"
    (main.parent / "inner").mkdir(parents=True)
    main.write_text(f"{QUOTING}#include {include}")
    for number in (1, 2):
        header = main.parent / value.strip('"').format(tmp_path)
        header.write_text(f"__global__ void k(int* p) {{ *p = {number}; }}")
        assert value_of(cpu.compile(main, defines={"PART": value.format(tmp_path)})) == number


@pytest.mark.parametrize(
    ("files", "value"),
    [
        ({"main": '#include /* generated */ "one.h"'}, 1),
        ({"main": '#\\\ninclude \\\n "one.h"'}, 1),
        ({"main": '#define HAS(x) __has_include(x)\n#if HAS("one.h")\n#define V 3\n#endif'}, 3),
        ({"lib/a.h": "#include NAMED", "main": '#define NAMED "one.h"\n#include "lib/a.h"'}, 2),
        ({"main": f"{QUOTING}#define IN lib\n#include NAME(IN/one.h)"}, 2),
        ({"math.h": "#define V 4", "main": '#include "math.h"'}, 4),
        ({"array": "#define V 6", "main": "#include <array>"}, 6),
        ({"lib/b.h": '#include "../one.h"', "main": "#include <lib/b.h>"}, 1),
        (
            {
                "lib/c.h": '#include "given.h"',
                "lib/given.h": "#error",
                "main": "#include <lib/c.h>",
            },
            5,
        ),
    ],
)
def test_the_header_is_the_one_that_a_compiler_picks(write, target, files, value):
    write({"one.h": "#define V 1", "lib/one.h": "#define V 2"} | files)
    main = write({"main.cu": files["main"] + NAMED_BY_V})
    assert seen(main, target, headers={"given.h": "#define V 5"}) == value


@pytest.mark.parametrize(
    "include",
    [
        '#include "sub/v.h"',
        '#define FILE "sub/v.h"\n#include FILE',
        f"{QUOTING}#define CAT(a, b) a##b\n#include NAME(CAT(s, ub)/CAT(v, ).h)",
    ],
    ids=["literal", "macro", "pieced"],
)
def test_a_new_file_that_hides_another_is_seen(write, tmp_path, target, include):
    main = write({"second/sub/v.h": "#define V 1", "src/main.cu": include + NAMED_BY_V})
    options = {"include_dirs": [tmp_path / "first", tmp_path / "second"]}
    assert seen(main, target, **options) == 1
    write({"first/sub/v.h": "#define V 2"})
    assert seen(main, target, **options) == 2
    write({"src/sub/v.h": "#define V 3"}).unlink()
    assert seen(main, target, **options) == 2
    write({"src/sub/v.h": "#define V 3"})
    assert seen(main, target, **options) == 3


def test_a_file_that_is_only_asked_about_or_is_empty_is_watched(write, target):
    source = """#include "empty.h"
        #if __has_include("flag.h")
        #define V 2
        #elif !defined(V)
        #define V 1
        #endif"""
    main = write({"empty.h": "", "main.cu": source + NAMED_BY_V})
    assert seen(main, target) == 1
    flag = write({"flag.h": ""})
    assert seen(main, target) == 2
    flag.unlink()
    write({"empty.h": "#define V 3"})
    assert seen(main, target) == 3


def test_a_name_that_is_pieced_together_to_be_asked_about_is_watched(write, target):
    source = f"{QUOTING}#if __has_include(NAME(flag))\n#define V 2\n"
    source += "#else\n#define V 1\n#endif"
    main = write({"main.cu": source + NAMED_BY_V})
    assert seen(main, target) == 1
    write({"flag": ""})
    assert seen(main, target) == 2


def test_a_toolkit_among_the_users_folders_displaces_no_header(write, tmp_path, target):
    write({"cuda_fp16.h": "#error", "cuda_runtime.h": "#error"})
    source = "#include <cuda_fp16.h>\n#include <cuda_runtime.h>\n#define V 1"
    assert seen(source + NAMED_BY_V, target, include_dirs=[tmp_path]) == 1


def test_any_key_of_headers_can_be_included(target):
    names = ["d", "d/x.h", "../up.h", "/nowhere/at/all.h", "n" * 300]
    headers = {name: f"#define V{number} 1" for number, name in enumerate(names)} | {"": ""}
    source = "".join(f'#include "{name}"\n' for name in names)
    source += "#warning no error: this\n#if V0 && V1 && V2 && V3 && V4\n#define V 1\n#endif"
    assert seen(source + NAMED_BY_V, target, headers=headers) == 1


def test_only_the_files_that_were_read_are_in_the_key(write, nvrtc, compiles):
    source = '#if 0\n#include "unread.h"\n#endif\n#include "v.h"' + NAMED_BY_V
    main = write({"unread.h": "", "v.h": "#define V 1", "main.cu": source})
    for edit, value, count in [
        ({}, 1, 1),
        ({"unread.h": "#error", "other.h": ""}, 1, 1),
        ({"v.h": "#define V 2"}, 2, 2),
        ({"v.h": "#define V 1"}, 1, 2),
    ]:
        write(edit | {"main.cu": source})
        assert (seen(main, nvrtc), len(compiles)) == (value, count)


def test_a_file_that_is_edited_during_the_compile_is_not_cached(
    write, nvrtc, compiles, monkeypatch
):
    main = write({"v.h": "#define V 1", "main.cu": '#include "v.h"' + NAMED_BY_V})
    real = translation.translate

    def interrupted(*arguments):
        result = real(*arguments)
        write({"v.h": "#define V 2"})
        return result

    with monkeypatch.context() as patch:
        patch.setattr(translation, "translate", interrupted)
        assert seen(main, nvrtc) == 1
    assert not list(build.cache.folder().glob("*"))
    assert seen(main, nvrtc) == 2


def test_options_find_no_file_behind_the_caches_back(write, tmp_path, target):
    for option in (["-Wp,-I{}"], ["-Xpreprocessor", "-I{}"], ["--include-directory={}"]):
        for value in (1, 2):
            write({"v.h": f"#define V {value}"})
            options = [part.format(tmp_path) for part in option]
            assert seen("#include <v.h>" + NAMED_BY_V, target, options=options) == value


def test_a_file_that_an_option_names_is_in_the_key(write, nvrtc, compiles):
    for contents in ("one", "three"):
        option = f"--compiler-bindir={write({'tool.so': contents})}"
        unigpu.compile("", target=nvrtc, options=[option])
    assert len(compiles) == 2


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("change", ["edit", "remove", "hide"])
def test_a_late_instance_sees_the_headers_as_they_were(
    cpu, write, tmp_path, value_of, change, is_cached
):
    source = f"""#include "v.h"
        #include "{tmp_path}/far.h"
        template <int N> __global__ void t(int* p) {{ *p = N + V + FAR; }}"""
    main = write({"lib/v.h": "#define V 10", "far.h": "#define FAR 100", "src/main.cu": source})
    for _ in range(1 + is_cached):
        module = cpu.compile(main, include_dirs=[tmp_path / "lib"])
    if change == "remove":
        shutil.rmtree(tmp_path)
    else:
        write({"lib/v.h" if change == "edit" else "src/v.h": "#define V 0", "far.h": "#error"})
    assert value_of(module, "t<1>") == 111


def test_a_new_operator_sees_an_edit_of_its_header(cpu, write):
    for factor in (1, 2):
        preamble = f'#include "{write({"f.h": f"#define F {factor}"})}"'
        weighted = unigpu.ReductionOp(
            "weighted", lhs=np.int32, identity=0, apply="lhs += F * rhs;", preamble=preamble
        )
        total = cpu.zeros(1, np.int32)
        weighted.apply(total, 1)
        assert total.item() == factor


def test_of_a_large_library_only_what_is_included_is_read(write, tmp_path, nvrtc, monkeypatch):
    write({f"lib/{n}.h": f'#if 0\n#include "{n + 1}.h"\n#endif' for n in range(300)})
    scanned, real = [], mentions.mentions
    monkeypatch.setattr(mentions, "mentions", lambda text: scanned.append(text) or real(text))
    source = "#include <0.h>\n#define V 1" + NAMED_BY_V
    assert seen(source, nvrtc, include_dirs=[tmp_path / "lib"]) == 1
    assert {text for text in scanned if text.startswith("#if 0")} == {
        (tmp_path / "lib/0.h").read_text()
    }


def test_includes_nest_deeply_but_not_without_end(target):
    headers = {f"{n}.h": f'#include "{n + 1}.h"' for n in range(128)} | {"128.h": "#define V 1"}
    assert seen('#include "0.h"' + NAMED_BY_V, target, headers=headers) == 1
    with pytest.raises(unigpu.CompileError, match="#pragma once"):
        unigpu.compile('#include "a.h"', target=target, headers={"a.h": '#include "a.h"'})


def test_the_advice_on_a_missing_header_fits_the_backend(target):
    def advice(name):
        with pytest.raises(unigpu.CompileError) as caught:
            unigpu.compile(f"#include <{name}>", target=target)
        return str(caught.value).splitlines()[-1]

    assert 'headers={"png.h": ""}' in advice("png.h")
    assert "cuda1" not in advice("png.h")
    assert ("`cuda13`" in advice("cuda_absent.h")) == target.startswith("cuda")
    unigpu.compile("#include <png.h>", target=target, headers={"png.h": ""})


class NamesOnly:
    """A compiler of protocol version 1, which is given each header as text."""

    def __init__(self, real):
        self.warp_size, self.inspect, self._real = real.warp_size, real.inspect, real

    def identity(self):
        return f"names only {self._real.identity()}"

    def compile(self, request):
        assert not request.include_dirs
        return self._real.compile(request)


def test_a_compiler_with_no_preprocessor_is_given_the_files(cpu, write, monkeypatch, value_of):
    monkeypatch.setattr(build, "compiler_for", lambda target: NamesOnly(compiler_for(target)))
    source = """#include <cstdint>
        #include "lib/a.h"
        #define CHOSEN "v.h"
        #include CHOSEN
        #define MAKE(name) __global__ void name##_made(int* p) { *p = A + V + state; }
        __device__ int state = 100;
        #if V == 0
        __global__ void k(int* p) { *p = 0; }
        #else
        __global__ void k(int* p) { *p = std::int8_t(V); }
        #endif
        MAKE(k)"""
    write({"lib/a.h": '#include "v.h"', "lib/v.h": "#define A 10"})
    for value in (1, 2):
        module = cpu.compile(write({"v.h": f"#define V {value}", "main.cu": source}))
        assert (value_of(module), value_of(module, "k_made")) == (value, 110 + value)


FOLDERS, HEADERS = ["src", "src/sub", "lib"], ["a.h", "b.h", "sub/a.h"]
conditions = st.sampled_from(
    [
        *("0", "1", "defined(A)", "!defined B", "A > 1", "(A + B) % 2", "IS(A, 2)", "-1 < 0u"),
        *(
            "defined(__CUDACC__)",
            "__CUDA_ARCH__ >= 600",
            "__cplusplus > 201402L",
            "defined(assert)",
        ),
        *('__has_include("b.h")', "__has_include(<sub/a.h>)", 'HAS("sub/a.h")'),
    ]
)
includes = st.builds(
    str.format,
    st.sampled_from(
        [
            '#if __has_include("{0}")\n#include "{0}"\n#endif',
            "#if __has_include(<{0}>)\n# include /**/ <{0}>\n#endif",
            '#undef F\n#define F "{0}"\n#if __has_include("{0}")\n#include F\n#endif',
        ]
    ),
    st.sampled_from(HEADERS),
)
lines = st.one_of(
    st.sampled_from(
        ["KERNEL(@)", "__global__ void k_@() {}", "__device__ int v_@;", "VARIABLE(@)"]
    ),
    st.builds("#undef {0}\n#define {0} {1}".format, st.sampled_from("AB"), st.integers(0, 3)),
    includes,
)
blocks = st.recursive(
    lines,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=4).map("\n".join)
        | st.builds(
            "#if {}\n{}\n#elif {}\n{}\n#else\n{}\n#endif".format,
            conditions,
            inner,
            conditions,
            inner,
            inner,
        )
    ),
    max_leaves=12,
)
paths = st.sampled_from([f"{folder}/{name}" for folder in FOLDERS for name in HEADERS])
MACROS = """#define IS(x, y) ((x) == (y))
#define HAS(x) __has_include(x)
#define KERNEL(n) namespace space { static __global__ void k_##n(int) {} }
#define VARIABLE(n) __constant__ float v_##n[2];
"""


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(
    main=st.lists(blocks, min_size=3, max_size=5),
    headers=st.dictionaries(paths, blocks, min_size=3),
)
def test_generated_nests_give_what_gxx_sees(tmp_path_factory, target, main, headers):
    if shutil.which("g++") is None:
        pytest.skip("g++ is the reference")
    root, numbers = tmp_path_factory.mktemp("nest"), iter(range(10**6))
    for name, contents in (headers | {"src/main.cu": MACROS + "\n".join(main)}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        numbered = re.sub("@", lambda _: str(next(numbers)), contents)
        guard = re.sub(r"\W", "_", name)
        (root / name).write_text(f"#ifndef {guard}\n#define {guard}\n{numbered}\n#endif\n")
    command = ["g++", "-std=c++17", "-E", "-P", "-xc++", "-D__CUDACC__", "-D__CUDA_ARCH__=700"]
    command += ["-Dassert", "-Isrc", "-Ilib", "src/main.cu"]
    text = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout

    binary = unigpu.compile(root / "src/main.cu", target=target, include_dirs=[root / "lib"])
    kernels, image = binary._catalog.kernels, compiler_for(target).inspect(binary.image)
    assert {name.removeprefix("space::") for name in kernels} == set(re.findall(r"k_\d+", text))
    assert {entry.symbol for entry in kernels.values()} == set(image.kernels)
    assert set(binary._catalog.variables) == set(re.findall(r"v_\d+", text))
