"""Consumers, which have tokens, and sources of webhooks, which sign: managing them, and knowing them as callers."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from difflib import get_close_matches

from orxtra.core.access import (
    BUILT_IN_KINDS,
    CONSUMER,
    Caller,
    Scope,
    Tier,
    check_principal,
    consumer_principal,
    source_principal,
)
from orxtra.core.errors import Refused, refusing
from orxtra.loading.subscriptions import parse_subscription
from orxtra.service.operations.session import Session, operation
from orxtra.service.operations.subscriptions import subscribe
from orxtra.spec.config import load_config
from orxtra.store.jobs import Subscriptions
from orxtra.store.principals import Consumer, Kind, Principals, Source
from orxtra.store.store import Store

ANONYMOUS = Caller("anonymous", Tier.ANONYMOUS)

NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")


@operation(Scope.PRINCIPALS_MANAGE)
def add_consumer(
    session: Session, name: str, scopes: Sequence[str], notify: Sequence[str] = ()
) -> tuple[Consumer, str]:
    """Add a consumer. Return it and its token, which is not stored."""
    principal = _new_consumer_principal(session, name)
    granted = [_scope_named(each) for each in dict.fromkeys(scopes)]
    for scope in granted:
        session.caller.require(scope)  # nobody gives what they do not have
    store, token = session.store, new_token()
    with store.transaction():
        added = Principals(store.db).add(Consumer, principal, token_hash=token_hash(token), scopes=granted)
        if notify:
            filters = {"name": f"notify-{added.name.replace(':', '-')}", "event_types": list(notify)}
            document = {"subscription": filters, "actions": [{"notify": added.name}]}
            subscribe(session, parse_subscription(document), principal)
    return added, token


def _new_consumer_principal(session: Session, name: str) -> str:
    principal = consumer_principal(name)
    kind, _, own_name = principal.partition(":")
    validate_name("consumer", own_name)
    if kind == CONSUMER:
        return principal
    if kind in BUILT_IN_KINDS:
        raise Refused(f"a consumer cannot be of the kind {kind!r}, which orxtra keeps for itself")
    with refusing(ValueError):
        check_principal(principal, load_config(session.workspace).principal_kinds)
    return principal


def _scope_named(name: str) -> Scope:
    try:
        return Scope(name)
    except ValueError:
        near = get_close_matches(name, list(map(str, Scope)), n=1, cutoff=0.8)
        advice = (
            f"did you mean {near[0]!r}?" if near else f"give --scope once for each of {', '.join(Scope)} that it needs"
        )
        raise Refused(f"{name!r} is not a scope; {advice}") from None


@operation(Scope.PRINCIPALS_MANAGE)
def add_source(session: Session, slug: str) -> tuple[Source, str]:
    """Add a source of webhooks. Return it and its secret."""
    principal, secret = source_principal(validate_name("source", slug)), secrets.token_hex(32)
    return Principals(session.store.db).add(Source, principal, secret=secret, added_by=session.caller.principal), secret


@operation(Scope.PRINCIPALS_MANAGE)
def listed(session: Session, of: type[Kind]) -> list[Kind]:
    return Principals(session.existing_store.db).all(of)


@operation(Scope.PRINCIPALS_MANAGE)
def revoke(session: Session, of: type[Kind], name: str) -> Kind:
    """Revoke its token or its secret, and end its subscriptions."""
    db = session.existing_store.db
    with db.transaction(durable=True):
        principal = Principals(db).named(of, name).principal
        Principals(db).revoke(principal)
        Subscriptions(db).delete_owned_by(principal)
        return Principals(db).named(of, name)


@operation(Scope.PRINCIPALS_MANAGE)
def remove(session: Session, of: type[Kind], name: str) -> Kind:
    db = session.existing_store.db
    with db.transaction(durable=True):
        found = Principals(db).named(of, name)
        Principals(db).delete(found.principal)
    return found


def validate_name(what: str, name: str) -> str:
    if not NAME.fullmatch(name):
        raise Refused(f"{name!r} cannot be the name of a {what}: use up to 100 letters, digits, _ and -")
    return name


def caller_for_token(store: Store, token: str | None) -> Caller:
    """The caller that a token belongs to. It is looked up on every call, so a revocation takes effect at once."""
    consumer = Principals(store.db).consumer_with_token(token_hash(token)) if token else None
    if consumer is None:
        return ANONYMOUS
    if consumer.revoked:
        return Caller(consumer.principal, Tier.IDENTIFIED)
    return Caller(consumer.principal, Tier.VERIFIED, frozenset(map(Scope, consumer.scopes)))


def caller_for_webhook(store: Store, slug: str, body: bytes, signature: str | None) -> Caller:
    """The caller for a webhook sent to the source `slug`. It is verified only if the signature is valid."""
    principals = Principals(store.db)
    if (secret := principals.secret_of(slug)) is None:
        return ANONYMOUS
    source = principals.named(Source, slug)
    if source.revoked or not _is_signed(secret, body, signature or ""):
        return Caller(source.principal, Tier.IDENTIFIED)
    return Caller(source.principal, Tier.VERIFIED, frozenset({Scope.EVENTS_WRITE}))


def new_token() -> str:
    """A random token. Its prefix lets secret scanners detect it, and keeps it from starting with a dash."""
    return f"orx_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """An unsalted SHA-256, which is enough for a token of 256 random bits."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _is_signed(secret: str, body: bytes, signature: str) -> bool:
    """Check a signature in GitHub's format: `sha256=` and the body's HMAC-SHA256 in hex."""
    expected = f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
    return hmac.compare_digest(expected.encode(), signature.strip().lower().encode(errors="replace"))
