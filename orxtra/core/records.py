"""`@record()` is `@dataclass(frozen=True)`, for the layers that every run imports.

Python compiles six methods for each frozen dataclass, which took a fifth of a run's start. A record compiles only its
`__init__`, and shares the rest. That it never changes is checked by mypy, so the public API keeps to dataclasses.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(*, slots: bool = False, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    def make(cls: type[T]) -> type[T]:
        for name, method in (("__eq__", _equal), ("__hash__", _hash), ("__repr__", _repr)):
            if name not in vars(cls):
                setattr(cls, name, method)
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would write one, slowly
        return dataclass(eq=False, repr=False, slots=slots, kw_only=kw_only)(cls)

    return make


def _equal(one: Any, other: Any) -> Any:
    return _compared(one) == _compared(other) if type(one) is type(other) else NotImplemented


def _hash(one: Any) -> int:
    return hash(tuple([getattr(one, name) for name in _names_hashed(one.__class__)]))


def _repr(one: Any) -> str:
    shown = (f"{each.name}={getattr(one, each.name)!r}" for each in fields(one) if each.repr)
    return f"{type(one).__qualname__}({', '.join(shown)})"


def _compared(one: Any) -> tuple[object, ...]:
    return tuple([getattr(one, name) for name in _names_compared(one.__class__)])


@cache
def _names_compared(cls: type) -> list[str]:
    return [each.name for each in fields(cls) if each.compare]


@cache
def _names_hashed(cls: type) -> list[str]:
    return [each.name for each in fields(cls) if each.compare and each.hash is not False]
