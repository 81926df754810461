"""Builds the native code. Everything else is in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

RUNTIME = Extension(
    "unigpu._runtime.native.core",
    ["unigpu/_runtime/native/core.pyx"],
    extra_compile_args=["-O2", "-g0", "-fno-plt", "-fvisibility=hidden"],
)

# A plain library, which Python calls through ctypes and cpu images link to by its soname.
CPU_ENGINE = Extension(
    "unigpu.cpu._engine",
    ["unigpu/cpu/native/engine.cpp"],
    depends=["unigpu/cpu/abi.h", *sorted(map(str, Path("unigpu/cpu/native").rglob("*.hpp")))],
    extra_compile_args=[
        *("-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-pthread"),
        # Both of these take a switch of stacks for an attack.
        *("-U_FORTIFY_SOURCE", "-fcf-protection=none"),
    ],
    extra_link_args=["-pthread", "-Wl,-soname,libunigpu_cpu_engine.so.1,-Bsymbolic,-z,nodelete"],
    libraries=["dl"],
)

EXTENSIONS = [*cythonize([RUNTIME], build_dir="build", quiet=True), CPU_ENGINE]

setup(ext_modules=EXTENSIONS)
