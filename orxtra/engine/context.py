"""`AttemptContext` and `RunContext`: all that a kind, a check, a hook or a tool sees of the engine."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orxtra.core.data import Json
from orxtra.core.events import Event
from orxtra.core.states import Origin, Phase, State
from orxtra.engine import lifecycle, tree
from orxtra.engine.budgets import TaskBudget
from orxtra.engine.inbox import TaskInbox
from orxtra.engine.placeholders import Values
from orxtra.engine.processes import Processes
from orxtra.engine.run import Run
from orxtra.engine.scheduler import Scheduler
from orxtra.engine.state import TaskState
from orxtra.engine.task import Task
from orxtra.engine.waiting import TaskWaits
from orxtra.spec.agents import AgentSpec, TeamSpec
from orxtra.spec.task_spec import TaskSpec

if TYPE_CHECKING:
    from networkx import DiGraph

    from orxtra.store.run_tables import RunTables

T = TypeVar("T")


class RunContext:
    def __init__(self, run: Run, services: Any) -> None:
        self._run, self.services = run, services  # `extensions.services_of` gives these with their type
        self.id, self.row, self.plan, self.principal = run.id, run.row, run.plan, run.principal
        self.workspace, self.secrets, self.executor = run.workspace, run.secrets, run.executor
        self.state_file, self.transaction = run.store.db.path, run.store.transaction
        self.process_journal = run.store.owners.journal(run.id)
        self.cleanup = run.cleanup  # closed when the owner leaves
        self.second_interrupt, self.settings = run.second_interrupt, run.settings
        self._contexts: dict[Task, AttemptContext] = {}
        self._shared: dict[object, Any] = {}

    def context_of(self, task: Task) -> "AttemptContext":
        """Each task has one, so a context can be the key of a dictionary."""
        return self._contexts.get(task) or self._contexts.setdefault(task, AttemptContext(self, task))

    def shared(self, make: Callable[["RunContext"], T]) -> T:
        """The run's one `make(run)`, such as a pool of connections or a lock."""
        if make not in self._shared:
            self._shared[make] = make(self)
        found: T = self._shared[make]
        return found

    @cached_property
    def tables(self) -> "RunTables":
        from orxtra.store.run_tables import RunTables  # a plain command uses none of them

        return RunTables(self._run.store.db, self.id)

    def events(self, types: Collection[str], *, after: int) -> list[Event]:
        """Those of these types that are addressed to the run or to all runs, oldest first."""
        return self._run.store.events.reaching(self.id, types, after=after)

    def warn(self, message: str) -> None:
        self._run.warn(message)

    def set_health(self, health: dict[str, Json]) -> None:
        self._run.store.runs.update(self.id, health=health)

    async def sync(self) -> None:
        """Wait until all that is stored would survive a power cut. SQLite syncs only a commit that writes something."""
        await self._run.share_commit(self._run.store_heartbeat, durable=True)

    @property
    def root(self) -> "AttemptContext":
        return self.context_of(self._run.root)

    @property
    def stopping(self) -> bool:
        return self._run.stopping is not None

    @property
    def pausing(self) -> bool:
        """Whether it is stopping in a way that lets its tasks go on later where they were."""
        return bool(self._run.stopping and not self._run.stopping.cancels)

    def running(self) -> set["AttemptContext"]:
        return set(map(self.context_of, self._run.running))

    @property
    def attempts_begun(self) -> int:
        """By this process. Give it to `begun_since` later."""
        return len(self._run.began)

    def begun_since(self, count: int) -> set["AttemptContext"]:
        return set(map(self.context_of, self._run.began[count:]))


class AttemptContext:
    """One task's current attempt."""

    def __init__(self, run: RunContext, task: Task) -> None:
        self._run, self._task = run._run, task
        self.run, self.spec = run, task.spec
        self.row = task.row  # read it, and leave the writing to the engine

    def __repr__(self) -> str:
        return repr(self._task)

    @property
    def parent(self) -> "AttemptContext | None":
        return self.run.context_of(self._task.parent) if self._task.parent else None

    @property
    def children(self) -> "TaskChildren":
        return TaskChildren(self)

    def lineage(self) -> tuple["AttemptContext", ...]:
        """This task, its parent, and so on up to the root."""
        return tuple(map(self.run.context_of, self._task.lineage()))

    @property
    def folder(self) -> Path:
        """Where it works: the workspace, or a copy. Setting it moves its descendants too."""
        return self._task.folder

    @folder.setter
    def folder(self, folder: Path) -> None:
        self._task.copy_folder = folder

    @property
    def agent(self) -> AgentSpec | None:
        """The one that its file names, unless a team has given it to another."""
        return self._task.agent

    @agent.setter
    def agent(self, agent: AgentSpec | None) -> None:
        self._task.agent = agent

    def emit(self, type: str, /, **data: Json) -> None:
        self._task.emit(type, **data)

    def warn(self, message: str) -> None:
        self._run.warn(message, task=self.row.path)

    def revise(self, note: str, *, by: str) -> None:
        """Give a task whose work has landed another attempt, with this note and fresh retries."""
        with self._task.transaction():
            lifecycle.request_revision(self._task, note, by)
            lifecycle.reopen(self._task, Phase.READY)

    # Its parts. Each is made when it is asked for, since a run may have a great many tasks.

    @property
    def state(self) -> TaskState:
        return self._task.state

    @property
    def values(self) -> Values:
        return Values(self._task)

    @property
    def result(self) -> lifecycle.AttemptResult:
        return lifecycle.AttemptResult(self._task)

    @cached_property  # it knows which check is running
    def processes(self) -> Processes:
        return Processes(self._task, self._run.executor)

    @property
    def waits(self) -> TaskWaits:
        return TaskWaits(self._run.waits, self._task)

    @property
    def inbox(self) -> TaskInbox:
        return TaskInbox(self._run.waits, self._task)

    @property
    def budget(self) -> TaskBudget:
        return TaskBudget(self._run.budgets, self._task)


class TaskChildren(Mapping[str, AttemptContext]):
    """A task's children by name, and what their parent can do with them."""

    def __init__(self, parent: AttemptContext) -> None:
        self._run, self._parent = internals(parent)
        self._tasks, self._context_of = self._parent.children, parent.run.context_of

    def __getitem__(self, name: str) -> AttemptContext:
        return self._context_of(self._tasks[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def descendants(self) -> Iterator[AttemptContext]:
        return map(self._context_of, self._parent.descendants())

    @property
    def graph(self) -> "DiGraph[str]":
        """The dependencies among them. A child that has none, either way, may be absent."""
        return self._parent.graph

    @property
    def team(self) -> TeamSpec | None:
        """The team whose members and checks the delegated ones may use."""
        return tree.team_of(self._parent)

    def scheduler(self, *, limit: int | None = None, fail_fast: bool = False) -> Scheduler:
        return Scheduler(self._run, self._parent, limit=limit, fail_fast=fail_fast)

    def add(self, spec: TaskSpec, origin: Origin, sources: dict[str, Json]) -> None:
        """Add a child that follows `spec` for each name, with its item, its inputs or its table."""
        tree.add_children(self._parent, spec, origin, sources)

    def retire(self, names: Iterable[str]) -> None:
        lifecycle.retire(self._parent, [self._parent.children[name] for name in names])

    def rename_items(self, names: dict[str, str]) -> None:
        tree.rename_items(self._parent, names)

    def set_item_name(self, name: str, item_name: str | None) -> None:
        self._tasks[name].save(item_name=item_name)

    def order(self, names: Iterable[str]) -> None:
        for name in names:
            self._tasks[name] = self._tasks.pop(name)

    def begin(self, name: str) -> None:
        """Begin an attempt whose work the parent does itself."""
        lifecycle.begin_attempt(self._tasks[name])

    def skip(self, name: str) -> None:
        lifecycle.end(self._run, self._tasks[name], State.SKIPPED)

    def tolerate_failure(self, name: str) -> None:
        self._tasks[name].save(tolerated=True)


def internals(context: AttemptContext) -> tuple[Run, Task]:
    """For the engine's own modules, when an extension calls back into them."""
    return context._run, context._task
