"""Ends all that a process started, with TERM and then KILL, even after orxtra itself was killed.

Each process that we start leads a session as well as a group. Programs such as `timeout` move to a group of their own,
but stay in the session.

Each executor lists its processes in a file, the journal. When orxtra is killed, a watchdog ends them at once. If that
was killed too, the run's next owner does. A process id alone proves nothing, since ids are reused. So each entry has a
mark, which the process carries in its environment, and the time during which the id was known to be ours. Entries are
lines of one width whose slots are reused, so the file stays as small as the work in flight.
"""

import asyncio
import glob
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.core.errors import Unavailable
from orxtra.execution.processes.environment import python_argv, startup_settings
from orxtra.store.ownership import helper_locks

GRACE = 2.0  # seconds between TERM and KILL

MARK_VARIABLE = "ORXTRA_PROCESS"
LINE = 80
# Linux gives the time of boot, from which a process's start is counted, rounded down to a second.
EARLY_BY = 1.1
LATE_BY = 0.05
LONGEST_START = 60
WATCHDOG_GRACE = 0.5  # seconds between TERM and KILL: nothing that a command still does can be recorded


def has_members(group: int) -> bool:
    """A quick test, which also counts members that are dead but not yet reaped."""
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def living(sessions: Collection[int] | None = None) -> Iterator[tuple[int, int]]:
    """Each process, with its session. Zombies are left out, since in a container nobody may ever reap them."""
    import psutil  # slow to import, and most runs have no process to end

    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            session = os.getsid(pid)
            if (sessions is None or session in sessions) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                yield pid, session


def ending(sessions: Collection[int], grace: float) -> Generator[float, None, None]:
    """End these sessions. Yields each pause for the caller to sleep; if closed early, it kills what is left."""
    try:
        for number in (signal.SIGTERM, signal.SIGKILL):
            give_up, pause = time.monotonic() + grace, 0.002
            groups = _groups(sessions)
            _signal(groups, number)
            while groups and time.monotonic() < give_up:
                yield pause
                pause = min(pause * 2, 0.1)
                groups = _groups(sessions)
                if number == signal.SIGKILL:  # a group may have been made just before the signal
                    _signal(groups, number)
            if not groups:
                return
    except GeneratorExit:
        _signal(_groups(sessions), signal.SIGKILL)


async def end_session(leader: int) -> None:
    pauses = ending({leader}, GRACE)
    try:
        for pause in pauses:
            await asyncio.sleep(pause)
    finally:
        pauses.close()


def _groups(sessions: Collection[int]) -> set[int]:
    groups = set()
    for pid, _ in living(sessions):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    return groups


def _signal(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


@dataclass(slots=True)
class Entry:
    slot: int
    mark: str
    since: float
    until: float
    session: int = 0  # not started yet
    pipe: int = 0  # the inode of its standard error


class PidJournal:
    """With no path, the file is a temporary one that only the watchdog reads."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._resources = ExitStack()
        self._slots = 0
        self._free: list[int] = []

    def begin(self, pipe: int = 0) -> Entry:
        """Record a process before it starts, so that there is no instant at which a crash would lose it."""
        now = time.time()
        entry = Entry(self._free[-1] if self._free else self._slots, os.urandom(8).hex(), now, now, pipe=pipe)
        try:
            if self._descriptor is None:
                self._descriptor = self._open()
            self._write(entry)
        except OSError as error:
            raise Unavailable(f"cannot write {self._path or 'a temporary file'}: {error.strerror}") from error
        if self._free:
            self._free.pop()
        else:
            self._slots += 1
        return entry

    def confirm(self, entry: Entry, session: int) -> None:
        """Record that this session is the entry's, as of now."""
        entry.session, entry.until = session, time.time()
        with suppress(OSError):  # the mark is on file already
            self._write(entry)

    def end(self, entry: Entry) -> None:
        self._free.append(entry.slot)
        with suppress(OSError):  # an entry that stays matches no process
            self._write_line(entry.slot, "")

    def close(self) -> None:
        if self._path and self._descriptor is not None and len(self._free) == self._slots:
            self._path.unlink(missing_ok=True)
        self._descriptor = None
        self._resources.close()

    def _open(self) -> int:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        create = self._path.open if self._path else tempfile.TemporaryFile
        file = self._resources.enter_context(create("w+b"))
        self._resources.callback(_start_watchdog(file.fileno()).communicate, b"\n")
        return file.fileno()

    def _write(self, entry: Entry) -> None:
        self._write_line(entry.slot, f"{entry.mark} {entry.since:.2f} {entry.until:.2f} {entry.session} {entry.pipe}")

    def _write_line(self, slot: int, text: str) -> None:
        if self._descriptor is not None:
            os.pwrite(self._descriptor, f"{text:{LINE - 1}}\n".encode(), slot * LINE)


def _start_watchdog(journal: int) -> "subprocess.Popen[bytes]":
    """Start a shell that exits when it is sent a line. If its pipe closes first, it ends the journal's processes.

    It is given the open file, since by then the path may be deleted, or be the journal of the run's next owner.
    """
    end_processes = python_argv(__name__, journal)
    with helper_locks() as locks:
        return subprocess.Popen(
            ["/bin/sh", "-c", 'trap "" TERM; read -r _ || exec "$@"', "watchdog", *end_processes],
            cwd="/",
            env=startup_settings(os.environ) | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[journal, *locks],
            start_new_session=True,
        )


def worker_journal(journal: Path, name: str) -> Path:
    """The journal of a cluster worker on this machine that works for the owner of `journal`."""
    return journal.with_name(f"{journal.name}@{socket.gethostname()}@{name}")


def _parse(content: bytes) -> list[Entry]:
    entries = []
    for slot, line in enumerate(content.decode(errors="replace").splitlines()):
        with suppress(ValueError):  # a free slot
            mark, since, until, *ids = line.split()
            entries.append(Entry(slot, mark, float(since), float(until), *map(int, ids[:2])))
    return entries


def end_leftovers(journal: Path) -> None:
    """End what a dead owner and its workers left running on this machine. The next owner calls it before any work."""
    end_journaled(journal)
    for each in journal.parent.glob(glob.escape(worker_journal(journal, "").name) + "*"):
        end_journaled(each)


def end_journaled(journal: Path) -> None:
    """End the processes that one journal lists, and remove it."""
    with suppress(FileNotFoundError):
        _end(journal.read_bytes(), GRACE)
        journal.unlink()


def main() -> None:
    """What the watchdog runs when orxtra has died. Its argument is the journal's file descriptor."""
    descriptor = int(sys.argv[1])
    _end(os.pread(descriptor, os.fstat(descriptor).st_size, 0), WATCHDOG_GRACE)


def _end(journal: bytes, grace: float) -> None:
    if entries := _parse(journal):
        for pause in ending(_sessions_of(entries) - {os.getsid(0)}, grace):
            time.sleep(pause)


def _sessions_of(entries: list[Entry]) -> set[int]:
    """The sessions with a member that is provably ours: by its mark or, if it has dropped that, by when it started.

    If its id was not noted in time, its standard error tells, on Linux. Inodes are counted anew after a boot.
    """
    import psutil  # slow to import, and most runs have no process to end

    marks = {entry.mark for entry in entries}
    by_session = {entry.session: entry for entry in entries if entry.session}
    by_pipe = {f"pipe:[{entry.pipe}]": entry for entry in entries if not entry.session}

    def is_ours(process: psutil.Process, session: int) -> bool:
        entry = by_session.get(session)
        if entry and entry.since - EARLY_BY <= process.create_time() <= entry.until + LATE_BY:
            return True
        if process.environ().get(MARK_VARIABLE) in marks:
            return True
        entry = by_pipe.get(os.readlink(f"/proc/{process.pid}/fd/2"))
        return entry is not None and abs(process.create_time() - entry.since) < LONGEST_START

    ours = set()
    for pid, session in living():
        with suppress(psutil.Error, OSError):
            if is_ours(psutil.Process(pid), session):
                ours.add(session)
    return ours
