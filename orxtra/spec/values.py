"""The types of value that keys take, and the base class of the pydantic models ("shapes") that check tables."""

import datetime
import math
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from orxtra.core.data import Json, as_text
from orxtra.core.limits import MAX_NESTING
from orxtra.core.money import parse_amount

NAME = re.compile(r"[\w-]+")

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST = 100 * 365 * _SECONDS_IN["d"]

_NUMBER = r"\d++(?:\.\d++)?|\.\d++"
_PART = re.compile(rf"({_NUMBER})\s*({'|'.join(_SECONDS_IN)})\s*")


class Shape(BaseModel):
    # Each validator is built when it is first used, since most runs read only one kind of file.
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)

    advice: ClassVar[dict[str, str]] = {}
    """What to say of keys that people expect here, and that are no near miss of the right one."""


class FileShape(Shape):
    format_version: Annotated[int, Field(ge=1, le=1)] = 1


def called(ours: str, *usual: str) -> dict[str, str]:
    """Advice for the names that other tools give to one of our keys."""
    return dict.fromkeys(usual, f"here it is called `{ours}`")


TIMEOUT_NAMES = {
    **called("timeout", "timeout_seconds", "timeout_secs", "timeout_s", "time_limit", "deadline", "max_time"),
    **dict.fromkeys(["timeout-minutes", "timeout_minutes", "timeout_ms"], 'write it with its unit: timeout = "10m"'),
}
RUN_NAMES = called("run", "command", "cmd", "script", "shell")


def one_or_many(written: Any) -> BeforeValidator:
    """Where a list is expected, one is a list of one. `written` is how an entry looks in a file."""
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value], written | list[written])


def short_for(key: str, shape: Any) -> BeforeValidator:
    """Text alone stands for a table with that one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value, str | shape)


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {expected}")
        return text

    return AfterValidator(check)


def _as_json(value: object, depth: int = 0) -> Json:
    if depth > 4 * MAX_NESTING:
        raise ValueError(f"it is nested deeper than the limit of {4 * MAX_NESTING}")
    if isinstance(value, dict):
        return {key: _as_json(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each, depth + 1) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a number that JSON can hold")
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


def _scalar_text(value: object) -> object:
    return value if isinstance(value, dict | list) else as_text(_as_json(value))


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as `90s`, `10m` or `1h30m`. Raises ValueError."""
    seconds = _seconds_in(value.strip()) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f'{value!r} is not a duration: give seconds, or text such as "90s", "10m", "2h" or "7d"')
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is longer than the limit of 100 years")
    return float(seconds)


def _seconds_in(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(f"(?:{_PART.pattern})+", text):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(text))
    return None


def _time_limit(value: object) -> float:
    if seconds := parse_duration(value):
        return seconds
    raise ValueError("it must be more than 0; leave it out for no limit")


def _command(value: object) -> str | list[str]:
    if isinstance(value, str) and value.strip():
        return value
    if isinstance(value, list) and value and all(isinstance(word, str) for word in value) and value[0]:
        return value
    raise ValueError('give a shell string, or an array of strings such as ["sleep", "5"], and not an empty one')


def _array_of_tables(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("each task begins with double brackets: [[tasks]] or [[tasks.subtasks]]")
    return value


Text: TypeAlias = Annotated[str, Field(min_length=1)]
Name: TypeAlias = Annotated[str, _matching(NAME.pattern, "a name: use letters, digits, _ and -")]
Stem: TypeAlias = Annotated[str, _matching(r"\w[\w.-]*(?<!\.toml)", "the name of a file, less .toml")]
Variable: TypeAlias = Annotated[str, _matching(r"[^=\s\0]+", "the name of an environment variable")]
Target: TypeAlias = Annotated[
    str, _matching(r"[\w-]+(\.[\w-]+)*(?<!\.py):\w+(\.\w+)*", "module:function, such as tools.lint:run")
]
Url: TypeAlias = Annotated[str, _matching(r"https?://[^\s/?#:]\S*", "a URL that begins with http:// or https://")]
ModelId: TypeAlias = Annotated[str, _matching(r"(?s)[^/\s][^/]*/.*\S", 'provider/model, such as "openai/gpt-5.4-mini"')]
ScalarText: TypeAlias = Annotated[str, BeforeValidator(_scalar_text, str | float | bool)]
CommandText: TypeAlias = Annotated[str | list[str], PlainValidator(_command, str | list[str])]
Pattern: TypeAlias = Literal["parallel", "sequential"]

Count: TypeAlias = Annotated[int, Field(ge=0, le=2**53)]
Positive: TypeAlias = Annotated[int, Field(ge=1, le=2**53)]
Duration: TypeAlias = Annotated[float, BeforeValidator(parse_duration, float | str)]
TimeLimit: TypeAlias = Annotated[float, BeforeValidator(_time_limit, float | str)]
Amount: TypeAlias = Annotated[Decimal, PlainValidator(parse_amount, float | str)]

Data: TypeAlias = Annotated[Any, AfterValidator(_as_json)]
Table: TypeAlias = Annotated[dict[str, Any], AfterValidator(_as_json)]
Tasks: TypeAlias = Annotated[list[Any], Field(min_length=1), BeforeValidator(_array_of_tables)]

Strings: TypeAlias = Annotated[list[Text], one_or_many(str)]
SomeStrings: TypeAlias = Annotated[Strings, Field(min_length=1)]
Variables: TypeAlias = Annotated[list[Variable], one_or_many(str)]
Targets: TypeAlias = Annotated[list[Target], one_or_many(str)]
Durations: TypeAlias = Annotated[list[Duration], one_or_many(float | str)]
ScalarTexts: TypeAlias = Annotated[list[ScalarText], one_or_many(str | float | bool)]
