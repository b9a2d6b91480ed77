"""Running a task's checks: the order, the fixes, and what is remembered across a pause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orxtra.core.data import plain, shorten
from orxtra.core.errors import TaskError, WorkLost
from orxtra.core.states import Phase, State
from orxtra.core.summary import CheckSummary
from orxtra.engine.endings import Barred
from orxtra.engine.services import Finding, NamedCheck, Trial
from orxtra.engine.task import Task
from orxtra.engine.work import MAX_LOSSES

MAX_MESSAGE_CHARACTERS = 20_000
MAX_EVENT_CHARACTERS = 2000


class ChecksFailed(TaskError):
    """The work was done, and a post-check rejected it."""


async def pass_prechecks(task: Task) -> None:
    """Return if the task may be entered, or raise `Barred`."""
    if not task.spec.prechecks:
        return
    task.move(State.PRECHECKING)
    findings = await _Checking(task, "pre", task.spec.prechecks).run()
    failed = [(name, finding) for name, finding in findings if not finding.passed]
    if failed:
        task.keep(checks=[plain(_summary(*each)) for each in findings])
        if task.spec.on_precheck_fail == "skip" and not any(finding.broken for _, finding in failed):
            raise Barred(State.SKIPPED)
        raise Barred(State.PRECHECK_FAILED, _verdict("pre-check", failed))
    if task.phase is Phase.WORK:
        task.move(State.ACTIVE)


async def pass_postchecks(task: Task, *, mechanical_only: bool = False) -> None:
    """Return if the attempt is accepted, or raise `ChecksFailed`. `mechanical_only` is for checking a merge again."""
    checks = task.run.services.postchecks(task)
    if not checks:
        return
    task.move(State.POSTCHECKING)
    checking = _Checking(task, "post", checks)
    findings = await (checking.run_mechanical() if mechanical_only else checking.run())
    failed = [(name, finding) for name, finding in findings if not finding.passed]
    if failed or not mechanical_only:
        task.keep(checks=[plain(_summary(*each)) for each in findings])
    if failed:
        raise ChecksFailed(_verdict("post-check", failed))


@dataclass
class _Checking:
    task: Task
    stage: Literal["pre", "post"]
    checks: Sequence[NamedCheck]

    async def run(self) -> list[tuple[str, Finding]]:
        """The checks that cost money or may wait come last, and only if the others pass. No result is got twice."""
        memo = self.task.check_memo
        mechanical, costly = self._of_sort(mechanical=True), self._of_sort(mechanical=False)
        stored = memo.get(self.stage) if costly else None
        findings = [(name, Finding(**each)) for name, each in stored] if stored else await self.run_mechanical()
        if all(finding.passed for _, finding in findings[: len(mechanical)]):
            for check in costly[len(findings) - len(mechanical) :]:
                memo[self.stage] = [(name, plain(finding)) for name, finding in findings]
                findings.append(await self._run_one(check, findings))
        return findings

    async def run_mechanical(self) -> list[tuple[str, Finding]]:
        checks = self._of_sort(mechanical=True)
        findings: list[tuple[str, Finding]] = []
        for check in checks:
            findings.append(await self._run_one(check, findings))
        last_fix = max((place for place, (_, finding) in enumerate(findings) if finding.fixed), default=0)
        for place in range(last_fix):
            if findings[place][1].passed:
                findings[place] = await self._run_one(checks[place], findings[:place], may_fix=False)
        return findings

    def _of_sort(self, *, mechanical: bool) -> list[NamedCheck]:
        return [each for each in self.checks if self.task.run.services.check_kind(each).mechanical == mechanical]

    async def _run_one(
        self, check: NamedCheck, earlier: list[tuple[str, Finding]], *, may_fix: bool = True
    ) -> tuple[str, Finding]:
        task, secrets = self.task, self.task.run.secrets
        await task.run.slots.hold(task)
        summaries = [_summary(*each) for each in earlier]
        trial = Trial(
            task=task, stage=self.stage, key=f"{self.stage}{len(earlier)}", earlier=summaries, may_fix=may_fix
        )
        finding = await _find(trial, check)
        name, message = secrets.mask(check.name), shorten(secrets.mask(finding.message), MAX_MESSAGE_CHARACTERS)
        task.emit(
            "check.passed" if finding.passed else "check.failed",
            name=name,
            stage=self.stage,
            attempt=task.attempt,
            message=shorten(message, MAX_EVENT_CHARACTERS),
            fixed=finding.fixed,
        )
        return name, replace(finding, message=message, details=secrets.mask_data(finding.details))


async def _find(trial: Trial, check: NamedCheck) -> Finding:
    for _ in range(MAX_LOSSES):
        try:
            return await trial.task.run.services.check_kind(check).run(trial, check)
        except WorkLost as lost:
            trial.task.emit("task.interrupted", attempt=trial.task.attempt, cause=str(lost))
        except TaskError as error:
            if error.final:
                raise
            return Finding(False, str(error), broken=True)
    return Finding(False, f"its worker was lost {MAX_LOSSES} times in a row", broken=True)


def _summary(name: str, finding: Finding) -> CheckSummary:
    return CheckSummary(name=name, passed=finding.passed, message=finding.message, details=finding.details)


def _verdict(what: str, failed: list[tuple[str, Finding]]) -> str:
    """One line for each failed check, with the line of its message that is likeliest to say why."""
    lasts = [(name, finding.message.strip().rpartition("\n")[2][:300]) for name, finding in failed]
    return "\n".join(f"{what} `{name}` failed" + (f": {last}" if last else "") for name, last in lasts)
