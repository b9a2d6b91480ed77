"""What a reviewer can do with isolated work: try it, edit it and drop it. What lands is what they were shown."""

import sys
from pathlib import Path

import pytest

from tests.cli.samples import ask, command, write
from tests.isolation.looking import leftovers
from tests.support.crashing import crashes, see_through
from tests.support.project import eventually, states
from tests.support.terminal import invoke


@pytest.fixture
def project(project):
    return committed(project)


def committed(project):
    project.write("a", "start\n")
    project.write("kept", "kept\n")
    project.write(".gitignore", "*.local\n")
    project.commit_all()
    return project


def reviewed(line="echo work >> a", checks=None, **keys):
    return command("edit", line, isolate=True, postchecks={"ask": "Keep?", **(checks or {})}, **keys)


def edit(item, name, text):
    Path(item.folder, name).write_text(text)


def test_edits_are_listed_checked_and_committed_and_what_trying_left_is_not(project, outside):
    check = 'touch report; test ! -e trial.local; cat a >> "$OUT/checked"'
    write(project, reviewed(checks={"commands": check}, commit="Work", write_paths=["a"], protect=["kept"]))
    [item] = project.run().inbox
    edit(item, "a", "polished\n")
    edit(item, "new", "mine\n")
    edit(item, "trial.local", "left behind\n")
    Path(item.folder, "kept").unlink()
    ended = invoke(project, "inbox", "approve", item.id, "--resume", "--json")
    assert "the reviewer's edits: a, kept, new" in ended.stderr
    assert ended.json["tasks"][0]["checks"][-1]["message"] == "approved by the local user, who edited a, kept, new"
    assert outside.lines("checked") == ["start", "work", "polished"]
    assert project.git("show", "--format=", "--name-status").split() == ["M", "a", "D", "kept", "A", "new"]
    assert not project.has("trial.local") and "+polished" in invoke(project, "diff", "latest").stdout


def test_an_edit_that_fails_the_checks_does_not_land_and_is_not_lost(project):
    write(project, reviewed(checks={"commands": "! grep -q broken a"}))
    [item] = project.run().inbox
    edit(item, "a", "broken\n")
    project.answer(item, "approve")
    assert project.resume().state == "failed" and project.read("a") == "start\n"
    assert "+broken" in invoke(project, "diff", "latest", "edit").stdout


GROUP = {"name": "edit", "isolate": True, "setup": "true", "subtasks": [command("inner", "echo work >> a")]}


@pytest.mark.parametrize("isolated", [reviewed(protect=["kept"]), GROUP | {"postchecks": {"ask": "Keep?"}}])
def test_a_resume_for_something_else_leaves_the_reviewers_edits_alone(project, isolated):
    write(project, isolated)
    [item] = project.run().inbox
    edit(item, "kept", "edited\n")
    assert [each.id for each in project.resume().inbox] == [item.id]
    assert Path(item.folder, "kept").read_text() == "edited\n"
    project.answer(item, "approve")
    assert project.resume().state == "completed" and project.read("kept") == "edited\n"


def test_a_cancel_does_not_lose_the_edits(project):
    write(project, reviewed())
    edit(project.run().inbox[0], "a", "polished\n")
    invoke(project, "cancel", "latest")
    project.answer(project.resume().inbox[0], "approve")
    assert project.resume().state == "completed" and project.read("a") == "polished\n"


def test_a_run_that_stays_for_the_answer_takes_the_edits_too(project):
    write(project, reviewed())
    running = project.start("run", "workflow.toml", "--wait")
    [item] = eventually(lambda: invoke(project, "inbox", "--json").json)
    Path(item["folder"], "a").write_text("polished\n")
    invoke(project, "inbox", "approve", item["id"])
    assert running.wait().code == 0 and project.read("a") == "polished\n"


def test_a_revision_goes_on_from_the_edits_and_is_told_of_them(project, outside):
    write(project, reviewed('echo work >> a; echo {feedback} > "$OUT/told"', write_paths=["a"]))
    [item] = project.run().inbox
    edit(item, "new", "mine\n")
    project.answer(item, "reject", note="Go on.")
    [again] = project.resume().inbox
    assert (
        "who edited new, asks for a revision: Go on." in outside.lines("told")[-1] and "+mine" in again.details["diff"]
    )


def test_a_reload_that_drops_the_review_keeps_the_edits(project):
    write(project, reviewed())
    [item] = project.run().inbox
    edit(item, "a", "polished\n")
    write(project, command("edit", "echo work >> a", isolate=True))
    assert project.resume(reload=True).state == "completed" and project.read("a") == "polished\n"


def test_a_commit_in_the_copy_is_an_edit_like_any_other(project):
    write(project, reviewed())
    [item] = project.run().inbox
    script = "echo mine >> a; git -c user.name=R -c user.email=r@example.com commit -qam Mine; exit 7"
    project.cli("inbox", "try", str(item.id), "--", "sh", "-c", script, expect=7)
    project.answer(item, "approve")
    assert project.resume().state == "completed" and project.lines("a") == ["start", "work", "mine"]


def test_try_opens_the_users_shell_in_the_copy(project, outside, monkeypatch):
    write(project, reviewed())
    [item] = project.run().inbox
    outside.program("own-shell", f"#!{sys.executable}\nimport os\nprint(os.getcwd(), os.environ.get('GIT_DIR'))")
    monkeypatch.setenv("SHELL", "own-shell")
    monkeypatch.setenv("GIT_DIR", str(project.folder / ".git"))
    assert project.cli("inbox", "try", str(item.id)).stdout == f"{item.folder} None\n"


def test_ignored_files_that_would_land_are_shown_and_can_be_taken_out(project):
    write(project, reviewed("echo SKIP_AUTH=1 > auth.local; echo fine > other.local"))
    [item] = project.run().inbox
    shown = invoke(project, "inbox", "show", item.id).stdout
    assert "auth.local" in shown and "+SKIP_AUTH=1" in shown and "It changed no file" not in shown
    Path(item.folder, "auth.local").unlink()
    project.answer(item, "approve")
    assert project.resume().state == "completed" and project.has("other.local") and not project.has("auth.local")


def test_a_dropped_item_is_skipped_and_its_list_completes(project):
    after = command("after", "echo {edit_output}", depends_on="edit")
    write(project, reviewed("touch {item}; echo made", for_each=["x", "y", "z"]), after)
    ids = {item.task: item.id for item in project.run().inbox}
    invoke(project, "inbox", "drop", ids["edit[1]"], ids["edit[2]"])
    invoke(project, "inbox", "approve", ids["edit[0]"])
    run = project.resume()
    assert (run.state, run.inbox, run.task("after").output) == ("completed", [], '["made", null, null]')
    assert run.task("edit").item_counts == {"changed": 1, "unchanged": 0, "failed": 0, "dropped": 2}
    assert project.has("x") and not project.has("y") and not leftovers(project)
    assert "dropped" in invoke(project, "status", "latest").stdout
    assert "b/y" not in invoke(project, "diff", "latest").stdout
    assert "b/y" in invoke(project, "diff", "latest", "edit[1]").stdout


def test_what_depends_on_a_dropped_task_follows_run_after_and_it_is_not_cached(project):
    later = [command(rule, depends_on="edit", run_after=rule) for rule in ("success", "no_failure")]
    write(project, reviewed(sources=["kept"]), *later)
    project.answer(project.run().inbox[0], "drop")
    assert states(project.resume()) == {"edit": "skipped", "success": "skipped", "no_failure": "completed"}
    assert project.read("a") == "start\n" and project.run().state == "waiting"


def test_only_a_review_of_isolated_work_can_be_dropped_or_tried(project):
    in_place = command("in_place", postchecks={"ask": "Keep?"})
    write(
        project,
        in_place,
        ask("sure"),
        ask("free", options=["drop"]),
        {"name": "group", "isolate": True, "subtasks": [in_place]},
    )
    items = project.run().inbox
    assert len(items) == 4
    for item in items:
        for verb in ("drop", "try"):
            assert "no review of isolated work" in invoke(project, "inbox", verb, item.id, expect=2).stderr


def test_a_kill_at_any_commit_loses_no_edit_and_lands_nothing_that_was_dropped(new_project):
    def make(name):
        project = committed(new_project(name))
        write(project, reviewed("echo work > {item}", {"commands": "true"}, for_each=["x", "y"], commit="Work"))
        items = {item.task: item for item in project.run().inbox}
        edit(items["edit[0]"], "x", "polished\n")
        project.answer(items["edit[0]"], "approve")
        project.answer(items["edit[1]"], "drop")
        return project

    for project in crashes(make):
        assert see_through(project).task("edit[1]").state == "skipped", project.folder.name
        assert project.git("show", "HEAD:x").strip() == "polished" and not project.has("y"), project.folder.name
