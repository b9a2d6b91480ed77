"""Pieces of workflows, and following the advice that a command prints."""

import shlex

import tomli_w

# Markup, terminal control, a change of direction, and what GitHub Actions reads as a command.
AWKWARD = "[bold]x[/bold] [/nope] :smile: \x1b]0;title\x07 \x1b[2J \x9b \u202e <b>&`|\n::error::no"


def write(project, *tasks, inputs=None, **workflow):
    document = {"workflow": {"name": "example", **workflow}, "inputs": inputs or {}, "tasks": tasks}
    return project.write("workflow.toml", tomli_w.dumps(document))


def command(name, line="true", **keys):
    return {"name": name, "command": line, **keys}


def ask(name, question="Go on?", **keys):
    return {"name": name, "ask": question, **keys}


def next_commands(printed):
    """The arguments of each command under `Next:`."""
    return [shlex.split(line)[1:] for line in printed.partition("Next:\n")[2].splitlines()]
