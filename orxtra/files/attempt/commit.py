"""`commit`: commits a task's own change to the user's branch once it has landed, exactly once across a crash."""

import asyncio
import textwrap
from contextlib import suppress
from dataclasses import dataclass

from orxtra.core.data import as_text
from orxtra.core.errors import TaskError, WorkKept
from orxtra.core.limits import MAX_STORED_EDITS_BYTES
from orxtra.core.secrets import Secrets
from orxtra.core.states import Origin
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.attempt.targets import CheckoutTarget
from orxtra.files.file_status import listed
from orxtra.files.git.branches import Head
from orxtra.files.git.committing import Busy, Commit, NotCommittable
from orxtra.files.git.trees import Trees

LONGEST_LINE, LONGEST_REQUEST = 72, 500
PAUSES = (0, 0.1, 0.4, 1.5, 3.0)  # between tries: an editor's git may hold the index for a moment


@dataclass(frozen=True)
class Landed:
    before: str
    after: str


PLANNED = StateKey("commit.planned", Commit, Lifetime.ATTEMPT)  # from before the branch moves
LEFT_TO_COMMIT = StateKey("commit.left", Landed, Lifetime.ATTEMPT)  # by an earlier process, whose copy may be gone
COMMITTED = StateKey("commit.id", str, Lifetime.TASK)
FIRST_MESSAGE = StateKey("commit.first_message", str, Lifetime.TASK)


class TaskCommit:
    def __init__(self, task: AttemptContext, target: CheckoutTarget) -> None:
        self._task, self._target, self._trees, self._committer = task, target, target.trees, target.committer

    def take_up(self, before: str, after: str) -> None:
        """The change has landed in an earlier process."""
        if LEFT_TO_COMMIT not in self._task.state:
            self._task.state[LEFT_TO_COMMIT] = Landed(before, after)

    async def require_possible(self, before: str, after: str) -> None:
        """Before the landing, so that work which cannot be committed does not land either."""
        task = self._task
        message_of(task)  # a placeholder may have no value
        if before != after:
            await in_thread(require_no_secret, task.run.secrets, self._trees, before, after)
            async with self._target.committing:
                head = await self._target.admit(task)
                await in_thread(self._committer.require_no_conflicts)
                await in_thread(self._committer.tree_with, head.commit, before, after)

    async def make(self, before: str, after: str) -> None:
        """The work has landed. So whatever goes wrong here, it must not be done again."""
        task = self._task
        change = task.state.get(LEFT_TO_COMMIT, Landed(before, after))
        if change.before == change.after:
            return
        try:
            async with self._target.committing, task.waits.time_limit(task.spec.timeout):
                for pause in PAUSES:
                    with suppress(Busy):
                        await self._try(change)
                        break
                    await asyncio.sleep(pause)
                else:
                    await self._try(change)
            await self._target.store_after_commits()
        except TaskError as error:
            raise WorkKept(f"its change has landed, but is not committed: {error}") from error

    async def _try(self, change: Landed) -> None:
        task, committer = self._task, self._committer
        commit = task.state.get(PLANNED)
        if commit is None or not await in_thread(committer.finish, commit):
            head = await self._target.admit(task)
            if LEFT_TO_COMMIT in task.state:
                await self._require_in_files(change, head)
            if not (commit and commit.parent == head.commit and await in_thread(self._trees.has, commit.id)):
                if not (commit := await self._plan(change, head)):
                    return
                await self._target.admit(task)  # signing may have taken long
            await in_thread(committer.publish, commit)
        record(task, commit.id)

    async def _plan(self, change: Landed, head: Head) -> Commit | None:
        if not (tree := await self._tree_with(change, head)):
            return None
        commit = await self._committer.make(tree, head.commit, message_of(self._task))
        with self._task.state.transaction(durable=True):
            self._task.state[PLANNED] = commit
        return commit

    async def _tree_with(self, change: Landed, head: Head) -> str | None:
        """None if the branch has the change already, as after the user's `git commit -a`."""
        try:
            return await in_thread(self._committer.tree_with, head.commit, change.before, change.after)
        except NotCommittable:
            since = self._target.start_of(self._task).head.commit
            if await in_thread(self._committer.was_committed, since, change.before, change.after):
                return None
            raise

    async def _require_in_files(self, change: Landed, head: Head) -> None:
        """If the user has stashed or discarded it since, their files would differ from the commit by its reversal."""
        if not (tree := await self._tree_with(change, head)):
            return
        trees, files = self._trees, (await self._target.tip()).tree

        def is_gone() -> bool:
            changed = trees.entries(trees.of_commit(head.commit), tree)
            return all(
                trees.at(files, path) in (old, trees.at(change.before, path)) for path, (old, _) in changed.items()
            )

        if await in_thread(is_gone):
            raise WorkKept(
                "your files no longer have it. Put it back and resume, "
                f"or do the work again with `resume --from {self._task.row.path}`"
            )


def require_no_secret(secrets: Secrets, trees: Trees, before: str, after: str) -> None:
    """The change may add no known secret. One that the file held already is the user's affair. It blocks."""
    with trees.changes(before, after) as changes:
        for change in changes:
            if change.new and len(change.new.source) <= MAX_STORED_EDITS_BYTES and secrets.found_in(change.new.content):
                old_lines = set(change.old.content.splitlines()) if change.old else set()
                added = b"".join(
                    line for line in change.new.content.splitlines(True) if line.rstrip(b"\r\n") not in old_lines
                )
                if name := secrets.found_in(added):
                    raise TaskError(f"{listed([change.path])} holds the secret {name}, so the change is not committed")


def record(task: AttemptContext, commit: str, **data: str) -> None:
    if task.state.get(COMMITTED) != commit:
        with task.state.transaction():
            task.state[COMMITTED] = commit
            task.emit("task.committed", commit=commit, **data)


def message_of(task: AttemptContext) -> str:
    """A revision that would repeat the task's first message says what was asked for."""
    message, request = task.run.secrets.mask(_written_message(task)).strip() or task.row.path, task.result.revision
    if COMMITTED not in task.state:
        task.state[FIRST_MESSAGE] = message
    elif request and message == task.state.get(FIRST_MESSAGE, message):
        subject, _, body = message.partition("\n")
        request = textwrap.fill(textwrap.shorten(request, LONGEST_REQUEST), LONGEST_LINE)
        message = f"Revise: {subject}\n\n{request}\n\n{body.strip()}"
    return message.replace("\0", "")


def _written_message(task: AttemptContext) -> str:
    """Without `commit` it is made of what the user has written, never of what an agent has said."""
    if task.spec.commit:
        try:
            return task.values.render(task.spec.commit).replace("\0", "")
        except TaskError as error:  # the fault is the message's, so a reload can mend it and keep the work
            raise WorkKept(f"its commit message cannot be filled in: {error}") from error
    what = task.spec.description or task.row.path
    if task.row.origin is Origin.ITEM and task.parent:
        what = f"{task.spec.description or task.parent.row.path}: {task.row.item_name or as_text(task.row.source)}"
    subject = " ".join(task.run.secrets.mask(what).replace("\0", "").split())
    subject = subject if len(subject) <= LONGEST_LINE else f"{subject[: LONGEST_LINE - 1]}…"
    return f"{subject}\n\nMade by {task.row.path} of the orxtra workflow {task.run.plan.name}, in run {task.run.id}."
