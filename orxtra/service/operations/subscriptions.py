"""Add, list and remove subscriptions, and list their notifications."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from orxtra.core.access import Scope, source_principal
from orxtra.core.data import Json, from_json
from orxtra.core.errors import NotFound, Refused
from orxtra.core.events import iso_time
from orxtra.loading.subscriptions import KINDS, Subscription, checked_against, load_subscription, parse_subscription
from orxtra.service.dispatch.queue import workflow_inside
from orxtra.service.operations.files import validate
from orxtra.service.operations.session import Session, operation
from orxtra.store.jobs import Deliveries, Notification, Notifications, SubscriptionRow, Subscriptions
from orxtra.store.principals import Consumer, Principals
from orxtra.store.store import Store


@dataclass(frozen=True, kw_only=True)
class SubscriptionEntry:
    number: int  # the cursor for paging
    name: str
    owner: str
    created: str
    undelivered: int
    subscription: dict[str, Json]  # these two are the tables of its file
    actions: list[dict[str, Json]]

    @property
    def kinds(self) -> list[str]:
        return [kind for action in self.actions for kind in KINDS if kind in action]


@operation(Scope.SUBSCRIPTIONS_MANAGE)
def add_subscription_file(session: Session, path: Path) -> SubscriptionEntry:
    subscription = load_subscription(path, session.workspace)
    _require_scopes(session, subscription)
    has_script = any(action.script for action in subscription.actions)
    if has_script and (unresolved := asyncio.run(validate(session, [path])).errors):
        raise Refused(*unresolved)
    return subscribe(session, subscription, session.caller.principal)


@operation(Scope.SUBSCRIPTIONS_MANAGE)
def add_subscription(session: Session, document: Json) -> SubscriptionEntry:
    """Add a remote caller's subscription. It may call no script, and start only the workspace's workflows."""
    subscription = parse_subscription(document)
    _require_scopes(session, subscription)
    for action in subscription.actions:
        if action.script:
            raise Refused("a `script` action can be added only from a file, with `orxtra subscriptions add`")
        if action.workflow:
            workflow_inside(session.workspace, action.workflow)
    return subscribe(session, checked_against(session.workspace, subscription), session.caller.principal)


def _require_scopes(session: Session, subscription: Subscription) -> None:
    """Require of the caller every scope that the subscription's actions use."""
    for action in subscription.actions:
        if action.workflow or action.event:
            session.caller.require(Scope.RUNS_MANAGE if action.workflow else Scope.EVENTS_WRITE)


def subscribe(session: Session, subscription: Subscription, owner: str) -> SubscriptionEntry:
    store = session.store
    document = subscription.as_json()
    if secret := session.secrets().found_in(json.dumps(document)):
        raise Refused(f"the subscription holds the value of {secret}, and a secret is never stored")
    with store.transaction():
        for action in subscription.actions:
            try:
                if action.notify:
                    Principals(store.db).named(Consumer, action.notify)
            except NotFound as error:
                action.location.at("notify").error(str(error))
        subscription.top.document.report.refuse_if_wrong()
        row = Subscriptions(store.db).add(subscription.filters.name, owner, document, seen_event=store.events.last_id())
    return _entry(store, row)


@operation(Scope.SUBSCRIPTIONS_MANAGE)
def unknown_senders(session: Session, entry: SubscriptionEntry) -> list[str]:
    """The principals that its filters name and that do not exist, which is likely a mistake."""
    named = [*map(source_principal, entry.subscription.get("sources", [])), entry.subscription.get("principal")]
    return [each for each in named if each and not Principals(session.store.db).exists(each)]


@operation(Scope.SUBSCRIPTIONS_MANAGE)
def list_subscriptions(session: Session, *, after: int = 0, limit: int | None = None) -> list[SubscriptionEntry]:
    """Oldest first. The next page comes `after` the last `number` of this one."""
    store = session.existing_store
    return [_entry(store, row) for row in Subscriptions(store.db).listed(after=after, limit=limit)]


@operation(Scope.SUBSCRIPTIONS_MANAGE)
def remove_subscription(session: Session, name: str) -> None:
    with session.existing_store.transaction():
        Subscriptions(session.existing_store.db).delete(name)


@operation(Scope.EVENTS_READ)
def notifications(session: Session, *, after: int = 0, limit: int | None = None) -> list[Notification]:
    """The caller's own, oldest first. The next page comes `after` the last `id` of this one."""
    return Notifications(session.existing_store.db).to(session.caller.principal, after=after, limit=limit)


@operation(Scope.PRINCIPALS_MANAGE)
def notifications_of(session: Session, consumer: str) -> list[Notification]:
    db = session.existing_store.db
    return Notifications(db).to(Principals(db).named(Consumer, consumer).principal)


def _entry(store: Store, row: SubscriptionRow) -> SubscriptionEntry:
    document = from_json(row.document)
    return SubscriptionEntry(
        number=row.number,
        name=row.name,
        owner=row.owner,
        created=iso_time(row.created),
        undelivered=Deliveries(store.db).undelivered(row.name),
        subscription=document["subscription"],
        actions=document["actions"],
    )
