"""What the engine is handed for a run that has a team: the plain services, with the team's in front of them."""

from collections.abc import Awaitable, Collection
from dataclasses import replace

from orxtra.agents.teams.hooks import TeamAgentHooks
from orxtra.agents.teams.overseer import PursueGoal, run_overseen_group, run_plan
from orxtra.agents.teams.staffing import TeamRecovery, candidates, current_agent
from orxtra.core.data import Json
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import Services
from orxtra.kinds.group import RunGroup
from orxtra.spec.agents import AgentSpec


def with_teams(plain: Services) -> Services:
    def work(task: AttemptContext) -> Awaitable[Json]:
        is_group = task.spec.action.kind == RunGroup.kind
        if is_group and task.spec.team and task.spec.team.overseer:
            return run_overseen_group(task)
        if is_group and task.parent and task.parent.spec.action.kind == PursueGoal.kind:
            return run_plan(task)
        return plain.work(task)

    def agents(task: AttemptContext) -> Collection[AgentSpec]:
        task.agent = current_agent(task)
        return candidates(task).values()

    return replace(plain, work=work, agents=agents, recovery=TeamRecovery(), agent_hooks=TeamAgentHooks())
