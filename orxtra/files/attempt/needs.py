"""What must be done about a task's changes to files. For a plain command nothing is, and no more is imported."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from orxtra.core.states import Origin
from orxtra.engine.context import AttemptContext, RunContext
from orxtra.spec.agents import AgentSpec
from orxtra.spec.plan import inside, walk
from orxtra.spec.task_spec import TaskSpec

WRITING_TOOLS = ("write", "edit", "delete", "create_task", "create_workflow")


@dataclass(frozen=True)
class Needs:
    guarded: bool  # it may change neither protected files, nor the run's definition, nor the code of its checks
    recorded: bool  # its folder is snapshotted after each step, for its diff and for `write_paths`
    confined: bool  # it has `write_paths`, and works by means that cannot be asked to keep to them


def needs_of(task: AttemptContext, agents: Collection[AgentSpec]) -> Needs | None:
    """`agents` are all that may come to do the task."""
    spec, action = task.spec, task.spec.action
    runs_programs = any(map(_runs_programs, agents))
    writes = runs_programs or any(_allows(agent, *WRITING_TOOLS) for agent in agents)
    confined = (action.runs_code or runs_programs) and _has_write_paths(task, agents)
    is_checked = not agents and bool(spec.postchecks or spec.constraints)
    guarded = (
        writes
        or any(_protects(each.spec) for each in (task.lineage() if spec.isolate else [task]))
        or (is_checked and any(each.action.runs_agents for each in walk(spec)))
    )
    recorded = (
        bool(writes or confined or spec.isolate or spec.write_paths or action.cost)
        or _protects(spec)
        or bool((spec.postchecks or spec.setup) and _has_write_paths(task, agents))  # a fix or a setup may stray
        or any(check.reviews for check in spec.postchecks)
        or task.run.shared(_ShownChanges).includes(task)
    )
    # A group whose checks fail takes its children's results out of the cache.
    is_cached = any(each.sources or each.generates for each in (walk(spec) if is_checked else [spec]))
    is_needed = guarded or recorded or is_cached or in_copy(task)
    return Needs(guarded, recorded, confined) if is_needed else None


def in_copy(task: AttemptContext) -> bool:
    return any(each.spec.isolate for each in task.lineage())


def _protects(spec: TaskSpec) -> bool:
    return bool(spec.protect) or any(check.runs_tests for check in spec.postchecks)


def _has_write_paths(task: AttemptContext, agents: Collection[AgentSpec]) -> bool:
    for each in task.lineage():
        if each.spec.write_paths or (each.agent and each.agent.write_paths is not None):
            return True
        if each.row.origin is Origin.CHECK:  # a check's workflow is not bound by what binds the task that it checks
            break
    return any(agent.write_paths is not None for agent in agents)


def _runs_programs(agent: AgentSpec) -> bool:
    return bool(agent.harness or agent.tools.python or agent.tools.mcp or _allows(agent, "shell"))


def _allows(agent: AgentSpec, *tools: str) -> bool:
    return any(fnmatchcase(tool, pattern) for tool in tools for pattern in agent.tools.allow)


class _ShownChanges:
    """Which plain commands and callables are recorded after all, since an `ask` or a `{TASK_diff}` shows them."""

    def __init__(self, run: RunContext) -> None:
        self._named = run.plan.named_diffs
        self._asks = _has_ask(run.plan.root) and os.access(run.workspace, os.W_OK)  # snapshots are kept there
        self._before_an_ask: dict[AttemptContext, set[str]] = {}  # by the parent

    def includes(self, task: AttemptContext) -> bool:
        """A group or a `for_each` is watched as a whole, which takes two snapshots however many tasks it has."""
        if not (self._named or self._asks) or task.row.origin is not Origin.PLAN or not (parent := task.parent):
            return False
        if self._asks and parent not in self._before_an_ask:
            import networkx  # slow to import, and few runs ask

            graph = parent.children.graph
            asking = [name for name, child in parent.children.items() if name in graph and _has_ask(child.spec)]
            layers = networkx.bfs_layers(graph.reverse(copy=False), asking)
            self._before_an_ask[parent] = {each for layer in layers for name in layer for each in graph.pred[name]}
        shown = task.row.name in self._named or task.row.name in self._before_an_ask.get(parent, ())
        return shown and _runs_code_in_place(task.spec)


def _has_ask(spec: TaskSpec) -> bool:
    return any(each.action.asks_person for each in walk(spec))


def _runs_code_in_place(spec: TaskSpec) -> bool:
    return not spec.isolate and (spec.action.runs_code or any(map(_runs_code_in_place, inside(spec))))
