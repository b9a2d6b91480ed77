"""The sign, word and colour of each state."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orxtra.core.states import Reason, RunState, State
from orxtra.core.summary import RunHeading, RunSummary, TaskSummary, without_tries
from orxtra.ui.views.text import Span


class Look(NamedTuple):
    sign: str
    word: str
    style: str


AT_WORK = "●"
TASK_LOOKS = {
    State.CREATED: Look("·", "pending", "dim"),
    State.PRECHECKING: Look(AT_WORK, "checking", "cyan"),
    State.ACTIVE: Look(AT_WORK, "active", "cyan"),
    State.SUSPENDED: Look("○", "waiting", "yellow"),
    State.POSTCHECKING: Look(AT_WORK, "checking", "cyan"),
    State.POSTCHECK_FAILED: Look(AT_WORK, "retrying", "yellow"),
    State.COMPLETED: Look("✓", "completed", "green"),
    State.SKIPPED: Look("-", "skipped", "dim"),
    State.PRECHECK_FAILED: Look("✗", "failed", "red"),
    State.ESCALATED: Look("✗", "failed", "red"),
    State.CANCELLED: Look("✗", "cancelled", "magenta"),
}
CACHED = Look("✓", "cached", "green")
STOPPED = Look("○", "stopped", "yellow")
ALLOWED_TO_FAIL = Look("✗", "allowed to fail", "magenta")
RULED_OUT = Look("-", "ruled out", "dim")  # a try that did not pass, where another did
MERGING = Look(AT_WORK, "merging", "cyan")
STATE_WORDS = sorted({look.word for look in (*TASK_LOOKS.values(), CACHED, STOPPED, ALLOWED_TO_FAIL, MERGING)})
URGENCY = ("red", "yellow", "cyan", "magenta", "dim", "green")  # by style: what a person wants to see first

RUN_STYLES = {
    RunState.QUEUED: "dim",
    RunState.RUNNING: "cyan",
    RunState.WAITING: "yellow",
    RunState.INTERRUPTED: "yellow",
    RunState.COMPLETED: "green",
    RunState.FAILED: "red",
    RunState.CANCELLED: "magenta",
}
JOB_STYLES = {"pending": "dim", "running": "cyan", "waiting": "yellow", "completed": "green", "dead": "red"}

WAITS_FOR = {
    Reason.CHILD: "its children",
    Reason.INBOX: "an answer",
    Reason.EVENT: "an event",
    Reason.BUDGET: "a higher budget",
    Reason.PROVIDER: "a provider",
    Reason.LIMIT: "a resume",
    Reason.PULL_REQUEST: "its pull request",
    Reason.FORGE: "the forge",
    Reason.BACKOFF: "the next attempt",
}


def look_of(task: TaskSummary, run: RunState) -> Look:
    """A group whose children are at work is shown as active. In a run that has no owner, no task is."""
    if task.cached:
        return CACHED
    if task.allowed_failure and task.state.failed:
        return RULED_OUT if task.is_try else ALLOWED_TO_FAIL
    found = MERGING if task.merging else TASK_LOOKS[State.ACTIVE if task.reason == Reason.CHILD else task.state]
    if found.sign != AT_WORK or run == RunState.RUNNING:
        return found
    return TASK_LOOKS[State.SUSPENDED] if run == RunState.WAITING else STOPPED


def state_counts(run: RunSummary) -> list[tuple[Look, int]]:
    """Count the tasks in each displayed state, the most urgent state last."""
    counts = Counter(look_of(task, run.state) for task in without_parents(run.tasks))
    return sorted(counts.items(), key=lambda pair: -URGENCY.index(pair[0].style))


def without_parents(tasks: Sequence[TaskSummary]) -> list[TaskSummary]:
    """Return the tasks to count. A parent is left out, unless it failed for a reason of its own."""
    tasks = without_tries(tasks)
    children = [task for task in tasks if not task.path.rpartition("/")[2].startswith("check:")]
    parents, with_failures = {task.parent for task in children}, {task.parent for task in tasks if task.state.failed}
    return [
        task for task in tasks if task.path not in parents or (task.state.failed and task.path not in with_failures)
    ]


def item_counts(task: TaskSummary) -> str:
    """Empty until an item has an outcome."""
    counts = task.item_counts or {}
    return ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items()) if any(counts.values()) else ""


def awaited(task: TaskSummary) -> str | None:
    """Say what a task waits for, unless that is its children, who speak for it."""
    if task.reason is None or task.reason is Reason.CHILD:
        return None
    return waits_for(task.reason, task.awaits["type"] if task.awaits else None)


def waits_for(reason: Reason, event_type: str | None) -> str:
    return f"the event {event_type}" if event_type else WAITS_FOR[reason]


def why_failed(run: RunHeading) -> str:
    """Return the first line of a failed run's error."""
    return (run.error or "").partition("\n")[0] if run.state is RunState.FAILED else ""


def run_state(state: RunState) -> Span:
    return state.value, RUN_STYLES[state]


def verdict(passed: bool) -> Span:
    return ("✓", "green") if passed else ("✗", "red")
