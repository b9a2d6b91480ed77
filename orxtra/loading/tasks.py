"""Reads a task's table: which kind it is, that kind's keys, and the keys that any task may have."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from pydantic import ValidationError

from orxtra.kinds.group import RunGroup
from orxtra.loading import catalog
from orxtra.spec.context import Context, Settings, TaskTable
from orxtra.spec.documents import ErrorReport, KeyPath, SourceLocation
from orxtra.spec.keys import Key, validated, values_of
from orxtra.spec.placeholders import NameScope
from orxtra.spec.task_spec import KEYS, STAGES, Action, Check, Isolation, TaskSpec

_SETTINGS = frozenset(name for name, key in KEYS.items() if key.field) - {"name"}
_INHERITED = frozenset(name for name, key in KEYS.items() if key.inherited)
_OF_THE_WHOLE = frozenset(name for name, key in KEYS.items() if not key.per_item)
_OF_EACH_TRY = ("postchecks", "output_schema", "retry", "backoff", "timeout", "protect", "isolate")
# Takes the place of a task with an error, so that what names it gets no second error. The plan is never handed out.
_BROKEN = RunGroup()


def read_task(location: SourceLocation, scope: NameScope, context: Context, previous: str | None) -> TaskSpec:
    written = location.value
    kind, keys, errors = _kind_of(tuple(written))
    values = checked_values(written, keys)
    if not values or "name" not in values:
        from orxtra.loading.hints import any_task

        values = values_of(validated(any_task(), location))
    for steps, message in errors:
        location.at(*steps).error(message)
    if not values:
        return TaskSpec(name=scope.name, action=_BROKEN)
    assert scope.siblings
    name, depends_on, items = values["name"], scope.siblings.depends_on[scope.name], values.get("for_each")
    has_items = "for_each" in written
    own_scope = scope.item(is_row=isinstance(items, dict) and "csv" in items) if has_items else scope
    table = TaskTable(location, own_scope, values, context=context_inside(values, location, context), previous=previous)
    action = (kind and values.keys() >= set(kind.required_keys()) and kind.read(table)) or _BROKEN
    settings = read_settings(table, keys, action.children, leave_out=_OF_THE_WHOLE if has_items else ())
    if action.has_tries:
        action = _with_tries(action, table, keys)
    if has_items:
        from orxtra.kinds.each import RunEach, written_items

        if (item_budget := values.get("item_budget")) is not None:
            settings["budget"] = min(item_budget, settings.get("budget", item_budget))
        each = TaskSpec(name=name, action=action, location=location, **settings)
        action = RunEach(items=written_items(items, table.inside("for_each", scope=scope)), each=each)
        settings = {key: values[key] for key in values.keys() & {*_OF_THE_WHOLE, "description"}}
    return TaskSpec(name=name, action=action, depends_on=depends_on, location=location, **settings)


def _with_tries(action: Any, table: TaskTable, keys: Collection[str]) -> Any:
    """Each try gets the keys that bear on an attempt. A person reviews only the work that is chosen."""
    values = {name: value for name, value in table.values.items() if name in _OF_EACH_TRY}
    settings = read_settings(replace(table, scope=table.scope.child(""), values=values), keys, ())
    settings["postchecks"] = tuple(check for check in settings.get("postchecks", ()) if not check.asks_person)
    return replace(action, children={name: replace(each, **settings) for name, each in action.children.items()})


def checked_values(written: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, Any] | None:
    """Checks only the keys that are there, so that no other kind is imported. None if anything is wrong."""
    try:
        values = {name: keys[name].validate(value) for name, value in written.items()}
        for stage in filter(values.get, STAGES):
            values[stage] = {name: _check_key(name).validate(value) for name, value in values[stage].items()}
    except (KeyError, ValidationError):
        return None
    return values


@cache
def _keys_with(kind: str) -> dict[str, Key]:
    return KEYS | catalog.task_kind(kind).written_keys()


@cache
def _check_key(name: str) -> Key:
    return Key(catalog.check_kind(name).written_as())


@lru_cache(maxsize=256)
def _kind_of(written: tuple[str, ...]) -> tuple[type[Action] | None, dict[str, Key], list[tuple[KeyPath, str]]]:
    """The kind of a task with these keys, all keys that it may have, and what is wrong with the choice of them.

    Judged by the keys as written, so that a wrong value is not also reported as a missing one.
    """
    kinds = catalog.TASK_KINDS
    named = [key for key in written if key in kinds and not (key == "agent" and "best_of" in written)]
    if named[1:]:
        listed = " and ".join(f"`{name}`" for name in named)
        return None, KEYS, [((named[1],), f"a task has exactly one kind, but this one has {listed}")]
    if not named:
        unknown = set(written).difference(*map(_keys_with, kinds))
        misspelt = any(ErrorReport().near_miss(key, kinds) for key in unknown)  # then that key's error says it all
        return None, KEYS, [] if misspelt else [((), f"it does nothing: give it one of {_either(kinds)}")]
    name, errors = named[0], list[tuple[KeyPath, str]]()
    kind, own = catalog.task_kind(name), _keys_with(name)
    for key in written:
        partners = own[key].only_with if key in own else [each for each in kinds if key in _keys_with(each)]
        if partners and not any(other in written for other in partners):
            errors.append(((key,), f"`{key}` goes only with {_either(partners)}, and this task has `{name}`"))
    missing = [key for key in (*kind.required_keys(), *kind.needs) if key not in written]
    return kind, own, errors + [((name,), f"`{name}` needs `{key}`") for key in missing]


def _either(keys: Sequence[str]) -> str:
    *others, last = (f"`{key}`" for key in keys)
    return f"{', '.join(others)} or {last}" if others else last


def context_inside(values: Mapping[str, Any], location: SourceLocation, context: Context) -> Context:
    """The context for a task and all that is inside it."""
    if _INHERITED.isdisjoint(values) and "team" not in values:
        return context
    own = {name: values[name] for name in values.keys() & _INHERITED}
    team = context.library.team(values["team"], location.at("team")) if "team" in values else context.team
    return replace(context, inherited=tuple(sorted((dict(context.inherited) | own).items())), team=team)


def read_settings(
    table: TaskTable, keys: Collection[str], children: Collection[str], leave_out: Collection[str] = ()
) -> Settings:
    """`keys` are all that the table may have. `children` are those of a group, which its post-checks may name."""
    values, settings = table.values, dict(table.context.inherited)
    for name in values:
        if name in _SETTINGS and name not in leave_out:
            seen = table.inside(scope=table.scope.after_work(children)) if name in ("postchecks", "commit") else table
            settings[name] = (
                _checks(values[name], seen.inside(name)) if name in STAGES else KEYS[name].parsed(name, seen)
            )
    for name in values.get("env", ()):
        if name in keys or name in KEYS or name in catalog.TASK_KINDS:
            table.at("env", name).warn(
                f"{name!r} is set as an environment variable; if not meant so, move it above the header"
            )
    if "output_schema" in values:
        from orxtra.checks.schema import SchemaCheck  # jsonschema is slow to import

        settings["postchecks"] = (*settings.get("postchecks", ()), SchemaCheck.read(table))
    for name, of_file in table.called_settings.items():  # a task that runs a workflow file has two sets of keys
        combine = KEYS[name].combine if name in settings else None
        settings[name] = combine(settings[name], of_file) if combine else settings.get(name, of_file)
    for name in ("commit", "branch", "best_of"):
        if (name in settings or name in values) and not settings.setdefault("isolate", Isolation()):
            table.at(name).error(f"`{name}` needs `isolate`: only in a copy is a change known to be the task's own")
    taken: set[str] = set()
    for stage in filter(settings.get, STAGES):
        settings[stage] = _arranged(settings[stage], taken)
    return settings


def _checks(written: Any, table: TaskTable) -> tuple[Check, ...]:
    by_kind = written if isinstance(written, dict) else values_of(written)
    checks = (
        catalog.check_kind(key).read(table.inside(key, index, values=each))
        for key, entries in by_kind.items()
        for index, each in enumerate(entries)
    )
    return tuple(filter(None, checks))


def _arranged(checks: Sequence[Any], taken: set[str]) -> tuple[Check, ...]:
    """The cheap checks first, and each check's workflow under a name of its own, since all are children of one task."""
    order, arranged = ["output_schema", *catalog.CHECK_KINDS], []
    for check in checks:
        if group := check.group:
            name, number = group.name, 1
            while name in taken:
                number += 1
                name = f"{group.name}-{number}"
            taken.add(name)
            check = replace(check, group=replace(group, name=name))
        arranged.append(check)
    return tuple(sorted(arranged, key=lambda check: order.index(check.kind)))
