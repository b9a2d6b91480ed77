"""The files of a task that is not isolated: it works in the checkout, or in the copy of a group around it."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.files import Actor
from orxtra.core.states import Phase
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.isolated import isolated_around
from orxtra.files.attempt.limits import hidden as hidden_tests
from orxtra.files.attempt.limits import write_paths
from orxtra.files.attempt.needs import Needs
from orxtra.files.attempt.run_files import in_thread, or_warn
from orxtra.files.attempt.targets import CheckoutTarget
from orxtra.files.attempt.task_files import TaskFiles
from orxtra.files.attempt.unfinished import restarts_whole
from orxtra.files.git.checkout import Checkout, Snapshot
from orxtra.files.policy import Finding, Objection, Place, Policy, Ruling, judge


@dataclass(frozen=True)
class Seen:
    """The folder at the end of the last step. All changes up to here are stored."""

    tree: str
    time: float
    last_set: int  # the id of the newest set of changes of any task, at that time


@dataclass(frozen=True)
class Watch:
    start: str  # the tree when the task began
    earlier: str = ""  # the diff of what it changed in another clone, whose snapshots are not here
    seen: Seen | None = None  # None while it is not at work: what changes then is not its doing
    strays: dict[str, str] = field(default_factory=dict)  # for each file outside `write_paths`, a tree from before


WATCH = StateKey("files.watch", Watch, Lifetime.TASK)


class SharedFiles(TaskFiles):
    """Others change the folder too. So only protected files are ever put back, and nothing lands: it is there."""

    def __init__(self, task: AttemptContext, needs: Needs) -> None:
        super().__init__(task, needs)
        self._group = isolated_around(task)
        self.place = Place.GROUP_COPY if self._group else Place.CHECKOUT
        self._beside: set[AttemptContext] = set()  # the tasks that were at work when it began
        self._attempts_begun = 0

    @property
    def checkout(self) -> Checkout:
        return self._group.copy if self._group else self._run_files.in_place.checkout

    @property
    def base(self) -> str | None:
        return watch.start if (watch := self.task.state.get(WATCH)) else None

    async def tree(self) -> str | None:
        return await (in_thread(self._group.copy.snapshot) if self._group else self._run_files.workspace_tree())

    @asynccontextmanager
    async def checked_out(self, tree: str | None = None, *, hidden: bool = False) -> AsyncIterator[Path]:
        if not (tree := tree or await self.tree()):
            raise TaskError("the workspace cannot be copied")
        copies = self._run_files.isolated if self._group else self._run_files.in_place
        copy = copies.for_trial(self.checkout, hidden_tests(self.task))
        try:
            await in_thread(copies.fill, copy, Snapshot(tree))
            yield copy.folder
        finally:
            await in_thread(copies.release, copy)

    async def land(self) -> None:
        await self._enforce_guard(Actor.WORK, may_fail=False)  # the protected files that its checks have added

    async def fail(self) -> None:
        await super().fail()
        await self._stop()

    async def close(self) -> None:
        task = self.task
        if self._by:
            await self._put_back_protected()
            if task.run.stopping or task.row.phase is not Phase.LAND:
                with or_warn(task, "its changes could not be recorded"):
                    await self._take_changes(self._by if self._needs.confined else Actor.CHILDREN, may_fail=False)
        await self._stop(is_cut_off=restarts_whole(task) and task.run.stopping)
        if (watch := task.state.get(WATCH)) and watch.strays and not task.run.pausing:  # a person may accept them
            task.result.with_next_save(lambda: task.state.__setitem__(WATCH, replace(watch, strays={})))
        await super().close()

    async def discard(self) -> None:
        if self._needs.recorded:
            self.task.state.discard(WATCH)
        await super().discard()

    async def _begin(self) -> None:
        task, run, watch = self.task, self.task.run, self.task.state.get(WATCH)
        await self._begin_guard(self._group.base if self._group else None)
        is_bounded = self._needs.recorded and bool(write_paths(task))
        self._beside, self._attempts_begun = run.running() if is_bounded else set(), run.attempts_begun
        trees = (watch.start, watch.seen.tree if watch.seen else None) if watch else ()
        is_here = await in_thread(self.trees.has, *trees) if trees else False
        if watch and is_here and watch.seen:  # its process was killed
            began = task.row.attempt_started or 0
            others = (each for each in run.root.children.descendants() if is_bounded and each.row.attempt_started)
            self._beside.update(each for each in others if (each.result.last_attempt().ended or began) >= began)
        elif self._needs.recorded and (now := await self.tree()):
            if not (watch and is_here):
                watch = Watch(now, task.result.last_attempt().diff or "", strays=watch.strays) if watch else Watch(now)
            task.state[WATCH] = replace(watch, seen=Seen(now, time.time(), self._log.last_id()))

    async def _before(self, by: Actor) -> None:
        task = self.task
        if by is Actor.SETUP and task.row.phase is Phase.WORK:  # the children may have worked before a kill
            await self._take_changes(Actor.CHILDREN, may_fail=False)
        is_at_work = not (task.spec.action.container or task.spec.action.only_waits)
        if self._group and (by is Actor.CHECK or (by is Actor.WORK and is_at_work)):
            await self._group.unfinished.end(task)
            await self._group.unfinished.begin(task, restarts=restarts_whole(task))

    async def _stop(self, *, is_cut_off: bool = False) -> None:
        if self._group and not is_cut_off:  # or the group undoes what it had done
            with or_warn(self.task, "its work could not be recorded"):
                await self._group.unfinished.end(self.task)
        if (watch := self.task.state.get(WATCH)) and watch.seen:
            self.task.state[WATCH] = replace(watch, seen=None)

    async def _take_changes(self, by: Actor, *, may_fail: bool) -> None:
        task, watch = self.task, self.task.state.get(WATCH)
        if not (watch and (seen := watch.seen) and (now := await self.tree())):
            return
        strays = self._strays(watch, seen.tree, now, by)
        await self._log.show(self.trees, watch.start, now, watch.earlier)
        async with self._log.adding(self.trees, seen.tree, now, seen.time, seen.last_set):
            task.state[WATCH] = replace(watch, seen=Seen(now, time.time(), self._log.last_id()), strays=strays)
        if now != seen.tree and not self._group and self._run_files.repository:  # it must not be lost with this process
            with or_warn(task, "the run's edits could not be stored"):
                await task.run.shared(CheckoutTarget).store_edits()
        findings = [Finding(self.checkout.from_workspace(path), Objection.OUTSIDE_WRITE_PATHS) for path in strays]
        # Whichever step made them, in whichever attempt, the work does not pass while they are there.
        await self._enforce(findings, Actor.WORK if by is Actor.CHILDREN else by, may_fail)

    def _strays(self, watch: Watch, before: str, now: str, by: Actor) -> dict[str, str]:
        """The files that the task has changed outside its bounds, in any attempt, and that are changed still."""
        strays, trees = dict(watch.strays), self.trees
        is_answerable = judge(Finding("", Objection.OUTSIDE_WRITE_PATHS), by, self.place) is Ruling.FAIL
        if is_answerable and before != now and write_paths(self.task):
            policies = [Policy(write_paths=write_paths(each)) for each in (self.task, *self._neighbours())]
            for path in trees.paths(before, now):
                if not any(each.allows(self.checkout.from_workspace(path)) for each in policies):
                    strays.setdefault(path, before)

        def is_put_back(path: str) -> bool:
            return trees.has(strays[path]) and trees.at(strays[path], path) == trees.at(now, path)

        return {path: strays[path] for path in strays if not is_put_back(path)}

    def _neighbours(self) -> Iterator[AttemptContext]:
        """The tasks that were at work in the same folder. What they may write is not held against this one."""
        task, run = self.task, self.task.run
        owner = self._group.task if self._group else run.root
        for other in {*self._beside, *run.begun_since(self._attempts_begun), *run.running()} - set(task.lineage()):
            lineage, spec = set(other.lineage()), other.spec
            is_idle = (spec.action.container or spec.action.only_waits) and not (spec.postchecks or spec.setup)
            if owner in lineage and task not in lineage and not is_idle:
                yield other
