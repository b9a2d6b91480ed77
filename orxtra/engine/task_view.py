"""What an extension may read of a task: its place in the tree, its progress and its values."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import networkx

from orxtra.core.data import Json
from orxtra.core.states import Phase, State
from orxtra.engine import inbox, placeholders, tree
from orxtra.engine.task import Task
from orxtra.spec.agents import AgentSpec, TeamSpec
from orxtra.spec.kinds import TaskKindDefinition
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import Reference, Template
from orxtra.store.tasks import Attempt, TaskRow


class TaskView:
    def __init__(self, task: Task, view_of: Callable[[Task], Any]) -> None:
        self._task, self._view_of = task, view_of
        self.spec: TaskSpec = task.spec
        self.row: TaskRow = task.row  # read it, and leave the writing to the engine
        self.kind: TaskKindDefinition[Any] = task.kind

    def __repr__(self) -> str:
        return repr(self._task)

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def path(self) -> str:
        return self.row.path

    @property
    def status(self) -> State:
        return self.row.state

    @property
    def phase(self) -> Phase:
        return self.row.phase

    @property
    def attempt_number(self) -> int:
        return self._task.attempt_number

    @property
    def started(self) -> float:
        """When the attempt began, also after a resume."""
        return self.row.attempt_started or 0

    @property
    def repeats_work(self) -> bool:
        """Whether the work of this attempt had begun before, and was cut off."""
        return self._task.repeats_work

    @property
    def fails_parent(self) -> bool:
        return self._task.fails_parent

    @property
    def folder(self) -> Path:
        """The workspace, or the worktree that it works in."""
        return self._task.folder

    @property
    def agent(self) -> AgentSpec | None:
        return self._task.agent

    @property
    def team(self) -> TeamSpec | None:
        """The team whose members and checks its delegated children may use."""
        return tree.team_of(self._task)

    # The tasks around it.

    @property
    def parent(self) -> Self | None:
        return self._view_of(self._task.parent) if self._task.parent else None

    @property
    def children(self) -> Mapping[str, Self]:
        return _Children(self._task.children, self._view_of)

    def lineage(self) -> tuple[Self, ...]:
        """This task, its parent, and so on up to the root."""
        return tuple(map(self._view_of, self._task.lineage()))

    def descendants(self) -> Iterator[Self]:
        return map(self._view_of, self._task.descendants())

    @property
    def graph(self) -> "networkx.DiGraph[str]":
        """The dependencies among its children. A child that has none, either way, may be absent."""
        return self._task.graph

    # Its values. They hold secrets, and must be masked before they are stored or shown.

    def render(self, template: Template) -> str:
        """The text with its placeholders filled in."""
        return template.text(self.lookup)

    def lookup(self, reference: Reference) -> Json:
        return placeholders.lookup(self._task, reference)

    def output(self) -> Json:
        """It may have been cut, if it passed the limit."""
        return self._task.output()[0]

    def whole_output(self, needed_by: str) -> Json:
        return placeholders.whole_output(self._task, needed_by)

    def source(self) -> Json:
        """Its item, or the inputs of a check's workflow."""
        return self._task.source()

    def inputs(self) -> dict[str, Json]:
        """Those of a task that is a workflow."""
        return placeholders.inputs_of(self._task)

    def variables(self) -> dict[str, Json]:
        """What a user's Python is given: the inputs, the item and the dependencies' outputs."""
        return placeholders.variables(self._task)

    def unmasked(self, data: Json, subject: str) -> Json:
        return self._task.unmasked(data, subject)

    # Its stored attempts.

    def last_attempt(self) -> Attempt:
        return self._task.run.store.tasks.last_attempt(self.row.id)

    def previous_attempt(self) -> Attempt | None:
        """The failed attempt that this one follows."""
        return self._task.previous_attempt()

    def failure_report(self) -> dict[str, Json]:
        """What an agent is told of its failure."""
        return inbox.failure_report(self._task)


class _Children(Mapping[str, Any]):
    def __init__(self, tasks: Mapping[str, Task], view_of: Callable[[Task], Any]) -> None:
        self._tasks, self._view_of = tasks, view_of

    def __getitem__(self, name: str) -> Any:
        return self._view_of(self._tasks[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)
