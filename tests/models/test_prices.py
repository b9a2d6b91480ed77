"""Prices, sizes, and what is known before a run starts."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.money import Tokens
from orxtra.models import catalog, chat
from orxtra.models.interface import Call, Prompt, Reply, Request, Result
from orxtra.models.preflight import missing_keys, unknown_providers, worst_case
from orxtra.models.prices import cost, highest_cost, is_priced
from orxtra.models.sizes import MESSAGE_FRAME, likely_input, most_input
from orxtra.spec.agents import AgentSpec, ModelSpec

MILLION = 1_000_000


def spec(model_id, **settings):
    provider, _, name = model_id.partition("/")
    prices = {key: Decimal(value) for key, value in settings.items() if key.endswith("_price")}
    return ModelSpec(provider=provider, name=name, **settings | prices)


def agent(*models, **more):
    return AgentSpec(name="coder", models=models, **more)


def test_each_kind_of_token_has_its_price():
    model = spec("anthropic/claude-sonnet-4-6")

    assert cost(model, Tokens(1000, 100, 600, 300)).known_cost == Decimal("0.003105")
    assert highest_cost(model, Tokens(1000, 100)).known_cost == Decimal("0.00525")
    assert catalog.context_window(model) == MILLION


def test_a_given_price_replaces_that_price_alone():
    model = spec("openai/gpt-4o-mini", output_price=2, context_window=999)

    assert cost(model, Tokens(MILLION, MILLION)).known_cost == Decimal("2.15")
    assert catalog.context_window(model) == 999


def test_cached_tokens_with_no_price_of_their_own_cost_as_input():
    assert cost(spec("openai/own", input_price=2, output_price=0), Tokens(MILLION, 5, 300, 400)).known_cost == 2


@pytest.mark.parametrize(
    ("model_id", "limit", "below", "above"),
    [("gemini/gemini-2.5-pro", 200_000, "1.25", "2.5"), ("dashscope/qwen-flash", 256_000, "0.05", "0.25")],
)
def test_a_long_prompt_is_priced_at_its_tier(model_id, limit, below, above):
    assert cost(spec(model_id), Tokens(limit)).known_cost == limit * Decimal(below) / MILLION
    assert cost(spec(model_id), Tokens(limit + 1)).known_cost == (limit + 1) * Decimal(above) / MILLION


def test_an_alias_costs_what_its_model_does():
    target = catalog.entry("openai", "gpt-mini-latest")["alias_of"]

    assert cost(spec("openai/gpt-mini-latest"), Tokens(9, 9)) == cost(spec(f"openai/{target}"), Tokens(9, 9))
    assert is_priced(spec("openai/gpt-mini-latest"))


@pytest.mark.parametrize(
    "model",
    [spec("anthropic/unknown"), spec("openai/claude-sonnet-4-6"), spec("openai/mode"), spec("openai/x", input_price=1)],
)
def test_an_unpriced_model_is_never_free(model):
    assert not is_priced(model)
    assert cost(model, Tokens(5, 5)).cost_usd is None
    assert worst_case(agent(model)) is None


def test_reading_one_entry_agrees_with_parsing_the_whole_table():
    table = json.loads(catalog.bundled(catalog.MODELS_FILE).read_bytes(), parse_float=Decimal)
    chat_models = [(key, entry) for key, entry in table.items() if entry.get("mode") == "chat"]

    for key, entry in chat_models[::40]:
        assert catalog._find(key) == entry
        model = spec(key if "/" in key else f"{entry['litellm_provider']}/{key}")
        spent = cost(model, Tokens(300_000, 1000, 100_000, 100_000))
        assert spent.known_cost <= highest_cost(model, Tokens(300_000, 1000)).known_cost


def request(*messages):
    return Request(system="", messages=messages, max_tokens=10)


def test_the_most_input_is_the_last_count_and_a_token_for_each_new_byte():
    counted = Reply(model="a/b", text="ok", tokens=Tokens(500, 1))
    asked = request(Prompt("x" * 9000), counted, Prompt("é" * 50))

    assert most_input(asked, "a/b") == 500 + 2 + 100 + 2 * MESSAGE_FRAME
    assert most_input(asked, "another/tokenizer") > 9100
    assert 500 < likely_input(asked) < most_input(asked, "a/b")


@given(st.lists(st.tuples(st.text(), st.text(), st.sampled_from(["", "a", "orxtra001"])), min_size=1, max_size=5))
def test_any_calls_are_replayed_with_unique_ids_and_object_arguments(calls):
    reply = Reply(model="a/b", calls=tuple(Call(*each) for each in calls))
    _, replayed, *results = chat.body(spec("a/b"), request(Prompt("Go."), reply, *[Result("")] * len(calls)))[
        "messages"
    ]

    ids = [each["id"] for each in replayed["tool_calls"]]
    assert ids == [each["tool_call_id"] for each in results] and len(set(ids)) == len(calls)
    assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in replayed["tool_calls"])


def test_a_missing_key_is_named_once_and_fallbacks_count(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "something")
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    coder = agent(spec("gemini/a"), spec("anthropic/b"), spec("openai/c", base_url="http://x", api_key_env="GATEWAY"))

    anthropic, gateway = missing_keys([coder, coder])
    assert "ANTHROPIC_API_KEY" in anthropic.message and "GATEWAY" in gateway.message


def test_local_and_scripted_models_need_no_key():
    assert not missing_keys([agent(spec("openai/a", base_url="http://x"), spec("ollama/b"), spec("scripted/c"))])


def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first-half\nsecond-half")

    [problem] = missing_keys([agent(spec("openai/a"))])
    assert "OPENAI_API_KEY" in problem.message and "half" not in problem.message


def test_a_misspelt_provider_gets_the_likely_name():
    [problem] = unknown_providers([agent(spec("antropic/a"), spec("hosted_vllm/b"), spec("scripted/c"))])

    assert "did you mean 'anthropic'" in problem.message
