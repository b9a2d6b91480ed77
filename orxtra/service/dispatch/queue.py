"""The job queue: adding, claiming and removing jobs, retries with backoff, wake-ups and dead jobs.

Every method is one transaction, or part of the caller's. A claim is the job's `worker` column and an OS lock. Both are
set and cleared under the state file's write lock, so a `worker` without its lock always means that the worker has died.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orxtra.core.data import Json, shorten
from orxtra.core.errors import Conflict, NotFound, Owned, Refused, Unavailable
from orxtra.core.events import SYSTEM, iso_time
from orxtra.core.inbox import RETRY, ItemKind
from orxtra.core.states import RunState
from orxtra.engine.tree import create_run
from orxtra.execution.processes.ending import end_leftovers
from orxtra.spec.inputs import bind_inputs
from orxtra.spec.plan import Plan
from orxtra.store.jobs import DELIVERY_PREFIX, Deliveries, JobOptions, JobRow, Jobs, JobState
from orxtra.store.runs import RunRow
from orxtra.store.store import Store

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
FIRST_BACKOFF = 1.0
MAX_BACKOFF = 3600.0
PROVIDER_RETRY_DELAY = 60
OWNED_RETRY_DELAY = 2.0  # seconds before another try at a run that some other process has locked
STALLED_AFTER = 31.0  # two heartbeats, and a moment to write the second
MAX_ERROR_LENGTH = 2000

# An event at the end of a chain of this many subscriptions is not delivered, which stops loops.
MAX_DEPTH = 16


def backoff(failures: int) -> float:
    return min(FIRST_BACKOFF * 2.0 ** (failures - 1), MAX_BACKOFF)


class Queue:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.jobs = Jobs(store.db)

    def find(self, name: str) -> JobRow:
        """Find a job by its run's id, a prefix of it, `latest` or `delivery-N`."""
        number = name.removeprefix(DELIVERY_PREFIX)
        if number == name:
            run_id = self._store.runs.find(name).id
            if job := self.jobs.of_run(run_id):
                return job
            raise NotFound(f"run {run_id} is not a job")
        job = self.jobs.get(int(number)) if number.isdecimal() and len(number) < 19 else None
        if job is None or job.run_id:
            raise NotFound(f"there is no job {name!r}")
        return job

    # Called by operations.

    def submit(
        self,
        plan: Plan,
        inputs: dict[str, Json],
        workspace: Path,
        principal: str,
        max_attempts: int = MAX_ATTEMPTS,
        *,
        after: str | None = None,
        depth: int = 0,
        lineage: Sequence[str] = (),
    ) -> str:
        """Create a run and its job, and return the run's id. The job waits until the run `after` has completed."""
        store, inputs = self._store, bind_inputs(plan.inputs, inputs)
        with store.transaction():
            earlier = None if after is None else store.runs.find(after)
            awaited = earlier.id if earlier and earlier.state is not RunState.COMPLETED else None
            run_id = create_run(store, plan, inputs, workspace=workspace, principal=principal, depth=depth)
            self.jobs.add(run_id, max_attempts, after=awaited, lineage=lineage)
        return run_id

    def requeue(self, job: JobRow, principal: str, options: JobOptions) -> None:
        """Make a job due now and reset its failures. A job that follows another run still waits for that run."""
        with self._store.transaction():
            self.jobs.update(job.number, due=None if job.after_run else time.time(), failures=0)
            self.jobs.set_options(job.number, options)
            if job.run_id and job.run_state is not RunState.QUEUED:
                self._store.runs.move(job.run_id, RunState.QUEUED, principal=principal, cancelled_by=None)

    def refuse_if_running(self, job: JobRow) -> None:
        if self._store.owners.is_owned(claim_name(job)) or (job.run_id and self._store.owners.is_owned(job.run_id)):
            advice = f"; `orxtra cancel {job.run_id}` stops it" if job.run_id else ""
            raise Owned(f"job {job.name} is running{advice}")

    def remove(self, job: JobRow) -> None:
        """Delete the job, and keep its run."""
        with self._store.transaction():
            self.refuse_if_running(job)
            if job.run_id and (followers := self.jobs.following(job.run_id)):
                names = ", ".join(follower.name for follower in followers[:5])
                raise Conflict(f"job {job.name} cannot be removed while other jobs wait for it: {names}")
            self.jobs.delete(job.number)

    # Called by workers.

    def finish_attempt(self, job: JobRow, error: str, *, final: bool = False) -> None:
        """Complete, retry or fail the job after an attempt. `error` applies if the run itself gives no outcome."""
        run = self._store.runs.find(job.run_id) if job.run_id else None
        if run is None:
            self._fail(job, error, final=final)
        elif run.state is RunState.COMPLETED:
            self.jobs.update(job.number, error=None)
            log.info("%s completed", describe(job))
        elif run.state is RunState.WAITING:
            self.schedule_wakeup(run)
            log.info("%s is waiting", describe(job))
        elif run.state is RunState.CANCELLED:
            log.info("%s was cancelled", describe(job))
        elif run.state is RunState.FAILED:
            tasks = self._store.tasks
            error = tasks.verdict(tasks.id_of(run.id, "") or 0)[0] or "the run failed"
            self._fail(job, error, final=tasks.failed_for_good(run.id))
        else:
            self._fail(job, error)

    def reschedule(self, job: JobRow, seconds: float) -> None:
        """Make the job due again in `seconds` without counting the attempt, unless its run has ended."""
        if job.run_state and job.run_state.ended:
            self.finish_attempt(job, "")
        else:
            self.jobs.update(job.number, due=time.time() + seconds)

    def schedule_wakeup(self, run: RunRow) -> None:
        """Make a waiting job due when its event has arrived or its timer expires."""
        times, seen = [run.wake_at] if run.wake_at else [], run.seen_event or run.first_event
        has_event = run.awaited and self._store.events.reaching(run.id, run.awaited, after=seen)
        if has_event or run.cancelled_by:  # a request to cancel may come just as its process is exiting
            times.append(time.time())
        if run.exit_code == Unavailable.exit_code:  # no event says that a provider is back
            times.append(time.time() + PROVIDER_RETRY_DELAY)
        if times:
            with self._store.transaction():
                self.jobs.wake(run.id, min(times))

    def emit(self, type: str, job: JobRow, **data: Json) -> None:
        if job.run_id:
            depth = self._store.runs.find(job.run_id).depth
        else:
            # This event ends its chain, so a failure to deliver it cannot cause yet another event.
            depth = max(MAX_DEPTH - 1, *(each.depth + 1 for each in Deliveries(self._store.db).events(job.number)))
        data = {"job": job.name, "workflow": job.workflow, "subscription": job.subscription, **data}
        self._store.events.emit(type, data, principal=SYSTEM, run_id=job.run_id, depth=depth)

    def _fail(self, job: JobRow, error: str, *, final: bool = False) -> None:
        """Count a failed attempt, and schedule a retry or mark the job dead."""
        failures, error = job.failures + 1, shorten(error, MAX_ERROR_LENGTH)
        with self._store.transaction():
            self.jobs.update(job.number, failures=failures, error=error)
            if final or job.options.one_try or failures >= job.max_attempts:
                self._mark_dead(job, failures, error)
                return
            seconds = backoff(failures)
            self.jobs.update(job.number, due=time.time() + seconds)
            if job.run_id:
                data = {"attempts": failures, "seconds": seconds}
                self._store.runs.move(job.run_id, RunState.QUEUED, principal=SYSTEM, data=data)
            attempt = f"attempt {failures} of {job.max_attempts}"
            log.warning("%s failed %s, and is tried again in %gs: %s", describe(job), attempt, seconds, error)

    def _mark_dead(self, job: JobRow, attempts: int, error: str) -> None:
        if job.run_id and job.run_state is not RunState.FAILED:
            # It crashed or could not start, so no task has failed and nothing has been escalated.
            data = {"error": error, "job_error": True}
            self._store.runs.move(job.run_id, RunState.FAILED, principal=SYSTEM, data=data, exit_code=1)
            question = f"The job could not be carried out: {error}"
            details = {"error": error, "attempts": attempts}
            self._store.inbox.open(job.run_id, None, ItemKind.ESCALATION, question, [RETRY], details)
        self.emit(f"job.{JobState.DEAD}", job, attempts=attempts, error=error)
        log.error("%s is dead: %s", describe(job), error)


def is_stalled(job: JobRow) -> bool:
    return job.run_state is RunState.RUNNING and time.time() - (job.heartbeat or time.time()) > STALLED_AFTER


def claim_name(job: JobRow) -> str:
    """The name of the lock that the job's worker holds."""
    return f"{job.name}.job"


def describe(job: JobRow) -> str:
    return f"{job.name} ({job.workflow or job.subscription})"


def workflow_inside(workspace: Path, path: str) -> Path:
    """Resolve a path from a remote caller, and refuse it unless it is a file inside the workspace."""
    try:
        file = (workspace / path).resolve()
        if file.is_relative_to(workspace.resolve()) and file.is_file():
            return file
    except (OSError, ValueError, RuntimeError):  # too long, a NUL, or a loop of links
        pass
    raise Refused(f"{path!r} is not a workflow file inside the workspace")


@dataclass(frozen=True)
class Claim:
    job: JobRow
    lock: ExitStack


class Claims:
    def __init__(self, store: Store) -> None:
        self._store, self._queue = store, Queue(store)
        self._jobs = self._queue.jobs
        self.worker = f"{socket.gethostname()}:{os.getpid()}"

    def claim_next(self, subscription: str | None) -> Claim | None:
        """Claim the next run that is due or, with a `subscription`, its next delivery."""
        now = time.time()
        if not self._jobs.next_due(subscription, now):  # an idle worker never takes the write lock
            return None
        with ExitStack() as lock:
            with self._store.transaction():
                job = self._next(subscription, now)
                if job is None:
                    return None
                lock.enter_context(self._store.owners.own(claim_name(job)))
                self._jobs.update(job.number, worker=self.worker, due=None, room=None, after_run=None)
            return Claim(job, lock.pop_all())

    def _next(self, subscription: str | None, now: float) -> JobRow | None:
        if subscription and self._jobs.is_delivering(subscription):  # one at a time keeps its events in order
            return None
        while job := self._jobs.next_due(subscription, now):
            if job.run_state and job.run_state.ended:  # cancelled, or resumed by hand, since it became due
                self._jobs.update(job.number, due=None)
            elif job.run_id and self._store.owners.is_owned(job.run_id):
                self._jobs.update(job.number, due=now + OWNED_RETRY_DELAY)
            else:
                return job
        return None

    @contextmanager
    def release(self, claim: Claim) -> Iterator[JobRow | None]:
        """Release a claim, in one transaction with the block.

        Yields the job, or None if it was deleted or requeued meanwhile.
        """
        with claim.lock, self._store.transaction():
            claim.lock.close()
            self._jobs.update(claim.job.number, worker=None)
            job = self._jobs.get(claim.job.number)
            yield job if job and job.due is None else None

    async def reap(self) -> None:
        """Requeue the jobs whose owner has died, and report those whose owner has stalled."""
        for job in self._jobs.in_progress():
            if self._is_abandoned(job):
                owners, name = self._store.owners, _process_owner(job)
                with suppress(Owned), owners.own(name):  # a new owner ends its processes itself
                    await asyncio.to_thread(end_leftovers, owners.journal(name))
                self._recover(job)
            elif job.run_id and is_stalled(job):
                self._report_stalled(job, job.run_id)

    def _is_abandoned(self, job: JobRow) -> bool:
        return not any(map(self._store.owners.is_owned, (claim_name(job), _process_owner(job))))

    def _recover(self, job: JobRow) -> None:
        with self._store.transaction():
            if self._jobs.get(job.number) != job or not self._is_abandoned(job):
                return  # another worker has recovered it
            with self._store.owners.own(claim_name(job)):  # releasing the lock deletes its file
                self._jobs.update(job.number, worker=None)
            if job.due is not None:
                return  # it has been retried by hand
            if job.run_state is RunState.INTERRUPTED:
                self._jobs.update(job.number, due=time.time())
            else:
                self._queue.finish_attempt(job, f"its worker {job.worker} died" if job.worker else "its process died")

    def _report_stalled(self, job: JobRow, run_id: str) -> None:
        def is_news() -> bool:
            report = self._store.events.last(run_id, "job.stalled")
            return not report or report.time <= (job.heartbeat or 0)

        if is_news():  # asked before the write lock too, which the stalled owner may hold
            with self._store.transaction():
                if is_news():
                    self._queue.emit("job.stalled", job, worker=job.worker, heartbeat=iso_time(job.heartbeat or 0))
                    log.warning("%s has stalled: its owner is alive, but has missed two heartbeats", describe(job))


def _process_owner(job: JobRow) -> str:
    """The name of the journal that lists the job's processes: its run's or, for a delivery, its worker's."""
    return job.run_id or job.worker or job.name
