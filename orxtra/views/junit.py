"""A run as JUnit XML, which CI systems show as test results."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orxtra.core.states import State
from orxtra.core.summary import RunSummary, TaskSummary
from orxtra.views.failures import Failure
from orxtra.views.states import awaited_type, waits_for
from orxtra.views.text import ending_of, lines_of, printable, task_label


def junit(run: RunSummary, failures: list[Failure]) -> bytes:
    """One case for each task that has no children, and for each group that failed by its own checks."""
    suite = Element("testsuite", name=printable(run.workflow), id=run.run_id, timestamp=run.created[:19])
    failed = {failure.path: failure for failure in failures}
    parents = {task.parent for task in run.tasks}
    for task in run.tasks:
        if task.path in failed or task.path not in parents:
            _add_task(suite, task, failed.get(task.path))
    if "" in failed:
        _add_failure(_add_case(suite, run.workflow, 0), failed[""])

    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": "0",
        "time": f"{sum(float(case.attrib['time']) for case in suite):.3f}",
    }
    suite.attrib.update(totals, skipped=str(len(suite.findall("*/skipped"))))
    document = Element("testsuites", totals)
    document.append(suite)
    indent(document)
    xml: bytes = tostring(document, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_task(suite: Element, task: TaskSummary, failure: Failure | None) -> None:
    case = _add_case(suite, task_label(task.path, task.item), task.duration_ms or 0)
    if failure:
        _add_failure(case, failure)
    elif task.state != State.COMPLETED:
        SubElement(case, "skipped", message=_why_not(task))
    if not failure and (output := ending_of(task.output, 200)):
        SubElement(case, "system-out").text = _xml_text(output)


def _add_case(suite: Element, name: str, milliseconds: int) -> Element:
    time = f"{milliseconds / 1000:.3f}"
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name), time=time)


def _add_failure(case: Element, failure: Failure) -> None:
    element = SubElement(case, "failure", message=printable(failure.evidence[0][0]))
    element.text = _xml_text("\n".join(f"{heading}\n{text}" for heading, text in failure.evidence))


def _why_not(task: TaskSummary) -> str:
    if task.state.failed:
        return "failed, which was allowed"
    if task.reason:
        return f"waiting for {waits_for(task.reason, awaited_type(task))}"
    return task.state.value if task.state.ended else "not run to its end"


def _xml_text(text: str) -> str:
    """XML has no way to hold most control characters."""
    return "\n".join(map(printable, lines_of(text)))
