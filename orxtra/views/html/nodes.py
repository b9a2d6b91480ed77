"""A run's tasks as a tree, each with what its plan says that it does."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from orxtra.core.states import Origin, Reason, RunState, State
from orxtra.core.summary import TaskSummary
from orxtra.engine.tree import written_spec
from orxtra.operations.overview import Overview
from orxtra.spec.plan import AskPerson, AwaitEvent, CallFunction, PursueGoal, RunAgent, RunCommand, RunEach, TaskSpec
from orxtra.views.states import WAITS_FOR, Look, look

URGENCY = ("red", "yellow", "cyan", "magenta", "dim", "green")  # by style: what a person wants to see first
TOLERATED = Look("✗", "failed, allowed", "magenta")


@dataclass(eq=False, slots=True)
class Node:
    task: TaskSummary
    name: str
    spec: TaskSpec | None  # None for what an agent made
    depth: int
    look: Look
    children: list["Node"] = field(default_factory=list)

    @property
    def urgency(self) -> int:
        return URGENCY.index(self.look.style)

    @property
    def does(self) -> str:
        return _work(self.spec) or self.task.kind

    @property
    def seconds(self) -> float | None:
        skipped = self.task.state is State.SKIPPED
        return None if self.task.duration_ms is None or skipped else self.task.duration_ms / 1000

    @property
    def waits_for(self) -> str | None:
        return WAITS_FOR[self.task.reason] if self.task.reason and self.task.reason is not Reason.CHILD else None


def nodes_of(seen: Overview) -> dict[str, Node]:
    """By path, each after its parent."""
    nodes: dict[str, Node] = {}
    root = seen.plan.root if seen.plan else None
    for task in seen.run.tasks:
        parent = nodes.get(task.parent or "")
        around = parent.spec if parent else root
        name = task.path.rpartition("/")[2]
        origin = Origin.CHECK if name.startswith("check:") else Origin.ITEM if name.endswith("]") else Origin.PLAN
        spec = around and written_spec(around, name, origin)
        nodes[task.path] = Node(task, name, spec, parent.depth + 1 if parent else 0, _look(task, seen.run.state))
        if parent:
            parent.children.append(nodes[task.path])
    return nodes


def tally(nodes: Iterable[Node]) -> list[tuple[Look, int]]:
    """How many look alike, the most urgent first."""
    return sorted(Counter(node.look for node in nodes).items(), key=lambda pair: URGENCY.index(pair[0].style))


def _look(task: TaskSummary, run: RunState) -> Look:
    """What was at work when its run stopped is at work no longer."""
    if task.allowed_failure and task.state.failed:
        return TOLERATED
    begun = task.state is not State.CREATED and not task.state.ended
    return look(State.SUSPENDED, None) if begun and run is not RunState.RUNNING else look(task.state, task.reason)


def _work(spec: TaskSpec | None) -> str | None:
    match spec and spec.action:
        case RunEach(each=each):
            return _work(each)
        case RunCommand(command=command):
            return f"$ {command.written}"
        case CallFunction(target=target):
            return target
        case RunAgent(agent=agent):
            return f"agent {agent.name}"
        case AskPerson(options=options):
            return "approval" if options is None else "question"
        case AwaitEvent(type=awaited):
            return f"event {awaited}"
        case PursueGoal():
            return "goal"
    return None
