"""Writing what an Overseer planned as a workflow file that needs no planner."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import tomli_w

from orxtra.agents.teams.overseer import PursueGoal
from orxtra.agents.teams.staffing import ASSIGNED
from orxtra.core.data import Json
from orxtra.core.errors import NotFound, Refused
from orxtra.core.states import Origin, State
from orxtra.engine.constraints import ADDED, added_constraint
from orxtra.engine.state import TaskState
from orxtra.engine.tree import StoredTask, stored_tree
from orxtra.kinds.wait_for import AwaitEvent
from orxtra.loading.workflows import load_stored
from orxtra.spec.documents import parse_toml
from orxtra.spec.placeholders import escape
from orxtra.spec.task_spec import Constraint, TaskSpec
from orxtra.spec.template import Template
from orxtra.store.runs import RunRow
from orxtra.store.store import Store

Table = dict[str, Json]


def export(store: Store, run: RunRow, workspace: Path, path: str | None) -> str:
    """The run's workflow with each objective written out or, with a `path`, that one objective as a workflow."""
    definition = store.runs.definition(run)
    root = stored_tree(store, run.id, load_stored(definition, workspace=workspace))
    objectives = {each.row.path: each for each in root.all() if isinstance(each.spec.action, PursueGoal)}
    exporter = _Exporter(store)
    if not objectives:
        raise Refused(f"run {run.id} has no objective, so there is no plan to export")
    if path is None:
        document = parse_toml(definition.files[definition.entry].removeprefix("\ufeff"), definition.entry)
        exporter.rewrite(document.setdefault("workflow", {}), document["tasks"], root.spec, root)
        if left := objectives.keys() - exporter.written:
            raise Refused(f"{min(left)} is inside a for_each or another file; name it, to export it by itself")
    elif path in objectives:
        heading: Table = {"name": run.workflow}
        document = {"workflow": heading, "tasks": exporter.plan_of(objectives[path])}
        exporter.set_constraints(heading, objectives[path].spec.constraints, objectives[path])
    else:
        raise NotFound(f"run {run.id} has no objective {path!r}; it has {', '.join(list(objectives)[:20])}")
    text = tomli_w.dumps({"format_version": 1, "workflow": {}} | document, multiline_strings=True)
    return f"# Exported from run {run.id}.\n{text}"


class _Exporter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.written: set[str] = set()

    def rewrite(self, table: Table, tasks: list[Table], spec: TaskSpec, node: StoredTask | None) -> None:
        """Change a written task's table in place. Inside a `for_each` it stands for no one stored task."""
        if spec.action.each:
            spec, node = spec.action.each, None
        written = table.get("constraints", [])
        own = spec.constraints[: len(written) if isinstance(written, list) else 1]  # the rest are another file's
        self.set_constraints(table, own, node)
        if spec.team and spec.team.overseer:
            table.pop("team", None)
        if "goal" in table and node:
            table.setdefault("description", table.pop("goal"))
            table.pop("output_schema", None)  # it was for the Overseer's answer
            table["subtasks"] = self.plan_of(node)
            self.written.add(node.row.path)
        for each in tasks:
            name = each["name"]
            self.rewrite(each, each.get("subtasks", []), spec.action.children[name], node and node.children[name])

    def set_constraints(self, table: Table, written: Sequence[Constraint], node: StoredTask | None) -> None:
        """With the team gone, each needs its own command. Those that the Overseer enforced are kept too."""
        constraints = list(written)
        if node and (team := node.spec.team):
            added = TaskState(self._store.db, node.row.id).get(ADDED, ())
            constraints += (added_constraint(each, team) for each in added if not each["advisory"])
        if constraints:
            table["constraints"] = list(map(_constraint, constraints))

    def plan_of(self, objective: StoredTask) -> list[Table]:
        made = [child for child in objective.children.values() if child.row.origin is Origin.DELEGATED]
        kept = [(child, table) for child in made if (table := self._table(child, superseded=False))]
        if not kept:
            raise Refused(f"{objective.row.path} has no plan yet")
        if len(kept) == 1 and kept[0][1].keys() <= {"name", "description", "subtasks"}:
            return list(kept[0][1].get("subtasks") or [kept[0][1]])
        # The Overseer may have ordered these by making one only when another had ended.
        endings = {child.row.name: self._store.tasks.last_attempt(child.row.id).ended for child, _ in kept}
        for place, (child, table) in enumerate(kept):
            began = child.row.started or 0
            earlier = [each.row.name for each, _ in kept[:place] if (endings[each.row.name] or began) < began]
            if depends_on := list(dict.fromkeys([*child.spec.depends_on, *earlier])):
                table["depends_on"] = depends_on
        return [table for _, table in kept]

    def _table(self, node: StoredTask, *, superseded: bool) -> Table | None:
        """Of a plan that another took the place of, only what completed is kept."""
        spec, table = node.spec, dict[str, Json](name=node.row.name)
        superseded = superseded or node.row.tolerated or node.row.state is State.SKIPPED
        checks = [check.run.written for check in spec.postchecks if check.run]
        if spec.action.children:
            tables = [self._table(node.children[name], superseded=superseded) for name in spec.action.children]
            if not any(tables):
                return None
            table |= {"description": spec.description, "subtasks": list(filter(None, tables))}
            checks = [] if superseded and node.row.state is not State.COMPLETED else checks
        elif superseded and node.row.state is not State.COMPLETED:
            return None
        elif spec.action.agent and spec.action.prompt:
            staff = TaskState(self._store.db, node.row.id).get(ASSIGNED, [spec.action.agent.name])
            table |= {"agent": staff[-1], "task_prompt": _written(spec.action.prompt), "retry": spec.retry}
            table["backoff"] = list(spec.backoff) if spec.retry else None
        elif isinstance(spec.action, AwaitEvent):
            table |= {"wait_for": spec.action.type, "timeout": spec.timeout}
        table |= {"depends_on": list(spec.depends_on), "postchecks": checks and {"commands": checks}}
        return {key: value for key, value in table.items() if value}


def _written(prompt: Template) -> str:
    """A model's braces are text, unless they name an output. In a file they would be placeholders."""
    runs = groupby(prompt.parts, key=lambda part: isinstance(part, str))
    joined = ((is_text, "".join(getattr(part, "written", part) for part in parts)) for is_text, parts in runs)
    return "".join(escape(text) if is_text else text for is_text, text in joined)


def _constraint(constraint: Constraint) -> Table:
    table: Table = {"kind": constraint.kind}
    if constraint.run:
        table["run"] = constraint.run.written
    elif constraint.paths or constraint.kind == "no_new_files_outside":
        table["paths"] = list(constraint.paths)
    return table
