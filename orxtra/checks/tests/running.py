"""One run of a test command, in any folder."""

import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from orxtra.checks.tests import report_files
from orxtra.checks.tests.report import Case, Report, ReportError
from orxtra.checks.tests.runners.runner import COLOUR
from orxtra.core.concurrency import run_shielded
from orxtra.core.errors import TaskError
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, ExecEnvironment, Executor
from orxtra.execution.processes.ending import describe_exit
from orxtra.spec.shell import Unquotable, fill_slots

# A program that is named by its path does not count: it may be a file that the task is to write.
_NOT_INSTALLED = re.compile(
    r"(?:^|(?<=: ))[\w.-]+: (?:command )?not found$"  # a shell
    r"|'[\w.-]+': command not found$|No module named '?pytest'?$|(?:Failed to spawn|Command not found): .*",
    re.MULTILINE,
)

REPORT_VARIABLE = "ORXTRA_VALUE_REPORT"


@dataclass(frozen=True)
class TestRun:
    report: Report
    printed: str = ""
    error: str | None = None  # why the report is absent or cut short
    is_hopeless: bool = False  # no change to the project's code could mend that
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TestCommand:
    with_report: Callable[[str], Command]  # given the path that `{report}` stands for
    executor: Executor
    scratch: Path
    mask: Callable[[str], str]
    time_limit: Callable[[float | None], AbstractAsyncContextManager[None]]  # which raises `TaskError`
    watch: Callable[[Transcript], object] = lambda transcript: None

    async def run(self, environment: ExecEnvironment, only: Sequence[Case], timeout: float | None) -> TestRun:
        executor, transcript, name = self.executor, Transcript(merged=True), f"tests-{secrets.token_hex(8)}"
        self.watch(transcript)
        # A sandbox can write only inside the task's folder.
        scratch = f".orxtra-{name}" if environment.sandbox else os.path.relpath(self.scratch / name, environment.folder)
        report, error, ending, code, began = Report(), None, "", 0, time.monotonic()
        try:
            command = self.with_report(str(await executor.apply(environment, report_files.set_up, scratch)))
            asking = await executor.apply(environment, report_files.asking_for_report, scratch, command, only)
            try:
                async with self.time_limit(timeout):
                    code = await executor.run(environment, asking, transcript)
                ending = f" ({describe_exit(code)})"
            except TaskError as failure:
                if failure.final:
                    raise
                error = str(failure)
            try:
                report = await executor.apply(environment, report_files.collect, scratch, command)
            except ReportError as failure:
                error = error or f"{failure}{ending}"
        finally:
            await run_shielded(executor.apply(environment, report_files.clean_up, scratch))
        report, printed = (
            self._masked(replace(report, exit_code=code)),
            self.mask(COLOUR.sub("", transcript.stdout.text())),
        )
        hopeless = _why_hopeless(report, printed, error)
        return TestRun(report, printed, hopeless or error, bool(hopeless), time.monotonic() - began)

    def _masked(self, report: Report) -> Report:
        mask = self.mask
        cases = (replace(it, name=mask(it.name), group=mask(it.group), message=mask(it.message)) for it in report.cases)
        return replace(
            report, cases=tuple(cases), errors={mask(name): mask(text) for name, text in report.errors.items()}
        )


def with_report_variable(script: str) -> str:
    """Put `REPORT_VARIABLE` for each `{report}`, so that no path becomes shell code, whatever quotes it stands in."""
    pieces = [None if piece == "{report}" else piece for piece in re.split(r"(\{report\})", script)]
    try:
        return fill_slots(pieces, [REPORT_VARIABLE] * pieces.count(None))[0]
    except Unquotable as error:
        raise TaskError(f"{{report}} stands in {error.slots[0][1]}, where it would be shell code", final=True) from None


def _why_hopeless(report: Report, printed: str, error: str | None) -> str | None:
    if report.plugin_fault:
        return f"orxtra's own plugin failed, which is no fault of the project's. {report.plugin_fault.strip()}"
    if report.cases:
        return None
    if report.other_runner:
        return f"orxtra cannot ask {report.other_runner} for a report. Have it write JUnit XML to {{report}}"
    if missing := _NOT_INSTALLED.search(f"{printed[-1000:]}\n{error}"):
        return f"it cannot run ({missing[0]}). Install it, or have `setup` or an earlier task do so"
    if error and error.endswith(f"no report ({describe_exit(0)})"):
        return f"{error}. It must start a runner that orxtra knows, or write JUnit XML to {{report}}"
    return None
