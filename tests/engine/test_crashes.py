"""Killed at any commit, a run resumes to the result of an unbroken one, and repeats nothing that it had recorded."""

import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from orxtra.core.errors import Unavailable
from orxtra.service.operations import summaries
from orxtra.store.database import Database
from tests.support.crashing import crashes, see_through

SHARES = 4

# Each piece of work writes its task's path to `log`.
WORKFLOW = """
    max_concurrency = 2

    [[tasks]]
    name = "list"
    command = "echo list >> log; seq 2"
    prechecks.commands = "true"

    [[tasks]]
    name = "each"
    depends_on = "list"
    for_each = "{list_output}"
    command = '''echo "each[$(expr {item} - 1)]" >> log; echo '{"usd": 0.25}' '''
    cost = "{output.usd}"

    [[tasks]]
    name = "count"
    callable = "steps:count"

    [[tasks]]
    name = "loop"
    retry = 1
    setup = "true"
    postchecks.commands = "test {step_output} = 2"
    subtasks = [{ name = "step", command = "echo loop/step:{attempt} >> log; echo {attempt}" }]

    [[tasks]]
    name = "optional"
    command = "echo optional >> log; false"
    allow_failure = true

    [[tasks]]
    name = "fix"
    depends_on = ["each", "optional"]
    agent = "coder"
    task_prompt = "Write the answer."
    retry = 1
    postchecks.commands = "grep -q 42 answer.txt"
    postchecks.agents = { agent = "reviewer", task = "Is it right?" }

    [[tasks]]
    name = "inner"
    workflow = "inner.toml"
    postchecks.workflows = "inner.toml"

    [[tasks]]
    name = "ship"
    depends_on = "fix"
    ask = "Ship it?"

    [[tasks]]
    name = "go"
    wait_for = "go"
"""

REPLIES = """
    [[replies]]
    task = "fix"
    agent = "coder"
    calls = [
        { tool = "write", args = { path = "answer.txt", content = "41" } },
        { tool = "notepad", args = { text = "It may be 41." } },
        { tool = "create_task", args = { name = "help", agent = "helper", task_prompt = "Help." } },
        { tool = "await_task", args = { name = "help" } },
    ]

    [[replies]]
    agent = "helper"
    text = "Try 42."

    [[replies]]
    agent = "coder"
    text = "Done."

    [[replies]]
    agent = "coder"
    calls = [{ tool = "edit", args = { path = "answer.txt", old = "41", new = "42" } }]

    [[replies]]
    agent = "coder"
    text = "Done now."

    [[replies]]
    agent = "reviewer"
    calls = [{ tool = "end_task", args = { summary = "Right.", output = { issues = [] } } }]
"""


@pytest.fixture
def make_project(new_project):
    def make(name):
        project = new_project(name)
        project.workflow(WORKFLOW)
        project.workflow('[[tasks]]\nname = "only"\ncommand = "echo inner"', name="inner.toml")
        project.write("agents/replies.toml", REPLIES)
        project.write("teams/crew.toml", '[team]\nname = "crew"\nagents = ["helper"]')
        scripted = 'provider = "scripted"\nmodel = "replies.toml"\n'
        tools = 'team = "crew"\n[tools]\nallow = ["write", "edit", "notepad", "create_task", "await_task"]'
        for agent, more in [("coder", tools), ("helper", ""), ("reviewer", "")]:
            project.write(f"agents/{agent}.toml", f'[agent]\nname = "{agent}"\n{scripted}{more}')
        project.write(
            "steps.py",
            """
            def count(context):
                for number in range(context.get_checkpoint() or 0, 2):
                    with open("log", "a") as log:
                        print(f"count:{number}", file=log)
                    context.checkpoint(number + 1)
                return context.get_checkpoint()
            """,
        )
        return project

    return make


def spent(project, status):
    with closing(sqlite3.connect(project.folder / ".orxtra/state.db")) as db:
        return db.execute("SELECT total(cost) / 1e12 FROM spend WHERE status = ?", [status]).fetchone()[0]


def result(project):
    summary = see_through(project)
    events = Counter(event.type for event in project.events())
    return {
        "run": (summary.state, summary.output, summary.inbox),
        "reported": spent(project, "reported"),
        "tasks": {task.path: (task.state, task.attempts, task.output) for task in summary.tasks},
        "once each": [events[type] for type in ("agent.reply", "tool.result", "inbox.opened", "task.completed")],
        "answer": project.read("answer.txt"),
        "work": set(project.lines("log")),
    }


@pytest.mark.parametrize("share", range(SHARES))
def test_a_kill_at_every_commit_in_turn(make_project, share):
    unbroken = result(make_project("unbroken"))
    assert unbroken["run"][0] == "completed" and unbroken["tasks"]["fix"] == ("completed", 2, "Done now.")
    assert unbroken["reported"] == 0.5

    for project in crashes(make_project, share=share, shares=SHARES):
        tasks = project.operate(summaries.status, "latest").tasks if project.operate(summaries.runs) else []
        in_flight = {task.path for task in tasks if task.state == "active"}
        assert result(project) == unbroken, project.folder.name
        # An item that was cut off is booked at the most that another has reported.
        cut_off = sum(path.startswith("each[") for path in in_flight)
        assert spent(project, "estimated") <= 0.25 * cut_off, project.folder.name

        repeated = {line.partition(":")[0] for line, times in Counter(project.lines("log")).items() if times > 1}
        announced = {event.task for event in project.events("task.interrupted")}
        assert repeated <= in_flight & announced, project.folder.name


def test_tasks_that_begin_together_share_a_commit_and_none_runs_if_that_fails(project, monkeypatch):
    project.workflow('[[tasks]]\nname = "each"\nfor_each = [1, 2, 3]\ncommand = "echo {item} >> log"')
    really_commit, begun = Database.commit, []

    def commit(db):
        if items := db.value("SELECT count(*) FROM tasks WHERE origin = 'item' AND state = 'active'"):
            begun.append(items)
            raise Unavailable("the disk is full")
        really_commit(db)

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Database, "commit", commit)
        project.run()
    assert begun == [3] and not project.has("log")
    assert project.resume().state == "completed" and sorted(project.lines("log")) == ["1", "2", "3"]
