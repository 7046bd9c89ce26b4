"""A value that is computed as the model runs, and element-wise arithmetic on such values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from qtquant.graph import DType, Op
from qtquant.importers.building.builder import Builder, as_int32
from qtquant.importers.building.errors import Misfit, Unsupported
from qtquant.importers.building.layout import arranged, cheapest_order, places
from qtquant.importers.building.sizes import Shape, broadcast, is_fixed, least_count, product, with_rank
from qtquant.importers.building.view import Order, View, inverse
from qtquant.numerics.arrays import Array
from qtquant.wording import shape_text

_COMPARISONS = (Op.EQUAL, Op.NOT_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
# The most axes over which a kernel broadcasts. Given more, some abort the process.
_BROADCAST_AXES = {Op.ADD: 6, Op.SUB: 6, Op.MUL: 6, Op.DIV: 5, Op.MAXIMUM: 5, Op.MINIMUM: 5, Op.SELECT_V2: 5}
_USUAL_BROADCAST_AXES = 4


@dataclass(frozen=True, eq=False)
class Value:
    builder: Builder
    tensor: str
    view: View
    # So that `array * value` comes here, and does not loop over the array.
    __array_ufunc__ = None

    @classmethod
    def of(cls, builder: Builder, tensor: str, order: Order | None = None) -> Value:
        """The value whose axes the tensor has in that order."""
        return cls(builder, tensor, View.plain(builder.shapes[tensor], order))

    @cached_property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def ndim(self) -> int:
        return len(self.view.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.builder.tensors[self.tensor].dtype.numpy

    @property
    def order(self) -> Order:
        return cheapest_order(self.view)

    def order_ending_in(self, *axes: int) -> Order:
        return (*(axis for axis in self.order if axis not in axes), *axes)

    def stored(self, order: Order | None = None) -> str:
        """A tensor that has its axes in that order, by default the source's own. This is where data moves."""
        return arranged(self.builder, self.tensor, self.view, tuple(range(self.ndim)) if order is None else order)

    def transpose(self, permutation: Sequence[int]) -> Value:
        if sorted(permutation) != list(range(self.ndim)):
            raise Misfit(f"cannot put {self.ndim} axes in the order {list(permutation)}")
        return replace(self, view=self.view.transposed(permutation))

    def reshape(self, shape: Shape) -> Value:
        if is_fixed([*shape, *self.shape]) and product(shape) != product(self.shape):
            raise Misfit(f"cannot reshape {described(self.shape)} to {described(shape)}")
        if view := self.view.reshaped(shape):
            return replace(self, view=view)
        return Value.of(self.builder, self.builder.reshaped(self.stored(), shape))

    def unshuffled(self, axis: int) -> tuple[Value, Array | None]:
        """The value with that axis as it lies in memory, and which old index each new one is, if that differs.

        A layer reorders its weights by it, and so saves a move.
        """
        parts = self.view.parts_of([axis])
        if parts == sorted(parts) or not is_fixed([self.shape[axis]]):
            return self, None
        return replace(self, view=self.view.unshuffled(axis)), np.argsort(places(self.view, parts))

    def unmerged(self, first_axis: int) -> Value:
        """With each axis from that one split into the parts that it has in memory, which undoes a flattening."""
        parts = self.view.parts_of(range(first_axis, self.ndim))
        return self.reshape((*self.shape[:first_axis], *(self.view.parts[part] for part in parts)))

    @property
    def is_zero(self) -> bool:
        """Whether it is a constant of zeros that is only broadcast, reshaped or sliced as the model runs."""
        name = self.tensor
        while (node := self.builder.producer(name)) and node.op in (Op.BROADCAST_TO, Op.RESHAPE, Op.STRIDED_SLICE):
            name = node.inputs[0]
        source = self.builder.tensors[name]
        return source.is_constant and not source.array.any()

    def apply(self, op: Op, dtype: DType | None = None, **options: Any) -> Value:
        """An element-wise operator of one input, which needs no particular order."""
        shape = self.builder.shapes[self.tensor]
        return replace(self, tensor=self.builder.add(op, [self.tensor], shape, dtype, **options))

    def cast(self, dtype: DType) -> Value:
        return self if self.dtype == dtype.numpy else self.apply(Op.CAST, dtype)

    def __add__(self, other: Term) -> Value:
        return elementwise(Op.ADD, self, other)

    def __sub__(self, other: Term) -> Value:
        return elementwise(Op.SUB, self, other)

    def __rsub__(self, other: Term) -> Value:
        return elementwise(Op.SUB, other, self)

    def __mul__(self, other: Term) -> Value:
        return elementwise(Op.MUL, self, other)

    def __truediv__(self, other: Term) -> Value:
        return elementwise(Op.DIV, self, other)

    def __rtruediv__(self, other: Term) -> Value:
        return elementwise(Op.DIV, other, self)

    def __neg__(self) -> Value:
        return self.apply(Op.NEG)

    __radd__ = __add__
    __rmul__ = __mul__


# An array is known ahead of time. One of objects is a shape, with open sizes among its numbers.
Operand: TypeAlias = Value | Array
Term: TypeAlias = Operand | float


def described(shape: Shape) -> str:
    return shape_text([size if isinstance(size, int) else -1 for size in shape])


def as_value(builder: Builder, operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else Value.of(builder, builder.constant(operand))


def stored(builder: Builder, operand: Operand, order: Order, role: str = "constant") -> str:
    """As `Value.stored`, for a constant too."""
    return operand.stored(order) if isinstance(operand, Value) else builder.constant(operand.transpose(order), role)


def leader_of(operands: Iterable[Term]) -> Value:
    """The value whose order the others take: the largest, and of equals one that need not move itself."""

    def weight(value: Value) -> tuple[int, int, bool, bool]:
        long_axes = sum(size != 1 for size in value.shape)
        is_computed = value.builder.producer(value.tensor) is not None
        return long_axes, least_count(value.shape), value.view.lies_in(value.order), is_computed

    return max((operand for operand in operands if isinstance(operand, Value)), key=weight)


def elementwise(op: Op, *terms: Term) -> Value:
    """With NumPy's broadcasting. At least one term must be a value."""
    builder = leader_of(terms).builder
    operands = _typed(op, builder, terms)
    dtype = DType.BOOL if op in _COMPARISONS else DType.of(operands[-1].dtype)
    shape = broadcast(*(operand.shape for operand in operands))
    operands = [operand.reshape(with_rank(operand.shape, len(shape))) for operand in _compact(operands, shape)]
    leader = leader_of(operands)
    most_axes = _BROADCAST_AXES.get(op, _USUAL_BROADCAST_AXES)
    stored_shape = builder.shapes[leader.tensor]
    if leader.shape == shape and len(stored_shape) <= most_axes and (inputs := _beside(leader, operands)):
        return replace(leader, tensor=builder.add(op, inputs, stored_shape, dtype))
    order = leader.order
    if len(shape) > most_axes:
        return _on_merged_axes(op, operands, shape, order, most_axes)
    inputs = [
        operand.stored(order) if isinstance(operand, Value) else _trimmed(builder, operand.transpose(order))
        for operand in operands
    ]
    return Value.of(builder, builder.add(op, inputs, tuple(shape[axis] for axis in order), dtype), order)


def _typed(op: Op, builder: Builder, terms: Sequence[Term]) -> list[Operand]:
    """Constants take the type of the values that they meet."""
    operands = [term if isinstance(term, Value) else np.asarray(term) for term in terms]
    operands = [as_value(builder, operand) if operand.dtype == object else operand for operand in operands]
    conditions, data = (operands[:1], operands[1:]) if op is Op.SELECT_V2 else ([], operands)
    kind = next((operand for operand in data if isinstance(operand, Value)), data[0]).dtype.kind
    if kind == "f":
        return [*conditions, *(one if isinstance(one, Value) else one.astype(np.float32, copy=False) for one in data)]
    if kind == "b":
        return operands
    return [*conditions, *(one if isinstance(one, Value) else as_int32(one) for one in data)]


def _compact(operands: Sequence[Operand], shape: Shape) -> list[Operand]:
    """What was expanded is read as it was before, where the result is as large without that: `x * y.expand_as(x)`."""
    compact = list(operands)
    for index, operand in enumerate(operands):
        trial = [*compact[:index], _before_expanding(operand), *compact[index + 1 :]]
        if broadcast(*(one.shape for one in trial if isinstance(one, Value))) == shape:
            compact = trial
    return compact


def _before_expanding(operand: Operand) -> Operand:
    if not isinstance(operand, Value):
        return unexpanded(operand)
    builder, order = operand.builder, operand.view.order
    producer, stored_shape = builder.producer(operand.tensor), builder.shapes[operand.tensor]
    if producer is None or producer.op is not Op.BROADCAST_TO or len(stored_shape) != operand.ndim:
        return operand
    is_as_expanded = operand.view == View.plain(stored_shape, order)
    return Value.of(builder, producer.inputs[0], order) if is_as_expanded else operand


def unexpanded(values: Array) -> Array:
    """What an array that `numpy.broadcast_to` made was made from."""
    kept: list[Any] = [slice(None if step else 1) for step in values.strides]
    return np.asarray(values[*kept, ...])


def _trimmed(builder: Builder, values: Array) -> str:
    """Without leading axes of size 1, so that a bias is a vector."""
    shape = values.shape
    while shape[:1] == (1,):
        shape = shape[1:]
    return builder.constant(values.reshape(shape))


def _beside(leader: Value, operands: Sequence[Operand]) -> list[str]:
    """The operands' tensors, if all can meet the leader's as it is stored. Else nothing."""
    builder, order = leader.builder, leader.view.order
    stored_shape = builder.shapes[leader.tensor]
    long_axes = [axis for axis in order if leader.shape[axis] != 1]
    long_sizes = [size for size in stored_shape if size != 1]
    has_its_axes = leader.view.lies_in(order) and [leader.shape[axis] for axis in long_axes] == long_sizes

    def fits(operand: Operand) -> bool:
        if isinstance(operand, Value):
            return (operand.view, builder.shapes[operand.tensor]) == (leader.view, stored_shape)
        return operand.size == 1 or has_its_axes

    def tensor(operand: Operand) -> str:
        if isinstance(operand, Value):
            return operand.tensor
        if operand.size == 1:
            return _trimmed(builder, operand)
        sizes = (operand.shape[axis] for axis in long_axes)
        return _trimmed(builder, operand.transpose(order).reshape([1 if s == 1 else next(sizes) for s in stored_shape]))

    return list(map(tensor, operands)) if all(map(fits, operands)) else []


def _on_merged_axes(op: Op, operands: Sequence[Operand], shape: Shape, order: Order, most_axes: int) -> Value:
    """Neighbouring axes count as one where the same operands broadcast along them."""

    def broadcasting(axis: int) -> list[bool]:
        return [operand.shape[axis] == 1 for operand in operands]

    groups = [list(axes) for _, axes in groupby((axis for axis in order if shape[axis] != 1), broadcasting)]
    if len(groups) > most_axes:
        raise Unsupported(f"broadcasts over {len(groups)} axes, and TFLite's {op} over {most_axes}")

    def merged(operand: Operand) -> Operand:
        sizes = tuple(product(operand.shape[axis] for axis in group) for group in groups)
        if isinstance(operand, Value):
            return Value.of(operand.builder, operand.builder.reshaped(operand.stored(order), sizes))
        return operand.transpose(order).reshape(sizes)

    result = elementwise(op, *map(merged, operands))
    return result.reshape(tuple(shape[axis] for axis in order)).transpose(inverse(order))
