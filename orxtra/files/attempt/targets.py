"""Where isolated work begins from and lands: the user's checkout, or the copy of a group. `branch` has the third."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orxtra.core.concurrency import SharedCall
from orxtra.core.errors import TaskError, Unavailable, WorkKept
from orxtra.core.states import Origin
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import versions
from orxtra.files.attempt import merge_plan
from orxtra.files.attempt.merge_plan import MERGE_PLAN, HalfWritten, MergePlan
from orxtra.files.attempt.merge_queue import POLL, Target, Work
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.attempt.unfinished import UnfinishedWork
from orxtra.files.file_status import existing, listed
from orxtra.files.git.branches import Head, Start
from orxtra.files.git.checkout import Checkout, Snapshot
from orxtra.files.git.committing import Committer
from orxtra.files.git.private_copy import PrivateCopy
from orxtra.files.git.trees import Entry
from orxtra.files.git.uncommitted import Scan, Uncommitted
from orxtra.files.versions import Displaced

START = StateKey("landing.start", Start, Lifetime.TASK)  # the task's or, for an item, its `for_each`'s
REFUSED = StateKey("landing.refused", bool, Lifetime.TASK)  # an error has told the user that they have gone elsewhere


class FolderTarget(Target):
    def __init__(self, run: RunContext, checkout: Checkout, copy_name: str | None) -> None:
        super().__init__(run, checkout)
        self._copy_name, self._writing = copy_name, asyncio.Lock()
        self._snapshots = SharedCall(self._snapshot, self._settled)

    async def tip(self) -> Snapshot:
        return await self._snapshots()

    async def advance(self, batch: Sequence[Work], tip: Snapshot, merged: str) -> None:
        top, trees = self.checkout.top, self.trees
        ignored, replaced = dict[str, Entry](), set[str]()
        for work in batch:
            older = {path for path, _ in existing(top, work.generated - ignored.keys())}
            taken = {path for path in work.ignored.keys() - older if path in ignored or _is_taken(top, path)}
            replaced |= older
            ignored |= {path: entry for path, entry in work.ignored.items() if path not in taken}
            if taken:
                work.task.warn(
                    f"these ignored files do not land, since there are files of their names: {listed(taken)}"
                )
        folders = [top / each for work in batch for each in work.files.empty_folders]
        new_folders = [folder for folder in folders if not os.path.lexists(folder)]
        before = await in_thread(self._with_files_to_replace, tip.tree, {path: ignored[path] for path in replaced})
        after = await in_thread(trees.with_entries, merged, ignored)
        await in_thread(batch[0].copy.pin, before, after)
        await self._write([work.task for work in batch], MergePlan(self._copy_name, before, after))
        for folder in new_folders:
            with suppress(OSError):  # a file has taken its place
                folder.mkdir(parents=True, exist_ok=True)

    async def _write(self, tasks: Sequence[AttemptContext], plan: MergePlan) -> None:
        states = [task.state for task in tasks]
        async with self._settled():
            self._snapshots.forget()
            await in_thread(self._before_writing, plan)
            with self.run.transaction(durable=True):
                for state in states:
                    state[MERGE_PLAN] = plan
            try:
                await in_thread(self._write_files, plan)
            except HalfWritten as error:
                raise Unavailable(f"a merge is half written, and a resume will undo it: {error}") from error
            except TaskError:
                merge_plan.close(states, landed=False)
                raise
            await self._close(tasks)

    def _before_writing(self, plan: MergePlan) -> None:
        """The plan is about to be stored."""

    def _write_files(self, plan: MergePlan) -> None:
        merge_plan.write(plan, self.trees, self.checkout.top, self.checkout.folder)

    async def _close(self, tasks: Sequence[AttemptContext]) -> None:
        merge_plan.close([task.state for task in tasks], landed=True)

    async def _snapshot(self) -> Snapshot:
        tree = await in_thread(self.checkout.snapshot)
        return Snapshot(tree, None, tuple(sorted(self.checkout.untracked.empty_folders)))

    def _settled(self) -> AbstractAsyncContextManager[None]:
        return self._writing

    def _with_files_to_replace(self, tree: str, new: dict[str, Entry]) -> str:
        """The tree with the ignored files that stand at these paths. Git has no copy of them, so one is saved."""
        top, trees = self.checkout.top, self.trees
        old = trees.files(trees.of_files(top, new))
        for path in old:
            if old[path] != new[path]:
                Displaced(self.run.shared(RunFiles).layout.displaced_by("merge")).save(top, path)
        return trees.with_entries(tree, old)


class CopyTarget(FolderTarget):
    """An isolated task's copy, which the isolated tasks inside it land in."""

    def __init__(self, run: RunContext, copy: PrivateCopy, unfinished: UnfinishedWork) -> None:
        super().__init__(run, copy, copy.top.name)
        self._copy, self._unfinished = copy, unfinished

    async def tip(self) -> Snapshot:
        return replace(await super().tip(), commit=self._copy.parent)

    async def _write(self, tasks: Sequence[AttemptContext], plan: MergePlan) -> None:
        await self._unfinished.begin(tasks[0], restarts=False)
        try:
            await super()._write(tasks, plan)
        finally:
            await self._unfinished.end(tasks[0])


class CheckoutTarget(FolderTarget):
    """One for each run. Other runs land in it too. Its edits are stored as they land, in case this run is killed."""

    def __init__(self, run: RunContext) -> None:
        files = run.shared(RunFiles)
        super().__init__(run, files.isolated.checkout, None)
        assert files.repository
        self.repository, self._git_dir, self._layout = files.repository, files.repository.git_dir, files.layout
        self._journal = merge_plan.Journal.of_run(files.repository, run.id)
        self._commit_at: dict[str, str | None] = {}  # where `HEAD` was when each tree was last seen
        self._decided: set[AttemptContext] = set()  # those whose `START` this process will not change
        self._uncommitted = Uncommitted(files.repository, files.layout, files.own_files)
        self.store_edits = SharedCall(self._store_edits, self._settled)
        self.committer, self.committing = Committer(self.repository, self.trees, self.checkout.filters), asyncio.Lock()
        # Edits are stored against a commit. For the commits of a batch that is done once, after the last.
        self.store_after_commits = SharedCall(self._after_commits, lambda: self.committing)

    async def begin(self, task: AttemptContext) -> None:
        """Note the user's branch. Once they have been told that they left it, their resume notes it anew."""
        holder = _holder_of(task)
        follows = REFUSED in task.state and holder not in self._decided and not self.run.settings.by_a_job
        if follows or START not in holder.state:
            holder.state[START] = await in_thread(Start.now, self.repository)
            self._decided.add(holder)
        if REFUSED in task.state and not self.run.settings.by_a_job:
            task.state.discard(REFUSED)

    def start_of(self, task: AttemptContext) -> Start:
        return _holder_of(task).state[START]

    async def admit(self, task: AttemptContext) -> Head:
        head, start = await in_thread(Head.of, self.repository), self.start_of(task)
        is_same = head.branch and head.branch == start.head.branch
        if not head.under_way and (is_same or await in_thread(start.is_continued_by, head, self.repository)):
            return head
        task.state[REFUSED] = True
        self._decided.add(_holder_of(task))
        if head.under_way:
            raise WorkKept(f"its work cannot land in the middle of a {head.under_way}: finish that, and resume")
        raise WorkKept(
            f"its work began on {start.head}, and you are now on {head}. "
            "A resume checks it and lands it wherever you then are"
        )

    def turn(self) -> AbstractAsyncContextManager[None]:
        return file_lock(self._git_dir / "orxtra-queue")

    async def advance(self, batch: Sequence[Work], tip: Snapshot, merged: str) -> None:
        """The checks may have taken long. A save meanwhile counts as made afterwards, but a pull does not."""
        then, trees = self._commit_at[tip.tree], self.trees
        heads = [await self.admit(work.task) for work in batch if work.changes_files]
        if heads and heads[-1].commit != then:
            now = await self.tip()

            def moved() -> set[str]:
                by_commits = trees.paths(trees.of_commit(then), trees.of_commit(heads[-1].commit))
                return by_commits & trees.paths(tip.tree, now.tree)

            if paths := await in_thread(moved):
                raise versions.InTheWay(sorted(paths))
        await super().advance(batch, tip, merged)

    async def _snapshot(self) -> Snapshot:
        head = await in_thread(Head.of, self.repository)
        snapshot = await super()._snapshot()
        self._commit_at[snapshot.tree] = head.commit
        return snapshot

    def _before_writing(self, plan: MergePlan) -> None:
        self._journal.begin(plan)

    def _write_files(self, plan: MergePlan) -> None:
        try:
            super()._write_files(plan)
        except (TaskError, OSError):
            self._journal.remove()
            raise
        self._journal.end(landed=True)

    async def _after_commits(self) -> None:
        await in_thread(self.committer.refresh_index)
        await self.store_edits()

    async def _store_edits(self) -> None:
        self._save(await self._scan())

    async def _close(self, tasks: Sequence[AttemptContext]) -> None:
        scan = await self._scan()
        with self.run.transaction():
            merge_plan.close([task.state for task in tasks], landed=True)
            self._save(scan)
        self._journal.remove()

    async def _scan(self) -> Scan | None:
        with suppress(TaskError):  # if the fault lasts, it is reported when the run stops
            return await in_thread(self._uncommitted.scan, self.run.secrets, final=False)
        return None

    def _save(self, scan: Scan | None) -> None:
        if scan:
            self._uncommitted.save(scan, self.run.tables.edits)

    @asynccontextmanager
    async def _settled(self) -> AsyncIterator[None]:
        async with self._writing, file_lock(self._git_dir / "orxtra-merge"):
            await in_thread(merge_plan.settle_others, self.trees, self._layout)
            yield


@asynccontextmanager
async def file_lock(file: Path) -> AsyncIterator[None]:
    """Held against other processes too."""
    try:
        lock = file.open("a")
    except OSError as error:
        raise TaskError(f"{file}: {error.strerror}") from error
    with lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(POLL)
        yield


def _holder_of(task: AttemptContext) -> AttemptContext:
    """Items land where the first of them began, even if the user goes elsewhere before the last begins."""
    return task.parent if task.parent and task.row.origin is Origin.ITEM else task


def _is_taken(top: Path, path: str) -> bool:
    return os.path.lexists(top / path) or any(versions.obstacles(top, path))
