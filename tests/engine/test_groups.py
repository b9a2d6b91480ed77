"""Groups, rounds, `for_each` and the limits on what runs at once."""

import pytest

from orxtra.engine import tree
from tests.support.project import block_until, eventually, is_alive, outputs, states


def most_at_once(lines):
    levels = [0]
    for line in lines:
        levels.append(levels[-1] + (1 if line == "in" else -1))
    return max(levels)


def test_a_group_counts_its_children_and_the_root_counts_work(project):
    work = "echo in >> log; while [ $(grep -c in log) -lt 2 ]; do sleep 0.01; done; sleep 0.03; echo out >> log"
    each = f'[[tasks]]\nname = "each"\nfor_each = [1, 2, 3, 4, 5, 6]\ncommand = "{work}"\n'
    for text, options in [
        (each + "max_concurrency = 2", {}),
        ("max_concurrency = 2\n" + each, {}),
        (each, {"jobs": 2}),
    ]:
        project.write("log")
        project.workflow(text)
        assert project.run(**options).state == "completed" and most_at_once(project.lines("log")) == 2


def test_items_that_have_begun_end_before_more_begin(project):
    project.workflow("""
        [[tasks]]
        name = "each"
        for_each = ["a", "b"]
        pattern = "sequential"
        subtasks = [{ name = "x", command = "echo {item}1 >> log" }, { name = "y", command = "echo {item}2 >> log" }]
    """)
    project.run(jobs=1)
    assert project.lines("log") == ["a1", "a2", "b1", "b2"]


def test_fail_fast_cancels_siblings_but_not_reports(project):
    project.workflow(f"""
        fail_fast = true
        max_concurrency = 2

        [[tasks]]
        name = "slow"
        command = "echo $$ > pid; mv pid slow; sleep 60"

        [[tasks]]
        name = "broken"
        command = "{block_until("slow")}; false"

        [[tasks]]
        name = "queued"
        command = "touch ran"

        [[tasks]]
        name = "dependent"
        depends_on = "broken"
        command = "touch ran"

        [[tasks]]
        name = "report"
        depends_on = ["slow", "queued"]
        run_after = "any"
        command = "echo {{slow_result.state}}"
    """)
    summary = project.run()
    assert list(states(summary).values()) == ["cancelled", "escalated", "cancelled", "created", "completed"]
    assert outputs(summary)["report"] == "cancelled" and not project.has("ran") and not is_alive(project.read("slow"))
    assert [item.task for item in summary.inbox] == ["broken"]


def test_a_skipped_group_skips_what_is_in_it(project):
    project.workflow("""
        [[tasks]]
        name = "group"
        when = { value = "{run_id}", is = "never" }
        subtasks = [{ name = "inner", command = "false" }]
    """)
    assert states(project.run()) == {"group": "skipped", "group/inner": "skipped"}


def test_a_new_round_starts_afresh_and_hears_what_failed(project):
    project.workflow("""
        [[tasks]]
        name = "loop"
        retry = 1
        backoff = 0

        [[tasks.subtasks]]
        name = "list"
        command = "echo {feedback} > told; seq {attempt} 2"

        [[tasks.subtasks]]
        name = "each"
        depends_on = "list"
        for_each = "{list_output}"
        command = "test {item} != 1 || { echo one is odd >&2; false; }"
    """)
    summary = project.run()
    assert [(task.path, task.item, task.attempts) for task in summary.tasks[2:]] == [
        ("loop/each", None, 2),
        ("loop/each[0]", "2", 2),
    ]
    assert summary.state == "completed" and "one is odd" in project.read("told")


def test_a_groups_timeout_cancels_its_children_and_ignores_time_spent_waiting(project):
    project.workflow("""
        [[tasks]]
        name = "hung"
        timeout = 0.3
        subtasks = [{ name = "slow", command = "sleep 60" }, { name = "next", depends_on = "slow", command = "true" }]

        [[tasks]]
        name = "patient"
        timeout = 0.5
        subtasks = [{ name = "ask", ask = "Which?", options = ["a", "b"], assume = "a", timeout = 0.8 }]
    """)
    assert list(states(project.run(wait=True)).values()) == ["escalated", "cancelled", "created", *["completed"] * 2]


def test_a_sub_workflow_gets_typed_inputs_and_refuses_wrong_ones(project):
    project.workflow(
        'output = "{n}"\n[inputs]\nn = { type = "integer" }\n[[tasks]]\nname = "t"\ncommand = "true"', name="inner.toml"
    )
    project.workflow("""
        [[tasks]]
        name = "call"
        for_each = ["4", "four"]
        workflow = "inner.toml"
        inputs = { n = "{item}" }
    """)
    summary = project.run()
    assert outputs(summary)["call"] == [4, None] and "whole number" in summary.task("call[1]").error


def test_the_list_is_fixed_when_first_read_and_a_resume_runs_only_failed_items(project):
    for name in ("b.txt", "a.txt"):
        project.write(f"docs/{name}")
    project.workflow("""
        [[tasks]]
        name = "each"
        for_each = { glob = "docs/*.txt" }
        command = "echo {item} >> log; test {item} = docs/a.txt -o -e mended"
        max_concurrency = 1
    """)
    assert outputs(project.run())["each"] == ["", None]
    project.write("docs/c.txt")
    project.write("mended")
    assert project.resume().state == "completed"
    assert project.lines("log") == ["docs/a.txt", "docs/b.txt", "docs/b.txt"]


@pytest.mark.parametrize(("listing", "cause"), [("echo '[1, 2'", "JSON"), ("seq 10", "limit of 10 tasks")])
def test_a_list_that_cannot_be_used_fails_the_whole(project, monkeypatch, listing, cause):
    monkeypatch.setattr(tree, "MAX_TASKS", 10)
    project.workflow(f"""
        [[tasks]]
        name = "list"
        command = "{listing}"

        [[tasks]]
        name = "each"
        depends_on = "list"
        for_each = "{{list_output}}"
        command = "true"
    """)
    summary = project.run()
    assert len(summary.tasks) == 2 and cause in summary.task("each").error


def test_setup_and_teardown_frame_each_visit(project):
    project.workflow("""
        [[tasks]]
        name = "suite"
        setup = "sleep 60 & echo $! > pid; echo setup >> log"
        teardown = "kill -0 $(cat pid) && echo teardown >> log; false"
        postchecks.commands = "kill -0 $(cat pid)"
        subtasks = [{ name = "ask", ask = "Go on?" }]
    """)
    project.answer(project.run().inbox[0], "approve")
    eventually(lambda: not is_alive(project.read("pid")))
    assert project.resume().state == "completed"
    assert project.lines("log") == ["setup", "teardown"] * 2
    assert "teardown" in project.events("run.warning")[0].data["message"]


def test_a_failed_setup_fails_the_group_and_is_torn_down(project):
    project.workflow("""
        [[tasks]]
        name = "suite"
        setup = "echo port in use; false"
        teardown = "echo teardown >> log"
        subtasks = [{ name = "tests", command = "true" }]
    """)
    summary = project.run()
    assert states(summary) == {"suite": "escalated", "suite/tests": "created"}
    assert "port in use" in summary.task("suite").error and project.lines("log") == ["teardown"]
