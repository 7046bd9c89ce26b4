"""Where a graph's boxes and edges go. It runs in a worker: it can take seconds, and the engine can abort."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from qtquant.formats.tflite.lookup import DECODE
from qtquant.graph import Graph, Model, Node
from qtquant.numerics.arrays import Array
from qtquant.progress import Progress

BOX_WIDTH, BOX_HEIGHT = 164.0, 40.0
_COLUMN, _ROW = BOX_WIDTH + 22, BOX_HEIGHT + 28
# An edge that spans more rows than this is drawn straight, and takes no room in those between.
_LONGEST_ROUTED = 24


@dataclass(frozen=True)
class Layout:
    """Boxes are the drawn nodes in order, then its inputs, then its outputs."""

    centres: Array
    # For each edge: the boxes that it joins, its tensor, and where its corners lie in `corners`.
    ends: Array
    tensors: tuple[str, ...]
    spans: Array
    corners: Array


def drawn_nodes(graph: Graph) -> tuple[Node, ...]:
    """A node that only unpacks a constant is part of the layer that reads it."""

    def unpacks(node: Node) -> bool:
        constant = node.kind in ("DEQUANTIZE", DECODE) and all(graph.tensors[name].is_constant for name in node.inputs)
        return constant and node.output not in graph.outputs

    return tuple(node for node in graph.nodes if not unpacks(node))


def _edges(graph: Graph) -> dict[tuple[int, int], str]:
    count = len(graph.nodes)
    sources = {name: count + at for at, name in enumerate(graph.inputs)}
    sources |= {name: at for at, node in enumerate(graph.nodes) for name in node.outputs}
    readers = [(at, name) for at, node in enumerate(graph.nodes) for name in node.inputs]
    readers += [(count + len(graph.inputs) + at, name) for at, name in enumerate(graph.outputs)]
    return {(sources[name], at): name for at, name in readers if name in sources}


def _rows(edges: list[tuple[int, int]], boxes: int) -> list[int]:
    """Each box goes right below its lowest source, and one without sources right above its highest reader."""
    rows = [0] * boxes
    for source, target in edges:
        rows[target] = max(rows[target], rows[source] + 1)
    fed, highest = {target for _, target in edges}, dict[int, int]()
    for source, target in edges:
        highest[source] = min(highest.get(source, boxes), rows[target])
    return [highest[box] - 1 if box in highest and box not in fed else row for box, row in enumerate(rows)]


def lay_out(model: Model, *, progress: Progress) -> Layout:
    from fast_sugiyama import from_edges

    graph = replace(model.main, nodes=drawn_nodes(model.main))
    edges, boxes = _edges(graph), len(graph.nodes) + len(graph.inputs) + len(graph.outputs)
    rows = _rows(list(edges), boxes)
    # Each edge gets a waypoint in every row that it crosses, so the engine has only to order and space them.
    paths = {}
    for source, target in edges:
        between = range(rows[source] + 1, rows[target])
        if len(between) <= _LONGEST_ROUTED:
            paths[source, target] = [source, *range(len(rows), len(rows) + len(between)), target]
            rows += between
    links = [link for path in paths.values() for link in pairwise(path)]
    xs, left = np.full(len(rows), np.nan), 0.0
    for positions, *_ in from_edges(links, vertex_spacing=int(_COLUMN), dummy_vertices=False) if links else ():
        vertices, places = zip(*positions, strict=True)
        across = np.array(places)[:, 0]
        xs[list(vertices)] = across - across.min() + left
        left = np.nanmax(xs) + _COLUMN
    alone: defaultdict[int, int] = defaultdict(int)
    for box in np.flatnonzero(np.isnan(xs)):
        xs[box] = left + alone[rows[box]] * _COLUMN
        alone[rows[box]] += 1
    points = np.column_stack([xs, np.array(rows) * _ROW])
    routes = [paths.get(edge, list(edge)) for edge in edges]
    stops = np.cumsum([0, *map(len, routes)])
    corners = points[[vertex for route in routes for vertex in route]]
    return Layout(
        points[:boxes],
        np.array(list(edges), int).reshape(-1, 2),
        tuple(edges.values()),
        np.column_stack([stops[:-1], stops[1:]]),
        corners,
    )
