"""Brings a state file up to the current schema. Folder `schema/N` holds the SQL that leads to version N."""

import sqlite3
from pathlib import Path

from orxtra.core.errors import Refused, Unavailable
from orxtra.store.database import Database

VERSION = 1
SCHEMA = Path(__file__).with_name("schema")


def migrate(db: Database) -> None:
    found = _usable_version(db)
    db.use_write_ahead_log()
    if found == VERSION:
        return
    with db.transaction():
        # Read again under the write lock: another process may have got here first.
        for version in range(_usable_version(db) + 1, VERSION + 1):
            try:
                for script in sorted((SCHEMA / str(version)).glob("*.sql")):
                    db.utils.executescript(script.read_text(encoding="utf-8"))
            except sqlite3.OperationalError as error:
                raise Unavailable(f"the state file {db.path} cannot be set up: {error}") from error
            db.execute(f"PRAGMA user_version = {version}")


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
