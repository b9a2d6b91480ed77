"""What is plugged into the engine: kinds of task, kinds of check, the handling of files, and the retry policy."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.files import Actor
from orxtra.core.states import State
from orxtra.core.summary import CheckSummary
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import AgentSpec
from orxtra.spec.task_spec import Action, Check, TaskSpec

LONGEST_DEFAULT_BACKOFF = 60

# Work that was cut off does not simply run again from the start if the task has one of these.
CHECKPOINT = StateKey[Json]("callable.checkpoint", object, Lifetime.TASK)
HALF_DONE = StateKey("work.half_done", str, Lifetime.ATTEMPT)  # why what it had done could not be undone
LANDED = StateKey("landing.landed", bool, Lifetime.ATTEMPT)  # a resume then has nothing left to check


class TaskKind(Action, ABC):
    """A kind of task: a frozen dataclass whose fields are its keys, and which does the work."""

    @abstractmethod
    async def run(self, attempt: AttemptContext, /) -> Json:
        """Do one attempt's work and return its output, or raise `TaskError`. None keeps what `set_output` was given."""


class NothingToResume(TaskError):
    """A container failed before it had any children, so a resume gives it a new attempt."""


@dataclass(frozen=True, kw_only=True)
class CheckRun:
    """One run of one check."""

    task: AttemptContext
    stage: Literal["pre", "post"]
    key: str  # names this check among the task's, for `StateKey.of`
    earlier: Sequence[CheckSummary]
    may_fix: bool
    files: "Files"
    is_recheck: bool = False  # the work has passed, and the files are now a merge of it with other work
    is_edited: bool = False  # in a recheck: the files are no merge, but the work with a reviewer's edits

    def fixing(self) -> AbstractAsyncContextManager[None]:
        """A fix must run inside this."""
        return self.files.step(Actor.FIX)


@dataclass(frozen=True)
class CheckOutcome:
    passed: bool
    message: str = ""
    details: Json = None
    broken: bool = False  # the check gave no answer, which is not the same as a clean no
    fixed: bool = False  # a fix was applied, so what passed before it must be checked again
    # After a no. A revision is an attempt that uses no retry. With "ask", `settle` decides, if all else has passed.
    then: Literal["retry", "revise", "stop", "ask", "drop"] = "retry"


class CheckKind(Check, ABC):
    """A kind of check: a frozen dataclass whose fields are its keys, and which gives the verdict."""

    @abstractmethod
    async def evaluate(self, check_run: CheckRun, /) -> CheckOutcome:
        """Raising `TaskError` fails the check."""

    async def settle(self, check_run: CheckRun, outcome: CheckOutcome, /) -> CheckOutcome:
        """Have a person decide on a no of its own that is disputed. It may wait, and must be resumable."""
        return outcome

    async def take_baseline(self, task: AttemptContext, /) -> None:
        """Note what a post-check will compare with, unless that is stored. It is called before each attempt's work."""

    def forget_baseline(self, task: AttemptContext, /) -> None:
        """The task has completed."""

    def adopt(self, task: AttemptContext, other: AttemptContext, /) -> None:
        """The task takes over the other's verdict on the same work. Copy what a recheck will need."""

    def identity(self, task: AttemptContext, /) -> Hashable:
        """Equal for two checks that give one verdict on the same files, so that the merge queue runs only one."""
        return task, id(self)


@dataclass(frozen=True)
class Loan:
    """A task's copy, while a reviewer may try the work there and edit it."""

    folder: str
    ignored_files: list[str]  # those that would land with the work, though its diff leaves them out
    ignored_diff: str


class Files:
    """What becomes of the changes that one task makes to files. This one, a plain command's, does not look at them.

    One is made each time a process enters a task. Any method may be called again after a crash. A `TaskError` from
    `open`, `step` or `land` fails the attempt, and `WorkLost` starts another with no retry used.
    """

    async def open(self) -> None:
        """Give the task its folder, for a new attempt or for one that an earlier process began."""

    def step(self, by: Actor, check: str = "") -> AbstractAsyncContextManager[None]:
        """When the block ends, what it has changed is kept or put back, as the task's policy says."""
        return nullcontext()

    async def lend(self) -> Loan | None:
        """Leave the task's own copy, if it has one, to a reviewer: until `take_back`, not even a resume changes it."""

    async def change_id(self) -> str | None:
        """For work that has yet to land: equal for as long as it changes the same files from and to the same."""
        return None

    async def take_back(self) -> list[str]:
        """Make the reviewer's edits part of the work, to be checked before it lands. Returns their paths."""
        return []

    async def land(self) -> None:
        """The post-checks have passed."""

    async def fail(self) -> None:
        """An attempt has failed, and that is not stored yet."""

    async def close(self) -> None:
        """The process leaves the task, whether or not it has ended. Nothing cancels this."""

    async def discard(self) -> None:
        """The task is stored as completed or dropped, and nothing that was kept for it is needed."""


UNWATCHED = Files()


class Concluded(Exception):
    """Ends the task in this state, with nothing more done."""

    def __init__(self, status: State, error: str | None = None) -> None:
        super().__init__(error)
        self.status, self.error = status, error


class RevisionGivenUp(Exception):
    """The attempt's work is discarded, and the task goes on following what it has published."""


class Publisher:
    """Takes a task's work to a remote. This one, of a task that pushes nothing, does not.

    Any method may wait, be called again after a crash, and raise `TaskError`, `Concluded` or `RevisionGivenUp`.
    """

    async def before_attempt(self) -> None:
        """Also when a process takes up an attempt that another began."""

    async def before_work(self) -> None:
        """The baselines are taken. What it changes in the task's folder counts as part of the work."""

    async def before_landing(self) -> None:
        """The post-checks have passed."""

    async def publish(self) -> None:
        """The work has landed, and its folder is gone. After `task.revise`, another attempt follows."""

    async def report_failure(self, failure: TaskError) -> None:
        """No attempt is left."""

    async def report_dispute(self, reason: str) -> None:
        """The attempt is about to go to the inbox."""


class Recovery:
    """What happens when an attempt fails. This is the plain policy: `retry` more attempts."""

    def allows_retry(self, task: AttemptContext, error: TaskError) -> bool:
        """Called inside the transaction that stores the failure, before it is counted."""
        return not error.final and task.row.failures < task.spec.retry

    def backoff(self, task: AttemptContext, *, rejected: bool) -> float:
        """The seconds to wait after the failure that was just counted. `rejected` says that a post-check failed."""
        failures, waits = task.row.failures, task.spec.backoff
        if failures < 1:  # only the second look that a resume gives has failed
            return 0
        if waits:
            return waits[min(failures, len(waits)) - 1]
        return 0 if rejected else min(1 << min(failures - 1, 10), LONGEST_DEFAULT_BACKOFF)

    async def before_attempt(self, task: AttemptContext) -> None:
        """Called after any backoff, and again if the process dies before the attempt begins."""

    def on_end(self, task: AttemptContext) -> None:
        """Called inside the transaction that ends a task."""


class AgentHooks:
    """Where a team steers its agents. These plain ones steer nothing."""

    async def brief(self, task: AttemptContext, prompt: str) -> str:
        """The prompt to give. It is asked once for each attempt, unless the process dies before that is stored."""
        return prompt

    async def vet(self, tool_context: Any, table: dict[str, Json], child: TaskSpec, /) -> dict[str, Json]:
        """The table of a valid child that an agent asks for, perhaps amended. A `TaskError` goes to the model."""
        return table

    async def before_request(self, task: AttemptContext) -> None:
        """It may wait, as for a person to raise a limit."""


@dataclass(frozen=True, kw_only=True)
class Services:
    """What the engine is handed. A team or a constraint puts its own in front of the defaults."""

    work: Callable[[AttemptContext], Awaitable[Json]] = lambda task: cast(TaskKind, task.spec.action).run(task)
    postchecks: Callable[[AttemptContext], Sequence[Check]] = lambda task: task.spec.postchecks
    files: Callable[[AttemptContext, Collection[AgentSpec]], Files]  # given the agents that may do the task
    agents: Callable[[AttemptContext], Collection[AgentSpec]] = lambda task: [task.agent] if task.agent else []
    reuse: Callable[[AttemptContext], Awaitable[bool]]  # stages the output of an earlier run, if that still holds
    recovery: Recovery
    agent_hooks: AgentHooks = field(default_factory=AgentHooks)
    publisher: Callable[[AttemptContext], Publisher] = lambda task: Publisher()


def services_of(task: AttemptContext) -> Services:
    services: Services = task.run.services
    return services
