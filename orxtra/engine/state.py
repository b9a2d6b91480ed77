"""Typed values that outlive the process, and the recorded step that is built on them."""

import json
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from typing import Any, Generic, TypeVar, overload

from pydantic import TypeAdapter

from orxtra.core.data import plain
from orxtra.store.database import Database
from orxtra.store.tasks import TaskStateRows

T = TypeVar("T")
D = TypeVar("D")


class Lifetime(StrEnum):
    """When a value is deleted. A new round of an enclosing group deletes all of a task's values."""

    TASK = "task"  # it lasts through retries
    ATTEMPT = "attempt"  # when the next attempt begins
    CHECKS = "checks"  # when the checks start afresh: at the next attempt, or when a resume checks again


@dataclass(frozen=True)
class StateKey(Generic[T]):
    """Declares one stored value, as a constant of the module that owns it. Its name is `owner.what`.

    `type` is anything made of JSON's types, tuples and dataclasses.
    """

    name: str
    type: type[T]
    lifetime: Lifetime

    def of(self, instance: str | int) -> "StateKey[T]":
        """The key for one of several values of this kind, such as one for each check."""
        return replace(self, name=f"{self.name}:{instance}")


class TaskState:
    """One task's stored values. A write is stored at once, as part of any open transaction."""

    def __init__(self, db: Database, task_id: int, store_staged: Callable[[], None] = lambda: None) -> None:
        self._db, self._rows, self._store_staged = db, TaskStateRows(db, task_id), store_staged

    @overload
    def get(self, key: StateKey[T]) -> T | None: ...

    @overload
    def get(self, key: StateKey[T], default: D) -> T | D: ...

    def get(self, key: StateKey[Any], default: object = None) -> object:
        text = self._rows.read(key.lifetime, key.name)
        value_type: Any = key.type
        return default if text is None else _adapter(value_type).validate_python(json.loads(text))

    def __getitem__(self, key: StateKey[T]) -> T:
        if isinstance(value := self.get(key, KeyError(key.name)), KeyError):
            raise value
        return value

    def __contains__(self, key: StateKey[Any]) -> bool:
        return self._rows.read(key.lifetime, key.name) is not None

    def __setitem__(self, key: StateKey[T], value: T) -> None:
        # ASCII escapes keep a file name that is not UTF-8 as it is.
        self._rows.write(key.lifetime, key.name, json.dumps(value, default=plain, separators=(",", ":")))

    def discard(self, key: StateKey[Any]) -> None:
        """Delete the value. For a step, the next call does the work again."""
        self._rows.delete(key.lifetime, key.name)

    def clear(self, lifetime: Lifetime) -> None:
        self._rows.delete(lifetime)

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """All that is stored in the block, here or in any table, is stored together. The block must not await."""
        return self._db.transaction(durable=durable)

    async def step(self, key: StateKey[T], work: Callable[[], Awaitable[T]]) -> T:
        """Return the stored result or, if there is none, do the work and store its result with all that it staged.

        Work that is cut off is done again, so it must be safe to repeat.
        """
        if key in self:
            return self[key]
        result = await work()
        with self._db.transaction():
            self._store_staged()
            self[key] = result
        return result


@cache
def _adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)
