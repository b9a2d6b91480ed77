"""Answers a program's requests for permission from its agent's `allow`, `deny` and `approve`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from orxtra.agents.outside.recorder import ToolCall
from orxtra.core.data import Json, shorten
from orxtra.core.inbox import APPROVE, REJECT, InboxItem, ItemKind
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import TOOL_KINDS, AgentSpec, matches_any

Suspended = Callable[[Callable[[], Awaitable[InboxItem]]], Awaitable[InboxItem]]  # runs a wait for a person


@dataclass(frozen=True)
class Asked:
    digest: str
    kind: str
    arguments: dict[str, Json]

    @property
    def shown(self) -> str:
        return f"{self.kind} with {shorten(json.dumps(self.arguments, ensure_ascii=False), 2000)}"


PENDING = StateKey("harness.pending_request", Asked, Lifetime.ATTEMPT)  # the program has not had its answer
ANSWERS_USED = StateKey("harness.answers_used", int, Lifetime.ATTEMPT)  # for each digest of a call


class Permissions:
    def __init__(self, task: AttemptContext, agent: AgentSpec) -> None:
        self._task, self._agent = task, agent
        self._one_at_a_time = asyncio.Lock()
        self.refusals: list[str] = []  # of this turn, in words for the agent
        self.has_note = False  # a person gave a reason, which an answer in ACP cannot carry

    async def permit(self, call: ToolCall, harmless: Collection[str], suspended: Suspended) -> bool:
        rules = self._agent.tools
        if call.name in harmless:
            return True
        kinds = TOOL_KINDS if call.kind == "other" else [call.kind]  # an unknown tool may do what any other does
        if not all(map(rules.allows, kinds)):
            self.refusals.append(f"You are not allowed to use tools of the kind `{call.kind}`.")
            return False
        if not matches_any(kinds, rules.approve):
            return True
        asked = Asked(call.digest, call.kind, self._task.run.secrets.mask_data(call.arguments))
        async with self._one_at_a_time:  # so that two equal requests at once need two answers
            item = await suspended(lambda: self._ask(asked))
            with self._task.state.transaction(durable=True):  # or a power cut could let one answer serve twice
                used, state = ANSWERS_USED.of(asked.digest), self._task.state
                state[used] = state.get(used, 0) + 1
                state.discard(PENDING)
        if item.answer != APPROVE:
            self.refusals.append(_in_words(asked, item))
            self.has_note |= bool(item.note)
        return item.answer == APPROVE

    async def answer_left_over(self) -> list[str]:
        """Wait for the answer to a request whose program has ended, and say what the next one must be told."""
        asked = self._task.state.get(PENDING)
        return [_in_words(asked, await self._ask(asked))] if asked else []

    async def _ask(self, asked: Asked) -> InboxItem:
        task, name = self._task, self._agent.name
        task.state[PENDING] = asked
        key = f"harness:{asked.digest}:{task.state.get(ANSWERS_USED.of(asked.digest), 0)}"
        details = {"agent": name, "tool": asked.kind, "arguments": asked.arguments}
        return await task.inbox.ask(
            key, ItemKind.APPROVAL, f"May {name} call {asked.shown}?", [APPROVE, REJECT], details
        )


def _in_words(asked: Asked, item: InboxItem) -> str:
    if item.answer == APPROVE:
        return f"A person approved your call of {asked.shown}. It has not run yet: make exactly that call again."
    return f"A person rejected your call of {asked.shown}." + (f" Their note: {item.note}" if item.note else "")
