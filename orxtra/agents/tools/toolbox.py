"""The tools that one agent has, and what is checked of every call: its name, its arguments and its approval."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace

from orxtra.agents.models.interface import Call, ToolSchema
from orxtra.agents.tools import commands, files, talking
from orxtra.agents.tools.tool import Tool, ToolContext
from orxtra.core.data import Json, as_text, parse_json, shorten
from orxtra.core.errors import TaskError
from orxtra.core.json_schema import SchemaNotApplied, schema_faults
from orxtra.engine.context import AttemptContext
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import ExecEnvironment, Executor
from orxtra.spec.agents import BUILT_IN_TOOLS, AgentSpec, McpServer, ToolRules, matches_any

BOUNDARIES = ("start_task", "end_task")


def built_in_tools(rules: ToolRules, *, read_only: bool) -> list[Tool]:
    notepad = replace(talking.read_notepad, name="notepad") if read_only else talking.notepad
    tools = [
        *(files.read, files.glob, files.grep, commands.git_tool(rules, read_only)),
        *(files.write, files.edit, files.delete, commands.shell_tool(rules.commands), notepad, talking.ask),
    ]
    return [each for each in tools if each.read_only or not read_only]


@asynccontextmanager
async def tools_of(
    task: AttemptContext, agent: AgentSpec, environment: ExecEnvironment, *, read_only: bool
) -> AsyncIterator[list[Tool]]:
    """The tools that work on the world. The agent's MCP servers live as long as the block."""
    rules = agent.tools
    tools = built_in_tools(rules, read_only=read_only)
    async with AsyncExitStack() as servers:
        if not read_only:
            for name, target in rules.python.items():
                tools += (
                    [await _python_tool(task.run.executor, environment, name, target)] if rules.allows(name) else []
                )
            for server in rules.mcp:
                mcp_tools = await asyncio.to_thread(_mcp_tools)
                tools += await servers.enter_async_context(mcp_tools(task.run, server, environment))
                _warn_of_idle_rules(task, agent, server, tools)
        yield tools


def _mcp_tools() -> Callable[..., AbstractAsyncContextManager[list[Tool]]]:
    from orxtra.agents.tools.mcp import mcp_tools  # slow to import

    return mcp_tools


def _warn_of_idle_rules(task: AttemptContext, agent: AgentSpec, server: McpServer, tools: Sequence[Tool]) -> None:
    """A server's tools are known only now. A misspelt name under `deny` or `approve` leaves the real one unguarded."""
    names = [name for each in tools for name in each.names]
    for pattern in dict.fromkeys((*agent.tools.allow, *agent.tools.deny, *agent.tools.approve)):
        if pattern.startswith(f"{server.name}__") and not matches_any(names, [pattern]):
            task.warn(f"{agent.name} names {pattern!r}, but the MCP server has no such tool")


class Toolbox:
    """Those of the tools that the rules allow."""

    def __init__(self, rules: ToolRules, tools: Iterable[Tool]) -> None:
        self._rules = rules
        self._tools = {each.name: each for each in tools if each.name in BOUNDARIES or rules.allows(*each.names)}
        self.names = self._tools.keys()
        self.schemas = [ToolSchema(each.name, each.description, each.parameters) for each in self._tools.values()]

    async def run(self, context: ToolContext, call: Call) -> str:
        tool = self._named(call.name)
        arguments = await _arguments_for(tool, call.arguments)
        # `approve = ["*"]` is about what an agent does, not about its saying that it has begun or finished.
        if tool.name in self._rules.approve or (
            tool.name not in BOUNDARIES and matches_any(tool.names, self._rules.approve)
        ):
            await _get_approval(context, tool, arguments)
        return await tool.run(context, **arguments)

    def _named(self, name: str) -> Tool:
        if name in self._tools:
            return self._tools[name]
        forbidden = name in BUILT_IN_TOOLS or name in self._rules.python or matches_any([name], self._rules.deny)
        fault = f"you are not allowed to use the tool {name}" if forbidden else f"unknown tool {shorten(name, 200)!r}"
        raise TaskError(f"{fault}. Your tools are: {', '.join(self._tools)}")


async def _arguments_for(tool: Tool, written: str) -> dict[str, Json]:
    try:
        arguments = parse_json(written.strip() or "{}")
    except ValueError as error:
        raise TaskError(f"the arguments of {tool.name} are not valid JSON, so it was not run: {error}") from None
    if not isinstance(arguments, dict):
        raise TaskError(f"wrong arguments for {tool.name}: they must be one JSON object")
    if await _faults(tool, arguments):  # many models write null for what they mean to leave out
        arguments = {name: value for name, value in arguments.items() if value is not None}
        if faults := await _faults(tool, arguments):
            raise TaskError(f"wrong arguments for {tool.name}, so it was not run: {'; '.join(faults)}")
    return arguments


async def _faults(tool: Tool, arguments: dict[str, Json]) -> list[str]:
    if tool.name == "end_task":  # a check judges its `output`, and also takes it as JSON text
        arguments = {name: value for name, value in arguments.items() if name != "output"}
    if tool.hints and tool.hints.accept(arguments):
        return []
    try:
        faults = await schema_faults(tool.parameters, arguments)
    except SchemaNotApplied as error:
        raise TaskError(f"the arguments of {tool.name} could not be checked, so it was not run: {error}") from None
    return [fault.removeprefix("$").lstrip(".: ") for fault in faults]


async def _get_approval(context: ToolContext, tool: Tool, arguments: dict[str, Json]) -> None:
    shown = shorten(json.dumps(arguments, ensure_ascii=False), 2000)
    details = {"agent": context.agent.name, "tool": tool.name, "arguments": arguments}
    question = f"May {context.agent.name} call {tool.name} with {shown}?"
    refusal = "a person rejected this call, so it was not run."
    await context.task.inbox.require_approval(context.key, question, details, refusal=refusal)


async def _python_tool(executor: Executor, environment: ExecEnvironment, name: str, target: str) -> Tool:
    from orxtra.execution.python.inspecting import CALL_TOOL, DESCRIBE  # most agents have no Python tool

    async def call(question: str, *args: Json) -> Json:
        async with executor.python(environment, Transcript()) as python:
            return await python.call(question, [target, *args])

    async def run(context: ToolContext, /, **arguments: Json) -> str:
        context.only_once()
        return as_text(await call(CALL_TOOL, arguments)) or "[It returned nothing.]"

    try:
        described = await call(DESCRIBE)
    except TaskError as error:
        raise TaskError(f"the tool {name} cannot be loaded: {error}", final=error.final) from None
    return Tool(name, described["description"], described["parameters"], run)
