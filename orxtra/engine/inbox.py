"""Asking a person: questions that a task waits on, and the escalations of a failed run."""

from collections.abc import Sequence

from orxtra.core.check_details import for_agents
from orxtra.core.data import Json, as_text, plain, shorten
from orxtra.core.inbox import IGNORE, RETRY, InboxItem, ItemKind
from orxtra.core.states import Origin, Reason
from orxtra.engine.resume import RerunScope
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import Task
from orxtra.engine.waiting import Topic, Waits
from orxtra.inbox import withdraw_after_run
from orxtra.spec.plan import AskPerson

MAX_SUMMARY_CHARACTERS = 4000

ASKED = StateKey("inbox.asked", int, Lifetime.ATTEMPT)  # the item's id, for each question
ESCALATIONS = StateKey("inbox.escalations", dict[str, int], Lifetime.TASK)  # the root's: an item for each failed task


async def ask(
    waits: Waits,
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
        asked = task.state.get(ASKED.of(key))
        item = inbox.get(asked) if asked else None
        if item is None or (item.resolved and item.answer is None):
            masked = secrets.mask_data([question, options, _its_item(task) | (details or {})])
            item = inbox.open(task.run.id, task.path or None, kind, *masked, deadline=deadline)  # type: ignore[misc]
            task.state[ASKED.of(key)] = item.id
    await until_resolved(waits, task, item.id, Reason.INBOX, deadline)
    with task.transaction():
        item = inbox.get(item.id)
        if not item.resolved:
            inbox.withdraw([item])
    return item


async def until_resolved(waits: Waits, task: Task, item_id: int, reason: Reason, deadline: float | None = None) -> None:
    inbox, answered = task.run.store.inbox, Topic("inbox.resolved", {"id": item_id})
    await waits.suspend(task, reason, lambda: inbox.get(item_id).resolved, [answered], deadline)


def _its_item(task: Task) -> dict[str, Json]:
    """A path such as `ship[3]` does not tell a person what they are deciding about."""
    return next(({"item": each.row.source} for each in task.lineage() if each.row.origin is Origin.ITEM), {})


def failure_report(task: Task, *, for_person: bool = False) -> dict[str, Json]:
    """What a failed task hands up. Only a person is shown hidden tests."""
    attempt = task.run.store.tasks.last_attempt(task.row.id)
    return {
        "task": task.path,
        "attempts": attempt.number,
        "error": attempt.error,
        "failed_checks": [(plain if for_person else for_agents)(each) for each in attempt.checks if not each.passed],
        "summary": shorten(as_text(attempt.output), MAX_SUMMARY_CHARACTERS),
    }


def escalate(root: Task) -> None:
    """The run has failed: withdraw its questions, and open an item for each top-level task that failed it.

    A task that has not run again since its escalation keeps that item, whether it is open, answered or dismissed.
    """
    run, asked = root.run, _standing_escalations(root)
    withdraw_after_run(run.store, run.id, keep=asked.values())
    for task in root.children.values():
        if task.status.failed and task.fails_parent and task.row.origin is not Origin.CHECK and task.name not in asked:
            details = failure_report(task, for_person=True)
            cause = (details["error"] or "no cause was given").partition("\n")[0]
            question = f"{task.path} failed: {cause}"
            options = [RETRY] if _failed_by_rejection(task) else [RETRY, IGNORE]
            item = run.store.inbox.open(run.id, task.path, ItemKind.ESCALATION, question, options, details)
            asked[task.name] = item.id
    root.state[ESCALATIONS] = asked


def apply_escalation_answers(root: Task, *, only_answered: bool) -> dict[int, RerunScope]:
    """Before a rewind: allow each failure whose item says `ignore`, and return what to do with the other tasks."""
    wanted = {}
    for name, item_id in _standing_escalations(root).items():
        task, answer = root.children[name], root.run.store.inbox.get(item_id).answer
        if answer == IGNORE and not _failed_by_rejection(task):
            task.save(tolerated=True)
        elif answer or only_answered:
            wanted[task.row.id] = RerunScope.FAILED if answer else RerunScope.NOTHING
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
        return bool(task and task.status.failed and task.fails_parent and task.row.attempts == item.details["attempts"])

    asked, inbox = root.state.get(ESCALATIONS) or {}, root.run.store.inbox
    return {name: item_id for name, item_id in asked.items() if stands(root.children.get(name), inbox.get(item_id))}


def _failed_by_rejection(task: Task) -> bool:
    """Whether an approval in it was not given. To ignore that failure would let the unapproved work go ahead."""
    if isinstance(action := task.spec.action, AskPerson):
        return action.options is None
    if any(check.details == {"rejected": True} for check in task.run.store.tasks.verdict(task.row.id)[1]):
        return True
    return any(
        _failed_by_rejection(child) for child in task.children.values() if child.status.failed and child.fails_parent
    )
