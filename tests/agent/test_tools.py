"""The tools that run code, as an agent uses them: `shell` and a user's Python functions."""

import json

import pytest

from tests.support.agent_tasks import task
from tests.support.model_server import call, calls, end
from tests.support.project import eventually, is_alive

SHOP = '''
    import os
    import sys
    from dataclasses import dataclass
    from typing import Literal

    from orxtra import NonRetryableError

    @dataclass
    class Line:
        article: str
        count: int = 1

    def total(lines: list[Line], currency: Literal["USD", "EUR"] = "USD"):
        """Add up an order."""
        print("noise")
        return {"total": sum(3 * line.count for line in lines), "currency": currency}

    async def greet(name: str, use: str = "Hello"):
        return f"{use}, {name}; the token is {os.environ.get('SHOP_TOKEN')}"

    def fail(how: str):
        if how == "exit":
            sys.exit(3)
        if how == "die":
            os._exit(1)
        raise (NonRetryableError if how == "for good" else ValueError)("out of stock")
'''


@pytest.fixture
def results_of(project, model):
    def run(*answers, **keys):
        model.agent("coder", [calls(*answers), end("Done.")], **{"allow": ["*"]} | keys)
        project.workflow(task("work"))
        assert project.run().state == "completed"
        return model.last.results

    return run


@pytest.fixture
def shop(project):
    project.write("shop.py", SHOP)
    return {name: f"shop:{name}" for name in ("total", "greet", "fail")}


def shell(command, **more):
    return call("shell", command=command, **more)


def test_shell_gives_both_streams_and_a_failure_is_only_a_result(results_of):
    both, failed, silent = results_of(shell("echo out; echo err >&2"), shell("echo why; exit 7"), shell("cat"))

    assert both == "out\nerr\n" and "7" in failed and "why" in failed and "nothing" in silent


def test_a_shell_time_out_ends_all_that_the_command_started(project, results_of):
    [result] = results_of(shell("sleep 100 & echo $! > pid; wait", timeout=0.5))

    assert "timed out after 0.5 s" in result
    eventually(lambda: not any(map(is_alive, project.lines("pid"))))


def test_commands_are_whole_words_and_chain_nothing(project, results_of):
    refused = ["touch a", "echo", "echo okay", "X=1 echo ok", "echo ok 'unclosed", "no-such-program"]
    chained = "echo ok && touch a; $(touch a) > a"

    *errors, said = results_of(*map(shell, [*refused, chained]), commands=["echo ok", "no-such-program"])
    assert all(error.startswith("Error") for error in errors)
    assert (said, project.has("a")) == ("ok && touch a; $(touch a) > a\n", False)


def test_a_python_tool_has_its_signature_as_its_schema(model, results_of, shop):
    order = {"lines": [{"article": "lemon", "count": 2}, {"article": "lime"}]}
    good, bad = results_of(call("total", **order), call("total", **order, currency="GBP"), python=shop)

    assert json.loads(good) == {"total": 9, "currency": "USD"} and "wrong arguments" in bad
    assert model.last.tools["total"]["required"] == ["lines"] and "Add up an order." in str(model.last.body["tools"])


@pytest.mark.parametrize(("passed", "seen"), [([], "None"), (["SHOP_TOKEN"], "[secret masked]")])
def test_a_python_tool_gets_only_the_secrets_that_are_passed(results_of, shop, monkeypatch, passed, seen):
    monkeypatch.setenv("SHOP_TOKEN", "a-token-of-the-shop")

    [greeting] = results_of(call("greet", name="you", use="Hi"), python=shop, allow=["greet"], pass_env=passed)
    assert greeting == f"Hi, you; the token is {seen}"


def test_a_python_tool_that_raises_exits_or_dies_only_tells_the_model(results_of, shop):
    results = results_of(*(call("fail", how=how) for how in ("raise", "exit", "die")), python=shop, allow=["fail"])

    assert all(result.startswith("Error") for result in results) and "ValueError: out of stock" in results[0]


def test_a_python_tool_can_end_the_task_for_good(project, model, shop):
    model.agent("coder", [call("fail", how="for good")], python=shop, allow=["fail"])
    project.workflow(task("work", "retry = 3"))

    work = project.run().task("work")
    assert work.attempts == 1 and "out of stock" in work.error


def test_a_python_tool_that_is_not_there_fails_the_attempt_before_any_request(project, model, shop):
    model.agent("coder", [], python={"total": "shop:totl"}, allow=["total"])
    project.workflow(task("work"))

    assert "totl" in project.run().task("work").error
