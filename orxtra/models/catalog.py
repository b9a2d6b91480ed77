"""What litellm's bundled files say about models. They are read where they lie: importing litellm takes seconds."""

import json
import mmap
from decimal import Decimal
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from orxtra.core.data import Json
from orxtra.spec.agents import ModelSpec

MODELS_FILE = "model_prices_and_context_window_backup.json"
PROVIDERS_FILE = "provider_endpoints_support_backup.json"
LONGEST_ENTRY = 64 * 1024


def context_window(model: ModelSpec) -> int | None:
    window = model.context_window or entry(model.provider, model.name).get("max_input_tokens")
    return int(window) if window else None


@cache
def entry(provider: str, name: str) -> dict[str, Json]:
    """Empty for a model that the table does not have. That of an alias also says `alias_of`."""
    found = _find(f"{provider}/{name}") or _find(name)
    if target := found.get("alias_of"):
        return entry(provider, target.removeprefix(f"{provider}/")) | found
    # A bare name may be another provider's model, at another price.
    return found if found.get("litellm_provider", "").startswith(provider.removesuffix("_chat")) else {}


def provider_names() -> list[str]:
    return list(json.loads(bundled(PROVIDERS_FILE).read_bytes())["providers"])


def bundled(name: str) -> Path:
    package = find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    return Path(package.origin).with_name(name)


def _find(key: str) -> dict[str, Json]:
    """Parse one entry only. The whole 5 MB would add a fifth to the start of a run."""
    label = f"{json.dumps(key)}:".encode()
    with bundled(MODELS_FILE).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as table:
        start = len(table)
        while (start := table.rfind(label, 0, start)) >= 0:
            text = table[start + len(label) : start + LONGEST_ENTRY].decode(errors="replace").lstrip()
            value, _ = json.JSONDecoder(parse_float=Decimal).raw_decode(text)
            if isinstance(value, dict) and ("litellm_provider" in value or "alias_of" in value):
                return value
    return {}
