import shutil
import signal

import pytest

from orxtra.core.errors import Refused
from orxtra.files.git import uncommitted
from tests.isolation.looking import approve, files, git_state, leftovers, query, task, warnings
from tests.isolation.sample import fill

EDIT_THEN_ASK = """
    pattern = "sequential"

    [[tasks]]
    name = "edit"
    command = "sh -e change.sh"

    [[tasks]]
    name = "sure"
    ask = "Go on?"
"""


@pytest.fixture
def paused(project):
    project.write("a.txt", "base\n")
    project.write("other.txt", "base\n")
    project.write("change.sh", "echo edited >> a.txt; echo new > new.txt")
    project.workflow(EDIT_THEN_ASK)
    project.commit_all()
    approve(project, project.run())
    return project


def test_every_kind_of_edit_is_restored_on_a_runner_with_the_same_path(project, other_runner):
    fill(project, EDIT_THEN_ASK)
    approve(project, project.run())
    expected = files(other_runner())
    del expected["ignored.log"]
    with pytest.raises(Refused, match=r"(?s)files here are different.*--restore.*--as-is"):
        project.resume()
    before = git_state(project)
    assert project.resume(restore=True).state == "completed"
    assert files(project.folder) == expected and git_state(project) == before
    assert not query(project, "SELECT path FROM edited_files"), "a completed run keeps none"


def test_as_is_writes_nothing(paused, other_runner):
    other_runner()
    assert paused.resume(as_is=True).state == "completed"
    assert not paused.git("status", "--porcelain")


def test_the_same_workspace_may_be_changed_freely(paused):
    paused.write("a.txt", "a person's\n")
    assert paused.resume().state == "completed"


def test_a_checkout_that_was_cleaned_is_another_workspace(paused, tmp_path):
    shutil.copy(paused.folder / ".orxtra/state.db", tmp_path)
    paused.git("reset", "--quiet", "--hard")
    paused.git("clean", "--quiet", "-xdff")
    with pytest.raises(Refused, match="--restore"):
        paused.resume(db=tmp_path / "state.db")


@pytest.mark.parametrize("committed", [False, True])
def test_another_workspace_with_the_same_files_needs_no_flag(paused, new_project, committed):
    if committed:
        paused.commit_all()
    copy = new_project("copy")
    shutil.copytree(paused.folder, copy.folder, dirs_exist_ok=True)
    assert copy.resume().state == "completed"


@pytest.mark.parametrize(("name", "ignored"), [("a.txt", ""), ("other.txt", ""), ("new.txt", ""), ("new.txt", "new*")])
def test_restore_refuses_a_checkout_with_work_of_its_own(paused, other_runner, name, ignored):
    other_runner()
    paused.write(".git/info/exclude", ignored)
    paused.write(name, "mine\n")
    before = files(paused.folder)
    with pytest.raises(Refused, match=f"changes of its own: {name}"):
        paused.resume(restore=True)
    assert files(paused.folder) == before


def test_restore_names_the_commit_that_it_needs(paused, other_runner):
    commit = paused.git("rev-parse", "HEAD").strip()
    other_runner()
    paused.commit_all()
    with pytest.raises(Refused, match=f"git checkout {commit}"):
        paused.resume(restore=True)


def test_outside_git_only_as_is_goes_on(paused):
    shutil.rmtree(paused.folder / ".git")
    with pytest.raises(Refused, match="no repository here"):
        paused.resume(restore=True)
    assert paused.resume(as_is=True).state == "completed"


def test_a_repository_that_git_cannot_open_is_not_passed_over_in_silence(project):
    project.write("change.sh")
    project.write(".git", "gitdir: nowhere\n")
    project.workflow(EDIT_THEN_ASK)
    assert project.run().state == "waiting" and "could not be stored" in warnings(project)


def test_a_virtual_environment_that_git_does_not_ignore_is_no_edit(project, other_runner):
    project.write("change.sh", "mkdir env; touch env/pyvenv.cfg env/package.py edited")
    project.workflow(EDIT_THEN_ASK)
    project.commit_all()
    approve(project, project.run())
    other_runner()
    assert project.resume(restore=True).state == "completed" and project.has("edited") and not project.has("env")


def test_edits_over_the_limit_are_not_stored_in_part(project, other_runner, monkeypatch):
    monkeypatch.setattr(uncommitted, "MAX_STORED_EDITS_BYTES", 100)
    project.write("change.sh", "seq 100 > large; touch small")
    project.workflow(EDIT_THEN_ASK)
    project.commit_all()
    approve(project, project.run())
    assert "64 MiB" in warnings(project)
    other_runner()
    with pytest.raises(Refused, match="nothing to restore"):
        project.resume(restore=True)
    assert project.resume(as_is=True).state == "completed"


ISOLATED_GROUP = """
    [[tasks]]
    name = "group"
    isolate = true
    pattern = "sequential"
    subtasks = [
        { name = "edit", command = "sh -e change.sh; echo x >> $OUT/ran" },
        { name = "sure", ask = "Go on?" },
        { name = "last", command = "hold last" },
    ]
"""


def test_a_paused_worktree_travels_unmerged(project, new_project, other_runner, outside):
    plain = new_project("plain")
    fill(plain, ISOLATED_GROUP, attributes="")
    plain.start("-e", "change.sh", program=["sh"]).wait()
    fill(project, ISOLATED_GROUP, attributes="")
    approve(project, project.run())
    other_runner()
    outside.release("last")
    assert project.resume(restore=True).state == "completed"
    arrived, expected = files(project.folder), files(plain.folder)
    del expected["ignored.log"], expected["private.txt"], arrived["private.txt"]  # git does not clone a mode of 600
    assert arrived == expected and outside.lines("ran") == ["x"] and not leftovers(project)


def test_work_that_died_with_its_worktree_is_done_again_and_uses_no_retry(project, other_runner, outside):
    project.write("change.sh", "echo edited >> a.txt")
    project.workflow(ISOLATED_GROUP.replace('ask = "Go on?"', 'command = "true"'))
    project.commit_all()
    running = project.start("run", "workflow.toml")
    outside.reached("last")
    running.signal(signal.SIGKILL)
    other_runner()
    outside.release("last")
    assert project.resume().state == "completed"
    assert project.lines("a.txt") == ["edited"] and outside.lines("ran") == ["x", "x"]
    assert "starts afresh" in warnings(project)


@pytest.mark.parametrize("keys", ["isolate = true", 'cost = "0"'])
def test_a_killed_migration_is_finished_on_another_runner(project, other_runner, outside, keys):
    project.workflow(f"""
        [[tasks]]
        name = "each"
        for_each = ["a", "b", "c", "d"]
        command = "echo {{item}} | tee -a {{item}}.txt $OUT/ran"
        postchecks.commands = "test -s {{item}}.txt && (test {{item}} != c || hold c)"
        {keys}
    """)
    project.commit_all()
    running = project.start("run", "workflow.toml", "--jobs", 1)
    outside.reached("c")
    running.signal(signal.SIGKILL)
    other_runner()
    outside.release("c")
    with pytest.raises(Refused, match=r"a\.txt, b\.txt"):
        project.resume()
    summary = project.resume(restore=True, jobs=1)
    assert task(summary, "each").state == "completed"
    assert [project.lines(f"{name}.txt") for name in "abcd"] == [["a"], ["b"], ["c"], ["d"]]
    assert outside.lines("ran") == list("abcd")
