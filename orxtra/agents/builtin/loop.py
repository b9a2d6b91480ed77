"""The loop: ask the model, run its calls in order, look at the step, and go on until the turn ends.

All that it knows is in the stored conversation, so it starts and resumes in the same way.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from orxtra.agents.builtin.boundaries import Boundaries
from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.last_message import GaveUp, complaint
from orxtra.agents.builtin.providers import ask, wait_for_keys
from orxtra.agents.builtin.repeats import Repeats
from orxtra.agents.builtin.window import Window
from orxtra.agents.models.catalog import context_window
from orxtra.agents.models.interface import Call, Reply, Request, Result, TooLong
from orxtra.agents.tools.tool import Tool, ToolContext, bounds_of
from orxtra.agents.tools.toolbox import Toolbox, tools_of
from orxtra.core.data import Json, shorten
from orxtra.core.errors import TaskError, WorkLost
from orxtra.core.limits import MAX_LOSSES
from orxtra.core.money import Spending
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import AgentHooks, services_of
from orxtra.engine.state import StateKey
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import ScriptVerdict
from orxtra.spec.agents import AgentSpec
from orxtra.store.conversations import Role

CUT_OFF = "your reply was cut off at its limit of tokens (max_tokens), so nothing in it was done. Use smaller steps"
REMINDER = "Reminder: words alone do not end the task. Call {}."


@dataclass(frozen=True)
class Ending:
    summary: str
    output: Json  # None when the agent gave none

    @classmethod
    def of(cls, stored: dict[str, Json]) -> Self:
        """Raises `GaveUp` if the agent said that it cannot do the work."""
        if stored.get("failed"):
            raise GaveUp(stored["summary"])
        return cls(stored["summary"], stored["output"])

    @property
    def result(self) -> Json:
        return self.summary if self.output is None else self.output


async def converse(
    agent: AgentSpec,
    conversation: Conversation,
    boundaries: Boundaries,
    *,
    tools: Sequence[Tool] = (),
    read_only: bool = False,
    hooks: AgentHooks,
) -> Ending:
    """Go on with the conversation's current turn. `tools` are offered too, if the agent's file allows them."""
    await wait_for_keys(task := conversation.task, agent)
    environment, window = task.processes.environment(agent), Window(conversation, context_window(agent.models[0]))
    async with tools_of(task, agent, environment, read_only=read_only) as usual:
        toolbox = Toolbox(agent.tools, [*usual, *tools, *boundaries.tools()])
        context = ToolContext(task, agent, conversation, environment, bounds_of(task, agent), window.longest_result)
        return await _Loop(context, boundaries, toolbox, window, hooks).run()


async def consult(
    task: AttemptContext,
    key: StateKey[int],
    agent: AgentSpec,
    role: Role,
    prompt: Callable[[], str],
    output_schema: Json = None,
) -> Ending:
    """Give an agent one turn with read-only tools, in a conversation of its own that is kept under `key`."""
    if not (conversation := Conversation.kept(task, key)):
        task.processes.environment(agent)  # the run learns of secrets in the task's `env`, before anything is stored
        with task.state.transaction():
            conversation = Conversation.start(task, key, agent, role)
            conversation.begin_turn(role, prompt())
    hooks = services_of(task).agent_hooks
    return await converse(agent, conversation, Boundaries(task, output_schema), read_only=True, hooks=hooks)


class _Loop:
    def __init__(
        self, context: ToolContext, boundaries: Boundaries, toolbox: Toolbox, window: Window, hooks: AgentHooks
    ) -> None:
        self.context = context  # each call gets a copy
        self.boundaries, self.toolbox, self.window, self.hooks = boundaries, toolbox, window, hooks
        self.task, self.agent, self.conversation = context.task, context.agent, context.conversation
        self.progress, self.repeats = self.conversation.progress, Repeats(enabled=self.agent.loop_detection)

    async def run(self) -> Ending:
        conversation = self.conversation
        self._count_earlier_calls()
        while True:
            # The same conversation would only be stopped again.
            if (reply := conversation.last_reply) and reply.filtered:
                raise TaskError(f"the content filter of {reply.model} stopped its reply")
            while call := conversation.next_call:
                await self._answer(call)
                self.repeats.refuse_loop()
            if not self.progress.judged:
                await self._judge_step()
            if self.progress.ending:
                return Ending.of(self.progress.ending)
            conversation.refuse_past_limits(self.agent)
            await self._ask_model()

    def _count_earlier_calls(self) -> None:
        """Those of this turn that came before a pause or a crash."""
        for message in self.conversation.messages[self.progress.start :]:
            if isinstance(message, Reply):
                calls = iter(message.calls)
                self.repeats.begin_step()
            elif isinstance(message, Result):
                self.repeats.add(next(calls), message.text)

    async def _ask_model(self) -> None:
        task, agent, conversation = self.task, self.agent, self.conversation

        def record(reply: Reply, spent: Spending) -> None:
            self.progress.judged = False
            self.repeats.begin_step()
            conversation.count_step(spent)
            conversation.add("reply", reply.as_json())
            conversation.announce_reply(reply, spent)

        await self.hooks.before_request(task)
        task.result.with_next_save(conversation.announce_request)
        request = Request(
            system=conversation.system,
            messages=conversation.messages,
            tools=self.toolbox.schemas,
            max_tokens=agent.max_tokens,
            params=agent.params,
            task=task.row.path,
            agent=agent.name,
        )
        while True:
            try:
                return await ask(task, agent, self.window.fit(request), record)
            except TooLong as refusal:
                self.window.shrink(refusal)

    async def _answer(self, call: Call) -> None:
        owner = self.boundaries.active(self.progress)
        self.conversation.announce_call(call)
        context, text, failed = await self._run(call)
        with self.task.state.transaction():
            context.apply_effects()
            self.conversation.add_result(call, text, failed=failed, seen=context.seen)
            self.conversation.announce_result(owner, call, text, failed=failed)
        self.repeats.add(call, text)

    async def _run(self, call: Call) -> tuple[ToolContext, str, bool]:
        """The context, the text for the model, and whether it failed."""
        assert self.conversation.last_reply
        text, failed = f"Error: the call's worker was lost {MAX_LOSSES} times in a row", True
        for _ in range(MAX_LOSSES):
            context = replace(self.context)
            try:
                if self.conversation.last_reply.cut_off:
                    raise TaskError(CUT_OFF)
                self.boundaries.admit(self.progress, call.name)
                text, failed = await self.toolbox.run(context, call), False
            except WorkLost:
                continue  # as after a crash: the tool knows whether it may run again
            except TaskError as error:
                if error.final:
                    raise
                text = f"Error: {error}"
            break
        return context, context.presentable(text), failed

    async def _judge_step(self) -> None:
        reply = self.conversation.last_reply
        assert reply
        self.repeats.refuse_loop()
        if self.agent.validators:
            await self._validate_step(reply)
        context = self.context
        if reply.calls:
            remark = self.repeats.warning()
        elif no_answer := complaint(self.conversation.messages[self.progress.start :], self.toolbox.names):
            remark = no_answer
        elif self.boundaries.strict and not reply.cut_off:
            remark = REMINDER.format("end_task" if self.progress.started else f'start_task("{self.task.row.name}")')
        else:
            context, remark, _ = await self._run(Call("end_task", json.dumps({"summary": reply.text})))
        self.progress.judged, self.progress.note = True, None
        if not (context.effects or remark or self.progress.ending):
            self.task.result.with_next_save(self.conversation.save_progress)
            return
        with self.task.state.transaction():
            context.apply_effects()
            if remark and not self.progress.ending:
                self.conversation.add_prompt(remark)
            else:
                self.conversation.save_progress()

    async def _validate_step(self, reply: Reply) -> None:
        from orxtra.core.contexts import StepCall, StepContext  # most agents have no validator

        task, calls = self.task, zip(reply.calls, self.conversation.results, strict=True)
        step = StepContext(
            run_id=task.run.id,
            task_name=task.row.name,
            step=self.progress.steps,
            text=reply.text,
            calls=[StepCall(name=call.name, arguments=call.parsed(), result=result) for call, result in calls],
            cost_usd=task.budget.spent.cost_usd,
        )
        async with task.run.executor.python(self.context.environment, Transcript()) as python:
            for target in self.agent.validators:
                try:
                    returned = await python.call(target, [step])
                except TaskError as error:
                    raise TaskError(f"the validator {target} gave no answer: {error}", final=error.final) from None
                if isinstance(returned, ScriptVerdict):
                    if not returned.passed:
                        raise TaskError(returned.message or f"the validator {target} rejected step {step.step}")
                elif returned is not None and returned is not True:
                    shown = shorten(repr(returned), 200)
                    raise TaskError(f"the validator {target} returned {shown} at step {step.step}")
