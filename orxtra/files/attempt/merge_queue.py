"""The merge queue: lands the tasks that are ready as one batch, and splits a batch that fails its checks."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar

from orxtra.core.concurrency import run_shielded
from orxtra.core.errors import TaskError, WorkKept
from orxtra.core.states import State
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.files import versions
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.git.checkout import Checkout, Snapshot
from orxtra.files.git.private_copy import PrivateCopy
from orxtra.files.git.trees import Entry, MergeConflict
from orxtra.spec.task_spec import Check

T = TypeVar("T")

POLL = 0.01
MOMENT = 0.5  # seconds that nobody minds waiting
MOST_TRIES = 5  # only something that is not isolated can keep changing the same files meanwhile


@dataclass(eq=False, kw_only=True)
class Work:
    """What a task has to land. It has passed its checks, on the base that it began from."""

    task: AttemptContext
    copy: PrivateCopy
    base: str
    files: Snapshot
    ignored: dict[str, Entry]  # its ignored files that may land
    generated: frozenset[str]  # those of them that its `generates` names, which replace files of their names

    checks: dict[Hashable, Check]  # those to run again on a merged tree, by what makes two of them the same
    always_recheck: bool
    unchecked: bool  # its work holds a merge that the checks have not seen
    check_alone: Callable[[Snapshot, str], Coroutine[Any, Any, Snapshot]]
    check_in_batch: Callable[[Snapshot, Snapshot, Sequence[Check]], Coroutine[Any, Any, None]]

    outcome: "asyncio.Future[None]" = field(default_factory=asyncio.Future)  # cancelled if the task stops waiting
    checking: "asyncio.Task[Any] | None" = None
    waits_until: float = 0  # for others to join its batch
    writing: "asyncio.Task[None] | None" = None

    @property
    def changes_files(self) -> bool:
        return self.files.tree != self.base or bool(self.ignored)

    def end(self, error: BaseException | None = None) -> None:
        if not self.outcome.done():
            if error:
                self.outcome.set_exception(error)
            else:
                self.outcome.set_result(None)


class Target(ABC):
    """Where isolated work begins from and lands."""

    is_folder = True

    def __init__(self, run: RunContext, checkout: Checkout) -> None:
        """A copy is given the environments and ignored files of the `checkout`."""
        self.run, self.checkout, self.trees = run, checkout, checkout.trees
        self.queue = MergeQueue(self)

    @abstractmethod
    async def tip(self) -> Snapshot:
        """Its files, with no landing half done."""

    async def begin(self, task: AttemptContext) -> None:
        """A process takes up the task, which is to land here."""
        return

    async def admit(self, task: AttemptContext) -> object:
        """Raise `WorkKept` if the task's work may not be merged with the files as they now are."""
        return None

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Held by a merge queue from the start of a batch to its end."""
        return nullcontext()

    async def prepare(self, batch: Sequence[Work], tip: Snapshot) -> None:
        """Do what `advance` needs, but that may wait for a person. Unlike that, this can be cancelled."""
        return

    @abstractmethod
    async def advance(self, batch: Sequence[Work], tip: Snapshot, merged: str) -> None:
        """Move it from `tip` to `merged`, wholly or not at all, and store that the tasks have landed.

        Raises `InTheWay` if someone else has changed it so that the batch must be merged again.
        """


class MergeQueue:
    def __init__(self, target: Target) -> None:
        self._target, self._trees = target, target.trees
        self._members: list[Work] = []  # in order of arrival
        self._worker: asyncio.Task[None] | None = None
        self.expected: dict[AttemptContext, float] = {}  # the tasks that have yet to join, and when their checks began
        self._last_merged: str | None = None
        self._ran_checks = False

    async def land(self, work: Work) -> None:
        """Return once the work has landed. Raises `TaskError` if it conflicts, or fails its checks when merged."""
        now = time.monotonic()
        checks_took = now - self.expected.pop(work.task, now)
        work.waits_until = now + checks_took if work.checks else now
        if self._members:
            work.task.emit("task.queued_to_merge", ahead=len(self._members))
        self._members.append(work)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            await self._wait(work)
        finally:
            work.outcome.cancel()
            await run_shielded(self._leave(work))

    async def _wait(self, work: Work) -> None:
        """Wait for the outcome. While none of its checks is running, the task gives up its slot after a delay.

        That is the time of making a copy and deleting it. For a shorter wait, the next task does better to take over
        this one.
        """
        seconds = max(2 * self._target.run.shared(RunFiles).isolated.checkout_seconds, MOMENT)
        while not (await asyncio.wait([work.outcome], timeout=seconds))[0]:
            if not work.checking or work.checking.done():
                work.task.waits.release_slot_to_merge()
        work.outcome.result()

    async def _leave(self, work: Work) -> None:
        """Stop what the queue is doing with the task's copy. A write is always finished."""
        self._members.remove(work)
        stopped = [work.checking]
        if not self._members:
            stopped.append(self._worker)
            self._worker = None
        for each in filter(None, stopped):
            each.cancel()
        if pending := list(filter(None, [*stopped, work.writing])):
            await asyncio.wait(pending)

    async def _work(self) -> None:
        while _waiting(self._members):
            await self._gather()
            batch = _waiting(self._members)
            try:
                async with self._target.turn():
                    await self._land(batch := _waiting(self._members))
            except Exception as error:
                for work in batch:
                    work.end(error)
            if self._ran_checks:
                self._ran_checks = False
                await asyncio.sleep(2 * POLL)  # another run may be waiting for its turn

    async def _gather(self) -> None:
        """Wait for the tasks that are being checked, since a batch costs as much to check with them as without.

        No task waits for longer than its own checks took. One that can land unchecked waits only a moment.
        """
        until = min(work.waits_until for work in self._members)
        if len(self._members) == 1 and self._last_merged in (None, self._members[0].base):
            until = min(until, time.monotonic() + MOMENT)
        while time.monotonic() < until and any(task.row.state is State.POSTCHECKING for task in self.expected):
            await asyncio.sleep(POLL)

    async def _land(self, batch: list[Work]) -> None:
        """Give each of the batch its outcome, or leave it for the next batch."""
        tried, blocking = None, list[str]()
        for _ in range(MOST_TRIES):
            now = await self._target.tip()
            if now == tried:
                return batch[0].end(MergeConflict(blocking, "would be overwritten (it is ignored, or was just saved)"))
            batch, merged = await self._merge(now, _waiting(batch))
            try:
                merged = await self._check(batch, now, merged)
                await self._target.prepare(batch, now)
                if batch and batch == _waiting(batch):
                    await self._write(batch, now, merged)
                return None
            except TaskError as error:
                if len(batch) > 1:
                    await self._land(batch[: len(batch) // 2])
                    return await self._land(batch[len(batch) // 2 :])
                if not isinstance(error, versions.InTheWay):
                    return batch[0].end(error)
                tried, blocking = now, list(error.paths)
        return batch[0].end(MergeConflict(blocking, "kept changing while the merge was being checked"))

    async def _merge(self, now: Snapshot, members: list[Work]) -> tuple[list[Work], str]:
        """Those that merge cleanly, and the tree with their changes. One that conflicts with another waits."""
        batch: list[Work] = []
        merged = now.tree
        for work in members:
            try:
                if work.changes_files:
                    await self._target.admit(work.task)
                merged = await in_thread(self._trees.merge, work.base, merged, work.files.tree)
                batch.append(work)
            except WorkKept as refusal:
                work.end(refusal)
            except MergeConflict as conflict:
                if not batch:
                    work.end(conflict)
        if batch:
            await in_thread(batch[0].copy.pin, now.tree, merged)
        return batch, merged

    async def _check(self, batch: list[Work], now: Snapshot, merged: str) -> str:
        """Run the checks that have not seen the merged tree. Returns the tree to land, which may hold a fix."""
        due = [work for work in batch if self._needs_recheck(work, merged)]
        if not due:
            return merged
        self._ran_checks = True
        if len(batch) == 1:
            [work] = batch
            [work.files] = await self._in_copies({work: work.check_alone(now, merged)})
            work.base, work.unchecked = now.tree, False
            return work.files.tree
        ignored = {path: entry for work in reversed(batch) for path, entry in work.ignored.items()}
        folders = tuple({folder for work in batch for folder in work.files.empty_folders})
        files = Snapshot(merged, await in_thread(self._trees.with_entries, self._trees.empty, ignored), folders)
        first_to_have = {identity: work for work in reversed(due) for identity in work.checks}
        shares = {each: [key for key in each.checks if first_to_have[key] is each] for each in due}
        await self._in_copies({each: _check_share(each, now, files, keys) for each, keys in shares.items() if keys})
        return merged

    def _needs_recheck(self, work: Work, merged: str) -> bool:
        tree = work.files.tree
        if not work.checks or work.unchecked:
            return bool(work.checks)
        if tree in (merged, work.base):
            return False
        paths = self._trees.paths
        return work.always_recheck or bool(paths(work.base, tree) & paths(tree, merged))

    async def _in_copies(self, checks: dict[Work, Coroutine[Any, Any, T]]) -> list[T]:
        """Run the checks at once, each until it ends or its task stops waiting. Raises the first error."""
        running = []
        for work, check in checks.items():
            if work.outcome.done():
                check.close()
            else:
                work.checking = asyncio.create_task(check)
                running.append(work.checking)
        if running:
            await asyncio.wait(running)
        errors = [error for each in running if not each.cancelled() and (error := each.exception())]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, TaskError))
        if len(running) < len(checks) or any(each.cancelled() for each in running):
            raise TaskError("a task of the batch was stopped")
        return [each.result() for each in running]

    async def _write(self, batch: list[Work], now: Snapshot, merged: str) -> None:
        async def write() -> None:
            await self._target.advance(batch, now, merged)
            self._last_merged = merged
            for work in batch:
                work.task.emit("task.merged", batch=len(batch))

        writing = asyncio.create_task(write())
        for work in batch:
            work.writing = writing
        await run_shielded(writing)
        for work in batch:
            work.end()


def _waiting(members: list[Work]) -> list[Work]:
    return [work for work in members if not work.outcome.done()]


async def _check_share(work: Work, now: Snapshot, files: Snapshot, share: list[Hashable]) -> None:
    """Run those of its checks that no other task of the batch runs."""
    everything = list(work.checks)
    try:
        await work.check_in_batch(now, files, [work.checks[key] for key in share])
    except TaskError:
        if share == everything[: len(share)]:
            raise
        # A check may need what an earlier one builds.
        await work.check_in_batch(now, files, list(work.checks.values()))
