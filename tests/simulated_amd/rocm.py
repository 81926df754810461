"""Installs AMD's HIP runtime and compiler from conda-forge. Run it to print their folder."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

PACKAGE = "hip-runtime-amd ==6.3.3 hecca717_2"


def cache_folder():
    """Shared by every checkout and Python environment of this user."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "unigpu-simulated-amd"


def made_once(name, make):
    """The cache's folder of that name, which `make(folder)` fills on first use.

    One process makes it while the others wait. An attempt that was killed is started again.
    """
    folder = cache_folder() / name
    marker = folder / ".complete"
    if not marker.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                print(f"simulated_amd: setting up {folder}", file=sys.stderr)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                marker.touch()
    return folder


def _install(folder):
    from rattler import VirtualPackage, install, solve

    async def solve_and_install():
        records = await solve(["conda-forge"], [PACKAGE], virtual_packages=VirtualPackage.detect())
        await install(records, folder, show_progress=False)

    asyncio.run(solve_and_install())


def rocm_folder():
    """What `ROCM_PATH` should name."""
    return made_once("rocm-6.3.3", _install)


if __name__ == "__main__":
    print(rocm_folder())
