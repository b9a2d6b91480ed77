"""Workers that come, go, or are not fit for the run."""

import shutil
import signal
import socket
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from orxtra import TaskContext
from orxtra.core.errors import Refused, Unavailable, WorkLost
from tests.cluster.dask_cluster import Cluster
from tests.support.project import ROOT, eventually, is_alive

pytest.importorskip("distributed")


@pytest.fixture
def impatient(monkeypatch):
    for name in (
        "members.TIME_FOR_FIRST_WORKER",
        "members.TIME_FOR_A_RESOURCE",
        "executor.TIME_FOR_A_WORKER_TO_RETURN",
    ):
        monkeypatch.setattr(f"orxtra.execution.cluster.{name}", 0)


def test_a_worker_that_leaves_loses_its_work_and_one_that_joins_takes_the_queue(empty, join, project):
    first = empty.add_worker()
    driver = join(empty)
    doomed = driver.start(driver.running("sleep 300 & echo $$ $! >> pids; wait"))
    pids = driver.words_in("pids")
    queued = driver.start(driver.running("printf %s $ORXTRA_WORKER"))

    first.send_signal(signal.SIGTERM)
    with pytest.raises(WorkLost, match=first.name):
        driver.finish(doomed)
    assert not any(map(is_alive, pids))

    second = empty.add_worker()
    assert driver.finish(queued).stdout == second.name
    assert len(project.lines("pids")) == 1  # Dask did not run it again


def test_a_killed_workers_processes_end_without_the_owners_help(empty, join, impatient):
    worker = empty.add_worker()
    driver = join(empty)
    task = driver.start(driver.running("sleep 300 & echo $$ $! > pids; wait"))
    pids = driver.words_in("pids")
    worker.kill()
    eventually(lambda: not any(map(is_alive, pids)))  # the owner's event loop stands still meanwhile
    with pytest.raises(WorkLost):
        driver.finish(task)
    with pytest.raises(Unavailable, match='no worker could take runs_on = "any"'):
        driver.run("true")


def test_a_worker_may_see_the_workspace_at_another_path_but_not_a_copy(empty, join, project, tmp_path):
    mount = tmp_path / "mount"
    empty.add_worker(ORXTRA_WORKER_WORKSPACE=str(mount))
    with pytest.raises(Unavailable, match=f"does not see the workspace at {mount}"):
        join(empty)
    mount.mkdir()
    with pytest.raises(Unavailable, match="another folder than this run's workspace"):
        join(empty)
    mount.rmdir()
    mount.symlink_to(project.folder)
    project.write("user.py", "def where(ctx): return str(ctx.workspace)")
    context = TaskContext(run_id="r", task_name="t", attempt=1, workspace=project.folder)
    assert join(empty).call("user:where", context) == str(mount)


def test_a_worker_with_another_version_is_named(steady, join, monkeypatch):
    monkeypatch.setattr("orxtra.__version__", "99.0")
    with pytest.raises(Unavailable, match=r"worker at tcp://127.0.0.1:\d+ .*different version.*this is orxtra 99.0"):
        join(steady)


def test_a_worker_with_other_code_under_the_same_version_is_named(empty, join, tmp_path):
    shutil.copytree(ROOT / "orxtra", tmp_path / "other/orxtra")
    with (tmp_path / "other/orxtra/execution/executor.py").open("a") as source:
        source.write("# a later commit\n")
    empty.add_worker(PYTHONPATH=str(tmp_path / "other"))
    with pytest.raises(Unavailable, match="different version"):
        join(empty)


def test_a_scheduler_that_dies_is_not_waited_for(join, tmp_path, monkeypatch):
    monkeypatch.setattr("orxtra.execution.cluster.joining.TIME_TO_CONNECT", 2)
    with closing(Cluster(tmp_path)) as cluster:
        cluster.add_worker()
        driver = join(cluster)
    with pytest.raises(Unavailable, match="the Dask scheduler has gone"):
        for _ in range(2):
            with suppress(WorkLost):
                driver.run("true")


def test_a_resource_that_no_worker_has_is_named(steady, join, impatient):
    with pytest.raises(Unavailable, match=r'runs_on = "tpu".*they have gpu'):
        join(steady, ["any", "tpu"])


def test_a_cluster_without_workers_says_so(empty, join, impatient):
    with pytest.raises(Unavailable, match="has no workers"):
        join(empty)


def test_a_scheduler_that_is_not_there_is_named(steady, join, monkeypatch):
    monkeypatch.setattr("orxtra.execution.cluster.joining.TIME_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"cannot reach the Dask scheduler at tcp://{address}"):
            join(SimpleNamespace(address=f"tcp://{address}"))
        with pytest.raises(Refused, match="needs TLS certificates"):
            join(SimpleNamespace(address=f"tls://{address}"))
