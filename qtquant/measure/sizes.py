"""A graph's tensors at given input shapes. A file holds 1 for each open size, so no figure may rest on its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.backends.interpreter import Kernels
from qtquant.errors import RunError
from qtquant.findings import Code, Finding, Severity, Subject, SubjectKind
from qtquant.graph import Graph, Model, Tensor
from qtquant.graph.layers import lacks_bias
from qtquant.wording import listed


def has_open_sizes(tensor: Tensor) -> bool:
    """Other than the batch."""
    return -1 in (tensor.open_shape or ())[1:]


def open_inputs(graph: Graph) -> list[Tensor]:
    return [graph.tensors[name] for name in graph.inputs if has_open_sizes(graph.tensors[name])]


def open_size_findings(model: Model) -> list[Finding]:
    """For MACs and peak activations that were counted from the shapes in the file."""
    ports = [port for port in model.ports if port.graph == 0 and has_open_sizes(port.tensor)]
    if not ports:
        return []
    names = tuple(port.aliases[0] for port in ports)
    text = (
        f"the MACs and the peak activations depend on the open sizes of {listed(map(repr, names))}, "
        f"which data.shapes.{names[0]} or the samples give"
    )
    return [Finding(Code.OPEN_SIZES, text, Subject(SubjectKind.TENSORS, names), severity=Severity.NOTE)]


def graph_at(model: Model, input_shapes: Sequence[tuple[int, ...]]) -> Graph | None:
    """The main graph with the shapes of a run on such inputs. None if it does not run on them."""
    graph = model.main
    shapes = dict(zip(graph.inputs, input_shapes, strict=True))
    if not open_inputs(graph) and all(graph.tensors[name].shape == shapes[name] for name in graph.inputs):
        return graph
    made = [name for node in graph.nodes for name in node.outputs if graph.tensors[name].dtype.is_numeric]
    batch = {name: np.zeros((1, *shapes[name]), graph.tensors[name].dtype.numpy) for name in graph.inputs}
    # The others crash on a depthwise layer without a bias.
    kernels: Kernels = "reference" if any(lacks_bias(node) for node in graph.nodes) else "builtin"
    try:
        runner = Slice(model, [*graph.inputs, *made], kernels=kernels)
        (found,) = runner.scan(batch, lambda _, values: {name: value.shape for name, value in values.items()})
    except RunError:
        return None
    sized = {name: replace(graph.tensors[name], shape=shape, open_shape=None) for name, shape in found.items()}
    return replace(graph, tensors={**graph.tensors, **sized})
