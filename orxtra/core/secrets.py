"""Which environment variables are secret, and how their values are kept out of text."""

import json
from collections.abc import Collection, Mapping

from orxtra.core.data import Json

MASK = "[secret masked]"
SUFFIXES = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD", "_CREDENTIALS")
SHORTEST_MASKED = 8
SHORTEST_MASKED_LINE = 16


def is_secret(name: str, listed: Collection[str]) -> bool:
    return name in listed or name.endswith(SUFFIXES)


class Secrets:
    """The secret values that one run knows of."""

    def __init__(self, environment: Mapping[str, str], listed: Collection[str] = ()) -> None:
        self.listed = frozenset(listed)
        self._names_by_value: dict[str, str] = {}
        self.learn(environment)

    def learn(self, environment: Mapping[str, str]) -> None:
        found = {
            spelling: name
            for name, value in environment.items()
            if is_secret(name, self.listed) and len(value) >= SHORTEST_MASKED
            for spelling in _spellings(value)
        }
        if not found.keys() <= self._names_by_value.keys():
            # Longest first, so that a secret which contains another is masked whole.
            merged = (self._names_by_value | found).items()
            self._names_by_value = dict(sorted(merged, key=lambda pair: -len(pair[0])))

    def mask(self, text: str) -> str:
        for value in self._names_by_value:
            text = text.replace(value, MASK)
        return text

    def mask_data(self, data: Json) -> Json:
        if not self._names_by_value:
            return data
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self.mask_data(key): self.mask_data(value) for key, value in data.items()}
        return [self.mask_data(each) for each in data] if isinstance(data, list | tuple) else data

    def found_in(self, content: str | bytes) -> str | None:
        """The name of a secret whose value is in there."""
        raw = content if isinstance(content, bytes) else _encoded(content)
        return next((name for value, name in self._names_by_value.items() if _encoded(value) in raw), None)


def _spellings(value: str) -> set[str]:
    """A value as it is, as JSON or a Python error quotes it, and without the line end that outputs lose.

    Also each long line of a key that has several, since a diff or a search puts other text between them.
    """
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    spellings = {value, value.strip(), *(each[1:-1] for each in quoted)}
    spellings.update(line for line in map(str.strip, value.splitlines()) if len(line) >= SHORTEST_MASKED_LINE)
    return {each for each in spellings if len(each) >= SHORTEST_MASKED}


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
