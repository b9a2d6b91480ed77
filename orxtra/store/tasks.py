"""Tasks, their attempts with what those print, and the values that let each go on where it stopped."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

from orxtra.core.data import Json, from_json, to_json
from orxtra.core.limits import KEPT_OF_CUT_OUTPUT
from orxtra.core.states import Origin, Phase, Reason, State
from orxtra.core.summary import CheckSummary
from orxtra.store.database import Database, Queries

JSON_COLUMNS = frozenset({"depends_on", "source", "checks", "output"})
PROGRESS = """id, parent_id, name, path, origin, state, reason, phase, attempts, failures, tolerated, started,
              attempt_started, source, item_name"""
EARLIER = """SELECT number, started, ended, worker, error, checks, output, log, diff FROM earlier_attempts
             WHERE task_id = ?"""

Stream: TypeAlias = Literal["output", "log"]


@dataclass(slots=True)
class TaskRow:
    """How far a task has come. Its results may be large, and are read when they are needed."""

    id: int
    parent_id: int | None
    name: str
    path: str
    origin: Origin
    state: State = State.CREATED
    reason: Reason | None = None
    phase: Phase = Phase.ENTRY
    attempts: int = 0
    failures: int = 0  # those that count against `retry`
    tolerated: bool = False  # its failure is allowed, or a person chose to ignore it
    started: float | None = None
    attempt_started: float | None = None
    source: Json = None
    item_name: str | None = None

    @property
    def attempt_number(self) -> int:
        """The current attempt's number. Pre-checks see that of the attempt which they let in."""
        return self.attempts + (self.phase is Phase.ENTRY)

    @property
    def fails_parent(self) -> bool:
        return self.state is State.CANCELLED or (self.state.failed and not self.tolerated)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    number: int
    started: float | None  # None when the task ended before its first attempt
    ended: float | None
    worker: str | None
    error: str | None
    checks: list[CheckSummary]
    output: Json
    log: str | None  # standard error, or what Python printed
    diff: str | None


class Tasks(Queries):
    def add(
        self,
        run_id: str,
        parent_id: int | None,
        name: str,
        path: str,
        origin: Origin,
        kind: str,
        depends_on: Sequence[str],
        source: Json,
    ) -> TaskRow:
        """A retired task at that path comes back, so that its attempts and its spending go on counting."""
        values = (run_id, parent_id, name, path, origin, kind, _encoded(depends_on or None), _encoded(source))
        # Not one upsert with RETURNING, which takes twice as long.
        sql = """INSERT INTO tasks (run_id, parent_id, name, path, origin, kind, depends_on, source)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
        inserted = self._db.execute(sql, values)
        task_id, attempts = inserted.lastrowid or 0, 0
        if not inserted.rowcount:
            sql = """UPDATE tasks SET retired = 0, parent_id = ?2, origin = ?5, kind = ?6, depends_on = ?7, source = ?8,
                     item_name = NULL WHERE run_id = ?1 AND path = ?4 RETURNING id, attempts"""
            [(task_id, attempts)] = self._db.execute(sql, values)
        return TaskRow(task_id, parent_id, name, path, origin, attempts=attempts, source=source)

    def update(self, task_id: int, values: dict[str, Any]) -> None:
        encoded = {name: _encoded(values[name]) for name in JSON_COLUMNS.intersection(values)}
        self._db.update("tasks", task_id, **values | encoded)

    def current(self, run_id: str) -> Iterator[TaskRow]:
        """The tasks that are not retired, oldest first."""
        sql = f"SELECT {PROGRESS} FROM tasks WHERE run_id = ? AND NOT retired ORDER BY id"
        for row in self._db.execute(sql, (run_id,)):
            task = TaskRow(*row)
            task.origin, task.state, task.reason, task.phase = _named(task.origin, task.state, task.reason, task.phase)
            task.source = from_json(task.source)
            yield task

    def id_of(self, run_id: str, path: str) -> int | None:
        found: int | None = self._db.value("SELECT id FROM tasks WHERE run_id = ? AND path = ?", (run_id, path))
        return found

    def lineage(self, run_id: str, path: str) -> list[int]:
        """Return the ids of a task and its ancestors, nearest first."""
        sql = """WITH RECURSIVE line AS (
                     SELECT id, parent_id FROM tasks WHERE run_id = ? AND path = ?
                     UNION ALL SELECT tasks.id, tasks.parent_id FROM tasks JOIN line ON tasks.id = line.parent_id)
                 SELECT id FROM line"""
        return [task_id for (task_id,) in self._db.execute(sql, (run_id, path))]

    def failed_for_good(self, run_id: str) -> bool:
        """Whether the run holds a failure that trying again must not undo, such as a rejected approval."""
        sql = "SELECT 1 FROM tasks WHERE run_id = ? AND final AND state = 'escalated' AND NOT tolerated AND NOT retired"
        return self._db.row(sql, (run_id,)) is not None

    def is_final(self, task_id: int) -> bool:
        """Whether its failure was one that no retry could help."""
        return self._db.row("SELECT 1 FROM tasks WHERE id = ? AND final", (task_id,)) is not None

    def output(self, task_id: int) -> tuple[Json, bool]:
        """The output, and whether its middle was cut."""
        output, cut = self.encoded_output(task_id)
        return from_json(output), cut

    def encoded_output(self, task_id: int) -> tuple[str, bool]:
        """Like `output`, as JSON text."""
        output, cut = self._db.execute("SELECT output, cut FROM tasks WHERE id = ?", (task_id,)).fetchone()
        return output or "null", bool(cut)

    def verdict(self, task_id: int) -> tuple[str | None, list[CheckSummary]]:
        """The last attempt's error and checks."""
        error, checks = self._db.execute("SELECT error, checks FROM tasks WHERE id = ?", (task_id,)).fetchone()
        return error, as_checks(checks)

    def last_attempt(self, task_id: int) -> Attempt:
        sql = """SELECT attempts AS number, attempt_started AS started, ended, worker, error, checks, output, log, diff
                 FROM tasks WHERE id = ?"""
        return _as_attempt(self._db.execute(sql, (task_id,)).fetchone())

    def earlier_attempts(self, task_id: int, *, since: int = 0) -> list[Attempt]:
        return list(map(_as_attempt, self._db.execute(f"{EARLIER} AND number >= ? ORDER BY number", (task_id, since))))

    def archive_attempt(self, task_id: int) -> None:
        """Move the last attempt, if there is one, into history."""
        self._db.execute(
            """INSERT INTO earlier_attempts
               SELECT id, attempts, attempt_started, ended, worker, error, checks, output, log, diff FROM tasks
               WHERE id = ? AND attempt_started IS NOT NULL""",
            (task_id,),
        )
        self._db.execute(
            """UPDATE tasks SET attempt_started = NULL, ended = NULL, worker = NULL, error = NULL, checks = NULL,
               output = NULL, cut = 0, final = 0, log = NULL, diff = NULL WHERE id = ?""",
            (task_id,),
        )


def as_checks(text: str | None) -> list[CheckSummary]:
    return [CheckSummary(**check) for check in from_json(text) or ()]


@cache
def _named(origin: str, state: str, reason: str | None, phase: str) -> tuple[Origin, State, Reason | None, Phase]:
    return Origin(origin), State(state), Reason(reason) if reason else None, Phase(phase)


def _as_attempt(row: sqlite3.Row) -> Attempt:
    return Attempt(**{**row, "checks": as_checks(row["checks"]), "output": from_json(row["output"])})


def _encoded(value: Json) -> str | None:
    return None if value is None else to_json(value)


def task_rows(db: Database, run_id: str, *, with_outputs: bool) -> sqlite3.Cursor:
    """What a summary shows of each task that is not retired, oldest first.

    A new round of its group sets `started` anew. `earlier_seconds` are those of its attempts in the rounds before.
    """
    output = "output" if with_outputs else "NULL AS output"
    sql = f"""SELECT {PROGRESS}, kind, depends_on, ended, worker, cut, error, checks, {output},
                  (SELECT sum(earlier.ended - earlier.started) FROM earlier_attempts AS earlier
                   WHERE task_id = id AND earlier.started < (
                       SELECT coalesce(attempt_started, 9e999) FROM tasks AS parent WHERE parent.id = tasks.parent_id
                   )) AS earlier_seconds
              FROM tasks WHERE run_id = ? AND NOT retired ORDER BY id"""
    return db.execute(sql, (run_id,))


def attempt_numbers(db: Database, task_id: int) -> list[int | None]:
    """Oldest first. None stands for the last attempt, if there is anything to show of it."""
    sql = """SELECT number FROM earlier_attempts WHERE task_id = ?1 UNION ALL
             SELECT NULL FROM tasks WHERE id = ?1
             AND coalesce(attempt_started, error, nullif(checks, '[]'), output) IS NOT NULL
             ORDER BY 1 NULLS LAST"""
    return [number for (number,) in db.execute(sql, (task_id,))]


def earlier_attempt(db: Database, task_id: int, number: int) -> Attempt:
    return _as_attempt(db.execute(f"{EARLIER} AND number = ?", (task_id, number)).fetchone())


def earlier_failed_checks(db: Database, task_id: int) -> list[CheckSummary]:
    """The checks that failed the attempt before the last."""
    checks = db.value("SELECT checks FROM earlier_attempts WHERE task_id = ? ORDER BY number DESC", (task_id,))
    return [check for check in as_checks(checks) if not check.passed]


def kind_of_task(db: Database, task_id: int) -> str:
    kind: str = db.value("SELECT kind FROM tasks WHERE id = ?", (task_id,))
    return kind


def renumber_items(db: Database, run_id: str, renamed: dict[str, str]) -> dict[int, str]:
    """Give items other paths, in every table that names a task by its path.

    Returns the new path of each row that has moved, those inside items too.
    """
    # A retired item keeps its row, so one that stands in the way takes a path that has come free.
    taken, freed = set(renamed.values()) - renamed.keys(), renamed.keys() - set(renamed.values())
    swaps = renamed | dict(zip(sorted(taken), sorted(freed), strict=True))
    stem = next(iter(renamed)).rpartition("[")[0]
    item = re.compile(rf"{re.escape(stem)}\[\d+\](?=/|$)")
    moved, paths = {}, {}
    for task_id, path in db.execute("SELECT id, path FROM tasks WHERE run_id = ?", [run_id]).fetchall():
        if (found := item.match(path)) and found[0] in swaps:
            moved[task_id] = paths[path] = swaps[found[0]] + path[found.end() :]
    with db.transaction():
        for task_id in moved:  # paths are unique, so each first gets one that no task can have
            db.update("tasks", task_id, path=f"/{task_id}")
        for task_id, path in moved.items():
            db.update("tasks", task_id, path=path, name=path.rpartition("/")[2])
        for table in ("events", "inbox"):
            rows = db.execute(f"SELECT id, task FROM {table} WHERE run_id = ?", [run_id]).fetchall()
            for row_id, path in rows:
                if path in paths:
                    db.update(table, row_id, task=paths[path])
        _rename_budgets(db, run_id, paths)
    return moved


def _rename_budgets(db: Database, run_id: str, paths: dict[str, str]) -> None:
    """A scope is `RUN/PATH` or `RUN/PATH@AGENT`."""
    renamed = []
    for scope, *rest in db.execute("SELECT * FROM budgets WHERE scope GLOB ?", [f"{run_id}/*"]).fetchall():
        path, at, agent = scope.removeprefix(f"{run_id}/").partition("@")
        if path in paths:
            db.execute("DELETE FROM budgets WHERE scope = ?", [scope])
            renamed.append((f"{run_id}/{paths[path]}{at}{agent}", *rest))
    for row in renamed:
        db.execute("INSERT INTO budgets VALUES (?, ?, ?, ?, ?)", row)


class TaskStateRows:
    """One task's rows. A write is stored at once, as part of any open transaction."""

    def __init__(self, db: Database, task_id: int) -> None:
        self._db, self._task_id = db, task_id

    def read(self, lifetime: str, key: str) -> str | None:
        sql = "SELECT value FROM task_state WHERE task_id = ? AND lifetime = ? AND key = ?"
        value: str | None = self._db.value(sql, (self._task_id, lifetime, key))
        return value

    def write(self, lifetime: str, key: str, value: str) -> None:
        self._db.write("REPLACE INTO task_state VALUES (?, ?, ?, ?)", (self._task_id, lifetime, key, value))

    def delete(self, lifetime: str, key: str | None = None) -> None:
        """With no key, all of that lifetime."""
        sql = "DELETE FROM task_state WHERE task_id = ? AND lifetime = ? AND key = coalesce(?, key)"
        self._db.write(sql, (self._task_id, lifetime, key))


def values_of(db: Database, run_id: str, key: str) -> dict[int, Json]:
    """What the run's tasks have under the key, by their ids."""
    sql = "SELECT task_id, value FROM tasks JOIN task_state ON task_id = id WHERE run_id = ? AND key = ?"
    return {task_id: from_json(value) for task_id, value in db.execute(sql, (run_id, key))}


def unfinished_run_with(db: Database, key: str, name: str, *, besides: str) -> str | None:
    """A run with a task that has not ended, and whose value under the key has this `name`."""
    sql = """SELECT runs.id FROM runs JOIN tasks ON run_id = runs.id JOIN task_state ON task_id = tasks.id
             WHERE runs.state IN ('running', 'waiting', 'interrupted') AND runs.id != ? AND key = ?
             AND json_extract(value, '$.name') = ? AND tasks.state IN (SELECT value FROM json_each(?))"""
    found = db.row(sql, (besides, key, name, to_json([state for state in State if not state.ended])))
    return found[0] if found else None


class OutputPiece(NamedTuple):
    position: int  # how many characters of the stream come before `text`
    text: str


class LiveOutput:
    """The two streams of an attempt that is running, or was when its process was killed. Only their ends are kept."""

    def __init__(self, db: Database, task_id: int, attempt: int) -> None:
        self._db, self._key = db, (task_id, attempt)

    def append(self, stream: Stream, piece: OutputPiece) -> None:
        with self._db.transaction():
            self._db.execute("REPLACE INTO live_output VALUES (?, ?, ?, ?, ?)", (*self._key, stream, *piece))
            self._db.execute(
                "DELETE FROM live_output WHERE task_id = ? AND attempt = ? AND stream = ? AND position < ?",
                (*self._key, stream, min(piece.position, piece.position + len(piece.text) - KEPT_OF_CUT_OUTPUT)),
            )

    def read(self, stream: Stream, since: int = 0) -> OutputPiece:
        """Return what is kept from position `since` on, which must be the end of an earlier read."""
        sql = """SELECT position, text FROM live_output
                 WHERE task_id = ? AND attempt = ? AND stream = ? AND position >= ? ORDER BY position"""
        rows = self._db.execute(sql, (*self._key, stream, since)).fetchall()
        return OutputPiece(rows[0]["position"] if rows else since, "".join(row["text"] for row in rows))

    def clear_interrupted(self) -> None:
        """Forget what the attempt printed before it was interrupted, since its command is starting again."""
        with self._db.transaction():
            self._db.update("tasks", self._key[0], output=None, log=None)
            self.delete()

    def delete(self) -> None:
        self._db.write("DELETE FROM live_output WHERE task_id = ? AND attempt = ?", self._key)
