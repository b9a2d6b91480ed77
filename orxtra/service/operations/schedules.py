"""Schedules: when one is due, and queueing its job. Times are Unix timestamps, so daylight saving repeats none."""

import logging
import time
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from orxtra.core.access import Scope
from orxtra.core.data import Json, plain
from orxtra.core.errors import Refused
from orxtra.core.events import iso_time
from orxtra.loading.workflows import load_workflow
from orxtra.service.dispatch.queue import MAX_ATTEMPTS, Queue
from orxtra.service.operations.jobs import check_job
from orxtra.service.operations.principals import validate_name
from orxtra.service.operations.session import Session, operation
from orxtra.store.jobs import ScheduleRow, Schedules
from orxtra.store.store import Store

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 0.1
LOAD_RETRY_DELAY = 60.0  # seconds, for a schedule whose workflow does not load

CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, kw_only=True)
class Schedule:
    name: str
    workflow: str
    inputs: dict[str, Json]
    cron: str | None
    timezone: str
    every: float | None
    at: str | None
    next: str | None
    last_run: str | None
    max_attempts: int
    error: str | None

    @classmethod
    def of(cls, row: ScheduleRow) -> "Schedule":
        same: Json = {name: value for name, value in plain(row).items() if name in cls.__annotations__}
        times: Json = {name: None if it is None else iso_time(it) for name, it in (("at", row.at), ("next", row.due))}
        return cls(**same | times, workflow=row.file)


@operation(Scope.RUNS_MANAGE)
def add_schedule(
    session: Session,
    name: str,
    file: Path,
    inputs: dict[str, Json] | None = None,
    *,
    cron: str | None = None,
    every: float | None = None,
    at: str | None = None,
    timezone: str = "UTC",
    max_attempts: int = MAX_ATTEMPTS,
) -> Schedule:
    if sum(each is not None for each in (cron, every, at)) != 1:
        raise Refused("a schedule needs exactly one of --cron, --every and --at")
    if every is not None and every < SHORTEST_INTERVAL:
        raise Refused(f"--every must be at least {SHORTEST_INTERVAL}s")
    parse_timezone(timezone)
    plan = load_workflow(file, session.workspace)
    check_job(plan, inputs or {}, max_attempts)
    row = ScheduleRow(
        name=validate_name("schedule", name),
        principal=session.caller.principal,
        file=plan.definition.entry,
        inputs=inputs or {},
        max_attempts=max_attempts,
        cron=cron,
        timezone=timezone,
        every=every,
        at=None if at is None else parse_time(at, timezone),
        due=None,
    )
    row = replace(row, due=due_after(row, time.time()) if row.at is None else row.at)
    if row.due is None:
        raise Refused(f"the cron expression {cron!r} fits no time to come")
    with session.store.transaction():
        Schedules(session.store.db).add(row)
    return Schedule.of(row)


@operation(Scope.RUNS_READ)
def list_schedules(session: Session) -> list[Schedule]:
    return list(map(Schedule.of, Schedules(session.existing_store.db).listed()))


@operation(Scope.RUNS_MANAGE)
def remove_schedule(session: Session, name: str) -> None:
    """Remove a schedule, and keep any job that it has queued."""
    with session.existing_store.transaction():
        Schedules(session.existing_store.db).delete(name)


def enqueue(store: Store, workspace: Path, schedule: ScheduleRow, now: float) -> None:
    """Add the job and set the next due time in one transaction, so that only one worker does it."""
    schedules, name, principal = Schedules(store.db), schedule.name, schedule.principal
    try:
        plan = load_workflow(workspace / schedule.file, workspace)
        with store.transaction():
            if schedules.ready(now, name) == [schedule]:
                run_id = Queue(store).submit(plan, schedule.inputs, workspace, principal, schedule.max_attempts)
                schedules.advance(name, due=due_after(schedule, now), last_run=run_id)
                log.info("schedule %s enqueued %s", name, run_id)
    except Refused as refusal:
        with store.transaction():
            if schedules.ready(now, name) == [schedule]:
                schedules.advance(name, due=now + LOAD_RETRY_DELAY, last_run=schedule.last_run, error=str(refusal))
                if str(refusal) != schedule.error:
                    store.events.emit("job.refused", {"schedule": name, "error": str(refusal)}, principal=principal)
                    log.error("schedule %s cannot enqueue its workflow: %s", name, refusal)


def due_after(schedule: ScheduleRow, now: float) -> float | None:
    """The next due time. It is counted from `now`, so several missed times collapse into one run."""
    if schedule.cron is not None:
        return next_by_cron(schedule.cron, schedule.timezone, now)
    if schedule.every is not None:
        return next_by_interval(schedule.every, schedule.due or now, now)
    return None


def parse_timezone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        zones = {it.lower(): zone for zone in available_timezones() for it in (zone, zone.rpartition("/")[2])}
        near = get_close_matches(name.lower(), zones, n=1, cutoff=0.8)
        advice = f"did you mean {zones[near[0]]!r}?" if near else "give a name such as Europe/Oslo or UTC"
        raise Refused(f"{name!r} is not a time zone; {advice}") from None


def next_by_cron(expression: str, timezone: str, after: float) -> float | None:
    """The first matching time after `after`, or None if there is none."""
    start = datetime.fromtimestamp(after, parse_timezone(timezone))
    try:
        times = CronSim(CRON_NICKNAMES.get(expression.strip().lower(), expression), start)
    except (CronSimError, ValueError) as error:
        raise Refused(
            f"{expression!r} is not a cron expression: {str(error).lower()}. "
            'Give minute, hour, day of the month, month and day of the week, such as "0 2 * * *"'
        ) from None
    # In an hour that the clocks repeat, the first answer can lie in the earlier of the two, which has passed.
    return next((moment.timestamp() for moment in times if moment.timestamp() > after), None)


def next_by_interval(every: float, due: float, now: float) -> float:
    """One interval after `due`, which avoids drift, or after `now` if that time has already passed."""
    return due + every if due + every > now else now + every


def parse_time(text: str, timezone: str) -> float:
    """Parse an ISO 8601 time. One without an offset is read in `timezone`."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        seconds = moment.replace(tzinfo=moment.tzinfo or parse_timezone(timezone)).timestamp()
        datetime.fromtimestamp(seconds, parse_timezone(timezone))  # at the ends of the calendar it could not be shown
    except (ValueError, OverflowError):
        raise Refused(f"{text!r} is not a time: give ISO 8601, such as 2030-01-31T02:00:00Z") from None
    return seconds
