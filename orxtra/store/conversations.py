"""Agents' conversations, one row a message, and the notepad that a run's agents share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, TypeAlias

from orxtra.core.data import Json, from_json, to_json
from orxtra.store.database import Database, Queries

MessageKind: TypeAlias = Literal["prompt", "reply", "result"]
Role: TypeAlias = Literal["worker", "reviewer", "overseer"]


@dataclass(frozen=True)
class TranscriptLine:
    """One line of a transcript. The text of a call is its arguments, as the model wrote them."""

    kind: Literal["system", "prompt", "reply", "call", "result"]
    text: str
    tool: str | None = None
    failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """The part of one conversation that took place in one attempt, ready to be shown."""

    attempt: int
    agent: str
    role: Role
    lines: list[TranscriptLine]


class Conversations(Queries):
    def add(self, task_id: int, agent: str, role: Role, system: str) -> int:
        return self._db.insert("conversations", task_id=task_id, agent=agent, role=role, system=system)

    def append(self, conversation_id: int, attempt: int, kind: MessageKind, body: Json) -> None:
        self._db.insert("messages", conversation_id=conversation_id, attempt=attempt, kind=kind, body=to_json(body))

    def save_progress(self, conversation_id: int, progress: Json) -> None:
        self._db.execute("REPLACE INTO conversation_progress VALUES (?, ?)", (conversation_id, to_json(progress)))

    def heading(self, conversation_id: int) -> tuple[str, str, Json]:
        """Return the conversation's agent, system prompt and progress."""
        sql = """SELECT agent, system, progress FROM conversations
                 LEFT JOIN conversation_progress ON conversation_id = id WHERE id = ?"""
        agent, system, progress = self._db.execute(sql, (conversation_id,)).fetchone()
        return agent, system, from_json(progress)

    def messages(self, conversation_id: int) -> Iterator[tuple[int, MessageKind, Json]]:
        """Each with its attempt, in order."""
        sql = "SELECT attempt, kind, body FROM messages WHERE conversation_id = ? ORDER BY id"
        for attempt, kind, body in self._db.execute(sql, (conversation_id,)):
            yield attempt, kind, from_json(body)

    def seen_files(self, task_ids: list[int], *, or_read: bool = True) -> dict[str, str | None]:
        """The hash of each file as an agent of these tasks last wrote or read it. None for one that it deleted."""
        sql = """SELECT seen.key, seen.value FROM conversations JOIN messages ON conversation_id = conversations.id
                 JOIN json_each(body, '$.seen') AS seen
                 WHERE task_id IN (SELECT value FROM json_each(?)) AND kind = 'result'
                 AND (? OR json_extract(body, '$.tool') IS NOT 'read') ORDER BY messages.id"""
        return dict(self._db.execute(sql, (to_json(task_ids), or_read)).fetchall())

    def files_written(self, task_id: int) -> dict[str, str | None]:
        return self.seen_files([task_id], or_read=False)

    def exchanges(self, task_id: int) -> list[Exchange]:
        """The transcripts of a task's agents and reviewers, ordered by attempt and then by start."""
        found = []
        sql = "SELECT id, agent, role, system FROM conversations WHERE task_id = ? ORDER BY id"
        for conversation_id, agent, role, system in self._db.execute(sql, (task_id,)).fetchall():
            lines = [TranscriptLine("system", system)] if system else []
            for attempt, messages in groupby(self.messages(conversation_id), key=lambda message: message[0]):
                lines += (line for _, kind, body in messages for line in _lines(kind, body))
                found.append(Exchange(attempt=attempt, agent=agent, role=role, lines=lines))
                lines = []
        return sorted(found, key=lambda exchange: exchange.attempt)


class Notepad:
    def __init__(self, db: Database, run_id: str) -> None:
        self._db, self._run_id = db, run_id

    def append(self, task: str, agent: str, text: str) -> None:
        self._db.insert("notes", run_id=self._run_id, task=task, agent=agent, text=text)

    def text(self) -> str:
        rows = self._db.execute("SELECT task, agent, text FROM notes WHERE run_id = ? ORDER BY id", (self._run_id,))
        return "\n".join(f"[{agent} in {task or 'the run'}] {text}" for task, agent, text in rows)


def _lines(kind: MessageKind, body: Json) -> Iterator[TranscriptLine]:
    if kind != "reply" or body.get("text"):
        yield TranscriptLine(kind, body["text"], body.get("tool"), body.get("failed", False))
    for call in body.get("calls", ()):
        yield TranscriptLine("call", call["arguments"], call["name"])
