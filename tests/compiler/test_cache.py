"""The disk cache never gives stale or damaged code, and never makes a compile fail."""

import errno
import os
import signal
import stat
import subprocess
import sys
import warnings

import pytest

import unigpu
from unigpu._compiler import build, cache
from unigpu._compiler.binary import Binary
from unigpu._compiler.catalog.entries import Catalog
from unigpu.backend.registry import compiler_for

SOURCE = "__global__ void k(int* p) { *p = 1; }"


def key(number):
    return f"{number:064x}"


def binary(number, nbytes=100):
    return Binary("cpu", bytes([number]) * nbytes, "", Catalog(32))


def test_the_folder_and_its_entries_are_private(cache_folder):
    previous = os.umask(0)
    try:
        cache.store(key(1), binary(1))
    finally:
        os.umask(previous)
    (entry,) = cache_folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache_folder, entry)] == [0o700, 0o600]
    assert cache.fetch(key(1)) == binary(1)


def test_the_folder_follows_the_environment(monkeypatch):
    monkeypatch.setenv("UNIGPU_CACHE_DIR", "")
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert str(cache.folder()) == "/home/someone/.cache/unigpu"
    monkeypatch.setenv("XDG_CACHE_HOME", "/scratch")
    assert str(cache.folder()) == "/scratch/unigpu"
    monkeypatch.setenv("UNIGPU_CACHE_DIR", "~/kernels")
    assert str(cache.folder()) == "/home/someone/kernels"


def test_whatever_could_change_the_code_changes_the_key(nvrtc, compiles, monkeypatch):
    def compile_with(source='#include "a.h"\n' + SOURCE, **changes):
        headers = {"a.h": '#include "b.h"', "b.h": changes.pop("inner", "")}
        before = len(compiles)
        unigpu.compile(source, **{"target": nvrtc, "headers": headers} | changes)
        return len(compiles) - before

    assert (compile_with(), compile_with()) == (1, 0)
    assert compile_with(SOURCE) == 1
    assert compile_with(inner="// edited") == 1
    assert compile_with(defines={"A": 1}) == 1
    assert compile_with(relocatable=True) == 1
    for option in ("--use_fast_math", "-lineinfo", "-std=c++20", "--fmad=false"):
        assert compile_with(options=[option]) == 1
    assert unigpu.compile(SOURCE, target="cuda:sm_80").target == "cuda:sm_80"

    assert all(name in build._own_identity() for name in ("portability.h", "host_code.py"))
    monkeypatch.setattr(build, "_own_identity", lambda: "upgraded")
    assert compile_with() == 1
    monkeypatch.setattr(compiler_for(nvrtc), "identity", lambda: "upgraded")
    assert compile_with() == 1


def test_replacing_the_compilers_file_changes_its_identity(nvrtc, tmp_path, monkeypatch):
    from unigpu.cuda import compiler_files

    library = tmp_path / "libnvrtc.so.13"
    monkeypatch.setattr(compiler_files, "find_library", lambda name: library)
    identities = set()
    for contents in ("old", "newer"):
        library.write_text(contents)
        identities.add(compiler_for(nvrtc).identity())
    assert len(identities) == 2


def test_a_warm_start_loads_no_compiler(nvrtc, cache_folder, project):
    script = f"""
        import sys, unigpu
        unigpu.compile({SOURCE!r}, target={nvrtc!r})
        is_loaded = "libnvrtc" in open("/proc/self/maps").read()
        print(is_loaded, "unigpu._compiler.translation" in sys.modules)
    """
    runs = [project.script(script, UNIGPU_CACHE_DIR=str(cache_folder)) for _ in range(2)]
    assert runs == ["True True\n", "False False\n"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data + b"\0",
        lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:],
        lambda data: data.replace(b'"warp_size":32', b'"warp_size":64'),
    ],
)
def test_a_damaged_entry_is_rebuilt(nvrtc, cache_folder, compiles, damage):
    first = unigpu.compile(SOURCE, target=nvrtc)
    (entry,) = cache_folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [unigpu.compile(SOURCE, target=nvrtc) for _ in range(2)] == [first, first]
    assert len(compiles) == 2


def test_only_a_private_file_that_was_written_for_the_key_is_read(cache_folder):
    def path(number):
        return cache_folder / f"{key(number)}.unigpu"

    for number in (1, 2):
        cache.store(key(number), binary(number))
    path(1).rename(path(3))
    path(1).symlink_to(path(3))
    path(2).chmod(0o666)
    os.mkfifo(path(4))
    assert [cache.fetch(key(number)) for number in (1, 2, 3, 4)] == [None] * 4


@pytest.mark.parametrize("fault", ["group", "others", "owner"])
def test_a_folder_that_others_can_write_to_is_refused(
    nvrtc, cache_folder, compiles, monkeypatch, fault
):
    unigpu.compile(SOURCE, target=nvrtc)
    if fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        cache_folder.chmod({"group": 0o770, "others": 0o1707}[fault])
    with pytest.warns(RuntimeWarning, match="other users can write") as caught:
        [unigpu.compile(source, target=nvrtc) for source in (SOURCE, SOURCE, SOURCE + " ")]
    assert (len(caught), len(compiles), len(list(cache_folder.iterdir()))) == (1, 3, 1)


def test_a_file_in_the_folders_place_gives_a_warning(cache_folder):
    cache_folder.write_text("precious")
    with pytest.warns(RuntimeWarning, match="Not a directory"):
        cache.store(key(1), binary(1))
    assert (cache.fetch(key(1)), cache_folder.read_text()) == (binary(1), "precious")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("for_good", [False, True])
def test_any_call_of_a_write_may_fail(cache_folder, monkeypatch, code, for_good):
    calls = failing = 0

    def sabotaged(original):
        def call(*arguments, **options):
            nonlocal calls
            calls += 1
            if calls == failing or (for_good and calls > failing):
                raise OSError(code, os.strerror(code))
            return original(*arguments, **options)

        return call

    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    while calls >= failing:
        calls, failing = 0, failing + 1
        monkeypatch.setenv("UNIGPU_CACHE_DIR", str(cache_folder / str(failing)))
        with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for name in ("mkdir", "open", "fstat", "listdir", "replace", "unlink"):
                patch.setattr(os, name, sabotaged(getattr(os, name)))
            for number in (2 * failing, 2 * failing + 1):
                cache.store(key(number), binary(number))
        assert len(caught) == (calls >= failing)
        for number in (2 * failing, 2 * failing + 1):
            assert cache.fetch(key(number)) == binary(number)
        assert for_good or not list(cache_folder.glob("*/*.tmp"))
    assert failing > 10
    assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208


def test_a_full_disk_or_a_kill_in_mid_write_leaves_no_entry(cache_folder):
    # Past the limit on a file's size, a write fails, or the process is killed if it so chooses.
    script = f"""if True:
        import resource, signal, sys
        from unigpu._compiler import cache
        from unigpu._compiler.binary import Binary
        from unigpu._compiler.catalog.entries import Catalog
        signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        cache.store({key(1)!r}, Binary("cpu", bytes(50_000), "", Catalog(32)))
    """
    full, killed = (
        subprocess.run([sys.executable, "-B", "-c", script, action], capture_output=True, text=True)
        for action in ("SIG_IGN", "SIG_DFL")
    )
    assert (full.returncode, killed.returncode) == (0, -signal.SIGXFSZ)
    assert "only in memory" in full.stderr
    assert cache.fetch(key(1)) is None
    (leftover,) = cache_folder.iterdir()
    os.utime(leftover, (0, 0))
    cache.store(key(1), binary(1))
    assert [path.suffix for path in cache_folder.iterdir()] == [".unigpu"]


def test_32_processes_share_a_cold_cache(nvrtc, cache_folder, project):
    script = f"""
        import multiprocessing, warnings, unigpu
        warnings.simplefilter("error")
        unigpu.compile("", target={nvrtc!r})  # Loads the compiler once for all.
        unigpu._compiler.cache.clear()
        unigpu._compiler.cache.folder().rmdir()
        context = multiprocessing.get_context("fork")
        start = context.Barrier(32)
        def work():
            start.wait()
            assert "k" in repr(unigpu.compile({SOURCE!r}, target={nvrtc!r}))
        workers = [context.Process(target=work) for _ in range(32)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
        print({{worker.exitcode for worker in workers}})
    """
    environment = {"UNIGPU_CACHE_DIR": str(cache_folder), "OPENBLAS_NUM_THREADS": "1"}
    assert project.script(script, **environment) == "{0}\n"
    (entry,) = cache_folder.iterdir()
    assert cache.fetch(entry.stem).target == nvrtc


def test_the_least_recently_used_entries_are_evicted(cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 100_000)
    for number in range(100):
        cache.store(key(number), binary(number, 3000))
        os.utime(cache_folder / f"{key(number)}.unigpu", (number, number))
        assert cache.fetch(key(0)) == binary(0, 3000)
        assert cache.usage().nbytes <= 100_000
    kept = [number for number in range(100) if cache.fetch(key(number))]
    assert len(kept) > 25
    assert kept == [0, *range(101 - len(kept), 100)]


def test_clear_removes_only_entries(cache_folder):
    assert cache.usage() == cache.clear() == (0, 0, cache.LIMIT_BYTES)
    assert not cache_folder.exists()
    cache.store(key(1), binary(1))
    (cache_folder / "thesis.unigpu").write_text("precious")
    assert cache.clear().entries == 1
    assert [path.name for path in cache_folder.iterdir()] == ["thesis.unigpu"]
