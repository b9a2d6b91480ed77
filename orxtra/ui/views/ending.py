"""The end of a run's terminal view: what failed and why, what it waits for, and the commands to type next."""

import shlex
from collections.abc import Generator, Iterator

from orxtra.core.data import Json, as_text, count
from orxtra.core.inbox import APPROVE, REJECT, InboxItem, kind_of
from orxtra.core.states import Reason, RunState, State
from orxtra.core.summary import RunHeading, RunSummary, TaskSummary
from orxtra.service.operations.session import Session
from orxtra.ui.views.failures import Failure, by_cause
from orxtra.ui.views.states import awaited, item_counts, run_state, state_counts
from orxtra.ui.views.text import Line, argument, brief, ending_of, money, quoted, task_label

MOST_SHOWN = 5
OUTSIDE_WAITS = (Reason.EVENT, Reason.PROVIDER, Reason.LIMIT, Reason.PULL_REQUEST, Reason.FORGE)
CANCELLING = "It has been asked to cancel, and stops as soon as the process that has it responds."
SCRIPTED = "The agents' replies were scripted: no model was asked."


def ending(
    session: Session, run: RunSummary, failed: list[Failure], program: str, cluster: str | None = None
) -> Iterator[Line]:
    yield from _problems(run, failed)
    unseen = (yield from _questions(session, asked)) if (asked := questions(run)) else []
    yield from _evidence(run)
    yield []
    for task in [task for task in run.tasks if item_counts(task)][:MOST_SHOWN]:
        yield [(task.path, "bold"), f": {item_counts(task)}"]
    yield [(run.workflow, "bold"), " ", run_state(run.state), f": {tally(run)}", (f" (run {run.run_id})", "dim")]
    if run.cancelling:
        yield [(CANCELLING, "magenta")]
    if run.scripted:
        yield [(SCRIPTED, "yellow")]
    if run.health:
        yield [f"The Overseer says: {run.health.get('health')}. {brief(run.health.get('note'), 300)}"]
    commands = [f"inbox show {item_id}" for item_id in unseen[:1]] + next_commands(run, failed, cluster)
    yield from next_steps(commands, program)
    if branch := _only_branch(run):
        yield [(f"  git merge {argument(branch)}", "cyan")]


def next_steps(commands: list[str], program: str) -> list[Line]:
    steps: list[Line] = [[(f"  {program} {command}", "cyan")] for command in commands]
    return [[("Next:", "bold")], *steps] if steps else []


def tally(run: RunSummary) -> str:
    counts = state_counts(run)
    tasks = ", ".join(f"{number:,} {look.word}" for look, number in counts)
    if run.state == RunState.COMPLETED and all(look.word == "completed" for look, _ in counts):
        tasks = count(sum(number for _, number in counts), "task")
    if commits := sum(bool(task.commit) for task in run.tasks):
        tasks += f", {count(commits, 'commit')}"
    if branches := [*{task.branch for task in run.tasks if task.branch}]:
        tasks += f", {len(branches):,} branches" if branches[1:] else f", branch {branches[0]}"
    return f"{tasks}; {spending(run)}" if run.cost_usd != 0 or run.tokens.input else tasks


def spending(run: RunHeading) -> str:
    tokens = run.tokens.input + run.tokens.output
    return money(run.cost_usd, run.estimated) + (f" for {count(tokens, 'token')}" if tokens else "")


def next_commands(run: RunSummary, failed: list[Failure], cluster: str | None = None) -> list[str]:
    """Return the suggested commands, without `orxtra`. A run stores no `cluster`, so `resume` must name it."""
    asked = questions(run)
    resume = run.state == RunState.WAITING and cluster is None
    later_reviews = [item for item in asked if kind_of(item).layout(item) == "review"][1:]  # all take the same answers
    shown = [item for item in asked[:MOST_SHOWN] if item not in later_reviews]
    commands = [answer for item in shown for answer in answers(item, resume=resume)]
    commands += ["inbox review"] * (len(asked) > len(shown))
    events = [task.awaits for task in run.tasks if task.awaits]
    commands += dict.fromkeys(_emit(run, each["type"], each["match"]) for each in events[:MOST_SHOWN])
    commands += [f"logs {run.run_id} {argument(each.path) if each.path else ''}".rstrip() for each in failed[:1]]
    if branch := _only_branch(run):
        commands += [f"diff {run.run_id}", f"revise {argument(branch)} --note WHAT_TO_CHANGE"]
    if run.state == RunState.RUNNING:
        return [*commands, f"events {run.run_id} --follow"]
    stuck = resume and asked and not _outside_waits(run)
    commands += [] if run.state == RunState.COMPLETED or stuck else [resume_command(run.run_id, cluster)]
    return list(dict.fromkeys(commands))


def _only_branch(run: RunSummary) -> str | None:
    """If a completed run has left one for the user to merge."""
    branches = {task.branch for task in run.tasks if task.branch and not task.pull_request}
    return branches.pop() if len(branches) == 1 and run.state == RunState.COMPLETED else None


def answers(item: InboxItem, *, resume: bool = False) -> list[str]:
    """The arguments after `orxtra` for each answer that the item takes."""
    if item.overdue:
        return [f"resume {item.run_id}"]
    target = f"{item.id} --resume" if resume else str(item.id)
    if item.options == [APPROVE, REJECT]:
        revise = [f"inbox reject {target} --note WHAT_TO_REVISE"] if kind_of(item).layout(item) == "review" else []
        isolated = [f"inbox drop {target}", f"inbox try {item.id}"] if item.folder else []
        return [f"inbox approve {target}", *revise, f"inbox reject {target}", *isolated]
    texts = list(map(argument, item.options))
    skip = [f"inbox skip {target}"] if "assume" in item.details else []
    dismiss = [f"inbox dismiss {item.id}"] if kind_of(item).dismissible else []
    return [f"inbox answer {target} {text}" for text in texts or [kind_of(item).metavar]] + skip + dismiss


def resume_command(run_id: str, cluster: str | None) -> str:
    return shlex.join(["resume", run_id, *(["--cluster", cluster] if cluster else [])])


def _emit(run: RunSummary, event_type: str, match: Json) -> str:
    return shlex.join(["emit", event_type, *(["--data", as_text(match)] if match else []), "--run", run.run_id])


def questions(run: RunHeading) -> list[InboxItem]:
    """Return the open items, except those that only repeat a failure."""
    return [item for item in run.inbox if not kind_of(item).repeats_failure]


def _outside_waits(run: RunSummary) -> list[TaskSummary]:
    return [task for task in run.tasks if task.reason in OUTSIDE_WAITS]


def _problems(run: RunSummary, failed: list[Failure]) -> Iterator[Line]:
    groups = by_cause(failed) if len(failed) > MOST_SHOWN else [[failure] for failure in failed]
    for failure, *alike in groups[:MOST_SHOWN]:
        tries = f" after {failure.attempts} attempts" if failure.attempts > 1 else ""
        yield from [[], [(f"✗ {failure.label} failed{tries}", "bold red")]]
        for heading, text in failure.evidence:
            yield [("  · ", "dim"), heading]
            yield from quoted(text, "    ")
        if alike:
            labels = ", ".join(each.label for each in alike[:3]) + (", …" if alike[3:] else "")
            yield [f"  {len(alike):,} more failed alike: {labels}"]
    yield from _more(MOST_SHOWN + sum(map(len, groups[MOST_SHOWN:])), "failed")

    waiting = _outside_waits(run)
    for task in waiting[:MOST_SHOWN]:
        yield from [[], [(f"○ {task_label(task.path, task.item_label)} waits for {awaited(task)}", "bold yellow")]]
        yield from quoted(ending_of(task.error or task.pull_request, 5))
    yield from _more(len(waiting), "waiting")


def _evidence(run: RunSummary) -> Iterator[Line]:
    """Of many tasks, those whose change no test shows come first."""
    choosers = {task.path for task in run.tasks if task.kind == "best_of"}  # each has the evidence of its chosen try
    completed = (task for task in run.tasks if task.state is State.COMPLETED and task.parent not in choosers)
    judged = [(task, task.evidence) for task in completed if task.evidence]
    for task, evidence in sorted(judged, key=lambda each: bool(each[1].counts["now_passing"]))[:MOST_SHOWN]:
        yield from [[], [(f"✓ {task_label(task.path, task.item_label)}", "bold green")]]
        yield from quoted("\n".join(evidence.lines()))
    yield from _more(len(judged), "in `status`")


def _questions(session: Session, asked: list[InboxItem]) -> Generator[Line, None, list[int]]:
    """Returns the items whose change is too long to be shown."""
    from orxtra.service.operations.item_context import contexts_of  # most runs ask nothing
    from orxtra.ui.views import inbox

    contexts = contexts_of(session, asked[:MOST_SHOWN])
    for item in asked[:MOST_SHOWN]:
        yield from [[], *inbox.in_full(item, contexts[item.id], whole_patch=False)]
    yield from _more(len(asked), "in the inbox")
    return [item.id for item in asked[:MOST_SHOWN] if not inbox.is_shown_whole(item, contexts[item.id])]


def _more(total: int, what: str) -> Iterator[Line]:
    if total > MOST_SHOWN:
        yield from [[], [f"… and {total - MOST_SHOWN:,} more {what}"]]
