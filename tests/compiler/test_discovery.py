"""Kernels and variables are found before compiling, so that one compile is enough."""

import numpy as np
import pytest

import unigpu
from unigpu._compiler import preprocessor
from unigpu._compiler.build import build, observers
from unigpu._compiler.discovery import discover
from unigpu._compiler.names import demangle


@pytest.mark.parametrize(
    ("source", "kernels"),
    [
        ("void __global__ __launch_bounds__(128, (2)) a(int) {}", ["a"]),
        ("[[deprecated]] __attribute__((used)) __global__ auto a() noexcept -> void {}", ["a"]),
        ("__global__ void only_declared(int);", []),
        ("namespace x::y { inline namespace v { __global__ void a() {} } }", ["x::y::a"]),
        ("namespace z = x; using namespace x; __global__ void a() {}", ["a"]),
        ('auto s = "__global__ void a() {"; auto r = R"x(})" /*)x"; __global__ void b() {}', ["b"]),
        ("char c = '{'; int n = 1'000; /* ' */ __global__ void a() {}", ["a"]),
        ("// line \\\n __global__ void a() {}\n__glo\\\nbal__ void b() {}", ["b"]),
        ("struct S { S(int x) : x{x} {} int x; } s{1}; __global__ void a() {}", ["a"]),
        ("__device__ V operator+=(V a, V b) { return a; } __global__ void a() {}", ["a"]),
        ("__device__ bool operator==(V, V) { return 1; } __global__ void a() {}", ["a"]),
        ("template <int N = (1 > 0)> __device__ void f() {} __global__ void a() {}", ["a"]),
        ("auto f = [](int) { return 1; }; __global__ void a() {}", ["a"]),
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
        ("#define a a\n#define f(x) f(x)\n__global__ void a() { f(1); }", ["a"]),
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
        ("#ifdef __A__\n__global__ void a() {}\n#else\n__global__ void b() {}\n#endif", ["a", "b"]),
    ],
)
def test_kernels_are_found(source, kernels):
    found = discover(source, {})
    assert (list(found.kernels), found.overloaded) == (kernels, set())


@pytest.mark.parametrize(
    ("source", "variables", "has_hidden_state"),
    [
        ("__device__ int a, *b, c[N * 2] = {1, 2}, d{4};", ["a", "b", "c", "d"], False),
        ("__constant__ __align__(16) Pair<int, float> a;", ["a"], False),
        ("__device__ float (*a)(float) = f; __device__ float f(float);", ["a"], False),
        ("__device__ struct { int x; } a; extern __device__ int b;", ["a"], False),
        ("constexpr __device__ int a = 1; extern __shared__ int b[];", [], False),
        ("template <class T> __device__ T a;", [], True),
        ("int unmarked;", [], True),
        ("__device__ unsigned int (a)[2], ((b)) = 1, (c[N]);", ["a", "b", "c"], False),
        ("static __constant__ ns::P<int> (a);", ["a"], False),
        ("__device__ int f(T); __device__ ns::P g(T); __device__ int (max)(T);", [], False),
        ("void f() { static int (calls); }", [], True),
        ("struct S { static P f(T); static If<(B)> g(T); static void h(T); };", [], False),
        ("constexpr int z = 0; __device__ P a(1, z), b(z), c(make(-1));", ["a", "b", "c"], False),
        ("__device__ decltype(1) a; __device__ int f(int (&)[2]), g(...), h();", ["a"], False),
        ("void f() { static int calls(0); }", [], True),
        ("void f() { static const int* last; }", [], True),
        ("void f() { static __align__(16) int a[4]; }", [], True),
        ("void f() { static int (*last)(int); }", [], True),
        ("struct S { static const int* g(...); static If<(sizeof(T) > 4)> h(T); };", [], False),
        ("const int a = 1; struct S; struct T : S {}; enum E : int; namespace n = m;", [], False),
        ("__device__ int f() { static int calls; return ++calls; }", [], True),
        ("void f() { static const int a = 1; static __shared__ int b; }", [], False),
        ("void f() { __shared__ static int b; } struct S { static int g() {} };", [], False),
    ],
)
def test_variables_are_found(source, variables, has_hidden_state):
    found = discover(source, {})
    assert (list(found.variables), found.has_hidden_state) == (variables, has_hidden_state)


@pytest.mark.parametrize(
    ("declaration", "has_state"),
    [
        ("namespace n { __device__ P a(one); }", True),
        ("namespace n { __device__ P (a){one}; }", True),
        ("namespace n { constexpr P a(one); __device__ P f(P); }", False),
        ("namespace n { constexpr P a(one); __device__ Box<(a.x)> f(); }", False),
    ],
)
def test_symbols_tell_a_variable_from_a_function(nvrtc, declaration, has_state):
    source = f"""
        enum {{ one = 1 }};
        struct P {{ int x; __host__ __device__ constexpr P(int x) : x(x) {{}} }};
        template <int> struct Box {{}};
        {declaration}
        template <class T> __global__ void t(T* out) {{ *out = n::a.x; }}"""
    assert unigpu.compile(source, target=nvrtc)._catalog.has_state is has_state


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
    labels = discover(source, {}).kernels["k"]
    assert [label.name for label in labels] == ["p", "", "m", "a", ""]
    assert labels[0].type_name == labels[4].type_name == "P"


def test_a_macro_that_explodes_is_refused(monkeypatch):
    monkeypatch.setattr(preprocessor, "MAX_EXPANDED_TOKENS", 10_000)
    source = "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "M0"
    with pytest.raises(unigpu.CompileError, match="expand to more than 10,000"):
        discover(source, {})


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


def test_a_wrong_guess_costs_one_more_compile(nvrtc, compiles):
    source = """
        #ifdef __HIP__
        __global__ void amd() {} __device__ int amd_only;
        #else
        __global__ void nvidia() {}
        #endif"""
    catalog = unigpu.compile(source, target=nvrtc)._catalog
    assert (list(catalog.kernels), catalog.has_state, len(compiles)) == (["nvidia"], False, 2)


def test_an_error_in_the_source_costs_one_compile_and_shows_nothing_of_ours(nvrtc, compiles):
    with pytest.raises(unigpu.CompileError, match="<source>:2: error") as caught:
        unigpu.compile("\n__global__ void k(Unknown x) {}", target=nvrtc)
    assert "<kernels>" not in str(caught.value)
    assert len(compiles) == 1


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


def test_a_kernel_that_the_search_missed_is_compiled_when_asked_for(cpu):
    # The search takes a macro of an ordinary name to be undefined, but unigpu defines this one.
    module = cpu.compile("#ifdef assert\n__global__ void k() {}\n#endif")
    assert "none" in repr(module)
    assert module["k"].name == "k"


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
    assert list(build(seen[-1][0], nvrtc)._catalog.kernels) == ["t<char>"]


def test_operators_leave_a_module_free_to_make_instances_later(cpu):
    triple = np.dtype([("a", "f8"), ("b", "f8"), ("c", "f8")])  # Its atomic form takes a lock.
    operators = [
        unigpu.reduction("sum", np.float16),
        unigpu.ReductionOp("add_a", lhs=triple, identity=(0, 0, 0), apply="lhs.a += rhs.a;"),
    ]
    module = cpu.compile("template <class T> __global__ void t(T) {}", reductions=operators)
    assert module["t<int>"].name == "t<int>"
