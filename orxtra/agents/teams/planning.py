"""The Overseer's lifecycle tools: those of any agent that delegates, with the extra rules for plans."""

from dataclasses import replace

from orxtra.agents.builtin import briefing
from orxtra.agents.builtin.children import Children, delegated, delegation_tools, is_heard, mark_heard
from orxtra.agents.teams.hooks import TeamAgentHooks
from orxtra.agents.teams.notices import TOPICS, Notices, failure_report
from orxtra.agents.tools.tool import SomeText, Tool, ToolContext, tool
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.engine.context import AttemptContext
from orxtra.engine.state import Lifetime, StateKey
from orxtra.spec.plan import walk
from orxtra.spec.task_spec import TaskSpec
from orxtra.spec.template import references_in

REFUSALS = StateKey("overseer.refused_plans", list[str], Lifetime.ATTEMPT)  # why, since the last that was accepted
MOST_REFUSALS = 5
# How an earlier turn ended, if it has learned nothing of the work since.
CONCLUSION = StateKey[Json]("overseer.conclusion", object, Lifetime.ATTEMPT)

HOW_TO_PLAN = """\
Plan the work with create_workflow, for the agents that it lists. Then either call await_task and end with the result, \
or end your turn: the plan goes on, and you are woken if something needs you."""

CHANGING_TOOLS = ("write", "edit", "delete", "shell", "create_task", "create_workflow")
MOST_NAMED = 20


class OverseerAgentHooks(TeamAgentHooks):
    def __init__(self, children: Children) -> None:
        self._children = children
        self.advice: str | None = None  # on the plan that was last accepted

    async def brief(self, task: AttemptContext, prompt: str) -> str:
        known = [] if task.spec.context_refinement else [*briefing.constraints(task), *briefing.lessons(task, prompt)]
        assert task.spec.team
        stages = " then ".join(", ".join(stage) for stage in task.spec.team.stages)
        order = briefing.sections(("The pipeline: a task waits for all those of earlier stages", stages))
        return "\n\n".join([f"## The goal\n{prompt}", *known, *order, f"## Your part\n{HOW_TO_PLAN}"])

    async def vet(self, context: ToolContext, table: dict[str, Json], child: TaskSpec) -> dict[str, Json]:
        if child.action.done_by_its_maker:
            raise TaskError("nothing was created: an Overseer does no task itself, so name an `agent`")
        table = await super().vet(context, table, child)
        if not child.action.only_waits:
            context.with_result(self._supersede_failures)
        assert context.task.spec.team
        self.advice = None if context.task.spec.team.stages else could_start_earlier(child)
        return table

    async def before_request(self, task: AttemptContext) -> None:
        if len(refusals := task.state.get(REFUSALS) or []) >= MOST_REFUSALS:
            raise TaskError(f"{MOST_REFUSALS} plans in a row were refused. The last: {refusals[-1]}")
        await super().before_request(task)

    def _supersede_failures(self) -> None:
        """A plan that is made in the knowledge of a failure takes the place of what failed."""
        made = delegated(self._children.task)
        superseded = [child for child in made if child.row.state.failed and child.row.fails_parent and is_heard(child)]
        for child in superseded:
            self._children.task.children.tolerate_failure(child.row.name)
        for child in made if superseded else ():
            if not (child.row.state.ended or child.row.name in self._children.scheduler.open):
                # Or a resume would start it, now that the failure is allowed.
                self._children.task.children.skip(child.row.name)


def planning_tools(children: Children, hooks: OverseerAgentHooks, notices: Notices) -> list[Tool]:
    task = children.task

    def counting_refusals(maker: Tool) -> Tool:
        async def make(context: ToolContext, **arguments: Json) -> str:
            try:
                result = await maker.run(context, **arguments)
            except TaskError as error:
                cause = task.run.secrets.mask(str(error)).removeprefix("nothing was created:").strip()
                context.with_result(_note_refusal, task, cause)
                raise
            context.with_result(task.state.discard, REFUSALS)
            if advice := hooks.advice:
                context.with_result(report_advice, task, advice, wakes=False)
            return f"{result}\nAdvisory: {advice}" if advice else result

        return replace(maker, run=make)

    @tool
    async def await_task(context: ToolContext, name: SomeText) -> str:
        """Wait until a task that you made has ended. You get its output or, if it failed, what went wrong. To go on
        after a failure, plan what is left under a new name. If something else needs you first, you are told of that
        instead."""
        child = children.named(name)

        def is_over() -> bool:
            return child.row.state.ended or child.row.name not in children.scheduler.open

        while not is_over():
            if item := notices.next():
                context.with_result(notices.take, item)
                return f"{name} has not ended yet. See to this first, and then await it again:\n{item.text}"
            await task.waits.for_children(lambda: is_over() or notices.next(), TOPICS)
            await task.waits.hold_slot()
        context.with_result(mark_heard, child)
        context.with_result(task.state.discard, CONCLUSION)
        return failure_report(child) if child.row.state.failed else children.report(child)

    makers = [each for each in delegation_tools(children, hooks) if each.name != await_task.name]
    return [*map(counting_refusals, makers), await_task]


def _note_refusal(task: AttemptContext, cause: str) -> None:
    task.state[REFUSALS] = [*task.state.get(REFUSALS, ()), cause]


def could_start_earlier(spec: TaskSpec) -> str | None:
    names = [f"{each.name} (after {', '.join(each.depends_on)})" for each in walk(spec) if _waits_idly(each)]
    if not names:
        return None
    return (
        "These tasks are read-only and use no output of those that they wait for. Unless they need the files that "
        f"those leave, they could start earlier: {'; '.join(names[:MOST_NAMED])}"
    )


def report_advice(task: AttemptContext, advice: str, *, wakes: bool) -> None:
    task.emit("overseer.advisory", kind="order", message=advice, to=task.row.path if wakes else None)


def _waits_idly(spec: TaskSpec) -> bool:
    if not (spec.depends_on and spec.action.agent and spec.action.prompt):
        return False
    agent = spec.action.agent
    changes = agent.harness or agent.tools.python or agent.tools.mcp or any(map(agent.tools.allows, CHANGING_TOOLS))
    uses_results = any(each.source.is_of_a_task for each in references_in(spec.action.prompt))
    return not (changes or uses_results or spec.when or spec.context_refinement)
