"""A FakeQuantize on every tensor that an integer operator reads or writes.

A producer's result `T` becomes `T/unquantized` → FakeQuantize → `T`. A float tensor that an integer operator
reads gets `T` → FakeQuantize → `T/int8`. A FakeQuantize behind another is a change of scale or width.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from qtquant.graph import Editor, Graph, Node, Op
from qtquant.graph.fake_quantize import Rounding, fake_quantize_node, learned, rounding_of
from qtquant.graph.layers import sole_reader
from qtquant.graph.operators import data_indices, operator_of
from qtquant.numerics.fake_quantize import FakeQuantize

# Padding and masks use such values to mean "lower than anything", which the lowest code is too.
PRACTICALLY_INFINITE = 1e8


def annotate_activations(graph: Graph, io_bits: int | None, exact: Collection[str]) -> Graph:
    """With `io_bits`, every real input and output but the `exact` ones gets a FakeQuantize of that width."""
    return _Annotator(graph).annotated(io_bits, exact)


class _Annotator:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._editor = graph, Editor(graph)
        # For each result of a FakeQuantize, another of its group; a group's leader points to itself.
        self._leaders: dict[str, str] = {}
        self._roundings: dict[str, Rounding] = {}
        self._forms: dict[tuple[str, int], str] = {}
        # Groups that hold a value with several readers, which a grid meant for one of them must not narrow.
        self._branching: set[str] = set()

    def annotated(self, io_bits: int | None, exact: Collection[str]) -> Graph:
        editor = self._editor
        for name in self._graph.inputs:
            if io_bits and name not in exact:
                self._quantize_input(name, io_bits)
        for node in self._graph.nodes:
            node = editor.nodes[node.name]
            if node.op is Op.FAKE_QUANTIZE and node.output not in self._leaders:
                self._hold(node.output, rounding_of(node))
            elif node.compute.is_integer:
                self._integer_node(node, node.compute.bits)
        for name in self._graph.outputs:
            if io_bits and name not in exact:
                self._quantize_output(name, io_bits)
        for node in [node for node in editor.nodes.values() if node.op is Op.FAKE_QUANTIZE]:
            leader = self._leader(node.output)
            editor.update_node(node.with_options(rounding=replace(self._roundings[leader], group=leader)))
        return editor.finish()

    def _hold(self, tensor: str, rounding: Rounding, source: str = "") -> str:
        self._leaders[tensor], self._roundings[tensor] = tensor, rounding
        if (source or tensor) in self._graph.tensors and len(self._graph.consumers(source or tensor)) > 1:
            self._branching.add(tensor)
        return tensor

    def _leader(self, tensor: str) -> str:
        while self._leaders[tensor] != tensor:
            self._leaders[tensor] = tensor = self._leaders[self._leaders[tensor]]
        return tensor

    def _rounding(self, tensor: str) -> Rounding:
        return self._roundings[self._leader(tensor)]

    def _join(self, leader: str, other: str) -> None:
        leader, other = self._leader(leader), self._leader(other)
        self._leaders[other] = leader
        if other in self._branching:
            self._branching.add(leader)

    def _after(self, tensor: str, bits: int) -> str:
        result = self._editor.add_like(tensor, f"int{bits}")
        self._editor.add_node(
            fake_quantize_node(f"{self._owner(tensor)}/quantize", tensor, result, Rounding(None, bits))
        )
        return self._hold(result, Rounding(None, bits), tensor)

    def _owner(self, tensor: str) -> str:
        producer = self._graph.producer(tensor)
        return producer.name if producer else tensor

    def _as_integer(self, tensor: str, bits: int) -> str:
        if tensor in self._leaders and self._rounding(tensor).bits == bits:
            return tensor
        if (tensor, bits) not in self._forms:
            self._forms[tensor, bits] = self._after(tensor, bits)
        return self._forms[tensor, bits]

    def _quantize_input(self, name: str, bits: int) -> None:
        readers = self._graph.consumers(name)
        own = len(readers) == 1 and readers[0].op is Op.FAKE_QUANTIZE and rounding_of(readers[0]).bits == bits
        if self._graph.tensors[name].is_float and not own:
            self._editor.redirect(name, self._after(name, bits), readers)

    def _quantize_output(self, name: str, bits: int) -> None:
        done = name in self._leaders and self._rounding(name).bits == bits
        if self._graph.tensors[name].is_float and self._editor.producer(name) and not done:
            readers = self._editor.consumers(name)
            source = self._editor.detach(name, "inner")
            self._editor.redirect(name, source, readers)
            if name in self._leaders:
                self._rename(name, source)
            self._editor.add_node(fake_quantize_node(f"{self._owner(name)}/output", source, name, Rounding(None, bits)))
            self._hold(name, Rounding(None, bits))

    def _rename(self, old: str, new: str) -> None:
        self._leaders = {
            new if tensor == old else tensor: new if leader == old else leader
            for tensor, leader in self._leaders.items()
        }
        self._roundings[new] = self._roundings[old]

    def _integer_node(self, node: Node, bits: int) -> None:
        editor, operator = self._editor, operator_of(node)
        places = [index for index in data_indices(node) if editor.tensors[node.inputs[index]].is_float]
        varying = [index for index in places if not editor.tensors[node.inputs[index]].data]
        for index in varying:
            node = node.with_input(index, self._as_integer(node.inputs[index], bits))
        group = ""
        if operator.tied:
            constants = [node.inputs[index] for index in places if index not in varying]
            node, group = self._tie(node, varying, constants, bits)
        editor.update_node(node)
        for name in [name for name in node.outputs if editor.tensors[name].is_float]:
            rounding = Rounding(None, bits)
            if bits in operator.fixed:
                rounding = learned(FakeQuantize.filling(*operator.fixed[bits], bits))
            held = self._learned_after(name, rounding, group) or self._before_readers(node, name, rounding)
            if operator.tied:
                group = group or held
                self._join(group, held)

    def _before_readers(self, node: Node, tensor: str, rounding: Rounding) -> str:
        source = self._editor.detach(tensor, "unquantized")
        self._editor.add_node(fake_quantize_node(f"{node.name}/range", source, tensor, rounding))
        return self._hold(tensor, rounding)

    def _learned_after(self, tensor: str, wanted: Rounding, group: str) -> str:
        """The result of the model's own FakeQuantize, where that can be the grid of the tensor before it."""
        reader = sole_reader(self._editor, tensor)
        if reader is None or reader.op is not Op.FAKE_QUANTIZE or (own := rounding_of(reader)).bits != wanted.bits:
            return ""
        if group and not self._rounding(group).fixed and self._leader(group) not in self._branching:
            self._roundings[self._leader(group)] = own
        required = self._rounding(group) if group else wanted
        if (group or required.fixed) and not _same_grid(required, own):
            return ""
        return self._hold(reader.output, own)

    def _tie(self, node: Node, varying: list[int], constants: list[str], bits: int) -> tuple[Node, str]:
        """Puts the inputs into one group. Fixed grids that disagree, or cannot hold the rest, are left by a rescale."""
        if not varying:
            return node, ""
        first = self._rounding(node.inputs[varying[0]])
        agree = all(_same_grid(first, self._rounding(node.inputs[index])) for index in varying)
        if not (agree and all(_holds(first, self._editor.tensors[name].array) for name in constants)):
            for index in varying:
                if self._rounding(node.inputs[index]).fixed:
                    node = node.with_input(index, self._after(node.inputs[index], bits))
        for index in varying:
            self._join(node.inputs[varying[0]], node.inputs[index])
        return node, node.inputs[varying[0]]


def _same_grid(first: Rounding, second: Rounding) -> bool:
    if first.grid is None or second.grid is None:
        return False
    return first.bits == second.bits and first.grid.parameters() == second.grid.parameters()


def _holds(rounding: Rounding, values: np.ndarray) -> bool:
    grid, finite = rounding.grid, values[np.abs(values) < PRACTICALLY_INFINITE]
    return grid is not None and bool(np.all((finite >= grid.input_low - 1e-6) & (finite <= grid.input_high * 1.01)))
