"""The worker: polls for jobs that are due, claims them and runs them, all in one event loop."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import aclosing
from dataclasses import replace
from decimal import Decimal

from orxtra.core.access import Scope
from orxtra.core.concurrency import cancel_and_wait, wait_at_most
from orxtra.core.errors import OrxtraError, Owned, Refused, TaskError, Unavailable
from orxtra.core.events import Event
from orxtra.core.states import RunState
from orxtra.execution.local import LocalExecutor
from orxtra.service.dispatch.delivery import DeliveryWorker, match_new_events
from orxtra.service.dispatch.queue import OWNED_RETRY_DELAY, Claim, Claims, Queue, describe
from orxtra.service.operations import schedules
from orxtra.service.operations.execution import resume
from orxtra.service.operations.notify import notify
from orxtra.service.operations.options import Retry, RunOptions
from orxtra.service.operations.resuming import require_resumable_here, run_workspace
from orxtra.service.operations.session import Session
from orxtra.store.jobs import JobRow, Schedules

log = logging.getLogger(__name__)

CONCURRENCY = 5
POLL = 2.0


class Worker:
    """It uses the session's state file from the event loop that awaits its `work`."""

    def __init__(self, session: Session, *, concurrency: int = CONCURRENCY, poll: float = POLL) -> None:
        session.caller.require(Scope.RUNS_MANAGE)
        if concurrency < 1:
            raise Refused(f"--concurrency must be 1 or more, not {concurrency}")
        if poll <= 0:
            raise Refused("--poll must be longer than 0")
        self._session, self._store, self._concurrency, self._poll_interval = session, session.store, concurrency, poll
        self._queue, self._claims = Queue(self._store), Claims(self._store)
        self._executor = LocalExecutor(session.workspace, self._store.owners.journal(self._claims.worker))
        self._delivery_worker = DeliveryWorker(self._store, session.workspace, self._executor)
        self._runs: set[asyncio.Task[None]] = set()
        self._deliveries: set[asyncio.Task[None]] = set()  # outside `concurrency`, so a long run delays no alert
        self._woken = asyncio.Event()
        self._seen_event: int | None = None
        self._enqueued_schedules: set[str] = set()

    def wake(self) -> None:
        """Poll now. Call it from the worker's event loop."""
        self._woken.set()

    async def work(self, *, drain: bool = False) -> None:
        """Run until cancelled, which releases every job, or with `drain` until there is nothing left to do."""
        self._store.events.listeners += [self._take_event]
        try:
            while True:
                self._woken.clear()
                try:
                    await self._poll_once(drain)
                except Unavailable as error:
                    if drain:
                        raise
                    log.error("%s", error)
                if drain and self._is_drained():
                    return
                await asyncio.sleep(0)  # let new jobs start, even if the wait below returns at once
                await wait_at_most(self._poll_interval, self._woken)
        finally:
            self._store.events.listeners.remove(self._take_event)
            await self._stop()

    def _take_event(self, event: Event) -> None:
        if event.type == "job.dead" and event.run_id and (settings := self._session.notify_settings()):
            notice = notify(self._session, event.run_id, settings)
            self._spawn(notice, self._deliveries, f"the notice of run {event.run_id} was not sent")

    async def _poll_once(self, drain: bool) -> None:
        await self._claims.reap()
        self._wake_waiting_jobs()
        self._enqueue_schedules(once_each=drain)
        if match_new_events(self._store):
            self.wake()
        while len(self._runs) < self._concurrency and (claim := self._claims.claim_next(None)):
            self._start(claim, self._runs)
        for subscription in self._queue.jobs.subscriptions_due(time.time()):
            if claim := self._claims.claim_next(subscription):
                self._start(claim, self._deliveries)

    def _wake_waiting_jobs(self) -> None:
        last = self._store.events.last_id()
        if last != self._seen_event:
            for run in self._queue.jobs.waiting(since_event=self._seen_event):
                self._queue.schedule_wakeup(run)
            self._seen_event = last

    def _enqueue_schedules(self, *, once_each: bool) -> None:
        """`once_each` is for draining, which would never end if a schedule's run outlasts its interval."""
        now = time.time()
        for schedule in Schedules(self._store.db).ready(now):
            if schedule.name not in self._enqueued_schedules:
                schedules.enqueue(self._store, self._session.workspace, schedule, now)
            if once_each:
                self._enqueued_schedules.add(schedule.name)

    def _is_drained(self) -> bool:
        return not (self._runs or self._deliveries or self._woken.is_set() or self._queue.jobs.any_in_backoff())

    async def _stop(self) -> None:
        await asyncio.sleep(0)  # a task that is cancelled before its first step could not release its job
        async with aclosing(self._executor):
            await cancel_and_wait(self._runs | self._deliveries)

    def _start(self, claim: Claim, among: set[asyncio.Task[None]]) -> None:
        self._spawn(self._attempt(claim), among, f"{describe(claim.job)} is left to the reaper")

    def _spawn(self, work: Coroutine[None, None, None], among: set[asyncio.Task[None]], if_it_raises: str) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            among.remove(task)
            self.wake()
            if not task.cancelled() and (error := task.exception()):
                log.error("%s: %s", if_it_raises, error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        among.add(task)

    async def _attempt(self, claim: Claim) -> None:
        try:
            await (self._resume(claim.job) if claim.job.run_id else self._delivery_worker.deliver(claim.job))
        except asyncio.CancelledError:
            self._reschedule(claim, 0)
            raise
        except Owned:
            self._reschedule(claim, OWNED_RETRY_DELAY)
        except Unavailable as error:
            log.error("%s: %s", describe(claim.job), error)
            self._reschedule(claim, self._poll_interval)
        except (OrxtraError, TaskError) as error:
            self._finish_attempt(claim, str(error), final=isinstance(error, TaskError) and error.final)
        except Exception as error:  # one job must not take the worker and its other jobs down
            log.exception("%s met a fault in orxtra", describe(claim.job))
            self._finish_attempt(claim, f"{type(error).__name__}: {error}")
        else:
            self._finish_attempt(claim, "it was interrupted")

    async def _resume(self, job: JobRow) -> None:
        """Resume the job's run in this process, with the job's options, until it ends or has to wait."""
        log.info("%s started", describe(job))
        session, given, row = self._session, job.options, self._store.runs.find(job.name)
        require_resumable_here(session, row, reload=given.reload)
        applied = replace(given, reload=False, only_answered=False, budget=None, limit=None)

        def clear_applied_options(event: Event) -> None:
            if event.type == "run.running":
                self._queue.jobs.set_options(job.number, applied)

        asked_for = job.run_state is RunState.QUEUED and not job.failures
        options = RunOptions(
            wait=False,
            unless_ended=True,
            retry=Retry.ANSWERED if given.only_answered else Retry.FAILED if asked_for else Retry.IF_ENDED,
            reload=given.reload,
            budget=None if given.budget is None else Decimal(given.budget),
            limit=given.limit,
            on_event=None if applied == given else clear_applied_options,
        )
        there = Session(run_workspace(session, row), session.state_file, session.caller, self._store)
        await resume(there, row.id, options)

    def _reschedule(self, claim: Claim, seconds: float) -> None:
        """Release the job without counting an attempt."""
        with self._claims.release(claim) as job:
            if job:
                self._queue.reschedule(job, seconds)

    def _finish_attempt(self, claim: Claim, error: str, *, final: bool = False) -> None:
        with self._claims.release(claim) as job:
            if job:
                self._queue.finish_attempt(job, self._session.secrets().mask(error), final=final)
        if (job := self._queue.jobs.get(claim.job.number)) and job.due:  # a backoff may be shorter than the poll
            asyncio.get_running_loop().call_later(job.due - time.time(), self.wake)
