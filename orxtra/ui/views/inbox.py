"""Inbox items, and the commands that answer them."""

from collections.abc import Iterable, Iterator, Sequence

from orxtra.core.data import Json, as_text, plain
from orxtra.core.events import run_principal
from orxtra.core.evidence import evidence_in
from orxtra.core.inbox import APPROVE, DROP, FAIL, REJECT, InboxItem, kind_of
from orxtra.service.operations.item_context import ItemContext
from orxtra.ui.views import diffs
from orxtra.ui.views.failures import LAST_LINES
from orxtra.ui.views.states import verdict
from orxtra.ui.views.text import Line, brief, ending_of, full_text, local_time, quoted, replayed, table, task_label

SINCE_THEN = "Changed since then"
IGNORED_LAND = "These files land too, though git ignores them"
VERBS = {APPROVE: "Approved", REJECT: "Rejected", FAIL: "Rejected", DROP: "Dropped"}


def listing(items: Sequence[InboxItem]) -> Iterator[Line]:
    rows = ([str(item.id), item.kind, item.run_id, _task(item), brief(item.question, 70)] for item in items)
    return table(["id", "kind", "run", "task", "question"], rows, right=["id"])


def _task(item: InboxItem) -> str:
    return task_label(item.task or "", item.details.get("item_name") or item.details.get("item"))


def named_task(item: InboxItem) -> str:
    """For the heading of an item in full, whose details give an item that has no name."""
    return task_label(item.task or "", item.details.get("item_name"))


def in_full(item: InboxItem, context: ItemContext, *, whole_patch: bool = True) -> Iterator[Line]:
    """Show the item unshortened, since a person approves exactly what is shown."""
    yield [(f"? {named_task(item) or 'the run'}", "bold yellow"), (f"  inbox item {item.id}, {item.kind}", "dim")]
    yield from quoted(item.question)
    for name, value in kind_of(item).shown_details(item).items():
        if value not in (None, "", [], {}):
            yield [(f"  {name}", "bold")]
            yield from quoted(full_text(value) if isinstance(value, dict | list) else as_text(value), verbatim=True)
    if is_review(item):
        yield from _review(item, context)
    for each in _tries(item):
        yield from [[], [(f"  {each['name']}", "bold cyan")]]
        yield from ([f"    {line}"] for line in each["evidence"])
        yield from quoted(each["output"], "    ")
        if whole_patch or not _is_long(each["diff"]):
            yield from diffs.patch_lines(each["diff"], "    ")
    yield from _history(context, whole_patch)
    if context.preview is not None:
        yield [("  against the file as it is", "bold")]
        yield from diffs.patch_lines(context.preview, "  ")
    if context.changes and context.same_as and not whole_patch:
        yield [f"  The changes are those shown with inbox item {context.same_as}."]
    elif context.changes:
        yield from diffs.with_item(context.changes, diffs.heading(context.changes), whole=whole_patch)
    yield [(f"  run {item.run_id}, asked {local_time(item.opened)}", "dim")]
    if item.resolved:
        yield [f"  {outcome(item)}, {local_time(item.resolved)}"]
        yield from quoted(item.note or "")
    elif item.deadline:
        wording = "it could be answered until" if item.overdue else "answer by"
        yield [(f"  {wording} {local_time(item.deadline)}", "yellow")]


def outcome(item: InboxItem) -> str:
    """Say how a resolved item was resolved, and by whom."""
    if item.answer is None:
        withdrawn = item.resolved_by == run_principal(item.run_id)
        return "Withdrawn by its run" if withdrawn else f"Dismissed by {item.answerer}"
    if is_review(item) and item.answer == REJECT and (item.note or "").strip():
        return f"Sent back for a revision by {item.answerer}"
    verb = VERBS.get(item.answer) if kind_of(item).fixed_options else None
    return f"{verb or f'Answered {item.answer!r}'} by {item.answerer}"


def is_review(item: InboxItem) -> bool:
    return kind_of(item).layout(item) == "review"


def is_shown_whole(item: InboxItem, context: ItemContext) -> bool:
    """Whether `in_full` shows every patch even without `whole_patch`."""
    long_tries = any(_is_long(each["diff"]) for each in _tries(item))
    return not long_tries and (not context.changes or diffs.is_short(context.changes.stats))


def _tries(item: InboxItem) -> Sequence[Json]:
    tries: Sequence[Json] = item.details["tries"] if kind_of(item).layout(item) == "tries" else ()
    return tries


def _is_long(patch: str) -> bool:
    return patch.count("\n") > diffs.BRIEF_LINES


def _history(context: ItemContext, whole_patch: bool) -> Iterator[Line]:
    """Show what led to the item."""
    for path, checks in context.failing:
        yield [(f"  {path} wants it for another attempt, after:", "bold")]
        yield from _checks(map(plain, checks))
    if revision := context.revision:
        yield [(f"  {revision.request.answerer} asked for this revision", "bold")]
        yield from quoted(revision.request.note or "")
        if revision.changes and revision.changes.files:
            yield from diffs.with_item(revision.changes, SINCE_THEN, whole=whole_patch)
        elif revision.changes:
            yield [("  No file has changed since.", "yellow")]


def _checks(checks: Iterable[Json]) -> Iterator[Line]:
    for check in checks:
        yield ["  ", verdict(check["passed"]), f" check {check['name']}"]
        yield from quoted(ending_of(replayed(check["message"]), LAST_LINES))


def _review(item: InboxItem, context: ItemContext) -> Iterator[Line]:
    if evidence := evidence_in(check["details"] for check in item.details["checks"]):
        yield from ([f"  {line}"] for line in evidence.lines())
    yield from _checks(item.details["checks"])
    if item.folder:
        yield [("  its copy", "bold")]
        yield from quoted(item.folder, verbatim=True)
    if ignored := item.details.get("ignored_files"):
        yield [(f"  {IGNORED_LAND}", "bold yellow")]
        yield from quoted("\n".join(ignored), verbatim=True)
        yield from diffs.patch_lines(item.details["ignored_diff"], "  ")
    if not item.details["diff"]:
        yield ["  It changed no other file." if ignored else "  It changed no file."]
    elif not context.changes:  # it has been answered, and the task may have changed more since
        yield from diffs.patch_lines(item.details["diff"], "  ")
