"""Takes a run as far as it goes, and stores where it stopped."""

import time

from orxtra.core.concurrency import run_shielded, wait_at_most
from orxtra.core.data import Json
from orxtra.core.errors import Unavailable
from orxtra.core.states import Reason, RunState, State
from orxtra.engine.attempts import TaskRunner
from orxtra.engine.context import RunContext
from orxtra.engine.extensions import Services
from orxtra.engine.inbox import escalate
from orxtra.engine.lifecycle import cancel_unowned
from orxtra.engine.run import Run, Stop
from orxtra.engine.scheduler import Scheduler

TICK = 0.1
CHECKPOINT_EVERY = 1.0
HEARTBEAT_EVERY = 15.0

OVER_BUDGET = 4
# The first that a task waits for wins.
EXIT_CODES = {
    **dict.fromkeys([Reason.PROVIDER, Reason.FORGE], 6),
    Reason.BUDGET: OVER_BUDGET,
    **dict.fromkeys([Reason.INBOX, Reason.EVENT, Reason.PULL_REQUEST, Reason.LIMIT], 3),
}


async def drive_run(run: Run, services: Services, *, wait: bool | None) -> None:
    """Cancelling this interrupts the run. `wait` says whether to stay for people and events; None is events only."""
    context_of, monitor = RunContext(run, services).context_of, _Monitor(run, wait)
    run.waits.stays = bool(wait)
    run.run_task = lambda task: TaskRunner(context_of(task)).run()
    run.on_end = lambda task: services.recovery.on_end(context_of(task))
    try:
        async with Scheduler(run, None) as scheduler:
            try:
                scheduler.add([run.root.name])
                await monitor.until_over()
            except BaseException:
                run.stop(Stop.INTERRUPT)
                raise
    finally:
        await run_shielded(run.cleanup.aclose())
        _record(run, monitor.pause)
    if run.fault:
        raise run.fault


class _Monitor:
    """Checks for cancellation and new events ten times a second, and whenever the run has nothing to do."""

    def __init__(self, run: Run, wait: bool | None) -> None:
        self._run, self._wait = run, wait
        self._beat = self._counted = time.monotonic()
        self._counts = run.ended, run.size
        self.pause: dict[str, Json] = {}  # what a paused run stores of its waits

    async def until_over(self) -> None:
        run = self._run
        while True:
            self._poll()
            if run.stopping or (run.root.status.ended and not run.root.busy):
                return
            run.waits.idle.clear()
            await wait_at_most(TICK, run.waits.idle)

    def _poll(self) -> None:
        run, now = self._run, time.monotonic()
        if run.store.runs.cancelled_by(run.id):
            run.stop(Stop.CANCEL)
        run.waits.poll()
        if now - self._beat >= HEARTBEAT_EVERY:
            self._beat = now
            run.store_heartbeat()
        if now - self._counted >= CHECKPOINT_EVERY and self._counts != (run.ended, run.size):
            self._counted, self._counts = now, (run.ended, run.size)
            run.emit("run.checkpoint", {"ended": run.ended, "pending": run.size - run.ended})
        if not (run.root.busy or run.root.status.ended or run.stopping):
            self._consider_pausing()

    def _consider_pausing(self) -> None:
        waits = self._run.waits.by_task.values()
        reasons = [reason for reason in EXIT_CODES if any(wait.reason is reason for wait in waits)]
        assert reasons, "every task waits for another"
        stay = Reason.EVENT in reasons if self._wait is None else self._wait
        deadline = min((wait.deadline for wait in waits if wait.deadline), default=None)
        if (stay and Reason.PROVIDER not in reasons and reasons != [Reason.LIMIT]) or (
            deadline and deadline <= time.time()
        ):
            return
        self.pause = {
            "exit_code": EXIT_CODES[reasons[0]],
            "awaited": sorted({topic.type for wait in waits for topic in wait.topics}),
            "seen_event": self._run.waits.seen_event,
            "wake_at": min(filter(None, [deadline, *(wait.next_look for wait in waits)]), default=None),
        }
        self._run.stop(Stop.PAUSE)


def _record(run: Run, pause: dict[str, Json]) -> None:
    store, root = run.store, run.root
    if isinstance(run.fault, Unavailable):
        return  # memory may be ahead of the file, and a run with no owner reads as interrupted anyway
    spending = run.budgets.ledger.total(root)
    data: dict[str, Json] = {"cost_usd": spending.cost_usd}
    with store.transaction():
        canceller = store.runs.cancelled_by(run.id)
        if root.status in (State.COMPLETED, State.SKIPPED):
            store.inbox.withdraw_after_run(run.id)
            store.runs.move(run.id, RunState.COMPLETED, principal=run.principal, data=data, exit_code=0)
        elif root.status.failed:
            escalate(root)
            data["error"] = store.tasks.verdict(root.row.id)[0]
            store.runs.move(run.id, RunState.FAILED, principal=run.principal, data=data, exit_code=1)
        elif canceller or run.stopping is Stop.OVER_BUDGET:
            cancel_unowned(store, run.row, canceller or run.principal, exit_code=1 if canceller else OVER_BUDGET)
        elif run.stopping is Stop.PAUSE:
            data["exit_code"] = pause["exit_code"]
            store.runs.move(run.id, RunState.WAITING, principal=run.principal, data=data, **pause)
        else:
            store.runs.move(run.id, RunState.INTERRUPTED, principal=run.principal, data=data)
