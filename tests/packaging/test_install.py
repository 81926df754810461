"""Installing into new environments, as a user would. This needs a package index."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
A_FEW_TESTS = ["--", "-k", "test_saxpy or test_work_runs_in_order"]


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST_"))}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, without what git ignores."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def install(folder, *requirements):
    """Makes an environment, installs into it, and returns its `unigpu` command."""
    venv.create(folder / "environment", symlinks=True)
    python = folder / "environment/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", *requirements, cwd=folder)
    return python.with_name("unigpu")


def test_a_wheel_built_from_the_source_distribution(source, tmp_path):
    files = {str(p.relative_to(source)) for p in (source / "unigpu").rglob("*") if p.is_file()}
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source)
    (wheel,) = tmp_path.glob("*.whl")  # `build` makes it from the source distribution.
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    assert files - shipped == set()
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in shipped)
    assert "unigpu/py.typed" in shipped

    unigpu = install(tmp_path, f"{wheel}[test]", source / "tests/toy_backend")
    shutil.rmtree(source)
    assert "toy: available" in run(unigpu, "info", cwd=tmp_path)
    table = run(unigpu, "matrix", "--backends", "cpu,hip", *A_FEW_TESTS, cwd=tmp_path)
    assert "Passed on cpu" in table

    (tmp_path / "test_user.py").write_text("def test(unigpu_device): unigpu_device.zeros(4, 'i')")
    pytest_output = run(
        unigpu.with_name("pytest"), "-W", "error", "-v", "test_user.py", cwd=tmp_path
    )
    assert "test[toy] PASSED" in pytest_output


def test_a_git_url(source, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *step, cwd=source)
    unigpu = install(tmp_path, f"git+{source.as_uri()}", "pytest")
    shutil.rmtree(source)
    assert "Passed on cpu" in run(unigpu, "matrix", "--backends", "cpu", *A_FEW_TESTS, cwd=tmp_path)
