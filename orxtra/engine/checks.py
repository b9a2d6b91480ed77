"""Running a task's checks: the order, the fixes, and what is stored across a pause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, cast

from orxtra.core.data import plain, shorten
from orxtra.core.errors import TaskError, WorkLost
from orxtra.core.files import Actor
from orxtra.core.limits import MAX_LOSSES
from orxtra.core.states import Phase, State
from orxtra.core.summary import CheckSummary
from orxtra.engine.context import AttemptContext, internals
from orxtra.engine.extensions import UNWATCHED, CheckKind, CheckOutcome, CheckRun, Concluded, Files, services_of
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.task_spec import Check

MAX_MESSAGE_CHARACTERS = 20_000
MAX_EVENT_CHARACTERS = 2000

Outcomes = list[tuple[str, CheckOutcome]]  # each with its check's name

OUTCOMES = StateKey("checks.outcomes", Outcomes, Lifetime.CHECKS)  # one for each stage
DISPUTED = StateKey("checks.disputed", bool, Lifetime.CHECKS)  # so a person has seen the work


class ChecksFailed(TaskError):
    """The work was done, and a post-check rejected it."""

    def __init__(self, failed: Outcomes) -> None:
        wanted = {outcome.then for _, outcome in failed}
        super().__init__(_verdict("post-check", failed), final="stop" in wanted)
        self.is_revision = wanted == {"revise"}


class WorkDropped(Exception):
    """A person has discarded the work under review. That is no failure: the task is skipped."""


async def pass_prechecks(task: AttemptContext) -> None:
    """Return if the task may be entered, or raise `Concluded`."""
    if not task.spec.prechecks:
        return
    _set_status(task, State.PRECHECKING)
    outcomes = await _Checking(task, "pre", task.spec.prechecks).run()
    if failed := _failed(outcomes):
        _stage_results(task, outcomes)
        if task.spec.on_precheck_fail == "skip" and not any(outcome.broken for _, outcome in failed):
            raise Concluded(State.SKIPPED)
        raise Concluded(State.PRECHECK_FAILED, _verdict("pre-check", failed))
    if task.row.phase is Phase.WORK:
        _set_status(task, State.ACTIVE)


async def pass_postchecks(task: AttemptContext, files: Files) -> None:
    """Return if the attempt is accepted, or raise `ChecksFailed`."""
    checks = postchecks_of(task)
    if not checks:
        return
    _log_earlier_failures(task)
    _set_status(task, State.POSTCHECKING)
    outcomes = await _Checking(task, "post", checks, files).run()
    _stage_results(task, outcomes)
    if any(outcome.then == "drop" for _, outcome in outcomes):
        raise WorkDropped
    if failed := _failed(outcomes):
        raise ChecksFailed(failed)


def adopt_checks(task: AttemptContext, other: AttemptContext) -> None:
    """The task's work is exactly what has passed the other's post-checks, so only those that it lacks are to run."""
    results = {each.name: CheckOutcome(True, each.message, each.details) for each in other.result.verdict()[1]}
    checks = sorted(postchecks_of(task), key=lambda check: not check.mechanical)
    names = list(takewhile(results.__contains__, (task.run.secrets.mask(check.name) for check in checks)))
    if names and not any(check.mechanical for check in checks[len(names) :]):
        task.state[OUTCOMES.of("post")] = [(name, results[name]) for name in names]
        if DISPUTED in other.state:
            task.state[DISPUTED] = True
        for check in checks:
            check.adopt(task, other)


def postchecks_of(task: AttemptContext) -> Sequence[CheckKind]:
    return cast(Sequence[CheckKind], services_of(task).postchecks(task))


def rechecks_of(task: AttemptContext) -> list[CheckKind]:
    """The post-checks that run again on a merged tree: those that read files, cost nothing and never wait."""
    return [each for each in postchecks_of(task) if each.mechanical and each.reads_files]


async def pass_rechecks(
    task: AttemptContext, checks: Sequence[Check], files: Files, *, alone: bool, edited: bool = False
) -> None:
    """Run some of `rechecks_of` on a merged tree, or on work that a reviewer has `edited`. Raises `ChecksFailed`.

    Unless the task's change is `alone` in the merge, a failure may be another's: it is not recorded, and no fix runs.
    Nor does one run after a review, since what lands must be what was shown.
    """
    _set_status(task, State.POSTCHECKING)
    may_fix = alone and DISPUTED not in task.state and not any(check.reviews for check in task.spec.postchecks)
    checking = _Checking(task, "post", checks, files, alone, may_fix, is_recheck=True, is_edited=edited)
    outcomes = await checking.run_mechanical()
    if failed := _failed(outcomes):
        if alone:
            _stage_results(task, outcomes)
        raise ChecksFailed(failed)


def amend_result(task: AttemptContext, name: str, amended: Callable[[CheckSummary], CheckSummary]) -> None:
    """For a recheck, whose own result is not kept, to add to that of the check of the work."""
    checks = [amended(each) if each.name == name else each for each in task.result.verdict()[1]]
    internals(task)[1].stage(checks=task.run.secrets.mask_data(list(map(plain, checks))) or None)


def _log_earlier_failures(task: AttemptContext) -> None:
    """A resume checks a failed attempt again, and the new results replace the old. Keep the failures in its log."""
    if failed := [check for check in task.result.verdict()[1] if not check.passed]:
        notes = [f"Before the resume, the post-check `{check.name}` failed:\n{check.message}" for check in failed]
        task.result.save()
        task.result.set_text(log="\n\n".join(filter(None, [task.result.last_attempt().log, *notes])))
        _stage_results(task, [])


@dataclass(frozen=True)
class _Checking:
    task: AttemptContext
    stage: Literal["pre", "post"]
    checks: Sequence[Check]
    files: Files = UNWATCHED
    alone: bool = True  # the files hold no unchecked change of another task's
    may_fix: bool = True
    is_recheck: bool = False
    is_edited: bool = False

    async def run(self) -> Outcomes:
        """The checks that cost money or may wait come last, and only if the others pass. No result is got twice."""
        task, key = self.task, OUTCOMES.of(self.stage)
        mechanical, costly = self._of_sort(mechanical=True), self._of_sort(mechanical=False)
        outcomes = task.state.get(key) or (await self.run_mechanical() if mechanical else [])
        failed = [index for index, (_, outcome) in enumerate(outcomes) if not outcome.passed]
        for index in failed if all(outcomes[index][1].then == "ask" for index in failed) else ():
            task.state[DISPUTED] = True
            self._store(outcomes)
            outcomes[index] = await self._run_one(mechanical[index], outcomes, disputed=index)
            if not outcomes[index][1].passed:
                break
        if not _failed(outcomes[: len(mechanical)]):
            for check in costly[len(outcomes) - len(mechanical) :]:
                self._store(outcomes)
                if check.asks_person and _failed(outcomes):
                    break  # a person is not asked about work that has already failed
                outcomes.append(await self._run_one(check, outcomes))
        return outcomes

    async def run_mechanical(self) -> Outcomes:
        await self.files.take_back()
        checks = self._of_sort(mechanical=True)
        outcomes: Outcomes = []
        for check in checks:
            outcomes.append(await self._run_one(check, outcomes))
        last_fix = max((index for index, (_, outcome) in enumerate(outcomes) if outcome.fixed), default=0)
        for index in range(last_fix):
            if outcomes[index][1].passed:
                outcomes[index] = await self._run_one(checks[index], outcomes[:index], may_fix=False)
        return outcomes

    def _store(self, outcomes: Outcomes) -> None:
        with self.task.state.transaction():
            self.task.result.save()  # `output_schema` has staged the output as data, and will not run again
            self.task.state[OUTCOMES.of(self.stage)] = outcomes

    def _of_sort(self, *, mechanical: bool) -> list[Check]:
        return [each for each in self.checks if each.mechanical == mechanical]

    async def _run_one(
        self, check: Check, earlier: Outcomes, *, may_fix: bool = True, disputed: int | None = None
    ) -> tuple[str, CheckOutcome]:
        """Run the check or, if its outcome at the index `disputed` is, have that settled."""
        task, secrets = self.task, self.task.run.secrets
        await task.waits.hold_slot()
        check_run = CheckRun(
            task=task,
            stage=self.stage,
            key=f"{self.stage}{len(earlier)}" if disputed is None else f"dispute{disputed}",
            is_recheck=self.is_recheck,
            is_edited=self.is_edited,
            earlier=[_summary(*each) for each in earlier],
            may_fix=may_fix and self.may_fix,
            files=self.files,
        )
        name = secrets.mask(check.name)
        async with self.files.step(Actor.CHECK, name):
            if disputed is not None:
                outcome = await cast(CheckKind, check).settle(check_run, earlier[disputed][1])
            else:
                with task.processes.checking(check.name):
                    outcome = await _outcome_of(check_run, check)
            message = shorten(secrets.mask(outcome.message), MAX_MESSAGE_CHARACTERS)
            if outcome.passed or self.alone:
                task.emit(
                    "check.passed" if outcome.passed else "check.failed",
                    name=name,
                    stage=self.stage,
                    attempt=task.row.attempt_number,
                    message=shorten(message, MAX_EVENT_CHARACTERS),
                    fixed=outcome.fixed,
                )
        return name, replace(outcome, message=message, details=secrets.mask_data(outcome.details))


async def _outcome_of(check_run: CheckRun, check: Check) -> CheckOutcome:
    for _ in range(MAX_LOSSES):
        try:
            return await cast(CheckKind, check).evaluate(check_run)
        except WorkLost as lost:
            check_run.task.emit("task.interrupted", attempt=check_run.task.row.attempt_number, cause=str(lost))
        except TaskError as error:
            if error.final:
                raise
            return CheckOutcome(False, str(error), broken=True)
    return CheckOutcome(False, f"its worker was lost {MAX_LOSSES} times in a row", broken=True)


def _set_status(task: AttemptContext, status: State) -> None:
    internals(task)[1].transition(status)


def _stage_results(task: AttemptContext, outcomes: Outcomes) -> None:
    internals(task)[1].stage(checks=[plain(_summary(*each)) for each in outcomes] or None)


def _failed(outcomes: Outcomes) -> Outcomes:
    return [(name, outcome) for name, outcome in outcomes if not outcome.passed]


def _summary(name: str, outcome: CheckOutcome) -> CheckSummary:
    return CheckSummary(name=name, passed=outcome.passed, message=outcome.message, details=outcome.details)


def _verdict(what: str, failed: Outcomes) -> str:
    """One line for each failed check, with the line of its message that is likeliest to say why."""
    lasts = [(name, outcome.message.strip().rpartition("\n")[2][:300]) for name, outcome in failed]
    return "\n".join(f"{what} `{name}` failed" + (f": {last}" if last else "") for name, last in lasts)
