"""The commands that show runs: `status`, `logs`, `diff` and the like. All of them work while a run is going."""

import json
import os
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from orxtra.core.data import plain
from orxtra.core.errors import Refused
from orxtra.core.events import Event
from orxtra.core.limits import MAX_STORED_EDITS_BYTES, MIB
from orxtra.core.states import RunState
from orxtra.core.summary import RunHeading, Usage
from orxtra.files.file_status import listed
from orxtra.service.operations import summaries
from orxtra.service.operations.changes import Changes, changes_of
from orxtra.service.operations.events import list_events
from orxtra.service.operations.logs import Follower, follow_logs, task_logs
from orxtra.service.operations.outputs import outputs_of
from orxtra.service.operations.session import Session
from orxtra.ui.cli.common import (
    Call,
    Commands,
    RunName,
    TaskPath,
    err,
    out,
    print_json,
    print_outputs,
    warn,
    write_file,
)
from orxtra.ui.views import ending, progress, tree
from orxtra.ui.views.changes import change_table
from orxtra.ui.views.diffs import file_list, patch_lines
from orxtra.ui.views.failures import failures
from orxtra.ui.views.formats import csv_lines
from orxtra.ui.views.logs import FollowedLines
from orxtra.ui.views.logs import logs as log_lines
from orxtra.ui.views.states import run_state, why_failed
from orxtra.ui.views.text import Line, Span, brief, duration, local_time, money, table

POLL = 0.2
ITEMS_SHOWN, CHANGES_SHOWN = 20, 50
PIECES_PER_WRITE = 1000
NUMBERS = ("input", "cached", "output", "cost")


def runs(
    call: Call,
    limit: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the newest N.")] = None,
    workflow: Annotated[str | None, typer.Option(metavar="NAME", help="Only the runs of this workflow.")] = None,
    state: Annotated[RunState | None, typer.Option(help="Only the runs in this state.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only those started since this date or time, or as in 12h.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Only those started before then.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only those with this in an id, name, input, item or error.")
    ] = None,
) -> None:
    """List runs, newest first."""
    only = summaries.parse_filter(workflow, state, since, until, search)
    none = "No run fits." if any((workflow, state, since, until, search)) else "There are no runs yet."
    found = summaries.each_run(call.session, limit=limit, only=only)
    heading = ["run", "workflow", "state", "started", "took", "cost", "inbox", "error"]
    call.report(found, table(heading, map(_run_row, found), right=("took", "cost", "inbox")) if found else none)


def _run_row(run: RunHeading) -> list[Span]:
    times = local_time(run.created), duration(run.worked_ms / 1000)
    spent, asked = money(run.cost_usd, run.estimated), str(len(run.inbox) or "")
    return [run.run_id, run.workflow, run_state(run.state), *times, spent, asked, brief(why_failed(run), 80)]


def status(
    call: Call,
    run: RunName,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every item of a long for_each, and cut no line.")
    ] = False,
) -> None:
    """Show a run: its changes, its tasks, what failed, what it waits for, and what to type next."""
    summary = summaries.status(call.session, run, brief=True)
    outputs = outputs_of(call.session, summary.run_id)
    if call.as_json:
        print_json(outputs.summary_json(summary))
        return
    failed = failures(summary, outputs.tails)
    detail = tree.Detail() if everything else tree.Detail(items=ITEMS_SHOWN, width=out.width)
    tasks = tree.Tree(summary)
    out.show(change_table(summary, tasks, None if everything else CHANGES_SHOWN), cropped=not everything)
    out.show(tree.draw(tasks, detail), cropped=not everything)
    out.show(ending.ending(call.session, summary, failed, call.program))


def logs(
    call: Call,
    run: RunName,
    task: TaskPath = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Print output and agents' turns as they come, until it stops.")
    ] = False,
) -> None:
    """Show each attempt's output, checks, conversation and diff: of one task and those inside it, or of all."""
    if follow:
        _print_followed(follow_logs(call.session, run, task), call.as_json)
    else:
        found = task_logs(call.session, run, task)
        call.report(found, log_lines(found))


def _print_followed(follower: Follower, as_json: bool) -> None:
    lines = FollowedLines()
    while follower.going and not out.gone:
        for news in follower.poll():
            if as_json:
                out.print(json.dumps(news, default=plain))
            else:
                out.show(lines.add(news))
        time.sleep(POLL if follower.going else 0)
    out.show(lines.finish())


def events(
    call: Call,
    run: RunName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing until the run stops.")] = False,
) -> None:
    """Print a run's events, oldest first. As JSON, each is one line."""
    for page in _pages(call.session, run, follow):
        if call.as_json:
            out.print("\n".join(json.dumps(event, default=plain) for event in page))
        else:
            out.show(map(progress.line, page))


def _pages(session: Session, run: str, follow: bool) -> Iterator[list[Event]]:
    run_id, after = summaries.heading(session, run).run_id, 0  # `latest` must not move on to a newer run
    while not out.gone:
        # Asked before reading, so that a run's last events are not missed.
        going = follow and summaries.heading(session, run_id).state in (RunState.QUEUED, RunState.RUNNING)
        while not out.gone and (page := list_events(session, run_id, after=after)):
            after = page[-1].id
            yield page
        if not going:
            return
        time.sleep(POLL)


def output(
    call: Call,
    run: RunName,
    task: TaskPath = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="A for_each as a table: items, results and errors.")] = False,
) -> None:
    """Print a task's output, or the run's."""
    if as_csv and call.as_json:
        raise Refused("give --csv or --json, not both")
    outputs, path = outputs_of(call.session, run), task or ""
    if as_csv:
        for line in csv_lines(outputs.items(summaries.status(call.session, run, brief=True), path), outputs.stored):
            out.print(line)
    elif not call.as_json and outputs.stored(path) is None:
        err.show([[f"{task or 'The run'} has no output."]])
    elif not print_outputs(outputs, [path], as_json=call.as_json, empty=True):
        raise typer.Exit(1)


def cost(
    call: Call, run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="One run, instead of all.")] = None
) -> None:
    """Show tokens and dollars: by task, agent and model for one run, or by run, agent and model for all."""
    found = summaries.cost(call.session, run)
    call.report(found, _cost_lines(found))


def _cost_lines(found: summaries.Costs) -> Iterator[Line]:
    parts = {"task": found.tasks} if found.run_id else {"run": found.runs}
    for name, usages in {**parts, "agent": found.agents, "model": found.models}.items():
        if usages:
            rows = ([key, *_numbers(usage)] for key, usage in usages.items())
            yield from table([name, *NUMBERS], rows, right=NUMBERS)
            yield []
    total = found.total
    tokens = f" for {total.input:,} input and {total.output:,} output tokens"
    yield [(f"Total: {money(total.cost_usd, total.estimated)}", "bold"), tokens]
    if total.estimated:
        yield [("~ includes requests whose usage was not reported, counted at their worst case.", "dim")]
    if total.cost_usd is None:
        yield [("A model has no price: give it input_price and output_price in categories.toml.", "dim")]
    if not found.run_id:
        yield [f"Today: {money(found.today_usd)}. This month: {money(found.month_usd)}. (UTC, pruned runs included)"]


def _numbers(usage: Usage) -> list[str]:
    return [f"{usage.input:,}", f"{usage.cache_read:,}", f"{usage.output:,}", money(usage.cost_usd, usage.estimated)]


def diff(
    call: Call,
    run: RunName,
    task: TaskPath = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files, with their counts of lines.")] = False,
) -> None:
    """Print the net change of a run, or of one task and those inside it, as a patch that `git apply` takes."""
    run_changes = changes_of(call.session, run)
    parts = run_changes.by_place(task or "")
    if call.as_json:
        own, *others = [{"branch": branch, **_as_json(changes, stat=stat)} for branch, changes in parts]
        del own["branch"]
        print_json({"run_id": parts[0][1].run_id, **own, "task": task, **({"branches": others} if others else {})})
    elif not any(changes.files for _, changes in parts):
        err.show([["No change is recorded."]])
    for branch, changes in () if call.as_json else parts:
        if branch:  # `git apply` passes over this line
            out.show([[(f"{changes.task}, on the branch {branch}", "bold")]])
        if changes.files:
            _show_changes(changes, stat=stat)
    if unrecorded := run_changes.unrecorded(task or ""):
        warn(f"what {listed(unrecorded, 5)} changed is not recorded; `isolate` or `write_paths` would record it")
    for _, changes in () if stat else parts:
        _require_whole(changes)


def _as_json(changes: Changes, *, stat: bool) -> dict[str, object]:
    patch = None if stat else changes.patch().decode(errors="surrogateescape")
    return {"task": changes.task, "files": changes.stats, "patch": patch}


def _show_changes(changes: Changes, *, stat: bool) -> None:
    if stat:
        out.show(file_list(changes.stats))
    elif out.is_terminal:
        out.show(patch_lines(changes.patch(binary=False).decode(errors="replace")))
    else:
        out.write_bytes(changes.patch())


def _require_whole(changes: Changes) -> None:
    masked, too_large = changes.inexact()
    if masked:
        warn(f"a secret is masked in {listed(masked)}, so the patch may not apply there")
    if too_large:
        limit = f"one task's changes are stored up to {MAX_STORED_EDITS_BYTES // MIB} MiB"
        err.show([[("error: ", "bold red"), f"the patch leaves out {listed(too_large)}: {limit}"]])
        raise typer.Exit(1)


def write_report(
    call: Call,
    run: RunName,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write it, instead of RUN.html; - prints it."),
    ] = None,
) -> None:
    """Write one HTML page that needs nothing else: graph, timeline, checks, conversations, diffs and cost."""
    from orxtra.service.operations.overview import overview
    from orxtra.ui.views.html.pages import report_page  # slow to import, and the other commands here do not need it

    if output == "-" and call.as_json:
        raise Refused("give `--output -` or --json, not both")
    seen = overview(call.session, run)
    run_id = seen.run.run_id
    page, file = report_page(seen, task_logs(call.session, run_id)), Path(output or f"{run_id}.html")
    if output == "-":  # the page has its control characters spelt out, so it is safe for a terminal too
        while not out.gone and (batch := list(islice(page, PIECES_PER_WRITE))):
            out.write_bytes("".join(batch).encode())
    elif os.path.exists(file) and file.samefile(call.session.state_file):
        raise Refused(f"{file} is the state file; name another for the report")
    else:
        write_file(file, page)
        call.report({"run_id": run_id, "file": str(file)}, f"Wrote the report of run {run_id} to {file}.")


COMMANDS: Commands = {
    "runs": runs,
    "status": status,
    "logs": logs,
    "diff": diff,
    "events": events,
    "output": output,
    "cost": cost,
    "report": write_report,
}
