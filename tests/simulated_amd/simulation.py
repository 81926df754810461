"""Builds a ROCm folder in which the simulation stands in for the HSA runtime."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from launcher import make_launcher
from rocm_install import INSTALLATIONS, made_once

HERE = Path(__file__).resolve().parent
HSA_LIBRARY = "libhsa-runtime64.so.1"

TARGET_IDS = {
    "gfx908": "gfx908:sramecc+:xnack-",
    "gfx90a": "gfx90a:sramecc+:xnack-",
    "gfx942": "gfx942:sramecc+:xnack-",
    "gfx1030": "gfx1030",
    "gfx1100": "gfx1100",
    "gfx1201": "gfx1201",
}


def environment(architecture, version):
    """The variables under which a process and its children see two devices."""
    rocm = INSTALLATIONS[version]()
    digest = _digest([Path(__file__), *_sources()], str(rocm))
    folder = made_once(f"simulation-{digest}", lambda folder: _build(rocm, folder))
    return {
        "SIMULATED_AMD_TARGET": TARGET_IDS[architecture],
        "ROCM_PATH": str(folder),
        # Every code object then carries the LLVM bitcode that it was made from.
        "HIPRTC_COMPILE_OPTIONS_APPEND": "-Xclang -fembed-bitcode=all",
        # Streams beyond this number share a queue, and tests hold one stream while others run.
        "GPU_MAX_HW_QUEUES": os.environ.get("GPU_MAX_HW_QUEUES", "64"),
        **_system_libraries(folder),
    }


def _system_libraries(folder: Path) -> dict[str, str]:
    """ROCm needs newer ones than the system's, which Python and NumPy would load first."""
    if (folder / "lib/libc.so.6").exists():
        digest = _digest([HERE / "launcher.py"], f"{folder} {sys.executable}")
        python = made_once(f"python-{digest}", lambda twin: make_launcher(twin, folder / "lib"))
        variable, first = "PATH", python / "bin"
    else:
        variable, first = "LD_LIBRARY_PATH", folder / "toolchain"
    return {variable: ":".join(filter(None, [str(first), os.environ.get(variable)]))}


def _sources():
    return sorted(file for part in ("hsa", "device") for file in (HERE / part).iterdir())


def _digest(files, text=""):
    contents = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(contents + text.encode()).hexdigest()[:12]


def _build(rocm, folder):
    print(f"simulated_amd: setting up {folder}", file=sys.stderr)
    (folder / "lib").mkdir()
    (folder / "toolchain").mkdir()
    # libamdhip64 looks for the HSA runtime in its own folder. Hard links, unlike symbolic ones,
    # make this folder its own for every way of asking.
    for library in rocm.libraries.glob("*.so*"):
        if not library.name.startswith("libhsa-runtime64"):
            os.link(library, folder / "lib" / library.name, follow_symlinks=False)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (folder / "toolchain" / name).symlink_to(rocm.libraries / name)
    _compile(rocm, folder)


def _compile(rocm, folder):
    from concurrent.futures import ThreadPoolExecutor

    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-fPIC", "-pthread"]
    includes = [f"-I{HERE}", *(f"-isystem{path}" for path in rocm.includes)]
    headers = [file for file in _sources() if file.suffix == ".h"]

    def object_file(source):
        # Only what runs for each lane repays the optimiser's time.
        level = "-O2" if source.stem in ("block", "intrinsics") else "-O0"
        command = [*compiler, level, "-Wall", "-fno-rtti", "-c"]
        name = f"objects/{source.stem}-{_digest([source, *headers], str([*command, rocm]))}"

        def make(output):
            subprocess.run([*command, *includes, source, "-o", output / "object.o"], check=True)

        return made_once(name, make) / "object.o"

    sources = [file for file in _sources() if file.suffix in (".cpp", ".S")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(object_file, sources))
    linking = [
        "-shared",
        f"-Wl,-soname,{HSA_LIBRARY},--version-script={HERE / 'hsa/exports.map'},-rpath,$ORIGIN",
        rocm.llvm,
    ]
    subprocess.run([*compiler, *objects, *linking, "-o", folder / "lib" / HSA_LIBRARY], check=True)
