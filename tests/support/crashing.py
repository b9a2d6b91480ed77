"""Kills a real process with SIGKILL at each commit in turn. The hook lives here, not in the product."""

import itertools
import multiprocessing
import os
import signal

from orxtra.service.operations import summaries
from orxtra.store.database import Database
from tests.support.project import TIMEOUT, Project

# Killing at every commit takes minutes, so `make test` takes a sample. `make test-crashes` sets this to 1.
STRIDE = int(os.environ.get("CRASH_STRIDE", "5"))

# Each victim is forked from a process that has imported what it needs, which saves most of its time.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        __name__,
        "orxtra.agents.outside.attempt",
        "orxtra.agents.teams.services",
        "orxtra.api",
        "orxtra.kinds.agent",
        "orxtra.files.attempt.isolated",
        "orxtra.files.attempt.shared",
        "orxtra.service.forges.publishing",
        "orxtra.service.operations.execution",
        "orxtra.loading.delegated",
        "jsonschema",
        "sqlite_utils",
        "wcmatch.glob",
    ]
)


def see_through(project):
    """Do as a user would until the run ends: start or resume it, give each item its first option, and emit `go`."""
    summary = project.resume(wait=False) if project.operate(summaries.runs) else project.run(wait=False)
    while summary.exit_code == 3:
        for item in summary.inbox:
            project.answer(item, item.options[0])
        if any(task.reason == "event" for task in summary.tasks):
            project.operate(lambda session: session.store.events.emit("go", {"n": 1}, principal="system"))
        summary = project.resume(wait=False)
    return summary


def crashes(make_project, *, share=0, shares=1, stride=STRIDE, drive=see_through):
    """Yield a fresh project for each commit, left as it was by a process killed on the point of making that commit.

    That is the worst moment: all that the commit would record has been done. Tests divide the commits into shares.
    """
    for commit in itertools.count(1 + share * stride, shares * stride):
        project = make_project(f"killed at {commit}")
        victim = PROCESSES.Process(target=_die_at, args=(commit, project.folder, dict(os.environ), drive))
        victim.start()
        victim.join(TIMEOUT)
        victim.kill()
        if victim.exitcode == 0:
            assert commit > 2 * shares, "the run made hardly any commits"
            return
        assert victim.exitcode == -signal.SIGKILL
        yield project


def _die_at(commit, folder, environment, drive):
    os.environ.clear()
    os.environ.update(environment)
    count, really_commit = itertools.count(1), Database.commit

    def commit_or_die(database):
        if database.path and next(count) == commit:
            os.kill(os.getpid(), signal.SIGKILL)
        really_commit(database)

    Database.commit = commit_or_die
    drive(Project(folder))
