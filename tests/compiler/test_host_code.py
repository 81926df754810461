"""Passing over host code never changes what a kernel does. Where it might, the compile fails."""

import re

import pytest

import unigpu

MAIN = "\nint main() { k<<<1, 1>>>(nullptr); }\n"


def program(declarations, expression):
    kernel = f"__global__ void k(int* out) {{ *out = {expression}; }}"
    return f"#include <string>\n#include <vector>\n{declarations}\n{kernel}{MAIN}"


KEPT = {
    "specialisation": (
        "template <class T> struct A { enum { n = 1 }; };\n"
        "template <> struct A<int> { enum { n = 2 }; };",
        "A<int>::n",
        2,
    ),
    "operator": (
        "struct V { int x; }; __host__ __device__ V operator+(V a, V b) { return {a.x * b.x}; }\n"
        "std::ostream& operator<<(std::ostream& out, V v) { return out << v.x; }",
        "(V{3} + V{4}).x",
        12,
    ),
    "packing": (
        "#pragma pack(push, 1)\nstruct P { char c; int i; };\nstd::string s;\n#pragma pack(pop)",
        "sizeof(P)",
        5,
    ),
    "inner constant": (
        "const int n = 1; namespace a { const int n = 2; __device__ int f() { return n; } }",
        "a::f()",
        2,
    ),
    "host overload": (
        "__device__ int f(long) { return 1; } int f(const std::string& s) { return 2; }",
        "f(0L)",
        1,
    ),
    "name that the host uses too": (
        'const std::string x = "a"; struct y { std::vector<int> v; };\n'
        "__device__ int f(int x) { int y = x; return y; }",
        "f(3)",
        3,
    ),
    "member defined outside": (
        "template <class T> struct S { static const int n;"
        " __host__ __device__ S(); T v; std::string f(); };\n"
        "template <class T> const int S<T>::n = 4;\n"
        "template <class T> __host__ __device__ S<T>::S() : v{n} {}\n"
        "template <class T> std::string S<T>::f() { return {}; }",
        "S<int>().v",
        4,
    ),
    "c linkage": (
        'extern "C" {\n#include <stdio.h>\nvoid log_to(FILE*);\n'
        "typedef struct { int a[3]; } T, *U;\n}",
        "sizeof(T) + sizeof(U)",
        20,
    ),
    "function pointer": (
        "typedef int (*F)(int); __device__ int g(int x) { return -x; } __device__ F f = g;",
        "f(2)",
        -2,
    ),
    "constexpr": ("constexpr int sq(int x) { return x * x; } static const int n = sq(3);", "n", 9),
    "unused function of the runtime": (
        "__device__ void check(cudaError_t e) { if (e) cudaGetErrorString(e); }",
        "1",
        1,
    ),
    "specialisation for the host": (
        "template <class T> struct Real { using type = T; };\n"
        "template <class T> struct Real<std::vector<T>> { using type = T; };",
        "sizeof(Real<short>::type)",
        2,
    ),
    "enumeration with a variable": (
        "const int B = 7; namespace a { enum { A, B } mode; __device__ int f() { return B; } }",
        "a::f()",
        1,
    ),
    "constant in round brackets": (
        "constexpr int S = 2; const int W = 1;\n"
        "namespace a { const int W(S); __device__ int f() { return W; } }",
        "a::f()",
        2,
    ),
    "pointer to a host type": ("struct H { std::string s; }; struct P { H* h; };", "sizeof(P)", 8),
    "comparison in a template's head": (
        "template <int N, bool B = N < 4> __device__ int f() { return B; }",
        "f<3>()",
        1,
    ),
    "host type in a pair": (
        "#include <array>\nstruct H {\nstd::string s;\n};\n"
        "struct P {\nstd::pair<H, int> a;\nstd::array<H, 2> b;\n};\nstruct Q { P* p; };",
        "sizeof(Q)",
        8,
    ),
    "byte order": (
        "#include <endian.h>\n#if __BYTE_ORDER == __BIG_ENDIAN || __WORDSIZE != 64\n#error\n#endif",
        "1",
        1,
    ),
    "what a library brings": (
        "#include <cublas_v2.h>\nstruct R { cudaError_t status; half h; nv_bfloat16 b; };",
        "cuCimagf(make_cuComplex(1, sizeof(R)))",
        8,
    ),
    "own half2": ("struct half2 { int x; constexpr half2(int x) : x(x) {} };", "half2(3).x", 3),
    "text like a pair": ("", 'sizeof("half2(1)")', 9),
    "constant of a host class": (
        "struct Base {\nstd::string name;\n};\nclass Filter : public Base {\n"
        "public:\nstatic const int kRadius = 6;\nenum Mode { on = 1 };\n"
        "Filter() {}\nprivate:\nstd::vector<float> taps;\n};",
        "Filter::kRadius + Filter::on",
        7,
    ),
    "marks for nvcc only": (
        "#include <cooperative_groups.h>\n#include <cuda_fp16.h>\n"
        "#ifndef __NVCC__\n#define __device__\n#endif\n__device__ int f() { return 3; }",
        "f()",
        3,
    ),
    "lambda": ("#define D __device__\n", "[=] D (int i) { return i; }(5)", 5),
    "braces in literals": ("const char* s = R\"(})\"; char c = '}';", "'{'", 123),
}


@pytest.mark.parametrize(("declarations", "expression", "expected"), KEPT.values(), ids=KEPT)
def test_what_kernels_need_is_kept(target, cpu, value_of, declarations, expression, expected):
    binary = unigpu.compile(program(declarations, expression), target=target)
    assert list(binary._catalog.kernels) == ["k"]
    if target == "cpu":
        assert value_of(cpu.load(binary)) == expected


REFUSED = {
    "host variable": ("int limit = 3;", "limit", "limit was passed over.*__device__"),
    "host function": ("int f() { return 1; }", "f()", "f was passed over.*__device__"),
    "host type": ("struct S { int n; std::string s; };", "sizeof(S)", "S was passed over.*:3: "),
    "broken specialisation": (
        "template <class T> struct A { enum { n = 1 }; };\n"
        "template <> struct A<int> { enum { n = typo }; };",
        "A<int>::n",
        "typo",
    ),
    "broken overload": (
        "__device__ int f(double) { return 1; }\n__host__ __device__ int f(int) { return typo; }",
        "f(0)",
        "typo",
    ),
    "overload with a host type": (
        "__device__ int f(double) { return 1; }\n__device__ std::size_type f(int) { return 2; }",
        "f(0)",
        "deleted",
    ),
    "broken inner constant": (
        "const int n = 1; namespace a {\nconst int n = typo;\n__device__ int f() { return n; } }",
        "a::f()",
        "typo",
    ),
    "static member": (
        "struct B { static const int n = 1; };\n"
        "struct D : B {\nstatic const int n = std::string::npos;\n};",
        "D::n",
        "error",
    ),
    "member type": (
        "typedef char T;\nstruct D {\ntypedef pid_t T;\nT a;\n};",
        "sizeof(D)",
        "D was passed over",
    ),
    "operator": (
        "struct V { int a; __host__ __device__ operator int() const { return a; } };\n"
        "__host__ __device__ inline int operator+(V a, V b) { return std::stoi(a.a, b.a); }",
        "V{4} + V{6}",
        "operator|_Zpl",
    ),
    "imported overload": (
        "__device__ int stoi(double, double) { return 99; }\nusing std::stoi;",
        "stoi(4, 6)",
        "deleted",
    ),
    "inner host variable": (
        "const char t = 0; namespace a { int t[4]; __device__ int f() { return sizeof(t); } }",
        "a::f()",
        "incomplete",
    ),
    "assertion": ('static_assert(sizeof(int) == 3, "wrong size");', "1", "wrong size"),
    "unused device function": ("__device__ int f() { return typo; }", "1", ":3:.*typo"),
    "host library": ("", "std::vector<int>().size()", "passed over: <vector>"),
    "stray brace": ("}", "1", "<source>:3: error: a bracket"),
}


@pytest.mark.parametrize(("declarations", "expression", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_kept_is_an_error(target, declarations, expression, message):
    with pytest.raises(unigpu.CompileError, match=f"(?s){message}"):
        unigpu.compile(program(declarations, expression), target=target)


@pytest.mark.parametrize(
    "source",
    [
        "this is no C++;",
        "struct S { typo x; }; __global__ void k() {}",
        "__host__ __device__ int f() { return typo; }",
        "float fmaxf(int, int) { return typo; } __global__ void k(float* p) { *p = fmaxf(1, 2); }",
    ],
)
def test_a_file_without_host_code_has_no_error_passed_over(target, source):
    with pytest.raises(unigpu.CompileError):
        unigpu.compile(source, target=target)


def test_a_main_changes_nothing_in_source_that_compiles(cpu, value_of):
    source = """
        int unused = 5;
        constexpr int f(long) { return 1; } constexpr int f(long long) { return 2; }
        int g(int) { return 10; } __device__ int g(double) { return 20; }
        __global__ void k(int* out) { *out = f(int64_t()) + g(0); }"""
    assert value_of(cpu.compile(source)) == value_of(cpu.compile(f"{source} int main() {{}}")) == 12


def test_a_concept_and_a_mark_as_an_attribute_are_kept(target):
    source = "template <class T> concept Small = sizeof(T) < 8;\n"
    source += "#ifndef UNIGPU_CPU\n__attribute__((global))\n#else\n__global__\n#endif\nvoid j() {}"
    binary = unigpu.compile(program(source, "Small<int>"), target=target, options=["-std=c++20"])
    assert list(binary._catalog.kernels) == ["j", "k"]


def test_many_host_types_cost_few_compiles(nvrtc, compiles):
    host_type = "struct H@ {\nstd::vector<int> v;\n};\n"
    host_type += (
        "__host__ __device__ bool operator==(const H@& a, const H@& b) {\nreturn a.v == b.v;\n}\n"
    )
    source = "".join(host_type.replace("@", str(number)) for number in range(30))
    assert ": k>" in repr(unigpu.compile(program(source, "1"), target=nvrtc))
    assert len(compiles) < 8


def test_messages_keep_the_files_own_lines(write, target):
    header = "#include <map>\nstd::map<int, int> f() {\n" + "\n" * 20 + "return {};\n}\n"
    header += "#define TWO(a, b) a + b\n__device__ int g() { return TWO(1,\n2) +\ntypo; }\n"
    main = write({"lib.h": header, "main.cu": program('#include "lib.h"', "g()")})
    with pytest.raises(unigpu.CompileError) as caught:
        unigpu.compile(main, target=target)
    assert re.search(rf"{main.parent}/lib\.h:28:[\d:]* error.*typo", str(caught.value))
    assert "unigpu" not in str(caught.value)


def test_a_header_that_is_not_the_hosts_stays_an_error(target):
    source = program("#include <png.h>\nvoid save(png_image* image) {}", "1")
    with pytest.raises(unigpu.CompileError, match=r'headers=\{"png\.h": ""\}'):
        unigpu.compile(source, target=target)
    assert ": k>" in repr(unigpu.compile(source, target=target, headers={"png.h": ""}))


def test_the_users_own_header_wins_over_one_of_the_host(cpu, write, tmp_path, value_of):
    main = write({"lib/search.h": "#define N 8", "main.cu": program("#include <search.h>", "N")})
    assert value_of(cpu.compile(main, include_dirs=[tmp_path / "lib"])) == 8


def test_a_late_instance_and_a_link_pass_over_host_code_too(cpu, value_of):
    template = "template <int N> __global__ void t(int* p) { *p = N; }"
    assert value_of(cpu.compile(program(template, "0")), "t<6>") == 6
    library = "__host__ __device__ int f() { return 7; } void g() { cudaFree(0); }"
    parts = [
        unigpu.compile(source, target="cpu", relocatable=True)
        for source in (program("__device__ int f();", "f()"), library)
    ]
    assert value_of(cpu.load(unigpu.link(parts))) == 7


def test_the_command_takes_a_whole_program(project):
    path = project.write("solver.cu", program("", "1"))
    assert project.unigpu("compile", path, "--target", "cpu", "-o", "out.bin").returncode == 0
    assert "kernels: k" in repr(unigpu.device("cpu").load(project.folder / "out.bin"))
