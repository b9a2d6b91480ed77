"""Puts an upper bound on what a program's request to a model can cost, without translating the request."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic_core import to_json

from orxtra.agents.models import catalog, prices
from orxtra.agents.models.sizes import MESSAGE_FRAME, TOOLS_FRAME
from orxtra.agents.models.wire.base import WireFormat
from orxtra.agents.models.wire.chat_completions import CHAT
from orxtra.agents.models.wire.messages import MESSAGES
from orxtra.agents.models.wire.responses import RESPONSES
from orxtra.core.data import Json
from orxtra.core.money import Spending, Tokens
from orxtra.spec.agents import ModelSpec

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
LEAST_THINKING = 1024  # Anthropic's smallest `budget_tokens`
MOST_IMAGE_TOKENS = 50_000  # however small its file is; the dearest is gpt-4o-mini's 48,169
REMEMBERED_REQUESTS = 4  # a program's side requests and subagents come between the requests of its conversation

# These cost no more than their own bytes and the output limit, or `prices` knows what they do. Any other field may
# point at input that the provider holds, as `thread` and `previous_response_id` do.
KNOWN_FIELDS = {
    *("model", "messages", "input", "system", "instructions", "tools", "functions", "function_call", "n"),
    *("stream", "stream_options", "store", "include", "metadata", "client_metadata", "diagnostics", "truncation"),
    *("text", "response_format", "logprobs", "top_logprobs", "max_tool_calls", "context_management"),
    *("cache_control", "prompt_cache_options", *LIMIT_FIELDS, *CHAT.params, *RESPONSES.params, *MESSAGES.params),
}
# These search compact JSON, in which a quote inside a string is escaped, so no text can match them.
IMAGE = re.compile(rb'"type":"(?:image|image_url|input_image)"')
ATTACHMENT = re.compile(rb'"type":"(?:document|file|input_file|input_audio|item_reference)"')
DEARER_FEATURE = re.compile(rb'"t(?:tl":"\d+h"|ype":"compact(?:_\d+"|ion","compact_threshold"))')


@dataclass(frozen=True)
class BoundedRequest:
    model: ModelSpec
    body: dict[str, Json]
    content: bytes
    worst: Spending
    has_tools: bool  # unlike most side requests
    unpriced_part: str | None  # what makes its cost unknown, if anything does


class RequestBounds:
    """Remembers the provider's counts of the last requests, so that only what is new in one is counted as bytes."""

    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._counted: deque[tuple[dict[str, Json], int]] = deque(maxlen=REMEMBERED_REQUESTS)

    def bound(self, model: ModelSpec, wire: WireFormat, body: dict[str, Json]) -> BoundedRequest:
        """Changes `body` so that it has an output limit, and so that its reply reports usage."""
        most = min(self._max_tokens, int(catalog.entry(model).get("max_output_tokens") or self._max_tokens))
        output = _limit_output(body, wire.limit_field(model), most)
        if wire is CHAT and body.get("stream"):
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        content = to_json(body)
        outside, window = _outside_input(body, content), catalog.context_window(model)
        most_input = max(window or 0, len(content)) if outside else self._most_input(body, content)
        worst = prices.highest_cost(model, Tokens(most_input, output), body)
        unpriced = next(prices.unpriced_parts(body), None)
        if not prices.is_priced(model, body):
            unpriced = f"the model {model.id}" + (" at this tier" if prices.is_priced(model) else "")
        elif not unpriced and (found := DEARER_FEATURE.search(content)):
            unpriced = f"`{found[0].decode()}`"
        elif not unpriced and outside and not window and worst.known_cost:
            unpriced = f"{outside}, which may bring in stored input: give the model a context_window"
        worst += Spending(unpriced=bool(unpriced))
        return BoundedRequest(model, body, content, worst, bool(prices.offered_tools(body)), unpriced)

    def note_count(self, request: BoundedRequest, tokens: Tokens) -> None:
        self._counted.appendleft((request.body, tokens.input))

    def _most_input(self, body: dict[str, Json], content: bytes) -> int:
        """No token is shorter than a byte."""
        most = _most_tokens(content)
        for earlier, count in self._counted:
            if earlier["model"] == body["model"] and count < most and _same_start(earlier, body):
                return min(most, count + _most_tokens(to_json(list(_new_parts(earlier, body)))))
        return most


def _limit_output(body: dict[str, Json], usual_field: str, most: int) -> int:
    fields = [name for name in LIMIT_FIELDS if body.get(name) is not None] or [usual_field]
    limit: int = min([most, *(body[name] for name in fields if isinstance(body.get(name), int) and body[name] > 0)])
    body.update(dict.fromkeys(fields, limit))
    thinking = body.get("thinking")
    if isinstance(thinking, dict) and thinking.get("budget_tokens", 0) >= limit:  # Anthropic would refuse it
        if limit > LEAST_THINKING:
            thinking["budget_tokens"] = limit - 1
        else:
            body["thinking"] = {"type": "disabled"}
    return limit


def _outside_input(body: dict[str, Json], content: bytes) -> str | None:
    """Names what may bring in input that the request only points at."""
    unknown = (f"`{name}`" for name, value in body.items() if value and name not in KNOWN_FIELDS)
    return "an attachment" if ATTACHMENT.search(content) else next(unknown, None)


def _most_tokens(content: bytes) -> int:
    return len(content) + MESSAGE_FRAME + TOOLS_FRAME + MOST_IMAGE_TOKENS * len(IMAGE.findall(content))


def _same_start(earlier: dict[str, Json], body: dict[str, Json]) -> bool:
    """Whether they seem to be of one conversation. A wrong guess only gives a looser bound."""
    return all(earlier.get(name) == body.get(name) for name in ("tools", "system", "instructions"))


def _new_parts(earlier: dict[str, Json], body: dict[str, Json]) -> Iterator[Json]:
    for name, value in body.items():
        before = earlier.get(name)
        if isinstance(value, list) and isinstance(before, list):
            yield from (item for place, item in enumerate(value) if place >= len(before) or item != before[place])
        elif value != before:
            yield value
