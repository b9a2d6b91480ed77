"""The readers of the wire formats, given bytes as servers really send them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orxtra.agents.models.interface import Fault, TooLong, Transient
from orxtra.agents.models.wire.chat_completions import CHAT
from orxtra.agents.models.wire.messages import MESSAGES
from orxtra.agents.models.wire.responses import RESPONSES
from orxtra.core.money import Tokens
from tests.support.model_protocols import PROTOCOLS, Received
from tests.support.model_server import Answer

every_format = pytest.mark.parametrize("wire", [CHAT, RESPONSES, MESSAGES], ids=lambda wire: wire.path)


def read(wire, *pieces):
    reader = wire.reader()
    for piece in pieces:
        reader.feed(piece)
    return reader.finish("a/b")


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def sample(wire):
    protocol = PROTOCOLS[f"/v1{wire.path}"]
    request = Received(protocol.name, {"model": "b", "stream_options": {"include_usage": True}}, {})
    body = protocol.answer(
        request, Answer("Café\r\n☕", signature="c2ln"), [("a", "read", {"path": "é"})], Tokens(9, 5)
    )
    return "".join(event for part in protocol.events(request, body) for event in part).encode()


@every_format
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_stream_may_be_cut_anywhere_and_hold_comments(wire, line_end):
    sent = (b": keep-alive\n\n" + sample(wire)).replace(b"\n", line_end)
    reply = read(wire, *(bytes([byte]) for byte in sent))

    assert reply == read(wire, sample(wire).rstrip())
    assert (reply.text, json.loads(reply.calls[0].arguments), reply.tokens) == (
        "Café\r\n☕",
        {"path": "é"},
        Tokens(9, 5),
    )


JSON = st.recursive(st.none() | st.integers() | st.text(max_size=2), lambda inner: st.lists(inner, max_size=2))


@every_format
@settings(max_examples=60, deadline=None)
@given(st.data())
def test_a_stream_with_a_wrong_value_anywhere_gives_a_reply_or_a_fault(wire, data):
    events = [json.loads(line[5:]) for line in sample(wire).splitlines() if line.startswith(b"data: {")]
    holder = data.draw(st.sampled_from(events))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    try:
        reply = read(wire, stream(*events))
    except Fault as fault:
        assert fault.maybe_billed or fault.tokens
    else:
        assert isinstance(reply.text, str) and json.dumps(reply.as_json())


def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    def piece(call_id, arguments):
        return delta(tool_calls=[{"index": 0, "id": call_id, "function": {"name": "read", "arguments": arguments}}])

    reply = read(CHAT, stream(piece("a", '{"x"'), piece("a", ": 1}"), piece("b", "{"), piece("", "}"), delta("stop")))

    assert [(call.id, call.name, call.arguments) for call in reply.calls] == [
        ("a", "read", '{"x": 1}'),
        ("b", "read", "{}"),
    ]


def test_text_is_not_an_answer_without_a_stop_reason():
    with pytest.raises(Transient, match="no stop reason"):
        read(CHAT, stream(delta(content="I will n")), b"data: [DONE]\n\n")


def test_an_error_before_any_output_costs_only_what_was_reported():
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 40, "output_tokens": 1}}}
    with pytest.raises(Transient) as overloaded:
        read(MESSAGES, stream(start, {"type": "error", "error": {"type": "overloaded_error"}}))
    with pytest.raises(TooLong) as too_long:
        read(RESPONSES, stream({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}))

    assert (overloaded.value.tokens, too_long.value.tokens, too_long.value.maybe_billed) == (Tokens(40, 1), None, False)
