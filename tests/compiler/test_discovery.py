"""A module has the kernels and variables of its image. A look at the text only saves a compile."""

import re
import uuid

import numpy as np
import pytest

import unigpu
from unigpu._compiler.build import build, observers
from unigpu._compiler.catalog import census
from unigpu._compiler.catalog.hints import Hints
from unigpu._compiler.names import demangle, full_name

PREFACE = """
    struct V { int x; }; template <class T> __global__ void t(int);
    struct P { int x; __host__ __device__ constexpr P(int x = 0) : x(x) {} };
    enum { one = 1 };
"""


@pytest.mark.parametrize(
    ("source", "kernels"),
    [
        ("void __global__ __launch_bounds__(128, (2)) a(int) {}", ["a"]),
        ("__attribute__((used)) __global__ auto a() -> void {}", ["a"]),
        ("__global__ void only_declared(int);", []),
        ("namespace x::y { inline namespace v { __global__ void a() {} } }", ["x::y::a"]),
        ("namespace x {} namespace z = x; using namespace x; __global__ void a() {}", ["a"]),
        (
            'constexpr auto s = "__global__ void a() {"; constexpr auto r = R"x(})" /*)x";'
            " __global__ void b() {}",
            ["b"],
        ),
        ("const char c = '{'; const int n = 1'000; /* ' */ __global__ void a() {}", ["a"]),
        ("// line \\\n __global__ void a() {}\n__glo\\\nbal__ void b() {}", ["b"]),
        (
            "struct S { constexpr S(int x) : x{x} {} int x; }; constexpr S s{1};"
            " __global__ void a() {}",
            ["a"],
        ),
        ("__device__ V operator+=(V a, V b) { return a; } __global__ void a() {}", ["a"]),
        ("__device__ bool operator==(V, V) { return 1; } __global__ void a() {}", ["a"]),
        ("template <int N = (1 > 0)> __device__ void f() {} __global__ void a() {}", ["a"]),
        ("constexpr int f = [](int) { return 1; }(0); __global__ void a() {}", ["a"]),
        ("template <> __global__ void t<unsigned int>(int) {}", ["t<unsigned int>"]),
        ("extern template __global__ void t<int>(int);", []),
        (
            "#define K __global__ void\n#define NAME a\nK NAME() {}\n#undef NAME\nK NAME() {}",
            ["a", "NAME"],
        ),
        (
            "#define CAT_(a, b) a##b\n#define CAT(a, b) CAT_(a, b)\n#define N 4\n"
            "#define MAKE(t, ...) __global__ void CAT(t##_, N)(int n, ##__VA_ARGS__) {}\n"
            "#define EACH(X) X(int) X(float, int a, int b)\nEACH(MAKE)",
            ["int_4", "float_4"],
        ),
        ("#define a a\n#define abs(x) abs(x)\n__global__ void a() { abs(1); }", ["a"]),
        (
            "#define N 3\n#if N * 2 == 7 || defined(M)\n__global__ void a() {}\n"
            "#elif (N << 1) > 0x5L && !M ? 010 == 8 : 0\n__global__ void b() {}\n"
            "#else\n__global__ void c() {}\n#endif",
            ["b"],
        ),
        ("#if 0\nit's\n#if 1\n#else\n__global__ void a() {}\n#endif\n#endif", []),
        (
            "#ifdef __A__\n__global__ void a(int) {\n#else\n__global__ void a(long) {\n#endif\n}",
            ["a"],
        ),
        ("#ifdef __A__\n__global__ void a() {}\n#else\n__global__ void b() {}\n#endif", ["b"]),
        ("#ifdef assert\n__global__ void a() {}\n#endif", ["a"]),
        (
            "#if __CUDA_ARCH__ < 600\n__global__ void a() {}\n#endif\n"
            "#if __CUDA_ARCH__ >= 600\n__global__ void a() {}\n#endif",
            ["a"],
        ),
    ],
)
def test_kernels_are_found_in_one_compile(nvrtc, compiles, source, kernels):
    catalog = unigpu.compile(f"{PREFACE}\n{source}", target=nvrtc)._catalog
    assert (list(catalog.kernels), catalog.overloaded, len(compiles)) == (kernels, (), 1)


@pytest.mark.parametrize(
    ("source", "variables"),
    [
        ("__device__ int a, *b, c[3 * 2] = {1, 2}, d{4};", "a b c d"),
        ("template <class, class> struct Q {}; __constant__ __align__(16) Q<int, float> a;", "a"),
        ("__device__ float f(float x) { return x; } __device__ float (*a)(float) = f;", "a"),
        ("__device__ struct S { int x; } a; constexpr int b = 1; extern __shared__ int c[];", "a"),
        ("__device__ unsigned int (a)[2], ((b)) = 1, (c[3]);", "a b c"),
        ("namespace n { __device__ P a(one), b(2); __device__ P f(P); }", "n::a n::b"),
        ("__managed__ int m; __device__ int a; __global__ void k() { a = m; }", "a"),
        ("__device__ decltype(1) a; __device__ int f(int (&)[2]), h();", "a"),
        (
            "template <class T, int N> __constant__ T a[N]; __global__ void k(int* p) "
            "{ *p = a<short, 2>[*p]; }",
            "a<short,2>",
        ),
    ],
)
def test_variables_are_found(target, source, variables):
    catalog = unigpu.compile(PREFACE + source, target=target)._catalog
    assert {name.replace(" ", "") for name in catalog.variables} == set(variables.split())


def test_the_image_has_the_last_word(target, monkeypatch):
    source = """
        namespace n { __device__ int count; __global__ void k(float* p) { *p = ++count; } }
        extern "C" __global__ void plain(int) {}
        template <class T, int N> __global__ void t(T) {}
        template __global__ void t<unsigned, 3>(unsigned);
        __global__ void twice(int) {} __global__ void twice(float) {}"""
    expected = unigpu.compile(source, target=target)._catalog
    monkeypatch.setattr(census, "Hints", lambda code: Hints(""))
    found = unigpu.compile(f"{source} // {uuid.uuid4()}", target=target)._catalog
    assert set(found.kernels) == {"n::k", "plain", "t<unsigned int, 3>"}
    assert (list(found.variables), found.overloaded, found.templates) == (
        ["n::count"],
        ("twice",),
        ("t",),
    )
    assert found.kernels["n::k"][:2] == expected.kernels["n::k"][:2]


def test_a_prototype_with_other_parameters_hides_no_kernel(target):
    source = "__global__ void k(float*, int); __global__ void k(int* p, int n = 1) { *p = n; }"
    (entry,) = unigpu.compile(source, target=target)._catalog.kernels.values()
    assert [str(parameter) for parameter in entry.parameters()] == ["int* p", "int n"]


@pytest.mark.parametrize(
    ("declarations", "expression", "has_state"),
    [
        ("namespace n { __device__ P a(one); }", "n::a.x++", True),
        ("__managed__ int m;", "m++", True),
        ("namespace cuda { __device__ int f() { static int n; return ++n; } }", "cuda::f()", True),
        ("__device__ int __f() { static int n; return ++n; }", "__f()", True),
        ("template <class T> __device__ T a;", "a<int>++", True),
        ("__device__ int f() { static int calls; return ++calls; }", "f()", True),
        (
            "__device__ int f(int* p) { static const int* a; auto q = a; a = p; return *q; }",
            "f(p)",
            True,
        ),
        ("__device__ int f() { static int a[1] = {1}, b; return ++b; }", "f()", True),
        ("__device__ int f() { static int n; return ++n; } constexpr int n = 1;", "f()", True),
        (
            "__device__ int f(int i) { static const int a[] = {3, 1, 4, 1, 5}; return a[i]; }",
            "f(*p)",
            False,
        ),
        ("__device__ int f(int i) { static __shared__ int a[9]; return a[i]; }", "f(*p)", False),
        ("__device__ int f() { static struct { int n; } s; return ++s.n; }", "f()", True),
        ("__device__ int f() { static int a[1][1] = {{0}}, n; return ++n; }", "f()", True),
        (
            "template <class> struct B { int n; };"
            "__device__ int f() { static B<const int> s; return ++s.n; }",
            "f()",
            True,
        ),
        (
            "__device__ int f(int i) { constexpr int a[] = {3, 1, 4, 1, 5}; return a[i]; }",
            "f(*p)",
            False,
        ),
        ("constexpr P a(one); __device__ P f(P);", "a.x", False),
        (
            "#include <algorithm>\n__device__ int f(const int& x) { return x; }",
            "f(warpSize)",
            False,
        ),
        (
            "constexpr int n = 6; __device__ int f(int (&)[n], const int& x) { return x; }"
            "template <class T> struct A { static constexpr T v = 1; };"
            "__device__ int f(const int& x) { return x; }",
            "f(n) + f(A<int>::v)",
            False,
        ),
        ("#include <type_traits>", "std::is_same_v<int, V> + std::true_type::value", False),
        ("struct A { __device__ virtual int f() { return 1; } };", "(new A)->f()", False),
        ("", 'sinf(*p) + printf("%d", *p)', False),
    ],
)
def test_what_a_second_image_would_copy_is_known(target, declarations, expression, has_state):
    source = f"{PREFACE}{declarations}\n__global__ void k(int* p) {{ *p = {expression}; }}"
    assert unigpu.compile(source, target=target)._catalog.has_state is has_state


def test_a_constant_with_a_mutable_field_is_state(nvrtc):
    source = (
        "struct C { mutable int n; }; __global__ void k(int* p) { static const C c{}; *p = ++c.n; }"
    )
    assert unigpu.compile(source, target=nvrtc)._catalog.has_state


def test_a_static_variable_that_only_a_late_instance_uses_is_not_copied(cpu):
    module = cpu.compile("""
        enum { one = 1 };
        struct P { int x; constexpr P(int x) : x(x) {} };
        static __device__ P a(one);
        template <class T> __global__ void t(T* out) { *out = a.x++; }""")
    with pytest.raises(KeyError, match="kernels="):
        module["t<int>"]


def test_parameters_are_labelled():
    source = (
        "__global__ void k(const ns::P* __restrict__ p, unsigned int, M<1, 2> m, int a[N], P) {}"
    )
    labels = Hints(source).kernels["k"]
    assert [label.name for label in labels] == ["p", "", "m", "a", ""]
    assert labels[0].type_name == labels[4].type_name == "P"


def test_the_usual_source_is_compiled_once_and_then_never(nvrtc, compiles):
    source = """
        #include "guarded.h"
        #include "guarded.h"
        #if WANTED
        MAKE(wanted)
        #else
        MAKE(unwanted)
        #endif
        __device__ int counter;
        __global__ void twice(int) {}
        __global__ void twice(float) {}
        template <class T> __global__ void t(T) {}"""
    header = (
        "#ifndef _GUARD_\n#define _GUARD_\n#define MAKE(n) __global__ void n() {}\nMAKE(h)\n#endif"
    )
    options = {"headers": {"guarded.h": header}, "defines": {"WANTED": 1}, "kernels": ["t<int>"]}
    binary = unigpu.compile(source, target=nvrtc, **options)
    assert list(binary._catalog.kernels) == ["t<int>", "h", "wanted"]
    assert unigpu.compile(source, target=nvrtc, **options) == binary
    assert len(compiles) == 1


def test_the_compilers_own_macros_cost_no_second_compile(nvrtc, compiles):
    source = """
        #ifdef __HIP__
        __global__ void amd() {} __device__ int amd_only;
        #else
        __global__ void nvidia() {}
        #endif"""
    catalog = unigpu.compile(source, target=nvrtc)._catalog
    assert (list(catalog.kernels), catalog.has_state, len(compiles)) == (["nvidia"], False, 1)


def test_an_error_in_the_source_shows_nothing_of_ours(target):
    with pytest.raises(unigpu.CompileError, match=r"<source>:2:[\d:]* error") as caught:
        unigpu.compile("#define A\n__global__ void k(Unknown x) {}", target=target)
    assert not re.search("<kernels>|unigpu[- ]", str(caught.value))


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("__global__ void k() {}", "j", "j in <source> is not a kernel"),
        ("__global__ void k(int) {} __global__ void k(float) {}", "k", "overloaded"),
        ("template <class T> __global__ void k(T) {}", "k", "is a template"),
        ("template <class T> __global__ void k(T) {}", "k<3>", "arguments do not fit"),
        ("__global__ void k() {", "k", "never closed"),
    ],
)
def test_a_listed_kernel_that_is_not_there_is_explained(nvrtc, source, name, message):
    with pytest.raises(unigpu.CompileError, match=message):
        unigpu.compile(source, target=nvrtc, kernels=[name])


def test_a_kernel_is_found_by_a_name_that_a_macro_or_a_using_gives_it(cpu, value_of):
    module = cpu.compile("""
        #define NAME real
        namespace n { __global__ void NAME(int* p) { *p = 1; } }
        using namespace n;""")
    assert module["NAME"] is module["real"] is module["n::real"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("saxpy", "saxpy"),
        ("_Z5saxpyfPKfPfi", "saxpy"),
        ("_ZN2nsL5tableE", "ns::table"),
        ("_ZN2ns12_GLOBAL__N_11kIfEEvPT_", "ns::k"),
        ("_ZN7kernels7add_one17h5f3a9c0e12d4b687E", "kernels::add_one"),
        ("_Z99short", "_Z99short"),
    ],
)
def test_symbols_give_their_qualified_names(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("saxpy", ("saxpy", "")),
        ("_ZN2ns12_GLOBAL__N_11kIfLi4EEEvPT_", ("ns::k<float, 4>", "(float*)")),
        ("_Z1kPFviE", ("k", "(void (*)(int))")),
        ("_Z4tapsIdE", ("taps<double>", "")),
        ("_ZZ1fvE5calls", ("", "")),
        ("_Z99short", ("", "")),
    ],
)
def test_symbols_give_the_names_that_source_would_use(symbol, expected):
    assert full_name(symbol) == expected


def test_observers_can_replay_every_compile_for_another_target(cpu, nvrtc):
    seen = []
    observers.append(lambda program, target: seen.append((program, target)))
    try:
        for _ in range(2):
            module = cpu.compile("template <class T> __global__ void t(T) {}")
        module["t<char>"]
    finally:
        observers.pop()
    assert [target for _, target in seen] == ["cpu"] * 3
    assert len({program for program, _ in seen}) == 2
    assert list(build(seen[-1][0], nvrtc)[0]._catalog.kernels) == ["t<char>"]


def test_operators_leave_a_module_free_to_make_instances_later(cpu):
    triple = np.dtype([("a", "f8"), ("b", "f8"), ("c", "f8")])  # Its atomic form takes a lock.
    operators = [
        unigpu.reduction("sum", np.float16),
        unigpu.ReductionOp("add_a", lhs=triple, identity=(0, 0, 0), apply="lhs.a += rhs.a;"),
    ]
    module = cpu.compile("template <class T> __global__ void t(T) {}", reductions=operators)
    assert module["t<int>"].name == "t<int>"
