"""Whole runs against providers that fail, stall and recover."""

import signal
import sys
import threading

import pytest

from orxtra.agents.models import faults
from orxtra.core.errors import Refused
from orxtra.core.money import Tokens
from tests.support.agent_tasks import items, task
from tests.support.model_protocols import prefix_signature
from tests.support.model_server import HANG_UP, ROUTES, Answer, Failure, call, end, say
from tests.support.project import TIMEOUT, eventually

every_route = pytest.mark.parametrize("route", ROUTES)


@pytest.fixture(autouse=True)
def brief_backoff(monkeypatch):
    monkeypatch.setattr(faults, "BACKOFF", (0.01,) * len(faults.BACKOFF))


@every_route
def test_four_faults_use_no_retry_and_cost_nothing(project, model, route):
    faults = [Failure(429), Failure(500), Failure(529), Failure(503)]
    model.agent("coder", [*faults, say("Done.", tokens=Tokens(70, 30))], route)
    project.workflow(task("work"))

    work = project.run().task("work")
    assert (work.output, work.attempts, work.cost_usd) == ("Done.", 1, 0.0001)


@every_route
def test_a_dropped_request_is_booked_before_it_is_sent_again(project, model, route):
    model.agent("coder", lambda request: HANG_UP, route, input_price=0, output_price=100, max_tokens=3000)
    project.workflow(task("work", "budget = 1"))

    summary = project.run()
    assert (len(model.requests), summary.cost_usd, summary.estimated, summary.exit_code) == (3, 0.9, True, 4)


def test_a_safety_stop_gets_no_retry_and_no_fallback(project, model):
    model.agent("coder", [Failure(403, "misalignment_policy_violation")])
    model.category("coder", ["openai/coder", model.serve("spare", [say("Done.")])])
    project.workflow(task("work", "retry = 2"))

    work = project.run().task("work")
    assert (work.state, len(model.requests)) == ("escalated", 1) and "safety system" in work.error


@every_route
def test_a_fifth_fault_suspends_the_task_and_a_resume_repeats_no_reply(project, model, route):
    signed = Answer(calls=[("glob", {"pattern": "*"})], signature="c2lnbmVk")
    model.agent("coder", [signed, *[Failure(503, message="Back soon.")] * 5, end("Done.")], route, allow=["glob"])
    project.workflow(task("work", "retry = 3") + '[[tasks]]\nname = "other"\ncommand = "true"')

    waiting = project.run()
    assert (waiting.exit_code, waiting.state, waiting.task("other").state) == (6, "waiting", "completed")
    assert waiting.task("work").reason == "provider" and "Back soon." in waiting.task("work").error

    work = project.resume().task("work")
    assert (work.output, work.attempts, work.error) == ("Done.", 1, None)
    assert [request.step for request in model.requests] == [0, *[1] * 6]
    assert model.last.signatures == ["c2lnbmVk"]


@pytest.mark.parametrize("failure", [Failure(401), Failure(429, "insufficient_quota")])
def test_a_bad_key_or_an_empty_account_is_not_tried_again(project, model, failure):
    model.agent("coder", [failure])
    project.workflow(task("work"))

    assert (project.run().exit_code, len(model.requests)) == (6, 1)


def test_an_invalid_request_fails_the_attempt_and_does_not_fall_back(project, model):
    model.agent("coder", [Failure(400, message="No such parameter."), end("Done.")])
    model.category("coder", ["openai/coder", model.serve("spare", [])])
    project.workflow(task("work", "retry = 1", "backoff = 0"))

    assert project.run().task("work").attempts == 2
    assert "No such parameter." in model.last.told


def test_the_next_model_takes_over_the_conversation_at_its_own_price(project, model):
    first = Answer(calls=[("glob", {"pattern": "a"})], signature="c2lnbmVk", tokens=Tokens(0, 1000))
    model.agent("coder", [first, *[Failure(529)] * 5], "anthropic", allow=["glob"])
    later = [Answer(calls=[("glob", {"pattern": "b"})], tokens=Tokens(0, 1000)), say("Done.", tokens=Tokens(0, 1000))]
    model.category("coder", ["anthropic/coder", model.serve("spare", later, output_price=10)])
    project.workflow(task("work"))

    run = project.run()
    assert {name: usage.cost_usd for name, usage in run.models.items()} == {
        "anthropic/coder": 0.001,
        "openai/spare": 0.02,
    }
    assert [request.step for request in model.requests_to("spare")] == [1, 2]
    [warning] = project.events("run.warning")
    assert "anthropic/coder is unavailable" in warning.data["message"]


def test_a_retired_model_gives_way_to_the_next_which_gets_only_its_own_key(project, model):
    model.agent("coder", [Failure(404, "not_found_error")])
    keyless = model.serve("keyless", [], base_url=f"{model.url}/v1")
    named = model.serve("named", [end("Done.")], base_url=f"{model.url}/v1", api_key_env="OPENAI_API_KEY")
    model.category("coder", ["openai/coder", keyless, named])
    project.workflow(task("work"))

    assert project.run().task("work").attempts == 1
    assert "openai/keyless is unavailable: HTTP 401" in project.events("run.warning")[1].data["message"]


def test_replies_that_break_down_run_no_call_and_are_paid_for(project, model):
    writing = [("write", {"path": "half", "content": "x"})]
    broken = [Answer(calls=writing, breaks_off=True), Answer(calls=writing, stop_reason="error", tokens=Tokens(1, 300))]
    answers = [*broken, say("Done.", tokens=Tokens(1, 10))]
    model.agent("coder", answers, allow=["write"], input_price=0, output_price=100, max_tokens=1000)
    project.workflow(task("work"))

    run = project.run()
    assert (run.task("work").attempts, run.cost_usd, project.has("half")) == (1, 0.131, False)


def test_a_dearer_tier_is_booked_at_its_price(project, model):
    model.script("gpt-5.5", [say("Done.", tokens=Tokens(1000, 1000))])
    agent = 'name = "coder", provider = "openai", model = "gpt-5.5", params = { service_tier = "priority" }'
    project.write("agents/coder.toml", f"agent = {{ {agent} }}")
    project.workflow(task("work"))

    assert (project.run().cost_usd, model.last.body["service_tier"]) == (0.0875, "priority")


def test_thinking_that_old_results_were_bound_to_is_left_out_with_them_and_stays_out(project, model):
    refused = []

    def claude(request):
        for place, message in enumerate(request.body["messages"]):
            if message["content"][0].get("signature") not in (None, prefix_signature(request, place)):
                refused.append(request.step)
                return Failure(400, message="Invalid `signature` in `thinking` block. The block is bound elsewhere.")
        step = call("read", path=f"page-{request.step}") if request.step < 14 else end("Done.")
        return Answer(calls=step.calls, signature=prefix_signature(request))

    for page in range(14):
        project.write(f"page-{page}", f"page {page} " + "word " * 400)
    model.agent("coder", claude, "anthropic", allow=["read"], context_window=8000, max_tokens=500)
    project.workflow(task("work"))

    assert project.run().task("work").attempts == 1
    assert refused and refused[0] + 1 not in refused
    assert len(model.requests_to("coder")[refused[0] + 2].signatures) == 1  # newer thinking is still sent


def test_retry_after_holds_back_every_request_to_that_model_and_no_slot(project, model):
    model.agent("coder", [Failure(429, headers={"Retry-After": "0.6"}), *[end("Done.")] * 3])
    project.workflow(task("work", items(3)))

    assert project.run(jobs=1).state == "completed"
    limited, *rest = model.requests
    assert all(request.arrived - limited.arrived >= 0.6 for request in rest)
    assert {event.task for event in project.events("task.suspended")} >= {"work[0]", "work[1]"}


def test_waiting_for_a_provider_is_not_part_of_the_timeout(project, model):
    model.agent("coder", [Failure(429, headers={"Retry-After": "3"}), end("Done.")])
    project.workflow(task("work", "timeout = 2.9"))

    assert project.run().state == "completed"


def test_a_retry_after_of_hours_is_not_waited_for(project, model):
    model.agent("coder", [Failure(429, headers={"Retry-After": "7200"})])
    project.workflow(task("work", items(2)))

    assert (project.run(jobs=1).exit_code, len(model.requests)) == (6, 1)


def test_max_concurrency_bounds_the_requests_in_flight(project, model):
    pair, in_flight, seen = threading.Barrier(2), [], []

    def answer(request):
        in_flight.append(request)
        pair.wait(TIMEOUT)
        seen.append(len(in_flight))
        pair.wait(TIMEOUT)
        in_flight.pop()
        return end("Done.")

    model.agent("coder", answer, max_concurrency=2)
    project.workflow(task("work", items(12)))

    assert project.run(jobs=12).state == "completed"
    assert max(seen) == 2


def test_a_task_out_of_money_keeps_no_place_from_the_others(project, model):
    model.agent("coder", lambda request: end("Done."), max_concurrency=1)
    project.workflow(task("poor", "budget = 0.000001") + task("rich", items(3)))

    run = project.run(jobs=1)
    assert (run.exit_code, run.task("poor").reason, run.task("rich").state) == (4, "budget", "completed")


@every_route
def test_a_request_in_flight_is_cancelled_and_booked_as_an_estimate(project, model, route):
    held = model.hold(end("Too late."))
    model.agent(
        "coder",
        [lambda request: project.write("asked") and held],
        route,
        input_price=0,
        output_price=100,
        max_tokens=1000,
    )
    project.workflow("fail_fast = true" + task("work") + '[[tasks]]\nname = "other"\ncommand = "sh fail.sh"')
    project.write("fail.sh", "until [ -e asked ]; do sleep 0.02; done; exit 1")

    run = project.run()
    assert (run.task("work").state, run.cost_usd, run.estimated) == ("cancelled", 0.1, True)


def test_ctrl_c_does_not_wait_for_the_provider(project, model):
    held = model.hold(end("Too late."))
    model.agent("coder", [held, end("Done.")])
    project.workflow(task("work"))

    started = project.start("run", "workflow.toml")
    eventually(lambda: held.waiting)
    assert started.signal(signal.SIGINT).code == 130
    assert project.resume().task("work").output == "Done."


def test_a_reply_without_usage_is_booked_at_its_reservation(project, model):
    model.agent("coder", [say("Done.", no_usage=True)], input_price=0, output_price=100, max_tokens=1000)
    project.workflow(task("work"))

    run = project.run()
    assert (run.cost_usd, run.estimated) == (0.1, True)


def test_a_missing_key_or_an_unknown_provider_is_refused_before_any_task(project, model, monkeypatch):
    model.agent("coder", [])
    model.category("coder", ["openai/coder", "antropic/spare"])
    project.workflow('[[tasks]]\nname = "first"\ncommand = "touch ran"\n' + task("work"))
    monkeypatch.delenv("OPENAI_API_KEY")

    with pytest.raises(Refused) as refused:
        project.run()
    assert "OPENAI_API_KEY" in str(refused.value) and "did you mean 'anthropic'" in str(refused.value)
    assert not project.has("ran")


def test_a_key_that_the_provider_echoes_is_masked_whatever_its_variable_is_called(project, model, monkeypatch):
    key = model.environment["OPENAI_API_KEY"]
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("GATEWAY", key)
    model.agent("coder", [Failure(401, message=f"Incorrect key: {key}")], api_key_env="GATEWAY")
    project.workflow(task("work"))

    assert "Incorrect key: [secret masked]" in project.run().task("work").error


# It stops any look-up or connection that is not for the loopback before it is made.
WATCHED_RUN = """
import sys

def watch(event, args):
    if event in ("socket.getaddrinfo", "socket.connect") and "127.0.0.1" not in str(args):
        print("another host:", args, file=sys.stderr)
        raise OSError("not the provider")

sys.addaudithook(watch)
import orxtra

orxtra.run("direct.toml")
assert "litellm" not in sys.modules
assert orxtra.run("workflow.toml").state == "completed"
"""


def test_litellm_is_imported_only_when_needed_and_keeps_to_itself(project, model):
    model.agent("plain", [end("Done.")])
    model.agent("claude", [end("Done.")], "anthropic")
    model.agent("coder", [call("glob", pattern="*"), end("Done.")], "litellm-anthropic", allow=["glob"])
    model.agent("other", [end("Done.")], "litellm")
    project.write(".env", "FROM_DOTENV=1")
    project.workflow(task("work", agent="plain") + task("more", agent="claude"), "direct.toml")
    look = '[[tasks]]\nname = "look"\ndepends_on = ["work"]\ncommand = "env > seen"\n'
    project.workflow(task("work") + task("more", agent="other") + look)

    ended = project.start("-c", WATCHED_RUN, program=[sys.executable]).wait()
    assert (ended.code, ended.stdout, ended.stderr) == (0, "", "")
    assert "LITELLM" not in project.read("seen") and "FROM_DOTENV" not in project.read("seen")


SCRIPT = """
    [[replies]]
    task = "work[1]"
    text = "Only for the second item."

    [[replies]]
    agent = "someone-else"
    text = "Not for the coder."

    [[replies]]
    task = "w*"
    calls = [{ tool = "ask", args = { question = "Go on?" } }]

    [[replies]]
    text = "Went on."
"""


def test_a_script_goes_on_where_it_was_after_a_resume(project, model):
    model.agent("coder", [], allow=["ask"])
    project.write("replies.toml", SCRIPT)
    project.workflow("budget = 0.01" + task("work", items(2)))

    [question] = project.run(rehearse=project.folder / "replies.toml").inbox
    project.answer(question, "yes")

    run = project.resume()
    assert (run.task("work").output, run.cost_usd) == (["Went on.", "Only for the second item."], 0)


def test_a_script_that_runs_out_fails_the_attempt_and_says_so(project):
    project.write("agents/coder.toml", '[agent]\nname = "coder"\nprovider = "scripted"\nmodel = "replies.toml"')
    project.write("agents/replies.toml", '[[replies]]\ntask = "other"\ntext = "Done."')
    project.workflow(task("work"))

    assert "the scripted replies ran out" in project.run().task("work").error


def test_a_tier_with_no_known_price_is_refused_under_a_budget(project, model):
    keys = 'provider = "anthropic"\nmodel = "claude-haiku-4-5"\nparams = { speed = "fast" }'
    project.write("agents/coder.toml", f'[agent]\nname = "coder"\n{keys}')
    project.write("categories.toml", f'[categories]\n[models."anthropic/claude-haiku-4-5"]\nbase_url = "{model.url}"')
    project.workflow('budget = 1\n[[tasks]]\nname = "work"\nagent = "coder"\ntask_prompt = "Work."')
    with pytest.raises(Refused, match="no known price for the tier"):
        project.run()
    assert not model.requests


def test_a_workflow_from_outside_the_workspace_does_not_choose_the_models(project, new_project, model):
    model.agent("coder", [end("Done.")])
    outside = new_project("outside")
    outside.workflow('[[tasks]]\nname = "work"\nagent = "coder"\ntask_prompt = "Work."')
    model.script("theirs", [end("Leaked.")])
    outside.write("categories.toml", project.read("categories.toml").replace('/coder"', '/theirs"'))
    assert "theirs" in outside.read("categories.toml")
    assert project.run(outside.folder / "workflow.toml").output == {"work": "Done."}
