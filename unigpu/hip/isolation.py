"""Runs hipRTC in a helper process, since its code generator aborts on some valid source.

One helper serves all of a process's compiles, which hipRTC would make one at a time anyway. It ends
when its connection closes.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import threading
import warnings
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from unigpu._vendor.rtc import RuntimeCompiler
from unigpu.backend.compiler import CompileResult
from unigpu.backend.errors import CompileError
from unigpu.hip import libraries

_START = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from unigpu.hip.isolation import serve; serve(int(sys.argv[1]), *sys.argv[2:4])"
)


def serve(descriptor: int, comgr: str, hiprtc: str) -> None:
    """The helper's program."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(comgr)  # hipRTC asks for it by name, and then gets this copy.
    compiler = RuntimeCompiler(ctypes.CDLL(hiprtc), "hiprtc")
    connection = Connection(descriptor)
    answer: object = "ready"
    try:
        while True:
            connection.send(answer)
            source, settings = connection.recv()
            try:
                answer = compiler.compile(source, **settings)
            except CompileError as error:
                answer = error
    except (EOFError, ConnectionError):
        return


class _Helper:
    """A running helper. Raises `OSError` if it does not start."""

    def __init__(self) -> None:
        if not Path(sys.executable or "").name.startswith("python"):
            raise OSError(f"{sys.executable!r} is no Python interpreter")
        paths = [libraries.load(name).path for name in ("amd_comgr", "hiprtc")]
        search_path = [*map(str, sys.path), str(Path(__file__).parents[2])]
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *paths, *search_path],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the program to handle.
            )
        try:
            self._connection.recv()
        except EOFError:
            raise OSError(self.stop()[-400:]) from None
        except BaseException:
            self.stop()
            raise

    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask(self, source: str, settings: dict[str, Any]) -> CompileResult | CompileError:
        try:
            self._connection.send((source, settings))
            answer: CompileResult | CompileError = self._connection.recv()
        except (EOFError, ConnectionError):
            return _crash(self.stop(), self._process.returncode)
        except BaseException:  # The next compile would otherwise receive this one's result.
            self.stop()
            raise
        if output := self._take_output():  # What AMD_LOG_LEVEL and its like ask for.
            print(output, file=sys.stderr)
        return answer

    def stop(self) -> str:
        """Ends the helper, and gives its last output."""
        self._process.kill()
        self._process.wait()
        output = "" if self._output.closed else self._take_output()
        self.let_go()
        return output

    def let_go(self) -> None:
        self._connection.close()
        self._output.close()

    def _take_output(self) -> str:
        self._output.seek(0)
        output = self._output.read()
        self._output.seek(0)
        self._output.truncate()
        return output.decode(errors="replace").strip()


_lock = threading.Lock()
_helper: _Helper | None = None
_inherited: list[_Helper] = []


def compile(source: str, **settings: Any) -> CompileResult:
    """As `RuntimeCompiler.compile`. A crash of the compiler is a `CompileError`."""
    global _helper
    with _lock:
        if _helper is None or not _helper.is_running():
            _stop()
            try:
                _helper = _Helper()
            except OSError as error:
                warnings.warn(
                    f"hipRTC runs in this process, which a crash of it would end, because a "
                    f"helper process does not start: {error}",
                    RuntimeWarning,
                    stacklevel=1,
                )
                library = libraries.load("hiprtc").symbols
                return RuntimeCompiler(library, "hiprtc").compile(source, **settings)
        answer = _helper.ask(source, settings)
    if isinstance(answer, CompileError):
        raise answer
    return answer


def _crash(output: str, status: int) -> CompileError:
    message = f"hipRTC crashed, with exit status {status}."
    return CompileError(message, f"{message}\n{output}")


@atexit.register
def _stop() -> None:
    global _helper
    helper, _helper = _helper, None
    if helper is not None:
        helper.stop()


def _leave_to_parent() -> None:
    global _helper, _lock
    if _helper is not None:
        _helper.let_go()
        _inherited.append(_helper)  # Dropping it would warn of a process that is still running.
    _helper, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_leave_to_parent)
