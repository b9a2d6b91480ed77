"""Making a worker, which is handed the means to resume a run."""

from orxtra.core.access import Scope
from orxtra.core.errors import Refused
from orxtra.dispatch.worker import CONCURRENCY, POLL, Worker
from orxtra.operations.execution import resume
from orxtra.operations.options import RunOptions
from orxtra.operations.session import Session, operation


@operation(Scope.RUNS_MANAGE)
def new_worker(session: Session, *, concurrency: int = CONCURRENCY, poll: float = POLL) -> Worker:
    """It uses the session's state file from the event loop that awaits its `work`."""
    if concurrency < 1:
        raise Refused(f"--concurrency must be 1 or more, not {concurrency}")
    if poll <= 0:
        raise Refused("--poll must be longer than 0")

    async def drive(run_id: str, retry_failed: bool) -> None:
        await resume(session, run_id, RunOptions(wait=False, unless_ended=True, retry_failed=retry_failed))

    return Worker(session.store, session.workspace, drive, concurrency=concurrency, poll=poll)
