"""Tasks that a model asks for. They are checked as a file would be, and can name only what its team offers."""

from collections.abc import Collection

from orxtra.checks.command import CommandCheck
from orxtra.core.data import Json
from orxtra.core.limits import MAX_NESTING
from orxtra.kinds.agent import OwnSubtask, RunAgent
from orxtra.kinds.group import RunGroup
from orxtra.kinds.wait_for import AwaitEvent
from orxtra.spec.agents import Policies, TeamSpec
from orxtra.spec.documents import ErrorReport, SourceLocation
from orxtra.spec.graph import Graph, known_dependencies, sibling_graph, written_name
from orxtra.spec.keys import validated
from orxtra.spec.placeholders import NameScope, parse_template
from orxtra.spec.task_spec import Action, TaskSpec
from orxtra.spec.values import Name, Shape, Strings, Tasks, Text, TimeLimit


class Delegated(Shape):
    """The arguments with which a model creates a task. Models write null for what they leave out."""

    name: Name
    depends_on: Strings | None = None
    checks: Strings | None = None


class DelegatedTask(Delegated):
    task_prompt: Text
    agent: str | None = None


class DelegatedGroup(Delegated):
    goal: str | None = None
    tasks: Tasks


class DelegatedWait(Delegated):
    event: Text
    timeout: TimeLimit | None = None


def load_delegated(table: dict[str, Json], *, team: TeamSpec | None, siblings: Collection[str]) -> TaskSpec:
    """From the arguments of `create_task`, `create_workflow` or `create_wait_for`. Raises `Refused`."""
    report = ErrorReport()
    location = report.data(table)
    name = written_name(location)
    location = location.in_task(name)
    if name in siblings:
        location.error("there is already a task of this name: choose another")
    graph = Graph({**dict.fromkeys(siblings, ()), name: tuple(dict.fromkeys(known_dependencies(location, siblings)))})
    task = _Builder(team).task(location, NameScope(built_ins=False).child(name, graph), depth=1)
    if not task or report.problems:
        raise report.refusal()
    return task


class _Builder:
    def __init__(self, team: TeamSpec | None) -> None:
        self._agents = team.agents if team else {}
        self._checks = team.checks if team else {}
        self._policies = team.policies if team else Policies()
        self._tasks = 0

    def task(self, location: SourceLocation, scope: NameScope, depth: int) -> TaskSpec | None:
        keys = {key for key, value in location.value.items() if value is not None}
        shape = DelegatedGroup if "tasks" in keys else DelegatedWait if "event" in keys else DelegatedTask
        written = validated(shape, location)
        action: Action | None
        description, timeout = "", None
        match written:
            case DelegatedGroup():
                action, description = self._group(location, scope, depth), written.goal or ""
            case DelegatedWait():
                action, timeout = AwaitEvent(type=written.event), written.timeout
            case DelegatedTask():
                action = self._work(written, location, scope)
            case _:
                return None
        checks = self._named_checks(written.checks or [], location)
        assert scope.siblings
        if not action:
            return None
        return TaskSpec(
            name=written.name,
            action=action,
            description=description,
            depends_on=scope.siblings.depends_on[scope.name],
            postchecks=checks,
            timeout=timeout,
            retry=self._policies.retry if action.agent else 0,
            backoff=self._policies.backoff,
        )

    def _group(self, location: SourceLocation, scope: NameScope, depth: int) -> Action | None:
        self._tasks += len(location.value["tasks"])
        if self._tasks > self._policies.max_tasks:
            location.error(f"too many tasks: the team's `max_tasks` allows {self._policies.max_tasks}")
            return None
        if depth >= MAX_NESTING:
            location.error(f"its tasks are nested deeper than the limit of {MAX_NESTING}")
            return None
        graph, locations = sibling_graph(location.at("tasks"))
        children = [self.task(each, scope.child(written_name(each), graph), depth + 1) for each in locations]
        return RunGroup(children={child.name: child for child in children if child})

    def _work(self, written: DelegatedTask, location: SourceLocation, scope: NameScope) -> Action | None:
        prompt = parse_template(written.task_prompt, location, scope, lenient=True)
        if not written.agent:
            return OwnSubtask(prompt=prompt)
        if written.agent not in self._agents:
            _refuse_name("agent", written.agent, self._agents, location)
            return None
        return RunAgent(agent=self._agents[written.agent], prompt=prompt)

    def _named_checks(self, names: list[str], location: SourceLocation) -> tuple[CommandCheck, ...]:
        for name in names:
            if name not in self._checks:
                _refuse_name("check", name, self._checks, location)
        return tuple(
            CommandCheck(named=name, run=self._checks[name]) for name in dict.fromkeys(names) if name in self._checks
        )


def _refuse_name(kind: str, name: str, known: Collection[str], location: SourceLocation) -> None:
    offered = f"the team's {kind}s are {', '.join(known)}" if known else f"you have no team with {kind}s to use"
    location.error(f"unknown {kind} {name!r}: {offered}")
