"""What a run shows while it is going: a live tree on a terminal, and elsewhere a line for each event."""

import asyncio
import time
from collections.abc import Callable
from functools import lru_cache

from orxtra.core.data import Json
from orxtra.core.events import Event
from orxtra.core.inbox import ItemKind
from orxtra.core.states import Reason, State
from orxtra.core.summary import RunSummary
from orxtra.ui.views.screen import Screen, as_rich
from orxtra.ui.views.states import TASK_LOOKS, waits_for
from orxtra.ui.views.text import Line, Span, brief, duration, money, task_label
from orxtra.ui.views.tree import STATES_BY_EVENT, Tree, fit

# Worth a line of their own even above the live tree.
NOTICES = {
    "run.warning",
    "check.tests_found",
    "task.copied",
    "task.edited",
    "task.interrupted",
    "inbox.opened",
    "budget.threshold_crossed",
    "budget.exhausted",
}
OVERSIGHT = {"agent.chosen", "overseer.woken", "overseer.decision", "overseer.advisory", "overseer.health"}
RESULTS = {"task.cached", "task.chosen", "task.committed", "task.pull_request", "task.issue_skipped", "check.failed"}
CHANGES = {*NOTICES, *OVERSIGHT, *RESULTS, "run.running", *STATES_BY_EVENT} - {f"task.{State.CREATED}"}
IGNORED_FILES = {"ignored": "its copy has these ignored files", "left_out": "too large or secret to be copied"}
GATHER = 0.05  # seconds

FRAME = 0.15


class Progress:
    """An event listener that prints each change of state or, when `verbose`, every event.

    After printing it gathers events for a moment, since a run of quick tasks is slowed by a write for each.
    """

    def __init__(self, screen: Screen, *, verbose: bool = False) -> None:
        self._screen, self._verbose = screen, verbose
        self._events: list[Event] = []
        self._gathering = False

    def __call__(self, event: Event) -> None:
        if self._verbose or _is_change(event):
            self._events.append(event)
            if not self._gathering:
                self._print_and_gather()

    def close(self) -> None:
        self._print()

    def _print_and_gather(self) -> None:
        self._gathering = bool(self._events)
        if self._gathering:
            self._print()
            asyncio.get_running_loop().call_later(GATHER, self._print_and_gather)

    def _print(self) -> None:
        events, self._events = self._events, []
        self._screen.show(map(line, events))


def _is_change(event: Event) -> bool:
    return event.type in CHANGES and event.data.get("reason") != Reason.CHILD  # a group's children speak for it


def line(event: Event) -> Line:
    return [_clock(int(event.time)), *describe(event)]


@lru_cache(maxsize=1)  # a run of quick tasks has thousands of events in a second
def _clock(second: int) -> Span:
    return time.strftime("%H:%M:%S ", time.localtime(second)), "dim"


def describe(event: Event) -> Line:
    data = event.data if isinstance(event.data, dict) else {}
    item = data.get("item_name") or data.get("item")
    subject: list[Span] = [(task_label(event.task, item), "bold"), " "] if event.task else []
    if wording := WORDINGS.get(event.type):
        return [*subject, *wording(data)]
    if event.type == "run.running":
        return [(data["workflow"], "bold"), f" running as {event.run_id}"]
    return [*subject, event.type, (f" {brief(event.data, 200)}" if event.data else "", "dim")]


def _task_state(state: State) -> Callable[[Json], Line]:
    def wording(data: Json) -> Line:
        facts = [
            "" if data.get("duration_ms") is None else duration(data["duration_ms"] / 1000),
            "" if data.get("cost_usd", 0) == 0 else money(data["cost_usd"]),
            f"attempt {data['attempt']}" if data["attempt"] > 1 else "",
        ]
        waiting = f", waiting for {waits_for(data['reason'], data.get('event'))}" if data.get("reason") else ""
        aside = ", ".join(filter(None, facts))
        error = _after_colon(data.get("error"))
        return [(state.value, TASK_LOOKS[state].style), waiting, (aside and f" ({aside})", "dim"), error]

    return wording


def _failed_check(data: Json) -> Span:
    """A pre-check that fails often only says that there is nothing to do."""
    return ("pre-check not met", "yellow") if data.get("stage") == "pre" else ("check failed", "red")


def _after_colon(text: Json) -> str:
    return f": {brief(text, 160)}" if text else ""


def _call(data: Json) -> str:
    return f"{data['tool']} {brief(data.get('detail'), 100)}".rstrip()


def _asked(data: Json) -> str:
    """Return an item's question or, for an escalation, its options, since the line before has the failure."""
    return f"{' or '.join(data['options'])}?" if data["kind"] == ItemKind.ESCALATION else str(data["question"])


def _spent(data: Json) -> str:
    return f": {money(data['spent_usd'])} of {money(data['amount_usd'])} spent"


WORDINGS: dict[str, Callable[[Json], Line]] = {
    **{f"task.{state}": _task_state(state) for state in State},
    "task.interrupted": lambda data: [("was interrupted", "yellow"), _after_colon(data.get("cause"))],
    "task.progress": lambda data: [f"step {data['step']}: ", _call(data) if data.get("tool") else "asking the model"],
    "task.cached": lambda data: [("cached", "green"), (f" (from run {data['run']})", "dim")],
    "task.committed": lambda data: [
        f"committed as {data['commit'][:10]}",
        f" on {data['branch']}" if "branch" in data else "",
    ],
    "task.chosen": lambda data: [f"chooses {data['name']}, which {data['why']}"],
    "task.pull_request": lambda data: [f"has the pull request {data['url']}"],
    "task.issue_skipped": lambda data: [f"skips issue {data['number']}", _after_colon(data["cause"])],
    "task.queued_to_merge": lambda data: [f"is in the merge queue, behind {data['ahead']:,}"],
    "task.copied": lambda data: [
        "; ".join(f"{what}: {data[key]}" for key, what in IGNORED_FILES.items() if data[key]),
    ],
    "task.edited": lambda data: [f"takes the reviewer's edits: {data['files']}"],
    "task.merged": lambda data: ["merged", f" in a batch of {data['batch']:,}" if data["batch"] > 1 else ""],
    "tool.result": lambda data: [_call(data), " done" if data["ok"] else " failed", _after_colon(data.get("error"))],
    "agent.reply": lambda data: [f"{data['agent']} replied ({money(data['cost_usd'])})", _after_colon(data["text"])],
    "check.passed": lambda data: [("check passed", "green"), _after_colon(data["name"])],
    "check.tests_found": lambda data: ["will be tested with", _after_colon(data["command"])],
    "check.failed": lambda data: [_failed_check(data), _after_colon(data["name"])],
    "inbox.opened": lambda data: [(f"inbox item {data['id']}", "yellow"), _after_colon(_asked(data))],
    "budget.threshold_crossed": lambda data: [(f"{data['budget']} is running out", "yellow"), _spent(data)],
    "budget.exhausted": lambda data: [(f"{data['budget']} allows no more", "yellow"), _spent(data)],
    "agent.chosen": lambda data: [f"goes to {data['agent']} ({data['reason']})"],
    "overseer.woken": lambda data: [f"wakes {data['agent']} for {data['cause']}"],
    "overseer.decision": lambda data: [f"decided ({brief(data['type'])})", _after_colon(data["choice"])],
    "overseer.advisory": lambda data: [("advisory", "yellow"), _after_colon(data["message"])],
    "overseer.lesson": lambda data: [f"wrote lesson {data['id']}", _after_colon(data["text"])],
    "overseer.health": lambda data: [f"is {brief(data['health'])}", _after_colon(data["note"])],
    "run.warning": lambda data: [("warning: ", "yellow"), data["message"]],
}


class LiveTree:
    """An event listener that redraws the tree at a fixed rate, however many events come."""

    def __init__(self, screen: Screen, status: Callable[[str], RunSummary]) -> None:
        from rich.live import Live  # slow to import, and only a terminal needs it

        self._screen, self._status = screen, status
        self._live = Live(
            console=screen.console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._tree: Tree | None = None
        self._title: Line = []
        self._began = time.monotonic()
        self._next_frame: asyncio.Handle | None = None

    def __call__(self, event: Event) -> None:
        if event.type in NOTICES:
            self._live.console.print(as_rich(describe(event)), soft_wrap=True)
        elif event.type == "run.running" and event.run_id:
            self._begin(self._status(event.run_id))
        elif self._tree:
            self._tree.take(event)

    def close(self) -> None:
        if self._next_frame:
            self._next_frame.cancel()
        self._live.stop()

    def _begin(self, run: RunSummary) -> None:
        self._tree = Tree(run)
        self._title = [(run.workflow, "bold"), (f"  {run.run_id}{'  scripted' if run.scripted else ''}", "dim")]
        self._next_frame = self._next_frame or asyncio.get_running_loop().call_later(FRAME, self._draw)

    def _draw(self) -> None:
        from rich.console import Group

        assert self._tree
        width, height = self._screen.console.size
        cost = self._tree.root.task.cost_usd
        title = [*self._title, f"  {duration(time.monotonic() - self._began)}", "" if cost == 0 else f"  {money(cost)}"]
        rows = (title, *fit(self._tree, width, max(2, height - 3)))
        self._live.update(Group(*(as_rich(row, width) for row in rows)))
        self._live.start()
        self._live.refresh()
        self._next_frame = asyncio.get_running_loop().call_later(FRAME, self._draw)
