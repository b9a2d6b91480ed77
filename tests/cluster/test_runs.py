"""Whole runs with `--cluster`."""

import os
import signal

import pytest

from tests.support.project import block_until, eventually, is_alive

pytest.importorskip("distributed")

# Notes who runs it, and whether the process of the time before is still there.
SLOW = (
    "[ -e pid ] && ps -o stat= -p $(cat pid) | grep -qv Z && echo > overlapped; echo $$ > pid; "
    f"echo $ORXTRA_WORKER $$ >> started; {block_until('go')}"
)


def slow_workflow(project, keys=""):
    project.workflow(f"[[tasks]]\nname = 'slow'\nruns_on = 'any'\ncommand = '{SLOW}'\n{keys}")


def start_number(project, number):
    """The worker's pid and the command's."""
    eventually(lambda: len(project.lines("started")) >= number)
    worker, command = project.lines("started")[number - 1].split()
    return int(worker.rpartition(":")[2]), int(command)


def test_commands_callables_and_checks_with_fixes_run_on_workers(steady, project):
    project.write(
        "user.py",
        """
        import os, orxtra

        def count(ctx):
            if ctx.get_checkpoint() is None:
                ctx.checkpoint(os.environ["ORXTRA_WORKER"])
                raise RuntimeError("once more")
            return ctx.get_checkpoint()

        def check(ctx):
            fix = lambda: (ctx.workspace / "by-script").write_text(os.environ["ORXTRA_WORKER"])
            return orxtra.CheckResult(os.path.exists("by-script"), fix=fix)
        """,
    )
    project.workflow("""
        [[tasks]]
        name = "remote"
        runs_on = "gpu"
        callable = "user:count"
        retry = 1
        backoff = 0

        [tasks.postchecks]
        commands = [{ run = "test -e by-command", fix = "printf %s $ORXTRA_WORKER > by-command" }]
        scripts = ["user:check"]

        [[tasks]]
        name = "home"
        command = "echo ${ORXTRA_WORKER-home}"
    """)
    summary = project.run(cluster=steady.address)
    assert summary.state == "completed"
    assert [(task.output, task.worker) for task in summary.tasks] == [(steady.gpu.name,) * 2, ("home", None)]
    assert project.read("by-command") == project.read("by-script") == steady.gpu.name


def test_a_listed_secret_is_masked_although_only_the_worker_knows_its_value(steady, project, monkeypatch):
    monkeypatch.setenv("DSN", "the-owners-own")
    project.workflow("secrets = ['DSN']\n[[tasks]]\nname = 'show'\nruns_on = 'gpu'\ncommand = 'echo $DSN'")
    assert project.run(cluster=steady.address).tasks[0].output == "[secret masked]"


def test_a_timeout_ends_the_remote_process_but_does_not_run_in_the_queue(steady, project):
    project.workflow("""
        [[tasks]]
        name = "hog"
        runs_on = "gpu"
        command = "echo $$ > pid; sleep 300"
        timeout = 3

        [[tasks]]
        name = "queued"
        runs_on = "gpu"
        command = "true"
        timeout = 2.5
    """)
    hog, queued = project.run(cluster=steady.address).tasks
    assert "timed out" in hog.error and not is_alive(project.read("pid"))
    assert queued.state == "completed"


def test_a_killed_local_worker_is_replaced_and_its_task_runs_again(project):
    slow_workflow(project)
    run = project.start("run", "workflow.toml", "--json", "--cluster", "local:1")
    os.kill(start_number(project, 1)[0], signal.SIGKILL)
    replacement, _ = start_number(project, 2)
    project.write("go")

    ended = run.wait()
    assert (ended.code, ended.json["tasks"][0]["state"]) == (0, "completed")
    assert len(project.events("task.interrupted")) == 1
    assert not project.has("overlapped") and not is_alive(replacement)
    assert "Traceback" not in ended.stderr


def test_a_lost_worker_leads_to_a_question_where_the_task_wants_one(empty, project):
    worker = empty.add_worker()
    slow_workflow(project, "on_interrupt = 'ask'")
    run = project.start("run", "workflow.toml", "--json", "--cluster", empty.address)
    _, command = start_number(project, 1)
    worker.kill()

    ended = run.wait()
    assert (ended.code, [item["kind"] for item in ended.json["inbox"]]) == (3, ["interrupted"])
    assert not is_alive(command) and len(project.lines("started")) == 1


@pytest.mark.parametrize("resumed_on_cluster", [True, False])
def test_a_killed_owners_remote_work_ends_before_it_starts_again(steady, project, resumed_on_cluster):
    project.write("slow.sh", f"[ -e go ] || trap '' TERM; {SLOW}")
    project.workflow("[[tasks]]\nname = 'slow'\nruns_on = 'any'\ncommand = ['sh', 'slow.sh']")
    run = project.start("run", "workflow.toml", "--cluster", steady.address)
    _, command = start_number(project, 1)
    os.kill(command, signal.SIGSTOP)  # only KILL ends it now
    run.signal(signal.SIGKILL)
    project.write("go")

    assert project.resume(cluster=steady.address if resumed_on_cluster else None).state == "completed"
    assert len(project.lines("started")) == 2 and not project.has("overlapped")


def test_a_run_that_the_cluster_cannot_serve_stays_resumable(steady, project):
    project.workflow("[[tasks]]\nname = 'train'\nruns_on = 'tpu'\ncommand = 'true'")
    assert 'runs_on = "tpu"' in project.cli("run", "workflow.toml", "--cluster", steady.address, expect=6).stderr
    assert project.resume().state == "completed"
