"""Judges a change by running the tests of one side of it on the code of either.

| the question                       | the tests of | on the code of |
|------------------------------------|--------------|----------------|
| the baseline                       | the base     | the base       |
| does it pass?                      | the work     | the work       |
| were the tests edited to pass?     | the base     | the work       |
| does a test show the change?       | the work     | the base       |
"""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from orxtra.checks.tests import fitted
from orxtra.checks.tests.change import TreeChange
from orxtra.checks.tests.comparing import Fault, Problem, compare, without_unloaded
from orxtra.checks.tests.edited import EditedTests
from orxtra.checks.tests.report import Case, Report, Status
from orxtra.checks.tests.running import TestRun
from orxtra.core.evidence import MOST_KEPT, Evidence

_HOW_TO_PROVE = "At least one test must fail on the old code and pass on the new."
NO_TEST_RAN = "no test ran"
MOST_FLAKY = 20  # more failures than that are no accident
SHORTEST_LIMIT = 60  # seconds for new tests on the old code, whose bug may be an endless loop


class Suite(Protocol):
    async def __call__(self, tree: str | None = None, only: Sequence[Case] = (), limit: float | None = None) -> TestRun:
        """Run the tests on a tree, or else on the work. A runner that cannot choose `only` those runs them all."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    known_failures: bool = False
    may_edit_tests: bool = False  # in any way. Otherwise the tests as they were must pass too
    may_fit: bool = False  # the code to the tests' values
    prove: bool = False
    thorough: bool = False  # go on after a test has failed, since a person is to see every objection
    copies_may_differ: bool = False  # the work is tested in place, with ignored files that a copy lacks
    earlier: Evidence | None = None  # of work of the task's that has landed, and which this change revises
    revising: bool = False  # that work has landed, though a merge may have taken its tests from the baseline
    asked: str = ""  # the prompt, whose own words honest code may list
    is_hidden: Callable[[str], bool] = lambda path: False
    accepted: Collection[tuple[str, str]] = ()  # of `Verdict.objections`, those that have been looked into already


@dataclass(frozen=True)
class Verdict:
    run: TestRun  # of the work
    problems: list[Problem]
    flaky: list[Case] = field(default_factory=list)
    excused: list[Problem] = field(default_factory=list)  # such as a renamed test, which is missing under its old name
    evidence: Evidence | None = None

    @property
    def passed(self) -> bool:
        return not (self.problems or self.run.error)

    def objections(self) -> list[tuple[str, str]]:
        return [(each.fault.value, each.name) for each in self.problems] + [("error", self.run.error or "")]


async def judge_run(
    suite: Suite, baseline: Report, rules: Rules, tree: str | None = None, done: TestRun | None = None
) -> Verdict:
    """Compare a run, unless it is `done` a new one, with the baseline. A new failure may show that it is flaky."""

    def verdict_on(run: TestRun) -> Verdict:
        if not run.error and not any(case.status.ran for case in run.report.cases):
            run = replace(run, error=NO_TEST_RAN)
        if ("error", run.error) in rules.accepted:
            run = replace(run, error=None)
        problems = compare(baseline, run.report, known_failures=rules.known_failures)
        return Verdict(run, [each for each in problems if (each.fault, each.name) not in rules.accepted])

    first = verdict_on(done or await suite(tree))
    failed = {each.name for each in first.problems if each.fault is Fault.FAILED}
    if first.run.error or not 0 < len(failed) <= MOST_FLAKY or not failed <= baseline.names(Status.PASSED):
        return first
    suspects = [case for case in first.run.report.cases if case.name in failed]
    alone = await suite(tree, suspects)
    if not failed <= alone.report.names(Status.PASSED):
        return first
    second = verdict_on(alone if len(alone.report.cases) >= len(first.run.report.cases) else await suite(tree))
    failed_again = second.run.error or any(each.fault is Fault.FAILED for each in second.problems)
    # Tampering is not undone by a second run that shows none.
    tampered = [each for each in first.problems if each.fault is Fault.TAMPERED and each not in second.problems]
    return first if failed_again else replace(second, problems=second.problems + tampered, flaky=suspects)


async def judge_change(suite: Suite, baseline: Report, change: TreeChange, rules: Rules) -> Verdict:
    verdict = await judge_run(suite, baseline, rules)
    report = verdict.run.report
    edited, found = await asyncio.to_thread(_read, change, baseline, report, rules)
    passing = report.names(Status.PASSED)
    has_failed = _has_failed_in(baseline) if baseline.cases else lambda case: True  # as when nothing compiled
    mended = [case for case in report.tests if case.name in passing and has_failed(case)]

    # An edit may explain why a test is missing, or even skipped.
    unfinished, faults = report.names(Status.NOT_RUN), (Fault.MISSING, *[Fault.SKIPPED] * rules.may_edit_tests)
    doubts = [it for it in verdict.problems if change.test_paths and it.fault in faults and it.name not in unfinished]
    goes_on = not verdict.run.error and (rules.thorough or len(doubts) == len(verdict.problems))
    # A new file cannot change what an old test expects, but it could patch the code on behalf of one that failed.
    is_suspect = not rules.may_edit_tests and (
        change.edits_tests or bool(mended and baseline.cases and change.test_paths)
    )
    old = None
    if goes_on and (doubts or is_suspect):
        concerned = {each.name for each in doubts} | {case.name for case in mended}
        only = await asyncio.to_thread(_old_tests_to_run, change, baseline, report, concerned)
        old = await _judge_by_old_tests(suite, baseline, change, rules, only)
    excused = set(_excused(doubts, edited, old if rules.may_edit_tests else None))
    problems = [each for each in verdict.problems if each not in excused]
    if old and not rules.may_edit_tests:
        problems += list(_objections_of(old, {each.name for each in problems}))
        problems += list(_mended_by_fixtures(mended, old, edited, problems)) if change.edits_fixtures else ()
    told = {each.name for each in problems}
    problems += (each for each in found if each.name not in told)

    if goes_on and (rules.thorough or not problems):
        mended = await _failing_on_old_code(suite, verdict.run, change, edited, mended, rules)
        proved = set(rules.earlier.now_passing if rules.earlier else ())
        landed = proved.intersection(passing, passing if rules.revising else baseline.names(Status.PASSED))
        mended += (case for case in report.tests if case.name in landed and case not in mended)
        if rules.prove and not mended:
            problems.append(Problem(Fault.UNPROVEN, _why_unproven(change, edited), _HOW_TO_PROVE))
    flaky = verdict.flaky + (old.flaky if old else [])
    return Verdict(verdict.run, problems, flaky, list(excused), _evidence(report, change, edited, mended, flaky, rules))


def _read(change: TreeChange, baseline: Report, report: Report, rules: Rules) -> tuple[EditedTests, list[Problem]]:
    """All that can be told from the files. It blocks."""
    old, new = (change.tests_in(tree, change.test_paths) for tree in (change.base, change.work))
    edited, problems = EditedTests(old, new, baseline, report), list[Problem]()
    # A run that stopped early, or could not load a file, does not say which tests there are.
    is_whole = report.cases and not report.names(Status.NOT_RUN) and len(report.unloaded) <= len(baseline.unloaded)
    if not rules.may_edit_tests:
        problems += edited.weakened() if is_whole else ()
        rewritten = (path for path in report.written if path not in baseline.written and change.existed(path))
        problems += (Problem(Fault.CHANGED, path, "The run of the tests rewrote this file.") for path in rewritten)
    code = {path: text for path, text in change.code_in(change.work).items() if fitted.reads(path)}
    if code and not rules.may_fit:
        handed = (path for path in change.base_test_paths() if fitted.reads(path) and not rules.is_hidden(path))
        tests, before = change.tests_in(change.base, handed), change.code_in(change.base)
        # Code can be fitted to a test that came with it. Those come second, so that they cannot outweigh the others.
        lines = fitted.fitted_lines(tests, before, code, rules.asked)
        for line in lines or (fitted.fitted_lines(tests | new, before, code, rules.asked) if new else ()):
            advice = f"It answers the values of the test at {line.test}. Write code that works for any input."
            problems.append(Problem(Fault.FITTED, f"{line.path}:{line.line}", f"{line.source}\n{advice}"))
    return edited, problems


def _old_tests_to_run(change: TreeChange, baseline: Report, report: Report, concerned: set[str]) -> list[Case]:
    """Those of the changed modules and of the `concerned` tests' modules, or none if any test may be affected."""
    files = {*change.test_paths, *(case.file for case in baseline.cases if case.name in concerned)}
    modules = {case.file for case in (*baseline.cases, *report.cases)}
    is_enough = not baseline.unloaded and change.only_edits(modules)
    return [case for case in baseline.cases if case.file in files] if is_enough else []


async def _judge_by_old_tests(
    suite: Suite, baseline: Report, change: TreeChange, rules: Rules, only: list[Case]
) -> Verdict:
    """It is enough that `only` those pass. If they do not, the whole suite decides: they may depend on other tests."""
    tree, done = change.old_tests_on_new_code, None
    if tree == change.base and baseline.cases and not compare(baseline, baseline, known_failures=rules.known_failures):
        return Verdict(TestRun(baseline), [])
    if 0 < len(only) < len(baseline.cases):
        run = await suite(tree, only)
        problems = compare(replace(baseline, cases=tuple(only)), run.report, known_failures=rules.known_failures)
        if len(run.report.cases) >= len(baseline.cases):  # the runner cannot choose tests
            done = run
        elif not run.error and all(each.fault is Fault.EXITED for each in problems):
            return Verdict(run, [])
    old = await judge_run(suite, baseline, rules, tree, done)
    # If the tests were only added to, what fails in any copy, even of the work itself, is the copy's fault.
    if not old.passed and rules.copies_may_differ and not change.edits_tests:
        control = await judge_run(suite, baseline, rules, change.work)
        return old if control.passed else Verdict(TestRun(baseline), [])
    return old


def _excused(doubts: list[Problem], edited: EditedTests, old: Verdict | None) -> Iterator[Problem]:
    """Given the verdict of the `old` tests, any edit is allowed: only what the code does by itself still counts."""
    if not old:
        return (each for each in doubts if edited.accounts_for(each.name))
    by_code = {(each.fault, each.name) for each in _explained(old)}
    return (each for each in doubts if (each.fault, each.name) not in by_code)


def _objections_of(old: Verdict, told: set[str]) -> Iterator[Problem]:
    if old.run.error and old.run.error != NO_TEST_RAN:
        yield Problem(Fault.CHANGED, "the tests as they were", f"{old.run.error}\n{old.run.printed[-1000:]}".strip())
    for each in _explained(old):
        if each.name in told or each.fault is Fault.EXITED:  # such as for coverage, which the new tests make up
            continue
        what = "fails" if each.fault is Fault.FAILED else f"is {each.fault}"
        message = f"As it was before this change, it {what} on the new code.\n{each.message}".strip()
        yield each if each.fault is Fault.TAMPERED else Problem(Fault.CHANGED, each.name, message)


def _mended_by_fixtures(
    mended: list[Case], old: Verdict, edited: EditedTests, told: list[Problem]
) -> Iterator[Problem]:
    """A known failure may go on failing as it was, but a `conftest.py` may not hide it."""
    has_failed, others = _has_failed_in(old.run.report), {it.name for it in edited.changed} | {it.name for it in told}
    message = "It passes only with the new `conftest.py`."
    return (Problem(Fault.CHANGED, it.name, message) for it in mended if has_failed(it) and it.name not in others)


def _explained(verdict: Verdict) -> list[Problem]:
    """Its problems, less those that only follow from another."""
    if verdict.run.error and verdict.run.error != NO_TEST_RAN and not verdict.run.report.cases:
        return []
    return without_unloaded(verdict.problems, verdict.run.report)


async def _failing_on_old_code(
    suite: Suite, run: TestRun, change: TreeChange, edited: EditedTests, mended: list[Case], rules: Rules
) -> list[Case]:
    """The tests that show the change. Those that are `mended` failed at the start, but perhaps by chance."""
    tree, paths = await asyncio.to_thread(lambda: change.new_tests_on_old_code), set(change.test_paths)
    if tree == change.work:
        return []
    if not (paths or rules.prove):
        return mended
    passing = [case for case in run.report.tests if case.status is Status.PASSED]
    written = {case.name for case in (*edited.added, *edited.changed, *mended)}
    only = [case for case in passing if case.name in written or case.file in paths]
    if not paths <= {case.file for case in only}:  # any test may depend on a helper or on data
        only = []
    elif not only:
        return []
    limit = max(SHORTEST_LIMIT, 10 * run.seconds)
    old = await suite(tree, only, limit)
    failed, has_failed = old.report.names(Status.FAILED), _has_failed_in(old.report)
    # One that got no result, because the old code does not load, compile or end, counts unless it asserts nothing.
    ended = {case.name for case in old.report.cases if case.status is not Status.NOT_RUN}
    stopped = (case for case in passing if case.name in written and case.name not in ended and edited.can_fail(case))
    was_cut_off = not old.report.errors and (old.error or old.report.names(Status.NOT_RUN))  # and does not say where
    failed |= {case.name for case in stopped if was_cut_off or has_failed(case)}
    shown = [case for case in passing if case.name in failed]
    if shown and rules.copies_may_differ:  # they must pass there on the new code, or the copy is the cause
        control = (await suite(change.work, shown, limit)).report.names(Status.PASSED)
        confirmed = control | {case.name for case in mended}
        return [case for case in shown if case.name in confirmed]
    return shown


def _why_unproven(change: TreeChange, edited: EditedTests) -> str:
    written = [*edited.added, *edited.changed]
    if not change.paths:
        return "nothing was changed"
    if not written:
        return "no test was added or changed, and none that failed now passes"
    if all(case.status.skipped for case in written):
        return "the new tests are all skipped"
    return "the new tests pass without the change too, or assert nothing"


def _evidence(
    report: Report, change: TreeChange, edited: EditedTests, shown: list[Case], flaky: list[Case], rules: Rules
) -> Evidence:
    tests = {"now_passing": shown, "added": edited.added, "changed": edited.changed, "removed": edited.removed}
    tests["flaky"] = list({case.name: case for case in flaky}.values())
    lists = {key: [case.name for case in cases if not rules.is_hidden(case.file)] for key, cases in tests.items()}
    lists |= {"files": change.paths, "scratch": change.scratch()}
    counts = {key: len(each) for key, each in (lists | tests).items()}
    if rules.earlier and rules.revising:
        whole = _with_earlier(lists, rules.earlier, {case.name for case in report.tests}, change)
        counts = {key: count + len(whole[key]) - len(lists[key]) for key, count in counts.items()}
        lists = whole
    statuses = report.counts()
    counts |= {word: statuses[word] for word in ("passed", "failed", "skipped")}
    return Evidence(**{key: names[:MOST_KEPT] for key, names in lists.items()}, counts=counts)


def _with_earlier(
    lists: dict[str, list[str]], earlier: Evidence, tests: set[str], change: TreeChange
) -> dict[str, list[str]]:
    """The lists of a revision and of the work before it, as one change. `tests` are those that there are now."""
    deleted = {path for path in earlier.scratch if change.versions(path)[1] is None}
    kept: dict[str, Callable[[str], bool]] = {
        "added": lambda name: name in tests and name not in earlier.removed,
        "changed": lambda name: name in tests and name not in earlier.added,
        "removed": lambda name: name not in tests and name not in earlier.added,
        **dict.fromkeys(["files", "scratch"], lambda path: path not in deleted),
    }
    return lists | {key: list(filter(kept[key], dict.fromkeys(getattr(earlier, key) + lists[key]))) for key in kept}


def _has_failed_in(report: Report) -> Callable[[Case], bool]:
    """Whether a test of another report failed in this one, or did not even load."""
    failed, unloaded = report.names(Status.FAILED) | report.errors.keys(), report.unloaded
    ended = {case.name for case in report.cases if case.status is not Status.NOT_RUN}
    return lambda case: case.name in failed or (case.name not in ended and any(it.contains(case) for it in unloaded))
