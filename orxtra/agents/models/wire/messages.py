"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Call, Prompt, Reply, Request
from orxtra.agents.models.wire.base import ReplyReader, WireFormat, arguments_text, counted, filled
from orxtra.agents.models.wire.portable import Part, assembled, parts_of
from orxtra.core.data import Json
from orxtra.core.money import Tokens
from orxtra.spec.agents import ModelSpec

API_VERSION = "2023-06-01"
FAST_MODE_BETA = "fast-mode-2026-02-01"
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
REASONING_KEY = "thinking_blocks"  # litellm's name, so that a conversation can move between the two paths
NATIVE_PARAMS = ("temperature", "top_p", "top_k", "stop_sequences", "thinking", "output_config", "metadata")
PRICED_PARAMS = ("speed", "inference_geo", "service_tier")
TRANSLATED_PARAMS = ("stop", "reasoning_effort", "tool_choice", "parallel_tool_calls", "user")
# For the models that take a number of tokens to think in, and no effort.
THINKING_BUDGETS = {"low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")

_parsed = lru_cache(maxsize=1024)(json.loads)  # each request repeats the arguments of all earlier calls


def version_headers(params: Mapping[str, Json]) -> dict[str, str]:
    return {"anthropic-version": API_VERSION} | ({"anthropic-beta": FAST_MODE_BETA} if "speed" in params else {})


def _body(model: ModelSpec, request: Request) -> dict[str, Json]:
    fields = {
        "model": catalog.api_name(model),
        "max_tokens": request.max_tokens,
        "system": request.system and [_block(request.system) | CACHE_MARK],
        "tools": [
            {"name": each.name, "description": each.description, "input_schema": each.parameters}
            for each in request.tools
        ],
        "messages": _messages(request),
        "stream": True,
    }
    return _params(model, request) | filled(fields)


def _messages(request: Request) -> list[dict[str, Json]]:
    messages: list[dict[str, Json]] = []
    for each in request.messages:
        if isinstance(each, Reply):
            messages.append({"role": "assistant", "content": list(map(_block, parts_of(each, REASONING_KEY)))})
            continue
        if not messages or messages[-1]["role"] != "user":
            messages.append({"role": "user", "content": []})
        messages[-1]["content"].append(
            _block(each.text)
            if isinstance(each, Prompt)
            else {"type": "tool_result", "tool_use_id": each.call_id, "content": each.text}
        )
    # The end of the last request is read from the cache, and the end of this one is written to it.
    for message in [each for each in messages[-3:] if each["role"] == "user"]:
        message["content"][-1] |= CACHE_MARK
    return messages


def _block(part: Part) -> dict[str, Json]:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": _parsed(part.arguments)}
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _params(model: ModelSpec, request: Request) -> dict[str, Json]:
    """Anthropic's own as they are, and OpenAI's translated, so that one agent file serves both."""
    given = request.params
    params = _effort(model, given["reasoning_effort"], request.max_tokens) if "reasoning_effort" in given else {}
    if stop := given.get("stop"):
        params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if "user" in given:
        params["metadata"] = {"user_id": given["user"]}
    if request.tools and given.keys() & {"tool_choice", "parallel_tool_calls"}:
        params["tool_choice"] = _tool_choice(given.get("tool_choice", "auto"), given.get("parallel_tool_calls", True))
    params |= {name: given[name] for name in (*NATIVE_PARAMS, *PRICED_PARAMS) if name in given}
    if params.get("service_tier") not in (None, "auto", "standard_only"):  # OpenAI's tiers, for a fallback
        del params["service_tier"]
    return params


def _effort(model: ModelSpec, effort: Json, max_tokens: int) -> dict[str, Json]:
    entry = catalog.entry(model)
    if effort == "none" and not entry.get("thinking_always_on"):
        return {"thinking": {"type": "disabled"}}
    level = "low" if effort in ("none", "minimal") else str(effort)
    if entry and not entry.get("supports_adaptive_thinking") and level in THINKING_BUDGETS:
        budget = max(min(THINKING_BUDGETS[level], max_tokens // 2), THINKING_BUDGETS["low"])
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}


def _tool_choice(choice: Json, parallel: Json) -> dict[str, Json]:
    match choice:
        case {"function": {"name": name}}:
            choice = {"type": "tool", "name": name}
        case dict():
            pass
        case _:
            choice = {"type": TOOL_CHOICES.get(str(choice), choice)}
    return {**choice} if parallel or choice.get("type") == "none" else {**choice, "disable_parallel_tool_use": True}


class MessagesReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, dict[str, Json]] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field
        self._usage: dict[str, Json] = {}

    def _take_event(self, event: dict[str, Json]) -> None:
        match event.get("type"):
            case "message_start":
                self._usage = event["message"].get("usage") or {}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self._generated = True
            case "content_block_delta":
                for field in event["delta"].keys() & DELTA_FIELDS:
                    self._pieces[event["index"], field].append(event["delta"][field])
            case "message_delta":
                self.stop_reason = event["delta"].get("stop_reason") or self.stop_reason
                if usage := event.get("usage"):  # the counts are totals so far
                    self._usage |= filled(usage)
                    self.tokens = _read_usage(self._usage)
            case "message_stop":
                self._complete = True
            case "error" if not self._generated:  # with no output, the first counts are also the last
                self.tokens = _read_usage(self._usage)

    def _take_body(self, body: dict[str, Json]) -> None:
        self.tokens, self.stop_reason = _read_usage(body.get("usage") or {}), body.get("stop_reason")
        self._blocks = dict(enumerate(body["content"]))

    def _reply(self, model_id: str) -> Reply:
        for (index, field), pieces in self._pieces.items():
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + "".join(pieces)
        parts: list[Part] = []
        for block in self._blocks.values():
            if block["type"] == "text":
                parts.append(str(block["text"]))
            elif block["type"] == "tool_use":
                arguments = arguments_text(block.get("partial_json") or block.get("input"))
                parts.append(Call(str(block["name"]), arguments, str(block.get("id") or "")))
            elif block["type"] != "thinking" or block.get("signature") or self.stop_reason != "max_tokens":
                parts.append(block)  # thinking that was cut off has no signature, and would be refused
        return assembled(model_id, parts, REASONING_KEY)


MESSAGES = WireFormat(
    api="messages",
    path="/messages",
    params=frozenset({*NATIVE_PARAMS, *PRICED_PARAMS, *TRANSLATED_PARAMS}),
    body=_body,
    limit_field=lambda model: "max_tokens",
    reader=MessagesReader,
)


def _read_usage(usage: dict[str, Json]) -> Tokens | None:
    """Anthropic's `input_tokens` leaves out the cached ones."""
    read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
    if (uncached := usage.get("input_tokens")) is None:
        return None
    return counted(uncached + read + written, usage.get("output_tokens"), read, written)
