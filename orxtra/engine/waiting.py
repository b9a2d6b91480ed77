"""What a task waits for: a slot, since `--jobs` limits how many work at once, or a condition in the state file.

A task is `busy` while it, or any descendant, does something other than wait on a condition. Whoever wakes a task counts
it as busy there and then, so a count of zero always means that nothing can happen without the outside world.
"""

import asyncio
import heapq
import itertools
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TypeAlias

from orxtra.core.data import Json, as_text, holds_pairs
from orxtra.core.events import Event
from orxtra.core.states import Reason, State
from orxtra.engine.task import RunRecords, Task

WaitingTasks: TypeAlias = list[tuple[tuple[int, ...], int, Task]]  # a heap, by position in the tree and then by arrival

WORKING = (State.PRECHECKING, State.ACTIVE, State.POSTCHECKING)
LONGEST_SLEEP = 30  # a deadline is by the wall clock, which goes on while a machine sleeps


class Slots:
    """A free slot goes to the task that comes first in the tree, so work that has begun ends before more begins."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.holders: set[Task] = set()
        self._wanted: dict[Task, Callable[[Task], None]] = {}
        self._line: WaitingTasks = []
        self._line_for_copies: WaitingTasks = []  # the isolated tasks that have none yet
        self._merging: set[Task] = set()
        self._arrivals = itertools.count()

    @property
    def closed(self) -> bool:
        return self._count == 0

    def request(self, task: Task, granted: Callable[[Task], None]) -> None:
        self._wanted[task] = granted
        line = self._line_for_copies if task.spec.isolate and not task.copy_folder else self._line
        heapq.heappush(line, (task.position, next(self._arrivals), task))
        self._hand_out()

    def release(self, task: Task) -> None:
        """Give up its slot, or its place in the line."""
        self._wanted.pop(task, None)
        self.holders.discard(task)
        self._merging.discard(task)
        self._hand_out()

    def release_to_merge(self, task: Task) -> None:
        """Give up its slot in the merge queue. While as many wait there as there are slots, no isolated task begins.

        Each keeps its copy, so slow checks would otherwise fill the disk.
        """
        self.holders.discard(task)
        self._merging.add(task)
        self._hand_out()

    async def hold(self, task: Task) -> None:
        if task not in self.holders:
            granted = asyncio.Event()
            self.request(task, lambda _: granted.set())
            await granted.wait()

    @asynccontextmanager
    async def released(self, task: Task) -> AsyncIterator[None]:
        """Hold no slot during the block, which waits for something brief, such as a lock."""
        had_slot = task in self.holders
        self.release(task)
        yield
        if had_slot:
            await self.hold(task)

    def close(self) -> None:
        self._count = 0

    def _hand_out(self) -> None:
        while len(self.holders) < self._count and (line := self._next_line()):
            task = heapq.heappop(line)[-1]
            if granted := self._wanted.pop(task, None):
                self.holders.add(task)
                self._merging.discard(task)
                granted(task)

    def _next_line(self) -> WaitingTasks:
        if not self._line_for_copies or len(self._merging) >= self._count:
            return self._line
        return self._line if self._line and self._line[0] < self._line_for_copies[0] else self._line_for_copies


@dataclass(frozen=True)
class Topic:
    """The events of one type whose data holds these pairs."""

    type: str
    pairs: dict[str, Json] = field(default_factory=dict)


@dataclass
class Wait:
    reason: Reason
    met: Callable[[], object]
    topics: Sequence[Topic] = ()
    deadline: float | None = None
    woken: "asyncio.Future[None]" = field(default_factory=asyncio.Future)
    state_while_busy: State | None = None  # set for a task that is suspended only while its children all wait
    next_look: float | None = None  # when it is worth resuming the run for, although no process stays for that


class Waits:
    """Every wait of one run."""

    def __init__(self, run: RunRecords, slots: Slots) -> None:
        self._run, self.slots = run, slots
        self.stays = False  # the process was told to stay, whatever the tasks wait for
        self.idle = asyncio.Event()  # set when the root has ended, or nothing is left but waiting
        self.by_task: dict[Task, Wait] = {}
        # By type, then by `id`, so that an answer reaches its one task however many are waiting.
        self._listeners: dict[str, dict[str, set[Task]]] = defaultdict(lambda: defaultdict(set))
        self.seen_event = run.store.events.last_id()

    async def sleep(self, task: Task, wait: Wait) -> None:
        self.by_task[task] = wait
        for topic in wait.topics:
            self._listeners[topic.type][_id_in(topic.pairs)].add(task)
        try:
            self.slots.release(task)
            if wait.reason is not Reason.BACKOFF:  # that ends by itself
                self.count(task, -1)
            if wait.deadline is None:
                await wait.woken
            else:
                await _until_deadline(wait, wait.deadline)
        finally:
            self._wake(task)

    def wake_if_met(self, task: Task) -> None:
        """Wake the task if it waits for something that has now come about."""
        if (wait := self.by_task.get(task)) and wait.met():
            self._wake(task)

    def poll(self) -> None:
        """Tell the waiting tasks of new events, whichever process emitted them."""
        events = self._run.store.events
        after, self.seen_event = self.seen_event, events.last_id()
        if self._listeners and self.seen_event > after:
            for event in events.reaching(self._run.id, self._listeners, after=after):
                self._deliver(event)

    def count(self, task: Task, change: int) -> None:
        """Count a task as busy (1) or as no longer so (-1)."""
        for each in task.lineage():
            each.busy += change
            if each.busy != (change > 0):
                return
            wait = self.by_task.get(each)
            if wait and wait.state_while_busy and not self.slots.closed:
                each.transition(*((wait.state_while_busy, None) if each.busy else (State.SUSPENDED, Reason.CHILD)))
        if change < 0:
            self.idle.set()

    def _deliver(self, event: Event) -> None:
        by_id = self._listeners[event.type]
        for task in {*by_id.get("", ()), *by_id.get(_id_in(event.data), ())}:
            topics = self.by_task[task].topics
            if any(topic.type == event.type and holds_pairs(event.data, topic.pairs) for topic in topics):
                self.wake_if_met(task)

    def _wake(self, task: Task) -> None:
        if wait := self.by_task.get(task):
            if wait.reason is not Reason.BACKOFF:
                self.count(task, 1)
            del self.by_task[task]
            for topic in wait.topics:
                self._listeners[topic.type][_id_in(topic.pairs)].discard(task)
            if not wait.woken.done():
                wait.woken.set_result(None)


class TaskWaits:
    """How one task waits, and the slot and the time limits that it gives up meanwhile."""

    def __init__(self, waits: Waits, task: Task) -> None:
        self._waits, self._slots, self._task = waits, waits.slots, task

    async def until(
        self,
        reason: Reason,
        met: Callable[[], object],
        topics: Sequence[Topic] = (),
        deadline: float | None = None,
        **data: Json,
    ) -> bool:
        """Be suspended, holding no slot, until `met()` is true or the deadline passes. Returns whether it is met.

        `met` only reads. It is asked when an event fits a topic and when a child ends. If the run pauses meanwhile,
        this is cancelled, and the next owner runs the kind again. `data` goes into the event; an `error` there is
        also what the summary shows meanwhile.
        """
        if met():
            return True
        if deadline is not None and time.time() >= deadline:
            return False
        task = self._task
        status, had_slot = task.status, task in self._slots.holders
        if "error" in data:
            task.result.set_text(error=data["error"])
        task.transition(State.SUSPENDED, reason, **data)
        await self._waits.sleep(task, Wait(reason, met, topics, deadline))
        if had_slot:
            await self.hold_slot()
        if status in WORKING:
            task.transition(status)
        return bool(met())

    async def until_time(self, moment: float) -> None:
        await self.until(Reason.BACKOFF, lambda: False, deadline=moment)

    async def until_next_look(self, reason: Reason, moment: float) -> None:
        """For what no event tells of. The task remains suspended while it looks, and needs no slot for that.

        Only a process that stays looks twice. Any other might never be done, if the looks together take long.
        """
        self._task.transition(State.SUSPENDED, reason)
        deadline = moment if self._waits.stays else None
        await self._waits.sleep(self._task, Wait(reason, lambda: False, deadline=deadline, next_look=moment))

    async def for_children(self, met: Callable[[], object], topics: Sequence[Topic] = ()) -> None:
        """Wait while children work. The task gives up its slot, and is suspended only while they all wait too."""
        if not met():
            await self._waits.sleep(self._task, Wait(Reason.CHILD, met, topics, state_while_busy=self._task.status))

    async def hold_slot(self) -> None:
        await self._slots.hold(self._task)

    def release_slot_to_merge(self) -> None:
        self._slots.release_to_merge(self._task)

    def slot_released(self) -> AbstractAsyncContextManager[None]:
        """Hold no slot during the block, which waits for something brief, such as a lock."""
        return self._slots.released(self._task)

    def time_limit(self, seconds: float | None) -> AbstractAsyncContextManager[None]:
        """Past it the block raises `TaskError`. Time that the task spends waiting does not count."""
        return nullcontext() if seconds is None else self._task.clocks.limit(seconds)

    def clocks_stopped(self) -> AbstractContextManager[None]:
        return self._task.clocks.stopped()


async def _until_deadline(wait: Wait, deadline: float) -> None:
    """A backoff is a length of time, so it also ends by the monotonic clock, which cannot be set back."""
    latest = time.monotonic() + deadline - time.time() if wait.reason is Reason.BACKOFF else math.inf
    while not wait.woken.done() and (left := min(deadline - time.time(), latest - time.monotonic())) > 0:
        await asyncio.wait([wait.woken], timeout=min(left, LONGEST_SLEEP))


def _id_in(data: Json) -> str:
    found = data.get("id") if isinstance(data, dict) else None
    return "" if isinstance(found, dict) else as_text(found)
