"""Whole runs in which a small program of the tests' own does the agent's work."""

import json
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from orxtra.agents.models import faults
from orxtra.core.money import Tokens
from orxtra.service.operations import inbox
from orxtra.service.operations.logs import task_logs
from tests.support.model_server import KEY, Failure, call, say
from tests.support.project import eventually

SECOND_PASSES = 'retry = 1\npostchecks.commands = "grep Second || { echo not good enough; exit 1; }"'
DEAR = {"input_price": 0, "output_price": 100, "max_tokens": 1000}  # a request may cost 10 cents


def execute(command):
    return call("execute", command=command)


def dearest(answer):
    answer.tokens = Tokens(10, 1000)
    return answer


def transcript(project):
    def read(session):
        return [line for each in next(iter(task_logs(session, "latest", "work"))).conversations for line in each.lines]

    return [(line.kind, line.tool, line.text) for line in project.operate(read)]


@pytest.mark.parametrize("mode", ["resume", "command"])
def test_its_work_is_stored_as_a_conversation_and_booked(project, model, outside, mode, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "a-very-secret-value")
    answers = [execute("echo $DEPLOY_TOKEN | tee a.txt"), say("Done.", tokens=Tokens(2_000_000, 0))]
    outside(answers, mode, system_prompt="Be brief.", pass_env=["DEPLOY_TOKEN"])
    summary = project.run()
    lines = transcript(project)
    assert (summary.tasks[0].output, round(summary.cost_usd)) == ("Done.", 2)
    assert [kind for kind, _, _ in lines] == ["system", "prompt", "call", "result", "reply"]
    assert lines[2][1:] == ("execute", '{"command": "echo $DEPLOY_TOKEN | tee a.txt"}')
    assert project.read("a.txt") == "a-very-secret-value\n" and "very-secret" not in str(lines)
    [prompt] = model.last.prompts
    assert prompt.startswith("Be brief.\n\nMend it.\n\n## Rules\n")
    assert [len(project.events(type)) for type in ("agent.reply", "tool.result")] == [2, 1]


def test_the_program_never_holds_the_key_even_if_it_is_passed(project, outside):
    outside([execute("env > env.txt"), say("Done.")], "command", pass_env=["OPENAI_API_KEY", "ANTHROPIC_API_KEY"])
    project.run()
    assert "OPENAI_API_KEY=orxtra-" in project.read("env.txt") and KEY not in project.read("env.txt")


@pytest.mark.parametrize(("mode", "remembered"), [("resume", 1), ("load", 1), ("forget", 0), ("command", 0)])
def test_a_failed_check_goes_back_into_the_session_if_there_is_one(project, model, outside, mode, remembered):
    outside([say("First."), say("Second.")], mode, SECOND_PASSES)
    assert project.run().tasks[0].output == "Second."
    assert model.last.said == ["First."] * remembered and "not good enough" in model.last.prompts[-1]
    assert ("Mend it." in model.last.prompts[-1], "cannot be resumed" in model.last.told) == (not remembered,) * 2
    assert "replayed" not in str(transcript(project))


def test_isolate_protect_and_output_schema_apply(project, model, outside):
    project.write("tests/kept.txt", "kept")
    cheat, honest = execute("echo changed > tests/kept.txt"), execute("pwd > place.txt")
    task = 'isolate = true\nprotect = ["tests"]\nretry = 1\noutput_schema = { type = "object", required = ["n"] }'
    outside([cheat, say('{"n": 1}'), honest, say('```json\n{"n": 2}\n```')], task=task)
    project.commit_all()
    assert project.run().tasks[0].output == {"n": 2} and '"required": ["n"]' in model.requests[0].told
    assert project.read("tests/kept.txt") == "kept" and "orxtra/copies" in project.read("place.txt")


def test_a_budget_pauses_the_session_and_a_resume_without_money_starts_nothing(project, model, outside):
    outside([*(dearest(execute(f"touch {number}")) for number in range(3)), dearest(say("Done."))], **DEAR)
    stopped = project.run(budget=0.25)
    assert (stopped.exit_code, stopped.cost_usd, len(model.requests)) == (4, 0.2, 2)
    assert project.resume().exit_code == 4 and "interrupted" not in str(transcript(project))
    done = project.resume(budget=1)
    assert (done.state, done.cost_usd, done.tasks[0].attempts) == ("completed", 0.4, 1)
    assert model.last.step == 3 and "You were interrupted" in model.last.prompts[-1]


def test_twenty_at_once_never_pass_one_budget_though_the_run_is_killed(project, model, outside):
    held = model.hold(dearest(execute("true")))
    answer = lambda request: held if 25 < len(model.requests) <= 30 else dearest(execute("true"))  # noqa: E731
    outside(answer, "command", f"for_each = {list(range(20))}", **DEAR)
    running = project.start("run", "workflow.toml", "--budget", "4.05", "--jobs", "20")
    eventually(lambda: held.waiting == 5)
    running.signal(signal.SIGKILL)
    held.release()
    summary = project.resume(jobs=20)
    assert summary.exit_code == 4 and len(model.requests) * 0.1 <= summary.cost_usd + 1e-9
    assert summary.cost_usd == pytest.approx(4)


def test_a_killed_run_goes_on_in_its_session_and_pays_for_the_lost_request(project, model, outside):
    held = model.hold(say("Lost."))
    outside([dearest(execute("echo once >> a.txt")), held, dearest(say("Done."))], **DEAR)
    running = project.start("run", "workflow.toml")
    eventually(lambda: held.waiting)
    running.signal(signal.SIGKILL)
    summary = project.resume()
    assert (summary.tasks[0].output, summary.tasks[0].attempts, summary.cost_usd) == ("Done.", 1, 0.3)
    assert model.last.step == 1 and project.lines("a.txt") == ["once"]


def test_an_approval_serves_the_same_request_once(project, model, outside):
    same = execute("echo ran >> a.txt")
    outside([same, same, same, same, say("Could not."), say("As you wish.")], approve=["execute"])
    [item] = project.run().inbox
    assert "echo ran >> a.txt" in item.question and not project.has("a.txt")
    assert project.resume().exit_code == 3 and len(model.requests) == 1
    project.answer(item, "approve")
    [again] = project.resume().inbox
    assert project.lines("a.txt") == ["ran"] and "A person approved" in model.last.told
    project.answer(again, "reject", note="Once is enough.")
    summary = project.resume()
    assert (summary.tasks[0].output, summary.tasks[0].attempts, project.lines("a.txt")) == ("As you wish.", 1, ["ran"])
    assert "Once is enough." in model.last.prompts[-1]


@pytest.mark.parametrize("program_dies", [False, True])
def test_an_answer_reaches_a_run_that_is_still_going(project, model, outside, program_dies):
    other = '[[tasks]]\nname = "other"\ncommand = "until [ -e a.txt ]; do sleep 0.05; done"'
    answers = [call("read", command="echo $PPID > pid"), *[execute("touch a.txt")] * (1 + program_dies), say("Done.")]
    outside(answers, task=other, approve=["execute"])

    def approve():
        eventually(lambda: model.requests)
        [asked] = eventually(lambda: project.events("inbox.opened"))
        if program_dies:
            os.kill(pid := int(project.read("pid")), signal.SIGKILL)
            eventually(lambda: not psutil.pid_exists(pid))
        project.operate(inbox.answer, [asked.data["id"]], "approve")

    with ThreadPoolExecutor() as pool:
        approving = pool.submit(approve)
        summary = project.run()
        approving.result()
    assert (summary.state, summary.tasks[0].attempts) == ("completed", 1)
    assert ("A person approved" in model.last.told) == program_dies


def test_a_models_max_concurrency_holds(project, model, outside):
    inside, most = [], []

    def slowly(request):
        inside.append(request)
        time.sleep(0.1)
        most.append(len(inside))
        inside.remove(request)
        return say("Done.")

    outside(slowly, "command", "for_each = [1, 2, 3]", max_concurrency=1)
    assert project.run(jobs=3).state == "completed" and most == [1, 1, 1]


def test_a_kind_that_is_not_allowed_is_refused(project, model, outside):
    outside([execute("touch a.txt"), call("edit", command="touch b.txt"), say("Done.")], deny=["execute"])
    assert project.run().state == "completed" and not project.has("a.txt") and project.has("b.txt")


def test_an_unknown_tool_falls_under_the_strictest_rule(project, outside):
    outside([call("other", command="touch a.txt"), say("Done.")], deny=["fetch"], approve=["execute"])
    assert project.run().state == "completed" and not project.has("a.txt")
    outside([call("other", command="touch a.txt")], approve=["execute"])
    assert project.run().exit_code == 3 and not project.has("a.txt")


def test_an_agent_that_polls_can_go_without_loop_detection(project, outside):
    outside([*[execute("true")] * 6, say("Done.")], "command", loop_detection=False)
    assert project.run().state == "completed"


def test_a_command_that_is_repeated_after_each_new_edit_is_no_loop(project, outside):
    rounds = ((call("edit", command=f"echo {number} > a.txt"), execute("true")) for number in range(6))
    outside([*(each for pair in rounds for each in pair), say("Done.")])
    assert project.run().state == "completed"


@pytest.mark.parametrize("habit", ["noisy", "late"])
def test_noise_and_late_words_lose_nothing(project, outside, habit):
    outside([say("The total is 1250.")], task=f'env.HABIT = "{habit}"')
    assert project.run().tasks[0].output == "The total is 1250."


def test_a_session_that_never_opens_is_given_up(project, outside, monkeypatch):
    monkeypatch.setattr("orxtra.agents.outside.acp_client.START_TIMEOUT", 2)
    outside([], task='env.HABIT = "stuck"')
    assert "no answer to ACP's `session/new`" in project.run().tasks[0].error


def test_a_command_whose_only_request_failed_has_not_completed(project, outside):
    ask = (
        "import os, urllib.request as web; e = os.environ; "
        """body = b'{"model": "coder", "messages": [{"role": "user", "content": "Hi."}]}'; """
        "web.urlopen(web.Request(e['OPENAI_BASE_URL'] + '/chat/completions', body, {'x-api-key': e['OPENAI_API_KEY']}))"
    )
    program = ["sh", "-c", f'{sys.executable} -c "$0" || true', ask]
    outside([Failure(400, message="No such parameter.")], "command", program=program)
    assert "No such parameter." in project.run().tasks[0].error


def test_a_named_program_that_never_asks_the_gateway_has_gone_around_it(project, outside, monkeypatch, tmp_path):
    (program := tmp_path / "mini-swe-agent").write_text("#!/bin/sh\nenv > env.txt\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("MSWEA_ELSEWHERE", "1")
    outside([], task='retry = 1\nenv.MSWEA_CHOSEN = "1"', harness="mini-swe-agent")
    work = project.run().tasks[0]
    assert "without a request through orxtra's gateway" in work.error and work.attempts == 1
    assert "MSWEA_CHOSEN" in project.read("env.txt") and "MSWEA_ELSEWHERE" not in project.read("env.txt")


def test_a_provider_that_is_down_gives_way_to_the_next_and_then_suspends(project, model, outside, monkeypatch):
    monkeypatch.setattr(faults, "BACKOFF", ())
    outside([execute("true"), Failure(503), say("Done.")])
    model.category("coder", ["openai/coder", model.serve("spare", [execute("true"), Failure(401)])])
    stopped = project.run()
    assert stopped.tasks[0].reason == "provider" and "openai/spare is unavailable" in stopped.tasks[0].error
    summary = project.resume()
    assert (summary.tasks[0].output, summary.tasks[0].attempts, model.last.step) == ("Done.", 1, 2)


@pytest.mark.parametrize(
    ("answers", "keys", "error"),
    [
        (lambda request: execute("true"), {"max_steps": 3}, "took its max_steps of 3"),
        (lambda request: dearest(execute("true")), {"token_budget": 1500}, "its token_budget is 1,500"),
        ([Failure(400, message="No such parameter.")], {}, "No such parameter."),
        (lambda request: execute("true"), {}, "in a loop: it called execute 5 times"),
        (lambda request: execute("true"), {"mode": "command"}, "in a loop: it called execute 5 times"),
        ([say("")], {}, "ended its turn without a message"),
        ([], {"program": ["sh", "-c", "echo broken >&2; exit 7"]}, "sh exited with code 7: broken"),
        ([execute("sleep 60")], {"task": "timeout = 0.5"}, "timed out"),
    ],
)
def test_what_fails_the_attempt(project, outside, answers, keys, error):
    outside(answers, **keys)
    assert error in project.run().tasks[0].error


def test_steps_are_not_limited_unless_the_file_says_so(project, outside):
    outside([*(execute(f"echo {number}") for number in range(30)), say("Done.")], "command")
    assert project.run().state == "completed"


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_in_a_sandbox_it_reaches_the_gateway_and_not_the_provider(project, model, outside, monkeypatch):
    monkeypatch.setenv("SESSIONS", ".")
    shutil.copy(Path(__file__).with_name("small_agent.py"), project.folder)
    reach = f"bash -c 'echo > /dev/tcp/127.0.0.1/{model.server_port}'; touch a.txt"
    outside([execute(reach), say("Done.")], program=[sys.executable, "small_agent.py"], sandbox=True)
    assert project.run().tasks[0].output == "Done."
    assert "Connection refused" in model.last.results[0] and project.has("a.txt")


def test_a_subscription_is_booked_as_reported_and_waits_for_its_reset(project, model, outside, tmp_path, monkeypatch):
    outside([], task=SECOND_PASSES, subscription=True, input_price=None, output_price=None)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("PLAN", str(plan := tmp_path / "plan.json"))
    monkeypatch.setattr("orxtra.agents.outside.attempt.QUOTA_RETRY", 0.1)
    resets_at = time.time() + 2
    used_up = {
        "code": -32003,
        "message": "No more.",
        "data": {"resetsAt": datetime.fromtimestamp(resets_at, UTC).isoformat()},
    }
    turns = [{"cost": 0.5, "error": used_up}, {"cost": 0.75, "text": "First."}, {"cost": 1.25, "text": "Second."}]
    plan.write_text(json.dumps(turns))
    summary = project.run()
    assert (summary.tasks[0].output, summary.tasks[0].attempts, summary.cost_usd) == ("Second.", 2, 1.25)
    assert time.time() >= resets_at and all(event.data["estimated"] for event in project.events("agent.reply"))
    assert "is used up" in str(project.events("run.warning")) and not model.requests


def test_a_rehearsal_starts_no_program(project, outside):
    outside([], program=["no-such-program"])
    write = '{ tool = "write", args = { path = "a.txt", content = "x" } }'
    replies = project.write("replies.toml", f'[[replies]]\ncalls = [{write}]\n[[replies]]\ntext = "Done."')
    assert project.run(rehearse=replies).tasks[0].output == "Done." and project.has("a.txt")
