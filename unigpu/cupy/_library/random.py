"""`cupy.random`. The numbers are neither CuPy's nor NumPy's, so that no test relies on either."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from unigpu.cupy import _catalog
from unigpu.cupy._arrays.calls import require_on_device, run
from unigpu.cupy._library import wrapping
from unigpu.cupy._library.objects import Holder

_NAMES = _catalog.modules()["cupy.random"]
_DRAWS = {name for name, rest in _NAMES.items() if "size=" in rest} | {"shuffle", "permutation"}
_GENERATOR_DRAWS = {
    *("beta", "binomial", "chisquare", "dirichlet", "exponential", "f", "gamma", "geometric"),
    *("hypergeometric", "integers", "logseries", "poisson", "power", "random", "uniform"),
    *("standard_exponential", "standard_gamma", "standard_normal"),
}


def _bits(seed: Any) -> np.random.BitGenerator:
    if hasattr(seed, "get"):
        seed = seed.get()
    if isinstance(seed, np.ndarray):
        seed = seed.tolist()
    return np.random.SFC64(seed)


def _draw(method: Callable[..., Any], dtype: Any, /, *args: Any, **kwargs: Any) -> Any:
    def draw(*args: Any, **kwargs: Any) -> Any:
        found = method(*args, **kwargs)
        return None if found is None else np.asarray(found, dtype)

    return run(draw, *args, **kwargs)


class RandomState(Holder):
    def __init__(self, seed: Any = None, method: object = None) -> None:
        self.seed(seed)

    def seed(self, seed: Any = None) -> None:
        bits = _bits(seed)
        self._inside, self._uniform = np.random.RandomState(bits), np.random.Generator(bits).random

    def random_sample(self, size: Any = None, dtype: Any = float) -> Any:
        """It draws in `dtype`, since a double that was rounded to single precision could be 1."""
        return _draw(self._uniform, dtype, size, np.dtype(dtype))

    def rand(self, *size: int, dtype: Any = float) -> Any:
        return self.random_sample(size, dtype)

    def randn(self, *size: int, dtype: Any = float) -> Any:
        return self.standard_normal(size, dtype)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return _draw(self._inside.randint, None, low, high, size, np.dtype(dtype))

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        return self.randint(1, low + 1, size) if high is None else self.randint(low, high + 1, size)

    def exponential(self, scale: Any = 1.0, size: Any = None, dtype: Any = float) -> Any:
        return _draw(self._inside.exponential, dtype, scale, size)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _DRAWS:
            raise AttributeError(f"'RandomState' object has no attribute {name!r}")
        signature = wrapping.parse(_NAMES[name])

        def method(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            given.pop("method", None)  # How to factor a covariance, which changes no distribution.
            if name == "shuffle":
                require_on_device(given["a"], "shuffle")
            leading = [given.pop("a")] if name in ("shuffle", "permutation") else []
            return _draw(getattr(self._inside, name), given.pop("dtype", None), *leading, **given)

        return method


class BitGenerator:
    def __init__(self, seed: Any = None, *, size: int = -1) -> None:
        self._inside = _bits(seed)


class XORWOW(BitGenerator):
    pass


class MRG32k3a(BitGenerator):
    pass


class Philox4x3210(BitGenerator):
    pass


class Generator(Holder):
    def __init__(self, bit_generator: BitGenerator) -> None:
        self.bit_generator = bit_generator
        self._inside = np.random.Generator(bit_generator._inside)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _GENERATOR_DRAWS:
            raise AttributeError(f"'Generator' object has no attribute {name!r}")

        def method(*args: Any, **kwargs: Any) -> Any:
            dtype = None
            if name in ("uniform", "beta"):  # NumPy's have no dtype.
                args, dtype = args[:3], args[3] if args[3:] else kwargs.pop("dtype", None)
            return _draw(getattr(self._inside, name), dtype, *args, **kwargs)

        return method


def default_rng(seed: Any = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    return Generator(seed if isinstance(seed, BitGenerator) else XORWOW(seed))


_state: RandomState | None = None


def get_random_state() -> RandomState:
    global _state
    if _state is None:
        text = os.environ.get("CUPY_SEED")
        _state = RandomState(None if text is None else int(text))
    return _state


def set_random_state(rs: RandomState) -> None:
    global _state
    if not isinstance(rs, RandomState):
        raise TypeError(f"Random state must be an instance of RandomState, not {type(rs)}")
    _state = rs


def reset_states() -> None:
    global _state
    _state = None


def seed(seed: Any = None) -> None:
    get_random_state().seed(seed)


def find(module: str, name: str, parameters: str) -> Callable[..., Any] | None:
    if name == "bytes":
        return lambda length: get_random_state()._inside.bytes(length)
    if name not in (*_DRAWS, "rand", "randn"):
        return None

    def draw(*args: Any, **kwargs: Any) -> Any:
        return getattr(get_random_state(), name)(*args, **kwargs)

    return wrapping.named(draw, module, name, wrapping.parse(parameters))
