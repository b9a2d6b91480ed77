"""The two wire formats of the stand-in provider. Each reader refuses what the real service would refuse."""

import json
import re
from dataclasses import dataclass, field

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class BadRequest(Exception):
    pass


def insist(condition, complaint):
    if not condition:
        raise BadRequest(complaint)


@dataclass
class Received:
    """One request, in the same terms for both protocols."""

    protocol: str
    body: dict
    headers: dict
    tools: dict = field(default_factory=dict)  # name: JSON Schema
    system: str = ""
    prompts: list = field(default_factory=list)
    said: list = field(default_factory=list)  # the text of each earlier reply
    calls: list = field(default_factory=list)  # (tool, arguments)
    results: list = field(default_factory=list)  # one text for each call
    signatures: list = field(default_factory=list)
    arrived: float = 0.0
    _ids: set = field(default_factory=set)
    _unanswered: list = field(default_factory=list)

    @property
    def model(self):
        return self.body["model"]

    @property
    def step(self):
        """0 in a new conversation."""
        return len(self.said)

    @property
    def told(self):
        """All the text that did not come from the model."""
        return "\n".join([self.system, *self.prompts, *self.results])

    def add_call(self, call_id, tool, arguments):
        insist(call_id and call_id not in self._ids, f"the call id {call_id!r} is empty or used twice")
        insist(NAME.fullmatch(tool), f"{tool!r} cannot be the name of a tool")
        self._ids.add(call_id)
        self._unanswered.append(call_id)
        self.calls.append((tool, arguments))

    def add_result(self, call_id, text):
        insist(self._unanswered[:1] == [call_id], f"a result for {call_id}, where {self._unanswered} are due")
        del self._unanswered[0]
        self.results.append(text)

    def insist_all_answered(self):
        insist(not self._unanswered, f"the calls {self._unanswered} have no results")

    def add_tool(self, name, schema):
        insist(NAME.fullmatch(name) and name not in self.tools, f"the tool name {name!r} is wrong or used twice")
        insist(schema.get("type") == "object", f"the parameters of {name} are not an object")
        self.tools[name] = schema


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "".join(part["text"] for part in _parts(content) if part["type"] == "text")


class OpenAI:
    name = "openai"
    path = "/v1/chat/completions"

    def key(self, headers):
        return headers.get("authorization", "").removeprefix("Bearer ")

    def read(self, request):
        body = request.body
        insist(body.get("tools") != [], "tools must not be an empty array")
        for tool in body.get("tools", ()):
            request.add_tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in body["messages"]:
            role, text = message["role"], _text(message.get("content"))
            insist(message.get("content") is not None or message.get("tool_calls"), "a message has no content")
            if role == "tool":
                request.add_result(message["tool_call_id"], text)
                continue
            request.insist_all_answered()
            if role == "assistant":
                self._read_reply(request, message)
            elif role == "user":
                request.prompts.append(text)
            else:
                insist(role in ("system", "developer"), f"there is no role {role!r}")
                request.system += text

    def _read_reply(self, request, message):
        insist(message.get("tool_calls") != [], "tool_calls must not be an empty array")
        request.said.append(_text(message.get("content")))
        for call in message.get("tool_calls") or ():
            # OpenAI takes any text here, but the local servers that speak its protocol parse it.
            request.add_call(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            if "extra_content" in call:
                request.signatures.append(call["extra_content"]["google"]["thought_signature"])

    def answer(self, request, answer, calls, tokens):
        wire_calls = [
            {
                "id": call_id,
                "type": "function",
                "function": {"name": tool, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for call_id, tool, given in calls
        ]
        if answer.signature:
            wire_calls[0]["extra_content"] = {"google": {"thought_signature": answer.signature}}
        message = {"role": "assistant", "content": answer.text or None} | ({"tool_calls": wire_calls} if calls else {})
        reason = "length" if answer.cut_off else "tool_calls" if calls else "stop"
        return {
            "id": "chatcmpl-stand-in",
            "object": "chat.completion",
            "created": 1,
            "model": request.model,
            "choices": [
                {
                    "index": 0,
                    "finish_reason": "content_filter" if answer.filtered else reason,
                    "message": message | answer.fields,
                }
            ],
            "usage": {
                "prompt_tokens": tokens.input,
                "completion_tokens": tokens.output,
                "total_tokens": tokens.input + tokens.output,
                "prompt_tokens_details": {"cached_tokens": tokens.cache_read},
            },
        }

    def error(self, failure):
        return {"error": {"message": failure.message, "type": failure.code, "param": None, "code": failure.code}}


class Anthropic:
    name = "anthropic"
    path = "/v1/messages"

    def key(self, headers):
        return headers.get("x-api-key")

    def read(self, request):
        body = request.body
        insist(body.get("max_tokens", 0) > 0, "max_tokens is required")
        insist(json.dumps(body).count('"cache_control":') <= 4, "at most 4 blocks may have cache_control")
        insist(all(part["text"].strip() for part in _parts(body.get("system"))), "a system block is blank")
        request.system = _text(body.get("system"))
        for tool in body.get("tools") or ():
            request.add_tool(tool["name"], tool["input_schema"])
        for message in body["messages"]:
            parts = _parts(message["content"])
            insist(parts, "a message has no content")
            insist(all(part["text"].strip() for part in parts if part["type"] == "text"), "a text block is blank")
            {"assistant": self._read_reply, "user": self._read_user}[message["role"]](request, parts)

    def _read_reply(self, request, parts):
        request.insist_all_answered()
        request.said.append(_text(parts))
        for place, part in enumerate(parts):
            if part["type"] == "thinking":
                insist(place == 0, "a reply must start with its thinking")
                insist("cache_control" not in part, "thinking cannot be marked for caching")
                request.signatures.append(part["signature"])
            elif part["type"] == "tool_use":
                insist(isinstance(part["input"], dict), "the input of a call must be an object")
                request.add_call(part["id"], part["name"], part["input"])

    def _read_user(self, request, parts):
        for part in parts:
            if part["type"] == "tool_result":
                request.add_result(part["tool_use_id"], _text(part.get("content")))
            else:
                request.insist_all_answered()
                request.prompts.append(part["text"])
        request.insist_all_answered()

    def answer(self, request, answer, calls, tokens):
        thinking = {"type": "thinking", "thinking": answer.thinking, "signature": answer.signature}
        content = [thinking] if answer.signature else []
        content += [{"type": "text", "text": answer.text}] if answer.text else []
        content += [{"type": "tool_use", "id": each, "name": tool, "input": given} for each, tool, given in calls]
        reason = "max_tokens" if answer.cut_off else "tool_use" if calls else "end_turn"
        return {
            "id": "msg_stand_in",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": "refusal" if answer.filtered else reason,
            "stop_sequence": None,
            "usage": {
                "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
                "cache_read_input_tokens": tokens.cache_read,
                "cache_creation_input_tokens": tokens.cache_write,
                "output_tokens": tokens.output,
            },
        }

    def error(self, failure):
        return {"type": "error", "error": {"type": failure.code, "message": failure.message}}


PROTOCOLS = {protocol.path: protocol for protocol in (OpenAI(), Anthropic())}
