"""Short ways to write a team, an objective and a plan."""

import tomli_w

from tests.support.model_server import call, end

OBJECTIVE = '[[tasks]]\nname = "shed"\ngoal = "Build a garden shed."\nteam = "crew"\n'
DELEGATING = ["create_task", "create_workflow", "await_task"]
TEAM_KEYS = ("overseer", "topology", "sub_orchestrators", "max_depth", "stages")


def crew(project, agents=("builder",), checks=None, **keys):
    """Write the team `crew`, and a workflow of one objective. Nothing is retried unless a test says so."""
    team = {"name": "crew", "overseer": "planner", "agents": list(agents)}
    team |= {key: keys.pop(key) for key in TEAM_KEYS if key in keys}
    document = {
        "team": {key: value for key, value in team.items() if value},
        "checks": {"never": "echo the roof leaks; false"} | (checks or {}),
        "policies": {"retry": 0, "backoff": 0, "guided_retry": False} | keys,
    }
    project.write("teams/crew.toml", tomli_w.dumps(document))
    project.workflow(OBJECTIVE)


def step(name, agent="builder", **keys):
    return {"name": name, "agent": agent, "task_prompt": f"Make the {name}.", **keys}


def plan(*tasks, name="plan"):
    return call("create_workflow", name=name, goal="A shed.", tasks=list(tasks))


def awaited(*tasks, summary="It stands."):
    """An Overseer's whole script."""
    return [plan(*tasks), call("await_task", name="plan"), end(summary)]


def obliging(request):
    return end("Made.")
