"""The Jinja environment, and the functions that templates call. HTML and control characters are always escaped."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem

from orxtra import __version__
from orxtra.core.data import Json, as_text, count, shorten
from orxtra.core.events import describe_principal
from orxtra.core.evidence import evidence_in
from orxtra.core.inbox import kind_of
from orxtra.core.summary import TaskSummary
from orxtra.service.operations.overview import Overview
from orxtra.ui.views import diffs, ending, inbox, states, text
from orxtra.ui.views.failures import test_results
from orxtra.ui.views.logs import attempt_heading, log_heading
from orxtra.ui.views.text import replayed
from orxtra.ui.views.tree import Node

COLOR_CODE = re.compile(r"(\x1b\[[0-9;]{0,40}[mK])")
COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
MAX_REPLAYED = 2_000_000

STATIC = Path(__file__).with_name("static")


def colored(text: str, limit: int) -> Iterator[tuple[str, str]]:
    """Yield what a terminal would have left of the text, cut in the middle to `limit`, in pieces with CSS classes."""
    text = shorten(replayed(shorten(text, MAX_REPLAYED)), limit).replace("\r\n", "\n").rstrip("\n")
    decoder = AnsiDecoder()  # it gets only the colour codes, since it would drop the others, which are spelt out
    for place, piece in enumerate(COLOR_CODE.split(text)):
        if place % 2:
            decoder.decode_line(piece)
        elif piece:
            style = decoder.style
            weight = "bold" if style.bold else "dim" if style.dim else ""
            names = (_color_name(style.color), _color_name(style.bgcolor, "on-"), weight)
            yield piece, " ".join(f"ansi-{name}" for name in names if name)


def _color_name(color: Color | None, prefix: str = "") -> str:
    """Name the nearest of the eight colours."""
    number = color.downgrade(ColorSystem.STANDARD).number if color else None
    return "" if number is None else prefix + COLORS[number % len(COLORS)]


def _escape_controls(value: object) -> object:
    """Replace a string's control characters with escapes. `Markup`, which only templates make, is unchanged."""
    if type(value) is not str or value.isprintable():
        return value
    return "\n".join(map(text.printable, value.split("\n")))


def escapes(value: str) -> dict[str, str]:
    """Return the control characters of a text, by the escapes that a page shows for them."""
    return {text.printable(each): each for each in set(value) - {"\n"} if text.printable(each) != each}


def unseen_text(task: TaskSummary, limit: int) -> str:
    """Return what the timeline's search should find, and a task's row does not show."""
    item = [task.item, *task.item.values()] if isinstance(task.item, dict) else [task.item]
    failed = [check.message for check in task.checks if not check.passed]
    shown = text.elided(task.item_label, 200)
    return " ".join(excerpt(each, limit) for each in map(as_text, [*item, task.error, *failed]) if each not in shown)


def excerpt(value: Json, limit: int) -> str:
    """Return a value as text without colour codes, cut in the middle to `limit` characters."""
    return "\n".join(text.lines_of(shorten(text.full_text(value), limit)))


def parse_arguments(call: str) -> dict[str, Json]:
    """Parse a tool call's JSON arguments. Anything but an object is returned as the one value `arguments`."""
    try:
        arguments = json.loads(call)
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call}


def does(node: Node, overview: Overview) -> str:
    """Say what a task does, or which agent last worked on it."""
    if agent := overview.agents.get(node.task.path):
        return f"agent {agent}"
    spec = overview.specs.get(node.task.path)
    if spec and spec.action.each:
        spec = spec.action.each
    if spec and spec.action.kind == "goal" and spec.action.prompt:
        return f"goal: {spec.action.prompt.written}"
    return spec.action.label if spec else node.task.kind


def short_duration(seconds: float) -> str:
    return f"{max(seconds, 0) * 1000:.0f}ms" if seconds < 0.9995 else text.duration(seconds)


templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_escape_controls,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters.update(
    as_text=as_text,
    brief=text.brief,
    escapes=escapes,
    principal=describe_principal,
    elided=text.elided,
    count=count,
    duration=short_duration,
    full_text=text.full_text,
    excerpt=excerpt,
    money=text.money,
    number="{:,}".format,
)
templates.globals.update(
    parse_arguments=parse_arguments,
    diffs=diffs,
    attempt_heading=attempt_heading,
    states=states,
    does=does,
    colored=colored,
    inbox_view=inbox,
    evidence_in=evidence_in,
    kind_of=kind_of,
    log_heading=log_heading,
    test_results=test_results,
    unseen_text=unseen_text,
    version=__version__,
    ending=ending,
)
