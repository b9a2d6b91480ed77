"""Reads part of a file, and finds files by name and lines by content.

A read notes the hash that a later write must find unchanged. Like git, a search passes over ignored files and follows
no linked folder.
"""

import hashlib
import os
import posixpath
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from orxtra.agents.tools.bounds import Bounds
from orxtra.core.errors import TaskError
from orxtra.core.limits import MAX_FILE_BYTES, MIB
from orxtra.execution.capture import Capture
from orxtra.files import globs
from orxtra.files.git.ignoring import IgnoreRules, files_under

MOST_FOUND = 500
TIMEOUT = 30.0
AROUND_MATCH = 200
WORD = re.compile(r"[\w+/=.-]*")


@dataclass(frozen=True)
class Excerpt:
    name: str
    sha256: str
    text: str | None  # None for a binary file
    lines: int  # in the whole file


def read(folder: Path, bounds: Bounds, path: str, first_line: int = 1, count: int | None = None) -> Excerpt:
    name = bounds.readable(folder, path)
    digest, wanted, line, lines = hashlib.sha256(), Capture(MIB), 1, 0
    with explaining(path), open_regular(folder / name) as file:
        binary = is_binary(file)
        for piece in iter(partial(file.readline, MIB), b""):  # in pieces, so that no line is too long for memory
            digest.update(piece)
            if line >= first_line and (count is None or line < first_line + count):
                wanted.write(piece)
            lines = line
            line += piece.endswith(b"\n")
    text = None if binary else wanted.text().removeprefix("\ufeff").replace("\r\n", "\n")
    return Excerpt(name, digest.hexdigest(), text, lines)


def open_regular(path: Path) -> BinaryIO:
    """Opening a named pipe in the usual way would wait for ever."""
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError("not a regular file")
    return file


def is_binary(file: BinaryIO) -> bool:
    """Git's rule: a NUL near the start."""
    return b"\0" in os.pread(file.fileno(), 8000, 0)


@contextmanager
def explaining(path: str) -> Iterator[None]:
    """Name the file as the model did, and not by where the workspace happens to be."""
    try:
        yield
    except OSError as error:
        raise TaskError(f"{path}: {error.strerror or error}") from None


@dataclass(frozen=True)
class Found:
    lines: list[str]
    more: bool


def find_files(folder: Path, bounds: Bounds, pattern: str) -> Found:
    written = globs.fixed_start(pattern)
    start = bounds.readable(folder, written)
    rest = posixpath.normpath(pattern).split("/")[len(written.split("/")) if written else 0 :]
    fits = globs.compiled(posixpath.normpath(posixpath.join(globs.escape(start), *rest)))
    return _first(name for name in _files(folder, bounds, start) if not rest or fits(name))


def find_lines(folder: Path, bounds: Bounds, pattern: str, path: str) -> Found:
    """`regex`, unlike `re`, can be stopped and lets other threads run, so no pattern can hang the whole run."""
    import regex  # slow to import, and only a search needs it

    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise TaskError(f"the pattern is not a valid regular expression: {error}") from None
    start = bounds.readable(folder, path)
    if not os.path.exists(folder / start):
        raise TaskError(f"{path}: there is no such file or folder")
    deadline = time.monotonic() + TIMEOUT

    def matching() -> Iterator[str]:
        for name in _files(folder, bounds, start):
            for number, line in enumerate(_lines(folder / name), 1):
                if match := compiled.search(line, concurrent=True, timeout=max(deadline - time.monotonic(), 0)):
                    yield f"{name}:{number}:{_around(line, match.start())}"

    try:
        return _first(matching())
    except TimeoutError:
        raise TaskError(f"the search took more than {TIMEOUT:g} s: give a simpler pattern or a path") from None


def _first(lines: Iterator[str]) -> Found:
    found = list(islice(lines, MOST_FOUND + 1))
    return Found(found[:MOST_FOUND], len(found) > MOST_FOUND)


def _lines(path: Path) -> Iterator[str]:
    with suppress(OSError), open_regular(path) as file:
        if not is_binary(file):
            for line in iter(partial(file.readline, MAX_FILE_BYTES), b""):
                yield line.decode("utf-8-sig", errors="replace").rstrip("\r\n")


def _around(line: str, column: int) -> str:
    """Part of a long line. It is cut between words, since half of a secret would not be known for one."""
    start, end = max(column - AROUND_MATCH, 0), column + 2 * AROUND_MATCH
    part = line[start:end]
    if start:
        part = WORD.sub("…", part, count=1)
    return WORD.sub("…", part[::-1], count=1)[::-1] if end < len(line) else part


def _files(folder: Path, bounds: Bounds, start: str) -> Iterator[str]:
    """The readable files at or under `start`, in order. What is named outright is searched even if git ignores it."""
    if os.path.isfile(folder / start):
        yield start
    elif os.path.isdir(folder / start):
        names = files_under(folder, "" if start == "." else f"{start}/", IgnoreRules.above(folder))
        yield from (name for name in names if _is_readable_file(folder, bounds, name))


def _is_readable_file(folder: Path, bounds: Bounds, name: str) -> bool:
    with suppress(TaskError):
        return os.path.isfile(folder / bounds.readable(folder, name))
    return False
