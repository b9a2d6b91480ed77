"""Helpers for styled lines of text. A view is a function that yields lines, and a `Screen` prints them."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import TypeAlias

from orxtra.core.data import Json, as_text
from orxtra.core.money import dollars

Span: TypeAlias = str | tuple[str, str]  # text, or text and a rich style
Line: TypeAlias = Sequence[Span]

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_LINE = re.compile("^.*", re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replace control characters with escapes, line ends and changes of text direction included."""
    return text if text.isprintable() else _CONTROL.sub(lambda found: _escaped(found[0]), text)


@cache  # binary output has millions of them
def _escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def unstyled(line: Line) -> str:
    return "".join([span if isinstance(span, str) else span[0] for span in line])


def lines_of(text: str) -> Iterator[str]:
    """A program's output as lines, without its colours."""
    if text:
        yield from (line[0] for line in _LINE.finditer(_COLOUR_CODE.sub("", text).replace("\r\n", "\n").rstrip("\n")))


def brief(value: Json, limit: int = 60) -> str:
    """The start of a value, on one line."""
    text = as_text(value)
    start = " ".join(_COLOUR_CODE.sub("", text[: limit * 4]).split())
    return start if len(start) <= limit and len(text) <= limit * 4 else f"{start[: limit - 1]}…"


def elided(value: Json, limit: int) -> str:
    """Return a value on one line, cut in the middle, since paths and names often differ only at the end."""
    text = as_text(value)
    if len(text) > limit * 8:
        text = text[: limit * 4] + text[-limit * 4 :]
    text, start = " ".join(_COLOUR_CODE.sub("", text).split()), limit * 2 // 5
    return text if len(text) <= limit else f"{text[:start]}…{text[start + 1 - limit :]}"


def ending_of(value: Json, lines: int, width: int = 300) -> str:
    """Return the last lines of a value, where a failure usually says why. Colour codes are kept."""
    whole = as_text(value).rstrip()
    found = whole[-lines * width :].replace("\r\n", "\n").split("\n")
    cut = len(found) > lines or len(whole) > lines * width
    return "\n".join(["…", *found[-lines:]] if cut else found)


def quoted(text: str, indent: str = "  ", *, verbatim: bool = False) -> Iterator[Line]:
    """Prefix each line with a bar, so that neither a person nor a CI log takes the text for orxtra's."""
    for line in text.split("\n") if verbatim else lines_of(text):
        yield [(f"{indent}│ ", "dim"), line]


def headed(start: Line, message: str) -> list[Line]:
    """A message's first line after `start`, and its other lines quoted."""
    first, *rest = list(lines_of(message)) or [""]
    return [[*start, first], *quoted("\n".join(rest))]


def task_label(path: str, item: Json = None) -> str:
    return path if item is None else f"{path} ({elided(item, 40)})"


def argument(text: str) -> str:
    """Quote text as a command's last argument, so that it is neither shell code nor a flag."""
    return f"{'-- ' if text.startswith('-') else ''}{shlex.quote(text)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def money(cost_usd: float | None, estimated: bool = False) -> str:
    return "unpriced" if cost_usd is None else f"{'~' if estimated else ''}{dollars(cost_usd)}"


def local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M:%S}"


def table(
    heading: Sequence[str],
    rows: Iterable[Line],
    *,
    right: Collection[str] = (),
    if_used: Collection[str] = (),
) -> Iterator[Line]:
    """Aligned columns, one line to a row, so that `grep` and `awk` work on it.

    `right` names the columns of numbers, and `if_used` those that are left out when they are empty.
    """
    cells = [[(name.upper(), "bold") for name in heading]]
    cells += [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(_width(row[column][0]) for row in cells) for column in range(len(heading))]
    unused = {
        name for column, name in enumerate(heading) if name in if_used and not any(r[column][0] for r in cells[1:])
    }
    for row in cells:
        line: list[Span] = []
        for name, width, (text, style) in zip(heading, widths, row, strict=True):
            gap = " " * (width - _width(text))
            if name not in unused:
                line += [gap, (text, style), "  "] if name in right else [(text, style), f"{gap}  "]
        while line and not unstyled(line[-1:]).strip():
            line.pop()
        yield line


def cropped(text: str, width: int) -> str:
    """Cut text in the middle to at most `width` columns of a terminal, in which some characters take two."""
    text = printable(text)
    if _width(text) <= width:
        return text
    from rich.cells import set_cell_size  # slow to import, and only a terminal needs it

    start = width // 2
    return f"{set_cell_size(text, start)}…{set_cell_size(text[::-1], width - start - 1)[::-1]}"


def _width(text: str) -> int:
    text = printable(text)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # slow to import, and most text is ASCII

    return cell_len(text)
