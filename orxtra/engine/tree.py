"""The tree of tasks: made from a plan and the stored rows, and grown while the run goes on."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.events import SYSTEM
from orxtra.core.limits import MAX_NESTING, MAX_TASKS
from orxtra.core.states import Origin, RunState
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import RunRecords, Task
from orxtra.spec.agents import TeamSpec
from orxtra.spec.plan import Plan
from orxtra.spec.task_spec import TaskSpec
from orxtra.store.secrets import source_subject
from orxtra.store.store import Store
from orxtra.store.tasks import TaskRow, renumber_items

ITEMS_LISTED = StateKey("for_each.listed", bool, Lifetime.ATTEMPT)  # a `for_each` has read its items


@dataclass(frozen=True)
class StoredTask:
    """A task with its spec, for those who read a run without running it."""

    row: TaskRow
    spec: TaskSpec
    children: dict[str, "StoredTask"] = field(default_factory=dict)

    def all(self) -> Iterator["StoredTask"]:
        yield self
        for child in self.children.values():
            yield from child.all()


def new_run_id() -> str:
    return os.urandom(6).hex()


def create_run(
    store: Store,
    plan: Plan,
    inputs: dict[str, Json],
    *,
    workspace: os.PathLike[str] | str,
    principal: str = SYSTEM,
    depth: int = 0,
    run_id: str | None = None,
) -> str:
    """Store a queued run, whose `inputs` have been bound. Starting it is the same as resuming it.

    `depth` is that of the event which led to it.
    """
    run_id = run_id or new_run_id()
    with store.transaction():
        store.runs.create(run_id, plan, inputs, workspace=str(workspace), principal=principal, depth=depth)
        insert_rows(store, run_id, None, plan.name, plan.root, Origin.PLAN)
        store.runs.move(run_id, RunState.QUEUED, principal=principal)
    return run_id


def insert_rows(
    store: Store, run_id: str, parent: TaskRow | None, name: str, spec: TaskSpec, origin: Origin, source: Json = None
) -> list[TaskRow]:
    """Store a task and the descendants that its plan gives it. Parents come before their children."""
    if parent is None:
        path = ""
    elif origin is Origin.ITEM:  # `fix[3]` stands beside `fix` in a path, not under it
        path = parent.path.removesuffix(parent.name) + name
    else:
        path = f"{parent.path}/{name}" if parent.path else name
    kind, parent_id = spec.action.kind, parent.id if parent else None
    rows = [store.tasks.add(run_id, parent_id, name, path, origin, kind, spec.depends_on, source)]
    for child in spec.action.children.values():
        rows += insert_rows(store, run_id, rows[0], child.name, child, Origin.PLAN)
    return rows


def stored_tree(store: Store, run_id: str, plan: Plan) -> StoredTask:
    rows = store.tasks.current(run_id)
    return _with_specs(plan, next(rows), plan.root, None, _by_parent(rows))


def load_tree(run: RunRecords) -> Task:
    return _as_task(run, stored_tree(run.store, run.id, run.plan), None)


def add_children(parent: Task, spec: TaskSpec, origin: Origin, sources: dict[str, Json]) -> list[Task]:
    """Add a child that follows `spec` for each name. Its source is what its plan does not say: see `_with_specs`."""
    run = parent.run
    if run.size + len(sources) * _size(spec) > MAX_TASKS:
        raise TaskError(f"the run would pass the limit of {MAX_TASKS:,} tasks", final=True)
    if origin is Origin.DELEGATED and len(parent.position) >= MAX_NESTING:
        raise TaskError(f"tasks would be nested deeper than the limit of {MAX_NESTING}", final=True)
    children, team = [], team_of(parent)
    with parent.transaction():
        for name, source in sources.items():
            masked, references = run.secrets.mask_with_references(source)
            row, *below = insert_rows(run.store, run.id, parent.row, name, spec, origin, masked)
            run.store.secrets.save_references(source_subject(row.id), run.id, references)
            children.append(_as_task(run, _with_specs(run.plan, row, spec, team, _by_parent(below)), parent))
        parent.emit("task.children_added", count=len(children))
    return children


def remove_child(child: Task) -> None:
    """Take it out of the tree, and keep its rows as history."""
    assert child.parent
    del child.parent.children[child.name]
    vars(child.parent).pop("graph", None)
    for each in (child, *child.descendants()):
        each.save(retired=True)
        child.run.size -= 1


def rename_items(parent: Task, names: dict[str, str]) -> None:
    if not names:
        return
    stem = parent.path.removesuffix(parent.name)
    moved = renumber_items(parent.run.store.db, parent.run.id, {stem + old: stem + new for old, new in names.items()})
    for task in parent.descendants():
        if path := moved.get(task.row.id):
            task.row.path, task.row.name = path, path.rpartition("/")[2]
    renamed = {child.name: child for child in parent.children.values()}
    parent.children.clear()
    parent.children.update(renamed)


def team_of(task: Task) -> TeamSpec | None:
    """The team whose members and checks its delegated children may use."""
    teams = (each.spec.team or (each.agent and each.agent.team) for each in task.lineage())
    return next((team for team in teams if team), None)


def _by_parent(rows: Iterable[TaskRow]) -> dict[int | None, list[TaskRow]]:
    found = defaultdict(list)
    for row in rows:
        found[row.parent_id].append(row)
    return found


def _with_specs(
    plan: Plan, row: TaskRow, spec: TaskSpec, team: TeamSpec | None, rows: dict[int | None, list[TaskRow]]
) -> StoredTask:
    task = StoredTask(row, spec)
    if not (own := rows.get(row.id)):
        return task
    team = spec.team or (spec.action.agent.team if spec.action.agent else None) or team
    if planned := spec.action.children:  # a reload may have changed their order
        positions = {name: position for position, name in enumerate(planned)}
        own.sort(key=lambda each: positions.get(each.name, len(positions)))
    for each in own:
        delegated = each.origin is Origin.DELEGATED
        inner = (
            plan.read_delegated(each.source, team, task.children)
            if delegated
            else written_spec(spec, each.name, each.origin)
        )
        assert inner, f"{each.path} is not in the run's plan"
        task.children[each.name] = _with_specs(plan, each, inner, team, rows)
    return task


def _as_task(run: RunRecords, stored: StoredTask, parent: Task | None) -> Task:
    task = Task(run, stored.spec, stored.row, parent)
    if parent:
        parent.children[task.name] = task
        run.size += 1
        run.ended += task.status.ended
        vars(parent).pop("graph", None)
    for child in stored.children.values():
        _as_task(run, child, task)
    return task


def written_spec(parent: TaskSpec, name: str, origin: Origin) -> TaskSpec | None:
    """What a task's plan says of one of its children."""
    if origin is Origin.ITEM:
        return parent.action.each
    if origin is Origin.CHECK:
        groups = (each.group for each in parent.checks if each.group)
        return next((group for group in groups if group.name == name), None)
    return parent.action.children.get(name)


def _size(spec: TaskSpec) -> int:
    return 1 + sum(map(_size, spec.action.children.values()))
