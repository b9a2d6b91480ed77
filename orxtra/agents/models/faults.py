"""What a provider's error means for the request, when to try again, and the limits on waiting for a reply."""

import json
import math
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from orxtra.agents.models.interface import Denied, Fault, Invalid, SafetyStop, StaleReasoning, TooLong, Transient
from orxtra.core.data import Json, parse_json, shorten
from orxtra.core.limits import MIB

T = TypeVar("T")

BACKOFF = (0.5, 1, 2, 4)  # between the five tries
SILENCE_TIMEOUT = 600.0
REPLY_TIMEOUT = 7200.0
MAX_REPLY_BYTES = 128 * MIB  # a stream of 128,000 tokens, each in its own event, is about 40 MB

# Providers send these with the status of a rate limit or of a bad request.
NO_ACCESS = re.compile(
    r"insufficient_quota|credit balance is too low|API usage limits|spend_limit|billing_hard_limit|billing_error"
    r"|API_KEY_INVALID|API key not valid|model_not_found|model_decommissioned"
)
NO_ROOM = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|maximum number of tokens allowed", re.IGNORECASE
)
OVER_RATE_ALONE = re.compile(r"request too large for", re.IGNORECASE)
STALE_REASONING = re.compile(
    r"Invalid `signature` in `thinking`|Invalid `data` in `redacted_thinking`|thinking` blocks .* cannot be modified"
    r"|invalid_encrypted_content"
)
# As a code: OpenAI has `bio_policy`, `cyber_policy` and `misalignment_policy_violation`, among others.
SAFETY_STOP = re.compile(r'"(?:code|type)"\s*:\s*"(\w+_policy(?:_violation)?)"')
# In the body: Gemini's `"retryDelay": "7s"`, and OpenAI's words, such as "try again in 1m2.5s".
WAIT = re.compile(r'(?:"retryDelay"\s*:\s*"|try again in |retry after )((?:\d{1,9}(?:\.\d+)? ?(?:ms|[hms]))+)', re.I)
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")

# An error inside a reply has no status of its own, only one of these names.
STATUSES = {
    **dict.fromkeys(["invalid_request_error", "invalid_prompt", "context_length_exceeded"], 400),
    "data_residency_mismatch": 400,
    **dict.fromkeys(["rate_limit_error", "rate_limit_exceeded"], 429),
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class ProviderDown(Exception):
    """A model cannot be used until some time has passed or a person has acted."""

    def __init__(self, model_id: str, fault: Fault | None) -> None:
        super().__init__(f"{model_id} is unavailable: {fault}")


async def with_retries(send: Callable[[], Awaitable[T]], pause: Callable[[Transient, float], Awaitable[None]]) -> T:
    """`pause` comes between the tries. It is given the fault, and the seconds to wait if the provider names none."""
    for seconds in BACKOFF:
        try:
            return await send()
        except Transient as fault:
            await pause(fault, seconds * random.uniform(0.75, 1.25))
    return await send()


def from_response(status: int, content: str, headers: Mapping[str, str]) -> Fault:
    return _classified(f"HTTP {status}: {_explanation(content)}", status, content, headers)


def from_error(error: Json) -> Fault:
    """For an error that came after the status 200."""
    fields = error if isinstance(error, dict) else {"message": error}
    code, content = fields.get("code"), json.dumps({"error": fields})
    status = code if isinstance(code, int) else STATUSES.get(str(code)) or STATUSES.get(str(fields.get("type")), 500)
    return _classified(f"the reply ended in an error: {_explanation(content)}", status, content, {})


def timed_out() -> Fault:
    limits = f"{SILENCE_TIMEOUT:g} s of silence, or {REPLY_TIMEOUT:g} s in all"
    return Transient(f"no reply within the time limit ({limits})", maybe_billed=True)


def connection_failed(error: Exception, *, sent: bool) -> Fault:
    """A provider that has the request may finish it, and bill it, with nobody listening."""
    cause = LOGIN_IN_URL.sub("", str(error))  # a proxy's address may hold its password
    return Transient(f"the connection failed: {cause or type(error).__name__}", maybe_billed=sent)


def refuse_oversized(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Denied(f"its reply is larger than the limit of {MAX_REPLY_BYTES // MIB} MiB", maybe_billed=True)


def _classified(message: str, status: int, content: str, headers: Mapping[str, str]) -> Fault:
    if stop := SAFETY_STOP.search(content):
        return SafetyStop(f"the provider's safety system stopped the conversation ({stop[1]}): {message}")
    if status in (401, 402, 403, 404, 410) or NO_ACCESS.search(content):
        return Denied(message)
    if status == 413 or (status == 429 and OVER_RATE_ALONE.search(content)):
        return TooLong(message)
    if status in (408, 409, 429) or status >= 500:
        return Transient(message, retry_after=retry_after(headers, content))
    if STALE_REASONING.search(content):
        return StaleReasoning(message)
    return TooLong(message) if NO_ROOM.search(content) else Invalid(message)


def _explanation(content: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        content = str(parse_json(content)["error"]["message"])
    return " ".join(shorten(content, 1000).split()) or "no explanation"


def retry_after(headers: Mapping[str, str], content: str) -> float | None:
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        with suppress(ValueError):
            if math.isfinite(number := float(headers.get(name, ""))):
                return number * SECONDS[unit]
    with suppress(ValueError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    if found := WAIT.search(content):
        parts = re.findall(r"([\d.]+) ?([a-z]+)", found[1].lower())
        return sum(float(number) * SECONDS[unit] for number, unit in parts)
    return None
