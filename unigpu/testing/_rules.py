"""The marker and the setting `unigpu_allow`, which add to the checker's rules."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pytest

from unigpu._allowing import VARIABLE, Rule, parse_rules


def allow_for_the_run(config: pytest.Config) -> None:
    try:
        rules = parse_rules(",".join(config.getini("unigpu_allow")), "the setting unigpu_allow")
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    _add(rules, patch)


@contextmanager
def allowing_for(item: pytest.Item) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        with suppress(ValueError):  # `check_markers` reports it later, as the test's failure.
            _add(_marked_rules(item), patch)
        yield


def check_markers(item: pytest.Item) -> None:
    try:
        _marked_rules(item)
    except ValueError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _marked_rules(item: pytest.Item) -> list[Rule]:
    rules: list[Rule] = []
    for marker in item.iter_markers("unigpu_allow"):
        if marker.kwargs or not marker.args or not all(isinstance(a, str) for a in marker.args):
            raise ValueError('write unigpu_allow("KIND@FILE:LINE", ...)')
        rules += parse_rules(",".join(marker.args), "the marker unigpu_allow")
    return rules


def _add(rules: Iterable[Rule], patch: pytest.MonkeyPatch) -> None:
    """Through the environment, so that they hold in child processes too."""
    words = [*os.environ.get(VARIABLE, "").split(","), *map(str, rules)]
    patch.setenv(VARIABLE, ",".join(dict.fromkeys(filter(None, words))))
