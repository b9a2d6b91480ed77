"""Does work on this machine."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orxtra.core.errors import Refused, TaskError
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, ExecEnvironment, Python
from orxtra.execution.processes.ending import GRACE, PidJournal
from orxtra.execution.processes.environment import inherited, project_python, startup_settings, variables_for
from orxtra.execution.processes.process import Process, require_program
from orxtra.execution.processes.starting import raise_limit
from orxtra.spec.shell import with_bash_located, without_bash

if TYPE_CHECKING:
    from orxtra.execution.python.calling import ForkServer

T = TypeVar("T")


class LocalExecutor:
    """`journal` is where it notes its processes for `end_leftovers`; None where there is no run to resume."""

    def __init__(self, workspace: Path, journal: Path | None = None) -> None:
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            raise Refused("this process ignores SIGCHLD, so every command would seem to succeed")
        raise_limit()
        self._workspace = workspace
        self._journal = PidJournal(journal)
        self._inherited = inherited()
        self._forks: dict[str, ForkServer] = {}  # by interpreter

    def variables(self, environment: ExecEnvironment) -> dict[str, str]:
        return variables_for(environment, self._inherited, self._workspace)

    async def run(self, environment: ExecEnvironment, command: Command, transcript: Transcript) -> int:
        process = self._start(environment, command, transcript)
        try:
            return await process.wait()
        finally:
            await process.end()

    @asynccontextmanager
    async def lingering(
        self, environment: ExecEnvironment, command: Command, transcript: Transcript
    ) -> AsyncIterator[int]:
        process = self._start(environment, command, transcript)
        try:
            code = await process.wait()
            process.linger()
            yield code
        finally:
            await process.end()

    @asynccontextmanager
    async def python(self, environment: ExecEnvironment, transcript: Transcript) -> AsyncIterator[Python]:
        from orxtra.execution.python.calling import ForkedPython, ForkServer  # most runs call no Python

        env = self.variables(environment)
        interpreter, settings = project_python(env, environment.folder, self._workspace), startup_settings(env)
        forks = ForkServer(interpreter, settings, self._journal, environment)
        # A task that sets, say, PYTHONHASHSEED needs an interpreter that was started with it.
        shared = settings == startup_settings(self._inherited) and interpreter == self._usual_python()
        shared &= not environment.confinement
        forks = self._forks.setdefault(interpreter, forks) if shared else forks
        python = ForkedPython(forks, self._journal, environment.folder, env, transcript)
        try:
            yield python
        finally:
            try:
                await python.end()
            finally:
                if not shared:
                    await forks.close()

    async def apply(self, environment: ExecEnvironment, function: Callable[..., T], *args: Any) -> T:
        work = asyncio.get_running_loop().run_in_executor(None, function, environment.folder, *args)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            await asyncio.wait([work], timeout=GRACE)  # a thread cannot be stopped, so let a write finish
            raise

    async def aclose(self) -> None:
        try:
            for forks in self._forks.values():
                await forks.close()
        finally:
            self._journal.close()

    def _usual_python(self) -> str:
        """Any other may be that of a private copy, which lasts no longer than its task."""
        return project_python(self._inherited, self._workspace, self._workspace)

    def _start(self, environment: ExecEnvironment, command: Command, transcript: Transcript) -> Process:
        cwd = environment.folder / command.cwd if command.cwd else environment.folder
        argv = with_bash_located(command.argv)
        env = self.variables(environment)
        env.update(command.env)
        start = partial(
            Process,
            cwd=cwd,
            env=env,
            journal=self._journal,
            transcript=transcript,
            stdin=command.stdin,
            stdio=command.stdio,
            pass_fds=command.pass_fds,
        )
        if environment.sandbox or environment.confinement:
            require_program(argv[0], cwd, env)
            return start(self._confined(argv, environment, cwd, command.writable))
        if words := without_bash(command.argv, env):
            with suppress(TaskError):  # then bash runs a script that has no `#!`, or says what is wrong
                return start(words)
        return start(argv)

    def _confined(
        self, argv: Sequence[str], environment: ExecEnvironment, cwd: Path, writable: Sequence[Path]
    ) -> Sequence[str]:
        from orxtra.execution import confinement, sandbox  # most runs have no agent

        if not environment.sandbox:
            return sandbox.confined(argv, environment, writable)
        rules = environment.confinement or confinement.in_workspace(self._workspace, environment.folder)
        try:
            return sandbox.sandboxed(argv, rules, environment.folder, cwd, writable)
        except Refused as refusal:
            raise TaskError(str(refusal), final=True) from refusal
