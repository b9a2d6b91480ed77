"""Runs one task from its stored phase to its end: entry, then attempts of setup, work, checks and landing."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from orxtra.core.concurrency import run_shielded
from orxtra.core.data import as_text
from orxtra.core.errors import TaskError, WorkKept, WorkLost
from orxtra.core.files import Actor
from orxtra.core.inbox import FAIL, ItemKind
from orxtra.core.limits import MAX_LOSSES
from orxtra.core.states import Phase, Reason, State
from orxtra.engine import lifecycle
from orxtra.engine.checks import ChecksFailed, WorkDropped, pass_postchecks, pass_prechecks, postchecks_of
from orxtra.engine.context import AttemptContext, internals
from orxtra.engine.extensions import (
    HALF_DONE,
    UNWATCHED,
    Concluded,
    Files,
    NothingToResume,
    Publisher,
    RevisionGivenUp,
    services_of,
)
from orxtra.engine.inbox import ASKED, INTERRUPTION
from orxtra.engine.placeholders import keep_diff
from orxtra.engine.state import Lifetime, StateKey
from orxtra.execution.capture import Transcript

RERUN, DONE = "rerun", "done"

# Seconds for each teardown command: the group's `timeout` if it has one.
TEARDOWN_TIMEOUT = 300.0
SHORTEST_TEARDOWN_TIMEOUT = 5.0


@dataclass(frozen=True)
class NextAttempt:
    at: float
    seconds: float = float("inf")  # the longest wait, should the clock be set back


NEXT_ATTEMPT = StateKey("attempt.retry", NextAttempt, Lifetime.ATTEMPT)
WORK_STARTED = StateKey("work.started", float, Lifetime.ATTEMPT)


class TaskRunner:
    def __init__(self, context: AttemptContext) -> None:
        self._context, self._services = context, services_of(context)
        self._run, self._task = internals(context)
        self._files, self._setup, self._publisher = UNWATCHED, Setup(context), Publisher()

    async def run(self) -> None:
        task, status, error = self._task, State.COMPLETED, None
        try:
            if task.phase is not Phase.ENTRY or await self._enter():
                await self._work_and_publish()
        except Concluded as early:
            status, error = early.status, early.error
        except WorkDropped:
            status = State.SKIPPED
            task.result.set_output(None)
        except TaskError as failure:
            status, error = State.ESCALATED, str(failure)
            task.stage(final=failure.final)
        finally:
            if self._files is not UNWATCHED or self._setup.has_begun:
                await run_shielded(self._leave())
        if task.name in self._run.plan.named_diffs:
            await run_shielded(keep_diff(task))
        await self._store(lambda: lifecycle.end(self._run, task, status, error))
        if not status.failed:
            await self._discard(self._files)

    async def _work_and_publish(self) -> None:
        """A task that pushes gives up its folder once its work has landed, and gets a new one for each revision."""
        task, context = self._task, self._context
        self._publisher = self._services.publisher(context)
        while True:
            if task.phase is not Phase.PUBLISH:
                self._files = self._services.files(context, self._services.agents(context))
                with suppress(RevisionGivenUp):
                    await self._attempt_until_accepted()
                if not task.spec.pushes:
                    return
                await run_shielded(self._leave())
                files, self._files, self._setup = self._files, UNWATCHED, Setup(context)
                lifecycle.advance(task, Phase.PUBLISH)
                task.save()
                await self._discard(files)
            elif task.row.reason is not Reason.PULL_REQUEST:
                await self._discard(self._services.files(context, ()))  # a kill may have come just before that
                task.stage(error=None)
                task.transition(State.POSTCHECKING if task.status is State.POSTCHECKING else State.ACTIVE)
            await self._publisher.publish()
            if task.phase is Phase.PUBLISH:
                return

    async def _discard(self, files: Files) -> None:
        for check in postchecks_of(self._context):
            check.forget_baseline(self._context)
        await files.discard()

    async def _enter(self) -> bool:
        """Returns whether there is work to do."""
        task, when = self._task, self._task.spec.when
        if when:
            value = as_text(when.value.value(self._context.values.lookup)).removeprefix("\ufeff")
            if (value in when.among) == when.negated:
                raise Concluded(State.SKIPPED)
        if (task.spec.sources or task.spec.generates) and await self._services.reuse(self._context):
            lifecycle.advance(task, Phase.LAND)  # its result is known, so it ends without an attempt
            return False
        if task.spec.prechecks and not task.spec.action.runs_own_prechecks:
            await self._run.budgets.admit(task)
            await pass_prechecks(self._context)
        lifecycle.advance(task, Phase.READY)
        return True

    async def _attempt_until_accepted(self) -> None:
        task = self._task
        while True:
            resumed = task.phase is not Phase.READY
            await self._publisher.before_attempt()
            if not resumed:
                await self._wait_for_turn()
                await self._begin()
            elif task.status is not State.POSTCHECKING:
                task.stage(error=None)
                task.transition(State.ACTIVE)
            self._run.began.append(task)
            try:
                await self._attempt(resumed=resumed)
                return
            except WorkLost as lost:  # what the attempt had done is gone, so another begins, and uses no retry
                with task.transaction():
                    task.emit("task.interrupted", attempt=task.row.attempt_number, cause=task.stage_error(str(lost)))
                    lifecycle.advance(task, Phase.READY)
                    task.transition(State.SUSPENDED, Reason.BACKOFF)
            except TaskError as failure:
                await self._files.fail()
                if not self._will_retry(failure):
                    await self._publisher.report_failure(failure)
                    raise

    async def _begin(self) -> None:
        task, runner = self._task, self._task.runner

        def begin() -> None:
            if task.runner is runner:  # or it was stopped while it waited for the commit
                lifecycle.begin_attempt(task)

        await self._store(begin)

    async def _store(self, write: Callable[[], None]) -> None:
        """Commits are much of what a quick task costs, so tasks that begin or end together share one."""
        if self._files is UNWATCHED and len(self._run.slots.holders) > 1:
            await self._run.share_commit(write)
        else:
            write()

    async def _wait_for_turn(self) -> None:
        task = self._task
        if task.row.attempt_started is not None:
            retry = task.state.get(NEXT_ATTEMPT, NextAttempt(0))
            await self._context.waits.until_time(min(retry.at, time.time() + retry.seconds))
        await self._services.recovery.before_attempt(self._context)
        if not task.spec.action.only_waits:
            await self._run.slots.hold(task)
        await self._run.budgets.admit(task)

    async def _attempt(self, *, resumed: bool) -> None:
        """The whole sequence of an attempt. A resume goes through it too, and skips what the stored phase has passed.

        `files.step` notices what each step changes, whatever ran in it, and holds that to the task's policy.
        """
        task, context, files = self._task, self._context, self._files
        task.repeats_work = resumed
        await files.open()

        if self._setup.is_due:
            async with files.step(Actor.SETUP):
                await self._setup.run()

        for check in postchecks_of(context):
            await check.take_baseline(context)

        async with files.step(Actor.WORK):
            if task.phase is Phase.WORK:
                await self._publisher.before_work()
                await self._work("its runner stopped" if resumed and not task.spec.action.resumable else None)
                self._advance(Phase.CHECK)

        if task.phase is Phase.CHECK:
            await pass_postchecks(context, files)  # each check is a step, and so is each fix
            self._advance(Phase.LAND)

        await self._publisher.before_landing()
        await files.land()

    async def _leave(self) -> None:
        await self._setup.tear_down()
        await self._files.close()

    def _advance(self, phase: Phase) -> None:
        """A phase is stored before the next takes any time. Where no files are looked at, that is with the next."""
        lifecycle.advance(self._task, phase)
        if self._files is not UNWATCHED or self._setup.has_begun:
            self._task.save()

    async def _work(self, cut_off: str | None) -> None:
        """`cut_off` is the reason why an earlier start of this same work gave no result."""
        for _ in range(MAX_LOSSES):
            if cut_off and not await self._should_run_again(cut_off):
                return
            try:
                await self._run_kind()
                return
            except WorkLost as lost:
                cut_off, self._task.repeats_work = str(lost), True
        raise TaskError(f"the work was lost {MAX_LOSSES} times in a row: {cut_off}")

    async def _run_kind(self) -> None:
        task, kind, spec = self._task, self._task.spec.action, self._task.spec
        if kind.only_waits:
            self._run.slots.release(task)
        if spec.on_interrupt == "ask" and not kind.resumable:
            # The stored phase says that the work has begun. This commit puts it on the disk, with all before it.
            with task.transaction(durable=True):
                task.state[WORK_STARTED] = time.time()
        async with self._context.waits.time_limit(None if kind.only_waits or kind.has_tries else spec.timeout):
            output = await self._services.work(self._context)
        if output is not None:
            task.result.set_output(output)

    async def _should_run_again(self, cause: str) -> bool:
        task = self._task
        if ASKED.of(INTERRUPTION) not in task.state:
            task.emit("task.interrupted", attempt=task.row.attempt_number, cause=cause)
        if (half_done := task.state.get(HALF_DONE)) or task.spec.on_interrupt == "ask":
            question = f"{task.path} was cut off ({cause}), and may have done all or part of its work"
            question += f": {half_done}. What now?" if half_done else ". What now?"
            item = await self._context.inbox.ask(INTERRUPTION, ItemKind.INTERRUPTED, question, [RERUN, DONE, FAIL])
            if item.answer == DONE:
                return False
            if item.answer != RERUN:
                raise TaskError("it was interrupted, and a person chose to fail it", final=True)
            task.state.discard(ASKED.of(INTERRUPTION))
        await self._run.budgets.admit(task)
        return True

    def _will_retry(self, failure: TaskError) -> bool:
        """Store the failure if another attempt follows. If none does, keep the phase at which a resume goes on."""
        task, recovery = self._task, self._services.recovery
        revision = isinstance(failure, ChecksFailed) and failure.is_revision
        is_used_up = task.spec.action.has_tries and task.phase is Phase.WORK  # the tries have had the retries
        with task.transaction():
            if is_used_up or not (revision or recovery.allows_retry(self._context, failure)):
                if not self._can_go_on_after(failure):
                    lifecycle.advance(task, Phase.READY)
                return False
            lifecycle.withdraw_questions(task)
            lifecycle.advance(task, Phase.READY)
            task.stage(failures=task.row.failures + (not revision))
            error = task.stage_error(str(failure))
            seconds = 0 if revision else recovery.backoff(self._context, rejected=isinstance(failure, ChecksFailed))
            task.state[NEXT_ATTEMPT] = NextAttempt(time.time() + seconds, seconds)
            if task.status is State.POSTCHECKING:
                task.transition(State.POSTCHECK_FAILED, error=error)
            else:
                task.transition(State.SUSPENDED, Reason.BACKOFF, error=error, seconds=round(seconds, 2))
        return True

    def _can_go_on_after(self, failure: TaskError) -> bool:
        """Whether a resume can use the work of the failed attempt, once a person has mended the cause."""
        if self._task.phase is Phase.WORK:
            return self._task.spec.action.container and not isinstance(failure, NothingToResume)
        return isinstance(failure, ChecksFailed | WorkKept)


class Setup:
    """A group's `setup` and `teardown`, run each time a process enters and leaves it."""

    def __init__(self, task: AttemptContext) -> None:
        self._task = task
        self._background: AsyncExitStack | None = None  # what the commands have left running

    @property
    def has_begun(self) -> bool:
        return self._background is not None

    @property
    def is_due(self) -> bool:
        return bool(self._task.spec.setup or self._task.spec.teardown) and not self.has_begun

    async def run(self) -> None:
        task, processes = self._task, self._task.processes
        self._background = background = AsyncExitStack()
        for line in task.spec.setup:
            transcript = Transcript(merged=True)
            lingering = task.run.executor.lingering(processes.environment(), processes.command(line), transcript)
            try:
                if code := await background.enter_async_context(lingering):
                    raise TaskError(f"setup `{line.written}` failed: {processes.why_it_failed(code, transcript)}")
            except TaskError:
                task.result.set_text(log=transcript.stderr.text())
                await self.tear_down()  # so that a retry sets up from nothing
                raise

    async def tear_down(self) -> None:
        """A teardown that fails is worth a warning, but it undoes no work that has passed its checks."""
        task, processes, background, self._background = self._task, self._task.processes, self._background, None
        if background is None:
            return
        limit = max(task.spec.timeout or TEARDOWN_TIMEOUT, SHORTEST_TEARDOWN_TIMEOUT)
        async with background:
            for line in task.spec.teardown:
                transcript = Transcript(merged=True)
                try:
                    async with task.run.second_interrupt.cancels(), task.waits.time_limit(limit):
                        code = await processes.run(processes.command(line), transcript)
                    if code:
                        raise TaskError(processes.why_it_failed(code, transcript))
                except (TaskError, WorkLost) as error:
                    task.warn(f"teardown `{line.written}` failed: {error}")
