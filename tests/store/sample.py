"""`python -m tests.store.sample` writes the current schema version's sample. A released one is never rewritten."""

import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from orxtra.store.migrations import VERSION
from tests.support.project import Project

SAMPLES = Path(__file__).with_name("samples")

WORKFLOW = """
    budget = 5
    output = "{told_output}"

    [inputs]
    who = { default = "world" }

    [[tasks]]
    name = "each"
    for_each = ["a", "é"]
    command = '''echo ran >> log; echo '{"usd": 0.25}' '''
    cost = "{output.usd}"

    [[tasks]]
    name = "greet"
    depends_on = "each"
    agent = "greeter"
    task_prompt = "Greet the {who}."
    retry = 1
    postchecks.commands = "grep Hello"

    [[tasks]]
    name = "told"
    depends_on = "greet"
    command = "echo {greet_output} after {each_output.1.usd}"
"""
AGENT = """
    agent = { name = "greeter", provider = "scripted", model = "../replies.toml" }
    tools.allow = ["notepad", "ask"]
"""
REPLIES = """
    replies = [
        { calls = [{ tool = "notepad", args = { text = "Begun." } }] },
        { text = "Helo" },
        { calls = [{ tool = "ask", args = { question = "How is it spelled?" } }] },
        { text = "Hello" },
    ]
"""
SUBSCRIPTION = """
    subscription = { name = "deploys", event_types = ["deploy.*"] }
    actions = [{ notify = "ops", message = "{events}", accumulate = { count = 2 } }]
"""


def fill(project):
    """A run that waits in the middle of a conversation, a job, and a buffer that is half full."""
    project.workflow(WORKFLOW)
    project.workflow('[[tasks]]\nname = "only"\ncommand = "echo queued"', "job.toml")
    project.write("agents/greeter.toml", AGENT)
    project.write("replies.toml", REPLIES)
    project.write("deploys.toml", SUBSCRIPTION)
    project.cli("consumers", "add", "ops", "--scope", "runs:read")
    project.cli("sources", "add", "forge")
    project.cli("subscriptions", "add", "deploys.toml")
    project.cli("schedules", "add", "far-off", "job.toml", "--at", "2999-01-01T00:00:00Z")
    project.cli("emit", "deploy.first")
    project.cli("worker", "--drain")
    project.cli("jobs", "add", "job.toml")
    project.cli("run", "workflow.toml", expect=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        fill(Project(Path(folder)))
        state_file = Path(folder, ".orxtra/state.db")
        with closing(sqlite3.connect(state_file)) as db:
            db.executescript("UPDATE runs SET workspace = '/sample'; VACUUM")
        with (SAMPLES / f"{VERSION}.db.gz").open("xb") as sample:
            sample.write(gzip.compress(state_file.read_bytes(), mtime=0))
