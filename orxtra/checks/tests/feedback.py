"""What a tests check says: a message for the next attempt, and details for people and programs."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from textwrap import indent

from orxtra.checks.tests.comparing import Fault, Problem, without_unloaded
from orxtra.checks.tests.report import Case, Status
from orxtra.checks.tests.running import TestRun
from orxtra.core.data import Json, count, shorten

MAX_EXPLAINED_CHARACTERS = 10_000  # later problems are only named
MAX_LISTED_CHARACTERS = 16_000  # and later ones only counted
MAX_DETAILED_TESTS = 500
MAX_DETAILED_MESSAGES = 50
LAST_LINES = 20

_SUMMARIES = {
    Fault.FAILED: "failed",
    Fault.SKIPPED: "newly skipped or expected to fail",
    Fault.MISSING: "missing or not run",
    Fault.TAMPERED: "found gaming the tests",
    Fault.CHANGED: "edited or removed, and not passing as it was",
    Fault.WEAKENED: "removed or weakened",
    Fault.FITTED: "fitted to the tests",
}


def accepted(run: TestRun, flaky: Sequence[Case]) -> str:
    counts = run.report.counts()
    words = {
        "passed": counts["passed"],
        "failed as at the start": counts["failed"],
        "skipped": counts["skipped"],
        "flaky": len(flaky),
    }
    return ", ".join(f"{number} {word}" for word, number in words.items() if number)


def rejected(run: TestRun, problems: Sequence[Problem], hidden: Sequence[Problem] = ()) -> str:
    """Of the `hidden` problems it gives the number alone. The last line sums up, since errors quote that line."""
    problems = sorted(problems, key=lambda problem: list(Fault).index(problem.fault))
    lines, size = [], 0
    listed = without_unloaded(problems, run.report)
    for number, problem in enumerate(listed):
        if size > MAX_LISTED_CHARACTERS:
            lines.append(f"… and {len(listed) - number:,} more")
            break
        lines.append(f"{problem.fault.upper()} {problem.name}")
        if problem.message and size < MAX_EXPLAINED_CHARACTERS:
            lines[-1] += "\n" + indent(problem.message, "    ")
        size += len(lines[-1])
    if run.error or (problems and {problem.fault for problem in problems} <= {Fault.MISSING, Fault.EXITED}):
        lines += _end_of(run.printed)
    summary = [run.error] if run.error else []
    for fault, alike in groupby(problems, lambda problem: problem.fault):
        first, *rest = (problem.name for problem in alike)
        named = f"{len(rest) + 1} {_SUMMARIES.get(fault)} ({first}{', …' if rest else ''})"
        whole = {Fault.EXITED: f"the command exited {first}", Fault.UNPROVEN: f"no test shows the change: {first}"}
        summary.append(whole.get(fault, named))
    if failed := sum(problem.fault is not Fault.MISSING for problem in hidden):
        summary.append(f"{count(failed, 'hidden test')} failed")
    if missing := len(hidden) - failed:
        summary.append(f"{count(missing, 'test')} of the baseline, hidden or not, did not run")
    return "\n".join([*lines, ", ".join(summary)])


def details(run: TestRun, problems: Sequence[Problem]) -> dict[str, Json]:
    """`tests` has those with a problem first, and `left_out` counts those past the limit."""
    rows: list[dict[str, Json]] = [
        {"name": problem.name, "status": problem.fault.value, "ok": False}
        | ({"message": problem.message} if problem.message and number < MAX_DETAILED_MESSAGES else {})
        for number, problem in enumerate(problems[:MAX_DETAILED_TESTS])
    ]
    at_fault = {problem.name for problem in problems}
    others = [case for case in run.report.tests if case.name not in at_fault]
    others.sort(key=lambda case: case.status is Status.PASSED)
    room = MAX_DETAILED_TESTS - len(rows)
    rows += ({"name": case.name, "status": case.status.word, "ok": True} for case in others[:room])
    found: dict[str, Json] = {
        "counts": dict(
            Counter([*(problem.fault.value for problem in problems), *(case.status.word for case in others)])
        ),
        "tests": rows,
        "left_out": len(problems) + len(others) - len(rows),
    }
    return found | ({"error": run.error, "printed": "\n".join(_end_of(run.printed))} if run.error else {})


def _end_of(printed: str) -> list[str]:
    return [shorten(line, 200) for line in printed[-20_000:].rstrip().splitlines()[-LAST_LINES:]]
