"""Postponing a concatenation: what reads the whole reads each piece, and the results are joined instead."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from qtquant.graph import Activation, Editor, Graph, Node, Op, Tensor
from qtquant.graph.layers import data_input
from qtquant.graph.moves import MOST_AXES, Selection, selections_of
from qtquant.graph.operators import operator_of
from qtquant.graph.scaling import bias_values
from qtquant.passes.protect.head import is_layer
from qtquant.passes.protect.joins import Join


class _Pieces(NamedTuple):
    """Tensors that give a whole when they are joined along the axis."""

    axis: int
    tensors: list[str]


def with_joins_postponed(graph: Graph, joins: Sequence[Join], may_rewrite: Callable[[Node], bool]) -> Graph:
    """Each join moves towards the outputs as far as it can. Where only its pieces are read, it vanishes."""
    splitter = _Splitter(graph)
    joins_by_name = {join.node.name: join for join in joins}
    for node in filter(may_rewrite, graph.nodes):
        splitter.visit(splitter.editor.nodes[node.name], joins_by_name.get(node.name))
    return splitter.editor.finish()


class _Splitter:
    def __init__(self, graph: Graph) -> None:
        self.editor, self._graph = Editor(graph), graph
        # For each result of a concatenation that is being postponed.
        self._pieces: dict[str, _Pieces] = {}

    def visit(self, node: Node, join: Join | None) -> None:
        if not node.outputs or not all(self._is_plain(name) for name in (data_input(node), *node.outputs)):
            return
        results = self._of_pieces(node, join) if self._pieces.keys() & set(node.inputs) else None
        if results is None and join:
            results = self._taken_apart(node, join)
        if results is None:
            return
        for place, (output, pieces) in enumerate(zip(node.outputs, results, strict=True)):
            writer = self._writer(node, output, pieces)
            if place == 0:
                self.editor.update_node(writer)
            else:
                self.editor.add_node(writer)
            if len(pieces.tensors) > 1:
                self._pieces[output] = pieces
            elif writer.op is Op.RESHAPE and writer.inputs[0] == pieces.tensors[0]:
                self.editor.redirect(output, pieces.tensors[0])

    def _is_plain(self, name: str) -> bool:
        """Whether a tensor can be cut: only its batch may be open."""
        tensor = self.editor.tensors.get(name)
        if tensor is None or not tensor.is_float or not tensor.size:
            return False
        return len(tensor.shape) <= MOST_AXES and -1 not in (tensor.open_shape or ())[1:]

    def _writer(self, node: Node, output: str, pieces: _Pieces) -> Node:
        """What takes the node's place, and gives one of its results."""
        first, *others = pieces.tensors
        if others:
            options = {"axis": pieces.axis}
            return Node(node.name, Op.CONCATENATION, (first, *others), (output,), options, node.origins)
        producer = self.editor.producer(first)
        if producer and first not in self._graph.tensors and not self.editor.is_used(first):
            return replace(producer, name=node.name, outputs=(output,))
        shape = self._shape_constant(node, self.editor.tensors[output])
        return Node(node.name, Op.RESHAPE, (first, shape), (output,), origins=node.origins)

    def _taken_apart(self, node: Node, join: Join) -> list[_Pieces] | None:
        if self._is_open(node.output, join.axis):
            return None
        if node.op is Op.CONCATENATION:
            return self._flattened(node, join.axis)
        if is_layer(node):
            return self._layers(node, join)
        return self._elementwise(node, join.axis, join.bounds) if operator_of(node).elementwise else None

    def _of_pieces(self, node: Node, join: Join | None) -> list[_Pieces] | None:
        """Each of the node's results in pieces, if it can be computed so."""
        operator = operator_of(node)
        pieces = next(self._pieces[name] for name in node.inputs if name in self._pieces)
        if node.op is Op.CONCATENATION:
            return self._concatenated(node, pieces.axis)
        if operator.elementwise:
            # An operand of a lower rank counts its axes differently.
            rank = len(self.editor.tensors[node.output].shape)
            if any(len(self.editor.tensors[name].shape) != rank for name in node.inputs if name in self._pieces):
                return None
            own_bounds = join.bounds if join and join.axis == pieces.axis else ()
            return self._elementwise(node, pieces.axis, sorted({*self._bounds(node.inputs, pieces.axis), *own_bounds}))
        if operator.reshapes:
            return self._reshaped(node, pieces)
        if node.op is Op.TRANSPOSE and (order := self.editor.tensors[node.inputs[1]]).data:
            axis = (order.array % order.size).tolist().index(pieces.axis)
            sizes = [self._size(name, pieces.axis) for name in pieces.tensors]
            moved = [
                self._add(node.with_input(0, name), axis, size)
                for name, size in zip(pieces.tensors, sizes, strict=True)
            ]
            return [_Pieces(axis, moved)]
        if selections := selections_of(self.editor, node):
            results = [self._selected(node, *pair, pieces) for pair in zip(node.outputs, selections, strict=True)]
            return list(filter(None, results)) if all(results) else None
        return None

    def _flattened(self, node: Node, axis: int) -> list[_Pieces] | None:
        if node.activation is not Activation.NONE or any(self.editor.tensors[name].data for name in node.inputs):
            return None
        tensors = []
        for name in node.inputs:
            inner = self._pieces.get(name)
            if inner and inner.axis != axis:
                return None
            tensors += inner.tensors if inner else [name]
        return [_Pieces(axis, [name for name in tensors if self.editor.tensors[name].size])]

    def _concatenated(self, node: Node, axis: int) -> list[_Pieces] | None:
        if node.options.get("axis", 0) % len(self.editor.tensors[node.output].shape) == axis:
            return self._flattened(node, axis)
        return self._elementwise(node, axis, self._bounds(node.inputs, axis))

    def _elementwise(self, node: Node, axis: int, bounds: Sequence[int]) -> list[_Pieces] | None:
        """For a node that treats each place along the axis apart from the others."""
        if any(self._pieces[name].axis != axis for name in node.inputs if name in self._pieces):
            return None
        rank, results = len(self.editor.tensors[node.output].shape), []
        for start, stop in pairwise(bounds):
            cuts = {name: self._cut(node, name, axis - rank, start, stop) for name in dict.fromkeys(node.inputs)}
            part = replace(node, inputs=tuple(cuts[name] for name in node.inputs))
            results.append(self._unchanged_operand(part) or self._add(part, axis, stop - start))
        return [_Pieces(axis, results)]

    def _unchanged_operand(self, node: Node) -> str:
        """The operand that a node multiplies by ones or adds zeros to, if that is all it does."""
        if node.op not in (Op.MUL, Op.ADD) or node.activation is not Activation.NONE:
            return ""
        for operand, other in (node.inputs, node.inputs[::-1]):
            values, constant = self.editor.tensors[operand], self.editor.tensors[other]
            keeps_shape = np.broadcast_shapes(values.shape, constant.shape) == values.shape
            if constant.data and keeps_shape and np.all(constant.array == (1 if node.op is Op.MUL else 0)):
                return operand
        return ""

    def _reshaped(self, node: Node, pieces: _Pieces) -> list[_Pieces] | None:
        source, result = self.editor.tensors[node.inputs[0]], self.editor.tensors[node.output]
        rows = prod(source.shape[: pieces.axis])
        lengths = [self.editor.tensors[name].size // rows for name in pieces.tensors]
        for axis in reversed(range(len(result.shape))):
            step = prod(result.shape[axis + 1 :])
            fits = prod(result.shape[:axis]) == rows and not any(length % step for length in lengths)
            if fits and not self._is_open(node.output, axis):
                results = []
                for name, length in zip(pieces.tensors, lengths, strict=True):
                    shape = self._shape_constant(node, _resized(result, axis, length // step))
                    part = Node(node.name, Op.RESHAPE, (name, shape), node.outputs, origins=node.origins)
                    results.append(self._add(part, axis, length // step))
                return [_Pieces(axis, results)]
        return None

    def _selected(self, node: Node, output: str, selection: Selection, pieces: _Pieces) -> _Pieces | None:
        axis, start, results = pieces.axis, 0, []
        along = selection[axis]
        places = np.atleast_1d(np.arange(self._size(data_input(node), axis))[along])
        if isinstance(along, slice) and (along.step or 1) < 0:
            return None
        result = self.editor.tensors[output]
        result_axis = sum(isinstance(entry, slice) for entry in selection[:axis])
        for name in pieces.tensors:
            stop = start + self._size(name, axis)
            if own := (places[(places >= start) & (places < stop)] - start).tolist():
                entry = slice(own[0], own[-1] + 1, along.step) if isinstance(along, slice) else own[0]
                like = _resized(result, result_axis, len(own)) if isinstance(along, slice) else result
                results.append(self._slice(node, name, (*selection[:axis], entry, *selection[axis + 1 :]), like))
            start = stop
        return _Pieces(result_axis, results)

    def _layers(self, node: Node, join: Join) -> list[_Pieces] | None:
        """A layer for each run of channels."""
        editor = self.editor
        weights, bias = editor.tensors[node.inputs[1]], bias_values(editor, node)
        is_grouped = node.op is Op.CONV_2D and weights.shape[-1] != editor.tensors[node.inputs[0]].shape[-1]
        if is_grouped or weights.constraints:
            return None
        results = []
        for start, stop in pairwise(join.bounds):
            own_weights = editor.add_constant(f"{weights.name}/part", weights.array[start:stop])
            own_bias = editor.add_constant(f"{node.name}/part/bias", bias[start:stop])
            part = replace(node, inputs=(node.inputs[0], own_weights, own_bias))
            results.append(self._add(part, join.axis, stop - start))
        return [_Pieces(join.axis, results)]

    def _bounds(self, tensors: Sequence[str], axis: int) -> list[int]:
        """Where a piece of any of the tensors starts or ends."""
        bounds = {0}
        for pieces in filter(None, map(self._pieces.get, tensors)):
            bounds.update(np.cumsum([self._size(name, axis) for name in pieces.tensors]).tolist())
        return sorted(bounds)

    def _cut(self, node: Node, name: str, axis: int, start: int, stop: int) -> str:
        """That stretch of an operand, or all of one that is broadcast. The axis counts from the end."""
        tensor = self.editor.tensors[name]
        if len(tensor.shape) < -axis or tensor.shape[axis] == 1:
            return name
        axis += len(tensor.shape)
        if tensor.data:
            return self.editor.add_constant(f"{name}/part", tensor.array.take(range(start, stop), axis))
        source = name
        if pieces := self._pieces.get(name):
            # The stretch lies within one piece.
            for source in pieces.tensors:
                size = self._size(source, axis)
                if start < size:
                    break
                start, stop = start - size, stop - size
        selection = tuple(slice(start, stop) if own == axis else slice(None) for own in range(len(tensor.shape)))
        return self._slice(node, source, selection, _resized(tensor, axis, stop - start))

    def _slice(self, node: Node, name: str, selection: Selection, like: Tensor) -> str:
        """A tensor like `like` with that selection of the values."""
        source = self.editor.tensors[name]
        in_order = all(isinstance(entry, slice) and (entry.step or 1) > 0 for entry in selection)
        if in_order and (source.shape, source.open_shape) == (like.shape, like.open_shape):
            return name
        limits, options = [], {"begin_mask": 0, "end_mask": 0, "shrink_axis_mask": 0}
        for axis, entry in enumerate(selection):
            if isinstance(entry, slice):
                options["begin_mask"] |= (entry.start is None) << axis
                options["end_mask"] |= (entry.stop is None) << axis
                limits.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            else:
                options["shrink_axis_mask"] |= 1 << axis
                place = entry % source.shape[axis]
                limits.append((place, place + 1, 1))
        columns = np.array(limits, np.int32).T
        constants = [self.editor.add_constant(f"{node.name}/part/limits", column) for column in columns]
        result = self.editor.add_tensor(replace(like, name=f"{node.name}/part"))
        inputs = (name, *constants)
        self.editor.add_node(Node(f"{node.name}/part", Op.STRIDED_SLICE, inputs, (result,), options, node.origins))
        return result

    def _add(self, part: Node, axis: int, size: int) -> str:
        """Adds a node that gives a piece of the result that it still names, and returns that piece."""
        piece = _resized(self.editor.tensors[part.output], axis, size)
        result = self.editor.add_tensor(replace(piece, name=f"{part.name}/part"))
        self.editor.add_node(replace(part, name=f"{part.name}/part", outputs=(result,)))
        return result

    def _shape_constant(self, node: Node, tensor: Tensor) -> str:
        return self.editor.add_constant(f"{node.name}/shape", np.array(tensor.open_shape or tensor.shape, np.int32))

    def _size(self, name: str, axis: int) -> int:
        return self.editor.tensors[name].shape[axis]

    def _is_open(self, name: str, axis: int) -> bool:
        tensor = self.editor.tensors[name]
        return (tensor.open_shape or tensor.shape)[axis] < 0


def _resized(tensor: Tensor, axis: int, size: int) -> Tensor:
    def with_size(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:axis], size, *shape[axis + 1 :])

    return replace(tensor, shape=with_size(tensor.shape), open_shape=tensor.open_shape and with_size(tensor.open_shape))
