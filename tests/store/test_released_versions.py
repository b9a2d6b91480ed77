"""A state file from any release opens whole, and its unfinished work goes on."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from orxtra.service.operations import summaries
from tests.store.sample import SAMPLES


@pytest.fixture(params=sorted(int(each.name.removesuffix(".db.gz")) for each in SAMPLES.glob("*.db.gz")))
def released(request, project):
    state_file = project.write(".orxtra/state.db")
    state_file.write_bytes(gzip.decompress((SAMPLES / f"{request.param}.db.gz").read_bytes()))
    return project


def test_its_run_goes_on_in_the_middle_of_a_conversation(released):
    waiting = released.resume()
    assert (waiting.state, waiting.cost_usd) == ("waiting", 0.5)
    released.answer(waiting.inbox[0], "With two Ls.")

    done = released.resume()
    assert (done.state, done.output, done.cost_usd) == ("completed", "Hello after 0.25", 0.5)
    assert not released.has("log")
    assert "Helo" in released.cli("logs", "latest", "greet").stdout


def test_its_background_work_goes_on(released):
    released.cli("emit", "deploy.second")
    released.cli("worker", "--drain")
    assert [run.state for run in released.operate(summaries.runs)] == ["waiting", "completed"]
    [notification] = released.cli("notifications", "ops", "--json").json
    assert "deploy.first" in notification["message"]
    assert released.cli("schedules", "list", "--json").json[0]["name"] == "far-off"


def test_it_ends_up_with_the_schema_of_a_new_file(released, new_project):
    def schema(project):
        project.operate(lambda session: session.store)
        with closing(sqlite3.connect(project.folder / ".orxtra/state.db")) as db:
            assert db.execute("PRAGMA foreign_key_check").fetchall() == []
            sql = "SELECT name, sql FROM sqlite_master WHERE tbl_name != '_sqlite_migrations' ORDER BY name"
            return db.execute(sql).fetchall()

    assert schema(released) == schema(new_project("new"))  # this fails when released SQL has been edited
