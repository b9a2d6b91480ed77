"""What is learned across runs: Overseers' lessons, found by tag and by search, and how each agent has done."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from orxtra.core.data import Json, from_json, plain, to_json
from orxtra.core.errors import NotFound
from orxtra.core.events import iso_time
from orxtra.store.database import LARGEST_ID, Queries

MAX_SEARCH_WORDS = 200
STOP_WORDS = re.compile(
    r"a|all|an|and|any|are|as|at|be|but|by|can|do|for|from|has|have|if|in|into|is|it|its|no|not|of|on|or|so"
    r"|that|the|then|there|this|to|was|what|when|which|will|with|you|your"
)
TAG_WEIGHT = 5

RECENT = 20  # only this many tasks count towards a score, so that old results do not hide a change


@dataclass(frozen=True, kw_only=True)
class Lesson:
    id: int
    text: str
    tags: list[str]
    permanent: bool
    workflow: str | None  # None if it applies to every workflow
    run_id: str
    written: str


class Lessons(Queries):
    def add(self, text: str, tags: Sequence[str], *, workflow: str | None, run_id: str) -> int:
        """Return the lesson's id. Adding the same text again only replaces its tags."""
        table = self._db.table("lessons")
        for known in table.rows_where("text = ? AND workflow IS ?", [text, workflow], select="rowid AS id", limit=1):
            table.update(known["id"], {"tags": list(tags)})
            return int(known["id"])
        row = {"text": text, "tags": list(tags), "workflow": workflow, "run_id": run_id, "written": time.time()}
        return table.insert(row).last_rowid or 0

    def all(self) -> list[Lesson]:
        return list(map(_as_lesson, self._db.table("lessons").rows_where(select="rowid AS id, *", order_by="rowid")))

    def search(self, text: str, *, workflow: str | None = None, limit: int = -1) -> list[Lesson]:
        """The lessons that share a word with the text, best first. With a `workflow`, only those that apply to it."""
        words = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))
        query = " OR ".join([f'"{word}"' for word in words if not STOP_WORDS.fullmatch(word)][:MAX_SEARCH_WORDS])
        sql = f"""SELECT rowid AS id, * FROM lessons
                  WHERE lessons MATCH ?1 AND (?2 IS NULL OR workflow IS NULL OR workflow = ?2)
                  ORDER BY bm25(lessons, 1, {TAG_WEIGHT}) LIMIT ?3"""
        return list(map(_as_lesson, self._db.utils.query(sql, (query, workflow, limit)))) if query else []

    def remove(self, lesson_id: int) -> None:
        table = self._db.table("lessons")
        if not (0 < lesson_id <= LARGEST_ID and table.count_where("rowid = ?", [lesson_id])):
            raise NotFound(f"there is no lesson {lesson_id}")
        table.delete(lesson_id)


def _as_lesson(row: dict[str, Json]) -> Lesson:
    decoded = {"tags": from_json(row["tags"]), "written": iso_time(row["written"])}
    return Lesson(**{**row, **decoded, "permanent": row["workflow"] is None})


@dataclass(frozen=True, kw_only=True)
class Performance:
    """One agent's work on one task."""

    succeeded: bool
    seconds: float
    tokens: int
    quality: int


@dataclass(frozen=True, kw_only=True)
class TrackRecord:
    agent: str
    domains: list[str]
    tasks: int
    recent: list[Performance]


class TrackRecords(Queries):
    def add(self, agent: str, domains: Sequence[str], performance: Performance) -> None:
        self._db.insert("track_records", agent=agent, domains=to_json(domains), **plain(performance))

    def of(self, agent: str) -> TrackRecord:
        table = self._db.table("track_records")
        rows = list(table.rows_where("agent = ?", [agent], order_by="id DESC", limit=RECENT))
        return TrackRecord(
            agent=agent,
            domains=from_json(rows[0]["domains"]) if rows else [],
            tasks=table.count_where("agent = ?", [agent]),
            recent=[Performance(**{name: row[name] for name in Performance.__dataclass_fields__}) for row in rows],
        )

    def all(self) -> list[TrackRecord]:
        rows = self._db.table("track_records").rows_where(select="DISTINCT agent", order_by="agent")
        return [self.of(row["agent"]) for row in rows]

    def effort(self, task_id: int, agent: str, *, first_attempt: int) -> tuple[int, bool]:
        """The tokens that the agent has used on a task from that attempt on, and whether it has used a tool."""
        sql = """SELECT total(json_extract(body, '$.tokens.input') + json_extract(body, '$.tokens.output')),
                        max(json_extract(body, '$.tool') NOT IN ('start_task', 'end_task')
                            AND json_extract(body, '$.failed') IS NULL)
                 FROM conversations JOIN messages ON conversation_id = conversations.id
                 WHERE task_id = ? AND agent = ? AND role = 'worker' AND attempt >= ?"""
        tokens, used_tools = self._db.execute(sql, (task_id, agent, first_attempt)).fetchone()
        return round(tokens), bool(used_tools)
