"""The tools of a real MCP server, over stdio and HTTP."""

import signal
import socket
import sys
from pathlib import Path

import pytest

from tests.support.agent_tasks import task
from tests.support.model_server import call, calls, end
from tests.support.project import eventually, is_alive

SERVER = [sys.executable, str(Path(__file__).with_name("tracker_server.py"))]
OVER_STDIO = {"tracker": {"command": SERVER}}


@pytest.fixture(params=["stdio", "http"])
def tracker(request, project):
    if request.param == "stdio":
        return OVER_STDIO
    started = project.start("http", program=SERVER)
    port = eventually(lambda: started.printed()[0].strip())
    return {"tracker": {"url": f"http://127.0.0.1:{port}/mcp"}}


def test_a_servers_tools_are_offered_called_and_outlived(project, model, tracker):
    finds = [call("tracker__find", number=number) for number in (7, 8, "seven")]
    answers = [calls(*finds, call("tracker__crash"), finds[0]), end("Done.")]
    model.agent("coder", answers, mcp=tracker, allow=["tracker__*"])
    project.workflow(task("work"))

    assert project.run().state == "completed"
    found, missing, wrong, *gone = model.last.results
    assert found == "Ticket 7: the door squeaks." and "no ticket 8" in missing and "wrong arguments" in wrong
    assert all("tracker gave no result" in result for result in gone)
    assert model.last.tools["tracker__find"]["required"] == ["number"]
    assert sum("very" in name for name in model.last.tools) == 2


def test_rules_know_a_tool_by_the_servers_name_for_it_and_the_server_gets_no_secret(project, model, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "a-token-of-the-tracker")
    answers = [calls(call("tracker__token"), call("tracker__tickets_close", number=7)), end("Done.")]
    rules = {"deny": ["tracker__tickets.purge", "tracker__crsh"], "approve": ["tracker__tickets.close"]}
    model.agent("coder", answers, mcp=OVER_STDIO, allow=["*"], **rules)
    project.workflow(task("work"))

    [item] = project.run().inbox
    assert not project.has("closed") and not is_alive(project.read("server.pid"))
    [warning] = project.events("run.warning")
    assert "tracker__crsh" in warning.data["message"]

    project.answer(item, "approve")
    assert (project.resume().state, project.lines("closed")) == ("completed", ["7"])
    assert model.last.results == ["no token", "Closed."] and "tracker__tickets_purge" not in model.last.tools


def test_after_a_kill_a_call_is_not_made_again_and_the_old_server_is_ended(project, model):
    model.agent("coder", [call("tracker__stall"), end("Done.")], mcp=OVER_STDIO, allow=["*"])
    project.workflow(task("work"))
    started = project.start("run", "workflow.toml")
    eventually(lambda: project.lines("stalled"))
    started.signal(signal.SIGKILL)

    assert project.resume().state == "completed"
    [pid] = project.lines("stalled")
    assert not is_alive(pid) and "outcome is unknown" in model.last.results[0]


def test_a_server_that_does_not_start_fails_the_attempt_before_any_request(project, model):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        servers = {
            "missing": {"command": ["no-such-program"]},
            "broken": {"command": ["sh", "-c", "echo no database >&2"]},
            "down": {"url": f"http://127.0.0.1:{not_listening.getsockname()[1]}/mcp"},
        }
        for name, server in servers.items():
            model.agent(name, [], mcp={name: server}, allow=["*"])
        project.workflow("".join(task(name, agent=name) for name in servers))
        run = project.run()

    assert all(f"the MCP server {name} did not start" in run.task(name).error for name in servers)
    assert "no-such-program" in run.task("missing").error and "no database" in run.task("broken").error
