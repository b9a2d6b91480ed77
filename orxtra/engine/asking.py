"""Putting a question to a person, and waiting for the answer."""

from collections.abc import Sequence

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.inbox import APPROVE, REJECT, InboxItem, ItemKind
from orxtra.core.states import Origin, Reason
from orxtra.engine.task import Task
from orxtra.engine.waiting import Topic

TIED_TO_AN_ATTEMPT = (ItemKind.APPROVAL, ItemKind.QUESTION, ItemKind.INTERRUPTED)


async def ask(
    task: Task,
    key: str,
    kind: ItemKind,
    question: str,
    options: Sequence[str] = (),
    details: dict[str, Json] | None = None,
    deadline: float | None = None,
) -> InboxItem:
    """Ask once for each `key` of an attempt, however often this is called. Past the deadline there is no `answer`."""
    inbox, secrets = task.run.store.inbox, task.run.secrets
    with task.transaction():
        asked = task.scratch.get(key)
        item = inbox.get(asked) if asked else None
        if item is None or (item.resolved and item.answer is None):
            masked = secrets.mask_data([question, options, _its_item(task) | (details or {})])
            item = inbox.open(task.run.id, task.path or None, kind, *masked, deadline=deadline)  # type: ignore[misc]
            task.scratch[key] = item.id
    await until_resolved(task, item.id, Reason.INBOX, deadline)
    with task.transaction():
        item = inbox.get(item.id)
        if not item.resolved:
            inbox.withdraw([item])
    return item


async def require_approval(task: Task, key: str, question: str, details: dict[str, Json], *, refusal: str) -> None:
    """Anything but a yes raises `TaskError`, with the `refusal` and the person's note."""
    item = await ask(task, key, ItemKind.APPROVAL, question, [APPROVE, REJECT], details)
    if item.answer != APPROVE:
        raise TaskError(refusal + (f" Their note: {item.note}" if item.note else ""))


async def until_resolved(task: Task, item_id: int, reason: Reason, deadline: float | None = None) -> None:
    inbox, answered = task.run.store.inbox, Topic("inbox.resolved", {"id": item_id})
    await task.wait(reason, lambda: inbox.get(item_id).resolved, [answered], deadline)


def _its_item(task: Task) -> dict[str, Json]:
    """A path such as `ship[3]` does not tell a person what they are deciding about."""
    return next(({"item": each.row.source} for each in task.lineage() if each.row.origin is Origin.ITEM), {})


def withdraw_questions(task: Task) -> None:
    """Nobody waits for them any more."""
    inbox = task.run.store.inbox
    items = inbox.open_items(run_id=task.run.id, task=task.path)
    inbox.withdraw([item for item in items if item.kind in TIED_TO_AN_ATTEMPT])
