"""A graph's blocks, by the names of its layers, nested so that each level fits a screen.

A block is a stretch of the source's nodes in the order that they run, so folding one never makes a cycle. The nodes
of every other model get a position in that order, and so fall into the same blocks.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qtquant.graph import Graph, Model
from qtquant.graph.operators import operator_of
from qtquant.graph.transformers import blocks_of
from qtquant.progress import Progress

_MOST_PARTS, _MOST_TRANSFORMER_BLOCKS = 6, 12
# In nodes.
_LARGEST_UNDIVIDED, _SMALLEST_FOLDED = 10, 3
# A name makes a block if at least this share of the nodes from its first to its last have it,
_LEAST_DENSITY = 0.5
# and if the block is at most this share of what is being divided.
_LARGEST_SHARE = 0.8
_SEPARATOR = re.compile(r"[/._;]")


@dataclass(frozen=True, eq=False)
class Block:
    title: str
    # Positions among the source's nodes.
    start: int
    stop: int
    # The blocks within it. Nodes may lie between them.
    blocks: tuple["Block", ...] = ()

    @property
    def size(self) -> int:
        return self.stop - self.start

    def __contains__(self, position: int) -> bool:
        return self.start <= position < self.stop


def outline(source: Model, *, progress: Progress) -> tuple[Block, ...]:
    """The outermost blocks."""
    return _Outliner(source.main).blocks(0, len(source.main.nodes))


def all_blocks(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        yield from all_blocks(block.blocks)


def blocks_around(blocks: Sequence[Block], position: int) -> list[Block]:
    """The outermost first."""
    block = next((block for block in blocks if position in block), None)
    return [block, *blocks_around(block.blocks, position)] if block else []


def blocks_in_sight(
    blocks: Sequence[Block], unfolded: Collection[Block], depth: int = 0
) -> Iterator[tuple[Block, int]]:
    """Those that no folded block hides, each with its depth."""
    for block in blocks:
        yield block, depth
        if block in unfolded:
            yield from blocks_in_sight(block.blocks, unfolded, depth + 1)


def positions(source: Graph, graph: Graph) -> list[int]:
    """For each node, that of the source's node that it stands for. No edge leads to an earlier position."""
    known = {node.name: position for position, node in enumerate(source.nodes)}
    found: dict[str, int] = {}
    for node in graph.nodes:
        own = [known[name] for name in (node.name, *node.origins) if name in known][:1]
        producers = filter(None, map(graph.producer, node.inputs))
        if candidates := [*own, *(found[producer.name] for producer in producers if producer.name in found)]:
            found[node.name] = max(candidates)
    # What is left only prepares inputs or constants, and goes with its first reader.
    for node in reversed(graph.nodes):
        readers = (reader for name in node.outputs for reader in graph.consumers(name))
        found.setdefault(node.name, min((found[reader.name] for reader in readers), default=0))
    return [found[node.name] for node in graph.nodes]


def _scopes(name: str) -> Iterator[str]:
    """The starts of a name that could be a block's. A number belongs to the word before it, as in "block_3"."""
    for separator in _SEPARATOR.finditer(name):
        if separator.start() and not name[separator.end() : separator.end() + 1].isdigit():
            yield name[: separator.start()]
    yield name


def _range_title(first: str, last: str) -> str:
    """Such as "encoder.layer.0 … 5"."""
    ends = [mark.end() for mark in re.finditer(r"[/. ]", first) if last.startswith(first[: mark.end()])]
    return f"{first} … {last[max(ends, default=0) :]}"


class _Outliner:
    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self._scopes = [list(_scopes(node.name)) for node in graph.nodes]
        self._transformer_blocks = self._titled(blocks_of(graph))
        place = {node.name: position for position, node in enumerate(graph.nodes)}
        changes = np.zeros(len(graph.nodes) + 2, int)
        for position, node in enumerate(graph.nodes):
            for name in node.outputs:
                changes[position + 1] += 1
                changes[max((place[reader.name] for reader in graph.consumers(name)), default=position) + 1] -= 1
        # By position, how many tensors a cut before that node would sever.
        self._severed = np.cumsum(changes).tolist()

    def blocks(self, start: int, stop: int) -> tuple[Block, ...]:
        if stop - start <= _LARGEST_UNDIVIDED:
            return ()
        parts = self._parts(start, stop)
        known = [place for place, part in enumerate(parts) if part in self._transformer_blocks]
        if 0 < len(known) <= _MOST_TRANSFORMER_BLOCKS:
            # Each stands by itself, between all that comes before them and all that comes after.
            first, end = known[0], known[-1] + 1
            groups = [parts[:first], *([part] for part in parts[first:end]), parts[end:]]
            parts = [_merged(group) for group in groups if group]
        elif len(parts) > _MOST_PARTS + 1:
            parts = list(map(_merged, self._grouped(parts)))
        large = [part for part in parts if part.size >= _SMALLEST_FOLDED]
        return tuple(Block(part.title, part.start, part.stop, self.blocks(part.start, part.stop)) for part in large)

    def _parts(self, start: int, stop: int) -> list[Block]:
        """The largest named blocks, and each node between them."""
        members: defaultdict[str, list[int]] = defaultdict(list)
        for position in range(start, stop):
            for scope in self._scopes[position]:
                members[scope].append(position)
        named = []
        for scope, own in members.items():
            size = own[-1] + 1 - own[0]
            is_dense = len(own) >= max(_LEAST_DENSITY * size, _SMALLEST_FOLDED)
            if is_dense and size <= _LARGEST_SHARE * (stop - start):
                named.append(Block(scope, own[0], own[-1] + 1))
        parts, taken = [], set[int]()
        # A transformer's blocks are known by what they compute, whatever the names say.
        known = [block for block in self._transformer_blocks if start <= block.start and block.stop <= stop]
        known = [block for block in known if block.size < stop - start]
        for block in [*known, *sorted(named, key=lambda block: (-block.size, -len(block.title)))]:
            if taken.isdisjoint(range(block.start, block.stop)):
                parts.append(block)
                taken.update(range(block.start, block.stop))
        parts += [Block(self._nodes[each].name, each, each + 1) for each in range(start, stop) if each not in taken]
        return sorted(parts, key=lambda part: part.start)

    def _titled(self, stretches: list[range]) -> list[Block]:
        """Each by the shortest name that most of its nodes have, and few of the others'."""
        counts = [Counter(scope for position in own for scope in self._scopes[position]) for own in stretches]
        everywhere = sum(counts, Counter())
        blocks = []
        for number, (own, found) in enumerate(zip(stretches, counts, strict=True)):
            names = (
                name
                for name, count in found.items()
                if count >= max(_LEAST_DENSITY * len(own), _LARGEST_SHARE * everywhere[name])
            )
            blocks.append(Block(min(names, key=len, default=f"transformer block {number}"), own.start, own.stop))
        return blocks

    def _grouped(self, parts: list[Block]) -> list[list[Block]]:
        """Into stretches of about one size, cut where the graph is narrowest, and before a layer with weights."""
        count = min(_MOST_PARTS, math.ceil(len(parts) / 2))
        first, size = parts[0].start, (parts[-1].stop - parts[0].start) / count

        def cost(index: int, ideal: float) -> tuple[float, ...]:
            position = parts[index].start
            distance = abs(position - ideal) / size
            starts_a_layer = parts[index].size > 1 or operator_of(self._nodes[position]).weights is not None
            return max(distance, 0.4), self._severed[position], not starts_a_layer, distance

        ideals = [first + size * number for number in range(1, count)]
        cuts = {min(range(1, len(parts)), key=lambda index: cost(index, ideal)) for ideal in ideals}
        return [parts[low:high] for low, high in pairwise([0, *sorted(cuts), len(parts)])]


def _merged(parts: list[Block]) -> Block:
    named = [part for part in parts if part.size > 1]
    first, *others = named if len(named) > 1 else parts
    title = _range_title(first.title, others[-1].title) if others else first.title
    return Block(title, parts[0].start, parts[-1].stop)
