"""List, load and validate a workspace's files, without running a task, calling a model or storing anything."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.agents.models.preflight import retirement, worst_case
from orxtra.agents.outside.preflight import missing_programs, unusable
from orxtra.core.access import Scope
from orxtra.core.errors import NotFound, Problem, Refused, TaskError
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import ExecEnvironment
from orxtra.execution.local import LocalExecutor
from orxtra.execution.python.inspecting import UNRESOLVED
from orxtra.files.file_status import is_cache_or_internal
from orxtra.files.git.command import GitError
from orxtra.files.git.repository import Repository
from orxtra.files.protect import covers_nothing
from orxtra.loading.validation import LoadedFile, load_file
from orxtra.loading.workflows import load_workflow
from orxtra.service.dispatch.queue import workflow_inside
from orxtra.service.operations.preflight import period_caps
from orxtra.service.operations.session import Session, operation
from orxtra.spec.config import load_config
from orxtra.spec.files import read_text
from orxtra.spec.inputs import InputSpec
from orxtra.spec.plan import Plan, walk

IMPORT_TIMEOUT = 60

WORKFLOW_TABLE = re.compile(r"^\s*(\[\s*workflow\s*\]|\[\[\s*tasks\s*\]\]|tasks\s*=\s*\[\s*\{)", re.MULTILINE)
PACKAGE_FOLDERS = ("node_modules", "site-packages")


@dataclass(frozen=True)
class Validation:
    errors: list[Problem]
    warnings: list[Problem]


@operation(Scope.RUNS_READ)
def plan(session: Session, path: Path) -> Plan:
    return load_workflow(path, session.workspace)


@operation(Scope.RUNS_MANAGE)  # since importing a module runs it
async def validate(session: Session, paths: Sequence[Path]) -> Validation:
    """Return the errors and warnings of these files and of the files that they name, without duplicates."""
    errors: list[Problem] = []
    warnings: list[Problem] = []
    capped = False
    try:
        capped = bool(period_caps(load_config(session.workspace)))
    except Refused as refusal:
        errors += refusal.problems
    for path in paths:
        try:
            loaded = load_file(path, session.workspace, worst_case)
            warnings += loaded.warnings
            warnings += _idle_protect_globs(session.workspace, loaded.plan) if loaded.plan else []
            warnings += [Problem(warning) for warning in map(retirement, loaded.models) if warning]
            warnings += missing_programs(loaded.plan, session.workspace) if loaded.plan else []
            errors += unusable(loaded.plan, session.workspace, period_cap=capped) if loaded.plan else []
            errors += await _unresolved(session.workspace, loaded)
        except Refused as refusal:
            errors += refusal.problems
    return Validation(list(dict.fromkeys(errors)), list(dict.fromkeys(warnings)))


def _idle_protect_globs(workspace: Path, plan: Plan) -> list[Problem]:
    """Warn of `protect` globs that match no file. One with a placeholder is checked when its task runs."""
    places = {
        glob.written: task.location.at("protect")
        for task in walk(plan.root)
        for each in task.protect
        for glob in each.globs
        if task.location and all(isinstance(part, str) for part in glob.parts)
    }
    problems = []
    for glob, place in places.items():
        try:
            if covers_nothing(workspace, [glob]):
                problems.append(place.problem(f"the `protect` glob {glob!r} matches no file"))
        except (TaskError, OSError) as error:
            problems.append(place.problem(f"the `protect` glob cannot be matched: {error}"))
    return problems


async def _unresolved(workspace: Path, loaded: LoadedFile) -> list[Problem]:
    """Report each `module:function` that cannot be imported. That is tried in a child process, as in a run."""
    if not (places := loaded.python_targets):
        return []
    try:
        async with (
            aclosing(LocalExecutor(workspace)) as executor,
            asyncio.timeout(IMPORT_TIMEOUT),
            executor.python(ExecEnvironment(folder=workspace), Transcript()) as python,
        ):
            causes: dict[str, str] = await python.call(UNRESOLVED, [list(places)])  # type: ignore[assignment]
    except (TaskError, TimeoutError) as error:
        cause = str(error) or f"it took over {IMPORT_TIMEOUT} s"
        return [Problem(f"importing {', '.join(places)} failed: {cause}")]
    return [place.problem(cause) if (place := places[name]) else Problem(cause) for name, cause in causes.items()]


@dataclass(frozen=True, kw_only=True)
class WorkflowFile:
    path: str  # from the workspace
    name: str
    description: str
    inputs: dict[str, InputSpec]
    error: str | None  # why it does not load


@operation(Scope.RUNS_READ)
def list_workflows(session: Session, *, after: str = "", limit: int | None = None) -> list[WorkflowFile]:
    """Return the workflows in the order of their paths. The next page comes `after` the last path of this one."""
    paths = sorted(path for path in _toml_files(session.workspace) if path > after and path.isprintable())
    return [_load(session.workspace, path) for path in [p for p in paths if _is_workflow(session.workspace, p)][:limit]]


@operation(Scope.RUNS_READ)
def get_workflow(session: Session, path: str) -> WorkflowFile:
    if not _is_workflow(session.workspace, path):
        raise NotFound(f"{path!r} is not a workflow file inside the workspace")
    return _load(session.workspace, path)


def _toml_files(workspace: Path) -> Iterator[str]:
    """Yield the TOML files that git does not ignore or, with no repository, that are in no hidden or package folder."""
    with suppress(GitError):
        repository = Repository.at(workspace)
        listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*.toml"]
        found = (path for path in set(repository.git.paths(*listing)) if path.startswith(repository.prefix))
        yield from (path.removeprefix(repository.prefix) for path in found if not is_cache_or_internal(path))
        return
    for folder, subfolders, names in os.walk(workspace):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and name not in PACKAGE_FOLDERS]
        yield from (os.path.relpath(f"{folder}/{name}", workspace) for name in names if name.endswith(".toml"))


def _is_workflow(workspace: Path, path: str) -> bool:
    try:
        text = read_text(workflow_inside(workspace, path))
    except Refused:  # it was deleted, is no text, or is a link out of the workspace
        return False
    return bool(WORKFLOW_TABLE.search(text))


def _load(workspace: Path, path: str) -> WorkflowFile:
    try:
        plan = load_workflow(workspace / path, workspace)
    except Refused as refusal:
        return WorkflowFile(path=path, name=Path(path).stem, description="", inputs={}, error=str(refusal))
    return WorkflowFile(path=path, name=plan.name, description=plan.root.description, inputs=plan.inputs, error=None)
