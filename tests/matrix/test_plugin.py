"""The fixture, the marker and the flags under plain pytest."""

import re
from xml.etree import ElementTree

import pytest

from unigpu.testing._columns import Column, choose_columns
from unigpu.testing._report import ColumnReport, Result, load, to_json

TESTS = """
    import threading, numpy as np, pytest, unigpu

    @pytest.fixture(scope="module")
    def library_device(unigpu_device):
        return unigpu.device()

    def test_follows(unigpu_device, library_device):
        seen = [unigpu.device(), library_device]
        thread = threading.Thread(target=lambda: seen.append(unigpu.device()))
        thread.start()
        thread.join()
        assert seen == [unigpu_device] * 3

    @pytest.mark.parametrize("name", ["cpu", "other"])
    def test_32_lanes(unigpu_device, name):
        assert unigpu_device.properties.warp_size == 32

    @pytest.fixture(scope="module")
    def only_where_supported(unigpu_device):
        assert unigpu_device.supports("host_loops")

    @pytest.mark.unigpu_requires("compile", "host_loops")
    def test_marked(only_where_supported):
        pass

    def test_plain():
        import os
        assert "UNIGPU_BACKEND" not in os.environ
"""


def outcomes(path):
    return {
        column.name: {test.split("::")[-1]: r.outcome for test, r in column.results.items()}
        or column.state
        for column in load(path)
    }


@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "2"]], ids=["alone", "xdist"])
def test_default_columns_with_junit_and_reports(project, workers):
    project.write("test_user.py", TESTS)
    reports = ["--junitxml=j.xml", "--unigpu-json=out/r.json", "--unigpu-html=r.html"]
    result = project.pytest(*workers, *reports)
    assert "2 failed, 6 passed, 9 skipped" in result.stdout, result.stdout
    assert "hip is absent: no AMD GPU" in result.stdout
    assert "cpu+warp64 lacks host_loops" in result.stdout
    rows = ["test_follows", "test_32_lanes[cpu]", "test_32_lanes[other]", "test_marked"]
    assert outcomes(project.folder / "out/r.json") == {
        "cuda": "absent",
        "hip": "absent",
        "cpu": dict.fromkeys(rows, "passed"),
        "cpu+warp64": dict(zip(rows, ["passed", "failed", "failed", "skipped"], strict=True)),
    }
    failed = ElementTree.parse(project.folder / "j.xml").findall(".//testcase[failure]")
    assert {case.get("name") for case in failed} == {
        "test_32_lanes[cpu+warp64-cpu]",
        "test_32_lanes[cpu+warp64-other]",
    }
    assert "assert 64 == 32" in (project.folder / "r.html").read_text()


def test_the_plugin_does_nothing_until_a_test_asks(project):
    project.write(
        "test_user.py",
        """
        import sys
        def test_nothing_was_loaded():
            loaded = {"unigpu", "numpy", "cuda", "hip"}
            assert not loaded & set(sys.modules)
        """,
    )
    result = project.pytest("-W", "error", UNIGPU_BACKEND="not a spec!")
    assert re.fullmatch(r"\. +\[100%\]\n1 passed in .*\n", result.stdout), result.stdout


def test_a_required_or_broken_backend_fails(project):
    project.install_backend("faulty", "import no_such_module")
    project.install_backend("9lives")  # No spec can name it.
    project.write("test_user.py", "def test(unigpu_device): pass")
    result = project.pytest("--unigpu-require=cuda", "--unigpu-require=cpu", "--unigpu-json=r.json")
    assert result.returncode == 1
    states = outcomes(project.folder / "r.json")
    assert (states["cuda"], states["hip"], states["faulty"]) == ("broken", "absent", "broken")
    assert "no NVIDIA GPU" in result.stdout


@pytest.mark.parametrize(
    ("mark", "workers"),
    [("skip", []), ("xfail", ["-p", "xdist", "-n", "1"])],
    ids=["skip", "xfail"],
)
def test_no_mark_hides_that_a_required_backend_is_absent(project, mark, workers):
    project.write("test_user.py", f"import pytest\n@pytest.mark.{mark}\ndef test(unigpu_device): 0")
    flags = ["--unigpu-backends=hip", "--unigpu-require=hip", "--unigpu-json=r.json"]
    result = project.pytest(*workers, *flags)
    assert (result.returncode, "hip is absent" in result.stdout) == (1, True), result.stdout
    assert outcomes(project.folder / "r.json") == {"hip": "broken"}


@pytest.mark.parametrize("end", ["1 / 0", "pytest.exit('enough', 0)", "os._exit(1)"])
def test_the_report_of_a_run_that_stopped_early_is_no_pass(project, end):
    project.write("r.json", to_json([ColumnReport("cpu", results={"old": Result("passed")})]))
    project.write(
        "test_user.py",
        f"""
        import os, pytest
        def test_first(unigpu_device): pass
        def test_plain(): {end}
        def test_never_run(unigpu_device): 1 / 0
        """,
    )
    project.pytest("-x", "--unigpu-backends=cpu", "--unigpu-json=r.json")
    assert [column.state for column in load(project.folder / "r.json")] == ["broken"]


def test_a_fault_fails_the_test_that_queued_it_and_no_other(project):
    project.write(
        "test_user.py",
        """
        import pytest

        @pytest.fixture(scope="module")
        def trap(unigpu_device):
            kernel = unigpu_device.compile("__global__ void trap() { __trap(); }")["trap"]
            return lambda: kernel(grid=1, block=1)

        @pytest.fixture
        def trap_afterwards(trap):
            yield
            trap()

        def test_unwaited(trap): trap()
        def test_after_1(trap): pass
        def test_fails_by_itself(trap): trap(); assert 1 == 2
        def test_after_2(trap): pass
        def test_in_teardown(trap_afterwards): pass
        def test_after_3(trap): pass
        """,
    )
    result = project.pytest("--unigpu-json=r.json", UNIGPU_BACKEND="cpu")
    assert list(outcomes(project.folder / "r.json")["cpu"].values()) == ["failed", "passed"] * 3
    assert "FAILED test_user.py::test_unwaited[cpu] - unigpu" in result.stdout
    assert "2 failed, 4 passed, 1 error" in result.stdout


def test_misuse_is_explained(project):
    project.write(
        "test_user.py",
        """
        import pytest
        def test_dynamic(request): request.getfixturevalue("unigpu_device")
        @pytest.mark.unigpu_requires(["ipc"])
        def test_list(unigpu_device): pass
        """,
    )
    result = project.pytest("--unigpu-backends=cpu")
    assert "unigpu_device must be an argument" in result.stdout
    assert 'write unigpu_requires("capability", ...)' in result.stdout
    result = project.pytest("--unigpu-backends=cpu,cdua")
    assert (result.returncode, "no backend named 'cdua'" in result.stderr) == (4, True)


@pytest.mark.parametrize(
    ("environment", "backends", "require", "expected"),
    [
        ("", "", "", "cuda hip cpu cpu+warp64"),
        ("", "", "HIP", "cuda hip! cpu cpu+warp64"),
        ("", "cpu, CPU + check,cpu", "", "cpu cpu+check"),
        ("", "cuda:0,cuda:1,cpu", "cuda,hip", "cuda:0! cuda:1! cpu hip!"),
        ("hip:1", "", "", "hip:1!"),
        ("cuda, cpu", "", "", "cuda,cpu!"),
        ("cuda", "", "cuda", "cuda!"),
        ("cuda:1", "", "cuda,hip", "cuda:1! hip!"),
        ("hip", "cpu", "", "cpu"),
    ],
)
def test_columns(monkeypatch, environment, backends, require, expected):
    monkeypatch.setenv("UNIGPU_BACKEND", environment)
    assert choose_columns(backends, require) == [
        Column(name.rstrip("!"), required=name.endswith("!")) for name in expected.split()
    ]
