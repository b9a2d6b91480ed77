"""What needs no forge: finding one, the text that goes there, and what a followed pull request needs next."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from orxtra.core.money import NOTHING_SPENT
from orxtra.service.forges import following, wording
from orxtra.service.forges.api import ForgeError
from orxtra.service.forges.connection import find_address
from orxtra.service.forges.following import MOST_UNASKED, Progress
from orxtra.service.forges.forge import Account, Failure, Remark
from orxtra.service.forges.wording import Mark
from orxtra.spec.config import ForgeSettings

OWN = ForgeSettings(kind="gitea", url="https://example.invalid/git/", token_env="ROBOT")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Only these stand-ins for `gh` and `ssh` are on the PATH."""
    for name, script in {"gh": 'echo "$STORED"', "ssh": '[ "$3" = work ] && echo "hostname github.com"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROBOT", "of-the-robot\n")
    monkeypatch.setenv("STORED", "of-gh")


@pytest.mark.parametrize(
    "origin",
    [
        "https://github.com/acme/shop.js",
        "https://me:password@GitHub.com/acme/shop.js.git/",
        "git@github.com:acme/shop.js.git",
        "ssh://git@ssh.github.com:443/acme/shop.js",
        "work:acme/shop.js.git",
    ],
)
def test_github_is_found_from_the_remote_alone(programs, origin):
    address = find_address(origin, None)
    assert (address.kind, address.url, address.repository) == ("github", "https://github.com", "acme/shop.js")


def test_the_token_is_the_first_that_there_is(programs, monkeypatch):
    origin = "git@github.com:acme/shop"
    assert find_address(origin, None).token == "of-gh"
    for name in ("GITHUB_TOKEN", "GH_TOKEN"):
        monkeypatch.setenv(name, name.lower())
        assert find_address(origin, None).token == name.lower()
    address = find_address("https://example.invalid/git/acme/shop.git", OWN)
    assert (address.url, address.repository, address.token) == (OWN.url, "acme/shop", "of-the-robot")
    monkeypatch.delenv("ROBOT")
    with pytest.raises(ForgeError, match=r"no token for https://example\.invalid/git: set ROBOT"):
        find_address("git@example.invalid:acme/shop.git", OWN)


@pytest.mark.parametrize(
    ("origin", "settings"),
    [
        ("https://github.com.example.invalid/acme/shop", None),
        ("https://github.com@example.invalid/acme/shop", None),
        ("https://me:password@example.invalid/acme/shop", None),
        ("https://github.com/acme", None),
        ("home:acme/shop", None),
        ("/srv/github.com/acme/shop.git", None),
        ("https://example.invalid:port/git/acme/shop", OWN),
        ("https://example.invalid:8443/git/acme/shop", OWN),
        ("https://github.com/acme/shop", OWN),
    ],
)
def test_a_remote_elsewhere_gets_no_token(programs, origin, settings):
    with pytest.raises(ForgeError, match="is not a repository of") as refusal:
        find_address(origin, settings)
    assert "password" not in str(refusal.value)


HOSTILE = [
    "@owner",
    "#7",
    "acme/shop#7",
    "!7",
    "gh-7",
    "x/issues/7",
    "/merge",
    "```",
    "````",
    "~~~",
    "<!--",
    "-->",
    "\r",
]
texts = st.lists(st.sampled_from([*HOSTILE, "Fixes ", "\n", " ", "    ", "\x00", "<img src=x>", "word " * 19])).map(
    "".join
)


@given(texts)
def test_an_agents_text_is_only_text(text):
    mark = Mark("run", 12, "key")
    result = wording.Result(summary=text, evidence=[text], checks=[text], spent=NOTHING_SPENT)
    body = wording.description(mark, result)
    outside = [each.content for each in MarkdownIt().parse(body) if each.content and each.type != "fence"]
    assert [each.strip() for each in outside[:3]] == [str(mark), "**Evidence**", "Closes #12"] and len(outside) == 4
    for written in (body.replace("Closes #12", ""), wording.title(text)):
        assert not re.search(r"(?<!\w)@\w|[#!]\d|\bgh-\d|issues/\d|^ */[a-z]", written, re.MULTILINE)
    assert Mark.of(body) == mark and not Mark.of(f"> {body}")


def test_plain_text_is_left_as_it_is():
    text = "Mail me@example.invalid about C# and x != 1, in a/b.py!"
    assert (wording.title(text), wording.block(text)) == (text, f"```text\n{text}\n```")


REMARK = Remark(key="comment 1", author=Account("owner"), text="Rename it.")
RED = Failure(name="lint", description="2 errors")


@pytest.mark.parametrize(
    ("facts", "answered", "unasked", "needs_person", "count"),
    [
        ({}, (), 0, False, 0),
        ({"remarks": [REMARK], "failures": [RED], "conflicts": ["a"]}, (), 0, False, 3),
        ({"remarks": [REMARK]}, ("comment 1",), 0, False, 0),
        ({"failures": [RED], "conflicts": ["a"]}, ("status new lint", "conflict new"), 0, False, 0),
        ({"failures": [RED], "conflicts": ["a"]}, ("status old lint", "conflict old"), 0, False, 2),
        ({"failures": [RED]}, (), MOST_UNASKED - 1, False, 1),
        ({"failures": [RED]}, (), MOST_UNASKED, True, 1),
        ({"conflicts": ["a"]}, (), MOST_UNASKED, True, 1),
        ({"failures": [RED], "remarks": [REMARK]}, (), MOST_UNASKED, False, 2),
    ],
)
def test_each_cause_gets_one_revision(facts, answered, unasked, needs_person, count):
    causes = following.causes_of("new", **{"remarks": [], "failures": [], "conflicts": []} | facts)
    progress = Progress(answered=answered, unasked=unasked)
    due = progress.due(causes)
    assert (progress.needs_person(due), len(due)) == (needs_person, count)
    assert not Progress(answered=(*answered, *due), unasked=unasked).due(causes)


def test_what_is_unmet_gets_no_revision_of_its_own_but_is_told_with_the_next():
    progress = Progress(answered=("comment 1",), unmet=("comment 1",), unasked=MOST_UNASKED)
    assert not progress.due(following.causes_of("new", [REMARK], [], []))
    due = progress.due(following.causes_of("new", [REMARK], [RED], []))
    assert list(due.values()) == [REMARK, RED] and progress.needs_person(due)


def test_pull_requests_that_have_long_been_quiet_are_looked_at_together():
    assert Progress(at=1000, looked=1001).next_look == 1010
    assert {Progress(at=at, looked=90_001 + at).next_look for at in range(200)} == {90_600}


def test_a_log_is_cut_to_the_lines_before_its_last_error():
    log = "".join(f"line {number}\n" for number in range(5000)) + "##[error]exit 1\n" + "tidying up\n" * 500
    note = following.failure_note(RED, log)
    assert note.endswith("line 4999\n##[error]exit 1\n</log>") and "line 4000" not in note and "2 errors" in note
