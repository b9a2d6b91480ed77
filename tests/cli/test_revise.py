"""`orxtra revise`: a completed task is opened again, with a note."""

import pytest

from orxtra.service.operations import summaries
from tests.cli.samples import ask, command, write
from tests.support.model_server import end
from tests.support.project import states

TOLD = "echo {attempt} {feedback} >> told"


def test_an_agent_reads_the_note_in_the_same_conversation(project, orxtra, model):
    model.agent("coder", [end("First try."), end("Second try.")])
    write(project, {"name": "work", "agent": "coder", "task_prompt": "Go."})
    project.run()
    project.write("note.md", "Keep {the} old name\n")
    assert orxtra("revise", "latest", "work", "--note", "@note.md").stdout == "Second try.\n"
    assert "First try." in str(model.last.body) and "asks for a revision: Keep {the} old name" in model.last.told
    assert [event.data["note"] for event in project.events("task.revised")] == ["Keep {the} old name"]


def test_only_that_item_and_what_depends_on_it_run_again(project, orxtra):
    items = command("fix", "echo {item} >> log; test {item} != bad", for_each=["a", "b", "bad"])
    write(project, items, command("report", "echo report >> log", depends_on="fix", run_after="any"), max_concurrency=1)
    project.run()
    run = orxtra("revise", "latest", "fix[1]", "--note", "Again.", "--json", expect=1).json
    assert project.lines("log") == ["a", "b", "bad", "report", "b", "report"]
    assert [item["task"] for item in run["inbox"]] == ["fix"]


@pytest.mark.parametrize(
    "keys",
    [
        {"command": f"{TOLD}; test {{attempt}} != 2"},
        {"command": TOLD, "postchecks": {"commands": "test {attempt} != 2"}},
    ],
)
def test_a_revision_is_checked_and_its_retry_still_has_the_note(project, orxtra, keys):
    write(project, {"name": "work", "retry": 1, "backoff": 0, **keys})
    project.run()
    orxtra("revise", "latest", "work", "--note", "Use a zero.")
    assert project.read("told").count("Use a zero.") == 2 and project.resume().task("work").attempts == 3


def test_a_group_gets_a_new_round_whose_tasks_are_told(project, orxtra):
    write(project, {"name": "group", "subtasks": [command("inner", TOLD)]})
    project.run()
    orxtra("revise", "latest", "group", "--note", "Use a zero.")
    assert "Use a zero." in project.read("told")


@pytest.mark.parametrize("prompt", ["Go.", "Go. {feedback}"])
def test_an_agent_inside_a_revised_group_is_told_the_note_once(project, orxtra, model, prompt):
    model.agent("coder", [end("First try."), end("Second try.")])
    write(project, {"name": "group", "subtasks": [{"name": "inner", "agent": "coder", "task_prompt": prompt}]})
    project.run()
    orxtra("revise", "latest", "group", "--note", "Use a zero.")
    assert model.last.told.count("Use a zero.") == 1


def test_it_does_not_lift_a_limit(project, orxtra):
    write(project, command("fix", for_each=[0, 1]))
    project.run(limit=1)
    run = orxtra("revise", "latest", "fix[0]", "--note", "Again.", "--json", expect=3).json
    assert [task["attempts"] for task in run["tasks"][1:]] == [2, 0]


def test_what_cannot_be_revised_is_refused_and_the_run_stays_as_it_was(project, orxtra):
    write(project, command("fix", for_each=[0]), command("bad", "false"), ask("sure"))
    before = project.run()
    for task, note, why in [
        ("fix", "x", "such as fix[0]"),
        ("bad", "x", "only a completed task"),
        ("sure", "x", "no work of its own"),
        ("fox[0]", "x", "did you mean 'fix[0]'"),
        ("fix[0]", " ", "the note is empty"),
        ("fix[0]", "@absent", "--note: "),
    ]:
        assert why in orxtra("revise", "latest", task, "--note", note, expect=2).stderr
    assert states(project.operate(summaries.status, "latest")) == states(before) and not project.events("task.revised")


@pytest.mark.parametrize(("keys", "target"), [({"branch": "fix/{item}"}, ["fix/b"]), ({}, ["latest", "fix[1]"])])
def test_a_revision_adds_a_commit_and_a_branch_names_its_task(project, orxtra, keys, target):
    write(project, command("fix", "echo {attempt} >> {item}", for_each=["a", "b"], commit="Fix {item}", **keys))
    project.commit_all()
    project.run()
    assert "no task has committed to a branch 'latest'" in orxtra("revise", "latest", "--note", "x", expect=2).stderr
    orxtra("revise", *target, "--note", "Again.")
    tip = "fix/b" if keys else "HEAD"
    assert project.git("log", "--format=%s", tip, "--", "b").split("\n")[:2] == ["Revise: Fix b", "Fix b"]
    assert project.git("show", f"{tip}:b").split() == ["1", "2"]
    assert "+1\n+2\n" in orxtra("diff", "latest", "fix[1]").stdout
