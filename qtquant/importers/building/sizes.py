"""Sizes that are open, as formulas in the sizes of the inputs.

A `Size` refuses to be a number. So whatever is built without raising `SizeNeeded` holds at every size at which no
tensor is empty.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NoReturn, TypeAlias

from qtquant.graph import Op
from qtquant.importers.building.errors import Misfit, SizeNeeded


@dataclass(frozen=True)
class Symbol:
    """An open size of an input."""

    name: str
    is_batch: bool = False


@dataclass(frozen=True)
class Formula:
    # The operator that works it out: ADD, FLOOR_DIV, MAXIMUM or MINIMUM.
    op: Op
    left: Dim
    right: Dim


Factor: TypeAlias = Symbol | Formula


@dataclass(frozen=True)
class Size:
    """A product, which makes the exact divisions of a reshape simple. Unequal ones may still have one value."""

    coefficient: int
    factors: tuple[Factor, ...]

    @classmethod
    def of(cls, factor: Factor) -> Size:
        return cls(1, (factor,))

    def __mul__(self, other: Dim) -> Dim:
        coefficient, factors = _terms(other)
        return _product(self.coefficient * coefficient, [*self.factors, *factors])

    def __add__(self, other: Dim) -> Dim:
        coefficient, factors = _terms(other)
        if factors == self.factors:
            return _product(self.coefficient + coefficient, factors)
        if not coefficient:
            return self
        inner = self.factors[0]
        is_alone = not factors and self == Size.of(inner)
        if is_alone and isinstance(inner, Formula) and inner.op is Op.ADD and isinstance(inner.right, int):
            return inner.left + (inner.right + coefficient)
        return Size.of(Formula(Op.ADD, self, other if factors else coefficient))

    def __sub__(self, other: Dim) -> Dim:
        return self + other * -1

    def __rsub__(self, other: int) -> Dim:
        return self * -1 + other

    def __floordiv__(self, other: Dim) -> Dim:
        exact = exact_quotient(self, other)
        return Size.of(Formula(Op.FLOOR_DIV, self, as_dim(other))) if exact is None else exact

    def __rfloordiv__(self, other: int) -> Dim:
        return Size.of(Formula(Op.FLOOR_DIV, int(other), self))

    def _refuse(self, *_: object) -> NoReturn:
        raise SizeNeeded

    __rmul__ = __mul__
    __radd__ = __add__
    __index__ = __int__ = __float__ = __bool__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __mod__ = __rmod__ = __truediv__ = __rtruediv__ = _refuse


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def as_dim(size: Dim) -> Dim:
    """NumPy's integers become Python's."""
    return size if isinstance(size, Size) else int(size)


def _terms(size: Dim) -> tuple[int, tuple[Factor, ...]]:
    return (size.coefficient, size.factors) if isinstance(size, Size) else (int(size), ())


def _product(coefficient: int, factors: Iterable[Factor]) -> Dim:
    ordered = tuple(sorted(factors, key=repr))
    return Size(coefficient, ordered) if coefficient and ordered else coefficient


def product(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """None unless the division is known to leave nothing over."""
    (top, above), (bottom, below) = _terms(dividend), _terms(divisor)
    if not bottom or top % bottom or Counter(below) - Counter(above):
        return None
    return _product(top // bottom, (Counter(above) - Counter(below)).elements())


def is_fixed(sizes: Iterable[Dim]) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def fixed(sizes: Iterable[Dim]) -> tuple[int, ...]:
    """Raises `SizeNeeded` if one is open."""
    return tuple(int(size) for size in sizes)


def placeholder(size: Dim) -> int:
    """What a file gives as the size: its value at a batch of 1, or 1 if it depends on anything else."""
    coefficient, factors = _terms(size)
    return coefficient if all(map(_is_batch, factors)) else 1


def _is_batch(factor: Factor) -> bool:
    if isinstance(factor, Formula) and factor.op is Op.MAXIMUM:
        sides = _terms(factor.left), _terms(factor.right)
        return all(coefficient == 1 and all(map(_is_batch, factors)) for coefficient, factors in sides)
    return isinstance(factor, Symbol) and factor.is_batch


def _symbols(size: Dim) -> set[Symbol]:
    """The inputs' open sizes that it depends on."""
    symbols = set()
    for factor in _terms(size)[1]:
        symbols |= {factor} if isinstance(factor, Symbol) else _symbols(factor.left) | _symbols(factor.right)
    return symbols


def common_size(sizes: Iterable[Dim]) -> Dim:
    """One of several sizes that must be equal when the model runs: a number if any of them is one."""
    sizes = list(sizes)
    numbers = {size for size in sizes if isinstance(size, int)}
    if len(numbers) > 1:
        raise Misfit(f"needs equal sizes, and gets {' and '.join(map(str, sorted(numbers)))}")
    return numbers.pop() if numbers else sizes[0]


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*(with_rank(shape, rank) for shape in shapes), strict=True)
    return tuple(reduce(_broadcast_size, column) for column in columns)


def _broadcast_size(left: Dim, right: Dim) -> Dim:
    """Either of two inputs' open sizes may turn out to be 1. Two formulas in the same sizes are taken to agree."""
    if 1 in (left, right):
        return right if left == 1 else left
    if not isinstance(left, Size) or not isinstance(right, Size):
        return common_size([left, right])
    left, right = sorted((left, right), key=lambda size: (-len(_symbols(size)), len(repr(size)), repr(size)))
    return left if _symbols(right) <= _symbols(left) else Size.of(Formula(Op.MAXIMUM, left, right))


def with_rank(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def least_count(shape: Shape) -> int:
    """The number of values when each open size is 1."""
    return math.prod(map(placeholder, shape))
