"""Connects to a scheduler, or starts one, and builds the executor.

`--cluster local:N` starts a scheduler in this process, and N workers of one slot each. They use TLS with keys made for
this run, since whoever can talk to a Dask worker can run code as its user.
"""

import asyncio
import json
import logging
import ssl
import sys
import tempfile
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, Worker

from orxtra.core.concurrency import cancel_and_wait
from orxtra.core.errors import Refused, Unavailable
from orxtra.execution.capture import Transcript
from orxtra.execution.cluster.executor import ClusterExecutor
from orxtra.execution.cluster.link import Greeting
from orxtra.execution.cluster.members import Members
from orxtra.execution.executor import Command, ExecEnvironment, Executor
from orxtra.execution.processes.ending import describe_exit

TIME_TO_CONNECT = 5
TLS_SETTINGS = ", ".join(f"DASK_DISTRIBUTED__COMM__TLS__{name}" for name in ("CA_FILE", "CLIENT__CERT", "CLIENT__KEY"))
LOOPBACK = "127.0.0.1"
SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


async def join(
    cluster: int | str, workspace: Path, journal: Path, resources: Collection[str], secrets: Collection[str]
) -> ClusterExecutor:
    # What goes wrong reaches the user as our errors and events, not as Dask's tracebacks.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    executor = ClusterExecutor(workspace, journal)
    held = executor.connections
    try:
        if isinstance(cluster, int):
            address, security = await held.enter_async_context(own_cluster(cluster, executor, workspace))
        else:
            address, security = cluster, _configured_security(cluster)
        client = await _client(address, security)
        held.push_async_callback(client.close)
        greeting = Greeting(workspace, journal, held.enter_context(_marker(workspace, journal)), frozenset(secrets))
        members = Members(executor.pool, client, greeting, resources)
        held.push_async_callback(members.close)
        await members.start()
    except BaseException:
        await executor.aclose()
        raise
    return executor


def _configured_security(address: str) -> Security:
    security = Security()
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise Refused(f"the TLS files cannot be used ({error}); see {TLS_SETTINGS}") from error
    if address.startswith("tls://") and not context:
        raise Refused(f"--cluster {address} needs TLS certificates: set {TLS_SETTINGS}")
    if address.startswith("tcp://") and security.require_encryption:
        raise Refused(f"--cluster {address}: Dask's settings here require TLS, so use a tls:// address")
    return security


async def _client(address: str, security: Security) -> Client:
    client = Client(address, security=security, timeout=TIME_TO_CONNECT, asynchronous=True, set_as_default=False)
    try:
        async with asyncio.timeout(2 * TIME_TO_CONNECT):
            await client
    except Exception as error:
        await client.close()
        raise Unavailable(f"cannot reach the Dask scheduler at {address}: {_root_cause(error)}") from error
    return client


def _root_cause(error: BaseException) -> str:
    while (cause := error.__cause__ or getattr(error, "real_error", None)) and not isinstance(error, ssl.SSLError):
        error = cause
    return str(error) or "it does not answer"


@contextmanager
def _marker(workspace: Path, journal: Path) -> Iterator[Path | None]:
    """A file by which a worker tells the workspace from a copy of it. There is none if the state is kept elsewhere."""
    if not journal.is_relative_to(workspace):
        yield None
        return
    marker = journal.with_suffix(".cluster")
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    except OSError as error:
        raise Unavailable(f"cannot write {marker}: {error.strerror}") from error
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)


@asynccontextmanager
async def own_cluster(size: int, local: Executor, workspace: Path) -> AsyncIterator[tuple[str, Security]]:
    security = Security.temporary()
    with dask.config.set(SETTINGS):
        scheduler = Scheduler(
            host=LOOPBACK, port=0, protocol="tls", security=security, dashboard=False, dashboard_address=f"{LOOPBACK}:0"
        )
    async with scheduler:
        with tempfile.TemporaryDirectory(prefix="orxtra-workers-", ignore_cleanup_errors=True) as scratch:
            orders = json.dumps([scheduler.address, security.tls_worker_cert, security.tls_worker_key, scratch])
            command = Command(argv=[sys.executable, "-P", "-m", __name__], stdin=orders)
            up = asyncio.Event()
            supervisors = [asyncio.create_task(_keep_running(local, workspace, command, up)) for _ in range(size)]
            try:
                while len(scheduler.workers) < size:
                    for failed in (await asyncio.wait(supervisors, timeout=0.05))[0]:
                        failed.result()
                up.set()
                yield scheduler.address, security
            finally:
                await cancel_and_wait(supervisors)


async def _keep_running(local: Executor, workspace: Path, command: Command, up: asyncio.Event) -> None:
    """A worker that dies is replaced, unless the cluster never came up."""
    while True:
        transcript = Transcript(merged=True)
        code = await local.run(ExecEnvironment(folder=workspace), command, transcript)
        if not up.is_set():
            last_words = transcript.stderr.text().strip().rpartition("\n")[2]
            raise Unavailable(f"a local worker {describe_exit(code)} as it started: {last_words}")
        await asyncio.sleep(0.5)


async def _be_a_worker(address: str, certificate: str, key: str, scratch: str) -> None:
    """Until the scheduler goes, as it does when the owner is killed."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    dask.config.set(SETTINGS)
    worker = Worker(
        address,
        host=LOOPBACK,
        protocol="tls",
        security=Security(tls_ca_file=certificate, tls_worker_cert=certificate, tls_worker_key=key),
        nthreads=1,
        memory_limit=0,
        death_timeout=60,
        local_directory=scratch,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
    )
    async with worker:
        await worker.finished()


if __name__ == "__main__":
    asyncio.run(_be_a_worker(*json.load(sys.stdin)))
