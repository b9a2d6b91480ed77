"""The tools with which an Overseer decides, constrains, assumes, learns and moves money."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from orxtra.agents.tools.tool import SomeText, ToolContext, tool
from orxtra.checks.constraints.checking import AT_START, baseline_for
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.inbox import ItemKind
from orxtra.core.money import dollars, parse_amount
from orxtra.engine.constraints import MEANINGS, ActiveConstraint, add_constraint_to, added_constraint
from orxtra.engine.context import AttemptContext
from orxtra.files import globs
from orxtra.spec.task_spec import Constraint

Word: TypeAlias = Annotated[str, Field(min_length=1, max_length=200)]
Words: TypeAlias = Annotated[Sequence[Word], Field(max_length=50)]
Prose: TypeAlias = Annotated[str, Field(min_length=1, max_length=4000)]
Dollars: TypeAlias = Annotated[float | str, Field(description="The new total, in US dollars.")]
YES, NO = "yes", "no"


@tool
async def record_decision(context: ToolContext, type: Word, choice: Prose, rationale: Prose) -> str:
    """Put a decision on record for the people who read the run later. `type` is a word for what it concerns."""
    _record(context, type, choice, rationale)
    return "Recorded."


@tool
async def add_constraint(
    context: ToolContext,
    kind: Word,
    tier: Literal["mechanical", "advisory"],
    text: Annotated[str, Field(max_length=4000)] = "",
    paths: Words = (),
) -> str:
    """Bind all work from now on, for good. A mechanical constraint fails any task that breaks it. Its kinds are
    no_removed_exports, no_changed_signatures, no_new_dependencies, no_new_files_outside (with globs as `paths`),
    tests_pass and lint_clean. An advisory one is put in the agents' prompts: it is one of those kinds, and then you are
    told when it is broken, or any other with the rule as `text`."""
    task = context.task
    table = task.run.secrets.mask_data({"kind": kind, "advisory": tier == "advisory", "text": text, "paths": paths})
    assert task.spec.team
    constraint = added_constraint(table, task.spec.team)
    _require_usable(constraint)
    baseline = await baseline_for(task, constraint)

    def add() -> None:
        task.state[AT_START.of(add_constraint_to(task, table).key)] = baseline

    context.with_result(add)
    _record(context, "constraint", ActiveConstraint(task, "", constraint).in_words(), "")
    return "Added. It is measured against the workspace as it is now." if baseline else "Added."


@tool
async def record_assumption(context: ToolContext, text: Prose, verify: bool = False) -> str:
    """Put on record something that you take to be true without knowing. With `verify` a person is asked too: the work
    goes on meanwhile, and you are woken if they say no."""
    _record(context, "assumption", text, "")
    if verify:
        _assume(context, f"Is this assumption right? {text}", [YES, NO], {"assume": YES})
    return "Recorded. A person will be asked." if verify else "Recorded."


@tool
async def create_inbox_item(
    context: ToolContext, question: Prose, options: Words, assumed_option: Word, impact: Prose
) -> str:
    """Ask a person without waiting. Go on as if the answer were `assumed_option`: you are woken if it turns out to be
    another. `impact` tells them what a different answer would change."""
    if options and assumed_option not in options:
        raise TaskError(f"assumed_option must be one of the options: {', '.join(options)}")
    _record(context, "assumption", f"{question} {assumed_option}", impact)
    _assume(context, question, list(dict.fromkeys(options)), {"assume": assumed_option, "impact": impact})
    return f"Asked. Go on as if the answer were {assumed_option!r}."


@tool
async def write_lesson(context: ToolContext, text: Prose, tags: Words, permanent: bool = False) -> str:
    """Leave a lesson for later runs of this workflow or, if `permanent`, of every workflow. It is shown where its
    `tags` or its words fit the work, so make it specific, and true beyond this run."""
    run = context.task.run
    text, tags = run.secrets.mask_data([text, tags])

    def write() -> None:
        lesson = run.tables.lessons.add(text, tags, workflow=None if permanent else run.row.workflow, run_id=run.id)
        context.task.emit("overseer.lesson", id=lesson, text=text, tags=tags, permanent=permanent)

    context.with_result(write)
    return "Written."


@tool
async def update_workflow_status(context: ToolContext, health: Word, note: Prose) -> str:
    """Say how the run is doing, to whoever looks at its status. `health` is a word such as healthy, degraded or
    blocked."""
    run = context.task.run
    status = run.secrets.mask_data({"health": health, "note": note})
    context.with_result(run.set_health, status)
    context.with_result(context.task.emit, "overseer.health", **status)
    return "Updated."


@tool
async def reallocate_budget(context: ToolContext, task: SomeText, amount: Dollars) -> str:
    """Set the budget of a task under you, named by its path. It must fit in what is left of the budgets around it,
    which only a person can raise."""
    target = _task_under(context.task, task)
    try:
        total = parse_amount(amount)
    except ValueError as error:
        raise TaskError(str(error)) from None
    budgets = target.budget.enclosing(target.agent)
    own = next((each for each in budgets if each.holder and each.holder.path == target.row.path), None)
    around = [each for each in budgets if each is not own]
    if own and total > own.amount and not any(each.holder for each in around):
        raise TaskError(f"{own.label} can be raised only by a person, since no budget around it has money to move")
    for budget in [] if own and total <= own.amount else around:
        if total - target.budget.spent.known_cost > budget.amount - budget.spent:
            raise TaskError(
                f"{dollars(total)} does not fit: {budget.label} is {dollars(budget.amount)}, of which "
                f"{dollars(budget.spent)} is spent, and only a person can raise it"
            )
    context.with_result(target.budget.set, total)
    outcome = f"the budget of {target.row.path} is now {dollars(total)}"
    _record(context, "budget", outcome, "")
    return f"Done: {outcome}."


GOVERNANCE_TOOLS = (
    *(record_decision, add_constraint, record_assumption, create_inbox_item),
    *(write_lesson, update_workflow_status, reallocate_budget),
)


def _record(context: ToolContext, type: str, choice: str, rationale: str) -> None:
    context.with_result(context.task.emit, "overseer.decision", type=type, choice=choice, rationale=rationale)


def _assume(context: ToolContext, question: str, options: list[str], details: dict[str, Json]) -> None:
    context.with_result(context.task.inbox.open, ItemKind.ASSUMPTION, question, options, details)


def _require_usable(constraint: Constraint) -> None:
    kind = constraint.kind
    if kind not in MEANINGS and not constraint.advisory:
        raise TaskError(f"{kind!r} cannot be enforced. The mechanical kinds are {', '.join(MEANINGS)}")
    if kind not in MEANINGS and not constraint.text:
        raise TaskError("give the rule as `text`")
    if kind in Constraint.BY_COMMAND and not (constraint.run or constraint.advisory):
        raise TaskError(f"{kind} cannot be enforced, since the team has no check of that name")
    if kind == "no_new_files_outside" and not constraint.paths:
        raise TaskError(f"{kind} needs `paths`: the globs inside which new files may be made")
    try:
        for pattern in constraint.paths:
            globs.matches(".", [pattern])
    except TaskError as error:  # which would be final, and end the turn
        raise TaskError(str(error)) from None


def _task_under(top: AttemptContext, name: str) -> AttemptContext:
    """By its path, or by an end of its path that no other has."""
    inside = list(top.children.descendants())
    found = [each for each in inside if each.row.path == name] or [
        each for each in inside if each.row.path.endswith(f"/{name}")
    ]
    if len(found) != 1:
        paths = ", ".join(each.row.path for each in (found or inside)[:50]) or "none"
        raise TaskError(f"name one task under you by its path; the run's own budget is a person's. They are: {paths}")
    if found[0].row.state.ended:
        raise TaskError(f"{found[0].row.path} has already ended")
    return found[0]
