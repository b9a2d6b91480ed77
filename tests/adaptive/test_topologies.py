"""Each topology is enforced, whatever an agent's file allows."""

import pytest

from tests.adaptive.crews import DELEGATING, awaited, crew, obliging, plan, step
from tests.support.model_server import call, end
from tests.support.project import states


def passing_on_to(agent):
    script = [call("create_task", **step("part", agent)), call("await_task", name="part"), end("Passed on.")]
    return lambda request: script[request.step]


@pytest.mark.parametrize(
    ("team", "levels", "told"),
    [
        ({}, 1, "star, so only its lead may delegate"),
        ({"topology": "pipeline", "stages": [["a"], ["b", "c"]]}, 1, "pipeline, so only its lead may delegate"),
        ({"topology": "hierarchical", "sub_orchestrators": ["b"]}, 1, "its sub_orchestrators"),
        ({"topology": "hierarchical", "sub_orchestrators": ["a"], "max_depth": 5}, 2, "its sub_orchestrators"),
        ({"topology": "hierarchical", "sub_orchestrators": ["a", "b"]}, 2, "max_depth of crew is 2"),
        ({"topology": "mesh"}, 2, "max_depth of crew is 2"),
        ({"topology": "mesh", "max_depth": 5}, 3, "only to another member"),
    ],
)
@pytest.mark.parametrize("lead", ["overseer", "supervisor"])
def test_how_far_work_is_handed_down(project, model, lead, team, levels, told):
    model.agent("planner", passing_on_to("a"), team="crew", allow=DELEGATING)
    for agent, next_agent in ("ab", "bc", "cc"):
        model.agent(agent, passing_on_to(next_agent), team="crew", allow=DELEGATING)
    crew(project, "abc", **team)
    if lead == "supervisor":
        project.workflow('[[tasks]]\nname = "shed"\nagent = "planner"\ntask_prompt = "Build it."')

    run = project.run()

    assert states(run) == {"shed" + "/part" * level: "completed" for level in range(levels + 1)}
    assert told in model.requests_to("abc"[levels - 1])[-1].results[0]


def test_a_member_gains_no_right_by_naming_another_team(project, model):
    project.write("teams/own.toml", '[team]\nname = "own"\nagents = ["helper"]')
    model.agent("planner", awaited(step("walls")))
    model.agent("builder", passing_on_to("helper"), team="own", allow=DELEGATING)
    model.agent("helper", [])
    crew(project)

    assert "shed/plan/walls/part" not in states(project.run())


@pytest.mark.parametrize(
    ("limit", "told"), [({}, "max_depth of crew is 2"), ({"max_depth": 9, "max_tasks": 2}, "allows 2")]
)
def test_the_limits_of_a_team_hold_inside_the_team_of_one_of_its_members(project, model, limit, told):
    project.write("teams/own.toml", '[team]\nname = "own"\nagents = ["b", "c"]\ntopology = "mesh"\nmax_depth = 9')
    model.agent("planner", passing_on_to("a"))
    model.agent("a", passing_on_to("b"), team="own", allow=DELEGATING)
    model.agent("b", passing_on_to("c"), allow=DELEGATING)
    model.agent("c", [])
    crew(project, "a", topology="mesh", **limit)

    assert list(states(project.run())) == ["shed", "shed/part", "shed/part/part"]
    assert told in model.requests_to("b")[-1].results[0]


@pytest.fixture
def pipeline(project, model):
    for agent in ("drafter", "builder", "inspector"):
        model.agent(agent, obliging)
    stages = [["drafter"], ["builder"], ["inspector"]]
    crew(project, [name for [name] in stages], topology="pipeline", stages=stages)


def test_in_a_pipeline_a_task_waits_for_all_of_earlier_stages(project, model, pipeline):
    building = {"name": "building", "tasks": [step("walls"), step("roof")]}
    model.agent("planner", awaited(step("look", "inspector"), building, step("a", "drafter"), step("b", "drafter")))

    run = project.run()

    members = [request.model for request in model.requests if request.model != "planner"]
    assert members == ["drafter", "drafter", "builder", "builder", "inspector"]
    assert run.task("shed/plan/look").depends_on == ["building", "a", "b"]


def test_a_pipeline_also_orders_tasks_that_are_made_one_by_one(project, model, pipeline):
    both = call("create_task", **step("draft", "drafter"))
    both.calls += call("create_task", **step("walls")).calls
    model.agent("planner", [both, end("Planned.")])

    assert project.run(jobs=1).task("shed/walls").depends_on == ["draft"]


@pytest.mark.parametrize(
    ("tasks", "told"),
    [
        ([step("walls"), step("draft", "drafter", depends_on=["walls"])], "which is of a later stage"),
        ([step("walls"), {"name": "g", "tasks": [step("a", "drafter"), step("b", "inspector")]}], "overlap"),
    ],
)
def test_a_plan_that_goes_against_the_pipeline_is_refused(project, model, pipeline, tasks, told):
    model.agent("planner", [plan(*tasks), end("I give up.")])

    assert list(states(project.run())) == ["shed"]
    assert told in model.last.results[0]
