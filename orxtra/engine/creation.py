"""Storing a new run. Starting it is the same as resuming it."""

import os

from orxtra.core.data import Json
from orxtra.core.events import SYSTEM
from orxtra.core.states import Origin, RunState
from orxtra.engine.tree import insert_rows
from orxtra.spec.plan import Plan
from orxtra.store.store import Store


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
    """Store a queued run, whose `inputs` have been bound. `depth` is that of the event which led to it."""
    run_id = run_id or new_run_id()
    with store.transaction():
        store.runs.create(run_id, plan, inputs, workspace=str(workspace), principal=principal, depth=depth)
        insert_rows(store, run_id, None, plan.name, plan.root, Origin.PLAN)
        store.runs.move(run_id, RunState.QUEUED, principal=principal)
    return run_id
