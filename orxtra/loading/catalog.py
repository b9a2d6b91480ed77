"""The kinds of task and check that a file can name. To add one, write its module, and give it a key and a case here.

Each is imported when a workflow first uses its key, so a run of plain commands never loads the agent's code.
"""

from functools import cache

from orxtra.spec.task_spec import Action, Check

TASK_KINDS = ("command", "callable", "agent", "subtasks", "workflow", "ask", "wait_for", "debate", "best_of", "goal")
"""The keys that make a task one of a kind."""

CHECK_KINDS = ("commands", "scripts", "tests", "workflows", "agents", "ask")
"""The keys under `prechecks` and `postchecks`, in the order in which the checks run."""


@cache
def task_kind(key: str) -> type[Action]:
    match key:
        case "command":
            from orxtra.kinds.command import RunCommand

            return RunCommand
        case "callable":
            from orxtra.kinds.function import CallFunction

            return CallFunction
        case "agent":
            from orxtra.kinds.agent import RunAgent

            return RunAgent
        case "subtasks":
            from orxtra.kinds.group import RunGroup

            return RunGroup
        case "workflow":
            from orxtra.kinds.group import WorkflowFromFile

            return WorkflowFromFile
        case "ask":
            from orxtra.kinds.ask import AskPerson

            return AskPerson
        case "wait_for":
            from orxtra.kinds.wait_for import AwaitEvent

            return AwaitEvent
        case "debate":
            from orxtra.kinds.debate import Debate

            return Debate
        case "best_of":
            from orxtra.kinds.best_of import BestOf

            return BestOf
        case "goal":
            from orxtra.agents.teams.overseer import PursueGoal

            return PursueGoal
    raise KeyError(key)


@cache
def check_kind(key: str) -> type[Check]:
    match key:
        case "commands":
            from orxtra.checks.command import CommandCheck

            return CommandCheck
        case "scripts":
            from orxtra.checks.script import ScriptCheck

            return ScriptCheck
        case "tests":
            from orxtra.checks.tests.kind import TestsCheck

            return TestsCheck
        case "workflows":
            from orxtra.checks.workflow import WorkflowCheck

            return WorkflowCheck
        case "agents":
            from orxtra.checks.review import AgentCheck

            return AgentCheck
        case "ask":
            from orxtra.checks.ask import AskCheck

            return AskCheck
    raise KeyError(key)
