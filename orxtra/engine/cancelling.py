"""Storing that a run is cancelled. It needs no plan, so a run whose files no longer load can be cancelled too."""

import time

from orxtra.core.money import NOTHING_SPENT
from orxtra.core.states import RunState, State
from orxtra.engine.escalation import withdraw_leftovers
from orxtra.engine.facts import ending_facts, task_facts
from orxtra.store.runs import RunRow
from orxtra.store.store import Store


def cancel_unowned(store: Store, run: RunRow, principal: str, *, exit_code: int = 1) -> None:
    """Nothing of the run may be running. Tasks that had not begun stay `created`."""
    with store.transaction():
        now, spent = time.time(), store.spend.by_task(run.id)
        for task in list(store.tasks.current(run.id)):
            if not task.state.ended and task.state is not State.CREATED:
                store.tasks.update(task.id, {"state": State.CANCELLED, "reason": None, "ended": now})
                if task.path:
                    data = task_facts(task, None) | ending_facts(task, None, spent.get(task.id, NOTHING_SPENT), now)
                    store.events.emit(
                        "task.cancelled", data, principal=principal, run_id=run.id, task=task.path, depth=run.depth
                    )
        withdraw_leftovers(store, run.id)
        store.runs.move(run.id, RunState.CANCELLED, principal=principal, exit_code=exit_code, cancelled_by=None)
