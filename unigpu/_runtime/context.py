"""The running task's stream, which is what `stream=None` means on that stream's device."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unigpu._runtime.stream import Stream

task_stream: ContextVar[Stream | None] = ContextVar("unigpu_task_stream", default=None)
