"""Keeps the pool in step with the scheduler's list of workers."""

import asyncio
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from distributed import Client
from distributed.comm.core import connect

from orxtra.core.concurrency import cancel_and_wait
from orxtra.core.errors import Unavailable
from orxtra.execution.cluster import is_private, service
from orxtra.execution.cluster.executor import Pool, RemoteWorker
from orxtra.execution.cluster.link import ANY, HANDLER, Greeting, Link, slots_of

LOOK_EVERY = 0.5
TIME_TO_ANSWER = 10.0
TIME_FOR_FIRST_WORKER = 10.0
TIME_FOR_A_RESOURCE = 3.0


class Members:
    def __init__(self, pool: Pool, client: Client, greeting: Greeting, needed: Collection[str]) -> None:
        self.pool, self._client, self._greeting, self._needed = pool, client, greeting, needed
        self._listed: dict[str, dict[str, int]] = {}  # each worker's slots, by its address
        self._greetings: dict[str, asyncio.Task[None]] = {}
        self._unfit: dict[str, str] = {}
        self._unreachable: dict[str, str] = {}
        self._scheduler_answers = True
        self._following: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Returns when each worker has been greeted, and so has ended what it did for the run's last owner."""
        began = time.monotonic()
        while True:
            await self._look()
            await asyncio.gather(*self._greetings.values())
            if unfit := self._faults(self._unfit, self._needed):
                raise Unavailable(*unfit)
            missing = sorted(name for name in self._needed if not self.pool.offering(name))
            if not missing:
                break
            # Workers that were started a moment ago may still be on their way.
            if time.monotonic() - began > (TIME_FOR_A_RESOURCE if self._listed else TIME_FOR_FIRST_WORKER):
                raise Unavailable(*self._faults(self._unreachable, missing) or map(self._lack_of, missing))
            await asyncio.sleep(0.1)
        self._following = asyncio.create_task(self._follow())

    async def close(self) -> None:
        await cancel_and_wait([*self._greetings.values(), *filter(None, [self._following])])
        for worker in self.pool.workers.values():
            worker.link.close()
        await asyncio.gather(*(worker.listening for worker in self.pool.workers.values()), return_exceptions=True)

    async def _follow(self) -> None:
        told: set[str] = set()
        while True:
            await asyncio.sleep(LOOK_EVERY)
            await self._look()
            for fault in set(self._faults(self._unfit, self._needed)) - told:
                told.add(fault)
                print(f"warning: {fault}", file=sys.stderr)
            if self._client.status == "closed":  # it has tried to reconnect, and will not try again
                self.pool.give_up_at_once("the Dask scheduler has gone, and its workers with it")
            faults = self._faults(self._unfit | self._unreachable, self._needed)
            causes = faults if self._scheduler_answers else ["the scheduler does not answer"]
            self.pool.give_up_on_unserved("".join(f"; {cause}" for cause in causes[:3]))

    async def _look(self) -> None:
        listed = None
        # RuntimeError comes once the client has given up and closed its connections.
        with suppress(OSError, RuntimeError):
            if self._client.scheduler:
                async with asyncio.timeout(TIME_TO_ANSWER):
                    listed = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        self._scheduler_answers = listed is not None
        if listed is None:
            return
        self._listed = {address: slots_of(each["nthreads"], each["resources"]) for address, each in listed.items()}
        for address, worker in list(self.pool.workers.items()):
            if address not in listed or not worker.connected:
                worker.link.close()
                del self.pool.workers[address]
        self._greetings = {address: task for address, task in self._greetings.items() if not task.done()}
        self._unfit = {address: fault for address, fault in self._unfit.items() if address in listed}
        for address in listed.keys() - self.pool.workers.keys() - self._greetings.keys() - self._unfit.keys():
            self._greetings[address] = asyncio.create_task(self._greet(address, self._listed[address]))

    async def _greet(self, address: str, slots: dict[str, int]) -> None:
        try:
            async with asyncio.timeout(TIME_TO_ANSWER):
                await self._install(address)
                self.pool.add(address, await self._connect(address, slots))
            self._unreachable.pop(address, None)
        except Unavailable as fault:
            self._unfit[address] = str(fault)
        except OSError:
            self._unreachable[address] = "it cannot be reached from this machine"

    async def _install(self, address: str) -> None:
        if not is_private(address):
            raise Unavailable("TLS is required off the loopback")
        try:
            theirs = (await self._client.run(service.install, workers=[address]))[address]
        except OSError:
            raise
        except Exception as error:
            raise Unavailable(f"it cannot load orxtra ({error}); install {service.versions()} there") from error
        if theirs != service.versions():
            raise Unavailable(f"it has a different version, {theirs}; this is {service.versions()}")

    async def _connect(self, address: str, slots: dict[str, int]) -> RemoteWorker:
        comm = await connect(address, **self._client.connection_args)
        link = Link(comm)
        try:
            await comm.write({"op": HANDLER, "reply": False})
            link.send(self._greeting)
            replies = link.messages()
            # Not an exception as the default: CPython 3.11 then raises SystemError if the connection breaks.
            answer: Any = await anext(replies, None)
            if answer is None:
                raise ConnectionError
            if isinstance(answer, Exception):
                raise answer
        except BaseException:
            link.close()
            raise
        return RemoteWorker(link, replies, answer, slots)

    def _faults(self, faults: dict[str, str], needed: Collection[str]) -> list[str]:
        """Those of the workers that this run would have used."""
        return [
            f"the worker at {address} cannot be used: {fault}"
            for address, fault in faults.items()
            if any(name in self._listed.get(address, ()) for name in needed)
        ]

    def _lack_of(self, name: str) -> str:
        if not self._listed:
            return "the cluster has no workers; start some with `dask worker`"
        offered = ", ".join(sorted({each for slots in self._listed.values() for each in slots} - {ANY}))
        return (
            f'no worker has the resource that runs_on = "{name}" asks for (they have {offered or "none"}); '
            f'start one with `dask worker --resources "{name}=1"`'
        )
