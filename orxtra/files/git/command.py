"""Runs git so that no hook fires, nothing prompts, and the caller's environment cannot point it elsewhere."""

import asyncio
import logging
import os
import signal
import subprocess
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from orxtra.core.errors import TaskError
from orxtra.store.ownership import helper_locks

log = logging.getLogger(__name__)

# Set for a git hook, which may well start orxtra. They would aim every command at the user's own index.
REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")
SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "gc.auto=0")
ENVIRONMENT = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_FLUSH": "1"}
SECONDS_TO_END = 1
OWN_IDENTITY = {
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "orxtra"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "orxtra@localhost"),
}


class GitError(TaskError):
    """Git failed."""


class NoGit(GitError):
    """Git is not installed."""


@dataclass(frozen=True)
class Git:
    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()  # each is NAME=VALUE

    def __call__(self, *args: str | Path, stdin: bytes = b"", fine: tuple[int, ...] = (0,)) -> bytes:
        return self.run(*args, stdin=stdin, fine=fine).stdout

    def line(self, *args: str | Path, fine: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self(*args, fine=fine)).removesuffix("\n")

    def paths(self, *args: str | Path) -> list[str]:
        """For a command that is given `-z`."""
        return split(self(*args))

    def run(
        self, *args: str | Path, stdin: bytes = b"", fine: tuple[int, ...] = (0,), into: IO[bytes] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        with self.start(*args, into=into, errors=subprocess.PIPE) as process:
            output, errors = process.communicate(stdin)
        if process.returncode not in fine:
            raise _failure(args[0], errors)
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    async def cancellable(self, *args: str, stdin: bytes = b"") -> str:
        """For a command that may wait, for a person or the network. Cancelling it ends git and all that git started."""
        process = self.start(*args, errors=subprocess.PIPE)
        answer = asyncio.get_running_loop().run_in_executor(None, process.communicate, stdin)
        try:
            output, errors = await asyncio.shield(answer)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError, PermissionError):
                try:
                    os.killpg(process.pid, signal.SIGTERM)  # which lets git remove its locks
                    await asyncio.wait([answer], timeout=SECONDS_TO_END)
                finally:
                    os.killpg(process.pid, signal.SIGKILL)
            raise
        if process.returncode:
            raise _failure(args[0], errors)
        return os.fsdecode(output).removesuffix("\n")

    def start(
        self, *args: str | Path, into: IO[bytes] | None = None, errors: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        log.debug("git %s in %s", args[0], self.folder)
        inherited = {name: value for name, value in os.environ.items() if name not in REDIRECTING}
        try:
            with helper_locks() as locks:
                return subprocess.Popen(
                    ["git", *(word for setting in SETTINGS + self.settings for word in ("-c", setting)), *args],
                    cwd=self.folder,
                    env={**inherited, **ENVIRONMENT, **self.env},
                    stdin=subprocess.PIPE,
                    stdout=into or subprocess.PIPE,
                    stderr=errors,
                    pass_fds=locks,
                    start_new_session=True,  # so that Ctrl-C does not cut it short
                )
        except OSError as error:
            missing = error.filename == "git" and isinstance(error, FileNotFoundError)
            raise NoGit("git is not installed") if missing else GitError(f"git cannot be run: {error}") from error


class Session:
    """A git command that keeps running, and answers one request after another. It starts with the first."""

    def __init__(self, git: Git, *args: str, errors: int = subprocess.DEVNULL) -> None:
        self._git, self._args, self._errors = git, args, errors
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def answer_to(self, request: str) -> Iterator[IO[bytes]]:
        """The block reads all of the answer, or raises. Then the next request starts another process."""
        with self._lock:
            process, self._process = self._process, None
            if not process or process.poll() is not None:
                process = self._git.start(*self._args, errors=self._errors)
                weakref.finalize(self, _end, process)
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):  # the answer will be cut short
                process.stdin.write(os.fsencode(f"{request}\n"))
                process.stdin.flush()
            yield process.stdout
            self._process = process

    def close(self) -> None:
        """End its process now. The garbage collector may not come to that for hours."""
        with self._lock:
            if self._process:
                _end(self._process)


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _failure(command: str | Path, errors: bytes) -> GitError:
    return GitError(f"git {command} failed: {errors.decode(errors='replace').strip()}")


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(entries: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{entry}\0" for entry in entries))
