"""The shipped workflows that change code, each run on a small repository."""

import tomli_w

from tests.isolation.looking import approve, leftovers, task
from tests.support.project import ROOT


def one_test(command):
    """A runner whose one test is the command. With no report to write, it gives an exit code."""
    report = '<testsuite><testcase name="it">%s</testcase></testsuite>'
    return f"""
        if said=$({command} 2>&1); then result=; else result="<failure>$said</failure>"; fi
        case "{{report}}" in /*) printf '{report}' "$result" > "{{report}}" ;; esac
        [ -z "$result" ]
    """


def script(folder, *replies):
    (folder / "replies.toml").write_text(tomli_w.dumps({"replies": replies}))
    return folder / "replies.toml"


def edit(task_path, path, old, new):
    read = {"tool": "read", "args": {"path": path}}
    change = {"tool": "edit", "args": {"path": path, "old": old, "new": new}}
    return [{"task": task_path, "calls": [read, change]}, {"task": task_path, "text": "Done."}]


def test_migrate_merges_what_passes_and_reports_the_rest(project, outside):
    for name in ("src/[id].py", "src/deep/é.py", "src/stuck.py", "src/notes.txt"):
        project.write(name, "old()\n")
    project.commit_all()
    replies = script(
        outside.folder,
        *edit("migrate[0]", "src/[id].py", "old", "new"),
        *edit("migrate[1]", "src/deep/é.py", "old", "new"),
        *edit("migrate[2]", "src/stuck.py", "old", "wrong"),
        *[{"task": "migrate[2]", "text": "It is done."}] * 2,
    )
    inputs = {"files": "src/**/*.py", "change": "Call new.", "check": 'grep new "$FILE"', "test": one_test("true")}
    summary = project.run(ROOT / "workflows/migrate.toml", inputs=inputs, rehearse=replies)
    assert summary.state == "failed"
    assert task(summary, "report").output.startswith("1 left as they were:\n- src/stuck.py: post-check")
    assert [project.read(f"src/{name}.py") for name in ("[id]", "deep/é", "stuck")] == ["new()\n", "new()\n", "old()\n"]
    assert not leftovers(project)


def test_migrate_claims_no_success_for_a_glob_that_fits_no_file(project, outside):
    project.commit_all()
    replies = script(outside.folder, {"text": "Never asked."})
    summary = project.run(
        ROOT / "workflows/migrate.toml", inputs={"files": "scr/*.py", "change": "?"}, rehearse=replies
    )
    assert [task(summary, name).state for name in ("list", "report")] == ["escalated", "skipped"]


UPGRADE = {"upgrade": "echo 2 > lock", "test": one_test("cmp lock code")}


def test_upgrade_mends_the_code_and_changes_nothing_before_the_approval(project, outside):
    project.write("lock", "1\n")
    project.write("code", "1\n")
    project.commit_all()
    replies = script(outside.folder, *edit("upgrade/mend", "code", "1", "2"))
    waiting = project.run(ROOT / "workflows/upgrade.toml", inputs=UPGRADE, rehearse=replies)
    assert "2 files changed" in waiting.inbox[0].question and not project.git("status", "--porcelain")
    approve(project, waiting)
    assert project.resume().state == "completed"
    assert project.read("lock") == project.read("code") == "2\n"

    again = project.run(ROOT / "workflows/upgrade.toml", inputs=UPGRADE, rehearse=replies)
    assert again.state == "completed", "with nothing to upgrade, nobody is asked"


def test_upgrade_starts_no_agent_when_the_test_runner_is_missing(project, outside):
    project.commit_all()
    inputs = UPGRADE | {"test": "no-such-runner {report}"}
    summary = project.run(ROOT / "workflows/upgrade.toml", inputs=inputs, rehearse=script(outside.folder))
    assert task(summary, "upgrade/mend").state == "precheck_failed"


def test_repair_lets_an_outside_agent_try_again_but_not_cheat(project, outside):
    project.write("tests/answer", "right\n")
    project.write("answer", "wrong\n")
    project.commit_all()
    changes = [("tests/answer", "right", "wrong"), ("answer", "wrong", "close"), ("answer", "close", "right")]
    replies = script(outside.folder, *(reply for change in changes for reply in edit("repair", *change)))
    inputs = {"test": one_test("cmp answer tests/answer")}
    summary = project.run(ROOT / "workflows/repair.toml", inputs=inputs, rehearse=replies)
    assert (summary.state, task(summary, "repair").attempts) == ("completed", 3)
    assert project.git("status", "--porcelain") == " M answer\n"
