"""`export`, `decisions`, `agents` and `lessons`."""

from pathlib import Path
from typing import Annotated

import typer

from orxtra.service.operations import adaptive
from orxtra.ui.cli.common import Call, Commands, Group, PlainCall, RunName, out, write_file
from orxtra.ui.views.text import Line, local_time, quoted, table

FRACTIONS = ("score", "success", "speed", "cost", "quality", "confidence")

Search = Annotated[str | None, typer.Option(metavar="WORDS", help="Only those with one of these words, best first.")]
Tag = Annotated[str | None, typer.Option("--tag", metavar="TAG", help="Only those with this tag.")]


def export(
    call: PlainCall,
    run: RunName,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="One objective, to export by itself.")] = None,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it here, and not to standard output.")
    ] = None,
) -> None:
    """Write what the Overseer planned as a workflow file that runs with no planner."""
    text = adaptive.export(call.session, run, task)
    if file is None or str(file) == "-":
        out.print(text.removesuffix("\n"))
    else:
        write_file(file, [text])


def decisions(call: Call, run: RunName) -> None:
    """Show what a run's Overseer decided, assumed and constrained, oldest first."""
    found = adaptive.decisions(call.session, run)
    lines: list[Line] = []
    for each in found:
        lines.append([(each.type, "bold"), (f"  {each.task or 'the run'}, {local_time(each.time)}", "dim")])
        lines += [*quoted(each.choice), *quoted(each.rationale and f"Why: {each.rationale}")]
    call.report(found, lines or "No decision has been recorded in this run.")


def agents(call: Call) -> None:
    """Show each agent's score, among those that share a domain with it."""
    found = adaptive.agent_scores(call.session)
    rows = ([each.agent, ", ".join(each.domains) or "-", f"{each.tasks:,}", *_fractions(each)] for each in found)
    lines = table(["agent", "domains", "tasks", *FRACTIONS], rows, right=("tasks", *FRACTIONS))
    call.report(found, lines if found else "No agent has done a task yet.")


def _fractions(each: adaptive.AgentScore) -> list[str]:
    values = (each.score, each.success_rate, each.speed, each.cost, each.quality, each.confidence)
    return [f"{value:.2f}" for value in values]


def list_lessons(call: Call, search: Search = None, tag: Tag = None) -> None:
    """List lessons, oldest first."""
    found = adaptive.lessons(call.session, search=search, tag=tag)
    lines: list[Line] = []
    for each in found:
        origin = f"  for {'every workflow' if each.permanent else each.workflow}, from run {each.run_id}"
        lines += [[(f"{each.id}  {', '.join(each.tags)}".rstrip(), "bold"), (origin, "dim")], *quoted(each.text)]
    call.report(found, lines or "There are no lessons.")


def remove(call: Call, lesson: Annotated[int, typer.Argument(metavar="ID", help="The lesson's id.")]) -> None:
    """Remove a lesson."""
    adaptive.remove_lesson(call.session, lesson)
    call.report({"id": lesson}, f"Removed lesson {lesson}.")


LESSONS = Group("List and remove what Overseers have learned.", [list_lessons, remove], default=list_lessons)
COMMANDS: Commands = {"decisions": decisions, "export": export, "agents": agents, "lessons": LESSONS}
