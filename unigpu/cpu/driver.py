"""One cpu device, on the native engine."""

from __future__ import annotations

import itertools
import math
import os
from typing import NamedTuple

from unigpu import _allowing, _tracing
from unigpu._lazy import importing
from unigpu.backend import (
    DeviceInfo,
    DeviceProperties,
    Dim3,
    Driver,
    FunctionInfo,
    LaunchEntryPoints,
    MemoryKind,
    PointerInfo,
    QueueEntryPoints,
)
from unigpu.backend.errors import DriverError, OutOfMemoryError
from unigpu.cpu import engine, host, packing, toolchain
from unigpu.cpu.limits import Needs
from unigpu.cpu.variant import MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK, Variant

_KINDS: tuple[MemoryKind, ...] = ("device", "pinned", "managed")
_DLPACK_CPU = 1
# Python runs its signal handlers between two waits.
_WAIT_MS = 20


class _Module(NamedTuple):
    base: int
    manifest: packing.Manifest
    functions: dict[str, FunctionInfo]


class _EngineDriver:
    """All cpu devices share one engine, so their memory, streams and events mix freely."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant
        self._modules: dict[int, _Module] = {}
        self._needs: dict[int, Needs] = {}
        self._handle, cores = engine.fetch("open", variant.check, count=2)
        properties = DeviceProperties(
            warp_size=variant.warp_size,
            multiprocessor_count=cores,
            max_threads_per_block=MAX_THREADS_PER_BLOCK,
            max_threads_per_multiprocessor=2048,
            max_block=(1024, 1024, 64),
            max_grid=(2**31 - 1, 65535, 65535),
            max_threads_per_axis=(2**31 - 1) * 1024,
            max_shared_bytes=MAX_SHARED_BYTES,
            total_memory_bytes=host.memory_bytes()[1],
        )
        self._info = DeviceInfo(
            name=host.processor_name(),
            target=variant.target,
            properties=properties,
            capabilities=variant.capabilities(has_compiler=toolchain.is_installed()),
            default_stream=self._handle,
            dlpack_device_types=(_DLPACK_CPU,) * 3,
        )

    @property
    def info(self) -> DeviceInfo:
        return self._info

    def memory_info(self) -> tuple[int, int]:
        return host.memory_bytes()

    def allocate(self, nbytes: int, kind: MemoryKind) -> int:
        # Linux may promise more than it has, and end the process when the pages are touched.
        if nbytes >= 64 << 20 and nbytes > (available := host.memory_bytes()[0]):
            raise OutOfMemoryError(f"cpu: {nbytes} bytes were asked for, and {available} are free")
        return engine.fetch("allocate", nbytes, _KINDS.index(kind), self._variant.check)[0]

    def free(self, address: int, kind: MemoryKind) -> None:
        engine.call("free", address)

    def pointer_info(self, address: int) -> PointerInfo | None:
        (number,) = engine.fetch("kind_at", address)
        return PointerInfo(_KINDS[number - 1], 0) if number else None

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        engine.call("copy", destination, source, nbytes, stream or self._handle)

    def set_bytes(self, address: int, value: int, nbytes: int, stream: int) -> None:
        engine.call("set_bytes", address, value, nbytes, stream or self._handle)

    def create_stream(self, priority: int, blocking: bool) -> int:
        # Every stream with work has a thread of its own, so there is nothing to prioritise.
        return engine.fetch("create_stream", self._handle, blocking)[0]

    def destroy_stream(self, stream: int) -> None:
        engine.call("destroy_stream", stream)

    def stream_done(self, stream: int) -> bool:
        return engine.call("stream_done", stream or self._handle)

    def stream_wait_event(self, stream: int, event: int) -> None:
        engine.call("stream_wait_event", stream or self._handle, event)

    def create_event(self, timing: bool) -> int:
        return engine.fetch("create_event", timing)[0]

    def destroy_event(self, event: int) -> None:
        engine.call("destroy_event", event)

    def record_event(self, event: int, stream: int) -> None:
        engine.call("record_event", event, stream or self._handle)

    def event_done(self, event: int) -> bool:
        return engine.call("event_done", event)

    def elapsed_ms(self, start: int, end: int) -> float:
        start_ns, end_ns = (engine.fetch("event_time_ns", event)[0] for event in (start, end))
        return (end_ns - start_ns) / 1e6

    def synchronize(self) -> None:
        (serial,) = engine.fetch("last_serial")
        while not engine.call("synchronize", self._handle, serial, _WAIT_MS):
            pass

    def load_module(self, image: bytes) -> int:
        code, manifest = packing.unpack(image)
        packing.require_runnable(manifest, self._variant)
        layout = engine.words(
            self._variant.warp_size,
            manifest.engine_starts_threads,
            manifest.thread_index,
            manifest.dynamic_shared,
            manifest.has_frame_pointers,
            manifest.has_debug_symbols,
        )
        private = manifest.private_thread_locals
        extents = engine.words(*itertools.chain(*private, *manifest.pieces))
        hits = _tracing.hits_file(code)
        handle, base = engine.fetch(
            "load_module",
            *(code, len(code), layout, extents, len(private), len(manifest.pieces)),
            hits and os.fsencode(hits),
            count=2,
        )
        self._modules[handle] = _Module(base, manifest, {})
        return handle

    def unload_module(self, module: int) -> None:
        engine.call("unload_module", module)
        for function in self._modules.pop(module).functions.values():
            del self._needs[function.handle]

    def get_function(self, module: int, symbol: str) -> FunctionInfo:
        loaded = self._module(module)
        kernel = loaded.manifest.kernels[symbol]
        if kernel is None:
            raise KeyError(f"the kernel {symbol} cannot be launched: list it in kernels=")
        if symbol not in loaded.functions:
            extents = itertools.chain(*kernel.parameters, *kernel.shared_variables)
            (handle,) = engine.fetch(
                "add_function",
                *(self._handle, module, symbol.encode(), kernel.record, engine.words(*extents)),
                *(len(kernel.parameters), len(kernel.shared_variables), kernel.uses_dynamic_shared),
            )
            needs = Needs(kernel, loaded.manifest.constant_bytes, self._variant.warp_size)
            threads = kernel.launch_bound or MAX_THREADS_PER_BLOCK
            self._needs[handle] = needs
            loaded.functions[symbol] = FunctionInfo(handle, threads, needs.static_shared_bytes)
        return loaded.functions[symbol]

    def get_variable(self, module: int, symbol: str) -> tuple[int, int]:
        loaded = self._module(module)
        offset, nbytes = loaded.manifest.variables[symbol]
        return loaded.base + offset, nbytes

    def allow_shared_bytes(self, function: int, nbytes: int) -> None:
        """There is nothing to ask for: every launch may use all of the shared memory."""

    def flush_output(self) -> None:
        """The engine flushes kernels' output as each launch ends."""

    def register_host(self, address: int, nbytes: int) -> None:
        """Kernels reach all host memory, so no page needs locking."""
        engine.call("adopt", address, nbytes, _KINDS.index("pinned"))

    def unregister_host(self, address: int) -> None:
        engine.fetch("disown", address)

    def enable_peer_access(self, peer: Driver) -> bool:
        return peer.info.target.partition("+")[0] == "cpu"

    def export_memory(self, address: int) -> bytes:
        with importing():
            from unigpu.cpu import ipc

        return ipc.export_memory(address)

    def import_memory(self, handle: bytes) -> int:
        with importing():
            from unigpu.cpu import ipc

        address, nbytes = ipc.map_memory(handle)
        try:
            engine.call("adopt", address, nbytes, _KINDS.index("device"))
        except BaseException:
            ipc.unmap_memory(address, nbytes)
            raise
        return address

    def release_import(self, address: int) -> None:
        with importing():
            from unigpu.cpu import ipc

        ipc.unmap_memory(address, *engine.fetch("disown", address))

    def _module(self, handle: int) -> _Module:
        if handle not in self._modules:
            raise DriverError("cpu", "module lookup", engine.INVALID_VALUE, "an invalid handle")
        return self._modules[handle]


class CpuDriver(_EngineDriver):
    """The devices that do not check."""

    def launch(
        self, function: int, grid: Dim3, block: Dim3, shared_bytes: int, stream: int, params: int
    ) -> None:
        engine.call("launch", function, *grid, *block, shared_bytes, stream, params, None)

    def review_launch(self, function: int, threads: int, shared_bytes: int) -> str | None:
        return self._needs[function].refusal(threads, shared_bytes)

    def launch_entry_points(self) -> LaunchEntryPoints:
        return LaunchEntryPoints(engine.address_of("launch"))

    def launch_error(self, code: int) -> Exception:
        return engine.error_for("launch", code)

    def queue_entry_points(self) -> QueueEntryPoints:
        return QueueEntryPoints(
            copy=engine.address_of("copy"),
            set_bytes=engine.address_of("set_bytes"),
            stream_done=engine.address_of("plain_stream_done"),
            not_ready=engine.NOT_READY,
        )

    def queue_error(self, entry: str, code: int) -> Exception:
        return engine.error_for(entry, code)


class CheckingDriver(_EngineDriver):
    """The device `cpu+check`, which is told what the program does between launches."""

    def launch(
        self, function: int, grid: Dim3, block: Dim3, shared_bytes: int, stream: int, params: int
    ) -> None:
        refusal = self._needs[function].refusal(math.prod(block), shared_bytes)
        causes = {2 << _allowing.KINDS.index(rule.kind) for rule in _allowing.current_rules()}
        engine.call(
            "launch_with_rules",
            *(function, *grid, *block, shared_bytes, stream, params),
            *(sum(causes), refusal and refusal.encode()),
        )

    def review_launch(self, function: int, threads: int, shared_bytes: int) -> str | None:
        """No warning is needed: `launch` reports what a GPU would refuse as a finding."""
        return None

    def note_borrowed(self, address: int, nbytes: int) -> None:
        engine.call("note_borrowed", address, nbytes)

    def note_returned(self, address: int, nbytes: int) -> None:
        engine.call("note_returned", address, nbytes)

    def note_host_view(self, address: int, nbytes: int) -> None:
        engine.call("note_host_view", address, nbytes)

    def note_stream_waited(self, stream: int) -> None:
        engine.call("note_stream_waited", stream or self._handle)

    def note_event_waited(self, event: int) -> None:
        engine.call("note_event_waited", event)

    def check_unordered_export(self, address: int, nbytes: int) -> None:
        engine.call("check_export", address, nbytes)
