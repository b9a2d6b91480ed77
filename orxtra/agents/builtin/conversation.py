"""A stored conversation, and the events that tell of its steps.

Whatever is added is stored at once, so loading it is all that a resume needs. Events hold only the start of a text.
"""

from dataclasses import dataclass
from typing import Self

from orxtra.agents.models.interface import Call, Message, Prompt, Reply, Result
from orxtra.core.data import Json, as_text, plain
from orxtra.core.errors import TaskError
from orxtra.core.money import Spending
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import StateKey
from orxtra.spec.agents import AgentSpec
from orxtra.store.conversations import MessageKind, Role

RULES_HEADING = "\n\n## The rules of this task\n"
LONGEST_IN_EVENT = 200
TELLING_ARGUMENTS = ("command", "pattern", "path", "args", "name", "question")


@dataclass(slots=True)
class Progress:
    """Where the current turn stands. A turn runs from a prompt to an ending: for a worker, it is one attempt."""

    turn: str = ""
    start: int = 0  # the place of the prompt that began it
    steps: int = 0
    tokens: int = 0
    judged: bool = True  # the last step has been looked at as a whole
    note: Json = None  # what the call in flight has done so far
    started: bool = False  # it has called `start_task` for its own task, in this turn or an earlier one
    subtask: str | None = None  # the one of its own that it is in
    ending: dict[str, Json] | None = None  # `summary`, `output` and `failed`
    dropped: int = 0  # results before this place are left out of requests


class Conversation:
    """It belongs to a task, which keeps its `id` under a key of its state."""

    def __init__(self, task: AttemptContext, conversation_id: int) -> None:
        self.id, self.task, self._rows = conversation_id, task, task.run.tables.conversations
        self.agent, self.system, progress = self._rows.heading(conversation_id)
        self.progress = Progress(**progress or {})
        self.messages: list[Message] = []
        self.seen: dict[str, str | None] = {}  # the hash of each file as it was last read or written here
        self.last_reply: Reply | None = None
        self.results: list[str] = []  # of the last reply's calls
        for _, kind, body in self._rows.messages(conversation_id):
            self._take(kind, body)

    @classmethod
    def kept(cls, task: AttemptContext, key: StateKey[int]) -> Self | None:
        return cls(task, conversation_id) if (conversation_id := task.state.get(key)) else None

    @classmethod
    def start(cls, task: AttemptContext, key: StateKey[int], agent: AgentSpec, role: Role, rules: str = "") -> Self:
        """Call it in the transaction that begins its first turn. `rules` follow the agent's system prompt."""
        system = task.run.secrets.mask(agent.system_prompt + (rules and RULES_HEADING + rules))
        task.state[key] = conversation_id = task.run.tables.conversations.add(task.row.id, agent.name, role, system)
        return cls(task, conversation_id)

    def is_of(self, agent: AgentSpec) -> bool:
        """False once another agent has taken over, or a reload has changed the system prompt."""
        system_prompt = self.task.run.secrets.mask(agent.system_prompt)
        return self.agent == agent.name and self.system.partition(RULES_HEADING)[0] == system_prompt

    @property
    def next_call(self) -> Call | None:
        """The first call that has no result."""
        calls = self.last_reply.calls if self.last_reply else ()
        return calls[len(self.results)] if len(self.results) < len(calls) else None

    def begin_turn(self, turn: str, prompt: str) -> None:
        with self.task.state.transaction():
            while self.next_call:  # the last turn failed in mid-step
                self.add_result(self.next_call, "Error: the turn ended before this call gave a result.", failed=True)
            before = self.progress
            self.progress = Progress(turn, len(self.messages), started=before.started, dropped=before.dropped)
            self.add_prompt(prompt)

    def end_turn(self, summary: str = "", output: Json = None, *, failed: bool = False) -> None:
        self.progress.ending = {"summary": summary, "output": output, "failed": failed}
        self.save_progress()

    def add_prompt(self, text: str) -> None:
        self.add("prompt", {"text": self.task.run.secrets.mask(text)})

    def add_result(self, call: Call, text: str, *, failed: bool, seen: dict[str, str | None] | None = None) -> None:
        """The text must already be masked, since that comes before cutting it."""
        self.progress.note = None
        facts = {"tool": call.name, "failed": failed, "seen": seen}
        self.add("result", {"text": text} | {name: value for name, value in facts.items() if value})

    def save_progress(self) -> None:
        with self.task.state.transaction():
            self._rows.save_progress(self.id, plain(self.progress))

    def add(self, kind: MessageKind, body: Json) -> None:
        with self.task.state.transaction():
            self._rows.append(self.id, self.task.row.attempt_number, kind, body)
            self.save_progress()
        self._take(kind, body)

    def count_step(self, spent: Spending) -> None:
        self.progress.steps += 1
        self.progress.tokens += spent.tokens.input + spent.tokens.output

    def refuse_past_limits(self, agent: AgentSpec) -> None:
        steps, tokens = self.progress.steps, self.progress.tokens
        if agent.max_steps is not None and steps >= agent.max_steps:
            raise TaskError(f"{agent.name} took its max_steps of {agent.max_steps} steps without ending the task")
        if agent.token_budget is not None and tokens >= agent.token_budget:
            raise TaskError(f"{agent.name} used {tokens:,} tokens; its token_budget is {agent.token_budget:,}")

    def announce_request(self) -> None:
        self.task.emit("task.progress", agent=self.agent, step=self.progress.steps + 1, tool=None, detail=None)

    def announce_reply(self, reply: Reply, spent: Spending) -> None:
        self.task.emit(
            "agent.reply",
            agent=self.agent,
            model=reply.model,
            step=self.progress.steps,
            tokens=plain(spent.tokens),
            cost_usd=spent.cost_usd,
            estimated=spent.estimated,
            calls=[call.name[:LONGEST_IN_EVENT] for call in reply.calls],
            text=reply.text[:LONGEST_IN_EVENT],
        )

    def announce_call(self, call: Call) -> None:
        self.task.emit("task.progress", **self._naming(call))

    def announce_result(self, owner: AttemptContext, call: Call, text: str, *, failed: bool) -> None:
        """`owner` is the task that the call belongs to, which may be a subtask."""
        error = text.removeprefix("Error: ")[:LONGEST_IN_EVENT] if failed else None
        owner.emit("tool.result", **self._naming(call), ok=not failed, error=error)

    def _naming(self, call: Call) -> dict[str, Json]:
        given = arguments if isinstance(arguments := call.parsed(), dict) else {}
        detail = next((as_text(given[key])[:LONGEST_IN_EVENT] for key in TELLING_ARGUMENTS if key in given), None)
        return {
            "agent": self.agent,
            "step": self.progress.steps,
            "tool": call.name[:LONGEST_IN_EVENT],
            "detail": detail,
        }

    def _take(self, kind: MessageKind, body: Json) -> None:
        if kind == "reply":
            self.last_reply, self.results = Reply.from_json(body), []
            self.messages.append(self.last_reply)
        elif kind == "result":
            self.results.append(body["text"])
            self.seen.update(body.get("seen", {}))
            self.messages.append(Result(body["text"]))
        else:
            self.messages.append(Prompt(body["text"]))
