"""What can be known about a run's outside agents before any of them starts."""

import os
import shutil
import tomllib
from itertools import product
from pathlib import Path

from orxtra.agents.outside.launch import is_restricted, project_folders, shared_api
from orxtra.core.errors import Problem
from orxtra.spec.agents import AgentSpec, matches_any
from orxtra.spec.plan import Plan, under_a_budget, walk
from orxtra.spec.task_spec import RESERVING_POLICIES

API_TITLES = {
    "messages": "Anthropic's Messages",
    "responses": "OpenAI's Responses",
    "chat": "OpenAI's Chat Completions",
}


def api_complaint(agent: AgentSpec) -> str | None:
    harness = agent.harness
    assert harness
    if agent.subscription or not (model := next((m for m in agent.models if not shared_api(harness, m)), None)):
        return None
    if model.provider == "openai" and harness.apis != ("messages",):
        advice = f'if its server speaks that, set api = "{harness.apis[-1]}" for it under [models]'
    else:
        prefixes = dict.fromkeys("anthropic/" if api == "messages" else "openai/" for api in harness.apis)
        advice = f"use an {' or '.join(prefixes)} model, with a base_url if it is served elsewhere"
    spoken = " or ".join(API_TITLES[api] for api in harness.apis)
    return f"{harness.label} cannot use the model {model.id}: it speaks {spoken}; {advice}"


def settings_complaint(agent: AgentSpec, folder: Path) -> str | None:
    """Names a settings file of the program's own that could answer in a person's place, and cannot be outranked.

    The harness's `own_settings` has the globs of such files, each with the keys that are known to be harmless there.
    """
    harness = agent.harness
    assert harness
    if not (is_restricted(agent.tools) and (own := harness.settings.get("asking", {}).get("own_settings"))):
        return None
    places = [each / own["folder"] for each in project_folders(folder)]
    if agent.subscription:
        places.append(Path(os.environ.get(own["variable"]) or Path.home() / own["folder"]))
    for place, (glob, harmless) in product(places, own["files"].items()):
        for file in sorted(place.glob(glob)):
            if part := _unknown_part(file, harmless):
                return (
                    f"{part} could let {harness.label} act without asking, against the [tools] of {agent.name}; "
                    'remove it, or set only allow = ["*"]'
                )
    return None


def unusable(plan: Plan, workspace: Path, *, run_budget: bool = False, period_cap: bool = False) -> list[Problem]:
    """Models that a program cannot speak to, settings that outrank ours, and subscriptions under a hard budget."""
    problems = [
        _problem(agent, "harness", complaint)
        for agent in _outside_agents(plan)
        if (complaint := api_complaint(agent) or settings_complaint(agent, workspace))
    ]
    covered = period_cap or (run_budget and plan.root.budget_policy in RESERVING_POLICIES)
    for agent in under_a_budget(plan.root, covered, lambda policy: policy in RESERVING_POLICIES):
        if agent.subscription and agent.runs_outside:
            message = (
                f"{agent.name} has `subscription = true`, so its cost is only an estimate and no hard budget can hold "
                'it; remove the budget or the cap, or set budget_policy = "block_new"'
            )
            problems.append(_problem(agent, "subscription", message))
    return list(dict.fromkeys(problems))


def missing_programs(plan: Plan, workspace: Path) -> list[Problem]:
    if any(name == "PATH" for task in walk(plan.root) for name, _ in task.env):
        return []  # then it is known only when the task starts
    problems = []
    for agent in _outside_agents(plan):
        assert agent.harness
        program, install = agent.harness.argv[0], agent.harness.install
        if not shutil.which(workspace / program if "/" in program else program):
            advice = f"; install it with: {install}" if install else ""
            problems.append(_problem(agent, "harness", f"the program {program} is not installed{advice}"))
    return list(dict.fromkeys(problems))


def _unknown_part(file: Path, harmless: list[str]) -> str | None:
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # it is not TOML, so nothing in it is known
        return str(file)
    return next((f"`{key}` in {file}" for key in keys if not matches_any([key], harmless)), None)


def _problem(agent: AgentSpec, key: str, message: str) -> Problem:
    return agent.location.at("agent", key).problem(message) if agent.location else Problem(message)


def _outside_agents(plan: Plan) -> list[AgentSpec]:
    return [agent for agent in plan.agents if agent.runs_outside]
