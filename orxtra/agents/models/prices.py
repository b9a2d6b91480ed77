"""What tokens cost: the prices under `[models]` where they are given, and litellm's table for the rest."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cache
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import urlsplit

from orxtra.agents.models import catalog
from orxtra.agents.models.interface import Fault, Reply
from orxtra.core.data import Json
from orxtra.core.money import ZERO, Spending, Tokens
from orxtra.spec.agents import SCRIPTED, ModelSpec

MILLION = 1_000_000
TABLE_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
LONG_PROMPT_FIELD = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
STANDARD_TIERS = ("auto", "default", "standard", "standard_only", "on_demand")
NO_PARAMS: Mapping[str, Json] = MappingProxyType({})
SERVICE_FIELDS = ("service_tier", "speed", "inference_geo")  # the same in a request and in its reply
NO_SURCHARGE = ("standard", "global", "not_available")
# The dearest that an account's own settings can choose, where a request leaves it open.
ACCOUNT_CHOICES = {"openai": ("service_tier", "priority"), "anthropic": ("inference_geo", "us")}
OPENAI_REGION = re.compile(r"(\w+)\.api\.openai\.com")

# These are billed beside the reply's token counts, or at rates that the counts do not show.
BILLED_APART = (
    *("mcp_servers", "container", "fallbacks", "compaction"),
    *("web_search_options", "audio", "prediction", "background"),
)
USUAL_CACHE_LIFETIMES = ("5m", "30m")  # Anthropic's and OpenAI's
# The provider only describes these tools to the model. It charges for the tools that it runs itself.
CLIENT_TOOL = re.compile(r"function|custom|namespace|local_shell|apply_patch|(bash|text_editor|memory)_\d+")


class Rates(NamedTuple):
    """US dollars for one token."""

    input: Decimal = ZERO
    output: Decimal = ZERO
    cache_read: Decimal = ZERO
    cache_write: Decimal = ZERO


class Service(NamedTuple):
    """What a request's parameters ask for that changes its price."""

    tier: str | None = None
    surcharges: tuple[str, ...] = ()  # by the table's names for them
    region: str | None = None  # OpenAI's, which its address names


def is_priced(model: ModelSpec, params: Mapping[str, Json] = NO_PARAMS) -> bool:
    return bool(_tiers(model, _service(model, params)))


def served(body: Mapping[str, Json]) -> dict[str, str]:
    """The tier, speed and region that a reply, or an event of its stream, names."""
    inner = body.get("response") or body.get("message")
    whole = inner if isinstance(inner, dict) else body
    named = {**whole, **usage} if isinstance(usage := whole.get("usage"), dict) else whole
    return {name: named[name] for name in SERVICE_FIELDS if isinstance(named.get(name), str) and named[name] != "auto"}


def charge(model: ModelSpec, params: Mapping[str, Json], outcome: Reply | Fault, worst: Spending) -> Spending | None:
    """What to book for a request that reserved `worst`, however it ended. None if it was free."""
    if not outcome.tokens:
        return replace(worst, estimated=True) if isinstance(outcome, Reply) or outcome.maybe_billed else None
    spent = cost(model, outcome.tokens, _flat(params) | outcome.served)
    if spent.unpriced and not worst.unpriced:  # the table lacks the tier that the reply names
        return highest_cost(model, outcome.tokens, _flat(params) | {"n": 1})
    return replace(spent, unpriced=True) if worst.unpriced else spent


def cost(model: ModelSpec, tokens: Tokens, params: Mapping[str, Json] = NO_PARAMS) -> Spending:
    if not (reached := _rates_up_to(model, params, tokens.input)):
        return Spending(tokens, unpriced=True)
    rates = reached[-1]
    uncached = max(tokens.input - tokens.cache_read - tokens.cache_write, 0)
    cached_cost = tokens.cache_read * rates.cache_read + tokens.cache_write * rates.cache_write
    return Spending(tokens, uncached * rates.input + cached_cost + tokens.output * rates.output)


def highest_cost(model: ModelSpec, tokens: Tokens, params: Mapping[str, Json] = NO_PARAMS) -> Spending:
    """The most that up to so many tokens can cost, whatever the cache and the account's settings do."""
    asked = _flat(params)
    if (choices := int(asked.get("n") or 1)) > 1:
        tokens = replace(tokens, output=tokens.output * choices)
    if not (reached := _rates_up_to(model, asked, tokens.input)):
        return Spending(tokens, unpriced=True, estimated=True)
    name, dearest = ACCOUNT_CHOICES.get(model.provider, ("", ""))
    if name and asked.get(name) in (None, "auto"):
        reached += _rates_up_to(model, asked | {name: dearest}, tokens.input)
    dearest_input = max(max(rates.input, rates.cache_read, rates.cache_write) for rates in reached)
    most = tokens.input * dearest_input + tokens.output * max(rates.output for rates in reached)
    return Spending(tokens, most, unpriced=any(unpriced_parts(asked)), estimated=True)


def unpriced_parts(params: Mapping[str, Json]) -> Iterator[str]:
    """Names what a request asks for that the prices of its tokens do not cover."""
    asked = _flat(params)
    yield from (f"`{name}`" for name in BILLED_APART if asked.get(name) not in (None, False, []))
    for tool in offered_tools(asked):
        if not (CLIENT_TOOL.fullmatch(tool.get("type") or "custom") or tool.get("execution") == "client"):
            yield f"the tool {tool['type']}, which the provider runs"
    for options in (asked.get("cache_control"), asked.get("prompt_cache_options")):
        if isinstance(options, dict) and options.get("ttl") not in (None, *USUAL_CACHE_LIFETIMES):
            yield f"a cache that lasts {options['ttl']}"


def offered_tools(body: Mapping[str, Json]) -> list[Json]:
    """A request to Responses may also list tools among its input."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    return [tool for holder in (body, *items) for tool in holder.get("tools") or ()]


def _flat(params: Mapping[str, Json]) -> dict[str, Json]:
    """litellm sends what is under `extra_body` as fields of the request."""
    flat = dict(params)
    return flat | extra if isinstance(extra := flat.pop("extra_body", None), dict) else flat


def _rates_up_to(model: ModelSpec, params: Mapping[str, Json], input_tokens: int) -> list[Rates]:
    return [rates for above, rates in _tiers(model, _service(model, params)) if not above or input_tokens > above]


def _service(model: ModelSpec, params: Mapping[str, Json]) -> Service:
    asked = _flat(params)
    tier = asked.get("service_tier") or asked.get("serviceTier")
    tier = str(tier.get("type") if isinstance(tier, dict) else tier or "default").lower()
    surcharges = (str(asked[name]) for name in ("speed", "inference_geo") if asked.get(name))
    standard = tier in STANDARD_TIERS or model.provider == "anthropic"  # its priority is paid for in advance
    return Service(
        tier=None if standard else "priority" if tier == "fast" else tier,
        surcharges=tuple(each for each in surcharges if each not in NO_SURCHARGE),
        region=_region(catalog.base_url(model)) if model.provider == "openai" else None,
    )


@cache
def _region(url: str) -> str | None:
    found = OPENAI_REGION.fullmatch(urlsplit(url).hostname or "")
    return found[1] if found else None


def _factors(entry: dict[str, Json], service: Service) -> dict[str, Decimal] | None:
    """By how much the service multiplies each standard price. None if the table does not say."""
    standard = _listed(entry)
    at_tier = _listed(entry, suffix=f"_{service.tier}") if service.tier else {}
    ratios = {kind: price / standard[kind] for kind, price in at_tier.items() if standard.get(kind)}
    known = entry.get("provider_specific_entry") or {}
    if (service.tier not in (None, "flex") and "input" not in ratios) or not known.keys() >= set(service.surcharges):
        return None
    surcharge = math.prod(Decimal(str(known[name])) for name in service.surcharges)
    surcharge *= Decimal(str(entry.get(f"regional_processing_uplift_multiplier_{service.region}", 1)))
    return {kind: ratios.get(kind, ratios.get("input", Decimal(1))) * surcharge for kind in TABLE_FIELDS}


@cache
def _tiers(model: ModelSpec, service: Service) -> list[tuple[int, Rates]]:
    """Each set of rates, after the length of prompt above which it applies. None at all for an unpriced model."""
    if model.provider == SCRIPTED:
        return [(0, Rates())]
    given = {kind: price / MILLION for kind in TABLE_FIELDS if (price := getattr(model, f"{kind}_price")) is not None}
    entry = catalog.entry(model)
    factors = _factors(entry, service)
    tiers = []
    listed: dict[str, Decimal] = {}
    for above, changes in sorted(_listed_tiers(entry).items()):
        listed |= {kind: price * factors[kind] for kind, price in changes.items()} if factors else {}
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
    return {kind: Decimal(str(price)) for kind, price in prices.items() if price is not None}
