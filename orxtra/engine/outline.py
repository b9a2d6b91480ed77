"""A stored run's tasks, each with its plan, for those who read a run without running it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from orxtra.core.states import Origin
from orxtra.engine.tree import by_parent, written_spec
from orxtra.spec.agents import TeamSpec
from orxtra.spec.delegated import load_delegated
from orxtra.spec.plan import RunAgent, TaskSpec
from orxtra.store.store import Store
from orxtra.store.tasks import TaskRow


@dataclass
class Outline:
    row: TaskRow
    spec: TaskSpec
    children: dict[str, "Outline"] = field(default_factory=dict)

    def all(self) -> Iterator["Outline"]:
        yield self
        for child in self.children.values():
            yield from child.all()


def outline(store: Store, run_id: str, root: TaskSpec) -> Outline:
    rows = by_parent(list(store.tasks.current(run_id)))

    def grow(row: TaskRow, spec: TaskSpec, team: TeamSpec | None) -> Outline:
        agent_team = spec.action.agent.team if isinstance(spec.action, RunAgent) else None
        grown, team = Outline(row, spec), spec.team or agent_team or team
        for each in rows.get(row.id, ()):
            if each.origin is Origin.DELEGATED:
                inner: TaskSpec | None = load_delegated(each.source, team=team, siblings=grown.children)
            else:
                inner = written_spec(spec, each.name, each.origin)
            assert inner, f"{each.path} is not in the run's plan"
            grown.children[each.name] = grow(each, inner, team)
        return grown

    return grow(rows[None][0], root, None)
