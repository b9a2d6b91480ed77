"""The demo, and its story with a provider on the other end of a connection."""

import shutil
import signal
import sys

import pytest

from tests.support.model_server import call, end
from tests.support.project import ROOT, eventually

BUG = "[cents // people] * people"
FIRST_TRY = "[cents // people + cents % people] + [cents // people] * (people - 1)"
SECOND_TRY = "[(cents + place) // people for place in range(people)]"


def test_the_demo_runs_with_no_key(project, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(project.folder))
    ended = project.start(ROOT / "demo/run.py", program=[sys.executable]).wait()
    assert ended.code == 0, ended
    assert "+    return [share + 1] * left" in ended.stdout
    assert "1 newly skipped" in ended.stderr and "1 hidden test failed" in ended.stderr
    assert "2 tests failed before and now pass" in ended.stderr and "(fix/no-cent-is-lost)" in ended.stdout
    assert "Those replies were scripted" in ended.stdout


@pytest.mark.parametrize("route", ["litellm", "anthropic"])
def test_the_story_survives_a_kill(project, model, route):
    shutil.copytree(ROOT / "demo/project", project.folder, dirs_exist_ok=True)
    project.commit_all()
    project.git("config", "user.name", "tests")
    project.git("config", "user.email", "tests@example.invalid")
    second_try = model.hold(call("edit", path="bills.py", old=FIRST_TRY, new=SECOND_TRY))
    replies = [
        call("read", path="bills.py"),
        call("edit", path="bills.py", old=BUG, new=FIRST_TRY),
        end("One person pays the rest."),
        second_try,
        end("The rest is spread out."),
    ]

    def reply(request):
        return end("Sound.", output={"issues": []}) if "You review" in request.system else replies[request.step]

    model.serve("default", reply, route)

    running = project.start("run", "workflow.toml")
    eventually(lambda: second_try.waiting)
    running.signal(signal.SIGKILL)
    second_try.release()
    waiting = project.cli("resume", "latest", "--json", expect=3).json

    # Only the request that was in flight is made twice, and the retry is the same conversation.
    assert [request.step for request in model.requests] == [0, 1, 2, 3, 3, 4, 0]
    assert "1 hidden test failed" in model.requests[4].told
    assert not any("shared_fairly" in request.told for request in model.requests)
    assert SECOND_TRY in model.last.told
    assert waiting["tasks"][0]["attempts"] == 2
    assert project.git("log", "--branches", "--format=%s") == "Start\n"

    project.cli("inbox", "approve", waiting["inbox"][0]["id"])
    project.cli("resume", "latest")
    assert f"+    return {SECOND_TRY}" in project.git("show", "fix/no-cent-is-lost")
    assert BUG in project.read("bills.py")
    assert len(model.requests) == 7
