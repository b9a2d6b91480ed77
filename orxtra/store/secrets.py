"""What the state file knows of secrets: their variables' names, and what each stored mask stands for. No value."""

from collections.abc import Iterable

from orxtra.core.data import from_json, to_json
from orxtra.core.secrets import References, SecretReference
from orxtra.store.database import Queries


def output_subject(task_id: int, attempt: int) -> str:
    return f"output/{task_id}/{attempt}"


def source_subject(task_id: int) -> str:
    return f"source/{task_id}"


def answer_subject(item_id: int) -> str:
    return f"answer/{item_id}"


def event_subject(event_id: int) -> str:
    return f"event/{event_id}"


class SecretRecords(Queries):
    """A subject names one piece of stored data."""

    def add_names(self, names: Iterable[str]) -> None:
        with self._db.transaction():
            for name in names:
                self._db.execute("INSERT OR IGNORE INTO secret_names VALUES (?)", (name,))

    def names(self) -> list[str]:
        """Every variable that a run in this file has listed as secret."""
        return [name for (name,) in self._db.execute("SELECT name FROM secret_names")]

    def save_references(self, subject: str, run_id: str | None, references: References) -> None:
        if references:  # with none the data has no mask, so an older row is never read
            pairs = [each and (each.variable, each.fingerprint) for each in references]
            self._db.write("REPLACE INTO secret_references VALUES (?, ?, ?)", (subject, run_id, to_json(pairs)))

    def references(self, subject: str) -> References:
        pairs = from_json(self._db.value("SELECT masks FROM secret_references WHERE subject = ?", (subject,)))
        return [each and SecretReference(*each) for each in pairs or ()]
