"""The summary of a run: what `--json` prints and the Python API returns. Fields are added, never renamed or removed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from orxtra.core.data import Json, count, plain
from orxtra.core.evidence import Evidence
from orxtra.core.inbox import InboxItem
from orxtra.core.money import Spending, Tokens
from orxtra.core.states import Reason, RunState, State

HIDDEN_DETAILS = "hidden_from_agents"  # the part of a check's `details` that only people may see, such as hidden tests


@dataclass(frozen=True, kw_only=True)
class CheckSummary:
    name: str
    passed: bool
    message: str = ""
    details: Json = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    input: int
    output: int
    cache_read: int
    cache_write: int
    cost_usd: float | None
    estimated: bool

    @classmethod
    def of(cls, spending: Spending) -> "Usage":
        return cls(**plain(spending.tokens), cost_usd=spending.cost_usd, estimated=spending.estimated)


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How a try of `best_of` compares with the others that have passed."""

    chosen: bool = False
    passes: int = 0
    tests: int = 0  # the new tests of all of them that count
    proves: int = 0  # of those, its own that fail on the old code
    lines: int | None = None  # that it adds and removes, outside tests; None once it has been revised

    def in_words(self) -> str:
        tests = f"passes {self.passes:,} of the tries' {self.tests:,} new tests" if self.tests else ""
        proves = f"is proved by {self.proves:,} of its own" if self.proves else ""
        lines = "" if self.lines is None else f"changes {count(self.lines, 'line')} of code"
        return ", ".join(filter(None, (tests, proves, lines)))


@dataclass(frozen=True, kw_only=True)
class TaskSummary:
    """Its checks are those of the last attempt. Its cost includes its children's."""

    path: str
    parent: str | None = None
    kind: str = ""
    depends_on: list[str] = field(default_factory=list)  # the names of siblings
    item: Json = None
    item_name: str | None = None  # what to show people in place of the `item`
    state: State = State.CREATED
    reason: Reason | None = None
    awaits: dict[str, Json] | None = None  # the `type` and `match` of the event that it is waiting for
    checking: str | None = None  # the name of the check that is running, once that has taken a moment
    merging: bool = False  # its work is in the merge queue
    attempts: int = 0
    output: Json = None
    output_cut: bool = False  # it, or a part of it, was over the limit on outputs and has lost its middle
    error: str | None = None
    allowed_failure: bool = False
    cost_usd: float | None = 0.0
    duration_ms: int | None = None
    worker: str | None = None
    checks: list[CheckSummary] = field(default_factory=list)
    evidence: Evidence | None = None  # what its tests checks show
    is_try: bool = False  # of its parent, a `best_of`
    standing: Standing | None = None  # of a try that has been compared with the others
    cached: bool = False  # it was given the result of an earlier run
    commit: str | None = None  # the id of the commit that it made
    branch: str | None = None  # the one that this is on, if the task has `branch`
    pull_request: str | None = None  # its address
    changed_files: int | None = None  # how many; None if its changes are not recorded
    item_counts: dict[str, int] | None = None  # of a `for_each` whose items' are: how many had each outcome

    @property
    def item_label(self) -> Json:
        return self.item_name or self.item

    @property
    def was_dropped(self) -> bool:
        """Its work was done, and a person discarded it or closed its pull request."""
        return self.state is State.SKIPPED and bool(
            self.attempts and (self.checks or self.changed_files or self.commit)
        )


def without_tries(tasks: Iterable[TaskSummary]) -> list[TaskSummary]:
    """Leave out the tries and all inside them: for counting, a `best_of` is one task."""
    kept: list[TaskSummary] = []
    left_out: set[str] = set()
    for task in tasks:  # parents come before their children
        if task.is_try or task.parent in left_out:
            left_out.add(task.path)
        else:
            kept.append(task)
    return kept


@dataclass(frozen=True, kw_only=True)
class RunHeading:
    """A run without its tasks, as listings show it."""

    run_id: str
    workflow: str
    state: RunState
    exit_code: int | None  # of the process that last left it
    cancelling: bool  # its owner has been asked to cancel it, and has yet to
    principal: str
    created: str
    ended: str | None
    worked_ms: int  # without the time for which it was stopped, or only waited for a person or an event
    scripted: bool
    health: dict[str, Json] | None  # the Overseer's last word
    declares_output: bool  # the workflow has an `output` key
    output: Json
    output_cut: bool  # it, or a part of it, was over the limit on outputs and has lost its middle
    error: str | None
    job_error: str | None  # the `error`, if no task is its cause: a worker could not begin the run, or died
    checks: list[CheckSummary]
    cost_usd: float | None
    estimated: bool
    tokens: Tokens
    agents: dict[str, Usage]
    models: dict[str, Usage]
    inbox: list[InboxItem]


@dataclass(frozen=True, kw_only=True)
class RunSummary(RunHeading):
    tasks: list[TaskSummary] = field(default_factory=list)

    def task(self, path: str) -> TaskSummary:
        """The task at that path, or KeyError."""
        for task in self.tasks:
            if task.path == path:
                return task
        raise KeyError(path)


def for_agents(check: CheckSummary) -> Json:
    """The check as plain data, less what is hidden from agents."""
    data = plain(check)
    if isinstance(check.details, dict):
        data["details"] = {key: value for key, value in check.details.items() if key != HIDDEN_DETAILS}
    return data
