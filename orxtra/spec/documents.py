"""TOML 1.1 documents, and places in them. The errors of a set of files are collected, each with its line."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeAlias

import tomli

from orxtra.core.data import Json, number_as_written
from orxtra.core.errors import Problem, Refused
from orxtra.core.limits import MAX_TASKS

FORMAT_VERSION = 1
TOO_MANY_TASKS = f"the workflow has more than the limit of {MAX_TASKS:,} tasks"

_TASK_HEADER = re.compile(r"^[ \t]*+\[\[tasks(?:\.subtasks)*+\]\]", re.M)

# Looking for near misses stops after this many comparisons, or thousands of errors among thousands of tasks would hang.
_MOST_COMPARISONS = 30_000

_BASIC, _LITERAL = r'"(?:[^"\\\n]|\\.)*+"', r"'[^'\n]*+'"
KEY_PART = rf"[\w-]++|{_BASIC}|{_LITERAL}"
STRING = rf'"""(?:[^"\\]|\\.|"(?!""))*+"{{3,5}}|\'\'\'.*?\'{{3,5}}|(?!"""|\'\'\')(?:{_BASIC}|{_LITERAL})'

_STRINGS = rf"""(?s)#[^\n]*+|{STRING}|(?P<unclosed>"{{3}}|'{{3}}|["'])"""
# A string that is left open ends at the quotes that were meant to open a later one.
_ENDS_AT_AN_OPENING = r"""\n[ \t]*+[\w.-]++[ \t]*+=[ \t\[]*+["']{3,5}\Z"""
_LONG_KEY = rf"(?m)(?:^[ \t\[]*+|[{{,][ \t]*+)(?:(?:{KEY_PART})[ \t]*+\.[ \t]*+){{500}}"

_ADVICE = {
    r"Unescaped '\\'|Invalid hex value": "to keep backslashes as they are, put the text in 'single quotes'",
    r"[\u201c\u201d\u2018\u2019]": "TOML takes only straight quotes",
    r"\u00a0": "the line holds a no-break space: type an ordinary one",
    r"Cannot declare .*'(sub)?tasks',?\) twice": "each task begins with double brackets: [[tasks]]",
    r"Cannot overwrite a value": "this key is given twice; is a [[tasks]] header missing above it?",
    r"Invalid value": "text needs quotes, and true and false are written small",
    r"is never closed": "close the quotes, or use three for text of many lines",
}

KeyPath: TypeAlias = tuple[str | int, ...]

_KEY_PART = re.compile(KEY_PART)
_KEY = re.compile(rf"(?:[ \t.]|{KEY_PART})++")
_SCALAR = re.compile(rf"{STRING}|[^,\]}}#\n]+", re.S)
_FILLER = re.compile(r"(?:[\s,=]|#[^\n]*)*+")
_HEADER_OPEN, _HEADER_CLOSE = re.compile(r"\[\[?"), re.compile(r"\]\]?")


class ErrorReport:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.load_warnings: list[tuple[SourceLocation, str]] = []
        self._comparisons = 0

    def parse(self, file: str, text: str) -> "SourceLocation | None":
        """The top of a TOML file, or None after reporting why it cannot be read."""
        # Counted first, since parsing so many takes seconds.
        if excess := next(islice(_TASK_HEADER.finditer(text), MAX_TASKS, None), None):
            self.problems.append(Problem(TOO_MANY_TASKS, file, text.count("\n", 0, excess.start()) + 1))
            return None
        try:
            data = parse_toml(text, file)
        except Refused as refusal:
            self.problems += refusal.problems
            return None
        top = SourceLocation(Document(self, file, text, data))
        version = data.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            top.at("format_version").error(
                f"format_version {version} needs a newer orxtra: this one reads format_version {FORMAT_VERSION}"
            )
            return None
        return top

    def data(self, data: Json) -> "SourceLocation":
        """The top of data that came from no file."""
        return SourceLocation(Document(self, None, None, data))

    def near_miss(self, word: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
        if self._comparisons > _MOST_COMPARISONS:
            return None
        self._comparisons += len(known)
        by_lower_case = {each.lower(): each for each in known}
        return next((by_lower_case[each] for each in get_close_matches(word.lower(), by_lower_case, 1, cutoff)), None)

    def refusal(self) -> Refused:
        return Refused(*in_reading_order(self.problems))

    def refuse_if_wrong(self) -> None:
        if self.problems:
            raise self.refusal()


@dataclass(eq=False)
class Document:
    report: ErrorReport
    file: str | None
    text: str | None
    data: Json

    @cached_property
    def lines(self) -> "Lines | None":
        return None if self.text is None else Lines(self.text)


class SourceLocation(NamedTuple):
    """A key of a document. `task` is the path of the task that it belongs to."""

    document: Document
    path: KeyPath = ()
    task: str = ""

    def at(self, *steps: str | int) -> "SourceLocation":
        return SourceLocation(self.document, self.path + steps, self.task)

    def in_task(self, name: str) -> "SourceLocation":
        return SourceLocation(self.document, self.path, f"{self.task}/{name}" if self.task else name)

    @property
    def value(self) -> Json:
        """What is written here."""
        value = self.document.data
        for step in self.path:
            value = value[step]
        return value

    def problem(self, message: str) -> Problem:
        lines = self.document.lines
        subject = f"task {self.task!r}: " if self.task else ""
        return Problem(subject + message, self.document.file, lines.of(self.path) if lines else None)

    def error(self, message: str) -> None:
        self.document.report.problems.append(self.problem(message))

    def warn(self, message: str) -> None:
        """Note something that is allowed, but is likely a mistake."""
        self.document.report.load_warnings.append((self, message))

    def suggestion(self, word: str, known: Collection[str]) -> str:
        """The end of a message about an unknown name: the likely one, or else all of them if they are few."""
        if likely := self.document.report.near_miss(word, known):
            return f"; did you mean {likely!r}?"
        return f" (known: {', '.join(sorted(known))})" if 0 < len(known) <= 12 else ""


def in_reading_order(problems: list[Problem]) -> list[Problem]:
    """Each problem once, file by file, from the top down."""
    files = {file: rank for rank, file in enumerate(dict.fromkeys(each.file for each in problems))}
    return sorted(dict.fromkeys(problems), key=lambda each: (files[each.file], each.line or 0))


def parse_toml(text: str, file: str) -> dict[str, Json]:
    """Raises `Refused`."""
    try:
        return tomli.loads(text, parse_float=_number)
    except tomli.TOMLDecodeError as error:
        opening = _unclosed_string(error.doc, error.pos)
        cause, position = (error.msg, error.pos) if opening is None else ("a string is never closed", opening)
        raise Refused(_syntax_problem(cause, file, error.doc, position)) from None
    except ValueError as error:  # an integer of thousands of digits
        raise Refused(Problem(f"not valid TOML: {error}", file)) from None
    except RecursionError:
        if key := re.search(_LONG_KEY, text):
            line = text.count("\n", 0, key.start()) + 1
            raise Refused(Problem("a dotted key has too many parts, so it is nested too deeply", file, line)) from None
        raise Refused(Problem("its arrays or tables are nested too deeply", file)) from None


def _number(written: str) -> float:
    return number_as_written(written.removeprefix("+").replace("_", ""))


def _unclosed_string(text: str, error_at: int) -> int | None:
    """Where the string opens that has run on into the error, if one has."""
    for token in re.finditer(_STRINGS, text):
        if token.start() >= error_at:
            break
        if token["unclosed"] or re.search(_ENDS_AT_AN_OPENING, token[0]):
            return token.start()
    return None


def _syntax_problem(cause: str, file: str, text: str, position: int) -> Problem:
    lines = text.rstrip("\n").split("\n")
    number = min(text.count("\n", 0, position) + 1, len(lines))
    written = lines[number - 1].strip(" \t")[:80]
    advice = next((f"; {said}" for sign, said in _ADVICE.items() if re.search(sign, cause + written)), "")
    return Problem(f"not valid TOML: {cause}, in `{written}`{advice}", file, number)


class Lines:
    """Which line each key of valid TOML is on. tomli does not say, so a file with an error is scanned again."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1
        self._lines: dict[KeyPath, int] = {}
        self._scan()

    def of(self, path: KeyPath) -> int:
        """The line of the key or, where it is not written, of the nearest one around it."""
        found: KeyPath = ()
        for step in path:
            if (*found, step) in self._lines:
                found = (*found, step)
            elif step != 0:  # a list of one may be written without its brackets
                break
        return self._lines.get(found, 1)

    def _scan(self) -> None:
        table: KeyPath = ()
        last_index: dict[KeyPath, int] = {}
        while upcoming := self._peek():
            if upcoming != "[":
                self._pair(table)
                continue
            is_array = self._take(_HEADER_OPEN) == "[["
            *outer, name = self._key()
            table = ()
            for part in outer:
                table = self._note((*table, part))
                if table in last_index:
                    table = (*table, last_index[table])
            table = self._note((*table, name))
            if is_array:
                last_index[table] = last_index.get(table, -1) + 1
                table = self._note((*table, last_index[table]))
            self._take(_HEADER_CLOSE)

    def _pair(self, path: KeyPath) -> None:
        for part in self._key():
            path = self._note((*path, part))
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        opening = self._peek()
        if opening not in "[{":
            self._take(_SCALAR)
            return
        self._position += 1
        index = 0
        while self._peek() not in "]}":
            if opening == "{":
                self._pair(path)
            else:
                self._value(self._note((*path, index)))
                index += 1
        self._position += 1

    def _key(self) -> list[str]:
        parts = _KEY_PART.findall(self._take(_KEY))
        return [tomli.loads(f"key = {part}")["key"] if part[0] in "\"'" else part for part in parts]

    def _note(self, path: KeyPath) -> KeyPath:
        self._lines.setdefault(path, self._line)
        return path

    def _peek(self) -> str:
        self._take(_FILLER)
        return self._text[self._position : self._position + 1]

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._position)
        assert match, "tomli has accepted this text"
        self._position = match.end()
        self._line += match[0].count("\n")
        return match[0]
