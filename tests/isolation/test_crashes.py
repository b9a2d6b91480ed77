"""A real process dies by SIGKILL in the middle of writing files."""

import errno
import signal
import sys

import pytest

from orxtra.files import versions
from orxtra.service.operations import execution
from tests.isolation.looking import files, leftovers, task
from tests.support.project import eventually

# Runs orxtra, and dies just after the Nth call of one function.
DYING = """
import itertools, os, pkgutil, signal, sys
import orxtra

owner, name = sys.argv[1].rsplit(".", 1)
owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
real = getattr(owner, name)

def dying(*args, **kwargs):
    result = real(*args, **kwargs)
    if next(calls) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    return result

setattr(owner, name, dying)
orxtra.run("workflow.toml")
"""

WORKFLOW = """
    [[tasks]]
    name = "edit"
    isolate.recheck = "{recheck}"
    command = 'echo x >> $OUT/ran; for each in a b c; do echo task >> $each; done; rm d; cd "$WORKSPACE"; touch e f'
    postchecks.commands = "ls ? | xargs >> $OUT/checked"
"""


@pytest.fixture
def project(project, outside, monkeypatch):
    monkeypatch.setenv("WORKSPACE", str(project.folder))
    for name in "abcd":
        project.write(name, "base\n")
    project.workflow(WORKFLOW.format(recheck="overlap"))
    project.commit_all()
    return project


def die(project, function, call):
    assert project.start("-c", DYING, f"orxtra.{function}", call, program=[sys.executable]).wait().code == -9


def assert_landed_once(project, outside):
    assert [project.lines(name) for name in "abc"] == [["base", "task"]] * 3
    assert sorted(files(project.folder)) == [*"abcef", "workflow.toml"]
    assert outside.lines("ran") == ["x"] and not leftovers(project)


@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("files.git.pins.Pins.keep", 1),
        ("files.git.private_copy.PrivateCopy.create", 1),
        ("files.versions.in_the_way", 1),
        ("files.versions._exchange", 2),
        ("files.versions.apply", 1),
        ("files.attempt.merge_plan.close", 1),
        ("engine.lifecycle.end", 1),
    ],
)
def test_a_resume_finishes_the_merge(project, outside, function, call):
    die(project, function, call)
    assert project.resume().state == "completed"
    assert_landed_once(project, outside)
    assert len(outside.lines("checked")) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("attempt", [1, 2])
def test_a_command_that_was_cut_off_runs_again_on_the_files_that_it_began_with(project, outside, number, attempt):
    project.workflow("""
        [[tasks]]
        name = "edit"
        isolate = true
        command = "echo {attempt} >> a; hold {attempt}"
        postchecks.commands = "grep 2 a"
        retry = 1
    """)
    outside.release(3 - attempt)
    running = project.start("run", "workflow.toml")
    outside.reached(attempt)
    running.signal(number)
    outside.release(attempt)
    assert project.resume().state == "completed"
    assert project.lines("a") == ["base", "1", "2"]


def test_a_merge_that_was_never_checked_is_checked_after_the_crash(project, outside):
    project.workflow(WORKFLOW.format(recheck="always"))
    die(project, "files.git.private_copy.PrivateCopy.rebase", 1)
    assert project.resume().state == "completed"
    assert_landed_once(project, outside)
    assert outside.lines("checked") == ["a b c", "a b c e f"]


def test_a_file_edited_after_the_crash_is_kept_and_the_half_merge_is_undone(project):
    die(project, "files.versions._replace", 2)
    assert project.lines("a") == ["base", "task"] and not project.has("d")
    project.write("c", "a person's\n")
    assert "merge conflict: c" in task(project.resume(), "edit").error
    assert [project.read(name) for name in "abcd"] == ["base\n", "base\n", "a person's\n", "base\n"]


@pytest.mark.parametrize(("edited", "lines"), [("a", ["base", "task", "mine"]), ("added", ["task", "mine"])])
def test_a_half_merge_that_someone_has_built_on_is_finished_and_committed_whole(project, edited, lines):
    command = "for each in a added b c; do echo task >> $each; done"
    project.workflow(f'[[tasks]]\nname = "edit"\ncommit = "Edit"\ncommand = "{command}"')
    project.commit_all()
    die(project, "files.versions._replace", 2)
    project.write(edited, project.read(edited) + "mine\n")
    assert project.resume().task("edit").attempts == 1
    assert project.git("show", "--format=", "--numstat").split()[2::3] == ["a", "added", "b", "c"]
    assert "mine" not in project.git("show") and project.lines(edited) == lines
    assert project.git("diff", "--numstat") == f"1\t0\t{edited}\n"


def test_cancelling_a_run_that_died_in_mid_merge_leaves_none_of_it(project):
    before = files(project.folder)
    die(project, "files.versions._exchange", 2)
    project.operate(execution.cancel, "latest")
    assert {name: each for name, each in files(project.folder).items() if name not in "ef"} == before


@pytest.mark.parametrize("save", ["in place", "by renaming"])
@pytest.mark.parametrize("can_swap", [True, False])
def test_a_file_saved_in_the_instant_before_it_is_replaced_is_kept(project, monkeypatch, save, can_swap):
    real = versions._exchange

    def exchange(temporary, file, change):
        if file.name == "c" and save == "in place":
            file.write_text("a person's\n")
        elif file.name == "c":
            project.write("draft", "a person's\n").replace(file)
        real(temporary, file, change)

    monkeypatch.setattr(versions, "_exchange", exchange)
    if not can_swap:
        monkeypatch.setattr(versions, "_swap_atomically", lambda *_: False)
    assert "merge conflict: c" in task(project.run(), "edit").error
    assert [project.read(name) for name in "abcd"] == ["base\n", "base\n", "a person's\n", "base\n"]
    assert not list(project.folder.glob(".orxtra-*"))


def test_a_full_disk_lands_nothing_and_the_work_is_not_done_again(project, outside, monkeypatch):
    project.workflow(WORKFLOW.format(recheck="overlap") + "    retry = 1\n    backoff = 0")
    real = versions._write_whole

    def write(file, version, permissions):
        if file == versions.temporary_for(project.folder / "c"):
            raise OSError(errno.ENOSPC, "No space left on device", str(file))
        real(file, version, permissions)

    with monkeypatch.context() as patch:
        patch.setattr(versions, "_write_whole", write)
        assert "No space left on device" in task(project.run(), "edit").error
    assert [project.read(name) for name in "abcd"] == ["base\n"] * 4
    assert project.resume().state == "completed"
    assert_landed_once(project, outside)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("quick", ["true", "echo quick >> b"])
def test_a_cut_off_child_is_undone_if_its_changes_are_known_and_else_a_person_is_asked(project, outside, number, quick):
    project.write(".gitignore", "*.log\n")
    project.workflow(f"""
        [[tasks]]
        name = "group"
        isolate = true
        subtasks = [
            {{ name = "quick", command = "hold slow-began; {quick}" }},
            {{ name = "then", depends_on = "quick", command = "true" }},
            {{ name = "slow", command = "mark slow-began; hold seen; echo slow | tee -a a x.log; hold end" }},
        ]
    """)
    running = project.start("run", "workflow.toml")
    outside.reached("seen")
    eventually(lambda: "group/then" in [event.task for event in project.events("task.completed")])
    outside.release("seen")
    outside.reached("end")
    running.signal(number)
    outside.release("end")
    summary = project.resume()
    if quick != "true":
        [item] = summary.inbox
        assert item.task == "group/slow" and "cannot be told from others' work" in item.question
        project.answer(item, "done")
        summary = project.resume()
    assert summary.state == "completed" and ("quick" in project.read("b")) == (quick != "true")
    assert [project.lines(name) for name in ("a", "x.log")] == [["base", "slow"], ["slow"]]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_what_a_check_had_half_done_does_not_land(project, outside, number):
    project.workflow("""
        [[tasks]]
        name = "edit"
        isolate = true
        command = "touch new"
        postchecks.commands = "mkdir lock; mv a kept; echo stub > a; hold check; mv kept a"
    """)
    running = project.start("run", "workflow.toml")
    outside.reached("check")
    running.signal(number)
    outside.release("check")
    assert project.resume().state == "completed"
    assert project.git("status", "--porcelain", "--", ":!workflow.toml") == "?? new\n" and not project.has("lock")


@pytest.mark.parametrize("inside", ["", '[[tasks.subtasks]]\nname = "child"'], ids=["task", "group"])
@pytest.mark.parametrize(
    "trouble", ['echo user > "$WORKSPACE/a"', 'rm -rf "$PWD"', "exit 1"], ids=["conflict", "copy removed", "failure"]
)
def test_a_kill_as_an_attempt_fails_does_not_complete_the_task_without_its_work(project, inside, trouble):
    project.workflow(f"""
        [[tasks]]
        name = "edit"
        isolate = true
        retry = 1
        backoff = 0
        {inside}
        command = 'grep task a || echo task >> a; if mkdir $OUT/once; then {trouble}; fi'
    """)
    die(project, "files.attempt.isolated.IsolatedFiles.fail", 1)
    assert project.resume().state == "completed"
    assert project.lines("a")[1:] == ["task"]
