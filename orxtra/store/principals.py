"""Principals, and the two external kinds: consumers, which have tokens, and sources, which have webhook secrets."""

import sqlite3
import time
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from orxtra.core.access import CONSUMER, SOURCE, consumer_principal, source_principal
from orxtra.core.data import Json, from_json
from orxtra.core.errors import Conflict, NotFound, Refused
from orxtra.core.events import iso_time
from orxtra.store.database import Queries


@dataclass(frozen=True, kw_only=True)
class Outsider:
    """A principal that is added by name. Each kind has a table of its own, named after it."""

    kind: ClassVar[str]
    query: ClassVar[str]

    name: str
    principal: str
    created: str
    revoked: str | None


@dataclass(frozen=True, kw_only=True)
class Consumer(Outsider):
    kind = CONSUMER
    query = "SELECT principal, scopes, created, revoked FROM consumers JOIN principals ON name = principal"

    scopes: list[str]


@dataclass(frozen=True, kw_only=True)
class Source(Outsider):
    kind = SOURCE
    query = "SELECT principal, added_by, created, revoked FROM sources JOIN principals ON name = principal"

    added_by: str


Kind = TypeVar("Kind", bound=Outsider)


class Principals(Queries):
    def exists(self, principal: str) -> bool:
        return self._db.table("principals").count_where("name = ?", [principal]) > 0

    def add(self, of: type[Kind], principal: str, **columns: Json) -> Kind:
        """Insert the principal, and its row in the table of its kind."""
        kind = principal.partition(":")[0]
        with self._db.transaction():
            if self.exists(principal):
                raise Conflict(f"{principal} exists already; remove it first, or choose another name")
            self._db.table("principals").insert({"name": principal, "kind": kind, "created": time.time()})
            self._db.table(f"{of.kind}s").insert({"principal": principal, **columns})
            return self.named(of, principal)

    def all(self, of: type[Kind]) -> list[Kind]:
        return [_read(of, row) for row in self._db.execute(f"{of.query} ORDER BY principal")]

    def named(self, of: type[Kind], name: str) -> Kind:
        principal = consumer_principal(name) if of is Consumer else source_principal(name)
        if row := self._db.row(f"{of.query} WHERE principal = ?", (principal,)):
            return _read(of, row)
        raise NotFound(f"there is no {of.kind} {name!r}; `orxtra {of.kind}s list` shows them")

    def revoke(self, principal: str) -> None:
        sql = "UPDATE principals SET revoked = ? WHERE name = ? AND revoked IS NULL"
        self._db.execute(sql, (time.time(), principal))

    def delete(self, principal: str) -> None:
        """Delete it with the rows that it owns. Foreign keys refuse this if an event, run or answer refers to it."""
        try:
            self._db.table("principals").delete_where("name = ?", [principal])
        except sqlite3.IntegrityError:
            raise Refused(
                f"{principal} cannot be removed, since events, runs or answers name it; revoke it instead"
            ) from None

    def consumer_with_token(self, token_hash: str) -> Consumer | None:
        row = self._db.row(f"{Consumer.query} WHERE token_hash = ?", (token_hash,))
        return _read(Consumer, row) if row else None

    def secret_of(self, slug: str) -> str | None:
        secret: str | None = self._db.value("SELECT secret FROM sources WHERE principal = ?", (source_principal(slug),))
        return secret

    def record_delivery(self, source: str, delivery: str) -> bool:
        """Store a webhook's delivery id. Returns False if it was stored already."""
        return self._db.execute("INSERT OR IGNORE INTO received_hooks VALUES (?, ?)", (source, delivery)).rowcount > 0


def _read(of: type[Kind], row: sqlite3.Row) -> Kind:
    decoders: Json = {"created": iso_time, "revoked": iso_time, "scopes": from_json}
    columns = {name: value and decoders.get(name, str)(value) for name, value in dict(row).items()}
    return of(name=row["principal"].removeprefix(f"{of.kind}:"), **columns)
