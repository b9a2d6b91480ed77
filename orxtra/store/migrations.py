"""Migrates a state file to the current schema.

Folder `schema/N` holds the scripts that lead to version N. They run in the order of their names. `CONVERSIONS` are the
steps among them that SQL cannot do. They convert rows, so a new state file needs none.
"""

import hashlib
import json
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import tomli

from orxtra.core.errors import Refused
from orxtra.store.database import Database, file_error

VERSION = 3
SCHEMA = Path(__file__).with_name("schema")

Step = Callable[[Database], None]

SHA256_DIGITS = 64
OLD_KEYS = (
    *("isolation.worktree", "landing.plan", "protect.baseline", "protect.work_verdict", "guard.check_files"),
    *("write_paths.before", "write_paths.strays", "write_paths.verdict", "diff.start", "diff.position"),
)


def migrate(db: Database) -> None:
    found = _usable_version(db)
    db.use_write_ahead_log()
    if found == VERSION:
        return
    # sqlite-utils takes no lock, so hold the write lock and read the version again: another process may have migrated.
    with db.transaction():
        if found := _usable_version(db):
            _upgrade(db, found)
        else:
            for _, script in sorted(_scripts().items()):
                script(db)
        db.execute(f"PRAGMA user_version = {VERSION}")


def _scripts() -> dict[tuple[int, str], Step]:
    return {(int(script.parent.name), script.name): partial(_run_script, script) for script in SCHEMA.glob("*/*.sql")}


def _upgrade(db: Database, found: int) -> None:
    import sqlite_utils  # slow to import, and few starts find an older file

    migrations = sqlite_utils.Migrations("orxtra")
    for (version, name), step in sorted((_scripts() | CONVERSIONS).items()):
        if version > found:
            migrations(name=f"{version}/{name}")(lambda _, step=step: step(db))
    try:
        migrations.apply(db.utils)
    except sqlite3.OperationalError as error:
        raise file_error(db.path, error) from error


def _run_script(script: Path, db: Database) -> None:
    for statement in _statements(script.read_text(encoding="utf-8")):
        db.execute(statement)


def _statements(script: str) -> Iterator[str]:
    """sqlite3's `executescript` would commit, and sqlite-utils' takes time with the square of a statement's length."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement


def _usable_version(db: Database) -> int:
    with db.snapshot():
        version: int = db.value("PRAGMA user_version")
        tables = {row["name"] for row in db.execute("SELECT name FROM sqlite_master")}
    if version > VERSION:
        raise Refused(
            f"the state file {db.path} has schema version {version}, from a newer orxtra; "
            f"this one reads up to version {VERSION}. Upgrade orxtra. The file was not changed"
        )
    if tables and not (version and "runs" in tables):
        raise Refused(f"{db.path} is another program's database, not an orxtra state file")
    return version


def list_secret_names(db: Database) -> None:
    """Fill `secret_names` from the stored workflows, so that an answer to a waiting run is masked."""
    for (text,) in db.execute("SELECT DISTINCT text FROM definitions WHERE text LIKE '%secrets%'").fetchall():
        with suppress(tomli.TOMLDecodeError):  # it is a prompt
            match tomli.loads(text):
                case {"workflow": {"secrets": str() | list() as listed}}:
                    for name in [listed] if isinstance(listed, str) else listed:
                        db.execute("INSERT OR IGNORE INTO secret_names VALUES (?)", (name,))


def gather_files(db: Database) -> None:
    """Keep all contents of files in `file_contents`, and gather what a task stores about its files under a few keys."""
    _move_edits(db)
    _move_unmerged(db)
    old: dict[int, dict[str, Any]] = defaultdict(dict)
    for task_id, key, value in db.execute(f"SELECT task_id, key, value FROM task_state WHERE key IN {OLD_KEYS}"):
        old[task_id][key] = json.loads(value)
    db.execute(f"DELETE FROM task_state WHERE key IN {OLD_KEYS}")
    for task_id, values in old.items():
        plan = values.get("landing.plan")
        for lifetime, key, value in [
            ("task", "files.copy", values.get("isolation.worktree")),
            ("attempt", "landing.plan", plan and {**plan, "copy": plan["worktree"]}),
            ("task", "files.originals", _originals(values)),
            ("task", "files.watch", _watch(values)),
            ("checks", "files.verdict", _verdict(values)),
        ]:
            if value is not None:
                db.execute("INSERT INTO task_state VALUES (?, ?, ?, ?)", (task_id, lifetime, key, json.dumps(value)))


def _move_edits(db: Database) -> None:
    sql = "SELECT edited_files.rowid, run_id, head, kind FROM edited_files JOIN edits USING (run_id) WHERE kind"
    for row, run_id, head, kind in db.execute(sql).fetchall():
        content = db.value("SELECT content FROM edited_files WHERE rowid = ?", [row])
        version = _store(db, run_id, head, kind, content, in_diff=False)
        db.execute("UPDATE edited_files SET version = ?, content = NULL WHERE rowid = ?", (version, row))


def _move_unmerged(db: Database) -> None:
    """An isolated task's unmerged work is its set of changes in its own copy."""
    sql = """SELECT id, run_id, json_extract(value, '$.base') FROM tasks JOIN task_state ON task_id = id
             WHERE key = 'isolation.worktree' AND json_extract(value, '$.stored') IS NOT NULL"""
    for task_id, run_id, base in db.execute(sql).fetchall():
        db.execute("DELETE FROM change_sets WHERE task_id = ?1 AND worktree = ?1", [task_id])
        set_id = db.insert("change_sets", task_id=task_id, worktree=task_id, began=time.time())
        sql = "SELECT path, old_kind, old, new_kind, new FROM unmerged_files WHERE task_id = ?"
        for path, *sides in db.execute(sql, [task_id]).fetchall():
            old, new = (kind and _store(db, run_id, base, kind, data) for kind, data in (sides[:2], sides[2:]))
            db.insert("changed_files", set_id=set_id, path=path, old=old, new=new)


def _store(db: Database, run_id: str, any_id: str | None, kind: int, content: bytes, *, in_diff: bool = True) -> str:
    """`any_id` is an object's of the same repository, and shows which hash that uses."""
    name = "sha256" if len(any_id or "") == SHA256_DIGITS else "sha1"
    blob = hashlib.new(name, b"blob %d\0%b" % (len(content), content)).hexdigest()
    db.execute(
        """INSERT INTO file_contents VALUES (?, ?, 0, ?, ?)
           ON CONFLICT DO UPDATE SET masked = 0, content = excluded.content, in_diff = in_diff OR excluded.in_diff""",
        (run_id, blob, zlib.compress(content, 1), in_diff),
    )
    return f"{kind:o} {blob}"


def _originals(values: dict[str, Any]) -> dict[str, Any] | None:
    stored, checks = values.get("protect.baseline") or {}, values.get("guard.check_files") or {}
    if not (stored or checks):
        return None
    old = stored.get("baseline") or {"protection": {}, "rules": {}, "files": {}}
    lists, single = (old["protection"].get(name, []) for name in ("lists", "files"))
    hashed = {path: f"0 {digest}" for path, digest in checks.items() if digest and not stored.get("base")}
    policy = {"protect": lists, "definition": single, "check_code": list(checks)}
    return {"policy": policy, "rules": old["rules"], "files": hashed | old["files"], "base": stored.get("base")}


def _watch(values: dict[str, Any]) -> dict[str, Any] | None:
    start, before = values.get("diff.start"), values.get("write_paths.before")
    if not (start and start["tree"]) or "isolation.worktree" in values:
        return None
    seen = values.get("diff.position")
    if before:
        seen = {"time": time.time(), "last_set": 0, **(seen or {}), "tree": before["tree"]}
    strays = values.get("write_paths.strays") or {}
    return {"start": start["tree"], "earlier": start["earlier"], "seen": seen, "strays": strays}


def _verdict(values: dict[str, Any]) -> str | None:
    """None if the work has yet to be judged, in whole or in part."""
    protected, strays = values.get("protect.work_verdict"), values.get("write_paths.verdict")
    if strays:
        return protected or f"files outside write_paths were changed: {', '.join(strays)}"
    if "write_paths.before" in values:
        return protected or None
    return "" if protected is None and strays is not None else protected


CONVERSIONS = {(2, "secrets_of_runs"): list_secret_names, (3, "files_2"): gather_files}
"""By their version, and the name that gives them their place among its scripts."""
