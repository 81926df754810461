"""Builds a ROCm folder in which the simulation stands in for the HSA runtime."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from rocm_install import made_once, rocm_folder

HERE = Path(__file__).resolve().parent
HSA_LIBRARY = "libhsa-runtime64.so.1"

TARGET_IDS = {
    "gfx908": "gfx908:sramecc+:xnack-",
    "gfx90a": "gfx90a:sramecc+:xnack-",
    "gfx942": "gfx942:sramecc+:xnack-",
    "gfx1030": "gfx1030",
    "gfx1100": "gfx1100",
}


def environment(architecture):
    """The variables under which a process and its children see two devices."""
    folder = made_once(f"simulation-{_digest([Path(__file__), *_sources()])}", _build)
    library_path = [str(folder / "toolchain"), os.environ.get("LD_LIBRARY_PATH")]
    return {
        "SIMULATED_AMD_TARGET": TARGET_IDS[architecture],
        "ROCM_PATH": str(folder),
        # Every code object then carries the LLVM bitcode that it was made from.
        "HIPRTC_COMPILE_OPTIONS_APPEND": "-Xclang -fembed-bitcode=all",
        # Streams beyond this number share a queue, and tests hold one stream while others run.
        "GPU_MAX_HW_QUEUES": os.environ.get("GPU_MAX_HW_QUEUES", "64"),
        # ROCm needs a newer libstdc++ than the system's, which NumPy would load first.
        "LD_LIBRARY_PATH": ":".join(filter(None, library_path)),
    }


def _sources():
    return sorted(file for part in ("hsa", "device") for file in (HERE / part).iterdir())


def _digest(files, text=""):
    contents = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(contents + text.encode()).hexdigest()[:12]


def _build(folder):
    print(f"simulated_amd: setting up {folder}", file=sys.stderr)
    rocm = rocm_folder()
    (folder / "lib").mkdir()
    (folder / "toolchain").mkdir()
    # libamdhip64 looks for the HSA runtime in its own folder. Hard links, unlike symbolic ones,
    # make this folder its own for every way of asking.
    for library in (rocm / "lib").glob("*.so*"):
        if not library.name.startswith("libhsa-runtime64"):
            os.link(library, folder / "lib" / library.name, follow_symlinks=False)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (folder / "toolchain" / name).symlink_to(rocm / "lib" / name)
    _compile(rocm, folder)


def _compile(rocm, folder):
    from concurrent.futures import ThreadPoolExecutor

    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-fPIC", "-pthread"]
    includes = [f"-I{HERE}", "-isystem", rocm / "include", "-isystem", rocm / "include/hsa"]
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
        rocm / "lib/libLLVM-19.so",
    ]
    subprocess.run([*compiler, *objects, *linking, "-o", folder / "lib" / HSA_LIBRARY], check=True)
