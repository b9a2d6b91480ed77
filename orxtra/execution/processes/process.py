"""A child process in a session of its own, and the pipes to and from it.

asyncio's subprocesses cost nearly twice as much to start, and their `wait` hangs while a background child holds a pipe.
Here nothing waits for a pipe to close.
"""

import asyncio
import errno
import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from orxtra.core.errors import TaskError, Unavailable
from orxtra.execution.capture import Transcript
from orxtra.execution.processes.ending import MARK_VARIABLE, PidJournal, end_session, has_members
from orxtra.execution.processes.starting import start

QUICK = 0.02  # Most commands have ended by then. Reading their pipes once, at the end, costs less than watching them.
CHUNK = 64 * 1024
LARGEST_PIPE = 1024 * 1024
CODE_LOST = 255  # another part of the program has reaped it, so it must not count as a success

Sink = Callable[[bytes], None]  # given each chunk, and an empty one at the end


class Pipes:
    """Our ends of a process's pipes. The methods that open one return the process's end."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sinks: dict[int, Sink] = {}
        self._unsent: dict[int, memoryview] = {}
        self._theirs: list[int] = []
        self._watched = False

    @property
    def is_reading(self) -> bool:
        """Whether any pipe from the process has yet to reach its end."""
        return bool(self._sinks)

    def capture(self, transcript: Transcript) -> tuple[int, int]:
        """Standard output and standard error. A merged transcript gets one pipe, which keeps the order."""
        stdout = self.collect(transcript.stdout.write)
        return stdout, stdout if transcript.stderr is transcript.stdout else self.collect(transcript.stderr.write)

    def collect(self, sink: Sink) -> int:
        ours, theirs = os.pipe()
        self._theirs.append(theirs)
        self.listen(ours, sink)
        return theirs

    def listen(self, descriptor: int, sink: Sink) -> None:
        """Take over a descriptor that is open already."""
        self._sinks[descriptor] = sink
        os.set_blocking(descriptor, False)

    def watch(self) -> None:
        """From now on, read from the pipes that are open as soon as there is something in them."""
        self._watched = True
        for descriptor in self._sinks:
            self._loop.add_reader(descriptor, self._read, descriptor)

    def feed(self, data: bytes) -> int:
        theirs, ours = os.pipe()
        self._theirs.append(theirs)
        self._unsent[ours] = memoryview(data)
        os.set_blocking(ours, False)
        self._loop.add_writer(ours, self._write, ours)
        return theirs

    def handed_over(self) -> None:
        """The process has its ends now."""
        while self._theirs:
            os.close(self._theirs.pop())

    def drain(self) -> None:
        """Take what is in the pipes at this moment, and no more than that from a writer that never stops."""
        for descriptor in list(self._sinks):
            for _ in range(LARGEST_PIPE // CHUNK):
                if not self._read(descriptor):
                    break

    def close(self) -> None:
        self.handed_over()
        self.drain()
        for descriptor in list(self._sinks):
            self._stop_reading(descriptor)
        for descriptor in list(self._unsent):
            self._stop_writing(descriptor)

    def _read(self, descriptor: int) -> bool:
        try:
            chunk = os.read(descriptor, CHUNK)
        except BlockingIOError:
            return False
        except ConnectionResetError:
            chunk = b""
        self._sinks[descriptor](chunk)
        if not chunk:
            self._stop_reading(descriptor)
        return bool(chunk)

    def _write(self, descriptor: int) -> None:
        unsent = self._unsent[descriptor]
        try:
            unsent = self._unsent[descriptor] = unsent[os.write(descriptor, unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            unsent = unsent[:0]
        if not unsent:
            self._stop_writing(descriptor)

    def _stop_reading(self, descriptor: int) -> None:
        del self._sinks[descriptor]
        if self._watched:
            self._loop.remove_reader(descriptor)
        os.close(descriptor)

    def _stop_writing(self, descriptor: int) -> None:
        del self._unsent[descriptor]
        self._loop.remove_writer(descriptor)
        os.close(descriptor)


class Process:
    """Starts when it is made. Whoever makes one must `end` it."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        journal: PidJournal,
        transcript: Transcript,
        stdin: str = "",
        stdio: tuple[int, int] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._exited, self._code = asyncio.Event(), CODE_LOST
        self._pipes = Pipes()
        self._journal = journal
        try:
            stdout, stderr = self._pipes.capture(transcript)
            feed = self._pipes.feed(stdin.encode(errors="replace")) if stdin else _null_device()
            self._entry = journal.begin(os.fstat(stderr).st_ino)
        except Unavailable:
            self._pipes.close()
            raise
        except OSError as error:
            self._pipes.close()
            raise _why_not_started(error, argv, cwd, env) from error
        try:
            feed, stdout = stdio or (feed, stdout)
            variables = {**env, "PWD": str(cwd), MARK_VARIABLE: self._entry.mark}
            self._pid = start(argv, str(cwd), variables, (feed, stdout, stderr), pass_fds)
        except (OSError, ValueError) as error:
            self._release()
            raise _why_not_started(error, argv, cwd, env) from error
        self._pipes.handed_over()
        journal.confirm(self._entry, self._pid)
        self._watch_pipes = self._loop.call_later(QUICK, self._pipes.watch)
        self._watch()

    @property
    def running(self) -> bool:
        return not (self._exited.is_set() or self._collect(os.WNOHANG))

    async def wait(self) -> int:
        """The exit code of the process itself. What it started may still be running."""
        await self._exited.wait()
        return self._code

    def linger(self) -> None:
        """It has exited, and what it started will stay for a while."""
        self._journal.confirm(self._entry, self._pid)

    async def end(self) -> None:
        try:
            # What has moved to a group of its own, as `timeout` does, is no member, but it may still hold a pipe.
            if not self._exited.is_set() or self._pipes.is_reading or has_members(self._pid):
                await end_session(self._pid)
        finally:
            self._watch_pipes.cancel()
            self._release()

    def _release(self) -> None:
        self._pipes.close()
        self._journal.end(self._entry)

    def _watch(self) -> None:
        try:
            descriptor = os.pidfd_open(self._pid)
        except (AttributeError, OSError):  # macOS, or Linux before 5.3
            threading.Thread(target=self._reap_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(descriptor, self._reap, descriptor)

    def _reap(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        self._collect()
        self._note_exit()

    def _reap_in_thread(self) -> None:
        self._collect()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._note_exit)

    def _collect(self, flags: int = 0) -> bool:
        """Take its exit code, and return whether it has exited."""
        with suppress(ChildProcessError):  # it has been reaped already
            pid, status = os.waitpid(self._pid, flags)
            if not pid:
                return False
            self._code = os.waitstatus_to_exitcode(status)
        return True

    def _note_exit(self) -> None:
        self._pipes.drain()
        self._exited.set()


@cache
def _null_device() -> int:
    return os.open(os.devnull, os.O_RDWR)


def require_program(program: str, cwd: Path, env: Mapping[str, str]) -> None:
    """Raise as `Process` would, for a program that another is to start. That one would only exit with 1."""
    search = os.pathsep.join(os.path.join(cwd, folder) for folder in os.get_exec_path(env))
    if not (os.path.exists(cwd / program) if "/" in program else shutil.which(program, path=search)):
        raise _why_not_started(OSError(errno.ENOENT, os.strerror(errno.ENOENT)), [program], cwd, env)


def _why_not_started(error: Exception, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> TaskError:
    values = [*argv, *env.values()]
    if any("\0" in value for value in values):
        return TaskError("a value holds a NUL character, which no argument can; pass it with `stdin`", final=True)
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
        character = error.object[error.start]
        advice = "use a UTF-8 locale, or set PYTHONUTF8=1"
        return TaskError(f"this locale ({error.encoding}) cannot pass {character!r} to a command; {advice}", final=True)
    if not isinstance(error, OSError):
        return TaskError(f"cannot start {argv[0]!r}: {error}", final=True)
    if error.errno == errno.E2BIG:
        largest = max(len(value.encode(errors="replace")) for value in values)
        return TaskError(
            f"the command and its values are too large for the system (the largest has {largest:,} bytes); "
            "pass a large value with `stdin`",
            final=True,
        )
    if not os.path.isdir(cwd):
        return TaskError(f"cannot run in {cwd}: there is no such folder")
    missing = error.errno == errno.ENOENT and "/" not in argv[0]
    return TaskError(f"cannot start {argv[0]!r}: {'command not found' if missing else error.strerror}")
