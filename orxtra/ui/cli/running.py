"""`run`, `resume`, `revise`, `cancel` and `prune`."""

from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from orxtra.core.data import count
from orxtra.core.errors import Refused
from orxtra.core.money import parse_amount
from orxtra.service.operations import execution, summaries
from orxtra.service.operations.options import Revision, RunOptions
from orxtra.service.operations.outputs import last_on_branch, outputs_of
from orxtra.spec.inputs import parse_input_flags, text_or_file
from orxtra.spec.values import parse_duration
from orxtra.ui.cli.common import Call, Commands, InputFlags, Reload, RunName, TaskPath, parsed
from orxtra.ui.cli.watching import WatchingCall
from orxtra.ui.views.states import run_state
from orxtra.ui.views.text import Line

Jobs = Annotated[int | None, typer.Option("--jobs", "-j", metavar="N", help="How many tasks may work at once.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Run tasks even if their sources have not changed.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster: tcp://HOST:PORT or local:N.")]
Budget = Annotated[str | None, typer.Option(metavar="USD", help="The most that the run may spend in all.")]
Rehearse = Annotated[Path | None, typer.Option(metavar="FILE", help="Give every agent these scripted replies.")]
Wait = Annotated[
    bool | None,
    typer.Option("--wait/--no-wait", help="Stay for answers and events, or for neither. By default, for events only."),
]


@dataclass(kw_only=True)
class RunCall(WatchingCall):
    jobs: Jobs = None
    budget: Budget = None
    limit: Annotated[int | None, typer.Option(metavar="N", help="Do only the first N items of each for_each.")] = None
    no_cache: NoCache = False
    rehearse: Rehearse = None
    wait: Wait = None
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a JUnit XML report.")] = None
    cluster: Cluster = None

    def options(self, **own: Any) -> RunOptions:
        shared = {name: getattr(self, name) for name in ("jobs", "limit", "no_cache", "rehearse", "wait", "cluster")}
        return RunOptions(budget=amount(self.budget), **shared, **own)


def amount(budget: str | None) -> Decimal | None:
    return None if budget is None else parsed("--budget", parse_amount, budget)


def run(
    call: RunCall,
    path: Annotated[Path | None, typer.Argument(metavar="FILE", help="A workflow.")] = None,
    goal: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Have a team plan and do this, with no FILE.")
    ] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="The team for --goal.")] = None,
    inputs: InputFlags = None,
) -> int:
    """Run a workflow, or pursue a goal. Results go to standard output, and progress to standard error."""
    options = call.options(inputs=parse_input_flags(inputs or ()))
    if path and goal is None and team is None:
        return call.watch(partial(execution.run, call.session, path), options, call.junit)
    if path or not (goal and team):
        raise Refused("give either a workflow FILE, or both --goal and --team")
    from orxtra.service.operations.adaptive import pursue

    return call.watch(partial(pursue, call.session, goal, team), options, call.junit)


def resume(
    call: RunCall,
    run: RunName,
    reload: Reload = False,
    from_paths: Annotated[
        list[str] | None, typer.Option("--from", metavar="PATH", help="Run this task again, with its dependents.")
    ] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Apply the run's stored edits to this checkout.")] = False,
    as_is: Annotated[bool, typer.Option("--as-is", help="Go on although the files here differ.")] = False,
) -> int:
    """Go on with a run. Completed tasks are kept, and failed ones get fresh retries."""
    options = call.options(reload=reload, from_paths=from_paths or (), restore=restore, as_is=as_is)
    return call.resume(run, options, call.junit)


def revise(
    call: WatchingCall,
    run: Annotated[
        str, typer.Argument(metavar="RUN|BRANCH", help="A run, with a TASK, or the branch that a task made.")
    ],
    note: Annotated[str, typer.Option(metavar="TEXT", help="What should change; @file reads a file.")],
    task: TaskPath = None,
    budget: Budget = None,
    rehearse: Rehearse = None,
    wait: Wait = None,
) -> int:
    """Open a completed task again: the same conversation, checks and budget, with your note on what to change."""
    if task is None:
        run, task = last_on_branch(call.session, run)
    work = partial(execution.revise, call.session, run, Revision(task, text_or_file("--note", note)))
    return call.watch(work, RunOptions(budget=amount(budget), rehearse=rehearse, wait=wait))


def cancel(call: Call, run: RunName) -> None:
    """Cancel a run, whichever process has it. `resume` can still take it up."""
    after = summaries.status(call.session, execution.cancel(call.session, run).run_id, brief=True)
    note = "" if after.state.ended else ", and its owner has been told to cancel it"
    lines: list[Line] = [[f"Run {after.run_id} is ", run_state(after.state), f"{note}."]]
    call.report(outputs_of(call.session, after.run_id).summary_json(after), lines)


def prune(
    call: Call,
    older_than: Annotated[
        str, typer.Option(metavar="DURATION", help="How long ago a run ended, such as 30d. A number alone is seconds.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Remove completed, failed and cancelled runs, with all that they stored."""
    from orxtra.service.operations import prune as pruning  # slow, and a run does not need it

    age = parsed("--older-than", parse_duration, older_than)
    copies, kept = pruning.prune_copies(call.session, dry_run=dry_run)
    removed = pruning.prune(call.session, age, dry_run=dry_run)
    lines: list[Line] = [[run_id] for run_id in removed]
    lines += ([f"{copy} stays: its workspace is gone, but it holds work that has not landed"] for copy in kept)
    orphans = f", and {count(len(copies), 'private folder')} of workspaces that are gone" if copies else ""
    lines.append([f"{'Would remove' if dry_run else 'Removed'} {count(len(removed), 'run')}{orphans}."])
    call.report({"removed": removed, "dry_run": dry_run}, lines)


COMMANDS: Commands = {"run": run, "resume": resume, "revise": revise, "cancel": cancel, "prune": prune}
