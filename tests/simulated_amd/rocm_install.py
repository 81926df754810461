"""Installs AMD's HIP runtime and compiler from conda-forge, into a cache that checkouts share."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

# The simulation translates kernels with the LLVM that hipRTC itself uses, so it needs its headers.
PACKAGES = ["hip-runtime-amd ==6.3.3 hecca717_2", "llvmdev ==19.1.7"]


def cache_folder():
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).absolute() / "unigpu-simulated-amd"


def made_once(name, make):
    """The cache's folder of that name, which `make(folder)` fills on first use.

    One process makes it while the others wait. An attempt that was killed is started again.
    """
    folder = cache_folder() / name
    marker = folder / ".complete"
    if not marker.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_name(f"{folder.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                marker.touch()
    return folder


def rocm_folder():
    """An unmodified installation of ROCm."""
    return made_once("rocm-6.3.3-llvm-19", _install_rocm)


def _install_rocm(folder):
    import asyncio

    rattler = _import_rattler()

    async def solve_and_install():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
        await rattler.install(records, folder, show_progress=False)

    asyncio.run(solve_and_install())


def _import_rattler():
    """The caller's environment is left as it is: a missing py-rattler goes into the cache."""
    try:
        import rattler
    except ImportError:
        sys.path.append(str(made_once("py-rattler", _install_rattler)))
        import rattler
    return rattler


def _install_rattler(folder):
    # The environment may have no pip, but a new one does.
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/python", "-m", "pip", "--disable-pip-version-check", "--quiet"]
    subprocess.run([*pip, "install", "--target", folder, "py-rattler"], check=True)
