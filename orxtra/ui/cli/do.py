"""`do` and `check`: have an agent make a change that the project's tests prove, or judge a change that anyone made."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from orxtra.service.operations import check as checking
from orxtra.service.operations import do as drafting
from orxtra.service.operations import execution
from orxtra.service.operations.options import RunOptions
from orxtra.spec.files import read_text
from orxtra.spec.inputs import text_or_file
from orxtra.spec.values import parse_duration
from orxtra.ui.cli.common import Call, Commands, err
from orxtra.ui.cli.running import amount
from orxtra.ui.cli.watching import WatchingCall, until_signal
from orxtra.ui.views.ending import next_steps
from orxtra.ui.views.text import Line, quoted

Tests = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Runs the tests. By default the project's files say how.")
]


def do(
    call: WatchingCall,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="What to do. @file reads a file, and - standard input.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Your own agent, in agents/NAME.toml.")] = None,
    harness: Annotated[
        str | None, typer.Option(metavar="NAME", help="The coding agent, such as claude or codex; none is orxtra's.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER/MODEL", help="By default, one that has a key.")] = None,
    tests: Tests = None,
    no_prove: Annotated[bool, typer.Option("--no-prove", help="No test need fail without the change.")] = False,
    budget: Annotated[str | None, typer.Option(metavar="USD", help="The most that it may spend: 5 by default.")] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Where the commit goes.")] = None,
    pr: Annotated[bool, typer.Option("--pr", help="Push the branch, and open a pull request.")] = False,
    best_of: Annotated[int | None, typer.Option(metavar="N", help="Make N tries, and keep the best.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the workflow and its agent, and run nothing.")
    ] = None,
) -> int:
    """Have a coding agent do this in a copy, held to the project's tests. It ends as a commit on a new branch."""
    request = drafting.Request(
        text=_text(text),
        agent=agent,
        harness=harness,
        model=model,
        tests=tests,
        prove=not no_prove,
        budget=amount(budget),
        branch=branch,
        pull_request=pr,
        best_of=best_of,
    )
    save = save and save.absolute()
    if (folder := drafting.project_folder(Path.cwd())) != Path.cwd().resolve():
        # Go on as if `-C` had named it, so that the commands that are suggested find the run.
        db = call.ctx.obj["--db"]
        call.ctx.obj = {"-C": folder, "--db": db and db.absolute()}
        os.chdir(folder)
    drafted = drafting.draft(call.session, request, save.name) if save else drafting.draft(call.session, request)
    err.show([(f"{what:8}", "dim"), choice] for what, choice in drafted.choices)
    if not save:
        return call.watch(partial(execution.run_plan, call.session, drafted.plan), RunOptions())
    written = [os.path.relpath(path) for path in drafting.save(call.session, drafted, save.parent)]
    steps = next_steps([shlex.join(["run", written[0]])], call.program)
    call.report({"written": written}, [*([f"wrote {path}"] for path in written), *steps])
    return 0


def _text(given: str | None) -> str:
    if given == "-" or (given is None and sys.stdin and not sys.stdin.isatty()):
        return read_text(os.dup(0), "standard input").rstrip("\n")
    return text_or_file("TEXT", given or "")


def check(
    call: Call,
    base: Annotated[str, typer.Option(metavar="REV", help="The commit or branch that the change began from.")] = "HEAD",
    tests: Tests = None,
    prove: Annotated[bool, typer.Option("--prove", help="A test must fail without the change.")] = False,
    known_failures: Annotated[
        bool, typer.Option("--known-failures", help="Tests that failed before the change may go on failing.")
    ] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="TIME", parser=parse_duration, help="The limit on each run of the tests.")
    ] = None,
) -> int:
    """Judge what has changed in the checkout, as a task's tests check would. The tests run in a copy."""

    def announce(command: str, commit: str) -> None:
        err.show([[(f"Testing the change since {commit[:10]} with: ", "dim"), command]])

    checked = until_signal(
        checking.check(
            call.session,
            base=base,
            tests=tests,
            prove=prove,
            known_failures=known_failures,
            timeout=timeout,
            on_start=announce,
        )
    )
    lines: list[Line] = (
        [[("✓ passed", "bold green")]] if checked.passed else [[("✗ failed", "bold red")], *quoted(checked.message)]
    )
    lines += ([line] for line in (checked.evidence.lines() if checked.evidence else ()))
    call.report(checked, lines)
    return 0 if checked.passed else 1


COMMANDS: Commands = {"do": do, "check": check}
