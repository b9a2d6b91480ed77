"""A run that orxtra 0.2 was killed in or left out of budget, with worktrees in the old place, is finished.

`python -m tests.isolation.test_upgrade ORXTRA` made the samples, where ORXTRA is the command of that release.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from orxtra.core.money import Tokens
from tests.isolation.looking import leftovers, task
from tests.support.model_server import Answer, ProjectModels, call, end
from tests.support.project import Project, eventually

SAMPLE = Path(__file__).with_name("left_by_0.2.tar.gz")
OUT_OF_BUDGET = Path(__file__).with_name("out_of_budget_in_0.2.tar.gz")
# The first reply uses up the budget.
SCRIPT = [
    Answer(calls=[("write", {"path": "first.txt", "content": "first\n"})], tokens=Tokens(999_000, 10)),
    call("write", path="second.txt", content="second\n"),
    end("Done."),
]
WORKFLOW = """
    [[tasks]]
    name = "landed"
    isolate = true
    command = "echo landed >> landed.txt"

    [[tasks]]
    name = "reviewed"
    commit = "Add the reviewed line"
    command = "echo reviewed >> reviewed.txt; echo built > built.log"
    postchecks.ask = "Keep it?"

    [[tasks]]
    name = "failed"
    isolate = true
    command = "echo failed >> failed.txt"
    postchecks.commands = "test -e $OUT/mended"

    [[tasks]]
    name = "group"
    isolate = true
    pattern = "sequential"
    subtasks = [
        { name = "done", command = "echo done >> group.txt; git add group.txt" },
        { name = "cut", command = "echo cut >> group.txt; touch $OUT/cut; test -e $OUT/mended || sleep 99" },
        { name = "install", command = "rm -f .venv/marker" },
    ]

    [[tasks]]
    name = "cheat"
    protect = "exam"
    write_paths = "exam"
    command = "test -e $OUT/mended || (echo easy > exam; touch $OUT/cheated; sleep 99)"
    postchecks.commands = "sh check.sh"
"""


@pytest.fixture
def left(project, outside):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(project.folder, filter="fully_trusted")
    (outside.folder / "mended").touch()
    return project


def finish(project, **options):
    [review] = [item for item in project.resume(**options).inbox if item.kind == "approval"]
    project.answer(review, "approve")
    assert project.resume().state == "completed"
    assert [project.lines(f"{name}.txt") for name in ("landed", "reviewed", "failed", "group")] == [
        ["landed"],
        ["reviewed"],
        ["failed"],
        ["done", "cut"],
    ]
    assert project.git("log", "--format=%s") == "Add the reviewed line\nStart\n" and not leftovers(project)


def test_its_worktrees_become_copies_and_each_change_lands_once(left):
    finish(left)
    assert left.read("built.log") == "built\n" and left.has(".venv/marker") and left.read("exam") == "hard\n"
    assert not list(left.folder.glob(".orxtra/worktrees/*")) and not list(left.folder.glob(".git/worktrees/*"))


def test_what_was_done_to_a_protected_file_still_fails_the_task(left):
    assert "put back: exam (" in task(left.resume(), "cheat").error


def test_its_stored_edits_and_unmerged_work_are_finished_on_another_machine(left, other_runner):
    other_runner()
    finish(left, restore=True)


def test_an_agent_that_ran_out_of_budget_goes_on_in_its_copy(project, model):
    with tarfile.open(OUT_OF_BUDGET) as archive:
        archive.extractall(project.folder, filter="fully_trusted")
    model.script("coder", SCRIPT[1:])
    assert list(project.folder.glob(".orxtra/worktrees/*/first.txt")) and not project.has("first.txt")
    assert project.resume(budget=5).state == "completed" and [it.step for it in model.requests] == [1, 2]
    assert project.git("show", "--format=%s", "--name-only").split() == ["Write", "first.txt", "second.txt"]
    assert not list(project.folder.glob(".orxtra/worktrees/*")) and not leftovers(project)


def make_sample_out_of_budget(orxtra, folder):
    project = Project(folder / "budget")
    model = ProjectModels(project)
    model.agent("coder", SCRIPT, allow=["write"])
    project.workflow('budget = 1\n[[tasks]]\nname = "write"\nagent = "coder"\ntask_prompt = "Go."\ncommit = "Write"')
    project.commit_all()
    shutil.rmtree(project.folder / ".git/hooks")
    ended = subprocess.run([orxtra, "run", "workflow.toml"], cwd=project.folder, env=os.environ | model.environment)
    model.close()
    assert ended.returncode == 4
    pack(project, OUT_OF_BUDGET)


def pack(project, sample):
    with tarfile.open(sample, "w:gz") as archive:
        archive.add(project.folder, ".", filter=lambda each: None if each.name.endswith((".pids", "-shm")) else each)


def make_sample(orxtra, folder):
    project, out = Project(folder / "sample"), folder / "out"
    out.mkdir()
    os.environ["OUT"] = str(out)
    for name, text in {".gitignore": "*.log\n.venv/\n", ".venv/marker": "", "exam": "hard\n", "check.sh": ""}.items():
        project.write(name, text)
    project.workflow(WORKFLOW)
    project.commit_all()
    shutil.rmtree(project.folder / ".git/hooks")
    running = subprocess.Popen([orxtra, "run", "workflow.toml"], cwd=project.folder, stdin=subprocess.DEVNULL)

    def is_ready():
        asked = subprocess.run([orxtra, "status", "latest", "--json"], cwd=project.folder, capture_output=True).stdout
        states = {each["path"]: each["state"] for each in json.loads(asked).get("tasks", ())}
        ended = [states.get(name) for name in ("landed", "reviewed", "failed")]
        return len(os.listdir(out)) == 2 and ended == ["completed", "suspended", "escalated"]

    eventually(is_ready)
    running.send_signal(signal.SIGKILL)
    running.wait()
    pack(project, SAMPLE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_sample(sys.argv[1], Path(scratch))
        make_sample_out_of_budget(sys.argv[1], Path(scratch))
