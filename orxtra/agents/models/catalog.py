"""What litellm's bundled files say about models. They are read without importing litellm, which takes seconds."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pydantic_core import from_json

from orxtra.core.data import Json
from orxtra.spec.agents import SCRIPTED, ModelSpec

MODELS_FILE = "model_prices_and_context_window_backup.json"
PROVIDERS_FILE = "provider_endpoints_support_backup.json"
RESPONSES_PREFIX = "responses/"  # litellm's way to ask for that API in a model's name
OWN_URLS = {"anthropic": "https://api.anthropic.com/v1", "openai": "https://api.openai.com/v1"}
URL_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
}


def entry(model: ModelSpec) -> dict[str, Json]:
    """Empty for a model that the table does not have. That of an alias also says `alias_of`."""
    return {} if model.provider == SCRIPTED else _entry(model.provider, model.name.removeprefix(RESPONSES_PREFIX))


def api_name(model: ModelSpec) -> str:
    """The name that is sent to the provider, which does not know litellm's aliases."""
    name: str = entry(model).get("alias_of", model.name)
    return name.removeprefix(RESPONSES_PREFIX)


def base_url(model: ModelSpec) -> str:
    given = (os.environ.get(name, "").strip() for name in URL_VARIABLES[model.provider])
    return model.base_url or next(filter(None, given), OWN_URLS[model.provider])


def context_window(model: ModelSpec) -> int | None:
    window = model.context_window or entry(model).get("max_input_tokens")
    return int(window) if window else None


@cache
def bundled(name: str) -> dict[str, Json]:
    package = find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    table: dict[str, Json] = from_json(Path(package.origin).with_name(name).read_bytes())  # faster than `json`
    return table


@cache
def _entry(provider: str, name: str) -> dict[str, Json]:
    table = bundled(MODELS_FILE)
    found: dict[str, Json] = table.get(f"{provider}/{name}") or table.get(name) or {}
    if target := found.get("alias_of"):
        aliased = _entry(provider, target.removeprefix(f"{provider}/"))
        return aliased and aliased | found
    # A bare name may be another provider's model, at another price.
    return found if found.get("litellm_provider", "").startswith(provider.removesuffix("_chat")) else {}
