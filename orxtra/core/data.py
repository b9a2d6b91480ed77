"""Outputs, inputs and event data are JSON values, which a model may give in a Markdown code fence."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any, Generic, TypeAlias, TypeVar

from orxtra.core.errors import Refused
from orxtra.core.limits import MAX_DATA_NESTING

Json: TypeAlias = Any

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)
_PLAIN_SCALARS = frozenset({str, int, float, bool, type(None)})
_SPACED = json.JSONEncoder(ensure_ascii=False)
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))

T = TypeVar("T")

# A fence that is never closed runs to the end, as in Markdown. That also keeps the search linear.
_FENCE = re.compile(
    r"(?<![`~])(?P<mark>```++|~~~++)[ \t]*+(?P<language>[a-z]\w*+)?[ \t\r]*+(?:\n|(?=[\[{]))"
    r"(?P<body>.*?)(?:^[ \t]*+(?P=mark)|(?P=mark)[ \t\r]*+$|\Z)",
    re.S | re.M | re.I,
)


class WrittenNumber(float):
    """A number whose text a float would change, such as 3.10 or a long decimal. It is shown as it was written."""

    def __init__(self, written: str) -> None:
        self._written = written

    def __repr__(self) -> str:
        return self._written


def number_as_written(text: str) -> float:
    """Raises ValueError. Text that JSON could not hold, such as `.5`, gives a plain float."""
    number = float(text)
    return number if repr(number) == text or not _JSON_NUMBER.fullmatch(text) else WrittenNumber(text)


_DECODER = json.JSONDecoder(parse_float=number_as_written)


def as_text(value: Json) -> str:
    """How a value reads in a prompt, a command or a terminal: text as it is, null as nothing, the rest as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else _encode(value, _SPACED)


def to_json(value: Json) -> str:
    """Compact JSON, for storing."""
    return _encode(value, _COMPACT)


def from_json(text: str | None) -> Json:
    """Read what `to_json` wrote. `json.loads` spends most of a short value's time looking for spaces around it."""
    return None if text is None else _DECODER.raw_decode(text)[0]


def _encode(value: Json, encoder: json.JSONEncoder) -> str:
    text = encoder.encode(value)  # first, since it refuses what is no JSON
    return _encode_as_written(value, encoder) if _holds_written_number(value) else text


def _holds_written_number(value: Json) -> bool:
    pending = [value]
    for each in pending:
        if type(each) in _PLAIN_SCALARS:
            continue
        if isinstance(each, dict):
            pending += each.values()
        elif isinstance(each, (list, tuple)):
            pending += each
        elif type(each) is WrittenNumber:
            return True
    return False


def _encode_as_written(value: Json, encoder: json.JSONEncoder) -> str:
    """The standard encoder has no way to give a number's text."""
    if isinstance(value, dict):
        pairs = (
            encoder.encode(str(key)) + encoder.key_separator + _encode_as_written(each, encoder)
            for key, each in value.items()
        )
        return f"{{{encoder.item_separator.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{encoder.item_separator.join(_encode_as_written(each, encoder) for each in value)}]"
    return repr(value) if isinstance(value, WrittenNumber) else encoder.encode(value)


def parse_json(text: str) -> Json:
    """Read strict JSON after any byte-order mark, or raise ValueError. Python's own reader also takes NaN."""
    try:
        return _STRICT_DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _finite(digits: str) -> float:
    number = number_as_written(digits)
    if math.isinf(number):
        raise ValueError(f"{digits} is too large a number")
    return number


_STRICT_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite)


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


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def holds_pairs(data: Json, pairs: dict[str, Json]) -> bool:
    """Whether `data` has all these keys and values. Values compare as text, since placeholders give text."""
    return all(isinstance(data, dict) and key in data and _matches(data[key], wanted) for key, wanted in pairs.items())


def _matches(value: Json, wanted: Json) -> bool:
    if isinstance(value, float) and isinstance(wanted, float):
        return value == wanted  # the sender's program chose how many zeros to write
    return holds_pairs(value, wanted) if isinstance(wanted, dict) else as_text(value) == as_text(wanted)


def plain(value: Any) -> Json:
    """For `json.dumps(default=plain)`: one level of a dataclass, or of anything that knows its own JSON."""
    if hasattr(value, "as_json"):
        return value.as_json()
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


@cache
def _field_names(record: Any) -> list[str]:
    return [field.name for field in fields(record)]


@dataclass(frozen=True)
class Lazy:
    """Loaded as it is used and not kept, so that `JSONEncoder.iterencode` can write data larger than memory."""

    as_json: Callable[[], Json]


@dataclass(frozen=True)
class LazyList(Generic[T]):
    """What `load` returns for each of the keys."""

    load: Callable[[Any], T]
    keys: Sequence[Any]

    def __iter__(self) -> Iterator[T]:
        return map(self.load, self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def as_json(self) -> list[Lazy]:
        return [Lazy(partial(self.load, key)) for key in self.keys]


def unfenced(text: str) -> str:
    """The content of the text's code fence or, if it has none, the text. Raises ValueError if several could be meant.

    Of several, those marked `json` come first, then those that hold JSON.
    """
    fences = list(_FENCE.finditer(text))
    if not fences or _is_json(text):
        return text
    marked = [each for each in fences if (each["language"] or "").lower() == "json"]
    likeliest = marked or [each for each in fences if _is_json(each["body"])] or fences
    body, *others = dict.fromkeys(each["body"] for each in likeliest)
    if others:
        raise ValueError(f"it has {len(others) + 1} code fences, and only one can be the answer")
    return body


def find_json(text: str) -> Json:
    """Read text that is JSON, or that has JSON in a code fence. Raises ValueError."""
    return parse_json(unfenced(text))


def _is_json(text: str) -> bool:
    with suppress(ValueError):
        parse_json(text)
        return True
    return False
