"""Collects the errors in a set of files, so that one `Refused` reports them all."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from orxtra.core.data import Json
from orxtra.core.errors import Problem, Refused
from orxtra.core.limits import MAX_TASKS
from orxtra.spec.toml import KeyPath, Lines, parse_toml

FORMAT_VERSION = 1
TOO_MANY_TASKS = f"the workflow has more than the limit of {MAX_TASKS:,} tasks"

_TASK_HEADER = re.compile(r"^[ \t]*+\[\[tasks(?:\.subtasks)*+\]\]", re.M)

# Looking for near misses stops after this many comparisons, or thousands of errors among thousands of tasks would hang.
_MOST_COMPARISONS = 30_000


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
    def lines(self) -> Lines | None:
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
