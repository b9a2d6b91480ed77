"""Spending, reservations, and budget amounts that override those in the files."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from orxtra.core.data import plain, to_json
from orxtra.core.money import NOTHING_SPENT, Spending, Tokens
from orxtra.store.database import Queries, where

PICO = 12


@dataclass(frozen=True)
class Booking:
    """The total for one task, agent and model."""

    task_id: int
    agent: str | None
    model: str | None
    spending: Spending


class Spend(Queries):
    def reserve(self, run_id: str, task_id: int, agent: str | None, model: str | None, worst_case: Spending) -> int:
        """Call it inside a transaction."""
        spender = {"run_id": run_id, "task_id": task_id, "agent": agent, "model": model}
        return self._db.insert("spend", **spender, day=today(), status="reserved", **_columns(worst_case))

    def settle(self, reservation: int, spending: Spending | None) -> None:
        """Replace a reservation with the actual spending or, if that is unknown, charge the reserved amount."""
        status = "estimated" if spending is None or spending.estimated else "reported"
        with self._db.transaction():
            self._db.update("spend", reservation, status=status, **(_columns(spending) if spending else {}))
            self._db.execute(
                """INSERT INTO spend_by_day SELECT day, cost FROM spend WHERE id = ? AND cost
                   ON CONFLICT DO UPDATE SET cost = cost + excluded.cost""",
                (reservation,),
            )

    def release(self, reservation: int) -> None:
        self._db.write("DELETE FROM spend WHERE id = ?", (reservation,))

    def settle_lost(self, run_id: str) -> None:
        """Charge the reservations that were open when the run's last process died."""
        sql = "SELECT id FROM spend WHERE status = 'reserved' AND run_id = ?"
        for row in self._db.execute(sql, (run_id,)).fetchall():
            self.settle(row["id"], None)

    def bookings(self, run_id: str | None = None) -> Iterator[Booking]:
        clause, values = where([("run_id = ?", run_id)])
        rows = self._db.execute(
            f"""SELECT task_id, agent, model, sum(input), sum(output), sum(cache_read), sum(cache_write),
                       sum(cost), max(cost IS NULL), max(status = 'estimated')
                FROM spend {clause} AND status != 'reserved' GROUP BY task_id, agent, model""",
            values,
        )
        for task_id, agent, model, *tokens, cost, unpriced, estimated in rows:
            spending = Spending(Tokens(*tokens), _dollars(cost), bool(unpriced), bool(estimated))
            yield Booking(task_id, agent, model, spending)

    def by_task(self, run_id: str) -> dict[int, Spending]:
        """Each task's spending with that of its descendants, retired ones too."""
        totals: dict[int, Spending] = defaultdict(lambda: NOTHING_SPENT)
        parents: dict[int, int | None] = {}
        for booking in self.bookings(run_id):
            task_id: int | None = booking.task_id
            while task_id is not None:
                totals[task_id] += booking.spending
                if task_id not in parents:
                    parents[task_id] = self._db.value("SELECT parent_id FROM tasks WHERE id = ?", (task_id,))
                task_id = parents[task_id]
        return dict(totals)

    def spent_in(self, period: str) -> Decimal:
        """Across all runs. A period is a day or a month: `2031-05-17`, `2031-05`."""
        return _dollars(
            self._db.value("SELECT sum(cost) FROM spend_by_day WHERE day BETWEEN ?1 AND ?1 || '~'", (period,))
        )

    def estimated_in(self, period: str) -> Decimal:
        sql = "SELECT sum(cost) FROM spend WHERE status = 'estimated' AND day LIKE ?"
        return _dollars(self._db.value(sql, (f"{period}%",)))

    def estimated_by(self, task_ids: Iterable[int]) -> Decimal:
        sql = "SELECT sum(cost) FROM spend WHERE status = 'estimated' AND task_id IN (SELECT value FROM json_each(?))"
        return _dollars(self._db.value(sql, (to_json(list(task_ids)),)))

    def highest_reported(self, run_id: str) -> dict[int, Decimal]:
        """The most that one run of each task's command has cost."""
        sql = """SELECT task_id, max(cost) FROM spend WHERE run_id = ? AND status = 'reported' AND model IS NULL
                 GROUP BY task_id"""
        return {task_id: _dollars(cost) for task_id, cost in self._db.execute(sql, (run_id,))}

    def reserved_in(self, period: str) -> dict[str, Decimal]:
        """For model requests, by run."""
        sql = """SELECT run_id, sum(cost) FROM spend WHERE status = 'reserved' AND model IS NOT NULL AND day LIKE ?
                 GROUP BY run_id"""
        return {run_id: _dollars(cost) for run_id, cost in self._db.execute(sql, (f"{period}%",))}


class BudgetAmounts(Queries):
    def amount(self, scope: str, declared: Decimal | None) -> Decimal | None:
        """The overriding amount, or `declared` if there is none or the files have changed since it was set."""
        sql = "SELECT amount FROM budgets WHERE scope = ? AND declared IS ?"
        given = self._db.value(sql, (scope, _text(declared)))
        return declared if given is None else Decimal(given)

    def given_in(self, run_id: str) -> set[str]:
        """The run's scopes whose amount has been overridden."""
        sql = "SELECT scope FROM budgets WHERE scope >= ? AND scope < ? AND amount IS NOT NULL"
        return {row["scope"] for row in self._db.execute(sql, (f"{run_id}/", f"{run_id}0"))}

    def give(self, scope: str, declared: Decimal | None, amount: Decimal) -> None:
        self._db.execute(
            """INSERT INTO budgets (scope, declared, amount) VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET declared = ?2, amount = ?3""",
            (scope, _text(declared), _text(amount)),
        )

    def mark(self, scope: str, mark: Literal["warned_at", "exhausted_at"], amount: Decimal) -> bool:
        """Record that the event was emitted for this amount. Returns True only the first time."""
        cursor = self._db.execute(
            f"""INSERT INTO budgets (scope, {mark}) VALUES (?1, ?2)
                ON CONFLICT DO UPDATE SET {mark} = ?2 WHERE {mark} IS NOT ?2""",
            (scope, _text(amount)),
        )
        return cursor.rowcount > 0


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


def _columns(spending: Spending) -> dict[str, Any]:
    return {**plain(spending.tokens), "cost": None if spending.unpriced else round(spending.known_cost.scaleb(PICO))}


def _dollars(picodollars: int | None) -> Decimal:
    return Decimal(picodollars or 0).scaleb(-PICO)


def _text(amount: Decimal | None) -> str | None:
    return None if amount is None else format(amount.normalize(), "f")
