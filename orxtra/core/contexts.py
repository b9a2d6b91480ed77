"""What a user's Python is given, and what a check gives back. Contexts are built by keyword only, so they can grow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class CheckResult:
    """A check's verdict. When it has failed, `fix` is called once and the check runs again."""

    passed: bool
    message: str = ""
    details: Any = None
    fix: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.passed, str):  # or CheckResult("it is broken") would pass
            raise TypeError("CheckResult takes True or False first, and then the message")


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    run_id: str
    task_name: str
    attempt: int
    agent_output: Any = None
    variables: dict[str, Any] = field(default_factory=dict)
    workspace: Path


@dataclass(kw_only=True)
class TaskContext:
    run_id: str
    task_name: str
    attempt: int
    variables: dict[str, Any] = field(default_factory=dict)
    workspace: Path
    _checkpoint: Any = field(default=None, repr=False)
    _store: Callable[[Any], None] | None = field(default=None, repr=False)

    def checkpoint(self, data: Any) -> None:
        """Store JSON data before returning. It survives retries and crashes."""
        if self._store:
            self._store(data)
        self._checkpoint = data

    def get_checkpoint(self) -> Any:
        """The last checkpoint, or None."""
        return self._checkpoint


@dataclass(frozen=True, kw_only=True)
class StepCall:
    name: str
    arguments: Any
    result: str


@dataclass(frozen=True, kw_only=True)
class StepContext:
    """One step of an agent, as its validators see it. `cost_usd` is None for an unpriced model."""

    run_id: str
    task_name: str
    step: int
    text: str = ""
    calls: list[StepCall] = field(default_factory=list)
    cost_usd: float | None = None
