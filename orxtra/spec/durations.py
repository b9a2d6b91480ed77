"""Lengths of time, as files and flags give them."""

import re

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LONGEST = 100 * 365 * _SECONDS_IN["d"]

_NUMBER = r"\d++(?:\.\d++)?|\.\d++"
_PART = re.compile(rf"({_NUMBER})\s*({'|'.join(_SECONDS_IN)})\s*")


def parse_duration(value: object) -> float:
    """Seconds, from a number or from text such as `90s`, `10m` or `1h30m`. Raises ValueError."""
    seconds = _from_text(value.strip()) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f'{value!r} is not a duration: give seconds, or text such as "90s", "10m", "2h" or "7d"')
    if seconds > _LONGEST:
        raise ValueError(f"{value!r} is longer than the limit of 100 years")
    return float(seconds)


def _from_text(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(f"(?:{_PART.pattern})+", text):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in _PART.findall(text))
    return None
