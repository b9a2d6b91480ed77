"""How a turn ends, and which task each call belongs to."""

import json
from dataclasses import replace
from typing import Annotated, TypeAlias

from pydantic import Field

from orxtra.agents.builtin.children import Children, is_own, mark_heard
from orxtra.agents.builtin.conversation import Progress
from orxtra.agents.builtin.last_message import (
    GIVEN_UP,
    blocked_reason,
    note_dispute,
    without_objections,
    without_thinking,
)
from orxtra.agents.tools.tool import SomeText, Tool, ToolContext, tool
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.json_schema import embedded
from orxtra.core.states import State
from orxtra.engine.checks import pass_prechecks
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import AgentSpec

Output: TypeAlias = Annotated[Json, Field(description="The result as data, if the task asks for that.")]

ENTERED = StateKey("agent.entered", bool, Lifetime.TASK)  # a strict agent's task has passed its pre-checks


class Boundaries:
    """For a conversation that is no task's work, such as a review: `end_task` or a plain reply just ends the turn."""

    strict = False

    def __init__(self, task: AttemptContext, output_schema: Json = None) -> None:
        self.task, self._output_schema = task, output_schema

    def tools(self) -> list[Tool]:
        @tool
        async def end_task(context: ToolContext, summary: str, output: Output = None, failed: bool = False) -> str:
            """End the active task when its work is done. `summary` is its result, unless you give `output`.

            If you cannot do the work, set `failed` and say why in `summary`. That is far better than faking a result
            or getting around a check.
            """
            output = without_thinking(output) if isinstance(output, str) else output
            return await self.end(context, without_thinking(summary), output, failed=failed)

        return [end_task if self._output_schema is None else _asking_for(self._output_schema, end_task)]

    def active(self, progress: Progress) -> AttemptContext:
        return self.task

    def admit(self, progress: Progress, tool_name: str) -> None:
        """Refuse a call that belongs to no task."""
        if progress.ending:
            raise TaskError("this call was not run, because the task had already ended")
        if self.strict and not progress.started and tool_name != "start_task":
            name = self.task.row.name
            raise TaskError(f'this call was not run, because no task is active: call start_task("{name}")')

    async def end(self, context: ToolContext, summary: str, output: Json, *, failed: bool) -> str:
        context.with_result(context.conversation.end_turn, summary, output, failed=failed)
        return "Ended."


class TaskBoundaries(Boundaries):
    """For the agent that works on a task, and may enter subtasks of its own."""

    def __init__(self, children: Children, agent: AgentSpec) -> None:
        super().__init__(children.task, children.task.spec.output_schema)
        self._children, self._rules, self.strict = children, agent.tools, agent.strict

    def tools(self) -> list[Tool]:
        @tool
        async def start_task(context: ToolContext, name: SomeText) -> str:
            """Enter a task: the one that you were given, or a subtask that you made for yourself."""
            progress = context.conversation.progress
            row = self.task.row
            own_names = row.name, row.path, row.name.partition("[")[0]  # an item's, or its list's
            if name in own_names and (self._is_outside(progress) or name not in self.task.children):
                await pass_prechecks_once(self.task)
                progress.started = True
                return f"You are in the task {self.task.row.name}."
            if self._is_outside(progress):
                raise TaskError(f"your task is named {self.task.row.name!r}: start that first")
            return await self._start_subtask(context, self._children.named(name))

        offered = self.strict or self._rules.allows("create_task")
        return [start_task, *super().tools()] if offered else super().tools()

    def active(self, progress: Progress) -> AttemptContext:
        return self.task.children.get(progress.subtask or "", self.task)

    async def end(self, context: ToolContext, summary: str, output: Json, *, failed: bool) -> str:
        active, reply = self.active(context.conversation.progress), context.conversation.last_reply
        message = f"{without_thinking(reply.text) if reply else ''}\n\n{summary}"
        if reason := blocked_reason(message):
            summary, failed = reason, True
        note_dispute(active, message)
        if active is not self.task:
            return await self._end_subtask(context, active, summary if failed or output is None else output, failed)
        if failed:  # its open children end with the attempt
            return await super().end(context, summary, output, failed=True)
        children = self._children
        if not self._rules.allows("await_task"):  # it has no other way to wait
            for child in children.open():
                await children.settle(child)
        if still_open := children.open():
            ways = (f"{each.row.name} ({'start_task' if is_own(each) else 'await_task'})" for each in still_open)
            raise TaskError(f"the task cannot end while its children are open. See to these: {', '.join(ways)}")
        if unheard := children.unheard_failures():
            for child in unheard:
                context.with_result(mark_heard, child)
            reports = "\n".join(map(children.report, unheard))
            raise TaskError(f"the task has not ended, since children failed. Mend that, or end it again.\n{reports}")
        if self.task.spec.output_schema is not None:
            summary = without_objections(summary)
        return await super().end(context, summary, output, failed=False)

    def _is_outside(self, progress: Progress) -> bool:
        return self.strict and not progress.started

    async def _start_subtask(self, context: ToolContext, child: AttemptContext) -> str:
        progress = context.conversation.progress
        if not is_own(child):
            raise TaskError(f"{child.row.name} is not yours to do, and starts by itself")
        if progress.subtask:
            raise TaskError(f"you are in the subtask {progress.subtask}: end that first")
        for name in child.spec.depends_on:
            await self._children.settle(self.task.children[name])
        if child.row.name not in self._children.scheduler.open:
            why = f"it is {child.row.state}" if child.row.state.ended else "a task that it depends on failed"
            raise TaskError(f"{child.row.name} cannot be entered, since {why}. Make a new task if there is more to do")

        def enter() -> None:
            self.task.children.begin(child.row.name)
            progress.subtask = child.row.name

        assert child.spec.action.prompt
        prompt = child.values.render(child.spec.action.prompt)
        context.with_result(enter)
        return f"You are in the subtask {child.row.name}, until you call end_task:\n{prompt}"

    async def _end_subtask(self, context: ToolContext, child: AttemptContext, output: Json, failed: bool) -> str:
        if not context.note:
            with self.task.state.transaction():
                if failed:
                    child.state[GIVEN_UP] = output
                else:
                    child.result.set_output(output)
                    child.result.finish_work()
                context.remember("handed in")
            self._children.scheduler.release(child.row.name)
        await self._children.settle(child)

        def leave() -> None:
            context.conversation.progress.subtask = None
            mark_heard(child)

        context.with_result(leave)
        outcome = "completed." if child.row.state is State.COMPLETED else f"failed: {self._children.report(child)}"
        return f"You are back in {self.task.row.name}. The subtask {child.row.name} {outcome}"


def _asking_for(output_schema: Json, end_task: Tool) -> Tool:
    """The schema is also given in words, since some providers take only a part of JSON Schema."""
    output, definitions = embedded(output_schema, "#/properties/output")
    parameters = end_task.parameters | {"properties": end_task.parameters["properties"] | {"output": output}}
    demand = f"Give `output`, which must fit this JSON Schema: {json.dumps(output_schema)}"
    return replace(end_task, description=f"{end_task.description} {demand}", parameters=parameters | definitions)


async def pass_prechecks_once(task: AttemptContext) -> None:
    """The pre-checks of a strict agent's task wait for it to be entered."""
    if task.spec.action.runs_own_prechecks and not task.state.get(ENTERED):
        await pass_prechecks(task)
        task.state[ENTERED] = True
