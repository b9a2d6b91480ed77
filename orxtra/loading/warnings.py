"""What is allowed, but is likely a mistake. `validate` shows these; they never stop a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import TypeAlias

from orxtra.core.errors import Problem
from orxtra.core.money import ZERO, dollars
from orxtra.spec.agents import AgentSpec
from orxtra.spec.plan import Plan, agents_of, graph_of, inside, walk
from orxtra.spec.report import SourceLocation, in_reading_order
from orxtra.spec.shell import SHELLS
from orxtra.spec.task_spec import RESERVING_POLICIES, STAGES, BudgetPolicy, TaskSpec
from orxtra.spec.template import CommandLine, Reference, Template

LoadWarning: TypeAlias = tuple[SourceLocation, str]
WorstCase: TypeAlias = Callable[[AgentSpec], Decimal | None]
"""What an agent's smallest request reserves. Prices are known only above this layer."""

BECOMES_CODE = "a placeholder is part of the script that `-c` runs, so its value can become shell code; use `env`"


def warnings(plan: Plan, worst_case: WorstCase | None = None) -> list[Problem]:
    load_warnings = list(plan.load_warnings)
    if worst_case:
        load_warnings += _too_small(plan.root, None, worst_case)
    for task in walk(plan.root):
        if task.location:
            load_warnings += [(task.location.at(key), message) for key, message in _about(task)]
    load_warnings += _unprotected(plan.root, frozenset())
    return worded(load_warnings, plan.agents)


def worded(load_warnings: Iterable[LoadWarning], agents: Iterable[AgentSpec]) -> list[Problem]:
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
