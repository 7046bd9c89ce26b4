"""The model's inputs: their layout, and their sizes as far as the file and the recipe give them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto, ValueInfoProto

from qtquant.data.shapes import IMAGE_CHANNELS, fits
from qtquant.errors import RecipeError
from qtquant.findings import Code, Subject
from qtquant.graph import DType
from qtquant.importers.base import ImportOptions
from qtquant.importers.building.builder import Builder
from qtquant.importers.building.errors import Unsupported
from qtquant.importers.building.sizes import Size, Symbol
from qtquant.importers.building.value import Value
from qtquant.importers.building.view import CHANNELS_LAST, Order, inverse
from qtquant.importers.onnx.graphs import fed_inputs
from qtquant.importers.onnx.images import Images
from qtquant.importers.onnx.refusals import Refusal, Refused
from qtquant.importers.onnx.tensors import dtype_of
from qtquant.wording import shape_text

OPEN = -1


@dataclass(frozen=True)
class Input:
    name: str
    dtype: DType
    # In the file's order of axes.
    sizes: tuple[int, ...]
    # What the file calls its first axis. Exporters reuse the names of the others for sizes that differ.
    batch_name: str = ""
    # Whether the graph takes it with its channels last.
    is_moved: bool = False
    # Whether its batch was open, and has been set to 1.
    fixes_batch: bool = False

    @property
    def order(self) -> Order:
        return CHANNELS_LAST if self.is_moved else tuple(range(len(self.sizes)))

    @property
    def stored_sizes(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.order)

    def with_open_sizes(self, size_of: Callable[[int], int]) -> Input:
        """`size_of` gives the size for an axis that is open."""
        return replace(
            self, sizes=tuple(size_of(axis) if size == OPEN else size for axis, size in enumerate(self.sizes))
        )

    def add_to(self, builder: Builder) -> tuple[str, Value]:
        """Its tensor, and its value. Integers are int32 inside the graph."""
        shape = tuple(self._symbol(axis) if self.sizes[axis] == OPEN else self.sizes[axis] for axis in self.order)
        tensor = builder.add_tensor(self.name, shape, self.dtype)
        value = Value.of(builder, tensor, self.order)
        return tensor, value.cast(DType.INT32) if self.dtype.is_integer else value

    def _symbol(self, axis: int) -> Size:
        if axis:
            return Size.of(Symbol(f"{self.name} {axis}"))
        return Size.of(Symbol(self.batch_name or f"{self.name} 0", is_batch=True))


def inputs_of(model: ModelProto, options: ImportOptions) -> list[Input]:
    images, inputs, refusals = Images(model), [], []
    fed = fed_inputs(model.graph)
    inner_batches = _inner_batches(fed)
    for declared in fed:
        try:
            inputs.append(_input(declared, images, options, inner_batches))
        except Unsupported as reason:
            refusals.append(Refusal("Input", declared.name, str(reason)))
    if refusals:
        raise Refused(refusals)
    return inputs


def _batch_name(declared: ValueInfoProto) -> str:
    """Paddle calls every open size "?", which is no name."""
    dims = declared.type.tensor_type.shape.dim
    return str(dims[0].dim_param) if dims and dims[0].dim_param.isidentifier() else ""


def _inner_batches(fed: Sequence[ValueInfoProto]) -> set[str]:
    """The names of batches that lie on a later axis, as a recurrent state has it. Only a first axis can stay open."""
    names = [[dim.dim_param for dim in declared.type.tensor_type.shape.dim] for declared in fed]
    firsts = set(map(_batch_name, fed)) - {""}
    return {
        name
        for own in names
        for name in own[1:]
        if own.count(name) == 1 and (name in firsts or "batch" in name.lower())
    }


def _input(declared: ValueInfoProto, images: Images, options: ImportOptions, inner_batches: Collection[str]) -> Input:
    name, described = declared.name, declared.type.tensor_type
    if not declared.type.HasField("tensor_type"):
        raise Unsupported("is no tensor")
    dims, given = described.shape.dim, options.shapes.get(name)
    # Exporters write an open size as a name, as nothing, as −1 or as 0.
    sizes = [dim.dim_value if dim.dim_value > 0 else OPEN for dim in dims]
    if not described.HasField("shape"):
        if given is None:
            text = f"the input '{name}' has no known rank; set data.shapes.{name} to its shape"
            raise RecipeError(text, code=Code.OPEN_SIZES, subject=Subject.tensor(name))
        sizes = [OPEN] * len(given)
    is_image = len(sizes) == 4 and images.feeds_convolutions(name)
    if is_image and sizes[1] == OPEN:
        sizes[1] = images.channels_of(name) or OPEN
    found = Input(name, dtype_of(described.elem_type), tuple(sizes), _batch_name(declared))
    if is_image and sizes[1] in IMAGE_CHANNELS:
        found = replace(found, is_moved=options.layout != "source")
    if given is not None:
        found = _at_shape(found, given, is_image=is_image)
    batches = [axis for axis, dim in enumerate(dims) if dim.dim_param in inner_batches and found.sizes[axis] == OPEN]
    return replace(found.with_open_sizes(lambda axis: 1 if axis in batches else OPEN), fixes_batch=bool(batches))


def _at_shape(found: Input, given: Sequence[int], *, is_image: bool) -> Input:
    """The shape may leave out the batch, and an image's may be in either layout. A batch of 1 stays open."""
    orders = [found.order, CHANNELS_LAST, (0, 1, 2, 3)] if is_image else [found.order]
    for order in orders:
        for shape in (tuple(given), (1, *given)):
            if len(shape) == len(order) and fits(sizes := tuple(shape[axis] for axis in inverse(order)), found.sizes):
                is_batch = len(sizes) > 1 and (sizes[0], found.sizes[0]) == (1, OPEN)
                return replace(found, sizes=(OPEN, *sizes[1:]) if is_batch else sizes)
    pattern = shape_text(found.stored_sizes)
    raise RecipeError(f"data.shapes: {shape_text(given)} does not fit the input '{found.name}', which is {pattern}")
