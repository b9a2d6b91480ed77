"""Drive a run in the foreground: show its progress, and then its results, its ending and its reports."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import typer

from orxtra.core.errors import Refused, Unavailable
from orxtra.core.events import Event
from orxtra.core.summary import RunSummary
from orxtra.service.operations import execution, summaries
from orxtra.service.operations.options import RunOptions
from orxtra.service.operations.outputs import outputs_of, result_paths
from orxtra.ui.cli.common import Call, err, print_json, print_outputs, warn, write_file
from orxtra.ui.views import ending, tree
from orxtra.ui.views.failures import failures
from orxtra.ui.views.progress import LiveTree, Progress
from orxtra.ui.views.screen import under_github_actions

T = TypeVar("T")
Work: TypeAlias = Callable[[RunOptions], Coroutine[Any, Any, RunSummary]]

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
ECHO = 1.0  # `timeout` and `uv run` can deliver one signal twice, within this many seconds


class Interrupted(typer.Exit):
    """A signal has stopped the work. Unless it is caught, the process leaves with that signal's exit code."""


def until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Run the coroutine. Ctrl-C, SIGTERM or SIGHUP cancels it, so that it cleans up and leaves its runs resumable."""
    received: list[tuple[int, float]] = []  # each signal, and when it came

    async def guarded() -> T:
        task = asyncio.ensure_future(work)

        def stop(number: int) -> None:
            if not received or time.monotonic() - received[0][1] >= ECHO:
                received.append((number, time.monotonic()))
                task.cancel()  # a second signal also cuts a `teardown` short

        for number in STOPPING:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as `nohup` leaves it
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        try:
            return await task
        except asyncio.CancelledError:
            if not received:
                raise
            raise Interrupted(128 + received[0][0]) from None

    return asyncio.run(guarded())


@dataclass(kw_only=True)
class WatchingCall(Call):
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print every event, agents' steps too.")] = False

    @property
    def live(self) -> bool:
        return err.is_terminal and not (self.verbose or err.console.is_dumb_terminal or under_github_actions())

    def watch(self, work: Work, options: RunOptions, junit: Path | None = None) -> int:
        """Returns the exit code."""
        if junit:
            _require_writable(junit)
        run, code = self._follow(work, options)
        outputs = outputs_of(self.session, run.run_id)
        failed = failures(run, outputs.tails)
        if not self.session.state_file.exists():
            warn(f"{self.session.state_file} was deleted during the run; --db can keep it elsewhere")
        if junit:
            from orxtra.ui.views import formats

            _write(junit, "w", formats.junit(run, failed, outputs.stored))
        if summary_file := os.environ.get("GITHUB_STEP_SUMMARY"):
            from orxtra.ui.views import formats

            _write(Path(summary_file), "a", [formats.step_summary(run, failed, self.program, options.cluster)])
        if self.live:
            detail = tree.Detail(tasks=50, items=8, width=err.width)
            err.show(tree.draw(tree.Tree(run), detail, limit=100), cropped=True)
        if self.as_json:
            print_json(outputs.summary_json(run))
        elif run.state.ended and not print_outputs(outputs, result_paths(run)):
            code = code or 1
        err.show(ending.ending(self.session, run, failed, self.program, options.cluster))
        return code

    def resume(self, run: str, options: RunOptions, junit: Path | None = None) -> int:
        return self.watch(partial(execution.resume, self.session, run), options, junit)

    def _follow(self, work: Work, options: RunOptions) -> tuple[RunSummary, int]:
        """Do the work while showing its progress. Return the run's summary and the exit code."""
        status = partial(summaries.status, self.session, brief=True)
        display = LiveTree(err, status) if self.live else Progress(err, verbose=self.verbose)
        run_id = None

        def on_event(event: Event) -> None:
            nonlocal run_id
            run_id = event.run_id
            display(event)

        try:
            run = until_signal(work(replace(options, on_event=on_event, brief=True)))
            return run, run.exit_code or 0
        except Interrupted as interruption:
            if run_id is None:
                raise
            return status(run_id), interruption.exit_code
        except Unavailable as error:
            resume = run_id and f"the run is resumable: {self.program} {ending.resume_command(run_id, options.cluster)}"
            raise Unavailable(*error.problems, *filter(None, [resume])) from error
        finally:
            display.close()


def _require_writable(path: Path) -> None:
    """Refuse a path that cannot be written, before the run starts."""
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if os.path.exists(each))
    if nearest.is_dir() == (nearest == path.absolute()) or not os.access(nearest, os.W_OK):
        raise Refused(f"--junit: {path} is not a file that can be written")


def _write(path: Path, mode: str, pieces: Iterable[str]) -> None:
    try:
        write_file(path, pieces, mode)
    except Refused as refusal:  # the run's own result matters more
        warn(f"a report was not written: {refusal}")
