"""Render a run's page, as a report or for the dashboard, with the Jinja environment and what its templates call.

HTML and control characters are always escaped.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator
from heapq import nlargest
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem

from orxtra import __version__
from orxtra.core.access import Scope
from orxtra.core.data import Json, as_text, count, shorten
from orxtra.core.events import describe_principal
from orxtra.core.evidence import evidence_in
from orxtra.core.inbox import kind_of
from orxtra.core.summary import TaskSummary
from orxtra.service.operations.changes import Changes
from orxtra.service.operations.logs import TaskLog
from orxtra.service.operations.overview import Overview
from orxtra.service.operations.resuming import ResumePreview
from orxtra.ui.views import diffs, ending, inbox, states, text
from orxtra.ui.views.changes import change_rows
from orxtra.ui.views.failures import by_cause, failures, test_results
from orxtra.ui.views.html.graph import graph, most_urgent
from orxtra.ui.views.html.timeline import Axis, rows
from orxtra.ui.views.logs import attempt_heading, attempt_logs, log_heading
from orxtra.ui.views.states import state_counts, without_parents
from orxtra.ui.views.text import replayed
from orxtra.ui.views.tree import Node, Tree

COLOR_CODE = re.compile(r"(\x1b\[[0-9;]{0,40}[mK])")
COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
MAX_REPLAYED = 2_000_000

STATIC = Path(__file__).with_name("static")

MAX_CAUSES, MAX_LISTED_CAUSES, MAX_CHANGES = 5, 50, 200
MAX_TEXT, MIN_TEXT = 100_000, 1000
MAX_TOTAL_TEXT = 10_000_000  # shared out among a report's tasks, so that a browser can still open it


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


def report_page(overview: Overview, logs: Iterable[TaskLog]) -> Iterator[str]:
    """Render the report in chunks, with its style and script inlined."""
    style, script = ((STATIC / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    return templates.get_template("report.html").generate(
        _run_values(overview, logs, base_url="#", scopes=()),
        text_limit=min(max(MAX_TOTAL_TEXT // (len(overview.run.tasks) + 1), MIN_TEXT), MAX_TEXT),
        searching=True,
        resuming=None,
        inline_diffs=_inline_diffs,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def run_view(
    overview: Overview, logs: Iterable[TaskLog], scopes: Collection[Scope], resuming: ResumePreview, *, searching: bool
) -> str:
    """Render the dashboard's view. `logs` are those of the open task. `searching` adds a row for every task."""
    values = _run_values(overview, logs, base_url=f"#/runs/{overview.run.run_id}", scopes=scopes)
    return templates.get_template("run.html").render(
        values, text_limit=MAX_TEXT, searching=searching, resuming=resuming, inline_diffs=None
    )


def _run_values(
    overview: Overview, logs: Iterable[TaskLog], *, base_url: str, scopes: Collection[Scope]
) -> dict[str, Any]:
    tree, run = Tree(overview.run), overview.run
    nodes, top = tree.nodes, tree.root.children
    failed = failures(run, overview.tails.__getitem__)
    checks = [check.passed for check in run.checks] + [check.passed for task in run.tasks for check in task.checks]
    checks += [check["passed"] for item in run.inbox if inbox.is_review(item) for check in item.details["checks"]]
    causes, paid_for = by_cause(failed), (node for node in nodes.values() if node.own_cost > 0)
    asked = run.inbox if Scope.INBOX_RESPOND in scopes else ending.questions(run)
    return {
        "overview": overview,
        "run": run,
        "base_url": base_url,
        "scopes": scopes,
        "nodes": nodes,
        "change_rows": change_rows(run, tree, MAX_CHANGES),
        "counted": {task.path for task in without_parents(run.tasks)},
        "state_counts": state_counts(run),
        "checks": (sum(checks), len(checks)),
        "retries": sum(max(task.attempts - 1, 0) for task in run.tasks),
        "causes": causes[:MAX_CAUSES],
        "other_causes": causes[MAX_CAUSES:MAX_LISTED_CAUSES],
        "unlisted_failures": len(failed) > min(len(causes), MAX_CAUSES),
        "questions": [item for item in asked if item.id in overview.contexts],
        "question_count": len(asked),
        "merge_queue": [path for path in overview.merges if path in nodes and nodes[path].look.word == "merging"],
        "waiting": [node for node in nodes.values() if node.task.reason in ending.OUTSIDE_WAITS],
        "commands": ending.next_commands(run, failed),
        "graph": (drawn := graph(top)),
        "focus": most_urgent(drawn),
        "axis": Axis(overview.stints),
        "rows": rows(top),
        "costliest": nlargest(5, paid_for, key=lambda node: node.own_cost),
        "logs": ((log, attempt_logs(log)) for log in logs),
        "failed_diff_limit": MAX_TOTAL_TEXT // (len(overview.tails) or 1),
        "failure_limit": MAX_TEXT if len(failed) * MAX_TEXT < MAX_TOTAL_TEXT else 0,
    }


def _inline_diffs(changes: Changes, room: int = MAX_TOTAL_TEXT) -> dict[str, list[diffs.DiffLine]]:
    """Return each file's diff for a report, which cannot fetch it. The largest are cut to fit the `room`."""
    files = diffs.by_file(changes.patch(binary=False).decode(errors="replace"))
    found = {}
    for place, (name, patch) in enumerate(sorted(files.items(), key=lambda pair: len(pair[1]))):
        limit = max(room // (len(files) - place), MIN_TEXT)
        found[name], room = list(diffs.file_lines(patch, limit)), room - min(len(patch), limit)
    return found
