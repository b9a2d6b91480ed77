"""Stores a program's steps as an ordinary conversation, with the events, limits and spending of a built-in agent."""

import difflib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256
from typing import TypeAlias

from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.providers import providers
from orxtra.agents.builtin.repeats import Repeats
from orxtra.agents.models.interface import Call, Reply
from orxtra.core.data import Json, as_text, shorten
from orxtra.core.errors import TaskError
from orxtra.core.money import NOTHING_SPENT, ZERO, Spending, Tokens
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.agents import AgentSpec, ModelSpec

REPORTED_COST = StateKey("harness.reported_cost", str, Lifetime.TASK)  # the session's total, as far as it is booked

CHANGING_FILES = ("edit", "delete", "move")
LONGEST_OUTPUT = 50_000  # of one call, in the stored conversation
# A model words these anew each time that it asks for the same command. To other tools they may be data.
COMMENTARY = ("description", "justification", "reason")

# Books a request that the provider did work for: its cost, its body, and its reply unless that broke down.
Settle: TypeAlias = Callable[[Spending, dict[str, Json], Reply | None], None]


@dataclass(frozen=True)
class ShownEdit:
    path: str
    old: str
    new: str

    def diff(self) -> str:
        lines = difflib.unified_diff(self.old.splitlines(), self.new.splitlines(), self.path, self.path, lineterm="")
        return "\n".join(lines)


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: str
    kind: str = "other"  # one of ACP's kinds of tool
    name: str = ""  # the program's own name for the tool, if it gives that
    title: str = ""
    input: Json = None
    changes: tuple[ShownEdit, ...] = ()
    output: str = ""

    @property
    def arguments(self) -> dict[str, Json]:
        """All that a person needs to judge it."""
        given = self.input if isinstance(self.input, dict) else {"input": self.input} if self.input else {}
        if self.kind == "other" and self.name:
            given = {"tool": self.name} | given
        if self.changes:
            paths = ", ".join(change.path for change in self.changes)
            return {"path": paths} | given | {"diff": "\n".join(change.diff() for change in self.changes)}
        return given or {"name": self.title}

    @property
    def digest(self) -> str:
        """The same for a call that is made again."""
        ignored = COMMENTARY if self.kind == "execute" else ()
        effective = {name: value for name, value in self.arguments.items() if name not in ignored}
        parts = [self.kind, effective or self.arguments, [(each.old, each.new) for each in self.changes]]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Recorder:
    """An ACP program reports its work itself. Of a command, only what passes the gateway is known."""

    def __init__(
        self,
        agent: AgentSpec,
        conversation: Conversation,
        before_request: Callable[[], Awaitable[None]],
        before_call: Callable[[], None],
    ) -> None:
        self._task, self._agent, self._conversation = conversation.task, agent, conversation
        self._before_request, self._before_call = before_request, before_call  # they may raise, to end the turn
        self._secrets = self._task.run.secrets
        self._unanswered: dict[str, Call] = {}
        self._repeats = Repeats(enabled=agent.loop_detection)
        self._changes: set[str] = set()  # the digests of the calls that have changed files
        self.last_text = ""
        self.session_cost: Decimal | None = None  # these two as the program reports them
        self.tokens = Tokens()

    def said(self, text: str) -> None:
        self.last_text = text
        self._conversation.add("reply", {"model": self._agent.models[0].id, "text": self._secrets.mask(text)})

    def called(self, call: ToolCall) -> None:
        if call.kind != "other":  # as which Codex also reports the start of an MCP server
            self._before_call()
        arguments = json.dumps(self._secrets.mask_data(call.arguments), ensure_ascii=False)
        self._add_call(Call(call.kind, arguments, call.id))

    def answered(self, call: ToolCall, *, failed: bool) -> None:
        self._add_result(call.id, call.output, failed=failed)
        # It cannot be warned in mid-turn, so a command that it repeats after each new edit must not count.
        if call.kind in CHANGING_FILES and not failed and call.digest not in self._changes:
            self._changes.add(call.digest)
            self._repeats.forget_calls()
        self._repeats.add(Call(call.kind, call.digest), call.output)
        self._repeats.refuse_loop()

    def is_budgeted(self) -> bool:
        return bool(self._task.budget.enclosing(self._agent))

    @asynccontextmanager
    async def reserve(self, model: ModelSpec, worst: Spending) -> AsyncIterator[Settle]:
        """Hold room for one request, which costs nothing unless it is settled or cancelled. An error is a halt."""
        task, agent, conversation = self._task, self._agent, self._conversation
        await self._before_request()

        def settle(spent: Spending, request: dict[str, Json], reply: Reply | None) -> None:
            conversation.count_step(spent)
            with task.state.transaction():  # if a power cut loses it, the reservation is booked at its worst case
                reservation.settle(spent)
                conversation.save_progress()
                conversation.announce_reply((reply or Reply(model=model.id)).masked(self._secrets.mask), spent)
                if agent.harness and agent.harness.protocol == "command":
                    self._exchanged(request, reply)

        async with task.run.shared(providers)(model).gateway_permits:
            conversation.refuse_past_limits(agent)
            self._repeats.refuse_loop()
            async with task.budget.reserve(agent, model.id, worst, suspend=False) as reservation:
                conversation.announce_request()
                yield settle

    @asynccontextmanager
    async def reported(self, model: ModelSpec) -> AsyncIterator[None]:
        """Under a subscription: books what the program reports during the block, however that ends."""
        task, agent = self._task, self._agent
        if hard := next((budget for budget in task.budget.enclosing(agent) if budget.reserves), None):
            raise TaskError(f"{agent.name} has `subscription = true`, so {hard.label} cannot hold it", final=True)
        await self._before_request()
        self.session_cost, self.tokens, finished = None, Tokens(), False
        async with task.budget.reserve(agent, model.id, NOTHING_SPENT) as reservation:
            try:
                yield
                finished = True
            finally:
                booked, total = Decimal(task.state.get(REPORTED_COST, "0")), self.session_cost
                # A total that has fallen is that of a program which counts from its own start.
                cost = ZERO if total is None else max(total - booked if total >= booked else total, ZERO)
                spent = Spending(self.tokens, cost, unpriced=finished and total is None, estimated=True)
                said = Reply(model=model.id, text=self._secrets.mask(self.last_text))
                with task.state.transaction():
                    reservation.settle(spent)
                    task.state[REPORTED_COST] = str(booked if total is None else total)
                    self._conversation.announce_reply(said, spent)

    def _exchanged(self, request: dict[str, Json], reply: Reply | None) -> None:
        if self._unanswered:
            for call_id, output in _results_in(request):
                if call := self._unanswered.get(call_id):
                    self._repeats.add(call, output)
                self._add_result(call_id, output, failed=False)
        if reply and reply.text.strip():
            self.said(reply.text)
        for call in reply.masked(self._secrets.mask).calls if reply else ():
            self._add_call(Call(call.name, call.arguments, call.id))

    def _add_call(self, call: Call) -> None:
        self._unanswered[call.id] = call
        with self._task.state.transaction():
            self._conversation.add("reply", Reply(model=self._agent.models[0].id, calls=(call,)).as_json())
            self._conversation.announce_call(call)

    def _add_result(self, call_id: str, output: str, *, failed: bool) -> None:
        if call := self._unanswered.pop(call_id, None):
            text = shorten(self._secrets.mask(output), LONGEST_OUTPUT)
            with self._task.state.transaction():
                self._conversation.add_result(call, text, failed=failed)
                self._conversation.announce_result(self._task, call, text, failed=failed)


def _results_in(request: dict[str, Json]) -> Iterator[tuple[str, str]]:
    """The id and the text of each result of a call, in any of the three formats."""
    for message in _tables(request.get("messages") or request.get("input")):
        for part in (message, *_tables(message.get("content"))):
            call_id = part.get("tool_call_id") or part.get("tool_use_id") or ("output" in part and part.get("call_id"))
            if call_id:
                content = part.get("output") or part.get("content") or ""
                yield str(call_id), "".join(each.get("text", "") for each in _tables(content)) or as_text(content)


def _tables(value: Json) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
