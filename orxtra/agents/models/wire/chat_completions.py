"""OpenAI's Chat Completions, which local servers speak, and in which litellm takes requests for every provider."""

import re
from dataclasses import replace
from io import StringIO

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Call, Message, Prompt, Reply, Request, Result
from orxtra.agents.models.wire.base import (
    FINISHED,
    MOST_TOKENS,
    ReplyReader,
    WireFormat,
    arguments_text,
    counted,
    filled,
)
from orxtra.agents.models.wire.portable import not_blank
from orxtra.core.data import Json, plain
from orxtra.core.money import Tokens
from orxtra.spec.agents import ModelSpec

STREAMING = {"stream": True, "stream_options": {"include_usage": True}}
REASONING_NAME = re.compile(r"(^|/)(gpt-([5-9]|\d\d\b(?!-turbo))|o\d)")  # the table may not have the newest
# In a stream these come whole, and some servers repeat them. All other text comes in pieces.
WHOLE_FIELDS = {"role", "id", "type", "name", "format", "channel"}
PARAMS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("logit_bias", "parallel_tool_calls", "tool_choice", "user", "reasoning_effort", "verbosity"),
    *("service_tier", "prompt_cache_key", "prompt_cache_retention", "safety_identifier"),
)


def _body(model: ModelSpec, request: Request) -> dict[str, Json]:
    fields = {"model": catalog.api_name(model), _limit_field(model): request.max_tokens}
    return request.params | fields | conversation(request) | STREAMING


def _limit_field(model: ModelSpec) -> str:
    """OpenAI's reasoning models refuse the older name, and some local servers know no other."""
    reasons = REASONING_NAME.search(model.name) or catalog.entry(model).get("supports_reasoning")
    return "max_completion_tokens" if reasons else "max_tokens"


def conversation(request: Request) -> dict[str, Json]:
    """The `messages` and `tools` of a `portable` request."""
    system = [{"role": "system", "content": request.system}] if request.system else []
    tools = [{"type": "function", "function": plain(tool)} for tool in request.tools]
    return filled({"messages": [*system, *map(_message, request.messages)], "tools": tools})


def _message(message: Message) -> dict[str, Json]:
    if isinstance(message, Prompt):
        return {"role": "user", "content": message.text}
    if isinstance(message, Result):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}} | call.extras
        for call in message.calls
    ]
    content = None if calls and not message.text.strip() else not_blank(message.text)
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {}) | message.extras


class ChatReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._messages: dict[int, dict[str, Json]] = {}  # by choice: some gateways put the calls in a second one

    def _take_event(self, event: dict[str, Json]) -> None:
        self.tokens = read_usage(event.get("usage")) or self.tokens
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or choice.get("message") or {}
            if isinstance(delta.get("content"), list):
                delta["content"] = _text(delta["content"])
            _merge(self._messages.setdefault(choice.get("index") or 0, {}), delta)
            self._generated = self._generated or any(value for key, value in delta.items() if key != "role")
            self._take_ending(choice)

    def _take_body(self, body: dict[str, Json]) -> None:
        self.tokens = read_usage(body.get("usage"))
        self._messages = dict(enumerate(choice["message"] for choice in body["choices"]))
        self._generated = bool(self._messages[0])
        for choice in body["choices"]:
            self._take_ending(choice)

    def _take_ending(self, choice: dict[str, Json]) -> None:
        self._error = self._error or choice.get("error")
        if reason := choice.get("finish_reason"):
            self._complete = True
            if self.stop_reason is None or self.stop_reason in FINISHED:  # a bad ending of any choice stands
                self.stop_reason = reason

    def _reply(self, model_id: str) -> Reply:
        return read_messages(model_id, [_joined(each) for each in self._messages.values()])


CHAT = WireFormat(
    api="chat",
    path="/chat/completions",
    params=frozenset(PARAMS),
    body=_body,
    limit_field=_limit_field,
    reader=ChatReader,
)


def read_messages(model_id: str, messages: list[dict[str, Json]]) -> Reply:
    """One reply from the message of each choice."""
    first = messages[0]
    return Reply(
        model=model_id,
        text=_text(first.get("content") or first.get("refusal") or ""),
        calls=tuple(_read_call(call) for message in messages for call in message.get("tool_calls") or ()),
        refused=bool(first.get("refusal")),
        extras=_other_fields(first, "role", "content", "refusal", "tool_calls"),
    )


def read_usage(usage: Json) -> Tokens | None:
    if not usage:
        return None
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    tokens = counted(
        usage.get("prompt_tokens"), usage.get("completion_tokens"), cached, details.get("cache_write_tokens")
    )
    total = usage.get("total_tokens")
    # Some servers bill reasoning as output, and yet count it only in the total.
    if tokens and isinstance(total, int) and tokens.input + tokens.output < total <= MOST_TOKENS:
        return replace(tokens, output=total - tokens.input)
    return tokens


def _merge(whole: dict[str, Json], delta: dict[str, Json]) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for item in value:
                _merge_item(whole.setdefault(key, []), item, is_call=key == "tool_calls")
        elif isinstance(value, str) and key not in WHOLE_FIELDS:
            if value:
                (whole.get(key) or whole.setdefault(key, StringIO(newline=""))).write(value)
        elif value not in (None, ""):
            whole[key] = value


def _merge_item(items: list[Json], item: Json, *, is_call: bool) -> None:
    """A piece continues the last item of its index and type. Some servers tell their calls apart only by id."""
    if not isinstance(item, dict) or not (is_call or "index" in item):
        items.append(item)
        return
    earlier = next((each for each in reversed(items) if each.get("index") == item.get("index")), None)
    if earlier is None or any(item.get(key) and earlier.get(key, item[key]) != item[key] for key in ("id", "type")):
        items.append(earlier := {})
    _merge(earlier, item)


def _joined(merged: Json) -> Json:
    if isinstance(merged, dict):
        return {key: _joined(value) for key, value in merged.items()}
    if isinstance(merged, list):
        return list(map(_joined, merged))
    return merged.getvalue() if isinstance(merged, StringIO) else merged


def _text(given: Json) -> str:
    return given if isinstance(given, str) else "".join(part.get("text", "") for part in given)


def _read_call(call: Json) -> Call:
    function = call["function"]
    return Call(
        name=str(function.get("name") or ""),
        arguments=arguments_text(function.get("arguments")),
        id=str(call.get("id") or ""),
        extras=_other_fields(call, "id", "type", "function", "index"),
    )


def _other_fields(fields: dict[str, Json], *known: str) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value and name not in known}
