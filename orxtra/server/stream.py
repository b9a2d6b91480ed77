"""Server-Sent Events. A reader is only a place in the log, so a slow one holds up nothing and misses nothing."""

import asyncio
import functools
import json
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import APIRouter, Header, Query, Request, Response
from sse_starlette import EventSourceResponse, ServerSentEvent

from orxtra.core.access import OPERATOR, Scope
from orxtra.core.errors import OrxtraError
from orxtra.operations import reading
from orxtra.server.calls import Token, route
from orxtra.server.service import Service

Result = TypeVar("Result")

POLL = 0.05  # other processes write events too, and SQLite tells nobody
TOKEN_CHECK = 1.0  # how often an idle reader is checked for having been revoked
PAGE = 100

stream = APIRouter(prefix="/api/v1")


@dataclass(frozen=True)
class Wanted:
    run_id: str | None
    type: str | None


class Feed:
    """Reads the log for all readers, on one thread. Those that keep up ask for the same page, which is read once."""

    def __init__(self, service: Service) -> None:
        self._service, self._session = service, service.connect()
        self._thread = ThreadPoolExecutor(1, "event-feed")
        self._page = functools.lru_cache(maxsize=8)(self._read_page)
        self._last_id = 0
        self._news = asyncio.Event()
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
        self._news.set()

    async def open(
        self, token: str | None, after: int | None, run: str | None, event_type: str | None
    ) -> AsyncIterator[bytes]:
        """The reader's place is fixed before this returns. An id past the last is from some other state file."""
        last_id = await self._ask(self._read_last_id)
        run_id = None if run is None else await self._ask(lambda: self._session.store.runs.find(run).id)
        return self._follow(token, last_id if after is None else min(after, last_id), Wanted(run_id, event_type))

    async def _follow(self, token: str | None, after: int, wanted: Wanted) -> AsyncIterator[bytes]:
        with suppress(OrxtraError):  # the token was revoked, or the run pruned; asking again tells the reader which
            while not self._ending:
                if self._last_id <= after:
                    await self._idle()
                after, messages = await self._ask(functools.partial(self._next, token, after, self._last_id, wanted))
                if messages:
                    yield messages

    async def _idle(self) -> None:
        self._idle_readers += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), TOKEN_CHECK)
        finally:
            self._idle_readers -= 1

    async def _watch(self) -> None:
        while True:
            with suppress(OrxtraError):
                if self._idle_readers and (last_id := await self._ask(self._read_last_id)) > self._last_id:
                    self._last_id = last_id
                    self._news.set()
                    self._news.clear()
            await asyncio.sleep(POLL)

    async def _ask(self, read: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, read)

    def _read_last_id(self) -> int:
        return self._session.store.events.last_id()

    def _next(self, token: str | None, after: int, until: int, wanted: Wanted) -> tuple[int, bytes]:
        self._service.holder_of(self._session, token).require(Scope.EVENTS_READ)
        return self._page(after, until, wanted) if after < until else (after, b"")

    def _read_page(self, after: int, until: int, wanted: Wanted) -> tuple[int, bytes]:
        """The reader's new place, and the messages up to there. Ending at `until` keeps readers in step."""
        session = self._session.acting_as(OPERATOR)
        read = reading.events(session, wanted.run_id, type=wanted.type, after=after, limit=PAGE)
        found = [event for event in read if event.id <= until]
        messages = (ServerSentEvent(json.dumps(event.as_json()), id=str(event.id), sep="\n") for event in found)
        return found[-1].id if len(found) == PAGE else until, b"".join(message.encode() for message in messages)


@stream.get("/workflows/events", response_class=EventSourceResponse, **route(Scope.EVENTS_READ))
async def follow_events(
    request: Request,
    token: Token,
    after: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, description="0 for all events.")] = None,
    run: str | None = None,
    event_type: Annotated[str | None, Query(alias="type")] = None,
) -> Response:
    """One message for each event: `id` is its id, and `data` its JSON. Without `Last-Event-ID`, only new ones."""
    feed: Feed = request.app.state.feed
    return EventSourceResponse(await feed.open(token, after, run, event_type), sep="\n")
