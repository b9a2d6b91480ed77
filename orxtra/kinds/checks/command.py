"""`commands`: passes on exit 0."""

from dataclasses import replace

from orxtra.core.data import as_text
from orxtra.core.errors import TaskError
from orxtra.engine.services import Finding, Trial
from orxtra.engine.timeouts import working_time_limit
from orxtra.kinds.command import command_for
from orxtra.spec.plan import CommandCheck
from orxtra.spec.template import CommandLine
from orxtra.workspace.capture import Transcript
from orxtra.workspace.processes.ending import describe_exit

COULD_NOT_RUN = (126, 127)


class CommandChecker:
    mechanical = True

    async def run(self, trial: Trial, check: CommandCheck) -> Finding:
        finding = await _run(trial, check.run, check.timeout)
        if finding.passed or not (check.fix and trial.may_fix):
            return finding
        fix = await _run(trial, check.fix, check.timeout)
        finding = await _run(trial, check.run, check.timeout)
        if not (finding.passed or fix.passed):
            finding = replace(finding, message=f"The fix failed: {fix.message}\n\n{finding.message}")
        return replace(finding, fixed=True)


async def _run(trial: Trial, line: CommandLine, timeout: float | None) -> Finding:
    task, transcript = trial.task, Transcript(merged=True)
    command = command_for(task, line, stdin=as_text(task.output()[0]) if trial.stage == "post" else "")
    try:
        async with working_time_limit(task, timeout):
            code = await task.run.executor.run(task.place(), command, transcript)
    except TaskError as error:
        return Finding(False, f"{transcript.stdout.text().rstrip()}\n{error}".lstrip(), broken=True)
    printed = transcript.stdout.text().rstrip()
    message = printed or (describe_exit(code) if code else "")
    return Finding(code == 0, message, broken=code < 0 or code in COULD_NOT_RUN)
