"""Which of a task's children may start next. It does no I/O, and its work for each child and dependency is constant."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto


class Outcome(Enum):
    SUCCEEDED = auto()
    SKIPPED = auto()
    FAILED = auto()  # or it can no longer run


class Decision(Enum):
    START = auto()
    SKIP = auto()


@dataclass(slots=True)
class _Countdown:
    left: int
    run_after: str
    saw_skip: bool = False


class ReadyQueue:
    """Tell it of children with `add` and `end`, then act on its `decisions`. Each of them must be ended in turn."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._dependents: dict[str, list[str]] = {}  # of those that have not ended
        self.open: dict[str, _Countdown] = {}
        self.outcomes: dict[str, Outcome] = {}
        self._started: set[str] = set()
        self._to_start: deque[str] = deque()
        self._to_skip: deque[str] = deque()

    def add(self, name: str, depends_on: Sequence[str], run_after: str, *, held: bool = False) -> None:
        """A held child also waits for `release`."""
        self.open[name] = _Countdown(len(depends_on) + 1, run_after)
        for dependency in depends_on:
            if dependency not in self.outcomes:
                self._dependents.setdefault(dependency, []).append(name)
            elif not self._count(name, self.outcomes[dependency]):
                self.end(name, Outcome.FAILED)
        if not held:
            self.release(name)

    def release(self, name: str) -> None:
        self._count(name, Outcome.SUCCEEDED)

    def end(self, name: str, outcome: Outcome) -> None:
        endings = [(name, outcome)]
        while endings:
            name, outcome = endings.pop()
            dependents = self._dependents.pop(name, ())
            self.outcomes[name] = outcome
            self.open.pop(name, None)
            self._started.discard(name)
            endings += [(each, Outcome.FAILED) for each in dependents if not self._count(each, outcome)]

    def decisions(self) -> Iterator[tuple[str, Decision]]:
        while self._to_skip or (self._to_start and (self._limit is None or len(self._started) < self._limit)):
            decision = Decision.SKIP if self._to_skip else Decision.START
            name = (self._to_skip or self._to_start).popleft()
            if name in self.open:
                self._started.add(name)
                yield name, decision

    def _count(self, name: str, dependency: Outcome) -> bool:
        """Count down one dependency. False if that means the child can never run."""
        countdown = self.open.get(name)
        if countdown is None:
            return True
        if dependency is Outcome.FAILED and countdown.run_after != "any":
            return False
        countdown.saw_skip |= dependency is Outcome.SKIPPED
        countdown.left -= 1
        if countdown.left == 0:
            skipped = countdown.saw_skip and countdown.run_after == "success"
            (self._to_skip if skipped else self._to_start).append(name)
        return True
