"""What orxtra adds to a Dask worker: a handler that serves each run's owner over a connection of its own.

It does the owner's jobs with a `LocalExecutor`, so that they behave as on the owner's machine.
"""

import asyncio
import hashlib
import os
import pickle
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Worker
from distributed.comm.core import Comm

import orxtra
from orxtra.core.contexts import CheckContext, TaskContext
from orxtra.core.data import Json
from orxtra.core.errors import TaskError, Unavailable
from orxtra.core.secrets import Secrets
from orxtra.execution.capture import Capture, CutText, Transcript
from orxtra.execution.cluster.link import (
    ANY,
    HANDLER,
    Greeting,
    Link,
    Outcome,
    Reply,
    Request,
    Welcome,
    rebased,
    slots_of,
)
from orxtra.execution.executor import Command, ExecEnvironment, Python, ScriptVerdict
from orxtra.execution.local import LocalExecutor
from orxtra.execution.processes.ending import worker_journal

WORKSPACE_VARIABLE = "ORXTRA_WORKER_WORKSPACE"
Slot = Callable[[str], AbstractAsyncContextManager[None]]


def versions() -> str:
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return f"orxtra {orxtra.__version__} (build {_build()}) on {python}"


@cache
def _build() -> str:
    """A hash of orxtra's code. Installs from different commits share a version number."""
    files = sorted(Path(orxtra.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:8]


def install(dask_worker: Worker) -> str:
    """Dask calls this on the worker. Its name, arguments and result must stay the same in every version."""
    if HANDLER not in dask_worker.handlers:
        dask_worker.handlers[HANDLER] = Service(dask_worker).serve
    return versions()


class Service:
    def __init__(self, worker: Worker) -> None:
        self._scratch = Path(worker.local_directory)
        slots = slots_of(worker.state.nthreads, worker.state.total_resources)
        self._slots = {name: asyncio.Semaphore(count) for name, count in slots.items()}
        self._runs: dict[str, tuple[Link, asyncio.Event]] = {}

    async def serve(self, comm: Comm) -> None:
        link = Link(comm)
        messages = link.messages()
        try:
            if greeting := await anext(messages, None):
                async with self._only_owner(greeting.journal.name, link):
                    await self._work_for(greeting, link, messages)
        except Unavailable as refusal:
            link.send(refusal)
            await anext(messages, None)  # the owner hangs up
        finally:
            link.close()

    async def _work_for(self, greeting: Greeting, link: Link, requests: AsyncIterator[Request]) -> None:
        workspace = _workspace_for(greeting)
        # Beside the owner's journal if possible, where a later owner on this machine finds it.
        journal = rebased(greeting.journal, greeting.workspace, workspace)
        if not os.access(journal.parent, os.W_OK):
            journal = self._scratch / journal.name
        journal = worker_journal(journal, os.urandom(4).hex())
        jobs = Jobs(link, greeting, workspace, journal, self._slot)
        link.send(Welcome(socket.gethostname(), os.getpid(), rebased(journal, workspace, greeting.workspace)))
        try:
            async for request in requests:
                jobs.accept(request)
        finally:
            await jobs.close()

    @asynccontextmanager
    async def _only_owner(self, run: str, link: Link) -> AsyncIterator[None]:
        """What this worker does for the run's last owner has ended before the new one is let in."""
        while run in self._runs:
            earlier, ended = self._runs[run]
            earlier.close()
            await ended.wait()
        self._runs[run] = link, asyncio.Event()
        try:
            yield
        finally:
            self._runs.pop(run)[1].set()

    @asynccontextmanager
    async def _slot(self, runs_on: str) -> AsyncIterator[None]:
        """An owner sends no more than there is room for, but it does not know what other owners send."""
        async with nullcontext() if runs_on == ANY else self._slots[runs_on], self._slots[ANY]:
            yield


def _workspace_for(greeting: Greeting) -> Path:
    workspace = Path(os.environ.get(WORKSPACE_VARIABLE) or greeting.workspace).absolute()
    advice = f"mount it there, or set {WORKSPACE_VARIABLE} on the worker to where it is mounted"
    if not os.path.isdir(workspace):
        raise Unavailable(f"it does not see the workspace at {workspace}; {advice}")
    if greeting.marker and not os.path.exists(rebased(greeting.marker, greeting.workspace, workspace)):
        raise Unavailable(f"its {workspace} is another folder than this run's workspace; {advice}")
    return workspace


class Jobs:
    def __init__(self, link: Link, greeting: Greeting, workspace: Path, journal: Path, slot: Slot) -> None:
        self.link = link
        self.slot = slot
        self.executor = LocalExecutor(workspace, journal)
        # The owner masks the secrets that it knows. Only we know this worker's.
        self.secrets = Secrets(os.environ, greeting.secrets, greeting.nonce)
        self._workspaces = greeting.workspace, workspace
        self._open: dict[int, Job] = {}

    def here(self, path: Path) -> Path:
        return rebased(path, *self._workspaces)

    def accept(self, request: Request) -> None:
        if request.action == "open":
            job = self._open[request.job] = Job(self, request.job, *request.args)
            job.task.add_done_callback(lambda _: self._open.pop(request.job).reply("ended"))
        elif request.action == "end":
            self._open[request.job].end()
        else:
            self._open[request.job].requests.put_nowait(request)

    async def close(self) -> None:
        tasks = [job.task for job in self._open.values()]
        for job in self._open.values():
            job.end()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.executor.close()


class Job:
    """Takes its requests in turn. What they leave running lasts until the job is ended."""

    def __init__(self, jobs: Jobs, number: int, environment: ExecEnvironment, merged: bool) -> None:
        self._jobs = jobs
        self._number = number
        env = {**environment.env, "ORXTRA_WORKER": f"{socket.gethostname()}:{os.getpid()}"}
        self._environment = replace(environment, folder=jobs.here(environment.folder), env=env)
        self._transcript = Transcript(merged=merged)
        self._held = AsyncExitStack()
        self._python: Python | None = None
        self.requests: asyncio.Queue[Request] = asyncio.Queue()
        self.task = asyncio.create_task(self._serve())

    def end(self) -> None:
        if not self.task.cancelling():  # a second cancellation would cut short the time between TERM and KILL
            self.task.cancel()

    def reply(self, kind: Outcome, content: object = None) -> None:
        printed = self._take(self._transcript.stderr), self._take(self._transcript.stdout)
        self._jobs.link.send(Reply(self._number, kind, content, printed))

    async def _serve(self) -> None:
        async with self._held:
            while True:
                request = await self.requests.get()
                try:
                    self.reply("returned", await self._perform(request))
                except Exception as error:
                    self.reply("raised", self._sendable(error))

    async def _perform(self, request: Request) -> object:
        if request.action == "apply":  # file tools are quick, and do not wait behind a test suite
            return await self._jobs.executor.apply(self._environment, *request.args)
        async with self._jobs.slot(self._environment.runs_on or ANY):
            return await getattr(self, f"_{request.action}")(*request.args)

    async def _run(self, command: Command) -> int:
        return await self._jobs.executor.run(self._environment, command, self._transcript)

    async def _linger(self, command: Command) -> int:
        return await self._held.enter_async_context(
            self._jobs.executor.lingering(self._environment, command, self._transcript)
        )

    async def _call(self, target: str, args: list[Any], kwargs: dict[str, Any]) -> Json | ScriptVerdict:
        self._python = await self._held.enter_async_context(
            self._jobs.executor.python(self._environment, self._transcript)
        )
        args = [
            replace(each, workspace=self._jobs.here(each.workspace))
            if isinstance(each, TaskContext | CheckContext)
            else each
            for each in args
        ]
        result = await self._python.call(target, args, kwargs, self._checkpoint)
        secrets = self._jobs.secrets
        if isinstance(result, ScriptVerdict):
            return replace(result, message=secrets.mask(result.message), details=secrets.mask_data(result.details))
        return CutText(secrets.mask(result)) if isinstance(result, CutText) else secrets.with_stand_ins(result)

    async def _fix(self) -> None:
        assert self._python
        await self._python.fix()

    async def _checkpoint(self, data: Json) -> None:
        if self._jobs.secrets.mask_data(data) != data:
            raise TaskError("a checkpoint cannot hold the value of a secret", final=True)
        self.reply("checkpoint", data)
        (refusal,) = (await self.requests.get()).args
        if refusal:
            raise refusal

    def _take(self, capture: Capture) -> tuple[bytes, int]:
        kept, left_out = capture.take()
        if self._jobs.secrets.found_in(kept):
            kept = self._jobs.secrets.with_stand_ins(kept.decode(errors="replace")).encode()
        return kept, left_out

    def _sendable(self, error: Exception) -> Exception:
        if type(error) is TaskError:
            return TaskError(self._jobs.secrets.mask(str(error)), final=error.final)
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            return TaskError(f"{type(error).__name__}: {error}")
        return error
