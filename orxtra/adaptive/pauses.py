"""What stops a team's work until a person answers: the circuit breaker, and its budgets of tokens and tool calls."""

from collections import Counter

from orxtra.adaptive.leads import Lead, leads_around
from orxtra.agent.tools.toolbox import BOUNDARIES
from orxtra.core.errors import TaskError
from orxtra.core.inbox import InboxItem, ItemKind
from orxtra.core.states import Reason
from orxtra.engine.asking import until_resolved
from orxtra.engine.run import Run
from orxtra.engine.task import Task

STREAK, TRIPPED = "failures in a row", "circuit breaker"
CONTINUE, STOP = "continue", "stop"


async def wait_while_paused(task: Task) -> None:
    for lead in leads_around(task):
        await _pass_breaker(task, lead)
        policies = lead.team.policies
        for policy, declared in (
            ("token_budget", policies.token_budget),
            ("tool_call_budget", policies.tool_call_budget),
        ):
            if declared:
                await _pass_budget(task, lead, policy, declared)


def count_towards_breaker(lead: Lead, task: Task) -> None:
    """Called inside the transaction that ends one of the team's tasks."""
    scratch, limit = lead.task.scratch, lead.team.policies.circuit_breaker
    if not limit or scratch.get(TRIPPED):
        return
    streak = [*scratch.get(STREAK, ()), task.path] if task.state.failed else []
    if len(streak) >= limit:
        question = (
            f"The circuit breaker has paused {lead.label}: {len(streak)} of its tasks in a row used up their "
            "retries. Should its work go on?"
        )
        run, details = task.run, {"failed": streak, "last_error": task.run.store.tasks.verdict(task.row.id)[0]}
        item = run.store.inbox.open(
            run.id, lead.task.path or None, ItemKind.QUESTION, question, [CONTINUE, STOP], details
        )
        scratch[TRIPPED], streak = item.id, []
    scratch[STREAK] = streak


def reset_breaker(lead: Lead) -> None:
    """The lead's task has ended, so a resume starts with a clean slate."""
    lead.task.scratch.discard(TRIPPED)
    lead.task.scratch.discard(STREAK)


async def _pass_breaker(task: Task, lead: Lead) -> None:
    scratch = lead.task.scratch
    while item_id := scratch.get(TRIPPED):
        item = await _resolved(task, item_id, Reason.INBOX)
        if item.answer == STOP:
            raise TaskError(f"{item.resolved_by} stopped {lead.label} at its circuit breaker", final=True)
        if scratch.get(TRIPPED) == item_id:  # every task that waited comes by here
            scratch.discard(TRIPPED)


async def _pass_budget(task: Task, lead: Lead, policy: str, declared: int) -> None:
    run, memo = task.run, lead.task.memo
    raised, asked = f"{policy} raised from {declared}", f"{policy} asked"
    while (used := _used(lead, policy)) >= (limit := memo.get(raised, declared)):
        with task.transaction():
            if not (item_id := memo.get(asked)):
                question = f"The {policy} of {lead.label} is {limit:,}, and {used:,} are used. What is its new total?"
                details = {"policy": policy, "limit": limit, "used": used}
                item_id = run.store.inbox.open(
                    run.id, lead.task.path or None, ItemKind.BUDGET, question, [], details
                ).id
                memo[asked] = item_id
        item = await _resolved(task, item_id, Reason.BUDGET)
        with task.transaction():
            if memo.get(asked) == item_id:
                memo.discard(asked)
                memo[raised] = int(item.answer or limit)


async def _resolved(task: Task, item_id: int, reason: Reason) -> InboxItem:
    await until_resolved(task, item_id, reason)
    return task.run.store.inbox.get(item_id)


def _used(lead: Lead, policy: str) -> int:
    run = lead.task.run
    if policy == "tool_call_budget":
        return run.shared(_ToolCalls).under(lead.task)
    tokens = run.ledger.total(lead.task).tokens
    return tokens.input + tokens.output


class _ToolCalls:
    """Counts each call for the task that made it and for all those around it, reading each event once."""

    def __init__(self, run: Run) -> None:
        self._run, self._after = run, run.row.first_event
        self._by_path: Counter[str] = Counter()

    def under(self, task: Task) -> int:
        for event in self._run.store.events.reaching(self._run.id, ["tool.result"], after=self._after):
            self._after, path = event.id, event.task or ""
            if event.data["tool"] not in BOUNDARIES:
                self._by_path.update({"", path, *(path[:at] for at, letter in enumerate(path) if letter in "/[")})
        return self._by_path[task.path]
