import asyncio
import os
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.errors import TaskError
from orxtra.core.limits import MAX_OUTPUT_BYTES, MIB
from orxtra.execution.capture import Capture, Transcript
from orxtra.execution.executor import Command, SecretFilter
from orxtra.execution.processes.environment import PYTHON_STARTUP
from orxtra.files import environments
from tests.executor.driving import Ran, shell
from tests.support.project import is_alive


def test_a_command_gives_its_code_and_both_streams(driver):
    assert driver.run(r"printf 'caf\303\251 \377'; echo no >/dev/stderr; exit 3") == Ran(3, "café �", "no\n")
    assert driver.run("kill -KILL $$").code == -signal.SIGKILL


def test_the_shell_is_found_whatever_the_path(driver):
    assert driver.run("echo $PATH", env={"PATH": "bin"}).stdout == "bin\n"


def test_a_merged_transcript_keeps_the_order(driver):
    assert driver.run("echo 1; echo 2 >&2; echo 3 >/dev/stdout", Transcript(merged=True)).stdout == "1\n2\n3\n"


def test_a_command_runs_in_its_folder(driver, project):
    project.write("deep/file")
    ran = driver.run(Command(argv=["printenv", "PWD"], cwd="deep"))
    assert ran.stdout == f"{project.folder / 'deep'}\n"
    assert driver.run(shell("ls", cwd="deep")).stdout == "file\n"


def test_input_is_delivered_whole_and_need_not_be_read(driver):
    text = "é\0\n" * MIB
    assert driver.run(shell("cat", stdin=text)).stdout == text
    assert driver.run(shell("echo unread", stdin=text)).stdout == "unread\n"
    assert driver.run("cat") == Ran(0, "", "")


@pytest.mark.parametrize(
    ("command", "message", "final"),
    [
        (Command(argv=["no-such-program"]), "'no-such-program': command not found", False),
        (Command(argv=["/dev/null"]), "Permission denied", False),
        (shell("true", cwd="nowhere"), "nowhere: there is no such folder", False),
        (shell("true", env={"V": "x" * 8 * MIB}), "too large.*`stdin`", True),
        (Command(argv=["echo", "x" * 8 * MIB]), "too large.*`stdin`", True),
        (shell("true", env={"V": "a\0b"}), "NUL.*`stdin`", True),
    ],
)
def test_a_command_that_cannot_start_says_why(driver, command, message, final):
    with pytest.raises(TaskError, match=message) as raised:
        driver.run(command)
    assert raised.value.final == final


@pytest.mark.parametrize("child", ["sleep 300", "trap '' TERM; sleep 300", "yes >&2"])
def test_what_a_command_leaves_in_the_background_is_ended(driver, short_grace, child):
    assert not is_alive(driver.run(f"({child}) & echo $!").stdout)


def test_a_daemon_that_holds_the_pipe_delays_nothing(driver):
    script = "import subprocess; print(subprocess.Popen(['sleep', '300'], start_new_session=True).pid)"
    daemon = psutil.Process(int(driver.run(Command(argv=[sys.executable, "-c", script])).stdout))
    assert is_alive(daemon.pid)
    daemon.kill()


def test_cancelling_sends_term_first_and_keeps_what_was_printed(driver):
    transcript = Transcript()
    script = "trap 'echo goodbye; exit' TERM; echo hello; sleep 300 & echo $$ $! > pids; wait"
    task = driver.start(driver.running(script, transcript))
    pids = driver.words_in("pids")
    driver.cancel(task)
    assert not any(map(is_alive, pids))
    assert transcript.stdout.text() == "hello\ngoodbye\n"


def test_cancelling_ends_a_child_that_moved_to_a_group_of_its_own(driver):
    script = "import os, time; os.setpgid(0, 0); print(os.getpid(), flush=True); time.sleep(300)"
    task = driver.start(driver.running(f'python -c "{script}" > pid; true'))
    (pid,) = driver.words_in("pid")
    driver.cancel(task)
    assert not is_alive(pid)


def test_so_does_the_end_of_the_command_that_left_it_in_the_background(driver, project):
    script = "import os, time; os.setpgid(0, 0); open('pid', 'w').write(str(os.getpid())); time.sleep(300)"
    driver.run(f'python -c "{script}" & until [ -s pid ]; do sleep 0.01; done')
    assert not is_alive(project.read("pid"))


def test_a_second_cancellation_kills_at_once(driver, project, monkeypatch):
    monkeypatch.setattr("orxtra.execution.processes.ending.GRACE", 300)
    task = driver.start(driver.running("trap 'echo > termed' TERM; echo $$ > pid; while :; do sleep 0.05; done"))
    (pid,) = driver.words_in("pid")
    task.cancel()
    driver.words_in("termed")
    driver.cancel(task)
    driver.until(lambda: not is_alive(pid))


def test_a_lingering_command_keeps_its_children_for_the_block(driver):
    async def scenario():
        transcript = Transcript()
        async with driver.executor.lingering(driver.environment(), shell("sleep 300 & echo $!"), transcript) as code:
            pid = transcript.stdout.text()
            assert code == 0 and is_alive(pid)
        assert not is_alive(pid)

    driver.wait(scenario())


def test_memory_stays_flat_however_much_is_printed(driver):
    transcript = Transcript()
    tracemalloc.start()
    ran = driver.run(f"echo first; head -c {200 * MIB} /dev/zero; echo last", transcript)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert transcript.stdout.cut and ran.stdout.startswith("first\n") and ran.stdout.endswith("last\n")
    assert peak < 2 * MAX_OUTPUT_BYTES


@given(st.lists(st.lists(st.binary(max_size=60), max_size=6), max_size=5))
def test_a_capture_handed_over_in_parts_reads_the_same(parts):
    whole, sender, receiver = Capture(40), Capture(40), Capture(40)
    for chunks in parts:
        for chunk in chunks:
            whole.write(chunk)
            sender.write(chunk)
        receiver.add(*sender.take())
    assert (receiver.text(), receiver.size) == (whole.text(), whole.size)


def test_no_descriptor_is_left_open(driver):
    driver.run("true")
    before = psutil.Process().num_fds()
    driver.run(shell("sleep 300 &", stdin="x" * MIB))
    with pytest.raises(TaskError):
        driver.run(Command(argv=["no-such-program"], stdin="x"))
    assert psutil.Process().num_fds() == before


def test_it_works_on_any_thread_and_without_pidfd(driver, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)

    async def several():
        return await asyncio.gather(*(driver.running(f"sleep 300 & exit {code}") for code in range(4)))

    with ThreadPoolExecutor() as threads:
        assert [ran.code for ran in threads.submit(asyncio.run, several()).result()] == [0, 1, 2, 3]


def test_secrets_are_withheld_unless_passed(new_driver, monkeypatch):
    for name in ("A_TOKEN", "B_TOKEN", "LISTED", "PLAIN"):
        monkeypatch.setenv(name, name)
    driver = new_driver(env={"C_KEY": "x7Qp", "SORT_KEY": "created_at"})
    script = "echo $A_TOKEN $B_TOKEN $C_KEY $SORT_KEY $LISTED $PLAIN"
    rule = SecretFilter(listed=frozenset({"LISTED"}), passed=frozenset({"B_TOKEN"}))
    assert driver.run(script).stdout == "A_TOKEN B_TOKEN x7Qp created_at LISTED PLAIN\n"
    assert driver.run(script, secret_filter=rule).stdout == "B_TOKEN created_at PLAIN\n"


def test_litellms_settings_do_not_reach_tasks(new_driver, monkeypatch):
    monkeypatch.setenv("LITELLM_MODE", "set while litellm loads")
    assert "set while" not in new_driver().run("echo $LITELLM_MODE").stdout


def test_a_copy_comes_first_on_the_import_path(driver, project, tmp_path):
    tree = tmp_path / "copy"
    tree.mkdir()
    environments.provide(project.folder, tree, (), afresh=True)
    assert driver.run("echo $PYTHONPATH", env={"PYTHONPATH": "lib"}).stdout == "lib\n"
    in_copy = driver.run("echo $PYTHONPATH", env={"PYTHONPATH": "lib"}, folder=tree)
    assert in_copy.stdout == f"{PYTHON_STARTUP}:{tree}:{tree}/src:lib\n"
