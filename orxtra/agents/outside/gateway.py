"""An HTTP server on the loopback that stands between a program and its provider.

It holds the real key, reserves the worst case of each request, and passes the reply's bytes through. No status makes
every program stop, so a request that cannot go on is left unanswered, and `halt` tells the caller to end the program.
"""

import asyncio
import hmac
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp import web
from pydantic_core import from_json

from orxtra.agents.models import catalog, faults, prices
from orxtra.agents.models.direct import DirectModel, error_text, network_fault
from orxtra.agents.models.faults import ProviderDown
from orxtra.agents.models.interface import Denied, Fault, Invalid, Reply, SafetyStop, Transient
from orxtra.agents.models.wire.base import WRONG_SHAPE, ReplyReader, WireFormat
from orxtra.agents.models.wire.chat_completions import CHAT
from orxtra.agents.models.wire.messages import MESSAGES
from orxtra.agents.models.wire.responses import RESPONSES
from orxtra.agents.outside.interrupting import Halt
from orxtra.agents.outside.recorder import Recorder, Settle
from orxtra.agents.outside.requests import BoundedRequest, RequestBounds
from orxtra.core.concurrency import cancel_and_wait
from orxtra.core.errors import TaskError
from orxtra.core.limits import MIB
from orxtra.execution.executor import Command
from orxtra.spec.agents import ModelSpec

HOST = "127.0.0.1"
SANDBOX_ENTRY = Path(__file__).with_name("sandbox_entry.py")
COUNT_TOKENS = "/v1/messages/count_tokens"  # free of charge
PATHS: dict[str, dict[str, WireFormat]] = {
    "anthropic": {"/v1/messages": MESSAGES, COUNT_TOKENS: MESSAGES},
    "openai": {"/v1/chat/completions": CHAT, "/v1/responses": RESPONSES},
}
MAX_REQUEST_BYTES = 64 * MIB
LONGEST_RETRY_AFTER = 120  # programs give up on a request after a few minutes of silence
DRAIN_TIMEOUT = 60

# Headers of one connection or one encoding, and those that say who pays.
UNFORWARDED = {
    *("host", "connection", "keep-alive", "upgrade", "expect", "te", "transfer-encoding", "content-length"),
    *("content-encoding", "accept-encoding", "cookie", "set-cookie", "proxy-authorization"),
    *("authorization", "x-api-key", "api-key", "openai-organization", "openai-project"),
}


class Gateway:
    """`known` are the models whose prices the project gives, for the program's side requests."""

    def __init__(
        self, model: ModelSpec, known: Sequence[ModelSpec], max_tokens: int, meter: Recorder, halt: Halt
    ) -> None:
        self.token = f"orxtra-{secrets.token_hex(24)}"
        self._model, self._meter, self._halt = model, meter, halt
        here = [each for each in (*known, model) if (each.provider, each.base_url) == (model.provider, model.base_url)]
        self._known = {catalog.api_name(each): each for each in here}
        self._bounds = RequestBounds(max_tokens)
        self._paths = PATHS[model.provider]
        self._handlers: set[asyncio.Task[object]] = set()
        self._sending: set[asyncio.Future[None]] = set()  # one for each request that the provider has
        self._open = asyncio.Event()
        self._broken_replies = 0  # in a row
        self._refusal_rank = (False, False)
        self.refusal: str | None = None  # why the last request of the agent's own conversation got no reply
        self._named: set[str] = set()  # the models that requests have named

    async def __aenter__(self) -> Self:
        listener = socket.create_server((HOST, 0))
        self._port = listener.getsockname()[1]
        self.url = f"http://{HOST}:{self._port}"
        self._upstream = {wire: DirectModel(self._model, wire) for wire in set(self._paths.values())}
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
        self._open.set()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is not asyncio.CancelledError:
                await self.pause()
        finally:
            self._open.clear()
            await cancel_and_wait(self._handlers)
            await self._runner.cleanup()
            for each in self._upstream.values():
                await each.close()

    def deviation(self) -> str | None:
        """How the program has worked, if none of its requests named the agent's model or a dated form of it."""
        own = catalog.api_name(self._model)
        if not self._named:
            return "without a request through orxtra's gateway, where no budget holds it"
        if not any(name.startswith(own) or own.startswith(name) for name in self._named):
            return f"with {', '.join(sorted(self._named))} in place of {own}"
        return None

    @asynccontextmanager
    async def reaching_into_sandbox(self, command: Command) -> AsyncIterator[Command]:
        """The command for a sandbox, which has a loopback of its own. The gateway listens on that one too."""
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()

        async def receive_listener() -> None:
            arrived = asyncio.Event()
            loop.add_reader(ours, arrived.set)
            try:
                await arrived.wait()
            finally:
                loop.remove_reader(ours)
            _, [descriptor], *_ = socket.recv_fds(ours, 1, 1)
            listener = socket.socket(fileno=descriptor)
            listener.set_inheritable(False)
            await web.SockSite(self._runner, listener).start()

        # As text, since the sandbox may hide the folder that orxtra is installed in.
        entry = [sys.executable, "-ISc", SANDBOX_ENTRY.read_text(), str(theirs.fileno()), str(self._port)]
        with ours, theirs:
            receiving = asyncio.ensure_future(receive_listener())
            try:
                yield replace(command, argv=[*entry, *command.argv], pass_fds=(theirs.fileno(),))
            finally:
                if not receiving.cancel():
                    receiving.result()
                await asyncio.wait([receiving])

    async def pause(self) -> None:
        """Send no more requests, and wait for the replies to those that were sent, so that their usage is booked."""
        self._open.clear()
        if self._sending:
            await asyncio.wait(self._sending, timeout=DRAIN_TIMEOUT)

    def unpause(self) -> None:
        self._open.set()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not self._has_token(request):
            return _error(401, "authentication_error", "this is not the token of orxtra's gateway")
        if request.method != "POST" or request.path not in self._paths:
            return _error(404, "not_found_error", f"orxtra's gateway serves only POST {', '.join(self._paths)}")
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            return await self._serve(request.clone(client_max_size=MAX_REQUEST_BYTES))
        except Exception as error:
            self._halt.report(error)
            return await asyncio.Future()  # cancelled when the gateway closes
        finally:
            self._handlers.discard(handler)

    def _has_token(self, request: web.BaseRequest) -> bool:
        given = (request.headers.get("x-api-key", ""), request.headers.get("authorization", "").removeprefix("Bearer "))
        return any(hmac.compare_digest(each.encode(errors="replace"), self.token.encode()) for each in given)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            content = await request.read()
            if request.path == COUNT_TOKENS:
                return await self._count_tokens(request, content)
            body = from_json(content, allow_inf_nan=False)
            model = self._model_named(body["model"])
            bounded = self._bounds.bound(model, self._paths[request.path], body)
        except web.HTTPRequestEntityTooLarge:
            self.refusal = f"the request is larger than {MAX_REQUEST_BYTES // MIB} MiB"
            return _error(413, "request_too_large", self.refusal)
        except (*WRONG_SHAPE, ConnectionError, web.RequestPayloadError) as error:
            message = f"orxtra's gateway cannot read the request: {error!r}"
            if not any(self._refusal_rank):
                self.refusal = message
            return _error(400, "invalid_request_error", message)
        if bounded.unpriced_part and self._meter.is_budgeted():
            return self._refuse(bounded, f"a budget applies, and orxtra knows no price for {bounded.unpriced_part}")
        try:
            return await faults.with_retries(partial(self._once, request, bounded), _pause)
        except SafetyStop as stop:  # the program might send the conversation again
            raise TaskError(f"{model.id}: {stop}", final=True) from stop
        except (Transient, Denied) as fault:
            if model is self._model:
                raise ProviderDown(model.id, fault) from fault
            return self._refuse(bounded, f"{model.id} is unavailable")  # the provider's own words may quote the key

    def _refuse(self, bounded: BoundedRequest, why: str) -> web.Response:
        self._note_refusal(bounded, why)
        return _error(400, "invalid_request_error", why)

    def _model_named(self, name: str) -> ModelSpec:
        """Any other model is asked at the same address with the same key, at the price in litellm's table."""
        if not isinstance(name, str):
            raise TypeError("`model` must be a string")
        self._named.add(name)
        return self._known.get(name) or ModelSpec(provider=self._model.provider, name=name)

    async def _once(self, request: web.BaseRequest, bounded: BoundedRequest) -> web.StreamResponse:
        while True:
            await self._open.wait()
            async with self._meter.reserve(bounded.model, bounded.worst) as settle:
                if request.transport is None or request.transport.is_closing():
                    return web.Response(status=499)  # the program gave up on it before it was sent
                if self._open.is_set():
                    self._sending.add(sent := asyncio.Future[None]())
                    try:
                        return await self._forward(request, bounded, settle)
                    finally:
                        self._sending.discard(sent)
                        sent.set_result(None)

    async def _forward(self, request: web.BaseRequest, bounded: BoundedRequest, settle: Settle) -> web.StreamResponse:
        """Raises a `Fault` that is worth another try only while the program has been sent nothing."""
        model = bounded.model

        def book(outcome: Reply | Fault) -> None:
            if outcome.tokens:
                self._bounds.note_count(bounded, outcome.tokens)
            if spent := prices.charge(model, bounded.body, outcome, bounded.worst):
                settle(spent, bounded.body, outcome if isinstance(outcome, Reply) else None)

        try:
            upstream = await self._post(request, bounded.content)
            if upstream.status != 200:
                async with upstream:
                    invalid, answer = await _refusal(upstream)
                self._note_refusal(bounded, f"{model.id}: {invalid}")
                return answer
        except (aiohttp.ClientError, TimeoutError) as error:
            book(dropped := network_fault(error))
            raise dropped from error

        reader, response = self._paths[request.path].reader(), web.StreamResponse(headers=_forwarded(upstream))
        reply, cut = None, None
        try:
            async with upstream:
                cut = await _relay(upstream, reader, request, response)
            book(reply := reader.finish(model.id))
        except Fault as fault:
            book(reader.charged(fault, certainly=fault.maybe_billed or cut is not None))
            if isinstance(fault, SafetyStop):
                raise
            if reader.stop_reason is None:  # a stop reason that is unknown here may be known to the program
                cut = cut or fault
        self._count_broken_reply(model, None if reply else cut)
        self._note_refusal(bounded, f"{model.id}: {cut}" if cut and not reply else None)
        return response

    def _note_refusal(self, bounded: BoundedRequest, why: str | None) -> None:
        """A side request has no tools, or another model. It counts only for a program that has sent no other kind."""
        if (rank := (bounded.model is self._model, bounded.has_tools)) >= self._refusal_rank:
            self.refusal, self._refusal_rank = why, rank

    def _count_broken_reply(self, model: ModelSpec, fault: Fault | None) -> None:
        """The program sees these, and asks again by itself."""
        if model is self._model and not isinstance(fault, Invalid):
            self._broken_replies = self._broken_replies + 1 if fault else 0
            if self._broken_replies > len(faults.BACKOFF) or isinstance(fault, Denied):
                self._halt.report(ProviderDown(model.id, fault))

    async def _count_tokens(self, request: web.BaseRequest, content: bytes) -> web.Response:
        with suppress(aiohttp.ClientError, TimeoutError):  # programs fall back on an estimate of their own
            async with await self._post(request, content, "/count_tokens") as upstream:
                if upstream.status == 200:
                    return web.Response(body=await upstream.read(), headers=_forwarded(upstream))
        return _error(404, "not_found_error", "the provider did not count the tokens")

    async def _post(self, request: web.BaseRequest, content: bytes, subpath: str = "") -> aiohttp.ClientResponse:
        headers = _forwarded(request) | {"Accept-Encoding": "identity"}
        return await self._upstream[self._paths[request.path]].post(content, headers, request.query, subpath)


async def _pause(fault: Transient, seconds: float) -> None:
    if (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
        raise fault
    await asyncio.sleep(max(fault.retry_after or 0, seconds))


async def _relay(
    upstream: aiohttp.ClientResponse, reader: ReplyReader, request: web.BaseRequest, response: web.StreamResponse
) -> Fault | None:
    """Reads to the end also when the program has hung up, since usage comes last. Returns what cut the reply off."""
    with suppress(ConnectionError):
        await response.prepare(request)
    try:
        async for piece in upstream.content.iter_any():
            reader.feed(piece)
            if request.transport and not request.transport.is_closing():
                with suppress(ConnectionError):
                    await response.write(piece)
    except (aiohttp.ClientError, TimeoutError) as error:
        if request.transport:
            request.transport.close()  # so that the program does not take the part for the whole
        return network_fault(error)
    with suppress(ConnectionError):
        await response.write_eof()  # the program need not wait for the booking
    return None


async def _refusal(upstream: aiohttp.ClientResponse) -> tuple[Invalid, web.Response]:
    """An invalid request is the program's to put right, as by compacting its conversation."""
    text = await error_text(upstream)
    fault = faults.from_response(upstream.status, text, upstream.headers)
    if isinstance(fault, SafetyStop) or not isinstance(fault, Invalid):
        raise fault
    if upstream.status < 400:
        raise Denied(f"HTTP {upstream.status}: the address redirects, which is not followed")
    return fault, web.Response(status=upstream.status, body=text.encode(), headers=_forwarded(upstream))


def _forwarded(message: web.BaseRequest | aiohttp.ClientResponse) -> dict[str, str]:
    return {name: value for name, value in message.headers.items() if name.lower() not in UNFORWARDED}


def _error(status: int, kind: str, message: str) -> web.Response:
    """In a shape that clients of both providers read."""
    return web.json_response({"type": "error", "error": {"type": kind, "message": message}}, status=status)
