"""Laying out the arena ahead of time, and storing that in the file."""

from collections import defaultdict
from collections.abc import Sequence

from qtquant.backends.arena import Build, arena_of, device_arena
from qtquant.backends.arena.buffers import Buffer, Span, Timeline
from qtquant.backends.arena.placement import micro_offsets
from qtquant.formats.tflite.memory_plan import UNPLANNED, with_plan
from qtquant.graph import Graph, Model
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memory.packing import Piece, pack
from qtquant.passes.memory.settings import builds_setting, plans_memory
from qtquant.passes.memory.sharing import least_in_use, scratch_bytes, sharing_by_node
from qtquant.wording import counted, size_text


def planned(model: Model, builds: Sequence[Build]) -> Model:
    """With a plan, unless it has several graphs or does better without."""
    if len(model.graphs) > 1:
        return model
    # The search is not exhaustive, so Micro's own way may be as good, with its offsets stored or not.
    plans = with_plan(model, _packed_offsets(model, builds)), with_plan(model, _greedy_offsets(model)), model
    return min(plans, key=lambda one: sorted((arena_of(one, build).head for build in builds), reverse=True))


def _packed_offsets(model: Model, builds: Sequence[Build]) -> list[int]:
    graph = model.main
    names, places = list(graph.tensors), _places_in_results(graph)
    blocks: dict[str, dict[int, Piece]] = defaultdict(dict)
    for buffer in Timeline(model).tensor_buffers():
        assert buffer.tensor is not None
        host, offset = places.get(names[buffer.tensor], (names[buffer.tensor], 0))
        blocks[host][buffer.tensor] = Piece(offset, buffer.size, buffer.span)
    # Micro places scratch itself, in the lowest gap, so the plan only has to leave one.
    gaps = [
        [Piece(0, size, Span(step, step))]
        for step, node in enumerate(graph.nodes, 1)
        if (size := scratch_bytes(graph, node, builds))
    ]
    least = max(least_in_use(graph, builds), default=0)
    starts = pack([*(list(block.values()) for block in blocks.values()), *gaps], least)
    offsets = [UNPLANNED] * len(names)
    for block, start in zip(blocks.values(), starts, strict=False):
        for tensor, piece in block.items():
            offsets[tensor] = start + piece.offset
    return offsets


def _places_in_results(graph: Graph) -> dict[str, tuple[str, int]]:
    """For each tensor that lies inside a later one: the last of that line, and the offset in it."""
    places: dict[str, tuple[str, int]] = {}
    sharing = sharing_by_node(graph)
    for node in reversed(graph.nodes):
        for name, offset in sharing[node.name].items():
            host, start = places.get(node.output, (node.output, 0))
            places[name] = host, start + offset
    return places


def _greedy_offsets(model: Model) -> list[int]:
    timeline = Timeline(model)
    buffers: list[Buffer] = timeline.tensor_buffers() + timeline.scratch_buffers(Build.HOST)
    by_tensor = dict(zip((buffer.tensor for buffer in buffers), micro_offsets(buffers, None), strict=True))
    return [by_tensor.get(position, UNPLANNED) for position in range(len(model.main.tensors))]


def _plan(model: Model, context: Context[tuple[Build, ...]]) -> Model:
    builds = context.settings
    result = planned(model, builds)
    if result is model:
        has_one_graph = len(model.graphs) == 1
        several = "Micro lays out a model with loops, branches or several signatures by itself"
        context.declined("Micro's own plan is better than any that was found" if has_one_graph else several)
        return model
    before, after = (size_text(device_arena(one, builds).head) for one in (model, result))
    context.changed(f"Activations and scratch take {after}; by Micro's own plan, {before}")
    if in_place := [name for name, shared in sharing_by_node(model.main).items() if shared]:
        context.changed(f"{counted(len(in_place), 'operator')} may write in place", *in_place)
    return result


PLAN_MEMORY = Pass(
    id=PassId.PLAN_MEMORY,
    stage=Stage.PACKAGE,
    run=_plan,
    settings=builds_setting,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
    switch="memory.plan",
    applies=plans_memory,
)
