"""A run in the memory of its owner, the process that holds its lock."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from pathlib import Path
from typing import Any

from orxtra.engine.budgets import Budgets
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import RunRecords, Task
from orxtra.engine.timeouts import SecondInterrupt
from orxtra.engine.tree import load_tree
from orxtra.engine.waiting import Slots, Waits
from orxtra.execution.executor import Executor
from orxtra.files.secrets import WorkspaceSecrets
from orxtra.spec.plan import Plan
from orxtra.store.runs import RunRow
from orxtra.store.store import Store

DEFAULT_JOBS = 5


@dataclass(frozen=True)
class RunSettings:
    """What a run was started with that a resume must know too."""

    limit: int | None = None  # on the items of each `for_each`
    use_cache: bool = True
    by_a_job: bool = False  # no person has asked for this resume


SETTINGS = StateKey("run.settings", RunSettings, Lifetime.TASK)  # the root's, and absent for the defaults


class Stop(Enum):
    """Why the owner leaves a run whose root has not ended."""

    PAUSE = auto()
    INTERRUPT = auto()
    CANCEL = auto()
    OVER_BUDGET = auto()

    @property
    def cancels(self) -> bool:
        return self in (Stop.CANCEL, Stop.OVER_BUDGET)


class Run(RunRecords):
    # `runner.drive_run` sets these. They come from the modules above this one, which the scheduler cannot import.
    run_task: Callable[[Task], Coroutine[Any, Any, None]]
    on_end: Callable[[Task], None]

    def __init__(
        self,
        row: RunRow,
        plan: Plan,
        *,
        store: Store,
        workspace: Path,
        executor: Executor,
        secrets: WorkspaceSecrets,
        jobs: int | None,
        period_caps: Mapping[str, Decimal],
    ) -> None:
        super().__init__(row, plan, store, workspace, secrets)
        self.executor = executor
        self.root = load_tree(self)

        self.slots = Slots(jobs or plan.root.max_concurrency or DEFAULT_JOBS)
        self.waits = Waits(self, self.slots)
        self.budgets = Budgets(self.root, self.waits, period_caps, lambda: self.stop(Stop.OVER_BUDGET))

        self.settings = self.root.state.get(SETTINGS, RunSettings())
        self.running: set[Task] = set()
        self.began: list[Task] = []  # each time that a task has begun or taken up an attempt, in order
        self._unshared: dict[Callable[[], None], bool] = {}  # the writes that wait, and whether each is durable
        self.stopping: Stop | None = None
        self.fault: BaseException | None = None
        self.second_interrupt = SecondInterrupt()

    def use(self, settings: RunSettings) -> None:
        if settings != self.root.state.get(SETTINGS, RunSettings()):
            self.root.state[SETTINGS] = settings
        self.settings = settings

    async def share_commit(self, write: Callable[[], None], *, durable: bool = False) -> None:
        """Store it in one commit with the others that are asked for in this turn of the loop, even if cancelled."""
        writes = self._unshared
        writes[write] = durable
        try:
            await asyncio.sleep(0)
        finally:
            if writes is self._unshared:  # the first to go on stores them all
                self._unshared = {}
                self._commit(writes)

    def _commit(self, writes: dict[Callable[[], None], bool]) -> None:
        try:
            with self.store.transaction(durable=any(writes.values())):
                for write in writes:
                    write()
        except Exception as fault:
            self.abort(fault)  # at once, so that no other task goes on as if its write were stored
            raise

    def store_heartbeat(self) -> None:
        self.store.runs.update(self.id, heartbeat=time.time())

    def stop(self, why: Stop) -> None:
        """Stop every task at once, so that nothing more starts."""
        if self.stopping is None:
            self.stopping = why
            self.slots.close()
            for task in self.running:
                task.stop()
            self.waits.idle.set()

    def abort(self, fault: BaseException) -> None:
        """Something other than a task has gone wrong, such as the state file."""
        self.fault = self.fault or fault
        self.stop(Stop.INTERRUPT)
