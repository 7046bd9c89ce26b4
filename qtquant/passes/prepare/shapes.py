"""Open sizes, settled from the recipe or the samples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples
from qtquant.data.shapes import input_shape, open_shape_message, shape_pattern
from qtquant.errors import RunError
from qtquant.findings import Code, Subject
from qtquant.graph import Graph, Model, Node, Op, Port
from qtquant.graph.operators import CONTROL_FLOW, OPERATORS, Category, data_indices, operator_of
from qtquant.passes.base import Context
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.wording import shape_text

_LOOKUPS = (Op.GATHER, Op.GATHER_ND, Op.EMBEDDING_LOOKUP, Op.ONE_HOT, Op.FLOOR_MOD, Op.FLOOR_DIV)
_DATA_DEPENDENT = {Op.WHERE, Op.UNIQUE, Op.NON_MAX_SUPPRESSION_V4, Op.NON_MAX_SUPPRESSION_V5, Op.CUSTOM, *CONTROL_FLOW}


@dataclass(frozen=True)
class ShapeSettings:
    # Only its shapes are set.
    given: DataSettings
    of_samples: Mapping[str, tuple[int, ...]] | None
    keeps_open_batch: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            given=DataSettings(shapes=recipe.data.shapes),
            of_samples=dict(samples.shapes) if samples else None,
            keeps_open_batch=recipe.profile.dynamic_batch,
        )

    def shape_of(self, port: Port, model: Model) -> tuple[int, ...]:
        if self.of_samples and port.tensor.name in self.of_samples:
            return self.of_samples[port.tensor.name]
        return input_shape(port, model, self.given)


def settle_shapes(model: Model, context: Context[ShapeSettings]) -> Model:
    for index in model.entries:
        model = model.with_graph(index, _settled(model, index, context))
    return model


def _settled(model: Model, index: int, context: Context[ShapeSettings]) -> Graph:
    graph, settings = model.graphs[index], context.settings
    ports = [port for port in model.ports if port.graph == index]
    unsettled = [port for port in ports if -1 in shape_pattern(port, model, settings.given)]
    if unsettled and settings.of_samples is None and settings.keeps_open_batch:
        port = unsettled[0]
        text = f"the result was not run, because {open_shape_message(port, port.tensor.open_shape or ())}"
        context.warn(Code.OPEN_SIZES, text, subject=Subject.tensor(port.aliases[0]))
        return graph
    shapes = {port.tensor.name: settings.shape_of(port, model) for port in ports}
    if not any(tensor.open_shape for tensor in graph.tensors.values()):
        return graph
    batched = [port.tensor.name for port in ports if (port.tensor.open_shape or (0,))[0] < 0]
    # A second run at a larger batch shows which sizes depend on it.
    larger = {name: (shapes[name][0] + 1, *shapes[name][1:]) for name in batched}
    wanted = {name: (-1, *shapes[name][1:]) for name in batched} if settings.keeps_open_batch else {}
    unchanged = all(
        (port.tensor.shape, port.tensor.open_shape) == (shapes[port.tensor.name], wanted.get(port.tensor.name))
        for port in ports
    )
    if unchanged and wanted and all(_keeps_the_batch(graph, node) for node in graph.nodes):
        return graph
    try:
        first = _shapes_in_a_run(model, index, shapes)
    except RunError:
        if any(port.tensor.shape != shapes[port.tensor.name] for port in ports):
            raise
        return graph
    try:
        second = _shapes_in_a_run(model, index, shapes | larger) if wanted else first
    except RunError:
        context.warn(
            Code.FIXED_BATCH, "the batch size is now fixed: it was marked open, but the model runs with no other"
        )
        second = first
    settled = _with_shapes(graph, first, second)
    for port in ports:
        tensor = settled.tensors[port.tensor.name]
        if tensor.open_shape != port.tensor.open_shape:
            context.changed(f"Fix the input '{port.aliases[0]}' at {shape_text(tensor.open_shape or tensor.shape)}")
    return settled


def _keeps_the_batch(graph: Graph, node: Node) -> bool:
    """A file gives 1 for every open size, which is true at a batch of 1 only behind such nodes."""
    if node.op is Op.RESHAPE:
        return (
            bool(graph.tensors[node.input(1) or node.output].data)
            and graph.tensors[node.inputs[0]].size == graph.tensors[node.output].size
        )
    return node.op in (Op.PAD, Op.PADV2) or operator_of(node).category not in (Category.SHAPE, Category.OTHER)


def _shapes_in_a_run(model: Model, index: int, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    graph = model.graphs[index]
    made = [name for node in graph.nodes for name in node.outputs if graph.tensors[name].dtype.is_numeric]
    batch = {name: np.zeros((1, *shape), graph.tensors[name].dtype.numpy) for name, shape in shapes.items()}
    runner = Slice(model, [*shapes, *made], graph=index, kernels="builtin")
    return runner.scan(batch, lambda _, values: {name: value.shape for name, value in values.items()})[0]


def _sized_by_values(graph: Graph) -> list[str]:
    """The results whose sizes may depend on what the inputs hold, which no single run can settle."""
    varying, found = set(graph.inputs), list[str]()
    for node in graph.nodes:
        read = [name for name in node.inputs if name in varying]
        if read and node.op not in (Op.SHAPE, Op.RANK):
            varying.update(node.outputs)
        data = [node.inputs[index] for index in data_indices(node)] if node.op in OPERATORS else []
        steered = node.op not in _LOOKUPS and any(
            name not in data and graph.tensors[name].dtype.is_integer for name in read
        )
        if steered or node.op in _DATA_DEPENDENT:
            found += node.outputs
    return found


def _with_shapes(graph: Graph, first: Mapping[str, tuple[int, ...]], second: Mapping[str, tuple[int, ...]]) -> Graph:
    roots = [name for name in _sized_by_values(graph) if graph.tensors[name].open_shape]
    unknown = {*roots, *(name for node in graph.downstream(roots) for name in node.outputs)}
    tensors = dict(graph.tensors)
    for name, shape in first.items():
        open_shape = tuple(size if size == other else -1 for size, other in zip(shape, second[name], strict=False))
        if name not in unknown or not tensors[name].open_shape:
            tensors[name] = replace(tensors[name], shape=shape, open_shape=open_shape if -1 in open_shape else None)
    return replace(graph, tensors=tensors)
