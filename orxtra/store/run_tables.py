"""The tables that kinds, checks, agents and the handling of files keep, and among them the cache of results."""

from dataclasses import astuple, dataclass
from functools import partial

from orxtra.store.changes import ChangeSets, Edits, NetChanges
from orxtra.store.conversations import Conversations, Notepad
from orxtra.store.database import Database, Queries
from orxtra.store.events import TakenEvents
from orxtra.store.learning import Lessons, TrackRecords
from orxtra.store.tasks import unfinished_run_with, values_of


class RunTables:
    """All of the state file that one run's extensions can reach, besides what their context does for them."""

    def __init__(self, db: Database, run_id: str) -> None:
        self.conversations, self.notepad = Conversations(db), Notepad(db, run_id)
        self.lessons, self.track_records = Lessons(db), TrackRecords(db)
        self.change_sets, self.edits, self.cache = ChangeSets(db, run_id), Edits(db, run_id), Cache(db)
        self.net_changes = partial(NetChanges, db, run_id)
        self.taken_events = partial(TakenEvents, db)
        self.values_of = partial(values_of, db, run_id)
        self.other_run_with = partial(unfinished_run_with, db, besides=run_id)


@dataclass(frozen=True)
class CacheEntry:
    """A result that lets a later run skip a task."""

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
