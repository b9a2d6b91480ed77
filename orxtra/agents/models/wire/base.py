"""What every wire format provides, and the reading of a reply that is the same in all of them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from orxtra.agents.models import faults, prices
from orxtra.agents.models.interface import Fault, Reply, Request, Transient
from orxtra.core.data import Json, parse_json
from orxtra.core.money import Tokens
from orxtra.spec.agents import ModelSpec

MOST_TOKENS = 100_000_000
WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True, kw_only=True, eq=False)
class WireFormat:
    api: str  # its name in the settings of a model or a harness
    path: str  # after the base URL, which ends in the API's version
    params: frozenset[str]  # those of an agent that `body` can send
    body: Callable[[ModelSpec, Request], dict[str, Json]]  # of a `portable` request, for a streamed reply
    limit_field: Callable[[ModelSpec], str]  # the field of a request that limits the output tokens
    reader: Callable[[], "ReplyReader"]


class ReplyReader(ABC):
    """Reads one response with status 200, whether it is server-sent events or plain JSON.

    Call `feed` with each piece of the body, and then `finish`. `tokens` and `stop_reason` are None until reported.
    """

    def __init__(self) -> None:
        self.tokens: Tokens | None = None
        self.served: dict[str, str] = {}
        self.stop_reason: str | None = None
        self._error: Json = None  # one that the provider sent in place of the reply, or in the middle of it
        self._generated = False  # some output has come
        self._complete = False  # the stream's last event has come
        self._streamed: bool | None = None
        self._received = 0
        self._pending = bytearray()  # the unfinished line of a stream, or all of a plain body
        self._data: list[bytes] = []  # the data lines of the current event
        self._unreadable: bytes | None = None

    def feed(self, piece: bytes) -> None:
        """Raises a `Fault` only when the reply passes the size limit."""
        self._received += len(piece)
        faults.refuse_oversized(self._received)
        if self._streamed is None:
            if not (piece := piece.lstrip(b" \t\r\n\xef\xbb\xbf")):
                return
            self._streamed = piece[:1] in b"deir:"  # data, event, id, retry, or a comment
        self._pending += piece
        if self._streamed and b"\n" in piece:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._take_line(bytes(line))

    def finish(self, model_id: str) -> Reply:
        """The reply, or a `Fault` that says what is known of its cost."""
        if self._streamed:
            self._take_line(bytes(self._pending))
            self._take_line(b"")
        else:
            self._parse(bytes(self._pending))
        if self._error:
            raise self.charged(faults.from_error(self._error), certainly=False)
        if self._streamed and not self._complete:
            raise self.charged(Transient("the reply broke off"))
        if self._unreadable is not None:
            start = self._unreadable.decode(errors="replace")
            raise self.charged(Transient(f"the answer is not a model's reply: {start!r}"), certainly=False)
        try:
            reply = self._reply(model_id)
        except WRONG_SHAPE as error:
            raise self.charged(Transient(f"the reply is malformed: {error!r}")) from error
        return ended(replace(reply, tokens=self.tokens, served=self.served), self.stop_reason)

    def charged(self, fault: Fault, *, certainly: bool = True) -> Fault:
        """Add what was reported to a fault. Unless `certainly` is set, a reply that had no output is taken as free."""
        fault.tokens, fault.served, fault.maybe_billed = self.tokens, self.served, certainly or self._generated
        return fault

    @abstractmethod
    def _take_event(self, event: dict[str, Json]) -> None: ...

    @abstractmethod
    def _take_body(self, body: dict[str, Json]) -> None: ...

    @abstractmethod
    def _reply(self, model_id: str) -> Reply: ...

    def _take_line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:].strip())
        elif not line.strip():
            data, self._data = b"\n".join(self._data), []
            if data == b"[DONE]":
                self._complete = self._complete or self._generated
            elif data:
                self._parse(data)

    def _parse(self, data: bytes) -> None:
        try:
            value = parse_json(data.decode(errors="replace"))
            self._error = self._error or value.get("error")
            self.served |= prices.served(value)
            (self._take_event if self._streamed else self._take_body)(value)
        except WRONG_SHAPE:
            self._unreadable = data[:200]  # `finish` reports it, after any usage that is still to come


# The stop reasons of all providers, in lower case: compatible servers pass on those of the provider behind them.
FINISHED = {
    *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
FILTERED = {"content_filter", "refusal", "sensitive"}


def ended(reply: Reply, stop_reason: str | None) -> Reply:
    """The reply, marked by its stop reason. One that is unknown or unhappy raises a `Fault`."""
    reason = str(stop_reason or "").lower()
    if reason in FINISHED or (reply.calls and not reason):  # some local servers give no reason after calls
        return reply
    if reason in CUT_OFF or reason in FILTERED:
        return replace(reply, cut_off=reason in CUT_OFF, filtered=reason in FILTERED)
    cause = f"the reply ended with the stop reason {stop_reason!r}" if reason else "the reply has no stop reason"
    raise Transient(cause, maybe_billed=True, tokens=reply.tokens, served=reply.served)


def counted(input: Json, output: Json, cache_read: Json = None, cache_write: Json = None) -> Tokens | None:
    """None if the counts cannot be true. No request is empty, so 0 for both is a way of not saying."""
    counts = [input, output, cache_read or 0, cache_write or 0]
    believable = all(isinstance(count, int) and 0 <= count <= MOST_TOKENS for count in counts)
    return Tokens(*counts) if believable and (input or output) else None


def filled(fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value}


def arguments_text(arguments: Json) -> str:
    return (arguments or "{}") if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
