"""What orxtra adds to a Dask worker: a handler that serves each run's owner over a connection of its own.

It does the owner's jobs with a `LocalExecutor`, so that they behave as on the owner's machine.
"""

import asyncio
import hashlib
import os
import pickle
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from distributed import Worker
from distributed.comm.core import Comm

import orxtra
from orxtra.core.contexts import CheckContext, TaskContext
from orxtra.core.data import Json
from orxtra.core.errors import TaskError, Unavailable
from orxtra.core.secrets import Secrets
from orxtra.execution.capture import Capture, CutText, Transcript
from orxtra.execution.cluster.link import ANY, HANDLER, Greeting, Link, Outcome, Reply, Request, Welcome, slots_of
from orxtra.execution.executor import ExecEnvironment, Python, ScriptVerdict
from orxtra.execution.local import LocalExecutor
from orxtra.execution.processes.ending import worker_journal

WORKSPACE_VARIABLE = "ORXTRA_WORKER_WORKSPACE"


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
        self.scratch = Path(worker.local_directory)
        # An owner sends no more than there is room for, but it does not know what other owners send.
        slots = slots_of(worker.state.nthreads, worker.state.total_resources)
        self.slots = {name: asyncio.Semaphore(count) for name, count in slots.items()}
        self._runs: dict[str, tuple[Link, asyncio.Event]] = {}

    async def serve(self, comm: Comm) -> None:
        link = Link(comm)
        messages = link.messages()
        try:
            if greeting := await anext(messages, None):
                async with self._only_owner(greeting.journal.name, link):
                    await Owner(self, link, greeting).serve(messages)
        except Unavailable as refusal:
            link.send(refusal)
            await anext(messages, None)  # the owner hangs up
        finally:
            link.close()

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


class Owner:
    """One run's owner, as this worker sees it."""

    def __init__(self, service: Service, link: Link, greeting: Greeting) -> None:
        self.link, self.slots, self._greeting = link, service.slots, greeting
        self._workspace = workspace = Path(os.environ.get(WORKSPACE_VARIABLE) or greeting.workspace).absolute()
        advice = f"mount it there, or set {WORKSPACE_VARIABLE} on the worker to where it is mounted"
        if not os.path.isdir(workspace):
            raise Unavailable(f"it does not see the workspace at {workspace}; {advice}")
        if greeting.marker and not os.path.exists(self.here(greeting.marker)):
            raise Unavailable(f"its {workspace} is another folder than this run's workspace; {advice}")
        # Beside the owner's journal if possible, where a later owner on this machine finds it.
        journal = self.here(greeting.journal)
        if not os.access(journal.parent, os.W_OK):
            journal = service.scratch / journal.name
        self._journal = worker_journal(journal, os.urandom(4).hex())
        self.executor = LocalExecutor(workspace, self._journal)
        # The owner masks the secrets that it knows. Only we know this worker's.
        self.secrets = Secrets(os.environ, greeting.secrets, greeting.nonce)
        self.jobs: dict[int, Job] = {}

    def here(self, path: Path) -> Path:
        return _rebased(path, self._greeting.workspace, self._workspace)

    async def serve(self, requests: AsyncIterator[Request]) -> None:
        journal = _rebased(self._journal, self._workspace, self._greeting.workspace)
        self.link.send(Welcome(socket.gethostname(), os.getpid(), journal))
        try:
            async for request in requests:
                if request.action == "open":
                    self.jobs[request.job] = Job(self, request.job, *request.args)
                elif request.action == "end":
                    self.jobs[request.job].end()
                else:
                    self.jobs[request.job].requests.put_nowait(request)
        finally:
            for job in self.jobs.values():
                job.end()
            await asyncio.gather(*(job.task for job in self.jobs.values()), return_exceptions=True)
            await self.executor.aclose()


def _rebased(path: Path, old: Path, new: Path) -> Path:
    return new / path.relative_to(old) if path.is_relative_to(old) else path


class Job:
    """Takes its requests in turn. What they leave running lasts until the job is ended."""

    def __init__(self, owner: Owner, number: int, environment: ExecEnvironment, merged: bool) -> None:
        self._owner, self._number, self._secrets = owner, number, owner.secrets
        env = {**environment.env, "ORXTRA_WORKER": f"{socket.gethostname()}:{os.getpid()}"}
        self._environment = replace(environment, folder=owner.here(environment.folder), env=env)
        self._transcript = Transcript(merged=merged)
        self._held = AsyncExitStack()
        self._python: Python | None = None
        self.requests: asyncio.Queue[Request] = asyncio.Queue()
        self.task = asyncio.create_task(self._serve())
        self.task.add_done_callback(lambda _: owner.jobs.pop(number).reply("ended"))

    def end(self) -> None:
        if not self.task.cancelling():  # a second cancellation would cut short the time between TERM and KILL
            self.task.cancel()

    def reply(self, kind: Outcome, content: object = None) -> None:
        printed = self._take(self._transcript.stderr), self._take(self._transcript.stdout)
        self._owner.link.send(Reply(self._number, kind, content, printed))

    async def _serve(self) -> None:
        async with self._held:
            while True:
                request = await self.requests.get()
                try:
                    self.reply("returned", await self._perform(request))
                except Exception as error:
                    self.reply("raised", self._sendable(error))

    async def _perform(self, request: Request) -> object:
        executor, slots, environment = self._owner.executor, self._owner.slots, self._environment
        if request.action == "apply":  # file tools are quick, and do not wait behind a test suite
            return await executor.apply(environment, *request.args)
        runs_on = environment.runs_on or ANY
        async with nullcontext() if runs_on == ANY else slots[runs_on], slots[ANY]:
            if request.action == "run":
                return await executor.run(environment, request.args[0], self._transcript)
            if request.action == "linger":
                lingering = executor.lingering(environment, request.args[0], self._transcript)
                return await self._held.enter_async_context(lingering)
            if request.action == "call":
                target, args = request.args
                self._python = await self._held.enter_async_context(executor.python(environment, self._transcript))
                result = await self._python.call(target, list(map(self._here, args)), self._checkpoint)
                return self._masked(result)
            assert self._python, "the request is for the fix of a call"
            await self._python.fix()
            return None

    def _here(self, argument: object) -> object:
        if isinstance(argument, TaskContext | CheckContext):
            return replace(argument, workspace=self._owner.here(argument.workspace))
        return argument

    def _masked(self, result: Json | ScriptVerdict) -> Json | ScriptVerdict:
        secrets = self._secrets
        if isinstance(result, ScriptVerdict):
            return replace(result, message=secrets.mask(result.message), details=secrets.mask_data(result.details))
        return CutText(secrets.mask(result)) if isinstance(result, CutText) else secrets.with_stand_ins(result)

    async def _checkpoint(self, data: Json) -> None:
        if self._secrets.mask_data(data) != data:
            raise TaskError("a checkpoint cannot hold the value of a secret", final=True)
        self.reply("checkpoint", data)
        (refusal,) = (await self.requests.get()).args
        if refusal:
            raise refusal

    def _take(self, capture: Capture) -> tuple[bytes, int]:
        kept, left_out = capture.take()
        if self._secrets.found_in(kept):
            kept = self._secrets.with_stand_ins(kept.decode(errors="replace")).encode()
        return kept, left_out

    def _sendable(self, error: Exception) -> Exception:
        if type(error) is TaskError:
            return TaskError(self._secrets.mask(str(error)), final=error.final)
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            return TaskError(f"{type(error).__name__}: {error}")
        return error
