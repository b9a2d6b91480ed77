"""The `Executor` interface, which runs every command, user function and file tool, locally or on a cluster.

Cancelling a call ends its processes before the cancellation goes on, which is also how time-outs work.
A call that cannot start, or whose Python raises or dies, raises `TaskError` (final for `NonRetryableError`).
One whose worker vanishes raises `WorkLost`.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.execution.capture import Transcript

T = TypeVar("T")
OnCheckpoint = Callable[[Json], Awaitable[None] | None]


@dataclass(frozen=True, kw_only=True)
class SecretFilter:
    """Keeps every secret from a process, except the `passed` ones."""

    listed: frozenset[str] = frozenset()
    passed: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """What processes may do with these paths and all below them. Of two rules, that for the longer path decides.

    They may always write the folder that they work in and, if that is in a private copy, all of the copy.
    """

    read_only: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    linked: Sequence[Path] = ()  # shared with the user: writable, except in the strict form
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)  # what is shown in place of a hidden file


@dataclass(frozen=True, kw_only=True)
class ExecEnvironment:
    """Where a task's work happens, and what it may see there."""

    folder: Path  # the workspace, or the task's copy; first on the import path
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the executor's own environment
    secret_filter: SecretFilter | None = None
    confinement: Confinement | None = None  # of commands and Python, where bubblewrap works
    sandbox: bool = False  # commands run in the strict form, or not at all
    runs_on: str | None = None
    on_worker: Callable[[str], None] | None = None  # told the name of the cluster worker that takes the work
    while_queued: Callable[[], AbstractContextManager[object]] = nullcontext  # around each wait for a free worker


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)  # on top of the `ExecEnvironment`'s
    cwd: str | None = None  # relative to the `ExecEnvironment`'s folder
    stdin: str = ""
    # These three serve only on this machine.
    stdio: tuple[int, int] | None = None  # descriptors to take the place of `stdin` and of the captured output
    pass_fds: Sequence[int] = ()
    writable: Sequence[Path] = ()  # more paths that it may write when it is confined


@dataclass(frozen=True, kw_only=True)
class ScriptVerdict:
    """A `CheckResult`, less its `fix`, which stays in the process that made it."""

    passed: bool
    message: str = ""
    details: Json = None
    fixable: bool = False


class Python(Protocol):
    """A fresh process for each call to a user's Python. What it prints goes to the transcript."""

    async def call(
        self, target: str, args: Sequence[Any] = (), on_checkpoint: OnCheckpoint | None = None
    ) -> Json | ScriptVerdict:
        """Call `module:function`, plain or async.

        The `checkpoint` of a `TaskContext` among `args` returns once `on_checkpoint` has, and raises if that
        raises `TaskError`. A value past the limit on outputs comes back as `CutText`.
        """

    async def fix(self) -> None:
        """Call the `fix` of the last verdict."""


class Executor(Protocol):
    def variables(self, environment: ExecEnvironment) -> dict[str, str]:
        """The environment variables that a process would get on this machine."""

    async def run(self, environment: ExecEnvironment, command: Command, transcript: Transcript) -> int:
        """Run a command, end its process group, and return its exit code (negative for a signal)."""

    def lingering(
        self, environment: ExecEnvironment, command: Command, transcript: Transcript
    ) -> AbstractAsyncContextManager[int]:
        """Like `run`, but what the command started in the background lives until the block is left."""

    def python(self, environment: ExecEnvironment, transcript: Transcript) -> AbstractAsyncContextManager[Python]: ...

    async def apply(self, environment: ExecEnvironment, function: Callable[..., T], *args: Any) -> T:
        """Call one of orxtra's own blocking functions where the files are, as `function(folder, *args)`."""

    async def aclose(self) -> None: ...


async def store_checkpoint(on_checkpoint: OnCheckpoint | None, data: Json) -> TaskError | None:
    """Returns the refusal, if there is one, for the user's `checkpoint` to raise."""
    try:
        if on_checkpoint and isinstance(storing := on_checkpoint(data), Awaitable):
            await storing
    except TaskError as refusal:
        return refusal
    return None
