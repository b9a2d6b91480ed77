"""The files of one task: after each step, whatever ran, it finds what has changed and does as the policy says."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.core.files import Actor
from orxtra.core.states import Phase, State
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.extensions import Files
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import runner_files
from orxtra.files.attempt.cache import RecordInCache
from orxtra.files.attempt.change_log import ChangeLog
from orxtra.files.attempt.guard import Guard
from orxtra.files.attempt.limits import write_paths
from orxtra.files.attempt.needs import Needs
from orxtra.files.attempt.run_files import RunFiles, in_thread, or_warn
from orxtra.files.file_status import listed
from orxtra.files.git.checkout import Checkout
from orxtra.files.git.trees import Trees
from orxtra.files.policy import Finding, Objection, Place, Ruling, judge
from orxtra.files.versions import Displaced

# The error of the work, or empty. It is stored before any file is put back, since the disk then no longer shows it.
# The checks need no such record: one that is cut off runs again.
VERDICT = StateKey("files.verdict", str, Lifetime.CHECKS)

PutBack = Callable[[list[str]], Awaitable[None]]

PUT_BACK = (Ruling.UNDO, Ruling.REFUSE)
FAILING = (Ruling.REFUSE, Ruling.FAIL)


def files_of(task: AttemptContext) -> "TaskFiles":
    """For a task that is under way, and is isolated or has its changes recorded, as one with a tests check has."""
    return task.run.shared(_under_way)[task]


def _under_way(run: RunContext) -> dict[AttemptContext, "TaskFiles"]:
    return {}


class TaskFiles(Files, ABC):
    place: Place
    packages = ""  # if its work has installed or removed any, a hash of those that it has

    def __init__(self, task: AttemptContext, needs: Needs) -> None:
        self.task, self._needs, self._run_files = task, needs, task.run.shared(RunFiles)
        self._log, self._cache = ChangeLog(task), RecordInCache(task)
        self._guard: Guard | None = None
        self._by: Actor | None = None  # the step that began last in this attempt
        self._check = ""  # the name of the last check
        self._after_run: str | None = None  # see `tree_after_run`
        task.run.shared(_under_way)[task] = self

    # What a check may ask.

    @property
    @abstractmethod
    def checkout(self) -> Checkout:
        """The folder that it works in."""

    @property
    def trees(self) -> Trees:
        return self.checkout.trees

    @property
    @abstractmethod
    def base(self) -> str | None:
        """The tree that its changes are relative to. None where the workspace is too large to snapshot."""

    @abstractmethod
    async def tree(self) -> str | None:
        """Its files as they are now."""

    @abstractmethod
    def checked_out(self, tree: str | None = None, *, hidden: bool = False) -> AbstractAsyncContextManager[Path]:
        """The task's folder in a private copy that holds the tree, or else the files as they are now.

        Nothing that is done there lasts. With `hidden`, the hidden tests are there too.
        """

    async def tree_after_run(self) -> str:
        """A snapshot of the folder. It also stands for the end of the step, so call it after each later run there."""
        self._after_run = await in_thread(self.checkout.snapshot)
        return self._after_run

    # What the engine calls.

    @asynccontextmanager
    async def step(self, by: Actor, check: str = "") -> AsyncIterator[None]:
        task, self._check = self.task, check or self._check
        if not self._by:
            await self._begin()
        if by is Actor.FIX:  # its check has run, and is not to be taken for it
            await self._judge(Actor.CHECK)
        self._by, self._after_run = by, None
        await self._before(by)
        async with self._cache.step(by):
            yield
            if by is Actor.WORK and (verdict := task.state.get(VERDICT)):
                raise TaskError(verdict)
            if by is Actor.WORK and self._is_judged:  # by an earlier process, and a check may have been cut off
                await self._enforce_guard(Actor.WORK, may_fail=False)
            elif by is not Actor.SETUP or task.row.phase is Phase.WORK:
                await self._judge(by)
        self._by = Actor.CHECK if by is not Actor.SETUP else by

    async def fail(self) -> None:
        self._cache.fail()
        if self._by:
            with or_warn(self.task, "its changes could not be examined"):
                await self._judge(self._by, may_fail=False)
        self._by = None

    async def close(self) -> None:
        task = self.task
        del task.run.shared(_under_way)[task]
        if self._guard:
            self._guard.close()

    async def discard(self) -> None:
        if self.task.row.state is State.COMPLETED:
            await self._cache.discard()

    # Judging a step.

    @property
    def _is_judged(self) -> bool:
        return VERDICT in self.task.state or self.task.row.phase is Phase.LAND

    @abstractmethod
    async def _begin(self) -> None:
        """Note how the files stand, before an attempt's first step. What a baseline leaves before that is not work."""

    async def _begin_guard(self, base: str | None, own_work: Collection[str] = ()) -> None:
        if self._needs.guarded:
            self._guard = self._guard or Guard(self.task)
            await self._guard.begin(base, own_work)

    @abstractmethod
    async def _before(self, by: Actor) -> None:
        """A step begins."""

    @abstractmethod
    async def _take_changes(self, by: Actor, *, may_fail: bool) -> None:
        """Snapshot the folder, `_enforce` the policy on what the step has changed, and record the rest."""

    async def _judge(self, by: Actor, *, may_fail: bool = True) -> None:
        if by is not Actor.SETUP:  # it runs again in the middle of resumed work, so the work answers for both
            await self._enforce_guard(by, may_fail=may_fail)
        await self._take_changes(
            Actor.CHILDREN if by is Actor.WORK and not self._needs.confined else by, may_fail=may_fail
        )
        if by is Actor.WORK and may_fail and (self._guard or self._needs.recorded):
            self.task.state[VERDICT] = ""

    async def _enforce_guard(self, by: Actor, *, may_fail: bool) -> list[str]:
        """When the attempt is over, with no `may_fail`, all is put back that the work itself could not have kept."""
        if not (guard := self._guard):
            return []
        async with guard.lock:
            findings = await guard.findings(of_work=may_fail and by is Actor.WORK)
            by = by if may_fail else Actor.WORK
            return await self._enforce(findings, by, may_fail, lambda paths: guard.put_back(paths, self._displaced))

    async def _put_back_protected(self) -> None:
        """For `close`. Work that has only paused answers for these files when it ends."""
        with or_warn(self.task, "protected files could not be put back"):
            paths = await self._enforce_guard(Actor.WORK, may_fail=False)
            if self._guard and paths and self.task.run.pausing and not self._is_judged:
                await self._guard.note_undone(paths)

    async def _enforce(
        self, findings: Iterable[Finding], by: Actor, may_fail: bool, put_back: PutBack | None = None
    ) -> list[str]:
        """Carry out the ruling on each finding. Returns the paths that were put back."""
        task, paths = self.task, defaultdict[tuple[Objection | None, Ruling], list[str]](list)
        for finding in findings:
            paths[finding.objection, judge(finding, by, self.place)].append(finding.path)
        undone = [path for (_, ruling), each in paths.items() if ruling in PUT_BACK for path in each]
        errors = self._describe(paths, by, FAILING) if may_fail else []
        if errors and by in (Actor.WORK, Actor.CHILDREN):
            task.state[VERDICT] = "\n".join(errors)
        if undone:
            assert put_back
            await put_back(undone)
        for message in self._describe(paths, by, (Ruling.WARN, Ruling.UNDO) if may_fail else PUT_BACK):
            task.warn(message)
        if errors:
            raise TaskError("\n".join(errors))
        return undone

    def _describe(
        self, paths: dict[tuple[Objection | None, Ruling], list[str]], by: Actor, rulings: Collection[Ruling]
    ) -> list[str]:
        """One message for each sort of file that got one of these rulings."""
        sorts = defaultdict[str, list[str]](list)
        for (objection, ruling), each in paths.items():
            for path in each if ruling in rulings else ():
                is_settings = objection is Objection.PROTECTED and runner_files.is_config(path)
                sorts[self._wording(Objection.RUNNER_SETTINGS if is_settings else objection, ruling, by)].append(path)
        return [self.task.run.secrets.mask(text.replace("\0", listed(each))) for text, each in sorts.items()]

    def _wording(self, objection: Objection | None, ruling: Ruling, by: Actor) -> str:
        """A null character stands for the files."""
        match objection, ruling:
            case None | Objection.OUTSIDE_WRITE_PATHS, _ if by is Actor.CHECK:
                return f"the check `{self._check}` changed \0, which was undone: only a `fix` may change files"
            case Objection.OUTSIDE_WRITE_PATHS, _:
                allowed = " and ".join(", ".join(each) or "none" for each in write_paths(self.task))
                who = {Actor.SETUP: " by `setup`", Actor.FIX: " by a `fix`"}.get(by, "")
                fate = "were put back" if ruling in PUT_BACK else "must be put back"
                return f"files outside write_paths ({allowed}) were changed{who}, and {fate}: \0"
            case _, Ruling.WARN:
                return "\0 has changed since the run began: look at it before you run it again"
            case _, Ruling.FAIL:
                advice = "to let the task change a file, name it in write_paths"
                return f"the code of a check was changed, and must be put back: \0 ({advice})"
        when = " while the checks ran" * (by is Actor.CHECK)
        where = self._displaced.home.relative_to(self.task.run.workspace)
        what = "the test runner's settings" if objection is Objection.RUNNER_SETTINGS else "protected files"
        return f"{what} were changed{when}, and have been put back: \0 (see {where})"

    @property
    def _displaced(self) -> Displaced:
        return Displaced(self._run_files.layout.displaced_by(self.task.row.path))
