"""What a person is shown beside an inbox item, in order to answer it."""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from functools import cache, partial
from itertools import islice
from pathlib import Path

from orxtra.agents.tools.writing import Delete, Edit, FileOperation, Write
from orxtra.core.access import Scope
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.inbox import REJECT, InboxItem, ItemKind, kind_of
from orxtra.core.limits import MAX_FILE_BYTES
from orxtra.core.states import Reason
from orxtra.core.summary import CheckSummary
from orxtra.files.git.repository import Repository
from orxtra.files.layout import Layout
from orxtra.service.operations.changes import Changes, changes_of
from orxtra.service.operations.session import Session, operation
from orxtra.store.changes import FileChange
from orxtra.store.conversations import Conversations
from orxtra.store.store import Store
from orxtra.store.tasks import earlier_failed_checks

MAX_FAILING_TASKS = 3


@operation(Scope.RUNS_READ)
def preview_call(session: Session, item: InboxItem) -> str | None:
    """Return the masked hunks of what the call would do to a file, if that is here and as the agent last read it.

    The tools refuse to change any other existing file, and the check keeps a model from having any file shown.
    """
    store, arguments = session.existing_store, item.details.get("arguments")
    if item.resolved or not isinstance(arguments, dict) or not (change := _change(item.details.get("tool"), arguments)):
        return None
    lineage = store.tasks.lineage(item.run_id, item.task or "")
    seen = Conversations(store.db).seen_files(lineage)
    folder = _folder(store, item.run_id, lineage)
    try:
        file = (folder / arguments["path"]).resolve()
        wanted = seen.get(posixpath.relpath(file, folder.resolve()))
        if not (wanted and file.is_file() and file.stat().st_size <= MAX_FILE_BYTES):
            return None
        before = file.read_bytes()
        if hashlib.sha256(before).hexdigest() != wanted:
            return None
        after = change.apply(before) or b""
    except (OSError, ValueError, RuntimeError, TaskError):  # the call will fail for the same reason
        return None
    mask = session.secrets().mask
    return hunks(mask(before.decode(errors="replace")), mask(after.decode(errors="replace")))


def hunks(before: str, after: str) -> str:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    lines = islice(unified_diff(old, new), 2, None)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _change(tool: str | None, arguments: dict[str, Json]) -> FileOperation | None:
    match tool, arguments:
        case "write", {"path": str(), "content": str(content)}:
            return Write(content)
        case "edit", {"path": str(), "old": str(old), "new": str(new)}:
            return Edit(old, new, bool(arguments.get("replace_all")))
        case "delete", {"path": str()}:
            return Delete()
    return None


def _folder(store: Store, run_id: str, lineage: list[int]) -> Path:
    """Return where a task works: in the nearest copy around it, or else in the workspace."""
    workspace = Path(store.runs.find(run_id).workspace)
    copy = next(filter(Path.is_dir, map(Layout(workspace, run_id).copy, lineage)), None)
    repository = copy and Repository.around(workspace)
    return copy / repository.prefix if copy and repository else workspace


@dataclass(frozen=True)
class RevisedWork:
    request: InboxItem  # the review that was sent back, with its note
    changes: Changes | None  # since then; None if that review did not record its files


@dataclass(frozen=True)
class ItemContext:
    changes: Changes | None = None  # None if there are none to show
    same_as: int | None = None  # an earlier item of the list that has these same changes
    preview: str | None = None
    revision: RevisedWork | None = None
    failing: Sequence[tuple[str, Sequence[CheckSummary]]] = ()  # tasks that want more budget to try these again


@operation(Scope.RUNS_READ)
def contexts_of(session: Session, items: Iterable[InboxItem]) -> dict[int, ItemContext]:
    """Return the context of each item by its id. Use them while the session is open."""
    store, contexts, run_changes = session.existing_store, {}, cache(partial(changes_of, session))
    first_with: dict[tuple[str, str], int] = {}
    for item in items:
        extent = None if item.resolved else kind_of(item).shown_changes(item)
        changes = run_changes(item.run_id).of(item.task or "", extent) if extent else None
        revision = _revision(store, item, changes) if changes else None
        if changes and changes.files:
            first = first_with.setdefault((item.run_id, changes.version), item.id)
            contexts[item.id] = ItemContext(changes, same_as=None if first == item.id else first, revision=revision)
        else:
            preview = preview_call(session, item)
            contexts[item.id] = ItemContext(preview=preview, revision=revision, failing=_failing(store, item))
    return contexts


def _revision(store: Store, item: InboxItem, changes: Changes) -> RevisedWork | None:
    request = store.inbox.previous(item) if item.details.get("review") else None
    if not (request and request.details.get("review") and request.answer == REJECT and request.note):
        return None
    versions = request.details.get("versions")
    return RevisedWork(request, None if versions is None else changes.since([FileChange(*each) for each in versions]))


def _failing(store: Store, item: InboxItem) -> list[tuple[str, list[CheckSummary]]]:
    if item.kind != ItemKind.BUDGET or item.resolved:
        return []
    waiting = (task for task in store.tasks.current(item.run_id) if task.reason is Reason.BUDGET and task.attempts > 1)
    found = [(task.path, checks) for task in waiting if (checks := earlier_failed_checks(store.db, task.id))]
    return found[:MAX_FAILING_TASKS]
