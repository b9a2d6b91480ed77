"""What each task of a run has spent, kept in step with the state file."""

from collections import defaultdict
from decimal import Decimal
from typing import TYPE_CHECKING

from orxtra.core.money import NOTHING_SPENT, ZERO, Spending
from orxtra.store.store import Store

if TYPE_CHECKING:
    from orxtra.engine.task import Task


class Ledger:
    def __init__(self, store: Store, run_id: str) -> None:
        self._totals = store.spend.by_task(run_id)
        self._own: dict[int, dict[str | None, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
        for booking in store.spend.bookings(run_id):
            self._own[booking.task_id][booking.agent] += booking.spending.known_cost

    def total(self, task: "Task") -> Spending:
        """With its descendants', in every round."""
        return self._totals.get(task.row.id, NOTHING_SPENT)

    def by_agent(self, task: "Task", agent: str) -> Decimal:
        """What an agent has spent on a task. The task's own agent answers for its children too, a reviewer does not."""
        own = self._own[task.row.id]
        in_charge = task.agent is not None and task.agent.name == agent
        return own[agent] + (self.total(task).known_cost - sum(own.values()) if in_charge else ZERO)

    def add(self, task: "Task", agent: str | None, spending: Spending) -> None:
        self._own[task.row.id][agent] += spending.known_cost
        for each in task.lineage():
            self._totals[each.row.id] = self.total(each) + spending
