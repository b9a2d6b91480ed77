"""A workflow's inputs, and their values: from flags, from Python, or from the workflow around it."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from orxtra.core.data import Json, as_text, number_as_written, parse_json, shorten
from orxtra.core.errors import Refused
from orxtra.spec.documents import ErrorReport, SourceLocation
from orxtra.spec.files import read_text
from orxtra.spec.keys import Declared, Key, WrittenTable, data, key
from orxtra.spec.values import Data, called

_TYPE_OF_DEFAULT = {bool: "boolean", int: "integer", float: "number", list: "list"}


@dataclass(frozen=True, kw_only=True)
class InputSpec(Declared):
    advice: ClassVar = {
        "required": "an input is required when it has no `default`",
        **called("description", "help", "desc", "doc"),
        **called("default", "value"),
    }
    other_keys: ClassVar = {"type": Key(Literal["string", "integer", "number", "boolean", "list"])}

    type: str = "string"
    default: Json = key(None, Data)  # None makes it required
    description: str = key("", str, compare=False)

    @classmethod
    def read(cls, table: WrittenTable) -> Self | None:
        name, default = str(table.location.path[-1]), table.values.get("default")
        implied = (word for kind, word in _TYPE_OF_DEFAULT.items() if isinstance(default, kind))
        kind = table.values.get("type") or next(implied, "string")
        default = None if default is None else convert(name, kind, default, table.at("default"))
        return cls.from_keys(table, type=kind, default=default)


def _number(text: str) -> float:
    with suppress(ValueError):
        return int(text)
    if math.isfinite(number := number_as_written(text)):
        return number
    raise ValueError(text)


def _list(text: str) -> Json:
    if text.startswith("["):
        return parse_json(text)
    raise ValueError(text)


_TYPES: dict[str, tuple[Callable[[str], Json], str]] = {
    "integer": (int, "a whole number"),
    "number": (_number, "a number, such as 2.5"),
    "boolean": (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    "list": (_list, 'a list, given as JSON: ["a", "b"]'),
}


def text_or_file(flag: str, value: str) -> str:
    """The value or, for `@file`, that file's text. A value that really begins with `@` has it doubled."""
    if not value.startswith("@") or value.startswith("@@"):
        return value.removeprefix("@")
    try:
        return read_text(Path(os.path.expanduser(value[1:]))).rstrip("\n")
    except Refused as refusal:
        raise Refused(f"{flag}: {refusal.problems[0].message} (for text that begins with @, write @@)") from None


def parse_input_flags(flags: Sequence[str]) -> dict[str, str]:
    """`NAME=VALUE` or `NAME=@file`."""
    given: dict[str, str] = {}
    problems = []
    for flag in flags:
        name, equals, value = flag.partition("=")
        if not name or not equals:
            problems.append(f"--input {shorten(flag, 80)}: write NAME=VALUE or NAME=@file")
        elif name in given:
            problems.append(f"--input {name} is given twice")
        else:
            try:
                given[name] = text_or_file(f"--input {name}", value)
            except Refused as refusal:
                problems.append(str(refusal))
    if problems:
        raise Refused(*problems)
    return given


def bind_inputs(declared: dict[str, InputSpec], given: dict[str, Json]) -> dict[str, Json]:
    """A value of the declared type for every input. Raises `Refused`."""
    report = ErrorReport()
    location = report.data(given)
    check_input_names(declared, given, location)
    bound = {name: spec.default for name, spec in declared.items()}
    bound |= {name: convert(name, declared[name].type, given[name], location) for name in declared if name in given}
    report.refuse_if_wrong()
    return bound


def given_inputs(declared: dict[str, InputSpec], table: WrittenTable) -> dict[str, Json]:
    """The table's `inputs`. Values with a placeholder are converted when the workflow starts, and the others now."""
    given = table.values.get("inputs", {})
    check_input_names(declared, given, table.at("inputs"))
    for name, value in given.items():
        if name in declared and not (isinstance(value, str) and "{" in value):
            convert(name, declared[name].type, value, table.at("inputs", name))
    return dict(data(given, table.inside("inputs")))


def check_input_names(declared: dict[str, InputSpec], given: dict[str, Json], location: SourceLocation) -> None:
    for name in given:
        if name not in declared:
            location.at(name).error(f"the workflow has no input {name!r}{location.suggestion(name, declared)}")
    for name, spec in declared.items():
        if spec.default is None and name not in given:
            about = f" ({spec.description})" if spec.description else ""
            how = "under `inputs`" if location.document.file else f"with --input {name}=VALUE"
            location.error(f"the input {name!r}{about} has no default: give it {how}")


def convert(name: str, kind: str, value: Json, location: SourceLocation) -> Json:
    try:
        # What is stored must be JSON, and UTF-8: a flag can hold other bytes, and a Python caller any object.
        text = as_text(value)
        text.encode()
    except (TypeError, ValueError):
        location.error(f"the input {name!r} must be UTF-8 text or JSON data")
        return None
    if kind == "string":
        return text
    parse, expected = _TYPES[kind]
    with suppress(ValueError, KeyError):
        return parse(text.strip())
    location.error(f"the input {name!r} must be {expected}, not {shorten(text, 80)!r}")
    return None
