"""Summaries of runs."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import TypeAlias

from orxtra.core.access import Scope
from orxtra.core.data import Json, LazyList, from_json, plain
from orxtra.core.errors import Refused
from orxtra.core.events import iso_time
from orxtra.core.evidence import evidence_in
from orxtra.core.money import NOTHING_SPENT, Spending
from orxtra.core.states import Origin, Reason, RunState, State
from orxtra.core.summary import RunHeading, RunSummary, Standing, TaskSummary, Usage
from orxtra.engine.processes import RUNNING_CHECK
from orxtra.service.operations.session import Session, operation
from orxtra.spec.values import parse_duration
from orxtra.store import overview as stored
from orxtra.store.changes import NetChanges
from orxtra.store.database import LARGEST_ID
from orxtra.store.runs import RunFilter, RunRow
from orxtra.store.store import Store
from orxtra.store.tasks import as_checks, task_rows, values_of

Period: TypeAlias = tuple[float, float]

OUTSIDE_WAITS = (Reason.INBOX, Reason.EVENT, Reason.BUDGET, Reason.LIMIT, Reason.PULL_REQUEST, Reason.FORGE)
SHORTEST_WAIT = 1.0  # a shorter one is the process's way to its exit
NOT_WORKING = {f"task.{state}" for state in State if state.ended or state is State.CREATED}


@operation(Scope.RUNS_READ)
def status(session: Session, run: str, *, brief: bool = False) -> RunSummary:
    """Return a run's summary. A `brief` one lacks its tasks' outputs, which `outputs_of` reads one at a time."""
    store = session.existing_store
    return summary_of(store, _with_current_state(store, store.runs.find(run)), brief=brief)


@operation(Scope.RUNS_READ)
def heading(session: Session, run: str) -> RunHeading:
    store = session.existing_store
    return heading_of(store, _with_current_state(store, store.runs.find(run)))


@operation(Scope.RUNS_READ)
def runs(
    session: Session, *, before: str | None = None, limit: int | None = None, only: RunFilter | None = None
) -> list[RunHeading]:
    """Newest first. The next page comes `before` the last run of this one."""
    return list(each_run(session, before=before, limit=limit, only=only))


@operation(Scope.RUNS_READ)
def each_run(
    session: Session, *, before: str | None = None, limit: int | None = None, only: RunFilter | None = None
) -> LazyList[RunHeading]:
    """Like `runs`, but read one at a time, since each holds its run's output."""
    store, only = session.existing_store, only or RunFilter()
    newest = partial(store.runs.newest, before=store.runs.find(before).number if before else None)
    if only.state in (RunState.RUNNING, RunState.INTERRUPTED):  # a run whose owner was killed is stored as running
        rows = [row for state in {RunState.RUNNING, only.state} for row in newest(only=replace(only, state=state))]
        rows = [row for row in rows if _with_current_state(store, row).state is only.state]
        rows = sorted(rows, key=lambda row: -row.number)[:limit]
    else:
        rows = newest(limit=limit, only=only)
    return LazyList(lambda row: heading_of(store, _with_current_state(store, row)), rows)


@operation(Scope.RUNS_READ)
def workflow_names(session: Session) -> list[str]:
    """Return the names of the workflows that have runs."""
    return session.existing_store.runs.workflow_names()


def parse_filter(
    workflow: str | None, state: str | None, since: str | None, until: str | None, search: str | None
) -> RunFilter:
    """Parse the filters as a person writes them. An empty one filters nothing."""
    if state and state not in list(RunState):
        raise Refused(f"{state!r} is not a run's state: choose from {', '.join(RunState)}")
    return RunFilter(
        workflow=workflow or None,
        state=RunState(state) if state else None,
        since=_parse_time("since", since) if since else None,
        until=_parse_time("until", until) if until else None,
        text=(search or "").strip() or None,
    )


def _parse_time(name: str, written: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(written).timestamp()
    with suppress(ValueError):
        return time.time() - parse_duration(written)
    raise Refused(f"{name}: {written!r} is no date (2026-05-01), time (2026-05-01T18:00Z) or duration (12h)")


def heading_of(store: Store, run: RunRow) -> RunHeading:
    total = NOTHING_SPENT
    by_agent: dict[str, Spending] = defaultdict(Spending)
    by_model: dict[str, Spending] = defaultdict(Spending)
    for booking in store.spend.bookings(run.id):
        total += booking.spending
        if booking.agent and booking.model:
            by_agent[booking.agent] += booking.spending
            by_model[booking.model] += booking.spending
    root_id = store.tasks.id_of(run.id, "") or 0
    (output, cut), (error, checks) = store.tasks.output(root_id), store.tasks.verdict(root_id)
    job_error = _job_error(store, run)
    return RunHeading(
        run_id=run.id,
        workflow=run.workflow,
        state=run.state,
        exit_code=run.exit_code,
        cancelling=bool(run.cancelled_by) and not run.state.ended,
        principal=run.principal,
        created=iso_time(run.created),
        ended=iso_time(run.ended) if run.ended else None,
        worked_ms=round(1000 * sum(end - start for start, end in working_periods(store, run))),
        scripted=run.scripted,
        health=run.health,
        declares_output=run.declares_output,
        output=output,
        output_cut=cut,
        error=job_error or error,
        job_error=job_error,
        checks=checks,
        cost_usd=total.cost_usd,
        estimated=total.estimated,
        tokens=total.tokens,
        agents={name: Usage.of(spent) for name, spent in by_agent.items()},
        models={name: Usage.of(spent) for name, spent in by_model.items()},
        inbox=store.inbox.open_items(run_id=run.id),
    )


def _job_error(store: Store, run: RunRow) -> str | None:
    failure = store.events.last(run.id, f"run.{RunState.FAILED}") if run.state is RunState.FAILED else None
    return failure.data["error"] if failure and failure.data.get("job_error") else None


def summary_of(store: Store, run: RunRow, *, brief: bool = False) -> RunSummary:
    with store.db.snapshot():
        spent = store.spend.by_task(run.id)
        now = time.time() if run.state is RunState.RUNNING else None
        children: dict[int | None, list[sqlite3.Row]] = defaultdict(list)
        for row in task_rows(store.db, run.id, with_outputs=not brief):
            children[row["parent_id"]].append(row)
        tasks: list[TaskSummary] = []
        cached, commits, branches = (
            values_of(store.db, run.id, key) for key in ("cache.hit", "commit.id", "branch.name")
        )
        standings = values_of(store.db, run.id, "try.standing")
        queued = {path for path, batch in stored.merges(store.db, run).items() if batch is None}
        checking = values_of(store.db, run.id, RUNNING_CHECK.name) if now else {}
        pulls = values_of(store.db, run.id, "forge.pull_request")
        awaited = cache(lambda: _awaited_events(store, run))

        def add_children(parent: sqlite3.Row) -> None:
            for row in children.get(parent["id"], ()):
                awaits = awaited().get(row["path"]) if row["reason"] == Reason.EVENT else None
                tasks.append(_task_summary(row, parent["path"], spent.get(row["id"], NOTHING_SPENT), awaits, now))
                if row["id"] in standings:
                    tasks[-1] = replace(tasks[-1], standing=Standing(**standings[row["id"]]))
                if row["id"] in cached:
                    tasks[-1] = replace(tasks[-1], cached=True)
                if row["id"] in commits:
                    tasks[-1] = replace(tasks[-1], commit=commits[row["id"]], branch=branches.get(row["id"]))
                if row["id"] in pulls:
                    tasks[-1] = replace(tasks[-1], pull_request=pulls[row["id"]]["url"])
                if row["path"] in queued and row["state"] == State.POSTCHECKING:
                    tasks[-1] = replace(tasks[-1], merging=True)
                if row["id"] in checking and row["state"] in (State.ACTIVE, State.PRECHECKING, State.POSTCHECKING):
                    tasks[-1] = replace(tasks[-1], checking=checking[row["id"]][0])
                add_children(row)

        add_children(children[None][0])
        tasks = _with_changes(tasks, NetChanges(store.db, run.id))
        return RunSummary(**plain(heading_of(store, run)), tasks=tasks)


def _with_changes(tasks: list[TaskSummary], net: NetChanges) -> list[TaskSummary]:
    changed = {task.path: len(net.of_task(task.path)) for task in tasks if net.is_recorded(task.path)}
    if not changed:
        return tasks
    tasks = [replace(task, changed_files=changed.get(task.path)) for task in tasks]
    items = [task for task in tasks if task.path.endswith("]")]
    counts = {task.parent: {"changed": 0, "unchanged": 0, "failed": 0} for task in items if task.path in changed}
    for task in items:
        landed = task.state is State.COMPLETED or task.reason is Reason.PULL_REQUEST
        if task.parent in counts and (landed or task.state.failed or task.state is State.SKIPPED):
            kept = "changed" if landed and task.changed_files else "unchanged"
            outcome = "failed" if task.state.failed else "dropped" if task.was_dropped else kept
            counts[task.parent][outcome] = counts[task.parent].get(outcome, 0) + 1
    return [replace(task, item_counts=counts[task.path]) if task.path in counts else task for task in tasks]


def _awaited_events(store: Store, run: RunRow) -> dict[str | None, Json]:
    """Return the type and match of the event that each task last waited for, by the task's path."""
    said = store.events.reaching(run.id, [f"task.{State.SUSPENDED}"], after=run.first_event)
    return {
        each.task: {"type": each.data["event"], "match": each.data["match"]} for each in said if "event" in each.data
    }


def _task_summary(row: sqlite3.Row, parent: str, spent: Spending, awaits: Json, now: float | None) -> TaskSummary:
    state, checks = State(row["state"]), as_checks(row["checks"])
    until = row["ended"] if state.ended else now
    rounds = [row["earlier_seconds"], until - row["started"] if until and row["started"] else None]
    return TaskSummary(
        path=row["path"],
        parent=parent or None,
        kind=row["kind"],
        depends_on=from_json(row["depends_on"]) or [],
        item=from_json(row["source"]) if row["origin"] == Origin.ITEM else None,
        item_name=row["item_name"],
        state=state,
        reason=row["reason"] and Reason(row["reason"]),
        awaits=awaits,
        attempts=row["attempts"],
        output=from_json(row["output"]),
        output_cut=bool(row["cut"]),
        error=row["error"],
        allowed_failure=bool(row["tolerated"]),
        cost_usd=spent.cost_usd,
        duration_ms=None if rounds == [None, None] else round(1000 * sum(filter(None, rounds))),
        worker=row["worker"],
        checks=checks,
        evidence=evidence_in(check.details for check in checks),
    )


def _with_current_state(store: Store, run: RunRow) -> RunRow:
    """Return the run, as interrupted if it is stored as running but has no owner."""
    if run.state is not RunState.RUNNING or store.owners.is_owned(run.id):
        return run
    run = store.runs.find(run.id)  # the owner may have left in good order just now
    return replace(run, state=RunState.INTERRUPTED) if run.state is RunState.RUNNING else run


def working_periods(store: Store, run: RunRow) -> list[Period]:
    periods = list(_owned_periods(store, run))
    if not stored.has_waited(store.db, run, OUTSIDE_WAITS):
        return periods
    waits = list(_waits(store, run))
    return [part for period in periods for part in _without(period, waits)]


def _owned_periods(store: Store, run: RunRow) -> Iterator[Period]:
    """A process that was killed could not say when it stopped, so its period ends with its last event."""

    def period(began: float, before: int) -> Period:
        return began, max(began, stored.last_event_time(store.db, run.id, before=before) or began)

    began = None
    for event_id, moment, event_type in stored.state_changes(store.db, run):
        begins = event_type == f"run.{RunState.RUNNING}"
        if began is not None:
            yield period(began, event_id if begins else event_id + 1)
        began = moment if begins else None
    if began is not None:
        yield (began, max(began, time.time())) if run.state is RunState.RUNNING else period(began, LARGEST_ID)


def _waits(store: Store, run: RunRow) -> Iterator[Period]:
    """Yield the periods in which some task waited for a person or an event, and none worked."""
    working, waiting, since = set[str](), set[str](), None
    for moment, event_type, task, reason in stored.task_state_changes(store.db, run.id):
        working.discard(task)
        waiting.discard(task)
        if reason in OUTSIDE_WAITS:
            waiting.add(task)
        elif reason != Reason.CHILD and event_type not in NOT_WORKING:
            working.add(task)
        if waiting and not working:
            since = since or moment
        elif since:
            yield since, moment
            since = None
    if since:
        yield since, float("inf")


def _without(period: Period, waits: list[Period]) -> Iterator[Period]:
    start, end = period
    for wait_start, wait_end in waits:
        if min(wait_end, end) - max(wait_start, start) >= SHORTEST_WAIT:
            yield start, max(wait_start, start)
            start = min(wait_end, end)
    yield start, end
