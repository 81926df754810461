"""Runs tests on every backend.

The interface is pytest's: the fixture `unigpu_device`, the marker `unigpu_requires` and the
flags that begin `--unigpu-`. The suite that every backend must pass is `conformance`.
"""

__all__: list[str] = []
