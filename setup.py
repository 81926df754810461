"""Builds the native code. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

EXTENSIONS: list[Extension] = []

setup(ext_modules=EXTENSIONS)
