"""Calls that wait for a person: approvals and `ask`."""

import pytest

from orxtra.core.errors import Refused
from tests.support.agent_tasks import items, task
from tests.support.model_server import call, calls, end

DEPLOY = call("shell", command="echo deployed >> log")


def test_one_approval_covers_one_call_and_no_answer_is_never_a_yes(project, model):
    model.agent("coder", [calls(DEPLOY, DEPLOY), end("Done.")], allow=["shell"], approve=["sh*"])
    project.workflow(task("work"))

    waiting = project.run()
    [first] = waiting.inbox
    assert (waiting.exit_code, first.details["arguments"]) == (3, {"command": "echo deployed >> log"})
    assert (project.resume().inbox, project.has("log")) == ([first], False)

    project.answer(first, "approve")
    [second] = project.resume().inbox
    project.answer(second, "reject", note="Once is enough.")
    assert (project.resume().state, project.lines("log")) == ("completed", ["deployed"])
    assert "rejected" in model.last.results[1] and "Once is enough." in model.last.results[1]
    assert project.events("task.interrupted") == []


def test_a_person_is_shown_all_of_the_arguments(project, model):
    command = f"echo {'a' * 5000}; touch hidden-in-the-middle; echo {'z' * 5000}"
    model.agent("coder", [call("shell", command=command)], allow=["shell"], approve=["shell"])
    project.workflow(task("work"))

    [item] = project.run().inbox
    assert command in project.cli("inbox", "show", item.id).stdout


def test_nobody_is_asked_about_a_call_that_could_not_run_or_about_ending(project, model):
    bad = calls(call("shell"), call("write", path="a", content=""))
    model.agent("coder", [bad, end("Done.")], allow=["shell"], approve=["*"])
    project.workflow(task("work"))

    assert (project.run().state, project.events("inbox.")) == ("completed", [])


def test_an_approved_write_is_still_refused_if_the_file_changed_meanwhile(project, model):
    project.write("a", "old")
    answers = [calls(call("read", path="a"), call("write", path="a", content="the agent's")), end("Done.")]
    model.agent("coder", answers, allow=["read", "write"], approve=["write"])
    project.workflow(task("work"))
    [item] = project.run().inbox
    project.write("a", "the person's")
    project.answer(item, "approve")

    project.resume()
    assert project.read("a") == "the person's" and "stale" in model.last.results[1]


def test_an_approval_does_not_carry_over_to_the_next_attempt(project, model):
    model.agent("coder", [DEPLOY, DEPLOY], allow=["shell"], approve=["shell"], max_steps=1)
    project.workflow(task("work", "retry = 1", "backoff = 0"))
    project.answer(*project.run().inbox, "approve")

    assert (project.resume().exit_code, project.lines("log")) == (3, ["deployed"])


def test_waiting_for_a_person_holds_no_slot(project, model):
    model.agent("coder", lambda request: DEPLOY, allow=["shell"], approve=["shell"])
    project.workflow(task("work", items(3)))

    assert [item.task for item in project.run(jobs=1).inbox] == ["work[0]", "work[1]", "work[2]"]


def test_ask_takes_one_of_its_options_or_with_none_any_text(project, model):
    questions = calls(call("ask", question="Which?", options=["red", "blue"]), call("ask", question="Why?"))
    model.agent("coder", [questions, end("Done.")], allow=["ask"])
    project.workflow(task("work"))

    [which] = project.run().inbox
    with pytest.raises(Refused, match="red, blue"):
        project.answer(which, "green")
    project.answer(which, "blue", note="Dark, please.")
    project.answer(*project.resume().inbox, "It is calm.")

    assert project.resume().state == "completed"
    assert model.last.results == ["blue\nNote: Dark, please.", "It is calm."]
