"""What all routes share. A request is refused in this order: who is calling, their scope, size, content.

The JSON of a response is the same as `--json` prints.
"""

import asyncio
import hmac
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Query, Request, Response, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer, SecurityScopes
from pydantic import AfterValidator, BaseModel, ValidationError

from orxtra.core.access import OPERATOR, Caller, Scope, Tier
from orxtra.core.data import Json, parse_json, plain, require_shallow
from orxtra.core.errors import (
    Conflict,
    Forbidden,
    NotFound,
    OrxtraError,
    Owned,
    Problem,
    Refused,
    Unavailable,
    Unverified,
    refusing,
)
from orxtra.core.limits import MIB
from orxtra.service.operations.principals import ANONYMOUS, caller_for_token, new_token, token_hash
from orxtra.service.operations.session import Session
from orxtra.service.operations.summaries import parse_filter
from orxtra.store.database import LARGEST_ID
from orxtra.store.runs import RunFilter

Item = TypeVar("Item")

STATUSES = {Unverified: 401, Forbidden: 403, NotFound: 404, Conflict: 409, Owned: 409, Unavailable: 503}
UNPROCESSABLE = 422

DEFAULT_LIMIT, MAX_LIMIT = 100, 1000
Limit = Annotated[
    int,
    Query(ge=1, description=f"The most items on one page. No page has more than {MAX_LIMIT}."),
    AfterValidator(lambda limit: min(limit, MAX_LIMIT)),
]
Cursor = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The `next` of the page before.")]

MAX_BODY_BYTES = 1 * MIB
DISCARD_TIMEOUT = 1.0

Model = TypeVar("Model", bound=BaseModel)

bearer = HTTPBearer(auto_error=False, scheme_name="token", description="From `orxtra consumers add`.")


class Errors(BaseModel):
    errors: list[Problem]


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(value, default=plain), status, headers, media_type="application/json")


def page_of(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> dict[str, Any]:
    """Return `items` and the `next` cursor. Read `limit + 1` rows into `found`, to tell whether a next page exists."""
    return {"items": found[:limit], "next": str(cursor_of(found[limit - 1])) if len(found) > limit else None}


def page_response(found: Sequence[Item], limit: int, cursor_of: Callable[[Item], object]) -> Response:
    return json_response(page_of(found, limit, cursor_of))


def error_response(status: int, problems: Iterable[Problem], headers: Mapping[str, str] | None = None) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else headers
    return json_response({"errors": list(problems)}, status, headers)


def response_for_error(error: OrxtraError) -> Response:
    status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), UNPROCESSABLE)
    return error_response(status, error.problems)


def invalid(errors: Iterable[Mapping[str, Any]]) -> Refused:
    """Convert pydantic's errors to a refusal that names each key."""
    return Refused(*(f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors))


@dataclass(frozen=True)
class Service:
    """What all requests share."""

    workspace: Path
    state_file: Path
    nudge_worker: Callable[[], object]
    operator_token: str = field(default_factory=new_token)  # never stored, so it ends with the process

    def connect(self) -> Session:
        """Open a new session with no scopes. Use `acting_as` to give it a caller."""
        return Session(self.workspace, self.state_file, ANONYMOUS)

    def authenticate(self, session: Session, token: str | None) -> Caller:
        if not token:
            raise Unverified("this needs a token: send the header `Authorization: Bearer TOKEN`")
        if hmac.compare_digest(token_hash(token), token_hash(self.operator_token)):
            return OPERATOR
        caller = caller_for_token(session.store, token)
        if caller.tier is not Tier.VERIFIED:
            raise Unverified("this token is wrong, revoked, or from an earlier start of the server")
        return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def bearer_token(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]) -> str | None:
    return credentials.credentials if credentials else None


SharedService = Annotated[Service, Depends(_service)]
Token = Annotated[str | None, Depends(bearer_token)]


def _connection(service: SharedService, request: Request) -> Iterator[Session]:
    with service.connect() as session:
        yield session
    if request.method != "GET":
        service.nudge_worker()


# It is closed before the response is sent, so that a slow reader holds no connection to the state file.
Connection = Annotated[Session, Depends(_connection, scope="function")]


def _signed_in(service: SharedService, session: Connection, token: Token) -> Session:
    return session.acting_as(service.authenticate(session, token))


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
        async with asyncio.timeout(DISCARD_TIMEOUT):
            async for _ in chunks:
                pass
    raise HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES // MIB} MiB")


async def _run_filter(
    workflow: str = "", state: str = "", since: str = "", until: str = "", search: str = ""
) -> RunFilter:
    return parse_filter(workflow, state, since, until, search)


RunQuery = Annotated[RunFilter, Depends(_run_filter)]
SignedIn = Annotated[Session, Depends(_signed_in)]
Body = Annotated[bytes, Depends(_body)]


async def _require_scopes(session: SignedIn, needed: SecurityScopes, _: Token) -> None:
    for scope in needed.scopes:
        session.caller.require(Scope(scope))


def route_options(
    scope: Scope, *, returns: Any = None, status: int = 200, accepts: type[BaseModel] | None = None
) -> Json:
    """Return a route decorator's keyword arguments. The scope is checked before the body is read."""
    schema = accepts and {
        "required": _has_required_keys(accepts),
        "content": {"application/json": {"schema": accepts.model_json_schema()}},
    }
    return {
        "dependencies": [Security(_require_scopes, scopes=[scope]), Depends(_body)],
        "status_code": status,
        "response_model": returns,
        "responses": {"4XX": {"model": Errors, "description": "Refused"}},
        "openapi_extra": schema and {"requestBody": schema},
    }


def _has_required_keys(model: type[BaseModel]) -> bool:
    return any(field.is_required() for field in model.model_fields.values())


def parse_json_body(body: bytes) -> Json:
    """Parse the body as JSON whatever its `Content-Type`, since `curl -d` labels everything as a form."""
    with refusing(ValueError, "the body is not JSON: "):
        value = parse_json(body.decode())
    require_shallow(value, "the body")
    return value


def parse_body(model: type[Model], body: bytes) -> Model:
    value = parse_json_body(body) if body or _has_required_keys(model) else {}
    if not isinstance(value, dict):
        raise Refused(f"the body must be a JSON object, with the keys {', '.join(model.model_fields)}")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise invalid(error.errors()) from None
