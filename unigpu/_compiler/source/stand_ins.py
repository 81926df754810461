"""What takes the place of host code, so that a kernel that needs it fails to compile.

If nothing did, another overload, an outer name or a primary template would be used without a word.
"""

from __future__ import annotations

import re

from unigpu._compiler.source.declarations import SPECIFIERS, Declaration


def for_removed(removed: Declaration, *, is_member: bool) -> str:
    """A name becomes an incomplete type, or an overload that refuses what it might have taken."""
    if removed.owner or removed.is_specialised_class or "friend" in removed.items:
        return ""
    is_imported = removed.items[:1] == ["using"] and "=" not in removed.items
    if is_imported or (removed.is_function and removed.is_for_device):
        return _refusing_overload(removed, is_member=is_member)
    return (
        "" if removed.is_function else "".join(f"struct {name}; " for name in sorted(removed.names))
    )


def end_of_head(declaration: Declaration) -> int:
    """Where to cut a function or a class, to leave it declared but not defined."""
    if not declaration.is_function:
        head = declaration.text.partition("{")[0]
        bases = re.search(r"(?:\bfinal\s*)?(?:(?<!:):(?!:)|$)", head)
        return declaration.start + (bases.start() if bases else len(head))
    initialisers = re.search(r"\)[\w\s]*(:)(?!:)", declaration.head)
    if initialisers and ":" in declaration.items[declaration.parameters_index or 0 :]:
        return declaration.start + initialisers.start(1)
    return declaration.start + len(declaration.head)


def _refusing_overload(removed: Declaration, *, is_member: bool) -> str:
    name = next(iter(removed.names), "operator")
    if name == "operator":
        if not re.search(r"\boperator\s*\(\s*\)", removed.head):
            return ""
        name = "operator()"
    before = set(removed.items[: removed.parameters_index])
    result = "" if is_member and before <= SPECIFIERS | {name, "explicit"} else "void"
    # The number keeps two of one name apart.
    head = f"template <class... A, char (*)[{removed.end}] = nullptr> __host__ __device__"
    overload = f"{head} {result} {name}(const A&...) = delete;"
    return overload if is_member else f'extern "C++" {{ {overload} }}'
