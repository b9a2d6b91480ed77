"""From a subscription's file, or its JSON, to its filters and actions."""
# ruff: noqa: RUF012 (pydantic copies a default for each instance)

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from orxtra.core.access import check_principal
from orxtra.core.data import Json, from_json
from orxtra.core.errors import Refused
from orxtra.core.events import check_emittable
from orxtra.loading.workflows import load_workflow
from orxtra.spec.config import load_config
from orxtra.spec.documents import ErrorReport, SourceLocation
from orxtra.spec.files import SourceFiles, name_in
from orxtra.spec.inputs import check_input_names
from orxtra.spec.keys import (
    Declared,
    Parser,
    Written,
    WrittenTable,
    data,
    key,
    template,
    valid_part,
    validated,
    values_of,
)
from orxtra.spec.placeholders import NameScope
from orxtra.spec.template import Reference, Template, references_in
from orxtra.spec.values import Data, FileShape, Name, Shape, Strings, Table, Target, Text, TimeLimit, one_or_many

# Each kind of action, and the one other key that goes with it.
KINDS = {"notify": "message", "script": "timeout", "log": "level", "workflow": "inputs", "event": "data"}
EVENT_FIELDS = ("id", "time", "type", "run_id", "task", "principal", "data")
LARGEST_BATCH = 10_000


class Filters(Shape):
    name: Annotated[Name, Field(max_length=120)]
    description: str = ""
    event_types: Annotated[Strings, Field(min_length=1)] = []
    sources: Annotated[Strings, Field(min_length=1)] = []
    principal: Text | None = None
    match: Table = {}


class Accumulate(Shape):
    count: Annotated[int, Field(ge=1, le=LARGEST_BATCH)] = LARGEST_BATCH
    seconds: TimeLimit | None = None


def _of_an_event(parse: Parser) -> Parser:
    """An event's own fields are known, so a wrong one need not wait for a delivery to be found."""

    def checked(value: Json, table: WrittenTable) -> Json:
        for reference in references_in(parsed := parse(value, table)):
            _check_field(reference, table.location)
        return parsed

    return checked


def _check_field(reference: Reference, location: SourceLocation) -> None:
    fields, written = list(reference.fields), reference.written
    if fields and reference.name == "events" and not fields.pop(0).isdecimal():
        location.error(f"{written}: {{events}} is an array, so a position comes first, as in {{events.0.type}}")
    elif fields and fields[0] not in EVENT_FIELDS:
        location.error(f"{written}: an event has no {fields[0]!r}{location.suggestion(fields[0], EVENT_FIELDS)}")


def _event_type(type: str, table: WrittenTable) -> str:
    if "{" in type:
        table.location.error("an event's type takes no placeholders; put them in `data`")
    try:
        check_emittable(type)
    except Refused as refusal:
        table.location.error(str(refusal))
    return type


@dataclass(frozen=True, kw_only=True)
class SubscriptionAction(Declared):
    """It has exactly one of the keys of `KINDS`. Its data and inputs have templates in place of strings."""

    notify: str | None = key(None, Text)  # a consumer
    message: Template | None = key(None, Text, _of_an_event(template))
    script: str | None = key(None, Target)
    timeout: float = key(300.0, TimeLimit)
    log: Template | None = key(None, Text, _of_an_event(template))
    level: str = key("info", Literal["debug", "info", "warning", "error"])
    workflow: str | None = key(None, Text)  # from the workspace
    inputs: dict[str, Json] = key({}, Table, _of_an_event(data))
    event: str | None = key(None, Text, _event_type)
    data: Json = key({}, Data, _of_an_event(data))
    accumulate: Accumulate | None = key(None, Accumulate)
    location: SourceLocation = field(compare=False)

    @classmethod
    def read(cls, table: WrittenTable) -> Self | None:
        location, written = table.location, {name: each for name, each in table.values.items() if each is not None}
        kinds, accumulate = [kind for kind in KINDS if kind in written], written.get("accumulate")
        if len(kinds) != 1:
            found = f"this has {' and '.join(kinds)}, so give each its own [[actions]]" if kinds else "this has none"
            location.error(f"an action is exactly one of {', '.join(KINDS)}; {found}")
            return None
        for kind, name in KINDS.items():
            if kind not in kinds and written.pop(name, None) is not None:
                location.at(name).error(f"`{name}` goes with `{kind}`, and this action is a `{kinds[0]}`")
        if accumulate and not _as_written(accumulate):
            location.at("accumulate").error("`accumulate` needs a `count`, `seconds` or both")
        if "notify" in written:
            written.setdefault("message", "{events}" if accumulate else "{event.type}: {event.data}")
        scope = NameScope.of_names(["events"] if accumulate else ["event", "events"])
        if "workflow" in written and table.scope.files:
            written["workflow"] = table.scope.files.beside(location, written["workflow"])
        return cls.from_keys(WrittenTable(location, scope, written), location=location)


class SubscriptionFile(FileShape):
    subscription: Filters
    actions: Annotated[
        list[Annotated[Written, SubscriptionAction]],
        one_or_many(SubscriptionAction),
        Field(min_length=1, max_length=100),
    ]


@dataclass(frozen=True)
class Subscription:
    filters: Filters
    actions: list[SubscriptionAction]
    top: SourceLocation = field(compare=False)

    def as_json(self) -> dict[str, Json]:
        """What is stored: the file's tables, with paths from the workspace."""
        tables = []
        for table, action in zip(SubscriptionFile.model_validate(self.top.value).actions, self.actions, strict=True):
            written = table | {"workflow": action.workflow}
            tables.append({name: _as_written(each) for name, each in written.items() if each is not None})
        return {"format_version": 1, "subscription": _as_written(self.filters), "actions": tables}


def _as_written(value: object) -> Json:
    return value.model_dump(exclude_unset=True, exclude_none=True) if isinstance(value, Shape) else value


def load_subscription(path: Path, workspace: Path) -> Subscription:
    """Raises `Refused`, with every error that the files show."""
    files = SourceFiles(workspace)
    if not (top := files.toml(name_in(workspace, path))):
        raise files.report.refusal()
    return checked_against(workspace, _read(top, files))


def parse_subscription(document: Json) -> Subscription:
    """The file's tables as JSON. This reads nothing from the disk."""
    subscription = _read(ErrorReport().data(document), None)
    subscription.top.document.report.refuse_if_wrong()
    return subscription


@lru_cache(maxsize=4096)
def stored_subscription(text: str) -> Subscription:
    return parse_subscription(from_json(text))


def checked_against(workspace: Path, subscription: Subscription) -> Subscription:
    """Raises `Refused` unless the workspace has the workflows and the kind of principal that it names."""
    report = subscription.top.document.report
    if principal := subscription.filters.principal:
        try:
            check_principal(principal, load_config(workspace).principal_kinds)
        except ValueError as error:
            subscription.top.at("subscription", "principal").error(str(error))
    for action in subscription.actions:
        if action.workflow:
            _check_workflow(workspace / action.workflow, action, workspace)
    report.refuse_if_wrong()
    return subscription


def _check_workflow(file: Path, action: SubscriptionAction, workspace: Path) -> None:
    location = action.location
    try:
        plan = load_workflow(file, workspace)
    except Refused as refusal:
        location.at("workflow").error(f"the workflow {action.workflow} cannot be started")
        location.document.report.problems.extend(refusal.problems)
    else:
        check_input_names(plan.inputs, action.inputs, location.at("inputs"))


def _read(top: SourceLocation, files: SourceFiles | None) -> Subscription:
    """What is right is read on, so that one wrong key hides no error elsewhere in the file."""
    validated(SubscriptionFile, top)
    written = top.value if isinstance(top.value, dict) else {}
    filters = valid_part(Filters, written.get("subscription")) or Filters(name="unnamed")
    tables = written.get("actions")
    actions = [
        SubscriptionAction.read(WrittenTable(top.at("actions", index), NameScope(files=files), values_of(right)))
        for index, table in enumerate(tables if isinstance(tables, list) else [tables])
        if (right := valid_part(SubscriptionAction.shape(), table))
    ]
    return Subscription(filters, list(filter(None, actions)), top)
