"""Debug messages, for the logger "unigpu" and its children."""

import sys


def debug(area: str, message: str, *args: object) -> None:
    """Logs `message % args` to the logger `unigpu.AREA`. Not for the launch path or finalizers."""
    # logging is slow to import, and until the program has imported it nobody can be listening.
    if (get_logger := getattr(sys.modules.get("logging"), "getLogger", None)) is not None:
        get_logger(f"unigpu.{area}").debug(message, *args, stacklevel=2)
