"""Patterns of operators, and the one matcher that finds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from qtquant.graph.graph import GraphView
from qtquant.graph.node import Node

# By the names that the pattern gave: a node for each `Op`, and a tensor's name for each `Value` and `Const`.
Match: TypeAlias = dict[str, Node | str]


@dataclass(frozen=True)
class Value:
    """Any tensor."""

    name: str


@dataclass(frozen=True)
class Const:
    """A constant whose values we can read."""

    name: str


class Op:
    """A node of one of these types, or of any type if there are none. Inputs beyond those given are free."""

    def __init__(self, name: str, kinds: str | Sequence[str], *inputs: Pattern, either_order: bool = False) -> None:
        self.name = name
        self.kinds = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        self.orders = (inputs, inputs[::-1]) if either_order else (inputs,)


Pattern: TypeAlias = Op | Value | Const


def matches(graph: GraphView, node: Node, pattern: Op) -> Iterator[Match]:
    """Every way in which the pattern fits, with its root at `node`."""
    if pattern.kinds and node.op not in pattern.kinds:
        return
    for order in pattern.orders:
        if len(order) <= len(node.inputs):
            yield from _all(graph, node.inputs, order, {pattern.name: node})


def _all(graph: GraphView, tensors: Sequence[str], patterns: Sequence[Pattern], found: Match) -> Iterator[Match]:
    if not patterns:
        yield found
        return
    for match in _one(graph, tensors[0], patterns[0]):
        yield from _all(graph, tensors[1:], patterns[1:], found | match)


def _one(graph: GraphView, tensor: str, pattern: Pattern) -> Iterator[Match]:
    if isinstance(pattern, Op):
        if producer := graph.producer(tensor):
            yield from matches(graph, producer, pattern)
    elif tensor and (isinstance(pattern, Value) or graph.tensors[tensor].data):
        yield {pattern.name: tensor}
