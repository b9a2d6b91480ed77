"""The tools that start a process: `shell` and `git`."""

import asyncio
import shlex
from dataclasses import replace
from typing import Annotated, TypeAlias

from pydantic import Field

from orxtra.agents.tools import git_options
from orxtra.agents.tools.tool import SomeText, Tool, ToolContext, read_only_tool, tool
from orxtra.core.errors import TaskError
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, ExecEnvironment
from orxtra.execution.processes.ending import describe_exit
from orxtra.spec.agents import ToolRules

USUAL_TIMEOUT = 120
Seconds: TypeAlias = Annotated[float, Field(ge=0.001, le=86_400)]


def shell_tool(prefixes: tuple[str, ...] | None) -> Tool:
    @tool
    async def shell(context: ToolContext, command: SomeText, timeout: Seconds = USUAL_TIMEOUT) -> str:
        """Run a bash command in the workspace, and get what it prints. `timeout` is in seconds, 120 by default."""
        argv = ["bash", "-c", command] if prefixes is None else _allowed_words(command, prefixes)
        context.only_once()
        context.how_to_read_rest = (
            "To read the rest, make the command print less, or write to a file and read that in parts"
        )
        return await _run(context, context.environment, Command(argv=argv), timeout)

    if prefixes is None:
        return shell
    limits = f"There is no shell, so nothing is chained, piped or expanded. It must begin with: {', '.join(prefixes)}"
    return replace(shell, description=f"{shell.description.replace('bash ', '')} {limits}")


def git_tool(rules: ToolRules, read_only: bool) -> Tool:
    may_write = not read_only and any(map(rules.allows, ("write", "edit", "delete")))

    @read_only_tool
    async def git(context: ToolContext, args: list[str]) -> str:
        """Run git with a list of arguments, such as ["diff", "--stat"]."""
        argv = await context.on_files(git_options.command_line, context.bounds, args, may_write)
        if args[0] in git_options.WRITING:
            context.only_once()
        context.how_to_read_rest = "To read the rest, ask for fewer paths or commits"
        unconfined = replace(context.environment, sandbox=False)  # the sandbox shows `.git` read-only
        return await _run(context, unconfined, Command(argv=argv, env={"GIT_EDITOR": "false"}), USUAL_TIMEOUT)

    verbs = [*git_options.READING, *(git_options.WRITING if may_write else ())]
    return replace(git, description=f"{git.description} The first is one of: {', '.join(verbs)}.")


def _allowed_words(command: str, prefixes: tuple[str, ...]) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise TaskError(f"the command cannot be split into words: {error}") from None
    if not any(start and words[: len(start)] == start for start in map(shlex.split, prefixes)):
        raise TaskError(f"this command is not allowed. A command must begin with: {', '.join(prefixes)}")
    return words


async def _run(context: ToolContext, environment: ExecEnvironment, command: Command, timeout: float) -> str:
    transcript = Transcript(merged=True)
    try:
        async with asyncio.timeout(timeout):
            code = await context.task.run.executor.run(environment, command, transcript)
    except TimeoutError:
        raise TaskError(f"the command timed out after {timeout:g} s\n{transcript.stdout.text()}") from None
    except TaskError as error:  # what no retry would mend in a written command, a model can put differently
        raise TaskError(str(error)) from None
    if code:
        raise TaskError(f"the command {describe_exit(code)}\n{transcript.stdout.text()}")
    return transcript.stdout.text() or "[It succeeded, and printed nothing.]"
