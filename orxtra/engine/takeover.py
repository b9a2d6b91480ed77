"""Prepares a stored run for a resume: fits its tasks to a changed plan, and opens again what must run again."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import networkx

from orxtra.core.errors import Refused
from orxtra.core.states import Origin, Phase, Reason, State
from orxtra.engine.extensions import LANDED
from orxtra.engine.lifecycle import forget_checks, reopen, reset, retire
from orxtra.engine.resume import RerunScope, Resumption, Situation, decide
from orxtra.engine.task import Task
from orxtra.engine.tree import ITEMS_LISTED, insert_rows, written_spec
from orxtra.spec.changes import changed_keys, comparable
from orxtra.spec.task_spec import TaskSpec

log = logging.getLogger(__name__)


def reconcile(task: Task, new: TaskSpec, wanted: dict[int, RerunScope]) -> None:
    """Change the rows under a task of the old plan, and note in `wanted` what must run again.

    The tree must be loaded afresh afterwards.
    """
    old, changed = task.spec, changed_keys(task.spec, new)
    if task.parent is None:  # the run keeps the inputs that it began with, whatever the root now declares
        changed -= {"action", "name"}
    entered = task.spec.action.container and task.phase is not Phase.ENTRY
    if entered and not any(check.group for check in old.prechecks):  # those have rows to redo
        changed -= {"prechecks"}  # it has passed them, and its children's work stands
    if changed - {"output", "items", "postchecks"}:
        wanted[task.row.id] = RerunScope.ALL
        reset(task)
    elif "items" in changed:
        wanted[task.row.id] = RerunScope.ENDING
        task.state.discard(ITEMS_LISTED)
    elif "output" in changed:
        wanted[task.row.id] = RerunScope.ENDING
    elif "postchecks" in changed and not _stays_approved(task, new):
        wanted[task.row.id] = RerunScope.CHECKS
    if old.allow_failure and not new.allow_failure and task.row.tolerated:
        task.save(tolerated=False)
        wanted.setdefault(task.row.id, RerunScope.FAILED)
    if (type(old.action), old.depends_on) != (type(new.action), new.depends_on):
        task.save(kind=new.action.kind, depends_on=new.depends_on or None)

    _reconcile_children(task, new, wanted)


def _reconcile_children(task: Task, new: TaskSpec, wanted: dict[int, RerunScope]) -> None:
    gone = []
    for child in task.children.values():
        if spec := written_spec(new, child.name, child.row.origin):
            reconcile(child, spec, wanted)
        elif child.row.origin is not Origin.DELEGATED:
            gone.append(child)
    retire(task, gone)
    added = [spec for name, spec in new.action.children.items() if name not in task.children]
    for spec in added:
        insert_rows(task.run.store, task.run.id, task.row, spec.name, spec, Origin.PLAN)
    if (gone or added) and wanted.get(task.row.id) is not RerunScope.ALL:
        wanted[task.row.id] = RerunScope.ENDING


def require_revisable(task: Task) -> None:
    action, path = task.spec.action, task.path
    if action.each:
        raise Refused(f"{path} is a `for_each`: name one of its items, such as {path}[0]")
    if task.parent and task.parent.spec.action.has_tries:
        raise Refused(f"{path} is a try: name {task.parent.path}, which has the chosen try revise its work")
    if not path or action.only_waits or action.done_by_its_maker:
        raise Refused(f"{path or 'the run'} has no work of its own to revise")
    if task.status is not State.COMPLETED and task.row.reason is not Reason.PULL_REQUEST:
        instead = "`inbox reject --note` sends work back from a review, and `resume` tries a failed task again"
        raise Refused(f"{path} is {task.status}, and only a completed task can be revised; {instead}")
    if task.row.attempt_started is None:
        raise Refused(f"{path} was given an earlier run's result: revise it in that run, or use `resume --from`")


def left_failed_while_following(root: Task) -> dict[int, RerunScope]:
    """A resume is also how pull requests are looked at. Each look must not pay again for work that ran out of tries."""
    tasks = [task for task in root.descendants() if task.spec.pushes]
    if not any(task.phase is Phase.PUBLISH and not task.status.ended for task in tasks):
        return {}
    failed = (task.row.id for task in tasks if task.status.failed)
    return {each: RerunScope.NOTHING for each in failed if not root.run.store.tasks.is_final(each)}


def rewind(task: Task, wanted: Mapping[int, RerunScope], *, revive: bool) -> bool:
    """Apply `resume.decide` to the task and all inside it. Returns whether it will run again.

    `wanted` is by the id of a task's row. `revive` says that failed and cancelled tasks are tried again.
    """
    scope = wanted.get(task.row.id)
    if scope in (RerunScope.FAILED, RerunScope.NOTHING):
        scope, revive = None, scope is RerunScope.FAILED
    if task.status.failed and task.spec.allow_failure and not task.row.tolerated:  # a reload may have allowed it
        task.save(tolerated=True)
    situation = Situation(
        status=task.status,
        phase=task.phase,
        container=task.spec.action.container,
        only_waits=task.spec.action.only_waits,
        cached=task.status is State.COMPLETED and task.row.attempt_started is None,
        landed=task.phase is Phase.LAND and LANDED in task.state,
        revived=revive and task.row.fails_parent,
        wanted=scope,
    )
    action = decide(situation)
    if action is not Resumption.RESET and (again := _rewind_children(task, wanted, revive=revive)):
        work = any(child.row.origin is not Origin.CHECK for child in again)
        situation = replace(situation, children_rerun=True, work_children_rerun=work)
        action = decide(situation)
    _apply(action, task)
    return situation.runs_again


def _apply(action: Resumption, task: Task) -> None:
    log.debug("resume of %s: %s", task.path or "the run", action.name)
    match action:
        case Resumption.RESET:
            reset(task)
        case Resumption.NEW_ATTEMPT:
            reopen(task, Phase.READY)
        case Resumption.CONTINUE:
            reopen(task, task.phase)
        case Resumption.REDO_WORK | Resumption.RECHECK:
            forget_checks(task)
            reopen(task, Phase.WORK if action is Resumption.REDO_WORK else Phase.CHECK)


def _rewind_children(task: Task, wanted: Mapping[int, RerunScope], *, revive: bool) -> list[Task]:
    if not task.children:
        return []
    # Failures inside a round that is over, or inside a task that may fail, are left as they are.
    settled = task.status is State.COMPLETED or task.phase in (Phase.READY, Phase.PUBLISH) or task.row.tolerated
    revive = revive and not settled and not (task.spec.allow_failure and task.status is not State.CANCELLED)
    again = [
        child
        for child in list(task.children.values())
        if rewind(child, wanted, revive=revive and not _is_for_parent_to_judge(child, task))
    ]
    if again:
        _reset_dependents(task, again)
    return again


def _is_for_parent_to_judge(child: Task, parent: Task) -> bool:
    """An agent is told of its child's failure, a failed workflow is a check's verdict, and another try may pass."""
    if not child.status.failed:
        return False
    if parent.spec.action.has_tries and not parent.status.failed:
        return True
    delegated = child.row.origin is Origin.DELEGATED
    return child.row.origin is Origin.CHECK or (
        delegated and not (parent.spec.action.container and parent.status.ended)
    )


def _reset_dependents(parent: Task, again: list[Task]) -> None:
    graph = parent.graph
    first = {name for child in again for name in graph.succ.get(child.name, ())}
    for layer in networkx.bfs_layers(graph, sorted(first)):
        for name in layer:
            reset(parent.children[name])


def forget_csv_rows(root: Task) -> None:
    """So that each unfinished `for_each` reads its CSV file again. A row that is still there keeps its result."""
    for task in root.descendants():
        if task.spec.action.reads_csv and task.status is not State.COMPLETED:
            task.state.discard(ITEMS_LISTED)


def _stays_approved(task: Task, new: TaskSpec) -> bool:
    """Whether a person has approved its work, and of its post-checks only `ask` is reworded or gone."""
    before, after = ([check for check in spec.postchecks if not check.asks_person] for spec in (task.spec, new))
    approved = task.status is State.COMPLETED and any(each.asks_person for each in task.spec.postchecks)
    return approved and comparable(before) == comparable(after)
