"""Summaries of runs, with their time and cost."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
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
from orxtra.engine.waiting import WORKING
from orxtra.service.operations.session import Session, operation
from orxtra.spec.values import parse_duration
from orxtra.store import overview as stored
from orxtra.store.changes import NetChanges
from orxtra.store.database import LARGEST_ID
from orxtra.store.runs import RunFilter, RunRow
from orxtra.store.spend import today
from orxtra.store.store import Store
from orxtra.store.tasks import as_checks, task_rows, values_of

Period: TypeAlias = tuple[float, float]
Usages: TypeAlias = dict[str, Usage]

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


@dataclass(frozen=True, kw_only=True)
class Costs:
    """For one run, or for all. A task's cost includes its children's."""

    run_id: str | None
    cost_usd: float | None
    total: Usage
    agents: dict[str, Usage]
    models: dict[str, Usage]
    tasks: dict[str, Usage]  # of one run
    runs: dict[str, Usage]  # of all
    today_usd: float  # these two are what the daily and monthly budgets count: all runs, pruned ones too
    month_usd: float


@operation(Scope.RUNS_READ)
def cost(session: Session, run: str | None = None) -> Costs:
    store = session.existing_store
    with store.db.snapshot():
        run_id = None if run is None else store.runs.find(run).id
        total, runs, agents, models = _spending(store, [run_id] if run_id else (row.id for row in store.runs.newest()))
        spent, tasks = (store.spend.by_task(run_id), store.tasks.current(run_id)) if run_id else ({}, ())
        return Costs(
            run_id=run_id,
            cost_usd=total.cost_usd,
            total=Usage.of(total),
            agents=agents,
            models=models,
            tasks={task.path: Usage.of(spent[task.id]) for task in tasks if task.path and task.id in spent},
            runs=runs,
            today_usd=float(store.spend.spent_in(today())),
            month_usd=float(store.spend.spent_in(today()[: len("YYYY-MM")])),
        )


def _spending(store: Store, run_ids: Iterable[str]) -> tuple[Spending, Usages, Usages, Usages]:
    """The total, and the same by run, by agent and by model."""
    parts: list[dict[str, Spending]] = [defaultdict(Spending) for _ in range(3)]
    for run_id in run_ids:
        for booking in store.spend.bookings(run_id):
            for totals, name in zip(parts, (run_id, booking.agent, booking.model), strict=True):
                if name:
                    totals[name] += booking.spending
    runs, agents, models = ({name: Usage.of(spent) for name, spent in totals.items()} for totals in parts)
    return sum(parts[0].values(), NOTHING_SPENT), runs, agents, models


def heading_of(store: Store, run: RunRow) -> RunHeading:
    total, _, agents, models = _spending(store, [run.id])
    root_id = store.tasks.id_of(run.id, "") or 0
    (output, cut), (error, checks) = store.tasks.output(root_id), store.tasks.verdict(root_id)
    failure = store.events.last(run.id, f"run.{RunState.FAILED}") if run.state is RunState.FAILED else None
    job_error = failure.data["error"] if failure and failure.data.get("job_error") else None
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
        agents=agents,
        models=models,
        inbox=store.inbox.open_items(run_id=run.id),
    )


def summary_of(store: Store, run: RunRow, *, brief: bool = False) -> RunSummary:
    with store.db.snapshot():
        tasks = _with_changes(list(_tasks_of(store, run, brief)), NetChanges(store.db, run.id))
        return RunSummary(**plain(heading_of(store, run)), tasks=tasks)


def _tasks_of(store: Store, run: RunRow, brief: bool) -> Iterator[TaskSummary]:
    """Each comes before those inside it."""
    children: dict[int | None, list[sqlite3.Row]] = defaultdict(list)
    for row in task_rows(store.db, run.id, with_outputs=not brief):
        children[row["parent_id"]].append(row)
    keys = ("cache.hit", "commit.id", "branch.name", "try.standing", "forge.pull_request", RUNNING_CHECK.name)
    cached, commits, branches, standings, pulls, checking = (values_of(store.db, run.id, key) for key in keys)
    queued = {path for path, batch in stored.merges(store.db, run).items() if batch is None}
    spent, awaited = store.spend.by_task(run.id), cache(lambda: _awaited_events(store, run))
    now = time.time() if run.state is RunState.RUNNING else None

    def inside(parent: sqlite3.Row) -> Iterator[TaskSummary]:
        rows, has_tries = children.get(parent["id"], ()), parent["kind"] == "best_of"
        # Once one try has passed, the failure of another no longer matters, even if the rest are still at work.
        has_passed = has_tries and not State(parent["state"]).failed and State.COMPLETED in (it["state"] for it in rows)
        for row in rows:
            is_try = has_tries and row["origin"] == Origin.PLAN
            task_id, state, checks = row["id"], State(row["state"]), as_checks(row["checks"])
            until = row["ended"] if state.ended else now
            rounds = [row["earlier_seconds"], until - row["started"] if until and row["started"] else None]
            yield TaskSummary(
                path=row["path"],
                parent=parent["path"] or None,
                kind=row["kind"],
                depends_on=from_json(row["depends_on"]) or [],
                item=from_json(row["source"]) if row["origin"] == Origin.ITEM else None,
                item_name=row["item_name"],
                state=state,
                reason=row["reason"] and Reason(row["reason"]),
                awaits=awaited().get(row["path"]) if row["reason"] == Reason.EVENT else None,
                checking=checking[task_id][0] if task_id in checking and now and state in WORKING else None,
                merging=row["path"] in queued and state is State.POSTCHECKING,
                attempts=row["attempts"],
                output=from_json(row["output"]),
                output_cut=bool(row["cut"]),
                error=row["error"],
                allowed_failure=bool(row["tolerated"]) or (is_try and has_passed and state.failed),
                cost_usd=spent.get(task_id, NOTHING_SPENT).cost_usd,
                duration_ms=None if rounds == [None, None] else round(1000 * sum(filter(None, rounds))),
                worker=row["worker"],
                checks=checks,
                evidence=evidence_in(check.details for check in checks),
                is_try=is_try,
                standing=Standing(**standings[task_id]) if task_id in standings else None,
                cached=task_id in cached,
                commit=commits.get(task_id),
                branch=branches.get(task_id) if task_id in commits else None,
                pull_request=pulls[task_id]["url"] if task_id in pulls else None,
            )
            yield from inside(row)

    return inside(children[None][0])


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
