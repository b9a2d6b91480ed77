"""A plain OpenAI-compatible chat endpoint, called without litellm, whose import and cost per call it saves."""

import json
import os
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from orxtra.core.data import Json, parse_json
from orxtra.models import chat, faults
from orxtra.models.interface import Fault, Invalid, Reply, Request, Transient
from orxtra.models.keys import find_key
from orxtra.spec.agents import ModelSpec

DEFAULT_BASE_URL = "https://api.openai.com/v1"
CONNECT_TIMEOUT = 30.0

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class DirectModel:
    def __init__(self, model: ModelSpec) -> None:
        self._model = model
        base_url = model.base_url or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
        self._url = f"{(base_url or DEFAULT_BASE_URL).strip().rstrip('/')}/chat/completions"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_headers(model),
            proxy=_proxy(self._url),
            timeout=aiohttp.ClientTimeout(total=faults.REQUEST_TIMEOUT, sock_connect=CONNECT_TIMEOUT),
        )

    async def reply(self, request: Request) -> Reply:
        body = _to_json(chat.body(self._model, request) | {"model": self._model.name}).encode()
        try:
            async with self._session.post(
                self._url, data=aiohttp.BytesPayload(body), allow_redirects=False
            ) as response:
                content = (await response.read()).decode(errors="replace")
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            raise Invalid(f"{self._url} is not an HTTP address") from error
        except aiohttp.ClientError as error:
            raise Transient(f"the connection failed: {error}") from error
        except TimeoutError as error:
            raise faults.timed_out() from error
        if response.status != 200:
            raise faults.from_response(response.status, content, response.headers)
        completion = None
        try:
            completion = parse_json(content)
            return chat.read_reply(self._model, completion)
        except ValueError as error:
            raise _fault_in_body(completion, content) from error

    async def close(self) -> None:
        await self._session.close()


def _headers(model: ModelSpec) -> dict[str, str]:
    key = find_key(model)
    headers = {
        "Content-Type": "application/json",
        "Authorization": key and f"Bearer {key[1]}",
        "OpenAI-Organization": os.environ.get("OPENAI_ORGANIZATION") or os.environ.get("OPENAI_ORG_ID"),
        "OpenAI-Project": os.environ.get("OPENAI_PROJECT_ID"),
    }
    return {name: value for name, value in headers.items() if value}


def _proxy(url: str) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do it in a thread for every request, and read `.netrc` too."""
    address, proxies = urlsplit(url), getproxies()
    return None if proxy_bypass(address.netloc) else proxies.get(address.scheme) or proxies.get("all")


def _fault_in_body(completion: Json, content: str) -> Fault:
    """A gateway that has already sent its 200 reports the provider's error in the body."""
    match completion:
        case {"error": {"code": int(status)}}:
            return faults.from_response(status, content, {})
    return Transient(f"the answer is not a chat completion: {content[:200]!r}")
