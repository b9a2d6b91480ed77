"""The output of commands that are running, or that were running when their process was killed."""

from typing import Literal, NamedTuple, TypeAlias

from orxtra.core.limits import KEPT_OF_CUT_OUTPUT
from orxtra.store.database import Database

Stream: TypeAlias = Literal["output", "log"]


class Printed(NamedTuple):
    position: int  # how many characters of the stream come before `text`
    text: str


class LiveOutput:
    """One attempt's two streams. Only the end of a long one is kept."""

    def __init__(self, db: Database, task_id: int, attempt: int) -> None:
        self._db, self._key = db, (task_id, attempt)

    def append(self, stream: Stream, printed: Printed) -> None:
        with self._db.transaction():
            self._db.execute("REPLACE INTO live_output VALUES (?, ?, ?, ?, ?)", (*self._key, stream, *printed))
            self._db.execute(
                "DELETE FROM live_output WHERE task_id = ? AND attempt = ? AND stream = ? AND position < ?",
                (*self._key, stream, min(printed.position, printed.position + len(printed.text) - KEPT_OF_CUT_OUTPUT)),
            )

    def read(self, stream: Stream, since: int = 0) -> Printed:
        """Return what is kept from position `since` on, which must be the end of an earlier read."""
        sql = """SELECT position, text FROM live_output
                 WHERE task_id = ? AND attempt = ? AND stream = ? AND position >= ? ORDER BY position"""
        rows = self._db.execute(sql, (*self._key, stream, since)).fetchall()
        return Printed(rows[0]["position"] if rows else since, "".join(row["text"] for row in rows))

    def clear_interrupted(self) -> None:
        """Forget what the attempt printed before it was interrupted, since its command is starting again."""
        with self._db.transaction():
            self._db.update("tasks", self._key[0], output=None, log=None)
            self.delete()

    def delete(self) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM live_output WHERE task_id = ? AND attempt = ?", self._key)
