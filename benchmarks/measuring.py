"""Times whole processes, each in a new folder."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

MB = 1_000_000
RSS_UNIT = 1 if sys.platform == "darwin" else 1024

# Nothing else is inherited: no real key, no proxy, and no setting that would send traces anywhere.
ENVIRONMENT = {
    "PATH": os.defpath,
    "LANG": "C.UTF-8",
    "OPENAI_API_KEY": "stand-in-key",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
}


class NotDone(Exception):
    """A program did not do the work, so its time means nothing."""


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float  # its children's too
    memory_mb: float
    state_mb: float
    landing_seconds: float = 0  # from the first isolated item's landing to the last


Contender = Callable[[Path], Figures]  # does the work once in this empty folder, and verifies it


def timed(folder: Path, *argv: object, exit_code: int = 0) -> tuple[Figures, str]:
    """The figures of one process, and its standard output."""
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        # orxtra's copies are still being deleted as it exits, which must not slow the next program down.
        tempfile.TemporaryDirectory() as copies,
    ):
        began, env = time.perf_counter(), ENVIRONMENT | {"XDG_STATE_HOME": copies}
        process = subprocess.Popen(
            list(map(str, argv)), cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != exit_code:
            raise NotDone(f"{process.args} exited with {process.returncode}:\n{errors.read()[-2000:]}")
        state = sum(file.stat().st_size for file in folder.rglob("state.db*"))
        figures = Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * RSS_UNIT / MB, state / MB)
        return figures, output.read()


def verify(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise NotDone(f"{what}: expected {expected}, found {found}")


def side_by_side(contenders: Mapping[str, Contender], rounds: int) -> dict[str, Figures]:
    """The median times and the largest sizes. Contenders take turns, so that a slow minute is slow for all."""
    samples: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            with tempfile.TemporaryDirectory() as folder:
                samples[name].append(last := contender(Path(folder)))
            print(f"  {name}: {last.seconds:.2f} s, {last.cpu_seconds:.2f} s of CPU", file=sys.stderr)
    return {
        name: Figures(
            seconds=median(each.seconds for each in taken),
            cpu_seconds=median(each.cpu_seconds for each in taken),
            memory_mb=max(each.memory_mb for each in taken),
            state_mb=max(each.state_mb for each in taken),
            landing_seconds=median(each.landing_seconds for each in taken),
        )
        for name, taken in samples.items()
    }
