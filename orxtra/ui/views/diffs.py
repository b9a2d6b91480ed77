"""File changes as the terminal and the pages show them: the list of files, and a diff's lines, each with its kind."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orxtra.core.data import Json, count, shorten
from orxtra.core.secrets import CUT
from orxtra.files.git.patches import FileStat
from orxtra.service.operations.changes import Changes
from orxtra.ui.views.text import Line

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
INEXACT = {"masked": "a secret is masked", "too_large": "too large to store"}
MAX_NAME_COLUMNS = 60
BRIEF_FILES, BRIEF_LINES = 20, 40

KINDS = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}
FILE_START = re.compile(r"^(?=diff --git )", re.MULTILINE)
CUT_FILE_START = re.compile(rf"\nd.*(?={CUT.pattern})")  # what is left of it names no file, or the wrong one
ENDS_WITHOUT_RETURN = re.compile(r"\n[-+ ].*(?<!\r)\n(?!\\)")  # but for a last line, which has no end
UNSHOWN_HEADERS = ("diff --git ", "index ", "--- ", "+++ ")
MIN_FILE_CHARACTERS = 400


def file_name(stat: FileStat) -> str:
    return f"{stat.renamed_from} → {stat.path}" if stat.renamed_from else stat.path


def remarks(stat: FileStat) -> str:
    binary = stat.added is None and not stat.inexact
    notes = (stat.status in ("added", "deleted") and stat.status, binary and "binary", INEXACT.get(stat.inexact or ""))
    return ", ".join(note for note in notes if note)


def totals(stats: Sequence[FileStat]) -> tuple[int, int]:
    """Return the numbers of added and removed lines."""
    return sum(each.added or 0 for each in stats), sum(each.removed or 0 for each in stats)


def file_list(stats: Sequence[FileStat], indent: str = "", limit: int | None = None) -> Iterator[Line]:
    width = min(max((len(file_name(each)) for each in stats[:limit]), default=0), MAX_NAME_COLUMNS)
    for each in stats[:limit]:
        counts = [] if each.added is None else [(f" +{each.added}", "green"), (f" -{each.removed}", "red")]
        yield [f"{indent}{file_name(each):{width}} |", *counts, (f" ({remarks(each)})" if remarks(each) else "", "dim")]
    if limit and len(stats) > limit:
        yield [f"{indent}… and {len(stats) - limit:,} more"]
    added, removed = totals(stats)
    yield [f"{indent}{count(len(stats), 'file')} changed, {count(added, 'insertion')}, {count(removed, 'deletion')}"]


def patch_lines(patch: str, indent: str | None = None) -> Iterator[Line]:
    """Colour a patch. With an `indent`, each line is prefixed with a bar."""
    for line in (line for file in FILE_START.split(patch) for line in _lines(file)):
        styled = (line, DIFF_STYLES.get(line[:1], ""))
        yield [styled] if indent is None else [(f"{indent}│ ", "dim"), styled]


def _lines(patch: str) -> list[str]:
    """Split one file's diff. Carriage returns stay, to be spelt out, unless every line of its hunks ends in one."""
    header, start, hunks = patch.partition("@@")
    if not ENDS_WITHOUT_RETURN.search(hunks if start else header):
        patch = patch.replace("\r\n", "\n")
    return patch.removesuffix("\n").split("\n") if patch else []


def with_item(changes: Changes, title: str, *, whole: bool) -> Iterator[Line]:
    """Show the changes that an inbox item is about. Unless `whole`, only a short patch is included."""
    yield [(f"  {title.lower()}", "bold")]
    yield from file_list(changes.stats, "    ", None if whole else BRIEF_FILES)
    if whole or is_short(changes.stats):
        yield from patch_lines(changes.patch(binary=False).decode(errors="replace"), "  ")


def heading(changes: Changes) -> str:
    return "Changed by this run so far" if changes.extent == "visible" else "Changed by this task"


def is_short(stats: Sequence[FileStat]) -> bool:
    return sum(totals(stats)) + 5 * len(stats) <= BRIEF_LINES


class DiffLine(NamedTuple):
    kind: str
    text: str


def parse(diff: str, limit: int) -> Iterator[DiffLine]:
    """Parse a git diff. `limit` is shared out among its files, and each is cut on its own."""
    start, *after_cuts = CUT.split(CUT_FILE_START.sub("", diff))
    # What follows a cut belongs to an unknown file, up to the next header.
    rest = (piece if place % 2 == 0 else _from_first_header(piece) for place, piece in enumerate(after_cuts))
    files = by_file(start + "".join(rest))
    for name, patch in files.items():
        yield DiffLine("file", name)
        yield from file_lines(patch, max(limit // len(files), MIN_FILE_CHARACTERS) if len(diff) > limit else None)


def by_file(diff: str) -> dict[str, str]:
    """Split a git diff by the files' new names."""
    files: dict[str, str] = {}
    for patch in FILE_START.split(diff)[1:]:
        name = _file_name(patch)
        files[name] = files.get(name, "") + patch  # a file that becomes a link has two parts
    return files


def file_lines(patch: str, limit: int | None = None) -> Iterator[DiffLine]:
    """Parse one file's diff. Of its header, keep only lines such as a new mode."""
    in_header = False
    for line in _lines(_cut_between_lines(patch, limit)):
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        if not in_header:
            yield DiffLine("hunk" if line.startswith("[…") else KINDS.get(line[:1], "same"), line)
        elif not line.startswith(UNSHOWN_HEADERS):
            yield DiffLine("hunk", line)


def split_call(tool: str, arguments: Json, limit: int | None = None) -> tuple[list[DiffLine], dict[str, Json]]:
    """Split a tool call into the lines that it removes and writes, and its other arguments."""
    if tool in ("edit", "delete", "move") and isinstance(diff := arguments.get("diff"), str):  # an outside agent's
        return list(file_lines(diff, limit)), {name: value for name, value in arguments.items() if name != "diff"}
    signs = {"write": {"content": "+"}, "edit": {"old": "-", "new": "+"}}.get(tool, {})
    if not all(isinstance(arguments.get(name), str) for name in signs):
        signs = {}
    lines = []
    for name, sign in signs.items():
        signed = "\n".join(sign + line for line in arguments[name].removesuffix("\n").split("\n"))
        kept = _cut_between_lines(signed, limit).removesuffix("\n")
        lines += [DiffLine(KINDS.get(line[0], "hunk"), line) for line in kept.split("\n")]
    return lines, {name: value for name, value in arguments.items() if name not in signs}


def _cut_between_lines(text: str, limit: int | None) -> str:
    """Cut a text in the middle. The rest of the line that the cut ends in goes too, since it has lost its sign."""
    if limit is None or len(text) <= limit:
        return text
    start, cut, end = shorten(text, limit).partition(" left out …]\n")
    return start + cut + end.partition("\n")[2]


def _from_first_header(text: str) -> str:
    found = FILE_START.search(text)
    return text[found.start() :] if found else ""


def _file_name(patch: str) -> str:
    header = patch.partition("\n@@")[0].split("\n")
    renamed = [line.removeprefix("rename to ") for line in header if line.startswith("rename to ")]
    both = header[0].removeprefix("diff --git ")
    name = renamed[0] if renamed else both[len(both) // 2 + 1 :]
    if name.startswith('"'):
        name = codecs.escape_decode(name[1:-1].encode())[0].decode(errors="surrogateescape")
    return name if renamed else name.removeprefix("b/")
