"""Text with placeholders in it, parsed at load and filled in when a task runs."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum, auto

from orxtra.core.data import Json, as_text, find_json, shorten
from orxtra.core.errors import TaskError


class Source(Enum):
    INPUT = auto()
    ITEM = auto()
    TASK_OUTPUT = auto()
    TASK_RESULT = auto()
    TASK_DIFF = auto()
    TASK_EVIDENCE = auto()
    OUTPUT = auto()
    ATTEMPT = auto()
    FEEDBACK = auto()
    PREVIOUS_OUTPUT = auto()
    RUN_ID = auto()

    @property
    def is_of_a_task(self) -> bool:
        return self.name.startswith("TASK_")


@dataclass(frozen=True)
class Reference:
    """One placeholder, resolved at load.

    `up` counts the levels from the task that holds the template to the one that has the value: the group whose
    input or child is `name`, or the item. So a group's own child is at 0 and a sibling at 1. A `for_each` and its
    items are two levels.
    """

    written: str
    source: Source
    name: str = ""
    up: int = 0
    fields: tuple[str, ...] = ()


Lookup = Callable[[Reference], Json]
"""Gives the whole value that a reference names. Its fields are followed here."""


def key_for(name: str, item: dict[str, Json]) -> str | None:
    """The key of this name, or else the only one that differs from it just in case, spaces, `_` and `-`."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    fitting = [name] if name in item else [key for key in item if plain(key) == plain(name)]
    return fitting[0] if len(fitting) == 1 else None


def resolve(reference: Reference, lookup: Lookup) -> Json:
    value = lookup(reference)
    fields = reference.fields
    if len(fields) > 1 and isinstance(value, dict) and (dotted := ".".join(fields)) in value:
        return value[dotted]  # a column such as "No. of pages"
    if fields and reference.source is Source.ITEM and isinstance(value, dict) and fields[0] not in value:
        if column := key_for(".".join(fields), value):
            return value[column]
        fields = (key_for(fields[0], value) or fields[0], *fields[1:])
    for field in fields:
        if isinstance(value, str):  # at any depth, since the output of a group or a `for_each` holds commands' text
            try:
                value = find_json(value)
            except ValueError as error:
                cause = f"{reference.written} needs JSON for the field {field!r}, but the value is not: {error}"
                raise TaskError(cause, final=True) from None
        if isinstance(value, dict) and field in value:
            value = value[field]
        elif isinstance(value, list) and field.isdecimal() and int(field) < len(value):
            value = value[int(field)]
        else:
            others = f", only {shorten(', '.join(map(repr, value)), 200)}" if value and isinstance(value, dict) else ""
            raise TaskError(f"{reference.written}: the value has no field {field!r}{others}", final=True)
    return value


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Reference, ...]

    @property
    def written(self) -> str:
        """For people to read, with its placeholders unfilled."""
        return "".join(part if isinstance(part, str) else part.written for part in self.parts)

    def text(self, lookup: Lookup) -> str:
        if len(self.parts) == 1 and isinstance(plain := self.parts[0], str):
            return plain
        return "".join(part if isinstance(part, str) else as_text(resolve(part, lookup)) for part in self.parts)

    def value(self, lookup: Lookup) -> Json:
        """Like `text`, but a placeholder that stands alone keeps its type."""
        match self.parts:
            case (Reference() as alone,):
                return resolve(alone, lookup)
        return self.text(lookup)


def fill(data: Json, lookup: Lookup) -> Json:
    """Fill in data that has templates in place of its strings."""
    if isinstance(data, Template):
        return data.value(lookup)
    if isinstance(data, dict):
        return {key: fill(value, lookup) for key, value in data.items()}
    return [fill(each, lookup) for each in data] if isinstance(data, list | tuple) else data


@dataclass(frozen=True)
class CommandLine:
    """A command. In a shell string each placeholder has become a quoted reference to one of `variables`."""

    written: str
    argv: tuple[Template, ...]
    variables: tuple[tuple[str, Reference | str], ...] = ()  # text is that of an included file

    def render(self, lookup: Lookup) -> tuple[list[str], dict[str, str]]:
        """The arguments, and the environment variables that carry the values."""
        values = {name: Template((value,)).text(lookup) for name, value in self.variables}
        return [word.text(lookup) for word in self.argv], values


def parts_of(value: object) -> Iterable[object]:
    """What stands directly inside a piece of a plan, less the fields that do not bear on what it does."""
    if isinstance(value, dict | list | tuple):
        return value.values() if isinstance(value, dict) else value
    return [getattr(value, each.name) for each in fields(value) if each.compare] if is_dataclass(value) else ()


def references_in(value: object, inside: Callable[[object], Iterable[object]] = parts_of) -> Iterator[Reference]:
    """The placeholders in a piece of a plan, at any depth."""
    for part in inside(value):
        yield from [part] if isinstance(part, Reference) else references_in(part, inside)
