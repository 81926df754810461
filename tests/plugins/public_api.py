"""Describes the public API in lines of text. Run it with Python to write the snapshot anew."""

import contextlib
import importlib
import inspect
import io
import pkgutil
import re
from pathlib import Path

import unigpu
from unigpu._algorithms.updater import Plan
from unigpu._cli import main
from unigpu._runtime.arrays.ipc_handle import IpcHandle
from unigpu._runtime.code.kernel import KernelAttributes
from unigpu._runtime.memory.context import MemoryInfo
from unigpu._runtime.memory.pool import PoolUsage
from unigpu.backend.errors import Finding

SNAPSHOT = Path(__file__).parents[1] / "packaging" / "public_api.txt"
COMMANDS = ["info", "matrix", "compile", "cache"]
# Their constructors are no part of the API.
MADE_BY_UNIGPU = {"Array", "Binary", "Device", "Event", "Kernel", "Module", "Stream", "Task"}
MADE_BY_UNIGPU |= {"Graph", "Texture"}
# They cannot be imported, but public calls return them, so their members are permanent too.
RESULTS = [Finding, IpcHandle, KernelAttributes, MemoryInfo, Plan, PoolUsage]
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


def describe_class(name, cls, with_ancestors):
    bases = [base.__name__ for base in cls.__bases__ if not base.__module__.startswith("unigpu._")]
    is_protocol = "Protocol" in bases
    if with_ancestors:
        bases = [base.__name__ for base in cls.__mro__[1:]]
    yield f"class {name}({', '.join(bases)})"
    members = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("unigpu"):
            members |= dict.fromkeys(vars(base).get("__annotations__", ())) | dict(vars(base))
    is_made_by_unigpu = cls.__name__ in MADE_BY_UNIGPU or cls in RESULTS
    if "__init__" in members and not is_made_by_unigpu and not is_protocol:
        yield f"{name}{signature(cls)}"
    for member in sorted(members):
        if member[0] != "_" or SPECIAL_METHODS.fullmatch(member):
            value = getattr(cls, member, None)
            if inspect.isroutine(value):
                yield f"{name}.{member}{signature(value)}"
            elif member[0] != "_" or value is not None:  # None switches a special method off.
                yield f"{name}.{member}"


def describe(*, with_ancestors=False):
    """`with_ancestors` lists all that a class derives from, and not only its public bases."""
    public = [f"unigpu.{m.name}" for m in pkgutil.iter_modules(unigpu.__path__) if m.name[0] != "_"]
    for module in map(importlib.import_module, ["unigpu", *public]):
        yield module.__name__
        for member in sorted(module.__all__):
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if inspect.isclass(value):
                yield from describe_class(name, value, with_ancestors)
            else:
                yield name + (signature(value) if inspect.isroutine(value) else "")
    for cls in RESULTS:
        yield from describe_class(f"result.{cls.__name__}", cls, with_ancestors)
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([command, "-h"])
        flags = re.findall(r"(?:^  |, )(--?[a-zA-Z][\w-]*)", text.getvalue(), re.MULTILINE)
        yield " ".join(["$ unigpu", command, *sorted(set(flags))])


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in describe()))
