"""The gateway alone, between an HTTP client and the stand-in provider."""

import asyncio
import json
from contextlib import asynccontextmanager
from decimal import Decimal
from types import SimpleNamespace

import aiohttp
import pytest

from orxtra.agents.models import faults
from orxtra.agents.models.faults import ProviderDown
from orxtra.agents.outside.gateway import Gateway
from orxtra.agents.outside.interrupting import Halt
from orxtra.core.errors import TaskError
from orxtra.core.money import Tokens
from orxtra.spec.agents import ModelSpec
from tests.support.model_server import HANG_UP, KEY, Failure, Raw, say

HELLO = [{"role": "user", "content": "Hello."}]
APIS = {
    "chat": ("openai", "/v1/chat/completions", {"messages": HELLO}, "max_tokens"),
    "responses": ("openai", "/v1/responses", {"input": HELLO}, "max_output_tokens"),
    "messages": ("anthropic", "/v1/messages", {"messages": HELLO, "max_tokens": 64_000}, "max_tokens"),
}


class Program:
    """A client of the gateway, and the meter behind it."""

    def __init__(self, api, budgeted):
        self.provider, self.path, self._body, self.limit_field = APIS[api]
        self.budgeted, self.reserved, self.charges, self.halt = budgeted, [], [], Halt()

    def is_budgeted(self):
        return self.budgeted

    @asynccontextmanager
    async def reserve(self, model, worst):
        self.reserved.append(worst)
        yield lambda spent, request, reply: self.charges.append(SimpleNamespace(spent=spent, reply=reply))

    async def post(self, path=None, token=None, **fields):
        headers = {"Authorization": f"Bearer {token or self.gateway.token}", "anthropic-version": "2023-06-01"}
        url, body = self.gateway.url + (path or self.path), {"model": "coder"} | self._body | fields
        async with aiohttp.request("POST", url, json=body, headers=headers) as answer:
            return answer.status, await answer.text()


def through_gateway(script, api="chat", *, budgeted=True, max_tokens=2000, **settings):
    async def main():
        program = Program(api, budgeted)
        spec = ModelSpec(
            provider=program.provider, name="coder", input_price=Decimal(1), output_price=Decimal(10), **settings
        )
        async with Gateway(spec, [], max_tokens, program, program.halt) as program.gateway:
            program.result = await program.halt.unless_reported(script(program))
        return program

    return asyncio.run(main())


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(faults, "BACKOFF", (0, 0, 0, 0))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_request_gets_a_limit_and_the_key_and_its_usage_is_booked(model, api, stream):
    model.script("coder", [say("Hi.", tokens=Tokens(100, 20))])
    program = through_gateway(lambda program: program.post(stream=stream), api)
    [worst], [charge] = program.reserved, program.charges
    assert program.result[0] == 200 and "Hi." in program.result[1]
    assert model.last.body[program.limit_field] == worst.tokens.output == 2000
    assert program.gateway.token not in str(model.last.headers)
    assert charge.spent.known_cost == Decimal("0.0003") < worst.known_cost and charge.reply.text == "Hi."


def test_the_bytes_of_a_reply_and_the_headers_of_a_request_pass_unchanged(model):
    odd = b'{"content" : [],  "stop_reason":"pause_turn", "x":1.50, "usage":{"input_tokens":5,"output_tokens":1}}'
    model.script("coder", [Raw(odd)])
    program = through_gateway(lambda program: program.post(novelty={"é": [1]}), "messages", context_window=9000)
    assert program.result == (200, odd.decode()) and program.charges[0].spent.tokens == Tokens(5, 1)
    assert model.last.body["novelty"] == {"é": [1]} and model.last.headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"token": KEY}, 401),
        ({"path": "/v1/files"}, 404),
        ({"path": "/v1/messages"}, 404),
        ({"model": None}, 400),
        ({"tools": "all"}, 400),
        ({"input": ["text"], "audio": True}, 400),
    ],
)
def test_other_tokens_paths_and_shapes_reach_no_provider(model, fields, status):
    program = through_gateway(lambda program: program.post(**fields))
    assert program.result[0] == status and not model.requests and not program.reserved


@pytest.mark.parametrize(
    ("api", "fields", "named"),
    [
        ("responses", {"tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}, "the tool mcp"),
        ("responses", {"previous_response_id": "resp_1"}, "stored input"),
        ("messages", {"tools": [{"type": "code_execution_20250825", "name": "run"}]}, "code_execution"),
        ("messages", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, "1h"),
        ("messages", {"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "`thread`"),
        ("responses", {"prompt_cache_options": {"ttl": "12h"}}, "12h"),
        ("chat", {"not_invented_yet": True}, "not_invented_yet"),
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"model": "unheard-of"}, "openai/unheard-of"),
    ],
)
def test_what_has_no_price_is_refused_under_a_budget(model, api, fields, named):
    program = through_gateway(lambda program: program.post(**fields), api)
    assert program.result[0] == 400 and named in program.result[1] and not model.requests


def test_without_a_budget_it_goes_through_and_the_cost_is_unknown(model):
    model.script("coder", [say("Found.")])
    program = through_gateway(lambda program: program.post(web_search_options={}), budgeted=False)
    assert program.result[0] == 200 and program.charges[0].spent.cost_usd is None


@pytest.mark.parametrize("api", APIS)
def test_a_proxy_is_not_shown_the_key(model, api, monkeypatch):
    monkeypatch.setenv("https_proxy", model.url)
    monkeypatch.setenv("no_proxy", "example.invalid")
    address = model.url.replace("http:", "https:")
    with pytest.raises(ProviderDown):
        through_gateway(lambda program: program.post(), api, base_url=address, api_key_env="OPENAI_API_KEY")
    assert model.tunnels and KEY not in str(model.tunnels)


def test_an_unknown_field_reserves_the_whole_context_window(model):
    model.script("coder", [say("Hi.")])
    program = through_gateway(lambda program: program.post(not_invented_yet="abc"), context_window=200_000)
    assert program.result[0] == 200 and program.reserved[0].tokens.input == 200_000


def test_a_dropped_request_is_booked_before_it_is_sent_again(model):
    model.script("coder", [HANG_UP, say("Hi.")])
    program = through_gateway(lambda program: program.post())
    assert [each.spent.estimated for each in program.charges] == [True, False]
    assert program.charges[0].spent == program.reserved[0]


def test_the_tier_that_a_reply_names_sets_its_price(model):
    model.script("gpt-5.4", [say("Hi.", tokens=Tokens(1000, 100), served={"service_tier": "priority"})])
    program = through_gateway(lambda program: program.post(model="gpt-5.4", stream=True), "responses")
    assert program.charges[0].spent.known_cost == Decimal("0.008")


@pytest.mark.parametrize("answer", [Failure(400, "bio_policy"), say("The", breaks_off=Failure(400, "bio_policy"))])
def test_a_safety_stop_halts_the_program(model, answer):
    async def insistent(program):
        while True:
            await program.post(stream=True)

    model.script("coder", [answer])
    with pytest.raises(TaskError, match="safety system") as raised:
        through_gateway(insistent, "responses")
    assert raised.value.final and len(model.requests) == 1


@pytest.mark.parametrize(("named", "how"), [("coder-20270101", None), ("other", "with other in place of coder")])
def test_a_program_that_asks_only_another_model_is_noticed(model, named, how):
    model.script(named, [say("Hi.")])
    assert through_gateway(lambda program: program.post(model=named), budgeted=False).gateway.deviation() == how


def test_a_side_request_is_priced_as_its_own_model(model):
    model.script("claude-haiku-4-5", [say("A title", tokens=Tokens(1000, 1000))])
    program = through_gateway(lambda program: program.post(model="claude-haiku-4-5"), "messages")
    assert program.charges[0].spent.known_cost == Decimal("0.006")


@pytest.mark.parametrize(
    ("most", "thinking"), [(2000, {"type": "enabled", "budget_tokens": 1999}), (900, {"type": "disabled"})]
)
def test_thinking_stays_under_a_lowered_limit(model, most, thinking):
    model.script("coder", [say("Hi.")])
    asked = {"type": "enabled", "budget_tokens": 31_999}
    through_gateway(lambda program: program.post(thinking=asked), "messages", max_tokens=most)
    assert model.last.body["thinking"] == thinking


def test_the_worst_case_counts_choices_images_and_only_the_new_part_of_a_conversation(model):
    model.script("coder", lambda request: say("Hi."))
    long = [{"role": "user", "content": "word " * 20_000}]
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}

    async def script(program):
        await program.post(messages=long, n=3)
        await program.post(messages=[*long, {"role": "user", "content": "x" * 1000}])
        await program.post(messages=[image])

    program = through_gateway(script)
    first, second, third = (worst.tokens for worst in program.reserved)
    counted = program.charges[0].spent.tokens.input
    assert first.input > 100_000 and first.output == 6000
    assert counted + 1000 < second.input < counted + 2000 and third.input > 50_000


def test_usage_is_booked_after_the_program_has_hung_up(model):
    held = model.hold(say("Late. " * 2000, tokens=Tokens(70, 7)))
    model.script("coder", [held])

    async def script(program):
        asking = asyncio.ensure_future(program.post(stream=True))
        while not held.waiting:
            await asyncio.sleep(0.01)
        asking.cancel()
        await asyncio.wait([asking])
        await asyncio.sleep(0.05)
        held.release()

    assert [charge.spent.tokens for charge in through_gateway(script).charges] == [Tokens(70, 7)]


@pytest.mark.parametrize("answer", [say("Hi.", no_usage=True), say("Hi.", breaks_off=True)])
def test_a_reply_without_usage_costs_its_worst_case(model, answer):
    model.script("coder", [answer])
    program = through_gateway(lambda program: program.post(stream=True))
    assert program.charges[0].spent == program.reserved[0] and program.reserved[0].estimated


def test_a_passing_fault_is_retried_and_an_invalid_request_is_the_programs_to_mend(model):
    model.script("coder", [Failure(529), Failure(400, message="prompt is too long")])
    program = through_gateway(lambda program: program.post())
    assert program.result[0] == 400 and json.loads(program.result[1])["error"]["message"] == "prompt is too long"
    assert not program.charges


@pytest.mark.parametrize(("answer", "requests"), [(Failure(503), 5), (Failure(401), 1), (say("H", breaks_off=True), 5)])
def test_a_provider_that_is_down_halts_the_program(model, answer, requests):
    model.script("coder", lambda request: answer)

    async def insist(program):
        for _ in range(5):
            await program.post(stream=True)
        await asyncio.Future()

    with pytest.raises(ProviderDown, match="openai/coder is unavailable"):
        through_gateway(insist)
    assert len(model.requests) == requests
