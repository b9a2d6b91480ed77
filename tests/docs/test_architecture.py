"""The extensions and the stored keys are as the pages on the code describe them."""

import gzip
import importlib
import pkgutil
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from pydantic import TypeAdapter

import orxtra
from orxtra.agents.tools import toolbox
from orxtra.core.errors import Refused
from orxtra.engine.state import StateKey, TaskState
from orxtra.loading import catalog, hints, validation
from orxtra.spec.agents import BUILT_IN_TOOLS, ToolRules
from tests.store.sample import SAMPLES
from tests.support.model_server import call, end
from tests.support.project import ROOT
from tests.support.terminal import invoke


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Each example of the page as a module, with its entry in the catalog."""
    for name, code in re.findall(
        r"```python\n# orxtra/[\w/]+/(\w+)\.py\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S
    ):
        (tmp_path / f"example_{name}.py").write_text(code)
        monkeypatch.delitem(sys.modules, f"example_{name}", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    shout, exists, add = (importlib.import_module(f"example_{name}") for name in ("shout", "exists", "add"))
    task_kind, check_kind, tools = catalog.task_kind, catalog.check_kind, toolbox.built_in_tools
    monkeypatch.setattr(catalog, "TASK_KINDS", (*catalog.TASK_KINDS, "shout"))
    monkeypatch.setattr(catalog, "CHECK_KINDS", (*catalog.CHECK_KINDS, "exists"))
    monkeypatch.setattr(catalog, "task_kind", lambda key: shout.Shout if key == "shout" else task_kind(key))
    monkeypatch.setattr(catalog, "check_kind", lambda key: exists.Exists if key == "exists" else check_kind(key))
    monkeypatch.setattr(toolbox, "built_in_tools", lambda *rules, **options: [*tools(*rules, **options), add.add])
    for name in ("any_task", "_checks"):  # each keeps the kinds that it first saw
        monkeypatch.setattr(hints, name, getattr(hints, name).__wrapped__)
    monkeypatch.setattr(validation, "any_task", hints.any_task)


def test_a_kind_and_a_check_take_one_file_each(project, examples):
    project.workflow("""
        [[tasks]]
        name = "greet"
        shout = "hi"
        delay = "0.05s"
        postchecks.exists = ["workflow.toml", { path = "absent" }]
    """)
    greet = project.run().task("greet")
    assert greet.output == "HI" and [check.passed for check in greet.checks] == [True, False]
    assert "shout hi" in invoke(project, "graph", "workflow.toml").stdout
    assert {"shout", "exists"} <= set(re.findall(r"\w+", str(validation.json_schema("workflow"))))

    project.workflow('[[tasks]]\nname = "greet"\ndelay = "soon"\nshout = "hi"')
    with pytest.raises(Refused, match=r"workflow.toml:5: .*delay"):
        project.run()


def test_a_kind_may_have_placeholders(project, examples):
    project.workflow('[[tasks]]\nname = "greet"\nfor_each = ["a", "b"]\nshout = "hi {item}"')
    assert project.run().task("greet").output == ["HI A", "HI B"]

    project.workflow('[[tasks]]\nname = "greet"\nshout = "hi {absent_output}"')
    with pytest.raises(Refused, match=r"workflow.toml:5: .*absent"):
        project.run()


def test_each_module_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    assert [path for path in named if not ((ROOT / "orxtra" / path).exists() or (ROOT / path).exists())] == []


def test_a_tool_takes_one_file(project, model, examples):
    model.agent("coder", [call("add", numbers=[]), call("add", numbers=[20, 22]), end("Done.")], allow=["*"])
    project.workflow('[[tasks]]\nname = "work"\nagent = "coder"\ntask_prompt = "Add."')
    assert project.run().state == "completed"
    assert "wrong arguments for add" in model.last.told and "42" in model.last.told


@pytest.fixture(scope="module")
def keys():
    packages = ("agents", "checks", "engine", "files", "kinds", "service")
    names = (
        each.name for each in pkgutil.walk_packages(orxtra.__path__, "orxtra.") if each.name.split(".")[1] in packages
    )
    values = (value for name in names for value in vars(importlib.import_module(name)).values())
    return {value.name: value for value in values if isinstance(value, StateKey)}


def test_every_stored_key_is_listed_with_its_lifetime(keys):
    listed = re.findall(r"^\| `([\w.]+)(?::[^`]*)?` \| (\w+) \|", (ROOT / "docs/task-state.md").read_text(), re.M)
    assert dict(listed) == {name: key.lifetime for name, key in keys.items()}


# A value of each kind that schema 1 stored, as (lifetime, key, JSON).
RELEASED_VALUES = [
    *(("task", key, "3") for key in ("conversation", "the Overseer's conversation", "token_budget asked")),
    *(("task", key, "true") for key in ("entered", "advised")),
    *(("attempt", key, "true") for key in ("follows_failure", "listed", "landed")),
    *(("attempt", key, "3") for key in ("interrupted", "question", "call 1.2", "call 1.2 asks", "call 1.2 plans")),
    *(("attempt", key, "3") for key in ("circuit breaker", "tasks planned", "rewriting", "retry_at")),
    *(("attempt", key, '["a"]') for key in ("failures in a row", "plans refused")),
    *(("attempt", key, '"a"') for key in ("the Overseer's last turn failed", "the command began from")),
    ("attempt", "the Overseer's conclusion", "null"),
    ("attempt", "before the work", '{"tree": "a", "base": null}'),
    ("task", "outside write_paths", '{"a": "b"}'),
    ("task", "prompt digest", '"a"'),
    ("task", "heard", '{"at": 1.5}'),
    ("task", "checkpoint", '{"done": [1]}'),
    ("task", "escalations", '{"a": 1}'),
    ("task", "agents", '["a"]'),
    ("task", "token_budget raised from 10", "20"),
    ("task", "added constraints", '[{"kind": "a", "paths": []}]'),
    ("task", "added constraint 0", "null"),
    ("task", "constraint no_new_dependencies ()", '{"noted": []}'),
    ("task", "constraint no_new_dependencies () reported", '"a"'),
    ("task", "diff from", '{"tree": "a", "earlier": ""}'),
    ("task", "worktree", '{"base": "a", "links": [".venv"], "built": true, "stored": null, "moving": ["b", "c"]}'),
    ("checks", "review post1", "3"),
    ("checks", "post", '[["a", {"passed": true, "message": ""}]]'),
]


def test_every_released_value_is_migrated_to_a_key_whose_type_it_fits(project, keys):
    state_file = project.write(".orxtra/state.db")
    state_file.write_bytes(gzip.decompress((SAMPLES / "1.db.gz").read_bytes()))
    with closing(sqlite3.connect(state_file)) as db, db:
        db.executemany("INSERT OR REPLACE INTO memos VALUES (1, ?, ?, ?)", RELEASED_VALUES)
        db.execute("UPDATE memos SET task_id = 2 WHERE key = 'worktree'")  # the others are of a task with none
        db.execute("INSERT INTO merges SELECT run_id, '', 1, 'a', 'b' FROM tasks WHERE id = 1")
        # The merge adds a value. Two about `write_paths` become part of `files.watch`.
        [(stored,)] = db.execute("SELECT count(*) + 1 - 2 FROM memos")

    def read_all(session):
        rows = session.store.db.execute("SELECT task_id, key FROM task_state").fetchall()
        for task_id, name in rows:
            base, _, instance = name.partition(":")
            yield TaskState(session.store.db, task_id)[keys[base].of(instance) if instance else keys[base]]

    assert len(project.operate(lambda session: list(read_all(session)))) == stored


def test_only_the_lifecycle_writes_a_phase():
    sources = (
        file for file in (ROOT / "orxtra").rglob("*.py") if re.search(r"(stage|save)\([^)]*phase=", file.read_text())
    )
    assert [file.name for file in sources] == ["lifecycle.py"]


def test_kinds_that_share_a_key_give_it_one_type():
    """A wrong task is read against one shape, which has the keys of all kinds."""
    types = {}
    for kind in catalog.TASK_KINDS:
        for name, key in catalog.task_kind(kind).written_keys().items():
            schema = TypeAdapter(key.shape).json_schema()
            assert types.setdefault(name, schema) == schema, (kind, name)


def test_the_loader_knows_each_built_in_tool():
    assert {tool.name for tool in toolbox.built_in_tools(ToolRules(), read_only=False)} <= set(BUILT_IN_TOOLS)
