"""Everything public is permanent, so any change to it has to show in `public_api.txt`.

After a deliberate change, run this file with Python to write that one anew.
"""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import unigpu

SNAPSHOT = Path(__file__).with_name("public_api.txt")
COMMANDS = ["info", "matrix", "compile", "cache"]
# Their constructors are no part of the API.
MADE_BY_UNIGPU = {"Array", "Binary", "Device", "Event", "Kernel", "Module", "Stream", "Task"}
SPECIAL_METHODS = re.compile(
    r"__(call|getitem|setitem|contains|len|iter|enter|exit|array|dlpack\w*|cuda_\w+)__"
)


def signature(function):
    """Without annotations, whose spelling may change freely."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return "(...)"
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def describe_class(name, cls):
    bases = [base.__name__ for base in cls.__bases__ if not base.__module__.startswith("unigpu._")]
    yield f"class {name}({', '.join(bases)})"
    is_protocol = "Protocol" in bases
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("unigpu"):
            members |= dict.fromkeys(vars(base).get("__annotations__", ())) | dict(vars(base))
    if "__init__" in members and cls.__name__ not in MADE_BY_UNIGPU and not is_protocol:
        yield f"{name}{signature(cls)}"
    for member in sorted(members):
        if member[0] != "_" or SPECIAL_METHODS.fullmatch(member):
            value = getattr(cls, member, None)
            yield f"{name}.{member}{signature(value) if inspect.isroutine(value) else ''}"


def describe():
    public = [f"unigpu.{m.name}" for m in pkgutil.iter_modules(unigpu.__path__) if m.name[0] != "_"]
    for module in map(importlib.import_module, ["unigpu", *public]):
        yield module.__name__
        for member in sorted(module.__all__):
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if inspect.isclass(value):
                yield from describe_class(name, value)
            else:
                yield name + (signature(value) if inspect.isroutine(value) else "")
    for command in COMMANDS:
        text = subprocess.check_output([sys.executable, "-m", "unigpu", command, "-h"], text=True)
        flags = re.findall(r"(?:^  |, )(--?[a-zA-Z][\w-]*)", text, re.MULTILINE)
        yield " ".join(["$ unigpu", command, *sorted(set(flags))])


def test_the_public_api_is_as_recorded():
    assert list(describe()) == SNAPSHOT.read_text().splitlines(), __doc__


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in describe()))
