"""One task, from wherever its stored phase says it is to its end."""

import time
from collections.abc import Sequence

from orxtra.core.data import as_text
from orxtra.core.errors import TaskError, WorkLost
from orxtra.core.states import Phase, Reason, State
from orxtra.engine.asking import withdraw_questions
from orxtra.engine.checks import ChecksFailed, pass_postchecks, pass_prechecks
from orxtra.engine.endings import Barred, end
from orxtra.engine.rounds import forget_checks
from orxtra.engine.safeguard import Safeguard
from orxtra.engine.task import Task
from orxtra.engine.timeouts import to_the_end
from orxtra.engine.work import do_work


async def carry_out(task: Task) -> None:
    safeguards: list[Safeguard] = []
    state, error = State.COMPLETED, None
    try:
        if task.phase is Phase.ENTRY:
            await _enter(task)
        safeguards = task.run.services.safeguards(task)
        await _attempt_until_accepted(task, safeguards)
    except Barred as barred:
        state, error = barred.state, barred.error
    except TaskError as failure:
        state, error = State.ESCALATED, str(failure)
        task.keep(final=failure.final)
    finally:
        if safeguards:
            await to_the_end(_leave(safeguards))
    end(task, state, error)
    if state is State.COMPLETED:
        for safeguard in safeguards:
            await safeguard.discard()


def begin_attempt(task: Task) -> None:
    row, now = task.row, time.time()
    with task.transaction():
        if row.attempt_started is not None:
            task.save()
            task.run.store.tasks.archive_attempt(row.id)
            task.scratch.clear()
            task.scratch["follows_failure"] = True
            task.inputs = None
            forget_checks(task)
            task.kind.begin_again(task)
        task.keep(phase=Phase.WORK, attempts=row.attempts + 1, attempt_started=now, started=row.started or now)
        task.move(State.ACTIVE)


async def _enter(task: Task) -> None:
    when = task.spec.when
    if when and (as_text(when.value.value(task.lookup)).removeprefix("\ufeff") in when.among) == when.negated:
        raise Barred(State.SKIPPED)
    if task.spec.prechecks and not task.kind.runs_own_prechecks(task.spec.action):
        await task.run.budgets.admit(task)
        await pass_prechecks(task)
    task.keep(phase=Phase.READY)


async def _attempt_until_accepted(task: Task, safeguards: Sequence[Safeguard]) -> None:
    while True:
        resumed = task.phase is not Phase.READY
        if not resumed:
            await _wait_for_turn(task)
            begin_attempt(task)
        elif task.state is not State.POSTCHECKING:
            task.keep(error=None)
            task.move(State.ACTIVE)
        task.run.began.append(task)
        try:
            await _attempt(task, safeguards, resumed=resumed)
            return
        except WorkLost as lost:  # what the attempt had done is gone, so another begins, and uses no retry
            with task.transaction():
                task.emit("task.interrupted", attempt=task.attempt, cause=task.keep_error(str(lost)))
                task.keep(phase=Phase.READY)
                task.move(State.SUSPENDED, Reason.BACKOFF)
        except TaskError as failure:
            for safeguard in safeguards:
                await safeguard.review()
            if not _will_retry(task, failure):
                raise


async def _attempt(task: Task, safeguards: Sequence[Safeguard], *, resumed: bool) -> None:
    """Do the work once, and let the post-checks decide. Each phase is stored before the next takes any time."""
    for safeguard in safeguards:
        await safeguard.prepare()
    if task.phase is Phase.WORK:
        await do_work(task, resumed=resumed)
        task.keep(phase=Phase.CHECK)
    if task.phase is Phase.CHECK:
        for safeguard in safeguards:
            task.save()
            await safeguard.inspect()
        await pass_postchecks(task)
        task.keep(phase=Phase.LAND)
    for safeguard in safeguards:
        task.save()
        await safeguard.land()


async def _wait_for_turn(task: Task) -> None:
    run = task.run
    if task.row.attempt_started is not None:
        await task.wait(Reason.BACKOFF, lambda: False, deadline=task.scratch.get("retry_at", 0))
    await run.services.recovery.before_attempt(task)
    if not task.kind.only_waits:
        await run.slots.hold(task)
    await run.budgets.admit(task)


def _will_retry(task: Task, failure: TaskError) -> bool:
    """Store the failure if another attempt follows. If none does, keep the phase at which a resume should go on."""
    rejected = isinstance(failure, ChecksFailed)
    with task.transaction():
        if not task.run.services.recovery.allows_retry(task, failure):
            may_be_mended = task.phase is Phase.CHECK and rejected
            if not (may_be_mended or (task.phase is Phase.WORK and task.kind.container)):
                task.keep(phase=Phase.READY)
            return False
        withdraw_questions(task)
        task.keep(phase=Phase.READY, failures=task.row.failures + 1)
        error = task.keep_error(str(failure))
        retry_at = task.scratch["retry_at"] = time.time() + task.run.services.recovery.backoff(task, rejected=rejected)
        if task.state is State.POSTCHECKING:
            task.move(State.POSTCHECK_FAILED, error=error)
        else:
            task.move(State.SUSPENDED, Reason.BACKOFF, error=error, seconds=round(retry_at - time.time(), 2))
    return True


async def _leave(safeguards: Sequence[Safeguard]) -> None:
    for safeguard in reversed(safeguards):
        await safeguard.leave()
