"""Having a worker go on with a run, after an answer or because a person asks for it.

A worker has its own environment, so a run that began in a shell is first checked for the variables that it needs.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path

from orxtra.core.access import Scope
from orxtra.core.errors import Conflict, Owned
from orxtra.core.inbox import InboxItem, ItemKind
from orxtra.core.states import RunState, State
from orxtra.loading import workflows as loading
from orxtra.service.dispatch.queue import Queue
from orxtra.service.operations.preflight import VARIABLE, variables_of
from orxtra.service.operations.session import Session, operation
from orxtra.spec.inputs import bind_inputs
from orxtra.spec.plan import Plan, changed_files, inside
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import CommandLine
from orxtra.store.jobs import JobOptions, Jobs
from orxtra.store.runs import RunRow
from orxtra.store.store import Store

SET_BY_THE_SHELL = frozenset({"PWD", "OLDPWD", "SHLVL", "_"})


@dataclass(frozen=True)
class ResumePreview:
    workflow: str
    changed_files: list[str]  # those of the run's definition that differ from what it stored
    unattended: bool  # it is no job, so once its process has left, an answer alone does not resume it


@operation(Scope.RUNS_READ)
def preview(session: Session, run: str) -> ResumePreview:
    store = session.existing_store
    row = store.runs.find(run)
    unattended = Jobs(store.db).of_run(row.id) is None
    if row.state in (RunState.COMPLETED, RunState.QUEUED) or store.owners.is_owned(row.id):
        return ResumePreview(row.workflow, [], unattended)
    return ResumePreview(
        row.workflow, changed_files(store.runs.definition(row), run_workspace(session, row)), unattended
    )


@operation(Scope.RUNS_MANAGE)
def request_resume(session: Session, run: str, *, reload: bool = False) -> str:
    """Queue one try of a run, with all its failed tasks, and return its id. A completed run is left as it is."""
    store = session.existing_store
    row = store.runs.find(run)
    if reload or not store.is_done(row):
        require_resumable_here(session, row, reload=reload)
        with store.transaction():
            row = store.runs.find(row.id)
            if store.owners.is_owned(row.id):
                raise Owned(f"another process is running {row.id}")
            _queue(session, row, reload=reload, only_answered=False, one_try=row.state.ended)
    return row.id


def needs_worker(store: Store, row: RunRow, answered: Sequence[InboxItem], *, asked: bool) -> bool:
    """Whether the run must be queued, if it is to go on after these answers. `asked` says that a person wants it to.

    A run that is running takes its answers itself, and the events of an answer wake a job that waits for it.
    """
    if store.is_done(row) or (row.state is RunState.RUNNING and store.owners.is_owned(row.id)):
        return False
    stopped_job = row.state in (RunState.FAILED, RunState.WAITING) and Jobs(store.db).of_run(row.id)
    return asked or bool(stopped_job and any(item.kind == ItemKind.ESCALATION for item in answered))


def queue_after_answers(session: Session, row: RunRow, answered: Sequence[InboxItem], *, reload: bool) -> None:
    store = session.existing_store
    job = Jobs(store.db).of_run(row.id)
    # An escalation of no task says that the job could not begin, so the job is to try the same thing again.
    same_again = job and any(item.kind == ItemKind.ESCALATION and item.task is None for item in answered)
    _queue(
        session,
        row,
        reload=reload or bool(same_again and job and job.options.reload),
        only_answered=job.options.only_answered if job and same_again else True,
        # A further attempt of the job would also retry the tasks whose escalations are still open.
        one_try=bool(store.inbox.open_items(run_id=row.id, kind=ItemKind.ESCALATION)),
    )


def _queue(session: Session, row: RunRow, *, reload: bool, only_answered: bool, one_try: bool) -> None:
    """Make the run a job that is due now. If it is queued already, the job does what either request asked for."""
    queue = Queue(session.existing_store)
    if (job := queue.jobs.of_run(row.id)) is None:
        options = JobOptions(workspace=str(run_workspace(session, row)))
        queue.jobs.add(row.id, max_attempts=1)
        job = replace(queue.find(row.id), options=options)
    elif row.state is RunState.QUEUED:
        reload, only_answered = reload or job.options.reload, only_answered and job.options.only_answered
        queue.jobs.set_options(job.number, replace(job.options, reload=reload, only_answered=only_answered))
        return
    options = replace(job.options, reload=reload, only_answered=only_answered, one_try=one_try)
    queue.requeue(job, session.caller.principal, options)


def run_workspace(session: Session, row: RunRow) -> Path:
    """Return the folder in which a queued resume of the run goes on."""
    store = session.existing_store
    if job := Jobs(store.db).of_run(row.id):
        return _existing(job.options.workspace) or session.workspace
    origin = store.runs.origin(row.id)
    moved = origin and origin.state_file != str(session.state_file.resolve())  # so this is a copy of the project
    return (None if moved else _existing(row.workspace)) or session.workspace


def _existing(folder: str | None) -> Path | None:
    return Path(folder) if folder and Path(folder).is_dir() else None


def require_resumable_here(session: Session, row: RunRow, *, reload: bool) -> None:
    """Raise `Refused` if the files to reload are wrong, or if the run needs a variable that differs here."""
    store = session.existing_store
    if not (reload or store.runs.origin(row.id)):
        return
    definition, workspace = store.runs.definition(row), run_workspace(session, row)
    stored = loading.load_stored(definition, workspace=workspace)
    if reloaded := loading.reload(definition, workspace) if reload else None:
        bind_inputs(reloaded.inputs, {name: value for name, value in row.inputs.items() if name in reloaded.inputs})
    command = session.command(workspace, "resume", row.id, *["--reload"] * reload)
    _require_variables(store, row.id, stored, reloaded, command)


def _require_variables(store: Store, run_id: str, stored: Plan, reloaded: Plan | None, command: str) -> None:
    """Raise `Conflict`, with the `command` to type instead, if a remaining command names such a variable."""
    origin, plan = store.runs.origin(run_id), reloaded or stored
    here = {*os.environ, *variables_of(plan)}
    lost = {each.partition("=")[0] for each in (origin.variables if origin else ()) if each not in here}
    lost -= SET_BY_THE_SHELL
    if not lost:
        return
    done = {row.path for row in store.tasks.current(run_id) if row.state in (State.COMPLETED, State.SKIPPED)}
    if reloaded:
        before, after = dict(_by_path(stored.root, "")), dict(_by_path(reloaded.root, ""))
        if any(before[path] != after.get(path) for path in done & before.keys()):
            done = set()  # a changed task runs again, and so do those that depend on it
    if missing := sorted(lost & {*_named(plan.root, "", done), *plan.secrets}):
        was, it = ("was", "it is") if len(missing) == 1 else ("were", "they are")
        raise Conflict(
            f"{', '.join(missing)} {was} set when run {run_id} began, and {it} unset or different in the server. "
            f"In a shell like the one that began it, type:\n{command}"
        )


def _by_path(spec: TaskSpec, path: str) -> Iterator[tuple[str, TaskSpec]]:
    yield path, spec
    for child in inside(spec):
        yield from _by_path(child, _child_path(path, child))


def _child_path(parent: str, child: TaskSpec) -> str:
    return f"{parent}/{child.name}" if parent else child.name


def _named(spec: TaskSpec, path: str, done: Collection[str]) -> set[str]:
    """Return the variables that the unfinished commands in a task name, except those that an `env` key sets."""
    if path in done:
        return set()
    own = {name for line in _command_lines(spec) for name in VARIABLE.findall(line.written)}
    named = own.union(spec.pass_env, *(_named(child, _child_path(path, child), done) for child in inside(spec)))
    return named - {name for name, _ in spec.env}


def _command_lines(value: object) -> Iterator[CommandLine]:
    """Yield the commands of a task's work, checks, set-up and constraints, but not those of its children."""
    if isinstance(value, CommandLine):
        yield value
    elif isinstance(value, tuple) or is_dataclass(value):
        parts = value if isinstance(value, tuple) else [getattr(value, each.name) for each in fields(value)]
        yield from (line for part in parts if not isinstance(part, TaskSpec) for line in _command_lines(part))
