"""What the engine is handed for a run that has a team: the plain services, with the team's in front of them."""

from collections.abc import Awaitable, Collection
from dataclasses import replace

from orxtra.agents.teams.hooks import TeamAgentHooks
from orxtra.agents.teams.overseer import PursueGoal, run_overseen_group, run_plan
from orxtra.agents.teams.staffing import TeamRecovery, candidates, current_agent
from orxtra.checks.review import AgentCheck
from orxtra.core.data import Json
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import CheckOutcome, CheckRun, Services
from orxtra.kinds.agent import RunAgent
from orxtra.kinds.group import RunGroup
from orxtra.spec.agents import AgentSpec
from orxtra.spec.task_spec import Check


def with_teams(plain: Services) -> Services:
    agent_hooks = TeamAgentHooks()

    def work(task: AttemptContext) -> Awaitable[Json]:
        match action := task.spec.action:
            case RunAgent():
                return action.run(task, agent_hooks)
            case RunGroup() if task.spec.team and task.spec.team.overseer:
                return run_overseen_group(task, action)
            case RunGroup() if task.parent and task.parent.spec.action.kind == PursueGoal.kind:
                return run_plan(task, action)
        return plain.work(task)

    def evaluate(check: Check, run: CheckRun) -> Awaitable[CheckOutcome]:
        return check.evaluate(run, agent_hooks) if isinstance(check, AgentCheck) else plain.evaluate(check, run)

    def agents(task: AttemptContext) -> Collection[AgentSpec]:
        task.agent = current_agent(task)
        return candidates(task).values()

    return replace(plain, work=work, evaluate=evaluate, agents=agents, recovery=TeamRecovery())
