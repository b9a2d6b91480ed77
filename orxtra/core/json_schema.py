"""Applies a JSON Schema, off the event loop and within a time limit: a `pattern` can take years on the wrong text."""

import asyncio
import threading
import time
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

from orxtra.core.data import Json, as_text, shorten
from orxtra.core.limits import MIB

TIMEOUT, TIMEOUT_PER_MIB = 10.0, 10.0
MOST_FAULTS_NAMED = 10

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class SchemaNotApplied(Exception):
    """The check broke or ran out of time, so it is unknown whether the value fits."""


async def schema_faults(schema: Json, value: Json) -> list[str]:
    """The first few ways in which the value does not fit, each after its place, such as `$.files[0]: …`."""
    result: Future[list[str]] = Future()

    def check(seconds: float) -> None:
        if result.set_running_or_notify_cancel():
            _deadline.set(time.monotonic() + seconds)
            try:
                result.set_result(_faults(schema, value))
            except Exception as error:
                result.set_exception(error)

    seconds = TIMEOUT
    try:
        seconds += TIMEOUT_PER_MIB * len(as_text(value)) / MIB
        threading.Thread(target=check, args=[seconds], daemon=True).start()  # a daemon, so that no exit waits for it
        return await asyncio.wait_for(asyncio.wrap_future(result), seconds)
    except TimeoutError:
        raise SchemaNotApplied(f"it timed out after {seconds:.0f} s; look for a slow `pattern` in the schema") from None
    except RecursionError:
        raise SchemaNotApplied("the data is nested too deeply, or the schema refers to itself without end") from None
    except Exception as error:  # a schema that an MCP server gave can be broken in any way
        raise SchemaNotApplied(f"the schema is broken: {shorten(str(error), 300)}") from None


def embedded(schema: dict[str, Json], pointer: str) -> tuple[dict[str, Json], dict[str, Json]]:
    """The schema as it must read at `pointer` inside another one, and the definitions to put at that one's top."""

    def moved(part: Json) -> Json:
        if isinstance(part, list):
            return [moved(each) for each in part]
        if not isinstance(part, dict):
            return part
        target = part.get("$ref")
        steps = target.split("/") if isinstance(target, str) else []
        if steps[:1] == ["#"] and steps[1:2] not in (["$defs"], ["definitions"]):
            part = part | {"$ref": "/".join([pointer, *steps[1:]])}
        return {key: moved(each) for key, each in part.items()}

    inner = moved({key: each for key, each in schema.items() if key not in ("$schema", "$id")})
    definitions = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
    return inner, definitions


def _faults(schema: Json, value: Json) -> list[str]:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    _make_patterns_stoppable()
    # With an empty registry, a `$ref` to a URL is never fetched.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    errors = islice(validator.iter_errors(value), MOST_FAULTS_NAMED)
    return [f"{error.json_path}: {shorten(error.message, 300)}" for error in errors]


@cache
def _make_patterns_stoppable() -> None:
    """Have jsonschema search with `regex`, which has a time-out and, unlike `re`, lets other threads run.

    It has no setting for this, and four of its keywords search.
    """
    from jsonschema import _keywords, _legacy_keywords, _utils

    for module in (_keywords, _legacy_keywords, _utils):
        vars(module)["re"] = SimpleNamespace(search=_search)


def _search(pattern: str, text: str) -> Any:
    import regex

    deadline = _deadline.get()
    return regex.search(pattern, text, concurrent=True, timeout=deadline and max(deadline - time.monotonic(), 0.001))
