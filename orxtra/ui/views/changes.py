"""The table of changes with which `status` and a run's page open: a row for each piece of work on files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orxtra.core.data import count
from orxtra.core.evidence import OVERRULED, evidence_in
from orxtra.core.inbox import InboxItem, kind_of
from orxtra.core.states import Reason, State
from orxtra.core.summary import CheckSummary, RunSummary, TaskSummary
from orxtra.ui.views.inbox import is_review
from orxtra.ui.views.states import URGENCY, Look
from orxtra.ui.views.text import Line, Span, brief, money, table, task_label
from orxtra.ui.views.tree import Node, Tree

TO_REVIEW = Look("○", "to review", "yellow")
PASSED = Look("✓", "passed", "green")
DISPUTED = Look("✓", "overruled", "yellow")
UNCHECKED = Look("✓", "unchecked", "green")
DROPPED = Look("-", "dropped", "dim")
NO_CHANGE = Look("-", "no change", "dim")
CHOSEN = Look("✓", "chosen", "green")
LOST = {State.COMPLETED: Look("-", "not chosen", "dim"), State.SKIPPED: Look("-", "stopped", "dim")}


@dataclass(frozen=True)
class ChangeRow:
    task: TaskSummary
    name: str
    verdict: Look
    evidence: str
    result: str  # where the work went
    is_try: bool = False  # of the `best_of` in a row above


def change_rows(run: RunSummary, tree: Tree, limit: int | None) -> tuple[list[ChangeRow], int]:
    """Return the rows in the run's order, and how many were left out. Past `limit`, the most urgent are kept."""
    asked = {item.task: item for item in run.inbox if kind_of(item).layout(item) in ("review", "tries")}
    pieces = (node for top in tree.root.children for node in _pieces(top))
    found = [row for node in pieces for row in (_change(node, asked.get(node.task.path)), *_tries(node))]
    kept = sorted(range(len(found)), key=lambda place: URGENCY.index(found[place].verdict.style))[:limit]
    return [found[place] for place in sorted(kept)], len(found) - len(kept)


def change_table(run: RunSummary, tree: Tree, limit: int | None) -> Iterator[Line]:
    rows, left_out = change_rows(run, tree, limit)
    if rows:
        heading = ["change", "verdict", "files", "cost", "result", "evidence"]
        yield from table(heading, map(_cells, rows), right=("files", "cost"), if_used=heading[2:])
        yield from [[(f"… {left_out:,} more", "dim")], []] if left_out else [[]]


def _cells(change: ChangeRow) -> list[Span]:
    task, (sign, word, style) = change.task, change.verdict
    files, cost = str(task.changed_files or ""), "" if task.cost_usd == 0 else money(task.cost_usd)
    return [(f"{sign} {change.name}", style), (word, style), files, cost, change.result, (change.evidence, "dim")]


def _pieces(node: Node) -> list[Node]:
    """Return the tasks that stand for a change each: one that delivers its work, else an item, else the innermost."""
    task, inside = node.task, [piece for child in node.children for piece in _pieces(child)]
    if _result(task) or (task.kind == "best_of" and task.attempts):
        return [node]
    if task.changed_files is None or any(_result(piece.task) for piece in inside):
        return inside
    if node.name.endswith("]"):
        return [node]
    return inside or ([node] if task.changed_files else [])


def _change(node: Node, asked: InboxItem | None) -> ChangeRow:
    task, judged = node.task, [node] if node.task.kind == "best_of" else node.subtree()
    checks = [check for each in judged for check in each.task.checks]
    verdict, is_overruled = node.look, any(isinstance(it.details, dict) and OVERRULED in it.details for it in checks)
    if asked and is_review(asked):
        verdict, checks = TO_REVIEW, [CheckSummary(**check) for check in asked.details["checks"]]
    elif asked:
        verdict = TO_REVIEW._replace(word="to choose")
    elif task.was_dropped:
        verdict = DROPPED._replace(word="closed") if task.pull_request else DROPPED
    elif task.reason is Reason.PULL_REQUEST:
        verdict = TO_REVIEW
    elif task.state is State.COMPLETED and is_overruled:
        verdict = DISPUTED
    elif task.state is State.COMPLETED and not task.cached:
        verdict = NO_CHANGE if task.changed_files == 0 else PASSED if checks else UNCHECKED
    passed = sum(check.passed for check in checks)
    shown = evidence_in(check.details for check in checks)
    evidence = shown.headline() if shown else f"{count(passed, 'check')} passed" if passed else ""
    if is_overruled and shown and (failing := shown.counts.get("failed")):
        evidence = f"{count(failing, 'test')} still failing; {evidence}"
    if task.state.failed:  # a check may be named by a long command, which would leave no room for the reason
        evidence = brief(re.sub(r"(?<=check `).*?(?=` failed)", lambda name: brief(name[0], 24), task.error or ""), 100)
    return ChangeRow(task, task_label(task.path, task.item_label), verdict, evidence, _result(task))


def _tries(node: Node) -> Iterator[ChangeRow]:
    """The rows that follow that of a `best_of`."""
    tries = [it for it in node.children if it.task.is_try]
    chosen = next((each for each in tries if each.task.standing and each.task.standing.chosen), None)
    for each in tries:
        row, standing = _change(each, None), each.task.standing
        verdict = CHOSEN if each is chosen else LOST.get(each.task.state, row.verdict) if chosen else row.verdict
        yield replace(row, verdict=verdict, evidence=(standing and standing.in_words()) or row.evidence, is_try=True)


def _result(task: TaskSummary) -> str:
    if task.pull_request:
        return task.pull_request
    return f"branch {task.branch}" if task.branch else f"commit {task.commit[:10]}" if task.commit else ""
