"""Agents as checks."""

import pytest

from tests.support.agent_tasks import task
from tests.support.model_server import Failure, call, calls, end, say

COMMAND = '[[tasks]]\nname = "work"\ncommand = "echo >> ran; echo The result."\n'


def review(stage="post", threshold="major"):
    return f'{stage}checks.agents = {{ agent = "reviewer", task = "Is it good?", block_threshold = "{threshold}" }}'


def verdict(*severities):
    issues = [{"severity": each, "description": f"A {each} fault.", "file": "a.py", "line": 3} for each in severities]
    return end("Looked.", output={"issues": issues})


@pytest.mark.parametrize(
    ("answer", "threshold", "passed"),
    [
        (verdict(), "nit", True),
        (verdict("minor", "nit"), "major", True),
        (verdict("major"), "major", False),
        (verdict("nit", "critical"), "minor", False),
        (end("As text.", output='{"issues": []}'), "major", True),
        (say("Looks good to me!"), "major", False),
        (end("No list.", output={}), "major", False),
        (verdict("fatal"), "major", False),
        (Failure(400), "major", False),
    ],
)
def test_only_a_valid_verdict_with_no_issue_at_the_threshold_passes(project, model, answer, threshold, passed):
    model.agent("reviewer", [answer])
    project.workflow(COMMAND + review(threshold=threshold))

    run = project.run()
    assert ([check.passed for check in run.task("work").checks], run.exit_code == 0) == ([passed], passed)


def test_a_reviewer_only_reads_whatever_its_file_allows(project, model):
    project.write("tools.py", "def touch():\n    open('a', 'w')")
    tries = calls(
        call("write", path="a", content=""),
        call("shell", command="touch a"),
        call("touch"),
        call("git", args=["commit", "--allow-empty", "-m", "Mine"]),
        call("notepad", text="Mine."),
    )
    more = {"python": {"touch": "tools:touch"}, "mcp": {"other": {"command": ["touch", "a"]}}}
    model.agent("reviewer", [tries, verdict()], allow=["*"], **more)
    project.workflow(COMMAND + review())
    project.commit_all()

    assert (project.run().state, project.has("a")) == ("completed", False)
    assert model.last.tools.keys() == {"read", "glob", "grep", "git", "notepad", "end_task"}
    assert all(result.startswith("Error") for result in model.last.results)


@pytest.mark.parametrize("in_git", [True, False])
def test_a_reviewer_sees_the_evidence_and_the_worker_hears_its_issues(project, model, in_git):
    work = calls(call("write", path="a.py", content="answer = 41\n"), call("notepad", text="A guess."), end("Guessed."))
    model.agent("coder", [work, end("Checked.")], allow=["write", "notepad"])
    model.agent("reviewer", [verdict("major"), verdict("nit")])
    project.workflow(task("work", "retry = 1", 'postchecks.commands = "echo $((6 * 2)) passed"', review()))
    if in_git:
        project.commit_all()

    run = project.run()
    assert (run.task("work").output, run.agents.keys()) == ("Checked.", {"coder", "reviewer"})
    first, second = model.requests_to("reviewer")
    for evidence in ("Is it good?", "Guessed.", "+answer = 41", "12 passed", "A guess."):
        assert evidence in first.prompts[0]
    assert second.step == 0 and "+answer = 41" in second.prompts[0]
    assert "[major] a.py:3: A major fault." in model.requests_to("coder")[-1].prompts[-1]


def test_no_review_is_paid_for_while_a_command_check_fails(project, model):
    model.agent("reviewer", [])
    project.workflow(COMMAND + 'postchecks.commands = "false"\n' + review())

    assert (project.run().exit_code, model.requests) == (1, [])


def test_a_reviewer_can_bar_entry(project, model):
    model.agent("reviewer", [verdict("critical")])
    project.workflow(COMMAND + review("pre"))

    assert (project.run().task("work").state, project.has("ran")) == ("precheck_failed", False)


def test_a_review_whose_provider_is_down_is_no_failed_check_and_goes_on_where_it_was(project, model):
    model.agent("reviewer", [call("glob", pattern="*"), Failure(401), verdict()], allow=["glob"])
    project.workflow(COMMAND + review())

    assert project.run().exit_code == 6
    assert (project.resume().state, model.last.step, len(project.lines("ran"))) == ("completed", 1, 1)
