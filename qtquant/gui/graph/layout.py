"""Where a graph's boxes and edges go. It runs in a worker: it can take seconds, and the engine can abort."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import Graph, Model, Node, Op
from qtquant.gui.graph.outline import Block, positions
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress

BOX_WIDTH, BOX_HEIGHT = 184.0, 38.0
_COLUMN_PITCH = BOX_WIDTH + 22
# Of a column, for one that only edges run through.
_LANE_SHARE = 0.15
_ROW_PITCH = BOX_HEIGHT + 19
# An edge that spans more rows than this is drawn straight, and takes no room in those between.
_LONGEST_ROUTED = 24

# The boxes at an edge's source and target.
_Edge = tuple[int, int]


class Box(NamedTuple):
    # Indices among the graph's nodes: one, or all that are in a folded block.
    nodes: tuple[int, ...]
    # That of its first node in the source's order.
    position: int
    # Its index among the folded blocks, if it is one.
    block: int | None = None


@dataclass(frozen=True)
class Layout:
    """Boxes are numbered: those of nodes and blocks in order, then the graph's inputs, then its outputs."""

    boxes: tuple[Box, ...]
    # For each of the graph's nodes, in the source's order.
    positions: tuple[int, ...]
    centres: Array
    # For each edge: the boxes that it joins, its tensor, and where its corners lie in `corners`.
    ends: Array
    tensors: tuple[str, ...]
    spans: Array
    corners: Array


def _unpacks(graph: Graph, node: Node) -> bool:
    """A node that only unpacks a constant gets no box. It counts as part of the layer that reads it."""
    widens = node.op is Op.DEQUANTIZE or node.custom_code == DECODE
    return widens and all(graph.tensors[name].is_constant for name in node.inputs) and node.output not in graph.outputs


def _boxes(graph: Graph, node_positions: Sequence[int], folded: Sequence[Block]) -> list[Box]:
    """In an order in which every edge leads onwards."""
    block_at = {position: index for index, block in enumerate(folded) for position in range(block.start, block.stop)}
    members: defaultdict[int, list[int]] = defaultdict(list)
    boxes = []
    for index, position in enumerate(node_positions):
        if position in block_at:
            members[block_at[position]].append(index)
        elif not _unpacks(graph, graph.nodes[index]):
            boxes.append(Box((index,), position))
    for block, nodes in members.items():
        drawn = [index for index in nodes if not _unpacks(graph, graph.nodes[index])]
        if len(drawn) > 1:
            boxes.append(Box(tuple(nodes), folded[block].start, block))
        else:
            # Fusion has left nothing to fold.
            boxes += [Box((index,), node_positions[index]) for index in drawn]
    return sorted(boxes, key=lambda box: (box.position, box.nodes))


def _edges(graph: Graph, boxes: Sequence[Box]) -> dict[_Edge, str]:
    """Each edge with the name of a tensor that it carries."""
    first_input = len(boxes)
    first_output = first_input + len(graph.inputs)
    sources = {name: box for box, name in enumerate(graph.inputs, first_input)}
    readers = []
    for number, box in enumerate(boxes):
        for node in (graph.nodes[index] for index in box.nodes):
            if not _unpacks(graph, node):
                sources |= dict.fromkeys(node.outputs, number)
                readers += [(number, name) for name in node.inputs]
    readers += enumerate(graph.outputs, first_output)
    return {(sources[name], reader): name for reader, name in readers if sources.get(name, reader) != reader}


def _rows(edges: list[_Edge], box_count: int) -> list[int]:
    """Each box's row: right below its lowest source, or without sources right above its highest reader."""
    rows = [0] * box_count
    for source, target in edges:
        rows[target] = max(rows[target], rows[source] + 1)
    targets = {target for _, target in edges}
    reader_rows = defaultdict(list)
    for source, target in edges:
        if source not in targets:
            reader_rows[source].append(rows[target])
    for source, below in reader_rows.items():
        rows[source] = min(below) - 1
    return rows


def _route(edges: list[_Edge], box_rows: list[int]) -> tuple[dict[_Edge, list[int]], list[int]]:
    """The vertices along each routed edge, and every vertex's row. Vertices are the boxes and then the waypoints.

    An edge gets a waypoint in every row that it crosses, so the engine has only to order and space them. Edges from
    one box share theirs, or a mask that every block reads would take a column for each.
    """
    paths, waypoints = {}, dict[tuple[int, int], int]()
    for source, target in edges:
        crossed_rows = range(box_rows[source] + 1, box_rows[target])
        if len(crossed_rows) <= _LONGEST_ROUTED:
            own = [waypoints.setdefault((source, row), len(box_rows) + len(waypoints)) for row in crossed_rows]
            paths[source, target] = [source, *own, target]
    return paths, [*box_rows, *(row for _, row in waypoints)]


def _x_positions(paths: Iterable[list[int]], rows: list[int]) -> Array:
    """Each vertex's x. Connected parts stand side by side, and vertices on no path to the right of them all."""
    from fast_sugiyama import from_edges

    links = list(dict.fromkeys(link for path in paths for link in pairwise(path)))
    parts = from_edges(links, vertex_spacing=int(_COLUMN_PITCH), dummy_vertices=False) if links else ()
    xs = np.full(len(rows), np.nan)
    left = 0.0
    for placed, *_ in parts:
        vertices, points = zip(*placed, strict=True)
        part_xs = np.array(points)[:, 0]
        xs[list(vertices)] = part_xs - part_xs.min() + left
        left = np.nanmax(xs) + _COLUMN_PITCH
    placed_in_row: defaultdict[int, int] = defaultdict(int)
    for vertex in np.flatnonzero(np.isnan(xs)):
        xs[vertex] = left + placed_in_row[rows[vertex]] * _COLUMN_PITCH
        placed_in_row[rows[vertex]] += 1
    return xs


def _with_spine(xs: Array, rows: list[int], boxes: Sequence[Box], box_count: int) -> Array:
    """Folded blocks that have a row to themselves stand in line. The engine would straighten what bypasses them."""
    in_row = Counter(rows[:box_count])
    spine = [number for number, box in enumerate(boxes) if box.block is not None and in_row[rows[number]] == 1]
    shifts = np.zeros(max(rows, default=0) + 1)
    if spine:
        shifts[np.take(rows, spine)] = np.median(xs[:box_count]) - xs[spine]
    return np.asarray(xs + shifts[rows])


def _narrowed(xs: Array, box_count: int) -> Array:
    """The engine gives a waypoint a whole column. Where no box stands in one, most of its width goes."""
    boxes = np.unique(xs[:box_count])
    borders = np.unique([*xs, *(boxes - _COLUMN_PITCH / 2), *(boxes + _COLUMN_PITCH / 2)])
    middles = (borders[1:] + borders[:-1]) / 2
    has_box = np.searchsorted(boxes, middles + _COLUMN_PITCH / 2) > np.searchsorted(boxes, middles - _COLUMN_PITCH / 2)
    widths = np.diff(borders) * np.where(has_box, 1, _LANE_SHARE)
    return np.asarray(np.interp(xs, borders, np.concatenate([[0], np.cumsum(widths)])))


def lay_out(source: Model, model: Model, folded: Sequence[Block], *, progress: Progress) -> Layout:
    """`folded` are blocks of the source, none within another."""
    graph = model.main
    node_positions = positions(source.main, graph)
    boxes = _boxes(graph, node_positions, folded)
    tensors = _edges(graph, boxes)
    edges = list(tensors)
    box_count = len(boxes) + len(graph.inputs) + len(graph.outputs)
    paths, rows = _route(edges, _rows(edges, box_count))
    xs = _narrowed(_with_spine(_x_positions(paths.values(), rows), rows, boxes, box_count), box_count)
    points = np.column_stack([xs, np.array(rows) * _ROW_PITCH])
    routes = [paths.get(edge, list(edge)) for edge in edges]
    offsets = np.cumsum([0, *map(len, routes)])
    return Layout(
        boxes=tuple(boxes),
        positions=tuple(node_positions),
        centres=points[:box_count],
        ends=np.array(edges, int).reshape(-1, 2),
        tensors=tuple(tensors.values()),
        spans=np.column_stack([offsets[:-1], offsets[1:]]),
        corners=points[[vertex for route in routes for vertex in route]],
    )
