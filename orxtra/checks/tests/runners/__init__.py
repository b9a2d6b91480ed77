"""The test runners that need no `{report}`, and finding a project's own command among them."""

import re
from pathlib import Path

from orxtra.checks.tests.runners.cargo import Cargo
from orxtra.checks.tests.runners.go import Go
from orxtra.checks.tests.runners.javascript import JavaScript
from orxtra.checks.tests.runners.jvm import Jvm
from orxtra.checks.tests.runners.python import Python
from orxtra.checks.tests.runners.runner import Runner
from orxtra.core.errors import TaskError

RUNNERS: tuple[Runner, ...] = (Python(), JavaScript(), Go(), Cargo(), Jvm())

GIVEN_COMMAND = re.compile(r"\b(?:sh\s+-\w*c|bash\s+-\w*c|eval)\s+[\"']?(\{[\w.-]+\})")  # as in `eval {test}`


def why_no_report(command: str) -> str | None:
    """What to tell the user about a command that cannot give a report."""
    if "{report}" in command or any(it.search(command) for it in (GIVEN_COMMAND, *(each.command for each in RUNNERS))):
        return None
    return (
        f"`{command}` names no test runner that orxtra knows. If it starts one, say which in a comment, such as "
        "`# pytest`, `# unittest`, `# jest` or `# go test`. Any other must write a JUnit report to {report}"
    )


def find_command(folder: Path) -> str:
    """The command that runs the tests of the project in that folder. Raises `TaskError` if its files do not say."""
    found = {runner: command for runner in RUNNERS if (command := runner.find(folder))}
    # A stray `test_x.py` in a Go project does not make it a Python project.
    declared = [command for runner, command in found.items() if any(map(Path.exists, runner.manifests_in(folder)))]
    match declared or list(found.values()):
        case [command]:
            return command
        case []:
            looked_for = "; ".join(runner.looks_for for runner in RUNNERS)
            cause = f"found no tests to run. It looked for {looked_for}. Name the command that runs them"
        case several:
            cause = f"found several kinds of tests: `{'`, `'.join(several)}`. Name the command that you want"
    raise TaskError(f"orxtra {cause}", final=True)
