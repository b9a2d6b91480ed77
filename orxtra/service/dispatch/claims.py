"""Claiming and releasing jobs, and requeuing the jobs of workers that have died.

A claim is the job's `worker` column and an OS lock. Both are set and cleared under the state file's write lock, so a
`worker` without its lock always means that the worker has died.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from orxtra.core.errors import Owned
from orxtra.core.events import iso_time
from orxtra.core.states import RunState
from orxtra.execution.processes.ending import end_leftovers
from orxtra.service.dispatch.queue import Queue, claim_name, describe, is_stalled
from orxtra.store.jobs import JobRow
from orxtra.store.store import Store

log = logging.getLogger(__name__)

OWNED_RETRY_DELAY = 2.0  # seconds before another try at a run that some other process has locked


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
