"""`unigpu matrix` on a user's tests."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from unigpu.testing._report import ColumnReport, Result, load, to_json

# As on an NVIDIA GPU, a fault is one KernelError, after which the process has lost the device.
FRAGILE_BACKEND = """
    import unigpu, unigpu_toy

    faults = []

    class Driver(unigpu_toy.ToyDriver):
        def synchronize(self):
            if faults:
                error, faults[0] = faults[0], unigpu.DeviceLostError("lost")
                raise error

    backend = unigpu_toy.ToyBackend()
    backend.open = lambda index, options: Driver(index, "fragile")
"""

DISASTERS = """
    import ctypes, os, pytest, unigpu, fragile_plugin

    def test_first(unigpu_device): pass

    def test_fault(unigpu_device):
        os.write(2, b"the driver's own words")
        fragile_plugin.faults.append(unigpu.KernelError("illegal address"))

    def test_after_fault(unigpu_device): pass

    def test_segfault(unigpu_device): ctypes.string_at(8)

    def test_after_segfault(unigpu_device): pass

    def test_exit(unigpu_device): os._exit(0)

    def test_last(unigpu_device): pass
"""


def row(output, name):
    return re.search(rf"^ *{name}  (.*)", output, re.MULTILINE)[1].split()


def test_the_table(project):
    overridden = "-p xdist -n 2 -v --unigpu-require=hip --unigpu-compile-for=hip:gfx90a"
    project.write("pytest.ini", f"[pytest]\naddopts = {overridden}\nfilterwarnings = error")
    project.write(
        "test_user.py",
        """
        import pytest, unigpu

        AT_IMPORT = unigpu.device()

        def test_same(unigpu_device):
            assert unigpu_device is AT_IMPORT

        @pytest.mark.parametrize("lanes", [32, 32.0, 64])
        def test_lanes(unigpu_device, lanes):
            print("looking for", lanes)
            assert unigpu_device.properties.warp_size <= lanes

        def test_without_the_fixture():
            raise AssertionError
        """,
    )
    project.write("test_whole.py", "import pytest; pytest.importorskip('no_such_module')")
    result = project.unigpu("matrix", ".", "--json", "r.json", "--jobs", "2")
    assert row(result.stdout, "test_whole.py") == ["absent", "absent", "skip", "skip"]
    assert result.returncode == 1
    assert row(result.stdout, "test_same") == ["absent", "absent", "pass", "pass"]
    assert row(result.stdout, "test_lanes") == ["absent", "absent", "pass", "3", "FAIL", "2/3"]
    assert "test_without_the_fixture" not in result.stdout
    for text in ["assert 64 <= 32", "looking for 32.0", "absent: no AMD GPU is visible"]:
        assert text in result.stdout
    assert result.stdout.endswith("FAILED in cpu+warp64\n")
    assert "4/4  2 failed, 2 passed, 1 skipped" in result.stderr
    merged = project.unigpu("matrix", "--merge", "r.json")
    assert (merged.returncode, merged.stdout) == (1, result.stdout)


def test_a_fault_or_a_crash_fails_one_test(project):
    project.install_backend("fragile", FRAGILE_BACKEND)
    project.write("test_user.py", DISASTERS)
    project.unigpu("matrix", "test_user.py", "--backends", "fragile", "--json", "r.json")
    (column,) = load(project.folder / "r.json")
    results = list(column.results.values())
    assert column.state == "ran"
    assert [result.outcome for result in results] == ["passed", "failed"] * 3 + ["passed"]
    assert re.search(r"(?s)illegal address.*the driver's own words", results[1].log)
    assert re.search(r"(?s)killed by signal 11.*test_segfault", results[3].log)
    assert "exited with status 0 during this test" in results[5].log

    plain = project.pytest("--unigpu-backends=fragile", "-k", "test_fault or after_fault")
    assert "a kernel fault in test_user.py::test_fault[fragile] left fragile" in plain.stdout


def test_a_fault_at_import_fails_one_file(project):
    project.install_backend("fragile", FRAGILE_BACKEND)
    fault = "fragile_plugin.faults.append(unigpu.KernelError('illegal address'))"
    project.write("test_a.py", f"import unigpu, fragile_plugin\nunigpu.device()\n{fault}")
    project.write("test_b.py", "def test(): pass")
    project.unigpu("matrix", "--all-tests", "--backends=fragile", "--json=r.json")
    faulty, other = load(project.folder / "r.json")[0].results.values()
    assert (faulty.outcome, other.outcome) == ("failed", "passed")
    assert "illegal address" in faulty.log


def test_a_hung_test_is_stopped(project):
    project.write(
        "test_user.py",
        """
        import signal
        def test_hangs(unigpu_device): signal.pause()
        def test_next(unigpu_device): pass
        """,
    )
    project.install_backend("toy")
    result = project.unigpu("matrix", ".", "--timeout", "2", UNIGPU_BACKEND="toy")
    assert "stopped after 2 s (--timeout)" in result.stdout
    assert row(result.stdout, "test_hangs") + row(result.stdout, "test_next") == ["FAIL", "pass"]


@pytest.mark.parametrize(
    ("source", "arguments", "status", "message"),
    [
        ("", ["--", "-k", "test_good"], 0, "Passed on cpu"),
        ("", ["--", "-k", "nothing"], 1, "no selected test takes the fixture"),
        ("", ["--", "--no-such-flag"], 1, "unrecognized arguments: --no-such-flag"),
        ("", ["--backends", "hip"], 0, "No test ran"),
        ("", ["--backends", "hip", "--require", "hip"], 1, "BROKEN: UnavailableError: hip is abs"),
        ("", ["--compile-for", "toy:t1"], 1, "BROKEN: UnavailableError: the toy backend has no"),
        ("import no_such_module", [], 1, "No module named 'no_such_module'"),
        ("import os; os.abort()", [], 1, "signal 6 (Aborted) while it imported this file"),
        ("import atexit, os; atexit.register(os.abort)", [], 1, "1 passed; BROKEN: pytest was k"),
    ],
    ids=["chosen", "none", "flag", "absent", "required", "target", "import", "crash", "at exit"],
)
def test_the_exit_status(project, source, arguments, status, message):
    project.install_backend("toy")
    project.write("test_user.py", f"{source}\ndef test_good(unigpu_device): pass")
    result = project.unigpu("matrix", ".", *arguments, UNIGPU_BACKEND="cpu")
    assert (result.returncode, message in result.stdout) == (status, True), result.stdout


def test_a_required_backend_is_missed_even_if_every_test_is_skipped(project):
    project.write("test_user.py", "import pytest; pytest.importorskip('no_such_module')")
    result = project.unigpu("matrix", ".", "--backends", "hip", "--require", "hip")
    assert (result.returncode, "hip is absent" in result.stdout) == (1, True), result.stdout


def test_a_test_that_cannot_be_repeated_for_each_backend_is_not_left_out(project):
    project.write(
        "test_user.py",
        """
        import pytest, unittest
        def test_good(unigpu_device): pass

        @pytest.mark.usefixtures("unigpu_device")
        class TestOld(unittest.TestCase):
            def test_bad(self): self.fail()
        """,
    )
    result = project.unigpu("matrix", ".", "--backends", "cpu")
    assert (result.returncode, row(result.stdout, "TestOld::test_bad")) == (1, ["FAIL"])
    assert "unigpu_device must be an argument" in result.stdout


def test_a_run_that_ends_early_with_status_0_is_broken(project):
    project.write(
        "conftest.py",
        """
        def pytest_runtestloop(session):
            session.config.hook.pytest_runtest_protocol(item=session.items[0], nextitem=None)
            return True
        """,
    )
    project.write("test_user.py", "def test_a(unigpu_device): pass\ndef test_b(unigpu_device): 1/0")
    result = project.unigpu("matrix", ".", "--backends", "cpu")
    assert (result.returncode, "after 1 of 2 tests" in result.stdout) == (1, True), result.stdout


def test_a_process_that_hangs_outside_a_test_is_stopped(project):
    project.write(
        "test_user.py",
        """
        import threading
        def test_leaves_a_thread(unigpu_device):
            threading.Thread(target=threading.Event().wait).start()
        """,
    )
    impatient = (
        "import runpy, unigpu.testing._column_run as run; run._ALLOWANCE_S = 2; "
        "runpy.run_module('unigpu', run_name='__main__')"
    )
    result = project.python("-c", impatient, "matrix", ".", "--backends=cpu", "--timeout=1")
    assert (result.returncode, "outside any test (--timeout)" in result.stdout) == (1, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "kill"])
def test_an_interrupted_run_keeps_its_results_and_leaves_no_child(project, number):
    project.write(
        "test_user.py",
        """
        import os, pathlib, signal
        def test_quick(unigpu_device): pathlib.Path("pid").write_text(str(os.getpid()))
        def test_endless(unigpu_device): signal.pause()
        """,
    )
    terminal, child_side = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "unigpu", "matrix", ".", "--backends=cpu", "--json=r.json"],
        cwd=project.folder,
        env=project.environment | {"TERM": "xterm", "COLUMNS": "100", "LINES": "24"},
        stdout=subprocess.DEVNULL,
        stderr=child_side,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(child_side)
        shown = b""
        try:
            while b"[##########..........] 1/2  1 passed  test_endless" not in shown:
                shown += os.read(terminal, 4096)
        finally:
            process.send_signal(number)
        while number == signal.SIGTERM and process.poll() is None:  # `timeout` sends it twice.
            process.send_signal(number)
    os.close(terminal)
    assert process.returncode == 130
    (column,) = load(project.folder / "r.json")
    assert list(column.results) == ["test_user.py::test_quick"]
    assert column.reason == "interrupted during test_user.py::test_endless"
    assert not Path("/proc", (project.folder / "pid").read_text()).exists()


def test_merging_two_machines(project):
    passed = {"a.py::test": Result("passed")}
    for name, other in [("cuda", "hip"), ("hip", "cuda")]:
        report = [
            ColumnReport(name, host=f"{name}-node", results=passed),
            ColumnReport(other, host=f"{name}-node", state="absent"),
        ]
        project.write(f"{name}.json", to_json(report))
    both = ["--merge", "cuda.json", "hip.json", "--html", "all.html", "--json", "all.json"]
    result = project.unigpu("matrix", *both, "--require", "cuda,hip")
    assert (result.returncode, row(result.stdout, "a.py")) == (0, ["pass", "pass"])
    assert [c.host for c in load(project.folder / "all.json")] == ["cuda-node", "hip-node"]
    assert "Passed on cuda, hip" in (project.folder / "all.html").read_text()

    project.write("hip.json", to_json([ColumnReport("hip", results={"a.py": Result("skipped")})]))
    result = project.unigpu("matrix", "--merge", "cuda.json", "hip.json", "--require", "hip")
    assert (result.returncode, "it ran in none of the reports" in result.stdout) == (1, True)
