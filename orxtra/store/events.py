"""The log of events."""

import time
from collections.abc import Callable, Collection, Iterator
from functools import partial

from orxtra.core.data import Json, from_json, to_json
from orxtra.core.events import Event
from orxtra.core.secrets import References
from orxtra.store.database import Database, where
from orxtra.store.secrets import SecretRecords, event_subject


class Events:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.listeners: list[Callable[[Event], None]] = []  # called with this connection's events, once committed

    def emit(
        self,
        type: str,
        data: Json,
        *,
        principal: str,
        run_id: str | None = None,
        task: str | None = None,
        depth: int = 0,
        references: References = (),
    ) -> Event:
        """`references` say which secrets the masks in `data` stand for."""
        now = time.time()
        with self._db.transaction():
            cursor = self._db.execute(
                "INSERT INTO events (time, type, run_id, task, principal, data, depth) VALUES (?, ?, ?, ?, ?, ?, ?)",
                (now, type, run_id, task, principal, to_json(data), depth),
            )
            event = Event(cursor.lastrowid or 0, now, type, run_id, task, principal, data, depth)
            if references:
                SecretRecords(self._db).save_references(event_subject(event.id), run_id, references)
            for listener in self.listeners:
                self._db.after_commit(partial(listener, event))
        return event

    def last_id(self) -> int:
        return self._db.value("SELECT max(id) FROM events") or 0

    def last(self, run_id: str, type: str) -> Event | None:
        sql = "INDEXED BY events_by_run WHERE run_id = ? AND type = ? ORDER BY id DESC LIMIT 1"
        return next(self._select(sql, run_id, type), None)

    def last_commit_on(self, branch: str) -> Event | None:
        sql = """INDEXED BY events_by_type
                 WHERE type = 'task.committed' AND json_extract(data, '$.branch') = ? ORDER BY id DESC LIMIT 1"""
        return next(self._select(sql, branch), None)

    def read(
        self, *, after: int = 0, run_id: str | None = None, type: str | None = None, limit: int = 1000
    ) -> list[Event]:
        """Oldest first."""
        clause, values = where([("id > ?", after), ("run_id = ?", run_id), ("type = ?", type)])
        return list(self._select(f"{clause} ORDER BY id LIMIT ?", *values, limit))

    def reaching(self, run_id: str, types: Collection[str], *, after: int) -> list[Event]:
        """The events of these types that are addressed to that run or to all runs, oldest first."""
        sql = """INDEXED BY events_by_type WHERE type IN (SELECT value FROM json_each(?))
                 AND id > ? AND (run_id = ? OR run_id IS NULL) ORDER BY id"""
        return list(self._select(sql, to_json(list(types)), after, run_id))

    def _select(self, clauses: str, *values: object) -> Iterator[Event]:
        rows = self._db.execute(f"SELECT * FROM events {clauses}", values)
        return (Event(**{**row, "data": from_json(row["data"])}) for row in rows)


class TakenEvents:
    """The events that one task has consumed."""

    def __init__(self, db: Database, task_id: int) -> None:
        self._db, self._task_id = db, task_id

    def __contains__(self, event: Event) -> bool:
        sql = "SELECT 1 FROM taken_events WHERE task_id = ? AND event_id = ?"
        return self._db.row(sql, (self._task_id, event.id)) is not None

    def add(self, event: Event) -> None:
        self._db.insert("taken_events", task_id=self._task_id, event_id=event.id)
