"""Principals, and the two external kinds: consumers, which have tokens, and sources, which have webhook secrets."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from orxtra.core.access import CONSUMER, SOURCE, consumer_principal, source_principal
from orxtra.core.data import Json, from_json
from orxtra.core.errors import Conflict, NotFound, Refused
from orxtra.core.events import iso_time
from orxtra.store.database import Queries


@dataclass(frozen=True, kw_only=True)
class Consumer:
    name: str
    principal: str
    scopes: list[str]
    created: str
    revoked: str | None


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    principal: str
    added_by: str
    created: str
    revoked: str | None


CONSUMERS = "SELECT principal, scopes, created, revoked FROM consumers JOIN principals ON name = principal"
SOURCES = "SELECT principal, added_by, created, revoked FROM sources JOIN principals ON name = principal"


class Principals(Queries):
    def exists(self, principal: str) -> bool:
        return self._db.table("principals").count_where("name = ?", [principal]) > 0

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

    def add_consumer(self, principal: str, token_hash: str, scopes: Sequence[str]) -> None:
        self._add(principal, "consumers", token_hash=token_hash, scopes=list(scopes))

    def consumers(self) -> list[Consumer]:
        return list(map(_as_consumer, self._db.execute(f"{CONSUMERS} ORDER BY principal")))

    def consumer(self, name: str) -> Consumer:
        if row := self._db.row(f"{CONSUMERS} WHERE principal = ?", (consumer_principal(name),)):
            return _as_consumer(row)
        raise NotFound(f"there is no consumer {name!r}; `orxtra consumers list` shows them")

    def consumer_with_token(self, token_hash: str) -> Consumer | None:
        row = self._db.row(f"{CONSUMERS} WHERE token_hash = ?", (token_hash,))
        return _as_consumer(row) if row else None

    def add_source(self, principal: str, secret: str, *, added_by: str) -> None:
        self._add(principal, "sources", secret=secret, added_by=added_by)

    def sources(self) -> list[Source]:
        return list(map(_as_source, self._db.execute(f"{SOURCES} ORDER BY principal")))

    def source(self, slug: str) -> Source:
        if row := self._db.row(f"{SOURCES} WHERE principal = ?", (source_principal(slug),)):
            return _as_source(row)
        raise NotFound(f"there is no source {slug!r}; `orxtra sources list` shows them")

    def secret_of(self, slug: str) -> str | None:
        secret: str | None = self._db.value("SELECT secret FROM sources WHERE principal = ?", (source_principal(slug),))
        return secret

    def record_delivery(self, source: str, delivery: str) -> bool:
        """Store a webhook's delivery id. Returns False if it was stored already."""
        return self._db.execute("INSERT OR IGNORE INTO received_hooks VALUES (?, ?)", (source, delivery)).rowcount > 0

    def _add(self, principal: str, table: str, **columns: Json) -> None:
        """Insert the principal, and its row in `table`."""
        kind = principal.partition(":")[0]
        with self._db.transaction():
            if self.exists(principal):
                raise Conflict(f"{principal} exists already; remove it first, or choose another name")
            self._db.table("principals").insert({"name": principal, "kind": kind, "created": time.time()})
            self._db.table(table).insert({"principal": principal, **columns})


def _as_consumer(row: sqlite3.Row) -> Consumer:
    return Consumer(**_shown(row, CONSUMER) | {"scopes": from_json(row["scopes"])})


def _as_source(row: sqlite3.Row) -> Source:
    return Source(**_shown(row, SOURCE))


def _shown(row: sqlite3.Row, kind: str) -> dict[str, Json]:
    times = {name: row[name] and iso_time(row[name]) for name in ("created", "revoked")}
    return {**row, **times, "name": row["principal"].removeprefix(f"{kind}:")}
