"""Taking augmentation layers out of a SavedModel. Keras 3 exports them as they run in training, at random.

The file does not say what class a layer had. One counts as augmentation if it has no weights, draws from a seed, and
turns one batch of images into another of that shape. In inference, Keras passes the images through such layers.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from qtquant.importers.tf.replay import captures, data_inputs, inlined, needed_nodes, replayed, writes

_TRIAL_SIZE = 61


def without_augmentation(concrete: Any, specs: Sequence[Any]) -> tuple[Any, list[str]]:
    """A function of the same inputs, and the names of the layers that it leaves out. None if there are none."""
    definition, captured = inlined(concrete), captures(concrete)
    results = [result.op.name for result in concrete.outputs]
    seeds = [variable.handle for variable in concrete.variables if variable.dtype.is_integer and variable.shape == [2]]
    seed_names = {name for name, value in captured.items() if any(value is seed for seed in seeds)}
    graph = replayed(definition, specs, captured, results).graph
    needed = needed_nodes(definition, results)
    bypassed = {}
    for scope in dict.fromkeys(node.name.rpartition("/")[0] for node in definition.node if writes(node)):
        ends = _ends(needed, scope, captured, seed_names)
        if ends and _keeps_shape(definition, graph, captured, *ends):
            bypassed[scope] = ends
    if not bypassed:
        return None, []
    for source, result in bypassed.values():
        node = needed[result]
        node.op, node.input[:] = "Cast", [source]
        node.ClearField("attr")
        for key, name in (("SrcT", source), ("DstT", result)):
            node.attr[key].type = graph.get_tensor_by_name(f"{name}:0").dtype.as_datatype_enum
    function = replayed(definition, specs, captured, results)
    function.graph.variables = concrete.variables
    return function, [scope.rpartition("/")[2] for scope in bypassed]


def _ends(nodes: Mapping[str, Any], scope: str, captured: Mapping[str, Any], seeds: set[str]) -> tuple[str, str] | None:
    """The nodes that make the layer's only input and its only output, if it reads a seed and no other variable."""
    inside = {name for name in nodes if name.startswith(f"{scope}/")}
    # Dropout that runs in inference was asked for.
    if any("dropout/" in name.removeprefix(scope) for name in inside):
        return None
    entering = {tensor for name in inside for tensor in data_inputs(nodes[name]) if tensor[0] not in inside}
    leaving = {tensor for name in nodes.keys() - inside for tensor in data_inputs(nodes[name]) if tensor[0] in inside}
    origins = {tensor: _origin(nodes, tensor[0]) for tensor in entering}
    variables = {name for name in origins.values() if name in captured and captured[name].dtype == tf.resource}
    sources = [tensor for tensor, name in origins.items() if name not in captured and nodes[name].op != "Const"]
    if not variables or not variables <= seeds or len(sources) != 1 or len(leaving) != 1:
        return None
    (source, source_index), (result, result_index) = sources[0], leaving.pop()
    return None if source_index or result_index else (source, result)


def _origin(nodes: Mapping[str, Any], name: str) -> str:
    while nodes[name].op == "Identity":
        name = data_inputs(nodes[name])[0][0]
    return name


def _keeps_shape(definition: Any, graph: Any, captured: Mapping[str, Any], source: str, result: str) -> bool:
    """The shape of a random crop is known only when it runs."""
    images = graph.get_tensor_by_name(f"{source}:0")
    if images.shape.rank != 4:
        return False
    shape = [images.shape[0] or 1, *(size or _TRIAL_SIZE for size in images.shape[1:])]
    # The part starts at a placeholder.
    part = tf.compat.v1.GraphDef()
    part.CopyFrom(definition)
    del next(node for node in part.node if node.name == source).input[:]
    layer = replayed(part, [tf.TensorSpec(shape, images.dtype, source)], captured, [result])
    return bool(layer(tf.zeros(shape, images.dtype))[0].shape == shape)
