"""Requests to a forge: one at a time, with the token for its own host only, and what each refusal means."""

import asyncio
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from orxtra import __version__
from orxtra.agents.models.direct import certificates
from orxtra.agents.models.faults import LOGIN_IN_URL, retry_after
from orxtra.agents.models.routing import proxy_for
from orxtra.core.data import Json, shorten
from orxtra.core.errors import WorkKept
from orxtra.core.limits import MIB

TIMEOUT = 120
MOST_REDIRECTS = 5
LONGEST_REPLY = 32 * MIB  # of a longer one, which only a log can be, the end is kept
UNTOLD_WAIT = 60  # after a rate limit that gives no time. It doubles while the limit lasts

_RATE_LIMIT = re.compile(r"rate limit|abuse detection|too quickly", re.IGNORECASE)
_GRAPHQL_LIMIT = re.compile(r'"type": ?"RATE_LIMIT')


class ForgeError(WorkKept):
    """The forge or git refuses, and another try would not help."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Outage(Exception):
    """The forge cannot answer now. It may have done what was asked. `until` is the end of a rate limit."""

    def __init__(self, message: str, until: float | None = None) -> None:
        super().__init__(message)
        self.until = until


@dataclass(frozen=True)
class Reply:
    status: int
    text: str
    headers: Mapping[str, str]
    next_page: str | None

    def json(self) -> Any:
        try:
            return json.loads(self.text)
        except ValueError:
            raise ForgeError(f"the forge's reply is not JSON: {self.explanation()}") from None

    def explanation(self) -> str:
        said = self.text
        with suppress(ValueError, LookupError, TypeError):
            error = json.loads(said)
            said = " ".join([error["message"], *map(str, error.get("errors") or ())])
        return " ".join(shorten(said, 500).split()) or "no explanation"


class Api:
    def __init__(self, url: str, headers: Mapping[str, str], *, between_writes: float = 0) -> None:
        self._url, self._headers, self._between_writes = URL(url), headers, between_writes
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=certificates()),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT),
        )
        self._turn, self._next_write = asyncio.Lock(), 0.0
        self._limited_until, self._limits_in_a_row = 0.0, 0

    async def close(self) -> None:
        await self._session.close()

    async def get(self, url: str, **query: str | int) -> Any:
        return (await self.request("GET", str(URL(url, encoded=True).update_query(query)))).json()

    async def post(self, url: str, **body: Json) -> Any:
        return (await self.request("POST", url, body)).json()

    async def request(self, method: str, url: str, body: Json = None, *, only_reads: bool = False) -> Reply:
        writes = method != "GET" and not only_reads
        async with self._turn:
            if time.time() < self._limited_until:
                raise Outage(f"{self._url.host} limits the rate of requests", self._limited_until)
            if writes:
                await asyncio.sleep(self._next_write - time.monotonic())
            try:
                reply = await self._send(method, URL(url, encoded=True), body)
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = LOGIN_IN_URL.sub("", str(error)) or type(error).__name__
                lasting = isinstance(error, aiohttp.ClientConnectorCertificateError)
                raise (ForgeError if lasting else Outage)(f"{self._url.host} cannot be reached: {cause}") from error
            if writes:
                self._next_write = time.monotonic() + self._between_writes
            self._note_limits(reply)
        if reply.status < 300 and not _is_limited(reply):
            return reply
        message = f"{self._url.host} answers {method} {URL(url).path} with {reply.status}: {reply.explanation()}"
        if _is_limited(reply):
            raise Outage(message, self._limited_until)
        raise Outage(message) if reply.status == 408 or reply.status >= 500 else ForgeError(message, reply.status)

    async def _send(self, method: str, url: URL, body: Json) -> Reply:
        """aiohttp would follow the redirect of a renamed repository with a GET, whatever the method was."""
        for _ in range(MOST_REDIRECTS):
            at_home = (url.scheme, url.host, url.port) == (self._url.scheme, self._url.host, self._url.port)
            if not (at_home or method == "GET"):
                raise ForgeError(f"the forge redirects to {url.origin()}: if that is its address, name it in [forge]")
            headers = {"User-Agent": f"orxtra/{__version__}", **(self._headers if at_home else {})}
            proxy = proxy_for(url.scheme, url.raw_authority)
            async with self._session.request(
                method, url, json=body, headers=headers, proxy=proxy, allow_redirects=False
            ) as response:
                if response.status in (301, 302, 307, 308) and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"], encoded=True))
                    continue
                content = bytearray()
                async for piece in response.content.iter_any():
                    content += piece
                    del content[:-LONGEST_REPLY]
                following = str(link["url"]) if (link := response.links.get("next")) else None
                return Reply(response.status, content.decode(errors="replace"), response.headers, following)
        raise ForgeError(f"{self._url.host} redirects more than {MOST_REDIRECTS} times")

    def _note_limits(self, reply: Reply) -> None:
        """No request is made while the forge has said that it would refuse one."""
        headers, refused, now = reply.headers, _is_limited(reply), time.time()
        reset = headers.get("x-ratelimit-reset", "") if headers.get("x-ratelimit-remaining") == "0" else ""
        if refused and (seconds := retry_after(headers, "")) is not None:
            self._limited_until = now + max(seconds, 1)
        elif reset.isdecimal():
            self._limited_until = max(int(reset), now) + 1
        elif refused:
            self._limited_until = now + UNTOLD_WAIT * 2**self._limits_in_a_row
        self._limits_in_a_row = self._limits_in_a_row + 1 if refused else 0


def _is_limited(reply: Reply) -> bool:
    if reply.status == 200:  # GraphQL gives its errors this status
        return bool(_GRAPHQL_LIMIT.search(reply.text))
    told = "retry-after" in reply.headers or reply.headers.get("x-ratelimit-remaining") == "0"
    in_words = reply.status in (403, 422) and bool(_RATE_LIMIT.search(reply.text))
    return reply.status == 429 or (reply.status in (403, 503) and told) or in_words
