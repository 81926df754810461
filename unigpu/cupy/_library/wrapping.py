"""Turns a function of NumPy or SciPy into CuPy's, by the parameters that CuPy gives it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter
from typing import Any

import numpy as np

from unigpu.cupy._arrays.array import ndarray
from unigpu.cupy._arrays.calls import require_on_device, unsupported
from unigpu.cupy._arrays.ufuncs import ufunc
from unigpu.cupy._library import differences
from unigpu.cupy._library.objects import LibraryCall, box, boxed_class
from unigpu.cupy._missing import lacking

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def wrap(module: str, name: str, parameters: str, host: Any) -> Any:
    if isinstance(host, np.ufunc):
        return ufunc(host, module, name)
    if not parameters or (isinstance(host, type) and issubclass(host, BaseException)):
        return host
    if isinstance(host, type):
        return boxed_class(host)
    if not callable(host):  # Such as `mgrid`.
        return box(host)
    function = _Function(f"{module}.{name}", parameters, host)

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return function(args, kwargs)

    wrapped.__doc__ = host.__doc__
    return named(wrapped, module, name, function.signature)


def named(
    function: Callable[..., Any], module: str, name: str, signature: inspect.Signature
) -> Callable[..., Any]:
    function.__module__, function.__name__, function.__qualname__ = module, name, name
    vars(function)["__signature__"] = signature
    return function


def parse(parameters: str) -> inspect.Signature:
    """The signature that a line of the catalog spells."""
    text = "(*args, **kwargs)" if parameters == "(...)" else parameters
    tree: Any = ast.parse(f"def f{text}: pass").body[0]
    spec = tree.args
    blanks = [None] * (len(spec.posonlyargs) + len(spec.args) - len(spec.defaults))
    kinds: list[Any] = [Parameter.POSITIONAL_ONLY] * len(spec.posonlyargs)
    kinds += [Parameter.POSITIONAL_OR_KEYWORD] * len(spec.args)
    rows = [
        *zip(spec.posonlyargs + spec.args, kinds, blanks + spec.defaults, strict=True),
        (spec.vararg, Parameter.VAR_POSITIONAL, None),
        *(
            (arg, Parameter.KEYWORD_ONLY, default)
            for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)
        ),
        (spec.kwarg, Parameter.VAR_KEYWORD, None),
    ]
    return inspect.Signature(
        [
            Parameter(
                arg.arg,
                kind,
                default=Parameter.empty if default is None else ast.literal_eval(default),
                annotation=arg.annotation.id if arg.annotation else Parameter.empty,
            )
            for arg, kind, default in rows
            if arg is not None
        ]
    )


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) is not tuple and value == default)


class _Function:
    """One wrapped function. `ours` are CuPy's parameters, and `theirs` NumPy's or SciPy's."""

    def __init__(self, name: str, parameters: str, host: Callable[..., Any]) -> None:
        self.name, self.host, self.signature = name, host, parse(parameters)
        ours = self.signature.parameters
        self.is_variadic = any(p.kind is Parameter.VAR_POSITIONAL for p in ours.values())
        self.positional = [p.name for p in ours.values() if p.kind < Parameter.VAR_POSITIONAL]
        self.required = sum(p.default is p.empty and p.kind not in _VARIADIC for p in ours.values())
        self.rules = [(p.name, p.annotation) for p in ours.values() if p.annotation is not p.empty]
        self.keeps_layout = "order" in ours or name.startswith(differences.KEEP_LAYOUT)
        self.is_method = name in differences.METHODS
        self.theirs: dict[str, Parameter] | None = None
        with suppress(ValueError, TypeError):  # Some functions in C have no signature.
            self.theirs = dict(inspect.signature(host).parameters)
        self.defaults = {
            each.name: each.default
            for each in ours.values()
            if each.default not in (None, ..., Parameter.empty)
            and each.name in (self.theirs or ())
            and not _is_default(each.default, (self.theirs or {})[each.name].default)
        }

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and self.required <= len(args) <= len(self.positional):
            return dict(zip(self.positional, args, strict=False))  # `bind` takes much longer.
        try:
            return self.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}{self.signature}: {error}") from None

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given, host_data = self._bind(args, kwargs), None
        for name, rule in self.rules:
            if (value := given.get(name)) is None or isinstance(value, ndarray):
                continue
            if rule == "either" and isinstance(value, np.ndarray):
                host_data = value
            else:
                require_on_device(value, f"{name!r} of {self.name}")
        if self.is_method and isinstance(first := next(iter(given.values())), ndarray):
            return self._by_method(first, given)
        if not self.is_variadic:
            args, kwargs = self._for_host(given)
        call = LibraryCall(None, self.keeps_layout)
        if host_data is not None or self.name in differences.HOST_RESULTS:
            args, kwargs = call.to_host(args), call.to_host(kwargs)
            if host_data is not None and call.operands:
                raise unsupported(host_data, f"{self.name}, beside an array on the device")
            return self.host(*args, **kwargs)
        result = call.on_host(self.host, args, kwargs)
        if self.name in differences.ARRAY_RESULTS:
            result = np.asarray(result)
        return call.to_device(result)

    def _by_method(self, array: ndarray, given: dict[str, Any]) -> Any:
        ours = self.signature.parameters
        rest = list(given.items())[1:]
        leading = [value for name, value in rest if ours[name].default is Parameter.empty]
        options = {name: value for name, value in rest if ours[name].default is not Parameter.empty}
        return getattr(array, differences.METHODS[self.name])(*leading, **options)

    def _for_host(self, given: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Required arguments go by position, since their names often differ, and others by name."""
        args, kwargs = [], dict(self.defaults)
        for name, value in given.items():
            ours = self.signature.parameters[name]
            if ours.kind is Parameter.VAR_KEYWORD:
                kwargs |= value
            elif ours.default is Parameter.empty and ours.kind is not Parameter.KEYWORD_ONLY:
                args.append(value)
            elif not _is_default(value, ours.default):
                kwargs |= self._keyword(name, value)
        return tuple(args), kwargs

    def _keyword(self, name: str, value: Any) -> dict[str, Any]:
        theirs = self.theirs
        if (
            name == "structure"
            and type(value) is tuple
            and self.name.startswith(differences.STRUCTURE_MAY_BE_A_SHAPE)
        ):
            return {name: np.ones(value, bool)}
        if name == "axis" and isinstance(value, list):
            value = tuple(value)
        if name in differences.LACKING_ARGUMENTS:
            raise lacking(f"the argument {name!r} of {self.name}")
        if (
            theirs is None
            or name in theirs
            or any(p.kind is p.VAR_KEYWORD for p in theirs.values())
        ):
            return {name: value}
        if differences.RENAMED.get(name) in theirs:
            return {differences.RENAMED[name]: value}
        if name in differences.WITHOUT_EFFECT:
            return {}
        raise lacking(f"the argument {name!r} of {self.name}")
