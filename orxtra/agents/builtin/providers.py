"""One reply for an agent, whatever its providers do: retries, fallback, and a reservation around each request."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TypeAlias

from orxtra.agents.models import prices
from orxtra.agents.models.faults import ProviderDown, with_retries
from orxtra.agents.models.interface import (
    Denied,
    Fault,
    Invalid,
    Model,
    Reply,
    Request,
    SafetyStop,
    StaleReasoning,
    TooLong,
    Transient,
)
from orxtra.agents.models.preflight import missing_keys
from orxtra.agents.models.routing import direct_format
from orxtra.agents.models.scripted import ScriptedModel
from orxtra.agents.models.sizes import most_input, output_limit
from orxtra.agents.models.wire.base import WireFormat
from orxtra.core.errors import TaskError
from orxtra.core.money import Spending, Tokens
from orxtra.core.states import Reason
from orxtra.engine.budgets import Reservation
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.spec.agents import SCRIPTED, AgentSpec, ModelSpec

LONGEST_HOLD = 300  # beyond this, a fallback or a later resume serves better than waiting
PASSED_OVER_FOR = 60  # a model that was given up on is the last choice for this long

Record: TypeAlias = Callable[[Reply, Spending], None]


async def wait_for_keys(task: AttemptContext, agent: AgentSpec) -> None:
    """A resume asks only for the keys of agents with work ahead, and a conflict or a comment may give one more."""
    while problems := missing_keys([agent]):
        task.result.set_text(error="\n".join(map(str, problems)))
        await task.waits.until(Reason.PROVIDER, lambda: False)


async def with_fallback(
    task: AttemptContext, models: Callable[[], Iterable[ModelSpec]], use: Callable[[ModelSpec], Awaitable[None]]
) -> None:
    """Use each model in turn, until one does not raise `ProviderDown`. With none left, the task waits for a resume."""
    while True:
        task.result.set_text(error=None)  # of an earlier wait for a provider
        troubles = []
        for model in models():
            try:
                return await use(model)
            except ProviderDown as down:
                troubles.append(str(down))
                task.warn(str(down))
        task.result.set_text(error="\n".join(troubles))
        await task.waits.until(Reason.PROVIDER, lambda: False)


async def ask(task: AttemptContext, agent: AgentSpec, request: Request, record: Record) -> None:
    """`record` stores the reply, inside the transaction that books its cost.

    Raises `TooLong`, or `TaskError` for any other invalid request.
    """
    provider = task.run.shared(providers)

    def models() -> list[ModelSpec]:
        return sorted(agent.models, key=lambda model: provider(model).passed_over_until > time.monotonic())

    await with_fallback(task, models, lambda model: provider(model).ask(task, agent, request, record))


def providers(run: RunContext) -> Callable[[ModelSpec], "Provider"]:
    return cache(partial(Provider, run))


class Provider:
    """One model, as all the tasks of a run share it."""

    def __init__(self, run: RunContext, model: ModelSpec) -> None:
        self._run, self._model = run, model
        self._connections: dict[WireFormat | None, Model] = {}
        self._connecting = asyncio.Lock()
        self._permits = asyncio.Semaphore(model.max_concurrency or 1 << 30)
        # Outside agents have their own, since a built-in one waits for its task's slot while it holds a permit.
        self.gateway_permits = asyncio.Semaphore(model.max_concurrency or 1 << 30)
        self._inside: set[AttemptContext] = set()  # those that hold a permit
        self._opens_at = self.passed_over_until = 0.0

    async def ask(self, task: AttemptContext, agent: AgentSpec, request: Request, record: Record) -> None:
        async def pause(fault: Transient, seconds: float) -> None:
            if (fault.retry_after or 0) <= 0:  # otherwise `_admitted` holds it back
                await task.waits.until_time(time.time() + seconds)

        model, send = self._model, partial(self._send, task, agent, record)
        if (limit := output_limit(request, model)) != request.max_tokens:
            request = replace(request, max_tokens=limit)
        try:
            try:
                await with_retries(partial(send, request), pause)
            except StaleReasoning:
                # Claude binds its thinking to all that came before, which changes when old results are left out.
                await with_retries(partial(send, replace(request, reset_reasoning=True)), pause)
        except TooLong:
            raise
        except Invalid as fault:
            raise TaskError(f"{model.id}: {fault}", final=isinstance(fault, SafetyStop)) from fault
        except (Transient, Denied) as fault:
            self.passed_over_until = time.monotonic() + PASSED_OVER_FOR
            raise ProviderDown(model.id, fault) from fault

    async def _send(self, task: AttemptContext, agent: AgentSpec, record: Record, request: Request) -> None:
        model = self._model
        connection = await self._connection(task, direct_format(model, request.params))
        worst = prices.highest_cost(model, Tokens(most_input(request, model.id), request.max_tokens), request.params)
        async with self._admitted(task, agent, worst) as reservation:
            try:
                reply = (await connection.reply(request)).masked(self._run.secrets.mask)
            except Fault as fault:
                self._opens_at = max(self._opens_at, time.monotonic() + (fault.retry_after or 0))
                if spent := prices.charge(model, request.params, fault, worst):
                    reservation.settle(spent)
                raise
            spent = prices.charge(model, request.params, reply, worst) or worst
            with task.state.transaction():
                reservation.settle(spent)
                record(replace(reply, reset_reasoning=True) if request.reset_reasoning else reply, spent)
        if spent.known_cost or spent.unpriced:
            await self._run.sync()

    async def _connection(self, task: AttemptContext, wire: WireFormat | None) -> Model:
        if wire not in self._connections:
            with task.waits.clocks_stopped():  # the seconds that importing litellm takes are not the task's
                async with self._connecting:
                    if wire not in self._connections:
                        self._connections[wire] = await connect(self._model, wire)
                        self._run.cleanup.push_async_callback(self._connections[wire].close)
        return self._connections[wire]

    @asynccontextmanager
    async def _admitted(self, task: AttemptContext, agent: AgentSpec, worst: Spending) -> AsyncIterator[Reservation]:
        """A permit and a reservation together. Neither is held while waiting for the other.

        A permit kept by a task that is out of money would block the rest for ever, and a reservation kept in the
        queue would be booked after a crash although nothing was sent.
        """
        while True:
            while (left := self._opens_at - time.monotonic()) > 0:
                if left > LONGEST_HOLD:
                    raise Denied(f"it asks for no requests in the next {left:.0f} s")
                await task.waits.until_time(time.time() + left)
            try:
                await self._enter(task)
                # This runs only if the reservation has to wait.
                leaving = asyncio.get_running_loop().call_soon(self._leave, task)
                async with task.budget.reserve(agent, self._model.id, worst) as reservation:
                    leaving.cancel()
                    if time.monotonic() >= self._opens_at and (task in self._inside or not self._permits.locked()):
                        await self._enter(task)
                        yield reservation
                        return
            finally:
                self._leave(task)

    async def _enter(self, task: AttemptContext) -> None:
        if task in self._inside:
            return None
        if not self._permits.locked():
            return await self._take_permit(task)
        with task.waits.clocks_stopped():  # the time in the queue is not the task's
            async with task.waits.slot_released():
                return await self._take_permit(task)

    async def _take_permit(self, task: AttemptContext) -> None:
        await self._permits.acquire()
        self._inside.add(task)

    def _leave(self, task: AttemptContext) -> None:
        if task in self._inside:
            self._inside.remove(task)
            self._permits.release()


async def connect(model: ModelSpec, wire: WireFormat | None) -> Model:
    """Libraries are imported at the first request, in a thread, so that the other tasks go on meanwhile."""
    if model.provider == SCRIPTED:
        return ScriptedModel(model)
    return (await asyncio.to_thread(_client, wire))(model)


def _client(wire: WireFormat | None) -> Callable[[ModelSpec], Model]:
    if wire:
        from orxtra.agents.models.direct import DirectModel

        return partial(DirectModel, wire=wire)
    from orxtra.agents.models.litellm_model import LiteLLMModel

    return LiteLLMModel
