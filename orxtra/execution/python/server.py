"""The fork server's own process. It has one thread, no user's code and no secret, so each fork of it starts clean.

Each request is four descriptors: a channel, a status pipe, standard output and standard error. The server forks a child
for the channel, and writes the child's exit code to the status pipe.
"""

import gc
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from orxtra.execution.processes import starting
from orxtra.execution.python import child


def main() -> None:
    starting.raise_limit()
    with socket.socket(fileno=int(sys.argv.pop())) as inherited:
        owner = inherited.dup()  # for a low number: `select` takes none above 1023
    if channel := _serve(owner):
        starting.restore_limit()
        child.main(channel)


def _serve(owner: socket.socket) -> socket.socket | None:
    """Returns its channel in each child, and None in the server once the owner has gone."""
    statuses: dict[int, int] = {}
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    while True:
        if woken in select.select([woken, owner.fileno()], [], [])[0]:
            os.read(woken, 4096)
            _report_exits(statuses)
            continue
        _, descriptors, _, _ = socket.recv_fds(owner, 1, 4)
        if not descriptors:
            _end_children(statuses)
            return None
        channel, status, stdout, stderr = descriptors
        if pid := os.fork():
            statuses[pid] = status
            _close(channel, stdout, stderr)
            continue
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.set_inheritable(channel, False)
        _close(owner.detach(), woken, wake, status, stdout, stderr, *statuses.values())
        return socket.socket(fileno=channel)


def _report_exits(statuses: dict[int, int]) -> None:
    while statuses:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        pipe = statuses.pop(pid)
        with suppress(BrokenPipeError):
            os.write(pipe, b"%d" % os.waitstatus_to_exitcode(status))
        os.close(pipe)


def _end_children(statuses: dict[int, int]) -> None:
    for pid in statuses:
        with suppress(OSError):
            os.killpg(pid, signal.SIGTERM)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
