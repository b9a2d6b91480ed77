"""A run's tasks as a tree, for the terminal and the pages, and how the terminal draws it."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple

from orxtra.core.data import Json
from orxtra.core.events import Event
from orxtra.core.states import Reason, RunState, State
from orxtra.core.summary import RunSummary, TaskSummary
from orxtra.ui.views.states import URGENCY, Look, awaited, look_of
from orxtra.ui.views.text import Line, Span, brief, cropped, duration, money, table, task_label

STATES_BY_EVENT = {f"task.{state}": state for state in State}
BAR_WIDTH = 10


@dataclass(slots=True, eq=False)
class Node:
    task: TaskSummary
    parent: "Node | None"
    run_state: RunState
    started: float | None = None  # known only from an event
    activity: str = ""  # such as the current tool
    children: list["Node"] = field(default_factory=list)
    announced: int = 0  # children that exist, though no event may have named them yet
    ended: int = 0
    # Ordered sets, so that drawing finds the few children that matter without looking at the rest.
    going: dict["Node", None] = field(default_factory=dict)
    failed: dict["Node", None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.task.path.rpartition("/")[2]

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else -1

    @property
    def look(self) -> Look:
        return look_of(self.task, self.run_state)

    @property
    def urgency(self) -> int:
        return URGENCY.index(self.look.style)

    @property
    def total(self) -> int:
        return max(self.announced, len(self.children))

    @property
    def has_items(self) -> bool:
        return bool(self.children) and self.children[0].name.endswith("]")

    @property
    def own_cost(self) -> float:
        """The task's cost less its children's, rounded to remove floating-point error."""
        return round((self.task.cost_usd or 0) - sum(child.task.cost_usd or 0 for child in self.children), 9)

    @property
    def seconds(self) -> float | None:
        if self.started:
            return time.time() - self.started
        skipped = self.task.state is State.SKIPPED or self.task.cached
        return None if self.task.duration_ms is None or skipped else self.task.duration_ms / 1000

    def subtree(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.subtree()

    def show(self, task: TaskSummary) -> None:
        """Stand for the task as it now is, and keep the parent's counts in step."""
        if parent := self.parent:
            parent.ended += task.state.ended - self.task.state.ended
            _include(parent.going, self, task.state != State.CREATED and not task.state.ended)
            _include(parent.failed, self, task.state.failed)
        self.task = task

    def update(self, **changes: Json) -> None:
        self.show(replace(self.task, **changes))


class Tree:
    """Made from a summary, and kept up to date by events. An event costs the same in a run of any size."""

    def __init__(self, run: RunSummary) -> None:
        self.root = Node(TaskSummary(path="", cost_usd=run.cost_usd), None, run.state)
        self.nodes: dict[str, Node] = {}  # by path, parents first, without the root
        for task in run.tasks:
            self._node(task.path).show(task)

    def take(self, event: Event) -> None:
        node, data = self._node(event.task or ""), event.data
        if state := STATES_BY_EVENT.get(event.type):
            _change(node, state, event)
        elif event.type == "task.children_added":
            node.announced = node.total + data["count"]
        elif event.type == "task.children_retired":
            node.announced = node.total - data["count"]
            self._drop_unstarted(node)
        elif event.type == "task.placed":
            node.update(worker=data["worker"])
        elif event.type == "task.cached":
            node.update(cached=True)
        elif event.type == "task.chosen":
            _rule_out_failed_tries(node)
        elif event.type == "task.committed":
            node.update(commit=data["commit"], branch=data.get("branch"))
        elif event.type == "task.pull_request":
            node.update(pull_request=data["url"])
        elif event.type == "task.queued_to_merge":
            node.update(merging=True)
            node.activity = f"in the merge queue, behind {data['ahead']:,}"
        elif event.type == "task.progress":
            node.activity = " ".join(filter(None, (data.get("tool"), data.get("detail"))))
        elif event.type == "agent.reply":
            _add_cost(node, data.get("cost_usd"))

    def _node(self, path: str) -> Node:
        if path and path not in self.nodes:
            parent = self._node(path.rpartition("[" if path.endswith("]") else "/")[0])
            self.nodes[path] = Node(TaskSummary(path=path), parent, parent.run_state)
            parent.children.append(self.nodes[path])
        return self.nodes[path] if path else self.root

    def _drop_unstarted(self, node: Node) -> None:
        """Drop the children that have not started. Those that were not retired come back with their next event."""
        for child in node.children:
            if child.task.state == State.CREATED:
                self._drop_unstarted(child)
                del self.nodes[child.task.path]
        node.children = [child for child in node.children if child.task.state != State.CREATED]


def _change(node: Node, state: State, event: Event) -> None:
    data, task = event.data, node.task
    node.activity = ""
    node.started = None if state.ended or state == State.CREATED else node.started or event.time
    node.update(
        state=state,
        reason=data.get("reason") and Reason(data["reason"]),
        awaits=data.get("event") and {"type": data["event"]},
        item=data.get("item", task.item),
        item_name=data.get("item_name", task.item_name),
        attempts=data.get("attempt", task.attempts),
        error=data.get("error"),
        duration_ms=data.get("duration_ms") or 0 if state.ended else None,
        cost_usd=data.get("cost_usd", task.cost_usd),
        merging=task.merging and state == State.POSTCHECKING,
        **({"commit": None, "branch": None, "cached": False} if state == State.CREATED else {}),
    )


def _rule_out_failed_tries(node: Node) -> None:
    for each in list(node.failed):
        each.update(is_try=True, allowed_failure=True)


def _add_cost(node: Node, cost: float | None) -> None:
    node.update(cost_usd=None if cost is None or node.task.cost_usd is None else node.task.cost_usd + cost)
    if node.parent:
        _add_cost(node.parent, cost)


def _include(members: dict[Node, None], node: Node, belongs: bool) -> None:
    if belongs:
        members[node] = None
    else:
        members.pop(node, None)


class Detail(NamedTuple):
    """A list of more `tasks` or `items` than this is folded down to those that are going or have failed."""

    tasks: int = sys.maxsize
    items: int = sys.maxsize
    inside_ended: bool = True
    width: int | None = None  # the terminal's, of which names get two fifths


def draw(tree: Tree, detail: Detail, limit: int | None = None) -> list[Line]:
    rows = list(islice(_rows(tree.root, detail), limit))
    heading = ["task", "state", "time", "try", "cost", ""]
    return list(table(heading, rows, right=("time", "try", "cost"), if_used=heading[3:])) if rows else []


def fit(tree: Tree, width: int, height: int) -> list[Line]:
    """Draw the tree in as much detail as fits on the screen. The cost does not grow with the number of tasks."""
    for tasks, items, inside_ended in ((height, 8, True), (height, 8, False), (8, 5, False), (3, 2, False)):
        lines = draw(tree, Detail(tasks, items, inside_ended, width), height)
        if len(lines) <= height:
            break
    return lines[:height]


def _rows(parent: Node, detail: Detail) -> Iterator[list[Span]]:
    most, indent = detail.items if parent.has_items else detail.tasks, "  " * (parent.depth + 1)
    shown = parent.children if parent.total <= most else list(islice(chain(parent.going, parent.failed), most))
    for node in shown:
        task, (sign, word, style) = node.task, node.look
        name = f"{indent}{sign} {task_label(node.name, task.item_label)}"
        yield [
            (cropped(name, max(16, detail.width * 2 // 5)) if detail.width else name, style),
            (word, style),
            "" if node.seconds is None else duration(node.seconds),
            str(task.attempts) if task.attempts > 1 else "",
            "" if task.cost_usd == 0 else money(task.cost_usd),
            _bar(node) if node.has_items else (_note(node), "dim"),
        ]
        if detail.inside_ended or not task.state.ended or node.failed:
            yield from _rows(node, detail)
    if (hidden := parent.total - len(shown)) and not parent.has_items:
        yield [(f"{indent}… {hidden:,} more", "dim"), "", "", "", "", _bar(parent)]


def _note(node: Node) -> str:
    task = node.task
    if what := awaited(task):
        return f"for {what}"
    error = task.error if task.state.failed or task.state is State.POSTCHECK_FAILED else None
    commit = task.commit and f"commit {task.commit[:10]}" + (f" on {task.branch}" if task.branch else "")
    commit = task.pull_request or commit
    return "; ".join(
        filter(None, (brief(node.activity or task.checking or error), commit, task.worker and f"on {task.worker}"))
    )


def _bar(node: Node) -> Span:
    full = BAR_WIDTH * node.ended // node.total
    failed = f" {len(node.failed):,} failed" if node.failed else ""
    return f"{node.ended:,}/{node.total:,} {'█' * full}{'░' * (BAR_WIDTH - full)}{failed}"
