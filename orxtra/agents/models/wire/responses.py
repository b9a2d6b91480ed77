"""OpenAI's Responses API, used without state at the provider: each request holds the whole conversation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Call, Message, Prompt, Reply, Request, Result
from orxtra.agents.models.wire.base import ReplyReader, WireFormat, arguments_text, counted, filled
from orxtra.agents.models.wire.portable import Part, assembled, parts_of
from orxtra.core.data import Json, plain
from orxtra.spec.agents import ModelSpec

REASONING_KEY = "reasoning_items"  # litellm's name, so that a conversation can move between the two paths
PHASES_KEY = "phases"  # for each message, whether it was commentary or the answer; the model needs that back
NATIVE_PARAMS = (
    *("temperature", "top_p", "parallel_tool_calls", "tool_choice", "user", "reasoning"),
    *("service_tier", "prompt_cache_key", "prompt_cache_retention", "safety_identifier"),
)


def _body(model: ModelSpec, request: Request) -> dict[str, Json]:
    entry = catalog.entry(model)
    fields = {
        "model": catalog.api_name(model),
        "instructions": request.system,
        "input": [item for message in request.messages for item in _items(message)],
        # Without `strict`, OpenAI would make every optional argument required.
        "tools": [{"type": "function", "strict": False} | plain(tool) for tool in request.tools],
        "include": ["reasoning.encrypted_content"] if entry.get("supports_reasoning") or not entry else None,
        "max_output_tokens": request.max_tokens,
    }
    return _params(request.params) | filled(fields) | {"store": False, "stream": True}


def _items(message: Message) -> Iterable[dict[str, Json]]:
    if isinstance(message, Prompt):
        return [{"role": "user", "content": message.text}]
    if isinstance(message, Result):
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.text}]
    return _reply_items(message)


def _reply_items(reply: Reply) -> Iterator[dict[str, Json]]:
    phases = iter(reply.extras.get(PHASES_KEY, ()))
    for part in parts_of(reply, REASONING_KEY):
        if isinstance(part, Call):
            yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
        elif isinstance(part, str):
            message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": part}]}
            yield message | ({"phase": phase} if (phase := next(phases, None)) else {})
        elif part.get("encrypted_content") or part.get("content"):  # an id alone points at nothing that was kept
            yield {"type": "reasoning", "summary": []} | part


def _params(given: dict[str, Json]) -> dict[str, Json]:
    params = {name: given[name] for name in NATIVE_PARAMS if name in given}
    if effort := given.get("reasoning_effort"):
        params.setdefault("reasoning", effort if isinstance(effort, dict) else {"effort": effort})
    if "verbosity" in given:
        params["text"] = {"verbosity": given["verbosity"]}
    match given:
        case {"tool_choice": {"function": {"name": name}}}:
            params["tool_choice"] = {"type": "function", "name": name}
    return params


class ResponsesReader(ReplyReader):
    """Each item is sent whole once it is done, so the deltas are not needed."""

    def __init__(self) -> None:
        super().__init__()
        self._output: list[dict[str, Json]] = []

    def _take_event(self, event: dict[str, Json]) -> None:
        match event.get("type"):
            case "response.output_item.added":
                self._generated = True
            case "response.output_item.done":
                self._output.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._complete = True
                self._take_body({"status": event["type"].removeprefix("response.")} | event["response"])
            case "error":
                self._error = self._error or event

    def _take_body(self, body: dict[str, Json]) -> None:
        usage = body.get("usage") or {}
        cache = usage.get("input_tokens_details") or {}
        self.tokens = counted(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            cache.get("cached_tokens"),
            cache.get("cache_write_tokens"),
        )
        self._error = self._error or body.get("error")
        self.stop_reason = (body.get("incomplete_details") or {}).get("reason") or body["status"]
        self._output = body.get("output") or self._output

    def _reply(self, model_id: str) -> Reply:
        parts: list[Part] = []
        phases, refused = [], False
        for item in self._output:
            if item["type"] == "function_call":
                parts.append(Call(str(item["name"]), arguments_text(item["arguments"]), str(item.get("call_id") or "")))
            elif item["type"] == "reasoning":
                parts.append({name: value for name, value in item.items() if value is not None and name != "status"})
            elif item["type"] == "message":
                refused = refused or any(each["type"] == "refusal" for each in item["content"])
                if (text := "".join(each.get("text") or each.get("refusal") or "" for each in item["content"])).strip():
                    parts.append(text)
                    phases.append(item.get("phase"))
        reply = assembled(model_id, parts, REASONING_KEY)
        return replace(reply, refused=refused, extras=reply.extras | ({PHASES_KEY: phases} if any(phases) else {}))


RESPONSES = WireFormat(
    api="responses",
    path="/responses",
    params=frozenset({*NATIVE_PARAMS, "reasoning_effort", "verbosity"}),
    body=_body,
    limit_field=lambda model: "max_output_tokens",
    reader=ResponsesReader,
)
