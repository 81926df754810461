"""`--all-tests` and `--cupy`, on projects that know nothing of the fixture."""

import html
import re
from xml.etree import ElementTree

import pytest

from unigpu.testing._report import load

KERNELS = """
    import numpy as np, unigpu

    DEVICE = unigpu.device()
    KERNEL = DEVICE.compile("__global__ void store(int* x, int i) { x[i] = 1; }")["store"]

    def store(i):
        KERNEL(DEVICE.zeros(4, np.int32), i, grid=1, block=1)
"""

# What the matrix asks of the real one.
FAKE_CUPY = """
    from types import SimpleNamespace as Names
    import os

    def count():
        if "TOO_OLD" in os.environ:
            raise RuntimeError("the driver is too old")

    __version__ = "99.1"
    cuda = Names(runtime=Names(is_hip="FOR_HIP" in os.environ, getDeviceCount=count))
"""


def results(project, column=0):
    found = load(project.folder / "r.json")[column].results
    return {test.split("::")[-1]: result for test, result in found.items()}


def outcomes(project, column=0):
    return {test: result.outcome for test, result in results(project, column).items()}


def test_every_test_runs_in_every_column_on_the_device_that_it_got_at_import(project):
    project.write(
        "pytest.ini", "[pytest]\naddopts = -p xdist -n 2 -p unigpu\ntestpaths = test_a.py"
    )
    project.write("conftest.py", "import unigpu\nDEVICE = unigpu.device()")
    project.write("test_not_in_testpaths.py", "1 / 0")
    project.write(
        "test_a.py",
        """
        import conftest, pytest, unigpu, unittest

        @pytest.mark.parametrize("name", ["cpu"])
        def test_plain(name): assert conftest.DEVICE is unigpu.device()

        def test_fixture(unigpu_device): assert unigpu_device is conftest.DEVICE

        @pytest.mark.usefixtures("unigpu_device")
        class TestOld(unittest.TestCase):
            def test_lanes(self):
                for most in (64, 32, 32):
                    with self.subTest(most=most):
                        self.assertLessEqual(conftest.DEVICE.properties.warp_size, most)
        """,
    )
    result = project.unigpu("matrix", "--all-tests", "--json=r.json", "--jobs=3")
    report = load(project.folder / "r.json")
    assert [c.name for c in report] == ["cuda", "hip", "cpu", "cpu+warp64", "cpu+check"]
    assert [c.state for c in report] == ["absent"] * 2 + ["ran"] * 3, result.stdout
    passed = dict.fromkeys(["test_plain[cpu]", "test_fixture", "test_lanes"], "passed")
    assert outcomes(project, 2) == outcomes(project, 4) == passed
    assert outcomes(project, 3) == passed | {"test_lanes": "failed"}
    assert re.search(
        r"(?s)most=32.*64 not less than or equal to 32.*most=32\), the same", result.stdout
    )
    assert (result.returncode, "CuPy" in result.stdout) == (1, False)


def test_a_finding_belongs_to_whatever_queued_the_kernel(project):
    project.write("kernels.py", KERNELS)
    project.write("test_import.py", "from kernels import store\nstore(4)\ndef test_never(): pass")
    project.write(
        "test_user.py",
        """
        import pytest, unigpu, unittest
        from kernels import DEVICE, store

        class TestOld(unittest.TestCase):
            def test_0_fine(self): store(0)
            def test_1_unwaited(self): store(5)
            def test_2_fails_too(self): store(6); self.fail("wrong answer")
            def test_3_skips(self): store(7); self.skipTest("too late")
            def test_4_fine(self): store(0)

        class TestShared:
            @classmethod
            def teardown_class(cls): store(10)
            def test_first(self): pass
            @pytest.mark.skip
            def test_last(self): pass

        def test_wrapped():
            try:
                store(8); DEVICE.synchronize()
            except unigpu.Error:
                raise RuntimeError("the library's own words") from None

        def test_expected():
            with pytest.raises(unigpu.CheckError):
                store(9); DEVICE.synchronize()
        """,
    )
    flags = ["--unigpu-all-tests", "--unigpu-backends=cpu+check", "--unigpu-json=r.json"]
    output = project.pytest(*flags, "--continue-on-collection-errors").stdout
    past_the_end = {
        test: (result.outcome, [int(re.search(r"(\d+) bytes past", f)[1]) for f in result.findings])
        for test, result in results(project).items()
    }
    assert past_the_end == {
        "test_import.py": ("failed", [0]),
        "test_0_fine": ("passed", []),
        "test_1_unwaited": ("failed", [4]),
        "test_2_fails_too": ("failed", [8]),
        "test_3_skips": ("failed", [12]),
        "test_4_fine": ("passed", []),
        "test_first": ("passed", []),
        "test_last": ("failed", [24]),
        "test_wrapped": ("failed", [16]),
        "test_expected": ("passed", []),
    }
    assert output.index("8 bytes past the end") < output.index("ERRORS")


def test_rules_allow_findings_where_they_are_given_and_the_matrix_counts_them(project):
    source = "__global__ void k(int* x, int i, int n) {\\n x[i] = 1; \\n x[0] = 1 << n; }"
    project.write(
        "pytest.ini", "[pytest]\naddopts = --strict-markers\nunigpu_allow =\n race\n shift"
    )
    project.write(
        "conftest.py",
        f"""
        import unigpu
        KERNEL = unigpu.device().compile("{source}")["k"]
        def run(i, n): KERNEL(unigpu.device().zeros(4, "i4"), i, n, grid=1, block=1)
        run(1, 40)
        """,
    )
    project.write(
        "test_user.py",
        """
        import os, pytest
        from conftest import run

        @pytest.mark.unigpu_allow("bounds@<source>:2")
        class TestMarked:
            @pytest.mark.unigpu_allow("mask")
            def test_allowed(self):
                assert set(os.environ["UNIGPU_CHECK_ALLOW"].split(",")) > {"mask", "stream"}
                run(4, 40)

        def test_unmarked(): run(4, 1)

        @pytest.mark.unigpu_allow("bounds@<source>:3")
        def test_another_line(): run(4, 1)

        @pytest.mark.unigpu_allow("bonds")
        def test_mistyped(): pass
        """,
    )
    flags = ["--all-tests", "--backends=cpu+check", "--json=r.json", "--html=r.html"]
    output = project.unigpu("matrix", *flags, UNIGPU_CHECK_ALLOW="stream").stdout
    assert list(outcomes(project).values()) == ["passed"] + ["failed"] * 3, output
    assert "the marker unigpu_allow: 'bonds' is no rule" in output
    (column,) = load(project.folder / "r.json")
    assert column.allowed == {"shift@<source>:3": 2, "bounds@<source>:2": 1}
    for text in output, html.unescape((project.folder / "r.html").read_text()):
        assert "3 findings allowed" in text
        assert "Allowed on cpu+check: shift@<source>:3, 2 times" in text

    refused = project.pytest("-o", "unigpu_allow=race@")
    assert (refused.returncode, "the setting unigpu_allow: 'race@'" in refused.stderr) == (4, True)


def test_a_file_that_cannot_be_imported_or_a_crash_spares_the_rest(project):
    (project.folder / "root").mkdir()
    project.write("root/pytest.ini", "[pytest]\naddopts = -p no:unigpu --import-mode=importlib")
    files = {
        "test_a.py": "import sys; sys.exit(0)",
        "test_b.py": "import no_such_module",
        "test_c.py": "import unittest; raise unittest.SkipTest('no data')",
        "test_d.py": "import os\ndef test(): os._exit(3)",
        "test_e.py": "import not_installed\ndef test(): pass",
    }
    project.write("not_installed.py", "")
    for name, source in files.items():
        project.write(name, source)
    flags = ["--all-tests", "--backends=cpu", "--json=r.json"]
    # Outside the rootdir, pytest calls both tests `::test`.
    result = project.unigpu("matrix", *flags, *files, "--", "-c", "root/pytest.ini")
    (column,) = load(project.folder / "r.json")
    assert (result.returncode, column.state) == (1, "ran"), result.stdout
    assert {test: result.outcome for test, result in column.results.items()} == {
        "test_a.py": "failed",
        "test_b.py": "failed",
        "test_c.py": "skipped",
        "test_d.py::test": "failed",
        "test_e.py::test": "passed",
    }


@pytest.mark.parametrize(
    ("opens", "status"), [("", 0), ("unigpu.device()", 1)], ids=["set", "used"]
)
def test_a_project_that_chooses_a_backend_does_not_pass_for_another(project, opens, status):
    project.write(
        "conftest.py", f"import os, unigpu\nos.environ['UNIGPU_BACKEND'] = 'cpu'\n{opens}"
    )
    project.write(
        "test_user.py",
        "import unigpu\nDEVICE = unigpu.device()\ndef test(): assert DEVICE.target == 'cpu+warp64'",
    )
    result = project.unigpu("matrix", "--all-tests", "--backends=cpu+warp64")
    assert result.returncode == status, result.stdout
    assert ("set UNIGPU_BACKEND to 'cpu'" in result.stdout) == bool(status)


def test_pytest_shows_the_results_of_several_columns_as_its_own(project):
    project.write(
        "test_user.py",
        """
        import pytest, unigpu, warnings
        LANES = unigpu.device().properties.warp_size

        @pytest.mark.parametrize("most", [32])
        def test_lanes(most): assert LANES <= most

        @pytest.mark.xfail(reason="known")
        def test_known(): 1 / 0

        def test_skips():
            warnings.warn("mind the dtype", unigpu.PortabilityWarning)
            pytest.skip("no data")
        """,
    )
    project.write("conftest.py", "def pytest_xdist_setupnodes(): raise SystemExit('a worker')")
    flags = ["--unigpu-all-tests", "--unigpu-backends=hip,cpu,cpu+warp64", "--unigpu-json=r.json"]
    result = project.pytest(*flags, "--junitxml=j.xml", "-p", "xdist", "-n", "2")
    assert "1 failed, 1 passed, 3 skipped, 2 xfailed" in result.stdout, result.stdout
    assert result.returncode == 1
    for text in [
        "assert 64 <= 32",
        "hip is absent: no AMD GPU",
        "Warning on cpu, cpu+warp64: test_user.py:12: mind the dtype",
        "use --unigpu-backends=cpu+check+warp64",
    ]:
        assert text in result.stdout
    failed = ElementTree.parse(project.folder / "j.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["test_lanes[cpu+warp64-32]"]
    assert list(outcomes(project, 2).values()) == ["failed", "xfailed", "skipped"]


def test_the_stand_in_comes_before_plugins_and_conftest_and_reaches_child_processes(project):
    project.write(".site/cupy.py", FAKE_CUPY)
    project.write(".site/early.py", "import cupy")
    project.write("pytest.ini", "[pytest]\naddopts = -p early")
    project.write("conftest.py", "import cupy\nMADE = cupy.arange(3)")
    project.write(
        "test_user.py",
        """
        import conftest, pytest, subprocess, sys

        def test_here(): assert conftest.MADE.get().tolist() == [0, 1, 2]

        def test_child():
            code = "import cupyx, cupy, unigpu; print(cupy.arange(2).size, unigpu.device().target)"
            assert subprocess.check_output([sys.executable, "-c", code]) == b"2 cpu+warp64\\n"

        def test_skips(): pytest.skip("needs two GPUs")
        """,
    )
    result = project.unigpu("matrix", "--cupy", "--backends=cpu+warp64", "--json=r.json")
    assert result.returncode == 0, result.stdout
    assert re.search(r"2 passed, 1 skipped \(.*stand-in for CuPy\)", result.stdout)
    assert "1 skipped: needs two GPUs" in result.stdout
    assert load(project.folder / "r.json")[0].cupy == "stand-in"

    too_late = project.pytest("--unigpu-cupy", "--unigpu-backends=cpu")
    assert (too_late.returncode, "cupy was already imported" in too_late.stderr) == (4, True)


def test_a_finding_that_a_cupy_library_catches_is_a_warning(project):
    project.write(
        "test_user.py",
        """
        import contextlib, cupy, pytest, unigpu, warnings
        SOURCE = 'extern "C" __global__ void k(int* x, int i) { x[i] = 1; }'

        def store(i, dtype="i4"):
            x = cupy.zeros(4, dtype)
            cupy.RawKernel(SOURCE, "k")((1,), (1,), (x, i))
            x.get()

        def test_falls_back():
            for n in range(11): warnings.warn(f"minor {n}", unigpu.PortabilityWarning)
            with contextlib.suppress(Exception): store(4)

        def test_skips():
            try: store(0, "f4")
            except Exception: pytest.skip("no GPU")

        def test_fails(): store(5)

        def test_fine(): store(0)
        """,
    )
    output = project.unigpu("matrix", "--cupy", "--backends=cpu+check", "--json=r.json").stdout
    assert list(outcomes(project).values()) == ["passed", "skipped", "failed", "passed"], output
    *_, overrun, dtype = load(project.folder / "r.json")[0].warnings
    assert ("0 bytes past the end" in overrun, "float32 array as int" in dtype) == (True, True)
    assert re.findall(r"test_user.py:(\d+): Something caught a CheckError", output) == ["10", "14"]
    assert "1 more warnings" in output


def test_one_column_keeps_the_workers_of_xdist(project):
    project.write("conftest.py", "import cupy")
    project.write(
        "test_user.py",
        """
        import cupy
        def test(worker_id): assert (worker_id, cupy.empty(2, "i4").size) == ("gw0", 2)
        """,
    )
    flags = ["--unigpu-cupy", "--unigpu-json=r.json", "-p", "xdist", "-n", "1"]
    result = project.pytest(*flags, UNIGPU_BACKEND="cpu")
    assert outcomes(project) == {"test": "passed"}, result.stdout
    assert "cpu: unigpu's stand-in for CuPy" in result.stdout


@pytest.mark.parametrize(
    ("column", "variable", "expected", "warning"),
    [
        ("cuda", "USUAL", "99.1", ""),
        ("cuda", "FOR_HIP", "stand-in", ""),
        ("cuda", "TOO_OLD", "stand-in", "RuntimeError: the driver is too old"),
    ],
)
def test_the_real_cupy_is_used_where_it_drives_the_device(
    project, column, variable, expected, warning
):
    project.write(".site/cupy.py", FAKE_CUPY)
    project.write(
        ".site/sitecustomize.py",
        """
        import unigpu.cuda, unigpu_toy
        unigpu.cuda.backend = unigpu_toy.backend
        """,
    )
    project.write("test_user.py", "import cupy\ndef test(): assert cupy.__version__ == '99.1'")
    flags = ["--cupy", "--json=r.json"]
    result = project.unigpu("matrix", *flags, UNIGPU_BACKEND=column, **{variable: "1"})
    (report,) = load(project.folder / "r.json")
    assert (report.state, report.cupy) == ("ran", expected), result.stdout
    assert outcomes(project) == {"test": "failed" if expected == "stand-in" else "passed"}
    assert ("CuPy 99.1" in result.stdout) == (expected == "99.1")
    assert [w.partition("used. ")[2] for w in report.warnings] == ([warning] if warning else [])
