"""Styled lines of text, and programs' output as a terminal would leave it. A view yields lines for a `Screen`."""

import json
import re
import shlex
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from orxtra.core.data import Json, as_text
from orxtra.core.money import dollars

Span: TypeAlias = str | tuple[str, str]  # text, or text and a rich style
Line: TypeAlias = Sequence[Span]

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_LINE = re.compile("^.*", re.MULTILINE)
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

# Any other code stays in the text, and is later shown spelt out.
TERMINAL_CODE = re.compile(r"([\r\n\x08]|\x1b\[[0-9;]{0,40}[mKAG]|\x1b\[\?25[hl]|\x1b\(B)")
OVERWRITING = re.compile(r"\r(?!\n)|\x08|\x1b\[[0-9;]*[AG]|\x1b\[\?25[hl]|\x1b\(B")
RESETS = ("\x1b[m", "\x1b[0m", "\x1b[00m")
SCREEN_ROWS, MAX_COLUMN, MAX_STYLE_CODES = 100, 1000, 6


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


def full_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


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


def replayed(text: str) -> str:
    """Apply carriage returns, backspaces, erasures and cursor moves. Colour codes are kept."""
    if "\0" in text or not OVERWRITING.search(text):  # binary data is not meant for a terminal
        return text
    return "\n".join(_Terminal().lines(text))


class _Row:
    def __init__(self) -> None:
        self.characters: list[str] = []
        self.styles: list[str] = []  # for each character, the colour codes in force

    def write(self, column: int, text: str, style: str) -> None:
        gap = max(column - len(self.characters), 0)
        self.characters[column - gap : column + len(text)] = " " * gap + text
        self.styles[column - gap : column + len(text)] = [""] * gap + [style] * len(text)

    def erase(self, column: int, mode: int) -> None:
        """As `ESC [ mode K` does: 0 erases from the column on, 1 up to it, and 2 everything."""
        if mode == 1:
            self.write(0, " " * (column + 1), "")
        else:
            start = 0 if mode else column
            del self.characters[start:], self.styles[start:]

    def __str__(self) -> str:
        runs = groupby(zip(self.styles, self.characters, strict=True), key=itemgetter(0))
        texts = ((style, "".join(map(itemgetter(1), cells))) for style, cells in runs)
        return "".join(f"{style}{text}{RESETS[1]}" if style else text for style, text in texts)


class _Terminal:
    def __init__(self) -> None:
        self._rows = deque([_Row()])
        self._row = self._column = 0
        self._codes: deque[str] = deque(maxlen=MAX_STYLE_CODES)

    def lines(self, text: str) -> Iterator[str]:
        for place, piece in enumerate(TERMINAL_CODE.split(text)):
            if place % 2:
                self._obey(piece)
            elif piece:
                self._rows[self._row].write(self._column, piece, "".join(self._codes))
                self._column += len(piece)
            if len(self._rows) > SCREEN_ROWS:
                self._row -= 1
                yield str(self._rows.popleft())
        yield from map(str, self._rows)

    def _obey(self, code: str) -> None:
        number = int(code[2:-1]) if code[2:-1].isdecimal() else 0
        match code[-1]:
            case "\n":
                self._row, self._column = self._row + 1, 0
                if self._row == len(self._rows):
                    self._rows.append(_Row())
            case "\r":
                self._column = 0
            case "\x08":
                self._column = max(self._column - 1, 0)
            case "A":
                self._row = max(self._row - (number or 1), 0)
            case "G":
                self._column = min(max(number - 1, 0), MAX_COLUMN)
            case "K":
                self._rows[self._row].erase(self._column, number)
            case "m" if code in RESETS:
                self._codes.clear()
            case "m":
                self._codes.append(code)
