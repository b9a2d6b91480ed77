"""An event: the record of one thing that happened, and who made it happen."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from orxtra.core.data import Json
from orxtra.core.errors import Refused

SYSTEM = "system"

# Only orxtra itself emits the types that begin with one of these.
OWN_PREFIXES = ("run.", "task.", "check.", "agent.", "tool.", "inbox.", "budget.", "hook.", "job.", "overseer.")

EVENT_TYPE = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]{1,200}")


@dataclass(frozen=True)
class Event:
    id: int
    time: float
    type: str
    run_id: str | None
    task: str | None
    principal: str
    data: Json
    depth: int = 0  # how many subscriptions in a row led to it

    def as_json(self) -> dict[str, Json]:
        shown = {name: value for name, value in vars(self).items() if name != "depth"}
        return shown | {"time": iso_time(self.time)}


def describe_principal(principal: str | None) -> str:
    """Name whoever did something, for a person to read."""
    return "the local user" if principal == SYSTEM else principal or ""


def run_principal(run_id: str) -> str:
    return f"run:{run_id}"


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def check_emittable(type: str) -> None:
    """Raise `Refused` unless a caller or a subscription may emit this type."""
    if not EVENT_TYPE.fullmatch(type):
        raise Refused(f"{type[:80]!r} is not an event type: give one word of up to 200 characters, such as build.done")
    if type.startswith(OWN_PREFIXES):
        raise Refused(f"only orxtra itself emits the types that begin with {type.partition('.')[0] + '.'!r}")
