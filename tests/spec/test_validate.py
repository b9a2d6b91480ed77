"""Warnings, files of every kind, and the schemas for editors."""

import tomllib
from decimal import Decimal

import jsonschema
import pytest

from orxtra.core.errors import Refused
from orxtra.loading.validation import json_schema, load_file, warnings
from tests.spec.samples import FILES

TASK = '[[tasks]]\nname = "alpha"\ncommand = "true"\n'
OTHER = TASK.replace("alpha", "omega")
PROTECT = 'protect = "tests/**"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("budget = 1\n" + TASK, "covers nothing that is metered"),
        ('[[tasks]]\nname = "a"\nask = "?"\noptions = []\nassume = "x"', "without `timeout`"),
        ('[[tasks]]\nname = "a"\nwait_for = "deploy.*"', "one exact type"),
        (TASK + "backoff = 1", "without `retry`"),
        (TASK + 'on_precheck_fail = "skip"', "without `prechecks`"),
        (TASK + 'run_after = "any"', "without `depends_on`"),
        (TASK + 'for_each = "*.py"', "glob"),
        (TASK + 'when = { value = "kind", is = "bug" }', "needs braces"),
        (TASK + "[tasks.env]\nretry = 2", "move it above the header"),
        ("[inputs]\nfolder = {}\n" + TASK.replace("true", "ls {foldr}"), "did you mean {folder}?"),
        (TASK.replace('"true"', '["sh", "-c", "echo {run_id}"]'), "can become shell code"),
        (TASK + PROTECT + OTHER, "'omega' may run alongside"),
        ('[[tasks]]\nname = "g"\n' + TASK.replace("tasks", "tasks.subtasks") + PROTECT + OTHER, "'omega' may run"),
    ],
)
def test_a_likely_mistake_gets_a_warning(author, text, said):
    [warning] = warnings(author.load(text))
    assert said in warning.message and warning.line


@pytest.mark.parametrize(
    "text",
    [
        "budget = 1\n" + TASK + 'cost = "{output.usd}"',
        TASK.replace("true", "awk '{print}'"),
        TASK + PROTECT + OTHER + PROTECT,
        TASK + PROTECT + OTHER + 'depends_on = "alpha"',
        TASK + PROTECT + 'depends_on = "omega"\n' + OTHER,
        TASK + PROTECT + '[[tasks]]\nname = "omega"\nask = "Go?"',
        PROTECT + TASK + PROTECT + OTHER,
        "max_concurrency = 1\n" + TASK + PROTECT + OTHER,
    ],
)
def test_a_sound_workflow_gets_none(author, text):
    assert warnings(author.load(text)) == []


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ("", ["agents/coder.toml"]),
        ("budget = 0.2", ["workflow.toml"]),
        ("budget = 1", []),
        ('budget = 0.2\nbudget_policy = "block_new"', []),
    ],
)
def test_a_budget_that_admits_no_request_gets_a_warning(author, keys, files):
    author.agent("coder", 'category = "default"\nbudget = 0.1')
    plan = author.load(f'[[tasks]]\nname = "a"\nagent = "coder"\ntask_prompt = "Work."\n{keys}')
    found = warnings(plan, worst_case=lambda agent: Decimal("0.5"))
    assert [each.file for each in found] == files
    assert all("$0.50" in each.message and author.line(each).startswith("budget") for each in found)


def test_a_placeholder_in_an_included_file_gets_a_warning(author):
    author.write("note.md", "{other} in {run_id}")
    [warning] = warnings(author.load(TASK + 'stdin = "{include:note.md}"'))
    assert "{run_id} in it is not filled in" in warning.message


def test_a_tool_that_is_set_up_but_not_allowed_gets_a_warning(author):
    author.agent("coder", 'category = "default"\n[tools]\nallow = "read"\napprove = "shell"')
    [warning] = load_file(author.folder / "agents/coder.toml", author.folder).warnings
    assert "'shell', which is not in `allow`" in warning.message


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_is_known_by_its_tables_and_fits_its_schema(author, name):
    for each, (_, text) in FILES.items():
        author.write(each, text)
    kind, text = FILES[name]
    assert load_file(author.folder / name, author.folder).kind == kind
    jsonschema.validate(tomllib.loads(text), json_schema(kind))

    wrong = f"{text}\nmisspelt = [[1]]\n"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(wrong), json_schema(kind))
    with pytest.raises(Refused, match="misspelt"):
        load_file(author.write(name, wrong), author.folder)
