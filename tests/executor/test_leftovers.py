import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from orxtra.execution.processes.ending import LINE, MARK_VARIABLE, PidJournal, end_leftovers
from orxtra.store import ownership
from tests.support.project import eventually, is_alive

OWNER = """
    import asyncio, pathlib
    from orxtra.execution.local import Command, LocalExecutor, ExecEnvironment, Transcript

    async def main(here=pathlib.Path.cwd()):
        executor, environment = LocalExecutor(here, here / "journal"), ExecEnvironment(folder=here)
        shell = lambda script: Command(argv=["sh", "-c", script])
        async with (
            executor.lingering(environment, shell("env -i sleep 300 & echo $! >> pids"), Transcript()),
            executor.python(environment, Transcript()) as python,
        ):
            await asyncio.gather(
                executor.run(environment, shell("trap '' TERM; sleep 300 & echo $$ $! >> pids; wait"), Transcript()),
                python.call("os:system", ["trap '' TERM; echo $$ $PPID >> pids; sleep 300"]),
            )

    asyncio.run(main())
"""


@pytest.fixture
def bystander():
    processes = []

    def start(**env):
        processes.append(subprocess.Popen(["sleep", "300"], start_new_session=True, env=env))
        return processes[-1].pid

    yield start
    for each in processes:
        each.kill()
        each.wait()


def watchdog_of(owner):
    [watchdog] = (each for each in psutil.Process(owner.process.pid).children() if "watchdog" in each.cmdline())
    return watchdog


def test_all_that_an_owner_started_ends_when_it_is_killed(project):
    owner = project.start(project.write("owner.py", OWNER), program=[sys.executable])
    eventually(lambda: len(project.lines("pids")) == 3)
    started = [each.pid for each in psutil.Process(owner.process.pid).children(recursive=True)]
    (project.folder / "journal").unlink()
    owner.signal(signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, [*started, *project.read("pids").split()])))


def test_a_dead_owners_watchdog_leaves_the_next_owners_processes_alone(project, bystander):
    owner = project.start(project.write("owner.py", OWNER), program=[sys.executable])
    eventually(lambda: len(project.lines("pids")) == 3)
    watchdog = watchdog_of(owner)
    watchdog.suspend()
    owner.signal(signal.SIGKILL)
    (project.folder / "journal").unlink()
    journal = PidJournal(project.folder / "journal")
    pid = bystander(**{MARK_VARIABLE: journal.begin().mark})
    watchdog.resume()
    eventually(lambda: not is_alive(watchdog.pid))
    journal.close()
    assert is_alive(pid)


def test_the_next_owner_ends_what_was_left_when_the_watchdog_was_killed_too(project, short_grace):
    owner = project.start(project.write("owner.py", OWNER), program=[sys.executable])
    eventually(lambda: len(project.lines("pids")) == 3)
    watchdog_of(owner).kill()
    owner.signal(signal.SIGKILL)
    pids = project.read("pids").split()
    assert sum(map(is_alive, pids)) >= 4

    end_leftovers(project.folder / "journal")

    assert not any(map(is_alive, pids))
    assert not project.has("journal")


def test_a_process_that_was_given_a_noted_id_is_left_alone(project, bystander, monkeypatch):
    pid = bystander()
    journal = PidJournal(project.folder / "journal")
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 1_700_000_000.0)
        journal.confirm(journal.begin(), pid)
    journal.close()
    end_leftovers(project.folder / "journal")
    assert is_alive(pid)


def test_a_process_is_found_though_the_owner_died_before_noting_its_id(project, bystander):
    journal = PidJournal(project.folder / "journal")
    pid = bystander(**{MARK_VARIABLE: journal.begin().mark})
    journal.close()
    end_leftovers(project.folder / "journal")
    assert not is_alive(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_so_is_one_that_has_also_cleared_its_environment(project):
    journal, (ours, theirs) = PidJournal(project.folder / "journal"), os.pipe()
    journal.begin(os.fstat(theirs).st_ino)
    journal.close()
    with subprocess.Popen(["sleep", "300"], start_new_session=True, env={}, stderr=theirs) as process:
        os.close(ours), os.close(theirs)
        end_leftovers(project.folder / "journal")
        assert process.wait(10) == -signal.SIGTERM


GIT_OWNER = """
    import os, pathlib, sys
    from orxtra.files.git.command import Git
    from orxtra.store.ownership import Owners

    with Owners(pathlib.Path("state.db")).own("run"):
        git = Git(pathlib.Path.cwd(), settings=(f"alias.slow=!{sys.argv[1]}",)).start("slow")
        pathlib.Path("pid").write_text(str(git.pid))
        os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("work, patience", [("sleep 1; touch written", 60), ("sleep 300; touch written", 0.1)])
def test_the_next_owner_begins_only_when_the_last_ones_git_has_gone(project, monkeypatch, work, patience):
    monkeypatch.setattr(ownership, "ENDING_HELPERS", ((None, patience), (signal.SIGTERM, 60)))
    subprocess.run([sys.executable, project.write("owner.py", GIT_OWNER), work], cwd=project.folder)
    shutil.rmtree(project.folder / ".state.db.owners")
    with ownership.Owners(project.folder / "state.db").own("run"):
        assert project.has("written") == (patience > 1)
        eventually(lambda: not is_alive(project.read("pid")))


def test_a_missing_or_garbled_journal_is_no_trouble(project):
    end_leftovers(project.folder / "absent" / "journal")
    (project.folder / "journal").write_bytes(b"\0\xff half a line\nmark 1.0")
    end_leftovers(project.folder / "journal")
    assert not project.has("journal")


def test_the_journal_stays_small_and_goes_at_a_clean_end(driver, project):
    for _ in range(5):
        driver.run("true")
    assert len(project.read(".orxtra/run.processes")) == LINE
    driver.wait(driver.executor.aclose())
    assert not project.has(".orxtra/run.processes")
