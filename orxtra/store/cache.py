"""The results that let a later run skip a task."""

from dataclasses import astuple, dataclass

from orxtra.store.database import Queries


@dataclass(frozen=True)
class CacheEntry:
    task: str
    definition: str
    sources: str
    output: str  # as JSON
    run_id: str
    generated: str = "{}"  # as JSON: the hash of each file


class Cache(Queries):
    def get(self, task: str) -> CacheEntry | None:
        row = self._db.row("SELECT * FROM cache WHERE task = ?", [task])
        return CacheEntry(*row) if row else None

    def put(self, entry: CacheEntry) -> None:
        self._db.write("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?, ?, ?)", astuple(entry))

    def delete(self, task: str) -> None:
        self._db.write("DELETE FROM cache WHERE task = ?", [task])
