"""How a task ends."""

import time

from orxtra.core.data import plain
from orxtra.core.states import State
from orxtra.engine.asking import withdraw_questions
from orxtra.engine.task import Task


class Barred(Exception):
    """A task's condition or pre-checks keep it out."""

    def __init__(self, state: State, error: str | None = None) -> None:
        super().__init__(error)
        self.state, self.error = state, error


def end(task: Task, state: State, error: str | None = None) -> None:
    """Store the ending. A skipped task takes its descendants with it, and any other cancels those that had begun."""
    now = time.time()
    spending = task.run.ledger.total(task)
    with task.transaction():
        for child in task.children.values():
            if not child.state.ended and (state is State.SKIPPED or child.state is not State.CREATED):
                end(child, State.SKIPPED if state is State.SKIPPED else State.CANCELLED)
        if state is not State.COMPLETED and task.state is not State.CREATED:
            withdraw_questions(task)
        task.keep(ended=now, tolerated=state.failed and task.spec.allow_failure)
        task.move(
            state,
            error=error and task.keep_error(error),
            duration_ms=round((now - task.row.started) * 1000) if task.row.started else None,
            tokens=plain(spending.tokens),
            cost_usd=spending.cost_usd,
        )
        task.run.services.recovery.on_end(task)
