"""A model's whole arena, under one build of Micro or the most demanding of several."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from qtquant.backends.arena.buffers import Timeline
from qtquant.backends.arena.builds import ALIGNMENT, Build
from qtquant.backends.arena.lasting import lasting_bytes
from qtquant.backends.arena.placement import covered_bytes, micro_offsets
from qtquant.formats.tflite.memory_plan import plan_of
from qtquant.graph import Model

# While Micro prepares and plans, it borrows the head for a record of each tensor and of each buffer to place.
_PLANNER_BYTES_A_BUFFER = 40
_PLANNER_POINTERS_A_TENSOR, _PLANNER_BYTES_A_TENSOR = 2, 16
_SCRATCH_REQUESTS, _REQUEST_BYTES = 12, 16


@dataclass(frozen=True)
class Arena:
    """In bytes."""

    head: int
    tail: int
    # What Micro needs in place of the head while it starts. It exceeds the head only where activations are tiny.
    startup: int
    # By node of the main graph: the activations and scratch that are alive while it runs.
    in_use: Mapping[str, int]

    @property
    def used(self) -> int:
        """What Micro reports once it has started."""
        return self.head + self.tail

    @property
    def needed(self) -> int:
        """What an application must give it, in an array that need not be aligned."""
        return max(self.head, self.startup) + self.tail + 2 * ALIGNMENT


def arena_of(model: Model, build: Build) -> Arena:
    """With the model's own plan, if it has one."""
    timeline = Timeline(model)
    scratch = timeline.scratch_buffers(build)
    buffers = timeline.tensor_buffers() + scratch
    offsets = micro_offsets(buffers, plan_of(model))
    by_step = defaultdict(list)
    for buffer, offset in zip(buffers, offsets, strict=True):
        for step in buffer.span.steps:
            by_step[step].append((offset, offset + buffer.size))
    in_use = {}
    for node in model.main.nodes:
        in_use[node.name] = max(covered_bytes(by_step[step]) for step in timeline.nodes[0, node.name].steps)
    return Arena(
        head=max((end for extents in by_step.values() for _, end in extents), default=0),
        tail=lasting_bytes(model, build),
        startup=_startup_bytes(model, len(buffers), len(scratch), build),
        in_use=in_use,
    )


def device_arena(model: Model, builds: Iterable[Build]) -> Arena:
    """That of the build which needs the most."""
    return max((arena_of(model, build) for build in builds), key=lambda arena: arena.needed)


def _startup_bytes(model: Model, buffers: int, scratch_buffers: int, build: Build) -> int:
    requests = _REQUEST_BYTES * (_SCRATCH_REQUESTS + scratch_buffers)
    records = scratch_buffers + sum(len(graph.tensors) for graph in model.graphs)
    record_bytes = _PLANNER_POINTERS_A_TENSOR * build.pointer_bytes + _PLANNER_BYTES_A_TENSOR
    planning = records * record_bytes + buffers * _PLANNER_BYTES_A_BUFFER
    # A kernel that prepares holds its tensors' full records, with a zero point for each scale.
    preparing = 0
    for graph, node in model.nodes():
        tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
        zero_points = sum(tensor.quantization.scales.size for tensor in tensors if tensor.quantization)
        preparing = max(preparing, 4 * zero_points + 16 * build.pointer_bytes * len(tensors))
    return requests + max(planning, preparing)
