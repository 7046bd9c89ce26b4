"""The graph in which a run of blocks works tile by tile, with stock operators."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from qtquant.graph import Graph, Node, Op, Tensor
from qtquant.graph.names import Names
from qtquant.passes.memory.tiles.blocks import Block
from qtquant.passes.memory.tiles.reach import SIDES, Reach, Trim, is_fixed, maps_of

# Along the height and the width.
_Patch: TypeAlias = tuple[Trim, ...]
_WHOLE: _Patch = (Trim(0, 0), Trim(0, 0))


def grid_of(graph: Graph, blocks: Sequence[Block], count: int) -> tuple[int, int]:
    """Rows and columns. A side with fewer positions than tiles, as sound has, gets a tile for each."""
    _, height, width, _ = graph.tensors[blocks[-1].result].shape
    return min(count, height), min(count, width)


def tiled(graph: Graph, blocks: Sequence[Block], count: int) -> Graph:
    cutter, result = _Cutter(graph, _stages(graph, blocks)), graph.tensors[blocks[-1].result]
    down, across = map(_shares, result.shape[1:3], grid_of(graph, blocks, count))
    rows = [cutter.joined([cutter.tile((row, column)) for column in across], axis=2) for row in down]
    cutter.joined(rows, axis=1)
    return cutter.finish()


def _shares(size: int, count: int) -> list[Trim]:
    edges = [size * index // count for index in range(count + 1)]
    return [Trim(start, size - end) for start, end in pairwise(edges)]


def _stages(graph: Graph, blocks: Sequence[Block]) -> list[Block]:
    """Blocks joined into stages, between which the spent halo is cropped so that later layers do not work on it.

    A crop is a copy. It adds nothing to the peak where the next result is at least as large.
    """
    stages = [blocks[0]]
    for block in blocks[1:]:
        if graph.tensors[block.source].nbytes <= graph.tensors[block.result].nbytes:
            stages.append(block)
        else:
            stages[-1] = Block(stages[-1].source, (*stages[-1].nodes, *block.nodes))
    return stages


class _Cutter:
    def __init__(self, graph: Graph, stages: Sequence[Block]) -> None:
        self._graph, self._stages = graph, stages
        self._reaches = [[Reach(graph, stage.nodes, stage.source, side) for side in SIDES] for stage in stages]
        self._tensors = dict(graph.tensors)
        self._nodes: list[Node] = []
        self._tensor_names, self._node_names = Names(graph.tensors), Names(node.name for node in graph.nodes)
        # Each tensor takes lasting memory, so equal constants are one.
        self._constants: dict[tuple[int, ...], str] = {}
        self._tiles = 0

    def tile(self, wanted: _Patch) -> str:
        """Adds the nodes for that part of the result."""
        self._tiles += 1
        patches = [wanted]
        for reaches in reversed(self._reaches):
            patches.insert(0, tuple(map(Reach.source_trim, reaches, patches[0])))
        name, held = self._stages[0].source, _WHOLE
        for stage, reaches, patch in zip(self._stages, self._reaches, patches, strict=False):
            name = self._run(stage, reaches, self._cropped(name, held, patch, stage.nodes[0], stage.source), patch)
            held = _scaled(patch, reaches, stage.result)
        last = self._stages[-1]
        return self._cropped(name, held, wanted, last.nodes[-1], last.result)

    def joined(self, parts: Sequence[str], axis: int) -> str:
        if len(parts) == 1:
            return parts[0]
        last, shape = self._stages[-1], list(self._tensors[parts[0]].shape)
        shape[axis] = sum(self._tensors[name].shape[axis] for name in parts)
        result = self._add_like(last.result, shape)
        self._add_move(Op.CONCATENATION, "join", parts, result, last.nodes[-1], axis=axis)
        return result

    def finish(self) -> Graph:
        """The last node that was added gives the result, under its own name."""
        graph, layers = self._graph, {node.name for stage in self._stages for node in stage.nodes}
        self._nodes[-1] = replace(self._nodes[-1], outputs=(self._stages[-1].result,))
        place = graph.nodes.index(self._stages[-1].nodes[-1])
        before = [node for node in graph.nodes[:place] if node.name not in layers]
        after = (*self._nodes, *graph.nodes[place + 1 :])
        read = {*graph.outputs, *(name for node in (*before, *after) for name in node.inputs)}
        nodes = (*(node for node in before if not _only_unpacks(graph, node) or node.output in read), *after)
        used = {*graph.inputs, *(name for node in nodes for name in (*node.inputs, *node.outputs, *node.intermediates))}
        return replace(graph, nodes=nodes, tensors={name: one for name, one in self._tensors.items() if name in used})

    def _run(self, stage: Block, reaches: Sequence[Reach], source: str, patch: _Patch) -> str:
        names = {stage.source: source}
        for node in stage.nodes:
            for name in [one for one in node.inputs if one not in maps_of(self._graph, node)]:
                if unpacker := self._graph.producer(name):
                    # Micro may unpack every layer's weights into one buffer, so this must come just before its reader.
                    names[name] = self._add_like(name, self._graph.tensors[name].shape)
                    copy = self._node_names.claim(f"{unpacker.name}/tile {self._tiles}")
                    self._nodes.append(replace(unpacker, name=copy, outputs=(names[name],), origins=_origins(node)))
            for name in node.outputs:
                names[name] = self._add_like(name, self._shape(name, _scaled(patch, reaches, name)))
            self._nodes.append(
                replace(
                    node,
                    name=self._node_names.claim(f"{node.name}/tile {self._tiles}"),
                    inputs=tuple(names.get(name, name) for name in node.inputs),
                    outputs=tuple(names[name] for name in node.outputs),
                    origins=_origins(node),
                )
            )
        return names[stage.result]

    def _cropped(self, name: str, held: _Patch, wanted: _Patch, beside: Node, whole: str) -> str:
        """`name` is the patch `held` of the tensor `whole`."""
        if held == wanted:
            return name
        shape = self._shape(whole, wanted)
        top, left = (new.start - old.start for new, old in zip(wanted, held, strict=True))
        result = self._add_like(whole, shape)
        self._add_move(
            Op.SLICE, "crop", [name, self._constant((0, top, left, 0)), self._constant(shape)], result, beside
        )
        return result

    def _shape(self, whole: str, patch: _Patch) -> tuple[int, ...]:
        batch, height, width, channels = self._graph.tensors[whole].shape
        return batch, height - sum(patch[0]), width - sum(patch[1]), channels

    def _add_move(self, op: Op, verb: str, inputs: Sequence[str], result: str, beside: Node, **options: int) -> None:
        name = self._node_names.claim(f"{beside.name}/{verb} {self._tiles}")
        self._nodes.append(Node(name, op, tuple(inputs), (result,), options, _origins(beside)))

    def _add_like(self, whole: str, shape: Sequence[int]) -> str:
        like = self._graph.tensors[whole]
        return self._add(replace(like, name=f"{whole}/tile {self._tiles}", shape=tuple(shape), open_shape=None))

    def _constant(self, values: tuple[int, ...]) -> str:
        if values not in self._constants:
            self._constants[values] = self._add(Tensor.constant("tile bounds", np.array(values, np.int32)))
        return self._constants[values]

    def _add(self, tensor: Tensor) -> str:
        name = self._tensor_names.claim(tensor.name)
        # There are hundreds, so their names in the file are short.
        self._tensors[name] = replace(tensor, name=name, stored_name=f"t{len(self._tensors):x}")
        return name


def _only_unpacks(graph: Graph, node: Node) -> bool:
    return len(node.outputs) == 1 and is_fixed(graph, node.output)


def layer_of(node_name: str) -> str:
    """The layer that a node was made for, if tiles made it."""
    return re.sub(r"/(tile|crop|join) \d+(#\d+)?$", "", node_name)


def _scaled(patch: _Patch, reaches: Sequence[Reach], name: str) -> _Patch:
    """What a tensor lacks when its stage's source is that patch."""
    jumps = (reach.jumps[name] for reach in reaches)
    return tuple(Trim(trim.start // jump, trim.end // jump) for trim, jump in zip(patch, jumps, strict=True))


def _origins(node: Node) -> tuple[str, ...]:
    """The layer's own name first, by which a tile's node is shown."""
    return tuple(dict.fromkeys((node.name, *node.origins)))
