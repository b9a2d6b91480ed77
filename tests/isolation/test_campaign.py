"""Random scenarios: isolated items land while a user works in the checkout, and the run is killed again and again.

A moment is the start of a git command, the writing of a landing file, or a commit to the state file. The seed says at
which moments the user acts, and at which the process dies. `make test-crashes` plays more seeds than `make test`.
"""

import itertools
import os
import random
import signal
import subprocess
import threading

import pytest

from orxtra.files import versions
from orxtra.files.git.command import Git
from orxtra.store.database import Database
from tests.support.crashing import PROCESSES, STRIDE, see_through
from tests.support.project import TIMEOUT, Project

ITEMS = ["p", "q", "r", "s"]
KILLS = 4
SEEDS = range(12 if STRIDE == 1 else 1)
RESULTS = {
    "files": "isolate = true",
    "commit": 'commit = "item {item}"',
    "branch": 'commit = "item {item}"\nbranch = "result"',
}
# Each adds the line $LINE to one of the user's files.
USER_STEPS = [
    "echo $LINE >> notes",
    "echo $LINE >> staged; git add staged",
    "echo $LINE >> notes; git commit -m mine notes",
    "echo $LINE >> notes; git commit -am mine",
    "echo $LINE >> notes; git switch -c $LINE",
    "echo $LINE >> notes; git pack-refs --all; git repack -d",
]
# These would race with a landing, as they would with any other program that writes the same files.
WHILE_NOTHING_RUNS = [
    'for file in shared*; do echo $LINE >> "$file"; done',
    "echo $LINE >> notes; git stash && git gc --prune=now && git stash pop --index",
    "echo $LINE >> notes; git clean -fdx -e 'shared*' -e 'made-*'",
]
# Each item changes its own line of the shared file, and makes a file. The last one also renames the shared file.
WORK = """
file=$(echo shared*)
sed "s/^$1$/$1 done/" "$file" > draft && mv draft "$file"
echo "$1 done" > made-$1
[ $1 != s ] || [ "$file" = shared-moved ] || mv "$file" shared-moved
"""


def act(project, step, line):
    """The user's git may meet a lock of orxtra's. Then they give up that command."""
    step = f"echo $LINE >> ../written; {step}"
    subprocess.run(["sh", "-c", step], cwd=project.folder, env={**os.environ, "LINE": line}, capture_output=True)


def run_until_killed(folder, environment, seed):
    os.environ.clear()
    os.environ.update(environment)
    dice, project, moments, turn = random.Random(seed), Project(folder), itertools.count(), threading.Lock()
    last = dice.randrange(20, 140)
    steps = {dice.randrange(last): dice.choice(USER_STEPS) for _ in range(4)}

    def at_a_moment(function):
        def call(*args, **kwargs):
            with turn:
                if (moment := next(moments)) == last:
                    os.kill(os.getpid(), signal.SIGKILL)
                if moment in steps:
                    act(project, steps[moment], f"user-{seed}-{moment}")
            return function(*args, **kwargs)

        return call

    Git.start, Database.commit, versions._replace = map(at_a_moment, (Git.start, Database.commit, versions._replace))
    see_through(project)


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_each_change_arrives_once_and_nothing_of_the_users_is_lost(project, result, seed):
    project.write("shared", "".join(f"{item}\n" + "".join(f"{item}{n}\n" for n in range(4)) for item in ITEMS))
    project.write("work.sh", WORK), project.write("notes"), project.write("staged")
    project.workflow(f"""
        [[tasks]]
        name = "work"
        for_each = {ITEMS}
        command = "sh work.sh {{item}}"
        postchecks.commands = "grep -q done shared*"
        {RESULTS[result]}
    """)
    project.commit_all()
    project.git("config", "user.name", "tests"), project.git("config", "user.email", "tests@example.invalid")
    dice = random.Random(f"{result}-{seed}")

    for life in range(KILLS):
        arguments = project.folder, dict(os.environ), f"{result}-{seed}-{life}"
        victim = PROCESSES.Process(target=run_until_killed, args=arguments)
        victim.start()
        victim.join(TIMEOUT)
        victim.kill()
        assert victim.exitcode in (0, -signal.SIGKILL)
        act(project, dice.choice(USER_STEPS + WHILE_NOTHING_RUNS), f"user-after-{life}")
    summary = see_through(project)
    if not project.git("ls-files", "shared*"):  # `commit -a` took half of the rename, so do as the error then says
        project.git("add", "shared-moved"), project.git("commit", "-m", "mine")
        summary = see_through(project)

    assert summary.state == "completed", [task.error for task in summary.tasks]
    [shared] = [file.name for file in project.folder.glob("*shared*")]
    assert shared == ("shared" if result == "branch" else "shared-moved") and not list(project.folder.glob(".orxtra-*"))
    mine = [line for name in ("notes", "staged", shared) for line in project.lines(name) if "user-" in line]
    assert sorted(mine) == sorted(project.lines("../written"))

    def done(*options, commit=()):
        search = ["git", "grep", "-h", *options, " done$", *commit, "--", "shared*", "made-*"]
        return sorted(subprocess.run(search, cwd=project.folder, capture_output=True, text=True).stdout.splitlines())

    everything, tip = sorted(f"{item} done" for item in ITEMS * 2), "result" if result == "branch" else "HEAD"
    assert done("--untracked") == ([] if result == "branch" else everything)
    if result != "files":
        assert done(commit=[tip]) == everything and done("--cached") == done(commit=["HEAD"])
    subjects = project.git("log", "--format=%s", "--grep=^item", tip).splitlines()
    assert len(subjects) == len(set(subjects))
    assert "+user-" not in project.git("log", "--patch", "--find-renames", "--grep=^item", tip)
    project.git("fsck")
