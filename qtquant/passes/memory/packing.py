"""Offsets for blocks of memory that are each needed for a while, in as little room as can be found."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

from qtquant.backends.arena.buffers import Span
from qtquant.backends.arena.placement import lowest_gap

# Counted in clashes that are looked at, and not in seconds, so that a model always gets the same plan.
_MOST_WORK = 600_000
_MOST_ROUNDS = 400


class Piece(NamedTuple):
    # From the start of its block.
    offset: int
    size: int
    span: Span


# Pieces that keep their places to each other, such as an operator's output and the input that it overwrites.
Block: TypeAlias = Sequence[Piece]


class _Clash(NamedTuple):
    """A block must not start within these bytes from another's start."""

    other: int
    start: int
    end: int


def pack(blocks: Sequence[Block], least: int) -> list[int]:
    """Each block's offset. The search ends early if they fit in `least` bytes.

    Some order gives the best packing when each block takes the lowest gap in turn. So this tries a few sensible
    orders, and then moves the blocks that stick out ahead in the best of them.
    """
    clashes, sizes = _clashes(blocks), [max(piece.offset + piece.size for piece in block) for block in blocks]

    def height(offsets: Sequence[int]) -> int:
        return max(map(sum, zip(offsets, sizes, strict=True)), default=0)

    order = min(_first_orders(blocks, sizes), key=lambda order: height(_lowest_first(order, clashes)))
    offsets = best = _lowest_first(order, clashes)
    generator = random.Random(0)
    for _ in range(min(_MOST_WORK // (1 + sum(map(len, clashes))), _MOST_ROUNDS)):
        if height(best) <= least:
            break
        for index in [index for index in order if offsets[index] + sizes[index] > least]:
            place = order.index(index)
            order.insert(generator.randint(0, place), order.pop(place))
        offsets = _lowest_first(order, clashes)
        best = min(best, offsets, key=height)
    return best


def _clashes(blocks: Sequence[Block]) -> list[set[_Clash]]:
    by_step = defaultdict(list)
    for index, block in enumerate(blocks):
        for piece in block:
            for step in piece.span.steps:
                by_step[step].append((index, piece))
    clashes: list[set[_Clash]] = [set() for _ in blocks]
    for step, alive in by_step.items():
        for (one, ours), (other, theirs) in combinations(alive, 2):
            if one != other and step == max(ours.span.first, theirs.span.first):
                shift = theirs.offset - ours.offset
                clashes[one].add(_Clash(other, shift - ours.size + 1, shift + theirs.size))
                clashes[other].add(_Clash(one, -shift - theirs.size + 1, -shift + ours.size))
    return clashes


def _first_orders(blocks: Sequence[Block], sizes: Sequence[int]) -> list[list[int]]:
    """The largest first, the longest-lived first, the largest area first, and as they come."""
    births = [min(piece.span.first for piece in block) for block in blocks]
    lives = [max(piece.span.last for piece in block) - birth + 1 for block, birth in zip(blocks, births, strict=True)]
    areas = [size * life for size, life in zip(sizes, lives, strict=True)]
    indices = range(len(blocks))
    orders = [sorted(indices, key=figures.__getitem__, reverse=True) for figures in (sizes, lives, areas)]
    return [*orders, sorted(indices, key=births.__getitem__)]


def _lowest_first(order: Sequence[int], clashes: Sequence[set[_Clash]]) -> list[int]:
    placed: dict[int, int] = {}
    for index in order:
        barred = [
            (placed[other] + start, placed[other] + end) for other, start, end in clashes[index] if other in placed
        ]
        placed[index] = lowest_gap(barred, 1)
    return [placed[index] for index in range(len(order))]
