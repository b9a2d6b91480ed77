"""The `--jobs` limit on how many tasks do work at once."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeAlias

from orxtra.engine.task import Task

WaitingTasks: TypeAlias = list[tuple[tuple[int, ...], int, Task]]  # a heap, by position in the tree and then by arrival


class Slots:
    """A free slot goes to the task that comes first in the tree, so work that has begun ends before more begins."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._holders: set[Task] = set()
        self._wanted: dict[Task, Callable[[Task], None]] = {}
        self._line: WaitingTasks = []
        self._line_for_copies: WaitingTasks = []  # the isolated tasks that have none yet
        self._merging: set[Task] = set()
        self._arrivals = itertools.count()

    @property
    def closed(self) -> bool:
        return self._count == 0

    @property
    def in_use(self) -> int:
        return len(self._holders)

    def is_held_by(self, task: Task) -> bool:
        return task in self._holders

    def request(self, task: Task, granted: Callable[[Task], None]) -> None:
        self._wanted[task] = granted
        line = self._line_for_copies if task.spec.isolate and not task.copy_folder else self._line
        heapq.heappush(line, (task.position, next(self._arrivals), task))
        self._hand_out()

    def release(self, task: Task) -> None:
        """Give up its slot, or its place in the line."""
        self._wanted.pop(task, None)
        self._holders.discard(task)
        self._merging.discard(task)
        self._hand_out()

    def release_to_merge(self, task: Task) -> None:
        """Give up its slot in the merge queue. While as many wait there as there are slots, no isolated task begins.

        Each keeps its copy, so slow checks would otherwise fill the disk.
        """
        self._holders.discard(task)
        self._merging.add(task)
        self._hand_out()

    async def hold(self, task: Task) -> None:
        if task not in self._holders:
            granted = asyncio.Event()
            self.request(task, lambda _: granted.set())
            await granted.wait()

    @asynccontextmanager
    async def released(self, task: Task) -> AsyncIterator[None]:
        """Hold no slot during the block, which waits for something brief, such as a lock."""
        had_slot = task in self._holders
        self.release(task)
        yield
        if had_slot:
            await self.hold(task)

    def close(self) -> None:
        self._count = 0

    def _hand_out(self) -> None:
        while len(self._holders) < self._count and (line := self._next_line()):
            task = heapq.heappop(line)[-1]
            if granted := self._wanted.pop(task, None):
                self._holders.add(task)
                self._merging.discard(task)
                granted(task)

    def _next_line(self) -> WaitingTasks:
        if not self._line_for_copies or len(self._merging) >= self._count:
            return self._line
        return self._line if self._line and self._line[0] < self._line_for_copies[0] else self._line_for_copies
