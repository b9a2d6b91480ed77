"""`orxtra.toml`."""
# ruff: noqa: RUF012 (pydantic copies a default for each instance)

from typing import Annotated

from orxtra.spec.shapes.values import Amount, FileShape, Name, Shape, one_or_many


class SharedBudget(Shape):
    daily: Amount | None = None
    monthly: Amount | None = None


class ConfigFile(FileShape):
    budget: SharedBudget | None = None
    principal_kinds: Annotated[list[Name], one_or_many(str)] = []
