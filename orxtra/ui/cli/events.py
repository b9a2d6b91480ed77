"""Events, and who sends and gets them: `emit`, `subscriptions`, `notifications`, `consumers` and `sources`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from orxtra.core.access import Scope
from orxtra.core.data import parse_json, plain
from orxtra.core.errors import Refused
from orxtra.service.operations import events, principals, subscriptions
from orxtra.service.operations.subscriptions import SubscriptionEntry
from orxtra.store.principals import Consumer, Source
from orxtra.ui.cli.common import Call, Commands, Group, err, warn
from orxtra.ui.views.text import Span, brief, headed, local_time, table

Name = Annotated[str, typer.Argument(metavar="NAME", help="The consumer's name, or KIND:NAME.")]
Slug = Annotated[str, typer.Argument(metavar="SLUG", help="The source's name, as in /api/v1/hooks/SLUG.")]


def emit(
    call: Call,
    event_type: Annotated[str, typer.Argument(metavar="TYPE", help="Such as build.done.")],
    data: Annotated[str, typer.Option(metavar="JSON", help="The event's data.")] = "{}",
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only for this run, instead of all.")] = None,
) -> None:
    """Fire an event, for `wait_for` tasks and subscriptions."""
    try:
        value = parse_json(data)
    except ValueError as error:
        raise Refused(f"""--data is not JSON: {error}. Write it as in --data '{{"branch": "main"}}'""") from None
    event = events.emit(call.session, event_type, value, run)
    reach = f"run {event.run_id}" if event.run_id else "all runs"
    call.report(event, f"Emitted {event.type} as event {event.id}, for {reach}.")


def add_subscription(
    call: Call, file: Annotated[Path, typer.Argument(metavar="FILE", help="The subscription's file.")]
) -> None:
    """Add a subscription. It is given the events that are made from now on."""
    added = subscriptions.add_subscription_file(call.session, file.absolute())
    for principal in subscriptions.unknown_senders(call.session, added):
        warn(f"there is no {principal} yet, so no event can come from it")
    call.report(added, f"Added subscription {added.name}.")


def list_subscriptions(call: Call) -> None:
    """List subscriptions, oldest first."""
    found = subscriptions.list_subscriptions(call.session)
    heading = ["subscription", "owner", "events", "actions", "undelivered"]
    call.report(found, table(heading, map(_subscription_row, found), right=["undelivered"]))


def _subscription_row(entry: SubscriptionEntry) -> list[Span]:
    types = " ".join(entry.subscription.get("event_types", "*"))
    return [entry.name, entry.owner, brief(types), brief(", ".join(entry.kinds)), str(entry.undelivered or "")]


def remove_subscription(
    call: Call, name: Annotated[str, typer.Argument(metavar="NAME", help="The subscription's name.")]
) -> None:
    """Remove a subscription, with what has not been delivered to it."""
    subscriptions.remove_subscription(call.session, name)
    call.report({"name": name}, f"Removed subscription {name}.")


def notifications(call: Call, name: Annotated[str, typer.Argument(metavar="NAME", help="A consumer.")]) -> None:
    """List a consumer's notifications, oldest first."""
    found = subscriptions.notifications_of(call.session, name)
    shown = (headed([(f"{local_time(each.time)}  {each.subscription}  ", "dim")], each.message) for each in found)
    call.report(found, chain.from_iterable(shown))


def add_consumer(
    call: Call,
    name: Name,
    scope: Annotated[
        list[str] | None, typer.Option(metavar="SCOPE", help=f"What it may do: {', '.join(Scope)}. May be repeated.")
    ] = None,
    notify: Annotated[
        list[str] | None, typer.Option(metavar="EVENT_TYPE", help="Notify it of these events. May be repeated.")
    ] = None,
) -> None:
    """Add a consumer, and print its token."""
    added, token = principals.add_consumer(call.session, name, scope or [], notify or [])
    err.show([[f"Added {added.principal}. Its token is not stored, and is shown only now."]])
    call.report({**plain(added), "token": token}, token)


def list_consumers(call: Call) -> None:
    """List consumers and their scopes."""
    found = principals.listed(call.session, Consumer)
    rows = ([each.name, local_time(each.created), _standing(each.revoked), " ".join(each.scopes)] for each in found)
    call.report(found, table(["consumer", "added", "state", "scopes"], rows))


def revoke_consumer(call: Call, name: Name) -> None:
    """End its token and its subscriptions at once. Its history stays."""
    revoked = principals.revoke(call.session, Consumer, name)
    call.report(revoked, f"Revoked {revoked.principal}.")


def remove_consumer(call: Call, name: Name) -> None:
    """Remove a consumer that has no history, with its subscriptions and notifications."""
    removed = principals.remove(call.session, Consumer, name)
    call.report(removed, f"Removed {removed.principal}.")


def add_source(call: Call, slug: Slug) -> None:
    """Add a source, and print its webhook secret."""
    added, secret = principals.add_source(call.session, slug)
    err.show([[f"Added {added.principal}, at /api/v1/hooks/{added.name}. Its secret is shown only now."]])
    call.report({**plain(added), "secret": secret}, secret)


def list_sources(call: Call) -> None:
    """List sources."""
    found = principals.listed(call.session, Source)
    rows = ([each.name, local_time(each.created), _standing(each.revoked), each.added_by] for each in found)
    call.report(found, table(["source", "added", "state", "added by"], rows))


def revoke_source(call: Call, slug: Slug) -> None:
    """Refuse its webhooks from now on. Its history stays."""
    revoked = principals.revoke(call.session, Source, slug)
    call.report(revoked, f"Revoked {revoked.principal}.")


def remove_source(call: Call, slug: Slug) -> None:
    """Remove a source that has sent nothing."""
    removed = principals.remove(call.session, Source, slug)
    call.report(removed, f"Removed {removed.principal}.")


def _standing(revoked: str | None) -> Span:
    return ("revoked", "red") if revoked else ("active", "green")


COMMANDS: Commands = {
    "emit": emit,
    "notifications": notifications,
    "subscriptions": Group(
        "Act on events. `orxtra worker` delivers them.", [add_subscription, list_subscriptions, remove_subscription]
    ),
    "consumers": Group(
        "Give people and programs tokens for `orxtra serve`, and notifications.",
        [add_consumer, list_consumers, revoke_consumer, remove_consumer],
    ),
    "sources": Group(
        "Give senders of webhooks their secrets.", [add_source, list_sources, revoke_source, remove_source]
    ),
}
