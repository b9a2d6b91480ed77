"""What was changed in files, and the contents of the versions that this names.

That is each task's sets of changes with their net effect, and the uncommitted edits that travel with a run.
"""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from orxtra.core.data import to_json
from orxtra.core.files import Version
from orxtra.store.database import Database

OF_RUN = "change_sets JOIN tasks ON tasks.id = task_id WHERE run_id = ?"

Extent: TypeAlias = Literal["own", "visible"]
"""A task's `own` changes, or all of the run's that are `visible` in the folder where the task works."""

ON_A_BRANCH = 0  # in place of a copy, for changes that have landed on a branch
MAY_CHANGE_FILES = ("command", "callable")

BLOB = "substr(version, instr(version, ' ') + 1)"


class FileChange(NamedTuple):
    """A version is a git mode and a blob's id, with a space between. None stands for no file."""

    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class ChangeSet:
    id: int
    task_id: int
    copy: int | None  # the id of the isolated task whose copy holds the changes; None for the workspace
    began: float
    files: list[FileChange]
    merged: dict[str, str]  # by path: the version after landing, if another task had changed the file too


class Content(NamedTuple):
    blob: str
    masked: bool
    compressed: bytes | None  # None if it was too large

    @classmethod
    def of(cls, blob: str, data: bytes, *, masked: bool = False) -> "Content":
        return cls(blob, masked, zlib.compress(data, 1))

    def data(self) -> bytes:
        assert self.compressed is not None
        return zlib.decompress(self.compressed)


class ChangeSets:
    """One run's. Write to them inside a transaction."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id = db, run_id

    def add(self, task_id: int, copy: int | None, began: float, files: Iterable[FileChange]) -> int:
        set_id = self._db.insert("change_sets", task_id=task_id, worktree=copy, began=began)
        for path, old, new in files:
            self._db.insert("changed_files", set_id=set_id, path=os.fsencode(path), old=old, new=new)
        return set_id

    def unlanded(self, task_id: int) -> list[FileChange] | None:
        """Return an isolated task's changes in its own copy, or None if it has no such set."""
        set_id = self._db.value("SELECT id FROM change_sets WHERE task_id = ?1 AND worktree = ?1", (task_id,))
        rows = self._db.execute("SELECT path, old, new FROM changed_files WHERE set_id = ?", (set_id,))
        return None if set_id is None else [FileChange(os.fsdecode(path), old, new) for path, old, new in rows]

    def delete_unlanded(self, task_id: int) -> None:
        self._db.execute("DELETE FROM change_sets WHERE task_id = ?1 AND worktree = ?1", (task_id,))

    def set_merged(self, set_id: int, path: str, version: str) -> None:
        sql = "UPDATE changed_files SET merged = ? WHERE set_id = ? AND path = ?"
        self._db.execute(sql, (version, set_id, os.fsencode(path)))

    def last_change(self, copy: int | None, path: str) -> FileChange | None:
        """Return the most recent change to a file in that folder, with its merged version as the new one."""
        sql = """SELECT old, coalesce(merged, new) FROM changed_files
                 CROSS JOIN change_sets ON change_sets.id = set_id CROSS JOIN tasks ON tasks.id = task_id
                 WHERE changed_files.path = ? AND run_id = ? AND worktree IS ? ORDER BY set_id DESC"""
        row = self._db.row(sql, (os.fsencode(path), self._run_id, copy))
        return FileChange(path, *row) if row else None

    def last_id(self) -> int:
        return self._db.value("SELECT max(id) FROM change_sets") or 0

    def versions_after(self, set_id: int, copy: int | None) -> dict[str, str | None]:
        """Return each file's last version in the sets of that folder that were added after the one with that id."""
        sql = """SELECT changed_files.path, new FROM change_sets
                 CROSS JOIN tasks ON tasks.id = task_id CROSS JOIN changed_files ON set_id = change_sets.id
                 WHERE change_sets.id > ? AND run_id = ? AND worktree IS ? ORDER BY change_sets.id"""
        return {os.fsdecode(path): new for path, new in self._db.execute(sql, (set_id, self._run_id, copy))}

    def all(self) -> list[ChangeSet]:
        """In the order in which they took effect."""
        sql = f"SELECT change_sets.id, task_id, worktree, began FROM {OF_RUN} ORDER BY 1"
        sets = {row[0]: ChangeSet(*row, files=[], merged={}) for row in self._db.execute(sql, (self._run_id,))}  # type: ignore[misc]
        sql = "SELECT * FROM changed_files WHERE set_id IN (SELECT value FROM json_each(?))"
        for set_id, path, old, new, merged in self._db.execute(sql, (to_json(list(sets)),)):
            sets[set_id].files.append(FileChange(os.fsdecode(path), old, new))
            if merged:
                sets[set_id].merged[os.fsdecode(path)] = merged
        return list(sets.values())

    def unknown_blobs(self, blobs: Collection[str]) -> set[str]:
        """Return those that no set of changes has stored yet."""
        return set(blobs) - {blob for blob, in_diff in self._contents("blob, in_diff", blobs) if in_diff}

    def add_contents(self, contents: Iterable[Content], *, in_diff: bool = True) -> None:
        """One that is not `in_diff` goes with the last edit that has it. One that was masked stays so."""
        sql = """INSERT INTO file_contents VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                 SET in_diff = in_diff OR ?5, masked = masked OR ?3,
                     content = iif(masked, content, coalesce(?4, content))"""
        for content in contents:
            self._db.execute(sql, (self._run_id, *content, in_diff))

    def versions(self, versions: Collection[str]) -> dict[str, Version]:
        data = {content.blob: content.data() for content in self.contents(set(map(blob_of, versions)))}
        return {each: Version(int(each.split()[0], 8), data[blob_of(each)]) for each in versions}

    def contents(self, blobs: Collection[str]) -> Iterator[Content]:
        return (Content(*row) for row in self._contents("blob, masked, content", blobs))

    def inexact_blobs(self, blobs: Collection[str]) -> tuple[set[str], set[str]]:
        """Return those that were masked, and those that were too large to store."""
        rows = list(self._contents("blob, masked, content IS NULL", blobs))
        return {blob for blob, masked, _ in rows if masked}, {blob for blob, _, too_large in rows if too_large}

    def _contents(self, columns: str, blobs: Collection[str]) -> Iterator[sqlite3.Row]:
        sql = f"SELECT {columns} FROM file_contents WHERE run_id = ? AND blob IN (SELECT value FROM json_each(?))"
        return self._db.execute(sql, (self._run_id, to_json(list(blobs))))


def blob_of(version: str) -> str:
    return version.partition(" ")[2]


def blobs_of(files: Iterable[FileChange]) -> set[str]:
    return {blob_of(version) for _, old, new in files for version in (old, new) if version}


class NetChanges:
    """Reads the sets once. A task is named by its path, and the run by the empty path."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id = db, run_id
        self._sets = ChangeSets(db, run_id).all()
        self._ids: dict[str, int] = {}
        self._parents: dict[int, int | None] = {}
        self._within: dict[int, list[ChangeSet]] = defaultdict(list)  # a task's own sets and its descendants'
        if self._sets:
            for task_id, parent, path in db.execute("SELECT id, parent_id, path FROM tasks WHERE run_id = ?", [run_id]):
                self._ids[path], self._parents[task_id] = task_id, parent
        for each in self._sets:
            for task_id in self._lineage(each.task_id):
                self._within[task_id].append(each)

    def is_recorded(self, path: str) -> bool:
        return self._ids.get(path, 0) in self._within

    def of_run(self) -> list[FileChange]:
        """What the run has changed in the workspace. Isolated work that has not landed is no part of it."""
        return _combine(each for each in self._sets if each.copy is None)

    def of_task(self, path: str, *, with_branches: bool = True) -> list[FileChange]:
        """What a task and those inside it changed. An isolated task's own work counts before it has landed too.

        Without `with_branches`, what the tasks inside it have put on branches is left out.
        """
        task_id = self._ids.get(path, 0)
        sets, outside = self._within.get(task_id, []), {None, *self._lineage(self._parents.get(task_id))}
        landed = (
            each
            for each in sets
            if each.copy in outside or (each.copy == ON_A_BRANCH and (with_branches or each.task_id == task_id))
        )
        return _combine([*landed, *self._in_copy(task_id)])

    def with_branches(self, path: str) -> list[str]:
        """Return the tasks inside that one, or inside the run, whose changes are on a branch."""
        task_id = self._ids.get(path, 0)
        sets = (each for each in self._within.get(task_id, []) if each.copy == ON_A_BRANCH and each.files)
        inside = {each.task_id for each in sets} - {task_id}
        return sorted((path for path, each in self._ids.items() if each in inside), key=self._ids.__getitem__)

    def visible_to(self, path: str) -> list[FileChange]:
        """What the run has changed in the workspace, and in the copies that the task works in."""
        around = reversed(list(self._lineage(self._parents.get(self._ids.get(path, 0)))))
        sets = [each for each in self._sets if each.copy is None]
        return _combine([*sets, *(each for task_id in around for each in self._in_copy(task_id))])

    def unrecorded(self, path: str) -> list[str]:
        """Return the tasks, at or inside that path, that may have changed files and of which nothing was recorded."""
        sql = f"""SELECT id, path FROM tasks WHERE run_id = ? AND attempts AND NOT retired
                  AND (kind IN {MAY_CHANGE_FILES} OR diff != '') ORDER BY id"""
        recorded = {each.task_id for each in self._sets}
        return [
            found
            for task_id, found in self._db.execute(sql, (self._run_id,))
            if (found == path or found.startswith((f"{path}/", f"{path}[") if path else ""))
            and recorded.isdisjoint(self._lineage(task_id))
        ]

    def _in_copy(self, task_id: int) -> list[ChangeSet]:
        """Return an isolated task's unlanded set, which covers all before it, and its children's later sets."""
        sets = self._within.get(task_id, [])
        last_own = max((each.id for each in sets if each.task_id == task_id), default=0)
        return [each for each in sets if each.copy == task_id and each.id >= last_own]

    def _lineage(self, task_id: int | None) -> Iterator[int]:
        while task_id:
            yield task_id
            task_id = self._parents.get(task_id)


def _combine(sets: Iterable[ChangeSet]) -> list[FileChange]:
    """Take each file's old version from the set that began first, and its new one from the set that came last."""
    olds: dict[str, tuple[float, str | None]] = {}
    news: dict[str, str | None] = {}
    for each in sets:
        for path, old, new in each.files:
            news[path] = each.merged.get(path, new) if news.get(path, old) != old else new
            if path not in olds or each.began < olds[path][0]:
                olds[path] = each.began, old
    return [FileChange(path, olds[path][1], new) for path, new in sorted(news.items()) if olds[path][1] != new]


@dataclass(frozen=True, kw_only=True)
class EditsRow:
    checkout: str
    head: str | None
    taken: float
    final: bool
    too_large: bool


class EditedFile(NamedTuple):
    left_out: bool = False  # it holds a secret
    permissions: int | None = None
    version: str | None = None  # as in a `FileChange`


class Edits:
    """The commit that a run's workspace was at, and its uncommitted changes."""

    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id, self._contents = db, run_id, ChangeSets(db, run_id)

    def get(self) -> EditsRow | None:
        row = self._db.row("SELECT checkout, head, taken, final, too_large FROM edits WHERE run_id = ?", [self._run_id])
        return EditsRow(**row) if row else None

    def files(self) -> dict[str, Version | None]:
        rows = self._rows(left_out=False)
        found = self._contents.versions({each.version for each in rows.values() if each.version})
        return {
            path: replace(found[each.version], permissions=each.permissions) if each.version else None
            for path, each in rows.items()
        }

    def left_out(self) -> set[str]:
        return set(self._rows(left_out=True))

    def save(
        self, row: EditsRow, files: Mapping[str, EditedFile], contents: Iterable[Content], same: Collection[str]
    ) -> None:
        """Replace what is stored, except the files that are still the `same`."""
        with self._db.transaction():
            self._db.execute(
                """INSERT INTO edits VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO UPDATE SET checkout = ?2, head = ?3, taken = ?4, final = ?5, too_large = ?6""",
                (self._run_id, *astuple(row)),
            )
            stored = self._db.execute("SELECT path FROM edited_files WHERE run_id = ?", [self._run_id]).fetchall()
            for (path,) in stored:
                if os.fsdecode(path) not in same:
                    self._db.execute("DELETE FROM edited_files WHERE run_id = ? AND path = ?", (self._run_id, path))
            for path, file in files.items():
                self._db.insert("edited_files", run_id=self._run_id, path=os.fsencode(path), **file._asdict())
            self._contents.add_contents(contents, in_diff=False)
            self._delete_unused_contents()

    def go_on_in(self, checkout: str) -> None:
        self._db.write("UPDATE edits SET checkout = ?, final = 0 WHERE run_id = ?", (checkout, self._run_id))

    def delete(self) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM edits WHERE run_id = ?", [self._run_id])
            self._delete_unused_contents()

    def _rows(self, *, left_out: bool) -> dict[str, EditedFile]:
        """A content is masked if any process of the run knew of a secret in it."""
        sql = f"""SELECT path, left_out, permissions, version FROM edited_files AS edited
                  LEFT JOIN file_contents AS stored ON (stored.run_id, blob) = (edited.run_id, {BLOB})
                  WHERE edited.run_id = ? AND (left_out OR masked IS 1) = ?"""
        return {os.fsdecode(path): EditedFile(*rest) for path, *rest in self._db.execute(sql, (self._run_id, left_out))}

    def _delete_unused_contents(self) -> None:
        sql = f"""DELETE FROM file_contents WHERE run_id = ?1 AND NOT in_diff
                  AND blob NOT IN (SELECT {BLOB} FROM edited_files WHERE run_id = ?1 AND version IS NOT NULL)"""
        self._db.execute(sql, [self._run_id])
