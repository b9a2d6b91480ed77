import pickle
from dataclasses import field, replace

from orxtra.core.records import record


@record(slots=True)
class Point:
    x: int
    note: str = field(default="", compare=False, repr=False)


@record(slots=True)
class Size:
    x: int


def test_records_compare_and_hash_by_class_and_compared_fields():
    assert Point(1, "a") == Point(1, "b")
    assert Point(1) != Point(2)
    assert Point(1) != Size(1)
    assert len({Point(1, "a"), Point(1, "b"), Point(2), Size(1)}) == 3


def test_a_record_is_shown_copied_and_pickled_as_a_dataclass_is():
    copy = pickle.loads(pickle.dumps(replace(Point(1, "a"), x=2)))
    assert (repr(copy), copy.note) == ("Point(x=2)", "a")
