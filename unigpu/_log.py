"""Debug messages, for the logger "unigpu" and its children."""

import sys
from typing import Any

# `getLogger` takes a lock that Ctrl-C can leave held, so each logger is asked for only once.
_loggers: dict[str, Any] = {}


def debug(area: str, message: str, *args: object) -> None:
    """Logs `message % args` to the logger `unigpu.AREA`. Not for the launch path or finalizers."""
    # logging is slow to import, and until the program has imported it nobody can be listening.
    if area not in _loggers and (get := getattr(sys.modules.get("logging"), "getLogger", None)):
        _loggers[area] = get(f"unigpu.{area}")
    if area in _loggers:
        _loggers[area].debug(message, *args, stacklevel=2)
