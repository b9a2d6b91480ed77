"""The files of a task with `isolate`: what each of its steps may leave in its copy, and how its work lands."""

import hashlib
import shutil
import time
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from orxtra.core.files import Actor
from orxtra.core.states import Phase
from orxtra.engine.checks import pass_rechecks, rechecks_of
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import LANDED, CheckKind, Loan
from orxtra.files import globs
from orxtra.files.attempt import limits
from orxtra.files.attempt.branch import branch_target
from orxtra.files.attempt.commit import TaskCommit
from orxtra.files.attempt.confining import confine_agents
from orxtra.files.attempt.merge_queue import Target, Work
from orxtra.files.attempt.needs import Needs
from orxtra.files.attempt.run_files import in_thread, keeping_work, or_warn
from orxtra.files.attempt.targets import CheckoutTarget, CopyTarget
from orxtra.files.attempt.task_copy import COPY, CopyFiles
from orxtra.files.attempt.task_files import files_of
from orxtra.files.attempt.unfinished import restarts_whole
from orxtra.files.file_status import listed
from orxtra.files.git.checkout import Snapshot
from orxtra.files.git.private_copy import CopyLost
from orxtra.files.git.trees import Entry, MergeConflict
from orxtra.files.policy import Finding, Objection, Policy, Ruling, judge
from orxtra.spec.task_spec import Check


def isolated_around(task: AttemptContext) -> "IsolatedFiles | None":
    """The files of the nearest isolated task above this one."""
    found = next((files_of(each) for each in task.lineage()[1:] if each.spec.isolate), None)
    assert found is None or isinstance(found, IsolatedFiles)
    return found


class IsolatedFiles(CopyFiles):
    def __init__(self, task: AttemptContext, needs: Needs, target: Target | None = None) -> None:
        group = isolated_around(task)
        outermost = branch_target(task) if task.spec.branch else task.run.shared(CheckoutTarget)
        super().__init__(task, needs, target or (group.as_target if group else outermost))
        self.as_target: Target = CopyTarget(task.run, self.copy, self.unfinished)  # for isolated tasks inside it
        commits_in_place = task.spec.commit and not task.spec.branch
        self._commit = TaskCommit(task, task.run.shared(CheckoutTarget)) if commits_in_place else None
        self._step_began = ""  # the tree before a setup or a fix

    # Its steps.

    async def open(self) -> None:
        task, record = self.task, self.task.state.get(COPY)
        if task.row.phase is Phase.WORK and self.landed:  # it completed once, and has been opened again
            self.forget()
            task.state.discard(LANDED)
            record = None
        self.note_generated()
        await self.target.begin(task)
        if self._commit and self.landed and record and record.work:
            self._commit.take_up(record.base, record.work.tree)
        elif record and record.behind and not (self.is_filled or self.landed):
            await self.target.admit(task)  # its work is about to be merged with the target
        await self.open_copy()
        if task.row.phase is Phase.WORK and record:
            await self.take_back()
            self.update(work=None, stored=None, unchecked=False)
        self.packages = await in_thread(self.copy.own_packages) if record else ""
        await confine_agents(task, self.copy)

    @property
    def _is_judged(self) -> bool:
        return bool(self.record.work) and super()._is_judged

    async def _begin(self) -> None:
        own_work = self.trees.paths(self.base, await self.tree()) if self._needs.guarded else ()
        await self._begin_guard(self.base, set(map(self.copy.from_workspace, own_work)))

    async def _before(self, by: Actor) -> None:
        if by is Actor.SETUP:
            await self.take_back()
        if by in (Actor.SETUP, Actor.FIX):
            self._step_began = self.untouched.tree if self.untouched else await in_thread(self.copy.snapshot)
        elif by is Actor.WORK and restarts_whole(self.task):
            await self.unfinished.begin(self.task, restarts=True, now=self.untouched)
        elif by is Actor.CHECK and self.task.row.phase is Phase.CHECK:
            self.target.queue.expected.setdefault(self.task, time.monotonic())
        self.untouched = None

    async def _judge(self, by: Actor, *, may_fail: bool = True) -> None:
        with keeping_work(), self.forgetting_on(CopyLost, MergeConflict):
            if by is Actor.WORK and not self.record.work:
                self.note_generated()
                await in_thread(self.copy.undo_head_moves)
                await in_thread(self.copy.link)
            elif not self.copy.top.is_dir():
                raise CopyLost
            await super()._judge(by, may_fail=may_fail)
            if by is not Actor.CHECK:
                self.packages = await in_thread(self.copy.own_packages)

    async def _enforce_guard(self, by: Actor, *, may_fail: bool) -> list[str]:
        """The merged files of a batch are not its own, and each task has passed its guard already.

        Nor is a reviewer guarded against.
        """
        return [] if self._batch or self.record.lent else await super()._enforce_guard(by, may_fail=may_fail)

    async def _take_changes(self, by: Actor, *, may_fail: bool) -> None:
        copy, trees, began = self.copy, self.trees, self._step_began
        if by is Actor.CHECK:  # a file that it adds stays for the next check, and is no part of the work
            changed = await in_thread(copy.changed_from, self.work.tree, self._after_run)
            await self._enforce_on(changed, self.work.tree, by, may_fail)
        elif by is Actor.SETUP:
            changed = trees.paths(began, await in_thread(copy.snapshot))
            if left_out := (await self._enforce_on(changed, began, by, may_fail))[Ruling.LEAVE_OUT]:
                await in_thread(copy.leave_out, left_out)
                self.update(left_out=tuple(sorted(copy.left_out)))
        elif by is Actor.FIX:  # it is part of the work, except in the files that a check has made
            work, now = self.work, await in_thread(copy.snapshot)
            changed = trees.paths(began, now) - trees.paths(work.tree, began)
            kept = (await self._enforce_on(changed, began, by, may_fail))[Ruling.KEEP]
            await self._accept(work, await in_thread(trees.mix, work.tree, now, kept))
        else:
            work = self.record.work or await in_thread(copy.full_snapshot)
            changed = trees.paths(self.base, work.tree)
            kept = (await self._enforce_on(changed, self.base, by, may_fail))[Ruling.KEEP]
            await self._accept(work, await in_thread(trees.mix, work.tree, self.base, changed - kept))

    async def _accept(self, work: Snapshot, tree: str) -> None:
        """From now on this is the work."""
        await in_thread(self.copy.pin, tree)
        with self.task.state.transaction():
            self.update(work=replace(work, tree=tree))
            self.unfinished.forget()
        await self.store()

    async def _enforce_on(self, paths: set[str], before: str, by: Actor, may_fail: bool) -> dict[Ruling, set[str]]:
        """Judge changed files by `write_paths`, and put back as in `before`. Returns the paths that got each ruling."""
        copy, allowed = self.copy, self._allowed(paths).union(self.record.reviewers)
        existed = self.trees.files_at(before, paths)
        named = {copy.from_workspace(path): path for path in sorted(paths)}
        findings, rulings = [], {ruling: set[str]() for ruling in Ruling}
        for name, path in named.items():
            objection = None if path in allowed else Objection.OUTSIDE_WRITE_PATHS
            findings.append(Finding(name, objection, added=path not in existed))
            rulings[judge(findings[-1], by, self.place)].add(path)

        def put_back(names: Collection[str]) -> None:
            for name in names if by is not Actor.CHECK else ():
                self._displaced.save(copy.top, named[name])
            copy.put_back(before, [named[name] for name in names])

        await self._enforce(findings, by, may_fail, lambda names: in_thread(put_back, names))
        return rulings

    def _allowed(self, paths: Collection[str]) -> set[str]:
        policy = Policy(write_paths=limits.write_paths(self.task))
        return {path for path in paths if policy.allows(self.copy.from_workspace(path))}

    # Lending it to a reviewer.

    async def lend(self) -> Loan | None:
        if self.task.row.phase is not Phase.CHECK:  # in the merge queue it holds other work too
            return None
        self.target.queue.expected.pop(self.task, None)  # a person may take hours
        trees, ignored = self.trees, await self.ignored_to_land()
        if not self.record.lent:
            self.update(lent=await in_thread(self.copy.full_snapshot))
        patch = await in_thread(lambda: trees.diff(trees.empty, trees.with_entries(trees.empty, ignored)))
        return Loan(str(self.copy.folder), sorted(ignored), patch)

    async def change_id(self) -> str:
        changed = self.trees.entries(self.base, self.work.tree)
        return hashlib.sha256(ascii([changed, self.work.ignored]).encode()).hexdigest()

    async def take_back(self) -> list[str]:
        """Of ignored files, only an edit to one of the work's counts. The rest is what trying the work left behind."""
        if not (lent := self.record.lent):
            return []
        with keeping_work(), self.forgetting_on(CopyLost, MergeConflict):
            work, edited = await in_thread(self._with_edits_since, lent)
            if edited:
                await in_thread(self.copy.pin, work.tree, work.ignored)
                with self.task.state.transaction():
                    self.update(work=work, unchecked=True, reviewers=(*self.record.reviewers, *edited), lent=None)
                    self.task.state.discard(limits.ORIGINALS)  # what is protected is now as the reviewer left it
                    self.task.emit("task.edited", files=listed(edited))
                await self.store()
            else:
                self.update(lent=None)
            await self.fill_with(work)
            await self._begin()
        return edited

    def _with_edits_since(self, lent: Snapshot) -> tuple[Snapshot, list[str]]:
        self.copy.undo_head_moves()
        trees, work, now = self.trees, self.work, self.copy.full_snapshot()
        edited = trees.paths(lent.tree, now.tree)
        work = replace(work, tree=trees.mix(work.tree, now.tree, edited))
        if work.ignored and lent.ignored and not self.copy.too_large:  # or else a file may only seem to be gone
            own = trees.paths(lent.ignored, now.ignored or trees.empty) & trees.files(work.ignored).keys()
            work = replace(work, ignored=trees.mix(work.ignored, now.ignored or trees.empty, own))
            edited |= own
        return work, sorted(edited)

    # Landing.

    async def land(self) -> None:
        task = self.task
        if not self.landed:
            await self.take_back()  # a reload may have removed the review
            with keeping_work(), self.forgetting_on(CopyLost, MergeConflict):
                if self.record.reviewers:  # by itself, since the checks cannot tell whose change a merge holds
                    await pass_rechecks(task, rechecks_of(task), self, alone=True, edited=True)
                    self.update(unchecked=False)
                if self._commit:
                    await self._commit.require_possible(self.record.base, self.work.tree)
                try:
                    await self.target.queue.land(await self._to_land())
                finally:
                    await self._leave_batch()
            with or_warn(task, "a new repository could not be saved"):
                await self._save_new_repositories()
        if self._commit:
            await self._commit.make(self.record.base, self.work.tree)

    async def ignored_to_land(self) -> dict[str, Entry]:
        """The ignored files of the work, less those outside `write_paths`."""
        files = self.trees.files(self.work.ignored) if self.work.ignored else {}
        return {path: files[path] for path in self._allowed(files)}

    async def _to_land(self) -> Work:
        task, copy, record, ignored = self.task, self.copy, self.record, await self.ignored_to_land()
        if copy.too_large:
            task.warn(
                f"these ignored paths hold too much to land, unless `generates` names them: {listed(copy.too_large)}"
            )
        if self.work.ignored and (outside := self.trees.files(self.work.ignored).keys() - ignored):
            task.warn(f"ignored files outside write_paths do not land: {listed(outside)}")
        return Work(
            task=task,
            copy=copy,
            base=record.base,
            files=self.work,
            ignored=ignored,
            generated=frozenset(path for path in ignored if globs.matches(copy.from_workspace(path), copy.generated)),
            checks={self._identity(check): check for check in rechecks_of(task)},
            always_recheck=not task.spec.isolate or task.spec.isolate.recheck == "always",
            unchecked=record.unchecked,
            check_alone=self._check_alone,
            check_in_batch=self._check_in_batch,
        )

    def _identity(self, check: CheckKind) -> Hashable:
        """Equal for the checks of two tasks if running one on the merged tree answers for both."""
        task = self.task
        if task.spec.setup:
            return task, id(check)
        each = task.processes.environment()
        surroundings = sorted(each.env.items()), each.secret_filter, each.sandbox, each.runs_on, limits.hidden(task)
        return check.identity(task), repr(surroundings), self.copy.links, self.packages

    async def _check_alone(self, base: Snapshot, merged: str) -> Snapshot:
        """Move the copy onto the newer base, and check it as its own work. Returns that, with any fix."""
        self._batch = None
        await self.rebase(base, merged, self.work)
        await self._begin()
        await pass_rechecks(self.task, rechecks_of(self.task), self, alone=True)
        self.update(unchecked=False)
        await self.store()
        return self.work

    async def _check_in_batch(self, base: Snapshot, merged: Snapshot, checks: Sequence[Check]) -> None:
        """Check out the batch's merged tree and run the checks on it. Nothing of that is stored."""
        self._batch = merged
        await in_thread(self.copy.pin, merged.tree, merged.ignored)
        await self._hold(base.tree, merged)
        await pass_rechecks(self.task, checks, self, alone=False)

    async def _leave_batch(self) -> None:
        """Put its own work back in the copy, unless that has landed and no `teardown` will look there."""
        if self._batch and (self.task.spec.teardown or not self.landed):
            self._batch = None
            await self._hold(self.record.base, self.work)
        self._batch = None

    async def _hold(self, base: str, files: Snapshot) -> None:
        copy = self.copy
        await (in_thread(copy.restore, files) if base == copy.base else in_thread(copy.rebase, base, files))

    async def _save_new_repositories(self) -> None:
        """The files of a project that was made with `git init` land as plain files. Its history is kept aside."""
        for path in sorted(self.copy.repositories):
            if (source := self.copy.top / path / ".git").is_dir():
                kept = self._displaced.home / path / ".git"
                await in_thread(shutil.copytree, source, kept, symlinks=True, dirs_exist_ok=True)
                where = kept.relative_to(self.task.run.workspace)
                self.task.warn(f"{listed([path])} landed without its .git, which is in {where}")

    # Leaving the copy.

    async def fail(self) -> None:
        """The next attempt goes on from the work, without what the checks left."""
        self._cache.fail()
        self.target.queue.expected.pop(self.task, None)
        if self.is_filled and COPY in self.task.state and not self.landed:
            with or_warn(self.task, "its changes could not be stored"), self.forgetting_on(CopyLost):
                if work := self.record.work:
                    await self.fill_with(work)
                await self._judge(Actor.WORK, may_fail=False)
        self._by = self.untouched = None

    async def close(self) -> None:
        task = self.task
        self.target.queue.expected.pop(task, None)
        with or_warn(task, "its copy could not be put away"), self.forgetting_on(CopyLost):
            if self.landed:
                await self._log.mark_landed(self.trees, self.target.tip if self.target.is_folder else None)
            elif COPY not in task.state:
                await self.release()
            elif self.is_filled:  # or else it was never taken up, and is as it was
                if not task.run.pausing:
                    await self.take_back()
                if self._by:
                    await self._put_back_protected()
                await self.put_away()
        await super().close()

    async def discard(self) -> None:
        self.forget()
        with or_warn(self.task, "its copy could not be removed"):
            await self.release()
        await super().discard()
