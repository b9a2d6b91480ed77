"""Rate limits, outages, redirects and missing rights."""

import asyncio
import json
import subprocess
import time

import pytest

from orxtra.core.errors import Refused
from orxtra.service.forges import github
from orxtra.service.forges.api import Api, ForgeError, Outage
from tests.forges.clone import EACH_ISSUE, FOLLOW
from tests.forges.conftest import on, on_both, on_gitea, on_github
from tests.forges.github_server import serve
from tests.forges.openapi import PACKAGES

NOW = 2_000_000_000
SECONDARY = b'{"message": "You have exceeded a secondary rate limit."}'
USED_UP = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": NOW + 900}


@pytest.fixture
def ask():
    """Makes a POST for each step, and gives what each returned or raised, and the requests that were received."""
    replies, received = [], []
    server, url = serve(lambda *request: received.append(request) or replies.pop(0))

    async def requests(steps):
        api, outcomes = Api(url, {"Authorization": "token"}), []
        for step in steps:
            step()
            outcomes += await asyncio.gather(api.post(f"{url}/old", a=1), return_exceptions=True)
        await api.close()
        return outcomes

    def ask(*given, steps=(lambda: None,)):
        replies.extend(given)
        return asyncio.run(requests(steps)), received

    yield ask
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        ((403, {"retry-after": 30, **USED_UP}, SECONDARY), 30),
        ((403, USED_UP, b"{}"), 901),
        ((429, USED_UP, b"{}"), 901),
        ((403, {"x-ratelimit-remaining": "41", "x-ratelimit-reset": NOW + 900}, SECONDARY), 60),
        ((422, {}, b'{"message": "Validation Failed", "errors": [{"message": "was submitted too quickly"}]}'), 60),
        ((200, USED_UP, b'{"data": null, "errors": [{"type": "RATE_LIMITED", "message": "No."}]}'), 901),
        ((200, USED_UP, b'{"title": "The last that is allowed, on a rate limit"}'), 901),
    ],
)
def test_nothing_is_sent_until_a_rate_limit_ends(ask, monkeypatch, reply, wait):
    def at(moment):
        return lambda: monkeypatch.setattr(time, "time", lambda: moment)

    (first, held, last), received = ask(reply, (201, {}, b"7"), steps=[at(NOW), at(NOW + wait - 1), at(NOW + wait)])
    assert isinstance(first, Outage) != (b"title" in reply[2])
    assert (held.until, last, len(received)) == (NOW + wait, 7, 2)


def test_the_wait_doubles_while_a_secondary_limit_lasts(ask, monkeypatch):
    steps = [lambda n=n: monkeypatch.setattr(time, "time", lambda: NOW + n * 1000) for n in range(3)]
    outcomes, _ = ask(*[(403, {}, SECONDARY)] * 3, steps=steps)
    assert [each.until - NOW for each in outcomes] == [60, 1120, 2240]


@pytest.mark.parametrize(
    ("reply", "error", "said"),
    [
        ((502, {}, b"<html>Bad gateway"), Outage, "502"),
        ((None, {}, b""), Outage, "cannot be reached"),
        ((403, {}, b'{"message": "Not yours"}'), ForgeError, "403: Not yours"),
        ((200, {}, b"<html>Sign in"), ForgeError, "not JSON: <html>Sign in"),
    ],
)
def test_an_outage_is_told_from_a_refusal(ask, reply, error, said):
    [outcome], _ = ask(reply)
    assert type(outcome) is error and said in str(outcome)


def test_a_redirect_keeps_the_method_and_takes_nothing_to_another_host(ask):
    elsewhere = []
    other, url = serve(lambda *request: elsewhere.append(request))
    replies = [(301, {"Location": "/new"}, b""), (201, {}, b"7"), (307, {"Location": url}, b"")]
    (moved, left), received = ask(*replies, steps=[lambda: None] * 2)
    other.shutdown()
    other.server_close()
    method, path, headers, content = received[1]
    assert (moved, method, path, headers["Authorization"], json.loads(content)) == (
        7,
        "POST",
        "/new",
        "token",
        {"a": 1},
    )
    assert "redirects to" in str(left) and not elsewhere


@pytest.mark.forges
def test_the_graphql_query_fits_githubs_schema():
    script = "import {validate} from '@octokit/graphql-schema'; console.log(validate(process.argv[1]).length)"
    whole = github.QUERY % "\n".join([github.EDITS % 1, *(github.GLANCE % {"number": each} for each in (2, 3))])
    for query, errors in ((whole, "0\n"), (whole.replace("editor", "author"), "1\n")):
        assert (
            subprocess.check_output(["node", "--input-type=module", "-e", script, query], cwd=PACKAGES, text=True)
            == errors
        )


@on_github
@pytest.mark.parametrize(
    ("lacks", "said"),
    [("push", "Write access"), ("_add_pull", "may not open pull requests"), ("_add_comment", "may not comment")],
)
def test_a_missing_right_is_refused_before_anything_runs(clone, site, lacks, said):
    site.forbidden.add(lacks)
    with pytest.raises(Refused, match=said):
        clone.run(pull_request=FOLLOW)
    assert not clone.told


@on_both
def test_a_wrong_or_missing_token_is_refused_before_anything_runs(clone, monkeypatch):
    for token, said in (("not-a-token-at-all", "401"), ("", "no token for .*: set ROBOT")):
        monkeypatch.setenv("ROBOT", token)
        with pytest.raises(Refused, match=said):
            clone.run(pull_request=True)


@on_gitea
@pytest.mark.parametrize(
    ("account", "scopes", "said"),
    [
        ("visitor", "all", "may not push"),
        ("robot", "read:repository", "pull requests"),
        ("robot", "write:repository", "comment"),
    ],
)
def test_a_gitea_token_that_may_do_too_little_is_refused(clone, gitea, monkeypatch, account, scopes, said):
    monkeypatch.setenv("ROBOT", gitea.new_token(account, scopes))
    with pytest.raises(Refused, match=said):
        clone.run(pull_request=FOLLOW)


@on("github", "api.github.com")
def test_an_outage_suspends_the_task_before_or_after_its_work_and_uses_no_retry(clone, site):
    site.interfere = lambda *_: (503, {}, b"Down")
    summary = clone.run(pull_request=True)
    assert (summary.exit_code, summary.task("fix").reason, clone.told) == (6, "forge", [])
    site.interfere = lambda method, path, answer: (503, {}, b"Down") if path.endswith("/git-receive-pack") else answer()
    assert "503" in clone.resume().task("fix").error
    site.interfere = lambda method, path, answer: answer()
    task = clone.resume().task("fix")
    assert (task.state, task.attempts, task.error, len(site.pulls()), len(clone.told)) == ("completed", 1, None, 1, 1)


@on("github")
def test_an_agent_that_gives_up_in_an_outage_waits_to_say_so_and_is_not_paid_again(clone, site):
    site.label(site.open_issue("A fault"))
    clone.agent("echo 'BLOCKED: it is unclear'")
    site.interfere = lambda method, path, answer: (503, {}, b"Down") if clone.told else answer()
    first = clone.run(**EACH_ISSUE, pull_request=True)
    assert (first.exit_code, clone.resume().task("fix[0]").reason) == (6, "forge")
    site.interfere = lambda method, path, answer: answer()
    assert clone.run().task("fix[0]").state == "skipped"
    task = clone.project.resume(first.run_id).task("fix[0]")
    assert (task.state, task.error, len(clone.run().tasks)) == ("escalated", "the agent gave up: it is unclear", 1)
    [comment] = site.comments(1)
    assert "it is unclear" in comment and len(clone.told) == 1


@on_github
def test_a_resume_waits_out_a_long_rate_limit_without_asking(clone, site):
    site.interfere = lambda *_: (403, {"retry-after": 3600}, SECONDARY)
    assert clone.run(**EACH_ISSUE, pull_request=True).exit_code == 6
    site.requests.clear()
    assert (clone.resume().exit_code, site.requests) == (6, [])


@on_github
def test_a_write_whose_reply_is_lost_is_not_made_again(clone, site):
    def lose_the_reply(method, path, answer):
        status, *rest = answer()
        return (502 if status == 201 else status, *rest)

    site.interfere = lose_the_reply
    clone.run(pull_request={"follow": True, "labels": ["bot"]})
    site.comment(1, "More, please.")
    assert clone.resume().task("fix").reason == "pull_request"
    assert ([pull["labels"] for pull in site.pulls()], len(site.comments(1))) == ([["bot"]], 1)
