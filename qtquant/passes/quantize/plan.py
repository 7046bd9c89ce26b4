"""How each node is to compute, and why, where that is float."""

from collections.abc import Mapping
from dataclasses import replace

from qtquant.backends.executor import unrunnable_nodes
from qtquant.errors import RecipeError
from qtquant.graph import FAKE_QUANTIZE, Compute, Graph, Model, Node
from qtquant.graph.layers import has_batch_of_matrices, weights_of
from qtquant.graph.operators import ACTIVATION_RANGES, CONTROL_FLOW, OPERATORS, Category, data_indices, operator_of
from qtquant.graph.scaling import LINEAR_LAYERS, is_linear_layer
from qtquant.passes.base import Context
from qtquant.passes.quantize.domains import outside_domain
from qtquant.passes.quantize.fragile import arithmetic_before, fragile_nodes
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_for

# Reasons that the user chose, and so needs no warning of.
BY_RULE = "a layer rule keeps it in float"
SKIPPED_DENSE = "quantize.skip_dense_layer is set"
SKIPPED_CONVOLUTION = "quantize.skip_conv_layers lists it"
BETWEEN_FLOATS = "it only moves values between float operators"
CHOSEN = (BY_RULE, SKIPPED_DENSE, SKIPPED_CONVOLUTION, BETWEEN_FLOATS)


def plan(model: Model, index: int, context: Context) -> Graph:
    graph, recipe = model.graphs[index], context.recipe
    reasons = _skipped(graph, recipe, strict=index == 0)
    if recipe.quantize.mode == "integer":
        reasons = fragile_nodes(graph) | _beyond_calibration(model, index, context) | reasons
    nodes = {node.name: _planned(graph, node, recipe, reasons.get(node.name, "")) for node in graph.nodes}
    if recipe.quantize.mode == "integer":
        for name, reason in outside_domain(model, index, list(nodes.values()), context).items():
            nodes[name] = replace(nodes[name], compute="float", float_reason=reason)
            for node in arithmetic_before(graph, [nodes[name]]):
                nodes[node.name] = replace(node, float_reason=f"it feeds a {nodes[name].op} that must stay in float")
        _follow_neighbours(graph, nodes, recipe)
    return replace(graph, nodes=tuple(nodes.values()))


def _skipped(graph: Graph, recipe: Recipe, strict: bool) -> dict[str, str]:
    convolutions = [node for node in graph.nodes if node.op in ("CONV_2D", "DEPTHWISE_CONV_2D")]
    # A 1-D convolution is a 2-D one over a single row.
    convolutions = [
        node for node in convolutions if graph.tensors[node.inputs[0]].shape[1] > 1 or _is_planar(graph, node)
    ]
    listed = recipe.quantize.skip_conv_layers
    if strict and (beyond := [place for place in listed if place >= max(len(convolutions), 1)]):
        raise RecipeError(f"quantize.skip_conv_layers: {beyond[0]} is too high; the model has {len(convolutions)}")
    reasons = {node.name: SKIPPED_CONVOLUTION for place, node in enumerate(convolutions) if place in listed}
    if recipe.quantize.skip_dense_layer:
        reasons |= {node.name: SKIPPED_DENSE for node in graph.nodes if node.op == "FULLY_CONNECTED"}
    return reasons


def _is_planar(graph: Graph, node: Node) -> bool:
    producer = graph.producer(node.inputs[0])
    return not (producer and len(graph.tensors[producer.input(0) or node.output].shape) == 3)


def _beyond_calibration(model: Model, index: int, context: Context) -> dict[str, str]:
    graph, samples = model.graphs[index], context.samples
    if context.recipe.quantize.calibrate_mode == "global_scale":
        return {}
    if samples and not samples.feeds(graph):
        return {node.name: "the samples have no values for this signature's inputs" for node in graph.nodes}
    return {
        node.name: f"it follows {blocker.kind}, which this computer cannot run, so its range is unknown"
        for blocker in unrunnable_nodes(model, index)
        for node in graph.downstream(blocker.outputs)
    }


def _is_real(graph: Graph, node: Node) -> bool:
    return any(graph.tensors[name].dtype.startswith("float") for name in (*node.inputs, *node.outputs) if name)


def _planned(graph: Graph, node: Node, recipe: Recipe, reason: str) -> Node:
    mode, precision = recipe.quantize.mode, rule_for(recipe.layers, node).precision
    if node.op == FAKE_QUANTIZE or not _is_real(graph, node):
        return node
    reason = BY_RULE if precision == "float" else reason
    if precision in ("int8", "int16") and reason in CHOSEN:
        reason = ""
    if mode != "integer":
        layout = operator_of(node).weights
        if layout is None:
            return replace(node, float_reason=BY_RULE if precision == "float" else "")
        reason = reason or _weight_obstacle(graph, node)
        # Given a batch of matrices, the kernel is wrong, so those weights are only stored narrow.
        dynamic = mode == "dynamic" and not reason and not has_batch_of_matrices(graph, node)
        return replace(node, compute="dynamic" if dynamic else "float", float_reason=reason)
    compute: Compute = "int16" if (precision or f"int{recipe.quantize.activation_bits}") == "int16" else "int8"
    reason = reason or _obstacle(graph, node, compute, recipe)
    return replace(node, compute="float" if reason else compute, float_reason=reason)


def _weight_obstacle(graph: Graph, node: Node) -> str:
    weights = weights_of(graph, node)
    if weights is None or not weights.is_float or (node.op in LINEAR_LAYERS and not is_linear_layer(graph, node)):
        return "its weights or bias are not plain float constants"
    return ""


def _obstacle(graph: Graph, node: Node, compute: Compute, recipe: Recipe) -> str:
    if node.op == "CUSTOM":
        return "it is a custom operator"
    if node.op in CONTROL_FLOW:
        return "it runs another graph, whose insides cannot be calibrated"
    if node.op not in OPERATORS or not getattr(operator_of(node), compute):
        return f"LiteRT has no {compute} kernel for {node.op} that qtquant can use"
    if not recipe.profile.has_kernel(node.op, compute):
        return f"{recipe.target} has no {compute} kernel for {node.op}"
    if node.activation not in ACTIVATION_RANGES:
        return f"integer kernels cannot apply {node.activation}"
    tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
    if odd := next((tensor for tensor in tensors if tensor.opaque or tensor.variable), None):
        return f"'{odd.name}' is state, or stored in a form that qtquant does not read"
    if wide := next((tensor for tensor in tensors if tensor.dtype in ("float16", "float64")), None):
        return f"it computes in {wide.dtype}"
    return _weight_obstacle(graph, node) if node.op in LINEAR_LAYERS else ""


def _follow_neighbours(graph: Graph, nodes: dict[str, Node], recipe: Recipe) -> None:
    """An operator that only moves values takes its neighbours' type, so that no conversion is made for it."""
    movers = [
        node
        for node in nodes.values()
        if operator_of(node).category is Category.SHAPE
        and node.compute != "float"
        and not rule_for(recipe.layers, node).precision
    ]
    after_float: set[str] = set()
    for node in movers:
        sources = _sources(graph, node, nodes)
        if sources and all(source.float_reason or source.name in after_float for source in sources):
            after_float.add(node.name)
        elif len(widths := {source.compute for source in sources}) == 1 and (width := widths.pop()) != "float":
            nodes[node.name] = node if _obstacle(graph, node, width, recipe) else replace(node, compute=width)
    for node in reversed(movers):
        real = [name for name in node.outputs if graph.tensors[name].is_float]
        readers = [nodes[reader.name] for name in real for reader in graph.consumers(name)]
        if node.name in after_float and all(reader.float_reason for reader in readers):
            nodes[node.name] = replace(node, compute="float", float_reason=BETWEEN_FLOATS)


def _sources(graph: Graph, node: Node, nodes: Mapping[str, Node]) -> list[Node]:
    producers = (graph.producer(node.inputs[index]) for index in data_indices(node))
    return [nodes[producer.name] for producer in producers if producer]
