"""The changes in a task's life: beginning an attempt, moving on, ending and starting afresh.

This is the only module that writes a task's phase.
"""

import time
from collections.abc import Iterable

from orxtra.core.data import Json, plain
from orxtra.core.events import describe_principal
from orxtra.core.money import NOTHING_SPENT, Spending
from orxtra.core.states import Origin, Phase, RunState, State
from orxtra.engine.run import Run
from orxtra.engine.state import Lifetime
from orxtra.engine.task import FOLLOWS_FAILURE, REVISION, Result, Task, event_data
from orxtra.engine.tree import remove_child
from orxtra.store.runs import RunRow
from orxtra.store.secrets import output_subject
from orxtra.store.store import Store
from orxtra.store.tasks import TaskRow


def advance(task: Task, phase: Phase) -> None:
    """Stage the phase at which a resume would go on."""
    task.stage(phase=phase)


class AttemptResult(Result):
    """A task's result as its kind sees it, which may also end the work."""

    def finish_work(self) -> None:
        """Store that the work is done, in the open transaction, so that a resume does not do it again."""
        self._task.save(phase=Phase.CHECK)

    def go_back_to(self, number: int, why: str) -> None:
        """Store the output and checks of an earlier attempt as this one's. The log says so, and why."""
        task, earlier = self._task, self.earlier_attempts(number)[0]
        note = f"The output and checks are those of attempt {number}, since {why}"
        self.set_text(error=None, log="\n\n".join(filter(None, [self.last_attempt().log, note])))
        self.set_output(task.unmasked(earlier.output, output_subject(task.row.id, number)))
        task.save(checks=list(map(plain, earlier.checks)) or None)


def begin_attempt(task: Task) -> None:
    row, now = task.row, time.time()
    with task.transaction():
        if row.attempt_started is not None:
            task.save()
            task.run.store.tasks.archive_attempt(row.id)
            task.state.clear(Lifetime.ATTEMPT)
            task.state[FOLLOWS_FAILURE] = True
            task.inputs = None
            forget_checks(task)
            if task.spec.action.resets_children:
                _reset_children(task)
        task.stage(phase=Phase.WORK, attempts=row.attempts + 1, attempt_started=now, started=row.started or now)
        task.transition(State.ACTIVE)


def end(run: Run, task: Task, status: State, error: str | None = None) -> None:
    """Store the ending. A skipped or cached task skips its descendants, and any other cancels those that had begun."""
    now, spending = time.time(), run.budgets.ledger.total(task)
    skipping = status is State.SKIPPED or (status is State.COMPLETED and task.row.attempt_started is None)
    with task.transaction():
        for child in task.children.values():
            if not child.status.ended and (skipping or child.status is not State.CREATED):
                end(run, child, State.SKIPPED if skipping else State.CANCELLED)
        if status is not State.COMPLETED and task.status is not State.CREATED:
            withdraw_questions(task)
        task.stage(ended=now, tolerated=status.failed and task.spec.allow_failure)
        task.transition(status, **_ending_data(task.row, error and task.stage_error(error), spending, now))
        run.on_end(task)


def reopen(task: Task, phase: Phase) -> None:
    """Let a task go on from this phase, with fresh retries."""
    if phase is not Phase.READY:
        task.stage(error=None, ended=None)
    elif not task.spec.action.container:
        task.stage(started=None)  # the night between a failure and its resume is no part of how long the task takes
    # Checking a failed task's output again is no attempt, so failing that takes none of the fresh retries.
    checks_again = phase is Phase.CHECK and task.status.failed and not task.spec.action.container
    task.stage(phase=phase, failures=-checks_again, tolerated=False, final=False)
    task.force(State.CREATED)


def request_revision(task: Task, note: str, principal: str) -> None:
    """Have the note given to its further attempts, as a failed check's message would be. The caller begins the next."""
    with task.transaction():
        task.state[REVISION] = task.run.secrets.mask(f"{describe_principal(principal)} asks for a revision: {note}")
        task.emit("task.revised", attempt=task.row.attempts, note=note, by=principal)


def reset(task: Task) -> None:
    """Start it afresh. Its result and stored state go; its spending, history and attempt numbers stay."""
    if (task.status, task.phase) == (State.CREATED, Phase.ENTRY):
        return
    with task.transaction():
        _reset_children(task)
        withdraw_questions(task)
        task.save()
        task.run.store.tasks.archive_attempt(task.row.id)
        for lifetime in Lifetime:
            task.state.clear(lifetime)
        task.inputs = task.copy_folder = None
        task.stage(phase=Phase.ENTRY, failures=0, tolerated=False, started=None, attempt_started=None)
        task.force(State.CREATED)


def _reset_children(task: Task) -> None:
    """Those that the plan names start afresh, and those that were added while it ran are retired."""
    retire(task, [child for child in task.children.values() if child.row.origin is not Origin.PLAN])
    for child in task.children.values():
        reset(child)


def forget_checks(task: Task) -> None:
    task.state.clear(Lifetime.CHECKS)
    retire(task, [child for child in task.children.values() if child.row.origin is Origin.CHECK])


def retire(parent: Task, children: Iterable[Task]) -> None:
    """Take children out of the tree, and keep them as history."""
    with parent.transaction():
        leaving = list(children)
        for child in leaving:
            reset(child)
            remove_child(child)
        if leaving:
            parent.emit("task.children_retired", count=len(leaving))


def withdraw_questions(task: Task) -> None:
    task.run.store.inbox.withdraw_after_attempt(task.run.id, task.path)


def cancel_unowned(store: Store, run: RunRow, principal: str, *, exit_code: int = 1) -> None:
    """Store that a run is cancelled. Nothing of it may be running. Tasks that had not begun stay `created`.

    It needs no plan, so a run whose files no longer load can be cancelled too.
    """
    with store.transaction():
        now, spent = time.time(), store.spend.by_task(run.id)
        for task in list(store.tasks.current(run.id)):
            if not task.state.ended and task.state is not State.CREATED:
                store.tasks.update(task.id, {"state": State.CANCELLED, "reason": None, "ended": now})
                if task.path:
                    data = event_data(task, None) | _ending_data(task, None, spent.get(task.id, NOTHING_SPENT), now)
                    store.events.emit(
                        "task.cancelled", data, principal=principal, run_id=run.id, task=task.path, depth=run.depth
                    )
        store.inbox.withdraw_after_run(run.id)
        store.runs.move(run.id, RunState.CANCELLED, principal=principal, exit_code=exit_code, cancelled_by=None)


def _ending_data(row: TaskRow, error: str | None, spending: Spending, now: float) -> dict[str, Json]:
    return {
        "error": error,
        "duration_ms": round((now - row.started) * 1000) if row.started else None,
        "tokens": plain(spending.tokens),
        "cost_usd": spending.cost_usd,
    }
