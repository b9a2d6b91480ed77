"""Writing a merge into a folder, wholly or not at all, whenever the process dies."""

import fcntl
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orxtra.core.files import Change
from orxtra.engine.extensions import LANDED
from orxtra.engine.state import Lifetime, StateKey, TaskState
from orxtra.files import versions
from orxtra.files.file_status import existing
from orxtra.files.git.repository import Repository
from orxtra.files.git.trees import MergeConflict, Trees
from orxtra.files.layout import Layout
from orxtra.files.versions import Displaced
from orxtra.store.database import Database
from orxtra.store.tasks import values_of


@dataclass(frozen=True)
class MergePlan:
    copy: str | None  # the name of the one that it is written into; None for the workspace
    before: str
    after: str


# Each task of a batch has the plan, from before the first file is written until it has landed or been undone.
MERGE_PLAN = StateKey("landing.plan", MergePlan, Lifetime.ATTEMPT)


class HalfWritten(Exception):
    """A merge could be neither finished nor undone."""


class Journal:
    """A run's merge into the user's checkout, as a file in their git folder, where a run of any state file finds it.

    Its words are the two trees and, once that is known, `landed` or `undone`.
    """

    FOLDER = "orxtra-merges"

    def __init__(self, file: Path) -> None:
        self._file = file

    @classmethod
    def of_run(cls, repository: Repository, run_id: str) -> "Journal":
        return cls(repository.git_dir / cls.FOLDER / run_id)

    def begin(self, plan: MergePlan) -> None:
        self._file.parent.mkdir(exist_ok=True)
        self._file.write_text(f"{plan.before} {plan.after}")

    def end(self, *, landed: bool) -> None:
        with suppress(OSError), self._file.open("a") as file:  # without it, the files themselves are compared
            file.write(" landed" if landed else " undone")

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)

    def settle(self, trees: Trees, layout: Layout) -> bool | None:
        """For a journal whose writer has died. Returns whether its merge has landed, or None if there is none."""
        try:
            file = self._file.open("r+")
        except FileNotFoundError:
            return None
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)  # its own resume and another run may both come here
            match file.read().split():
                case [_, _, outcome]:
                    return outcome == "landed"
                case [before, after]:
                    self.end(landed=(landed := _settle(MergePlan(None, before, after), trees, layout)))
                    return landed
        return None


def write(plan: MergePlan, trees: Trees, top: Path, keep: Path) -> None:
    """Unless this raises `HalfWritten`, an error leaves the files as they were."""
    with trees.changes(plan.before, plan.after) as changes:
        if blocking := versions.in_the_way(top, changes):
            raise versions.InTheWay(blocking)
        try:
            versions.apply(top, changes, keep=keep)
        except (versions.InTheWay, OSError):
            try:
                versions.undo(top, changes, keep=keep)
            except OSError as error:
                raise HalfWritten(f"{error.filename}: {error.strerror}") from error
            raise


def close(states: Sequence[TaskState], *, landed: bool) -> None:
    with states[0].transaction():
        for state in states:
            state.discard(MERGE_PLAN)
            if landed:
                state[LANDED] = True


def settle_others(trees: Trees, layout: Layout) -> None:
    """Undo what any killed run has half written into the checkout. The caller holds the lock that a writer would."""
    assert trees.repository
    for file in (trees.repository.git_dir / Journal.FOLDER).glob("*"):
        Journal(file).settle(trees, layout)


def recover(db: Database, layout: Layout) -> None:
    """Undo each merge that a dead owner had not finished writing. Its tasks join the merge queue again."""
    batches: dict[MergePlan, list[TaskState]] = defaultdict(list)
    for state in (TaskState(db, task_id) for task_id in values_of(db, layout.run_id, MERGE_PLAN.name)):
        batches[state[MERGE_PLAN]].append(state)
    for plan, states in batches.items():
        if not (repository := Repository.around(layout.workspace)):
            close(states, landed=False)
            continue
        trees, journal = Trees(layout.merges, repository, in_repository=True), Journal.of_run(repository, layout.run_id)
        landed = None if plan.copy else journal.settle(trees, layout)
        close(states, landed=_settle(plan, trees, layout) if landed is None else landed)
        if not plan.copy:
            journal.remove()


def _settle(plan: MergePlan, trees: Trees, layout: Layout) -> bool:
    """Undo a merge that is half written or, where that cannot be done, finish it. Returns whether it has landed."""
    assert trees.repository
    top = layout.copy_home / plan.copy if plan.copy else trees.repository.top
    keep = top / trees.repository.prefix
    if not (top.is_dir() and trees.has(plan.before, plan.after)):  # this is another clone
        return False
    with trees.changes(plan.before, plan.after) as changes:
        for change in changes:
            temporary = versions.temporary_for(top / change.path)
            for left in filter(os.path.lexists, (temporary, temporary.with_suffix(".old"))):
                name = str(left.relative_to(top))
                # It is half written, or else someone saved it in the instant before it was taken out.
                if not any(versions.holds(top, name, each) for each in (change.old, change.new)):
                    Displaced(layout.displaced_by("merge")).save(top, name)
                left.unlink()
        unmade = [change for change in changes if not versions.is_made(top, change)]
        edited = {change.path for change in unmade if not versions.is_made(top, change.reversed())}
        if not (unwritten := {each.path for each in unmade if not (each.path in edited and _is_built_on(top, each))}):
            return True
        written = trees.mix(plan.after, plan.before, unwritten)
        on_disk = trees.files(trees.of_files(top, dict(existing(top, edited))))
        now = trees.with_entries(written, dict.fromkeys(edited) | on_disk)
        # Lines that someone has built on cannot be taken out. Left as theirs, they would be missing from the commit.
        for goal in (plan.before, plan.after):
            with suppress(MergeConflict, versions.InTheWay):
                write(replace(plan, before=now, after=trees.merge(written, now, goal)), trees, top, keep)
                return goal == plan.after
        versions.undo(top, changes, keep=keep)
    return False


def _is_built_on(top: Path, change: Change) -> bool:
    """For a file that someone has edited: whether it is nearer to the new version than to the old, by its lines."""
    if not (found := versions.read(top, change.path)):
        return False
    now, old, new = (Counter(each.content.splitlines() if each else ()) for each in (found, change.old, change.new))
    return (now - new).total() + (new - now).total() < (now - old).total() + (old - now).total()
