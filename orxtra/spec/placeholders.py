"""Finds the placeholders in text, data and commands, and ties each to what its name means where it stands."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from orxtra.core.data import Json
from orxtra.spec.documents import SourceLocation
from orxtra.spec.files import SourceFiles
from orxtra.spec.graph import Graph
from orxtra.spec.shell import BASH, Unquotable, fill_slots, with_traps
from orxtra.spec.template import CommandLine, Reference, Source, Template

Meaning: TypeAlias = tuple[Source, str, int]  # the `source`, `name` and `up` of a `Reference`

_EVERYWHERE = {
    "attempt": Source.ATTEMPT,
    "feedback": Source.FEEDBACK,
    "previous_output": Source.PREVIOUS_OUTPUT,
    "run_id": Source.RUN_ID,
}
_ELSEWHERE = {
    "item": "there is an item only inside a task with `for_each`",
    "output": "a task has an output only in its post-checks and its `cost`",
    "orxtra": "names under `orxtra` are kept for later versions",
}
_OF_A_TASK = {"output": Source.TASK_OUTPUT, "result": Source.TASK_RESULT}
_UNLESS_AN_INPUT = {"diff": Source.TASK_DIFF, "evidence": Source.TASK_EVIDENCE}  # an input of that name comes first

BUILT_IN_NAMES = (*_EVERYWHERE, *_ELSEWHERE, "include")

REPORT = "orxtra.report"
"""The name of the input that `{report}` stands for in a tests check. The check supplies it; no file can declare it."""

_NAME = r"[\w-]++(?:\.[\w-]++)*+"
_FILE = r"[^{}\n]++"
_IN_BRACES = r"\{(?P<escaped>\{(?:NAME|include:FILE)\})\}|(?<!\$)\{(?:(?P<name>NAME)|include:(?P<file>FILE))\}"
_BRACES = re.compile(_IN_BRACES.replace("NAME", _NAME).replace("FILE", _FILE))
# A table's header is any text, as in {item.First Name}. Elsewhere that could be code: {item.id for item in items}.
_BRACES_IN_A_ROW = re.compile(_IN_BRACES.replace("NAME", rf"item\.{_FILE}|{_NAME}").replace("FILE", _FILE))
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_TOML_ESCAPES = {"\b": r"\b", "\f": r"\f", "\x1b": r"\e"}
_BASH = tuple(Template((word,)) for word in BASH)


@dataclass(slots=True, kw_only=True)
class NameScope:
    """The root of a workflow has no parent, even as part of another: it sees only its own inputs."""

    files: SourceFiles | None = None  # without them, {include:…} is plain text
    parent: "NameScope | None" = None
    name: str = ""
    siblings: Graph | None = None
    inputs: Collection[str] = ()
    is_item: bool = False
    is_row: bool = False  # its item is a row of a CSV file
    children: Collection[str] = ()
    has_output: bool = False
    has_report: bool = False
    built_ins: bool = True

    @classmethod
    def of_names(cls, names: Collection[str]) -> "NameScope":
        """For text outside any task. These names and no others are known, as `Source.INPUT`."""
        return cls(inputs=names, built_ins=False)

    def child(self, name: str, siblings: Graph | None = None) -> "NameScope":
        return NameScope(files=self.files, parent=self, name=name, siblings=siblings, built_ins=self.built_ins)

    def item(self, *, is_row: bool = False) -> "NameScope":
        return NameScope(files=self.files, parent=self, is_item=True, is_row=is_row)

    def item_is_a_row(self) -> bool:
        return next((level.is_row for _, level in self._levels() if level.is_item), False)

    def after_work(self, children: Collection[str] = ()) -> "NameScope":
        return replace(self, children=children, has_output=True)

    def before_work(self) -> "NameScope":
        return replace(self, children=(), has_output=False)

    def with_report(self) -> "NameScope":
        return replace(self, has_report=True)

    def meanings(self, name: str) -> list[Meaning]:
        """All that a name could stand for here. Exactly one is right."""
        if name == "report" and self.has_report:
            return [(Source.INPUT, REPORT, 0)]
        found = [(Source.INPUT, name, up) for up, level in self._levels() if name in level.inputs]
        if name in _EVERYWHERE and self.built_ins:
            found.append((_EVERYWHERE[name], "", 0))
        elif name == "output" and self.has_output:
            found.append((Source.OUTPUT, "", 0))
        elif name == "item":
            found += [(Source.ITEM, "", up) for up, level in self._levels() if level.is_item][:1]
        task, _, part = name.rpartition("_")
        if part in _OF_A_TASK:
            found += [(_OF_A_TASK[part], task, up) for up in self._groups_offering(task)]
        elif part in _UNLESS_AN_INPUT and not found:
            found += [(_UNLESS_AN_INPUT[part], task, up) for up in self._groups_offering(task)]
        return found

    def why_not(self, name: str) -> str | None:
        """For a name that has no meaning here: why, if it would have one elsewhere."""
        if self.built_ins and name in _ELSEWHERE:
            return _ELSEWHERE[name]
        task, _, part = name.rpartition("_")
        if task and part in _OF_A_TASK | _UNLESS_AN_INPUT:
            for _, level in self._levels():
                if level.name == task:
                    return f"{task!r} cannot use its own result; in a post-check, write {{output}}"
                if level.siblings and task in level.siblings.depends_on:
                    return f"{task!r} is not among the dependencies; add it to the `depends_on` of {level.name!r}"
        return None

    def plain_names(self) -> list[str]:
        inputs = [name for _, level in self._levels() for name in level.inputs]
        return [*inputs, *([*_EVERYWHERE, "item", "output"] if self.built_ins else [])]

    def task_names(self) -> list[Collection[str]]:
        """Level by level, from here outwards."""
        return [self.children, *(level.siblings.depends_on for _, level in self._levels() if level.siblings)]

    def _groups_offering(self, task: str) -> Iterator[int]:
        if task in self.children:
            yield 0
        for up, level in self._levels():
            if level.siblings and task in level.siblings.depends_on and level.siblings.waits_for(level.name, task):
                yield up + 1

    def _levels(self) -> Iterator[tuple[int, "NameScope"]]:
        level: NameScope | None = self
        up = 0
        while level:
            yield up, level
            level, up = level.parent, up + 1


class _Included(NamedTuple):
    written: str
    text: str


def parse_template(text: str, location: SourceLocation, scope: NameScope, *, lenient: bool = False) -> Template:
    """`lenient` leaves an unknown name as it is, for text that has braces of its own."""
    if "{" not in text:
        return Template((text,))
    pieces = _split(text, location, scope, lenient)
    return Template(tuple(piece.text if isinstance(piece, _Included) else piece for piece in pieces if piece))


def parse_data(data: Json, location: SourceLocation, scope: NameScope) -> Json:
    """The same data, with templates in place of its strings."""
    if isinstance(data, str):
        return parse_template(data, location, scope)
    if isinstance(data, dict):
        return {key: parse_data(value, location.at(key), scope) for key, value in data.items()}
    if isinstance(data, list):
        return [parse_data(value, location.at(index), scope) for index, value in enumerate(data)]
    return data


def insert_includes(text: str, location: SourceLocation, scope: NameScope) -> str:
    """For text that has no other placeholders."""
    return _BRACES.sub(lambda found: _include(found["file"], location, scope) if found["file"] else found[0], text)


def parse_command(command: str | list[str], location: SourceLocation, scope: NameScope) -> CommandLine:
    written = command if isinstance(command, str) else shlex.join(command)
    if control := _CONTROL.search(written):
        escape = _TOML_ESCAPES.get(control[0], f"\\u{ord(control[0]):04x}")
        location.error(
            f"the command holds a control character, since TOML reads {escape} in double quotes as one; "
            "use 'single quotes' to keep the backslash"
        )
        return CommandLine(written, ())
    if isinstance(command, list):
        return CommandLine(written, tuple(parse_template(word, location, scope, lenient=True) for word in command))
    script, variables = _as_script(command, location, scope) if "{" in command else (with_traps(command), ())
    return CommandLine(written, (*_BASH, Template((script,))), variables)


def _as_script(
    command: str, location: SourceLocation, scope: NameScope
) -> tuple[str, tuple[tuple[str, Reference | str], ...]]:
    pieces = list(_split(command, location, scope, lenient=True))
    values = [piece for piece in pieces if not isinstance(piece, str)]
    variables: dict[Reference | _Included, str] = {}
    names = [variables.setdefault(value, f"ORXTRA_VALUE_{len(variables) + 1}") for value in values]
    try:
        script, used = fill_slots(pieces, names, traps=True)
    except Unquotable as error:
        for slot, where in error.slots:
            written = values[slot].written
            location.error(
                f"{written} stands in {where}, where a value cannot be kept from becoming shell code; "
                f'set it in `env` (env = {{ VALUE = "{written}" }}) and write $VALUE'
            )
        return command, ()
    needed = ((name, value) for value, name in variables.items() if name in used)
    return script, tuple((name, value.text if isinstance(value, _Included) else value) for name, value in needed)


def _split(
    text: str, location: SourceLocation, scope: NameScope, lenient: bool
) -> Iterator[str | Reference | _Included]:
    end = 0
    for found in (_BRACES_IN_A_ROW if scope.item_is_a_row() else _BRACES).finditer(text):
        yield text[end : found.start()]
        end = found.end()
        if found["name"]:
            yield _reference(found[0], location, scope, lenient) or found[0]
        elif found["file"] and scope.files:
            yield _Included(found[0], _include(found["file"], location, scope))
        else:
            yield found["escaped"] or found[0]
    yield text[end:]


def _include(written: str, location: SourceLocation, scope: NameScope) -> str:
    assert scope.files
    text = scope.files.text(scope.files.beside(location, written.strip()), location) or ""
    if name := next((name for name in _names_in(text) if scope.meanings(name)), None):
        location.warn(f"{written} is inserted as it is, so the {{{name}}} in it is not filled in")
    return text


@lru_cache(maxsize=16)  # many tasks may include one long file
def _names_in(text: str) -> list[str]:
    return list(dict.fromkeys(found["name"].partition(".")[0] for found in _BRACES.finditer(text) if found["name"]))


def _reference(written: str, location: SourceLocation, scope: NameScope, lenient: bool) -> Reference | None:
    name, *fields = written[1:-1].split(".")
    match scope.meanings(name):
        case [meaning]:
            return Reference(written, *meaning, tuple(fields))
        case []:
            _report_unknown(name, written, location, scope, lenient)
        case several:
            location.error(f"{written} is ambiguous: it could be {' or '.join(map(_described, several))}; rename one")
    return None


def _report_unknown(name: str, written: str, location: SourceLocation, scope: NameScope, lenient: bool) -> None:
    report = location.document.report
    task, _, part = name.rpartition("_")
    as_text = f"for the text itself, write {{{written}}}"
    if reason := scope.why_not(name):
        location.error(f"{written} cannot be used here: {reason} ({as_text})")
    elif task and part in _OF_A_TASK:
        likely = next(filter(None, (report.near_miss(task, names) for names in scope.task_names())), None)
        advice = f"did you mean {{{likely}_{part}}}?" if likely else as_text
        location.error(f"unknown placeholder {written}: no task {task!r} can be seen from here; {advice}")
    elif not lenient and (name[0].isalpha() or name[0] == "_"):  # {3} is part of a regular expression
        likely = report.near_miss(name, scope.plain_names())
        location.error(f"unknown placeholder {written}; " + (f"did you mean {{{likely}}}?" if likely else as_text))
    elif likely := report.near_miss(name, scope.plain_names(), cutoff=0.75):
        location.warn(f"{written} is no placeholder, so it stays as it is; did you mean {{{likely}}}?")


def _described(meaning: Meaning) -> str:
    source, name, up = meaning
    if source is Source.INPUT or not name:
        return f"the input {name!r}" if name else "the built-in"
    return f"the task {name!r} " + (f"{up} level(s) out" if up else "inside this group")


def escape(text: str) -> str:
    """Write text so that loading gives it back as it is."""
    return re.sub(rf"(?<!\$)\{{(?:{_NAME}|include:{_FILE})\}}", r"{\g<0>}", text)
