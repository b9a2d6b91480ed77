"""Cancelling tasks, finishing work in spite of a cancellation, time limits, and sharing one slow call."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Generic, TypeVar

from orxtra.core.errors import TaskError

T = TypeVar("T")


async def run_shielded(work: Awaitable[object], on_second_cancel: Callable[[], None] | None = None) -> None:
    """Finish the work even if cancelled meanwhile, and only then let the cancellation go on.

    `on_second_cancel` is called if that is not the first cancellation of the current task.
    """
    future = asyncio.ensure_future(work)
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled, current = error, asyncio.current_task()
            if on_second_cancel and current and current.cancelling() > 1:
                on_second_cancel()
    future.result()
    if cancelled:
        raise cancelled


async def cancel_and_wait(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Return when all have ended. What they raise is dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def time_limit(seconds: float | None, what: str = "") -> AsyncIterator[None]:
    """By the clock on the wall, unlike a task's own limit. Raises `TaskError`, which names `what` took too long."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TaskError(f"{what} timed out after {seconds:g}s".lstrip()) from None


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    """Return when the event is set, or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class SharedCall(Generic[T]):
    """Each caller gets the result of a call that began after it asked. Calls are made one at a time, inside `lock`."""

    def __init__(self, work: Callable[[], Awaitable[T]], lock: Callable[[], AbstractAsyncContextManager[None]]) -> None:
        self._work, self._lock = work, lock
        self._begun = 0
        self._latest: tuple[int, T] | None = None

    async def __call__(self) -> T:
        asked_after = self._begun
        async with self._lock():
            if not self._latest or self._latest[0] <= asked_after:
                self._begun += 1
                self._latest = self._begun, await self._work()
            return self._latest[1]

    def forget(self) -> None:
        """The latest result is out of date, even for those who are waiting."""
        self._latest = None
