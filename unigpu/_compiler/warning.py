"""Portability warnings that point at the user's own call."""

from __future__ import annotations

import sys
import warnings

from unigpu.backend.errors import PortabilityWarning


def warn_user(message: str) -> None:
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith(("unigpu._", "unigpu.cupy.")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, PortabilityWarning, stacklevel=level)
