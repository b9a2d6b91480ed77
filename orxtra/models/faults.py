"""What a provider's error means for the request."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from orxtra.core.data import parse_json, shorten
from orxtra.models.interface import Denied, Fault, Invalid, TooLong, Transient

REQUEST_TIMEOUT = 600.0

# Some providers send these with the status of a rate limit or of a bad request.
NO_ACCESS = re.compile(r"insufficient_quota|credit balance is too low|API_KEY_INVALID|API key not valid")
NO_ROOM = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|maximum number of tokens allowed", re.IGNORECASE
)


def from_response(status: int, content: str, headers: Mapping[str, str]) -> Fault:
    message = f"HTTP {status}: {_explanation(content)}"
    if status in (401, 402, 403) or NO_ACCESS.search(content):
        return Denied(message)
    if status in (408, 409, 429) or status >= 500:
        return Transient(message, retry_after=_retry_after(headers))
    return TooLong(message) if status == 413 or NO_ROOM.search(content) else Invalid(message)


def timed_out() -> Fault:
    return Transient(f"no reply within {REQUEST_TIMEOUT:g} s", maybe_billed=True)


def _explanation(content: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        content = str(parse_json(content)["error"]["message"])
    return " ".join(shorten(content, 1000).split()) or "no explanation"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value) if math.isfinite(float(value)) else None
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None
