"""The dependencies among the tasks of one group."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from networkx import DiGraph


class Graph:
    def __init__(self, depends_on: Mapping[str, tuple[str, ...]]) -> None:
        self.depends_on = depends_on

    def waits_for(self, task: str, other: str) -> bool:
        """Directly or through others. With a cycle, which is reported by itself, the answer is always yes."""
        if other in self.depends_on.get(task, ()) or self._order is None:
            return True
        return bool(self._upstream.get(task, 0) >> self._order[other] & 1)

    def alongside(self, tasks: Iterable[str], others: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each of `tasks` that may run at the same time as one of `others`, with the first such."""
        order = self._order or {}
        names = list(order)
        candidates = sum(1 << order[name] for name in others)
        for name in tasks:
            if free := candidates & ~(self._upstream[name] | self._downstream[name] | 1 << order[name]):
                yield name, names[(free & -free).bit_length() - 1]

    def cycles(self) -> Iterator[list[str]]:
        """One path for each knot of tasks that wait for each other. It ends where it began."""
        if self._order is not None:
            return
        import networkx

        graph = self.as_networkx().reverse()
        position = {name: index for index, name in enumerate(self.depends_on)}
        for knot in networkx.strongly_connected_components(graph):
            first = min(knot, key=lambda name: position.get(name, 0))
            if onward := [name for name in self.depends_on.get(first, ()) if name in knot]:
                yield [first, *networkx.shortest_path(graph.subgraph(knot), onward[0], first)]

    def as_networkx(self) -> "DiGraph[str]":
        """Edges point the way that work flows. networkx takes longer to import than a small run does to finish."""
        import networkx

        graph: DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self.depends_on)
        graph.add_edges_from((before, name) for name, earlier in self.depends_on.items() for before in earlier)
        return graph

    @cached_property
    def _order(self) -> dict[str, int] | None:
        try:
            return {name: index for index, name in enumerate(TopologicalSorter(self.depends_on).static_order())}
        except CycleError:
            return None

    @cached_property
    def _upstream(self) -> dict[str, int]:
        """For each task, a bit for every task that it waits for. A search for each question would be quadratic."""
        order = self._order or {}
        upstream = dict.fromkeys(order, 0)
        for name in order:
            for before in self.depends_on.get(name, ()):
                upstream[name] |= upstream[before] | 1 << order[before]
        return upstream

    @cached_property
    def _downstream(self) -> dict[str, int]:
        order = self._order or {}
        downstream = dict.fromkeys(order, 0)
        for name in reversed(order):
            for before in self.depends_on.get(name, ()):
                downstream[before] |= downstream[name] | 1 << order[name]
        return downstream
