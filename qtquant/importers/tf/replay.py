"""Tracing a TensorFlow graph again from its description, with some operations exchanged for others."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import _run_inline_graph_optimization

# Takes a node and its inputs in the new graph. Returns what stands for its only result, or None to keep the node.
Substitute = Callable[[Any, Sequence[Any]], Any]
_WRITES = ("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "ResourceScatter", "RngReadAndSkip")


def inlined(concrete: Any) -> Any:
    """The function's GraphDef, with the bodies of the functions that it calls in place of the calls."""
    return _run_inline_graph_optimization(concrete, lower_control_flow=False, aggressive_inlining=True)


def all_nodes(definition: Any) -> Iterator[Any]:
    """Those of a GraphDef and of the functions in its library."""
    yield from definition.node
    for function in definition.library.function:
        yield from function.node_def


def writes(node: Any) -> bool:
    """Whether it changes a variable."""
    return bool(node.op.startswith(_WRITES))


def data_inputs(node: Any) -> list[tuple[str, int]]:
    """The node that makes each input, and which of its results that is."""
    parts = (name.partition(":") for name in node.input if not name.startswith("^"))
    return [(producer, int(index or 0)) for producer, _, index in parts]


def needed_nodes(definition: Any, results: Sequence[str]) -> dict[str, Any]:
    """The nodes that the results of these nodes are computed from, by name, each after its inputs."""
    nodes = {node.name: node for node in definition.node}
    needed: set[str] = set()
    pending = list(results)
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += [producer for producer, _ in data_inputs(nodes[name])]
    ordered: dict[str, Any] = {}
    pending = [name for name in reversed(nodes) if name in needed]
    while pending:
        node = nodes[pending[-1]]
        if waiting := [producer for producer, _ in data_inputs(node) if producer not in ordered]:
            pending += waiting
        else:
            ordered[pending.pop()] = node
    return ordered


def captures(concrete: Any) -> dict[str, Any]:
    """The variables' handles and other tensors that the function holds, by the name of their placeholder."""
    places = concrete.inputs[len(concrete.inputs) - len(concrete.captured_inputs) :]
    return {place.op.name: value for place, value in zip(places, concrete.captured_inputs, strict=True)}


def replayed(
    definition: Any,
    specs: Sequence[Any],
    captured: Mapping[str, Any],
    results: Sequence[str],
    substitute: Substitute = lambda node, inputs: None,
) -> Any:
    """A concrete function that gives the first result of each of these nodes. What they do not need is left out.

    Each spec has the name of the node that it stands for.
    """

    def replay(*inputs: Any) -> list[Any]:
        graph = tf.compat.v1.get_default_graph()
        nodes = needed_nodes(definition, results)
        tf.graph_util.import_graph_def(_functions_of(nodes.values(), definition), name="")
        values: dict[str, Sequence[Any]] = {name: [graph.capture(value)] for name, value in captured.items()}
        values |= {spec.name: [value] for spec, value in zip(specs, inputs, strict=True)}
        for name, node in nodes.items():
            if name in values:
                continue
            operands = [values[producer][index] for producer, index in data_inputs(node)]
            with graph.name_scope(f"{name}/"):
                result = substitute(node, operands)
            values[name] = copied(node, operands) if result is None else [result]
        return [values[name][0] for name in results]

    return tf.function(replay, autograph=False).get_concrete_function(*specs)


def _functions_of(nodes: Iterable[Any], definition: Any) -> Any:
    """A GraphDef with only the loop bodies and branches that these nodes run."""
    library = {function.signature.name: function for function in definition.library.function}
    used, pending = tf.compat.v1.GraphDef(), list(nodes)
    while pending:
        for value in pending.pop().attr.values():
            for reference in (value.func, *value.list.func):
                if function := library.pop(reference.name, None):
                    used.library.function.append(function)
                    pending += function.node_def
    return used


def copied(node: Any, operands: Sequence[Any]) -> Sequence[Any]:
    """The results of the same operation on these operands, in the graph that is being traced."""
    graph = tf.compat.v1.get_default_graph()
    # `_class` ties a node to another by a name that may be gone.
    attributes = {key: value for key, value in node.attr.items() if key != "_class"}
    outputs: Sequence[Any] = graph.create_op(node.op, operands, name=node.name, attrs=attributes).outputs
    if "_output_shapes" in node.attr:
        # Layers state shapes that cannot be inferred.
        for output, shape in zip(outputs, node.attr["_output_shapes"].list.shape, strict=False):
            output.set_shape(tf.TensorShape(shape))
    return outputs
