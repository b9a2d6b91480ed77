"""A task and its run as data: where the task stands in the tree, how far it has come, and what it has produced."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orxtra.core.data import Json, as_text, plain, shorten, to_json
from orxtra.core.errors import TaskError
from orxtra.core.events import run_principal
from orxtra.core.limits import MAX_OUTPUT_BYTES, MIB
from orxtra.core.secrets import holds_mask
from orxtra.core.states import MOVES, Origin, Phase, Reason, State
from orxtra.core.summary import CheckSummary, for_agents
from orxtra.engine.state import Lifetime, StateKey, TaskState
from orxtra.engine.timeouts import Clocks
from orxtra.execution.capture import Capture
from orxtra.execution.executor import Confinement
from orxtra.files.secrets import WorkspaceSecrets
from orxtra.spec.graph import dependency_graph
from orxtra.spec.plan import Plan
from orxtra.spec.task_spec import TaskSpec
from orxtra.store.runs import RunRow
from orxtra.store.secrets import output_subject, source_subject
from orxtra.store.store import Store
from orxtra.store.tasks import Attempt, TaskRow

if TYPE_CHECKING:
    from networkx import DiGraph

log = logging.getLogger(__name__)

IN_MEMORY = frozenset(TaskRow.__dataclass_fields__)
MAX_ERROR_CHARACTERS = 4000
MAX_ITEM_CHARACTERS = 200
MAX_SUMMARY_CHARACTERS = 4000

FOLLOWS_FAILURE = StateKey("attempt.follows_failure", bool, Lifetime.ATTEMPT)
REVISION = StateKey("revision.request", str, Lifetime.TASK)  # the latest


class RunRecords:
    """What a task needs of its run in order to store things. `Run` adds what it takes to do work."""

    def __init__(self, row: RunRow, plan: Plan, store: Store, workspace: Path, secrets: WorkspaceSecrets) -> None:
        self.id, self.row, self.plan, self.principal = row.id, row, plan, run_principal(row.id)
        self.store, self.workspace, self.secrets = store, workspace, secrets
        self.size = self.ended = 0  # counts of tasks, without the root
        self.cleanup = AsyncExitStack()  # closed when the owner leaves

    def emit(self, type: str, data: Json, *, task: str | None = None) -> None:
        self.store.events.emit(
            type,
            self.secrets.mask_data(data),
            principal=self.principal,
            run_id=self.id,
            task=task or None,
            depth=self.row.depth,
        )

    def warn(self, message: str, *, task: str | None = None) -> None:
        self.emit("run.warning", {"message": message}, task=task)


class Task:
    def __init__(self, run: RunRecords, spec: TaskSpec, row: TaskRow, parent: "Task | None") -> None:
        self.run, self.spec, self.row, self.parent = run, spec, row, parent
        self.transaction = run.store.transaction
        self.children: dict[str, Task] = {}
        self.position: tuple[int, ...] = (*parent.position, len(parent.children)) if parent else ()
        self._lineage: tuple[Task, ...] = (self, *parent.lineage()) if parent else (self,)

        self.agent = spec.action.agent
        self.copy_folder: Path | None = None  # where it and its descendants work, if not where its parent does
        self.confinement: Confinement | None = None  # of the agents that work there
        self.inputs: dict[str, Json] | None = None  # a workflow's, once they have been worked out for this attempt
        self.worker: tuple[int, str] | None = None  # an attempt, and the cluster worker that last took work of it

        self.runner: asyncio.Task[None] | None = None
        self.clocks = Clocks(row.state)
        self.repeats_work = False
        self.busy = 0  # 1 if it is doing anything but wait, plus 1 for each busy child
        self.staged: dict[str, Any] = {}
        self.staged_writes: tuple[Callable[[], object], ...] = ()

    def __repr__(self) -> str:
        return f"<Task {self.path!r} {self.status}>"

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

    def lineage(self) -> tuple["Task", ...]:
        """This task, its parent, and so on up to the root."""
        return self._lineage

    def descendants(self) -> Iterator["Task"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()

    @property
    def folder(self) -> Path:
        return next((task.copy_folder for task in self._lineage if task.copy_folder), self.run.workspace)

    @cached_property
    def graph(self) -> "DiGraph[str]":
        """The dependencies among its children, by name. `tree` drops it when they change."""
        return dependency_graph({name: child.spec.depends_on for name, child in self.children.items()})

    # Storing.

    def stage(self, **columns: Any) -> None:
        """Change columns of the task's row. They are stored with the next `save` or `transition`."""
        self.staged.update(columns)
        for name in columns:
            if name in IN_MEMORY:
                setattr(self.row, name, columns[name])

    def save(self, **columns: Any) -> None:
        if columns:
            self.stage(**columns)
        if self.staged or self.staged_writes:
            writes, self.staged_writes = self.staged_writes, ()
            with self.transaction():
                for write in writes:
                    write()
                if self.staged:
                    self.run.store.tasks.update(self.row.id, self.staged)
            self.staged = {}

    def transition(self, state: State, reason: Reason | None = None, **data: Json) -> None:
        """Change state, and store that with its event and all that has been staged."""
        if (state, reason) == (self.status, self.row.reason):
            self.save()
            return
        assert state in MOVES[self.status], f"{self.path}: {self.status} cannot become {state}"
        self.force(state, reason, **data)

    def force(self, state: State, reason: Reason | None = None, **data: Json) -> None:
        """Like `transition`, for a resume or a new round, which alone may reopen a task."""
        with self.transaction():
            if self.parent:  # the run's own events speak for the root
                self.run.ended += state.ended - self.status.ended
                self.emit(f"task.{state}", **event_data(self.row, reason), **data)
            self.save(state=state, reason=reason)
        log.debug("%s: %s in phase %s", self.path or "the run", state, self.phase)
        self.clocks.follow(state)

    def emit(self, type: str, /, **data: Json) -> None:
        self.run.emit(type, data, task=self.path)

    def stage_error(self, message: str) -> str:
        error = shorten(self.run.secrets.mask(message), MAX_ERROR_CHARACTERS)
        self.stage(error=error, ended=time.time())
        return error

    def source(self) -> Json:
        """Its item, or the inputs of a check's workflow, with secrets put back."""
        return self.unmasked(self.row.source, source_subject(self.row.id))

    def unmasked(self, data: Json, subject: str) -> Json:
        """Stored data with its secrets put back. It must be masked again before it is stored or shown."""
        return self.run.secrets.restore(data, self.run.store.secrets.references(subject)) if holds_mask(data) else data

    @property
    def result(self) -> "Result":
        return Result(self)

    @property
    def state(self) -> TaskState:
        """Its typed stored values, and its recorded steps."""
        return TaskState(self.run.store.db, self.row.id, self.save)

    def stop(self) -> None:
        """Cancel its coroutine, once: a second cancellation would interrupt its cleanup."""
        if self.runner:
            runner, self.runner = self.runner, None
            runner.cancel()


class Result:
    """What a task's attempts produce. A change is staged in memory, and stored with the next change of phase."""

    def __init__(self, task: Task) -> None:
        self._task, self._row, self._run = task, task.row, task.run

    def set_output(self, output: Json, *, cut: bool = False) -> None:
        """For work that has an output even when it fails. `cut` says that part of it has already been left out."""
        output, references = self._run.secrets.mask_with_references(output)
        text = output if isinstance(output, str) else to_json(output)
        if len(text) > MAX_OUTPUT_BYTES // 4:  # a character takes up to four bytes
            capture = Capture()
            capture.write(text.encode(errors="replace"))
            if capture.cut:
                output, cut = capture.text(), True
        self._task.stage(output=output, cut=cut)
        if references:
            subject = output_subject(self._row.id, self._row.attempts)
            self._run.store.secrets.save_references(subject, self._run.id, [None] if cut else references)

    def set_text(self, **columns: str | None) -> None:
        """Stage the attempt's `log`, `diff` or `error`."""
        self._task.stage(**{name: self._run.secrets.mask(text) if text else None for name, text in columns.items()})

    def with_next_save(self, write: Callable[[], object]) -> None:
        """Have `write` share the commit of the next change of state, step or reservation."""
        self._task.staged_writes += (write,)

    def save(self) -> None:
        """Store what is staged now."""
        self._task.save()

    def output(self) -> Json:
        """With its secrets put back. It may have been cut, if it passed the limit."""
        return self._output()[0]

    def whole_output(self, needed_by: str) -> Json:
        output, cut = self._output()
        if cut:
            raise TaskError(
                f"{needed_by} needs the output of {self._row.path or 'the run'}, which passed the limit of "
                f"{MAX_OUTPUT_BYTES // MIB} MiB and was cut; write it to a file instead",
                final=True,
            )
        return output

    def _output(self) -> tuple[Json, bool]:
        row, staged = self._row, self._task.staged
        output, cut = (staged["output"], staged["cut"]) if "output" in staged else self._run.store.tasks.output(row.id)
        return self._task.unmasked(output, output_subject(row.id, row.attempts)), cut

    def encoded_output(self) -> tuple[str, bool]:
        """The stored output as JSON text, with its secrets masked, and whether it was cut."""
        return self._run.store.tasks.encoded_output(self._row.id)

    def verdict(self) -> tuple[str | None, list[CheckSummary]]:
        """The stored error and checks."""
        return self._run.store.tasks.verdict(self._row.id)

    def last_attempt(self) -> Attempt:
        return self._run.store.tasks.last_attempt(self._row.id)

    def earlier_attempts(self, since: int) -> list[Attempt]:
        return self._run.store.tasks.earlier_attempts(self._row.id, since=since)

    @property
    def revision(self) -> str | None:
        """If earlier work of the task's was accepted and then sent back: who asked for what."""
        return self._task.state.get(REVISION)

    def previous_attempt(self) -> Attempt | None:
        """The failed attempt that this one follows, in the current round. A request for a revision is among its faults.

        That holds for the retries of a revision too, which would otherwise forget what they were for.
        """
        if FOLLOWS_FAILURE not in self._task.state:
            return None
        previous, revision = self.earlier_attempts(self._row.attempts - 1)[0], self._task.state.get(REVISION)
        if not revision:
            return previous
        if previous.error and all(check.passed for check in previous.checks):  # its work failed, and not a check
            return replace(previous, error=f"{previous.error}\n\n{revision}")
        request = CheckSummary(name="revision", passed=False, message=revision)
        return replace(previous, checks=[*previous.checks, request])

    def failure_report(self, *, for_person: bool = False) -> dict[str, Json]:
        """What a failed task hands up. Only a person is shown hidden tests."""
        attempt, shown = self.last_attempt(), plain if for_person else for_agents
        return {
            "task": self._row.path,
            "attempts": attempt.number,
            "error": attempt.error,
            "failed_checks": [shown(each) for each in attempt.checks if not each.passed],
            "summary": shorten(as_text(attempt.output), MAX_SUMMARY_CHARACTERS),
        }


def event_data(row: TaskRow, reason: Reason | None) -> dict[str, Json]:
    """What the event of a change of state says of the task."""
    data: dict[str, Json] = {"attempt": row.attempts, "reason": reason}
    if row.origin is Origin.ITEM:
        data["item"] = as_text(row.source)[:MAX_ITEM_CHARACTERS]
    if row.item_name:
        data["item_name"] = row.item_name
    return data
