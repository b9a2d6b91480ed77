"""No file, however wrong, gets anything but a plan or a located error."""

import copy
import random
import tomllib

import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from orxtra.core.errors import Refused
from orxtra.loading.validation import warnings
from orxtra.loading.workflows import load_stored, load_workflow
from orxtra.spec.documents import Lines
from tests.spec.samples import FILES

ODD_VALUES = [True, 0, -1, 10**30, 1.5, float("inf"), "", " ", "x", "{x}", "{item}", "a\0b", "..", "/", "y" * 300]
ODD_VALUES += [[], [[]], [1], [""], ["x", {}], [{}], {}, {"x": 1}, {"name": []}, [{"name": "x"}]]
MUTATIONS = 500


def paths_in(data, path=()):
    entries = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    for key, value in entries:
        yield (*path, key)
        yield from paths_in(value, (*path, key))


def mutated(data, chance):
    data = copy.deepcopy(data)
    paths = list(paths_in(data))
    *outer, key = chance.choice(paths)
    holder = data
    for step in outer:
        holder = holder[step]
    if chance.random() < 0.15:
        del holder[key]
    elif chance.random() < 0.25 and isinstance(holder, dict):
        holder[str(chance.choice(paths)[-1])] = chance.choice([holder[key], *ODD_VALUES])
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return data


def test_any_value_under_any_key_is_loaded_or_refused_with_a_line(author):
    chance = random.Random(1)
    documents = {name: tomllib.loads(text) for name, (_, text) in FILES.items()}
    for name, (_, text) in FILES.items():
        author.write(name, text)
    refusals = 0
    for _ in range(MUTATIONS):
        name = chance.choice(["workflow.toml"] * 4 + list(FILES))
        author.write(name, tomli_w.dumps(mutated(documents[name], chance)))
        try:
            plan = load_workflow(author.folder / "workflow.toml", author.folder)
            assert all(each.line for each in warnings(plan))
            assert load_stored(plan.definition, workspace=author.folder) == plan
        except Refused as refusal:
            assert refusal.problems and all(each.file and each.line for each in refusal.problems)
            refusals += 1
        author.write(name, FILES[name][1])
    assert 0 < refusals < MUTATIONS


TRICKY_TEXT = st.text("ab \n\"'#=[]{},.\\")
TOML_VALUES = st.recursive(
    TRICKY_TEXT | st.integers() | st.booleans() | st.datetimes(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY_TEXT, inner, max_size=3),
)


@given(st.dictionaries(TRICKY_TEXT, TOML_VALUES), st.booleans())
def test_the_line_of_a_key_is_found_whatever_comes_before_it(data, multiline):
    text = tomli_w.dumps({"before": data, "last": {"needle": 1}}, multiline_strings=multiline)
    assert text.split("\n")[Lines(text).of(("last", "needle")) - 1] == "needle = 1"


def test_lines_in_all_the_ways_to_write_a_table():
    text = """# [[a]]
[[a]]
text = '''
[[a]]'''' # comment
[[ a ]]
"x.y" . z = [ 1, # ]
  { deep = \"\"\"\\\"\"\"\" }, "two",
]
[[a.b]]
[a.b.c]
when = 1979-05-27 07:32:00
"""
    lines = Lines(text)
    assert set(paths_in(tomllib.loads(text))) >= {("a", 1, "x.y", "z", 2), ("a", 1, "b", 0, "c", "when")}
    assert [lines.of(path) for path in [("a", 1), ("a", 1, "x.y", "z", 0), ("a", 1, "x.y", "z", 2)]] == [5, 6, 7]
    assert [lines.of(("a", 1, "b", 0, "c", key)) for key in ("when", "absent")] == [11, 10]
