"""`[notify]`: tell a person when a run begins to wait for them, and when it ends."""

import asyncio
import os
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress

from orxtra.core.concurrency import run_shielded
from orxtra.core.errors import OrxtraError, TaskError
from orxtra.core.events import run_principal
from orxtra.core.inbox import APPROVE, InboxItem, ItemKind
from orxtra.core.money import dollars
from orxtra.core.states import Reason, RunState
from orxtra.core.summary import RunSummary, TaskSummary, without_tries
from orxtra.execution.capture import Transcript
from orxtra.execution.executor import Command, ExecEnvironment
from orxtra.execution.local import LocalExecutor
from orxtra.service.operations.session import Session
from orxtra.service.operations.summaries import summary_of
from orxtra.spec.config import Notify
from orxtra.store.runs import RunRow
from orxtra.store.store import Store

NOTIFIED = "run.notified"
TIMEOUT = 20.0
IDLE_POLL = 1.0
OPENED = "task.pull_request"
MOST_LINES, LONGEST_LINE = 5, 300

# Waits that a person must end, though there may be no inbox item for them.
WAITS = {Reason.BUDGET: "a higher budget", Reason.PROVIDER: "a provider", Reason.LIMIT: "a resume past its limit"}

# Apprise gets a process of its own, which can be ended whatever a service does. Its errors may quote a URL.
APPRISE = """
import apprise, logging, os, sys
logging.disable()
services = apprise.Apprise(asset=apprise.AppriseAsset(default_service_retry=2, default_service_wait=1))
all_read = services.add(os.environ[sys.argv[1]])
title, _, body = sys.stdin.buffer.read().decode().partition("\\n")
if services and not services.notify(body, title, body_format=apprise.NotifyFormat.TEXT):
    sys.exit("a service refused the message, or could not be reached")
if not all_read:
    sys.exit("Apprise cannot read one of its URLs")
"""


async def notify(session: Session, run_id: str, settings: Notify, *, idle: bool = False) -> None:
    """Send a message if the run has stopped, or is `idle`, for a reason that no message has given yet.

    The message is recorded before it is sent, so none is sent twice. What goes wrong is a warning of the run's.
    """
    store = session.store
    with suppress(OrxtraError):  # the state file is unavailable, which whoever has the run will report
        row = store.runs.find(run_id)
        if not (idle or row.state.ended or row.state is RunState.WAITING) or not _news(store, row):
            return
        with store.transaction():
            if not (news := _news(store, row := store.runs.find(run_id))):  # another process was quicker
                return
            _emit(store, row, NOTIFIED, about=news)
        message = session.secrets().mask("\n".join(_message(session, summary_of(store, row, brief=True))) + "\n")
        await run_shielded(_send(session, row, settings, message))


@asynccontextmanager
async def notifying(
    session: Session, run_id: str, settings: Notify, is_idle: Callable[[], bool]
) -> AsyncIterator[None]:
    """Notify from a process that stays with its run while every task waits."""

    async def watch() -> None:
        while True:
            await asyncio.sleep(IDLE_POLL)
            if is_idle():
                await notify(session, run_id, settings, idle=True)

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()
        await run_shielded(asyncio.wait([watcher]))


def _news(store: Store, row: RunRow) -> list[str]:
    """Name what there is to tell, less what has been told."""
    if row.state.ended:
        ending = store.events.last(row.id, f"run.{row.state}")
        subjects = [f"event {ending.id}"] if ending else []
    elif items := _asked(store.inbox.open_items(run_id=row.id)):
        subjects = [f"inbox item {item.id}" for item in items]
    else:
        waiting = store.tasks.current(row.id) if row.state is RunState.WAITING else ()
        subjects = sorted({task.reason.value for task in waiting if task.reason and task.reason in WAITS})
        subjects += [each.data["url"] for each in store.events.reaching(row.id, [OPENED], after=row.first_event)]
    earlier = store.events.reaching(row.id, [NOTIFIED], after=row.first_event) if subjects else []
    told = {subject for event in earlier for subject in event.data["about"]}
    return [subject for subject in subjects if subject not in told]


def _asked(items: list[InboxItem]) -> list[InboxItem]:
    """Return the items that something waits for."""
    return [item for item in items if item.kind not in (ItemKind.ASSUMPTION, ItemKind.ESCALATION)]


def _emit(store: Store, row: RunRow, type: str, **data: object) -> None:
    store.events.emit(type, data, principal=run_principal(row.id), run_id=row.id, depth=row.depth)


def _message(session: Session, run: RunSummary) -> Iterator[str]:
    """Yield a title, what happened, and the commands to type, which work from any folder."""
    items = _asked(run.inbox)
    awaited = "you" if items else next((WAITS[task.reason] for task in run.tasks if task.reason in WAITS), "you")
    yield _one_line(f"{run.workflow} {run.state if run.state.ended else f'waits for {awaited}'}")

    leaves, counted = _leaves(run.tasks), _leaves(without_tries(run.tasks))
    counts = Counter("failed" if task.state.failed else task.state if task.state.ended else "to do" for task in counted)
    cost = "Its cost is unknown." if run.cost_usd is None else f"It has cost {dollars(run.cost_usd)}."
    yield f"Tasks: {', '.join(f'{number:,} {word}' for word, number in counts.items())}. {cost}"

    failed = [] if run.job_error else [task for task in leaves if task.state.failed and not task.allowed_failure]
    facts = [f"{item.task or 'The run'} asks (item {item.id}): {item.question}" for item in items]
    facts += [f"{task.path} failed: {task.error}" for task in failed] or ([run.error] if run.error else [])
    facts += [f"{task.path}: {task.error}" for task in leaves if task.reason in WAITS and task.error and not items]
    facts += [f"{task.path} has the pull request {task.pull_request}" for task in run.tasks if task.pull_request]
    facts += [
        f"{task.path} is on the branch {task.branch}" for task in run.tasks if task.branch and not task.pull_request
    ]
    yield from map(_one_line, facts[:MOST_LINES])
    if facts[MOST_LINES:]:
        yield f"… and {len(facts) - MOST_LINES:,} more"

    commands = [f"status {run.run_id}"]
    if len(items) == 1:
        answer = "approve {} --resume" if APPROVE in items[0].options else "answer {} --resume ANSWER"
        commands = [f"inbox show {items[0].id}", f"inbox {answer.format(items[0].id)}"]
    elif run.state is not RunState.COMPLETED:
        commands += ["inbox review"] * bool(items) + [f"resume {run.run_id}"]
    program = session.command(session.workspace)
    yield from ["", *(f"{program} {command}" for command in commands)]


def _one_line(text: str) -> str:
    """Keep a task's or a model's text from passing for a line of orxtra's, or for terminal control."""
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: 2 * LONGEST_LINE]).split())
    return line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…"


async def _send(session: Session, row: RunRow, settings: Notify, message: str) -> None:
    """Send by both ways at once."""
    executor, environment = LocalExecutor(session.workspace), ExecEnvironment(folder=session.workspace)

    async def run(key: str, argv: list[str], text: str) -> None:
        transcript = Transcript(merged=True)
        try:
            async with asyncio.timeout(TIMEOUT):
                code = await executor.run(environment, Command(argv=argv, stdin=text), transcript)
            said = session.secrets().mask(transcript.stdout.text()).strip().rpartition("\n")[2]
            problem = (_one_line(said) or f"it exited with code {code}") if code else None
        except (TimeoutError, TaskError) as error:
            problem = str(error) or f"it was stopped after {TIMEOUT:g}s"
        if problem:
            _emit(session.store, row, "run.warning", message=f"[notify] {key}: {problem}")

    sending = []
    if command := settings.command:
        sending.append(run("command", ["bash", "-c", command] if isinstance(command, str) else command, message))
    if settings.urls_env and os.environ.get(settings.urls_env):
        # A space of no width keeps `@everyone` and `<!channel>` in a model's text from calling a whole chat.
        head, gap, commands = message.partition("\n\n")
        text = head.replace("@", "@\u200b").replace("<", "<\u200b") + gap + commands
        sending.append(run("urls_env", [sys.executable, "-P", "-c", APPRISE, settings.urls_env], text))
    async with aclosing(executor):
        await asyncio.gather(*sending)


def _leaves(tasks: list[TaskSummary]) -> list[TaskSummary]:
    parents = {task.parent for task in tasks}
    return [task for task in tasks if task.path not in parents]
