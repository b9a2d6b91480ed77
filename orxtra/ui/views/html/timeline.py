"""Lay out a run's attempts on a time axis. Pauses are compressed, so that a long wait leaves the work legible."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import floor, log10
from typing import NamedTuple

from orxtra.store.overview import Span
from orxtra.ui.views.tree import Node

PAUSES_SHARE = 0.12  # of the time at work, for all pauses together
MAX_TICKS = 6
CLOCK_STEPS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)
MAX_SIBLINGS, ROWS_OF_LONG_LIST, MAX_ROWS = 30, 12, 300


class Interval(NamedTuple):
    """`left` and `width` are percentages of the axis."""

    left: float
    width: float
    seconds: float


class Bar(NamedTuple):
    attempt: int
    style: str
    at: Interval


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
        self._positions = list(accumulate(lengths, initial=0.0))

    def position(self, moment: float) -> float:
        after = bisect_right(self._moments, moment)
        if after in (0, len(self._moments)):
            return 100.0 if after else 0.0
        (earlier, later), (left, right) = self._moments[after - 1 : after + 1], self._positions[after - 1 : after + 1]
        return 100 * (left + (right - left) * (moment - earlier) / (later - earlier)) / (self._positions[-1] or 1)

    def interval(self, start: float, end: float | None) -> Interval:
        end = max(start, self._moments[-1] if end is None else end)
        left = self.position(start)
        return Interval(round(left, 2), round(self.position(end) - left, 2), end - start)

    def bars(self, node: Node, spans: list[Span]) -> Iterator[Bar]:
        """A bar for each attempt. The last has the task's own colour, unless the task has been reset since."""
        for span in spans:
            is_current = span is spans[-1] and node.task.state != "created"
            style = node.look.style if is_current else "red" if span.failed else "dim"
            yield Bar(span.attempt, style, self.interval(span.started, span.ended))

    def pauses(self) -> list[Interval]:
        return [self.interval(earlier[1], later[0]) for earlier, later in pairwise(self._stints)]

    def ticks(self) -> Iterator[tuple[float, str]]:
        """Yield the position and label of each tick. Ticks count working time only."""
        step, number, before = _round_step(max(self.worked / MAX_TICKS, 0.001)), 0, 0.0
        for start, end in self._stints:
            while number * step - before < end - start:
                yield round(self.position(start + number * step - before), 2), _label(number * step)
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


class HiddenRows(NamedTuple):
    """A placeholder row for the children that only a search shows."""

    parent: Node | None
    siblings: int  # those that are shown included


def rows(top: list[Node]) -> list[Node | HiddenRows]:
    """Choose the timeline's rows. Of many siblings, keep the most urgent, the most retried and the slowest."""
    found: list[Node | HiddenRows] = []

    def add(parent: Node | None, siblings: list[Node]) -> None:
        shown = siblings
        if len(found) > MAX_ROWS and parent:
            shown = []
        elif len(siblings) > (MAX_SIBLINGS if parent else MAX_ROWS):
            chosen = set(sorted(siblings, key=_row_priority)[:ROWS_OF_LONG_LIST])
            shown = [node for node in siblings if node in chosen]
        for node in shown:
            found.append(node)
            add(node, node.children)
        if len(shown) < len(siblings):
            found.append(HiddenRows(parent, len(siblings)))

    add(None, top)
    return found


def _row_priority(node: Node) -> tuple[bool, int, int, float]:
    return node.look.style == "dim", node.urgency, -node.task.attempts, -(node.seconds or 0)
