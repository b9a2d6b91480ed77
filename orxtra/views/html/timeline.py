"""A run's attempts along a line of time. A pause takes little of it, so that a night's wait leaves the work legible."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import floor, log10
from typing import NamedTuple

from orxtra.operations.overview import Overview
from orxtra.views.html.nodes import Node

PAUSES_SHARE = 0.12  # of the time at work, for all pauses together
MOST_TICKS = 6
CLOCK_STEPS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
MOST_SIBLINGS, SHOWN_OF_MANY, MOST_ROWS = 30, 12, 300


class Stretch(NamedTuple):
    """In per cent of the line."""

    left: float
    width: float
    seconds: float


class Axis:
    def __init__(self, stints: list[tuple[float, float]]) -> None:
        self._stints = stints
        self.worked = sum(end - start for start, end in stints)
        self._moments = list(accumulate((moment for stint in stints for moment in stint), max)) or [0.0, 0.0]
        longest_pause = self.worked * PAUSES_SHARE / max(len(stints) - 1, 1)
        lengths = (
            min(later - earlier, longest_pause) if place % 2 else later - earlier
            for place, (earlier, later) in enumerate(pairwise(self._moments))
        )
        self._places = list(accumulate(lengths, initial=0.0))

    def place(self, moment: float) -> float:
        after = bisect_right(self._moments, moment)
        if after in (0, len(self._moments)):
            return 100.0 if after else 0.0
        (earlier, later), (left, right) = self._moments[after - 1 : after + 1], self._places[after - 1 : after + 1]
        return 100 * (left + (right - left) * (moment - earlier) / (later - earlier)) / (self._places[-1] or 1)

    def stretch(self, start: float, end: float | None) -> Stretch:
        end = max(start, self._moments[-1] if end is None else end)
        left = self.place(start)
        return Stretch(round(left, 2), round(self.place(end) - left, 2), end - start)

    def pauses(self) -> list[Stretch]:
        return [self.stretch(earlier[1], later[0]) for earlier, later in pairwise(self._stints)]

    def ticks(self) -> Iterator[tuple[float, str]]:
        """Round amounts of time at work, and where each falls."""
        step, number, before = _round_step(max(self.worked / MOST_TICKS, 0.001)), 0, 0.0
        for start, end in self._stints:
            while number * step - before < end - start:
                yield round(self.place(start + number * step - before), 2), _label(number * step)
                number += 1
            before += end - start


def _round_step(least: float) -> float:
    if 10 < least <= CLOCK_STEPS[-1]:
        return next(step for step in CLOCK_STEPS if step >= least)
    unit = 10.0 ** floor(log10(least))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)


def _label(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 3600 else (60, "m") if seconds >= 60 else (1, "s")
    return f"{round(seconds / size, 3 if size == 1 else 2):g}{unit}"


class Bar(NamedTuple):
    attempt: int
    style: str
    at: Stretch


class Fold(NamedTuple):
    """In place of the children that have no row until they are searched for."""

    parent: Node | None
    hidden: int


@dataclass(frozen=True)
class Timeline:
    seen: Overview
    axis: Axis

    def bars(self, node: Node) -> list[Bar]:
        spans = self.seen.spans.get(node.task.path, [])
        return [
            Bar(
                span.attempt,
                node.look.style if span is spans[-1] and node.task.state != "created" else _past_style(span.failed),
                self.axis.stretch(span.started, span.ended),
            )
            for span in spans
        ]


def _past_style(failed: bool) -> str:
    return "red" if failed else "dim"


def rows(top: list[Node]) -> list[Node | Fold]:
    """Of a long list of siblings, only the most urgent, the most retried and the slowest."""
    found: list[Node | Fold] = []

    def add(parent: Node | None, siblings: list[Node]) -> None:
        shown = siblings
        if len(found) > MOST_ROWS and parent:
            shown = []
        elif len(siblings) > (MOST_SIBLINGS if parent else MOST_ROWS):
            chosen = set(sorted(siblings, key=_interest)[:SHOWN_OF_MANY])
            shown = [node for node in siblings if node in chosen]
        for node in shown:
            found.append(node)
            add(node, node.children)
        if len(shown) < len(siblings):
            found.append(Fold(parent, len(siblings) - len(shown)))

    add(None, top)
    return found


def _interest(node: Node) -> tuple[bool, int, int, float]:
    return node.look.style == "dim", node.urgency, -node.task.attempts, -(node.seconds or 0)
