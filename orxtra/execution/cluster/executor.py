"""The run's owner's side of a cluster: the workers and their jobs, which worker takes what, and the executor."""

import asyncio
import itertools
import random
import socket
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from orxtra.core.data import Json
from orxtra.core.errors import Unavailable, WorkLost
from orxtra.execution.capture import Transcript
from orxtra.execution.cluster.link import ANY, Action, Link, Reply, Request, Welcome
from orxtra.execution.executor import Command, ExecEnvironment, OnCheckpoint, Python, ScriptVerdict, store_checkpoint
from orxtra.execution.local import LocalExecutor
from orxtra.execution.processes.ending import GRACE, end_journaled

T = TypeVar("T")

TIME_FOR_A_WORKER_TO_RETURN = 60.0
TIME_TO_END = 5 * GRACE  # a worker that takes longer to end a job is taken for lost


class RemoteWorker:
    def __init__(self, link: Link, replies: AsyncIterator[Reply], welcome: Welcome, slots: dict[str, int]) -> None:
        self.name = f"{welcome.host}:{welcome.pid}"
        self.slots = slots
        self.taken: Counter[str] = Counter()
        self.connected = True
        self.link = link
        self.jobs: dict[int, RemoteJob] = {}
        self._numbers = itertools.count()
        self._welcome = welcome
        self.listening = asyncio.create_task(self._listen(replies))

    def room_for(self, runs_on: str) -> int:
        return min(self.slots.get(name, 0) - self.taken[name] for name in (runs_on, ANY))

    def open(self, environment: ExecEnvironment, transcript: Transcript) -> "RemoteJob":
        if not self.connected:
            raise self.lost()
        if environment.on_worker:
            environment.on_worker(self.name)
        number = next(self._numbers)
        sendable = replace(environment, env=dict(environment.env), on_worker=None, while_queued=nullcontext)
        self.link.send(Request(number, "open", (sendable, transcript.stdout is transcript.stderr)))
        job = self.jobs[number] = RemoteJob(self, number, transcript)
        return job

    def lost(self) -> WorkLost:
        return WorkLost(f"the worker {self.name} was lost")

    async def _listen(self, replies: AsyncIterator[Reply]) -> None:
        try:
            async for reply in replies:
                if job := self.jobs.get(reply.job):
                    job.receive(reply)
        finally:
            self.connected = False
            self.link.close()
            try:
                if self.jobs:
                    await self._outlast_processes()
            finally:
                for job in self.jobs.values():
                    job.receive(None)

    async def _outlast_processes(self) -> None:
        """Lost work may start again only when its processes have ended."""
        if self._welcome.host == socket.gethostname():
            with suppress(OSError):
                return await asyncio.to_thread(end_journaled, self._welcome.journal)
        return await asyncio.sleep(GRACE + 1)  # the worker or its watchdog is ending them


class RemoteJob:
    def __init__(self, worker: RemoteWorker, number: int, transcript: Transcript) -> None:
        self.worker = worker
        self._number = number
        self._transcript = transcript
        self._replies: asyncio.Queue[Reply | None] = asyncio.Queue()
        self._ended = asyncio.Event()

    def receive(self, reply: Reply | None) -> None:
        """None says that the worker is lost."""
        if reply:
            self._transcript.stderr.add(*reply.printed[0])
            self._transcript.stdout.add(*reply.printed[1])
        if reply is None or reply.kind == "ended":
            self._ended.set()
        self._replies.put_nowait(reply)

    async def ask(self, action: Action, *args: Any, on_checkpoint: OnCheckpoint | None = None) -> Any:
        if self._ended.is_set():
            raise self.worker.lost()
        try:
            self._send(action, *args)
            while (reply := await self._replies.get()) and reply.kind == "checkpoint":
                self._send("stored", await store_checkpoint(on_checkpoint, reply.content))
        except BaseException:
            await self.aclose()
            raise
        if reply is None or reply.kind == "ended":
            raise self.worker.lost()
        if reply.kind == "raised":
            raise reply.content
        return reply.content

    async def aclose(self) -> None:
        """Returns when the job's processes have ended."""
        if self._number not in self.worker.jobs:
            return
        self._send("end")
        try:
            async with asyncio.timeout(TIME_TO_END):
                await self._ended.wait()
        except TimeoutError:
            self.worker.link.close()
            await self._ended.wait()
        finally:
            del self.worker.jobs[self._number]

    def _send(self, action: Action, *args: Any) -> None:
        self.worker.link.send(Request(self._number, action, args))


class Pool:
    def __init__(self) -> None:
        self.workers: dict[str, RemoteWorker] = {}  # by Dask address
        self._queues: defaultdict[str, deque[asyncio.Future[RemoteWorker]]] = defaultdict(deque)
        self._unserved_since: dict[str, float] = {}

    def offering(self, runs_on: str) -> list[RemoteWorker]:
        return [worker for worker in self.workers.values() if worker.connected and worker.slots.get(runs_on)]

    def add(self, address: str, worker: RemoteWorker) -> None:
        self.workers[address] = worker
        self._hand_out()

    @asynccontextmanager
    async def slot(self, environment: ExecEnvironment) -> AsyncIterator[RemoteWorker]:
        """Hold a slot on the worker with the most room, first come, first served."""
        runs_on = environment.runs_on or ANY
        turn: asyncio.Future[RemoteWorker] = asyncio.get_running_loop().create_future()
        self._queues[runs_on].append(turn)
        try:
            self._hand_out()
            if not turn.done():
                with environment.while_queued():
                    await turn
            yield turn.result()
        finally:
            turn.cancel()
            if not turn.cancelled() and not turn.exception():
                self._release(turn.result(), runs_on)

    @contextmanager
    def slot_on(self, worker: RemoteWorker, environment: ExecEnvironment) -> Iterator[None]:
        """For work that only this worker can do. If it is full, the work waits there."""
        worker.taken.update({environment.runs_on or ANY, ANY})
        try:
            yield
        finally:
            self._release(worker, environment.runs_on or ANY)

    async def any_for(self, environment: ExecEnvironment) -> RemoteWorker:
        """A worker for something that needs no slot."""
        if workers := self.offering(environment.runs_on or ANY):
            return random.choice(workers)
        async with self.slot(environment) as worker:
            return worker

    def give_up_on_unserved(self, why: str) -> None:
        """Called now and then. Fails the work that has long had no worker at all, busy or not."""
        now = time.monotonic()
        self._unserved_since = {runs_on: self._unserved_since.get(runs_on, now) for runs_on in self._unserved()}
        for runs_on, since in self._unserved_since.items():
            if now - since > TIME_FOR_A_WORKER_TO_RETURN:
                waited = f"{TIME_FOR_A_WORKER_TO_RETURN:g} s"
                self._fail(runs_on, f'for {waited} no worker could take runs_on = "{runs_on}"{why}')

    def give_up_at_once(self, why: str) -> None:
        """Fails the work that has no worker, for when none can come."""
        for runs_on in self._unserved():
            self._fail(runs_on, why)

    def _unserved(self) -> list[str]:
        return [runs_on for runs_on, queue in self._queues.items() if queue and not self.offering(runs_on)]

    def _fail(self, runs_on: str, why: str) -> None:
        for turn in self._queues.pop(runs_on):
            if not turn.done():
                turn.set_exception(Unavailable(why))

    def _release(self, worker: RemoteWorker, runs_on: str) -> None:
        worker.taken.subtract({runs_on, ANY})
        self._hand_out()

    def _hand_out(self) -> None:
        # Work that needs a resource goes first, since the rest can run elsewhere.
        for runs_on in sorted(self._queues, key=ANY.__eq__):
            queue = self._queues[runs_on]
            while queue and (worker := self._roomiest(runs_on)):
                if not (turn := queue.popleft()).done():
                    worker.taken.update({runs_on, ANY})
                    turn.set_result(worker)

    def _roomiest(self, runs_on: str) -> RemoteWorker | None:
        """Ties go to the worker with the fewest resources, and then by lot, so that owners spread out."""
        free = [worker for worker in self.offering(runs_on) if worker.room_for(runs_on) > 0]
        return max(free, key=lambda each: (each.room_for(runs_on), -len(each.slots), random.random()), default=None)


class ClusterExecutor(LocalExecutor):
    """Sends work with a `runs_on` to workers, and does the rest on this machine."""

    def __init__(self, workspace: Path, journal: Path) -> None:
        super().__init__(workspace, journal)
        self.pool = Pool()
        self.connections = AsyncExitStack()

    async def run(self, environment: ExecEnvironment, command: Command, transcript: Transcript) -> int:
        if not environment.runs_on:
            return await super().run(environment, command, transcript)
        async with self.pool.slot(environment) as worker, aclosing(worker.open(environment, transcript)) as job:
            code: int = await job.ask("run", command)
            return code

    @asynccontextmanager
    async def lingering(
        self, environment: ExecEnvironment, command: Command, transcript: Transcript
    ) -> AsyncIterator[int]:
        async with AsyncExitStack() as held:
            if not environment.runs_on:
                code = await held.enter_async_context(super().lingering(environment, command, transcript))
            else:
                async with self.pool.slot(environment) as worker:  # what stays in the background holds no slot
                    job = await held.enter_async_context(aclosing(worker.open(environment, transcript)))
                    code = await job.ask("linger", command)
            yield code

    @asynccontextmanager
    async def python(self, environment: ExecEnvironment, transcript: Transcript) -> AsyncIterator[Python]:
        remote = aclosing(RemotePython(self.pool, environment, transcript))
        async with remote if environment.runs_on else super().python(environment, transcript) as python:
            yield python

    async def apply(self, environment: ExecEnvironment, function: Callable[..., T], *args: Any) -> T:
        if not environment.runs_on:
            return await super().apply(environment, function, *args)
        worker = await self.pool.any_for(environment)
        async with aclosing(worker.open(environment, Transcript())) as job:
            result: T = await job.ask("apply", function, *args)
            return result

    async def aclose(self) -> None:
        try:
            await self.connections.aclose()
        finally:
            await super().aclose()


class RemotePython:
    """Holds a slot only during a call or a fix, so that a process kept for its fix blocks no other check."""

    def __init__(self, pool: Pool, environment: ExecEnvironment, transcript: Transcript) -> None:
        self._pool = pool
        self._environment = environment
        self._transcript = transcript
        self._job: RemoteJob | None = None

    async def call(
        self, target: str, args: Sequence[Any] = (), on_checkpoint: OnCheckpoint | None = None
    ) -> Json | ScriptVerdict:
        await self.aclose()
        async with self._pool.slot(self._environment) as worker:
            self._job = worker.open(self._environment, self._transcript)
            return await self._job.ask("call", target, list(args), on_checkpoint=on_checkpoint)

    async def fix(self) -> None:
        assert self._job, "there has been no verdict"
        with self._pool.slot_on(self._job.worker, self._environment):
            await self._job.ask("fix")

    async def aclose(self) -> None:
        if self._job:
            await self._job.aclose()
