"""The check of a written plan. Micro trusts it, so two live tensors in one place would be silently wrong."""

from collections.abc import Iterator
from itertools import combinations

from qtquant.backends.arena.buffers import takes_arena
from qtquant.backends.arena.builds import ALIGNMENT
from qtquant.formats.tflite.memory_plan import METADATA_NAME, UNPLANNED, plan_of
from qtquant.graph import Graph, Model
from qtquant.passes.memory.sharing import shared_inputs


def plan_problems(model: Model) -> Iterator[str]:
    """It follows the graph itself, and so rests on none of the planner's lifetimes."""
    if METADATA_NAME not in model.metadata:
        return
    plan, graph = plan_of(model), model.main
    if plan is None or len(model.graphs) > 1:
        yield "it does not have one offset for each tensor of one graph"
        return
    offsets = {name: offset for name, offset in zip(graph.tensors, plan, strict=True) if offset != UNPLANNED}
    for name, offset in offsets.items():
        if offset < 0 or offset % ALIGNMENT or not takes_arena(graph.tensors[name]):
            yield f"'{name}' cannot lie at {offset}"
    unread = {name: len(graph.consumers(name)) + (name in graph.outputs) for name in graph.tensors}
    yield from _overlaps(graph, offsets, graph.inputs, allowed=set())
    alive = [name for name in graph.inputs if unread[name]]
    for node in graph.nodes:
        for name in filter(None, set(node.inputs)):
            unread[name] -= 1
        dying = [name for name in alive if not unread[name]]
        allowed = {
            (name, node.output)
            for name, offset in shared_inputs(graph, node, dying).items()
            if offsets.get(name) == offsets.get(node.output, 0) + offset
        }
        alive += node.outputs
        yield from _overlaps(graph, offsets, tuple(alive), allowed)
        alive = [name for name in alive if unread[name]]


def _overlaps(
    graph: Graph, offsets: dict[str, int], alive: tuple[str, ...], allowed: set[tuple[str, str]]
) -> Iterator[str]:
    """`allowed` holds pairs of an older tensor and a newer."""
    for older, newer in combinations([name for name in dict.fromkeys(alive) if name in offsets], 2):
        start = max(offsets[older], offsets[newer])
        end = min(offsets[name] + graph.tensors[name].nbytes for name in (older, newer))
        if start < end and (older, newer) not in allowed:
            yield f"'{older}' and '{newer}' overlap while both are alive"
