"""`sources` and `generates`: a task is skipped if none of its inputs has changed since it last completed."""

import hashlib
import os
import posixpath
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from orxtra.core.data import from_json, to_json
from orxtra.core.errors import TaskError
from orxtra.core.files import Actor
from orxtra.core.secrets import MASK
from orxtra.core.states import Origin, Phase, State
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.files import globs
from orxtra.files.attempt.limits import file_globs, write_paths
from orxtra.files.attempt.needs import in_copy
from orxtra.files.attempt.run_files import RunFiles, in_thread, or_warn
from orxtra.files.file_status import Signature, content_hash, is_cache_or_internal, listed, signature
from orxtra.files.git.ignoring import IgnoreRules, files_under, find_unignored
from orxtra.files.versions import Displaced
from orxtra.spec import check_files
from orxtra.spec.changes import definition_of, outside_references
from orxtra.spec.plan import walk
from orxtra.spec.template import Reference, Template, resolve
from orxtra.store.run_tables import CacheEntry


@dataclass(frozen=True)
class Fingerprint:
    definition: str
    sources: dict[str, str]  # the hash of each, as the task found it or last wrote it
    generated: dict[str, str] = field(default_factory=dict)  # as an isolated task left them in its copy


UNKNOWN = "unknown"  # in place of a hash, so that it matches no content
FINGERPRINT = StateKey("cache.fingerprint", Fingerprint, Lifetime.TASK)
BEFORE_WORK = StateKey("cache.before_work", dict[str, str], Lifetime.ATTEMPT)  # the sources in the task's own folder
NOT_LANDED = StateKey("cache.not_landed", CacheEntry, Lifetime.TASK)
CACHED = StateKey("cache.hit", str, Lifetime.TASK)  # the run whose result it was given


class _Shared:
    def __init__(self, run: RunContext) -> None:
        self.cache = run.tables.cache
        self.definitions: dict[int, tuple[str, list[Reference], list[str], bool]] = {}  # items share a spec
        self._hashes: dict[Signature, str | None] = {}

    def hashes(self, folder: Path, paths: Iterable[str]) -> dict[str, str]:
        """Of those of the paths that are files. None is read twice unless it has changed. It blocks."""
        found = {}
        for path in paths:
            with suppress(FileNotFoundError):
                seen = signature((folder / path).stat()) if os.path.exists(folder / path) else None
                if digest := self._hashes.get(seen or ()) or content_hash(folder / path):
                    found[path] = digest
                if seen:
                    self._hashes[seen] = digest
        return found


async def _hashes(task: AttemptContext, templates: Iterable[Template]) -> dict[str, str]:
    """Of the files that `sources` or `generates` covers."""
    folder, patterns = task.folder, file_globs(task, templates)
    paths = (path for pattern in patterns for path in covered_by(folder, pattern))
    return await in_thread(task.run.shared(_Shared).hashes, folder, paths) if patterns else {}


async def reuse(task: AttemptContext) -> bool:
    """Give the task its earlier output, if it is up to date."""
    if task.run.row.rehearsal:
        return False
    shared, sources = task.run.shared(_Shared), file_globs(task, task.spec.sources)
    fingerprint = Fingerprint(await _definition(task), await _hashes(task, task.spec.sources))
    for pattern in sources:
        if not any(_covers(pattern, path) for path in fingerprint.sources):
            task.warn(f"the `sources` glob {pattern!r} matches no file")
    entry, generates = shared.cache.get(_identity(task)), file_globs(task, task.spec.generates)
    left: dict[str, str] = from_json(entry.generated) if entry else {}
    now = await in_thread(shared.hashes, task.folder, left) if left else {}
    if (
        entry
        and task.run.settings.use_cache
        and (entry.definition, entry.sources) == (fingerprint.definition, _digest(sorted(fingerprint.sources.items())))
        and (fingerprint.sources or not sources)
        and now == left
        and all(any(_covers(pattern, path) for path in now) for pattern in generates)
    ):
        task.result.set_output(from_json(entry.output))
        task.result.with_next_save(partial(_mark_cached, task, entry.run_id))
        return True
    # A source is not made anew: the task starts from it.
    await _save_edited(task, [path for path in now if now[path] != left[path] and path not in fingerprint.sources])
    with task.state.transaction():
        shared.cache.delete(_identity(task))  # if this attempt fails, what it generates may be half written
        task.state[FINGERPRINT] = fingerprint
    return False


def _covers(pattern: str, path: str) -> bool:
    return globs.matches(path, [pattern, f"{pattern}/**"])


async def _save_edited(task: AttemptContext, paths: list[str]) -> None:
    """Someone has changed these since the task generated them, and it is about to do so again."""
    if paths:
        home = task.run.shared(RunFiles).layout.displaced_by(task.row.path)
        for path in paths:
            await in_thread(Displaced(home).save_content, task.folder, path)
        where = home.relative_to(task.run.workspace)
        task.warn(f"{listed(paths)} changed since the task generated it, so that version is saved in {where}")


def _mark_cached(task: AttemptContext, run_id: str) -> None:
    task.state[CACHED] = run_id
    task.emit("task.cached", run=run_id)


class RecordInCache:
    """Follows the task's own edits to its sources, and records the result when it has completed."""

    def __init__(self, task: AttemptContext) -> None:
        self._task, self._shared = task, task.run.shared(_Shared)

    @asynccontextmanager
    async def step(self, by: Actor) -> AsyncIterator[None]:
        task = self._task
        if by not in (Actor.WORK, Actor.FIX) or not (task.spec.sources or task.spec.generates):
            yield
            return
        if (by is Actor.FIX or task.row.phase is Phase.WORK) and FINGERPRINT in task.state:
            await task.state.step(BEFORE_WORK, partial(_hashes, task, task.spec.sources))
        try:
            yield
        except TaskError:
            with or_warn(task, "its sources could not be read"):
                await self._after_work()
            raise
        await self._after_work()

    async def _after_work(self) -> None:
        if (before := self._task.state.get(BEFORE_WORK)) is not None:
            await self._note_own_edits(before)
            self._task.state.discard(BEFORE_WORK)

    def fail(self) -> None:
        """What the tasks inside a group have made is not done if the group's checks refuse it."""
        if self._task.row.phase is Phase.CHECK:
            for each in self._task.children.descendants():
                if each.spec.sources or each.spec.generates:
                    self._shared.cache.delete(_identity(each))

    async def discard(self) -> None:
        task = self._task
        if task.spec.isolate and not (task.parent and in_copy(task.parent)):
            _record_landed(task)
        if FINGERPRINT not in task.state:
            return
        fingerprint, (output, cut) = task.state.get(FINGERPRINT), task.result.encoded_output()
        task.state.discard(FINGERPRINT)
        if not fingerprint or cut or MASK in output or task.run.row.rehearsal:  # that output cannot be given again
            return
        if any(each.row.state.failed and each.row.origin is not Origin.CHECK for each in task.children.descendants()):
            return  # a failure that was allowed is tried again in the next run
        try:
            generated = fingerprint.generated if task.spec.isolate else await _hashes(task, task.spec.generates)
        except TaskError as error:
            task.warn(f"it is not cached, since what it generated cannot be read: {error}")
            return
        sources = _digest(sorted(fingerprint.sources.items()))
        entry = CacheEntry(_identity(task), fingerprint.definition, sources, output, task.run.id, to_json(generated))
        if task.parent and in_copy(task.parent):
            task.state[NOT_LANDED] = entry
        else:
            self._shared.cache.put(entry)

    async def _note_own_edits(self, before: dict[str, str]) -> None:
        task, after = self._task, await _hashes(self._task, self._task.spec.sources)
        if fingerprint := task.state.get(FINGERPRINT):
            changed = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
            own = {path for path in changed if _is_own_edit(task, path, after.get(path))}
            sources = {path: digest for path, digest in fingerprint.sources.items() if path not in own}
            # Someone else's edit may be taken back later, and the result would then pass for that of the old content.
            sources |= {
                path: UNKNOWN for path in (changed | after.keys()) - own if after.get(path) != sources.get(path)
            }
            sources |= {path: after[path] for path in own & after.keys()}
            generated = await _hashes(task, task.spec.generates) if task.spec.isolate else {}
            task.state[FINGERPRINT] = replace(fingerprint, sources=sources, generated=generated)


def _record_landed(holder: AttemptContext) -> None:
    """For an outermost isolated task. The work of the tasks inside it counts only once it has landed."""
    with holder.state.transaction():
        for task in holder.children.descendants():
            if (task.spec.sources or task.spec.generates) and (entry := task.state.get(NOT_LANDED)):
                if all(each.row.state is State.COMPLETED for each in task.lineage() if each.spec.isolate):
                    task.run.shared(_Shared).cache.put(entry)
                task.state.discard(NOT_LANDED)


def _is_own_edit(task: AttemptContext, path: str, digest: str | None) -> bool:
    """In the workspace itself a change may be someone's save, so it is the task's only if something says so."""
    spec, bounds = task.spec, write_paths(task)
    if in_copy(task) or globs.matches(path, file_globs(task, spec.generates)):
        return True
    if bounds and all(globs.matches(path, allowed) for allowed in bounds):
        return True
    if task.agent and (written := task.run.tables.conversations.files_written(task.row.id)) and path in written:
        return written[path] == digest
    is_item = (
        task.row.origin is Origin.ITEM
        and isinstance(item := task.values.source(), str)
        and posixpath.normpath(item) == path
    )
    return is_item and not spec.generates


async def _definition(task: AttemptContext) -> str:
    shared, spec = task.run.shared(_Shared), task.spec
    if id(spec) not in shared.definitions:
        inside = list(walk(spec))
        targets = [each.action.target for each in inside if each.action.target]
        code = {path for each in inside for path in check_files.modules_of(each) | check_files.scripts_of(each)}
        code.update(*map(check_files.module_files, targets))
        # Python is given every variable, and a refined prompt every dependency's output.
        sees_all = bool(targets) or any(
            each.context_refinement or any(check.target for check in each.checks) for each in inside
        )
        references = list(dict.fromkeys(outside_references(spec)))
        shared.definitions[id(spec)] = _digest(definition_of(spec)), references, sorted(code), sees_all
    written, references, code_paths, sees_all = shared.definitions[id(spec)]
    values = [resolve(each, task.values.lookup) for each in references]
    # What it generates, or edits as a source, is its work and not its code.
    work = file_globs(task, (*spec.sources, *spec.generates))
    hashes = await in_thread(shared.hashes, task.folder, [path for path in code_paths if not globs.matches(path, work)])
    return _digest(
        written, to_json([values, sees_all and task.values.variables(), task.processes.environment().env, hashes])
    )


def _identity(task: AttemptContext) -> str:
    names = [[each.values.source()] if each.row.origin is Origin.ITEM else each.row.name for each in task.lineage()]
    return _digest(task.run.plan.definition.entry, to_json(names))


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def covered_by(folder: Path, pattern: str) -> list[str]:
    """As for a `for_each`, but a folder stands for all the files in it, also hidden ones and those behind links."""
    found: list[str] = []
    for each in globs.alternatives(pattern):
        named = re.sub(r"(^|/)\*\*(/\*)?$", "", each) or "."
        if not globs.has_wildcard(named):
            path = globs.fixed_start(named) or "."
            found += _files_in(folder, path) if (folder / path).is_dir() else [path] * (folder / path).exists()
            continue
        found += find_unignored(folder, each)[0]
        if named != each or not globs.has_wildcard(posixpath.basename(named)):  # as `packages/*/src`
            rules = IgnoreRules.above(folder)
            folders = (path for path in globs.find_folders(folder, named) if not rules.ignores(folder, f"{path}/"))
            found += (file for path in folders for file in _files_in(folder, path))
    return found


def _files_in(folder: Path, path: str, entered: frozenset[Path] = frozenset()) -> Iterator[str]:
    real = (folder / path).resolve()
    if real in entered:  # a link leads back up
        return
    top = folder.resolve() if real.is_relative_to(folder.resolve()) else real
    start = "" if real == top else f"{real.relative_to(top)}/"
    for name in files_under(top, start, IgnoreRules.above(top)):
        inside = name.removeprefix(start)
        if not is_cache_or_internal(inside):
            file = posixpath.normpath(f"{path}/{inside}")
            yield from _files_in(folder, file, entered | {real}) if (top / name).is_dir() else [file]
