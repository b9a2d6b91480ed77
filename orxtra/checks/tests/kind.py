"""The `tests` check: it judges the work, keeps hidden tests from the agent, and takes a dispute to a person."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator

from orxtra.agents.builtin.last_message import dispute_of
from orxtra.checks.ask import ask_for_review
from orxtra.checks.tests import feedback
from orxtra.checks.tests.comparing import Fault, Problem, compare
from orxtra.checks.tests.report import Status
from orxtra.checks.tests.runners import why_no_report
from orxtra.checks.tests.running import TestRun
from orxtra.checks.tests.suite import BASELINE, TaskSuite
from orxtra.checks.tests.verdict import Rules, Verdict, judge_change, judge_run
from orxtra.core import evidence
from orxtra.core.data import Json, plain
from orxtra.core.errors import TaskError
from orxtra.core.states import Phase, State
from orxtra.core.summary import HIDDEN_DETAILS, CheckSummary
from orxtra.engine.checks import amend_result
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import CheckKind, CheckOutcome, CheckRun, Concluded, services_of
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.task_files import files_of
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import WrittenTable, command, key, list_of, template
from orxtra.spec.template import CommandLine, Template
from orxtra.spec.values import RUN_NAMES, TIMEOUT_NAMES, CommandText, Strings, TimeLimit, called

# What the check of the work itself let pass, or a person did. A recheck does not raise it again.
ACCEPTED = StateKey("tests.accepted", list[tuple[str, str]], Lifetime.ATTEMPT)

SETTLED = "the dispute: "


def _command(line: str | list[str], table: WrittenTable) -> CommandLine:
    run = command(line, replace(table, scope=table.scope.with_report()))
    if cause := why_no_report(run.written):
        table.location.error(f"{cause}; to judge it by its exit code, move it to `commands`")
    return run


@dataclass(frozen=True, kw_only=True)
class TestsCheck(CheckKind):
    kind = "tests"
    shorthand = "run"
    runs_tests = True
    advice: ClassVar = {
        **RUN_NAMES,
        **TIMEOUT_NAMES,
        **called("hidden", "holdout", "held_out"),
        **called("known_failures", "allow_failure", "allow_failures", "baseline"),
        **dict.fromkeys(["report", "junit", "junitxml"], "write {report} in `run`, where the report's path goes"),
    }

    run: CommandLine | None = key(None, CommandText, _command)  # None for the one that the project's files suggest
    timeout: float | None = key(None, TimeLimit, compare=False)
    hidden: tuple[Template, ...] = key((), Strings, list_of(template))  # globs
    known_failures: bool = key(False, bool)
    may_edit_tests: bool | None = key(None, bool)  # with None it may, if the tests as they were pass too
    prove: bool = key(False, bool)
    skip_if_passing: bool = key(False, bool)

    @classmethod
    def written_as(cls) -> Any:
        """`true` stands for a table with no keys."""
        one: Any = str | cls
        switch = BeforeValidator(lambda it: [{}] * it if isinstance(it, bool) else it, bool | one | list[one])
        return Annotated[super().written_as(), switch]

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        if not table.scope.has_output:
            message = "`tests` compares with a run before the work, so it is a post-check; here, use `commands`"
            table.location.error(message)
            return None
        return cls.from_keys(replace(table, scope=table.scope.before_work()))  # the baseline runs the same command

    @property
    def name(self) -> str:
        return self.run.written if self.run else self.kind

    def identity(self, task: AttemptContext) -> Hashable:
        suite = TaskSuite(task, self)
        return suite.fingerprint, self.known_failures, self.timeout, tuple(task.state.get(ACCEPTED.of(suite.id), ()))

    async def take_baseline(self, task: AttemptContext) -> None:
        if task.row.phase is not Phase.WORK:  # the check takes one if it needs it
            return
        with task.processes.checking(f"the baseline of {self.name}"):
            report = await TaskSuite(task, self).baseline()
        statuses = {case.status for case in report.tests}
        if self.skip_if_passing and task.row.attempts == 1:
            if not statuses:  # more likely a broken environment than a bug
                raise TaskError(f"`{self.name}` ran no test, so none is known to fail. Run it to see why", final=True)
            if statuses.isdisjoint((Status.FAILED, Status.NOT_RUN)) and not report.errors:
                raise Concluded(State.SKIPPED)

    def forget_baseline(self, task: AttemptContext) -> None:
        task.state.discard(BASELINE.of(TaskSuite(task, self).id))

    def adopt(self, task: AttemptContext, other: AttemptContext) -> None:
        accepted = ACCEPTED.of(TaskSuite(task, self).id)
        task.state[accepted] = other.state.get(accepted, [])

    async def evaluate(self, check_run: CheckRun) -> CheckOutcome:
        task, suite = check_run.task, TaskSuite(check_run.task, self)
        dispute = None if check_run.is_recheck else dispute_of(task)
        if check_run.is_recheck and not check_run.is_edited:
            verdict = await self._recheck(task, suite)
        else:
            verdict = await self._judge(task, suite, is_disputed=bool(dispute), is_reviewed=check_run.is_edited)
        run, problems = verdict.run, verdict.problems
        details = feedback.details(run, problems)
        if verdict.passed:
            suite.share(await files_of(task).tree(), run.report)
            message = feedback.accepted(run, verdict.flaky)
        elif self.hidden:
            message = await _without_hidden_tests(suite, run, problems)
        else:
            message = feedback.rejected(run, problems)
        if self.hidden:
            details = {"counts": details["counts"], HIDDEN_DETAILS: details}
        is_disputed = dispute and not run.is_hopeless and all(each.fault is not Fault.TAMPERED for each in problems)
        # While hidden tests fail, even the name of a visible one could be made to quote them.
        if verdict.evidence and (verdict.passed or not self.hidden):
            details[evidence.DETAIL] = plain(verdict.evidence)
        if check_run.is_edited:  # the evidence is to be that of what lands
            amend_result(task, self.name, lambda old: _after_edits(old, message, details))
        return CheckOutcome(verdict.passed, message, details, then="ask" if is_disputed else "retry")

    async def settle(self, check_run: CheckRun, outcome: CheckOutcome) -> CheckOutcome:
        question = "The agent disputes the tests. Accept its work in spite of them?"
        reason = dispute_of(check_run.task)
        for task in check_run.task.lineage():
            await services_of(task).publisher(task).report_dispute(reason or "")
        answer = await ask_for_review(check_run, question, dispute=reason)
        details = outcome.details | (answer.details or {}) | ({evidence.OVERRULED: True} if answer.passed else {})
        return replace(answer, message=f"{outcome.message}\n{SETTLED}{answer.message}", details=details)

    async def _judge(self, task: AttemptContext, suite: TaskSuite, *, is_disputed: bool, is_reviewed: bool) -> Verdict:
        """A reviewer may edit anything, as long as the tests pass."""
        baseline, change = await suite.baseline(), await suite.change()
        accepted = task.state.get(ACCEPTED.of(suite.id), []) if is_reviewed else []
        rules = Rules(
            known_failures=self.known_failures,
            may_edit_tests=is_reviewed or bool(self.may_edit_tests),
            may_fit=is_reviewed,
            prove=self.prove and not is_reviewed,
            thorough=is_disputed,
            copies_may_differ=not task.spec.isolate,
            earlier=_evidence_of_landed_work(task),
            revising=bool(task.result.revision),
            asked=task.values.render(prompt) if (prompt := task.spec.action.prompt) else "",
            is_hidden=suite.is_hidden,
            accepted=set(accepted),
        )
        if change:
            verdict = await judge_change(suite, baseline, change, rules)
        elif self.prove:
            cause = "`prove` needs the files as they were, and the workspace is too large to keep them"
            raise TaskError(cause, final=True)
        else:
            verdict = await judge_run(suite, baseline, rules)
        accepted = [*accepted, *(verdict.objections() if is_disputed else ())]
        accepted += ((each.fault.value, each.name) for each in verdict.excused)
        if accepted or ACCEPTED.of(suite.id) in task.state:
            task.state[ACCEPTED.of(suite.id)] = accepted
        return verdict

    async def _recheck(self, task: AttemptContext, suite: TaskSuite) -> Verdict:
        """Each change in a merge has been judged by itself, so the only question left is whether the tests pass."""
        baseline, known = await suite.baseline(), suite.known(await files_of(task).tree())
        # A report that is shared has no messages, so a failure is run again.
        done = TestRun(known) if known and not compare(baseline, known, known_failures=self.known_failures) else None
        rules = Rules(known_failures=self.known_failures, accepted=set(task.state.get(ACCEPTED.of(suite.id), ())))
        verdict = await judge_run(suite, baseline, rules, done=done)
        if flaky := [case.name for case in verdict.flaky if not suite.is_hidden(case.file)]:
            amend_result(task, self.name, lambda old: replace(old, details=_with_flaky(old.details, flaky)))
        return verdict


def _evidence_of_landed_work(task: AttemptContext) -> evidence.Evidence | None:
    """A revision begins with that work in place, so its own change does not show it."""
    attempts = task.result.earlier_attempts(0) if task.row.attempts > 1 else []
    found = (evidence.evidence_in(each.details for each in it.checks if each.passed) for it in attempts if not it.error)
    return [None, *filter(None, found)][-1]


def _after_edits(old: CheckSummary, message: str, details: Json) -> CheckSummary:
    """The answer to a dispute stays on record."""
    if f"\n{SETTLED}" in old.message:
        return replace(old, details=details | {evidence.OVERRULED: True})
    return replace(old, message=message, details=details)


def _with_flaky(details: Json, flaky: list[str]) -> Json:
    if not (found := evidence.evidence_in([details])):
        return details
    names = list(dict.fromkeys([*found.flaky, *flaky]))
    return details | {evidence.DETAIL: plain(replace(found, flaky=names, counts=found.counts | {"flaky": len(names)}))}


async def _without_hidden_tests(suite: TaskSuite, whole: TestRun, problems: list[Problem]) -> str:
    """Word the rejection from a second run, with the hidden tests absent.

    Nothing of the first is quoted: a report need not say which file a test is from, and code under test can put what
    it reads of a hidden test into the message of any other.
    """
    visible = await suite(hidden=False)
    messages = {case.name: case.message for case in visible.report.cases} | visible.report.errors
    told, untold = [], []
    for problem in problems:
        if problem.fault is Fault.TAMPERED and problem.name in ("pytest", *visible.report.suspects):
            told.append(replace(problem, message=visible.report.suspects.get(problem.name, problem.message)))
        elif problem.fault in (Fault.EXITED, Fault.WEAKENED, Fault.FITTED, Fault.UNPROVEN):  # these quote no run
            told.append(problem)
        elif problem.name in messages:
            told.append(replace(problem, message=messages[problem.name]))
        else:
            untold.append(problem)
    error = whole.error and (visible.error or "the run with the hidden tests did not finish")
    return feedback.rejected(replace(visible, error=error), told, hidden=untold)
