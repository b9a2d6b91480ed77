"""Finds what a task has done to the files that it may not change, and puts them back. It needs no git."""

import asyncio
import posixpath
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import globs
from orxtra.files.attempt.limits import ORIGINALS, glob_forms, policy_of, policy_to_guard
from orxtra.files.attempt.needs import in_copy
from orxtra.files.attempt.run_files import RunFiles, in_thread
from orxtra.files.file_status import listed
from orxtra.files.git.ignoring import IgnoreRules
from orxtra.files.policy import Finding, Objection
from orxtra.files.protect import Originals, ProtectedFiles
from orxtra.files.versions import Displaced
from orxtra.spec.plan import changed_files

# The files that were put back when the work was paused, with their change times after that. The work might have
# restored them itself, so they count against it only if it does not write them again when it goes on.
UNDONE = StateKey("protect.undone", dict[str, int], Lifetime.ATTEMPT)


@dataclass(frozen=True)
class _Folder:
    """What all the tasks that work in one folder share."""

    files: ProtectedFiles
    originals: dict[AttemptContext, Originals] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


def _folders(run: RunContext) -> dict[Path, _Folder]:
    kept = run.shared(RunFiles).layout.protected

    @run.cleanup.callback
    def drop_copies() -> None:
        if not run.pausing:  # no task is left that needs them
            shutil.rmtree(kept, ignore_errors=True)

    return {}


class Guard:
    """Hold its `lock` from `findings` to `put_back`."""

    def __init__(self, task: AttemptContext) -> None:
        self._task, self._run_files = task, task.run.shared(RunFiles)
        files = ProtectedFiles(task.folder, self._run_files.layout.protected, self._run_files.own_files)
        self._folder = task.run.shared(_folders).setdefault(task.folder, _Folder(files))
        self.lock = self._folder.lock

    async def begin(self, base: str | None, own_work: Collection[str]) -> None:
        """Note the files as they are, unless that has been done since the task's copy, if any, moved to this `base`.

        Tests among the paths of its `own_work` so far are ones that it added, and stay its own to edit.
        """
        task, folder, stored = self._task, self._folder, self._task.state.get(ORIGINALS)
        if stored and stored.base == base:
            if task not in folder.originals:
                await in_thread(folder.files.keep_copies, stored)
                folder.originals[task] = stored
            return
        policy = policy_to_guard(task)
        for glob in (glob for each in policy.protect for glob in each.globs):
            if posixpath.normpath(glob).split("/")[0] in ("", ".."):
                raise TaskError(f"protect takes paths from the workspace, and {glob!r} is not one", final=True)
        if not in_copy(task):  # the run itself knows what these files held
            policy = replace(policy, definition=())
        if policy.protect or policy.definition or policy.check_code:
            rules = self._run_files.ignore_rules.copy() if policy.protect else IgnoreRules()
            async with self.lock:
                folder.originals.pop(task, None)
                found = await in_thread(folder.files.record, policy, rules, list(folder.originals.values()))
                task.state[ORIGINALS] = folder.originals[task] = replace(found.without(own_work), base=base)
            self._warn_of_idle_globs(found)

    async def findings(self, *, of_work: bool) -> list[Finding]:
        task, files, found = self._task, self._folder.files, []
        if originals := self._folder.originals.get(task):
            found = await in_thread(files.findings, originals)
        if of_work and (undone := task.state.get(UNDONE)):
            times = await in_thread(files.last_written, undone.keys() - {each.path for each in found})
            found += (Finding(path, Objection.PROTECTED) for path in times if times[path] == undone[path])
        if of_work and not in_copy(task):
            changed = set(changed_files(task.run.plan.definition, task.run.workspace)) - self._run_files.warned_of
            for path in changed and changed.intersection(policy_of(task).definition):
                self._run_files.warned_of.add(path)
                found.append(Finding(path, Objection.DEFINITION))
        return found

    async def put_back(self, paths: Collection[str], displaced: Displaced) -> None:
        task, files = self._task, self._folder.files
        if lost := await in_thread(files.put_back, self._folder.originals[task], paths, displaced):
            raise TaskError(f"protected files were changed, and there is no copy here of {listed(lost)}", final=True)

    async def note_undone(self, paths: Collection[str]) -> None:
        times = await in_thread(self._folder.files.last_written, paths)
        self._task.state[UNDONE] = self._task.state.get(UNDONE, {}) | times

    def close(self) -> None:
        task = self._task
        if self._folder.originals.pop(task, None) and not task.run.pausing:  # a person may edit them before resuming
            task.result.with_next_save(lambda: task.state.discard(ORIGINALS))
        if task.spec.isolate:
            task.run.shared(_folders).pop(task.folder, None)

    def _warn_of_idle_globs(self, originals: Originals) -> None:
        task, warned = self._task, self._run_files.warned_of
        for glob in (glob for each in task.spec.protect for glob in each.globs if glob not in warned):
            patterns = glob_forms(glob, task)
            if not any(globs.matches(path, patterns) for path in originals.files):
                warned.add(glob)
                task.warn(f"the `protect` glob {patterns[-1]!r} matches no file")
