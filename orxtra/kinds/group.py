"""`subtasks`, and `workflow`, which reads them from another file: runs its children. Its output is made of theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from orxtra.core.data import Json, parse_json, shorten, to_json
from orxtra.core.errors import TaskError
from orxtra.core.secrets import MASK
from orxtra.core.states import Origin, State
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind
from orxtra.engine.placeholders import feedback
from orxtra.engine.scheduler import Scheduler
from orxtra.execution.capture import Capture
from orxtra.spec.context import TaskTable
from orxtra.spec.documents import SourceLocation
from orxtra.spec.graph import sibling_graph, written_name
from orxtra.spec.inputs import InputSpec, given_inputs
from orxtra.spec.keys import REQUIRED, Key, template
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import Template
from orxtra.spec.values import Pattern, Table, Tasks, Text

MOST_FAILURES_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class RunGroup(TaskKind):
    kind = "group"
    container = resets_children = True
    other_keys: ClassVar = {
        "output": Key(str),
        "pattern": Key(Pattern, default="parallel"),
        "subtasks": Key(Tasks, default=REQUIRED, in_workflow=False),
    }

    children: Mapping[str, TaskSpec] = field(default_factory=dict)
    output: Template | None = None
    inputs: dict[str, InputSpec] | None = None
    given: Mapping[str, Json] = field(default_factory=dict)

    @classmethod
    def read(cls, table: TaskTable) -> "RunGroup | None":
        return read_group(table, table.at("subtasks"))

    async def run(self, attempt: AttemptContext) -> None:
        children = enter_group(attempt)
        await run_children(attempt, children)
        conclude(attempt, children)


def read_group(table: TaskTable, tasks: SourceLocation) -> RunGroup:
    context = table.context
    if not context.has_room_below(table.location):
        return RunGroup()
    context.load.count(len(tasks.value), tasks)
    sequential = table.values.get("pattern") == "sequential"
    graph, locations = sibling_graph(tasks, sequential=sequential)
    inner = replace(context, depth=context.depth + 1)
    children: dict[str, TaskSpec] = {}
    previous = None
    for each in locations:
        name = written_name(each)
        children[name] = context.load.read_task(each, table.scope.child(name, graph), inner, previous)
        previous = name if sequential else None
    return RunGroup(children=children, output=written_output(table, children))


def written_output(table: TaskTable, children: Mapping[str, TaskSpec]) -> Template | None:
    written, scope = table.values.get("output"), replace(table.scope, children=children)
    return None if written is None else template(written, table.inside("output", scope=scope))


def enter_group(attempt: AttemptContext) -> list[AttemptContext]:
    """Returns its written children. Wrong inputs fail the group here, before any of them starts."""
    if attempt.spec.action.inputs is not None:
        attempt.values.inputs()
    return [child for child in attempt.children.values() if child.row.origin is Origin.PLAN]


def scheduler_for(attempt: AttemptContext, *, fail_fast: bool = False) -> Scheduler:
    limit = attempt.spec.max_concurrency if attempt.parent else None  # the root's counts slots
    return attempt.children.scheduler(limit=limit, fail_fast=fail_fast)


async def run_children(attempt: AttemptContext, children: Sequence[AttemptContext]) -> None:
    async with scheduler_for(attempt, fail_fast=attempt.spec.fail_fast) as scheduler:
        scheduler.add(child.row.name for child in children)
        await scheduler.join()


def conclude(attempt: AttemptContext, children: Sequence[AttemptContext]) -> None:
    """Fail if a child did, or else produce the group's output."""
    raise_for_failures(attempt, children)
    if output := attempt.spec.action.output:
        attempt.result.set_output(output.value(attempt.values.lookup))
    else:
        gather_outputs(attempt, children, by_name=True)


def gather_outputs(attempt: AttemptContext, children: Sequence[AttemptContext], *, by_name: bool) -> None:
    """Produce an object of the children's outputs, or an array. It is joined as text, so that memory stays flat."""
    joined, any_cut = Capture(), False
    joined.write(b"{" if by_name else b"[")
    for index, child in enumerate(children):
        has_output = by_name or child.row.state is State.COMPLETED
        encoded, cut = child.result.encoded_output() if has_output else ("null", False)
        if MASK in encoded:
            encoded = to_json(child.result.output())
        joined.write(f"{',' if index else ''}{f'{to_json(child.row.name)}:' if by_name else ''}{encoded}".encode())
        any_cut |= cut
    joined.write(b"}" if by_name else b"]")
    attempt.result.set_output(joined.text() if joined.cut else parse_json(joined.text()), cut=joined.cut or any_cut)


def raise_for_failures(attempt: AttemptContext, children: Sequence[AttemptContext]) -> None:
    failed = [child for child in children if child.row.fails_parent]
    failed = [child for child in failed if child.row.state.failed] or failed  # the cancelled ones are not the cause
    if not failed:
        return
    attempts = {child.row.name: child.result.last_attempt() for child in failed[:MOST_FAILURES_NAMED]}
    attempt.result.set_text(log="\n\n".join(f"{name}: {feedback(each)}" for name, each in attempts.items()))
    causes = [(name, (each.error or "it was cancelled").partition("\n")[0]) for name, each in attempts.items()]
    lines = [f"{name} failed: {shorten(cause, 500)}" for name, cause in causes]
    if len(failed) > len(lines):
        lines.append(f"and {len(failed) - len(lines):,} more")
    starved = attempt.budget.ran_out and any(child.budget.ran_out for child in failed)  # so would another round be
    raise TaskError("\n".join(lines), final=starved)


class WorkflowFromFile(RunGroup):
    other_keys: ClassVar = {"workflow": Key(Text, default=REQUIRED), "inputs": Key(Table), "output": Key(str)}

    @classmethod
    def read(cls, table: TaskTable) -> RunGroup | None:
        workflow = table.context.load.read_workflow(table.values["workflow"], table.at("workflow"), table.context)
        if not workflow:
            return None
        group, table.called_settings = workflow.group, workflow.settings
        return RunGroup(
            children=group.children,
            output=written_output(table, group.children) or group.output,
            inputs=group.inputs,
            given=given_inputs(group.inputs or {}, table),
        )
