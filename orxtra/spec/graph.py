"""The dependencies among the tasks of one group, as a networkx graph.

networkx takes a fifth of a start to import, so each function that has a question for it imports it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from orxtra.spec.documents import SourceLocation

if TYPE_CHECKING:
    from networkx import DiGraph


def dependency_graph(depends_on: Mapping[str, Sequence[str]]) -> "DiGraph[str]":
    """Edges point the way that work flows. A task with no edge is left out, so a large fan-out costs nothing."""
    import networkx

    graph: DiGraph[str] = networkx.DiGraph()
    graph.add_edges_from((before, name) for name, earlier in depends_on.items() for before in earlier)
    return graph


class Graph:
    """Answers the loader's questions about a group's dependencies."""

    def __init__(self, depends_on: Mapping[str, tuple[str, ...]]) -> None:
        self.depends_on = depends_on

    def waits_for(self, task: str, other: str) -> bool:
        """Directly or through others. With a cycle, which is reported by itself, the answer is always yes."""
        if other in self.depends_on.get(task, ()) or not self._is_acyclic:
            return True
        return bool(self._ancestors.get(task, 0) & self._bits[other])

    def alongside(self, tasks: Iterable[str], others: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each of `tasks` that may run at the same time as one of `others`, with the first such."""
        names, descendants = list(self._bits), self._reachable(self._graph.reverse(copy=False))
        candidates = sum(self._bits[name] for name in others)
        for name in tasks:
            if free := candidates & ~(self._ancestors.get(name, 0) | descendants.get(name, 0) | self._bits[name]):
                yield name, names[(free & -free).bit_length() - 1]

    def cycles(self) -> Iterator[list[str]]:
        """One path for each set of tasks that wait for each other. It ends where it began."""
        if self._is_acyclic:
            return
        import networkx

        graph = self._graph.reverse()
        position = {name: index for index, name in enumerate(self.depends_on)}
        for component in networkx.strongly_connected_components(graph):
            first = min(component, key=lambda name: position.get(name, 0))
            if onward := [name for name in self.depends_on.get(first, ()) if name in component]:
                yield [first, *networkx.shortest_path(graph.subgraph(component), onward[0], first)]

    def generations(self) -> list[list[str]]:
        """The tasks in steps: those of one step depend only on earlier steps, so they can run in parallel."""
        import networkx

        step_of = {name: n for n, step in enumerate(networkx.topological_generations(self._graph)) for name in step}
        steps: list[list[str]] = [[] for _ in range(max(step_of.values(), default=0) + 1)]
        for name in self.depends_on:
            steps[step_of.get(name, 0)].append(name)
        return steps

    @cached_property
    def _graph(self) -> "DiGraph[str]":
        return dependency_graph(self.depends_on)

    @cached_property
    def _is_acyclic(self) -> bool:
        position = {name: index for index, name in enumerate(self.depends_on)}
        if all(position.get(before, -1) < position[name] for name in position for before in self.depends_on[name]):
            return True  # each is written after all that it waits for
        import networkx

        return networkx.is_directed_acyclic_graph(self._graph)

    @cached_property
    def _bits(self) -> dict[str, int]:
        return {name: 1 << index for index, name in enumerate(self.depends_on)}

    @cached_property
    def _ancestors(self) -> dict[str, int]:
        return self._reachable(self._graph)

    def _reachable(self, graph: "DiGraph[str]") -> dict[str, int]:
        """For each task, a bit for every task that leads to it. `networkx.ancestors` for each would be quadratic."""
        import networkx

        found: dict[str, int] = {}
        for name in networkx.topological_sort(graph):
            found[name] = 0
            for before in graph.pred[name]:
                found[name] |= found[before] | self._bits[before]
        return found


def sibling_graph(tasks: SourceLocation, *, sequential: bool = False) -> tuple[Graph, list[SourceLocation]]:
    """The graph and the place of each task, read before the tasks so that any can name any other.

    Values of the wrong type are passed over: reading the task reports them.
    """
    locations = []
    by_name: dict[str, SourceLocation] = {}
    for index, table in enumerate(tasks.value):
        location = tasks.at(index)
        if not isinstance(table, dict):
            location.error(f"each task must be a table, not {table!r}")
            continue
        name = written_name(location)
        locations.append(location := location.in_task(name))
        if by_name.setdefault(name, location) is not location:
            location.at("name").error("this name is used twice among its siblings")

    depends_on: dict[str, tuple[str, ...]] = {}
    previous: list[str] = []
    for name, location in by_name.items():
        depends_on[name] = tuple(dict.fromkeys(previous + known_dependencies(location, by_name)))
        previous = [name] if sequential else []

    graph = Graph(depends_on)
    for cycle in graph.cycles():
        note = " (in a sequential group, each task depends on the one before)" if sequential else ""
        by_name[cycle[0]].at("depends_on").error(f"its dependencies form a cycle: {' -> '.join(cycle)}{note}")
    return graph, locations


def written_name(task: SourceLocation) -> str:
    name = task.value.get("name")
    return name if isinstance(name, str) and name else f"#{int(task.path[-1]) + 1 if task.path else 1}"


def known_dependencies(task: SourceLocation, siblings: Collection[str]) -> list[str]:
    written = task.value.get("depends_on", [])
    known = []
    for index, name in enumerate(written if isinstance(written, list) else [written]):
        if isinstance(name, str) and name in siblings:
            known.append(name)
        elif isinstance(name, str):
            advice = '; several are written ["a", "b"]' if "," in name else task.suggestion(name, siblings)
            task.at("depends_on", index).error(f"it depends on {name!r}, which is not one of its siblings{advice}")
    return known
