"""Asking a person: questions that a task waits on, and the escalations of a failed run."""

from collections.abc import Sequence

from orxtra.core.data import Json, shorten
from orxtra.core.errors import TaskError
from orxtra.core.inbox import APPROVE, FAIL, IGNORE, REJECT, RETRY, InboxItem, ItemKind
from orxtra.core.states import Origin, Reason
from orxtra.engine.resume import RerunScope
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import Task
from orxtra.engine.waiting import TaskWaits, Topic, Waits

MOST_CAUSES_NAMED = 10
LONGEST_CAUSE = 500

QUESTION, INTERRUPTION = "question", "interrupted"  # the keys of what an `ask` task and a task that was cut off ask
ASKED = StateKey("inbox.asked", int, Lifetime.ATTEMPT)  # the item's id, for each question
ESCALATIONS = StateKey("inbox.escalations", dict[str, int], Lifetime.TASK)  # the root's: an item for each failed task


class TaskInbox:
    """What one task asks of people."""

    def __init__(self, waits: Waits, task: Task) -> None:
        self._waits, self._task, self._items = TaskWaits(waits, task), task, task.run.store.inbox
        self.get = self._items.get

    def open(
        self,
        kind: ItemKind,
        question: str,
        options: Sequence[str],
        details: dict[str, Json],
        deadline: float | None = None,
    ) -> InboxItem:
        """Open an item about the task, without waiting for its answer."""
        run = self._task.run
        question, options, details = run.secrets.mask_data([question, options, details])
        return self._items.open(run.id, self._task.path or None, kind, question, options, details, deadline)

    async def ask(
        self,
        key: str,
        kind: ItemKind,
        question: str,
        options: Sequence[str] = (),
        details: dict[str, Json] | None = None,
        deadline: float | None = None,
    ) -> InboxItem:
        """Ask once for each `key` of an attempt, however often this is called. Past the deadline it has no `answer`."""
        task = self._task
        with task.transaction():
            asked = task.state.get(ASKED.of(key))
            item = self.get(asked) if asked else None
            if item is None or (item.resolved and item.answer is None):
                item = self.open(kind, question, options, _its_item(task) | (details or {}), deadline)
                task.state[ASKED.of(key)] = item.id
        await self.wait_for_answer(item.id, Reason.INBOX, deadline)
        with task.transaction():
            item = self.get(item.id)
            if not item.resolved:
                self._items.withdraw([item])
        return item

    async def require_approval(self, key: str, question: str, details: dict[str, Json], *, refusal: str) -> None:
        """Anything but a yes raises `TaskError`, with the `refusal` and the person's note."""
        item = await self.ask(key, ItemKind.APPROVAL, question, [APPROVE, REJECT], details)
        if item.answer != APPROVE:
            raise TaskError(refusal + (f" Their note: {item.note}" if item.note else ""))

    async def wait_for_answer(self, item_id: int, reason: Reason, deadline: float | None = None) -> InboxItem:
        """Several tasks may wait for one item."""
        answered = Topic("inbox.resolved", {"id": item_id})
        await self._waits.until(reason, lambda: self.get(item_id).resolved, [answered], deadline)
        return self.get(item_id)


def _its_item(task: Task) -> dict[str, Json]:
    """A path such as `ship[3]` does not tell a person what they are deciding about."""
    if not (row := next((each.row for each in task.lineage() if each.row.origin is Origin.ITEM), None)):
        return {}
    return {"item": row.source} | ({"item_name": row.item_name} if row.item_name else {})


def escalate(root: Task) -> None:
    """The run has failed: withdraw its questions, and open an item for each top-level task that failed it.

    A task that has not run again since its escalation keeps that item, whether it is open, answered or dismissed.
    One that failed only because a person said no gets none.
    """
    run, asked = root.run, _standing_escalations(root)
    run.store.inbox.withdraw_after_run(run.id, keep=asked.values())
    for task in _failed_children(root):
        if task.name not in asked and (causes := [each for each in _causes(task) if not _was_refused(each)]):
            details = task.result.failure_report(for_person=True)
            options = [RETRY] if _failed_by_rejection(task) else [RETRY, IGNORE]
            item = run.store.inbox.open(run.id, task.path, ItemKind.ESCALATION, _what_failed(causes), options, details)
            asked[task.name] = item.id
    root.state[ESCALATIONS] = asked


def _what_failed(causes: list[Task]) -> str:
    first, *others = causes
    why = shorten((first.result.verdict()[0] or "no cause was given").partition("\n")[0], LONGEST_CAUSE)
    steps = [each.name for each in reversed(first.lineage()[:-1])]
    named = ", ".join(each.path for each in others[:MOST_CAUSES_NAMED])
    more = f" and {len(others) - MOST_CAUSES_NAMED:,} more" if len(others) > MOST_CAUSES_NAMED else ""
    return " failed: ".join([*steps, why]) + (f"; so did {named}{more}" if others else "")


def apply_escalation_answers(root: Task, *, only_answered: bool) -> dict[int, RerunScope]:
    """Before a rewind: allow each failure whose item says `ignore`, and return what to do with the other tasks."""
    wanted, asked = {}, _standing_escalations(root)
    for task in _failed_children(root):
        answer = root.run.store.inbox.get(asked[task.name]).answer if task.name in asked else None
        if answer == IGNORE and not _failed_by_rejection(task):
            task.save(tolerated=True)
        elif answer or only_answered:
            wanted[task.row.id] = RerunScope.FAILED if answer else RerunScope.NOTHING
            causes = _causes(task) if answer and only_answered else []
            if not all(map(_was_refused, causes)):  # the answer was about the others
                wanted |= {each.row.id: RerunScope.NOTHING for each in causes if _was_refused(each)}
    return wanted


def withdraw_escalations(root: Task) -> None:
    """After a rewind: withdraw the open escalations, except those of the tasks that stay failed."""
    inbox, standing = root.run.store.inbox, _standing_escalations(root)
    if standing:
        root.state[ESCALATIONS] = standing
    else:
        root.state.discard(ESCALATIONS)
    items = inbox.open_items(run_id=root.run.id, kind=ItemKind.ESCALATION)
    inbox.withdraw([item for item in items if item.id not in standing.values()])


def _standing_escalations(root: Task) -> dict[str, int]:
    """The items, by the task's name, of the failures that are still as they were when they were escalated."""

    def stands(task: Task | None, item: InboxItem) -> bool:
        return task is not None and _has_failed(task) and task.row.attempts == item.details["attempts"]

    asked, inbox = root.state.get(ESCALATIONS) or {}, root.run.store.inbox
    return {name: item_id for name, item_id in asked.items() if stands(root.children.get(name), inbox.get(item_id))}


def _failed_children(task: Task) -> list[Task]:
    """Those that fail it. The workflow of a check is not among them, since that is only the check's verdict."""
    return [child for child in task.children.values() if _has_failed(child) and child.row.origin is not Origin.CHECK]


def _has_failed(task: Task) -> bool:
    return task.status.failed and not task.row.tolerated


def _causes(task: Task) -> list[Task]:
    """The innermost failed tasks that a failed task comes down to."""
    failed = _failed_children(task) if task.spec.action.container else []
    return [cause for child in failed for cause in _causes(child)] or [task]


def _review_said_no(task: Task) -> bool:
    return any(check.details == {"rejected": True} for check in task.result.verdict()[1])


def _was_refused(task: Task) -> bool:
    """Whether it failed because a person said no: to it, to its work, or to running it again."""
    if _review_said_no(task):
        return True
    asked = (task.state.get(ASKED.of(key)) for key in (QUESTION, INTERRUPTION))
    items = [task.run.store.inbox.get(item_id) for item_id in asked if item_id]
    return any(item.kind != ItemKind.QUESTION and item.answer in (REJECT, FAIL) for item in items)


def _failed_by_rejection(task: Task) -> bool:
    """Whether an approval in it was not given. To ignore that failure would let the unapproved work go ahead."""
    if task.spec.action.asks_person:
        return task.spec.action.is_approval
    if _review_said_no(task):
        return True
    return any(_failed_by_rejection(child) for child in task.children.values() if _has_failed(child))
