"""Books a program's spending: each request that passes the gateway, or what it reports under a subscription."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal

from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.hooks import AgentHooks
from orxtra.agents.builtin.providers import providers
from orxtra.agents.models.interface import Reply
from orxtra.agents.outside.gateway import Settle
from orxtra.agents.outside.interrupting import WaitsInTurn
from orxtra.agents.outside.transcript import Recorder
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.money import NOTHING_SPENT, ZERO, Spending, Tokens
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import AgentSpec, ModelSpec

REPORTED_COST = StateKey("harness.reported_cost", str, Lifetime.TASK)  # the session's total, as far as it is booked


@dataclass(frozen=True)
class TaskMeter:
    task: AttemptContext
    agent: AgentSpec
    conversation: Conversation
    recorder: Recorder
    hooks: AgentHooks
    waits: WaitsInTurn

    def is_budgeted(self) -> bool:
        return bool(self.task.budget.enclosing(self.agent))

    @asynccontextmanager
    async def reserve(self, model: ModelSpec, worst: Spending) -> AsyncIterator[Settle]:
        task, agent = self.task, self.agent
        await self.waits.run(lambda: self.hooks.before_request(task))

        def settle(spent: Spending, request: dict[str, Json], reply: Reply | None) -> None:
            self.conversation.count_step(spent)
            with task.state.transaction():  # if a power cut loses it, the reservation is booked at its worst case
                reservation.settle(spent)
                self.conversation.save_progress()
                self._announce(reply or Reply(model=model.id), spent)
                if agent.harness and agent.harness.protocol == "command":
                    self.recorder.exchanged(request, reply)

        async with task.run.shared(providers)(model).gateway_permits:
            self.conversation.refuse_past_limits(agent)
            self.recorder.repeats.refuse_loop()
            async with task.budget.reserve(agent, model.id, worst, suspend=False) as reservation:
                self.conversation.announce_request()
                yield settle

    @asynccontextmanager
    async def reported(self, model: ModelSpec) -> AsyncIterator[None]:
        """Under a subscription: books what the program reports during the block, however that ends."""
        task, recorder = self.task, self.recorder
        if hard := next((budget for budget in task.budget.enclosing(self.agent) if budget.reserves), None):
            raise TaskError(f"{self.agent.name} has `subscription = true`, so {hard.label} cannot hold it", final=True)
        await self.hooks.before_request(task)
        recorder.session_cost, recorder.tokens, finished = None, Tokens(), False
        async with task.budget.reserve(self.agent, model.id, NOTHING_SPENT) as reservation:
            try:
                yield
                finished = True
            finally:
                booked, total = Decimal(task.state.get(REPORTED_COST, "0")), recorder.session_cost
                # A total that has fallen is that of a program which counts from its own start.
                cost = ZERO if total is None else max(total - booked if total >= booked else total, ZERO)
                spent = Spending(recorder.tokens, cost, unpriced=finished and total is None, estimated=True)
                with task.state.transaction():
                    reservation.settle(spent)
                    task.state[REPORTED_COST] = str(booked if total is None else total)
                    self._announce(Reply(model=model.id, text=recorder.last_text), spent)

    def _announce(self, reply: Reply, spent: Spending) -> None:
        masked = reply.masked(self.task.run.secrets.mask)
        self.conversation.announce_reply(masked, spent)
