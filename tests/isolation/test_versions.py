import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.files import EXECUTABLE, LINK, PLAIN, Change, Version
from orxtra.workspace import versions
from tests.isolation.looking import files

# Few names, so that a file often stands where the other side has a folder. A link may point at one of them.
paths = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
contents = st.builds(Version, st.sampled_from([PLAIN, EXECUTABLE, LINK]), st.sampled_from([b"a", b"b", b"."]))
trees = st.dictionaries(paths, contents).map(
    lambda tree: {path: each for path, each in tree.items() if not any(path.startswith(f"{other}/") for other in tree)}
)


def between(old, new):
    return [Change(path, old.get(path), new.get(path)) for path in sorted(old | new) if old.get(path) != new.get(path)]


@given(trees, trees, st.integers(0, 8), st.booleans())
def test_changes_cut_short_anywhere_can_be_finished_or_undone(old, new, done, finish):
    with tempfile.TemporaryDirectory() as scratch:
        folder, changes = Path(scratch), between(old, new)
        versions.apply(folder, between({}, old))
        versions.apply(folder, sorted(changes, key=lambda change: change.new is not None)[:done])
        assert not versions.in_the_way(folder, changes)
        (versions.apply if finish else versions.undo)(folder, changes)
        assert {path: versions.read(folder, path) for path in files(folder)} == (new if finish else old)
