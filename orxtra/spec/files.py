"""The files that a plan is read from, on disk or as a run stored them. Each is named from the workspace."""

import io
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path

from orxtra.core.errors import Problem, Refused
from orxtra.core.limits import MAX_FILE_BYTES, MIB
from orxtra.spec.documents import ErrorReport, SourceLocation

GENERATED = "(generated)"
"""The name of a workflow that orxtra wrote itself, or of a folder of such files. It is never on disk."""


def is_generated(name: str | None) -> bool:
    return (name or "").partition("/")[0] == GENERATED


def read_text(path: Path | int, shown_as: str | None = None) -> str:
    """UTF-8 text, less any byte-order mark and with plain line ends, from a path or a descriptor. Raises `Refused`."""
    name = shown_as or str(path)
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise Refused(Problem(f"cannot read {name}: {getattr(error, 'strerror', error)}", name)) from None
    if len(content) > MAX_FILE_BYTES:
        raise Refused(Problem(f"{name} is larger than the limit of {MAX_FILE_BYTES // MIB} MiB for a file", name))
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refused(Problem(f"{name} is not UTF-8 text: save it again as UTF-8", name, line)) from None


def name_in(workspace: Path, path: Path) -> str:
    return os.path.relpath(os.path.realpath(path), os.path.realpath(workspace))


def name_of_given(workspace: Path, path: Path) -> str:
    """The name of a file that a person typed. If it is no file, `Refused` says which they may have meant."""
    if os.path.isfile(path):
        return name_in(workspace, path)
    if os.path.isdir(path):
        raise Refused(Problem(f"this is a folder: name a file in it, or several as {path}/*.toml", str(path)))
    if os.path.exists(path):
        raise Refused(Problem("this is not an ordinary file, so it could not be read again: save it first", str(path)))
    folders = (path.parent, workspace / path.parent, workspace / "workflows")
    nearby = {each.stem: each for folder in reversed(folders) for each in _toml_files(folder)}
    likely = ErrorReport().near_miss(path.stem, nearby, cutoff=0.75)
    hint = f"; did you mean {os.path.relpath(nearby[likely])}?" if likely else ""
    raise Refused(Problem(f"there is no such file{hint}", name_in(workspace, path)))


def _toml_files(folder: Path) -> list[Path]:
    try:
        return list(folder.glob("*.toml"))
    except (OSError, ValueError):
        return []


class SourceFiles:
    """Remembers the text of all that was read, which is what a run stores. With `stored`, the disk is not used."""

    def __init__(self, workspace: Path, stored: Mapping[str, str] | None = None) -> None:
        self.report = ErrorReport()
        self.texts: dict[str, str] = dict(stored or {})
        self._workspace = workspace
        self._on_disk = stored is None
        self._parsed: dict[str, SourceLocation | None] = {}

    def beside(self, location: SourceLocation, written: str) -> str:
        """The file that another one names."""
        return self.join(posixpath.dirname(location.document.file or ""), written)

    def join(self, *parts: str) -> str:
        joined = posixpath.join(*parts)
        tidy = posixpath.normpath(joined)
        if not self._on_disk:
            return joined if joined in self.texts else tidy
        # `link/..` is not the folder that the link is in.
        return joined if "../" in joined and self._real(joined) != self._real(tidy) else tidy

    def exists(self, name: str) -> bool:
        return name in self.texts or (self._on_disk and os.path.isfile(self._workspace / name))

    def names_in(self, folder: str) -> list[str]:
        """For suggesting the file that was meant."""
        try:
            return os.listdir(self._workspace / folder) if self._on_disk else []
        except (OSError, ValueError):
            return []

    def text(self, name: str, named_at: SourceLocation | None = None) -> str | None:
        """None means that the file cannot be read, and that this has been reported."""
        if name in self.texts:
            return self.texts[name]
        try:
            if not self._on_disk:
                raise Refused(Problem(f"{name} is not among the files that the run stored", name))
            self.texts[name] = read_text(self._workspace / name, name)
        except Refused as refusal:
            [problem] = refusal.problems
            message = problem.message + self._likely_file(name)
            if named_at and problem.line is None:
                named_at.error(message)
            else:
                self.report.problems.append(Problem(message, name, problem.line))
        return self.texts.get(name)

    def toml(self, name: str, named_at: SourceLocation | None = None) -> SourceLocation | None:
        if name not in self._parsed and (text := self.text(name, named_at)) is not None:
            self._parsed[name] = self.report.parse(name, text)
        return self._parsed.get(name)

    def _likely_file(self, name: str) -> str:
        folder, base = posixpath.split(name)
        likely = self.report.near_miss(base, self.names_in(folder), cutoff=0.75)
        return f"; did you mean {posixpath.join(folder, likely)}?" if likely and likely != base else ""

    def _real(self, name: str) -> str:
        return os.path.realpath(self._workspace / name)
