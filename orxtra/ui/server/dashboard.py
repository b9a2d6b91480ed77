"""The dashboard's routes: a public page with no data, and the HTML views that it fetches with a token."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from orxtra.core.access import Scope
from orxtra.core.errors import NotFound
from orxtra.core.inbox import InboxItem, kind_of
from orxtra.service.operations import files, inbox, jobs, overview, schedules, summaries
from orxtra.service.operations.changes import changes_of
from orxtra.service.operations.item_context import contexts_of
from orxtra.service.operations.logs import task_logs
from orxtra.service.operations.resuming import preview
from orxtra.service.operations.session import Session
from orxtra.store.changes import Extent
from orxtra.store.jobs import JobState
from orxtra.ui.server.common import Cursor, RunQuery, SignedIn, page_of, route_options
from orxtra.ui.views import diffs
from orxtra.ui.views.html.pages import run_view, templates

PAGE_SIZE = 50
MAX_INBOX_COUNT = 100
UNFINISHED = (JobState.RUNNING, JobState.WAITING, JobState.PENDING, JobState.DEAD)

dashboard = APIRouter(include_in_schema=False)


@dashboard.api_route("/", methods=["GET", "HEAD"])
def index() -> Response:
    return HTMLResponse(templates.get_template("dashboard.html").render())


@dashboard.get("/views/runs", **route_options(Scope.RUNS_READ))
def show_runs(session: SignedIn, only: RunQuery, cursor: str | None = None) -> Response:
    found = summaries.runs(session, before=cursor, limit=PAGE_SIZE + 1, only=only)
    page, names = page_of(found, PAGE_SIZE, lambda run: run.run_id), summaries.workflow_names(session)
    return _listing(session, "runs.html", **page, cursor=cursor, workflows=names)


@dashboard.get("/views/runs/{run}", **route_options(Scope.RUNS_READ))
def show_run(session: SignedIn, run: str, task: str | None = None, searching: bool = False) -> Response:
    seen = overview.overview(session, run)
    is_there = task == "" or any(each.path == task for each in seen.run.tasks)  # a new round may have retired it
    logs = islice(task_logs(session, seen.run.run_id, task), 1) if is_there else ()
    resuming = preview(session, seen.run.run_id)
    return _view(session, run_view(seen, logs, session.caller.scopes, resuming, searching=searching))


@dashboard.get("/views/runs/{run}/diff", **route_options(Scope.RUNS_READ))
def show_file_diff(
    session: SignedIn, run: str, file: str, task: str = "", extent: Extent = "own", item: int = 0
) -> Response:
    """With an `item` that reviews a revision, the diff is against what the review before it showed."""
    revision = contexts_of(session, [inbox.item(session, item)])[item].revision if item else None
    changes = revision.changes if revision and revision.changes else changes_of(session, run).of(task, extent)
    lines = diffs.file_lines(changes.file_patch(file).decode(errors="replace"))
    return HTMLResponse(templates.get_template("file_diff.html").render(lines=lines))


@dashboard.get("/views/inbox", **route_options(Scope.INBOX_READ))
def show_inbox(session: SignedIn, cursor: Cursor = 0, shown: Annotated[Sequence[int], Query()] = ()) -> Response:
    """`shown` are the items that the page has already. Those that have been resolved stay, and say how."""
    page = page_of(inbox.open_items(session, after=cursor, limit=PAGE_SIZE + 1), PAGE_SIZE, lambda item: item.id)
    readable = page["items"] if Scope.RUNS_READ in session.caller.scopes else []
    return _listing(
        session,
        "inbox.html",
        **page,
        cursor=cursor,
        resolved=list(_resolved(session, set(shown) - {item.id for item in page["items"]})),
        escalations=sum(kind_of(item).dismissible for item in page["items"]),
        contexts=contexts_of(session, readable) if readable else {},
        resuming={run: preview(session, run) for run in {item.run_id for item in readable}},
    )


def _resolved(session: Session, ids: Iterable[int]) -> Iterator[InboxItem]:
    for item_id in ids:
        with suppress(NotFound):  # its run has been pruned
            if (item := inbox.item(session, item_id)).resolved:
                yield item


@dashboard.get("/views/workflows", **route_options(Scope.RUNS_READ))
def show_workflows(session: SignedIn, cursor: str = "") -> Response:
    found = files.list_workflows(session, after=cursor, limit=PAGE_SIZE + 1)
    return _listing(session, "workflows.html", **page_of(found, PAGE_SIZE, lambda workflow: workflow.path))


@dashboard.get("/views/workflow", **route_options(Scope.RUNS_READ))
def show_workflow(session: SignedIn, path: str) -> Response:
    return _listing(session, "workflow.html", workflow=files.get_workflow(session, path))


@dashboard.get("/views/jobs", **route_options(Scope.RUNS_READ))
def show_jobs(session: SignedIn, state: JobState | None = None, cursor: Cursor = 0) -> Response:
    """List the jobs in `state`, or else the first page of every state but `completed`."""
    if state:
        listed = jobs.list_jobs(session, state=state, after=cursor, limit=PAGE_SIZE + 1)
        found = page_of(listed, PAGE_SIZE, lambda job: job.number)
    else:
        firsts = [job for each in UNFINISHED for job in jobs.list_jobs(session, state=each, limit=PAGE_SIZE)]
        found = {"items": firsts, "next": None}
    counts, timed = jobs.job_counts(session), schedules.list_schedules(session)
    dead = (job.run_id for job in found["items"] if job.state is JobState.DEAD and job.workflow)
    return _listing(
        session,
        "jobs.html",
        **found,
        state=state,
        counts=counts,
        unlisted={} if state else {each: counts[each] - PAGE_SIZE for each in UNFINISHED},
        changed_files={run: preview(session, run).changed_files for run in dead},
        schedules=timed,
    )


def _listing(session: Session, template: str, **values: Any) -> Response:
    return _view(session, templates.get_template(template).render(values, scopes=session.caller.scopes))


def _view(session: Session, html: str) -> Response:
    """Return the HTML, with who is signed in and the number of open inbox items in headers."""
    may_read = Scope.INBOX_READ in session.caller.scopes
    waiting = len(inbox.open_items(session, limit=MAX_INBOX_COUNT)) if may_read else 0
    count = f"{MAX_INBOX_COUNT - 1}+" if waiting == MAX_INBOX_COUNT else str(waiting or "")
    return HTMLResponse(html, headers={"Orxtra-Inbox": count, "Orxtra-Principal": quote(session.caller.principal)})
