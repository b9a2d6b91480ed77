"""Acts on a `ReadyQueue`: starts children as slots come free, and stops them when their parent leaves."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Self

from orxtra.core.concurrency import run_shielded
from orxtra.core.states import Phase, State
from orxtra.engine.lifecycle import end
from orxtra.engine.ready_queue import Decision, Outcome, ReadyQueue
from orxtra.engine.run import Run
from orxtra.engine.task import Task
from orxtra.engine.waiting import TaskWaits


class Scheduler:
    """Use it as `async with`: no child outlives the block. A child has no coroutine until it has a slot."""

    def __init__(self, run: Run, parent: Task | None, *, limit: int | None = None, fail_fast: bool = False) -> None:
        self._run, self._parent, self._fail_fast = run, parent, fail_fast
        self._queue = ReadyQueue(limit)
        self.open = self._queue.open.keys()  # the names of those that have not ended, and may still run
        self._tasks = parent.children if parent else {run.root.name: run.root}
        self._in_line: set[Task] = set()
        self._running: set[Task] = set()
        self._closed = False
        self._stopped_as = State.CANCELLED
        self._drained = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        for task in list(self._in_line):
            self._leave_line(task)
        if self._running:
            for task in self._running:
                task.stop()
            await run_shielded(self._drained.wait(), None if self._parent else self._run.second_interrupt.trigger)

    def add(self, names: Iterable[str], *, held: bool = False) -> None:
        """Take charge of these children, in whatever state they are. A held one does not start before `release`."""
        added = [self._tasks[name] for name in names]
        added.sort(key=lambda task: task.phase is Phase.ENTRY)  # those already begun go on first
        for task in added:
            if not task.status.ended:
                self._queue.add(task.name, task.spec.depends_on, task.spec.run_after, held=held)
        for task in added:
            if task.status.ended:
                self._note_ending(task)
        self._advance()

    def release(self, name: str) -> None:
        self._queue.release(name)
        self._advance()

    def skip_rest(self) -> None:
        """Stop those that have not ended, since they are not needed. That is no failure, so no resume revives them."""
        self._stopped_as = State.SKIPPED
        self._cancel([self._tasks[name] for name in self.open])

    async def join(self) -> None:
        assert self._parent
        await TaskWaits(self._run.waits, self._parent).for_children(lambda: not self.open)

    def _advance(self) -> None:
        for name, decision in self._queue.decisions():
            task = self._tasks[name]
            if decision is Decision.SKIP:
                end(self._run, task, State.SKIPPED)
                self._note_ending(task)
                continue
            self._run.waits.count(task, 1)
            if task.spec.action.only_waits:
                self._start(task)
            else:
                self._in_line.add(task)
                self._run.slots.request(task, self._start)

    def _start(self, task: Task) -> None:
        self._in_line.discard(task)
        self._running.add(task)
        self._run.running.add(task)
        task.runner = asyncio.create_task(self._run.run_task(task))
        task.runner.add_done_callback(partial(self._finish, task))

    def _finish(self, task: Task, runner: "asyncio.Task[None]") -> None:
        run = self._run
        task.runner = None
        self._running.discard(task)
        run.running.discard(task)
        if self._closed and not self._running:
            self._drained.set()
        try:
            if not runner.cancelled():
                runner.result()
            elif not task.status.ended and (run.stopping is None or run.stopping.cancels):
                end(self._run, task, self._stopped_as)
            if not (self._closed or run.stopping):
                self._note_ending(task)
                self._advance()
                if self._parent:
                    run.waits.wake_if_met(self._parent)
            # Last, so that its dependents are in line for the slot, and the run never looks idle in between.
            run.slots.release(task)
            run.waits.count(task, -1)
        except Exception as fault:
            run.abort(fault)

    def _note_ending(self, task: Task) -> None:
        succeeded = Outcome.SKIPPED if task.status is State.SKIPPED else Outcome.SUCCEEDED
        self._queue.end(task.name, Outcome.FAILED if task.row.fails_parent else succeeded)
        if task.row.fails_parent and self._fail_fast:
            self._fail_fast = False
            self._cancel([self._tasks[name] for name in self.open if self._tasks[name].spec.run_after != "any"])

    def _cancel(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task in self._running:
                task.stop()
            elif not task.status.ended:
                self._leave_line(task)
                end(self._run, task, self._stopped_as)
                self._note_ending(task)

    def _leave_line(self, task: Task) -> None:
        if task in self._in_line:
            self._in_line.remove(task)
            self._run.slots.release(task)
            self._run.waits.count(task, -1)
