"""Our own operators, written out as TFLite's so that a runtime can load them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import qtquant.graph.lstm as lstm
from qtquant.graph.dtypes import DType
from qtquant.graph.editor import Editor
from qtquant.graph.fake_quantize import rounding_of
from qtquant.graph.graph import Graph, GraphView
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node
from qtquant.numerics.arrays import Array
from qtquant.numerics.fake_quantize import FakeQuantize

OWN_OPERATORS = (Op.BATCH_NORM, Op.FAKE_QUANTIZE)
_OWN_OPTIONS = {lstm.RESETS, lstm.CELL_PEAK}


def expand(graph: Graph) -> Graph:
    ours = [node for node in graph.nodes if node.op in OWN_OPERATORS or node.options.keys() & _OWN_OPTIONS]
    if not ours:
        return graph
    editor = Editor(graph)
    for node in ours:
        expand_node(editor, node)
    return editor.finish()


def expand_node(editor: Editor, node: Node) -> None:
    if lstm.is_lstm(node):
        if node.options.get(lstm.RESETS):
            lstm.write_out_reset(editor, node)
        options = {key: value for key, value in node.options.items() if key not in _OWN_OPTIONS}
        editor.update_node(replace(node, options=options))
        return
    chain = _Chain(editor, node)
    if node.op is Op.BATCH_NORM:
        factor, offset = batch_norm_terms(editor, node)
        chain.apply(Op.MUL, factor)
        chain.apply(Op.ADD, offset)
    else:
        _fake_quantize(chain, node)
    chain.finish()


def batch_norm_terms(graph: GraphView, node: Node) -> tuple[Array, Array]:
    """The factor and offset of each channel, in float64."""
    gamma, beta, mean, variance = (graph.tensors[name].array.astype(np.float64) for name in node.inputs[1:])
    factor = gamma / np.sqrt(variance + node.options["epsilon"])
    return factor, beta - mean * factor


class _Chain:
    """A run of element-wise operators that takes one node's place."""

    def __init__(self, editor: Editor, node: Node) -> None:
        self._editor, self._node = editor, node
        self._last: Node | None = None
        self.value = node.inputs[0]

    def constant(self, values: ArrayLike) -> str:
        return self._editor.add_constant(f"{self._node.name}/constant", np.asarray(values, np.float32))

    def apply(self, op: Op, *operands: ArrayLike, **output: Any) -> None:
        names = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        result = self._editor.add_like(self._node.output, op.label, **output)
        node = Node(f"{self._node.name}/{op.label}", op, (self.value, *names), (result,))
        self._last = self._editor.add_node(replace(node, origins=self._node.origins))
        self.value = result

    def finish(self) -> None:
        assert self._last is not None
        self._editor.remove_node(self._last)
        self._editor.update_node(replace(self._last, name=self._node.name, outputs=self._node.outputs))


def _fake_quantize(chain: _Chain, node: Node) -> None:
    rounding = rounding_of(node)
    grid = rounding.grid
    if grid is None:
        chain.apply(Op.MUL, 1.0)
    elif parameters := grid.parameters():
        if not grid.fills_type:
            chain.apply(Op.MAXIMUM, grid.input_low)
            chain.apply(Op.MINIMUM, grid.input_high)
        chain.apply(Op.QUANTIZE, dtype=DType.signed(grid.bits), quantization=parameters)
        chain.apply(Op.DEQUANTIZE)
    else:
        _in_arithmetic(chain, grid)
    if rounding.noise != 1:
        chain.apply(Op.SUB, node.inputs[0])
        chain.apply(Op.MUL, rounding.noise)
        chain.apply(Op.ADD, node.inputs[0])


def _in_arithmetic(chain: _Chain, grid: FakeQuantize) -> None:
    low, high, output_low, output_high = grid.limits
    steps, largest = grid.levels - 1, float(np.finfo(np.float32).max)
    # Equal limits make a threshold: a slope steep enough that any excess reaches the top level.
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(high == low, 1e30, steps / (high - low))
    chain.apply(Op.SUB, np.clip(low, -largest, largest))
    chain.apply(Op.MUL, slope)
    chain.apply(Op.MAXIMUM, 0.0)
    chain.apply(Op.MINIMUM, steps)
    chain.apply(Op.ROUND)
    chain.apply(Op.MUL, (output_high - output_low) / steps)
    chain.apply(Op.ADD, output_low)
