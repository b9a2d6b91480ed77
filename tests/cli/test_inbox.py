"""`inbox` and its subcommands."""

import pytest

from tests.cli.samples import ask, command, next_commands, write
from tests.support.project import block_until, eventually


def test_an_item_is_listed_shown_and_answered_once(project, orxtra):
    write(project, ask("ship", "Open it?\nReally?"))
    run_id = orxtra("run", "workflow.toml", "--json", expect=3).json["run_id"]
    assert orxtra("inbox").stdout.splitlines()[1].split() == ["1", "approval", run_id, "ship", "Open", "it?", "Really?"]
    shown = orxtra("inbox", "show", 1).stdout
    assert "│ Open it?\n  │ Really?\n" in shown

    assert "choose from approve, reject" in orxtra("inbox", "answer", 1, "yes", expect=2).stderr
    assert "assumes nothing" in orxtra("inbox", "skip", 1, expect=2).stderr
    answered = orxtra(*next_commands(shown)[0], "--note", "Looks right.")
    assert "already answered 'approve'" in orxtra("inbox", "reject", 1, expect=2).stderr
    item = orxtra("inbox", "show", 1, "--json").json
    assert (item["answer"], item["resolved_by"], item["note"]) == ("approve", "system", "Looks right.")
    assert orxtra("inbox", "--json").json == []
    orxtra(*next_commands(answered.stdout)[0])


@pytest.mark.parametrize(("verb", "code", "state"), [("approve", 0, "completed"), ("reject", 1, "failed")])
def test_resume_exits_as_resume_does(project, orxtra, verb, code, state):
    write(project, ask("ship"))
    orxtra("run", "workflow.toml", expect=3)
    assert orxtra("inbox", verb, 1, "--resume", "--json", expect=code).json["state"] == state


@pytest.mark.parametrize("option", ["dark blue", "-1", "it's $(this)"])
def test_the_advised_answer_can_be_typed_as_it_is(project, orxtra, option):
    write(project, ask("which", options=[option, "other"]))
    advice = next_commands(orxtra("run", "workflow.toml", expect=3).stderr)
    assert orxtra(*advice[0]).stdout == f"{option}\n"


def test_a_question_about_an_item_names_it(project, orxtra):
    write(project, {"name": "each", "for_each": ["north"], "subtasks": [ask("ship")]})
    ending = orxtra("run", "workflow.toml", expect=3).stderr
    assert "  item\n  │ north\n" in ending and "example waiting: 1 waiting" in ending
    assert "each[0]/ship (north)" in orxtra("inbox").stdout


def test_of_several_reviews_each_has_its_items_name_and_the_first_has_its_answers(project, orxtra):
    items = [{"id": "B-1"}, {"id": "B-2"}]
    write(project, command("fix", "true", for_each=items, item_name="{item.id}", postchecks={"ask": "Keep?"}))
    ending = orxtra("run", "workflow.toml", expect=3).stderr
    assert "? fix[0] (B-1)" in ending and "? fix[1] (B-2)" in ending and "item_name" not in ending
    assert [each[1] for each in next_commands(ending)] == ["approve", "reject", "reject", "review"]


def test_work_under_review_counts_its_checks_and_no_outcome_and_a_failure_shows_its_reason(project, orxtra):
    checks = {"commands": f"test {{item}} != 3 || (echo the reason; false {'long ' * 30})", "ask": "Keep?"}
    write(project, command("fix", "echo x > {item}.txt", for_each=[1, 2], isolate=True, postchecks=checks))
    project.commit_all()
    assert "0 changed" not in orxtra("run", "workflow.toml", expect=3).stderr
    page = orxtra("report", "latest", "--output", "-").stdout
    assert "0 changed" not in page and "2 <small>of 2</small>" in page
    write(project, command("fix", "echo x > {item}.txt", for_each=[3], isolate=True, postchecks=checks))
    orxtra("run", "workflow.toml", expect=1)
    assert orxtra("status", "latest").stdout.splitlines()[1].count("…` failed: ") == 1


def test_skip_lets_the_assumption_stand(project, orxtra):
    write(project, ask("channel", options=["beta", "stable"], assume="beta", timeout="1h"))
    ending = orxtra("run", "workflow.toml", expect=3).stderr
    assert "answer by" in ending and next_commands(ending)[-1][:2] == ["inbox", "skip"]
    assert orxtra(*next_commands(ending)[-1]).stdout == "beta\n"


def test_an_escalation_does_not_make_a_run_wait_and_can_be_ignored(project, orxtra):
    write(project, command("flaky", "false"), command("after", "echo went on", depends_on="flaky"))
    assert "flaky inbox item 1: retry or ignore?" in orxtra("run", "workflow.toml", expect=1).stderr
    assert orxtra("inbox", "answer", 1, "ignore", "--resume").stdout == "went on\n"


def test_a_budget_item_takes_a_higher_total(project, orxtra):
    spend = command("spend", "echo 1", cost="{output}")
    write(project, spend, {**spend, "name": "more", "depends_on": "spend"}, budget=1)
    ending = orxtra("run", "workflow.toml", expect=4).stderr
    assert "of which $1.00 is spent" in ending and "amount_usd" not in ending
    assert "more than $1.00" in orxtra("inbox", "answer", 1, "0.50", expect=2).stderr
    orxtra("inbox", "answer", 1, "3", "--resume")


def test_escalations_can_be_dismissed_and_go_with_a_cancelled_or_pruned_run(project, orxtra):
    write(project, command("a", "test -e mended"), command("b", "test -e mended"))
    dismissed, cancelled, pruned = (project.run() for _ in range(3))
    orxtra("inbox", "dismiss", dismissed.inbox[0].id)
    assert "Dismissed by the local user" in orxtra("inbox", "show", dismissed.inbox[0].id).stdout
    assert "dismissed by the local user" in orxtra("inbox", "answer", dismissed.inbox[0].id, "retry", expect=2).stderr
    assert orxtra("cancel", cancelled.run_id, "--json").json["state"] == "cancelled"
    assert [item["run_id"] for item in orxtra("inbox", "--json").json] == [dismissed.run_id, *[pruned.run_id] * 2]

    write(project, ask("ship"))
    [approval] = project.run().inbox
    assert "no escalation" in orxtra("inbox", "dismiss", approval.id, expect=2).stderr
    assert "either" in orxtra("inbox", "dismiss", expect=2).stderr
    assert orxtra("inbox", "dismiss", "--all").stdout == "Dismissed 3 escalations.\n"
    project.write("mended")
    assert project.resume(dismissed.run_id).state == "completed"

    write(project, command("a", "false"))
    project.run()
    orxtra("prune", "--older-than", "0")
    assert [item["id"] for item in orxtra("inbox", "--json").json] == [approval.id]


def test_answering_one_escalation_leaves_the_other_open_and_its_task_alone(project, orxtra):
    write(project, *(command(name, f"echo {name} >> tries; test -e {name}") for name in "ab"))
    first, second = project.run().inbox
    orxtra("inbox", "answer", first.id, "retry", "--resume", expect=1)
    still, again = orxtra("inbox", "--json").json
    assert (still["id"], again["task"], sorted(project.lines("tries"))) == (second.id, "a", ["a", "a", "b"])
    orxtra("inbox", "answer", second.id, "ignore", "--resume", expect=1)
    assert orxtra("inbox", "--json").json == [again] and len(project.lines("tries")) == 3
    project.write("a")
    assert project.resume().state == "completed"


def test_an_approval_does_not_run_a_failed_sibling_again(project, orxtra):
    write(project, ask("good"), command("bad", "echo paid >> tries; false"))
    [question] = project.run().inbox
    run = orxtra("inbox", "approve", question.id, "--resume", "--json", expect=1).json
    assert project.lines("tries") == ["paid"] and [item["task"] for item in run["inbox"]] == ["bad"]


def test_several_items_get_one_answer_or_none_does(project, orxtra):
    write(project, ask("a"), ask("b"), ask("which", options=["x", "y"]))
    project.run()
    assert "inbox item 3" in orxtra("inbox", "approve", 1, 3, expect=2).stderr
    assert [item["answer"] for item in orxtra("inbox", "approve", 1, 2, 1, "--json").json] == ["approve"] * 2

    write(project, ask("a"))
    runs = [project.run() for _ in range(2)]
    orxtra("inbox", "approve", *(run.inbox[0].id for run in runs), "--resume")
    assert [orxtra("status", run.run_id, "--json").json["state"] for run in runs] == ["completed"] * 2


@pytest.mark.parametrize("refused", [ask("ship"), command("ship", postchecks={"ask": "Keep it?"})])
def test_a_persons_own_no_is_not_escalated_to_them(project, orxtra, refused):
    write(project, {"name": "group", "subtasks": [refused]}, command("other", "echo try >> tries; false"))
    [question] = project.run().inbox
    [escalation] = orxtra("inbox", "reject", question.id, "--resume", "--json", expect=1).json["inbox"]
    assert escalation["task"] == "other"
    [again] = orxtra("inbox", "answer", escalation["id"], "retry", "--resume", "--json", expect=1).json["inbox"]
    assert again["task"] == "other" and len(project.lines("tries")) == 2
    assert [item.task for item in project.resume().inbox] == ["group/ship"]


def test_an_escalation_names_every_failed_item_but_those_that_were_rejected(project, orxtra):
    write(project, command("fix", "test {item} = 0 -o -e mended", for_each=[0, 1, 2], postchecks={"ask": "Keep it?"}))
    [question] = project.run().inbox
    [escalation] = orxtra("inbox", "reject", question.id, "--resume", "--json", expect=1).json["inbox"]
    assert escalation["question"] == "fix failed: fix[1] failed: exited with code 1; so did fix[2]"
    project.write("mended")
    run = orxtra("inbox", "answer", escalation["id"], "retry", "--resume", "--json", expect=3).json
    assert sorted(item["task"] for item in run["inbox"]) == ["fix[1]", "fix[2]"]


def test_an_answer_that_comes_while_the_run_is_leaving_is_acted_on(project, orxtra):
    write(project, {"name": "group", "subtasks": [ask("ship")], "teardown": f"touch leaving; {block_until('go')}"})
    running = project.start("run", "workflow.toml")
    eventually(lambda: project.has("leaving"))
    orxtra("inbox", "approve", 1)
    project.write("go")
    assert running.wait().code == 0
