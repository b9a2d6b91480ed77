"""The tasks that an agent makes: the tools that add them, waiting for them, and saying how they ended."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Annotated, TypeAlias

from pydantic import Field, WithJsonSchema

from orxtra.agents.builtin.last_message import GIVEN_UP
from orxtra.agents.tools.tool import SomeText, Tool, ToolContext, tool
from orxtra.core.data import Json, as_text
from orxtra.core.errors import Refused, TaskError
from orxtra.core.states import Origin, Phase, Reason, State
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import AgentHooks
from orxtra.engine.scheduler import Scheduler
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.plan import walk
from orxtra.spec.task_spec import TaskSpec

# A child's: when the ending was that its parent's agent has been told of.
HEARD = StateKey("agent.heard", dict[str, float | None], Lifetime.TASK)

# Only the types, without which Gemini would take each key for an object. The loader has the better errors for the rest.
TASK_IN_WORKFLOW = {
    "type": "object",
    "properties": {
        **{key: {"type": ["string", "null"]} for key in ("name", "task_prompt", "agent")},
        **{key: {"type": ["array", "null"], "items": {"type": "string"}} for key in ("depends_on", "checks")},
    },
}
AskedTask: TypeAlias = Annotated[dict[str, Json], WithJsonSchema(TASK_IN_WORKFLOW)]
Duration: TypeAlias = Annotated[float | str, Field(description='Seconds, or text such as "10m".')]


def delegated(task: AttemptContext) -> list[AttemptContext]:
    return [child for child in task.children.values() if child.row.origin is Origin.DELEGATED]


def is_own(child: AttemptContext) -> bool:
    return child.spec.action.done_by_its_maker


def is_heard(child: AttemptContext) -> bool:
    """Of this very ending: a resume may have run the task again since."""
    return bool(child.state.get(HEARD) == _ending_of(child))


def mark_heard(child: AttemptContext) -> None:
    child.state[HEARD] = _ending_of(child)


def _ending_of(child: AttemptContext) -> Json:
    return {"at": child.result.last_attempt().ended}


@asynccontextmanager
async def children_of(task: AttemptContext) -> AsyncIterator["Children"]:
    """They run, from wherever they stood, for as long as the block lasts."""
    async with task.children.scheduler() as scheduler:
        children = Children(task, scheduler)
        for child in delegated(task):
            children.schedule(child)
        yield children


class Children:
    def __init__(self, task: AttemptContext, scheduler: Scheduler) -> None:
        self.task, self.scheduler = task, scheduler

    def add(self, spec: TaskSpec, table: dict[str, Json]) -> None:
        self.task.children.add(spec, Origin.DELEGATED, {spec.name: table})
        self.schedule(self.task.children[spec.name])

    def open(self) -> list[AttemptContext]:
        return [self.task.children[name] for name in self.scheduler.open]

    def schedule(self, child: AttemptContext) -> None:
        self.scheduler.add([child.row.name], held=_waits_for_its_maker(child))

    def named(self, name: str) -> AttemptContext:
        """By its name, or by its path."""
        child = self.task.children.get(name.removeprefix(f"{self.task.row.path}/"))
        if child is None or child.row.origin is not Origin.DELEGATED:
            made = ", ".join(each.row.name for each in delegated(self.task)) or "none"
            raise TaskError(f"you have made no task named {name!r}. Those you have made: {made}")
        return child

    async def settle(self, child: AttemptContext) -> None:
        """Wait, holding no slot, until it has ended or can never run."""
        if blocker := self._own_work_before(child):
            raise TaskError(
                f"that would wait for ever, since {blocker.row.name} is yours to do: "
                "enter it with start_task, and leave it with end_task"
            )
        await self.task.waits.until(Reason.CHILD, lambda: child.row.name not in self.scheduler.open)

    def unheard_failures(self) -> list[AttemptContext]:
        return [child for child in delegated(self.task) if child.row.fails_parent and not is_heard(child)]

    def report(self, child: AttemptContext) -> str:
        """Its output, or its escalation."""
        if child.row.state is State.COMPLETED:
            return as_text(child.result.output()) or "[It completed, with no output.]"
        payload = child.result.failure_report()
        unrun = (
            f"it was {child.row.state}"
            if child.row.state.ended
            else "it cannot run, since a task that it depends on failed"
        )
        return json.dumps(payload | {"error": payload["error"] or unrun}, ensure_ascii=False)

    def _own_work_before(self, child: AttemptContext) -> AttemptContext | None:
        import networkx  # slow to import, and most agents make no tasks

        graph = networkx.subgraph_view(self.task.children.graph, filter_node=lambda name: name in self.scheduler.open)
        names = [child.row.name, *(networkx.ancestors(graph, child.row.name) if child.row.name in graph else ())]
        waiting = (self.task.children[name] for name in sorted(names) if name in self.scheduler.open)
        return next(filter(_waits_for_its_maker, waiting), None)


def _waits_for_its_maker(child: AttemptContext) -> bool:
    if not is_own(child) or child.row.phase.is_past_work:
        return False
    return not (child.row.phase is Phase.WORK and GIVEN_UP in child.state)


def delegation_tools(children: Children, hooks: AgentHooks) -> list[Tool]:
    async def create(context: ToolContext, **keys: Json) -> None:
        table = {key: value for key, value in keys.items() if value}
        spec = load_child(context.task, table)
        if (vetted := await hooks.vet(context, table, spec)) != table:
            table, spec = vetted, load_child(context.task, vetted)
        context.with_result(children.add, spec, table)

    @tool
    async def create_task(
        context: ToolContext,
        name: SomeText,
        task_prompt: SomeText,
        agent: SomeText = "",
        depends_on: Sequence[str] = (),
        checks: Sequence[str] = (),
    ) -> str:
        """Add a child task. With `agent`, that agent does it as soon as the tasks in `depends_on` have completed; it
        sees only `task_prompt`, where {NAME_output} stands for a dependency's output. With no `agent` it is yours, to
        enter with start_task. `checks` must pass for it to complete."""
        await create(context, name=name, task_prompt=task_prompt, agent=agent, depends_on=depends_on, checks=checks)
        return f"Created {name}. " + ("It starts as soon as it is ready." if agent else "Enter it with start_task.")

    @tool
    async def create_workflow(context: ToolContext, name: SomeText, goal: SomeText, tasks: list[AskedTask]) -> str:
        """Add a group of tasks, which run side by side as far as their `depends_on` allows. Each has a `name`, an
        `agent` and a `task_prompt`, and may have lists of names as `depends_on` and `checks`. An entry with `tasks` of
        its own is a group."""
        if not tasks:
            raise TaskError("a workflow needs at least one task")
        await create(context, name=name, goal=goal, tasks=tasks)
        return f"Created {name}, which now runs."

    @tool
    async def create_wait_for(context: ToolContext, name: SomeText, event: SomeText, timeout: Duration) -> str:
        """Add a child task that waits for an event of that type, and fails after `timeout`. Its output is the event's
        data."""
        await create(context, name=name, event=event, timeout=timeout or "0s")
        return f"Created {name}, which now waits."

    @tool
    async def await_task(context: ToolContext, name: SomeText) -> str:
        """Wait until a task that you made has ended. You get its output or, if it failed, what went wrong."""
        child = children.named(name)
        await children.settle(child)
        context.with_result(mark_heard, child)
        context.how_to_read_rest = "To read the rest, have a task write it to a file"
        return children.report(child)

    offer = _offer(children.task)
    makers = [replace(each, description=f"{each.description}\n{offer}") for each in (create_task, create_workflow)]
    return [*makers, create_wait_for, await_task]


def load_child(task: AttemptContext, table: dict[str, Json]) -> TaskSpec:
    try:
        spec = task.run.plan.read_delegated(table, task.children.team, task.children)
    except Refused as error:
        raise TaskError(f"nothing was created:\n{error}") from None
    if nobodys := [each.name for each in walk(spec) if each is not spec and each.action.done_by_its_maker]:
        raise TaskError(f"nothing was created: every task in a workflow needs an `agent`: {', '.join(nobodys)}")
    return spec


def _offer(task: AttemptContext) -> str:
    team = task.children.team
    if not team:
        return "You have no team, so you can name no agent and no check."
    agents = (f"- {name}: {agent.description}".removesuffix(": ") for name, agent in team.agents.items())
    checks = (f"- {name}: {command.written}" for name, command in team.checks.items())
    return "\n".join(["The agents:", *agents, "The checks:" if team.checks else "There are no checks.", *checks])
