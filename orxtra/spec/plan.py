"""A validated plan, and the ways to go through it: its tasks, agents and Python functions."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orxtra.core.data import Json
from orxtra.core.errors import Refused
from orxtra.spec.agents import AgentSpec, TeamSpec
from orxtra.spec.documents import SourceLocation
from orxtra.spec.files import is_generated, read_text
from orxtra.spec.graph import Graph
from orxtra.spec.inputs import InputSpec
from orxtra.spec.task_spec import BudgetPolicy, TaskSpec


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The source text of every file that a plan was read from, by path from the workspace. A run stores this."""

    entry: str
    files: dict[str, str]
    rehearsal: str | None = None  # the file of scripted replies that stands in for every model


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    root: TaskSpec  # a group with `inputs`
    definition: Definition
    secrets: tuple[str, ...] = ()
    agents: tuple[AgentSpec, ...] = ()  # every agent that the run may call, team members too
    load_warnings: tuple[tuple[SourceLocation, str], ...] = field(default=(), compare=False, repr=False)
    # Reads a task that a model asks for, given its team and its siblings. Raises `Refused`.
    read_delegated: Callable[[dict[str, Json], TeamSpec | None, Collection[str]], TaskSpec]

    @property
    def secret_names(self) -> list[str]:
        """The variables that its files call secret: under `secrets`, as a model's key, or for an MCP server."""
        keys = (model.api_key_env for agent in self.agents for model in agent.models if model.api_key_env)
        headers = (name for agent in self.agents for server in agent.tools.mcp for name in server.variables)
        return [*self.secrets, *keys, *headers]

    @cached_property
    def named_diffs(self) -> set[str]:
        """The tasks whose changes a `{TASK_diff}` may ask for."""
        return {name for text in self.definition.files.values() for name in re.findall(r"\{([\w-]+)_diff\}", text)}

    @property
    def inputs(self) -> dict[str, InputSpec]:
        return self.root.action.inputs or {}


def changed_files(definition: Definition, workspace: Path) -> list[str]:
    """Those that differ from what the run stored, or can no longer be read."""

    def is_same(name: str, text: str) -> bool:
        try:
            return is_generated(name) or read_text(workspace / name) == text
        except Refused:
            return False

    return [name for name, text in definition.files.items() if not is_same(name, text)]


def walk(spec: TaskSpec) -> Iterator[TaskSpec]:
    """The task and all that is inside it, in the order written: children, the model of an item, checks' workflows."""
    pending = [spec]
    while pending:
        yield (task := pending.pop())
        pending += reversed(inside(task))


def inside(task: TaskSpec) -> list[TaskSpec]:
    others = [task.action.each, *[check.group for check in task.checks]]
    return [*task.action.children.values(), *filter(None, others)]


def agents_named_by(task: TaskSpec) -> list[AgentSpec]:
    """Those of the task itself, and not of what is inside it."""
    own = [task.action.agent, *task.action.on_retries, *(check.agent for check in task.checks)]
    return [*filter(None, own), *members(task.team)]


def members(team: TeamSpec | None) -> list[AgentSpec]:
    return [*filter(None, [team.overseer]), *team.agents.values()] if team else []


def agents_of(spec: TaskSpec) -> tuple[AgentSpec, ...]:
    return with_their_teams(agent for task in walk(spec) for agent in agents_named_by(task))


def with_their_teams(agents: Iterable[AgentSpec]) -> tuple[AgentSpec, ...]:
    """These agents and all that they may delegate to. One that is used with two categories is there twice."""
    found: dict[object, AgentSpec] = {}
    pending = list(agents)
    for agent in pending:
        key = (agent.name, agent.location, agent.max_tokens, *(model.id for model in agent.models))
        if key not in found:
            found[key] = agent
            pending += members(agent.team)
    return tuple(found.values())


def under_a_budget(
    task: TaskSpec, covered: bool, counts: Callable[[BudgetPolicy | None], bool], policy: BudgetPolicy | None = None
) -> Iterator[AgentSpec]:
    """The agents that work under a budget whose policy `counts`. `covered` says that one is around the task."""
    policy = task.budget_policy or policy
    covered = covered or (counts(policy) and task.budget is not None)
    for agent in with_their_teams(agents_named_by(task)):
        if covered or (counts(policy) and agent.budget is not None):
            yield agent
    for each in inside(task):
        yield from under_a_budget(each, covered, counts, policy)


def graph_of(tasks: Mapping[str, TaskSpec]) -> Graph:
    return Graph({name: task.depends_on for name, task in tasks.items()})


def generations(tasks: Mapping[str, TaskSpec]) -> list[list[TaskSpec]]:
    return [[tasks[name] for name in step] for step in graph_of(tasks).generations() if step]
