"""Reads a workflow file into a plan. Each way to do so raises one `Refused` with every error that it found."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from orxtra.core.data import Json
from orxtra.core.errors import Refused
from orxtra.kinds.group import RunGroup, read_group
from orxtra.loading.tasks import checked_values, context_inside, read_settings, read_task
from orxtra.spec.agents import TeamSpec
from orxtra.spec.context import BuiltWorkflow, Context, Load, TaskTable
from orxtra.spec.documents import SourceLocation
from orxtra.spec.files import GENERATED, SourceFiles, is_generated, name_in, name_of_given, read_text
from orxtra.spec.inputs import InputSpec
from orxtra.spec.keys import Key, WrittenTable, validated, values_of
from orxtra.spec.placeholders import BUILT_IN_NAMES, NameScope
from orxtra.spec.plan import Definition, Plan, agents_of, walk
from orxtra.spec.task_spec import KEYS, TaskSpec
from orxtra.spec.values import FileShape, Tasks, Text, Variables, called

WORKFLOW_KEYS = {name: key for name, key in (RunGroup.written_keys() | KEYS).items() if key.in_workflow}
WORKFLOW_KEYS |= {"name": Key(Text), "secrets": Key(Variables)}


class WorkflowFile(FileShape):
    """The top level alone. Tasks are read one by one, so that an error in one hides nothing in another."""

    advice: ClassVar = {
        **dict.fromkeys(["name", "description", "budget", "output"], "it belongs under [workflow]"),
        **{key: f"write [tasks.{key}] or [workflow.{key}]" for key in ("prechecks", "postchecks", "env")},
        "subtasks": "write [[tasks.subtasks]]",
        **dict.fromkeys(["steps", "jobs", "stages"], "each task begins with [[tasks]]"),
        **called("inputs", "params", "parameters", "vars", "variables"),
    }

    workflow: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    tasks: Tasks | None = None


def load_workflow(path: Path, workspace: Path, *, rehearsal: Path | None = None) -> Plan:
    entry = name_of_given(workspace, path)
    return _load(SourceFiles(workspace), entry, name_of_given(workspace, rehearsal) if rehearsal else None)


def load_generated(document: dict[str, Json], workspace: Path, *, rehearsal: Path | None = None) -> Plan:
    """The document has the tables of a workflow file. Pass a user's own words through `placeholders.escape`."""
    import tomli_w

    return load_texts({GENERATED: tomli_w.dumps(document)}, workspace, rehearsal=rehearsal)


def load_texts(generated: dict[str, str], workspace: Path, *, rehearsal: Path | None = None) -> Plan:
    """From generated files, of which the first is the workflow. They may name files on disk."""
    files = SourceFiles(workspace)
    files.texts |= generated
    try:
        return _load(files, next(iter(generated)), name_in(workspace, rehearsal) if rehearsal else None)
    except Refused as refusal:  # nobody can open those files, so their lines mean nothing
        raise Refused(*(each.message if is_generated(each.file) else each for each in refusal.problems)) from None


def load_stored(definition: Definition, *, workspace: Path, rehearsal: Path | None = None) -> Plan:
    """From the text that a run stored. Only a newly given `rehearsal` is read from disk."""
    files = SourceFiles(workspace, definition.files)
    if not rehearsal:
        return _load(files, definition.entry, definition.rehearsal)
    name = name_in(workspace, rehearsal)
    files.texts[name] = read_text(rehearsal, name)
    return _load(files, definition.entry, name)


def reload(definition: Definition, workspace: Path, *, rehearsal: Path | None = None) -> Plan:
    """From the files as they are now."""
    files = SourceFiles(workspace)
    files.texts |= {name: text for name, text in definition.files.items() if is_generated(name)}
    return _load(files, definition.entry, name_in(workspace, rehearsal) if rehearsal else definition.rehearsal)


def _load(files: SourceFiles, entry: str, rehearsal: str | None) -> Plan:
    load = Load(files, read_task, _named_workflow, rehearsal)
    context = Context(load, (entry,))
    top = files.toml(entry)
    workflow = top and _read_workflow(top, context)
    if rehearsal and not load.libraries:
        context.library.models.script(rehearsal)  # no agent has asked for it, but a wrong file is still an error
    if not top or not workflow:
        raise files.report.refusal()
    root = TaskSpec(name=workflow.name, action=workflow.group, location=top.at("workflow"), **workflow.settings)
    for task in walk(root):
        _check_isolation(task, task.location or top)
    files.report.refuse_if_wrong()
    return Plan(
        name=workflow.name,
        root=root,
        definition=Definition(entry=entry, files=files.texts, rehearsal=rehearsal),
        secrets=tuple(dict.fromkeys(load.secrets)),
        agents=agents_of(root) if load.libraries else (),
        load_warnings=tuple(files.report.load_warnings),
        read_delegated=_read_delegated,
    )


def _read_delegated(table: dict[str, Json], team: TeamSpec | None, siblings: Collection[str]) -> TaskSpec:
    from orxtra.loading.delegated import load_delegated  # it imports the agent's code

    return load_delegated(table, team=team, siblings=siblings)


def _named_workflow(written: str, location: SourceLocation, outer: Context) -> BuiltWorkflow | None:
    """A workflow that another one names. It is built once, or files that each name the next twice would never end."""
    load = outer.load
    file = load.files.beside(location, written)
    if file in outer.open_files:
        circle = [*outer.open_files[outer.open_files.index(file) :], file]
        location.error(f"these workflows form a cycle: {' -> '.join(circle)}")
        return None
    if not (top := load.files.toml(file, location)):
        return None
    key = (file, outer.depth, outer.inherited)
    if key in load.workflows:
        load.count(load.workflows[key][1], location)
    else:
        before = load.tasks
        workflow = _read_workflow(top, replace(outer, open_files=(*outer.open_files, file), team=None))
        load.workflows[key] = workflow, load.tasks - before
    return load.workflows[key][0]


def _read_workflow(top: SourceLocation, context: Context) -> BuiltWorkflow | None:
    for other in ("agent", "team", "categories", "replies", "subscription"):
        if other in top.value:
            top.at(other).error(f"this is not a workflow file: it has `{other}` at its top level")
            return None
    file = validated(WorkflowFile, top)
    assert file, "it has no required key"
    location = top.at("workflow")
    if (values := checked_values(file.workflow or {}, WORKFLOW_KEYS)) is None:
        from orxtra.loading.hints import workflow_table

        values = values_of(validated(workflow_table(WORKFLOW_KEYS), location))
    inputs = {name: _input(name, top.at("inputs", name)) for name in file.inputs or {}}
    if "tasks" not in top.value:
        top.error("the workflow has no tasks: add one under [[tasks]]")
    if not file.tasks:
        return None
    context.load.secrets += values.get("secrets", ())
    scope = NameScope(files=context.load.files, inputs=inputs.keys() - BUILT_IN_NAMES)
    table = TaskTable(location, scope, values, context=context_inside(values, location, context))
    group = read_group(table, top.at("tasks"))
    name = values.get("name") or posixpath.basename(context.open_files[-1]).removesuffix(".toml")
    return BuiltWorkflow(name, replace(group, inputs=inputs), read_settings(table, (), group.children))


def _input(name: str, location: SourceLocation) -> InputSpec:
    if name in BUILT_IN_NAMES:
        location.error(f"the input {name!r} is named like a built-in placeholder: rename it")
    elif not re.fullmatch(r"[^\W\d][\w-]*", name):
        location.error(f"the input {name!r} needs a name of letters, digits, _ and -, that begins with a letter")
    if not isinstance(location.value, dict):
        misplaced = "; if it is meant for [workflow], move it above the header" if name in WORKFLOW_KEYS else ""
        location.error(f"the input {name!r} must be a table, such as {name} = {{ default = … }}{misplaced}")
        return InputSpec(default="")
    values = values_of(validated(InputSpec.shape(), location))
    return InputSpec.read(WrittenTable(location, NameScope(), values)) or InputSpec()


def _check_isolation(task: TaskSpec, location: SourceLocation) -> None:
    """Checked on the whole plan, since a task and the file that it calls may each give one of the two keys."""
    for inner in walk(task) if task.isolate else ():
        if inner is not task and (inner.branch or inner.commit) and inner.location:
            name = "branch" if inner.branch else "commit"
            inner.location.at(name).error(
                f"`{name}` cannot stand inside {task.name!r}, which is isolated and lands whole: move it there"
            )
    if task.pull_request and not task.branch:
        location.at("pull_request").error('`pull_request` needs `branch`, such as branch = "agent/fix"')
    if task.branch and (task.sources or task.generates):
        location.at("branch").error(
            "`sources` and `generates` look at your files, which a task with `branch` never changes: remove them"
        )
    if task.postchecks and not task.isolate and any(check.hidden for check in task.postchecks):
        location.at("postchecks", "tests").error(
            "`hidden` needs `isolate = true` on the same task: only a copy can be without those files"
        )
