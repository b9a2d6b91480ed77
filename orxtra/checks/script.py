"""`scripts`: passes when a user's function returns True or a passing `CheckResult`."""

from dataclasses import dataclass, replace

from orxtra.core.contexts import CheckContext
from orxtra.core.data import Json, shorten
from orxtra.core.errors import TaskError
from orxtra.engine.extensions import CheckKind, CheckOutcome, CheckRun
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import ScriptVerdict
from orxtra.spec.keys import REQUIRED, key
from orxtra.spec.values import Target


@dataclass(frozen=True, kw_only=True)
class ScriptCheck(CheckKind):
    kind = "scripts"
    shorthand = "target"
    only_text = True

    target: str = key(REQUIRED, Target)

    @property
    def name(self) -> str:
        return self.target

    async def evaluate(self, check_run: CheckRun) -> CheckOutcome:
        task, transcript, fixed = check_run.task, Transcript(merged=True), False
        context = CheckContext(
            run_id=task.run.id,
            task_name=task.row.name,
            attempt=task.row.attempt_number,
            agent_output=task.result.output() if check_run.stage == "post" else None,
            variables=task.values.variables(),
            workspace=task.folder,
        )
        try:
            async with task.processes.python(transcript) as python:
                returned = await python.call(self.target, [context])
                is_fixable = isinstance(returned, ScriptVerdict) and not returned.passed and returned.fixable
                if is_fixable and check_run.may_fix:
                    fixed = True
                    async with check_run.fixing():
                        await python.fix()
                    returned = await python.call(self.target, [context])
        except TaskError as error:
            message = f"{transcript.stdout.text().rstrip()}\n{error}".lstrip()
            return CheckOutcome(False, message, broken=True, fixed=fixed)
        return replace(_outcome(returned, printed=transcript.stdout.text().rstrip()), fixed=fixed)


def _outcome(returned: Json | ScriptVerdict, *, printed: str) -> CheckOutcome:
    if isinstance(returned, ScriptVerdict):
        return CheckOutcome(returned.passed, returned.message or printed, returned.details)
    if isinstance(returned, bool):
        return CheckOutcome(returned, printed or ("" if returned else "it returned False"))
    message = f"it returned {shorten(repr(returned), 200)}, not True, False or a CheckResult"
    return CheckOutcome(False, message, broken=True)
