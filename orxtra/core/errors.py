"""What can go wrong: for a caller (`OrxtraError`, with its exit code) and for one attempt (`TaskError`)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class OrxtraError(Exception):
    """Something that a person can put right. It is shown as its problems, never as a traceback."""

    exit_code = 2

    def __init__(self, *problems: Problem | str) -> None:
        super().__init__(*problems)
        self.problems = [Problem(each) if isinstance(each, str) else each for each in problems]

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Refused(OrxtraError):
    """A wrong file, flag, input or answer. Nothing ran and nothing was stored."""


class NotFound(Refused):
    """There is no such run, task, item or name."""


class Conflict(Refused):
    """The request came too late, or the name is taken."""


class Unverified(Refused):
    """The caller has not proved who it is."""


class Forbidden(Refused):
    """The caller lacks the scope."""


@contextmanager
def refusing(kind: type[Exception], before: str = "", after: str = "") -> Iterator[None]:
    """Raise `Refused` in place of an error of this kind, with its message between those words."""
    try:
        yield
    except kind as error:
        raise Refused(f"{before}{error}{after}") from error


class Owned(OrxtraError):
    """Another process owns the run."""

    exit_code = 5


class Unavailable(OrxtraError):
    """The state file or a cluster cannot be used just now. The run stays resumable."""

    exit_code = 6


class TaskError(Exception):
    """Fails the current attempt. A `final` one also ends the task, whatever retries are left."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class WorkKept(TaskError):
    """Finished work could not be stored or landed, as on a full disk. A resume goes on without doing it again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, final=True)


class WorkLost(Exception):
    """Work was begun, and nobody knows how it ended. It is an interruption, not a failure."""


class NonRetryableError(Exception):
    """Raise this in a callable to end its task with no more attempts."""
