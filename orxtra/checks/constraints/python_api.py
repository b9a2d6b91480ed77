"""The public names of a Python file, and their signatures. The file is parsed, and never run."""

import logging
import re
from collections.abc import Iterator
from importlib.util import decode_source
from pathlib import Path

import griffe

from orxtra.core.data import Json

PRIVATE_MODULE = re.compile(r"(^|/)(_(?!_init__)[^/]*|test_[^/]*|[^/]*_test|conftest)\.pyi?$")
STARS = {"variadic positional": "*", "variadic keyword": "**"}


def is_public_module(path: str) -> bool:
    return path.endswith((".py", ".pyi")) and not PRIVATE_MODULE.search(path)


def names_in(path: str, content: bytes) -> dict[str, Json]:
    """For each name, whether it is `public`, and its `signature` if it is a function's."""
    logging.getLogger("griffe").setLevel(logging.ERROR)
    try:
        module = griffe.visit("module", Path(path), decode_source(content))
    except (SyntaxError, RecursionError, MemoryError) as error:  # the last is how the parser says "too deep"
        raise ValueError(str(error) or "it is nested too deeply") from None
    listed = None if module.exports is None else {each for each in module.exports if isinstance(each, str)}
    names: dict[str, Json] = {}
    for name, member in module.members.items():
        # What a package's `__init__` imports is its to offer. Elsewhere an import is only for the module's own use.
        offered = not name.startswith("_") and (not member.is_alias or Path(path).stem == "__init__")
        if listed is None or name in listed:
            names |= dict(_described(name, member, public=offered or listed is not None))
    is_dynamic = any(name == "__getattr__" or name.endswith("*") for name in module.members)
    return {name: {"public": True} for name in listed or () if is_dynamic} | names  # then only `__all__` can tell


def removed(before: dict[str, Json], after: dict[str, Json]) -> Iterator[str]:
    for name, facts in before.items():
        owner = name.rpartition(".")[0]
        # The members of a class that is gone need no line, and those of one that is now imported cannot be seen.
        if facts["public"] and name not in after and (not owner or after.get(owner, {}).get("class")):
            yield f"{name} was removed"


def changed(before: dict[str, Json], after: dict[str, Json]) -> Iterator[str]:
    for name, facts in before.items():
        old, new = facts.get("signature"), after.get(name, {}).get("signature")
        if facts["public"] and old and new and old != new:
            yield f"the signature of {name} changed from {old} to {new}"


def _described(name: str, member: "griffe.Object | griffe.Alias", *, public: bool) -> Iterator[tuple[str, Json]]:
    if isinstance(member, griffe.Class):
        yield name, {"public": public, "class": True}
        for inner, each in member.members.items():
            if not inner.startswith("_") or (inner.endswith("__") and isinstance(each, griffe.Function)):
                yield from _described(f"{name}.{inner}", each, public=public)
    elif isinstance(member, griffe.Function):
        yield name, {"public": public, "signature": _signature(member)}
    else:
        yield name, {"public": public}


def _signature(function: "griffe.Function") -> str:
    """What a caller depends on, which annotations are not."""
    words, previous = [], ""
    for parameter in function.parameters:
        kind = parameter.kind.value if parameter.kind else ""
        if previous == "positional-only" != kind:
            words.append("/")
        if kind == "keyword-only" and previous not in (kind, "variadic positional"):
            words.append("*")
        default = "" if parameter.default is None or kind in STARS else f"={parameter.default}"
        words.append(f"{STARS.get(kind, '')}{parameter.name}{default}")
        previous = kind
    words += ["/"] * (previous == "positional-only")
    return f"{'async ' * ('async' in function.labels)}({', '.join(words)})"
