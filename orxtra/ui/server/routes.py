"""The JSON API: the bodies that it takes and gives, and its routes. Each route calls one operation."""

from typing import Annotated, Generic, TypeVar

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from orxtra.core.access import Scope, Tier
from orxtra.core.data import Json
from orxtra.core.errors import Conflict, NotFound, Refused, Unverified, refusing
from orxtra.core.inbox import KINDS, InboxItem
from orxtra.core.limits import MAX_TASKS
from orxtra.core.money import parse_amount
from orxtra.core.summary import RunHeading, RunSummary
from orxtra.service.dispatch.queue import MAX_ATTEMPTS
from orxtra.service.operations import events, execution, files, inbox, jobs, resuming, subscriptions, summaries
from orxtra.service.operations.files import WorkflowFile
from orxtra.service.operations.jobs import Job
from orxtra.service.operations.principals import caller_for_webhook
from orxtra.service.operations.subscriptions import SubscriptionEntry
from orxtra.store.jobs import Notification
from orxtra.ui.server.common import (
    DEFAULT_LIMIT,
    Body,
    Connection,
    Cursor,
    Errors,
    Limit,
    RunQuery,
    SignedIn,
    json_response,
    page_response,
    parse_body,
    parse_json_body,
    route_options,
)

Item = TypeVar("Item")

CANCEL_TIMEOUT = 1.0  # an owner that is just leaving will not see the request, so it is then carried out here

api = APIRouter(prefix="/api/v1")


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class NewRun(RequestBody):
    workflow: str = Field(description="A file inside the workspace, by its path from there.")
    inputs: dict[str, Json] | None = None
    budget: float | str | None = Field(None, description="The most that the run may spend, in US dollars.")
    limit: int | None = Field(None, ge=1, le=MAX_TASKS, description="Do only this many items of each `for_each`.")
    max_attempts: int = Field(MAX_ATTEMPTS, description="How many attempts may fail before the job is dead.")


class Resume(RequestBody):
    reload: bool = Field(False, description="Use the run's files as they are now.")


class Skip(RequestBody):
    note: str | None = None
    resume: bool = Field(False, description="Have a worker go on with the run, even if it is no job.")
    reload: bool = Field(False, description="Resume with the run's files as they are now. It needs `runs:manage`.")


class Answer(Skip):
    answer: str


class Answers(Answer):
    ids: list[int] = Field(min_length=1, description="Each of them gets the answer, or else none does.")


class NewEvent(RequestBody):
    type: str
    data: Json = None
    run_id: str | None = Field(None, description="Without it, the event is for all runs.")


class NewSubscription(RequestBody):
    """The tables of a subscription's file."""

    format_version: int = 1
    subscription: dict[str, Json]
    actions: list[dict[str, Json]]


class Accepted(BaseModel):
    run_id: str


class Dismissed(BaseModel):
    dismissed: list[int]


class Event(BaseModel):
    id: int
    time: str
    type: str
    run_id: str | None
    task: str | None
    principal: str
    data: Json


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The `cursor` for the next page; null on the last.")


@api.get("/runs", **route_options(Scope.RUNS_READ, returns=Page[RunHeading]))
def list_runs(session: SignedIn, only: RunQuery, limit: Limit = DEFAULT_LIMIT, cursor: str | None = None) -> Response:
    """List runs, newest first, without their tasks."""
    with refusing(NotFound, "cursor: "):
        found = summaries.runs(session, before=cursor, limit=limit + 1, only=only)
    return page_response(found, limit, lambda run: run.run_id)


@api.post("/runs", **route_options(Scope.RUNS_MANAGE, accepts=NewRun, returns=Accepted, status=202))
def start_run(session: SignedIn, body: Body) -> Response:
    """Queue a run as a job."""
    given = parse_body(NewRun, body)
    with refusing(ValueError, "budget: "):
        budget = None if given.budget is None else parse_amount(str(given.budget))
    run_id = jobs.add_workspace_job(
        session, given.workflow, given.inputs, max_attempts=given.max_attempts, budget=budget, limit=given.limit
    )
    return json_response({"run_id": run_id}, 202)


@api.get("/workflows", **route_options(Scope.RUNS_READ, returns=Page[WorkflowFile]))
def list_workflows(session: SignedIn, limit: Limit = DEFAULT_LIMIT, cursor: str = "") -> Response:
    """List the workflows in the workspace, by path."""
    found = files.list_workflows(session, after=cursor, limit=limit + 1)
    return page_response(found, limit, lambda workflow: workflow.path)


@api.get("/runs/{run}", **route_options(Scope.RUNS_READ, returns=RunSummary))
def get_run(session: SignedIn, run: str) -> Response:
    return json_response(summaries.status(session, run))


@api.post("/runs/{run}/resume", **route_options(Scope.RUNS_MANAGE, accepts=Resume, returns=Accepted, status=202))
def resume_run(session: SignedIn, run: str, body: Body) -> Response:
    """Queue one try of a run."""
    given = parse_body(Resume, body)
    return json_response({"run_id": resuming.request_resume(session, run, reload=given.reload)}, 202)


@api.post("/runs/{run}/cancel", **route_options(Scope.RUNS_MANAGE, returns=Accepted, status=202))
def cancel_run(session: SignedIn, run: str) -> Response:
    return json_response({"run_id": execution.cancel(session, run, timeout=CANCEL_TIMEOUT).run_id}, 202)


@api.get("/jobs", **route_options(Scope.RUNS_READ, returns=Page[Job]))
def list_jobs(session: SignedIn, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = 0) -> Response:
    return page_response(jobs.list_jobs(session, after=cursor, limit=limit + 1), limit, lambda job: job.number)


@api.get("/jobs/status", **route_options(Scope.RUNS_READ, returns=dict[str, int]))
def count_jobs(session: SignedIn) -> Response:
    return json_response(jobs.job_counts(session))


@api.post("/jobs/{job}/retry", **route_options(Scope.RUNS_MANAGE, accepts=Resume, returns=Accepted, status=202))
def retry_job(session: SignedIn, job: str, body: Body) -> Response:
    given = parse_body(Resume, body)
    return json_response({"run_id": jobs.retry_job(session, job, reload=given.reload).run_id}, 202)


@api.get("/inbox", **route_options(Scope.INBOX_READ, returns=Page[InboxItem]))
def list_open_items(session: SignedIn, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = 0) -> Response:
    return page_response(inbox.open_items(session, after=cursor, limit=limit + 1), limit, lambda item: item.id)


@api.post("/inbox/{item}/answer", **route_options(Scope.INBOX_RESPOND, accepts=Answer, returns=InboxItem))
def answer_item(session: SignedIn, item: str, body: Body) -> Response:
    given = parse_body(Answer, body)
    return json_response(_answer(session, [_item_id(item)], given.answer, given)[0])


@api.post("/inbox/answer", **route_options(Scope.INBOX_RESPOND, accepts=Answers, returns=list[InboxItem]))
def answer_items(session: SignedIn, body: Body) -> Response:
    given = parse_body(Answers, body)
    return json_response(_answer(session, given.ids, given.answer, given))


@api.post("/inbox/{item}/skip", **route_options(Scope.INBOX_RESPOND, accepts=Skip, returns=InboxItem))
def skip_item(session: SignedIn, item: str, body: Body) -> Response:
    """Answer an item with the answer that it assumes."""
    return json_response(_answer(session, [_item_id(item)], None, parse_body(Skip, body))[0])


@api.post("/inbox/{item}/dismiss", **route_options(Scope.INBOX_RESPOND, returns=InboxItem))
def dismiss_item(session: SignedIn, item: str) -> Response:
    """Close an escalation without an answer."""
    return json_response(inbox.dismiss(session, _item_id(item)))


@api.post("/inbox/dismiss", **route_options(Scope.INBOX_RESPOND, returns=Dismissed))
def dismiss_all(session: SignedIn) -> Response:
    """Close every open escalation without an answer."""
    return json_response({"dismissed": [item.id for item in inbox.dismiss_all(session)]})


def _answer(session: SignedIn, ids: list[int], text: str | None, given: Skip) -> list[InboxItem]:
    return inbox.answer(session, ids, text, note=given.note, resume=given.resume, reload=given.reload)


def _item_id(written: str) -> int:
    try:
        return int(written)
    except ValueError:
        raise NotFound(f"there is no inbox item {written!r}") from None


@api.get("/events", **route_options(Scope.EVENTS_READ, returns=Page[Event]))
def list_events(
    session: SignedIn,
    run: str | None = None,
    event_type: Annotated[str | None, Query(alias="type")] = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = 0,
) -> Response:
    """List events, oldest first."""
    found = events.list_events(session, run, type=event_type, after=cursor, limit=limit + 1)
    return page_response(found, limit, lambda event: event.id)


@api.post("/events", **route_options(Scope.EVENTS_WRITE, accepts=NewEvent, returns=Event, status=201))
def emit_event(session: SignedIn, body: Body) -> Response:
    given = parse_body(NewEvent, body)
    return json_response(events.emit(session, given.type, given.data, given.run_id), 201)


@api.get("/notifications", **route_options(Scope.EVENTS_READ, returns=Page[Notification]))
def list_notifications(session: SignedIn, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = 0) -> Response:
    """List the caller's own notifications, oldest first."""
    found = subscriptions.notifications(session, after=cursor, limit=limit + 1)
    return page_response(found, limit, lambda each: each.id)


@api.get("/subscriptions", **route_options(Scope.SUBSCRIPTIONS_MANAGE, returns=Page[SubscriptionEntry]))
def list_subscriptions(session: SignedIn, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = 0) -> Response:
    found = subscriptions.list_subscriptions(session, after=cursor, limit=limit + 1)
    return page_response(found, limit, lambda entry: entry.number)


@api.post(
    "/subscriptions",
    **route_options(Scope.SUBSCRIPTIONS_MANAGE, accepts=NewSubscription, returns=SubscriptionEntry, status=201),
)
def add_subscription(session: SignedIn, body: Body) -> Response:
    """Add a subscription. It may have no `script`, and the caller needs the scopes that its actions use."""
    try:
        return json_response(subscriptions.add_subscription(session, parse_json_body(body)), 201)
    except Conflict as taken:  # 409 is kept for what is already resolved or still owned
        raise Refused(*taken.problems) from None


@api.delete("/subscriptions/{name}", **route_options(Scope.SUBSCRIPTIONS_MANAGE, status=204))
def remove_subscription(session: SignedIn, name: str) -> Response:
    subscriptions.remove_subscription(session, name)
    return Response(status_code=204)


@api.post(
    "/hooks/{slug}",
    status_code=202,
    response_model=Event,
    responses={200: {"description": "That delivery has come before"}, "4XX": {"model": Errors}},
)
def receive_hook(
    session: Connection,
    slug: str,
    body: Body,
    signature: Annotated[str | None, Header(alias="X-Hub-Signature-256")] = None,
    name: Annotated[str | None, Header(alias="X-GitHub-Event")] = None,
    delivery: Annotated[str | None, Header(alias="X-GitHub-Delivery")] = None,
) -> Response:
    """Store a webhook as an event. It needs no token, but a signature of the body in GitHub's format."""
    signer = caller_for_webhook(session.store, slug, body, signature)
    if signer.tier is not Tier.VERIFIED:
        raise Unverified("X-Hub-Signature-256 must be sha256=HEX: the body's HMAC-SHA256 under this source's secret")
    event = events.receive_hook(session.acting_as(signer), name, body, delivery)
    return json_response(event, 202) if event else json_response({"repeated": True})


@api.get("/openapi.json", include_in_schema=False)
def describe(_: SignedIn, request: Request) -> Response:
    schema = request.app.openapi()
    schema["components"]["schemas"]["InboxItem"]["properties"]["kind"]["enum"] = list(KINDS)
    return json_response(schema)
