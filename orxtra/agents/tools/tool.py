"""What a tool is, and what it is given each time it is used."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.tools.bounds import Bounds
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext
from orxtra.execution.executor import ExecEnvironment
from orxtra.files.attempt import limits
from orxtra.files.layout import Layout
from orxtra.spec.agents import AgentSpec

T = TypeVar("T")
P = ParamSpec("P")

SomeText: TypeAlias = Annotated[str, Field(min_length=1)]

BEGUN = "begun"

Body: TypeAlias = Callable[..., Awaitable[str]]


@dataclass
class ToolContext:
    """One call. If the process dies or the run pauses before its result is stored, the tool is called again.

    So a tool that changes something does it in `with_result`, or calls `only_once` first, or checks its `note`.
    """

    task: AttemptContext
    agent: AgentSpec
    conversation: Conversation
    environment: ExecEnvironment
    bounds: Bounds
    longest_result: int

    def __post_init__(self) -> None:
        self.how_to_read_rest = "To read the rest, call the tool again and ask for less"
        self.seen: dict[str, str | None] = {}  # the hashes of the files that it read or wrote
        self.effects: list[Callable[[], object]] = []

    @property
    def key(self) -> str:
        """Names this call by its place in the conversation."""
        return f"call {self.conversation.id}.{len(self.conversation.messages)}"

    async def on_files(self, function: Callable[..., T], *args: Any) -> T:
        return await self.task.run.executor.apply(self.environment, function, *args)

    def presentable(self, result: str) -> str:
        """Masked, and then cut in the middle: the other way round would leave half of a secret."""
        text, half = self.task.run.secrets.mask(result), self.longest_result // 2
        if len(text) <= self.longest_result:
            return text
        return f"{text[:half]}\n[… The middle was left out. {self.how_to_read_rest}. …]\n{text[-half:]}"

    def with_result(self, effect: Callable[P, object], /, *args: P.args, **options: P.kwargs) -> None:
        """Have this called in the transaction that stores the result, so that it happens exactly once."""
        self.effects.append(partial(effect, *args, **options))

    def apply_effects(self) -> None:
        for effect in self.effects:
            effect()

    @property
    def note(self) -> Json:
        """What this same call stored with `remember`, before it was cut off."""
        return self.conversation.progress.note

    def remember(self, note: Json, *, durable: bool = False) -> None:
        with self.task.state.transaction(durable=durable):
            self.conversation.progress.note = note
            self.conversation.save_progress()

    def only_once(self) -> None:
        """What follows cannot be undone or repeated. If this call got here before, it goes no further."""
        if self.note != BEGUN:
            self.remember(BEGUN, durable=True)
            return
        call = self.conversation.next_call
        assert call
        cause = f"the outcome of a call to {call.name} is unknown"
        attempt = self.task.row.attempt_number
        self.with_result(self.task.emit, "task.interrupted", attempt=attempt, cause=cause, tool=call.name)
        raise TaskError(
            "this call was interrupted, and its outcome is unknown: it may have done all, some or none of its work. "
            "It was not run again. Check what it did before you go on"
        )


class TypeHints:
    """The parameters of a built-in tool."""

    def __init__(self, function: Body) -> None:
        _, *declared = inspect.signature(function).parameters.values()
        self._types = {each.name: TypeAdapter(each.annotation) for each in declared}
        self._required = [each.name for each in declared if each.default is inspect.Parameter.empty]
        self.schema = {
            "type": "object",
            "properties": {name: each.json_schema() for name, each in self._types.items()},
            "required": self._required,
            "additionalProperties": False,
        }

    def accept(self, arguments: dict[str, Json]) -> bool:
        """Whether they are of the hinted types. This is far quicker than applying the schema, which explains a no."""
        try:
            for name, value in arguments.items():
                self._types[name].validate_python(value, strict=True)
        except (KeyError, ValidationError):
            return False
        return all(name in arguments for name in self._required)


_HINTS: dict[CodeType, TypeHints] = {}


@dataclass(frozen=True)
class Tool:
    """`run(context, **arguments)` gives the result. A `TaskError` goes to the model, unless it is final."""

    name: str
    description: str
    parameters: dict[str, Json]
    run: Body
    aliases: tuple[str, ...] = ()  # other names by which `allow`, `deny` and `approve` know it
    read_only: bool = False
    hints: TypeHints | None = None  # those that `parameters` was made from

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)


def tool(function: Body) -> Tool:
    """Make a tool of a function. The model reads its docstring, and a JSON Schema made from its type hints."""
    if function.__code__ not in _HINTS:  # many tools are closures, made anew for each task
        _HINTS[function.__code__] = TypeHints(function)
    hints = _HINTS[function.__code__]
    return Tool(function.__name__, " ".join((function.__doc__ or "").split()), hints.schema, function, hints=hints)


def read_only_tool(function: Body) -> Tool:
    """Like `tool`, for one that reviewers get too."""
    return replace(tool(function), read_only=True)


def bounds_of(task: AttemptContext, agent: AgentSpec) -> Bounds:
    """What the agent's tools may read and write in this task."""
    run, state_file = task.run, task.run.state_file
    return Bounds(
        policy=limits.policy_of(task),
        existing=frozenset(path for each in limits.originals_around(task) for path in each.files),
        hidden=limits.hidden(task),
        secret_files=agent.tools.secret_files,
        state_file=str(state_file.resolve()) if state_file else None,
        workspace=str(run.workspace.resolve()) if task.folder != run.workspace else ".",
        displaced=str(Layout(run.workspace, run.id).displaced_by(task.row.path).relative_to(run.workspace)),
    )
