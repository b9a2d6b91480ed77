"""A worker and its jobs, as the run's owner sees them."""

import asyncio
import itertools
import socket
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from orxtra.core.errors import WorkLost
from orxtra.execution.capture import Transcript
from orxtra.execution.cluster.link import ANY, Action, Link, Reply, Request, Welcome
from orxtra.execution.executor import ExecEnvironment, OnCheckpoint, store_checkpoint
from orxtra.execution.processes.ending import GRACE, end_journaled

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

    async def __aenter__(self) -> "RemoteJob":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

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
            await self.end()
            raise
        if reply is None or reply.kind == "ended":
            raise self.worker.lost()
        if reply.kind == "raised":
            raise reply.content
        return reply.content

    async def end(self) -> None:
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
