"""One process owns a run. The proof is an OS file lock, which ends the moment its holder dies.

A lock keeps nobody out once its file is deleted, as `git clean` or a person may do. So the owner holds two: one beside
the state file, which every user and machine sees, and one in the folder for temporary files.

The owner's helpers, such as git, outlive a `kill -9`, and may still write into a copy or move a ref. They inherit a
second pair of locks, so the next owner does not begin before the last of them has gone.
"""

import fcntl
import hashlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orxtra.core.errors import Owned, Unavailable

# Asking whether a run is owned holds its lock for an instant, which must not turn a real owner away.
PROBE_TIMEOUT = 0.2
# A dead owner's helpers are first given time to finish. Each step is a signal, and the seconds to wait after it.
ENDING_HELPERS = ((None, 3), (signal.SIGTERM, 20), (signal.SIGKILL, 10))

_helper_locks: set[int] = set()  # of every run that this process owns
_helper_locks_guard = threading.Lock()


class Owners:
    def __init__(self, state_file: Path) -> None:
        real = state_file.resolve()
        self._folder = real.with_name(f".{real.name}.owners")

    def journal(self, run_id: str) -> Path:
        """Where the owner lists its processes, so that the next owner can end them."""
        return self._folder / f"{run_id}.processes"

    def is_owned(self, run_id: str) -> bool:
        return any(map(_is_locked, self._lock_files(run_id)))

    @contextmanager
    def own(self, run_id: str) -> Iterator[None]:
        """Be the run's owner for the block, or raise `Owned`."""
        with ExitStack() as held:
            try:
                self._folder.mkdir(exist_ok=True)
                if not (self._folder / ".gitignore").exists():
                    (self._folder / ".gitignore").write_text("*\n")
                for path in self._lock_files(run_id):
                    _hold(path, run_id, held)
                for path in self._lock_files(f"{run_id}.helpers"):
                    _end_holders(path)
                    _helper_locks.add(descriptor := _hold(path, run_id, held))
                    held.callback(_forget_helper_lock, descriptor)
            except OSError as error:
                raise Unavailable(f"run {run_id} cannot be locked: {error}") from error
            yield

    def _lock_files(self, run_id: str) -> tuple[Path, Path]:
        beside = self._folder / f"{run_id}.lock"
        digest = hashlib.sha256(bytes(beside)).hexdigest()[:24]
        return beside, Path(tempfile.gettempdir(), f"orxtra-{os.getuid()}-{digest}.lock")


@contextmanager
def helper_locks() -> Iterator[list[int]]:
    """The `pass_fds` of a helper that starts in the block, in any thread. A task's processes have the journal."""
    with _helper_locks_guard:
        descriptors = list(map(os.dup, list(_helper_locks)))
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _forget_helper_lock(descriptor: int) -> None:
    with _helper_locks_guard:
        _helper_locks.remove(descriptor)


def _end_holders(lock: Path) -> None:
    for number, seconds in ENDING_HELPERS:
        if number and _is_locked(lock):
            _signal_holders(lock, number)
        give_up = time.monotonic() + seconds
        while _is_locked(lock) and time.monotonic() < give_up:
            time.sleep(0.02)


def _signal_holders(lock: Path, number: int) -> None:
    """Git leads a group, with its hooks and filters. Any other group may have the user's own processes in it."""
    import psutil  # slow to import, and most helpers end by themselves

    name = os.path.realpath(lock)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and any(file.path == name for file in process.open_files()):
                send = os.killpg if os.getpgid(process.pid) == process.pid else os.kill
                send(process.pid, number)


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _hold(path: Path, run_id: str, held: ExitStack) -> int:
    give_up = time.monotonic() + PROBE_TIMEOUT
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        # The last owner removes the file as it leaves, and a lock on a removed file keeps nobody out.
        if _try_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
            held.callback(os.close, descriptor)
            held.callback(path.unlink, missing_ok=True)
            return descriptor
        os.close(descriptor)
        if time.monotonic() > give_up:
            raise Owned(f"another process is running {run_id}; `orxtra cancel {run_id}` stops it")
        time.sleep(0.005)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
