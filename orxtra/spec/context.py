"""What a kind of task or check is given to read its keys: its table, and what is shared while one plan loads."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from orxtra.core.limits import MAX_NESTING, MAX_TASKS
from orxtra.spec.agents import TeamSpec
from orxtra.spec.documents import TOO_MANY_TASKS, SourceLocation
from orxtra.spec.files import SourceFiles
from orxtra.spec.keys import WrittenTable
from orxtra.spec.placeholders import NameScope

if TYPE_CHECKING:
    from orxtra.spec.library import Library
    from orxtra.spec.task_spec import Action, TaskSpec

Settings: TypeAlias = dict[str, Any]
"""The fields of a `TaskSpec` that a table sets. Those it leaves out are absent, so that two tables can be merged."""


class BuiltWorkflow(NamedTuple):
    name: str
    group: "Action"
    settings: Settings


@dataclass
class Load:
    """Shared by every file of one plan. The loader hands in its own functions, for the kinds that hold other tasks."""

    files: SourceFiles
    read_task: Callable[[SourceLocation, NameScope, "Context", str | None], "TaskSpec"]
    read_workflow: Callable[[str, SourceLocation, "Context"], BuiltWorkflow | None]
    rehearsal: str | None = None
    tasks: int = 0
    secrets: list[str] = field(default_factory=list)
    libraries: dict[str, "Library"] = field(default_factory=dict)
    workflows: dict[object, tuple[BuiltWorkflow | None, int]] = field(default_factory=dict)

    def count(self, tasks: int, location: SourceLocation) -> None:
        self.tasks += tasks
        if self.tasks > MAX_TASKS:
            location.error(TOO_MANY_TASKS)
            raise self.files.report.refusal()


@dataclass(frozen=True)
class Context:
    load: Load
    open_files: tuple[str, ...]  # the workflow files that led here; the last is being read
    depth: int = 0
    inherited: tuple[tuple[str, Any], ...] = ()  # settings that a group hands down
    team: TeamSpec | None = None

    @cached_property
    def library(self) -> "Library":
        from orxtra.spec.library import Library  # only agents need it

        folder = posixpath.dirname(self.open_files[-1])
        if folder not in self.load.libraries:
            self.load.libraries[folder] = Library(self.load.files, folder, self.load.rehearsal)
        return self.load.libraries[folder]

    def has_room_below(self, location: SourceLocation) -> bool:
        if self.depth >= MAX_NESTING:
            location.error(f"its tasks are nested deeper than the limit of {MAX_NESTING}")
        return self.depth < MAX_NESTING


@dataclass(slots=True)
class TaskTable(WrittenTable):
    """A table of a workflow file."""

    context: Context = field(kw_only=True)
    previous: str | None = None  # the task before this one in a sequential group
    called_settings: Settings = field(default_factory=dict)  # those of the workflow file that the task runs

    def inside(self, *steps: str | int, scope: NameScope | None = None, values: Any = None) -> "TaskTable":
        location, values = self.location.at(*steps), self.values if values is None else values
        return TaskTable(location, scope or self.scope, values, self.previous, context=self.context)
