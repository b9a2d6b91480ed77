"""The terminal view of a task's attempts, stored or as they come: conversations, output, diff and checks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orxtra.core.data import Json, as_text
from orxtra.service.operations.logs import Printed, Said, TaskLog
from orxtra.store.conversations import Exchange, TranscriptLine
from orxtra.store.tasks import Attempt
from orxtra.ui.views.diffs import patch_lines
from orxtra.ui.views.failures import test_results
from orxtra.ui.views.states import AT_WORK, TASK_LOOKS, verdict
from orxtra.ui.views.text import Line, duration, quoted, replayed, task_label

LOG_HEADINGS = {"ask": "note", "callable": "printed"}
SPEAKERS = {"system": "system prompt", "prompt": "prompt", "reply": "says", "call": "calls", "result": "gets from"}
MAX_UNFINISHED_LINE = 100_000


class AttemptLog(NamedTuple):
    """One attempt and its conversations."""

    number: int
    attempt: Attempt | None
    work: list[Exchange]
    reviews: list[Exchange]


def attempt_logs(log: TaskLog) -> Iterator[AttemptLog]:
    """Oldest first. Each attempt is read as it is needed, since their outputs may be large."""
    talks: dict[int, AttemptLog] = {}
    for exchange in log.conversations:
        during = talks.setdefault(exchange.attempt, AttemptLog(exchange.attempt, None, [], []))
        (during.reviews if exchange.role == "reviewer" else during.work).append(exchange)
    for attempt in log.attempts:
        yield from (talks.pop(number) for number in sorted(talks) if number < attempt.number)
        yield talks.pop(attempt.number, AttemptLog(attempt.number, None, [], []))._replace(attempt=attempt)
    yield from (talks[number] for number in sorted(talks))


def logs(tasks: Iterable[TaskLog]) -> Iterator[Line]:
    for task in tasks:
        sign, word, style = TASK_LOOKS[task.state]
        yield [
            (f"{sign} {task_label(task.path or 'the run', task.item_name or task.item)}", f"bold {style}"),
            f"  {word}",
            f" on the branch {task.branch}" if task.branch else "",
        ]
        for each in attempt_logs(task):
            yield from _attempt(task, each)
        if task.running_check:
            yield ["    ", (AT_WORK, "cyan"), f" check {task.running_check[0]}"]
            yield from quoted(replayed(task.running_check[1]), "    ")
        yield []


def attempt_heading(number: int, attempt: Attempt | None) -> str:
    if attempt and not attempt.started and attempt.output is not None:
        return "cached from an earlier run"
    return f"attempt {number}" if number else "before the first attempt"


def log_heading(kind: str) -> str:
    """Return what the log of a task of that kind holds."""
    return LOG_HEADINGS.get(kind, "standard error")


def _attempt(task: TaskLog, log: AttemptLog) -> Iterator[Line]:
    number, attempt, work, reviews = log
    took = f"  {duration(attempt.ended - attempt.started)}" if attempt and attempt.started and attempt.ended else ""
    where = f"  on {attempt.worker}" if attempt and attempt.worker else ""
    yield [(f"  {attempt_heading(number, attempt)}", "bold"), (took + where, "dim")]
    yield from _conversations(work)
    if attempt:
        yield from _section(log_heading(task.kind), attempt.log)
        yield from _section("output", as_text(attempt.output))
        if attempt.diff:
            yield [("    changes", "cyan")]
            yield from patch_lines(attempt.diff, "    ")
    yield from _conversations(reviews)
    if attempt:
        for check in attempt.checks:
            yield ["    ", verdict(check.passed), f" check {check.name}"]
            yield from quoted(replayed(check.message), "    ")
            results = test_results(check.details)
            yield from test_lines(results, "      ") if results else _section("details", as_text(check.details))
        yield from _section("error", attempt.error, "red")


def _conversations(exchanges: Iterable[Exchange]) -> Iterator[Line]:
    for exchange in exchanges:
        who = exchange.agent if exchange.role == "worker" else f"{exchange.agent} ({exchange.role})"
        for line in exchange.lines:
            yield from said(who, line)


def said(who: str, line: TranscriptLine) -> Iterator[Line]:
    heading = f"{who} {SPEAKERS[line.kind]} {line.tool or ''}".rstrip()
    yield [(f"    {heading}{', which failed' if line.failed else ''}", "red" if line.failed else "cyan")]
    yield from quoted(replayed(line.text) if line.kind == "result" else line.text, "    ")


def _section(heading: str, text: str | None, style: str = "cyan") -> Iterator[Line]:
    if text:
        yield [(f"    {heading}", style)]
        yield from quoted(replayed(text), "    ")


def test_lines(results: dict[str, Json], indent: str) -> Iterator[Line]:
    for test in results["tests"]:
        sign = ("-", "dim") if test["ok"] and test["status"] != "passed" else verdict(test["ok"])
        yield [indent, sign, f" {test['name']}", ("" if test["status"] == "passed" else f"  {test['status']}", "dim")]
    if results["left_out"]:
        yield [f"{indent}… and {results['left_out']:,} more"]


class FollowedLines:
    """What `logs --follow` prints: whole lines as they arrive, under a heading whenever the source changes."""

    def __init__(self) -> None:
        self._source: tuple[str, int] | None = None
        self._unfinished: dict[tuple[str, int, str], str] = {}  # the last line of each stream, until it ends

    def add(self, news: Printed | Said) -> Iterator[Line]:
        if isinstance(news, Said):
            yield from self._heading(news.task, news.attempt)
            yield from said(news.agent, news.line)
            return
        key = news.task, news.attempt, news.stream
        text = self._unfinished.pop(key, "") + news.text
        end = len(text) if news.last or len(text) > MAX_UNFINISHED_LINE else text.rfind("\n") + 1
        if text[end:]:
            self._unfinished[key] = text[end:]
        yield from self._lines(news.task, news.attempt, text[:end])

    def finish(self) -> Iterator[Line]:
        for (task, attempt, _), text in self._unfinished.items():
            yield from self._lines(task, attempt, text)

    def _lines(self, task: str, attempt: int, text: str) -> Iterator[Line]:
        if text:
            yield from self._heading(task, attempt)
            yield from quoted(replayed(text), "    ")

    def _heading(self, task: str, attempt: int) -> Iterator[Line]:
        if self._source != (task, attempt):
            self._source = task, attempt
            yield [(task or "the run", "bold"), (f"  attempt {attempt}", "dim")]
