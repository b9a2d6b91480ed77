"""The files of a try of `best_of`. Its work lands nowhere: it is kept, and its task takes that of one try."""

import time
from dataclasses import dataclass, replace

from orxtra.core.errors import TaskError
from orxtra.core.files import Actor
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files.attempt.change_log import ChangeLog
from orxtra.files.attempt.isolated import IsolatedFiles, isolated_around
from orxtra.files.attempt.merge_queue import Target
from orxtra.files.attempt.needs import Needs
from orxtra.files.attempt.run_files import in_thread
from orxtra.files.git.checkout import Snapshot


@dataclass(frozen=True, kw_only=True)
class Passed:
    base: str
    work: Snapshot
    is_checked: bool  # as it is, and not before a merge or a reviewer's edit
    is_stored: bool  # the state file has all of its changes
    at: float
    seconds: float  # of its last attempt, which include a run of its tests


PASSED = StateKey("try.passed", Passed, Lifetime.ATTEMPT)
START = StateKey("try.start", Snapshot, Lifetime.TASK)  # the files that it is to revise, until its copy has them


class _BaseOf(Target):
    """Every try begins from its task's base, whatever that task's copy holds at the moment."""

    def __init__(self, whole: IsolatedFiles) -> None:
        super().__init__(whole.task.run, whole.target.checkout)
        self._whole = whole

    async def tip(self) -> Snapshot:
        now = await self._whole.target.tip()  # which finds the environments, too
        return replace(now, tree=self._whole.base, commit=self._whole.record.parent)

    async def advance(self, *_: object) -> None:
        raise AssertionError("a try does not land")


class TryFiles(IsolatedFiles):
    def __init__(self, task: AttemptContext, needs: Needs) -> None:
        whole = isolated_around(task)
        assert whole
        super().__init__(task, needs, _BaseOf(whole))
        self._whole = whole

    async def _before(self, by: Actor) -> None:
        await super()._before(by)
        if by is Actor.WORK and (start := self.task.state.get(START)):
            if await in_thread(self.trees.has, start.tree, start.ignored):
                await self.fill_with(start)
            self.task.state.discard(START)

    async def land(self) -> None:
        trees, ignored, now = self.trees, await self.ignored_to_land(), time.time()
        work = replace(
            self.work, ignored=await in_thread(trees.with_entries, trees.empty, ignored) if ignored else None
        )
        await in_thread(self._whole.copy.pin, self.base, work.tree, work.ignored)
        self.task.state[PASSED] = Passed(
            base=self.base,
            work=work,
            is_checked=not self.record.unchecked,
            is_stored=self.record.stored == work.tree,
            at=now,
            seconds=now - (self.task.row.attempt_started or now),
        )


async def work_of(one_try: AttemptContext, whole: IsolatedFiles) -> Snapshot:
    """The work of a try that has passed, on its task's base. On another machine it comes from the state file."""
    passed, trees = one_try.state[PASSED], whole.trees
    base, work = passed.base, passed.work
    if not await in_thread(trees.has, base, work.tree, work.ignored):
        if not passed.is_stored:
            again = f"`resume --from {one_try.row.path}` does it again"
            raise TaskError(f"the work of {one_try.row.name} is not in this repository; {again}", final=True)
        base, tree = [await in_thread(trees.with_versions, whole.base, it) for it in ChangeLog(one_try).unlanded()]
        work = Snapshot(tree)
    work = replace(work, tree=await in_thread(trees.merge, base, whole.base, work.tree))
    await in_thread(whole.copy.pin, work.tree, work.ignored)
    return work
