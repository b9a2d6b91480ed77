"""An isolated task's copy, and the record by which any process can take it up.

Its changes are copied to the state file whenever its work ends or pauses. So the folder can go when the task fails,
and be made again by a resume, here or on another machine.
"""

import posixpath
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orxtra.core.errors import TaskError, WorkLost
from orxtra.core.states import Origin, Phase
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import LANDED
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt import limits
from orxtra.files.attempt.merge_queue import Target
from orxtra.files.attempt.needs import Needs
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.attempt.task_files import TaskFiles
from orxtra.files.attempt.unfinished import UnfinishedWork
from orxtra.files.file_status import listed
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.private_copy import CopyLost, PrivateCopy
from orxtra.files.git.trees import MergeConflict
from orxtra.files.policy import Place


@dataclass(frozen=True)
class CopyRecord:
    """With no record, the task starts afresh."""

    base: str
    parent: str | None = None  # these four are as in `PrivateCopy`
    links: tuple[str, ...] = ()
    brought: dict[str, str | None] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    work: Snapshot | None = None  # what the work left, once it has ended. Other changes to the folder do not count
    built: bool = True  # the folder is whole
    stored: str | None = None  # the tree whose changes the state file holds, until more work is done
    behind: bool = False  # the task ended, and a person may have mended the workspace since
    unchecked: bool = False  # it holds a merge or a reviewer's edit that the checks have not seen
    lent: Snapshot | None = None  # the folder as a reviewer was given it, while it is theirs
    reviewers: tuple[str, ...] = ()  # the paths that they have edited, which `write_paths` does not bind

    def describe(self, copy: PrivateCopy) -> None:
        """Tell a copy that an earlier process made what it was given."""
        copy.links, copy.left_out, copy.brought = frozenset(self.links), frozenset(self.left_out), self.brought
        copy.parent = self.parent


COPY = StateKey("files.copy", CopyRecord, Lifetime.TASK)
LOST = StateKey("files.lost", str, Lifetime.ATTEMPT)  # why the attempt's work is gone, so that none goes on without it


class CopyFiles(TaskFiles):
    """Makes, stores and removes the copy. `IsolatedFiles` adds what its steps may change, and the landing."""

    place = Place.OWN_COPY

    def __init__(self, task: AttemptContext, needs: Needs, target: Target) -> None:
        super().__init__(task, needs)
        self.target, self._copies = target, self._run_files.isolated
        self.copy = self._copies.of_task(task.row.id, target.checkout, limits.hidden(task))
        self.unfinished, task.folder = UnfinishedWork(task, self.copy), self.copy.folder
        self.is_filled = False  # by this process
        self.untouched: Snapshot | None = None  # its files, until something has run in it
        self._batch: Snapshot | None = None  # the merged files that the copy holds in place of the task's own work

    @property
    def checkout(self) -> PrivateCopy:
        return self.copy

    @property
    def base(self) -> str:
        return self.copy.base

    @property
    def record(self) -> CopyRecord:
        return self.task.state[COPY]

    @property
    def work(self) -> Snapshot:
        """What the checks are run on."""
        assert self.record.work
        return self._batch or self.record.work

    @property
    def landed(self) -> bool:
        return LANDED in self.task.state

    async def tree(self) -> str:
        known = self.untouched or self._batch or self.record.work
        return known.tree if known else await in_thread(self.copy.snapshot)

    @asynccontextmanager
    async def checked_out(self, tree: str | None = None, *, hidden: bool = False) -> AsyncIterator[Path]:
        copy, untouched, self.untouched = self.copy, self.untouched, None
        before = untouched or await in_thread(copy.full_snapshot)
        try:
            await in_thread(copy.show, tree or before.tree, hidden=hidden)
            yield copy.folder
        finally:
            await self.fill_with(before, after_hidden=hidden)
            self.untouched, self._after_run = untouched, None

    async def open_copy(self) -> None:
        if why := self.task.state.get(LOST):
            raise WorkLost(why)
        if not (record := self.task.state.get(COPY)):
            await self._create()
        elif not self.is_filled:
            await self._reopen(record)

    async def _create(self) -> None:
        base = await self.target.tip()
        self.task.state[COPY] = CopyRecord(base.tree, **await self._fill(base))
        self.untouched = base

    async def _fill(self, base: Snapshot) -> dict[str, Any]:
        """Returns the fields of the record that say what the copy was given."""
        task, copy, written = self.task, self.copy, self.task.spec.isolate.link if self.task.spec.isolate else None
        named = None if written is None else [_link_path(copy.prefix, each) for each in written]
        self.is_filled = False
        refused = await in_thread(self._copies.fill, copy, base, named)
        self.is_filled = True
        if (copy.brought or refused) and (said := (*copy.brought, "", *refused)) not in self._run_files.warned_of:
            self._run_files.warned_of.add(said)
            task.emit("task.copied", ignored=listed(copy.brought), left_out=listed(refused))
        return {
            "parent": copy.parent,
            "links": tuple(sorted(copy.links)),
            "brought": dict(copy.brought),
            "left_out": (),
        }

    async def _reopen(self, record: CopyRecord) -> None:
        """Go on with what an earlier process left: the folder, or else the changes that it stored."""
        task, copy = self.task, self.copy
        record.describe(copy)
        try:
            if record.built and await in_thread(self._copies.reopen, copy, record.base):
                await self._undo_interrupted_work(record)
            elif (has_work := await self._has_trees_of(record)) or record.stored or self.landed:
                await self._rebuild(record, record.work if has_work and not self.landed else None)
            else:
                raise CopyLost
            self.is_filled = True
        except (CopyLost, MergeConflict) as error:  # this is no fault of the task's, and uses no retry
            task.warn(f"it starts afresh: {error}")
            goes_on = task.row.phase is not Phase.WORK or task.spec.action.resumable  # from results that are lost
            self.forget(error if goes_on else None)
            await self.open_copy()

    async def _undo_interrupted_work(self, record: CopyRecord) -> None:
        """Undo what was cut off, and catch up with the target if the task had ended."""
        copy = self.copy
        if record.lent:
            return
        if record.work and any(child.row.origin is Origin.CHECK for child in self.task.children.values()):
            # A check's workflow needs the files that it has made.
            await in_thread(copy.put_back, record.work.tree, await in_thread(copy.changed_from, record.work.tree))
        elif record.work:
            await in_thread(copy.rebase, record.base, record.work)
        else:
            await self.unfinished.undo()
        if record.behind:
            now, work = await self.target.tip(), record.work or await in_thread(copy.full_snapshot)
            await self.rebase(now, await in_thread(self.trees.merge, record.base, now.tree, work.tree), work)

    async def _has_trees_of(self, record: CopyRecord) -> bool:
        return bool(record.work and await in_thread(self.trees.has, record.base, record.work.tree, record.work.ignored))

    async def _rebuild(self, record: CopyRecord, work: Snapshot | None) -> None:
        """Without the trees of the `work`, it is read from the state file."""
        trees, now, then = self.trees, await self.target.tip(), record.base
        if not work:
            found, left = ({}, {}) if self.landed else self._log.unlanded()
            then = await in_thread(trees.with_versions, now.tree, found)
            work = Snapshot(await in_thread(trees.with_versions, now.tree, left))
        work = replace(work, tree=await in_thread(trees.merge, then, now.tree, work.tree))
        await in_thread(self.copy.pin, now.tree, work.tree)
        self.unfinished.forget()
        unchecked = record.unchecked or record.base != now.tree
        self.update(base=now.tree, work=work, built=False, behind=False, unchecked=unchecked, lent=None)
        given = await self._fill(now)
        await in_thread(self.copy.restore, work)
        self.update(built=True, **given)

    async def rebase(self, base: Snapshot, merged: str, work: Snapshot) -> None:
        """Move the copy onto a newer base for good. `merged` holds the changes of `work` on top of that."""
        work, unchecked = replace(work, tree=merged), self.record.unchecked or base.tree != self.record.base
        await in_thread(self.copy.pin, base.tree, merged)
        self.update(base=base.tree, parent=base.commit, work=work, unchecked=unchecked, stored=None, behind=False)
        self.copy.parent = base.commit
        await in_thread(self.copy.rebase, base.tree, work)

    async def fill_with(self, files: Snapshot, *, after_hidden: bool = False) -> None:
        # What `setup` has started may still be using its ignored files.
        restore = self.copy.hide_again if after_hidden else self.copy.restore
        await in_thread(restore, files, ignored=not self.task.spec.setup)
        await in_thread(self.copy.link)

    async def store(self, work: Snapshot | None = None) -> str | None:
        """Copy its changes to the state file, by default with their diff. Returns the reason if some stay out."""
        base, tree = self.record.base, (work or self.work).tree
        if tree == self.record.stored:
            return None
        if not work:
            await self._log.show(self.trees, base, tree)
        async with self._log.replacing_unlanded(self.trees, base, tree) as objection:
            self.update(stored=None if objection else tree)
        return objection

    async def put_away(self) -> None:
        """Store the work of a task that has not landed. If it has ended, keep the folder only if it holds more."""
        task, copy = self.task, self.copy
        work = self.record.work or await in_thread(copy.full_snapshot)
        await self._log.show(self.trees, self.record.base, work.tree)  # with what is about to be undone
        if task.row.phase is Phase.WORK and await self.unfinished.undo():
            work = await in_thread(copy.full_snapshot)
        if not task.run.pausing:
            self.update(work=work)
        if objection := await self.store(work):
            task.warn(f"its changes are only in {copy.folder}, not in the state file: {objection}")
        # A resume does not run again what installed these packages, or the child that built these ignored files.
        has_built = await in_thread(copy.own_packages) or (task.spec.action.container and work.ignored)
        if work.tree == copy.base and not (work.ignored or has_built):
            self._copies.mark_as_free(copy)
        if not task.run.pausing:
            self.update(behind=True, built=bool(objection or has_built))
            if not self.record.built:
                await self.release(keep_pins=bool(work.ignored))  # only git has these

    async def release(self, *, keep_pins: bool = False) -> None:
        await in_thread(self._copies.release, self.copy, reusable=self.is_filled, keep_pins=keep_pins)
        self.is_filled = False

    def note_generated(self) -> None:
        inside = (each for each in (self.task, *self.task.children.descendants()) if each.row.attempts)
        self.copy.generated = [glob for each in inside for glob in limits.file_globs(each, each.spec.generates)]

    def update(self, **fields: Any) -> None:
        self.task.state[COPY] = replace(self.record, **fields)

    def forget(self, lost_by: TaskError | None = None) -> None:
        """It starts from a fresh copy: at once or, if its work is `lost_by` an error, in the next attempt."""
        with self.task.state.transaction():
            if lost_by and not self.landed:
                self.task.state[LOST] = str(lost_by)
            self.task.state.discard(COPY)
            self.unfinished.forget()

    @contextmanager
    def forgetting_on(self, *errors: type[TaskError]) -> Iterator[None]:
        try:
            yield
        except errors as error:
            self.forget(error)
            raise


def _link_path(prefix: str, written: str) -> str:
    path = posixpath.normpath(posixpath.join(prefix, written))
    if path.split("/")[0] in ("", ".", "..", ".git") or ".orxtra" in path.split("/"):
        raise TaskError(f"isolate.link takes paths inside the repository, and {written!r} is not one", final=True)
    return path
