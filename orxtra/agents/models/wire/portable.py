"""A request as any provider will take it, whichever models wrote its conversation and whoever wrote its tools."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from orxtra.agents.models.interface import Call, Message, Prompt, Reply, Request, Result
from orxtra.core.data import Json
from orxtra.spec.agents import ModelSpec

NOTHING = "(empty)"  # several providers refuse a blank message
NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
LONGEST_NAME = 64

ALTERNATIVES = ("anyOf", "oneOf", "allOf")
INNER = ("items", "prefixItems", "additionalProperties", "propertyNames", "contains", "then", "else", *ALTERNATIVES)
SCALARS = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]
TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}

Part: TypeAlias = dict[str, Json] | str | Call  # a block of reasoning, text, or a call


def portable(model: ModelSpec, request: Request) -> Request:
    """Its calls are valid, its results name them, and a reply keeps its `extras` only if this model can read them.

    Only the new messages are converted, if the conversation's last request began in the same way.
    """
    known = request.memo.get(model.id)
    if not (known and known.is_start_of(request)):
        known = request.memo[model.id] = _Converted(model, request)
    for message in request.messages[len(known.sent) :]:
        known.add(message)
    system = _encodable(request.system) if request.system.strip() else ""
    return replace(request, system=system, messages=list(known.sent), tools=known.tools)


class _Converted:
    def __init__(self, model: ModelSpec, first: Request) -> None:
        self._model, self._reasoning_from = model, _last_reset(first)
        self._messages: list[Message] = []
        self._used_ids: set[str] = set()
        self._unanswered: Iterator[Call] = iter(())
        self.sent: list[Message] = []
        self.tools = [replace(tool, parameters=_portable_schema(tool.parameters)) for tool in first.tools]

    def is_start_of(self, request: Request) -> bool:
        start = list(request.messages[: len(self._messages)])
        return _last_reset(request) == self._reasoning_from and start == self._messages

    def add(self, message: Message) -> None:
        self._messages.append(message)
        if isinstance(message, Reply):
            own = len(self.sent) >= self._reasoning_from and _can_read(self._model, message)
            calls = tuple(_valid_call(call, self._used_ids, own=own) for call in message.calls)
            extras = message.extras if own else {}
            self.sent.append(replace(message, text=_encodable(message.text), calls=calls, extras=extras))
            self._unanswered = iter(calls)
        elif isinstance(message, Prompt):
            self.sent.append(Prompt(not_blank(message.text)))
        else:
            self.sent.append(Result(not_blank(message.text), next(self._unanswered).id))


def parts_of(reply: Reply, reasoning_key: str) -> list[Part]:
    """In the order in which the model gave them. The reasoning is the list under that key of `extras`."""
    reasoning, text = reply.extras.get(reasoning_key, ()), reply.text
    parts: list[Part] = [*reasoning, text, *reply.calls]
    if reply.layout:
        sources: dict[str, Iterator[Part]] = {"reasoning": iter(reasoning), "call": iter(reply.calls)}
        texts_left, parts = sum(isinstance(kind, int) for kind in reply.layout), []
        for kind in reply.layout:
            if isinstance(kind, str):
                parts.append(next(sources[kind], ""))
            else:
                texts_left -= 1
                length = kind if texts_left else len(text)  # masking may have changed the length
                parts.append(text[:length])
                text = text[length:]
    if not (reply.calls or reply.text.strip()):
        parts.append(NOTHING)
    return [part for part in parts if not isinstance(part, str) or part.strip()]


def assembled(model_id: str, parts: list[Part], reasoning_key: str) -> Reply:
    """The inverse of `parts_of`."""
    reasoning = [part for part in parts if isinstance(part, dict)]
    text = "".join(part for part in parts if isinstance(part, str))
    calls = tuple(part for part in parts if isinstance(part, Call))
    usual = parts == [*reasoning, *([text] if text else []), *calls]
    layout = (len(p) if isinstance(p, str) else "call" if isinstance(p, Call) else "reasoning" for p in parts)
    extras = {reasoning_key: reasoning} if reasoning else {}
    return Reply(model=model_id, text=text, calls=calls, extras=extras, layout=() if usual else tuple(layout))


def not_blank(text: str) -> str:
    return _encodable(text) if text and not text.isspace() else NOTHING


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()  # no half of a surrogate pair


def _last_reset(request: Request) -> int:
    """The place before which reasoning is left out."""
    if request.reset_reasoning:
        return len(request.messages)
    resets = (place for place, each in enumerate(request.messages) if isinstance(each, Reply) and each.reset_reasoning)
    return max(resets, default=0)


def _can_read(model: ModelSpec, reply: Reply) -> bool:
    """Another model's fields would be refused, except among Claude models."""
    return reply.model == model.id or (model.provider == "anthropic" and reply.model.startswith("anthropic/"))


def _valid_call(call: Call, used_ids: set[str], *, own: bool) -> Call:
    """A model gets its own ids back, since Gemini's hold a signature. Nine letters and digits suit every other."""
    call_id = call.id
    if not (own and call_id) or call_id in used_ids:
        call_id = next(new for number in count(len(used_ids)) if (new := f"call{number:05}") not in used_ids)
    used_ids.add(call_id)
    name = NOT_IN_A_NAME.sub("_", call.name)[:LONGEST_NAME] or "unnamed"
    arguments = _encodable(call.arguments.strip().removeprefix("\ufeff")) or "{}"
    if not isinstance(call.parsed(), dict):  # most providers would refuse the whole request
        arguments = json.dumps({"invalid_arguments": _encodable(call.arguments)})
    return Call(name, arguments, call_id, call.extras if own else {})


def _portable_schema(parameters: dict[str, Json]) -> Json:
    """OpenAI wants `properties` on an object and `items` on an array. Nobody takes alternatives at the top."""
    branches = [each for key in ALTERNATIVES for each in parameters.get(key, ()) if isinstance(each, dict)]
    properties = {name: each for part in (*branches, parameters) for name, each in part.get("properties", {}).items()}
    top = {key: value for key, value in parameters.items() if key not in (*ALTERNATIVES, "not", "enum")}
    return rewritten_schema(top | {"type": "object", "properties": properties}, _with_members)


def rewritten_schema(schema: Json, change: Callable[[dict[str, Json]], dict[str, Json]]) -> Json:
    """Call `change` with a copy of the schema, and of each schema inside it."""
    if isinstance(schema, list):
        return [rewritten_schema(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: rewritten_schema(schema[key], change) for key in INNER if key in schema}
    for key in ("properties", "patternProperties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            inner[key] = {name: rewritten_schema(each, change) for name, each in schema[key].items()}
    return change(schema | inner)


def _with_members(schema: dict[str, Json]) -> dict[str, Json]:
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    return schema | {
        key: {} for kind, key in (("object", "properties"), ("array", "items")) if kind in types and key not in schema
    }


def with_type(schema: dict[str, Json]) -> dict[str, Json]:
    """Gemini wants a type everywhere, and litellm would declare each value that has none as an object."""
    if schema.keys() & {"type", "$ref", *ALTERNATIVES}:
        return schema
    if schema.keys() & {"properties", "required", "additionalProperties"}:
        return schema | {"type": "object"}
    if schema.keys() & {"items", "minItems", "maxItems"}:
        return {"type": "array", "items": with_type({})} | schema
    values = schema.get("enum") or [schema.get("const")]
    if len(kinds := set(map(type, values))) == 1 and (name := TYPE_NAMES.get(kinds.pop())):
        return schema | {"type": name}
    not_lists = [*SCALARS, {"type": "object"}]
    return schema | {"anyOf": [*not_lists, {"type": "array", "items": {"anyOf": not_lists}}]}
