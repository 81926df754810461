from unigpu.testing._report import load

TESTS = """
    import pytest

    PORTABLE = "template <class T> __global__ void k(T* x) { x[0] = 1; }"
    HOST_ONLY = "#ifndef UNIGPU_CPU\\n#error not for a GPU\\n#endif\\n" + PORTABLE
    BAD_FOR_CHAR = '''template <class T> __global__ void k() {
    #ifndef UNIGPU_CPU
        static_assert(sizeof(T) > 1, "not for char");
    #endif
    }'''

    @pytest.fixture(scope="module")
    def shared(unigpu_device):
        return unigpu_device.compile(HOST_ONLY)

    def test_portable(unigpu_device): unigpu_device.compile(PORTABLE, kernels=["k<int>"])
    def test_shared_1(shared): pass
    def test_shared_2(shared): pass
    def test_no_kernel(unigpu_device): pass
    def test_late_instance(unigpu_device): unigpu_device.compile(BAD_FOR_CHAR)["k<char>"]
    def test_64_lanes(unigpu_device): unigpu_device.compile(PORTABLE, warp_size=64)
"""
EXPECTED = {
    "test_portable": "compiled",
    "test_shared_1": "failed",
    "test_shared_2": "failed",
    "test_late_instance": "failed",
    "test_64_lanes": "skipped",
}


def check(path):
    ran, compiled = load(path)[:2]
    assert [result.outcome for result in ran.results.values()] == ["passed"] * 6
    assert (ran.state, compiled.state, compiled.compile_only) == ("ran", "ran", True)
    assert {t.split("::")[1]: r.outcome for t, r in compiled.results.items()} == EXPECTED
    assert "not for char" in compiled.results["test_user.py::test_late_instance"].log


def test_every_kernel_is_compiled_for_the_targets(project):
    project.write("test_user.py", TESTS)
    project.environment["UNIGPU_BACKEND"] = "cpu+warp64"

    result = project.unigpu("matrix", ".", "--compile-for=cuda:sm_80", "--json=a.json")
    assert result.returncode == 1
    assert "1 compiled, 1 skipped (compile-only: nothing was run)" in result.stdout
    check(project.folder / "a.json")

    flags = ["--unigpu-compile-for=cuda:sm_80", "--unigpu-json=b.json"]
    result = project.pytest("-p", "xdist", "-n", "1", *flags)
    assert (result.returncode, "6 passed, 3 errors" in result.stdout) == (1, True), result.stdout
    check(project.folder / "b.json")


def test_the_cpus_own_loops_are_not_compiled_for_a_gpu_but_their_operator_is(project):
    project.write(
        "test_user.py",
        """
        import pytest, unigpu

        @pytest.mark.parametrize("macro", ["NEVER_DEFINED", "UNIGPU_CUDA"])
        def test_transposed(unigpu_device, macro):
            code = f"lhs += rhs;\\n#ifdef {macro}\\noops;\\n#endif\\n"
            op = unigpu.ReductionOp("mine", lhs="f4", identity=0, apply=code)
            op.apply(unigpu_device.zeros((64, 64), "f4"), unigpu_device.zeros((64, 64), "f4").T)
        """,
    )
    project.unigpu("matrix", ".", "--backends=cpu", "--compile-for=cuda:sm_80", "--json=a.json")
    portable, broken = load(project.folder / "a.json")[1].results.values()
    assert (portable.outcome, broken.outcome, "oops" in broken.log) == ("compiled", "failed", True)
