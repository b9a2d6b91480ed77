"""What a model is asked and what it answers, whoever provides it.

A conversation is a list of messages in which each reply is followed by one result for each of its calls, in their
order. That place is all that ties a result to its call.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Protocol, TypeAlias

from orxtra.core.data import Json, parse_json, plain
from orxtra.core.money import Tokens


@dataclass(frozen=True)
class Prompt:
    """What the model is told in the user's name."""

    text: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str  # as the model wrote them, so perhaps not JSON
    id: str = ""  # the provider's, which may be missing or repeat
    extras: dict[str, Json] = field(default_factory=dict)

    def parsed(self) -> Json:
        """Its arguments. Broken JSON stays text."""
        with suppress(ValueError):
            return parse_json(self.arguments.strip() or "{}")
        return self.arguments


@dataclass(frozen=True, kw_only=True)
class Reply:
    model: str  # the `ModelSpec.id` that answered
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False  # at `max_tokens`
    filtered: bool = False  # the provider's content filter stopped it
    refused: bool = False  # the model declined, and `text` holds its words
    tokens: Tokens | None = None  # None when the provider did not say
    served: dict[str, str] = field(default_factory=dict, compare=False)  # its tier and region, by `prices.served`
    extras: dict[str, Json] = field(default_factory=dict)  # reasoning, signatures and other fields of the provider
    # The order of its parts, if not reasoning, text, calls: "reasoning", "call", or the length of a piece of the text.
    layout: tuple[str | int, ...] = ()
    reset_reasoning: bool = False  # its request left out all earlier reasoning, so later requests must too

    def as_json(self) -> dict[str, Json]:
        """All that the conversation needs of it, less the fields that are empty."""
        stored = {field.name: getattr(self, field.name) for field in fields(self) if field.compare}
        stored |= {"calls": list(map(plain, self.calls)), "tokens": self.tokens and plain(self.tokens)}
        return {name: value for name, value in stored.items() if value}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Reply":
        calls = tuple(Call(**call) for call in data.get("calls", ()))
        tokens = Tokens(**data["tokens"]) if "tokens" in data else None
        given: dict[str, Json] = {**data, "calls": calls, "tokens": tokens, "layout": tuple(data.get("layout", ()))}
        return cls(**given)

    def masked(self, mask: Callable[[str], str]) -> "Reply":
        """With secrets hidden, except in the blocks that the provider signed and would refuse if they changed."""
        calls = tuple(
            Call(mask(call.name), mask(call.arguments), call.id, _masked(call.extras, mask)) for call in self.calls
        )
        return replace(self, text=mask(self.text), calls=calls, extras=_masked(self.extras, mask))


@dataclass(frozen=True)
class Result:
    """What one call gave."""

    text: str
    call_id: str = ""  # set only on its way to a provider


Message: TypeAlias = Prompt | Reply | Result


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: dict[str, Json]  # a JSON Schema of type object


@dataclass(frozen=True, kw_only=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    max_tokens: int
    params: dict[str, Json] = field(default_factory=dict)
    reset_reasoning: bool = False  # leave out the reasoning of all earlier replies
    # Requests with the same tools and conversation share it, so that each need not convert all earlier messages again.
    memo: dict[str, Any] = field(default_factory=dict, compare=False)
    task: str = ""  # its path, and
    agent: str = ""  # who asks: scripted replies are chosen by these


class Model(Protocol):
    async def reply(self, request: Request) -> Reply:
        """Make one request, once. What goes wrong is raised as a `Fault`."""

    async def close(self) -> None: ...


@dataclass(eq=False)
class Fault(Exception):
    """A request got no usable reply.

    `tokens` and `served` are what the provider reported all the same. Without them, `maybe_billed` says that the
    provider may have done the work.
    """

    message: str
    _: KW_ONLY
    maybe_billed: bool = False
    tokens: Tokens | None = None
    served: dict[str, str] = field(default_factory=dict)
    retry_after: float | None = None


class Transient(Fault):
    """A rate limit, a server's error, a time-out or a reply that broke down: the same request may work later."""


class Denied(Fault):
    """A bad key, an empty account or a retired model: no request to this model will work until a person acts."""


class Invalid(Fault):
    """The provider will never take this request."""


class SafetyStop(Invalid):
    """The provider's safety system stopped the conversation. It must not be sent again, to any model."""


class TooLong(Invalid):
    """The request does not fit the model's context window, or is alone above the account's tokens per minute."""


class StaleReasoning(Invalid):
    """The provider refuses the reasoning of an earlier reply, most often because what came before it has changed."""


def _masked(data: Json, mask: Callable[[str], str]) -> Json:
    if isinstance(data, dict):
        signed = data.get("signature") or data.get("encrypted_content") or data.get("type") == "redacted_thinking"
        return data if signed else {key: _masked(value, mask) for key, value in data.items()}
    if isinstance(data, list):
        return [_masked(each, mask) for each in data]
    return mask(data) if isinstance(data, str) else data
