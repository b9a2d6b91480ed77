"""Add, list, retry and remove jobs."""

from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from orxtra.core.access import Scope
from orxtra.core.data import Json
from orxtra.core.errors import Conflict, Refused
from orxtra.core.events import iso_time
from orxtra.core.states import RunState
from orxtra.loading.workflows import load_generated, load_workflow
from orxtra.service.dispatch.queue import MAX_ATTEMPTS, Queue, is_stalled, workflow_inside
from orxtra.service.operations.execution import cancel
from orxtra.service.operations.preflight import secrets_in_inputs
from orxtra.service.operations.resuming import require_resumable_here
from orxtra.service.operations.session import Session, operation
from orxtra.spec.inputs import bind_inputs
from orxtra.spec.plan import Plan
from orxtra.store.jobs import JobOptions, JobRow, Jobs, JobState

MOST_ATTEMPTS = 1000


@dataclass(frozen=True, kw_only=True)
class Job:
    """A queued run, or a delivery to a subscription that has failed."""

    number: int  # its place in the queue's history, and the cursor for paging
    run_id: str  # for a delivery, `delivery-N`
    workflow: str | None
    subscription: str | None
    state: JobState
    attempts: int
    max_attempts: int
    created: str
    due: str | None
    after: str | None
    worker: str | None
    stalled: bool
    error: str | None

    @classmethod
    def of(cls, row: JobRow) -> "Job":
        begun = row.state in (JobState.RUNNING, JobState.WAITING, JobState.COMPLETED)
        unended = row.state in (JobState.PENDING, JobState.WAITING)
        error = "cancelled" if row.run_state is RunState.CANCELLED else row.error
        return cls(
            number=row.number,
            run_id=row.name,
            workflow=row.workflow,
            subscription=row.subscription,
            state=row.state,
            attempts=row.failures + begun,
            max_attempts=row.max_attempts,
            created=iso_time(row.created),
            due=iso_time(row.due) if row.due and unended else None,
            after=row.after_run,
            worker=row.worker,
            stalled=is_stalled(row),
            error=None if row.state is JobState.COMPLETED else error,
        )


@operation(Scope.RUNS_MANAGE)
def add_job(
    session: Session,
    work: Path | str,
    inputs: dict[str, Json] | None = None,
    *,
    after: str | None = None,
    max_attempts: int = MAX_ATTEMPTS,
) -> str:
    """Queue any workflow file that this user can read, or a call of `module:function`. Returns the run's id."""
    inputs, workspace = inputs or {}, session.workspace
    plan = load_workflow(work, workspace) if isinstance(work, Path) else _plan_that_calls(work, inputs, workspace)
    check_job(plan, inputs, max_attempts)
    return Queue(session.store).submit(plan, inputs, workspace, session.caller.principal, max_attempts, after=after)


@operation(Scope.RUNS_MANAGE)
def add_workspace_job(
    session: Session,
    path: str,
    inputs: dict[str, Json] | None = None,
    *,
    max_attempts: int = MAX_ATTEMPTS,
    budget: Decimal | None = None,
    limit: int | None = None,
) -> str:
    """Queue a workflow for a remote caller, who may name only a file inside the workspace."""
    inputs, workspace = inputs or {}, session.workspace
    plan, queue = load_workflow(workflow_inside(workspace, path), workspace), Queue(session.store)
    check_job(plan, inputs, max_attempts)
    with session.store.transaction():
        run_id = queue.submit(plan, inputs, workspace, session.caller.principal, max_attempts)
        options = JobOptions(budget=None if budget is None else str(budget), limit=limit)
        queue.jobs.set_options(queue.find(run_id).number, options)
    return run_id


def _plan_that_calls(target: str, inputs: dict[str, Json], workspace: Path) -> Plan:
    name = target.rpartition(":")[2].rpartition(".")[2] or "call"
    declared, tasks = {each: dict[str, Json]() for each in inputs}, [{"name": name, "callable": target}]
    return load_generated({"workflow": {"name": name}, "inputs": declared, "tasks": tasks}, workspace)


def check_job(plan: Plan, inputs: dict[str, Json], max_attempts: int) -> None:
    """Refuse a job that no worker could run or store. Keys and programs are checked by the worker."""
    if problems := secrets_in_inputs(plan, bind_inputs(plan.inputs, inputs)):
        raise Refused(*problems)
    if not 1 <= max_attempts <= MOST_ATTEMPTS:
        raise Refused(f"--max-attempts must be from 1 to {MOST_ATTEMPTS}, not {max_attempts}")


@operation(Scope.RUNS_READ)
def job_counts(session: Session) -> dict[str, int]:
    return Jobs(session.existing_store.db).counts()


@operation(Scope.RUNS_READ)
def list_jobs(
    session: Session, *, state: JobState | None = None, after: int = 0, limit: int | None = None
) -> list[Job]:
    """Oldest first. The next page comes `after` the last `number` of this one."""
    return list(map(Job.of, Jobs(session.existing_store.db).listed(state=state, after=after, limit=limit)))


@operation(Scope.RUNS_MANAGE)
def retry_job(session: Session, name: str, *, reload: bool = False) -> Job:
    """Put a dead or waiting job back in the queue, with all its attempts."""
    store, queue = session.existing_store, Queue(session.existing_store)
    if reload and (run_id := queue.find(name).run_id):
        require_resumable_here(session, store.runs.find(run_id), reload=True)
    with store.transaction():
        job = queue.find(name)
        queue.refuse_if_running(job)
        if job.state in (JobState.COMPLETED, JobState.PENDING):
            raise Conflict(f"job {job.name} is {job.state}, so there is nothing to retry")
        options = replace(job.options, reload=reload or job.options.reload, only_answered=False, one_try=False)
        queue.requeue(job, session.caller.principal, options)
        return Job.of(queue.find(job.name))


@operation(Scope.RUNS_MANAGE)
def remove_job(session: Session, name: str) -> Job:
    """Take a job out of the queue. Its run stays on record, and is cancelled if it had not ended."""
    queue = Queue(session.existing_store)
    with session.existing_store.transaction():
        job = queue.find(name)
        queue.remove(job)
    if job.run_state and not job.run_state.ended:
        cancel(session, job.name)
    return Job.of(job)
