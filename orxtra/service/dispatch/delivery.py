"""Matches new events against the subscriptions, and runs a subscription's actions for each delivery.

An action's effect and the record of its completion are one transaction, so it happens exactly once. Scripts and log
lines act outside the state file, and a crash can repeat them.
"""

import logging
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

from orxtra.core.access import source_principal
from orxtra.core.concurrency import time_limit
from orxtra.core.data import Json, holds_pairs, require_shallow
from orxtra.core.events import Event
from orxtra.core.secrets import Secrets
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import ExecEnvironment, Executor
from orxtra.execution.python.inspecting import CALL_FOR_EFFECT
from orxtra.files.secrets import WorkspaceSecrets
from orxtra.loading.subscriptions import Filters, SubscriptionAction, stored_subscription
from orxtra.loading.workflows import load_workflow
from orxtra.service.dispatch.queue import MAX_ATTEMPTS, MAX_DEPTH, Queue
from orxtra.spec.template import Lookup, fill
from orxtra.store.jobs import Deliveries, JobRow, Jobs, Notifications, PendingEvent, SubscriptionRow, Subscriptions
from orxtra.store.principals import Consumer, Principals
from orxtra.store.store import Store

log = logging.getLogger(__name__)

BATCH_SIZE = 500


def matches(filters: Filters, event: Event) -> bool:
    """Whether the event passes every filter that is set."""
    types, sources = filters.event_types, filters.sources
    return (
        (not types or any(fnmatchcase(event.type, pattern) for pattern in types))
        and (not sources or any(event.principal == source_principal(slug) for slug in sources))
        and filters.principal in (None, event.principal)
        and holds_pairs(event.data, filters.match)
    )


def match_new_events(store: Store) -> bool:
    """Match one batch of new events, and return whether more remain.

    The deliveries and the subscriptions' cursors are one transaction, so no event is missed or queued twice.
    """
    subscriptions, deliveries = Subscriptions(store.db), Deliveries(store.db)
    seen = subscriptions.oldest_cursor()
    if seen is None or seen >= store.events.last_id():
        return False
    with store.transaction():
        rows = subscriptions.listed()
        if not rows:
            return False
        events = store.events.read(after=min(row.seen_event for row in rows), limit=BATCH_SIZE)
        for row in rows:
            filters = stored_subscription(row.document).filters
            for event in events:
                if event.id > row.seen_event and matches(filters, event) and not _would_loop(store, row.name, event):
                    deliveries.add(row.name, PendingEvent(event.as_json(), event.depth), max_attempts=MAX_ATTEMPTS)
        if events:
            subscriptions.mark_seen(events[-1].id)
    return len(events) == BATCH_SIZE


def _would_loop(store: Store, subscription: str, event: Event) -> bool:
    """Whether delivering the event to this subscription would continue a loop."""
    if event.depth >= MAX_DEPTH:
        log.warning("%s is not given event %d, which ends a chain of %d", subscription, event.id, MAX_DEPTH)
        return True
    if event.type == "job.dead" and event.data["subscription"] == subscription:
        return True
    # A run has many events. If each could start another such run, sixteen steps would be millions of runs.
    job = Jobs(store.db).of_run(event.run_id) if event.run_id and event.depth else None
    return job is not None and subscription in job.lineage and event.type != "run.completed"


class DeliveryWorker:
    def __init__(self, store: Store, workspace: Path, executor: Executor) -> None:
        self._store, self._workspace, self._executor = store, workspace, executor
        self._jobs, self._deliveries = Jobs(store.db), Deliveries(store.db)

    @property
    def _secrets(self) -> Secrets:
        return WorkspaceSecrets(self._workspace, self._store.secrets.names())

    async def deliver(self, job: JobRow) -> None:
        """Run the remaining actions, and delete the delivery with the last one. Raises if an action fails."""
        with self._store.db.snapshot():
            pending = self._deliveries.events(job.number)
            if not pending:
                return  # its subscription has been removed
            row = Subscriptions(self._store.db).get(job.subscription or "")
        actions = stored_subscription(row.document).actions
        first = job.action or 0
        last = first if job.batch else len(actions) - 1
        for index in range(first, last + 1):
            action = actions[index]
            buffers = action.accumulate is not None and not job.batch
            if action.script and not buffers:
                await self._run_script(row.name, action, pending)
            with self._store.transaction():
                if self._jobs.get(job.number) is None:
                    return
                if buffers:
                    self._buffer(row.name, index, action, pending[0])
                else:
                    self._apply(row, action, pending)
                if index == last:
                    self._jobs.delete(job.number)
                else:
                    self._jobs.update(job.number, action=index + 1, failures=0, error=None)

    def _buffer(self, subscription: str, index: int, action: SubscriptionAction, pending: PendingEvent) -> None:
        assert action.accumulate
        count, seconds = action.accumulate.count, action.accumulate.seconds
        deadline = None if seconds is None else datetime.fromisoformat(pending.event["time"]).timestamp() + seconds
        self._deliveries.buffer(subscription, index, pending, count=count, deadline=deadline, max_attempts=MAX_ATTEMPTS)

    async def _run_script(self, subscription: str, action: SubscriptionAction, pending: list[PendingEvent]) -> None:
        transcript = Transcript(merged=True)
        try:
            async with (
                time_limit(action.timeout, str(action.script)),
                self._executor.python(ExecEnvironment(folder=self._workspace), transcript) as python,
            ):
                await python.call(CALL_FOR_EFFECT, [action.script, [each.event for each in pending]])
        finally:
            for line in self._secrets.mask(transcript.stderr.text()).splitlines():
                log.info("%s: %s", subscription, line)

    def _apply(self, row: SubscriptionRow, action: SubscriptionAction, pending: list[PendingEvent]) -> None:
        store, lookup = self._store, _placeholders(pending)
        depth = 1 + max(each.depth for each in pending)
        if action.notify and action.message:
            recipient = Principals(store.db).named(Consumer, action.notify).principal
            Notifications(store.db).add(recipient, row.name, self._secrets.mask(action.message.text(lookup)))
        elif action.log:
            number = logging.getLevelNamesMapping()[action.level.upper()]
            log.log(number, "%s: %s", row.name, self._secrets.mask(action.log.text(lookup)))
        elif action.event:
            data = fill(action.data, lookup)
            require_shallow(data, "the event's data")  # each step of a chain can wrap the one before
            store.events.emit(action.event, self._secrets.mask_data(data), principal=row.owner, depth=depth)
        elif action.workflow:
            plan = load_workflow(self._workspace / action.workflow, self._workspace)
            runs = {each.event["run_id"] for each in pending if each.depth} - {None}
            earlier = (name for job in map(self._jobs.of_run, runs) if job for name in job.lineage)
            inputs, lineage = fill(action.inputs, lookup), sorted({row.name, *earlier})  # the subscriptions behind it
            run_id = Queue(store).submit(plan, inputs, self._workspace, row.owner, depth=depth, lineage=lineage)
            log.info("%s enqueued %s", row.name, run_id)


def _placeholders(pending: list[PendingEvent]) -> Lookup:
    events: list[Json] = [each.event for each in pending]
    return lambda reference: events if reference.name == "events" else events[0]
