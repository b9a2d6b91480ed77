"""Server-Sent Events. Each reader has its own position in the stored log, so a slow one blocks no other."""

import asyncio
import functools
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Annotated, NamedTuple, TypeVar

from fastapi import APIRouter, Header, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from orxtra.core.access import OPERATOR, Scope
from orxtra.core.concurrency import wait_at_most
from orxtra.core.errors import OrxtraError
from orxtra.service.operations.events import list_events
from orxtra.ui.server.common import Service, Token, route_options

Result = TypeVar("Result")

POLL_INTERVAL = 0.05  # other processes write events too, and SQLite tells nobody
TOKEN_CHECK_INTERVAL = 1.0  # how often an idle reader is checked for having been revoked
PAGE_SIZE = 100

stream = APIRouter(prefix="/api/v1")


class EventFilter(NamedTuple):
    run_id: str | None
    type: str | None


class EventFeed:
    """Reads the log for all readers, on one thread. Readers at the same position share one cached page."""

    def __init__(self, service: Service) -> None:
        self._service, self._session = service, service.connect()
        self._thread = ThreadPoolExecutor(1, "event-feed")
        self._page = functools.lru_cache(maxsize=8)(self._read_page)
        self._last_id = 0
        self._new_events = asyncio.Event()
        self._idle_readers = 0
        self._ending = False

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        with self._session, self._thread:
            watcher = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                watcher.cancel()

    def end_streams(self) -> None:
        self._ending = True
        self._new_events.set()

    async def open(
        self, token: str | None, after: int | None, run: str | None, event_type: str | None
    ) -> AsyncIterator[bytes]:
        """Fix the start position and return the stream. An `after` past the last event counts as the last event."""
        last_id = await self._in_thread(self._read_last_id)
        run_id = None if run is None else await self._in_thread(lambda: self._session.store.runs.find(run).id)
        return self._follow(token, last_id if after is None else min(after, last_id), EventFilter(run_id, event_type))

    async def _follow(self, token: str | None, after: int, event_filter: EventFilter) -> AsyncIterator[bytes]:
        with suppress(OrxtraError):  # the token was revoked, or the run pruned; asking again tells the reader which
            while not self._ending:
                if self._last_id <= after:
                    await self._idle()
                after, messages = await self._in_thread(
                    functools.partial(self._next, token, after, self._last_id, event_filter)
                )
                if messages:
                    yield messages

    async def _idle(self) -> None:
        self._idle_readers += 1
        try:
            await wait_at_most(TOKEN_CHECK_INTERVAL, self._new_events)
        finally:
            self._idle_readers -= 1

    async def _watch(self) -> None:
        while True:
            with suppress(OrxtraError):
                if self._idle_readers and (last_id := await self._in_thread(self._read_last_id)) > self._last_id:
                    self._last_id = last_id
                    self._new_events.set()
                    self._new_events.clear()
            await asyncio.sleep(POLL_INTERVAL)

    async def _in_thread(self, read: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, read)

    def _read_last_id(self) -> int:
        return self._session.store.events.last_id()

    def _next(self, token: str | None, after: int, until: int, event_filter: EventFilter) -> tuple[int, bytes]:
        self._service.authenticate(self._session, token).require(Scope.EVENTS_READ)
        return self._page(after, until, event_filter) if after < until else (after, b"")

    def _read_page(self, after: int, until: int, event_filter: EventFilter) -> tuple[int, bytes]:
        """Return the new position and the encoded events up to it. Stopping at `until` lets readers share pages."""
        session = self._session.acting_as(OPERATOR)
        read = list_events(session, event_filter.run_id, type=event_filter.type, after=after, limit=PAGE_SIZE)
        found = [event for event in read if event.id <= until]
        messages = (ServerSentEvent(json.dumps(event.as_json()), id=str(event.id), sep="\n") for event in found)
        return found[-1].id if len(found) == PAGE_SIZE else until, b"".join(message.encode() for message in messages)


@stream.get("/workflows/events", response_class=EventSourceResponse, **route_options(Scope.EVENTS_READ))
async def follow_events(
    request: Request,
    token: Token,
    after: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, description="0 for all events.")] = None,
    run: str | None = None,
    event_type: Annotated[str | None, Query(alias="type")] = None,
) -> Response:
    """Stream one message for each event, with its JSON as `data`. Without `Last-Event-ID`, only new events."""
    feed: EventFeed = request.app.state.feed
    return EventSourceResponse(await feed.open(token, after, run, event_type), sep="\n")
