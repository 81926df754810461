"""Every method of the built-in Drivers, called directly, with none of the core in between."""

import contextlib
import ctypes
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import unigpu
from unigpu.backend import CompileRequest, NativeLaunch, PointerInfo, registry
from unigpu.backend.errors import CompileError, OutOfMemoryError

SOURCE = Path(__file__).with_name("driver_kernels.cu").read_text()
X = np.arange(256, dtype=np.int32) ** 2
TABLE = np.tile(np.arange(10, 14, dtype=np.int32), 64)


class Bench:
    """A driver with the test kernels loaded."""

    def __init__(self, backend):
        self.backend = backend
        self.driver = registry.load_backend(backend).open(0, frozenset())
        self.stream = self.driver.info.default_stream
        compiled = compile_kernels(registry.compiler_for(self.driver.info.target))
        self.image = compiled.image
        self.module = self.driver.load_module(compiled.image)
        self.kernels = {
            name: self.driver.get_function(self.module, symbol)
            for name, symbol in compiled.symbols.items()
        }

    def require(self, capability):
        if capability not in self.driver.info.capabilities:
            pytest.skip(f"{self.backend} lacks {capability}")

    @contextlib.contextmanager
    def memory(self, nbytes=X.nbytes, kind="device"):
        address = self.driver.allocate(nbytes, kind)
        try:
            yield address
        finally:
            self.driver.synchronize()
            self.driver.free(address, kind)

    def upload(self, address, values):
        self.driver.copy(address, values.ctypes.data, values.nbytes, self.stream)
        self.driver.synchronize()

    def download(self, address, count=X.size):
        values = np.empty(count, np.int32)
        self.driver.copy(values.ctypes.data, address, values.nbytes, self.stream)
        self.driver.synchronize()
        return values

    def launch(self, name, *values, blocks=1, threads=1, shared_bytes=0, stream=None):
        words, pointers = pack(values)
        self.driver.launch(
            self.kernels[name].handle,
            (blocks, 1, 1),
            (threads, 1, 1),
            shared_bytes,
            self.stream if stream is None else stream,
            pointers.ctypes.data,
        )
        words[:] = 0  # The driver must have copied them.

    @contextlib.contextmanager
    def holding(self, stream):
        with self.memory(4, "pinned") as address:
            flag = ctypes.c_int.from_address(address)
            flag.value = 0
            self.launch("wait_for", address, stream=stream)
            try:
                yield
            finally:
                flag.value = 1


def compile_kernels(compiler):
    folder = Path(unigpu.__file__).with_name("include")
    headers = {str(p.relative_to(folder)): p.read_text() for p in folder.glob("unigpu/**/*.h")}
    sizes = (f"#define UNIGPU_{n}WARP_SIZE {compiler.warp_size}\n" for n in ("", "NATIVE_"))
    kernels = ("scale", "use_shared", "wait_for")
    return compiler.compile(
        CompileRequest("".join(sizes) + SOURCE, headers=headers, kernels=kernels)
    )


def pack(values):
    words = np.array(values, np.uint64)
    return words, words.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)


def host_view(address):
    return np.frombuffer((ctypes.c_char * X.nbytes).from_address(address), np.int32)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture(scope="module", params=["cuda", "hip", "cpu"])
def bench(request):
    probe = registry.probe_backend(request.param)
    if probe.state == "absent":
        pytest.skip(probe.reason)
    bench = Bench(request.param)
    yield bench
    bench.driver.unload_module(bench.module)


def test_info(bench):
    info, probe = bench.driver.info, registry.probe_backend(bench.backend)
    assert info.name.isprintable()
    assert info.name
    assert info.target.startswith(bench.backend)
    assert "compile" in info.capabilities
    assert info.capabilities <= probe.capabilities
    assert all(Path(path).exists() for path in probe.libraries.values())
    limits = info.properties
    assert limits.warp_size == registry.compiler_for(info.target).warp_size
    assert limits.max_threads_per_block == limits.max_block[0] == 1024
    assert min(limits.max_grid) >= 65535
    assert limits.max_shared_bytes >= 48 << 10
    free, total = bench.driver.memory_info()
    assert 0 < free <= total == limits.total_memory_bytes


@pytest.mark.parametrize("kind", ["device", "pinned", "managed"])
def test_kernels_and_copies_reach_each_kind_of_memory(bench, kind):
    if kind == "managed":
        bench.require("managed_memory")
    with bench.memory(kind=kind) as x, bench.memory(kind=kind) as y:
        assert x % 256 == y % 256 == 0
        assert bench.driver.pointer_info(x + 100) == PointerInfo(kind, 0)
        bench.upload(x, X)
        bench.launch("scale", x, y, 3, blocks=2, threads=128)
        np.testing.assert_array_equal(bench.download(y), 3 * X + TABLE)
        bench.driver.set_bytes(y + 5, 0xAB, 10, bench.stream)
        bench.driver.copy(y + 101, x + 3, 50, bench.stream)
        expected = (3 * X + TABLE).view(np.uint8)
        expected[5:15], expected[101:151] = 0xAB, X.view(np.uint8)[3:53]
        np.testing.assert_array_equal(bench.download(y).view(np.uint8), expected)
        if kind != "device":
            np.testing.assert_array_equal(host_view(y).view(np.uint8), expected)


def test_ordinary_memory_is_unknown(bench):
    assert bench.driver.pointer_info(X.ctypes.data) is None


def test_running_out_of_memory_does_no_harm(bench):
    with pytest.raises(OutOfMemoryError):
        bench.driver.allocate(1 << 50, "device")
    with bench.memory() as address:
        bench.upload(address, X)
        np.testing.assert_array_equal(bench.download(address), X)


@pytest.mark.parametrize("priority", [0, -(2**70), 2**70])
def test_an_event_carries_order_to_another_stream(bench, priority):
    driver = bench.driver
    held, waiting, free = (driver.create_stream(priority, False) for _ in range(3))
    event = driver.create_event(False)
    with bench.holding(held):
        driver.record_event(event, held)
        driver.stream_wait_event(waiting, event)
        after = driver.create_event(False)
        driver.record_event(after, waiting)
        eventually(lambda: driver.stream_done(free) and driver.stream_done(bench.stream))
        assert not driver.stream_done(held)
        assert not driver.event_done(event)
        assert not driver.event_done(after)
    eventually(lambda: driver.event_done(after) and driver.stream_done(waiting))
    for handle in (event, after):
        driver.destroy_event(handle)
    for handle in (held, waiting, free):
        driver.destroy_stream(handle)


def test_a_blocking_stream_follows_the_default_stream(bench):
    driver = bench.driver
    stream, event = driver.create_stream(0, True), driver.create_event(False)
    with bench.memory() as address, bench.holding(bench.stream):
        driver.set_bytes(address, 1, 4, stream)
        driver.record_event(event, stream)
        time.sleep(0.02)
        assert not driver.event_done(event)
    assert driver.event_done(event)
    driver.destroy_event(event)
    driver.destroy_stream(stream)


def test_elapsed_time(bench):
    driver = bench.driver
    start, end = driver.create_event(True), driver.create_event(True)
    driver.record_event(start, bench.stream)
    eventually(lambda: driver.event_done(start))
    with bench.holding(bench.stream):
        driver.record_event(end, bench.stream)
        time.sleep(0.02)
    assert 15 < driver.elapsed_ms(start, end) < 20_000
    driver.destroy_event(start)
    driver.destroy_event(end)


def test_each_load_has_its_own_variables(bench):
    other = bench.driver.load_module(bench.image)
    address, nbytes = bench.driver.get_variable(other, "table")
    assert nbytes == 16
    assert bench.download(address, 4).tolist() == [10, 11, 12, 13]
    bench.upload(address, X[:4])
    assert bench.download(address, 4).tolist() == [0, 1, 4, 9]
    original, _ = bench.driver.get_variable(bench.module, "table")
    assert bench.download(original, 4).tolist() == [10, 11, 12, 13]
    bench.driver.unload_module(other)


def test_unknown_symbols(bench):
    with pytest.raises(KeyError):
        bench.driver.get_function(bench.module, "missing")
    with pytest.raises(KeyError):
        bench.driver.get_variable(bench.module, "missing")


def test_an_image_of_nothing_is_refused(bench):
    with pytest.raises(CompileError):
        bench.driver.load_module(b"no image at all" + bytes(4096))


def test_all_shared_memory_can_be_had(bench):
    kernel = bench.kernels["use_shared"]
    assert kernel.static_shared_bytes == 256
    assert kernel.max_threads_per_block == 1024
    nbytes = bench.driver.info.properties.max_shared_bytes - kernel.static_shared_bytes
    bench.driver.allow_shared_bytes(kernel.handle, nbytes)
    bench.driver.allow_shared_bytes(kernel.handle, 1024)  # This takes nothing away.
    count = nbytes // 4
    with bench.memory() as out:
        bench.launch("use_shared", out, count, shared_bytes=nbytes)
        assert bench.download(out, 1)[0] == (np.arange(count) % 7).sum() + count % 64


def test_first_use_from_a_new_thread(bench):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(test_kernels_and_copies_reach_each_kind_of_memory, bench, "device").result()


def test_native_launch(bench):
    if not isinstance(bench.driver, NativeLaunch):
        pytest.skip(f"{bench.backend} has no native launch")
    points = bench.driver.launch_entry_points()
    word = ctypes.c_void_p
    launch = ctypes.CFUNCTYPE(ctypes.c_int, word, *[ctypes.c_uint] * 7, *[word] * 3)(points.launch)

    def native_call(address, argument):
        assert ctypes.CFUNCTYPE(ctypes.c_int, word)(address)(argument) == 0

    def launch_here(x, y):
        if points.get_current:
            current = ctypes.c_uint64()
            native_call(points.set_current, points.context)
            native_call(points.get_current, ctypes.addressof(current))
            assert current.value == points.context
            refused = launch(None, 1, 1, 1, 1, 1, 1, 0, bench.stream, None, None)
            assert "LaunchKernel" in str(bench.driver.launch_error(refused))
        _words, pointers = pack([x, y, 5])
        kernel = bench.kernels["scale"].handle
        assert launch(kernel, 2, 1, 1, 128, 1, 1, 0, bench.stream, pointers.ctypes.data, None) == 0

    with bench.memory() as x, bench.memory() as y, ThreadPoolExecutor(1) as pool:
        bench.upload(x, X)
        pool.submit(launch_here, x, y).result()
        np.testing.assert_array_equal(bench.download(y), 5 * X + TABLE)


def test_registered_host_memory(bench):
    bench.require("pin")
    values = X.copy()
    address = values.ctypes.data
    bench.driver.register_host(address, values.nbytes)
    assert bench.driver.pointer_info(address + 8).kind == "pinned"
    bench.launch("scale", address, address, 2, blocks=2, threads=128)
    bench.driver.synchronize()
    bench.driver.unregister_host(address)
    np.testing.assert_array_equal(values, 2 * X + TABLE)
    assert bench.driver.pointer_info(address) is None


IMPORTER = """
import sys
from unigpu.backend import registry
driver = registry.load_backend(sys.argv[1]).open(0, frozenset())
address = driver.import_memory(bytes.fromhex(sys.argv[2]))
driver.copy(address, address + 512, 512, driver.info.default_stream)
driver.synchronize()
driver.release_import(address)
"""


def test_another_process_shares_exported_memory(bench):
    bench.require("ipc")
    with bench.memory() as _neighbour, bench.memory() as address:
        bench.upload(address, X)
        handle = bench.driver.export_memory(address)
        command = [sys.executable, "-c", IMPORTER, bench.backend, handle.hex()]
        subprocess.run(command, check=True, timeout=60)
        np.testing.assert_array_equal(bench.download(address), np.tile(X[128:], 2))
