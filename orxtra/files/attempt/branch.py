"""`branch`: work that begins from a branch of its own and lands as a commit on it, exactly once across a crash."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from orxtra.core.errors import TaskError, WorkKept
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.extensions import LANDED
from orxtra.engine.state import Lifetime, StateKey, TaskState
from orxtra.files import versions
from orxtra.files.attempt import commit
from orxtra.files.attempt.merge_queue import Target, Work
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.file_status import listed
from orxtra.files.git.branches import CheckedOut, LocalBranch
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.committing import Commit, Committer
from orxtra.files.git.repository import Repository

NAME = StateKey("branch.name", str, Lifetime.TASK)
FROM = StateKey("branch.from", str, Lifetime.TASK)  # the commit that a new branch begins at; empty for none
FIRST_HEAD = StateKey("branch.first_head", str, Lifetime.TASK)  # the run's own: the default for that


def note_first_head(run_state: TaskState, workspace: Path) -> None:
    if FIRST_HEAD not in run_state:
        with suppress(TaskError):  # the first task with a branch will say what is wrong
            run_state[FIRST_HEAD] = Repository.at(workspace).head() or ""


def branch_name(task: AttemptContext) -> str:
    assert task.spec.branch
    name = task.values.render(task.spec.branch.name)
    if task.run.secrets.mask(name) != name:
        raise TaskError("the name of its branch holds a secret", final=True)
    return name


def branch_target(task: AttemptContext) -> "BranchTarget":
    """Tasks that share a branch share its merge queue."""
    name, targets = branch_name(task), task.run.shared(_targets)
    return targets.get(name) or targets.setdefault(name, BranchTarget(task.run, name))


def _targets(run: RunContext) -> dict[str, "BranchTarget"]:
    return {}


class BranchTarget(Target):
    is_folder = False

    def __init__(self, run: RunContext, name: str) -> None:
        super().__init__(run, run.shared(RunFiles).isolated.checkout)
        assert self.checkout.filters
        self._filters, self._repository = self.checkout.filters, self.checkout.filters.repository
        self._branch = LocalBranch(self._repository, name)
        self._start: str | None = None  # the `FROM` of the first task to begin
        self._workspace = self.trees.empty
        self._commits: dict[AttemptContext, Commit] = {}  # those of the batch that is about to land

    async def begin(self, task: AttemptContext) -> None:
        branch, state = self._branch, task.state
        await in_thread(branch.require_possible)
        state[NAME] = branch.name
        planned = None if LANDED in state else state.get(commit.PLANNED)
        if planned is not None and await in_thread(branch.has_had, planned.id):  # its process was killed as it landed
            self._record(task, planned)
        if FROM not in state:
            state[FROM] = await self._start_for(task)
        if self._start is None:
            self._start = state[FROM]
        if LANDED not in state and (folder := await in_thread(branch.checked_out_in)):
            task.warn(f"its work will not land while the branch {branch.name} is checked out in {folder}")
        self._workspace = await in_thread(self.checkout.snapshot)  # which finds the environments, too

    async def tip(self) -> Snapshot:
        def look() -> Snapshot:
            at = self._branch.tip() or self._start or None
            if not self.trees.has(at):
                raise TaskError(f"the branch {self._branch.name} is to begin at {at}, which is not here", final=True)
            return Snapshot(self._filters.as_checked_out(at, self._workspace), commit=at)

        return await in_thread(look)

    async def admit(self, task: AttemptContext) -> None:
        if folder := await in_thread(self._branch.checked_out_in):
            raise CheckedOut(self._branch.name, folder)

    async def prepare(self, batch: Sequence[Work], tip: Snapshot) -> None:
        """Each task gets a commit of its own, on top of the one before it."""
        trees, committer = self.trees, Committer(self._repository, self.trees, self._filters)
        self._commits, parent, before = {}, tip.commit, tip.tree
        for work in batch:
            after, task = await in_thread(trees.merge, work.base, before, work.files.tree), work.task
            if tree := await in_thread(committer.tree_with, parent, before, after):
                await in_thread(commit.require_no_secret, self.run.secrets, trees, before, after)
                try:
                    async with task.waits.time_limit(task.spec.timeout):  # signing may wait for a person
                        made = self._commits[task] = await committer.make(tree, parent, commit.message_of(task))
                except TaskError as error:
                    raise WorkKept(f"its change could not be committed: {error}") from error
                await in_thread(work.copy.pin, made.id)
                parent = made.id
            before = after

    async def advance(self, batch: Sequence[Work], tip: Snapshot, merged: str) -> None:
        commits, branch = self._commits, self._branch
        if commits:
            with self.run.transaction(durable=True):
                for task, made in commits.items():
                    task.state[commit.PLANNED] = made
            old, new = await in_thread(branch.tip), list(commits.values())[-1].id
            if (old or self._start or None) != tip.commit or not await in_thread(branch.move, old, new):
                raise versions.InTheWay([f"the branch {branch.name}"])
        with self.run.transaction():
            for work in batch:
                self._record(work.task, commits.get(work.task))
                if work.ignored:
                    work.task.warn(f"these files are ignored, so they are not on its branch: {listed(work.ignored)}")

    def _record(self, task: AttemptContext, made: Commit | None) -> None:
        with task.state.transaction():
            task.state[LANDED] = True
            if made:
                commit.record(task, made.id, branch=self._branch.name)

    async def _start_for(self, task: AttemptContext) -> str:
        assert task.spec.branch
        if not (written := task.spec.branch.start):
            note_first_head(self.run.root.state, self.run.workspace)
            return self.run.root.state.get(FIRST_HEAD, "")
        start = task.values.render(written)
        if found := await in_thread(self._repository.commit_at, start):
            return found
        # An earlier task that changed nothing has made no branch. It would have been where that task began.
        names, starts = (self.run.tables.values_of(key.name) for key in (NAME, FROM))
        for task_id in names.keys() & starts.keys():
            if names[task_id] == start:
                return str(starts[task_id])
        if await in_thread(self._branch.tip):
            return ""
        raise TaskError(f"`from` is {start!r}, and git knows no such branch or commit", final=True)
