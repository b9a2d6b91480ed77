"""A run for other programs: JUnit XML, Markdown for a GitHub Actions job's summary, and a `for_each` as CSV."""

import csv
import html
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orxtra.core.data import Json, as_text
from orxtra.core.states import State
from orxtra.core.summary import RunSummary, TaskSummary
from orxtra.ui.views.ending import MOST_SHOWN, SCRIPTED, next_commands, questions, tally
from orxtra.ui.views.failures import Failure
from orxtra.ui.views.states import WAITS_FOR, awaited, item_counts, look_of
from orxtra.ui.views.text import duration, ending_of, lines_of, money, printable, task_label

MOST_ROWS = 100  # GitHub drops a summary of more than 1 MiB

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")  # noqa: RUF001 (some spreadsheets take the wide forms too)
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")


def junit(run: RunSummary, failures: list[Failure], output_of: Callable[[str], Json]) -> Iterator[str]:
    """The document in pieces: a case for each task without children, and each group that failed by its own checks."""
    workflow, failed = printable(run.workflow), {failure.path: failure for failure in failures}
    parents = {task.parent for task in run.tasks}
    tasks = [task for task in run.tasks if task.path in failed or task.path not in parents]
    totals = {
        "tests": str(len(tasks) + ("" in failed)),
        "failures": str(len(failed)),
        "errors": "0",
        "time": _seconds(sum(task.duration_ms or 0 for task in tasks)),
    }
    skipped = str(sum(task.state != State.COMPLETED and task.path not in failed for task in tasks))
    suite = {"name": workflow, "id": run.run_id, "timestamp": run.created[:19], **totals, "skipped": skipped}

    yield "<?xml version='1.0' encoding='utf-8'?>\n"
    yield f"{_start_tag('testsuites', totals)}\n  {_start_tag('testsuite', suite)}\n"
    for task in tasks:
        case = _case(workflow, task_label(task.path, task.item_label), task.duration_ms or 0, failed.get(task.path))
        if task.path not in failed:
            if task.state != State.COMPLETED:
                SubElement(case, "skipped", message=printable(_skip_reason(task)))
            if output := ending_of(output_of(task.path), 200):
                SubElement(case, "system-out").text = _xml_text(output)
        yield _indented(case)
    if "" in failed:
        yield _indented(_case(workflow, run.workflow, 0, failed[""]))
    yield "  </testsuite>\n</testsuites>\n"


def _case(workflow: str, name: str, milliseconds: int, failure: Failure | None) -> Element:
    case = Element("testcase", classname=workflow, name=printable(name), time=_seconds(milliseconds))
    if failure:
        element = SubElement(case, "failure", message=printable(failure.evidence[0][0]))
        element.text = _xml_text("\n".join(f"{heading}\n{text}" for heading, text in failure.evidence))
    return case


def _start_tag(name: str, attributes: dict[str, str]) -> str:
    return tostring(Element(name, attributes), encoding="unicode").removesuffix(" />") + ">"


def _indented(case: Element) -> str:
    indent(case, level=2)
    return f"    {tostring(case, encoding='unicode')}\n"


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"


def _skip_reason(task: TaskSummary) -> str:
    if task.state.failed:
        return "failed, which was allowed"
    if task.reason:
        return f"waiting for {awaited(task) or WAITS_FOR[task.reason]}"
    return task.state.value if task.state.ended else "not run to its end"


def _xml_text(text: str) -> str:
    """Spell out the control characters, which XML cannot hold."""
    return "\n".join(map(printable, lines_of(text)))


def step_summary(run: RunSummary, failed: list[Failure], program: str, cluster: str | None) -> str:
    return "\n\n".join(_blocks(run, failed, program, cluster)) + "\n\n"


def _blocks(run: RunSummary, failed: list[Failure], program: str, cluster: str | None) -> Iterator[str]:
    yield f"## {_code(run.workflow)} {run.state}"
    yield f"Run `{run.run_id}`: {tally(run)}. {SCRIPTED if run.scripted else ''}".rstrip()

    yield from (f"{_code(task.path)}: {item_counts(task)}." for task in run.tasks[:MOST_ROWS] if item_counts(task))

    rows = run.tasks
    if len(rows) > MOST_ROWS:
        rows = sorted(rows, key=lambda task: (not task.state.failed, task.state == State.COMPLETED))[:MOST_ROWS]
    yield "\n".join(
        [
            "| task | state | attempts | time | cost |",
            "|---|---|--:|--:|--:|",
            *(_markdown_row(run, task) for task in rows),
        ]
    )
    if len(rows) < len(run.tasks):
        yield f"And {len(run.tasks) - len(rows):,} more."

    for failure in failed[:MOST_SHOWN]:
        yield f"### {_code(failure.label)} failed"
        yield from (_fenced(f"{heading}\n{text}") for heading, text in failure.evidence[:MOST_SHOWN])
    for item in questions(run)[:MOST_SHOWN]:
        yield f"### {_code(item.task or run.workflow)} asks"
        yield _fenced(ending_of(item.question, 100))
    if commands := next_commands(run, failed, cluster):
        yield "### Next"
        yield _fenced("\n".join(f"{program} {command}" for command in commands))


def _markdown_row(run: RunSummary, task: TaskSummary) -> str:
    sign, word, _ = look_of(task, run.state)
    time = "" if task.duration_ms is None else duration(task.duration_ms / 1000)
    cost = "" if task.cost_usd == 0 else money(task.cost_usd)
    return f"| {_code(task_label(task.path, task.item_label))} | {sign} {word} | {task.attempts} | {time} | {cost} |"


def _code(text: str) -> str:
    """Format text as code. Markdown is read inside HTML tags too, so punctuation becomes character references."""
    escaped = re.sub(r"[\\`*_\[\]|~$@]", lambda found: f"&#{ord(found[0])};", html.escape(printable(text)))
    return f"<code>{escaped}</code>"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return "\n".join([fence, *map(printable, lines_of(text)), fence])


def csv_lines(items: Sequence[TaskSummary], output_of: Callable[[str], Json]) -> Iterator[str]:
    """Outputs are read one at a time, twice: first for the names of their fields."""

    def result(item: TaskSummary) -> dict[str, Json]:
        return _as_columns(output_of(item.path), "output") if item.state is State.COMPLETED else {}

    given = list({name: None for item in items for name in _as_columns(item.item, "item")})
    made = list({name: None for item in items for name in result(item)}) or ["output"]
    yield _csv_line(_without_repeats([*given, *made, "error"]))
    for item in items:
        columns, results = _as_columns(item.item, "item"), result(item)
        error = (
            "" if item.state is State.COMPLETED else item.error or ("not run" if not item.state.ended else item.state)
        )
        yield _csv_line([*map(columns.get, given), *map(results.get, made), error])


def _as_columns(value: Json, name: str) -> dict[str, Json]:
    return value if isinstance(value, dict) else {name: value}


def _without_repeats(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _csv_line(cells: Iterable[Json]) -> str:
    texts = ("" if cell is None else as_text(cell) for cell in cells)
    written = io.StringIO()
    csv.writer(written).writerow(
        f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text for text in texts
    )
    return written.getvalue().removesuffix("\r\n")
