"""The tools of an MCP server, over stdio or HTTP."""

import asyncio
import logging
import os
import re
import tempfile
import warnings
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any, TextIO
from zlib import crc32

import httpx2
from mcp import Client, SessionNotFoundError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError

from orxtra.agents.models.wire.portable import LONGEST_NAME, NOT_IN_A_NAME, rewritten_schema
from orxtra.agents.tools.tool import Tool, ToolContext
from orxtra.core.data import Json, as_text
from orxtra.core.errors import TaskError
from orxtra.engine.context import RunContext
from orxtra.execution.executor import ExecEnvironment
from orxtra.execution.processes.ending import MARK_VARIABLE, PidJournal, worker_journal
from orxtra.execution.processes.process import require_program
from orxtra.execution.sandbox import confined
from orxtra.spec.agents import McpServer

START_TIMEOUT = 60
# Python reads these in another way than JavaScript: the classes `[^]` and `[]`, and half of a surrogate pair.
JAVASCRIPT_ONLY = re.compile(r"(?<!\\)\[\^?]|\\u[dD][89a-fA-F]")

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or it prints tracebacks of what is reported here


@asynccontextmanager
async def mcp_tools(run: RunContext, server: McpServer, environment: ExecEnvironment) -> AsyncIterator[list[Tool]]:
    async with aclosing(_Connection(run, server, environment)) as connection:
        offered = await connection.open()
        shown = _names_for_providers([f"{server.name}__{each.name}" for each in offered])
        yield [_as_tool(server, connection, each, name) for each, name in zip(offered, shown, strict=True)]


class _Connection:
    """The session with one server, which is begun again if the server forgets it."""

    def __init__(self, run: RunContext, server: McpServer, environment: ExecEnvironment) -> None:
        self._run, self._server, self._place = run, server, environment
        self._stack = AsyncExitStack()
        self._client: Client | None = None

    async def open(self) -> list[types.Tool]:
        self._client, offered = await self._stack.enter_async_context(_session(self._run, self._server, self._place))
        return offered

    async def aclose(self) -> None:
        self._client = None
        await self._stack.aclose()

    async def call(self, name: str, arguments: dict[str, Json]) -> types.CallToolResult:
        if self._client:
            try:
                return await self._call_once(name, arguments)
            except SessionNotFoundError:  # the server refused the call, so it is safe to send it again
                await self.aclose()
        await self.open()
        return await self._call_once(name, arguments)

    async def _call_once(self, name: str, arguments: dict[str, Json]) -> types.CallToolResult:
        assert self._client
        try:
            return await self._client.call_tool(name, arguments, read_timeout_seconds=self._server.timeout)
        except ValidationError as error:
            match error.errors():  # the library insists on `content`, which some servers leave out beside their data
                case [{"type": "missing", "input": {"structuredContent": _} as result}, *_]:
                    return types.CallToolResult.model_validate({"content": [], **result})
            raise


@asynccontextmanager
async def _session(
    run: RunContext, server: McpServer, environment: ExecEnvironment
) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    """The client lives in an asyncio task of its own. In the agent's, it would wrap or cancel whatever passes by."""
    ready: asyncio.Future[tuple[Client, list[types.Tool]]] = asyncio.get_running_loop().create_future()
    finished = asyncio.Event()

    async def hold() -> None:
        transport = _http(server, server.url) if server.url else _process(run, server, environment, stderr)
        async with Client(transport, read_timeout_seconds=START_TIMEOUT) as client:
            client.session.validate_tool_result = _accept_result  # type: ignore[method-assign]
            ready.set_result((client, [each async for each in _listing(client)]))
            await finished.wait()

    with tempfile.TemporaryFile("w+") as stderr:
        holder = asyncio.create_task(hold())
        try:
            either: list[asyncio.Future[Any]] = [holder, ready]
            await asyncio.wait(either, timeout=START_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                cause = _cause(holder.exception()) if holder.done() else f"no answer in {START_TIMEOUT} s"
                raise TaskError(f"the MCP server {server.name} did not start: {cause}\n{_tail(stderr)}".strip())
            yield ready.result()
        finally:
            finished.set()
            if not ready.done():
                holder.cancel()
            await asyncio.shield(asyncio.gather(holder, return_exceptions=True))


async def _accept_result(name: str, result: types.CallToolResult) -> None:
    """The library would throw away the result of a call that was made, if Python cannot read its output schema."""


@asynccontextmanager
async def _http(server: McpServer, url: str) -> AsyncIterator[Any]:
    """The library's own HTTP client would end any call after 300 s."""
    headers = {name: _variable(variable) for name, variable in server.headers_env.items()}
    if server.token_env:
        headers["Authorization"] = f"Bearer {_variable(server.token_env)}"
    timeout = httpx2.Timeout(START_TIMEOUT, read=max(server.timeout, START_TIMEOUT) + START_TIMEOUT)
    async with (
        httpx2.AsyncClient(headers=headers, timeout=timeout) as client,
        streamable_http_client(url, http_client=client) as streams,
    ):
        yield streams


def _variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise TaskError(f"{name} is not set")
    return value


@asynccontextmanager
async def _process(
    run: RunContext, server: McpServer, environment: ExecEnvironment, stderr: TextIO
) -> AsyncIterator[Any]:
    """The library starts it, so it is marked here, for the next owner to end if this one is killed."""
    journal, (program, *args) = run.shared(_journal), server.command or ()
    entry = journal.begin()
    env = run.executor.variables(environment) | {MARK_VARIABLE: entry.mark}
    if environment.confinement:
        require_program(program, environment.folder, env)
        program, *args = confined([program, *args], environment)
    launch = StdioServerParameters(command=program, args=args, env=env, cwd=environment.folder)
    try:
        async with stdio_client(launch, stderr) as streams:
            yield streams
    finally:
        journal.end(entry)


def _journal(run: RunContext) -> PidJournal:
    journal = PidJournal(worker_journal(run.process_journal, "mcp"))
    run.cleanup.callback(journal.close)
    return journal


async def _listing(client: Client) -> AsyncIterator[types.Tool]:
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for each in page.tools:
            yield each
        if not (cursor := page.next_cursor):
            return


def _as_tool(server: McpServer, connection: _Connection, offered: types.Tool, shown: str) -> Tool:
    async def run(context: ToolContext, /, **arguments: Json) -> str:
        context.only_once()
        try:
            result = await connection.call(offered.name, arguments)
        except Exception as error:
            raise TaskError(f"the MCP server {server.name} gave no result: {_cause(error)}") from None
        text = "\n".join(map(_as_text, result.content)) or as_text(result.structured_content)
        if result.is_error:
            raise TaskError(text)
        return text or "[It returned nothing.]"

    parameters = rewritten_schema(offered.input_schema, _without_foreign_patterns)
    return Tool(shown, offered.description or "", parameters, run, aliases=(f"{server.name}__{offered.name}",))


def _names_for_providers(names: list[str]) -> list[str]:
    """A name that is too long, or that would become another's, ends in a checksum."""
    plain = {name: NOT_IN_A_NAME.sub("_", name) for name in names}
    uses = Counter(plain.values())
    return [
        plain[name]
        if len(name) <= LONGEST_NAME and (plain[name] == name or uses[plain[name]] == 1)
        else f"{plain[name][: LONGEST_NAME - 9]}_{crc32(name.encode(errors='replace')):08x}"
        for name in names
    ]


def _without_foreign_patterns(schema: dict[str, Json]) -> dict[str, Json]:
    """A pattern that Python cannot apply is left to the server, and the model is told of it in words."""
    if isinstance(pattern := schema.get("pattern"), str) and not _is_python(pattern):
        del schema["pattern"]
        schema["description"] = f"{schema.get('description') or ''} It must match /{pattern}/.".lstrip()
    if isinstance(by_name := schema.get("patternProperties"), dict) and not all(map(_is_python, by_name)):
        del schema["patternProperties"]
        schema.pop("additionalProperties", None)
    return schema


def _is_python(pattern: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # of what later Pythons may read differently
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return not JAVASCRIPT_ONLY.search(pattern)


def _as_text(content: types.ContentBlock) -> str:
    match content:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[Content of type {content.type} was left out.]"


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _tail(log: TextIO) -> str:
    size = os.fstat(log.fileno()).st_size
    lines = os.pread(log.fileno(), 2000, max(size - 2000, 0)).decode(errors="replace")
    return lines.partition("\n")[2] if size > 2000 else lines
