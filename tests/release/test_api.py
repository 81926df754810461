"""Every line of the release's record of its public API still holds. The API may only grow."""

import ast
import re
from inspect import Parameter

import pytest
from public_api import describe

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def by_name(lines):
    """For each line's name, what follows it: bases, a signature, flags or nothing."""
    split = re.compile(r"(\$ unigpu \S+|class [^(]+|[^(]+)(.*)").fullmatch
    return dict(split(line).groups() for line in lines)


def parameters(signature):
    """Their defaults are given as source text."""
    tree = ast.parse(f"def f{re.sub('<[^>]*>', '...', signature)}: pass").body[0].args
    positional = [(p, Parameter.POSITIONAL_ONLY) for p in tree.posonlyargs]
    positional += [(p, Parameter.POSITIONAL_OR_KEYWORD) for p in tree.args]
    defaults = [None] * (len(positional) - len(tree.defaults)) + tree.defaults + tree.kw_defaults
    named = positional + [(p, Parameter.KEYWORD_ONLY) for p in tree.kwonlyargs]
    found = [
        Parameter(p.arg, kind, default=ast.unparse(default) if default else Parameter.empty)
        for (p, kind), default in zip(named, defaults, strict=True)
    ]
    variadic = zip((tree.vararg, tree.kwarg), VARIADIC, strict=True)
    return {p.name: p for p in [*found, *(Parameter(p.arg, kind) for p, kind in variadic if p)]}


def accepts_every_call(old_signature, new_signature):
    old, new = parameters(old_signature), parameters(new_signature)
    for name, before in old.items():
        after = new.get(name)
        if after is None or before.default not in (Parameter.empty, after.default):
            return False
        is_widened = after.kind == Parameter.POSITIONAL_OR_KEYWORD and before.kind not in VARIADIC
        if after.kind != before.kind and not is_widened:
            return False
    old_order, new_order = (
        [n for n, p in each.items() if p.kind in POSITIONAL] for each in (old, new)
    )
    if not any(p.kind == Parameter.VAR_POSITIONAL for p in old.values()):
        del new_order[len(old_order) :]  # With *args, a new one would take the first of those.
    added = [p for name, p in new.items() if name not in old and p.kind not in VARIADIC]
    return new_order == old_order and all(p.default is not Parameter.empty for p in added)


def still_holds(name, old, new):
    if name.startswith(("$ ", "class ")):
        words = re.compile(r"[\w-]+").findall
        return set(words(old)) <= set(words(new))
    return accepts_every_call(old, new) if old and new else old == new


def breaks(released_lines, current_lines):
    """The names at which a program or a plugin that was written for the release could fail."""
    released, current = by_name(released_lines), by_name(current_lines)
    broken = {
        name
        for name, old in released.items()
        if name not in current or not still_holds(name, old, current[name])
    }
    for name, new in current.items():
        # A plugin implements a protocol, so there even an addition is a new duty.
        is_of_protocol = "Protocol" in released.get(f"class {name.rpartition('.')[0]}", "")
        if is_of_protocol and released.get(name) != new:
            broken.add(name)
    return sorted(broken)


def test_the_released_api_still_holds(saved):
    released = (saved / "public_api.txt").read_text().splitlines()
    assert breaks(released, describe(with_ancestors=True)) == []


RELEASED = """\
m
m.VERSION
m.f(a, /, b, c=1, *, d, e='x', g=<factory>)
m.g(a, *rest, **more)
class m.Oops(Error, MemoryError)
class m.Driver(Protocol)
m.Driver.copy(source, stream)
$ unigpu info --json -h"""


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("m.VERSION\n", "", "m.VERSION"),
        ("m.VERSION", "m.VERSION()", "m.VERSION"),
        ("m.g(a, *rest, **more)", "m.g", "m.g"),
        ("c=1, ", "", "m.f"),
        ("b, ", "renamed, ", "m.f"),
        ("a, /, b", "b, /, a", "m.f"),
        ("c=1", "new=0, c=1", "m.f"),
        ("c=1", "c", "m.f"),
        ("c=1", "c=2", "m.f"),
        ("e='x'", "e='y'", "m.f"),
        ("c=1, *", "*, c=1", "m.f"),
        ("/, b", "b, /", "m.f"),
        ("d, ", "d, new, ", "m.f"),
        ("*rest", "new=0, *rest", "m.g"),
        ("*rest, ", "", "m.g"),
        (", **more", "", "m.g"),
        (", MemoryError", "", "class m.Oops"),
        ("m.VERSION", "m.VERSION\nm.Driver.capture(stream)", "m.Driver.capture"),
        ("m.VERSION", "m.VERSION\nm.Driver.limits", "m.Driver.limits"),
        ("source, stream", "source, stream, flags=0", "m.Driver.copy"),
        (" --json", " --json-file", "$ unigpu info"),
        ("$ unigpu info", "$ unigpu about", "$ unigpu info"),
    ],
)
def test_a_planted_break_is_found(old, new, name):
    assert breaks(RELEASED.splitlines(), RELEASED.replace(old, new).splitlines()) == [name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("m.VERSION", "m.VERSION\nm.h(a)\nm.Oops.findings\n$ unigpu doctor -h"),
        ("m.VERSION", "m.VERSION\nclass m.Graphs(Protocol)\nm.Graphs.capture(stream)"),
        ("c=1", "c=1, new=0"),
        ("d, ", "new=0, d, "),
        ("d, e='x'", "e='x', d"),
        ("b, ", "b=0, "),
        ("*, d", "d=0, *"),
        ("a, /", "a"),
        ("(Error", "(NewError, Error"),
        (" --json", " --all --json"),
    ],
)
def test_an_addition_passes(old, new):
    assert old in RELEASED
    assert breaks(RELEASED.splitlines(), RELEASED.replace(old, new).splitlines()) == []
