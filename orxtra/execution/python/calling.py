"""Our side of a call to a user's Python. See `child` for the other."""

import asyncio
import io
import json
import os
import pickle
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.execution.capture import CutText, Transcript
from orxtra.execution.executor import ExecEnvironment, OnCheckpoint, ScriptVerdict, store_checkpoint
from orxtra.execution.processes.ending import MARK_VARIABLE, PidJournal, describe_exit, end_session, has_members
from orxtra.execution.processes.environment import python_argv
from orxtra.execution.processes.process import Pipes, Process
from orxtra.execution.python.importing import path_from
from orxtra.execution.sandbox import confined

TIME_TO_EXIT = 1.0  # seconds for a finished call's `atexit` handlers and threads


class ForkServer:
    """Starts the server on first need, and asks it for processes. A fork costs a tenth of a new interpreter."""

    def __init__(
        self, python: str, settings: dict[str, str], journal: PidJournal, environment: ExecEnvironment
    ) -> None:
        self._python, self._settings, self._environment = python, settings, environment
        self.transcript = Transcript(merged=True)
        self._journal = journal
        self._running: tuple[Process, socket.socket] | None = None
        self._turn = asyncio.Lock()

    async def fork(self, descriptors: Sequence[int]) -> None:
        async with self._turn:
            if self._running and not self._running[0].running:
                await self.close()
            self._running = self._running or self._start()
            while True:
                try:
                    socket.send_fds(self._running[1], [b"f"], descriptors)
                    return
                except BlockingIOError:  # hundreds of requests are ahead of this one
                    await asyncio.sleep(0.01)

    async def close(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), 1)
            finally:
                await process.end()

    def _start(self) -> tuple[Process, socket.socket]:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            argv = python_argv("orxtra.execution.python.server", theirs.fileno(), python=self._python)
            process = Process(
                confined(argv, self._environment),
                cwd=Path("/"),
                env=self._settings,
                journal=self._journal,
                transcript=self.transcript,
                pass_fds=[theirs.fileno()],
            )
        return process, ours


class ForkedPython:
    """Each call gets a new process, so that it sees the code as it is now. The last one is kept for its `fix`."""

    def __init__(
        self, forks: ForkServer, journal: PidJournal, folder: Path, env: dict[str, str], transcript: Transcript
    ) -> None:
        self._forks = forks
        self._journal = journal
        self._folder = folder
        self._env = env
        self._transcript = transcript
        self._child: Child | None = None

    async def call(
        self, target: str, args: Sequence[Any] = (), on_checkpoint: OnCheckpoint | None = None
    ) -> Json | ScriptVerdict:
        await self.end()
        child = self._child = Child(self._journal)
        try:
            await child.start(self._forks, self._transcript)
        except OSError as error:
            raise TaskError(f"cannot start Python: {error.strerror}") from error
        env = {**self._env, "PWD": str(self._folder), MARK_VARIABLE: child.mark}
        return await self._ask(child, (self._folder, env, target, tuple(args)), on_checkpoint)

    async def fix(self) -> None:
        assert self._child, "there has been no verdict"
        await self._ask(self._child, "fix", None)

    async def end(self) -> None:
        if child := self._child:
            self._child = None
            await child.end()

    async def _ask(self, child: "Child", request: object, on_checkpoint: OnCheckpoint | None) -> Any:
        try:
            kind, content = await child.exchange(request)
            while kind == "checkpoint":
                kind, content = await child.exchange(await store_checkpoint(on_checkpoint, content))
        except BaseException:
            await self.end()
            raise
        if kind == "raised":
            raise TaskError(content["message"], final=content["final"])
        if kind == "verdict":
            return ScriptVerdict(**content)
        return CutText(content) if kind == "cut" else content


class Child:
    """One fork. Its death is told by the server, since a process that it started may hold the channel open."""

    def __init__(self, journal: PidJournal) -> None:
        self._loop = asyncio.get_running_loop()
        self._journal = journal
        self._entry = journal.begin()
        self.mark = self._entry.mark
        self._pipes = Pipes()
        self._channel: socket.socket | None = None
        self._pid = 0
        self._busy = True
        self._received = bytearray()
        self._exit_code: bytes | None = None  # empty if the server itself has died
        self._news = asyncio.Event()

    async def start(self, forks: ForkServer, transcript: Transcript) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._channel.setblocking(False)
            self._pipes.listen(os.dup(self._channel.fileno()), self._on_data)
            status = self._pipes.collect(self._on_exit)
            await forks.fork([theirs.fileno(), status, *self._pipes.capture(transcript)])
        self._pipes.watch()
        self._pipes.handed_over()
        try:
            _, self._pid = await self._receive()
        except TaskError as error:
            raise TaskError(f"cannot start Python: {forks.transcript.stderr.text().strip() or error}") from None
        self._journal.confirm(self._entry, self._pid)

    async def exchange(self, request: object) -> tuple[str, Any]:
        assert self._channel
        self._busy = True
        with suppress(ConnectionError):  # it has died, and we are about to hear how
            await self._loop.sock_sendall(self._channel, _pickled(request))
        kind, content = await self._receive()
        self._busy = kind == "checkpoint"
        self._pipes.drain()
        return kind, content

    async def end(self) -> None:
        try:
            if self._channel and not self._busy:
                with suppress(OSError, TimeoutError):
                    self._channel.shutdown(socket.SHUT_WR)
                    async with asyncio.timeout(TIME_TO_EXIT):
                        await self._until(lambda: self._exit_code is not None)
        finally:
            try:
                if self._pid and has_members(self._pid):
                    await end_session(self._pid)
            finally:
                self._pipes.close()
                self._journal.end(self._entry)
                if self._channel:
                    self._channel.close()

    async def _receive(self) -> tuple[str, Any]:
        await self._until(lambda: self._received.endswith(b"\n") or self._exit_code is not None)
        if self._exit_code is not None:
            self._pipes.drain()
        if not self._received.endswith(b"\n"):
            how = describe_exit(int(self._exit_code)) if self._exit_code else "was lost"
            raise TaskError(f"the Python process {how} before the function returned")
        line, self._received = self._received, bytearray()
        try:
            kind, content = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise TaskError(f"the Python process gave an answer that cannot be read: {error}") from None
        return kind, content

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._news.clear()
            await self._news.wait()

    def _on_data(self, chunk: bytes) -> None:
        self._received += chunk
        self._news.set()

    def _on_exit(self, code: bytes) -> None:
        self._exit_code = self._exit_code or code
        self._news.set()


class _AnyVersionPickler(pickle.Pickler):
    """The child may be another version of Python, and 3.13 keeps `Path` in a module that the others lack."""

    def reducer_override(self, value: object) -> Any:
        return (path_from, (str(value),)) if isinstance(value, Path) else NotImplemented


def _pickled(request: object) -> bytes:
    stream = io.BytesIO()
    _AnyVersionPickler(stream, protocol=5).dump(request)
    return stream.getvalue()
