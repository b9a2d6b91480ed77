"""A real process dies by SIGKILL in the middle of writing files."""

import errno
import signal
import sys

import pytest

from orxtra.workspace import versions
from tests.isolation.looking import files, leftovers, task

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
        ("workspace.git.repository.Repository.pin", 1),
        ("workspace.git.worktree.Worktree.create", 1),
        ("store.edits.Merges.begin", 1),
        ("workspace.versions._write_whole", 2),
        ("workspace.versions.apply", 1),
        ("kinds.safeguards.sites.Site._mark_landed", 1),
        ("engine.lifecycle.end", 1),
        ("workspace.git.worktree.delete_folder", 1),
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
    die(project, "workspace.versions.write", 1)  # the worktree has one of the workspace's two new files
    assert project.resume().state == "completed"
    assert_landed_once(project, outside)
    assert outside.lines("checked") == ["a b c", "a b c e f"]


def test_a_file_edited_after_the_crash_is_kept_and_the_half_merge_is_undone(project):
    die(project, "workspace.versions.write", 1)
    assert project.lines("a") == ["base", "task"] and not project.has("d")
    project.write("c", "a person's\n")
    assert "merge conflict: c" in task(project.resume(), "edit").error
    assert [project.read(name) for name in "abcd"] == ["base\n", "base\n", "a person's\n", "base\n"]


def test_a_full_disk_lands_nothing(project, monkeypatch):
    real = versions.write

    def write(file, version):
        if file.name == "c":
            raise OSError(errno.ENOSPC, "No space left on device", str(file))
        real(file, version)

    monkeypatch.setattr(versions, "write", write)
    assert "No space left on device" in task(project.run(), "edit").error
    assert [project.read(name) for name in "abcd"] == ["base\n"] * 4
