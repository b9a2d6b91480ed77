"""What is refused before anything runs, although the files are right: this machine cannot do as they say."""

import os
import re
import zlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from orxtra.core.data import Json, to_json
from orxtra.core.errors import Problem, Refused
from orxtra.core.secrets import Secrets, is_secret
from orxtra.core.states import Phase
from orxtra.engine.task import Task
from orxtra.service.operations.options import RunOptions
from orxtra.spec.config import Config, load_config
from orxtra.spec.plan import Plan, agents_of, inside, under_a_budget, walk, with_their_teams
from orxtra.spec.task_spec import TaskSpec

VARIABLE = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)")


def preflight(plan: Plan, inputs: dict[str, Json], workspace: Path, options: RunOptions, *, is_new: bool) -> Config:
    """Raise `Refused` with every problem, or return the workspace's settings. A resume has `require_keys` too."""
    config = load_config(workspace)
    problems = [Problem(f"the secret {name} is not set") for name in plan.secrets if not os.environ.get(name)]
    problems += secrets_in_inputs(plan, inputs)
    has_budget, has_cap = options.budget is not None, bool(period_caps(config))
    if plan.agents:
        problems += _model_problems(plan, capped=has_budget or has_cap, with_keys=is_new)
    if any(agent.harness for agent in plan.agents):
        from orxtra.agents.outside.preflight import missing_programs, unusable

        problems += unusable(plan, workspace, run_budget=has_budget, period_cap=has_cap)
        problems += missing_programs(plan, workspace)
    if options.cluster is not None:
        problems += _local_only_on_cluster(plan.root, remote=False, isolated=False)
    try:
        _require_programs(plan, workspace, options)
    except Refused as refusal:
        problems += refusal.problems
    if problems:
        raise Refused(*problems)
    return config


def require_keys(root: Task) -> None:
    """For a resume, those of the agents that have work ahead. A task that comes to need another waits for it."""
    from orxtra.agents.models.preflight import missing_keys

    tasks = [task for task in (root, *root.descendants()) if not any(it.status.ended for it in task.lineage())]
    to_begin = {id(task.spec): task.spec for task in tasks if task.phase in (Phase.ENTRY, Phase.READY)}
    at_work = with_their_teams(task.agent for task in tasks if task.agent and task.phase is Phase.WORK)
    if problems := missing_keys([*at_work, *(agent for spec in to_begin.values() for agent in agents_of(spec))]):
        raise Refused(*problems)


async def require_remote(plan: Plan, workspace: Path, *, online: bool) -> None:
    """Raise `Refused` if the plan needs a forge or a token that is missing or, if `online`, a right."""
    if any(spec.pushes or spec.action.issue_label for spec in walk(plan.root)):
        from orxtra.service.forges.connection import refuse_without_access

        await refuse_without_access(plan, workspace, online=online)


def secrets_in_inputs(plan: Plan, inputs: dict[str, Json]) -> list[Problem]:
    secrets = Secrets(os.environ, plan.secret_names)
    return [
        Problem(f"the input {name!r} holds the secret {secret}; read ${secret} in the task instead")
        for name, value in inputs.items()
        if (secret := secrets.found_in(to_json(value)))
    ]


def variables_of(plan: Plan) -> list[str]:
    """The names in the environment. One that the plan's files name, and that is no secret, has 16 bits of checksum."""
    named = {name for text in plan.definition.files.values() for name in VARIABLE.findall(text)} - {"PATH"}
    return [
        f"{name}={zlib.crc32(os.fsencode(value)) % 2**16:x}"
        if name in named and not is_secret(name, value, plan.secret_names)
        else name
        for name, value in sorted(os.environ.items())
    ]


def period_caps(config: Config) -> dict[str, Decimal]:
    return {period: cap for period, cap in config.budget or () if cap is not None}


def _require_programs(plan: Plan, workspace: Path, options: RunOptions) -> None:
    if options.cluster is not None:
        from orxtra.execution.cluster import check_address

        check_address(options.cluster)
    if any(spec.isolate for spec in walk(plan.root)):
        from orxtra.service.operations.edits import require_git

        require_git(workspace)
    if any(agent.sandbox for agent in plan.agents):
        from orxtra.execution.sandbox import require_sandbox

        require_sandbox()


def _model_problems(plan: Plan, *, capped: bool, with_keys: bool) -> list[Problem]:
    from orxtra.agents.models.preflight import missing_keys, unknown_providers, unpriced

    budgeted = with_their_teams(under_a_budget(plan.root, capped, lambda policy: True))
    return missing_keys(plan.agents if with_keys else ()) + (unknown_providers(plan.agents) or unpriced(budgeted))


def _local_only_on_cluster(spec: TaskSpec, *, remote: bool, isolated: bool) -> Iterator[Problem]:
    remote, isolated = remote or bool(spec.runs_on), isolated or bool(spec.isolate)
    outside = spec.action.agent and spec.action.agent.harness
    if remote and (isolated or outside):
        what, needed = ("`isolate`", "the copy") if isolated else ("an agent with a `harness`", "the gateway")
        message = f"{what} cannot be used with `runs_on` under --cluster: a worker does not see {needed}"
        yield spec.location.problem(message) if spec.location else Problem(message)
    else:
        for each in inside(spec):
            yield from _local_only_on_cluster(each, remote=remote, isolated=isolated)
