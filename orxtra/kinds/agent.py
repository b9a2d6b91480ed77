"""`agent`: a model that works through tools and may make tasks of its own, or an outside program."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from orxtra.agents.builtin.boundaries import TaskBoundaries, pass_prechecks_once
from orxtra.agents.builtin.briefing import conversation_for_attempt
from orxtra.agents.builtin.children import Children, children_of, delegation_tools
from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.last_message import GIVEN_UP, GaveUp
from orxtra.agents.builtin.loop import converse
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import TaskKind, services_of
from orxtra.spec.agents import AgentSpec, ToolRules, matches_any
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import REQUIRED, Key, key, template
from orxtra.spec.template import Reference, Source, Template
from orxtra.spec.values import SomeStrings, Stem, Text

TOOLS_BY_KIND = {
    "read": ("read",),
    "search": ("glob", "grep"),
    "edit": ("write", "edit"),
    "delete": ("delete",),
    "execute": ("shell",),
}


def prompt_after_previous(text: str, table: TaskTable) -> Template:
    """In a sequential group an agent is given the output of the task before it, unless its prompt already has it."""
    prompt, previous, scope, up = template(text, table), table.previous, table.scope, 1
    while not scope.siblings and scope.parent:
        scope, up = scope.parent, up + 1
    if not previous or (output := output_of(previous, up)) in prompt.parts:
        return prompt
    return Template((*prompt.parts, f"\n\n## The output of the task before this one, {previous}\n\n", output))


def output_of(task: str, up: int) -> Reference:
    return Reference(f"{{{task}_output}}", Source.TASK_OUTPUT, task, up)


def agent_for(name: str, category: str | None, table: TaskTable, *steps: str) -> AgentSpec | None:
    """The agent that is named at `steps`, with the models of the task's `category`."""
    library = table.context.library
    agent = library.agent(name, table.at(*steps))
    if agent and category:
        return replace(agent, models=library.models.of_category(category, table.at("category")))
    return agent


@dataclass(frozen=True, kw_only=True)
class RunAgent(TaskKind):
    kind = "agent"
    runs_agents = True
    other_keys: ClassVar = {"category": Key(SomeStrings)}

    agent: AgentSpec = key(REQUIRED, Stem)
    prompt: Template = key(REQUIRED, Text, prompt_after_previous, name="task_prompt")
    on_retries: tuple[AgentSpec, ...] = ()

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        name, categories = table.values["agent"], table.values.get("category", [None])
        named_by = "agent" if "agent" in table.location.value else "best_of"
        first, *later = (agent_for(name, each, table, named_by) for each in categories)
        return cls.from_keys(table, agent=first, on_retries=tuple(later))

    @property
    def label(self) -> str:
        return f"agent {self.agent.name}"

    async def run(self, attempt: AttemptContext) -> Json:
        agent = attempt.agent  # a team may have given it to another than the one that is named
        assert agent
        if agent is self.agent and attempt.row.failures > 0 and self.on_retries:
            agent = self.on_retries[: attempt.row.failures][-1]
        if not agent.strict:
            await pass_prechecks_once(attempt)  # in case it stands in for one that is
        hooks = services_of(attempt).agent_hooks
        conversation = await conversation_for_attempt(attempt, agent, self.prompt, hooks)
        if agent.runs_outside:
            with attempt.waits.clocks_stopped():
                run_outside = await asyncio.to_thread(_outside_runner)
            return await run_outside(attempt, agent, conversation)
        if agent.harness:
            if not attempt.run.row.rehearsal and attempt.row.attempt_number == 1:
                attempt.warn(f"{agent.harness.label} is not started, since the model of {agent.name} is a scripted one")
            agent = _as_built_in(agent)
        async with children_of(attempt) as children:
            _reopen_if_children_run_again(conversation, children)
            tools, boundaries = delegation_tools(children, hooks), TaskBoundaries(children, agent)
            ending = await converse(agent, conversation, boundaries, tools=tools, hooks=hooks)
        return ending.result


@dataclass(frozen=True, kw_only=True)
class OwnSubtask(TaskKind):
    """Its maker does the work, between `start_task` and `end_task`. The engine only checks it, or fails it."""

    kind = "subtask"
    done_by_its_maker = True

    prompt: Template

    async def run(self, attempt: AttemptContext) -> None:
        if GIVEN_UP in attempt.state:
            raise GaveUp(attempt.state[GIVEN_UP])
        raise TaskError("an agent's own subtask has one attempt, in that agent's conversation", final=True)


def _outside_runner() -> Callable[[AttemptContext, AgentSpec, Conversation], Awaitable[Json]]:
    from orxtra.agents.outside.attempt import run_outside_agent  # slow to import

    return run_outside_agent


def _reopen_if_children_run_again(conversation: Conversation, children: Children) -> None:
    """As after `resume --from` a child: what the agent concluded from the old result no longer stands."""
    if conversation.progress.ending and (again := children.scheduler.open):
        names = ", ".join(again)
        conversation.begin_turn(
            conversation.progress.turn, f"These tasks are being done again: {names}. Then end your own task again."
        )


def _as_built_in(agent: AgentSpec) -> AgentSpec:
    """The agent that plays an outside agent's part when its replies are scripted."""
    kinds = [(kind, tool) for kind, tools in TOOLS_BY_KIND.items() for tool in tools if agent.tools.allows(kind)]
    approve = (tool for kind, tool in kinds if matches_any([kind], agent.tools.approve))
    return replace(agent, harness=None, tools=ToolRules(allow=tuple(tool for _, tool in kinds), approve=tuple(approve)))
