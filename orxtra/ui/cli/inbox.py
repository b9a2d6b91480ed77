"""`orxtra inbox`: list, show, answer and dismiss items."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from orxtra.core.data import count
from orxtra.core.errors import Conflict, Refused
from orxtra.core.inbox import APPROVE, DROP, REJECT, InboxItem, kind_of
from orxtra.core.states import RunState
from orxtra.service.operations import inbox, summaries
from orxtra.service.operations.item_context import contexts_of
from orxtra.service.operations.options import Retry, RunOptions
from orxtra.service.operations.session import Session
from orxtra.ui.cli.common import Call, Commands, Group, PlainCall, err, out, show_problems
from orxtra.ui.views import ending
from orxtra.ui.views import inbox as view
from orxtra.ui.views.ending import next_steps
from orxtra.ui.views.text import Line, printable

SIGNALLED = 128  # an exit code above this says that the person has interrupted us

ItemId = Annotated[int, typer.Argument(metavar="ID", help="The item's number.")]
ItemIds = Annotated[list[int], typer.Argument(metavar="ID...", help="The items' numbers.")]


@dataclass(kw_only=True)
class AnswerCall(Call):
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Stored with the answer, and passed on to the task.")
    ] = None
    resume: Annotated[bool, typer.Option("--resume", help="Then go on with the run, and exit as `resume` does.")] = (
        False
    )

    def answer(self, item_ids: list[int], text: str | None) -> int:
        items = inbox.answer(self.session, item_ids, text, note=self.note)
        confirmations = list(map(_confirmation, items))
        if not self.resume:
            self.report(items if len(item_ids) > 1 else items[0], [*confirmations, *_resume_advice(self, items)])
            return 0
        from orxtra.ui.cli.watching import WatchingCall  # slow, and only a resume needs the engine

        err.show(confirmations)
        worst, watching = 0, WatchingCall(ctx=self.ctx, as_json=self.as_json)
        for run_id in dict.fromkeys(item.run_id for item in items):
            worst = max(worst, watching.resume(run_id, RunOptions(retry=Retry.ANSWERED)))
            if worst > SIGNALLED:
                break
        return worst


def listing(call: Call) -> None:
    items = inbox.open_items(call.session)
    call.report(items, view.listing(items) if items else "The inbox is empty.")
    if items and not call.as_json:
        dismissal = ["inbox dismiss --all"] if sum(kind_of(item).dismissible for item in items) > 1 else []
        err.show(next_steps([f"inbox show {items[0].id}", "inbox review", *dismissal], call.program))


def show(call: Call, item_id: ItemId) -> None:
    """Show an item in full."""
    item = inbox.item(call.session, item_id)
    answers = [] if item.resolved else ending.answers(item)
    call.report(item, chain(_in_full(call.session, item), next_steps(answers, call.program)))


def answer(
    call: AnswerCall,
    item_id: ItemId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="One of its options, if it has any.")],
) -> int:
    """Answer an item."""
    return call.answer([item_id], text)


def approve(call: AnswerCall, item_ids: ItemIds) -> int:
    """Say yes to one approval or several."""
    return call.answer(item_ids, APPROVE)


def reject(call: AnswerCall, item_ids: ItemIds) -> int:
    """Say no to one approval or several."""
    return call.answer(item_ids, REJECT)


def drop(call: AnswerCall, item_ids: ItemIds) -> int:
    """Discard isolated work that is under review. Its task is skipped, and does not fail."""
    for item_id in item_ids:  # or a question would take the word for its answer
        inbox.under_review(call.session, item_id)
    return call.answer(item_ids, DROP)


def skip(call: AnswerCall, item_id: ItemId) -> int:
    """Let an assumption stand."""
    return call.answer([item_id], None)


def try_out(
    call: PlainCall,
    item_id: ItemId,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this, and no shell.")
    ] = None,
) -> NoReturn:
    """Open a shell in the copy that holds the work under review. What you edit there lands with your approval."""
    from orxtra.execution.processes.environment import inherited, variables_in_copy

    item = inbox.under_review(call.session, item_id)
    folder, argv = Path(item.folder or ""), command or [os.environ.get("SHELL") or "sh"]
    if not folder.is_dir():
        raise Refused(f"the copy {folder} is gone; `{call.program} resume {item.run_id}` makes it again")
    if not command:
        err.show([[f"This shell is in the copy of {item.task or 'the run'}. Your edits land with your approval."]])
    call.ctx.close()  # and with it the session, since this process ends here
    os.chdir(folder)
    try:
        os.execvpe(argv[0], argv, variables_in_copy(inherited(), folder) | {"PWD": str(folder)})
    except OSError as error:
        raise Refused(f"cannot start {argv[0]}: {error.strerror}") from None


def dismiss(
    call: Call,
    item_id: Annotated[int | None, typer.Argument(metavar="[ID]", help="The escalation's number.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Dismiss every open escalation.")] = False,
) -> None:
    """Close an escalation without an answer. Its run stays failed, and can still be resumed."""
    if everything == (item_id is not None):
        raise Refused("give either an escalation's ID or --all")
    if item_id is None:
        items = inbox.dismiss_all(call.session)
        call.report(items, f"Dismissed {count(len(items), 'escalation')}.")
    else:
        call.report(inbox.dismiss(call.session, item_id), f"Dismissed inbox item {item_id}.")


def review(call: PlainCall) -> None:
    """Walk through the open items, on a terminal."""
    if not (sys.stdin.isatty() and out.is_terminal):
        raise Refused("`inbox review` needs a terminal; elsewhere use `inbox answer`, `approve`, `reject` or `skip`")
    items = inbox.open_items(call.session)
    out.show([["An empty answer leaves an item open, and Ctrl-C stops." if items else "The inbox is empty."]])
    answered = [item for item in items if _ask(call.session, item)]
    out.show(_resume_advice(call, answered))


def _in_full(session: Session, item: InboxItem) -> Iterator[Line]:
    yield from view.in_full(item, contexts_of(session, [item])[item.id])


def _ask(session: Session, item: InboxItem) -> bool:
    out.show([[], *_in_full(session, item)])
    choices = printable(f" ({', '.join(item.options)})") if item.options else ""
    while text := typer.prompt(f"Answer{choices}", default="", show_default=False).strip():
        fitting = [option for option in item.options if option.startswith(text)]
        text = fitting[0] if len(fitting) == 1 else text
        why = "What should be revised? (with no note, the task fails)" if view.is_review(item) else "Why? (optional)"
        note = typer.prompt(why, default="", show_default=False) if text == REJECT else None
        try:
            out.show([_confirmation(inbox.answer(session, [item.id], text, note=note or None)[0])])
            return True
        except Refused as refusal:
            show_problems(refusal.problems)
            if isinstance(refusal, Conflict):  # someone else was quicker
                break
    return False


def _confirmation(item: InboxItem) -> Line:
    return [f"Answered inbox item {item.id}: ", (item.answer or "", "bold")]


def _resume_advice(call: PlainCall, answered: list[InboxItem]) -> list[Line]:
    """Suggest a resume for each run that has no owner and is not queued."""
    runs = (summaries.heading(call.session, run_id) for run_id in dict.fromkeys(item.run_id for item in answered))
    idle = (RunState.WAITING, RunState.INTERRUPTED, RunState.FAILED)
    return next_steps([f"resume {run.run_id}" for run in runs if run.state in idle], call.program)


COMMANDS: Commands = {
    "inbox": Group(
        "List the open items of all runs, or answer them.",
        [show, answer, approve, reject, drop, try_out, skip, dismiss, review],
        default=listing,
    )
}
