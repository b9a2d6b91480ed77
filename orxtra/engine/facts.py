"""What the event of a task's change of state says."""

from orxtra.core.data import Json, as_text, plain
from orxtra.core.money import Spending
from orxtra.core.states import Origin, Reason
from orxtra.store.tasks import TaskRow

MAX_ITEM_CHARACTERS = 200


def task_facts(row: TaskRow, reason: Reason | None) -> dict[str, Json]:
    facts: dict[str, Json] = {"attempt": row.attempts, "reason": reason}
    if row.origin is Origin.ITEM:
        facts["item"] = as_text(row.source)[:MAX_ITEM_CHARACTERS]
    return facts


def ending_facts(row: TaskRow, error: str | None, spending: Spending, now: float) -> dict[str, Json]:
    return {
        "error": error,
        "duration_ms": round((now - row.started) * 1000) if row.started else None,
        "tokens": plain(spending.tokens),
        "cost_usd": spending.cost_usd,
    }
