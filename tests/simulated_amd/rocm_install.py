"""Installs AMD's HIP runtime and compiler, into a cache that checkouts share."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import debian_packages

CONDA_PACKAGES = ["hip-runtime-amd ==6.3.3 hecca717_2", "llvmdev ==19.1.7"]
DEBIAN_LIBRARIES = [
    "libamdhip64-6 (>= 6.4), libamdhip64-6 (<< 6.5)",
    "libhiprtc6, libhiprtc-builtins6, libamd-comgr3",
]
DEBIAN_HEADERS = ["libhsa-runtime-dev", "llvm-21-dev"]


@dataclass(frozen=True)
class Rocm:
    """An unmodified installation of ROCm.

    The simulation translates kernels with the LLVM that hipRTC itself uses, so `includes` has the
    headers of that too.
    """

    libraries: Path
    includes: tuple[Path, ...]
    llvm: Path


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


def _from_conda_forge() -> Rocm:
    root = made_once("rocm-6.3.3-llvm-19", _install_conda_packages)
    return Rocm(root / "lib", (root / "include", root / "include/hsa"), root / "lib/libLLVM-19.so")


def _from_debian() -> Rocm:
    root = made_once("rocm-6.4-llvm-21", _unpack_debian_packages) / "usr"
    libraries = root / "lib/x86_64-linux-gnu"
    includes = (root / "include" / name for name in ("", "hsa", "llvm-21", "llvm-c-21"))
    return Rocm(libraries, tuple(includes), libraries / "libLLVM-21.so")


# By the version of HIP. Each installs on first use.
INSTALLATIONS = {"6.3": _from_conda_forge, "6.4": _from_debian}


def _unpack_debian_packages(folder: Path) -> None:
    debian_packages.unpack(folder, DEBIAN_LIBRARIES, alone=DEBIAN_HEADERS)
    # No LLVM was asked for by name, so this is the one that the compiler depends on.
    found = [path.name for path in folder.glob("usr/share/doc/libllvm*")]
    if found != ["libllvm21"]:
        sys.exit(f"simulated_amd: Debian unstable's ROCm now uses {found}, and not libllvm21.")


def _install_conda_packages(folder):
    import asyncio

    rattler = _import_rattler()

    async def solve_and_install():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], CONDA_PACKAGES, virtual_packages=machine)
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
