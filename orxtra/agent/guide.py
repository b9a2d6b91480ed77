"""Where a higher layer can steer agents. This plain guide steers nothing: teams and the Overseer override it."""

from collections.abc import Sequence

from orxtra.agent.tools.tool import Tool, Use
from orxtra.core.data import Json
from orxtra.engine.task import Task
from orxtra.spec.agents import AgentSpec
from orxtra.spec.plan import TaskSpec


class Guide:
    def choose_agent(self, task: Task, named: AgentSpec) -> AgentSpec:
        """Who makes this attempt. It is asked again after a pause, and must then give the same answer."""
        return named

    async def brief(self, task: Task, prompt: str) -> str:
        """The prompt to give. It is asked once for each attempt, unless the process dies before that is stored."""
        return prompt

    def extra_tools(self, task: Task, agent: AgentSpec) -> Sequence[Tool]:
        """More tools for the agent that works on a task, whatever its file allows."""
        return ()

    async def vet(self, use: Use, table: dict[str, Json], child: TaskSpec) -> dict[str, Json]:
        """The table of a valid child that an agent asks for, perhaps amended. A `TaskError` goes to the model."""
        return table

    async def before_request(self, task: Task) -> None:
        """It may wait, as for a person to raise a limit."""


PLAIN_GUIDE = Guide()
