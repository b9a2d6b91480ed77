"""Outputs, inputs and event data are JSON values."""

import json
from typing import Any, TypeAlias

from orxtra.core.errors import Refused
from orxtra.core.limits import MAX_DATA_NESTING

Json: TypeAlias = Any


def as_text(value: Json) -> str:
    """How a value reads in a prompt, a command or a terminal: text as it is, null as nothing, the rest as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def parse_json(text: str) -> Json:
    """Read strict JSON after any byte-order mark, or raise ValueError. Python's own reader also takes NaN."""
    try:
        return json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant, parse_float=_finite)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _finite(digits: str) -> float:
    number = float(digits)
    if abs(number) == float("inf"):
        raise ValueError(f"{digits} is too large a number")
    return number


def require_shallow(value: Json, what: str) -> None:
    """Data that could just be read here may be too deep to write out from further down another call stack."""
    level = [value]
    for _ in range(MAX_DATA_NESTING + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [inner for holder in holders for inner in holder]
    if level:
        raise Refused(f"{what} is nested deeper than the limit of {MAX_DATA_NESTING}")


def shorten(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, where its subject and its conclusion are."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def holds_pairs(data: Json, pairs: dict[str, Json]) -> bool:
    """Whether `data` has all these keys and values. Values compare as text, since placeholders give text."""
    return all(isinstance(data, dict) and key in data and _matches(data[key], wanted) for key, wanted in pairs.items())


def _matches(value: Json, wanted: Json) -> bool:
    return holds_pairs(value, wanted) if isinstance(wanted, dict) else as_text(value) == as_text(wanted)


def plain(value: object) -> Json:
    """For `json.dumps(default=plain)`: one level of a dataclass, or of anything that knows its own JSON."""
    if hasattr(value, "as_json"):
        return value.as_json()
    return {name: getattr(value, name) for name in value.__dataclass_fields__}  # type: ignore[attr-defined]
