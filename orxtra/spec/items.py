"""The items of a `for_each`, from the value of its placeholder."""

import re

from orxtra.core.data import Json, parse_json, shorten
from orxtra.core.errors import TaskError


def parse_items(value: Json) -> list[Json]:
    """An array, or one item for each line that is not blank."""
    if isinstance(value, list):
        return value
    if value is None:
        return []
    if not isinstance(value, str):
        raise TaskError(f"for_each needs an array or one item a line, not {shorten(repr(value), 200)}", final=True)
    text = value.removeprefix("\ufeff")
    if not text.lstrip().startswith("["):
        return [line for line in re.split(r"\r\n?|\n", text) if line.strip()]
    try:
        return list(parse_json(text))
    except ValueError as error:
        raise TaskError(f"the for_each list begins with [ but is not valid JSON: {error}", final=True) from None
