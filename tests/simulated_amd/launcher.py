"""Starts this Python under another C library than the system's."""

import shlex
import sys
from pathlib import Path


def make_launcher(folder: Path, libraries: Path) -> None:
    """Fills `folder` with a twin of this Python's environment, whose `bin/python` is a script.

    The libraries are named to the loader and not in LD_LIBRARY_PATH, where they would break the
    system's programs. `sys.executable` is the script, so a child Python starts in the same way.
    """
    for entry in Path(sys.prefix).iterdir():
        if entry.name != "bin":
            (folder / entry.name).symlink_to(entry)
    loader = shlex.join([str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries)])
    script = folder / "bin/python"
    script.parent.mkdir()
    script.write_text(
        f'#!/bin/sh\nexec {loader}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" '
        f'--argv0 "$0" {shlex.quote(sys.executable)} "$@"\n'
    )
    script.chmod(0o755)
    script.with_name("python3").symlink_to(script.name)
