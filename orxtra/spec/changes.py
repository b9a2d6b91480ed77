"""Whether what a task does has changed, for `resume --reload` and the cache."""

from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from typing import Any

from orxtra.spec.agents import AgentSpec, ModelSpec, TeamSpec
from orxtra.spec.task_spec import KEYS, TaskSpec
from orxtra.spec.template import Reference, Source, Template, parts_of

_IGNORED = frozenset(
    {name for name, key in KEYS.items() if not key.reruns} | {"location", "token_budget", "max_steps"}  # an agent's
)
_KEYS = [each.name for each in fields(TaskSpec) if each.name not in _IGNORED and each.name != "action"]


def changed_keys(old: TaskSpec, new: TaskSpec) -> set[str]:
    """Names of fields, "output" for a group's, and "items" for a list. Children are not compared: ask of each."""
    changed = {key for key in _KEYS if _differ(getattr(old, key), getattr(new, key))}
    before, after = old.action, new.action
    if type(before) is not type(after):
        return changed | {"action"}
    for name in set(_compared(before, _IGNORED)) - {"children", "each"}:
        if _differ(getattr(before, name), getattr(after, name)):
            changed.add(name if name in ("output", "items") else "action")
    return changed


def _differ(old: object, new: object) -> bool:
    return old != new and comparable(old) != comparable(new)


def comparable(value: object, ignored: frozenset[str] = _IGNORED) -> object:
    """The value less what does not bear on a result, such as a price or a reviewer's time-out."""
    match value:
        case Template():
            return value
        case ModelSpec():
            return value.id
        case [ModelSpec() as first, *_]:  # adding a fallback is how a person answers a provider's outage
            return first.id
        case TeamSpec():
            return (
                value.name,
                value.topology,
                comparable(value.overseer, ignored),
                comparable(value.agents, ignored),
                value.checks,
            )
        case dict():
            return {key: comparable(each, ignored) for key, each in value.items()}
        case list() | tuple():
            return [comparable(each, ignored) for each in value]
        case _ if is_dataclass(value):
            # By names, and without what is left at its default, so that a cache outlives a new key or a moved class.
            kept = {name: getattr(value, name) for name in _compared(value, ignored)}
            own = {name: each for name, each in kept.items() if each != _defaults(value.__class__)[name]}
            return type(value).__name__, comparable(own, ignored)
    return value


@cache
def _defaults(kind: Any) -> dict[str, object]:
    return {it.name: getattr(kind, it.name, MISSING) if it.default is MISSING else it.default for it in fields(kind)}


def _compared(value: Any, ignored: frozenset[str]) -> list[str]:
    return [each.name for each in fields(value) if each.compare and each.name not in ignored]


def definition_of(spec: TaskSpec) -> str:
    """All that bears on its result. Unlike a reload, a later run must notice a changed `setup` or constraint."""
    return repr(comparable(spec, _IGNORED - {"setup", "teardown", "constraints", "team", "sources", "generates"}))


def outside_references(value: object, depth: int = -1) -> Iterator[Reference]:
    """The placeholders in a spec, at any depth, whose values come from outside it, as seen from the spec itself."""
    match value:
        case Reference(source=Source.INPUT | Source.ITEM) if value.up >= depth:
            yield replace(value, up=value.up - depth)
        case Reference() if value.source.is_of_a_task and value.up > depth:
            yield replace(value, up=value.up - depth)
        case Reference(source=Source.RUN_ID):
            yield replace(value, up=0)
        case Reference() | AgentSpec() | TeamSpec():
            return
        case _:
            for each in parts_of(value):
                yield from outside_references(each, depth + isinstance(value, TaskSpec))
