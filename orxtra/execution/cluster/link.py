"""One connection between a run's owner and a worker, and what they say on it.

The owner sends a `Greeting` and gets a `Welcome`. After that it sends a `Request` for a job and gets its `Reply`.
When the connection closes, for whatever reason, the worker ends every job that came through it.
"""

import asyncio
import pickle
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from distributed.comm.core import Comm

from orxtra.core.secrets import NONCE

HANDLER = "orxtra"
ANY = "any"

Action = Literal["open", "linger", "run", "call", "fix", "apply", "stored", "end"]
Outcome = Literal["returned", "raised", "checkpoint", "ended"]


@dataclass(frozen=True)
class Greeting:
    workspace: Path
    journal: Path
    marker: Path | None  # a file that a worker sees only if it shares the owner's workspace
    secrets: frozenset[str]  # the variables that the workflow calls secret, whatever their names
    nonce: str = NONCE  # the owner's, for the stand-ins that take the place of secrets in what a worker sends


@dataclass(frozen=True)
class Welcome:
    host: str
    pid: int
    journal: Path


@dataclass(frozen=True)
class Request:
    job: int
    action: Action
    args: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Reply:
    job: int
    kind: Outcome
    content: Any = None
    printed: tuple[tuple[bytes, int], ...] = ()  # from `Capture.take`, for standard error and standard output


class Link:
    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._writer = asyncio.create_task(self._write())

    def send(self, message: object) -> None:
        """Messages arrive in the order in which they were sent."""
        self._outgoing.put_nowait(pickle.dumps(message))

    async def messages(self) -> AsyncIterator[Any]:
        """Ends when the connection does."""
        while True:
            try:
                data = await self._comm.read()
            except OSError:
                return
            yield pickle.loads(data)

    def close(self) -> None:
        self._writer.cancel()
        self._comm.abort()

    async def _write(self) -> None:
        try:
            while True:
                await self._comm.write(await self._outgoing.get())
        except OSError:
            self._comm.abort()


def slots_of(threads: int, resources: dict[str, float]) -> dict[str, int]:
    """How much work of each `runs_on` a worker takes at once. Work on a resource takes one of it, and a thread."""
    return {name: int(amount) for name, amount in resources.items() if amount >= 1} | {ANY: threads}
