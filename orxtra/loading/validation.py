"""Any kind of file by itself: loading it for `validate`, with warnings of likely mistakes, and its JSON Schema."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, create_model

from orxtra.core.data import Json
from orxtra.core.errors import Problem, Refused
from orxtra.core.money import ZERO, dollars
from orxtra.loading.hints import any_task, workflow_table
from orxtra.loading.subscriptions import SubscriptionFile, load_subscription
from orxtra.loading.workflows import WORKFLOW_KEYS, WorkflowFile, load_workflow
from orxtra.spec.agents import AgentSpec, ModelSpec
from orxtra.spec.config import CONFIG_FILE, Config
from orxtra.spec.documents import KeyPath, SourceLocation, in_reading_order
from orxtra.spec.files import SourceFiles, name_of_given
from orxtra.spec.inputs import InputSpec
from orxtra.spec.keys import validated
from orxtra.spec.library import AgentFile, CategoriesFile, Library, Models, RepliesFile, TeamFile
from orxtra.spec.plan import Plan, agents_of, graph_of, inside, members, walk, with_their_teams
from orxtra.spec.shell import SHELLS
from orxtra.spec.task_spec import RESERVING_POLICIES, STAGES, BudgetPolicy, TaskSpec
from orxtra.spec.template import CommandLine, Reference, Template
from orxtra.spec.values import FileShape

_SHAPES: dict[str, type[BaseModel]] = {
    "workflow": WorkflowFile,
    "agent": AgentFile,
    "categories": CategoriesFile,
    "team": TeamFile,
    "replies": RepliesFile,
    "config": Config,
    "subscription": SubscriptionFile,
}
KINDS = tuple(_SHAPES)

_KIND_BY_TABLE = {
    **dict.fromkeys(["workflow", "tasks"], "workflow"),
    **dict.fromkeys(["agent", "tools"], "agent"),
    **dict.fromkeys(["categories", "models"], "categories"),
    **{kind: kind for kind in ("team", "replies", "subscription")},
}
_KIND_BY_NAME = {CONFIG_FILE: "config", "categories.toml": "categories", "agents": "agent", "teams": "team"}

LoadWarning: TypeAlias = tuple[SourceLocation, str]
WorstCase: TypeAlias = Callable[[AgentSpec], Decimal | None]
"""What an agent's smallest request reserves. Prices are known only above this layer."""

BECOMES_CODE = "a placeholder is part of the script that `-c` runs, so its value can become shell code; use `env`"


@dataclass(frozen=True, kw_only=True)
class LoadedFile:
    kind: str  # one of `KINDS`
    plan: Plan | None = None
    models: list[ModelSpec] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    python_targets: dict[str, SourceLocation | None] = field(default_factory=dict)  # and where each is first named


def json_schema(kind: str) -> dict[str, Json]:
    if kind not in _SHAPES:
        raise Refused(f"there is no schema for {kind!r}: choose from {', '.join(KINDS)}")
    schema = (_whole_workflow() if kind == "workflow" else _SHAPES[kind]).model_json_schema()
    return schema | {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"orxtra {kind} file"}


def _whole_workflow() -> type[BaseModel]:
    """Loading reads these parts one by one."""
    heading: Any = workflow_table(WORKFLOW_KEYS)
    subtasks: Any = "list[Task] | None"
    task: Any = create_model("Task", __base__=any_task(), subtasks=(subtasks, None))
    return create_model(
        "WorkflowFile",
        __base__=FileShape,
        workflow=(heading | None, None),
        inputs=(dict[str, InputSpec] | None, None),
        tasks=(list[task], ...),
    )


def load_file(path: Path, workspace: Path, worst_case: WorstCase | None = None) -> LoadedFile:
    """The file's tables say what kind it is. Raises `Refused`."""
    files = SourceFiles(workspace)
    name = name_of_given(workspace, path)
    if not (top := files.toml(name)):
        raise files.report.refusal()
    by_table = next((kind for table, kind in _KIND_BY_TABLE.items() if table in top.value), None)
    kind = by_table or _KIND_BY_NAME.get(path.name) or _KIND_BY_NAME.get(path.parent.name, "workflow")
    if kind == "subscription":
        actions = load_subscription(path, workspace).actions
        scripts = {each.script: each.location.at("script") for each in actions if each.script}
        return LoadedFile(kind=kind, python_targets=dict(scripts))
    plan = load_workflow(path, workspace) if kind == "workflow" else None
    agents = plan.agents if plan else with_their_teams(_agents_in(kind, name, top, files))
    models = [model for agent in agents for model in agent.models]
    models += Models(files, name).all_categories(top) if kind == "categories" else ()
    files.report.refuse_if_wrong()
    found = warnings(plan, worst_case) if plan else _worded(files.report.load_warnings, agents)
    return LoadedFile(kind=kind, plan=plan, models=models, warnings=found, python_targets=_python_targets(plan, agents))


def _agents_in(kind: str, file: str, top: SourceLocation, files: SourceFiles) -> list[AgentSpec]:
    folder, name = posixpath.split(file.removesuffix(".toml"))
    library = Library(files, folder)
    library.given[kind, name] = file
    if kind == "agent":
        return [*filter(None, [library.agent(name, top)])]
    if kind == "team":
        return members(library.team(name, top))
    validated(_SHAPES[kind], top)
    return []


def _python_targets(plan: Plan | None, agents: Iterable[AgentSpec]) -> dict[str, SourceLocation | None]:
    """Every `module:function`, and where it is first named."""
    named: list[tuple[str | None, SourceLocation | None, KeyPath]] = []
    for task in walk(plan.root) if plan else ():
        named.append((task.action.target, task.location, (task.action.kind,)))
        named += ((it.target, task.location, (stage, it.kind)) for stage in STAGES for it in getattr(task, stage))
    for agent in agents:
        named += ((target, agent.location, ("agent", "validators")) for target in agent.validators)
        named += ((target, agent.location, ("tools", "python", name)) for name, target in agent.tools.python.items())
    targets: dict[str, SourceLocation | None] = {}
    for target, top, keys in named:
        if target:
            targets.setdefault(target, top and top.at(*keys))
    return targets


def warnings(plan: Plan, worst_case: WorstCase | None = None) -> list[Problem]:
    load_warnings = list(plan.load_warnings)
    if worst_case:
        load_warnings += _too_small(plan.root, None, worst_case)
    for task in walk(plan.root):
        if task.location:
            load_warnings += [(task.location.at(key), message) for key, message in _about(task)]
    load_warnings += _unprotected(plan.root, frozenset())
    return _worded(load_warnings, plan.agents)


def _worded(load_warnings: Iterable[LoadWarning], agents: Iterable[AgentSpec]) -> list[Problem]:
    """With the warnings about these agents."""
    tools = (each for agent in agents for each in _about_tools(agent))
    return in_reading_order([location.problem(message) for location, message in (*load_warnings, *tools)])


def _about(task: TaskSpec) -> Iterator[tuple[str, str]]:
    """Each warning, with the key that it concerns."""
    if task.budget is not None and not any(map(_is_metered, walk(task))):
        yield "budget", "this budget covers nothing that is metered: no agent, and no command with `cost`"
    if task.backoff and not task.retry:
        yield "backoff", "`backoff` has no effect without `retry`"
    if task.on_precheck_fail == "skip" and not task.prechecks:
        yield "on_precheck_fail", "`on_precheck_fail` has no effect without `prechecks`"
    if task.run_after != "success" and not task.depends_on:
        yield "run_after", "`run_after` has no effect without `depends_on`"
    yield from task.action.warnings(task)
    if task.grace is not None and task.budget_policy not in (None, "timeout_grace"):
        yield "grace", '`grace` has no effect unless budget_policy = "timeout_grace"'
    checked = [(stage, check.run) for stage in STAGES for check in getattr(task, stage) if not check.runs_tests]
    for key, command in [("command", task.action.command), *checked]:
        if command and _is_handed_to_a_shell(command):
            yield key, BECOMES_CODE


def _too_small(task: TaskSpec, policy: BudgetPolicy | None, worst_case: WorstCase) -> Iterator[LoadWarning]:
    """Under the policies that reserve, a budget below one request's worst case lets no request start."""
    policy = task.budget_policy or policy
    for inner in inside(task):
        yield from _too_small(inner, policy, worst_case)
    if policy not in RESERVING_POLICIES:
        return
    if task.budget is not None:
        budget, location, agents = task.budget, task.location, agents_of(task)
    elif (agent := task.action.agent) and agent.budget is not None:
        budget, location, agents = agent.budget, agent.location and agent.location.at("agent"), (agent,)
    else:
        return
    for agent in agents:
        if location and (worst := worst_case(agent) or ZERO) > budget:
            cause = f"one request of {agent.name!r} may cost {dollars(worst)}, more than this {dollars(budget)} budget"
            yield location.at("budget"), f"{cause}, so none can start; raise it, or lower the agent's `max_tokens`"


def _is_metered(task: TaskSpec) -> bool:
    has_agent = task.action.runs_agents or any(check.agent for check in task.checks)
    return bool(has_agent or task.action.cost or (task.team and task.team.overseer))


def _is_handed_to_a_shell(command: CommandLine) -> bool:
    match [word.parts for word in command.argv]:
        case [(str(program),), ("-c",), script, *_] if program in SHELLS:
            return any(isinstance(part, Reference) for part in script)
    return False


def _about_tools(agent: AgentSpec) -> Iterator[LoadWarning]:
    tools = agent.tools
    if not agent.location or any("*" in pattern for pattern in tools.allow):
        return
    wanted = [("approve", name) for name in tools.approve if "*" not in name and name != "end_task"]
    wanted += [("python", name) for name in tools.python] + [("commands", "shell")] * bool(tools.commands)
    for key, name in wanted:
        if name not in tools.allow:
            yield agent.location.at("tools", key), f"`{key}` concerns {name!r}, which is not in `allow`"


def _unprotected(task: TaskSpec, inherited: frozenset[Template]) -> Iterator[LoadWarning]:
    """`protect` puts back a change whoever made it, so it would undo the honest work of a task that runs alongside."""
    inherited |= _protect_globs(task)
    if task.action.each:
        yield from _unprotected(task.action.each, inherited)
    if not (children := task.action.children):
        return
    for child in children.values():
        yield from _unprotected(child, inherited)
    if task.max_concurrency == 1:
        return
    protecting: dict[Template, list[str]] = defaultdict(list)
    workers = {name: set(_workers(child, inherited)) for name, child in children.items()}
    for name in children:
        for pattern in frozenset().union(*workers[name]) - inherited:
            protecting[pattern].append(name)
    graph = graph_of(children)
    for pattern, names in protecting.items():
        covered = {name for name in names if all(pattern in protected for protected in workers[name])}
        for name, other in graph.alongside(names, [name for name in children if workers[name] and name not in covered]):
            if location := children[name].location:
                cause = f"{other!r} may run alongside and lacks the same `protect`"
                yield location.at("protect"), f"{cause}, so what it changes in {pattern.written} would be put back"


def _protect_globs(task: TaskSpec) -> set[Template]:
    return {glob for each in task.protect for glob in each.globs}


def _workers(task: TaskSpec, inherited: frozenset[Template]) -> Iterator[frozenset[Template]]:
    """What is protected in each task here that can write files."""
    protected = inherited | _protect_globs(task)
    for inner in (*task.action.children.values(), task.action.each):
        yield from _workers(inner, protected) if inner else ()
    if not (task.action.children or task.action.each or task.action.only_waits):
        yield protected
