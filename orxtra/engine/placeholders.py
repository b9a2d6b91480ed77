"""The values of a task's placeholders, and the same values as the `variables` of a user's Python."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice

from orxtra.core.data import Json, shorten
from orxtra.core.errors import Refused, TaskError
from orxtra.core.evidence import evidence_in
from orxtra.core.limits import MAX_OUTPUT_BYTES, MIB
from orxtra.core.states import Origin
from orxtra.core.summary import for_agents
from orxtra.engine.state import Lifetime, StateKey
from orxtra.engine.task import REVISION, Task
from orxtra.spec.inputs import bind_inputs
from orxtra.spec.template import Reference, Source, Template, fill
from orxtra.store.changes import ChangeSets, NetChanges, blobs_of
from orxtra.store.secrets import output_subject
from orxtra.store.tasks import Attempt

MAX_FEEDBACK_CHARACTERS = 24_000  # at four bytes each, it still fits in one environment variable
MAX_INDIRECT_VARIABLES = 100  # or each step of a long chain would be sent every output before it

PATCH = StateKey[Json]("diff.patch", object, Lifetime.ATTEMPT)  # None if it is too large


class Values:
    """What a task's placeholders stand for. They hold secrets, and must be masked before they are stored or shown."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.source, self.unmasked = task.source, task.unmasked

    def render(self, template: Template) -> str:
        """The text with its placeholders filled in."""
        return template.text(self.lookup)

    def lookup(self, reference: Reference) -> Json:
        task = self._task
        holder = task.lineage()[reference.up]
        match reference.source:
            case Source.INPUT:
                return Values(holder).inputs()[reference.name]
            case Source.ITEM:
                return holder.source()
            case Source.TASK_OUTPUT | Source.TASK_RESULT | Source.TASK_DIFF | Source.TASK_EVIDENCE:
                return _of_task(holder.children[reference.name], reference)
            case Source.OUTPUT:
                return task.result.whole_output(reference.written)
            case Source.ATTEMPT:
                return _retrier(task).row.attempt_number
            case Source.FEEDBACK:
                previous = _retrier(task).result.previous_attempt()
                return feedback(previous) if previous else ""
            case Source.PREVIOUS_OUTPUT:
                retrier = _retrier(task)
                if not (previous := retrier.result.previous_attempt()):
                    return ""
                return task.unmasked(previous.output, output_subject(retrier.row.id, previous.number))
            case Source.RUN_ID:
                return task.run.id

    def inputs(self) -> dict[str, Json]:
        """Those of a task that is a workflow."""
        task, action = self._task, self._task.spec.action
        assert action.inputs is not None
        if task.parent is None:
            return task.run.row.inputs
        if task.inputs is None:
            given = task.source() if task.row.origin is Origin.CHECK else fill(action.given, self.lookup)
            try:
                task.inputs = bind_inputs(action.inputs, given or {})
            except Refused as error:
                raise TaskError(str(error), final=True) from None
        return task.inputs

    def variables(self) -> dict[str, Json]:
        """What a user's Python is given: the inputs, the item and the dependencies' outputs. The nearest name wins."""
        task = self._task
        found: dict[str, Json] = {}
        if task.phase.is_past_work:
            found = _outputs(child for child in task.children.values() if child.row.origin is Origin.PLAN)
        for each in task.lineage():
            if each.spec.action.inputs is not None:
                found = Values(each).inputs() | found
                if each is not task:
                    break
            if each.row.origin is Origin.ITEM:
                found.setdefault("item", each.source())
            found = _outputs(islice(_upstream(each), len(each.spec.depends_on) + MAX_INDIRECT_VARIABLES)) | found
        task.run.secrets.require_values(found)
        return found


def _of_task(task: Task, reference: Reference) -> Json:
    if reference.source is Source.TASK_OUTPUT:
        return task.result.whole_output(reference.written)
    if reference.source is Source.TASK_DIFF:
        return diff_of(task, reference.written)
    return result_of(task) if reference.source is Source.TASK_RESULT else evidence_of(task)


def result_of(task: Task) -> dict[str, Json]:
    error, checks = task.result.verdict()
    result: dict[str, Json] = {"state": task.status.value, "error": error, "checks": list(map(for_agents, checks))}
    if task.spec.action.each:
        failed = [item for item in task.children.values() if item.status.failed]
        result["failed"] = [{"item": item.source(), "error": item.result.verdict()[0]} for item in failed]
    return result


def diff_of(task: Task, needed_by: str) -> str:
    """The task's net change as `orxtra diff` prints it."""
    # A task has none stored if it was named only after it had ended.
    patch: str | None = task.state[PATCH] if PATCH in task.state else _patch_maker(task)()
    if patch is None:
        raise TaskError(f"{needed_by} is larger than the limit of {MAX_OUTPUT_BYTES // MIB} MiB", final=True)
    return patch


async def keep_diff(task: Task) -> None:
    """For a task that `{TASK_diff}` names, as it ends. Placeholders are filled in where git must not be waited for."""
    task.state[PATCH] = await asyncio.to_thread(_patch_maker(task))


def _patch_maker(task: Task) -> Callable[[], str | None]:
    """This reads the state file. What it returns runs git, and may be called in any thread."""
    from orxtra.files.git.patches import TO_APPLY, Patches  # few runs use `{TASK_diff}`

    db, run_id = task.run.store.db, task.run.id
    stored, files = ChangeSets(db, run_id), NetChanges(db, run_id).of_task(task.path)
    if stored.inexact_blobs(blobs_of(files))[1]:
        return lambda: None
    contents = list(stored.contents(blobs_of(files)))

    def make() -> str | None:
        with closing(Patches()) as patches:
            patch = patches.compare(files, contents, TO_APPLY)
        return patch.decode(errors="replace") if len(patch) <= MAX_OUTPUT_BYTES else None

    return make


def evidence_of(task: Task) -> str:
    """Its own or, if it has no tests check, that of each task inside it."""
    inside = (each for each in task.descendants() if not (each.parent and each.parent.spec.action.has_tries))
    found = {each: evidence_in(it.details for it in each.result.verdict()[1]) for each in (task, *inside)}
    if own := found[task]:
        return "\n".join(own.lines())
    parts = ["\n".join([f"{each.row.path}:", *evidence.lines()]) for each, evidence in found.items() if evidence]
    return "\n\n".join(parts) or "No tests check has judged it."


def feedback(attempt: Attempt) -> str:
    """What went wrong in an attempt, for the next one to read."""
    parts = [f"The check `{each.name}` failed:\n{each.message}" for each in attempt.checks if not each.passed]
    parts = parts or [part for part in (attempt.error, attempt.log) if part]
    return "\n\n".join(shorten(part.rstrip(), MAX_FEEDBACK_CHARACTERS // len(parts)) for part in parts)


def _outputs(tasks: Iterator[Task]) -> dict[str, Json]:
    return {f"{task.name}_output": task.result.output() for task in tasks}


def _upstream(task: Task) -> Iterator[Task]:
    """Its dependencies, nearest first."""
    if task.parent and task.spec.depends_on:
        import networkx  # slow to import, and a command never asks

        for _, name in networkx.bfs_edges(task.parent.graph, task.name, reverse=True):
            yield task.parent.children[name]


def _retrier(task: Task) -> Task:
    return next((each for each in task.lineage() if each.spec.retry or _is_reviewed(each)), task)


def _is_reviewed(task: Task) -> bool:
    return any(check.asks_person for check in task.spec.postchecks) or (
        task.row.attempts > 1 and REVISION in task.state
    )
