"""Builds the native code. Everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

RUNTIME = Extension(
    "unigpu._runtime.native",
    ["unigpu/_runtime/native_source/native.pyx"],
    extra_compile_args=["-O2", "-g0"],
)

EXTENSIONS = [*cythonize([RUNTIME], build_dir="build", quiet=True)]

setup(ext_modules=EXTENSIONS)
