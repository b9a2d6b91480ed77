"""Subscription files."""
# ruff: noqa: RUF012 (pydantic copies a default for each instance)

from typing import Annotated, Literal

from pydantic import Field

from orxtra.spec.shapes.values import Data, FileShape, Name, Shape, Strings, Table, Target, Text, TimeLimit, one_or_many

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


class ActionTable(Shape):
    notify: Text | None = None
    message: Text | None = None
    script: Target | None = None
    timeout: TimeLimit = 300.0
    log: Text | None = None
    level: Literal["debug", "info", "warning", "error"] = "info"
    workflow: Text | None = None
    inputs: Table = {}
    event: Text | None = None
    data: Data = {}
    accumulate: Accumulate | None = None


class SubscriptionFile(FileShape):
    subscription: Filters
    actions: Annotated[list[ActionTable], one_or_many(ActionTable), Field(min_length=1, max_length=100)]
