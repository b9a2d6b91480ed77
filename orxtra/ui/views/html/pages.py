"""Render a run's page, as a standalone report or as a view of the dashboard."""

import base64
import hashlib
from collections.abc import Collection, Iterable, Iterator
from heapq import nlargest
from typing import Any

from markupsafe import Markup

from orxtra.core.access import Scope
from orxtra.service.operations.changes import Changes
from orxtra.service.operations.logs import TaskLog
from orxtra.service.operations.overview import Overview
from orxtra.service.operations.resuming import ResumePreview
from orxtra.ui.views import diffs, ending
from orxtra.ui.views.changes import change_rows
from orxtra.ui.views.failures import by_cause, failures
from orxtra.ui.views.html.graph import graph, most_urgent
from orxtra.ui.views.html.rendering import STATIC, templates
from orxtra.ui.views.html.timeline import Axis, rows
from orxtra.ui.views.logs import attempt_logs
from orxtra.ui.views.states import state_counts, without_parents
from orxtra.ui.views.tree import Tree

MAX_CAUSES, MAX_LISTED_CAUSES, MAX_CHANGES = 5, 50, 200
MAX_TEXT, MIN_TEXT = 100_000, 1000
MAX_TOTAL_TEXT = 10_000_000  # shared out among a report's tasks, so that a browser can still open it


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
    checks = [*run.checks, *(check for task in run.tasks for check in task.checks)]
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
        "checks": (sum(check.passed for check in checks), len(checks)),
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
