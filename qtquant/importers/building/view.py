"""Where a value's elements lie in the tensor that stores it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from qtquant.importers.building.sizes import Dim, Shape, exact_quotient, product

# A value's axes, from the one that varies slowest in memory to the fastest.
Order: TypeAlias = tuple[int, ...]
CHANNELS_LAST: Order = (0, 2, 3, 1)


def inverse(order: Sequence[int]) -> Order:
    return tuple(order.index(axis) for axis in range(len(order)))


@dataclass(frozen=True)
class View:
    """Memory as an array of shape `parts`, of which each axis of the value takes one or more, the slowest first.

    An NCHW value in an NHWC tensor has the parts (N, H, W, C) and the axes ((0,), (3,), (1,), (2,)). After a shuffle
    of its channels in two groups, the parts are (N, H, W, 2, C / 2) and the channels' axis is (4, 3).
    """

    parts: Shape
    axes: tuple[tuple[int, ...], ...]

    @classmethod
    def plain(cls, stored: Shape, order: Order | None = None) -> View:
        """Of a tensor that has the value's axes in that order."""
        order = tuple(range(len(stored))) if order is None else order
        return cls(stored, tuple((order.index(axis),) for axis in range(len(stored))))

    @property
    def shape(self) -> Shape:
        return tuple(product(self.parts[part] for part in axis) for axis in self.axes)

    @property
    def order(self) -> Order:
        """The order in memory, or the nearest to it where axes are interleaved."""
        return tuple(sorted(range(len(self.axes)), key=lambda axis: self.axes[axis][-1]))

    def parts_of(self, axes: Sequence[int]) -> list[int]:
        """Without those of size 1, which may lie anywhere."""
        return [part for axis in axes for part in self.axes[axis] if self.parts[part] != 1]

    def lies_in(self, order: Order) -> bool:
        """Whether memory has the elements in that order of axes already."""
        parts = self.parts_of(order)
        return parts == sorted(parts)

    def transposed(self, permutation: Sequence[int]) -> View:
        return View(self.parts, tuple(self.axes[axis] for axis in permutation))

    def unshuffled(self, axis: int) -> View:
        """With the parts of one axis in their order in memory, which renumbers the indices along it."""
        return View(self.parts, (*self.axes[:axis], tuple(sorted(self.axes[axis])), *self.axes[axis + 1 :]))

    def reshaped(self, shape: Shape) -> View | None:
        """None where the new axes cut across parts that lie apart."""
        ranks = {part: rank for rank, part in enumerate(sorted(self.parts_of(range(len(self.axes)))))}
        pending = deque(_Piece((part,), self.parts[part], ranks.get(part, -1)) for axis in self.axes for part in axis)
        axes = []
        for size in shape:
            pieces = _take(pending, size)
            if pieces is None:
                return None
            axes.append(pieces)
        if any(piece.size != 1 for piece in pending):
            return None
        _place_new_axes(axes)
        in_memory = sorted((piece for pieces in axes for piece in pieces), key=lambda piece: piece.place)
        numbers = {piece.place: number for number, piece in enumerate(in_memory)}
        parts = tuple(piece.size for piece in in_memory)
        return View(parts, tuple(tuple(numbers[piece.place] for piece in pieces) for pieces in axes))


# Entries of a place. The halves of a piece that is split get 0 and 1, so these sort around them.
_FIRST, _AFTER, _BEFORE_NEXT = -1, 2, 3


class _Piece(NamedTuple):
    # Sorts as memory does. A piece that is split gains an entry.
    place: tuple[int, ...]
    size: Dim
    # Counts the parts in memory, but for those of size 1. A merged piece has its last part's.
    rank: int


def _take(pending: deque[_Piece], size: Dim) -> list[_Piece] | None:
    """The next pieces that make up an axis of that size, split or merged as it needs."""
    if size == 1:
        return [pending.popleft()] if pending and pending[0].size == 1 else []
    taken = []
    while size != 1:
        piece = _next_piece(pending)
        if piece is None:
            return None
        if (rest := exact_quotient(size, piece.size)) is not None:
            taken.append(piece)
            size = rest
        elif (rest := exact_quotient(piece.size, size)) is not None:
            pending.appendleft(_Piece((*piece.place, 1), rest, piece.rank))
            return [*taken, _Piece((*piece.place, 0), size, piece.rank)]
        elif (after := _next_piece(pending)) and after.rank == piece.rank + 1:
            pending.appendleft(_Piece(piece.place, piece.size * after.size, after.rank))
        else:
            return None
    return taken


def _next_piece(pending: deque[_Piece]) -> _Piece | None:
    while pending and pending[0].size == 1:
        pending.popleft()
    return pending.popleft() if pending else None


def _place_new_axes(axes: list[list[_Piece]]) -> None:
    """A new axis of size 1 goes ahead of the axis after it, so that N×C×T with C last gives N×C×1×T with C last."""
    old = [axis for axis, pieces in enumerate(axes) if pieces]
    for axis in range(len(axes)):
        if axes[axis]:
            continue
        later = [other for other in old if other > axis]
        if axis == 0 or not old:
            place: tuple[int, ...] = (_FIRST, axis)
        elif later:
            *outer, last = axes[later[0]][-1].place
            place = (*outer, last - 1, _BEFORE_NEXT, axis)
        else:
            place = (*axes[old[-1]][-1].place, _AFTER, axis)
        axes[axis] = [_Piece(place, 1, -1)]
