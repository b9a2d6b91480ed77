"""Keeps a task's branch in step with the remote's: takes in what others add, and pushes only orxtra's own commits."""

import re
from dataclasses import dataclass, replace
from typing import Any

from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.branch import FROM, branch_name
from orxtra.files.attempt.commit import PLANNED
from orxtra.files.attempt.isolated import IsolatedFiles
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.attempt.task_files import files_of
from orxtra.files.file_status import listed
from orxtra.files.git.branches import LocalBranch
from orxtra.files.git.command import OWN_IDENTITY, Git
from orxtra.files.git.committing import Committer
from orxtra.files.git.trees import Trees
from orxtra.service.forges.api import ForgeError, Outage
from orxtra.service.forges.connection import connection_of

_MARKER = re.compile(rb"^(<{7}|>{7}) [0-9a-f]{40}", re.MULTILINE)


@dataclass(frozen=True)
class Merge:
    """A merge that a revision starts from. It is unfinished, so its commit is replaced before a push.

    That commit has their side of each file with a conflict. With markers in it, no baseline of tests could be taken.
    """

    commit: str
    marked: str  # the tree with conflict markers
    ours: str
    theirs: str
    source: str  # in words
    conflicts: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Tracking:
    name: str
    base: str  # a ref of the remote
    published: tuple[str, ...] = ()  # commits that have been seen on the remote
    seen: str | None = None  # where the remote's branch was before this attempt landed
    left_over: str | None = None  # where a pull request that has ended left the remote's branch. It is not built on
    merge: Merge | None = None
    merges_made: tuple[str, ...] = ()


TRACKING = StateKey("forge.branch", Tracking, Lifetime.TASK)


class PushedBranch:
    def __init__(self, task: AttemptContext) -> None:
        connection, self.name = task.run.shared(connection_of), branch_name(task)
        self._task, self._remote, self._repository = task, connection.remote, connection.repository
        self.local = LocalBranch(self._repository, self.name)

    @property
    def tracking(self) -> Tracking:
        return self._task.state[TRACKING]

    @property
    def _trees(self) -> Trees:
        return self._task.run.shared(RunFiles).isolated.trees

    async def tips(self, base: str, *, fresh: bool = True) -> tuple[str, str | None]:
        """Those of the remote's base and of its branch."""
        base_tip, theirs = await self._remote.tips(base, f"refs/heads/{self.name}", fresh=fresh)
        if not base_tip:
            raise ForgeError(f"the remote has no {base} to start from")
        return base_tip, theirs

    async def _fetch(self, base: str, *, fresh: bool) -> tuple[str | None, str, str | None]:
        """The tips of the local branch, of the remote's base and of its branch. Their commits are then here."""
        tip, tips = await in_thread(self.local.tip), await self.tips(base, fresh=fresh)
        await self._remote.fetch(*{*tips} - {tip})
        return tip, *tips

    async def begin(self, base: str, ended: str | None) -> Tracking:
        """`ended` is the head of the branch's last pull request. A local branch with nothing of its own starts over."""
        task, (tip, base_tip, theirs) = self._task, await self._fetch(base, fresh=True)
        if task.spec.branch and not task.spec.branch.start:
            task.state[FROM] = base_tip
        start = await self._start() or base_tip
        if tip and not await self._git("rev-list", tip, "--not", base_tip, *filter(None, [ended]), "--"):
            await self._move(tip, start)
        return Tracking(name=self.name, base=base, left_over=ended if theirs == ended else None)

    async def catch_up(self, *, fresh: bool = True) -> None:
        """The local branch follows the remote's, unless it has more to push."""
        tracking, (tip, base_tip, theirs) = self.tracking, await self._fetch(self.tracking.base, fresh=fresh)
        theirs = None if theirs == tracking.left_over else theirs
        if (merge := tracking.merge) and tip in (None, merge.ours):
            tip = await self._move(tip, merge.commit)
        elif theirs and not (tip and await self._unpublished(tip, base_tip, theirs)):
            tip = await self._move(tip, theirs)
        self._update(theirs, seen=theirs)
        await self._require_only_ours(tip or await self._start() or base_tip, base_tip, theirs)

    async def show_conflicts(self) -> None:
        """Give the task's copy the files with conflict markers, unless it is at work on them already."""
        if (merge := self.tracking.merge) and isinstance(files := files_of(self._task), IsolatedFiles):
            changed = await in_thread(files.trees.paths, files.base, await in_thread(files.copy.snapshot))
            if changed.isdisjoint(merge.conflicts):
                await in_thread(files.copy.put_back, merge.marked, merge.conflicts)

    async def require_resolved(self) -> None:
        if (merge := self.tracking.merge) and (tree := await (files := files_of(self._task)).tree()):
            contents = {path: await in_thread(files.trees.read, tree, path) for path in merge.conflicts}
            if left := [path for path, content in contents.items() if _MARKER.search(content or b"")]:
                raise TaskError(f"conflict markers are left in {listed(left)}")

    async def push(self) -> str | Merge | None:
        """Returns the commit that is now published, or the merge that is needed first. None means no change."""
        # If the remote's branch has moved since it was listed, git refuses the push, and this is done again.
        tracking, (tip, base_tip, theirs) = self.tracking, await self._fetch(self.tracking.base, fresh=False)
        replacing, theirs = (theirs, None) if theirs == tracking.left_over else (None, theirs)
        if not tip or (not theirs and await self._is_within(tip, base_tip)):
            return None
        await self._require_only_ours(tip, base_tip, theirs)
        tip = await self._finish_merge(tip)
        if not (theirs and await self._is_within(tip, theirs)):
            if theirs and not await self._is_within(theirs, tip):
                return await self.merge(tip, theirs, "What others have pushed to the branch")
            await self._remote.push(tip, self.name, replacing=replacing)
        self._update(tip, left_over=None)
        return tip

    async def merged(self, ours: str, theirs: str) -> list[str]:
        """The merged tree, and then the paths that have conflict markers in it."""
        await self._remote.fetch(*{ours, theirs} - {await in_thread(self.local.tip)})
        merged = await self._git("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        return merged.rstrip("\0").split("\0")

    async def merge(self, ours: str, theirs: str, source: str) -> Merge:
        """It has no effect unless it is given to `revise_from`."""
        (marked, *conflicts), trees = await self.merged(ours, theirs), self._trees
        tree = await in_thread(lambda: trees.mix(marked, trees.of_commit(theirs), conflicts))
        git = Git(self._repository.top, OWN_IDENTITY)
        commit = await in_thread(git.line, "commit-tree", tree, "-p", ours, "-p", theirs, "-m", "Unfinished merge")
        return Merge(commit, marked, ours, theirs, source, tuple(conflicts))

    def revise_from(self, merge: Merge) -> None:
        self._update(merge.theirs, merge=merge)

    async def drop_merge(self) -> None:
        """Its revision has been given up."""
        if merge := self.tracking.merge:
            await in_thread(self.local.move, merge.commit, merge.ours)
            self._update(merge=None)

    async def subject_of(self, commit: str) -> str:
        return await self._git("log", "-1", "--no-show-signature", "--format=%s", commit, "--")

    async def _finish_merge(self, tip: str) -> str:
        """Make one commit of the merge and the revision that followed it."""
        if (merge := self.tracking.merge) and tip not in self.tracking.merges_made:
            committer = Committer(self._repository, self._trees)
            async with self._task.waits.time_limit(self._task.spec.timeout):  # signing may wait for a person
                message = f"Merge {merge.theirs[:10]} into {self.name}"
                made = await committer.make(f"{tip}^{{tree}}", merge.ours, message, merging=merge.theirs)
            self._update(merges_made=(*self.tracking.merges_made, made.id))
            tip = await self._move(tip, made.id)
        self._update(merge=None)
        return tip

    async def _require_only_ours(self, tip: str, base_tip: str, theirs: str | None) -> None:
        own = self._task.state.get(PLANNED)
        if (unpublished := await self._unpublished(tip, base_tip, theirs)) in ([], [own and own.id]):
            return
        tracking, run = self.tracking, self._task.run
        ours = {event.data["commit"] for event in run.events(["task.committed"], after=run.row.first_event)}
        # After a kill, one may be on the branch with no event yet.
        ours |= {planned["id"] for planned in run.tables.values_of(PLANNED.name).values()}
        ours |= {*tracking.merges_made, tracking.merge and tracking.merge.commit}
        if others := [each for each in unpublished if each not in ours]:
            raise ForgeError(
                f"pushing {self.name} would publish a local commit that this run did not make, {others[0][:10]} "
                f"({await self.subject_of(others[0])}): push that yourself, or rename or delete the branch, and resume"
            )

    async def _unpublished(self, tip: str, base_tip: str, theirs: str | None) -> list[str]:
        if tip in (known := [*filter(None, (base_tip, theirs, *self.tracking.published))]):
            return []
        return (await self._git("rev-list", "--ignore-missing", tip, "--not", "--remotes=origin", *known, "--")).split()

    async def _start(self) -> str | None:
        written = self._task.spec.branch and self._task.spec.branch.start
        return await in_thread(self._repository.commit_at, self._task.values.render(written)) if written else None

    async def _is_within(self, commit: str, other: str) -> bool:
        return await in_thread(self._repository.is_ancestor, commit, other)

    async def _move(self, old: str | None, new: str) -> str:
        if old != new and not await in_thread(self.local.move, old, new):
            raise Outage(f"the local branch {self.name} keeps moving")
        return new

    async def _git(self, *args: str) -> str:
        return await in_thread(self._repository.git.line, *args, fine=(0, 1))  # merge-tree gives 1 for conflicts

    def _update(self, published: str | None = None, /, **fields: Any) -> None:
        known = tuple(dict.fromkeys(filter(None, (*self.tracking.published, published))))
        if (changed := replace(self.tracking, published=known, **fields)) != self.tracking:
            self._task.state[TRACKING] = changed
