from itertools import combinations

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orxtra.core.data import shorten
from orxtra.service.operations.item_context import hunks
from orxtra.ui.views import diffs
from orxtra.ui.views.html.graph import Box, arrange
from orxtra.ui.views.html.timeline import Axis
from orxtra.ui.views.text import unstyled

SIZES = st.integers(20, 400)


@given(st.lists(st.tuples(SIZES, SIZES, st.sets(st.integers(0, 14), max_size=3)), min_size=1, max_size=15))
def test_boxes_never_overlap_and_each_stands_right_of_those_it_follows(shapes):
    boxes = []
    for width, height, earlier in shapes:
        boxes.append(Box(width, height, [box for place, box in enumerate(boxes) if place in earlier]))
    layout = arrange(boxes)
    for box in boxes:
        assert 0 <= box.x <= layout.width - box.width and -1e-6 <= box.y <= layout.height - box.height + 1e-6
        assert all(each.x + each.width < box.x for each in box.after)
    for a, b in combinations([*boxes, *(lane for edge in layout.edges for lane in edge.lanes)], 2):
        assert a.x + a.width < b.x or b.x + b.width < a.x or a.y + a.height < b.y or b.y + b.height < a.y


def test_an_edge_that_a_longer_way_implies_is_not_drawn():
    first = Box(1, 1)
    second = Box(1, 1, [first])
    third = Box(1, 1, [first, second])
    assert [(edge.source, edge.target) for edge in arrange([first, second, third]).edges] == [
        (first, second),
        (second, third),
    ]


def test_a_night_s_pause_leaves_most_of_the_line_to_the_work():
    axis = Axis([(0, 60), (40_000, 40_060)])
    [pause] = axis.pauses()
    assert pause.seconds == 39_940 and pause.width < 12
    assert axis.interval(0, 60).width == axis.interval(40_000, None).width > 44
    assert [label for _, label in axis.ticks()] == ["0s", "30s", "1m", "1.5m"]


def test_an_axis_with_no_time_on_it_can_be_drawn():
    for stints in ([], [(5.0, 5.0)]):
        assert Axis(stints).interval(5, None).width == 0
        assert list(Axis(stints).ticks()) == []


def test_a_changed_line_that_looks_like_a_heading_is_still_shown():
    diff = "diff --git a/q.sql b/q.sql\nindex 1..2\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old\n+++ new\n"
    assert list(diffs.parse(diff, 1000)) == [
        ("file", "q.sql"),
        ("hunk", "@@ -1 +1 @@"),
        ("removed", "--- old"),
        ("added", "+++ new"),
    ]


@given(st.integers(100, 3000), st.integers(100, 3000))
@example(1122, 100)  # in the middle of a header
def test_no_cut_puts_one_file_s_lines_under_another_s_name(stored, shown):
    patch = "".join(f"diff --git a/{n} x b/{n} x\n@@ -0,0 +1,40 @@\n" + f"+line of {n} x\n" * 40 for n in "abcde")
    for line in diffs.parse(shorten(patch, stored), shown):
        if line.kind == "file":
            name = line.text
        elif line.kind != "hunk":
            assert f"+line of {name}".startswith(line.text)


@pytest.mark.parametrize(
    ("hunk", "shown"),
    [
        ("-a\n+a\r\n", ["-a", "+a\r"]),
        ("-a\r\n+a\n", ["-a\r", "+a"]),
        (" a\r\n+b\n", [" a\r", "+b"]),
        (" a\r\n-b\r\n+c\r\n", [" a", "-b", "+c"]),
        (" a\r\n+c\n\\ No newline at end of file\n", [" a", "+c", "\\ No newline at end of file"]),
    ],
)
def test_carriage_returns_are_shown_unless_the_file_has_them_throughout(hunk, shown):
    patch = f"diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n{hunk}"
    assert [line.text for line in diffs.file_lines(patch)][1:] == shown
    other = "diff --git a/e b/e\n@@ -1 +1 @@\n+plain\n"
    assert list(map(unstyled, diffs.patch_lines(other + patch)))[7:] == shown


def test_a_write_that_changes_only_the_last_line_end_is_a_change():
    patch = hunks("a\n", "a")
    assert patch.splitlines()[1:] == ["-a", "+a", "\\ No newline at end of file"]
