"""Starts a program in a session of its own, with the user's own limit on open files and no descriptor but those given.

orxtra raises its own limit, since each task in flight holds several files, and macOS allows only 256 by default.
"""

import os
import resource
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

WANTED = 10_240  # the most that every version of macOS grants
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

_original: int | None = None  # the soft limit before it was raised
_is_sealed = False  # a program that is started inherits no descriptor


def drop_inheritance() -> None:
    """For a process that is orxtra's alone: keep what its parent has left it from the programs that it starts."""
    global _is_sealed
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, exit codes are lost
    with suppress(OSError):  # only Linux lists them
        for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2}:
            with suppress(OSError):  # that of the listing
                os.set_inheritable(descriptor, False)
        _is_sealed = True


def raise_limit() -> None:
    global _original
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        _original = _original or soft
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def restore_limit() -> None:
    if _original:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_original, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def start(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], streams: tuple[int, int, int], pass_fds: Sequence[int]
) -> int:
    """Returns its id, and the caller must reap it. `streams` become its standard input, output and error."""
    # Setting the limit in the child would need `preexec_fn`, which makes a start many times slower.
    lowers = _original is not None and max(streams) <= _original // 2
    # As make does. It saves a search of the PATH, which a task may also have replaced.
    program = "/bin/sh" if argv[0] == "sh" else argv[0]
    try:
        if lowers:
            restore_limit()
        # This takes half the time of `Popen`, but it can neither change the folder nor close descriptors.
        with suppress(OSError, ValueError):  # then `Popen` searches on, or says what is wrong
            if _is_sealed and cwd == os.getcwd() and not pass_fds and min(streams) > 2:
                return _spawn(_located(program, env), argv, env, streams)
        stdin, stdout, stderr = streams
        child = subprocess.Popen(
            argv,
            executable=program,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        child.returncode = 0  # or `subprocess` would reap it, once this object has gone
        return child.pid
    finally:
        if lowers:
            raise_limit()


def _spawn(path: str, argv: Sequence[str], env: Mapping[str, str], streams: Sequence[int]) -> int:
    actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
    return os.posix_spawn(path, [*argv], env, file_actions=actions, setsid=True, setsigdef=IGNORED_BY_PYTHON)


def _located(program: str, env: Mapping[str, str]) -> str:
    """`posix_spawnp` would search orxtra's own PATH, and not the task's."""
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        if os.access(path := f"{folder or '.'}/{program}", os.X_OK):
            return path
    raise FileNotFoundError(program)
