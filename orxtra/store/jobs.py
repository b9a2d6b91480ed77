"""The job queue, and what adds to it: schedules, and subscriptions with their deliveries and notifications."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from orxtra.core.data import Json, from_json, plain, to_json
from orxtra.core.errors import Conflict, NotFound, Refused
from orxtra.core.events import iso_time
from orxtra.core.states import RunState
from orxtra.store.database import Database, Queries
from orxtra.store.runs import RunRow, as_run

DELIVERY_PREFIX = "delivery-"

# A delivery is routine, and is listed among the jobs only once it has failed.
LISTED = "(run_id IS NOT NULL OR error IS NOT NULL)"


class JobState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    DEAD = "dead"


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """How a worker is to start or resume the job's run."""

    reload: bool = False  # this and the next three are cleared once they have been applied
    only_answered: bool = False  # an answer queued it, so only the failed tasks that were answered for run again
    budget: str | None = None
    limit: int | None = None
    one_try: bool = False  # a failure makes the job dead, whatever attempts it has left
    workspace: str | None = None  # in place of the worker's


@dataclass(frozen=True, kw_only=True)
class JobRow:
    """A row of the view `job_states`. The schema explains the columns."""

    number: int
    state: JobState
    created: float
    due: float | None
    worker: str | None
    failures: int
    max_attempts: int
    error: str | None
    run_id: str | None
    workflow: str | None
    run_state: RunState | None
    heartbeat: float | None
    after_run: str | None
    lineage: list[str]
    subscription: str | None
    action: int | None
    batch: bool
    room: int | None
    options: JobOptions

    @property
    def name(self) -> str:
        return self.run_id or f"{DELIVERY_PREFIX}{self.number}"


class Jobs(Queries):
    def add(self, run_id: str, max_attempts: int, *, after: str | None = None, lineage: Sequence[str] = ()) -> None:
        now = time.time()
        row = {"run_id": run_id, "max_attempts": max_attempts, "after_run": after, "lineage": list(lineage) or None}
        self._db.table("jobs").insert({**row, "created": now, "due": None if after else now})

    def update(self, number: int, /, **values: Any) -> None:
        """Does nothing if the job has been deleted, where sqlite-utils' `update` would raise."""
        self._db.execute(f"UPDATE jobs SET {' = ?, '.join(values)} = ? WHERE number = ?", (*values.values(), number))

    def set_options(self, number: int, options: JobOptions) -> None:
        self.update(number, options=to_json(plain(options)))

    def delete(self, number: int) -> None:
        self._db.table("jobs").delete_where("number = ?", [number])

    def get(self, number: int) -> JobRow | None:
        return self._first("number = ?", number)

    def of_run(self, run_id: str) -> JobRow | None:
        return self._first("run_id = ?", run_id)

    def following(self, run_id: str) -> list[JobRow]:
        return self._select("after_run = ?", run_id)

    def listed(self, *, state: JobState | None = None, after: int = 0, limit: int | None = None) -> list[JobRow]:
        """Oldest first. `after` is a job's `number`."""
        sql = f"{LISTED} AND state = coalesce(?, state) AND number > ? ORDER BY number LIMIT ?"
        return self._select(sql, state, after, limit or -1)

    def counts(self) -> dict[str, int]:
        found = dict(self._db.execute(f"SELECT state, count(*) FROM job_states WHERE {LISTED} GROUP BY 1").fetchall())
        return {state.value: found.get(state, 0) for state in JobState}

    # The queries of each worker poll. None of them slows down as finished jobs pile up.

    def next_due(self, subscription: str | None, now: float) -> JobRow | None:
        """The run, or else that subscription's delivery, that has been due the longest."""
        sql = "subscription IS ? AND due <= ? AND worker IS NULL ORDER BY due, number LIMIT 1"
        return self._first(sql, subscription, now)

    def subscriptions_due(self, now: float) -> list[str]:
        sql = "SELECT name FROM subscriptions WHERE EXISTS (SELECT 1 FROM jobs WHERE subscription = name AND due <= ?)"
        return [name for (name,) in self._db.execute(sql, (now,)) if not self.is_delivering(name)]

    def is_delivering(self, subscription: str) -> bool:
        sql = "SELECT 1 FROM jobs INDEXED BY jobs_claimed WHERE subscription = ? AND worker IS NOT NULL"
        return self._db.row(sql, (subscription,)) is not None

    def in_progress(self) -> list[JobRow]:
        """The jobs that a worker has claimed, or whose run was started by hand and is running or interrupted."""
        return self._select(
            """number IN (
                   SELECT number FROM jobs INDEXED BY jobs_claimed WHERE worker IS NOT NULL
                   UNION ALL
                   SELECT jobs.number FROM runs CROSS JOIN jobs ON run_id = runs.id
                   WHERE state IN ('running', 'interrupted') AND due IS NULL
               )"""
        )

    def any_in_backoff(self) -> bool:
        sql = """SELECT 1 FROM job_states WHERE state = 'pending' AND failures AND number IN (
                     SELECT number FROM jobs WHERE subscription IS NULL AND due IS NOT NULL
                     UNION ALL
                     SELECT jobs.number FROM subscriptions CROSS JOIN jobs ON subscription = name AND due IS NOT NULL
                 )"""
        return self._db.row(sql) is not None

    def waiting(self, *, since_event: int | None) -> list[RunRow]:
        """The runs of waiting jobs: all of them, or those that an event after `since_event` may wake."""
        waiting = "jobs ON jobs.run_id = runs.id WHERE runs.state = 'waiting'"
        if since_event is None:
            return list(map(as_run, self._db.execute(f"SELECT runs.* FROM runs CROSS JOIN {waiting}")))
        rows = self._db.execute(
            f"""WITH recent AS (SELECT DISTINCT run_id, type FROM events NOT INDEXED WHERE id > ?)
                SELECT runs.* FROM recent CROSS JOIN runs ON runs.id = recent.run_id CROSS JOIN {waiting}
                UNION
                SELECT runs.* FROM recent CROSS JOIN runs CROSS JOIN {waiting}
                AND recent.run_id IS NULL AND recent.type IN (SELECT value FROM json_each(runs.awaited))""",
            (since_event,),
        )
        return list(map(as_run, rows))

    def wake(self, run_id: str, due: float) -> None:
        """Make a waiting job due at that time, unless it is due earlier."""
        sql = "UPDATE jobs SET due = min(?1, coalesce(due, ?1)) WHERE run_id = ?2 AND worker IS NULL"
        self._db.execute(sql, (due, run_id))

    def _select(self, condition: str, *values: Any) -> list[JobRow]:
        return list(map(_as_job, self._db.execute(f"SELECT * FROM job_states WHERE {condition}", values)))

    def _first(self, condition: str, *values: Any) -> JobRow | None:
        return next(iter(self._select(condition, *values)), None)


def _as_job(row: sqlite3.Row) -> JobRow:
    decoded = {
        "state": JobState(row["state"]),
        "run_state": row["run_state"] and RunState(row["run_state"]),
        "lineage": from_json(row["lineage"]) or [],
        "options": JobOptions(**from_json(row["options"]) or {}),
        "batch": bool(row["batch"]),
    }
    return JobRow(**{**row, **decoded})


@dataclass(frozen=True, kw_only=True)
class ScheduleRow:
    """A schedule. Exactly one of `cron`, `every` and `at` is set."""

    name: str
    principal: str
    file: str
    inputs: dict[str, Json]
    max_attempts: int
    cron: str | None
    timezone: str
    every: float | None
    at: float | None
    due: float | None
    last_run: str | None = None
    error: str | None = None  # why it could not be enqueued when it was last due


class Schedules(Queries):
    def add(self, schedule: ScheduleRow) -> None:
        if self._db.table("schedules").count_where("name = ?", [schedule.name]):
            raise Conflict(f"there is already a schedule {schedule.name!r}; remove it first, or choose another name")
        try:
            to_json(asdict(schedule)).encode()
        except UnicodeEncodeError:  # stored with a replacement character, it would run with other inputs
            raise Refused(f"the schedule {schedule.name!r} cannot be stored, since it is not UTF-8 text") from None
        self._db.table("schedules").insert(asdict(schedule))

    def listed(self) -> list[ScheduleRow]:
        return list(map(_as_schedule, self._db.table("schedules").rows_where(order_by="name")))

    def delete(self, name: str) -> None:
        if not self._db.table("schedules").count_where("name = ?", [name]):
            raise NotFound(f"there is no schedule {name!r}")
        self._db.table("schedules").delete(name)

    def ready(self, now: float, name: str | None = None) -> list[ScheduleRow]:
        """The schedules that are due, and whose last job has ended or waits for pull requests, which may take weeks.

        Every worker poll calls it, hence plain SQL.
        """
        sql = """SELECT * FROM schedules WHERE due <= ? AND name = coalesce(?, name) AND NOT EXISTS (
                     SELECT 1 FROM job_states WHERE run_id = last_run AND state NOT IN ('completed', 'dead') AND NOT (
                         run_state = 'waiting'
                         AND EXISTS (SELECT 1 FROM tasks WHERE run_id = last_run AND reason = 'pull_request')
                     )
                 ) ORDER BY due"""
        return list(map(_as_schedule, self._db.execute(sql, (now, name))))

    def advance(self, name: str, *, due: float | None, last_run: str | None, error: str | None = None) -> None:
        self._db.table("schedules").update(name, {"due": due, "last_run": last_run, "error": error})


def _as_schedule(row: sqlite3.Row | dict[str, Json]) -> ScheduleRow:
    return ScheduleRow(**{**row, "inputs": from_json(row["inputs"])})


@dataclass(frozen=True, kw_only=True)
class SubscriptionRow:
    number: int
    name: str
    owner: str
    created: float
    seen_event: int
    document: str


@dataclass(frozen=True)
class PendingEvent:
    """An event in a delivery."""

    event: dict[str, Json]
    depth: int


@dataclass(frozen=True, kw_only=True)
class Notification:
    id: int
    time: str
    subscription: str
    message: str


class Subscriptions(Queries):
    def add(self, name: str, owner: str, document: Json, *, seen_event: int) -> SubscriptionRow:
        if self._db.table("subscriptions").count_where("name = ?", [name]):
            raise Conflict(f"there is already a subscription {name!r}; remove it first, or choose another name")
        row = {"name": name, "owner": owner, "seen_event": seen_event, "document": document, "created": time.time()}
        self._db.table("subscriptions").insert(row)
        return self.get(name)

    def get(self, name: str) -> SubscriptionRow:
        for row in self._db.table("subscriptions").rows_where("name = ?", [name]):
            return SubscriptionRow(**row)
        raise NotFound(f"there is no subscription {name!r}")

    def listed(self, *, after: int = 0, limit: int | None = None) -> list[SubscriptionRow]:
        """Oldest first. `after` is a subscription's `number`."""
        rows = self._db.table("subscriptions").rows_where("number > ?", [after], order_by="number", limit=limit)
        return [SubscriptionRow(**row) for row in rows]

    def delete(self, name: str) -> None:
        """Delete it with its deliveries and buffers."""
        self._db.table("subscriptions").delete(self.get(name).number)

    def delete_owned_by(self, owner: str) -> None:
        self._db.table("subscriptions").delete_where("owner = ?", [owner])

    def oldest_cursor(self) -> int | None:
        """The id of the last event that every subscription has seen, or None if there is no subscription."""
        seen: int | None = self._db.value("SELECT min(seen_event) FROM subscriptions")
        return seen

    def mark_seen(self, event_id: int) -> None:
        self._db.execute("UPDATE subscriptions SET seen_event = ?1 WHERE seen_event < ?1", (event_id,))


class Deliveries(Queries):
    """A delivery is a row of `jobs` with its events. A buffer is a delivery that still has room."""

    def add(self, subscription: str, pending: PendingEvent, *, max_attempts: int) -> None:
        now = time.time()
        values = {"subscription": subscription, "action": 0, "max_attempts": max_attempts}
        self._add_event(self._db.insert("jobs", created=now, due=now, **values), pending)

    def buffer(
        self,
        subscription: str,
        action: int,
        pending: PendingEvent,
        *,
        count: int,
        deadline: float | None,
        max_attempts: int,
    ) -> None:
        """Add to the action's batch, which is due when it has `count` events or at its first event's deadline."""
        now = time.time()
        sql = "SELECT number, room FROM jobs WHERE subscription = ? AND action = ? AND room IS NOT NULL"
        number, room = self._db.row(sql, (subscription, action)) or (None, count)
        if number is None:
            values = {"subscription": subscription, "action": action, "max_attempts": max_attempts}
            # Never due in the past, so that a late batch still takes the events that are already queued.
            number = self._db.insert("jobs", created=now, due=deadline and max(deadline, now), batch=True, **values)
        self._add_event(number, pending)
        if room > 1:
            self._db.execute("UPDATE jobs SET room = ? WHERE number = ?", (room - 1, number))
        else:
            self._db.execute("UPDATE jobs SET room = NULL, due = ? WHERE number = ?", (now, number))

    def events(self, number: int) -> list[PendingEvent]:
        """Oldest first."""
        rows = self._db.execute("SELECT event, depth FROM delivery_events WHERE job = ? ORDER BY event_id", (number,))
        return [PendingEvent(from_json(event), depth) for event, depth in rows]

    def undelivered(self, subscription: str) -> int:
        """The number of events that are buffered or queued for it."""
        sql = "SELECT count(DISTINCT event_id) FROM jobs JOIN delivery_events ON job = number WHERE subscription = ?"
        return int(self._db.value(sql, (subscription,)))

    def _add_event(self, number: int, pending: PendingEvent) -> None:
        event = pending.event
        self._db.insert("delivery_events", job=number, event_id=event["id"], depth=pending.depth, event=to_json(event))


class Notifications:
    def __init__(self, db: Database) -> None:
        self._table = db.table("notifications")

    def add(self, recipient: str, subscription: str, message: str) -> None:
        row = {"time": time.time(), "recipient": recipient, "subscription": subscription, "message": message}
        self._table.insert(row)

    def to(self, recipient: str, *, after: int = 0, limit: int | None = None) -> list[Notification]:
        """Oldest first."""
        columns = "id, time, subscription, message"
        rows = self._table.rows_where("recipient = ? AND id > ?", [recipient, after], "id", columns, limit)
        return [Notification(**{**row, "time": iso_time(row["time"])}) for row in rows]
