"""Runs that nobody watches: `jobs`, `schedules`, the `worker` that carries them out, and `serve`."""

import ipaddress
import logging
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from orxtra.core.errors import Refused
from orxtra.service.dispatch.queue import MAX_ATTEMPTS
from orxtra.service.operations import jobs, schedules
from orxtra.service.operations.jobs import Job
from orxtra.service.operations.schedules import Schedule
from orxtra.service.operations.worker import CONCURRENCY, POLL, Worker
from orxtra.spec.inputs import parse_input_flags
from orxtra.spec.values import parse_duration
from orxtra.store.jobs import JobState
from orxtra.ui.cli.common import Call, Commands, Group, InputFlags, PlainCall, Reload, err, out, parsed, warn
from orxtra.ui.cli.watching import until_signal
from orxtra.ui.views.states import JOB_STYLES
from orxtra.ui.views.text import Line, Span, brief, duration, headed, local_time, quoted, table

JobName = Annotated[str, typer.Argument(metavar="RUN", help="A job, as `orxtra jobs list` names it.")]
MaxAttempts = Annotated[int, typer.Option(metavar="N", help="How many attempts may fail before the job is dead.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]

LEVEL_STYLES = {"debug": "dim", "warning": "bold yellow", "error": "bold red"}

NO_EXTRA = "the server needs the extra orxtra[server]: in orxtra's checkout, run pipx install --force '.[server]'"
IN_THE_CLEAR = "other machines can reach this address, and tokens travel to it unencrypted: put a TLS proxy in front"


def add_job(
    call: Call,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The workflow.")] = None,
    target: Annotated[
        str | None, typer.Option("--callable", metavar="MODULE:FUNCTION", help="Call this instead of a workflow.")
    ] = None,
    inputs: InputFlags = None,
    after: Annotated[str | None, typer.Option(metavar="RUN", help="Start only when that run has completed.")] = None,
    max_attempts: MaxAttempts = MAX_ATTEMPTS,
) -> None:
    """Queue a run, and print its id."""
    if (file is None) == (target is None):
        raise Refused("give either a workflow FILE or --callable module:function")
    work = file.absolute() if file else target or ""
    run_id = jobs.add_job(call.session, work, parse_input_flags(inputs or []), after=after, max_attempts=max_attempts)
    call.report({"run_id": run_id}, run_id)


def status(call: Call) -> None:
    """Count the jobs in each state."""
    counts = jobs.job_counts(call.session)
    rows: list[Line] = [[(state, JOB_STYLES[state]), f"{number:,}"] for state, number in counts.items()]
    call.report(counts, table(["state", "jobs"], rows, right=["jobs"]))


def list_jobs(
    call: Call, state: Annotated[JobState | None, typer.Option(help="Only the jobs in this state.")] = None
) -> None:
    """List jobs, oldest first."""
    found = jobs.list_jobs(call.session, state=state)
    heading = ["job", "of", "state", "attempts", "added", "note"]
    call.report(found, table(heading, map(_job_row, found), right=["attempts"]))


def _job_row(job: Job) -> list[Span]:
    of, attempts = job.workflow or f"subscription {job.subscription}", f"{job.attempts}/{job.max_attempts}"
    return [job.run_id, of, (job.state, JOB_STYLES[job.state]), attempts, local_time(job.created), _job_note(job)]


def _job_note(job: Job) -> str:
    if job.state == "running":
        return f"{'stalled ' if job.stalled else ''}on {job.worker or 'the command line'}"
    if job.after:
        return f"after {job.after}"
    if job.error and job.state == "pending" and job.due:
        return f"again at {local_time(job.due)}: {brief(job.error)}"
    return brief(job.error, 80) if job.state == "dead" else ""


def retry(call: Call, name: JobName, reload: Reload = False) -> None:
    """Put a dead job back in the queue. It resumes where it failed."""
    job = jobs.retry_job(call.session, name, reload=reload)
    call.report(job, f"Job {job.run_id} is pending.")


def remove_job(call: Call, name: JobName) -> None:
    """Take a job out of the queue. Its run stays on record, cancelled if it had not ended."""
    job = jobs.remove_job(call.session, name)
    call.report({"run_id": job.run_id}, f"Removed job {job.run_id}.")


def add_schedule(
    call: Call,
    name: Name,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow. It is read anew each time.")],
    cron: Annotated[str | None, typer.Option(metavar="EXPRESSION", help='At these times: "0 2 * * *".')] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="At this interval, such as 10m.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Once, at this ISO 8601 time.")] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of --cron and --at.")] = "UTC",
    inputs: InputFlags = None,
    max_attempts: MaxAttempts = MAX_ATTEMPTS,
) -> None:
    """Add a schedule."""
    added = schedules.add_schedule(
        call.session,
        name,
        file.absolute(),
        parse_input_flags(inputs or []),
        cron=cron,
        every=None if every is None else parsed("--every", parse_duration, every),
        at=at,
        timezone=timezone,
        max_attempts=max_attempts,
    )
    call.report(added, f"Added schedule {name}. It is first due at {_next_time(added)}.")


def list_schedules(call: Call) -> None:
    """List schedules, with the time that each is next due."""
    found = schedules.list_schedules(call.session)
    rows = ([each.name, each.workflow, _rule(each), _next_time(each), each.last_run or ""] for each in found)
    lines = list(table(["schedule", "workflow", "when", "next", "last run"], rows))
    for each in found:
        if each.error:
            lines += [[(f"{each.name} cannot enqueue its workflow:", "red")], *quoted(each.error)]
    call.report(found, lines)


def _rule(schedule: Schedule) -> str:
    if schedule.cron:
        return f"{schedule.cron} ({schedule.timezone})"
    return f"every {duration(schedule.every)}" if schedule.every else "once"


def _next_time(schedule: Schedule) -> str:
    """Format when a schedule is next due, in its own time zone."""
    if schedule.next is None:
        return "never"
    moment = datetime.fromisoformat(schedule.next).astimezone(ZoneInfo(schedule.timezone))
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"


def remove_schedule(call: Call, name: Name) -> None:
    """Remove a schedule. A job that it has queued stays."""
    schedules.remove_schedule(call.session, name)
    call.report({"name": name}, f"Removed schedule {name}.")


@dataclass(kw_only=True)
class WorkerCall(PlainCall):
    concurrency: Annotated[int, typer.Option(metavar="N", help="How many jobs to run at a time.")] = CONCURRENCY
    poll: Annotated[str, typer.Option(metavar="DURATION", help="How often to look for work.")] = f"{POLL:g}s"
    drain: Annotated[bool, typer.Option("--drain", help="Exit when nothing is due, under way or in backoff.")] = False

    def new_worker(self) -> Worker:
        """Its log is printed to standard error until the command ends."""
        log, handler = logging.getLogger("orxtra.service"), _ToScreen()
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        self.ctx.call_on_close(lambda: log.removeHandler(handler))
        poll = parsed("--poll", parse_duration, self.poll)
        return Worker(self.session, concurrency=self.concurrency, poll=poll)


class _ToScreen(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = record.levelname.lower()
        label = [(f"{level}: ", LEVEL_STYLES[level])] if level in LEVEL_STYLES else []
        err.show(headed([(time.strftime("%Y-%m-%d %H:%M:%S "), "dim"), *label], self.format(record)))


def worker(call: WorkerCall) -> None:
    """Carry out jobs, schedules and subscriptions. Several workers may share a state file."""
    until_signal(call.new_worker().work(drain=call.drain))


def serve(
    call: WorkerCall,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free port.")] = 8080,
) -> None:
    """Be a worker, and serve the dashboard and the HTTP API. Prints a link that signs you in with every scope."""
    try:
        from orxtra.ui.server.app import listen, work_and_serve
    except ImportError as error:
        raise Refused(f"{NO_EXTRA} ({error})") from None

    with listen(host, port) as listener:
        made, (address, port, *_) = call.new_worker(), listener.getsockname()
        if not ipaddress.ip_address(address).is_loopback:
            warn(IN_THE_CLEAR)

        def ready(token: str) -> None:
            err.show([[f"Serving {call.session.workspace}. This link signs you in, until Ctrl-C stops the server:"]])
            out.print(f"http://{f'[{host}]' if ':' in host else host}:{port}/#token={token}")

        until_signal(work_and_serve(call.session, made, listener, drain=call.drain, ready=ready))


COMMANDS: Commands = {
    "jobs": Group(
        "Queue runs for `orxtra worker`, and look after them.", [add_job, status, list_jobs, retry, remove_job]
    ),
    "schedules": Group(
        "Queue workflows by the clock. `orxtra worker` keeps the time.", [add_schedule, list_schedules, remove_schedule]
    ),
    "worker": worker,
    "serve": serve,
}
