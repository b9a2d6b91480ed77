"""What becomes of the call that was in flight when the runner was killed."""

import signal
from collections import Counter

import pytest

from orxtra.store.database import Database
from tests.support.agent_tasks import task
from tests.support.crashing import crashes, see_through
from tests.support.model_server import call, calls, end
from tests.support.project import block_until, eventually, is_alive

STALL = f"echo $$ >> begun; {block_until('never')}"


@pytest.mark.parametrize("stalled", [call("shell", command=STALL), call("stall")], ids=["shell", "python"])
def test_an_unrepeatable_call_is_not_run_again_and_those_after_it_are(project, model, stalled):
    project.write("tools.py", f"import os\ndef stall():\n    os.system({STALL!r})")
    reply = calls(call("shell", command="echo before >> log"), stalled, call("shell", command="echo after >> log"))
    model.agent("coder", [reply, end("Done.")], allow=["*"], python={"stall": "tools:stall"})
    project.workflow(task("work"))
    started = project.start("run", "workflow.toml")
    eventually(lambda: project.lines("begun"))
    started.signal(signal.SIGKILL)

    assert project.resume().task("work").attempts == 1
    [pid] = project.lines("begun")
    assert project.lines("log") == ["before", "after"] and not is_alive(pid)
    assert "outcome is unknown" in model.last.results[1]
    assert [event.task for event in project.events("task.interrupted")] == ["work"]


def test_what_was_read_before_a_resume_still_counts_after_it(project, model):
    reads = [call("read", path=name) for name in ("same", "changed")]
    writes = [call("write", path=name, content="new") for name in ("same", "changed", "unread")]
    for name in ("same", "changed", "unread"):
        project.write(name, "old")
    model.agent("coder", [calls(*reads, call("ask", question="Go on?"), *writes), end("Done.")], allow=["*"])
    project.workflow(task("work"))
    project.answer(*project.run().inbox, "Yes.")
    project.write("changed", "a person's")

    project.resume()
    assert [project.read(name) for name in ("same", "changed", "unread")] == ["new", "a person's", "old"]


# No edit here gives the same file when it is made twice.
REPLIES = """
    [[replies]]
    calls = [
        { tool = "start_task", args = { name = "work" } },
        { tool = "read", args = { path = "grown" } },
        { tool = "edit", args = { path = "grown", old = "a", new = "a+" } },
        { tool = "write", args = { path = "passing", content = "soon gone" } },
        { tool = "delete", args = { path = "passing" } },
        { tool = "shell", args = { command = "echo ran >> log" } },
        { tool = "create_task", args = { name = "part", task_prompt = "A part." } },
        { tool = "start_task", args = { name = "part" } },
        { tool = "end_task", args = { summary = "Part done." } },
        { tool = "end_task", args = { summary = "Done." } },
    ]
"""
AGENT = """
    agent = { name = "coder", provider = "scripted", model = "replies.toml", boundaries = "strict" }
    tools = { allow = ["*"], approve = ["shell"] }
"""


def test_killed_at_any_commit_each_call_takes_effect_once(new_project):
    def make(name):
        project = new_project(name)
        project.write("agents/coder.toml", AGENT)
        project.write("agents/replies.toml", REPLIES)
        project.write("grown", "a")
        project.workflow(task("work"))
        return project

    outcomes = set()
    for project in crashes(make, stride=1):  # only one commit lies inside the shell call
        run = see_through(project)
        assert [(each.output, each.attempts) for each in run.tasks] == [("Done.", 1), ("Part done.", 1)]
        assert (project.read("grown"), project.has("passing"), project.lines("log")) == ("a+", False, ["ran"])
        events = Counter(event.type for event in project.events())
        assert [events[type] for type in ("agent.reply", "tool.result", "inbox.opened")] == [1, 10, 1]
        failed = [event.data["tool"] for event in project.events("tool.result") if not event.data["ok"]]
        outcomes.add((*failed, events["task.interrupted"]))
    assert outcomes == {(0,), ("shell", 1)}


def test_a_paid_reply_is_synced_to_disk_before_it_is_acted_on(project, model, monkeypatch):
    model.agent("coder", [call("read", path="workflow.toml"), end("Done.")], allow=["read"])
    project.workflow(task("work"))
    happened, really_commit = [], Database.commit

    def commit(database):
        happened.extend(["sync"] * (database.value("PRAGMA synchronous") == 2))
        really_commit(database)

    monkeypatch.setattr(Database, "commit", commit)
    project.run(on_event=lambda event: happened.append(event.type))
    after_replies = [happened[place + 1] for place, each in enumerate(happened) if each == "agent.reply"]
    assert after_replies == ["sync", "sync"]
