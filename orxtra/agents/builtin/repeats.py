"""Notices an agent that goes round in circles: the same call, with the same result, again and again."""

import json
from collections import deque

from orxtra.agents.models.interface import Call
from orxtra.core.errors import TaskError

REMEMBERED, WARN_AT, FAIL_AT = 30, 3, 5


class Repeats:
    def __init__(self, *, enabled: bool) -> None:
        self._recent: deque[tuple[str, str, str]] = deque(maxlen=REMEMBERED if enabled else 0)
        self._times, self._tool = 0, ""  # of the step's most repeated call

    def begin_step(self) -> None:
        self._times = 0

    def forget_calls(self) -> None:
        self._recent.clear()

    def add(self, call: Call, result: str) -> None:
        self._recent.append(entry := (call.name, json.dumps(call.parsed(), sort_keys=True), result))
        self._times, self._tool = max((self._times, self._tool), (self._recent.count(entry), call.name))

    def refuse_loop(self) -> None:
        if self._times >= FAIL_AT:
            raise TaskError(
                f"the agent is in a loop: it called {self._tool} {self._times} times with the same arguments and result"
            )

    def warning(self) -> str | None:
        if self._times < WARN_AT:
            return None
        return (
            f"Warning: you are repeating yourself. You have called {self._tool} {self._times} times with the same "
            f"arguments and the same result. At {FAIL_AT} this loop fails the attempt, so try something else."
        )
