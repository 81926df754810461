"""`cupy.testing`: NumPy's assertions on either kind of array, sample arrays, and loops."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unigpu.cupy import _catalog
from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._library.basics import asnumpy

Test = Callable[..., Any]
Decorator = Callable[[Test], Test]


def _assertion(check: Test) -> Test:
    def assertion(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        named = {
            name: asnumpy(kwargs.pop(name)) for name in ("actual", "desired") if name in kwargs
        }
        if kwargs.pop("strides_check", False):
            np.testing.assert_equal(args[0].strides, args[1].strides, "Strides are not equal")
        check(*map(asnumpy, args[:2]), *args[2:], **named, **kwargs)

    return assertion


assert_allclose = _assertion(np.testing.assert_allclose)
assert_array_almost_equal = _assertion(np.testing.assert_array_almost_equal)
assert_array_almost_equal_nulp = _assertion(np.testing.assert_array_almost_equal_nulp)
assert_array_equal = _assertion(np.testing.assert_array_equal)
assert_array_less = _assertion(np.testing.assert_array_less)
assert_array_max_ulp = _assertion(np.testing.assert_array_max_ulp)


def assert_array_list_equal(
    xlist: Any, ylist: Any, err_msg: str = "", verbose: bool = True
) -> None:
    if type(xlist) is not type(ylist) or len(xlist) != len(ylist):
        raise AssertionError(f"The lists differ in type or length: {xlist!r} and {ylist!r}")
    for x, y in zip(xlist, ylist, strict=True):
        assert_array_equal(x, y, err_msg, verbose)


def assert_warns(expected: type[Warning]) -> Any:
    return importlib.import_module("pytest").warns(expected)


def _sample(values: Any, shape: Any, xp: Any, dtype: Any, order: str = "C") -> Any:
    kind = np.dtype(dtype).kind
    values = values % 2 == 0 if kind == "b" else values * (1 + 1j) if kind == "c" else values
    return (xp or importlib.import_module("cupy")).array(
        values.astype(dtype).reshape(shape), order=order
    )


def shaped_arange(shape: Any, xp: Any = None, dtype: Any = np.float32, order: str = "C") -> Any:
    return _sample(np.arange(math.prod(shape)) + 1, shape, xp, dtype, order)


def shaped_reverse_arange(shape: Any, xp: Any = None, dtype: Any = np.float32) -> Any:
    return _sample(np.arange(math.prod(shape), 0, -1), shape, xp, dtype)


def shaped_random(
    shape: Any,
    xp: Any = None,
    dtype: Any = np.float32,
    scale: float = 10,
    seed: int = 0,
    order: str = "C",
) -> Any:
    source, kind = np.random.RandomState(seed), np.dtype(dtype).kind
    values: Any = source.randint(2, size=shape) if kind == "b" else scale * source.rand(*shape)
    if kind == "c":
        values = values + 1j * scale * source.rand(*shape)
    return (xp or importlib.import_module("cupy")).asarray(values, dtype, order)


def product(parameter: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    names = sorted(parameter)
    rows = itertools.product(*(parameter[name] for name in names))
    return [dict(zip(names, row, strict=True)) for row in rows]


def parameterize(*params: Mapping[str, Any]) -> Callable[[type], None]:
    """Replaces a class of tests with a subclass for each set of attributes."""

    def decorate(cls: type) -> None:
        for number, attributes in enumerate(params):
            members = {
                key: staticmethod(value) if inspect.isfunction(value) else value
                for key, value in attributes.items()
            }
            variant = type(f"{cls.__name__}_param_{number}", (cls,), members)
            variant.__module__ = cls.__module__
            setattr(sys.modules[cls.__module__], variant.__name__, variant)

    return decorate


def slow(*args: Any, **kwargs: Any) -> Any:
    return importlib.import_module("pytest").mark.slow(*args, **kwargs)


def multi_gpu(gpu_num: int) -> Any:
    mark = importlib.import_module("pytest").mark
    return mark.skipif(gpu_num > 1, reason="the stand-in for CuPy has one device")


def installed(*specifiers: str) -> bool:
    requirement = importlib.import_module("packaging.requirements").Requirement  # pytest needs it.
    for wanted in map(requirement, specifiers):
        try:
            is_cupy = wanted.name == "cupy"
            version = _catalog.VERSION if is_cupy else importlib.metadata.version(wanted.name)
        except importlib.metadata.PackageNotFoundError:
            return False
        if not wanted.specifier.contains(version, prereleases=True):
            return False
    return True


def with_requires(*requirements: str) -> Any:
    mark = importlib.import_module("pytest").mark
    return mark.skipif(not installed(*requirements), reason=f"needs {', '.join(requirements)}")


def _supplying(names: Iterable[str | None], test: Test, wrapper: Test) -> Test:
    """Hides the parameters that a decorator supplies, which pytest would take for fixtures."""
    signature, hidden = inspect.signature(test), set(names)
    left = [each for each in signature.parameters.values() if each.name not in hidden]
    functools.update_wrapper(wrapper, test)
    vars(wrapper)["__signature__"] = signature.replace(parameters=left)
    return wrapper


def _for_each(name: str, values: Sequence[Any]) -> Decorator:
    def decorate(test: Test) -> Test:
        def loop(*args: Any, **kwargs: Any) -> None:
            skips: list[BaseException] = []
            for value in values:
                try:
                    test(*args, **kwargs, **{name: value})
                except BaseException as error:
                    error.add_note(f"{name} is {value}")
                    if type(error).__name__ not in ("Skipped", "SkipTest"):
                        raise
                    skips.append(error)
            if skips and len(skips) == len(values):
                raise skips[0]

        return _supplying([name], test, loop)

    return decorate


def for_dtypes(dtypes: Iterable[Any], name: str = "dtype") -> Decorator:
    return _for_each(name, [np.dtype(each).type for each in dtypes])


def for_all_dtypes(
    name: str = "dtype", no_float16: bool = False, no_bool: bool = False, no_complex: bool = False
) -> Decorator:
    optional = "e" * (not no_float16) + "?" * (not no_bool) + "FD" * (not no_complex)
    return for_dtypes("dfbhilqBHILQ" + optional, name)


def for_float_dtypes(name: str = "dtype", no_float16: bool = False) -> Decorator:
    return for_dtypes("df" if no_float16 else "dfe", name)


def for_int_dtypes(name: str = "dtype", no_bool: bool = False) -> Decorator:
    return for_dtypes("bhilqBHILQ" + "?" * (not no_bool), name)


def for_signed_dtypes(name: str = "dtype") -> Decorator:
    return for_dtypes("bhilq", name)


def for_unsigned_dtypes(name: str = "dtype") -> Decorator:
    return for_dtypes("BHILQ", name)


def for_complex_dtypes(name: str = "dtype") -> Decorator:
    return for_dtypes("FD", name)


def for_orders(orders: Iterable[str | None], name: str = "order") -> Decorator:
    return _for_each(name, list(orders))


def for_CF_orders(name: str = "order") -> Decorator:
    return for_orders([None, "C", "F", "c", "f"], name)


def _against_numpy(
    check: Callable[[Any, Any], object],
    name: str = "xp",
    type_check: bool = True,
    accept_error: Any = False,
    sp_name: str | None = None,
    scipy_name: str | None = None,
) -> Decorator:
    """Runs a test with each library, and compares what it returns."""
    accepted = Exception if accept_error is True else accept_error or ()

    def outcome(test: Test, args: Any, kwargs: Any, arrays: str, scipy: str) -> Any:
        modules = {name: arrays, sp_name: f"{scipy}.sparse", scipy_name: scipy}
        given = {key: importlib.import_module(module) for key, module in modules.items() if key}
        try:
            return test(*args, **kwargs, **given)
        except accepted as error:
            return error

    def decorate(test: Test) -> Test:
        def compare(*args: Any, **kwargs: Any) -> None:
            results = [outcome(test, args, kwargs, *each) for each in _LIBRARIES]
            if errors := [each for each in results if isinstance(each, Exception)]:
                if len(errors) == 1:
                    raise AssertionError("only one of CuPy and NumPy raised") from errors[0]
                return
            many = [each if isinstance(each, list | tuple) else [each] for each in results]
            for ours, theirs in zip(*many, strict=True):
                if hasattr(ours, "toarray"):
                    ours, theirs = ours.toarray(), theirs.toarray()
                if not isinstance(ours, ndarray | np.generic):
                    raise AssertionError(f"with CuPy, the test returned a {type(ours)}")
                theirs = np.asarray(theirs)
                np.testing.assert_equal(ours.shape, theirs.shape, "The shapes differ")
                if type_check:
                    np.testing.assert_equal(ours.dtype, theirs.dtype, "The dtypes differ")
                check(ours, theirs)

        return _supplying([name, sp_name, scipy_name], test, compare)

    return decorate


_LIBRARIES = (("cupy", "cupyx.scipy"), ("numpy", "scipy"))


def numpy_cupy_allclose(
    rtol: Any = 1e-7, atol: Any = 0, err_msg: str = "", verbose: bool = True, **options: Any
) -> Decorator:
    def check(ours: Any, theirs: Any) -> None:
        limits = [
            each.get(ours.dtype.type, each.get("default")) if isinstance(each, dict) else each
            for each in (rtol, atol)
        ]
        assert_allclose(ours, theirs, *limits, err_msg=err_msg, verbose=verbose)

    options.pop("contiguous_check", None)
    return _against_numpy(check, **options)


def numpy_cupy_array_equal(err_msg: str = "", verbose: bool = True, **options: Any) -> Decorator:
    strides = options.pop("strides_check", False)
    return _against_numpy(
        lambda x, y: assert_array_equal(x, y, err_msg, verbose, strides_check=strides), **options
    )


def numpy_cupy_array_almost_equal(decimal: int = 6, **options: Any) -> Decorator:
    return _against_numpy(lambda x, y: assert_array_almost_equal(x, y, decimal), **options)
