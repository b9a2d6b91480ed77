"""The events that wake an Overseer, oldest first, and the text that it is given for each."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from orxtra.agents.builtin.children import Children, is_heard, mark_heard
from orxtra.core.events import Event
from orxtra.core.inbox import ItemKind
from orxtra.core.money import dollars
from orxtra.core.states import Origin, State
from orxtra.engine.context import AttemptContext
from orxtra.engine.waiting import Topic
from orxtra.spec.agents import AgentSpec

FAILURES = ("task.escalated", "task.precheck_failed")  # the scheduler tells a parent of these itself
BUDGETS = ("budget.threshold_crossed", "budget.exhausted")
TOPICS = [Topic(type) for type in (*BUDGETS, "inbox.resolved", "overseer.advisory")]

MOST_FAILURES_TOLD = 5
MOST_TASKS_LISTED = 100


@dataclass(frozen=True)
class Notice:
    event: Event
    text: str
    child: AttemptContext | None = None  # the one that failed

    @property
    def is_informational(self) -> bool:
        """Whether the work can go on and end without the Overseer being told of this."""
        return self.event.type in (*BUDGETS, "overseer.advisory")


class Notices:
    def __init__(self, children: Children, overseer: AgentSpec, can_afford: Callable[[str], bool]) -> None:
        self._children, self._task, self._overseer = children, children.task, overseer
        self._can_afford = can_afford
        self._taken, self._after = self._task.run.tables.taken_events(self._task.row.id), self._task.run.row.first_event
        self._pending: deque[Event] = deque()

    def next(self) -> Notice | None:
        """It stays the next until it is taken. What has gone stale meanwhile is passed over."""
        task, types = self._task, [*FAILURES, *(topic.type for topic in TOPICS)]
        for event in task.run.events(types, after=self._after):
            self._after = event.id
            if event.time >= (task.row.started or 0) or event.type == "inbox.resolved":  # an answer outlives a round
                self._pending.append(event)
        while self._pending:
            event = self._pending[0]
            item = None if event in self._taken else self._item(event)
            # An informational one that cannot be paid for would only pause a run that might still finish.
            if item and (not item.is_informational or self._can_afford(item.text)):
                return item
            self._pending.popleft()
        return None

    def take(self, item: Notice) -> None:
        """Call it in the transaction that tells the Overseer."""
        self._taken.add(item.event)
        self._task.emit("overseer.woken", agent=self._overseer.name, cause=item.event.type, event=item.event.id)
        if item.child:
            mark_heard(item.child)

    def _item(self, event: Event) -> Notice | None:
        if event.type in FAILURES:
            return self._failure(event)
        if event.type in BUDGETS:
            return self._budget(event)
        if event.type == "inbox.resolved":
            return self._contradiction(event)
        return Notice(event, f"Advisory: {event.data['message']}") if event.data["to"] == self._task.row.path else None

    def _failure(self, event: Event) -> Notice | None:
        child = self._task.children.get((event.task or "").rpartition("/")[2])
        if not (child and child.row.path == event.task and child.row.state.failed and child.row.fails_parent):
            return None
        if child.row.origin is Origin.CHECK or is_heard(child):
            return None
        return Notice(event, failure_report(child), child)

    def _budget(self, event: Event) -> Notice | None:
        task, figures = self._task, event.data
        own, other = (f"{path}/" if path else "" for path in (task.row.path, event.task))
        if not self._children.scheduler.open or not (own.startswith(other) or other.startswith(own)):
            return None
        changes = task.run.events(["budget.changed"], after=event.id)
        if any(each.data["scope"] == figures["scope"] for each in changes):
            return None
        standing = "allows no more" if event.type == "budget.exhausted" else "is nearly used up"
        spent = f"{dollars(figures['spent_usd'])} of {dollars(figures['amount_usd'])} is spent"
        return Notice(event, f"Budget ({event.type}): {figures['budget']} {standing}: {spent}.")

    def _contradiction(self, event: Event) -> Notice | None:
        if event.data["kind"] != ItemKind.ASSUMPTION or (event.task or "") != self._task.row.path:
            return None
        item = self._task.inbox.get(event.data["id"])
        if item.answer in (None, item.details["assume"]):
            return None
        note = f"\nTheir note: {item.note}" if item.note else ""
        return Notice(
            event,
            f"A person has contradicted your assumption.\nYou asked: {item.question}\n"
            f"You assumed: {item.details['assume']}\nThey answered: {item.answer}{note}",
        )


def failure_report(child: AttemptContext) -> str:
    """Its escalation, with those of the tasks inside it that it failed by, and how the others stand."""
    inside = list(child.children.descendants())
    causes = [
        each for each in inside if each.row.state.failed and each.row.fails_parent and not each.spec.action.container
    ]
    report = child.result.failure_report()
    if inside:
        report["failed_tasks"] = [each.result.failure_report() for each in causes[:MOST_FAILURES_TOLD]]
        report["states"] = {
            each.row.path: "never started" if each.row.state is State.CREATED else each.row.state
            for each in inside[:MOST_TASKS_LISTED]
        }
    return json.dumps(report, ensure_ascii=False)
