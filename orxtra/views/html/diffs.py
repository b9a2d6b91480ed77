"""Diffs as lines, each with its kind: `added`, `removed`, `same`, `place` or `file`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from orxtra.core.data import Json, shorten
from orxtra.views.text import lines_of

KINDS = {"+": "added", "-": "removed"}
HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


class DiffLine(NamedTuple):
    kind: str
    text: str


def unified(diff: str, limit: int) -> Iterator[DiffLine]:
    """Only a hunk's counts tell a file's heading from a removed line that begins with two dashes."""
    old = new = 0
    for line in lines_of(shorten(diff, limit)):
        if hunk := HUNK.match(line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
            yield DiffLine("place", line)
        elif old > 0 or new > 0 or (line[:1] in "+- " and not line.startswith(("--- ", "+++ "))):
            old, new = old - (line[:1] in "- "), new - (line[:1] in "+ ")
            yield DiffLine(KINDS.get(line[:1], "same"), line)
        elif not line.startswith("index "):
            yield DiffLine("file", line)


def tally(diff: str) -> Counter[str]:
    return Counter(line.kind for line in unified(diff, len(diff)))


def proposed(tool: str, arguments: Json) -> tuple[list[DiffLine], dict[str, Json]]:
    """A call as the lines that it would take out of a file and put in, and the rest of its arguments. None is cut."""
    signs = {"write": {"content": "+"}, "edit": {"old": "-", "new": "+"}}.get(tool, {})
    if not all(isinstance(arguments.get(name), str) for name in signs):
        signs = {}
    lines = [DiffLine(KINDS[sign], sign + line) for name, sign in signs.items() for line in arguments[name].split("\n")]
    return lines, {name: value for name, value in arguments.items() if name not in signs}
