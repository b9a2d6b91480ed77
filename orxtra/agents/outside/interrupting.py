"""Ends or suspends a program's turn from outside it: from the gateway, or from a handler of its own requests."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self, TypeVar

from orxtra.core.concurrency import cancel_and_wait

T = TypeVar("T")


class QuotaUsedUp(Exception):
    def __init__(self, message: str, resets_at: float | None) -> None:
        super().__init__(message)
        self.resets_at = resets_at


class Halt:
    def __init__(self) -> None:
        self._reason: asyncio.Future[Exception] = asyncio.Future()

    def report(self, reason: Exception) -> None:
        """The first reason stands."""
        if not self._reason.done():
            self._reason.set_result(reason)

    async def unless_reported(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work. If a reason is reported first, cancel the work, wait for it to end, and raise the reason."""
        running = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [running, self._reason]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if running.done() and not (self._reason.done() and running.exception()):
                return running.result()
            raise self._reason.result()
        finally:
            await cancel_and_wait([running])


class WaitsInTurn:
    """A task has one wait at a time, and a wait that is cut short would leave it suspended.

    So these take turns, and go on when the program that caused them has ended. Only cancelling the task ends them.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._running: set[asyncio.Future[Any]] = set()

    @property
    def waiting(self) -> bool:
        return self._turn.locked()

    async def run(self, wait: Callable[[], Awaitable[T]]) -> T:
        async def in_turn() -> T:
            async with self._turn:
                return await wait()

        self._running.add(running := asyncio.ensure_future(in_turn()))
        result = await asyncio.shield(running)
        self._running.discard(running)
        return result

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        running, self._running = self._running, set()
        for each in running if kind is asyncio.CancelledError else ():
            each.cancel()
        await asyncio.gather(*running, return_exceptions=True)  # an error has reached its handler, or has lost it
