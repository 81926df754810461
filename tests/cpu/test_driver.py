"""The cpu driver's own duties: stream rules, memory, sharing, images and the toolchain."""

import ctypes
import os
import shutil
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unigpu
from unigpu._runtime.queue.waiting import wait_until
from unigpu.cpu import engine, host, packing, toolchain
from unigpu.testing.conformance.support import Latch

KERNELS = Path(__file__).parent / "kernels"
FILL = "__global__ void fill(int* out) { out[threadIdx.x] = threadIdx.x; }"


@pytest.fixture
def device():
    return unigpu.device("cpu")


@pytest.fixture
def driver(device):
    return device._context.driver


@pytest.fixture(scope="module")
def binary():
    return unigpu.compile(FILL, target="cpu")


def bytes_at(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


def count_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


@pytest.mark.parametrize("held", ["default", "blocking"])
def test_blocking_streams_are_ordered_with_the_default_stream_only(device, driver, held):
    first, second = (driver.create_stream(0, blocking=True) for _ in range(2))
    free, default = driver.create_stream(0, blocking=False), driver.info.default_stream
    latched, follower = (default, first) if held == "default" else (first, default)
    flags = np.zeros(3, np.uint8)
    with Latch(device.wrap_stream(latched) if held == "blocking" else device.default_stream):
        if held == "blocking":
            driver.set_bytes(flags.ctypes.data + 2, 1, 1, second)
            wait_until(lambda: driver.stream_done(second))
        driver.set_bytes(flags.ctypes.data, 1, 1, follower)
        driver.set_bytes(flags.ctypes.data + 1, 1, 1, free)
        wait_until(lambda: driver.stream_done(free))
        assert not driver.stream_done(follower)
        assert flags.tolist() == [0, 1, held == "blocking"]
    for stream in (first, second, free):
        driver.destroy_stream(stream)
    device.synchronize()
    assert flags[0] == 1


def test_long_chain_of_waits_holds_no_threads(device, driver):
    flag, event = np.zeros(1, np.uint8), driver.create_event(timing=False)
    stream = device.create_stream()
    with Latch(stream):
        threads, previous = len(list(Path("/proc/self/task").iterdir())), stream.handle
        chain = [driver.create_stream(0, blocking=False) for _ in range(10_000)]
        for link in chain:
            driver.record_event(event, previous)
            driver.stream_wait_event(link, event)
            previous = link
        driver.set_bytes(flag.ctypes.data, 1, 1, previous)
        assert len(list(Path("/proc/self/task").iterdir())) <= threads
        assert not driver.stream_done(previous)
        for link in chain:
            driver.destroy_stream(link)
        driver.destroy_event(event)
    device.synchronize()
    assert flag[0] == 1


def test_stale_handles_are_errors(driver):
    stream, event = driver.create_stream(0, False), driver.create_event(False)
    address = driver.allocate(8, "device")
    calls = [
        lambda: driver.destroy_stream(stream),
        lambda: driver.destroy_event(event),
        lambda: driver.free(address, "device"),
    ]
    for call in calls:
        call()
    calls += [
        lambda: driver.stream_done(stream),
        lambda: driver.event_done(event),
        lambda: driver.get_function(stream, "fill"),
        lambda: driver.launch(stream, (1, 1, 1), (1, 1, 1), 0, 0, 0),
    ]
    for call in calls:
        with pytest.raises(unigpu.DriverError, match="invalid"):
            call()


def test_many_allocations_take_few_mappings_and_are_told_apart(driver):
    mappings = Path("/proc/self/maps").read_text().count("\n")
    addresses = [driver.allocate(1 + index % 700, "managed") for index in range(100_000)]
    assert Path("/proc/self/maps").read_text().count("\n") < mappings + 500
    ordered = np.argsort(addresses)
    assert (np.diff(np.sort(addresses)) >= 1 + ordered[:-1] % 700).all()
    assert not any(address % 256 for address in addresses)
    assert driver.pointer_info(addresses[10] + 10).kind == "managed"
    assert driver.pointer_info(addresses[10] + 11) is None
    for address in addresses:
        driver.free(address, "managed")
    assert Path("/proc/self/maps").read_text().count("\n") < mappings + 50


@pytest.mark.parametrize("nbytes", [2**45, 2**64 - 1])
def test_more_than_the_machine_has_is_refused(driver, nbytes):
    with pytest.raises(unigpu.OutOfMemoryError):
        driver.allocate(nbytes, "device")


def test_registered_memory_is_pinned(driver):
    data = np.zeros(100, np.uint8)
    driver.register_host(data.ctypes.data, 100)
    assert driver.pointer_info(data.ctypes.data + 99).kind == "pinned"
    driver.unregister_host(data.ctypes.data)
    assert driver.pointer_info(data.ctypes.data) is None


def test_another_process_shares_small_and_large_allocations(driver, project):
    descriptors = count_descriptors()
    sizes = [300] * 1000 + [3 << 20]
    addresses = [driver.allocate(size, "device") for size in sizes]
    for index, address in enumerate(addresses):
        bytes_at(address, sizes[index])[:] = index % 100
    handles = [driver.export_memory(address) for address in addresses]
    assert count_descriptors() <= descriptors + 3
    project.script(f"""
        import ctypes, unigpu
        driver = unigpu.device("cpu")._context.driver
        for handle, size in {[(handles[i], sizes[i]) for i in (7, 999, 1000)]}:
            address = driver.import_memory(handle)
            ctypes.c_uint8.from_address(address + size - 1).value += 100
            driver.release_import(address)
    """)
    for index, address in enumerate(addresses):
        data = bytes_at(address, sizes[index])
        assert (data[:-1] == index % 100).all()
        assert data[-1] == index % 100 + 100 * (index in (7, 999, 1000))
        driver.free(address, "device")
    assert count_descriptors() <= descriptors
    for handle in (handles[-1], handles[-1][:-1], bytes(len(handles[-1]))):
        with pytest.raises(unigpu.DriverError, match=r"was freed|did not make"):
            driver.import_memory(handle)


def test_export_loses_no_write_of_a_running_kernel(device, driver):
    count = 1 << 18
    kernel = device.compile(KERNELS / "faults.cu")["counts_until_told"]
    address = driver.allocate(8 * (count + 1), "device")
    stop = device.zeros(2, np.int32, kind="pinned")
    flags = np.asarray(stop)
    kernel(stop, ctypes.c_void_p(address), count, grid=1, block=1)
    try:
        wait_until(lambda: flags[1] == 1)
        driver.export_memory(address)
    finally:
        flags[0] = 1
    device.synchronize()
    counts = bytes_at(address, 8 * (count + 1)).view(np.uint64)
    assert (counts == counts[0]).all()
    driver.free(address, "device")


def test_image_for_a_better_processor_is_refused(driver, binary, monkeypatch):
    features = packing.unpack(binary.image)[1].features
    if not features:
        pytest.skip("this processor has only its architecture's first instruction set")
    monkeypatch.setattr(host, "features", lambda: frozenset(features[1:]))
    with pytest.raises(unigpu.CompileError, match=rf"this processor lacks \({features[0]}\)"):
        driver.load_module(binary.image)


@pytest.mark.skipif(host.machine() != "x86_64", reason="needs an x86-64 processor")
def test_march_decides_what_an_image_needs(device, monkeypatch):
    plain = unigpu.compile(FILL, target="cpu", options=["-march=x86-64"])
    wide = unigpu.compile(FILL, target="cpu", options=["-march=x86-64-v4"])
    monkeypatch.setattr(host, "features", frozenset)
    device.load(plain)
    with pytest.raises(unigpu.CompileError, match="avx512f"):
        device.load(wide)


def test_image_for_another_variant_or_version_is_refused(driver, binary):
    with pytest.raises(unigpu.CompileError, match=r"for cpu, not for cpu\+warp64"):
        unigpu.device("cpu+warp64")._context.driver.load_module(binary.image)
    later = binary.image[:-32] + struct.pack("<I", 2) + binary.image[-28:]
    with pytest.raises(unigpu.CompileError, match="format 2"):
        driver.load_module(later)


@given(data=st.data())
def test_any_damage_to_an_image_is_refused(binary, data):
    image = bytearray(binary.image)
    position = data.draw(st.integers(-60, -1) | st.integers(0, len(image) - 1))
    if data.draw(st.booleans()):
        del image[position:]
    else:
        image[position] ^= data.draw(st.integers(1, 255))
    with pytest.raises(unigpu.CompileError):
        packing.unpack(bytes(image))


def test_modules_hold_no_descriptors_and_are_unmapped(driver, binary):
    descriptors, before = count_descriptors(), Path("/proc/self/maps").read_text()
    modules = [driver.load_module(binary.image) for _ in range(50)]
    assert len({driver._modules[module].base for module in modules}) == 50
    assert count_descriptors() <= descriptors
    for module in modules:
        driver.unload_module(module)
    after = Path("/proc/self/maps").read_text()
    assert after.count("unigpu-module") <= before.count("unigpu-module")


def test_undefined_function_is_a_compile_error():
    with pytest.raises(unigpu.CompileError, match="missing"):
        unigpu.compile("__device__ int missing(); __global__ void f() { missing(); }", target="cpu")


@pytest.mark.parametrize("spec", ["cpu", "cpu+check"])
def test_linked_parts_share_indices_barriers_and_shared_memory(compiler, monkeypatch, spec):
    monkeypatch.setenv("CXX", compiler)
    sources = [
        """extern __shared__ int theirs[];
        __device__ int reversed() { __syncthreads(); return theirs[63 - threadIdx.x]; }""",
        """__device__ int reversed();
        __global__ void f(int* out) {
          extern __shared__ int ours[];
          ours[threadIdx.x] = threadIdx.x;
          const int value = reversed();
          out[threadIdx.x] = value;
        }""",
    ]
    device = unigpu.device(spec)
    parts = [unigpu.compile(source, target=spec, relocatable=True) for source in sources]
    out = device.empty(64, np.int32)
    device.load(unigpu.link(parts))["f"](out, grid=1, block=64, shared_bytes=256)
    np.testing.assert_array_equal(out.to_numpy(), np.arange(64)[::-1])


def test_linked_lanes_keep_in_step_at_volatile_accesses(device):
    sources = (KERNELS / "volatile.cu", FILL)
    parts = [unigpu.compile(source, target="cpu", relocatable=True) for source in sources]
    module, data = device.load(unigpu.link(parts)), device.empty(64, np.int32)
    module["fill"](data, grid=1, block=64)
    module["lockstep_sum"](data, data, grid=1, block=64)
    assert data.to_numpy()[0] == sum(range(64))


def test_saved_binary_runs_with_no_compiler(binary, project):
    binary.save(project.folder / "fill.bin")
    output = project.script(
        """
        import pathlib, numpy as np, unigpu
        dev = unigpu.device("cpu")
        out = dev.empty(4, np.int32)
        dev.load(pathlib.Path("fill.bin"))["fill"](out, grid=1, block=4)
        print(out.to_numpy(), dev.supports("compile"), unigpu.probe()["cpu"].reason)
        """,
        PATH=str(project.folder),
        CXX="",
    )
    assert output.startswith("[0 1 2 3] False no C++ compiler was found")


def test_cxx_that_does_not_exist_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "/no/such/c++")
    with pytest.raises(unigpu.UnavailableError, match=r"CXX is '/no/such/c\+\+'"):
        unigpu.compile(FILL, target="cpu")


def test_portable_switch_runs_the_same_tests(tmp_path):
    """Builds the engine as for a processor that has no hand-written switch."""
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed")
    library = tmp_path / "engine.so"
    flags = "-std=c++17 -shared -fPIC -pthread -fvisibility=hidden -DUNIGPU_PORTABLE_SWITCH"
    source = Path(engine.__file__).parent / "native" / "engine.cpp"
    soname = "-Wl,-soname,libunigpu_cpu_engine.so.1"
    subprocess.run(["g++", *flags.split(), soname, source, "-o", library], check=True)
    tests = [str(Path(__file__).with_name(f"test_{name}.py")) for name in ("faults", "semantics")]
    tests.append(str(Path(__file__).with_name("test_synchronisation.py")))
    script = f"""
        import pathlib, sys, pytest, unigpu.cpu.engine
        unigpu.cpu.engine.library_path = lambda: {str(library)!r}
        chosen = "g++ and not clang and not swap_loop and not saturate"
        status = pytest.main(["-q", "-p", "no:cacheprovider", "-k", chosen, *{tests}])
        assert {str(library)!r} in pathlib.Path("/proc/self/maps").read_text()
        sys.exit(status)
    """
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=240
    )
    assert result.returncode == os.EX_OK, result.stdout + result.stderr


def test_an_upgraded_host_compiler_compiles_again(tmp_path, monkeypatch):
    wrapper, cpu = tmp_path / "c++", unigpu.device("cpu")
    real, out = toolchain.find().command[0], cpu.zeros(1, np.int32)
    monkeypatch.setenv("CXX", str(wrapper))
    for release in (1, 22):
        wrapper.write_text(f'#!/bin/sh\nexec "{real}" -DRELEASE={release} "$@"\n')
        wrapper.chmod(0o700)
        cpu.compile("__global__ void k(int* p) { *p = RELEASE; }")["k"](out, grid=1, block=1)
        assert out.to_numpy()[0] == release


def test_shared_memory_is_found_while_another_thread_loads_modules(project):
    # Each module in turn is the newest, so that one is the last in a worker's table of them.
    script = """
        import threading, unigpu
        cpu = unigpu.device("cpu")
        binary = unigpu.compile('''__global__ void k(int* p) {
            __shared__ int tile[2];
            tile[*p & 1] = 1;
            *p += tile[*p & 1] + (tile[0] == 7);
        }''', target="cpu")
        total, driver, modules = cpu.zeros(1, "i4"), cpu._context.driver, []
        spare = driver.load_module(binary.image)
        cpu.synchronize()

        def reload(count):
            global spare
            for _ in range(count):
                driver.unload_module(spare)
                spare = driver.load_module(binary.image)

        for _ in range(18):
            modules.append(cpu.load(binary))
            kernel, loader = modules[-1]["k"], threading.Thread(target=reload, args=(300,))
            with Latch(cpu.default_stream):
                for _ in range(4000):
                    kernel(total, grid=1, block=1)
                loader.start()
            loader.join()
            cpu.synchronize()
        print(total.to_numpy()[0])
    """
    imports = "from unigpu.testing.conformance.support import Latch"
    assert project.script(imports + textwrap.dedent(script)) == "72000\n"
