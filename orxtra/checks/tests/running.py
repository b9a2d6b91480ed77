"""One run of a test command, in any folder: it is asked for its report, and that is read."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orxtra.checks.tests.junit import read_junit
from orxtra.checks.tests.report import MAX_CASES, Case, Report, ReportError
from orxtra.checks.tests.runners import RUNNERS
from orxtra.checks.tests.runners.runner import COLOUR, REPORT_VARIABLE, Launch, from_folder
from orxtra.core.concurrency import run_shielded
from orxtra.core.data import shorten
from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, ExecEnvironment, Executor
from orxtra.execution.processes.ending import describe_exit
from orxtra.spec.shell import Unquotable, fill_slots

MAX_JSON_BYTES = 256 * MIB
MAX_NAME_CHARACTERS = 500
MAX_MESSAGE_CHARACTERS = 1000
MAX_MESSAGE_LINES = 12

_STACK_FRAME = re.compile(r"\s+(?:at \S|\d+: \S)|stack backtrace:|=== (?:RUN|PAUSE|CONT|NAME) |note: run with `RUST_")
# A program that is named by its path does not count: it may be a file that the task is to write.
_NOT_INSTALLED = re.compile(
    r"(?:^|(?<=: ))[\w.-]+: (?:command )?not found$"  # a shell
    r"|'[\w.-]+': command not found$|No module named '?pytest'?$|(?:Failed to spawn|Command not found): .*",
    re.MULTILINE,
)
_PLUGIN_UNREADABLE = re.compile(r"SyntaxError: .*(?:future feature annotations|\((?:orxtra_\w+|sitecustomize)\.py)")


@dataclass(frozen=True)
class TestRun:
    report: Report
    printed: str = ""
    error: str | None = None  # why the report is absent or cut short
    is_hopeless: bool = False  # no change to the project's code could mend that
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class TestCommand:
    command: Command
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
            asking = await executor.apply(environment, ask_for_report, scratch, self.command, only)
            try:
                async with self.time_limit(timeout):
                    code = await executor.run(environment, asking, transcript)
                ending = f" ({describe_exit(code)})"
            except TaskError as failure:
                if failure.final:
                    raise
                error = str(failure)
            try:
                report = await executor.apply(environment, read_report, scratch, self.command)
            except ReportError as failure:
                error = error or f"{failure}{ending}"
        finally:
            await run_shielded(executor.apply(environment, clean_up, scratch))
        report = replace(report, exit_code=code).reworded(self.mask, self.mask)
        printed = self.mask(COLOUR.sub("", transcript.stdout.text()))
        hopeless = _why_hopeless(report, printed, error)
        return TestRun(report, printed, hopeless or error, bool(hopeless), time.monotonic() - began)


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
    if _PLUGIN_UNREADABLE.search(printed):
        return "orxtra's plugin needs Python 3.7 or later. Under pytest, `-p no:orxtra` has the tests run without it"
    if missing := _NOT_INSTALLED.search(f"{printed[-1000:]}\n{error}"):
        return f"it cannot run ({missing[0]}). Install it, or have `setup` or an earlier task do so"
    if error and error.endswith(f"no report ({describe_exit(0)})"):
        return f"{error}. It must start a runner that orxtra knows, or write JUnit XML to {{report}}"
    return None


# The next three run where the files are, through `Executor.apply`. `scratch` is a new folder, given from `folder`.


def ask_for_report(folder: Path, scratch: str, command: Command, only: Sequence[Case]) -> Command:
    """The same command, with each runner that it names told to report, and to run `only` those tests if it can."""
    launch = Launch(folder, scratch, command, only)
    launch.report.parent.mkdir(parents=True)
    (launch.scratch / ".gitignore").write_text("*\n")
    for runner in RUNNERS:
        if runner.is_asked_by(launch):
            runner.ask(launch)
    return launch.finished()


def read_report(folder: Path, scratch: str, command: Command) -> Report:
    """Read every report that the command wrote. It may have made `{report}` a folder of them."""
    launch = Launch(folder, scratch, command)
    reports = [*map(_read_json, launch.written("orxtra-*.json"))]
    reports += (report for runner in RUNNERS if runner.is_asked_by(launch) for report in runner.read(launch))
    if xml := launch.written("**/*.xml"):
        reports.append(read_junit(xml))
    if not reports:
        raise ReportError("it wrote no report")
    if sum(len(report.cases) for report in reports) > MAX_CASES:
        raise ReportError(f"the report has more than {MAX_CASES:,} tests")
    return tidied(sum(reports, Report()), folder)


def clean_up(folder: Path, scratch: str) -> None:
    shutil.rmtree(from_folder(folder, scratch), ignore_errors=True)


def tidied(report: Report, folder: Path) -> Report:
    """With short messages, and without `folder` in any path, so that names are the same in every copy."""
    paths = {f"{folder}/", f"{folder.resolve()}/"}
    paths |= {path.encode("unicode_escape").decode() for path in paths}  # as in the id of a pytest parameter
    prefix = re.compile("|".join(map(re.escape, sorted(paths, key=len, reverse=True))))

    def name(text: str) -> str:
        return shorten(prefix.sub("", text), MAX_NAME_CHARACTERS).replace("\n", " ")

    return report.reworded(name, lambda text: text and _useful_part(prefix.sub("", text)))


def _read_json(file: Path) -> Report:
    if file.stat().st_size > MAX_JSON_BYTES:
        raise ReportError(f"the report is larger than {MAX_JSON_BYTES // MIB} MiB")
    try:
        return TypeAdapter(Report).validate_json(file.read_bytes())
    except ValidationError as error:
        raise ReportError(f"the report is damaged: {error.errors()[0]['msg']}") from None


def _useful_part(text: str) -> str:
    """What went wrong, without the source listings and stack frames around it."""
    lines = [line.rstrip() for line in COLOUR.sub("", text).splitlines() if line.strip()]
    marked = [line[1:].removeprefix("   ") for line in lines if line.startswith("E   ")]  # by pytest
    lines = marked or [line for line in lines if not _STACK_FRAME.match(line)]
    if len(lines) > MAX_MESSAGE_LINES:
        lines = [*lines[: MAX_MESSAGE_LINES - 4], "…", *lines[-3:]]
    return shorten("\n".join(lines), MAX_MESSAGE_CHARACTERS)
