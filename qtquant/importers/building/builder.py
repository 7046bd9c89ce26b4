"""A graph under construction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qtquant.formats import limits
from qtquant.graph import DType, Editor, Graph, Node, Op, Tensor
from qtquant.graph.names import Names
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.naming import Layer, with_layer_names
from qtquant.importers.building.sizes import (
    Dim,
    Factor,
    Shape,
    Size,
    Symbol,
    as_dim,
    is_fixed,
    least_count,
    placeholder,
)
from qtquant.numerics.arrays import Array
from qtquant.wording import size_text

_INT32 = np.iinfo(np.int32)
# Constants of up to so many values are shapes, axes and scalars, which repeat throughout a model.
_SMALL = 16
# For operators that `graph.operators` has no row for, and whose kernels read options.
_OPTION_TABLES = {Op.CONV_3D: "Conv3DOptions", Op.CUMSUM: "CumsumOptions"}
_MOVES = (Op.RESHAPE, Op.TRANSPOSE, Op.GATHER, Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH, Op.CAST, Op.FAKE_QUANTIZE)


class Builder:
    """Tensors are known by name. Their shapes may hold formulas, where the graph's have only −1."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.shapes: dict[str, Shape] = {}
        # What the next nodes belong to.
        self.layer = Layer("")
        self._layers: dict[str, Layer] = {}
        self._producers: dict[str, Node] = {}
        self._tensor_names = Names()
        self._small_constants: dict[object, str] = {}
        self._moves: dict[object, str] = {}
        # For each open size, the first tensor and axis to have it, and the tensor that holds it as a number.
        self._witnesses: dict[Size, tuple[str, int]] = {}
        self._numbers: dict[Size, str] = {}

    def producer(self, tensor: str) -> Node | None:
        return self._producers.get(tensor)

    def join_layer_of(self, tensor: str) -> None:
        """The next nodes belong to the layer that wrote the tensor, if one did."""
        if node := self.producer(tensor):
            self.layer = self._layers[node.name]

    def add_tensor(self, name: str, shape: Shape, dtype: DType, *, variable: bool = False) -> str:
        shape = tuple(map(as_dim, shape))
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise Unsupported("cuts more off an axis than that has")
        check_size(least_count(shape) * dtype.numpy.itemsize)
        name = self._tensor_names.claim(name)
        open_shape = None if is_fixed(shape) else tuple(-1 if isinstance(size, Size) else size for size in shape)
        self.tensors[name] = Tensor(name, dtype, tuple(map(placeholder, shape)), open_shape, variable=variable)
        self.shapes[name] = shape
        for axis, size in enumerate(shape):
            if isinstance(size, Size):
                self._witnesses.setdefault(size, (name, axis))
        return name

    def constant(self, values: ArrayLike, role: str = "constant") -> str:
        """In the type that TFLite computes with. An array with open sizes in it is worked out as the model runs."""
        array = np.asarray(values)
        check_size(array.size * 4)
        if array.dtype == object and not is_fixed(array.flat):
            return self.reshaped(self.sizes(list(array.flat)), array.shape)
        array = narrowed(array)
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= _SMALL and role == "constant" else None
        if key in self._small_constants:
            return self._small_constants[key]
        name = self._tensor_names.claim(f"{self.layer.name}/{role}")
        self.tensors[name], self.shapes[name] = Tensor.constant(name, array), array.shape
        if key:
            self._small_constants[key] = name
        return name

    def add(self, op: Op, inputs: Sequence[str], shape: Shape, dtype: DType | None = None, **options: Any) -> str:
        """A node with one result, whose type is the first input's unless it is given."""
        dtype = dtype or self.tensors[inputs[0]].dtype
        # Several readers of a value often need the same move.
        key = (op, tuple(inputs), shape, dtype, repr(options)) if op in _MOVES else None
        if key in self._moves:
            return self._moves[key]
        (result,) = self.add_several(op, inputs, [(shape, dtype)], options)
        if key:
            self._moves[key] = result
        return result

    def add_several(
        self, op: Op, inputs: Sequence[str], results: Sequence[tuple[Shape, DType]], options: Mapping[str, Any]
    ) -> tuple[str, ...]:
        if len(self._producers) > limits.NODES:
            raise Unsupported(f"brings the model over the limit of {limits.NODES:,} operators")
        outputs = tuple(self.add_tensor(f"{self.layer.name}/{op.label}", shape, dtype) for shape, dtype in results)
        foreign = {"options_table": _OPTION_TABLES[op]} if op in _OPTION_TABLES else {}
        node = Node(outputs[0], op, tuple(inputs), outputs, options, foreign=foreign)
        self._layers[node.name] = self.layer
        self._producers.update(dict.fromkeys(outputs, node))
        return outputs

    def reshaped(self, tensor: str, shape: Shape, *, always: bool = False) -> str:
        """`always` adds the node even if it changes nothing."""
        if self.shapes[tensor] == shape and not always:
            return tensor
        has_one_open = sum(isinstance(size, Size) for size in shape) == 1
        sizes = [-1 if has_one_open and isinstance(size, Size) else size for size in shape]
        return self.add(Op.RESHAPE, [tensor, self.sizes(sizes)], shape)

    def sizes(self, sizes: Sequence[Dim]) -> str:
        """An int32 vector."""
        if is_fixed(sizes):
            return self.constant(np.array(sizes, np.int64))
        numbers = [self._number(size) for size in sizes]
        return numbers[0] if len(numbers) == 1 else self.add(Op.CONCATENATION, numbers, (len(sizes),), axis=0)

    def _number(self, size: Dim) -> str:
        if not isinstance(size, Size):
            return self.constant([size])
        if size not in self._numbers:
            witness = self._witnesses.get(size)
            self._numbers[size] = self._measured(*witness) if witness else self._worked_out(size)
        return self._numbers[size]

    def _measured(self, tensor: str, axis: int) -> str:
        shape = self.add(Op.SHAPE, [tensor], (len(self.shapes[tensor]),), DType.INT32, out_type="INT32")
        bounds = [self.constant([bound]) for bound in (axis, axis + 1, 1)]
        return self.add(Op.STRIDED_SLICE, [shape, *bounds], (1,), begin_mask=0)

    def _worked_out(self, size: Size) -> str:
        first, *others = size.factors
        if size == Size.of(first):
            return self._factor(first)
        rest = Size(size.coefficient, tuple(others)) if others else size.coefficient
        return self.add(Op.MUL, [self._number(Size.of(first)), self._number(rest)], (1,))

    def _factor(self, factor: Factor) -> str:
        assert not isinstance(factor, Symbol), "an input has each symbol as a size"
        return self.add(factor.op, [self._number(factor.left), self._number(factor.right)], (1,))

    def finish(self, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Graph:
        """The graph, without the nodes that no output needs. The mappings give each end's tensor, by its name."""
        nodes = tuple({node.name: node for node in self._producers.values()}.values())
        graph = Graph("main", self.tensors, nodes, tuple(inputs.values()), tuple(outputs.values()))
        ends = {tensor: name for name, tensor in (*inputs.items(), *outputs.items())}
        return with_layer_names(Editor(graph).finish(), self._layers, ends)


def narrowed(array: Array) -> Array:
    """The array as bool, int32 or float32."""
    if array.dtype == bool:
        return array
    if array.dtype.kind in "iuO":
        return as_int32(array)
    return array.astype(np.float32, copy=False)


def as_int32(array: Array) -> Array:
    """Numbers beyond its range stand for "no limit", so they saturate."""
    return np.asarray(np.clip(array.astype(np.float64), _INT32.min, _INT32.max), np.int32)


def check_size(size: int) -> None:
    if size > limits.TENSOR_BYTES:
        raise Unsupported(f"needs a tensor of {size_text(size)}; the limit is {size_text(limits.TENSOR_BYTES)}")
