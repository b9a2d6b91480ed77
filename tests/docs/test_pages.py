"""The manual is true: its examples load, its links lead somewhere, and it leaves out no key, flag or table."""

import asyncio
import re
import sqlite3
import tomllib
from contextlib import closing

import pytest

from orxtra.loading.validation import KINDS, json_schema
from orxtra.service.operations import files as file_operations
from orxtra.service.operations import starter
from orxtra.ui.cli.main import SUMMARIES, load_command
from tests.docs.pages import PAGES, blocks, files, follow, prose, text
from tests.support.project import ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_the_examples_load(page, project):
    for block in blocks(page, "toml"):
        tomllib.loads(block)
    for block in blocks(page, "python"):
        compile(block, page.name, "exec")

    project.operate(starter.init, project.folder)
    for name, body in files(page):
        project.write(name, body)
    paths = [project.folder / name for name, _ in files(page) if name.endswith(".toml")]
    found = project.operate(lambda session: asyncio.run(file_operations.validate(session, paths)))
    assert found.errors == []


@each_page
def test_the_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target


def test_the_readme_lists_every_page_and_the_tutorial_every_guide():
    def is_listed(page):
        index = ROOT / "docs/tutorial.md" if page.parent.name == "guides" else ROOT / "README.md"
        return f"({page.relative_to(index.parent)})" in text(index)

    assert [page.name for page in PAGES[1:] if not is_listed(page)] == []


def test_every_key_is_documented():
    def keys(schema):
        for shape in [schema, *schema.get("$defs", {}).values()]:
            yield from shape.get("properties", ())

    code = " ".join(part for page in PAGES for part in [*re.findall("`[^`]+`", prose(page)), *blocks(page, "toml")])
    assert {key for kind in KINDS for key in keys(json_schema(kind))} - set(re.findall(r"\w+", code)) == set()


def test_every_command_and_flag_is_documented():
    def phrases(command, prefix):
        yield f"{prefix}{command.name}"
        yield from (flag for each in command.params for flag in each.opts if flag.startswith("--"))
        for inner in getattr(command, "commands", {}).values():
            yield from phrases(inner, "")

    manual = " ".join(map(text, PAGES))
    assert {
        each for name in SUMMARIES for each in phrases(load_command(name), "orxtra ") if each not in manual
    } == set()


def test_the_tutorial_can_be_followed(project):
    page = ROOT / "docs/tutorial.md"
    project.write("workflows/notes.toml", dict(files(page))["workflows/notes.toml"])
    project.commit_all()
    follow(project, page)
    assert project.read("NOTES.md") == "- Start"
    assert blocks(page, "toml")[1] in project.read("workflows/mend.toml")


def test_the_state_file_is_as_described(project):
    page = ROOT / "docs/state-file.md"
    project.workflow('[[tasks]]\nname = "one"\ncommand = "false"')
    project.run()
    with closing(sqlite3.connect(project.folder / ".orxtra/state.db")) as db:
        assert [db.execute(query).fetchall() for query in blocks(page, "sql")] == [[("example", "one", 1)], []]
        tables = db.execute("SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT LIKE 'sqlite_%'")
        assert [name for (name,) in tables if f"`{name}`" not in text(page)] == []
