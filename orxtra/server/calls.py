"""From a request to what a route takes. It is refused in this order: who is calling, their scope, size, content."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer, SecurityScopes
from pydantic import BaseModel, ValidationError

from orxtra.core.access import Scope
from orxtra.core.data import Json, parse_json, require_shallow
from orxtra.core.errors import Refused
from orxtra.core.limits import MIB
from orxtra.operations.session import Session
from orxtra.server.answers import problems_of
from orxtra.server.service import Service
from orxtra.server.shapes import Errors

MAX_BODY_BYTES = 1 * MIB
DISCARDING_SECONDS = 1.0

Shape = TypeVar("Shape", bound=BaseModel)

bearer = HTTPBearer(auto_error=False, scheme_name="token", description="From `orxtra consumers add`.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def token_in(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]) -> str | None:
    return credentials.credentials if credentials else None


Shared = Annotated[Service, Depends(_service)]
Token = Annotated[str | None, Depends(token_in)]


def _connection(service: Shared, request: Request) -> Iterator[Session]:
    with service.connect() as session:
        yield session
    if request.method != "GET":
        service.nudge_worker()


# It is closed before the answer is sent, so that a slow reader holds no connection to the state file.
Connection = Annotated[Session, Depends(_connection, scope="function")]


def _signed_in(service: Shared, session: Connection, token: Token) -> Session:
    return session.acting_as(service.holder_of(session, token))


async def _body(request: Request) -> bytes:
    body, chunks = bytearray(), request.stream()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return bytes(body)
    with suppress(TimeoutError):  # a sender that is cut off in mid-body sees a broken pipe, and never the reason
        async with asyncio.timeout(DISCARDING_SECONDS):
            async for _ in chunks:
                pass
    raise HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES // MIB} MiB")


SignedIn = Annotated[Session, Depends(_signed_in)]
Body = Annotated[bytes, Depends(_body)]


async def _admit(session: SignedIn, needed: SecurityScopes, _: Token) -> None:
    for scope in needed.scopes:
        session.caller.require(Scope(scope))


def route(scope: Scope, *, gives: Any = None, status: int = 200, takes: type[BaseModel] | None = None) -> Json:
    """A route's settings. Its operation checks the scope too; here it is checked before the request is looked at."""
    schema = takes and {"required": True, "content": {"application/json": {"schema": takes.model_json_schema()}}}
    return {
        "dependencies": [Security(_admit, scopes=[scope]), Depends(_body)],
        "status_code": status,
        "response_model": gives,
        "responses": {"4XX": {"model": Errors, "description": "Refused"}},
        "openapi_extra": schema and {"requestBody": schema},
    }


def json_in(body: bytes) -> Json:
    """Whatever its `Content-Type` says, since `curl -d` calls everything a form."""
    try:
        value = parse_json(body.decode())
    except ValueError as error:
        raise Refused(f"the body is not JSON: {error}") from None
    require_shallow(value, "the body")
    return value


def read_as(shape: type[Shape], body: bytes) -> Shape:
    value = json_in(body)
    if not isinstance(value, dict):
        raise Refused(f"the body must be a JSON object, with the keys {', '.join(shape.model_fields)}")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise Refused(*problems_of(error.errors())) from None
