"""The connection to the state file, and its transactions.

Tables that are used for every run, task, event, message or worker poll use plain SQL. The others go through
sqlite-utils (`Database.table`), which looks at the schema on each call.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orxtra.core.errors import OrxtraError, Refused, Unavailable
from orxtra.core.limits import MIB

if TYPE_CHECKING:
    import sqlite_utils.db

log = logging.getLogger(__name__)

OLDEST_SQLITE = (3, 35)  # for RETURNING
LOCK_TIMEOUT = 60.0
PAGE_BYTES = 1024  # a commit writes each page that it touches whole, and most change a few bytes of five pages
LOG_BYTES = 16 * MIB  # between checkpoints, each of which waits for the disk twice
LARGEST_ID = 2**63 - 1
NESTED = nullcontext()


class Connection(sqlite3.Connection):
    """Raises `OrxtraError` for a full, locked or damaged file, whether the statement is ours or sqlite-utils'."""

    path: Path | None

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        try:
            return super().execute(sql, parameters)
        except UnicodeEncodeError:  # half of a surrogate pair, which JSON can express and UTF-8 cannot
            return self.execute(sql, [_encodable(each) for each in parameters])
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise file_error(self.path, error) from error


class Database:
    """One connection, for one thread at a time. With no path it is an empty database in memory."""

    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise Refused(
                f"orxtra needs SQLite {OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Install orxtra in a Python that brings its own, as uv's and conda's do"
            )
        self.path = path
        self._transaction = Transaction(self, durable=False)  # the open one, or the last
        try:
            self._connection = sqlite3.connect(
                path or ":memory:",
                timeout=LOCK_TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
                factory=Connection,
            )
        except sqlite3.Error as error:
            raise file_error(path, error) from error
        self._connection.path, self._connection.row_factory = path, sqlite3.Row
        self.execute = self._connection.execute
        self.execute("PRAGMA foreign_keys = ON")

    @cached_property
    def utils(self) -> "sqlite_utils.Database":
        """The same connection through sqlite-utils, whose writes join the open transaction.

        Read and then write only inside `transaction`: sqlite-utils' own does not take the write lock first.
        """
        import sqlite_utils  # slow to import, and commands such as `status` never need it

        return sqlite_utils.Database(self._connection, recursive_triggers=False, execute_plugins=False)

    def table(self, name: str) -> "sqlite_utils.db.Table":
        return self.utils.table(name)

    def use_write_ahead_log(self) -> None:
        self.execute(f"PRAGMA page_size = {PAGE_BYTES}")  # only a new file takes it
        # SQLite does not wait for its lock here, and processes that start together all ask at once.
        deadline = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                self._connection.cursor().execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.Error as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise file_error(self.path, error) from error
                time.sleep(0.01)
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync leaves the data in the drive's cache
        self.execute(f"PRAGMA wal_autocheckpoint = {LOG_BYTES // self.value('PRAGMA page_size')}")

    def insert(self, table: str, **values: Any) -> int:
        marks = ", ".join("?" * len(values))
        cursor = self.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})", tuple(values.values()))
        return cursor.lastrowid or 0

    def update(self, table: str, row_id: int | str, /, **values: Any) -> None:
        self.execute(_update_statement(table, *values), (*values.values(), row_id))

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        """One statement, as a transaction or as part of the one that is open."""
        with self.transaction():
            self.execute(sql, parameters)

    def row(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Row | None:
        found: sqlite3.Row | None = self.execute(sql, parameters).fetchone()
        return found

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        row = self.row(sql, parameters)
        return None if row is None else row[0]

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """An atomic write transaction, or part of the one that is open. Never `await` inside it.

        Every commit survives the death of the process. A `durable` one also survives a power cut, and takes longer.
        """
        if not self._connection.in_transaction:
            self._transaction = Transaction(self, durable=durable)
            return self._transaction
        assert self._transaction.durable or not durable, "SQLite cannot make a transaction durable once it has begun"
        return NESTED

    def commit(self) -> None:
        self.execute("COMMIT")

    def rollback(self) -> None:
        self._connection.rollback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._transaction.after_commit.append(callback)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """A read transaction: its reads see one consistent state, and block no writer."""
        self.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            self.execute("RELEASE reading")

    def close(self) -> None:
        # Two processes that close together can each leave the checkpoint to the other.
        if self._connection.total_changes:
            try:
                self.execute("PRAGMA wal_checkpoint(PASSIVE)")
            except Unavailable as error:  # nothing is lost: the next connection reads the log
                log.debug("no checkpoint on closing: %s", error)
        self._connection.close()


class Queries:
    """The base of the classes that each read and write a few related tables."""

    def __init__(self, db: Database) -> None:
        self._db = db


class Transaction:
    """An outermost transaction, for `with`. A class, since each task makes two and a generator costs more."""

    def __init__(self, db: Database, *, durable: bool) -> None:
        self._db, self.durable = db, durable
        self.after_commit: list[Callable[[], None]] = []

    def __enter__(self) -> None:
        if self.durable:
            self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("BEGIN IMMEDIATE")

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if not failure:
                self._db.commit()
        finally:
            self._db.rollback()  # does nothing after a commit
            if self.durable:
                self._db.execute("PRAGMA synchronous = NORMAL")
        for callback in () if failure else self.after_commit:
            callback()


@cache
def _update_statement(table: str, *columns: str) -> str:
    return f"UPDATE {table} SET {' = ?, '.join(columns)} = ? WHERE id = ?"


def file_error(path: Path | None, error: sqlite3.Error) -> OrxtraError:
    if error.sqlite_errorname == "SQLITE_NOTADB":
        return Refused(f"{path} is not an orxtra state file")
    return Unavailable(f"the state file {path} cannot be used: {error}")


def where(conditions: Iterable[tuple[str, Any]]) -> tuple[str, list[Any]]:
    """A WHERE clause and its parameters, from the conditions whose value is not None."""
    given = [(sql, value) for sql, value in conditions if value is not None]
    return "WHERE " + (" AND ".join(sql for sql, _ in given) or "true"), [value for _, value in given]


def _encodable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
