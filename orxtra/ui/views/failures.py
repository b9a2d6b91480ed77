"""Find the tasks that failed a run, with the evidence for each, and group those that failed for the same reason."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from orxtra.core.data import Json, as_text
from orxtra.core.states import RunState, State
from orxtra.core.summary import HIDDEN_DETAILS, CheckSummary, RunSummary, TaskSummary
from orxtra.service.operations.outputs import Tails, is_failure
from orxtra.ui.views.text import brief, ending_of, lines_of, replayed, task_label

TEST_KEYS = {"name", "status", "ok"}
LAST_LINES = 15
MAX_UNGROUPED = 3
SEARCHED_CHARACTERS = 20_000  # at the end of a message

NAMES_AN_EXCEPTION = re.compile(r"\b[A-Z]\w*(Error|Exception)\b.*")
REPORTS_AN_ERROR = re.compile(r"\b(error|fatal|panic|panicked|fail|failed|assert\w*|not ok)\b.*", re.IGNORECASE)
# Says that something failed, and not what: "2 failed, 3 passed", "# fail 1" or make's "Error 1".
TALLY = re.compile(r"(?<![\w:.])\d+ (\w+ )?(fail|error)|(fail|error|code|status) \d+\W*$", re.IGNORECASE)
# What differs between two reports of one fault: paths, file names and numbers.
PARTICULARS = re.compile(r"[\w.-]*+/[^\s:]*+|\b[\w-]++\.[a-z]{1,4}\b|\b0x[0-9a-f]++|\b\d[\d.,]*+")


class Failure(NamedTuple):
    path: str  # empty when the run failed by its own checks, set-up or time-out
    label: str
    attempts: int
    evidence: list[tuple[str, str]]  # each thing that went wrong, as a heading and the end of its text
    reason: str  # the line that best says what went wrong
    cause: str  # equal for failures whose messages say the same


def failures(run: RunSummary, tails: Callable[[str], Tails]) -> list[Failure]:
    """Return the failures that failed the run. `tails` is called with the path of each."""
    if run.job_error:  # no task has run since, so what they last said may be mended already
        return [Failure("", run.workflow, 0, _evidence(run.job_error, (), Tails()), reason="", cause="")]
    found = [failure_of(task, tails(task.path)) for task in _causes(run)]
    if run.state == RunState.FAILED and not found:
        evidence = _evidence(run.error, run.checks, Tails("", tails("").standard_error))
        return [Failure("", run.workflow, 0, evidence, reason="", cause="")]
    return found


def by_cause(failed: list[Failure]) -> list[list[Failure]]:
    """Group failures, so that a common cause does not hide a rare one. A few are left ungrouped."""
    if len(failed) <= MAX_UNGROUPED:
        return [[failure] for failure in failed]
    groups = defaultdict(list)
    for failure in failed:
        groups[failure.cause].append(failure)
    return list(groups.values())


def failure_of(task: TaskSummary, tails: Tails) -> Failure:
    if task.kind == "ask":  # its output is the answer and its log the note, and its error has both
        tails = Tails()
    label, telling = task_label(task.path, task.item_label), _telling_lines(task, tails)
    error = "a budget cancelled the run" if task.state is State.CANCELLED else task.error
    evidence = _evidence(error, task.checks, tails)
    cause = _without_particulars("\n".join(telling), task.item)
    return Failure(task.path, label, task.attempts, evidence, telling[-1], cause)


def _telling_lines(task: TaskSummary, tails: Tails) -> list[str]:
    """Return the lines that say what went wrong, with the best last.

    An exception says it by itself. An assertion or a test's failure does not: unrelated ones read the same.
    """
    failed = [check for check in task.checks if not check.passed] or tails.earlier_checks
    texts = list(map(_what_it_found, failed)) or [tails.output, tails.standard_error]
    lines = [line[:500] for text in texts for line in lines_of(replayed(text[-SEARCHED_CHARACTERS:])) if line.strip()]
    raised = [found[0] for line in lines if (found := NAMES_AN_EXCEPTION.search(line))]
    if raised and "Assertion" not in raised[-1]:
        return raised[-1:]
    marked = [line.strip() for line in lines if REPORTS_AN_ERROR.search(line) and not TALLY.search(line)]
    error = (task.error or "").partition("\n")[0][:500]
    return marked[-LAST_LINES:] + raised[-1:] or [error, *lines[-LAST_LINES:]]


def test_results(details: Json) -> dict[str, Json] | None:
    """Return the details of a `tests` check, hidden tests included, or None if these are some other check's."""
    match details.get(HIDDEN_DETAILS, details) if isinstance(details, dict) else None:
        case {"counts": dict(), "tests": list(tests), "left_out": int()} as results:
            return results if all(isinstance(each, dict) and each.keys() >= TEST_KEYS for each in tests) else None
    return None


def _what_it_found(check: CheckSummary) -> str:
    results = test_results(check.details)
    tests = [test for test in results["tests"] if not test["ok"]] if results else []
    found = (f"{test.get('message', '')}\n{test['name']} failed" for test in tests)
    return "\n".join(found) or check.message


def _without_particulars(line: str, item: Json) -> str:
    parts = item.values() if isinstance(item, dict) else [item]
    for part in filter(None, (as_text(part)[:500] for part in parts)):
        line = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "0", line)
    return PARTICULARS.sub("0", line)


def _causes(run: RunSummary) -> list[TaskSummary]:
    """Return the tasks whose failure was not allowed, except groups that failed only because a child did."""
    excused: set[str | None] = {None} if run.state == RunState.COMPLETED else set()
    for task in run.tasks:  # parents come before their children
        if task.allowed_failure or task.state in (State.COMPLETED, State.SKIPPED) or task.parent in excused:
            excused.add(task.path)
    failed = [task for task in run.tasks if is_failure(task, run) and task.path not in excused]
    parents = {task.parent for task in failed}
    return [task for task in failed if task.path not in parents]


def _evidence(error: str | None, checks: Iterable[CheckSummary], tails: Tails) -> list[tuple[str, str]]:
    headline, _, rest = (error or "no cause was given").partition("\n")
    found = [(f"check failed: {check.name}", check.message) for check in checks if not check.passed]
    # What stopped the last attempt, such as a budget, is seldom why there was a need for it.
    earlier = [(f"in the attempt before, check failed: {check.name}", check.message) for check in tails.earlier_checks]
    found = found or [(headline, rest), *earlier]
    if tails.output:
        found.append(("output", tails.output))
    if tails.standard_error.strip() not in headline:
        found.append(("standard error", tails.standard_error))
    return [(brief(heading, 500), ending_of(replayed(text), LAST_LINES)) for heading, text in found]
