import hmac
import sqlite3

import pytest

from orxtra.core.access import Caller, Scope, Tier
from orxtra.core.errors import Forbidden, Refused, Unverified
from orxtra.service.operations import events, jobs, principals, subscriptions
from orxtra.service.operations.events import emit
from orxtra.service.operations.principals import caller_for_token, caller_for_webhook

NOTHING = '[[tasks]]\nname = "nothing"\ncommand = "true"'


@pytest.fixture
def session(service):
    with service.session() as opened:
        yield opened


@pytest.fixture
def consumer(service, session):
    """Adds one, and gives a function that signs it in, as a server does for each request."""

    def add(name, *scopes):
        token = service.json("consumers", "add", name, *(f"--scope={scope}" for scope in scopes))["token"]
        return lambda: session.acting_as(caller_for_token(session.store, token))

    return add


def subscription(**action):
    return {"subscription": {"name": "mine", "event_types": ["tick"]}, "actions": [action]}


def send(session, secret, body=b'{"ref": "main"}', name="push", delivery="1", slug="forge"):
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return events.receive_hook(
        session.acting_as(caller_for_webhook(session.store, slug, body, signature)), name, body, delivery
    )


def test_a_token_is_printed_alone_and_never_stored(project, service, session):
    token = service("consumers", "add", "ci", "--scope", "runs:read").stdout.strip()
    assert caller_for_token(session.store, token) == Caller("consumer:ci", Tier.VERIFIED, frozenset({Scope.RUNS_READ}))
    assert not any(token.encode() in file.read_bytes() for file in project.folder.glob(".orxtra/state.db*"))
    assert token not in service("consumers", "list").stdout


@pytest.mark.parametrize("token", [None, "", "orx_wrong", "\udcff"])
def test_a_wrong_token_may_do_nothing(session, token):
    with pytest.raises(Unverified):
        jobs.job_counts(session.acting_as(caller_for_token(session.store, token)))


def test_a_consumer_has_its_scopes_and_cannot_grant_more(consumer):
    admin = consumer("admin", "runs:read", "principals:manage")
    assert jobs.list_jobs(admin()) == []
    with pytest.raises(Forbidden, match="runs:manage"):
        jobs.add_workspace_job(admin(), "workflow.toml")
    with pytest.raises(Forbidden, match="events:write"):
        principals.add_consumer(admin(), "other", ["runs:read", "events:write"])


def test_one_with_history_cannot_be_removed_but_is_revoked_at_once(service, consumer):
    ci = consumer("ci", "events:write", "subscriptions:manage")
    subscriptions.add_subscription(ci(), subscription(event="tock"))
    emit(ci(), "tick")
    assert "revoke it instead" in service.refusal("consumers", "remove", "ci")
    assert len(service.json("subscriptions", "list")) == 1

    service("consumers", "revoke", "ci")
    with pytest.raises(Unverified):
        emit(ci(), "tick")
    service.drain()
    assert service.events("tock") == []
    assert service.json("consumers", "list")[0]["revoked"]


def test_one_without_history_is_removed_with_its_subscriptions(service):
    service("consumers", "add", "ops", "--notify", "deploy.*", "--notify", "job.dead")
    [made] = service.json("subscriptions", "list")
    assert (made["owner"], made["subscription"]["event_types"]) == ("consumer:ops", ["deploy.*", "job.dead"])
    service.emit("deploy.done")
    service.drain()
    assert "deploy.done" in service("notifications", "ops").stdout
    service("consumers", "remove", "ops")
    assert service.json("subscriptions", "list") == service.json("consumers", "list") == []


def test_a_consumer_reads_only_its_own_notifications_by_page(service, consumer):
    ops, other = consumer("ops", "events:read"), consumer("other", "events:read")
    service.subscribe("ticks", '[[actions]]\nnotify = "ops"\nmessage = "{event.type}"')
    for type in "abc":
        service.emit(type)
    service.drain()
    [first] = subscriptions.notifications(ops(), limit=1)
    assert [each.message for each in subscriptions.notifications(ops(), after=first.id)] == ["b", "c"]
    assert subscriptions.notifications(other()) == []


def test_what_a_subscription_makes_belongs_to_its_owner(project, service, consumer):
    project.workflow(NOTHING)
    ci = consumer("ci", "subscriptions:manage", "runs:manage", "events:write")
    document = subscription(event="tock")
    document["actions"].append({"workflow": "workflow.toml"})
    subscriptions.add_subscription(ci(), document)
    service.emit("tick")
    service.drain()
    assert service.events("tock")[0].principal == service.json("runs")[0]["principal"] == "consumer:ci"


@pytest.mark.parametrize("action", [{"event": "tock"}, {"workflow": "workflow.toml"}])
def test_a_subscription_needs_the_scopes_that_its_actions_use(consumer, action):
    with pytest.raises(Forbidden):
        subscriptions.add_subscription(consumer("ci", "subscriptions:manage")(), subscription(**action))


def test_a_caller_from_outside_can_add_no_script(session):
    with pytest.raises(Refused, match="only from a file"):
        subscriptions.add_subscription(session, subscription(script="json:dumps"))


@pytest.mark.parametrize("path", ["../outside.toml", "link.toml", "absent.toml", ".", "a\0b"])
def test_a_caller_from_outside_can_start_only_the_workspaces_files(project, session, path):
    (project.folder / "link.toml").symlink_to(project.workflow(NOTHING, "../outside.toml"))
    with pytest.raises(Refused, match="inside the workspace"):
        jobs.add_workspace_job(session, path)
    with pytest.raises(Refused, match="inside the workspace"):
        subscriptions.add_subscription(session, subscription(workflow=path))


def test_a_workspace_may_add_kinds(project, service, consumer):
    assert "principal_kinds" in service.refusal("consumers", "add", "bot:triage")
    project.write("orxtra.toml", 'principal_kinds = ["bot"]')
    assert emit(consumer("bot:triage", "events:write")(), "tick").principal == "bot:triage"
    assert [each["name"] for each in service.json("consumers", "list")] == ["bot:triage"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["consumers", "add", "two words"], "cannot be the name"),
        (["consumers", "add", "source:forge"], "keeps for itself"),
        (["consumers", "add", "ci", "--scope", "run:read"], "did you mean 'runs:read'"),
        (["consumers", "add", "ci", "--notify", ""], "must not be empty"),
        (["consumers", "revoke", "system"], "no consumer"),
        (["sources", "add", "a.b"], "cannot be the name"),
        (["sources", "remove", "forge"], "no source"),
        (["notifications", "ops"], "no consumer"),
    ],
)
def test_a_wrong_request_is_refused_and_makes_no_principal(service, session, args, cause):
    assert cause in service.refusal(*args)
    assert session.store.db.value("SELECT group_concat(name) FROM principals") == "system"


def test_an_event_cannot_name_a_principal_that_does_not_exist(session):
    with pytest.raises(sqlite3.IntegrityError):
        session.store.events.emit("tick", {}, principal="consumer:nobody")


def test_a_signed_webhook_is_one_event_however_often_it_is_sent(service, session):
    secret = service.json("sources", "add", "forge")["secret"]
    assert "exists already" in service.refusal("sources", "add", "forge")
    event = send(session, secret)
    assert (event.type, event.principal, event.data) == ("hook.forge.push", "source:forge", {"ref": "main"})
    assert send(session, secret) is None
    assert send(session, secret, delivery="2")
    assert secret not in service("sources", "list", "--json").stdout
    assert "revoke it instead" in service.refusal("sources", "remove", "forge")


def test_a_webhook_needs_the_secret_of_a_source_in_good_standing(service, session):
    secret = service.json("sources", "add", "forge")["secret"]
    for wrong in ({"secret": "another"}, {"secret": secret, "slug": "other"}):
        with pytest.raises(Unverified):
            send(session, **wrong)
    service("sources", "revoke", "forge")
    with pytest.raises(Unverified):
        send(session, secret)
    service("sources", "remove", "forge")
    assert service.json("sources", "list") == []


@pytest.mark.parametrize("wrong", [{"body": b"payload=%7B"}, {"body": b"\xff"}, {"name": None}, {"name": "a b"}])
def test_a_webhook_that_is_refused_can_be_sent_again(service, session, wrong):
    secret = service.json("sources", "add", "forge")["secret"]
    with pytest.raises(Refused):
        send(session, secret, **wrong)
    assert send(session, secret)
