"""Stores what a task changes: file by file for `orxtra diff`, the inbox and a resume, and as its attempt's patch."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager

from orxtra.core.data import shorten
from orxtra.core.files import Version
from orxtra.core.limits import MAX_STORED_EDITS_BYTES, MIB
from orxtra.core.secrets import Secrets
from orxtra.engine.context import AttemptContext
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.file_status import listed
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.trees import Entry, Trees
from orxtra.store.changes import ON_A_BRANCH, Content, FileChange, blobs_of

MAX_DIFF_CHARACTERS = MIB


class ChangeLog:
    def __init__(self, task: AttemptContext) -> None:
        self._task, self._id = task, task.row.id
        self._sets = task.run.tables.change_sets
        self._shown: tuple[int, str, str] | None = None
        self._has_set = False

    def last_id(self) -> int:
        return self._sets.last_id()

    async def show(self, trees: Trees, start: str, now: str, earlier: str = "") -> None:
        """Set the attempt's diff, which reviewers and `orxtra logs` show."""
        task = self._task
        if (task.row.attempts, start, now) != self._shown:
            patch = await in_thread(trees.diff, start, now)
            task.result.set_text(diff=shorten(task.run.secrets.mask(earlier + patch), MAX_DIFF_CHARACTERS))
            task.result.save()
            self._shown = task.row.attempts, start, now

    @asynccontextmanager
    async def adding(self, trees: Trees, old: str, new: str, began: float, last_id: int) -> AsyncIterator[None]:
        """For a task that is not isolated: store its changes since `began`, in one transaction with the block."""
        folder = _copy_around(self._task)
        # A task that ran meanwhile may have stored a passing state of a file that is now as it was.
        files = _file_changes(trees, old, new, self._sets.versions_after(last_id, folder))
        contents = await self._new_contents(trees, blobs_of(files))
        with self._task.state.transaction():
            if files or not self._has_set:  # an empty set says that the task was watched, and changed nothing
                self._sets.add_contents(contents)
                self._sets.add(self._id, folder, began, files)
            yield
        self._has_set = True

    @asynccontextmanager
    async def replacing_unlanded(self, trees: Trees, base: str, work: str) -> AsyncIterator[str | None]:
        """For an isolated task: store all that it has changed, in one transaction with the block.

        The block is given the reason, if any, why the work could not be made again from what is stored.
        """
        files = _file_changes(trees, base, work, {})
        contents = await self._new_contents(trees, blobs_of(files))
        with self._task.state.transaction():
            self._sets.add_contents(contents)
            self._sets.delete_unlanded(self._id)
            self._sets.add(self._id, self._id, time.time(), files)
            masked, too_large = self._sets.inexact_blobs(blobs_of(files))
            if secret := [each.path for each in files if masked & blobs_of([each])]:
                yield f"there is a secret in {listed(secret)}"
            else:
                yield f"they come to more than {MAX_STORED_EDITS_BYTES // MIB} MiB" if too_large else None

    def unlanded(self) -> tuple[dict[str, Version | None], dict[str, Version | None]]:
        """The files that an isolated task has changed: as it found them, and as it left them."""
        files = self._sets.unlanded(self._id) or []
        found = self._sets.versions({each for _, *sides in files for each in sides if each})
        olds = {path: found[old] if old else None for path, old, _ in files}
        return olds, {path: found[new] if new else None for path, _, new in files}

    async def mark_landed(self, trees: Trees, tip: Callable[[], Awaitable[Snapshot]] | None) -> None:
        """Move an isolated task's set to where its work has landed: the folder that `tip` snapshots, or a branch."""
        folder = _copy_around(self._task.parent) if tip else ON_A_BRANCH
        if (files := self._sets.unlanded(self._id)) is None:
            return
        # Where the run's last change left a file otherwise than this task found it, the two were merged.
        lasts = ((each, self._sets.last_change(folder, each.path)) for each in files)
        paths = [each.path for each, last in lasts if last and last.new != each.old]
        merged = trees.files_at((await tip()).tree, paths) if paths and tip else {}
        contents = await self._new_contents(trees, {entry.blob for entry in merged.values()})
        with self._task.state.transaction():
            self._sets.add_contents(contents)
            self._sets.delete_unlanded(self._id)
            set_id = self._sets.add(self._id, folder, time.time(), files)
            for path, entry in merged.items():
                self._sets.set_merged(set_id, path, entry.version)

    async def _new_contents(self, trees: Trees, blobs: set[str]) -> list[Content]:
        unknown = self._sets.unknown_blobs(blobs)
        return await in_thread(_read_contents, trees, unknown, self._task.run.secrets) if unknown else []


def _copy_around(task: AttemptContext | None) -> int | None:
    return next((each.row.id for each in (task.lineage() if task else ()) if each.spec.isolate), None)


def _file_changes(trees: Trees, old: str, new: str, stored: Mapping[str, str | None]) -> list[FileChange]:
    """The files that differ, and those that do not but are `stored` in another version."""
    entries, present = trees.entries(old, new), trees.files_at(new, stored)
    same = {path: _version(present.get(path)) for path in stored.keys() - entries.keys()}
    return [
        *(FileChange(path, _version(before), _version(after)) for path, (before, after) in entries.items()),
        *(FileChange(path, version, version) for path, version in same.items() if version != stored[path]),
    ]


def _read_contents(trees: Trees, blobs: Collection[str], secrets: Secrets) -> list[Content]:
    """Read, mask and compress the blobs, smallest first. Those past the limit on stored edits get no content."""
    contents, room = [], MAX_STORED_EDITS_BYTES
    with trees.blobs(blobs) as sources:
        for blob, source in sorted(sources.items(), key=lambda pair: len(pair[1])):
            room -= len(source)
            contents.append(_content(blob, b"".join(source), secrets) if room >= 0 else Content(blob, False, None))
    return contents


def _content(blob: str, data: bytes, secrets: Secrets) -> Content:
    if masked := bool(secrets.found_in(data)):
        data = secrets.mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return Content.of(blob, data, masked=masked)


def _version(entry: Entry | None) -> str | None:
    return entry.version if entry else None
