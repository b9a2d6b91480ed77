"""The direct path: a request in one of the wire formats, sent without litellm and its seconds of import."""

import json
import os
import platform
import socket
import ssl
from collections.abc import Mapping

import aiohttp
from pydantic_core import PydanticSerializationError, to_json

from orxtra.agents.models import faults
from orxtra.agents.models.interface import Fault, Invalid, Reply, Request
from orxtra.agents.models.routing import account_headers, address_of, proxy_for
from orxtra.agents.models.wire.base import WireFormat
from orxtra.agents.models.wire.messages import MESSAGES, version_headers
from orxtra.agents.models.wire.portable import portable
from orxtra.core.data import Json
from orxtra.spec.agents import ModelSpec

CONNECT_TIMEOUT = 30.0
KEEP_ALIVE_AFTER = 60  # seconds; NAT gateways forget a silent connection after a few minutes
LONGEST_ERROR = 64 * 1024
# After any other error, the provider may have the request.
NOT_CONNECTED = (
    *(aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError),
    *(aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError),
)


class DirectModel:
    def __init__(self, model: ModelSpec, wire: WireFormat) -> None:
        self._model, self._wire, self._address = model, wire, address_of(model, wire)
        self._headers, self._proxy = account_headers(model), proxy_for(self._address.scheme, self._address.netloc)
        # The session must have no headers of its own: aiohttp shows those to a proxy, in clear text, in `CONNECT`.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=certificates(), socket_factory=_keep_alive_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(
                total=faults.REPLY_TIMEOUT, sock_read=faults.SILENCE_TIMEOUT, sock_connect=CONNECT_TIMEOUT
            ),
        )

    async def reply(self, request: Request) -> Reply:
        body = _encoded(self._wire.body(self._model, portable(self._model, request)))
        headers = version_headers(request.params) if self._wire is MESSAGES else {}
        try:
            async with await self.post(body, headers) as response:
                if response.status != 200:
                    raise faults.from_response(response.status, await error_text(response), response.headers)
                return await self._read(response)
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
            raise Invalid(f"{self._address.geturl()}, or the proxy for it, is not an HTTP address") from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise network_fault(error) from error

    async def post(
        self, body: bytes, headers: Mapping[str, str], query: Mapping[str, str] | None = None, subpath: str = ""
    ) -> aiohttp.ClientResponse:
        """With the account's key. The gateway sends its programs' requests through this too."""
        return await self._session.post(
            self._address._replace(path=self._address.path + subpath).geturl(),
            params=query,
            data=aiohttp.BytesPayload(body, content_type="application/json"),
            headers={**headers, **self._headers},
            proxy=self._proxy,
            allow_redirects=False,
        )

    async def close(self) -> None:
        await self._session.close()

    async def _read(self, response: aiohttp.ClientResponse) -> Reply:
        reader = self._wire.reader()
        try:
            async for piece in response.content.iter_any():
                reader.feed(piece)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise reader.charged(network_fault(error)) from error
        return reader.finish(self._model.id)


async def error_text(response: aiohttp.ClientResponse) -> str:
    content = b""
    while piece := await response.content.read(LONGEST_ERROR - len(content)):
        content += piece
    return content.decode(errors="replace")


def network_fault(error: Exception) -> Fault:
    sent = not isinstance(error, NOT_CONNECTED)
    return (
        faults.timed_out() if sent and isinstance(error, TimeoutError) else faults.connection_failed(error, sent=sent)
    )


def _encoded(body: Json) -> bytes:
    try:
        return to_json(body)  # several times as fast as `json`, and each request repeats the whole conversation
    except PydanticSerializationError:  # half of a surrogate pair, which JSON can express and UTF-8 cannot
        return json.dumps(body).encode()


def certificates() -> ssl.SSLContext | bool:
    """macOS keeps them in its keychain, where OpenSSL does not look. Elsewhere OpenSSL's defaults are the system's."""
    if platform.system() != "Darwin" or os.environ.get("SSL_CERT_FILE"):
        return True
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _keep_alive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, *_ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # the second is macOS's name for the first
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), KEEP_ALIVE_AFTER)
    return made
