"""hipRTC's helper process."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import unigpu
from unigpu.backend import CompileRequest
from unigpu.backend.registry import compiler_for
from unigpu.hip import isolation
from unigpu.testing.conformance.support import run_python

pytestmark = pytest.mark.usefixtures("rocm")


def kernels_of(name):
    """Compiles past the cache, and lists what came of it."""
    compiler = compiler_for("hip:gfx90a")
    source = f'extern "C" __attribute__((global)) void {name}() {{}}'
    return list(compiler.inspect(compiler.compile(CompileRequest(source)).image).kernels)


def test_a_crash_is_a_compile_error_and_the_next_compile_works():
    with pytest.raises(unigpu.CompileError, match=r"(?s)crashed.*LLVM ERROR"):
        unigpu.compile("#pragma clang __debug llvm_fatal_error", target="hip:gfx90a")
    assert kernels_of("next") == ["next"]


def test_shared_addresses_in_an_initialiser_get_advice_whether_or_not_hiprtc_crashes():
    source = """
        __global__ void k(float* out, int i) {
            __shared__ float a[64], b[64];
            float* both[] = {a, b};
            both[i][threadIdx.x] = 1;
            __syncthreads();
            *out = both[1 - i][2];
        }"""
    with pytest.raises(unigpu.CompileError, match=r"(?s)static initializer.*one at a time"):
        unigpu.compile(source, target="hip:gfx90a")
    repaired = source.replace("both[] = {a, b}", "both[2]; both[0] = a; both[1] = b")
    assert unigpu.compile(repaired, target="hip:gfx90a").image


def test_each_thread_gets_its_own_answer():
    names = [f"kernel{number}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(kernels_of, names)) == [[name] for name in names]


def test_an_interrupted_compile_leaves_no_stale_answer(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    kernels_of("warm")
    monkeypatch.setattr(isolation._helper._connection, "recv", interrupt)
    with pytest.raises(KeyboardInterrupt):
        kernels_of("first")
    assert kernels_of("second") == ["second"]


@pytest.mark.parametrize("program", ["false", "python-that-fails"])
def test_with_no_helper_it_compiles_here_and_says_so(monkeypatch, tmp_path, program):
    (tmp_path / program).symlink_to("/bin/false")
    monkeypatch.setattr(sys, "executable", str(tmp_path / program))
    isolation._stop()
    with pytest.warns(RuntimeWarning, match="runs in this process"):
        assert kernels_of("here") == ["here"]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_a_forked_child_has_its_own_helper_and_none_outlives_its_program():
    program = """
        import os, signal
        from unigpu.backend import CompileRequest
        from unigpu.backend.registry import compiler_for
        from unigpu.hip import isolation

        def report():
            compiler_for("hip:gfx90a").compile(CompileRequest("int x;"))
            print(isolation._helper._process.pid, flush=True)

        report()
        if os.fork() == 0:
            report()
            raise SystemExit
        os.wait()
        report()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    result = run_python(program, env=os.environ | {"PYTHONWARNINGS": "error::ResourceWarning"})
    assert (result.returncode, result.stderr) == (-signal.SIGKILL, "")
    parents, childs, parents_again = result.stdout.split()
    assert parents == parents_again != childs
    deadline = time.monotonic() + 30
    while is_alive(parents) or is_alive(childs):
        assert time.monotonic() < deadline
        time.sleep(0.01)
