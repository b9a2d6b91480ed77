"""Which way a request goes: in which wire format, to which address, and with which key."""

import os
import re
from base64 import b64encode
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from orxtra.agents.models import catalog
from orxtra.agents.models.wire.base import WireFormat, filled
from orxtra.agents.models.wire.chat_completions import CHAT
from orxtra.agents.models.wire.messages import MESSAGES
from orxtra.agents.models.wire.responses import RESPONSES
from orxtra.spec.agents import ModelSpec

GPT_VERSION = re.compile(r"gpt-(?!35)(\d+)(?:\.(\d+))?(?:-|$)")  # gpt-35 is Azure's name for 3.5

# The variables that litellm reads. Providers that are not here need no key, or sign in by other means.
KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "azure": ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_SECRET"),
    "cerebras": ("CEREBRAS_API_KEY",),
    "cohere": ("COHERE_API_KEY", "CO_API_KEY"),
    "deepinfra": ("DEEPINFRA_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "fireworks_ai": ("FIREWORKS_AI_API_KEY", "FIREWORKS_API_KEY", "FIREWORKSAI_API_KEY", "FIREWORKS_AI_TOKEN"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "moonshot": ("MOONSHOT_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY", "OR_API_KEY"),
    "perplexity": ("PERPLEXITYAI_API_KEY", "PERPLEXITY_API_KEY"),
    "together_ai": ("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_TOKEN"),
    "xai": ("XAI_API_KEY",),
}


def direct_format(model: ModelSpec, params: Collection[str]) -> WireFormat | None:
    """None means that the request needs litellm, or is scripted."""
    fitting = [wire for wire in formats(model) if wire.params.issuperset(params) and not model.via]
    return RESPONSES if RESPONSES in fitting and needs_responses(model, params) else next(iter(fitting), None)


def needs_responses(model: ModelSpec, params: Collection[str] = ()) -> bool:
    """Whether Chat Completions refuses it tools: from gpt-5.4 on with an effort, and from gpt-5.6 on by default."""
    version = GPT_VERSION.match(model.name) if model.provider == "openai" else None
    oldest = (5, 4) if "reasoning_effort" in params else (5, 6)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= oldest)


def formats(model: ModelSpec) -> tuple[WireFormat, ...]:
    """The wire formats that the model speaks at its address, the best first."""
    if model.provider != "openai":
        return (MESSAGES,) if model.provider == "anthropic" else ()
    if model.api:
        return (RESPONSES,) if model.api == "responses" else (CHAT,)
    entry = catalog.entry(model)
    if entry.get("mode") == "responses" or model.name.startswith(catalog.RESPONSES_PREFIX):
        return (RESPONSES,)
    if entry.get("mode", "chat") != "chat":
        return ()
    # Only Responses keeps a model's reasoning from one call to the next. Models that do not reason gain nothing by it.
    at_openai = f".{urlsplit(catalog.base_url(model)).hostname}".endswith(".api.openai.com")
    if needs_responses(model) or (at_openai and (entry.get("supports_reasoning") or not entry)):
        return (RESPONSES, CHAT)
    return (CHAT, RESPONSES) if needs_responses(model, ["reasoning_effort"]) else (CHAT,)


def key_variables(model: ModelSpec) -> tuple[str, ...]:
    """The provider's usual key is for the provider's own address, so a model with a `base_url` never gets it."""
    if model.api_key_env:
        return (model.api_key_env,)
    return () if model.base_url else KEY_VARIABLES.get(model.provider, ())


def find_key(model: ModelSpec) -> tuple[str, str] | None:
    """The variable and its value, less the line end that a pasted key often has."""
    return next(((name, key) for name in key_variables(model) if (key := os.environ.get(name, "").strip())), None)


def address_of(model: ModelSpec, wire: WireFormat) -> SplitResult:
    """Without any password, so it can be shown."""
    address = urlsplit(catalog.base_url(model))
    path = address.path.rstrip("/").removesuffix(wire.path)
    if model.provider == "anthropic" and not path.endswith("/v1"):  # by its convention, a base URL has no version
        path += "/v1"
    return address._replace(netloc=address.netloc.rpartition("@")[2], path=path + wire.path)


def login_header(url: str) -> dict[str, str]:
    """For a user and password in the URL. HTTP clients refuse those beside an `Authorization` header."""
    address = urlsplit(url)
    if address.username is None:
        return {}
    login = unquote(f"{address.username}:{address.password or ''}")
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


def account_headers(model: ModelSpec) -> dict[str, str]:
    headers = {}
    if found := find_key(model):
        variable, key = found
        is_bearer = model.provider != "anthropic" or variable == "ANTHROPIC_AUTH_TOKEN"
        headers = {"Authorization": f"Bearer {key}"} if is_bearer else {"x-api-key": key}
    if model.provider == "openai" and not model.base_url:
        headers["OpenAI-Organization"] = os.environ.get("OPENAI_ORGANIZATION") or os.environ.get("OPENAI_ORG_ID", "")
        headers["OpenAI-Project"] = os.environ.get("OPENAI_PROJECT_ID", "")
    return filled(headers) | login_header(catalog.base_url(model))


def in_range_without_proxy(host: str) -> bool:
    """Whether it is an address in a range of `NO_PROXY`, such as 10.0.0.0/8. urllib compares only names."""
    for entry in getproxies().get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return False


def proxy_for(scheme: str, host: str) -> str | None:
    """Looked up once. aiohttp's `trust_env` would do it in a thread for every request, and read `.netrc` too."""
    proxies = getproxies()
    bypassed = proxy_bypass(host) or in_range_without_proxy(urlsplit(f"//{host}").hostname or "")
    proxy = None if bypassed else proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
