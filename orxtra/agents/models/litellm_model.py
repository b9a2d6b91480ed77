"""Any provider, through litellm. Importing this module takes seconds, so `providers.connect` does it in a thread."""

import asyncio
import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import aiohttp
import httpx

from orxtra.agents.models import catalog, faults, prices
from orxtra.agents.models.direct import network_fault
from orxtra.agents.models.interface import Denied, Fault, Invalid, Reply, Request, TooLong, Transient
from orxtra.agents.models.routing import find_key, formats, in_range_without_proxy, login_header, needs_responses
from orxtra.agents.models.wire import chat_completions
from orxtra.agents.models.wire.base import WRONG_SHAPE, counted, ended
from orxtra.agents.models.wire.messages import CACHE_MARK, MESSAGES
from orxtra.agents.models.wire.portable import portable, rewritten_schema, with_type
from orxtra.agents.models.wire.responses import RESPONSES
from orxtra.core.data import Json, parse_json, shorten
from orxtra.core.money import Tokens
from orxtra.spec.agents import ModelSpec

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
NOT_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_send = httpx.AsyncClient.send

SETTINGS = {
    # Without these three litellm downloads its tables and loads any `.env` file that it finds.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "AIOHTTP_SO_KEEPALIVE": "true",
}


@dataclass
class Exchange:
    """The last request that litellm sent, and what came of it."""

    model: ModelSpec
    own_headers: Mapping[str, str]  # those that the agent's `params` give
    path: str | None = None  # None until a server has answered
    body: bytearray = field(default_factory=bytearray)  # of a response with status 200
    fault: Fault | None = None


_current: ContextVar[Exchange | None] = ContextVar("exchange", default=None)


@wraps(_send)
async def _watched_send(client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> httpx.Response:
    if (exchange := _current.get()) is None:
        return await _send(client, request, **options)
    _withhold_credentials(exchange, request)
    request.headers.update(login_header(str(request.url)))
    request.url = request.url.copy_with(userinfo=b"")
    exchange.path, exchange.body, exchange.fault = None, bytearray(), None
    options |= {"stream": True, "follow_redirects": False}
    try:
        async with asyncio.timeout(faults.REPLY_TIMEOUT), AsyncExitStack() as stack:
            if in_range_without_proxy(request.url.host):  # litellm's client would use the proxy
                client = await stack.enter_async_context(httpx.AsyncClient(transport=httpx.AsyncHTTPTransport()))
            response = await _send(client, request, **options)
            stack.push_async_callback(response.aclose)
            exchange.path = request.url.path
            async for piece in response.aiter_bytes():
                exchange.body += piece
                faults.refuse_oversized(len(exchange.body))
    except Fault as fault:
        exchange.fault = fault
        raise
    except (httpx.RequestError, TimeoutError) as error:
        exchange.fault = _network_fault(error)
        raise
    content, status = bytes(exchange.body), response.status_code
    if status != 200:
        exchange.fault = faults.from_response(status, content.decode(errors="replace"), response.headers)
    headers = [(name, value) for name, value in response.headers.items() if name != "content-encoding"]
    return httpx.Response(status, headers=headers, content=content, request=request)


def _network_fault(error: Exception) -> Fault:
    """litellm usually sends with aiohttp, whose own error says more."""
    if isinstance(error.__cause__, aiohttp.ClientError):
        return network_fault(error.__cause__)
    if isinstance(error, httpx.ReadTimeout | TimeoutError):
        return faults.timed_out()
    return faults.connection_failed(error, sent=not isinstance(error, NOT_CONNECTED))


def _withhold_credentials(exchange: Exchange, request: httpx.Request) -> None:
    """A server at a `base_url` gets no credential but the one that was named for it."""
    model = exchange.model
    if model.base_url and request.url.host == httpx.URL(model.base_url).host:
        allowed = [*(find_key(model) or ())[1:], *map(str, exchange.own_headers.values())]
        for name in CREDENTIAL_HEADERS:
            if name in request.headers and not request.headers[name].endswith(tuple(allowed)):
                del request.headers[name]


httpx.AsyncClient.send = _watched_send  # type: ignore[method-assign,assignment]


@contextmanager
def _importing_litellm() -> Iterator[None]:
    """The settings are only for the block: litellm takes them from the environment, which tasks would inherit."""
    before, collecting = {name: os.environ[name] for name in SETTINGS if name in os.environ}, gc.isenabled()
    os.environ.update(SETTINGS)
    gc.disable()  # the import makes a million objects that all stay
    try:
        yield
    finally:
        for name in SETTINGS:
            os.environ.pop(name, None)
        os.environ.update(before)
        gc.freeze()  # or the collector walks them again and again, and for two seconds at exit
        if collecting:
            gc.enable()


with _importing_litellm():
    import litellm
    from litellm.anthropic_beta_headers_manager import reload_beta_headers_config

    # These two would look at the environment later, and then download.
    reload_beta_headers_config()
    litellm.disable_hf_tokenizer_download = True
    litellm.suppress_debug_info = True


class LiteLLMModel:
    """litellm writes every request. A reply in one of the wire formats is streamed, and read as on the direct path.

    Other replies are not streamed, since litellm ends a stream that broke off as if it were whole.
    """

    def __init__(self, model: ModelSpec) -> None:
        self._model, self._streams = model, bool(formats(model))
        name = model.name.removeprefix(catalog.RESPONSES_PREFIX)
        responses = model.api == "responses" if model.api else needs_responses(model)
        model_id = f"{model.provider}/{catalog.RESPONSES_PREFIX}{name}" if responses else model.id
        if responses and not catalog.entry(model):  # or litellm would only pretend to stream
            litellm.register_model({f"openai/{name}": {"litellm_provider": "openai", "mode": "chat"}})
        base_url = model.base_url
        if base_url and model.provider == "anthropic":
            base_url = base_url.rstrip("/").removesuffix("/v1")  # litellm adds it in any case
        self._options = {"model": model_id, "api_base": base_url, "api_key": _key(model), "max_retries": 0}

    async def reply(self, request: Request) -> Reply:
        arguments = self._arguments(request)
        exchange = Exchange(self._model, request.params.get("extra_headers") or {})
        response = failure = None
        token = _current.set(exchange)
        try:
            response = await litellm.acompletion(**arguments)
            if self._streams and exchange.path is None and not exchange.fault:
                await anext(response)  # some of its streams connect only now
        except Exception as error:
            failure = error
        finally:
            _current.reset(token)
        if exchange.fault:
            too_long = isinstance(failure, litellm.exceptions.ContextWindowExceededError)
            raise TooLong(str(exchange.fault)) if too_long and type(exchange.fault) is Invalid else exchange.fault
        if failure and exchange.path is None:
            raise _unsent(failure) from failure
        if self._streams:
            return self._read_stream(exchange)
        if failure:
            raise _unreadable(exchange, failure) from failure
        return self._read_translation(exchange, response)

    async def close(self) -> None:
        """litellm shares its connections among all callers, and closes them at exit."""

    def _arguments(self, request: Request) -> dict[str, Json]:
        model, conversation = self._model, chat_completions.conversation(portable(self._model, request))
        is_gemini = model.provider.startswith(("gemini", "vertex_ai")) and "claude" not in model.name
        for function in (tool["function"] for tool in conversation.get("tools", ())):
            # A copy in any case, since litellm changes some schemas in place.
            function["parameters"] = rewritten_schema(function["parameters"], with_type if is_gemini else dict)
        if model.provider == "anthropic" or (model.provider != "openai" and "claude" in model.name):
            _mark_for_caching(conversation["messages"])
        streaming = {"stream": True} if model.provider == "anthropic" else chat_completions.STREAMING
        fixed = conversation | self._options | {"max_tokens": request.max_tokens} | (streaming if self._streams else {})
        return {"timeout": faults.SILENCE_TIMEOUT} | request.params | fixed

    def _read_stream(self, exchange: Exchange) -> Reply:
        wire = next(
            (each for each in (MESSAGES, RESPONSES) if (exchange.path or "").endswith(each.path)), chat_completions.CHAT
        )
        reader = wire.reader()
        reader.feed(bytes(exchange.body))
        return reader.finish(self._model.id)

    def _read_translation(self, exchange: Exchange, response: Any) -> Reply:
        completion = response.model_dump(exclude_none=True, warnings=False)
        tokens = chat_completions.read_usage(completion.get("usage"))
        if not (choices := completion["choices"]):
            raise Transient("the reply has no choices", maybe_billed=True, tokens=tokens)
        messages = [_without_copies(choice["message"]) for choice in choices]
        reply = replace(
            chat_completions.read_messages(self._model.id, messages), tokens=tokens, served=prices.served(completion)
        )
        # litellm calls every ending that it does not know "stop".
        reason = choices[0]["finish_reason"]
        if reason not in ("length", "content_filter"):
            native = choices[0].get("provider_specific_fields", {}).get("native_finish_reason")
            reason = _native_stop_reason(_json(exchange)) or native or reason
        return ended(reply, reason)


def _key(model: ModelSpec) -> str | None:
    """None leaves it to litellm, which knows how each provider's other kinds of token are sent."""
    if found := find_key(model):
        variable, key = found
        return key if model.api_key_env or variable.endswith("_API_KEY") else None
    return "none" if model.base_url else None  # without one, litellm would look for the provider's usual key


def _mark_for_caching(messages: list[dict[str, Json]]) -> None:
    """Mark the system prompt, which conversations share, the end of the last request, and the end of this one."""
    replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    places = {0, len(messages) - 1, *(place - 1 for place in replies[-1:])}
    for message in (messages[place] for place in places):
        if message["role"] == "tool":
            message |= CACHE_MARK
        elif message["role"] != "assistant":
            message["content"] = [{"type": "text", "text": message["content"]} | CACHE_MARK]


def _without_copies(message: dict[str, Json]) -> dict[str, Json]:
    """litellm repeats some fields of a message under `provider_specific_fields`."""
    specific = message.pop("provider_specific_fields", {})
    kept = {name: value for name, value in specific.items() if value and name not in message}
    return message | {"refusal": kept.pop("refusal", message.get("refusal")), "provider_specific_fields": kept}


def _json(exchange: Exchange) -> Json:
    with suppress(ValueError):
        return parse_json(exchange.body.decode(errors="replace"))
    return None


def _native_stop_reason(body: Json) -> str | None:
    match body:
        case (
            {"stopReason": str(reason)}  # Bedrock
            | {"candidates": [{"finishReason": str(reason)}, *_]}  # Gemini
            | {"choices": [{"finish_reason": str(reason)}, *_]}
            | {"stop_reason": str(reason)}  # Claude on other clouds
            | {"finish_reason": str(reason)}  # Cohere
        ):
            return reason
    return None


def _native_usage(body: Json) -> Tokens | None:
    match body:
        case {"usageMetadata": {"promptTokenCount": int(prompt), "totalTokenCount": int(total)} as usage}:
            return counted(prompt, total - prompt, usage.get("cachedContentTokenCount"))
        case {"usage": dict(usage)}:
            with suppress(*WRONG_SHAPE):
                return chat_completions.read_usage(usage)
    return None


def _unreadable(exchange: Exchange, error: Exception) -> Fault:
    """The provider answered 200, and litellm made no reply of it."""
    body = _json(exchange)
    match body:
        case {"error": reported} if reported:
            fault = faults.from_error(reported)
        case _:
            fault = Transient(f"the answer is not a usable reply: {_summary(error)}")
    fault.tokens, fault.maybe_billed = _native_usage(body), bool(_native_stop_reason(body))
    return fault


def _unsent(error: Exception) -> Fault:
    """litellm gives its own errors a status too, often 500. No provider was asked, so asking again cannot help."""
    lacks_access = isinstance(error, litellm.exceptions.AuthenticationError) or "credentials" in str(error).lower()
    return (Denied if lacks_access else Invalid)(f"litellm could not make the request: {_summary(error)}")


def _summary(error: Exception) -> str:
    return " ".join(shorten(str(error).partition("\nTraceback")[0], 1000).split())
