"""The workflows for each pattern run with no key, and the commands about objectives work as a person types them."""

import shutil

import pytest

from tests.support.model_server import say
from tests.support.project import ROOT, states

LIBRARY = ("agents", "teams", "workflows", "orxtra/starter/agents")


@pytest.fixture
def library(project):
    for folder in LIBRARY:
        shutil.copytree(ROOT / folder, project.folder / folder)
    for file in ("categories.toml", "pyproject.toml"):
        shutil.copy(ROOT / file, project.folder)
    return project


@pytest.mark.parametrize(
    ("name", "inputs", "agents"),
    [
        ("audit", {}, {"analyst", "writer"}),
        ("explain", {}, {"analyst", "writer"}),
        ("survey", {"files": "teams/builders.toml", "question": "Who plans?"}, {"analyst", "writer"}),
        ("debate", {}, {"debater"}),
        ("supervise", {}, {"supervisor", "analyst", "code-reviewer"}),
        ("objective", {}, {"planner", "analyst", "code-reviewer"}),
    ],
)
def test_a_pattern_runs_on_its_scripted_replies(library, name, inputs, agents):
    replies = library.folder / f"workflows/replies/{name}.toml"

    run = library.run(f"workflows/{name}.toml", inputs=inputs, rehearse=replies)

    assert (run.state, set(states(run).values()), run.agents.keys()) == ("completed", {"completed"}, agents)
    assert all(event.data["ok"] for event in library.events("tool.result"))


def test_a_goal_from_the_command_line_and_what_it_leaves_behind(library):
    goal, replies = "Drop {unused} dependencies.", "workflows/replies/objective.toml"
    assert "None can go" in library.cli("run", "--goal", goal, "--team", "builders", "--rehearse", replies).stdout

    assert goal in library.cli("logs", "latest", "goal").stdout
    assert "The question is answered." in library.cli("status", "latest").stdout
    assert "Nobody has to install the extras." in library.cli("decisions", "latest").stdout
    assert "tzdata is used through zoneinfo" in library.cli("lessons").stdout
    library.cli("lessons", "remove", "1")
    assert library.cli("lessons", "--json").json == []

    library.cli("export", "latest", "-o", "plan.toml")
    assert library.run("plan.toml", rehearse=library.folder / replies).agents.keys() == {"analyst", "code-reviewer"}


def test_agents_shows_each_score(project, model):
    model.agent("mason", lambda request: say("Made."), domains=["stone"])
    project.workflow('[[tasks]]\nname = "walls"\nagent = "mason"\ntask_prompt = "Go."')
    project.run()

    row = project.cli("agents").stdout.splitlines()[1]
    assert row.split() == ["mason", "stone", "1", "0.90", "1.00", "1.00", "1.00", "0.60", "0.03"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--goal", "Go."], "both --goal and --team"),
        (["workflows/debate.toml", "--team", "builders"], "either a workflow FILE"),
        (["--goal", "Go.", "--team", "builder"], "did you mean 'builders'"),
        (["--goal", "Use padlock-combination.", "--team", "builders"], "holds the secret SHED_TOKEN"),
    ],
)
def test_a_wrong_goal_is_refused(library, monkeypatch, arguments, said):
    monkeypatch.setenv("SHED_TOKEN", "padlock-combination")

    assert said in library.cli("run", *arguments, expect=2).stderr
