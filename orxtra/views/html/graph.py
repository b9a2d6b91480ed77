"""The graph of a run: a card for a task, a frame for a group, and small cells where there are too many for cards."""

from collections import deque
from dataclasses import dataclass, field
from math import ceil

from orxtra.views.html.layout import Box, Edge, arrange
from orxtra.views.html.nodes import Node

CARD_WIDTH, CARD_HEIGHT = 180, 72
PADDING, FRAME_HEADING = 12, 34
CELL, CELL_ROWS = 13, 4
WIDE_CARD, WIDE_CELL_ROWS = 1064, 12  # for a run with too many tasks at its top
MOST_CARDS = 120


@dataclass(frozen=True)
class Cell:
    node: Node  # the most urgent of those that it stands for
    x: float
    y: float


@dataclass(eq=False, kw_only=True)
class Shape(Box):
    """Its contents are placed from its own corner, `inset` apart."""

    node: Node | None
    inset: tuple[float, float] = (0, 0)
    shapes: list["Shape"] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)


def graph(top: list[Node]) -> Shape:
    if not top or len(top) > MOST_CARDS:
        cells = _cells(top, WIDE_CARD, WIDE_CELL_ROWS)
        return Shape(WIDE_CARD, cells[-1].y + CELL if cells else 0, node=None, cells=cells)
    return _frame(None, top, _opened(top))


def _opened(top: list[Node]) -> set[Node]:
    """The groups whose children get cards: the outermost first, while there is room."""
    opened, room, pending = set(), MOST_CARDS - len(top), deque(top)
    while pending:
        node = pending.popleft()
        if node.task.kind != "for_each" and 0 < len(node.children) <= room:
            opened.add(node)
            room -= len(node.children)
            pending += node.children
    return opened


def _frame(group: Node | None, children: list[Node], opened: set[Node]) -> Shape:
    shapes = {node.name: _frame(node, node.children, opened) if node in opened else _card(node) for node in children}
    for node in children:
        shapes[node.name].after = [shapes[name] for name in node.task.depends_on if name in shapes]
    layout = arrange(list(shapes.values()))
    side, heading = (PADDING, FRAME_HEADING) if group else (0, 0)
    return Shape(
        layout.width + 2 * side,
        layout.height + heading + side,
        node=group,
        inset=(side, heading),
        shapes=list(shapes.values()),
        edges=layout.edges,
    )


def _card(node: Node) -> Shape:
    cells = _cells(node.children, CARD_WIDTH - 2 * PADDING, CELL_ROWS)
    height = CARD_HEIGHT + (cells[-1].y + CELL + PADDING - 4 if cells else 0)
    return Shape(CARD_WIDTH, height, node=node, inset=(PADDING, CARD_HEIGHT - 2), cells=cells)


def _cells(nodes: list[Node], width: int, rows: int) -> list[Cell]:
    """With more tasks than cells, a cell stands for several, so that one failure in ten thousand still shows."""
    across = width // CELL
    each = ceil(len(nodes) / (across * rows)) or 1
    shares = (nodes[start : start + each] for start in range(0, len(nodes), each))
    return [
        Cell(min(share, key=lambda node: node.urgency), place % across * CELL, place // across * CELL)
        for place, share in enumerate(shares)
    ]
