"""The dashboard: one empty page for anybody, and the views that it fetches with a token and shows."""

from itertools import islice
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from orxtra.core.access import Scope
from orxtra.operations import inbox, jobs, overview, reading, schedules, summaries
from orxtra.operations.session import Session
from orxtra.server.answers import Cursor, paged
from orxtra.server.calls import SignedIn, route
from orxtra.store.jobs import JobState
from orxtra.views.html.pages import run_view
from orxtra.views.html.rendering import templates

PAGE = 50
MOST_COUNTED = 100
UNFINISHED = (JobState.RUNNING, JobState.WAITING, JobState.PENDING, JobState.DEAD)

dashboard = APIRouter(include_in_schema=False)


@dashboard.api_route("/", methods=["GET", "HEAD"])
def empty_page() -> Response:
    return HTMLResponse(templates.get_template("dashboard.html").render())


@dashboard.get("/views/runs", **route(Scope.RUNS_READ))
def show_runs(session: SignedIn, cursor: str | None = None) -> Response:
    found = summaries.runs(session, before=cursor, limit=PAGE + 1)
    return _listing(session, "runs.html", **paged(found, PAGE, lambda run: run.run_id))


@dashboard.get("/views/runs/{run}", **route(Scope.RUNS_READ))
def show_run(session: SignedIn, run: str, task: str | None = None, searching: bool = False) -> Response:
    seen = overview.overview(session, run)
    is_there = task == "" or any(each.path == task for each in seen.run.tasks)  # a new round may have retired it
    logs = islice(reading.logs(session, seen.run.run_id, task), 1) if is_there else ()
    return _view(session, run_view(seen, logs, session.caller.scopes, searching=searching))


@dashboard.get("/views/inbox", **route(Scope.INBOX_READ))
def show_inbox(session: SignedIn, cursor: Cursor = 0) -> Response:
    items = inbox.open_items(session, after=cursor, limit=PAGE + 1)
    runs = {item.run_id for item in items if Scope.RUNS_READ in session.caller.scopes}
    standings = {run: overview.standing(session, run) for run in runs}
    return _listing(session, "inbox.html", **paged(items, PAGE, lambda item: item.id), standings=standings)


@dashboard.get("/views/jobs", **route(Scope.RUNS_READ))
def show_jobs(session: SignedIn, state: JobState | None = None, cursor: Cursor = 0) -> Response:
    """Without a state, the first page of each state that is not over."""
    if state:
        found = paged(jobs.list_jobs(session, state=state, after=cursor, limit=PAGE + 1), PAGE, lambda job: job.number)
    else:
        firsts = [job for each in UNFINISHED for job in jobs.list_jobs(session, state=each, limit=PAGE)]
        found = {"items": firsts, "next": None}
    counts, timed = jobs.job_counts(session), schedules.list_schedules(session)
    return _listing(session, "jobs.html", **found, state=state, counts=counts, schedules=timed)


def _listing(session: Session, template: str, **values: Any) -> Response:
    return _view(session, templates.get_template(template).render(values, scopes=session.caller.scopes))


def _view(session: Session, html: str) -> Response:
    """The number beside `Inbox` comes along with every view."""
    may_read = Scope.INBOX_READ in session.caller.scopes
    waiting = len(inbox.open_items(session, limit=MOST_COUNTED)) if may_read else 0
    count = f"{MOST_COUNTED - 1}+" if waiting == MOST_COUNTED else str(waiting or "")
    return HTMLResponse(html, headers={"Orxtra-Inbox": count})
