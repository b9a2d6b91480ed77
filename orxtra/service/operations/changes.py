"""What a run or a task changed in files: the list of files, and their patch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

from orxtra.core.access import Scope
from orxtra.core.errors import NotFound
from orxtra.files.git.patches import FileStat, Patches
from orxtra.service.operations.outputs import task_id
from orxtra.service.operations.session import Session, operation
from orxtra.store.changes import ChangeSets, Extent, FileChange, NetChanges, blobs_of
from orxtra.store.store import Store
from orxtra.store.tasks import values_of

MAX_CACHED_LISTS = 200
_cached_stats: dict[tuple[str, str], list[FileStat]] = {}  # a dashboard asks again at every event
_cache_lock = Lock()


@dataclass(frozen=True)
class Changes:
    """Use it while its session is open."""

    run_id: str
    task: str  # empty for the run
    extent: Extent
    files: Sequence[FileChange]
    _stored: ChangeSets
    _patches: Patches

    @cached_property
    def version(self) -> str:
        """A digest that differs whenever the changes do."""
        return _digest(self.files)

    @cached_property
    def stats(self) -> list[FileStat]:
        key = self.run_id, self.version
        if (found := _cached_stats.get(key)) is None:
            found = self._patches.stats(self._stored, self.files)
            with _cache_lock:
                if len(_cached_stats) >= MAX_CACHED_LISTS:
                    del _cached_stats[next(iter(_cached_stats))]
                _cached_stats[key] = found
        return found

    def inexact(self) -> tuple[list[str], list[str]]:
        """The paths in which a secret is masked, and those that were too large to store. It runs no git."""
        masked, too_large = (
            sorted(each.path for each in self.files if blobs & blobs_of([each]))
            for blobs in self._stored.inexact_blobs(blobs_of(self.files))
        )
        return [path for path in masked if path not in too_large], too_large

    def patch(self, *, binary: bool = True) -> bytes:
        return self._patches.patch(self._stored, self.files, binary=binary)

    def since(self, earlier: Sequence[FileChange]) -> "Changes":
        """Return what turns the result of some earlier changes of the same task into the result of these."""
        before = {each.path: each.old for each in self.files} | {each.path: each.new for each in earlier}
        after = {each.path: each.old for each in earlier} | {each.path: each.new for each in self.files}
        paths = (path for path in sorted(after) if before[path] != after[path])
        return replace(self, files=[FileChange(path, before[path], after[path]) for path in paths])

    def key_of(self, stat: FileStat) -> str:
        """Return a name for this change of this file, which is safe in a URL whatever its path holds."""
        return _digest(self._sides(stat))

    def file_patch(self, key: str) -> bytes:
        for stat in self.stats:
            if self.key_of(stat) == key:
                return self._patches.patch(self._stored, self._sides(stat), binary=False)
        raise NotFound("this file has changed again since the list was shown")

    def _sides(self, stat: FileStat) -> list[FileChange]:
        return [self._by_path[path] for path in (stat.renamed_from, stat.path) if path]

    @cached_property
    def _by_path(self) -> dict[str, FileChange]:
        return {each.path: each for each in self.files}


class RunChanges:
    """The changes of one run and of its tasks. Use it while its session is open."""

    def __init__(self, store: Store, run_id: str, patches: Patches) -> None:
        self._store, self._run_id, self._patches = store, run_id, patches
        self._net = NetChanges(store.db, run_id)

    def of(self, task: str = "", extent: Extent = "own") -> Changes:
        task_id(self._store, self._run_id, task)
        if extent == "visible":
            files = self._net.visible_to(task)
        else:
            files = self._net.of_task(task) if task else self._net.of_run()
        return Changes(self._run_id, task, extent, files, ChangeSets(self._store.db, self._run_id), self._patches)

    def by_place(self, task: str = "") -> list[tuple[str | None, Changes]]:
        """The same changes as `of`, but apart: first those to the files, then each inner task's, with its branch."""
        store, whole = self._store, self.of(task)
        branches = values_of(store.db, self._run_id, "branch.name")
        own = replace(whole, files=self._net.of_task(task, with_branches=False)) if task else whole
        inside = self._net.with_branches(task)
        return [
            (None, own),
            *((branches.get(task_id(store, self._run_id, path), "?"), self.of(path)) for path in inside),
        ]

    def unrecorded(self, task: str = "") -> list[str]:
        return self._net.unrecorded(task)


@operation(Scope.RUNS_READ)
def changes_of(session: Session, run: str) -> RunChanges:
    store = session.existing_store
    with store.db.snapshot():
        return RunChanges(store, store.runs.find(run).id, session.patches)


def _digest(files: Sequence[FileChange]) -> str:
    return hashlib.sha256(ascii(list(files)).encode()).hexdigest()[:16]
