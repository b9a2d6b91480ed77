"""`@frozen` behaves as `@dataclass(frozen=True)` does."""

import pickle
from dataclasses import dataclass, field, replace
from itertools import product

import pytest

from orxtra.core.frozen import frozen


def define(decorator):
    @decorator
    class Point:
        x: int
        tags: dict = field(default_factory=dict, hash=False)
        note: str = field(default="", compare=False)
        secret: str = field(default="", repr=False)

    return Point


@frozen(kw_only=True)
class Named:
    name: str


def test_it_compares_hashes_and_prints_as_a_dataclass_does():
    values = list(product([1, 2], [{}, {"a": 1}], ["", "note"], ["", "secret"]))

    def behaviour(cls):
        pairs = [(cls(*one), cls(*other)) for one, other in product(values, values)]
        return [(one == other, one != other, hash(one) == hash(other), repr(one)) for one, other in pairs]

    assert behaviour(define(frozen)) == behaviour(define(dataclass(frozen=True)))


def test_instances_of_two_classes_are_never_equal():
    assert define(frozen)(1) != define(frozen)(1)


def test_it_can_be_copied_and_pickled():
    assert pickle.loads(pickle.dumps(replace(Named(name="a"), name="b"))) == Named(name="b")
    with pytest.raises(TypeError):
        Named("a")
