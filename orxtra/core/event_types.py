"""Which types of event a caller or a subscription may emit."""

import re

from orxtra.core.errors import Refused
from orxtra.core.events import OWN_PREFIXES

EVENT_TYPE = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]{1,200}")


def check_emittable(type: str) -> None:
    if not EVENT_TYPE.fullmatch(type):
        raise Refused(f"{type[:80]!r} is not an event type: give one word of up to 200 characters, such as build.done")
    if type.startswith(OWN_PREFIXES):
        raise Refused(f"only orxtra itself emits the types that begin with {type.partition('.')[0] + '.'!r}")
