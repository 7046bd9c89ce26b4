"""How much slower a mend makes a file. It is counted and never timed, so the result is the same on any computer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from qtquant.findings import Remedy
from qtquant.graph import Compute, Graph, Node
from qtquant.graph.layers import is_depthwise, multiply_accumulates, weights_of
from qtquant.graph.operators import Category, operator_of
from qtquant.graph.transformers import is_rotation
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.recipe.targets import BackendId

# How each widened node is to compute, by name.
Widths: TypeAlias = Mapping[str, Compute]

# Nanoseconds at 8 bits, on one x86 core with XNNPACK. Only their ratios matter.
_CALL, _OPERATOR = 8000.0, 200.0
_PRODUCT, _DEPTHWISE_PRODUCT = 0.055, 0.25
_COMPUTED_VALUE, _MOVED_VALUE, _CONVERTED_VALUE = 0.5, 0.3, 0.3
# XNNPACK has no 16-bit kernels, and the ones that stand in are plain loops.
_ON_LITERT = {Compute.INT8: 1.0, Compute.INT16: 30.0, Compute.FLOAT: 1.5}
_ON_DEVICES = {Compute.INT8: 1.0, Compute.INT16: 2.0, Compute.FLOAT: 2.0}
_WIDE_MOVE = 2.0
_16_BIT_CONVERSION_ON_LITERT = 5.0


@dataclass(frozen=True)
class TimeLimit:
    most_slowdown: float
    backend: BackendId
    activation_bits: int
    layer_precision: PerLayer[Precision]

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        return cls(
            most_slowdown=recipe.quantize.mend_slowdown,
            backend=recipe.profile.backend,
            activation_bits=recipe.quantize.activation_bits,
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
        )

    def slowdown(self, unmended: Graph, mended: Graph, widths: Widths) -> float:
        """The ratio of the times that the files of two float graphs will take."""
        return self._time(mended, widths) / self._time(unmended, {})

    def exceeded_by(self, slowdown: float) -> str:
        """A clause that says why a mend was not made."""
        return (
            f"that would make the file about {_rounded_up(slowdown):g} times slower, "
            f"and quantize.mend_slowdown allows {self.most_slowdown:g}"
        )

    def remedy(self, slowdown: float) -> Remedy:
        """What lets a mend of that cost be made."""
        if slowdown <= self.most_slowdown:
            return Remedy("Mend it", {"quantize.mend": True})
        return Remedy(
            "Mend it, though slower", {"quantize.mend": True, "quantize.mend_slowdown": _rounded_up(slowdown)}
        )

    def _time(self, graph: Graph, widths: Widths) -> float:
        computes = {node.name: self._compute(node, widths) for node in graph.nodes}
        total, factors = _CALL, _ON_LITERT if self.backend is BackendId.LITERT else _ON_DEVICES
        for node in graph.nodes:
            compute = computes[node.name]
            total += _OPERATOR + _node_time(graph, node, compute, factors)
            for name in node.outputs:
                for other in {computes[reader.name] for reader in graph.consumers(name)} - {compute}:
                    total += _OPERATOR + graph.tensors[name].size * self._conversion_time(compute, other)
        return total

    def _compute(self, node: Node, widths: Widths) -> Compute:
        if precision := self.layer_precision.of(node):
            return Compute(precision)
        return widths.get(node.name) or Compute.integer(self.activation_bits)

    def _conversion_time(self, source: Compute, result: Compute) -> float:
        if self.backend is BackendId.LITERT and Compute.INT16 in (source, result):
            return _CONVERTED_VALUE * _16_BIT_CONVERSION_ON_LITERT
        return _CONVERTED_VALUE


def dynamic_time(graph: Graph, node: Node) -> float:
    """In nanoseconds, in a file whose layers round their inputs as it runs, and whose other operators are in float."""
    if weights_of(graph, node) and not is_rotation(graph, node):
        return _OPERATOR + _node_time(graph, node, Compute.INT8, _ON_LITERT)
    return _OPERATOR + _node_time(graph, node, Compute.FLOAT, _ON_LITERT)


def float_time(values: int, products_each: int = 0) -> float:
    """Of an operator that is yet to be added to such a file."""
    return _OPERATOR + values * (products_each * _PRODUCT or _COMPUTED_VALUE) * _ON_LITERT[Compute.FLOAT]


def _node_time(graph: Graph, node: Node, compute: Compute, factors: Mapping[Compute, float]) -> float:
    operator = operator_of(node)
    if operator.reshapes or operator.category is Category.QUANTIZATION:
        return 0.0
    written = sum(graph.tensors[name].size for name in node.outputs)
    if operator.category is Category.SHAPE:
        return written * _MOVED_VALUE * (1.0 if compute is Compute.INT8 else _WIDE_MOVE)
    if products := multiply_accumulates(graph, node):
        return products * (_DEPTHWISE_PRODUCT if is_depthwise(graph, node) else _PRODUCT) * factors[compute]
    read = graph.tensors[node.inputs[0]].size if operator.category is Category.POOL else 0
    return max(written, read) * _COMPUTED_VALUE * factors[compute]


def _rounded_up(slowdown: float) -> float:
    return float(np.ceil(slowdown * 10) / 10)
