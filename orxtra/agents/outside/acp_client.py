"""One session with a program that speaks the Agent Client Protocol. Importing its library takes a second."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, cast

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from orxtra import __version__
from orxtra.agents.outside.interrupting import Halt, QuotaUsedUp
from orxtra.agents.outside.recorder import LONGEST_OUTPUT, Recorder, ShownEdit, ToolCall
from orxtra.core.concurrency import cancel_and_wait
from orxtra.core.data import Json, as_text, shorten
from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.core.money import Tokens
from orxtra.execution.executor import Command
from orxtra.execution.processes.ending import GRACE

START_TIMEOUT = 120
LONGEST_LINE = 256 * MIB
QUIET, LONGEST_SETTLING = 0.1, 3  # seconds: updates can trail the end of a turn
TERMINAL_TITLE = re.compile(rb"\x1b][^\x07\x1b\n]*+")  # its text may hold a brace
MESSAGE_START = re.compile(rb'\{\s*+"')
NOT_SIGNED_IN, QUOTA_EXCEEDED = -32000, -32003
CODEX_QUOTA_EXCEEDED = "usageLimitExceeded"  # in the data of an internal error
CODEX_OUTPUT = "terminal_output_delta"  # in a call's `_meta`: the next piece of what its command prints
UNHAPPY_ENDINGS = {
    "max_tokens": "its reply was cut off at the limit of tokens (max_tokens)",
    "max_turn_requests": "it reached its own limit of requests",
    "refusal": "the model refused to go on",
    "cancelled": "it cancelled its turn",
}

T = TypeVar("T")


@asynccontextmanager
async def streams_of(
    run: Callable[[Command], Awaitable[int]], command: Command
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter, asyncio.Future[int]]]:
    """A process's output, its input and its exit code. Leaving the block ends the process."""
    (ours_out, their_in), (ours_in, their_out) = socket.socketpair(), socket.socketpair()

    async def run_to_end() -> int:
        with their_in, their_out:
            try:
                return await run(replace(command, stdio=(their_in.fileno(), their_out.fileno())))
            finally:
                their_out.shutdown(socket.SHUT_WR)  # a child that it left behind may hold the socket too

    reader, unused_writer = await asyncio.open_connection(sock=ours_in, limit=LONGEST_LINE)
    _, writer = await asyncio.open_connection(sock=ours_out)
    running = asyncio.ensure_future(run_to_end())
    try:
        yield reader, writer, running
    finally:
        await cancel_and_wait([running])
        unused_writer.close()
        writer.transport.abort()


async def _pass_messages(printed: asyncio.StreamReader, messages: asyncio.StreamReader) -> None:
    """Programs also print banners and terminal codes, even on the line of a message."""
    with suppress(ConnectionError, ValueError):  # the second is for a line past the reader's limit
        while line := await printed.readline():
            if start := MESSAGE_START.search(line := TERMINAL_TITLE.sub(b"", line)):
                messages.feed_data(line[start.start() : line.rfind(b"}") + 1] + b"\n")
    messages.feed_eof()


async def _in_time(method: str, answer: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(answer, START_TIMEOUT)
    except TimeoutError:
        raise TaskError(f"it gave no answer to ACP's `{method}` within {START_TIMEOUT} s") from None


class AcpSession:
    """The program calls `session_update` and `request_permission`. It is offered no files and no terminals."""

    def __init__(self, recorder: Recorder, permit: Callable[[ToolCall], Awaitable[bool]], halt: Halt) -> None:
        self._recorder, self._permit, self._halt = recorder, permit, halt
        self._prompted = self._heard = self._refused = False
        self._chunks: list[str] = []
        self._message_id: str | None = None
        self._calls: dict[str, ToolCall] = {}
        self._announced: set[str] = set()
        self.id = self._last_whole_message = ""

    @asynccontextmanager
    async def connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> AsyncIterator[None]:
        """Raises `ConnectionError` when the program goes away. Leaving the block tells the program to end."""
        messages = asyncio.StreamReader()
        reading = asyncio.ensure_future(_pass_messages(reader, messages))
        self._connection = ClientSideConnection(cast(Client, self), writer, messages, use_unstable_protocol=True)
        try:
            me = schema.Implementation(name="orxtra", version=__version__)
            greeting = await _in_time("initialize", self._connection.initialize(PROTOCOL_VERSION, client_info=me))
            if (version := greeting.protocol_version) != PROTOCOL_VERSION:
                raise TaskError(f"it speaks version {version} of ACP, not {PROTOCOL_VERSION}", final=True)
            self._can = greeting.agent_capabilities or schema.AgentCapabilities()
            yield
            writer.write_eof()
            await asyncio.wait([reading], timeout=GRACE)  # time to save its session, and for its last words
            await self._settle()
        except RequestError as error:
            raise _failure(error) from error
        except ValidationError as error:
            raise TaskError(f"its answer is not ACP: {shorten(str(error), 500)}") from error
        finally:
            reading.cancel()
            self._end_message()
            with suppress(ConnectionError):
                await self._connection.close()

    async def start(self, folder: Path, meta: dict[str, Json]) -> None:
        self.id = (await _in_time("session/new", self._connection.new_session(str(folder), **meta))).session_id

    async def resume(self, session_id: str, folder: Path, meta: dict[str, Json]) -> bool:
        """False if the program cannot, or no longer has the session."""
        ways: list[Callable[..., Awaitable[object]]] = []
        if self._can.session_capabilities and self._can.session_capabilities.resume is not None:
            ways.append(self._connection.resume_session)
        if self._can.load_session:
            ways.append(self._connection.load_session)
        for way in ways:
            with suppress(RequestError):  # what also keeps a new session from starting is reported then
                await _in_time("session/resume", way(session_id=session_id, cwd=str(folder), mcp_servers=[], **meta))
                self.id = session_id
                return True
        return False

    async def set_mode(self, mode: str) -> None:
        await _in_time("session/set_mode", self._connection.set_session_mode(self.id, mode))

    async def prompt(self, text: str) -> None:
        """Run one turn. Updates before the first are the history that `session/load` replays."""
        await asyncio.sleep(0)  # lets the handlers of a replayed history finish first
        self._end_message()
        self._prompted, self._last_whole_message, self._refused = True, "", False
        ending = await self._connection.prompt(self.id, [schema.TextContentBlock(type="text", text=text)])
        if ending.stop_reason != "end_turn" and not (ending.stop_reason == "cancelled" and self._refused):
            raise TaskError(UNHAPPY_ENDINGS[ending.stop_reason])
        await self._settle()

    @property
    def last_message(self) -> str:
        """Empty if it has said nothing since a refusal. It is whole only once the connection has closed."""
        return "".join(self._chunks).strip() or self._last_whole_message

    def _end_message(self) -> None:
        text, self._chunks = "".join(self._chunks).strip(), []
        if text:
            self._last_whole_message = text
            self._recorder.said(text)

    async def _settle(self) -> None:
        """Wait until no more updates come."""
        for _ in range(round(LONGEST_SETTLING / QUIET)):
            self._heard = False
            await asyncio.sleep(QUIET)
            if not self._heard:
                return

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        self._heard = True
        try:
            if self._prompted:
                self._take(update)
        except Exception as error:  # the library would only log it
            self._halt.report(error)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Only ever grants the one request, never "always"."""
        by_kind = {option.kind: option for option in reversed(options)}
        try:
            call = self._updated(tool_call)
            self._announce(call)
            granted = "allow_once" in by_kind and await self._permit(call)
        except Exception as error:
            self._halt.report(error)
            return await asyncio.Future()  # cancelled when the connection closes
        if not granted:
            self._refused, self._last_whole_message = True, ""
        if option := by_kind.get("allow_once" if granted else "reject_once"):
            chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
            return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _take(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                if update.message_id != self._message_id:
                    self._end_message()
                self._message_id = update.message_id
                self._chunks.append(text)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self._updated(update)
                if update.status not in (None, "pending"):  # until then its arguments may be incomplete
                    self._announce(call)
                if update.status in ("completed", "failed"):
                    self._recorder.answered(call, failed=update.status == "failed")
                    del self._calls[call.id]
                    self._announced.discard(call.id)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)):
                self._recorder.session_cost = Decimal(str(amount))
            case schema.SessionUpdateTokenUsage(usage=usage):
                counts = (usage.input_tokens, usage.output_tokens, usage.cached_read_tokens, usage.cached_write_tokens)
                self._recorder.tokens += Tokens(*(count or 0 for count in counts))

    def _updated(self, update: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate) -> ToolCall:
        """An update holds only the fields that have changed."""
        before = self._calls.get(update.tool_call_id) or ToolCall(id=update.tool_call_id)
        piece = ((update.field_meta or {}).get(CODEX_OUTPUT) or {}).get("data", "")
        printed = shorten(before.output + piece, LONGEST_OUTPUT)
        content = update.content or []
        diffs = (each for each in content if isinstance(each, schema.FileEditToolCallContent))
        blocks = (each.content for each in content if isinstance(each, schema.ContentToolCallContent))
        text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
        fields: dict[str, Any] = {
            "kind": update.kind,
            "name": update.name,
            "title": update.title,
            "input": update.raw_input,
            "changes": tuple(ShownEdit(each.path, each.old_text or "", each.new_text) for each in diffs),
            "output": text or (piece and printed) or _output_text(update.raw_output),
        }
        call = self._calls[before.id] = replace(before, **{name: value for name, value in fields.items() if value})
        return call

    def _announce(self, call: ToolCall) -> None:
        if call.id not in self._announced:
            self._announced.add(call.id)
            self._end_message()
            self._recorder.called(call)


def _output_text(raw: Json) -> str:
    if isinstance(raw, dict):
        raw = next((raw[name] for name in ("output", "result", "error") if name in raw), None)
    return as_text(raw) if raw else ""


def _failure(error: RequestError) -> Exception:
    data = error.data if isinstance(error.data, dict) else {}
    details = data.get("details") or data.get("message") or ""
    message = shorten(f"{error}: {details}" if str(details) not in str(error) else str(error), 1000)
    if error.code == QUOTA_EXCEEDED or data.get("codexErrorInfo") == CODEX_QUOTA_EXCEEDED:
        with suppress(KeyError, TypeError, ValueError):  # it need not say when
            return QuotaUsedUp(message, datetime.fromisoformat(data["resetsAt"]).timestamp())
        return QuotaUsedUp(message, None)
    if error.code == NOT_SIGNED_IN:
        return TaskError(f"it is not signed in: {message}", final=True)
    return TaskError(message)
