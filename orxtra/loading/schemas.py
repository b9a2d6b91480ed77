"""The kinds of file as a whole: their JSON Schemas for editors, and loading any one of them for `validate`."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, create_model

from orxtra.core.data import Json
from orxtra.core.errors import Problem, Refused
from orxtra.loading.hints import any_task, workflow_table
from orxtra.loading.subscriptions import SubscriptionFile, load_subscription
from orxtra.loading.warnings import WorstCase, warnings, worded
from orxtra.loading.workflows import WORKFLOW_KEYS, WorkflowFile, load_workflow
from orxtra.spec.agents import AgentSpec, ModelSpec
from orxtra.spec.config import CONFIG_FILE, Config
from orxtra.spec.files import SourceFiles, name_of_given
from orxtra.spec.inputs import InputSpec
from orxtra.spec.keys import validated
from orxtra.spec.library import AgentFile, CategoriesFile, Library, Models, RepliesFile, TeamFile
from orxtra.spec.plan import Plan, members, walk, with_their_teams
from orxtra.spec.report import SourceLocation
from orxtra.spec.task_spec import STAGES
from orxtra.spec.toml import KeyPath
from orxtra.spec.values import FileShape

_SHAPES: dict[str, type[BaseModel]] = {
    "workflow": WorkflowFile,
    "agent": AgentFile,
    "categories": CategoriesFile,
    "team": TeamFile,
    "replies": RepliesFile,
    "config": Config,
    "subscription": SubscriptionFile,
}
KINDS = tuple(_SHAPES)

_KIND_BY_TABLE = {
    **dict.fromkeys(["workflow", "tasks"], "workflow"),
    **dict.fromkeys(["agent", "tools"], "agent"),
    **dict.fromkeys(["categories", "models"], "categories"),
    **{kind: kind for kind in ("team", "replies", "subscription")},
}
_KIND_BY_NAME = {CONFIG_FILE: "config", "categories.toml": "categories", "agents": "agent", "teams": "team"}


@dataclass(frozen=True, kw_only=True)
class LoadedFile:
    kind: str  # one of `KINDS`
    plan: Plan | None = None
    models: list[ModelSpec] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    python_targets: dict[str, SourceLocation | None] = field(default_factory=dict)  # and where each is first named


def json_schema(kind: str) -> dict[str, Json]:
    if kind not in _SHAPES:
        raise Refused(f"there is no schema for {kind!r}: choose from {', '.join(KINDS)}")
    schema = (_whole_workflow() if kind == "workflow" else _SHAPES[kind]).model_json_schema()
    return schema | {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"orxtra {kind} file"}


def _whole_workflow() -> type[BaseModel]:
    """Loading reads these parts one by one."""
    heading: Any = workflow_table(WORKFLOW_KEYS)
    subtasks: Any = "list[Task] | None"
    task: Any = create_model("Task", __base__=any_task(), subtasks=(subtasks, None))
    return create_model(
        "WorkflowFile",
        __base__=FileShape,
        workflow=(heading | None, None),
        inputs=(dict[str, InputSpec] | None, None),
        tasks=(list[task], ...),
    )


def load_file(path: Path, workspace: Path, worst_case: WorstCase | None = None) -> LoadedFile:
    """The file's tables say what kind it is. Raises `Refused`."""
    files = SourceFiles(workspace)
    name = name_of_given(workspace, path)
    if not (top := files.toml(name)):
        raise files.report.refusal()
    by_table = next((kind for table, kind in _KIND_BY_TABLE.items() if table in top.value), None)
    kind = by_table or _KIND_BY_NAME.get(path.name) or _KIND_BY_NAME.get(path.parent.name, "workflow")
    if kind == "subscription":
        actions = load_subscription(path, workspace).actions
        scripts = {each.script: each.location.at("script") for each in actions if each.script}
        return LoadedFile(kind=kind, python_targets=dict(scripts))
    plan = load_workflow(path, workspace) if kind == "workflow" else None
    agents = plan.agents if plan else with_their_teams(_agents_in(kind, name, top, files))
    models = [model for agent in agents for model in agent.models]
    models += Models(files, name).all_categories(top) if kind == "categories" else ()
    files.report.refuse_if_wrong()
    found = warnings(plan, worst_case) if plan else worded(files.report.load_warnings, agents)
    return LoadedFile(kind=kind, plan=plan, models=models, warnings=found, python_targets=_python_targets(plan, agents))


def _agents_in(kind: str, file: str, top: SourceLocation, files: SourceFiles) -> list[AgentSpec]:
    folder, name = posixpath.split(file.removesuffix(".toml"))
    library = Library(files, folder)
    library.given[kind, name] = file
    if kind == "agent":
        return [*filter(None, [library.agent(name, top)])]
    if kind == "team":
        return members(library.team(name, top))
    validated(_SHAPES[kind], top)
    return []


def _python_targets(plan: Plan | None, agents: Iterable[AgentSpec]) -> dict[str, SourceLocation | None]:
    """Every `module:function`, and where it is first named."""
    named: list[tuple[str | None, SourceLocation | None, KeyPath]] = []
    for task in walk(plan.root) if plan else ():
        named.append((task.action.target, task.location, (task.action.kind,)))
        named += ((it.target, task.location, (stage, it.kind)) for stage in STAGES for it in getattr(task, stage))
    for agent in agents:
        named += ((target, agent.location, ("agent", "validators")) for target in agent.validators)
        named += ((target, agent.location, ("tools", "python", name)) for name, target in agent.tools.python.items())
    targets: dict[str, SourceLocation | None] = {}
    for target, top, keys in named:
        if target:
            targets.setdefault(target, top and top.at(*keys))
    return targets
