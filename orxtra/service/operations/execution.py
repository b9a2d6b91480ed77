"""Running, resuming and cancelling."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from orxtra.core.access import Scope
from orxtra.core.errors import Conflict, Owned, Refused
from orxtra.core.events import Event
from orxtra.core.inbox import ItemKind
from orxtra.core.states import RunState
from orxtra.core.summary import RunHeading, RunSummary
from orxtra.engine.lifecycle import cancel_unowned
from orxtra.engine.tree import create_run, new_run_id
from orxtra.execution.processes.ending import end_leftovers
from orxtra.loading.workflows import load_stored, load_workflow, reload
from orxtra.service.operations import summaries
from orxtra.service.operations.options import Retry, Revision, RunOptions
from orxtra.service.operations.owning import Ownership
from orxtra.service.operations.preflight import preflight, require_remote, variables_of
from orxtra.service.operations.session import Session, operation
from orxtra.spec.inputs import bind_inputs
from orxtra.spec.plan import Plan
from orxtra.store.runs import RunOrigin

CANCEL_TIMEOUT = 15.0


@operation(Scope.RUNS_MANAGE)
async def run(session: Session, path: Path, options: RunOptions) -> RunSummary:
    """Load a workflow and run it. Cancelling the coroutine interrupts the run, and leaves it resumable."""
    return await run_plan(session, load_workflow(path, session.workspace, rehearsal=options.rehearse), options)


@operation(Scope.RUNS_MANAGE)
async def run_plan(session: Session, plan: Plan, options: RunOptions) -> RunSummary:
    inputs = bind_inputs(plan.inputs, dict(options.inputs))
    config = preflight(plan, inputs, session.workspace, options, is_new=True)
    await require_remote(plan, session.workspace, online=True)
    store, run_id = session.store, new_run_id()
    async with _owning(session, run_id, options):
        with store.transaction():
            principal = session.caller.principal
            create_run(store, plan, inputs, workspace=session.workspace, principal=principal, run_id=run_id)
            store.runs.save_origin(run_id, RunOrigin(str(session.state_file.resolve()), variables_of(plan)))
            store.runs.update(run_id, state=RunState.RUNNING)  # no worker will come for it if this process dies
        await Ownership(session, store.runs.find(run_id), plan, config, options).drive(None, inputs)
        return summaries.summary_of(store, store.runs.find(run_id), brief=options.brief)


@operation(Scope.RUNS_MANAGE)
async def resume(session: Session, run: str, options: RunOptions) -> RunSummary:
    store = session.existing_store
    run_id = store.runs.find(run).id
    async with _owning(session, run_id, options):
        row = store.runs.find(run_id)
        left_alone = row.state.ended if options.unless_ended else store.is_done(row)
        if options.reload or options.from_paths or options.revision or not left_alone:
            definition, workspace = store.runs.definition(row), session.workspace
            stored = load_stored(definition, workspace=workspace, rehearsal=options.rehearse)
            plan = reload(definition, workspace, rehearsal=options.rehearse) if options.reload else stored
            inputs = bind_inputs(plan.inputs, {name: row.inputs[name] for name in row.inputs if name in plan.inputs})
            config = preflight(plan, inputs, workspace, options, is_new=False)
            await require_remote(plan, workspace, online=row.state is RunState.QUEUED)
            await Ownership(session, row, plan, config, options).drive(stored, inputs)
        return summaries.summary_of(store, store.runs.find(run_id), brief=options.brief)


@operation(Scope.RUNS_MANAGE)
async def revise(session: Session, run: str, revision: Revision, options: RunOptions) -> RunSummary:
    """Give a completed task another attempt, with a note on what to change. The run's failed tasks stay as they are."""
    if not revision.note.strip():
        raise Refused("the note is empty: say what should change")
    return await resume(session, run, replace(options, revision=revision, retry=Retry.ANSWERED))


@asynccontextmanager
async def _owning(session: Session, run_id: str, options: RunOptions) -> AsyncIterator[None]:
    """Hold the run's lock. A person is told only once it is free, so that they can act at once."""
    store, settings = session.existing_store, session.notify_settings()  # read before any task can change the file

    def listener(event: Event) -> None:
        if options.on_event and event.run_id == run_id:
            options.on_event(event)

    store.events.listeners += [listener] if options.on_event else []
    try:
        with store.owners.own(run_id):
            before = store.events.last_id()
            yield
        has_run = store.events.reaching(run_id, [f"run.{RunState.RUNNING}"], after=before)
        # A worker may yet try a failed run again, so it tells of a failure when the job is dead.
        if settings and has_run and not (options.unless_ended and store.runs.find(run_id).state is RunState.FAILED):
            from orxtra.service.operations.notify import notify

            await notify(session, run_id, settings)
    finally:
        store.events.listeners = [each for each in store.events.listeners if each is not listener]


@operation(Scope.RUNS_MANAGE)
def cancel(session: Session, run: str, *, timeout: float = CANCEL_TIMEOUT) -> RunHeading:
    """Ask the run's owner to cancel it, and wait up to `timeout` for that. With no owner, cancel it here.

    A failed run can be cancelled while it has open escalations, which withdraws them.
    """
    store = session.existing_store
    with store.transaction():
        row = store.runs.find(run)
        if row.state is RunState.FAILED and store.inbox.open_items(run_id=row.id, kind=ItemKind.ESCALATION):
            cancel_unowned(store, row, session.caller.principal)
            row = store.runs.find(row.id)
        if row.state in (RunState.COMPLETED, RunState.FAILED):
            raise Conflict(f"run {row.id} has already {row.state}")
        if row.state is not RunState.CANCELLED:
            store.runs.update(row.id, cancelled_by=session.caller.principal)
    give_up = time.monotonic() + timeout
    while not row.state.ended:
        if not store.owners.is_owned(row.id):
            _cancel_here(session, row.id)
        elif time.monotonic() >= give_up:
            break
        else:
            time.sleep(0.02)
        row = store.runs.find(row.id)
    return summaries.heading_of(store, row)


def _cancel_here(session: Session, run_id: str) -> None:
    from orxtra.service.operations import edits, notify  # a plain run needs neither

    store = session.store
    try:
        with store.owners.own(run_id):
            end_leftovers(store.owners.journal(run_id))
            edits.recover_files(store, Path(store.runs.find(run_id).workspace), run_id)
            with store.transaction():
                store.spend.settle_lost(run_id)
                if not (row := store.runs.find(run_id)).state.ended:
                    cancel_unowned(store, row, session.caller.principal)
            edits.remove_stored_copies(store, Path(row.workspace), run_id)
    except Owned:  # a new owner got there first, and will see the request
        return
    if settings := session.notify_settings():
        asyncio.run(notify.notify(session, run_id, settings))
