"""`init`, `validate`, `graph` and `schema`: the commands that work on files, and not on runs."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from orxtra.core.data import count
from orxtra.loading.validation import KINDS, json_schema
from orxtra.service.operations import files, starter
from orxtra.ui.cli.common import Call, Commands, PlainCall, out, print_json, show_problems
from orxtra.ui.cli.watching import until_signal
from orxtra.ui.views import graph as drawing
from orxtra.ui.views.ending import next_steps
from orxtra.ui.views.text import Line

READY_MADE_HELP = "Also write a ready-made workflow, with its agents and team. May be repeated. One of"
ReadyMade = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="NAME", help=f"{READY_MADE_HELP} {', '.join(starter.ready_made_names())}."),
]


def init(call: Call, workflows: ReadyMade = None) -> None:
    """Write a starter workspace in the current folder. It runs with no key, and nothing is overwritten."""
    done = starter.init(call.session, Path.cwd(), workflows or ())
    lines: list[Line] = [[f"wrote {name}"] for name in done.written]
    lines += [[f"kept {name}, which was there already"] for name in done.kept]
    if workflows and "categories.toml" in done.written:
        lines.append(["For real work, name a model in categories.toml."])
    commands = [starter.example_command(name) for name in workflows or ()]
    call.report(done, lines + next_steps(commands or ["run workflows/hello.toml"], call.program))


def validate(
    call: Call,
    paths: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Workflows, or any other orxtra file.")],
) -> int:
    """Load files, resolve their `module:function` names, and warn of likely mistakes. Nothing runs or is stored."""
    found = until_signal(files.validate(call.session, paths))
    show_problems(found.warnings, "warning", "yellow")
    show_problems(found.errors)
    verdict = f"{count(len(paths), 'file')} checked: {count(len(found.errors), 'error')}"
    call.report(found, f"{verdict}, {count(len(found.warnings), 'warning')}.")
    return 2 if found.errors else 0


def graph(
    call: Call,
    path: Annotated[Path, typer.Argument(metavar="FILE", help="A workflow.")],
    form: Annotated[Literal["tree", "mermaid", "dot"], typer.Option("--format", help="How to draw it.")] = "tree",
) -> None:
    """Draw a workflow's plan: its tasks, their order, and what can run in parallel."""
    plan = files.plan(call.session, path)
    if call.as_json:
        print_json({"workflow": plan.name, "tasks": list(drawing.outline(plan.root))})
    elif form == "tree":
        out.show(drawing.tree(plan))
    else:
        out.print("\n".join(drawing.mermaid(plan) if form == "mermaid" else drawing.dot(plan)))


def schema(
    _: PlainCall,
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"One of {', '.join(KINDS)}.")],
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,  # it is JSON anyway, and so are its errors
) -> None:
    """Print the JSON Schema of a kind of file, for an editor to complete and check it by."""
    out.print(json.dumps(json_schema(kind), indent=2))


COMMANDS: Commands = {"init": init, "validate": validate, "graph": graph, "schema": schema}
