"""Nodes that compute `factor × x + offset` with constant terms."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from qtquant.graph import Editor, GraphView, Node, Op
from qtquant.graph.expand import batch_norm_terms
from qtquant.graph.pattern import Const, NodeOf, Pattern
from qtquant.numerics.arrays import Array

# Of values whose sizes differ by more, the smallest would keep under three bits in eight.
UNLIKE_FACTORS = 32
ARITHMETIC = (Op.MUL, Op.ADD, Op.SUB, Op.DIV)


@dataclass(frozen=True, eq=False)
class Affine:
    source: str
    # In float64. Both broadcast against the source without enlarging it.
    factor: Array
    offset: Array

    def after(self, first: Affine) -> Affine:
        return Affine(first.source, self.factor * first.factor, self.factor * first.offset + self.offset)

    @property
    def steps(self) -> list[tuple[Op, Array]]:
        """The operators that it takes, with their constants. A factor within float32 rounding of 1 takes none."""
        steps = []
        if np.any(np.abs(self.factor - 1) > 2e-7):
            steps.append((Op.MUL, self.factor))
        if np.any(self.offset):
            steps.append((Op.ADD, self.offset))
        return steps

    def per_channel(self) -> tuple[Array, Array] | None:
        """Both terms as vectors along the last axis, or of one value, if they vary along no other."""
        terms = [term if np.ptp(term) else term.ravel()[:1] for term in (self.factor, self.offset)]
        if any(term.size != term.shape[-1] for term in terms):
            return None
        return terms[0].ravel(), terms[1].ravel()


def spread(factor: Array) -> float:
    """The largest magnitude over the smallest, zeros aside."""
    sizes = np.abs(factor[factor != 0])
    return float(sizes.max() / sizes.min()) if sizes.size else 1.0


def arithmetic(name: str, operand: Pattern) -> NodeOf:
    """The pattern of arithmetic between `operand` and a constant."""
    return NodeOf(name, ARITHMETIC, operand, Const(f"{name} constant"), either_order=True)


def affine_of(graph: GraphView, node: Node | None) -> Affine | None:
    """What the node computes ahead of its fused activation, if that is affine."""
    if node is None or not node.outputs or not graph.tensors[node.output].is_float:
        return None
    terms = _terms(graph, node)
    if terms is None or not all(np.isfinite(term).all() for term in terms[1:]):
        return None
    affine = Affine(terms[0], np.asarray(terms[1], np.float64), np.asarray(terms[2], np.float64))
    shape = graph.tensors[affine.source].shape
    return affine if np.broadcast_shapes(shape, affine.factor.shape, affine.offset.shape) == shape else None


def _terms(graph: GraphView, node: Node) -> tuple[str, Array | float, Array | float] | None:
    if node.op is Op.BATCH_NORM:
        return node.inputs[0], *batch_norm_terms(graph, node)
    if node.op not in ARITHMETIC:
        return None
    left, right = (graph.tensors[name] for name in node.inputs)
    if bool(left.data) == bool(right.data) or (left.data and node.op is Op.DIV):
        return None
    source, values = (right.name, left.array) if left.data else (left.name, right.array)
    if not values.size:
        return None
    if node.op is Op.SUB:
        return (source, -1.0, values) if left.data else (source, 1.0, -values)
    with np.errstate(divide="ignore"):
        factor = 1 / values.astype(np.float64) if node.op is Op.DIV else values
    return (source, 1.0, values) if node.op is Op.ADD else (source, factor, 0.0)


def emit(editor: Editor, affine: Affine, name: str, origins: tuple[str, ...]) -> str:
    """Adds the operators, and returns the tensor that holds their result."""
    value = affine.source
    for op, constant in affine.steps:
        operand = editor.add_constant(f"{name}/{op.label}/constant", constant.astype(np.float32))
        result = editor.add_tensor(replace(editor.tensors[value], name=f"{name}/{op.label}"))
        editor.add_node(Node(f"{name}/{op.label}", op, (value, operand), (result,), origins=origins))
        value = result
    return value
