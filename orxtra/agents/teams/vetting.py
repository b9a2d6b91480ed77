"""Checks the tasks that a model asks for against its team's rules and topology. The loader has validated them."""

from collections.abc import Iterator
from itertools import takewhile

import networkx

from orxtra.agents.builtin.children import load_child
from orxtra.agents.teams.leads import Lead, as_lead, chain_of_command, is_planned, lead_over
from orxtra.agents.tools.tool import ToolContext
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.states import State
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import TeamSpec
from orxtra.spec.plan import walk
from orxtra.spec.task_spec import TaskSpec

PLANNED = StateKey("team.tasks_planned", int, Lifetime.ATTEMPT)


async def vet(context: ToolContext, table: dict[str, Json], child: TaskSpec) -> dict[str, Json]:
    task, count = context.task, len(agents_in(child))
    leads = list(chain_of_command(task))
    if not (leads and count):  # a subtask of its own, or a wait, is no delegation
        return table
    lead = leads[0]
    if reason := _why_it_may_not_delegate(task, child):
        raise TaskError(f"nothing was created: {reason}. Do the work yourself")
    dead_ends = _dead_ends(task)
    if dead := dead_ends.intersection(child.depends_on):
        raise TaskError(f"nothing was created: it would never start, since {min(dead)} did not complete and will not")
    _require_room(leads, count)
    if lead.team.stages:
        own, siblings = _stages(child, lead.team), task.children.values()
        unfinished = (each.spec for each in siblings if not (each.row.state.ended or each.row.name in dead_ends))
        earlier = [each.name for each in unfinished if _has_earlier(_stages(each, lead.team), own)]
        table = _in_stages(table, child, earlier, lead.team)
        child = load_child(task, table)
    if lead.team.policies.approve_plan and lead.task is task:
        question = "\n".join([f"May this plan of {context.agent.name} run?", *_outline(child)])
        refusal = "nothing was created: a person rejected the plan."
        await task.inbox.require_approval(f"{context.key} plans", question, {"plan": table}, refusal=refusal)
    context.with_result(_count, leads, count)
    return table


def _require_room(leads: list[Lead], tasks: int) -> None:
    for lead in leads:
        most, made = lead.team.policies.max_tasks, lead.task.state.get(PLANNED, 0)
        if made + tasks > most:
            raise TaskError(
                f"nothing was created: too many tasks: `max_tasks` allows {most}, and {made} have been made"
            )


def _count(leads: list[Lead], tasks: int) -> None:
    for lead in leads:
        lead.task.state[PLANNED] = lead.task.state.get(PLANNED, 0) + tasks


def _dead_ends(task: AttemptContext) -> set[str]:
    """The children that ended without completing, and those that wait for them in vain."""
    children = task.children
    ended = (child for child in children.values() if child.row.state.ended and not child.spec.allow_failure)
    dead = {child.row.name for child in ended if child.row.state is not State.COMPLETED}

    def waits(_: str, name: str) -> bool:
        return not children[name].row.state.ended and children[name].spec.run_after == "success"

    graph = networkx.subgraph_view(task.children.graph, filter_edge=waits)
    return dead.union(*networkx.bfs_layers(graph, [name for name in dead if name in graph]))


def _outline(spec: TaskSpec, indent: str = "") -> Iterator[str]:
    facts = [
        f"by {spec.action.agent.name}" if spec.action.agent else "",
        spec.depends_on and f"after {', '.join(spec.depends_on)}",
        spec.postchecks and f"checked by {', '.join(check.name for check in spec.postchecks)}",
    ]
    yield f"{indent}- {spec.name}: {'; '.join(str(fact) for fact in facts if fact)}".removesuffix(": ")
    for child in spec.action.children.values():
        yield from _outline(child, f"{indent}  ")


def agents_in(spec: TaskSpec) -> list[str]:
    """One for each task that an agent is to do."""
    return [each.action.agent.name for each in walk(spec) if each.action.agent]


def _why_it_may_not_delegate(task: AttemptContext, child: TaskSpec) -> str | None:
    """A lead may, unless it is itself a member of a team in which it may not."""
    if not (task.agent and (lead := lead_over(task))) or (as_lead(task) and not is_planned(task)):
        return None
    team, member = lead.team, task.agent.name
    shape = f"the topology of {team.name} is {team.topology}"
    if team.topology in ("star", "pipeline"):
        return f"{shape}, so only its lead may delegate"
    if team.topology == "hierarchical" and member not in team.sub_orchestrators:
        return f"{shape}, so only its lead and its sub_orchestrators may delegate"
    if team.topology == "mesh" and (member not in team.agents or member in agents_in(child)):
        return f"{shape}, so a member may delegate, and only to another member"
    for above in chain_of_command(lead.task):
        if (depth := _depth(task, above)) >= above.team.max_depth:
            return f"your task is at depth {depth}, and the max_depth of {above.team.name} is {above.team.max_depth}"
    return None


def _depth(task: AttemptContext, lead: Lead) -> int:
    return sum(each.agent is not None for each in takewhile(lambda each: each is not lead.task, task.lineage()))


def _in_stages(table: dict[str, Json], spec: TaskSpec, earlier: list[str], team: TeamSpec) -> Json:
    """The table of a new task, with dependencies that make each part of it wait for all work of earlier stages."""
    amended = table | {"depends_on": list(dict.fromkeys([*spec.depends_on, *earlier]))} if earlier else dict(table)
    if children := spec.action.children:
        stages = {name: _stages(child, team) for name, child in children.items()}
        amended["tasks"] = [
            _in_stages(each, children[each["name"]], _before(children[each["name"]], stages), team)
            for each in table["tasks"]
        ]
    return amended


def _before(spec: TaskSpec, stages: dict[str, set[int]]) -> list[str]:
    own = stages[spec.name]
    earlier = [name for name, other in stages.items() if name != spec.name and _has_earlier(other, own)]
    for name in earlier:
        if _has_earlier(own, stages[name]):
            raise TaskError(
                f"nothing was created: {spec.name} and {name} would each have to wait for the other, since their "
                "stages of the pipeline overlap. Keep each group to one stage"
            )
    for name in spec.depends_on:
        if _has_earlier(own, stages[name]):
            raise TaskError(f"nothing was created: {spec.name} depends on {name}, which is of a later stage")
    return earlier


def _stages(spec: TaskSpec, team: TeamSpec) -> set[int]:
    agents = set(agents_in(spec))
    return {number for number, stage in enumerate(team.stages) if agents.intersection(stage)}


def _has_earlier(stages: set[int], than: set[int]) -> bool:
    return bool(stages and than) and min(stages) < max(than)
