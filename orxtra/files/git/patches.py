"""Make patches from stored changes. Git does it in a temporary repository, so the project's is not needed."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from orxtra.core.errors import Unavailable
from orxtra.files.git.command import GitError, Session, split
from orxtra.files.git.trees import Entry, Trees
from orxtra.store.changes import ChangeSets, Content, FileChange, blob_of, blobs_of

SHA256_DIGITS = 64
SETTINGS = ("core.bigFileThreshold=512m",)  # git takes a larger file for a binary one
TO_READ, TO_APPLY, TO_COUNT = ("--patch",), ("--patch", "--binary", "--full-index"), ("--numstat", "-z")


@dataclass(frozen=True, kw_only=True)
class FileStat:
    path: str
    status: Literal["added", "deleted", "modified", "renamed"]
    renamed_from: str | None = None
    added: int | None = None  # numbers of lines; None for a file that is binary or was not stored
    removed: int | None = None
    inexact: Literal["masked", "too_large"] | None = None  # it holds a secret, or is left out of the patch


class Patches:
    """The same few git processes make all of them, until it is closed."""

    def __init__(self) -> None:
        self._repositories: dict[str, _Scratch] = {}

    def close(self) -> None:
        while self._repositories:
            self._repositories.popitem()[1].close()

    def patch(self, stored: ChangeSets, files: Sequence[FileChange], *, binary: bool) -> bytes:
        """With `binary` the patch is one that `git apply` takes. Without it, binary files are only named."""
        files = _split_too_large(stored, files)[0]
        return self.compare(files, stored.contents(blobs_of(files)), TO_APPLY if binary else TO_READ)

    def stats(self, stored: ChangeSets, files: Sequence[FileChange]) -> list[FileStat]:
        whole, too_large = _split_too_large(stored, files)
        found = [FileStat(path=each.path, status=_status(each), inexact="too_large") for each in too_large]
        numstat = self.compare(whole, stored.contents(blobs_of(whole)), TO_COUNT)
        counted = {path: rest for path, *rest in _parse_numstat(numstat)}
        sources, masked = {source for source, _, _ in counted.values()}, stored.inexact_blobs(blobs_of(whole))[0]
        for change in (each for each in whole if each.path not in sources):
            # Git sees no change in a file whose two versions are masked alike.
            source, added, removed = counted.get(change.path, ("", "0", "0"))
            found.append(
                FileStat(
                    path=change.path,
                    status="renamed" if source else _status(change),
                    renamed_from=source or None,
                    added=None if added == "-" else int(added),
                    removed=None if removed == "-" else int(removed),
                    inexact="masked" if masked & blobs_of([change]) else None,
                )
            )
        return sorted(found, key=lambda stat: stat.path)

    def compare(self, files: Sequence[FileChange], contents: Iterable[Content], options: tuple[str, ...]) -> bytes:
        """What `git diff-tree` prints with these options."""
        if not (blobs := blobs_of(files)):
            return b""
        object_format = "sha256" if len(min(blobs)) == SHA256_DIGITS else "sha1"  # a binary patch names its blobs
        try:
            if object_format not in self._repositories:
                self._repositories[object_format] = _Scratch(object_format)
            return self._repositories[object_format].compare(files, contents, options)
        except (GitError, OSError) as error:
            raise Unavailable(f"the changes cannot be shown: {error}") from error


class _Scratch:
    """A temporary repository, with one `git diff-tree` for each set of options."""

    def __init__(self, object_format: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="orxtra-")
        home = Path(self._folder.name)
        self._trees = Trees(home, None, in_repository=False, object_format=object_format)
        self._git = replace(self._trees.git_in(home, home / "index"), settings=SETTINGS)
        self._sessions: dict[tuple[str, ...], Session] = {}

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()
        self._trees.objects.close()
        self._folder.cleanup()

    def compare(self, files: Sequence[FileChange], contents: Iterable[Content], options: tuple[str, ...]) -> bytes:
        trees = self._trees
        written = {each.blob: trees.objects.write("blob", each.data()) for each in contents}  # masking changes an id

        def entry(version: str | None) -> Entry | None:
            return Entry(int(version.split()[0], 8), written[blob_of(version)]) if version else None

        old = trees.with_entries(trees.empty, {each.path: entry(each.old) for each in files})
        new = trees.with_entries(trees.empty, {each.path: entry(each.new) for each in files})
        if options not in self._sessions:
            self._sessions[options] = Session(self._git, "diff-tree", "--stdin", "-r", "--find-renames", *options)
        # Git repeats the line that names the trees, and then, after their difference, any line that names none.
        end, printed = f"end {uuid.uuid4()}", bytearray()
        with self._sessions[options].answer_to(f"{old} {new}\n{end}") as answer:
            answer.readline()
            for line in answer:
                printed += line
                if line.endswith(end.encode(), 0, -1):
                    return bytes(printed[: -len(end) - 1])
            raise GitError("git diff-tree has ended")


def _status(change: FileChange) -> Literal["added", "deleted", "modified"]:
    return "modified" if change.old and change.new else "added" if change.new else "deleted"


def _split_too_large(stored: ChangeSets, files: Sequence[FileChange]) -> tuple[list[FileChange], list[FileChange]]:
    missing = stored.inexact_blobs(blobs_of(files))[1]
    too_large = [each for each in files if missing & blobs_of([each])]
    return [each for each in files if not missing & blobs_of([each])], too_large


def _parse_numstat(output: bytes) -> Iterator[tuple[str, str, str, str]]:
    """Yield each file's path, its path before a rename, and its counts of added and removed lines."""
    fields = iter(split(output))
    for field in fields:
        added, removed, path = field.split("\t", 2)
        source, path = ("", path) if path else (next(fields), next(fields))
        yield path, source, added, removed
