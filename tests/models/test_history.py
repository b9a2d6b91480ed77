"""A history that is converted bit by bit is the one that would be converted from scratch."""

import random
from dataclasses import replace

import pytest

from orxtra.agents.models.interface import Call, Prompt, Reply, Request, Result
from orxtra.agents.models.wire.portable import portable
from orxtra.spec.agents import ModelSpec

MODELS = [ModelSpec(provider="openai", name="one"), ModelSpec(provider="anthropic", name="other")]


@pytest.mark.parametrize("seed", range(5))
def test_through_dropped_results_resets_and_changes_of_model(seed):
    chance, messages, memo = random.Random(seed), [Prompt("Go.")], {}
    for step in range(40):
        model, reset = chance.choice(MODELS), chance.random() < 0.1
        request = Request(system="", messages=messages, max_tokens=1, reset_reasoning=reset, memo=memo)
        assert portable(model, request) == portable(model, replace(request, memo={}))

        calls = tuple(Call("read", "{}", chance.choice(["", "same", f"id{step}"])) for _ in range(chance.randrange(3)))
        messages.append(Reply(model=model.id, calls=calls, extras={"thought": step}, reset_reasoning=reset))
        messages += [Result(f"result {step}") for _ in calls] or [Prompt("More.")]
        if isinstance(messages[place := chance.randrange(len(messages))], Result):
            messages[place] = Result("dropped")
