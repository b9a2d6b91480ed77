"""Prices, sizes, and what is known before a run starts."""

import json
import sys
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Call, Prompt, Reply, Request, Result
from orxtra.agents.models.preflight import missing_keys, retirement, unknown_providers, unpriced, worst_case
from orxtra.agents.models.prices import charge, cost, highest_cost, is_priced
from orxtra.agents.models.sizes import MESSAGE_FRAME, likely_input, most_input, output_limit
from orxtra.agents.models.wire.chat_completions import conversation
from orxtra.agents.models.wire.portable import portable
from orxtra.core.money import Tokens
from orxtra.spec.agents import AgentSpec, ModelSpec

MILLION = 1_000_000

STANDARD = {"service_tier": "default", "inference_geo": "global"}


def spec(model_id, **settings):
    provider, _, name = model_id.partition("/")
    prices = {key: Decimal(value) for key, value in settings.items() if key.endswith("_price")}
    return ModelSpec(provider=provider, name=name, **settings | prices)


def agent(*models, **more):
    return AgentSpec(name="coder", models=models, **more)


def test_each_kind_of_token_has_its_price():
    model = spec("anthropic/claude-sonnet-4-6")

    assert cost(model, Tokens(1000, 100, 600, 300)).known_cost == Decimal("0.003105")
    assert highest_cost(model, Tokens(1000, 100), STANDARD).known_cost == Decimal("0.00525")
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
    target = catalog.entry(spec("openai/gpt-mini-latest"))["alias_of"]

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


@pytest.mark.parametrize(
    ("model_id", "params", "factor"),
    [
        ("openai/gpt-5.5", {"service_tier": "priority"}, "2.5"),
        ("openai/gpt-5.5", {"extra_body": {"service_tier": "priority"}}, "2.5"),
        ("openai/gpt-5.5", {"service_tier": "flex"}, "0.5"),
        ("openai/gpt-5.5", {"service_tier": "fast"}, "2.5"),
        ("anthropic/claude-opus-5", {"speed": "fast", "inference_geo": "us"}, "2.2"),
    ],
)
@pytest.mark.parametrize("tokens", [Tokens(1000, 100, 600, 300), Tokens(300_000, 100)])
def test_a_tier_that_the_params_ask_for_has_its_own_price(model_id, params, factor, tokens):
    for price in (cost, highest_cost):
        standard = price(spec(model_id), tokens, STANDARD).known_cost
        assert price(spec(model_id), tokens, params).known_cost == standard * Decimal(factor)


@pytest.mark.parametrize(
    ("model_id", "params", "served", "factor"),
    [
        ("openai/gpt-5.5", {}, {}, "1"),
        ("openai/gpt-5.5", {"service_tier": "auto"}, {"service_tier": "priority"}, "2.5"),
        ("openai/gpt-5.5", {"extra_body": {"service_tier": "fast"}}, {"service_tier": "default"}, "1"),
        ("anthropic/claude-opus-5", {}, {"inference_geo": "us", "service_tier": "standard"}, "1.1"),
        ("anthropic/claude-opus-5", {"speed": "fast"}, {"inference_geo": "not_available", "speed": "standard"}, "1"),
    ],
)
def test_the_reply_sets_the_price_and_the_worst_case_allows_for_it(model_id, params, served, factor):
    model, tokens = spec(model_id), Tokens(1000, 100, 0, 1000)
    worst = highest_cost(model, tokens, params)
    spent = charge(model, params, Reply(model=model_id, tokens=tokens, served=served), worst)

    assert spent.known_cost == cost(model, tokens).known_cost * Decimal(factor) <= worst.known_cost
    assert not (spent.estimated or spent.unpriced)


def test_a_reply_at_a_tier_that_the_table_lacks_is_estimated():
    model, tokens = spec("openai/gpt-5.5"), Tokens(1000, 100)
    worst = highest_cost(model, tokens)

    assert charge(model, {}, Reply(model=model.id, tokens=tokens, served={"service_tier": "novel"}), worst) == worst


def test_a_regional_address_of_openai_has_its_surcharge():
    regional = spec("openai/gpt-5.4", base_url="https://eu.api.openai.com/v1")

    assert cost(regional, Tokens(1000)).known_cost == Decimal("0.00275")


@pytest.mark.parametrize(
    "params",
    [{"web_search_options": {}}, {"extra_body": {"prompt_cache_options": {"ttl": "12h"}}}, {"prediction": {"a": 1}}],
)
def test_params_that_are_billed_apart_have_no_worst_case(params):
    coder = agent(spec("openai/gpt-6-luna"), params=params)

    [problem] = unpriced([coder])
    assert worst_case(coder) is None and "the `params` of coder" in problem.message


def test_a_tier_that_the_table_lacks_is_unpriced_until_prices_are_given():
    assert not is_priced(spec("openai/gpt-5.5"), {"service_tier": "scale"})
    assert not is_priced(spec("anthropic/claude-haiku-4-5"), {"speed": "fast"})
    assert is_priced(spec("openai/gpt-5.5", input_price=1, output_price=2), {"service_tier": "scale"})


def test_a_model_past_its_date_gets_a_warning():
    assert "2026-07-23" in retirement(spec("openai/gpt-5-codex"))
    assert retirement(spec("openai/own")) is None


def test_only_the_default_max_tokens_gives_way_to_a_smaller_model():
    def limit(model, max_tokens=8192, prompt="Go."):
        return output_limit(Request(system="", messages=[Prompt(prompt)], max_tokens=max_tokens), model)

    small = spec("openai/own", context_window=4000)
    assert (limit(spec("openai/gpt-4-turbo")), limit(spec("openai/own")), limit(small, 9000)) == (4096, 8192, 9000)
    assert 3900 < limit(small) < 4000 and limit(small, prompt="word " * 2000) == 1000


def test_a_provider_whose_library_is_missing_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "google", None)

    [problem] = unknown_providers([agent(spec("vertex_ai/gemini-3.5-flash"))])
    assert "install google-cloud-aiplatform" in problem.message


def test_no_model_in_the_table_costs_more_than_its_worst_case():
    table = catalog.bundled(catalog.MODELS_FILE)

    for key, entry in [(key, entry) for key, entry in table.items() if entry.get("mode") == "chat"]:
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


@given(st.lists(st.tuples(st.text(), st.text(), st.sampled_from(["", "a", "call00001"])), min_size=1, max_size=5))
@example([("read", "\ufeff{}", ""), ("read", "\xa0{}", "")])
def test_any_calls_are_replayed_with_unique_ids_and_object_arguments(calls):
    reply = Reply(model="a/b", calls=tuple(Call(*each) for each in calls))
    asked = request(Prompt("Go."), reply, *[Result("")] * len(calls))
    _, replayed, *results = conversation(portable(spec("a/b"), asked))["messages"]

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
