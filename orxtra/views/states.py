"""How each state looks."""

from typing import NamedTuple

from orxtra.core.states import Reason, RunState, State
from orxtra.views.text import Span


class Look(NamedTuple):
    sign: str
    word: str
    style: str


TASK_LOOKS = {
    State.CREATED: Look("·", "pending", "dim"),
    State.PRECHECKING: Look("●", "checking", "cyan"),
    State.ACTIVE: Look("●", "active", "cyan"),
    State.SUSPENDED: Look("○", "waiting", "yellow"),
    State.POSTCHECKING: Look("●", "checking", "cyan"),
    State.POSTCHECK_FAILED: Look("●", "retrying", "yellow"),
    State.COMPLETED: Look("✓", "completed", "green"),
    State.SKIPPED: Look("-", "skipped", "dim"),
    State.PRECHECK_FAILED: Look("✗", "failed", "red"),
    State.ESCALATED: Look("✗", "failed", "red"),
    State.CANCELLED: Look("✗", "cancelled", "magenta"),
}

RUN_STYLES = {
    RunState.QUEUED: "dim",
    RunState.RUNNING: "cyan",
    RunState.WAITING: "yellow",
    RunState.INTERRUPTED: "yellow",
    RunState.COMPLETED: "green",
    RunState.FAILED: "red",
    RunState.CANCELLED: "magenta",
}

WAITS_FOR = {
    Reason.CHILD: "its children",
    Reason.INBOX: "an answer",
    Reason.EVENT: "an event",
    Reason.BUDGET: "a higher budget",
    Reason.PROVIDER: "a provider",
    Reason.BACKOFF: "the next attempt",
}


def look(state: State, reason: Reason | None) -> Look:
    """A group whose children are at work is, to a person, at work itself."""
    return TASK_LOOKS[State.ACTIVE if reason == Reason.CHILD else state]


def run_state(state: RunState) -> Span:
    return state.value, RUN_STYLES[state]


def verdict(passed: bool) -> Span:
    return ("✓", "green") if passed else ("✗", "red")
