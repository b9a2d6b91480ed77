"""Runs, and the definitions that they resume from."""

import sqlite3
import time
from dataclasses import dataclass
from typing import Any

from orxtra.core.data import Json, from_json, to_json
from orxtra.core.errors import NotFound, Refused
from orxtra.core.events import run_principal
from orxtra.core.states import RunState
from orxtra.spec.plan import Definition, Plan
from orxtra.store.database import Database, where
from orxtra.store.events import Events
from orxtra.store.secrets import SecretRecords

JSON_COLUMNS = ("inputs", "health", "awaited")


@dataclass(frozen=True, kw_only=True)
class RunRow:
    number: int
    id: str
    workflow: str
    principal: str
    depth: int
    state: RunState
    exit_code: int | None
    created: float
    ended: float | None
    heartbeat: float | None
    cancelled_by: str | None  # asks the owner to cancel
    workspace: str  # where it last ran
    entry: str
    rehearsal: str | None
    scripted: bool
    declares_output: bool
    inputs: dict[str, Json]
    health: dict[str, Json] | None
    first_event: int
    seen_event: int | None
    awaited: list[str] | None
    wake_at: float | None


@dataclass(frozen=True)
class RunOrigin:
    """The surroundings of a run that was started outside the queue."""

    state_file: str
    variables: list[str]  # the environment variables that were set, as NAME or NAME=CHECKSUM


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    workflow: str | None = None
    state: RunState | None = None
    since: float | None = None
    until: float | None = None
    text: str | None = None


# The id, workflow, principal and inputs of the run, and the items, errors and failed checks of its tasks.
# JSON is searched value by value, since its text has quotes and line ends escaped.
_IN_JSON = "EXISTS (SELECT 1 FROM json_tree({}) WHERE instr(lower(atom), wanted))"
HOLDS_TEXT = f"""EXISTS (SELECT 1 FROM (SELECT lower(?) AS wanted)
    WHERE instr(lower(id || ' ' || workflow || ' ' || principal || ' ' || inputs), wanted)
    OR {_IN_JSON.format("inputs")} OR EXISTS (
        SELECT 1 FROM tasks WHERE run_id = runs.id AND (
            instr(lower(error), wanted)
            OR (origin = 'item' AND (instr(lower(source), wanted) OR {_IN_JSON.format("source")}))
            OR (error IS NOT NULL AND EXISTS (
                SELECT 1 FROM json_each(checks) WHERE NOT json_extract(value, '$.passed')
                AND instr(lower(json_extract(value, '$.message')), wanted)))
            OR (error IS NOT NULL AND instr(lower(log), wanted)))))"""


class Runs:
    def __init__(self, db: Database, events: Events) -> None:
        self._db, self._events = db, events

    def create(
        self, run_id: str, plan: Plan, inputs: dict[str, Json], *, workspace: str, principal: str, depth: int
    ) -> None:
        now = time.time()
        with self._db.transaction():
            self._db.insert("principals", name=run_principal(run_id), kind="run", created=now)
            self._db.insert(
                "runs",
                id=run_id,
                workflow=plan.name,
                principal=principal,
                depth=depth,
                state=RunState.QUEUED,
                created=now,
                workspace=workspace,
                entry=plan.definition.entry,
                inputs=to_json(inputs),
                first_event=self._events.last_id(),
            )
            self.define(run_id, plan)

    def define(self, run_id: str, plan: Plan) -> None:
        """Store the files that the plan was loaded from, in place of any earlier ones."""
        scripted = any(model.provider == "scripted" for agent in plan.agents for model in agent.models)
        with self._db.transaction():
            self.update(
                run_id,
                workflow=plan.name,
                rehearsal=plan.definition.rehearsal,
                scripted=scripted,
                declares_output=plan.root.action.output is not None,
            )
            SecretRecords(self._db).add_names(plan.secret_names)
            self._db.execute("DELETE FROM definitions WHERE run_id = ?", [run_id])
            for path, text in plan.definition.files.items():
                self._db.insert("definitions", run_id=run_id, path=path, text=text)

    def definition(self, run: RunRow) -> Definition:
        rows = self._db.execute("SELECT path, text FROM definitions WHERE run_id = ?", [run.id]).fetchall()
        return Definition(entry=run.entry, files=dict(rows), rehearsal=run.rehearsal)

    def update(self, run_id: str, **values: Any) -> None:
        encoded = {name: to_json(value) if name in JSON_COLUMNS else value for name, value in values.items()}
        with self._db.transaction():
            self._db.update("runs", run_id, **encoded)

    def move(self, run_id: str, state: RunState, *, principal: str, data: Json = None, **values: Any) -> None:
        """Change a run's state, and emit the event that says so."""
        with self._db.transaction():
            self.update(run_id, state=state, ended=time.time() if state.ended else None, **values)
            workflow, depth = self._db.execute("SELECT workflow, depth FROM runs WHERE id = ?", (run_id,)).fetchone()
            data = {"workflow": workflow, **(data or {})}
            self._events.emit(f"run.{state}", data, principal=principal, run_id=run_id, depth=depth)

    def cancelled_by(self, run_id: str) -> str | None:
        principal: str | None = self._db.value("SELECT cancelled_by FROM runs WHERE id = ?", (run_id,))
        return principal

    def find(self, name: str) -> RunRow:
        """The run that an id, a unique prefix or `latest` names."""
        if name == "latest":
            rows = self._db.execute("SELECT * FROM runs ORDER BY number DESC LIMIT 1").fetchall()
        else:
            rows = self._db.execute("SELECT * FROM runs WHERE id >= ?1 AND id < ?1 || '~' LIMIT 6", [name]).fetchall()
        if not rows or not name:
            unknown = f"there is no run {name!r}: give an id, the start of one, or `latest`"
            raise NotFound("there are no runs yet" if name == "latest" else unknown)
        if len(rows) > 1:
            raise Refused(f"{name!r} fits more than one run: {', '.join(row['id'] for row in rows)}")
        return as_run(rows[0])

    def newest(
        self, *, before: int | None = None, limit: int | None = None, only: RunFilter | None = None
    ) -> list[RunRow]:
        """Newest first. `before` is a run's `number`."""
        only = only or RunFilter()
        clause, values = where(
            [
                ("number < ?", before),
                ("workflow = ?", only.workflow),
                ("state = ?", only.state),
                ("created >= ?", only.since),
                ("created < ?", only.until),
                (HOLDS_TEXT, only.text),
            ]
        )
        rows = self._db.execute(f"SELECT * FROM runs {clause} ORDER BY number DESC LIMIT ?", [*values, limit or -1])
        return list(map(as_run, rows))

    def workflow_names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT workflow FROM runs ORDER BY 1")]

    def save_origin(self, run_id: str, origin: RunOrigin) -> None:
        self._db.insert("run_origins", run_id=run_id, state_file=origin.state_file, variables=to_json(origin.variables))

    def origin(self, run_id: str) -> RunOrigin | None:
        row = self._db.row("SELECT state_file, variables FROM run_origins WHERE run_id = ?", (run_id,))
        return RunOrigin(row["state_file"], from_json(row["variables"])) if row else None

    def ended_before(self, moment: float) -> list[str]:
        return [row["id"] for row in self._db.execute("SELECT id FROM runs WHERE ended < ?", (moment,))]

    def delete(self, run_id: str) -> None:
        """Delete the run and all its rows, except its principal, which other rows may refer to."""
        with self._db.transaction():
            self._db.execute("DELETE FROM budgets WHERE scope >= ? AND scope < ?", (f"{run_id}/", f"{run_id}0"))
            self._db.execute("DELETE FROM runs WHERE id = ?", (run_id,))

    def reclaim_space(self) -> None:
        self._db.utils.vacuum()


def as_run(row: sqlite3.Row) -> RunRow:
    decoded = {name: from_json(row[name]) for name in JSON_COLUMNS}
    flags = {name: bool(row[name]) for name in ("scripted", "declares_output")}
    return RunRow(**{**row, **decoded, **flags, "state": RunState(row["state"])})
