"""Time, open files, memory and ownership under awkward conditions."""

import asyncio
import json
import shutil
import signal
import sys
import time
import tracemalloc
from contextlib import chdir, redirect_stdout

import pytest

from orxtra.core.errors import Refused
from orxtra.core.limits import MAX_OUTPUT_BYTES
from orxtra.ui.cli import main
from tests.cli.samples import command, write
from tests.support.project import COMMAND, block_until, eventually, is_alive, outputs


def prints(size):
    return f"head -c {size} /dev/zero | tr -c x x"


def test_time_in_which_orxtra_was_stopped_times_out_only_what_still_runs(project):
    def waits(name, line):
        return command(name, f"echo $$ > {name}; {block_until('go')}; {line}", timeout=2)

    # `loud` cannot end while nobody reads its pipe.
    write(project, waits("quick", "true"), waits("loud", prints(500_000)), waits("endless", "sleep 300"))
    running = project.start("run", "workflow.toml", "--json", "--jobs", 3)
    eventually(lambda: all(project.lines(name) for name in ("quick", "loud", "endless")))
    running.process.send_signal(signal.SIGSTOP)
    project.write("go")
    eventually(lambda: not is_alive(project.read("quick")))
    time.sleep(2.2)
    errors = {task["path"]: task["error"] for task in running.signal(signal.SIGCONT).json["tasks"]}
    assert errors == {"quick": None, "loud": None, "endless": "timed out after 2s"}


def test_a_clock_that_is_set_back_does_not_stretch_a_backoff(project, monkeypatch):
    real = time.time

    def set_back(event):
        if event.type == "task.suspended":
            asyncio.get_running_loop().call_soon(monkeypatch.setattr, time, "time", lambda: real() - 86_400)

    write(project, command("flaky", "test {attempt} = 2", retry=1, backoff=[0.3]))
    assert project.run(on_event=set_back).state == "completed"
    assert time.time() < real() - 86_000


@pytest.mark.parametrize(("keys", "limit"), [({}, 0.5), ({"timeout": 1.5}, 1.5)])
def test_a_teardown_that_hangs_is_ended_and_the_next_still_runs(project, monkeypatch, keys, limit):
    monkeypatch.setattr("orxtra.engine.attempts.TEARDOWN_TIMEOUT", 0.5)
    monkeypatch.setattr("orxtra.engine.attempts.SHORTEST_TEARDOWN_TIMEOUT", 0.1)
    teardown = ["echo $$ > pid; sleep 300", "touch next"]
    write(project, {"name": "group", "subtasks": [command("one")], "teardown": teardown, **keys})
    assert project.run().state == "completed"
    [warning] = project.events("run.warning")
    assert warning.data["message"].endswith(f"timed out after {limit}s")
    assert project.has("next") and not is_alive(project.read("pid"))


def test_no_task_opens_an_editor_or_a_pager_but_the_one_in_its_own_env(project, monkeypatch):
    for name in ("GIT_EDITOR", "VISUAL", "GIT_PAGER"):
        monkeypatch.setenv(name, "touch opened")
    commit = "git -c user.name=test -c user.email=test@example.invalid commit --quiet --allow-empty"
    write(
        project,
        command("silent", commit, allow_failure=True),
        command("own", f"{commit}; git log -1 --format=%s", depends_on="silent", env={"EDITOR": "echo Written >"}),
        command("pager", "git var GIT_PAGER"),
    )
    project.commit_all()
    summary = project.run()
    assert "empty commit message" in summary.tasks[0].error
    assert (summary.tasks[1].output, summary.tasks[2].output) == ("Written", "cat") and not project.has("opened")


def test_a_low_limit_on_open_files_is_raised_for_orxtra_but_not_for_its_tasks(project):
    project.write("limits.py", "import resource\ndef soft(ctx): return resource.getrlimit(resource.RLIMIT_NOFILE)[0]")
    together = "echo >> began; until [ $(wc -l < began) -ge 30 ]; do sleep 0.3; done"
    write(
        project,
        command("shell", "ulimit -Sn"),
        {"name": "python", "callable": "limits:soft", "depends_on": "shell"},
        command("many", together, for_each=list(range(30)), depends_on="python", timeout=60),
    )
    limited = ["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", COMMAND]
    ended = project.start("run", "workflow.toml", "--jobs", 30, "--json", program=limited).wait()
    assert ended.code == 0, ended.stderr
    assert [task["output"] for task in ended.json["tasks"][:2]] == ["64", 64]


def test_deleting_the_locks_beside_the_state_file_lets_no_second_owner_in(project, orxtra):
    write(project, command("slow", f"echo began >> log; {block_until('go')}"))
    running = project.start("run", "workflow.toml")
    eventually(lambda: project.lines("log"))
    shutil.rmtree(project.folder / ".orxtra/.state.db.owners")
    assert orxtra("status", "latest", "--json").json["state"] == "running"
    orxtra("resume", "latest", expect=5)
    project.write("go")
    assert running.wait().code == 0 and project.lines("log") == ["began"]


def test_a_result_over_the_limit_is_rebuilt_from_its_parts(project, orxtra):
    size = MAX_OUTPUT_BYTES // 2
    each = command("each", f"test {{item}} != 0 && {prints('{item}')}", for_each=[size, 0, size], allow_failure=True)
    write(project, {"name": "group", "subtasks": [command("small", "echo é"), each]})
    whole = {"small": "é", "each": ["x" * size, None, "x" * size]}
    assert json.loads(orxtra("run", "workflow.toml").stdout) == whole
    assert orxtra("output", "latest", "--json").json == {"group": whole}
    summary = orxtra("status", "latest", "--json").json
    assert [task["path"] for task in summary["tasks"] if task["output_cut"]] == ["group", "group/each"]
    assert summary["output_cut"]


def test_a_result_that_cannot_be_printed_whole_fails(project, orxtra):
    write(project, command("huge", prints(MAX_OUTPUT_BYTES + 1)))
    for args in (["run", "workflow.toml"], ["output", "latest"], ["output", "latest", "huge", "--json"]):
        assert "the output of huge is over the limit of 16 MiB" in orxtra(*args, expect=1).stderr


def test_no_command_holds_all_outputs_at_once(project, tmp_path):
    size, count = 250_000, 25
    retried = command("retried", f"{prints(size)}; false", retry=count - 1, backoff=[0], allow_failure=True)
    last = command("last", depends_on=[f"t{number}" for number in range(count)])
    write(project, retried, *(command(f"t{number}", prints(size)) for number in range(count)), last, output="done")
    assert outputs(project.run())["t0"] == "x" * size
    streamed = ["status latest --json", "resume latest --json --junit report.xml", "logs latest", "logs latest --json"]
    for line in ["status latest", *streamed]:
        with chdir(project.folder), (tmp_path / "printed").open("w") as printed, redirect_stdout(printed):
            main.invoke([line.split()[0], "--help"])  # which imports it
            tracemalloc.start()
            try:
                assert main.invoke(line.split()) == 0
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        assert peak < size * count / 2, line
        assert (tmp_path / "printed").stat().st_size > size * count or line not in streamed


def test_what_the_parent_leaves_to_orxtra_changes_no_command(project):
    project.write("first/tool/file")  # a folder of the program's name, earlier on the PATH
    project.write("second/tool", "echo no hashbang").chmod(0o755)
    write(
        project,
        command("fails", ["false"], allow_failure=True),
        command("descriptor", "test -e /dev/fd/40 || echo closed"),
        command("pipe", ["sh", "-c", "kill -PIPE $$"], allow_failure=True),
        command("found", "tool", env={"PATH": "first:second:/bin:/usr/bin"}),
    )
    careless = "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.dup2(0, 40)"
    program = (sys.executable, "-c", f"{careless}; os.execv(sys.argv[1], sys.argv[1:])", COMMAND)
    ended = project.start("run", "workflow.toml", "--json", program=program).wait()
    fails, descriptor, pipe, found = ended.json["tasks"]
    assert fails["error"] == "exited with code 1"
    assert (descriptor["output"], found["output"]) == ("closed", "no hashbang")
    assert "signal 13" in pipe["error"], "Python ignores SIGPIPE, and a command must not"


def test_a_program_that_ignores_sigchld_is_refused(project):
    write(project, command("fails", ["false"]))
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(Refused, match="SIGCHLD"):
            project.run()
    finally:
        signal.signal(signal.SIGCHLD, before)
