"""The executor that sends work with a `runs_on` to workers, and does the rest on this machine."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from orxtra.core.data import Json
from orxtra.execution.capture import Transcript
from orxtra.execution.cluster.pool import Pool, RemoteJob
from orxtra.execution.executor import Command, ExecEnvironment, OnCheckpoint, Python, ScriptVerdict
from orxtra.execution.local import LocalExecutor

T = TypeVar("T")


class ClusterExecutor(LocalExecutor):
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
