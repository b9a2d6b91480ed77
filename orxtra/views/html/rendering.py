"""The templates' environment, in which every value is text: escaped, and with its control characters spelt out."""

import json
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from orxtra import __version__
from orxtra.core.data import Json, shorten
from orxtra.views import ending, text
from orxtra.views.dispatch import JOB_STYLES
from orxtra.views.html import diffs
from orxtra.views.states import RUN_STYLES

STATIC = Path(__file__).with_name("static")


def _visible(value: object) -> object:
    """Markup is a subclass of str, and is left alone: only templates make it."""
    if type(value) is not str or value.isprintable():
        return value
    return "\n".join(map(text.printable, value.split("\n")))


def exactly(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def excerpt(value: Json, limit: int) -> str:
    """An output or a message, without its colours and, if it is long, without its middle."""
    return "\n".join(text.lines_of(shorten(exactly(value), limit)))


def arguments_of(call: str) -> dict[str, Json]:
    """A model may write anything there."""
    try:
        arguments = json.loads(call)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call}


def seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def fine_duration(seconds: float) -> str:
    return f"{max(seconds, 0) * 1000:.0f}ms" if seconds < 0.9995 else text.duration(seconds)


templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    brief=text.brief,
    count=text.count,
    duration=fine_duration,
    exactly=exactly,
    excerpt=excerpt,
    money=text.money,
    number="{:,}".format,
)
templates.globals.update(
    arguments_of=arguments_of,
    diffs=diffs,
    seconds_between=seconds_between,
    version=__version__,
    JOB_STYLES=JOB_STYLES,
    RUN_STYLES=RUN_STYLES,
    SCRIPTED=ending.SCRIPTED,
)
