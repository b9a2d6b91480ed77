"""Edited tests, disputes, evidence and `orxtra check`, through real runs."""

import pytest
import tomli_w

from tests.support.terminal import invoke

# Each file of tests/ is a test, which passes if the file of its name in src/ holds the same text.
RUNNER = """
    echo '<testsuite>'
    for test in $(ls tests); do
        cmp -s tests/$test src/$test && ! rm "$SIDE/moody-$test-$(cat src/low)" 2>/dev/null &&
            result= || result="<failure/>"
        echo "<testcase name='$test' file='tests/$test'>$result</testcase>"
    done
    echo '</testsuite>'
"""
RUN = "sh runner.sh > {report}"
NEW_RULE = "echo new > src/label; echo new > tests/label"
NEW_FEATURE = "echo 1 > src/low; echo 1 > tests/low"
DISPUTE = "echo 'DISPUTE: the task asks for a new label.'"


@pytest.fixture(autouse=True)
def sample(project, monkeypatch, tmp_path, plain_environment):
    monkeypatch.setenv("SIDE", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "never-used")
    project.write("runner.sh", RUNNER)
    for name in ("src/label", "tests/label", "src/high", "tests/high"):
        project.write(name, "old\n")


def by_agent(project, script, check=None, **keys):
    harness = {"command": ["bash", "-c", f'cat >> "$SIDE/told"; {script}; echo Done.']}
    agent = {"name": "coder", "provider": "openai", "model": "gpt-4o-mini", "harness": harness}
    project.write("agents/coder.toml", tomli_w.dumps({"agent": agent, "tools": {"allow": ["*"]}}))
    checks = {"tests": {"run": RUN, **(check or {})}} | keys.pop("postchecks", {})
    return {"name": "work", "agent": "coder", "task_prompt": "Work.", "isolate": True, "postchecks": checks, **keys}


def run(project, *tasks):
    project.write("workflow.toml", tomli_w.dumps({"tasks": tasks}))
    project.commit_all()
    return project.run()


@pytest.mark.parametrize("isolate", [True, False])
def test_a_proved_change_gives_its_evidence_to_the_next_task_and_the_terminal(project, tmp_path, isolate):
    after = {"name": "after", "depends_on": "work", "command": "echo {work_evidence}"}
    summary = run(project, by_agent(project, NEW_FEATURE, {"prove": True}, isolate=isolate), after)
    assert summary.task("work").evidence.now_passing == summary.task("work").evidence.added == ["tests/low::low"]
    said = "1 test failed before and now passes: tests/low::low."
    assert summary.task("after").output.startswith(said) and said in project.cli("status", "latest").stdout
    assert "A test must show your change" in (tmp_path / "told").read_text()


def test_a_disputed_change_waits_for_a_person_and_their_approval_holds_in_a_recheck(project):
    summary = run(project, by_agent(project, f"echo new > src/label; {DISPUTE}", retry=3))
    [item] = summary.inbox
    shown = project.cli("inbox", "show", item.id).stdout
    assert "asks for a new label" in shown and "FAILED tests/label" in shown and "+new" in shown
    project.write("notes", "The checkout has moved on.")
    project.answer(item, "approve")
    task = project.resume().task("work")
    assert (task.state, task.attempts, project.read("src/label")) == ("completed", 1, "new\n")
    assert len(project.events("check.passed")) == 2
    row = invoke(project, "status", "latest").stdout.splitlines()[1]
    assert row.split()[1:3] == ["work", "overruled"] and "1 test still failing" in row


def test_an_approval_covers_only_what_was_shown(project):
    [item] = run(project, by_agent(project, f"{NEW_RULE}; echo 2 > src/later; {DISPUTE}")).inbox
    project.write("tests/later", "1\n")
    project.answer(item, "approve")
    assert "FAILED tests/later" in project.resume().task("work").checks[0].message


def test_a_note_sends_a_dispute_back(project, tmp_path):
    script = f'if grep -q "keep it" "$SIDE/told"; then git checkout .; else {NEW_RULE}; {DISPUTE}; fi'
    [item] = run(project, by_agent(project, script)).inbox
    project.answer(item, "reject", note="No, keep it.")
    task = project.resume().task("work")
    assert (task.state, task.attempts, task.evidence.headline()) == ("completed", 2, "nothing was changed")


def test_nobody_is_asked_about_a_dispute_while_another_check_fails_or_a_command_wrote_it(project):
    disputing = by_agent(project, f"{NEW_RULE}; {DISPUTE}", postchecks={"commands": "false"})
    plain = {"name": "plain", "command": f"{NEW_RULE}; {DISPUTE}", "isolate": True, "postchecks": {"tests": RUN}}
    summary = run(project, disputing, plain)
    assert [item.kind for item in summary.inbox] == ["escalation"] * 2
    assert summary.task("plain").checks[0].message.startswith("CHANGED tests/label")


def test_a_test_that_a_person_mends_before_a_resume_is_not_held_against_the_task(project):
    work = {"name": "work", "command": "echo new > src/label", "postchecks": {"tests": RUN}}
    assert run(project, work).state == "failed"
    project.write("tests/label", "new\n")
    assert project.resume().state == "completed"


def test_a_flaky_test_in_a_recheck_blames_no_change_and_is_named(project, tmp_path):
    """The test turns moody once the work has passed, and the checkout then moves on."""
    [item] = run(project, by_agent(project, NEW_FEATURE, postchecks={"ask": "Keep?"})).inbox
    (tmp_path / "moody-high-1").touch()
    project.write("notes", "")
    project.answer(item, "approve")
    task = project.resume().task("work")
    assert (task.state, task.attempts, task.evidence.flaky) == ("completed", 1, ["tests/high::high"])


@pytest.mark.parametrize("may_edit", [{}, {"may_edit_tests": False}], ids=["by default", "with no edits allowed"])
@pytest.mark.parametrize("isolate", [True, False])
def test_the_suite_may_write_among_the_tests_what_its_baseline_wrote_and_no_more(project, isolate, may_edit):
    project.write("data/tests/stamp", "never")
    command = f"date +%N > data/tests/stamp; [ ! -e cheat ] || cp src/label tests; {RUN}"
    checked = {"isolate": isolate, "postchecks": {"tests": {"run": command, **may_edit}}}
    cheat = {"name": "cheat", "depends_on": "honest", "command": "echo new | tee cheat src/label", **checked}
    summary = run(project, {"name": "honest", "command": "touch notes", **checked}, cheat)
    assert summary.task("honest").state == "completed" and "tests/label" in summary.task("cheat").error


def test_a_revision_of_landed_work_keeps_its_proof(project):
    script = f"{NEW_FEATURE}; rm test-output.txt || touch test-output.txt"
    assert run(project, by_agent(project, script, {"prove": True})).task("work").evidence.scratch == ["test-output.txt"]
    [task] = project.cli("revise", "latest", "work", "--note", "Tidy it.", "--json").json["tasks"]
    assert (task["attempts"], task["evidence"]["now_passing"]) == (2, ["tests/low::low"])
    lists = [task["evidence"][key] for key in ("added", "files", "scratch")]
    assert lists == [["tests/low::low"], ["src/low", "tests/low"], []] and task["evidence"]["counts"]["files"] == 2


@pytest.mark.parametrize("script", [NEW_FEATURE, f"{NEW_FEATURE}; echo new > src/label; {DISPUTE}"])
def test_the_evidence_is_that_of_the_work_as_a_reviewer_left_it(project, script):
    checks = {} if DISPUTE in script else {"ask": "Keep?"}
    [item] = run(project, by_agent(project, f"touch debug.txt; {script}", {"prove": True}, postchecks=checks)).inbox
    edits = "rm debug.txt tests/high; echo 2 > src/more; echo 2 > tests/more"
    project.cli("inbox", "try", item.id, "--", "sh", "-c", edits)
    project.write("notes", "The checkout has moved on.")
    project.answer(item, "approve")
    task = project.resume().task("work")
    assert (task.state, task.evidence.scratch, task.evidence.removed) == ("completed", [], ["tests/high::high"])
    assert task.evidence.added == task.evidence.now_passing == ["tests/low::low", "tests/more::more"]
    assert "approved by the local user" in task.checks[-1].message


def test_an_item_that_is_skipped_as_passing_was_not_dropped(project):
    summary = run(project, by_agent(project, NEW_FEATURE, {"skip_if_passing": True}, for_each=["x"]))
    assert summary.task("work[0]").state == "skipped" and "dropped" not in invoke(project, "status", "latest").stdout


@pytest.mark.parametrize("place", ["{report}", "'{report}'", '"{report}"'])
def test_the_reports_path_stays_text_in_a_command_that_comes_from_an_input(new_project, place):
    project = new_project("it's $(touch ran)")
    project.write("runner.sh", "echo '<testsuite><testcase name=\"one\"/></testsuite>'")
    task = '[[tasks]]\nname = "work"\ncommand = "true"\npostchecks.tests = "eval {test}"'
    project.workflow(f"[inputs]\ntest = {{}}\n{task}")
    assert project.run(inputs={"test": f"sh runner.sh > {place}"}).state == "completed" and not project.has("ran")


def test_check_judges_a_branch_since_it_parted_and_leaves_the_checkout_alone(project):
    project.write(".gitattributes", "src/* eol=crlf\ntests/* eol=crlf\n")
    project.commit_all()
    project.git("checkout", "--quiet", "-b", "moved")
    project.write("tests/later", "1\n")
    project.commit_all()
    project.git("checkout", "--quiet", "-")
    for name in ("src/label", "tests/label"):
        project.write(name, "old\r\n")
    project.write("src/low", "1")
    project.commit_all()
    project.write("tests/low", "1")
    before = sorted(project.folder.iterdir()), project.git("status", "--porcelain"), project.git("count-objects")
    checked = project.cli("check", "--tests", RUN, "--base", "moved", "--prove", "--json").json
    assert (checked["evidence"]["now_passing"], checked["evidence"]["files"]) == (
        ["tests/low::low"],
        ["src/low", "tests/low"],
    )
    assert "pass without the change" in project.cli("check", "--tests", RUN, "--prove", expect=1).stdout
    assert before == (
        sorted(project.folder.iterdir()),
        project.git("status", "--porcelain"),
        project.git("count-objects"),
    )


def test_check_refuses_new_settings_for_the_runner_and_says_when_it_cannot_run(project):
    project.commit_all()
    project.write("conftest.py", "collect_ignore = ['tests']")
    assert "TAMPERED conftest.py" in project.cli("check", "--tests", RUN, expect=1).stdout
    assert "found no tests" in project.cli("check", expect=2).stderr
    assert "names no commit" in project.cli("check", "--tests", RUN, "--base", "absent", expect=2).stderr
