"""Build the application, and serve it beside a worker in one process, each on its own thread and event loop."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from orxtra import __version__
from orxtra.core.errors import OrxtraError, Problem, Refused
from orxtra.service.operations.session import Session
from orxtra.service.operations.worker import Worker
from orxtra.ui.server.common import (
    Service,
    bearer,
    bearer_token,
    error_response,
    invalid,
    json_response,
    response_for_error,
)
from orxtra.ui.server.dashboard import dashboard
from orxtra.ui.server.routes import api
from orxtra.ui.server.stream import EventFeed, stream
from orxtra.ui.views.html.pages import STATIC

# The page runs its own scripts and no others, talks to nobody else, and cannot be put in another site's frame.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
HEADERS = [
    ("Content-Security-Policy", CONTENT_SECURITY_POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
]
SHUTDOWN_TIMEOUT = 1.0


def create_app(service: Service) -> FastAPI:
    feed = EventFeed(service)
    app = FastAPI(
        title="orxtra",
        version=__version__,
        openapi_url=None,  # ours needs a token, and FastAPI's pages of documentation load scripts from outside
        redirect_slashes=False,
        lifespan=lambda _: feed.watching(),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.feed = service, feed
    for router in (api, stream, dashboard):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_api_route("/healthz", _health, methods=["GET", "HEAD"], include_in_schema=False)
    for kind in (OrxtraError, RequestValidationError, ClientDisconnect, HTTPException, Exception):
        app.add_exception_handler(kind, _handle_error)
    return app


async def _health() -> Response:
    return json_response({"status": "ok"})


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case OrxtraError():
            return response_for_error(error)
        case RequestValidationError():
            return response_for_error(invalid({**each, "loc": each["loc"][1:]} for each in error.errors()))
        case ClientDisconnect():
            return response_for_error(Refused("the body was cut short"))
        case HTTPException(status_code=404 | 405):
            return await run_in_threadpool(_no_such_route, request, error, await bearer_token(await bearer(request)))
        case HTTPException():
            return error_response(error.status_code, [Problem(error.detail)])
    return error_response(500, [Problem("this is a fault in orxtra; the server's standard error has the details")])


def _no_such_route(request: Request, error: HTTPException, token: str | None) -> Response:
    """Return 404 or 405, but 401 without a valid token, so that routes cannot be probed."""
    service: Service = request.app.state.service
    try:
        with service.connect() as session:
            service.authenticate(session, token)
    except OrxtraError as unverified:
        return response_for_error(unverified)
    problem = Problem(f"there is no route {request.method} {request.scope['path']}; /api/v1/openapi.json lists them")
    return error_response(error.status_code, [problem], error.headers)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4 first
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise Refused(f"cannot listen on {host}, port {port}: {cause.partition(' (while')[0]}") from None
    # Its connections inherit this. Without it, each answer on a connection that is kept open waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def work_and_serve(
    session: Session, worker: Worker, listener: socket.socket, *, drain: bool, ready: Callable[[str], None]
) -> None:
    """Serve until cancelled or, with `drain`, until the queue is empty. `ready` is called with the operator's token."""
    loop = asyncio.get_running_loop()
    service = Service(session.workspace, session.state_file, lambda: loop.call_soon_threadsafe(worker.wake))
    server = HttpServer(service)
    serving = loop.run_in_executor(None, server.run, [listener])
    try:
        ready(service.operator_token)
        await worker.work(drain=drain)
    finally:
        server.should_exit = True
        await serving


class HttpServer(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self._app = create_app(service)
        super().__init__(uvicorn.Config(self._app, headers=HEADERS, server_header=False, ws="none", log_config=None))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End the event streams, and abort connections after a timeout, since uvicorn would wait for them for ever."""
        self._app.state.feed.end_streams()
        asyncio.get_running_loop().call_later(SHUTDOWN_TIMEOUT, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
