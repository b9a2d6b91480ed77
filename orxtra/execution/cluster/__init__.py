"""Sends work to Dask workers. Dask is imported only when a run asks for a cluster.

Dask tells us which workers there are and what they offer, and carries the messages. Its task graph is not used: it
runs a task again when a worker dies, and cannot stop one that has begun.
"""

import asyncio
import ipaddress
import re
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from orxtra.core.errors import Refused
from orxtra.execution.executor import Executor

MOST_LOCAL_WORKERS = 256


def check_address(address: str) -> None:
    """Raise `Refused` for a `--cluster` that could never work. It contacts nothing."""
    parse_address(address)
    if not find_spec("distributed"):
        raise Refused("--cluster needs the `cluster` extra: in orxtra's clone, run pipx install --force '.[cluster]'")


async def connect(
    address: str, workspace: Path, journal: Path, resources: Collection[str], secrets: Collection[str] = ()
) -> Executor:
    """An executor that sends work with a `runs_on` to the cluster.

    `resources` and `secrets` are the names that the plan gives. No secret's value is sent.
    """
    check_address(address)
    await asyncio.to_thread(_import_dask)  # slow, and a service has other runs to look after
    from orxtra.execution.cluster.joining import join

    return await join(parse_address(address), workspace, journal, resources, secrets)


def _import_dask() -> None:
    import distributed  # noqa: F401


def parse_address(text: str) -> int | str:
    """The number of workers to start, or a scheduler's address."""
    text = text.strip()
    if local := re.fullmatch(r"local:([0-9]{1,9})", text):
        if not 1 <= int(local[1]) <= MOST_LOCAL_WORKERS:
            raise Refused(f"--cluster {text}: the number of local workers must be from 1 to {MOST_LOCAL_WORKERS}")
        return int(local[1])
    remote = re.fullmatch(r"((?:tcp|tls)://(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5}))/?", text)
    if not remote or not 0 < int(remote[2]) < 65536:
        raise Refused(f"--cluster takes local:N, tcp://HOST:PORT or tls://HOST:PORT, not {text!r}")
    if not is_private(remote[1]):
        raise Refused(f"--cluster {text}: TLS is required off the loopback; start the cluster with it and use tls://")
    return remote[1]


def is_private(address: str) -> bool:
    """Whether what is sent there is encrypted, or never leaves this machine."""
    if address.startswith("tls://"):
        return True
    try:
        host = urlsplit(address).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
