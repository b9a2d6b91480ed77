"""What stops a team's work until a person answers: the circuit breaker, and its budgets of tokens and tool calls."""

from collections import Counter

from orxtra.agents.teams.leads import Lead, leads_around
from orxtra.agents.tools.toolbox import BOUNDARIES
from orxtra.core.errors import TaskError
from orxtra.core.inbox import ItemKind
from orxtra.core.states import Reason
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey

STREAK = StateKey("team.failures_in_a_row", list[str], Lifetime.ATTEMPT)
TRIPPED = StateKey("team.circuit_breaker", int, Lifetime.ATTEMPT)  # the id of the question
RAISED = StateKey("team.raised_limit", int, Lifetime.TASK)  # for each policy and the limit that its file gives
ASKED = StateKey("team.limit_question", int, Lifetime.TASK)  # for each policy

CONTINUE, STOP = "continue", "stop"


async def wait_while_paused(task: AttemptContext) -> None:
    for lead in leads_around(task):
        await _pass_breaker(task, lead)
        for policy in ("token_budget", "tool_call_budget"):
            if declared := getattr(lead.team.policies, policy):
                await _pass_budget(task, lead, policy, declared)


def count_towards_breaker(lead: Lead, task: AttemptContext) -> None:
    """Called inside the transaction that ends one of the team's tasks."""
    state, limit = lead.task.state, lead.team.policies.circuit_breaker
    if not limit or TRIPPED in state:
        return
    streak = [*state.get(STREAK, ()), task.row.path] if task.row.state.failed else []
    if len(streak) >= limit:
        question = (
            f"The circuit breaker has paused {lead.label}: {len(streak)} of its tasks in a row used up their "
            "retries. Should its work go on?"
        )
        details = {"failed": streak, "last_error": task.result.verdict()[0]}
        item = lead.task.inbox.open(ItemKind.QUESTION, question, [CONTINUE, STOP], details)
        state[TRIPPED], streak = item.id, []
    state[STREAK] = streak


def reset_breaker(lead: Lead) -> None:
    """The lead's task has ended, so a resume starts with a clean slate."""
    lead.task.state.discard(TRIPPED)
    lead.task.state.discard(STREAK)


async def _pass_breaker(task: AttemptContext, lead: Lead) -> None:
    state = lead.task.state
    while item_id := state.get(TRIPPED):
        item = await task.inbox.wait_for_answer(item_id, Reason.INBOX)
        if item.answer == STOP:
            raise TaskError(f"{item.answerer} stopped {lead.label} at its circuit breaker", final=True)
        if state.get(TRIPPED) == item_id:  # every task that waited comes by here
            state.discard(TRIPPED)


async def _pass_budget(task: AttemptContext, lead: Lead, policy: str, declared: int) -> None:
    state = lead.task.state
    raised, asked = RAISED.of(f"{policy}:{declared}"), ASKED.of(policy)
    while (used := _used(lead, policy)) >= (limit := state.get(raised, declared)):
        with task.state.transaction():
            if not (item_id := state.get(asked)):
                question = f"The {policy} of {lead.label} is {limit:,}, and {used:,} are used. What is its new total?"
                details = {"policy": policy, "limit": limit, "used": used}
                state[asked] = item_id = lead.task.inbox.open(ItemKind.BUDGET, question, [], details).id
        item = await task.inbox.wait_for_answer(item_id, Reason.BUDGET)
        with task.state.transaction():
            if state.get(asked) == item_id:
                state.discard(asked)
                state[raised] = int(item.answer or limit)


def _used(lead: Lead, policy: str) -> int:
    run = lead.task.run
    if policy == "tool_call_budget":
        return run.shared(_ToolCalls).under(lead.task)
    tokens = lead.task.budget.spent.tokens
    return tokens.input + tokens.output


class _ToolCalls:
    """Counts each call for the task that made it and for all those around it, reading each event once."""

    def __init__(self, run: RunContext) -> None:
        self._run, self._after = run, run.row.first_event
        self._by_path: Counter[str] = Counter()

    def under(self, task: AttemptContext) -> int:
        for event in self._run.events(["tool.result"], after=self._after):
            self._after, path = event.id, event.task or ""
            if event.data["tool"] not in BOUNDARIES:
                self._by_path.update({"", path, *(path[:at] for at, letter in enumerate(path) if letter in "/[")})
        return self._by_path[task.row.path]
