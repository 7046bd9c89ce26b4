"""Patterns of operators, and the one matcher that finds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qtquant.graph.graph import GraphView
from qtquant.graph.identifiers import Op
from qtquant.graph.node import Node

# By the names that the pattern gave: a node for each `NodeOf`, and a tensor's name for each `Value` and `Const`.
Match: TypeAlias = dict[str, Node | str]


@dataclass(frozen=True)
class Value:
    """Any tensor."""

    name: str


@dataclass(frozen=True)
class Const:
    """A constant whose values we can read."""

    name: str


class NodeOf:
    """A node of one of these operators, or of any if there are none. Inputs beyond those given are free."""

    def __init__(self, name: str, ops: Op | Sequence[Op], *inputs: Pattern, either_order: bool = False) -> None:
        self.name = name
        self.ops = (ops,) if isinstance(ops, Op) else tuple(ops)
        self.orders = (inputs, inputs[::-1]) if either_order else (inputs,)


Pattern: TypeAlias = NodeOf | Value | Const


def matches(graph: GraphView, node: Node, pattern: NodeOf) -> Iterator[Match]:
    """Every way in which the pattern fits, with its root at `node`."""
    if pattern.ops and node.op not in pattern.ops:
        return
    for order in pattern.orders:
        if len(order) <= len(node.inputs):
            yield from _match_inputs(graph, node.inputs, order, {pattern.name: node})


def _match_inputs(
    graph: GraphView, tensors: Sequence[str], patterns: Sequence[Pattern], found: Match
) -> Iterator[Match]:
    if not patterns:
        yield found
        return
    for match in _match_tensor(graph, tensors[0], patterns[0]):
        yield from _match_inputs(graph, tensors[1:], patterns[1:], found | match)


def _match_tensor(graph: GraphView, tensor: str, pattern: Pattern) -> Iterator[Match]:
    if isinstance(pattern, NodeOf):
        if producer := graph.producer(tensor):
            yield from matches(graph, producer, pattern)
    elif tensor and (isinstance(pattern, Value) or graph.tensors[tensor].data):
        yield {pattern.name: tensor}
