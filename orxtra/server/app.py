"""The application: its routes, and what becomes of an error."""

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from orxtra import __version__
from orxtra.core.errors import OrxtraError, Problem
from orxtra.server.answers import ANY_OTHER, answer, problems_of, refusal, refusal_for
from orxtra.server.calls import bearer, token_in
from orxtra.server.dashboard import dashboard
from orxtra.server.routes import api
from orxtra.server.service import Service
from orxtra.server.stream import Feed, stream
from orxtra.views.html.rendering import STATIC


def create_app(service: Service) -> FastAPI:
    feed = Feed(service)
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
        app.add_exception_handler(kind, _explain)
    return app


async def _health() -> Response:
    return answer({"status": "ok"})


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case OrxtraError():
            return refusal_for(error)
        case RequestValidationError():
            return refusal(ANY_OTHER, problems_of({**each, "loc": each["loc"][1:]} for each in error.errors()))
        case ClientDisconnect():
            return refusal(ANY_OTHER, [Problem("the body was cut short")])
        case HTTPException(status_code=404 | 405):
            return await run_in_threadpool(_no_such_route, request, error, await token_in(await bearer(request)))
        case HTTPException():
            return refusal(error.status_code, [Problem(error.detail)])
    return refusal(500, [Problem("this is a fault in orxtra; the server's standard error has the details")])


def _no_such_route(request: Request, error: HTTPException, token: str | None) -> Response:
    """A stranger is not told which routes there are."""
    service: Service = request.app.state.service
    try:
        with service.connect() as session:
            service.holder_of(session, token)
    except OrxtraError as stranger:
        return refusal_for(stranger)
    problem = Problem(f"there is no route {request.method} {request.scope['path']}; /api/v1/openapi.json lists them")
    return refusal(error.status_code, [problem], error.headers)
