"""`@frozen`: a frozen dataclass that is quick to define and to make.

`@dataclass(frozen=True)` compiles six methods for each class, which would be a fifth of the time that a run takes to
start. This compiles only `__init__`, and leaves it to mypy to refuse an assignment to a field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def frozen(cls: type[T], /) -> type[T]: ...


@overload
def frozen(*, kw_only: bool = False, slots: bool = True) -> Callable[[type[T]], type[T]]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: Any = None, /, *, kw_only: bool = False, slots: bool = True) -> Any:
    """`slots=False` is for a class with a `cached_property`, or a public one, on which users may call `vars`."""
    if cls is None:
        return partial(frozen, kw_only=kw_only, slots=slots)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out the signature to stand for it
    cls = dataclass(cls, repr=False, eq=False, kw_only=kw_only, slots=slots)
    compared = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))
    hashed = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare and each.hash is not False))
    cls.__eq__ = lambda self, other: compared(self) == compared(other) if type(other) is type(self) else NotImplemented
    cls.__hash__ = lambda self: hash(hashed(self))
    cls.__repr__ = _repr
    return cls


def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
