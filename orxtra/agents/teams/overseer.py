"""The tasks that have an Overseer, a `goal` and a written group that names a team, and the loop that both run.

The Overseer takes a turn, waits for a notification, and takes another, until the work has ended. All its turns are one
conversation, which belongs to the task that names the team. Between turns it holds no slot.
"""

from dataclasses import dataclass
from typing import Self

from orxtra.agents.builtin import briefing
from orxtra.agents.builtin.boundaries import Boundaries
from orxtra.agents.builtin.children import Children, delegated, is_heard
from orxtra.agents.builtin.conversation import Conversation
from orxtra.agents.builtin.loop import Ending, converse
from orxtra.agents.models.interface import Prompt
from orxtra.agents.models.preflight import worst_case
from orxtra.agents.teams import planning
from orxtra.agents.teams.governance import GOVERNANCE_TOOLS
from orxtra.agents.teams.leads import as_lead
from orxtra.agents.teams.notices import TOPICS, Notice, Notices
from orxtra.agents.teams.planning import CONCLUSION, REFUSALS
from orxtra.agents.tools.toolbox import Toolbox, built_in_tools
from orxtra.core.data import Json
from orxtra.core.errors import TaskError
from orxtra.core.states import Origin, State
from orxtra.engine.context import AttemptContext
from orxtra.engine.extensions import NothingToResume, TaskKind
from orxtra.engine.state import Lifetime, StateKey
from orxtra.kinds.agent import prompt_after_previous
from orxtra.kinds.group import conclude, enter_group, gather_outputs, raise_for_failures, scheduler_for
from orxtra.spec.context import TaskTable
from orxtra.spec.keys import REQUIRED, key
from orxtra.spec.template import Template
from orxtra.spec.values import Text

ADVISED = StateKey("overseer.advised", bool, Lifetime.TASK)

CONVERSATION = StateKey("overseer.conversation", int, Lifetime.TASK)
TURN_ERROR = StateKey("overseer.turn_error", str, Lifetime.ATTEMPT)

FAILED = "A task has failed, and has no attempts left:\n"
PLAN_AGAIN = """
To go on, plan again under a new name, for only what is left to do: the new plan then takes its place. If you see no \
way on, end your turn and say why, and the work fails."""
WRITTEN = """
It is written in the workflow, so the run fails whatever you do. You may have a task mend the cause before a \
person resumes it, and should say what you think went wrong."""
OTHERWISE = "\nDo what this calls for, if anything, and end your turn."


@dataclass(frozen=True, kw_only=True)
class PursueGoal(TaskKind):
    kind = "goal"
    needs = ("team",)
    container = runs_agents = True

    prompt: Template = key(REQUIRED, Text, prompt_after_previous, name="goal")

    @classmethod
    def read(cls, table: TaskTable) -> Self | None:
        team = table.context.team if "team" in table.values else None
        if team and team.agents and team.location and "overseer" not in team.location.at("team").value:
            table.at("team").error(f"the team {team.name!r} has no `overseer` to plan the goal")
        return cls.from_keys(table)

    @property
    def label(self) -> str:
        return "goal, planned as it runs"

    async def run(self, task: AttemptContext) -> None:
        async with scheduler_for(task) as scheduler:
            loop = OverseerLoop(Children(task, scheduler), task.spec.output_schema)
            conversation = await briefing.conversation_for_attempt(
                task, loop.overseer, self.prompt, loop.hooks, "overseer"
            )
            scheduler.add(child.row.name for child in delegated(task))
            await loop.run(conversation)
        made = delegated(task)
        raise_for_failures(task, made)
        if not made and (cause := task.state.get(TURN_ERROR) or next(reversed(task.state.get(REFUSALS, ())), None)):
            raise NothingToResume(f"{loop.overseer.name} made no plan that could run: {cause}")
        if not made:
            task.warn(f"{loop.overseer.name} made no plan, so no member has worked on the goal")
        done = [child for child in made if child.row.state is State.COMPLETED]
        if (conclusion := loop.conclusion()) and all(map(is_heard, done)):
            task.result.set_output(Ending.of(conclusion).result)
        else:  # the Overseer spoke before it knew the result
            gather_outputs(task, done, by_name=True)


async def run_plan(task: AttemptContext) -> None:
    """An objective's tasks stand inside its plan, so that is where its limits on them apply."""
    assert task.parent
    limits = task.parent.spec if task.row.origin is Origin.DELEGATED else task.spec
    children = enter_group(task)
    async with task.children.scheduler(limit=limits.max_concurrency, fail_fast=limits.fail_fast) as scheduler:
        scheduler.add(child.row.name for child in children)
        await scheduler.join()
    conclude(task, children)


async def run_overseen_group(task: AttemptContext) -> None:
    written = enter_group(task)
    if not task.state.get(ADVISED) and (advice := planning.could_start_earlier(task.spec)):
        with task.state.transaction():
            planning.report_advice(task, advice, wakes=True)
            task.state[ADVISED] = True
    async with scheduler_for(task, fail_fast=task.spec.fail_fast) as scheduler:
        scheduler.add(child.row.name for child in (*written, *delegated(task)))
        await OverseerLoop(Children(task, scheduler)).run()
    raise_for_failures(task, [*written, *delegated(task)])
    conclude(task, written)


class OverseerLoop:
    def __init__(self, children: Children, output_schema: Json = None) -> None:
        self._task, self._scheduler = children.task, children.scheduler
        lead = as_lead(self._task)
        assert lead and lead.overseer
        self.overseer, self.hooks = lead.overseer, planning.OverseerAgentHooks(children)
        self._notices = Notices(children, self.overseer, self._can_afford)
        self._boundaries = Boundaries(self._task, output_schema)
        self._tools = [*planning.planning_tools(children, self.hooks, self._notices), *GOVERNANCE_TOOLS]
        self._conversation: Conversation | None = None

    async def run(self, conversation: Conversation | None = None) -> None:
        """Return when every child has ended and no notification is left. Without a conversation, it begins one."""
        task, news = self._task, self._notices
        self._conversation = conversation or Conversation.kept(task, CONVERSATION)
        while True:
            if self._conversation and not self._conversation.progress.ending:
                await self._take_turn(self._conversation)
            await task.waits.for_children(lambda: not self._scheduler.open or news.next(), TOPICS)
            if item := news.next():
                self._wake(item)
            elif not self._scheduler.open:
                return

    def conclusion(self) -> Json:
        """How it ended its turn on the work. Its answer to a later informational notification does not count."""
        state = self._task.state
        last = self._conversation.progress.ending if self._conversation and not state.get(TURN_ERROR) else None
        return state.get(CONCLUSION) or last

    def _wake(self, item: Notice) -> None:
        task, opening = self._task, ""
        with task.state.transaction():
            task.state[CONCLUSION] = self.conclusion() if item.is_informational else None
            task.state.discard(TURN_ERROR)
            if self._conversation is None:
                self._conversation = Conversation.start(task, CONVERSATION, self.overseer, "overseer")
                opening = self._introduction()
            self._conversation.begin_turn(self._conversation.progress.turn, opening + _prompt_for(item))
            self._notices.take(item)

    def _can_afford(self, news: str) -> bool:
        told = self._conversation.messages if self._conversation else [Prompt(self._introduction())]
        tools = [*built_in_tools(self.overseer.tools, read_only=True), *self._tools, *self._boundaries.tools()]
        needed = worst_case(self.overseer, [*told, Prompt(news)], Toolbox(self.overseer.tools, tools).schemas) or 0
        budgets = self._task.budget.enclosing(self.overseer)
        return not any(each.reserves and each.spent + needed > each.amount for each in budgets)

    def _introduction(self) -> str:
        task = self._task
        about = f"{task.row.path or task.row.name}. {task.spec.description}".strip()
        states = "\n".join(f"- {child.row.path}: {child.row.state}" for child in task.children.values())
        parts = [
            f"You oversee a workflow that a person wrote, and are woken when something needs you. It is {about}",
            *briefing.sections(("Its tasks, as they stand", states)),
            *briefing.constraints(task),
            *briefing.lessons(task, f"{about} {' '.join(task.children)}"),
        ]
        return "\n\n".join([*parts, "## What has happened\n"])

    async def _take_turn(self, conversation: Conversation) -> None:
        """A turn that fails is over, but the work that is under way need not suffer for it."""
        task = self._task
        await task.waits.hold_slot()
        try:
            await converse(
                self.overseer, conversation, self._boundaries, tools=self._tools, read_only=True, hooks=self.hooks
            )
        except TaskError as error:
            with task.state.transaction():
                conversation.end_turn()
                task.state[TURN_ERROR] = task.run.secrets.mask(str(error))
                task.state.discard(REFUSALS)
                task.warn(f"the Overseer's turn failed: {error}")


def _prompt_for(item: Notice) -> str:
    if item.child is None:
        return item.text + OTHERWISE
    return FAILED + item.text + (PLAN_AGAIN if item.child.row.origin is Origin.DELEGATED else WRITTEN)
