"""Which member does a task: the one that was named, the router's choice, or one that takes over from them."""

import random

from orxtra.agents.builtin.track_record import RecordingRecovery
from orxtra.agents.teams import pauses, router
from orxtra.agents.teams.leads import Lead, as_lead, is_planned, lead_over
from orxtra.core.errors import TaskError
from orxtra.core.states import State
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import AgentSpec

ASSIGNED = StateKey("team.agents", list[str], Lifetime.TASK)  # those who have had the task. The last has it now

chance = random.Random()


def candidates(task: AttemptContext) -> dict[str, AgentSpec]:
    """The agent that the task names, and the members that could do it instead."""
    if not task.spec.action.agent:
        return {}
    named, lead = task.spec.action.agent, lead_over(task)
    if not (lead and named.name in lead.team.agents):
        return {named.name: named}
    team = lead.team
    return {named.name: named} | {
        name: member
        for name, member in team.agents.items()
        # The children that one has made must load under the other, so both must delegate to the same team.
        if name != named.name
        and set(member.domains) & set(named.domains)
        and (member.team or team) is (named.team or team)
    }


def current_agent(task: AttemptContext) -> AgentSpec | None:
    able = candidates(task)
    assigned = [name for name in task.state.get(ASSIGNED, ()) if name in able] if len(able) > 1 else []
    return able[assigned[-1]] if assigned else next(iter(able.values()), None)


class TeamRecovery(RecordingRecovery):
    """What a team does about a failed attempt: retry, then fall back, and count what fails for good."""

    async def before_attempt(self, task: AttemptContext) -> None:
        if lead := lead_over(task):
            await pauses.wait_while_paused(task)
            _route(task, lead)
            task.agent = current_agent(task)

    def allows_retry(self, task: AttemptContext, error: TaskError) -> bool:
        if super().allows_retry(task, error):
            return True
        lead, able = lead_over(task), list(candidates(task))
        had = task.state.get(ASSIGNED) or able[:1]
        left = [name for name in able if name not in had]
        if error.final or not (lead and lead.team.policies.fallback and left):
            return False
        known = router.scores(list(map(task.run.tables.track_records.of, left))) if lead.team.policies.learning else []
        fallback = max(known, key=lambda each: each.score).agent if known else left[0]
        self.record(task, succeeded=False)
        task.state[ASSIGNED] = [*had, fallback]
        task.emit("agent.chosen", agent=fallback, named=able[0], reason="fallback")
        return True

    def backoff(self, task: AttemptContext, *, rejected: bool) -> float:
        return 0 if _has_fallback(task) else super().backoff(task, rejected=rejected)

    def attempts_by_its_agent(self, task: AttemptContext) -> int:
        return 1 if _has_fallback(task) else super().attempts_by_its_agent(task)

    def on_end(self, task: AttemptContext) -> None:
        super().on_end(task)
        if own := as_lead(task):
            pauses.reset_breaker(own)
        if not (task.agent and task.row.state in (State.COMPLETED, State.ESCALATED) and (lead := lead_over(task))):
            return
        if task.row.state.failed and _has_fallback(task):  # the fresh retries of a resume begin with the first choice
            task.state[ASSIGNED] = task.state[ASSIGNED][:1]
        if is_planned(task):
            pauses.count_towards_breaker(lead, task)


def _has_fallback(task: AttemptContext) -> bool:
    return len(task.state.get(ASSIGNED, ())) > 1


def _route(task: AttemptContext, lead: Lead) -> None:
    """Choose once, before the first attempt. A rehearsal's script is written for the agents that were named."""
    policies, able = lead.team.policies, list(candidates(task))
    if not (policies.learning and len(able) > 1 and is_planned(task)):
        return
    if task.run.row.rehearsal or task.state.get(ASSIGNED):
        return
    records = list(map(task.run.tables.track_records.of, able))
    choice = router.choose(able[0], records, policies.exploration, chance)
    with task.state.transaction():
        task.state[ASSIGNED] = [choice.agent]
        task.emit(
            "agent.chosen",
            agent=choice.agent,
            named=able[0],
            reason=choice.reason,
            confidence=round(router.confidence(records), 2),
            scores={each.agent: round(each.score, 3) for each in router.scores(records)},
        )
