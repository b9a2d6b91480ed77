"""What tokens cost: the prices under `[models]` where they are given, and litellm's table for the rest."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache

from orxtra.core.data import Json
from orxtra.core.money import ZERO, Spending, Tokens
from orxtra.models import catalog
from orxtra.models.scripted import SCRIPTED
from orxtra.spec.agents import ModelSpec

MILLION = 1_000_000
TABLE_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
LONG_PROMPT_FIELD = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars for one token."""

    input: Decimal = ZERO
    output: Decimal = ZERO
    cache_read: Decimal = ZERO
    cache_write: Decimal = ZERO


def is_priced(model: ModelSpec) -> bool:
    return bool(_tiers(model))


def cost(model: ModelSpec, tokens: Tokens) -> Spending:
    if not (reached := _rates_up_to(model, tokens.input)):
        return Spending(tokens, unpriced=True)
    rates = reached[-1]
    uncached = max(tokens.input - tokens.cache_read - tokens.cache_write, 0)
    cached_cost = tokens.cache_read * rates.cache_read + tokens.cache_write * rates.cache_write
    return Spending(tokens, uncached * rates.input + cached_cost + tokens.output * rates.output)


def highest_cost(model: ModelSpec, tokens: Tokens) -> Spending:
    """The most that up to so many tokens can cost, however the cache treats them."""
    if not (reached := _rates_up_to(model, tokens.input)):
        return Spending(tokens, unpriced=True, estimated=True)
    dearest_input = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
    dearest_output = max(rates.output for rates in reached)
    return Spending(tokens, tokens.input * dearest_input + tokens.output * dearest_output, estimated=True)


def _rates_up_to(model: ModelSpec, input_tokens: int) -> list[Rates]:
    return [rates for above, rates in _tiers(model) if not above or input_tokens > above]


@cache
def _tiers(model: ModelSpec) -> list[tuple[int, Rates]]:
    """Each set of rates, after the length of prompt above which it applies. None at all for an unpriced model."""
    if model.provider == SCRIPTED:
        return [(0, Rates())]
    given = {kind: price / MILLION for kind in TABLE_FIELDS if (price := getattr(model, f"{kind}_price")) is not None}
    tiers = []
    listed: dict[str, Decimal] = {}
    for above, changes in sorted(_listed_tiers(catalog.entry(model.provider, model.name)).items()):
        listed |= changes
        prices = listed | given
        if not {"input", "output"} <= prices.keys():
            return []
        # The table has 0 where writing to the cache costs nothing extra.
        cache_write = given.get("cache_write", listed.get("cache_write") or prices["input"])
        tiers.append((above, Rates(**{"cache_read": prices["input"]} | prices | {"cache_write": cache_write})))
    return tiers


def _listed_tiers(entry: dict[str, Json]) -> dict[int, dict[str, Decimal]]:
    """The table has two ways to say that long prompts cost more."""
    tiers = {0: _listed(entry)}
    for match in filter(None, map(LONG_PROMPT_FIELD.fullmatch, entry)):
        tiers[int(match[2]) * 1000] = _listed(entry, suffix=match[1])
    for tier in entry.get("tiered_pricing", ()):
        above = int(tier.get("range", [0])[0])
        tiers[above] = tiers.get(above, {}) | _listed(tier)
    return tiers


def _listed(fields: dict[str, Json], suffix: str = "") -> dict[str, Decimal]:
    prices = {kind: fields.get(name + suffix) for kind, name in TABLE_FIELDS.items()}
    return {kind: Decimal(price) for kind, price in prices.items() if price is not None}
