"""How each node is to compute, and why, where that is float."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from qtquant.backends.executor import unrunnable_nodes
from qtquant.errors import RecipeError
from qtquant.findings import Subject
from qtquant.graph import Compute, DType, Graph, Model, Node, Op
from qtquant.graph.identifiers import ACTIVATION_RANGES
from qtquant.graph.layers import has_batch_of_matrices, weights_of
from qtquant.graph.lstm import is_lstm, is_plain_lstm
from qtquant.graph.operators import CONTROL_FLOW, STATEFUL, Category, data_indices, operator_of
from qtquant.graph.scaling import LINEAR_LAYERS, is_linear_layer
from qtquant.graph.transformers import is_rotation
from qtquant.passes.quantize.domains import outside_domain
from qtquant.passes.quantize.exact import exact_nodes, exact_tensors
from qtquant.passes.quantize.fragile import arithmetic_before, fragile_nodes
from qtquant.passes.quantize.settings import AnnotateSettings
from qtquant.passes.quantize.tables import is_embedding
from qtquant.recipe.targets import Target


@dataclass(frozen=True)
class Reason:
    """Why a node stays in float."""

    text: str
    # It follows from the user's own settings, so needs no warning.
    chosen: bool = False
    # Only its 16-bit kernel is missing.
    runs_in_int8: bool = False


_BY_RULE = Reason("a layer rule keeps it in float", chosen=True)
_SKIPPED_DENSE = Reason("quantize.skip_dense_layer is set", chosen=True)
_SKIPPED_CONVOLUTION = Reason("quantize.skip_conv_layers lists it", chosen=True)
_BETWEEN_FLOATS = Reason("it only moves or compares the results of float operators", chosen=True)
_EXACT = Reason("it handles ids or indices, which no rounding may touch", chosen=True)
_WIDENED = Reason("rounding would ruin its result", chosen=True)
_ROTATION = Reason("it spreads outliers, which must happen before any rounding", chosen=True)
_NO_WEIGHTS = Reason("it multiplies two computed matrices, and has no weights", chosen=True)
_STATE = Reason("state is kept in float from call to call", chosen=True)
_FEW_WEIGHTS = Reason("its weights are too few to be worth rounding without samples", chosen=True)
# As in TensorFlow's converter.
_FEW_WEIGHTS_BELOW = 1024


@dataclass(frozen=True)
class Choice:
    compute: Compute = Compute.FLOAT
    reason: Reason | None = None

    @property
    def gives_floats(self) -> bool:
        """Though the recipe asks for integers."""
        return self.reason is not None or self.compute is Compute.DYNAMIC


def plan(model: Model, index: int, settings: AnnotateSettings, widened: Mapping[str, Compute]) -> dict[str, Choice]:
    """For each node of that graph, by name. `widened` names those that their usual width would ruin."""
    graph = model.graphs[index]
    reasons = _skipped(graph, settings, strict=index == 0)
    exact = {node.name: _EXACT for node in exact_nodes(graph, exact_tensors(graph))}
    if settings.mode != "integer":
        reasons |= exact | {node.name: _ROTATION for node in graph.nodes if is_rotation(graph, node)}
        return {node.name: _for_weights(graph, node, settings, reasons.get(node.name)) for node in graph.nodes}
    obstacles = fragile_nodes(graph) | _beyond_calibration(model, index, settings)
    reasons = {name: Reason(text) for name, text in obstacles.items()} | reasons
    reasons |= exact
    reasons |= {name: _WIDENED for name, width in widened.items() if width is Compute.FLOAT}
    choices = {
        node.name: _for_integers(graph, node, settings, reasons.get(node.name), widened.get(node.name))
        for node in graph.nodes
    }
    samples = None if settings.global_scale else settings.samples
    for node, text in outside_domain(model, index, planned(graph, choices).nodes, samples):
        choices[node.name] = Choice(reason=Reason(text))
        for feeder in arithmetic_before(graph, node):
            choices[feeder.name] = Choice(reason=Reason(f"it feeds a {node.op} that must stay in float"))
    return _following_neighbours(graph, choices, settings, widened)


def planned(graph: Graph, choices: Mapping[str, Choice]) -> Graph:
    """The graph with the choices on its nodes."""
    nodes = []
    for node in graph.nodes:
        choice = choices[node.name]
        nodes.append(replace(node, compute=choice.compute, float_reason=choice.reason.text if choice.reason else ""))
    return replace(graph, nodes=tuple(nodes))


def _skipped(graph: Graph, settings: AnnotateSettings, *, strict: bool) -> dict[str, Reason]:
    convolutions = [node for node in graph.nodes if _is_planar_convolution(graph, node)]
    if strict and (beyond := [place for place in settings.skip_conv_layers if place >= max(len(convolutions), 1)]):
        raise RecipeError(
            f"quantize.skip_conv_layers: {beyond[0]} is too high; the model has {len(convolutions)}",
            subject=Subject.setting("quantize.skip_conv_layers"),
        )
    reasons = {
        node.name: _SKIPPED_CONVOLUTION for place, node in enumerate(convolutions) if place in settings.skip_conv_layers
    }
    if settings.skip_dense_layer:
        reasons |= {node.name: _SKIPPED_DENSE for node in graph.nodes if node.op is Op.FULLY_CONNECTED}
    return reasons


def _is_planar_convolution(graph: Graph, node: Node) -> bool:
    """TVM counts only these. A 1-D convolution is a 2-D one over a single row, lifted from three dimensions."""
    if node.op not in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D):
        return False
    producer = graph.producer(node.inputs[0])
    lifted = producer and len(graph.tensors[producer.input(0) or node.output].shape) == 3
    return graph.tensors[node.inputs[0]].shape[1] > 1 or not lifted


def _beyond_calibration(model: Model, index: int, settings: AnnotateSettings) -> dict[str, str]:
    graph = model.graphs[index]
    if settings.global_scale:
        return {}
    if settings.samples and not settings.samples.feeds(graph):
        return {node.name: "the samples have no values for this signature's inputs" for node in graph.nodes}
    return {
        node.name: f"it follows {blocker.kind}, which this computer cannot run, so its range is unknown"
        for blocker in unrunnable_nodes(model, index)
        for node in graph.downstream(blocker.outputs)
    }


def _is_plannable(graph: Graph, node: Node) -> bool:
    tensors = (graph.tensors[name] for name in (*node.inputs, *node.outputs) if name)
    return node.op is not Op.FAKE_QUANTIZE and any(tensor.dtype.is_floating for tensor in tensors)


def _for_weights(graph: Graph, node: Node, settings: AnnotateSettings, reason: Reason | None) -> Choice:
    """In the modes that narrow only the weights."""
    if not _is_plannable(graph, node):
        return Choice()
    if settings.layer_precision.of(node) == "float":
        return Choice(reason=_BY_RULE)
    if operator_of(node).weights is None and not is_lstm(node):
        return Choice(reason=reason if node.op is Op.GATHER else None)
    if node.op is Op.BATCH_MATMUL and all(map(graph.producer, node.inputs)):
        return Choice(reason=_NO_WEIGHTS)
    if reason := reason or _weight_obstacle(graph, node):
        return Choice(reason=reason)
    if node.op is Op.EMBEDDING_LOOKUP and settings.mode != "float16":
        return Choice(Compute.DYNAMIC)
    if _has_few_weights(graph, node, settings):
        return Choice(reason=_FEW_WEIGHTS)
    # Given a batch of matrices, the kernel is wrong, so those weights are only stored narrow.
    dynamic = settings.mode == "dynamic" and not has_batch_of_matrices(graph, node)
    return Choice(Compute.DYNAMIC if dynamic else Compute.FLOAT)


def _has_few_weights(graph: Graph, node: Node, settings: AnnotateSettings) -> bool:
    """Small layers save the least and lose the most, and without samples nothing makes up for that."""
    weights, has_samples = weights_of(graph, node), settings.samples and not settings.samples.random
    is_chosen = settings.layer_weight_bits.of(node) or settings.layer_quantizer.of(node) or settings.weight_bits < 8
    if settings.mode != "dynamic" or has_samples or is_chosen or weights is None or weights.constraints:
        return False
    return weights.size < _FEW_WEIGHTS_BELOW


def _for_integers(
    graph: Graph, node: Node, settings: AnnotateSettings, reason: Reason | None, width: Compute | None
) -> Choice:
    if not _is_plannable(graph, node):
        return Choice()
    precision = settings.layer_precision.of(node)
    if precision == "float":
        return Choice(reason=_BY_RULE)
    if node.op in STATEFUL:
        return Choice(reason=_STATE)
    # A layer's own rule wins over the keys that skip layers.
    if reason and not (precision and reason.chosen):
        return Choice(reason=reason)
    if node.op is Op.EMBEDDING_LOOKUP and (settings.packs_table(node) or width is Compute.DYNAMIC):
        return Choice(Compute.DYNAMIC)
    compute = width or (Compute(precision) if precision else Compute.integer(settings.activation_bits))
    if obstacle := _obstacle(graph, node, compute, settings.target):
        runs_in_int8 = not _obstacle(graph, node, Compute.INT8, settings.target)
        if runs_in_int8 and is_embedding(graph, node) and not precision:
            # A table is weights, which have 8 bits whatever the activations have.
            return Choice(Compute.INT8)
        return Choice(reason=replace(obstacle, runs_in_int8=runs_in_int8))
    return Choice(compute)


def _weight_obstacle(graph: Graph, node: Node) -> Reason | None:
    if is_lstm(node):
        return None if is_plain_lstm(graph, node) else Reason("it has peepholes, a projection or layer norm")
    weights = weights_of(graph, node)
    if weights is None or not weights.is_float or (node.op in LINEAR_LAYERS and not is_linear_layer(graph, node)):
        return Reason("its weights or bias are not plain float constants")
    return None


def _obstacle(graph: Graph, node: Node, compute: Compute, target: Target) -> Reason | None:
    if node.op is Op.CUSTOM:
        return Reason("it is a custom operator")
    if node.op in CONTROL_FLOW:
        return Reason("it runs another graph, whose insides cannot be calibrated")
    if not operator_of(node).has_kernel(compute):
        return Reason(f"LiteRT has no {compute} kernel for {node.kind} that qtquant can use")
    if not target.has_kernel(node.kind, compute):
        return Reason(f"{target.name} has no {compute} kernel for {node.kind}")
    if is_lstm(node):
        return _weight_obstacle(graph, node)
    if node.activation not in ACTIVATION_RANGES:
        return Reason(f"integer kernels cannot apply {node.activation}")
    tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name]
    if odd := next((tensor for tensor in tensors if tensor.opaque or tensor.variable), None):
        return Reason(f"'{odd.name}' is state, or stored in a form that qtquant does not read")
    if wide := next((tensor for tensor in tensors if tensor.dtype in (DType.FLOAT16, DType.FLOAT64)), None):
        return Reason(f"it computes in {wide.dtype}")
    return _weight_obstacle(graph, node) if node.op in LINEAR_LAYERS else None


def _only_moves_or_compares(graph: Graph, node: Node) -> bool:
    gives_reals = any(graph.tensors[name].is_float for name in node.outputs)
    return operator_of(node).category is Category.SHAPE or not gives_reals


def _following_neighbours(
    graph: Graph, choices: Mapping[str, Choice], settings: AnnotateSettings, widened: Collection[str]
) -> dict[str, Choice]:
    """An operator that only moves or compares values takes its neighbours' type, which spares a conversion."""
    choices = dict(choices)
    movers = [
        node
        for node in graph.nodes
        if _only_moves_or_compares(graph, node)
        and choices[node.name].compute is not Compute.FLOAT
        and not (settings.layer_precision.of(node) or node.name in widened)
    ]
    after_float: set[str] = set()
    for node in movers:
        producers = filter(None, (graph.producer(node.inputs[index]) for index in data_indices(node)))
        sources = [producer.name for producer in producers]
        widths = {choices[name].compute for name in sources}
        if sources and all(choices[name].gives_floats or name in after_float for name in sources):
            after_float.add(node.name)
        elif len(widths) == 1:
            (width,) = widths
            if width.is_integer and not _obstacle(graph, node, width, settings.target):
                choices[node.name] = Choice(width)
    for node in reversed(movers):
        real = [name for name in node.outputs if graph.tensors[name].is_float]
        readers = [reader for name in real for reader in graph.consumers(name)]
        if node.name in after_float and all(choices[reader.name].reason for reader in readers):
            choices[node.name] = Choice(reason=_BETWEEN_FLOATS)
    return choices
