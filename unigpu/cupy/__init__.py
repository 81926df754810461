"""A stand-in for CuPy, whose kernels run on `unigpu.device()`."""

from __future__ import annotations

__all__ = ["install"]


def install() -> None:
    """Makes `import cupy` and `import cupyx` give the stand-in. Opens no device.

    Raises `RuntimeError` if the real CuPy was already imported.
    """
    from unigpu.cupy._importer import install_finder

    install_finder()
