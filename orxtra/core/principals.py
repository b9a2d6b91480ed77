"""How principals are named: `system`, or KIND:NAME."""

from collections.abc import Collection

from orxtra.core.events import SYSTEM

CONSUMER, SOURCE = "consumer", "source"
BUILT_IN_KINDS = (SYSTEM, "run", CONSUMER, SOURCE)


def check_principal(principal: str, own_kinds: Collection[str]) -> None:
    """Raise ValueError unless its kind is built in, or is one of the workspace's own."""
    kind, _, name = principal.partition(":")
    kinds = (*BUILT_IN_KINDS, *own_kinds)
    if principal != SYSTEM and (not name or kind == SYSTEM):
        raise ValueError(f"{principal!r} is not a principal: write system, or KIND:NAME such as consumer:ops")
    if kind not in kinds:
        known = ", ".join(kinds)
        raise ValueError(f"{kind!r} is not a kind of principal ({known}); `principal_kinds` in orxtra.toml adds more")


def consumer_principal(name: str) -> str:
    """`ops` is short for `consumer:ops`. A consumer of one of the workspace's own kinds is named in full."""
    return name if ":" in name else f"{CONSUMER}:{name}"


def source_principal(slug: str) -> str:
    return f"{SOURCE}:{slug.removeprefix(f'{SOURCE}:')}"
