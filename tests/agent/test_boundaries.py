"""Entering and ending a task, and the subtasks that an agent makes for itself."""

import pytest

from tests.support.agent_tasks import items, task
from tests.support.model_server import call, calls, end, say

WRITE = call("write", path="a", content="made")


def start(name):
    return call("start_task", name=name)


def own(name, **keys):
    return call("create_task", name=name, task_prompt=f"Do {name} yourself.", **keys)


@pytest.fixture
def planner(project, model):
    def write(answers):
        project.write("teams/crew.toml", '[team]\nname = "crew"\nagents = ["coder"]\n[checks]\nmade = "cat a"')
        model.agent("coder", answers, team="crew", allow=["write", "create_task", "await_task"])
        project.workflow(task("work"))

    return write


def test_pre_checks_run_before_any_money_is_spent(project, model):
    model.agent("coder", [])
    project.workflow(task("work", 'prechecks.commands = "false"'))

    assert (project.run().task("work").state, model.requests) == ("precheck_failed", [])


def test_a_strict_agent_must_start_and_end_its_task(project, model):
    answers = [WRITE, end("Early."), start("other"), start("work"), say("Done."), end("Ended.")]
    model.agent("coder", answers, boundaries="strict", allow=["write"])
    project.workflow(task("work"))

    assert (project.run().task("work").output, project.has("a")) == ("Ended.", False)
    assert [event.data["ok"] for event in project.events("tool.result")] == [False, False, False, True, True]
    assert "no task is active" in model.last.results[0] and "end_task" in model.last.prompts[-1]


@pytest.mark.parametrize(("on_fail", "state"), [("fail", "precheck_failed"), ("skip", "skipped")])
def test_start_task_runs_a_strict_agents_pre_checks(project, model, on_fail, state):
    model.agent("coder", [calls(start("work"), WRITE)], boundaries="strict", allow=["write"])
    project.workflow(task("work", "retry = 2", 'prechecks.commands = "false"', f'on_precheck_fail = "{on_fail}"'))

    assert (project.run().task("work").state, len(model.requests), project.has("a")) == (state, 1, False)


@pytest.mark.parametrize("again", [[], [start("work")]])
def test_after_a_failed_post_check_a_strict_agent_is_still_in_its_task(project, model, again):
    answers = [start("work"), end("Done."), *again, WRITE, end("Now done.")]
    model.agent("coder", answers, boundaries="strict", allow=["write"])
    project.workflow(
        task("work", "retry = 1", 'prechecks.commands = "echo >> entered"', 'postchecks.commands = "cat a"')
    )

    assert (project.run().task("work").output, len(project.lines("entered"))) == ("Now done.", 1)


@pytest.mark.parametrize("name", ["work[0]", "work"])
def test_an_item_is_started_by_its_own_name_or_that_of_the_whole(project, model, name):
    model.agent("coder", [start(name), end("Done.")], boundaries="strict")
    project.workflow(task("work", items(1)))

    assert project.run().task("work").output == ["Done."]


def test_calls_belong_to_the_subtask_that_the_agent_is_in(project, planner):
    planner([own("part", checks=["made"]), start("part"), WRITE, end("Part done."), end("All done.")])

    run = project.run(jobs=1)
    assert (run.task("work/part").output, run.task("work").output) == ("Part done.", "All done.")
    assert [check.passed for check in run.task("work/part").checks] == [True]
    assert {event.data["tool"]: event.task for event in project.events("tool.result")}["write"] == "work/part"


def test_a_subtask_that_fails_its_checks_is_reported_to_its_maker(project, model, planner):
    planner([own("part", checks=["made"]), start("part"), end("Trust me."), start("part"), end("It failed.")])

    run = project.run()
    assert (run.state, run.task("work/part").state) == ("completed", "escalated")
    assert "No such file" in model.last.results[2] and "cannot be entered" in model.last.results[3]


def test_an_agent_never_waits_for_work_that_is_its_own_to_do(project, model, planner):
    mistakes = calls(call("await_task", name="first"), start("second"), end("Early."))
    properly = calls(start("first"), end("One."), start("second"), end("Two."), end("Done."))
    planner([calls(own("first"), own("second", depends_on=["first"])), mistakes, properly])

    assert project.run().task("work").output == "Done."
    awaited, started, ended = model.last.results[2:]
    assert "first is yours to do" in awaited and "first is yours to do" in started and "children are open" in ended
