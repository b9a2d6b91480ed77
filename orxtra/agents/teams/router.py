"""Choosing among members that share a domain, by how each has done."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from orxtra.store.learning import TrackRecord

CONFIDENT_AFTER = 30  # tasks, done by the candidates together


@dataclass(frozen=True)
class Score:
    """All but `tasks` run from 0 to 1. `speed` and `cost` are 1 for the best of those compared."""

    agent: str
    tasks: int
    success_rate: float
    speed: float
    cost: float
    quality: float
    score: float


@dataclass(frozen=True)
class Choice:
    agent: str
    reason: Literal["learning", "best", "exploration"]


def confidence(records: Sequence[TrackRecord]) -> float:
    return min(sum(each.tasks for each in records) / CONFIDENT_AFTER, 1)


def choose(planned: str, records: Sequence[TrackRecord], exploration: float, chance: random.Random) -> Choice:
    if confidence(records) < 1:
        return Choice(planned, "learning")
    if chance.random() < exploration:
        return Choice(chance.choice(records).agent, "exploration")
    return Choice(max(scores(records), key=lambda each: (each.score, each.agent == planned)).agent, "best")


def scores(records: Sequence[TrackRecord]) -> list[Score]:
    """Of those that have done a task."""
    tried = [each for each in records if each.recent]
    return list(map(_score, tried, _thrift(tried, "seconds"), _thrift(tried, "tokens")))


def _score(record: TrackRecord, speed: float, cost: float) -> Score:
    success_rate = fmean(each.succeeded for each in record.recent)
    quality = fmean(each.quality for each in record.recent) / 100
    score = 0.35 * success_rate + 0.20 * speed + 0.20 * cost + 0.25 * quality
    return Score(record.agent, record.tasks, success_rate, speed, cost, quality, score)


def _thrift(records: Sequence[TrackRecord], measure: Literal["seconds", "tokens"]) -> list[float]:
    """Successes for what was spent, so that failing fast and cheaply earns nothing."""
    yields = [
        sum(each.succeeded for each in record.recent)
        / sum(max(getattr(each, measure), 0.001) for each in record.recent)
        for record in records
    ]
    return [each and each / max(yields) for each in yields]
