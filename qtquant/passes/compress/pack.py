"""The last changes before writing: less to store, and nothing stale."""

from collections import defaultdict
from dataclasses import replace

from qtquant.graph import Graph, Model
from qtquant.passes.base import Context, Pass
from qtquant.wording import counted, listed, size_text

# These describe the source's operators, tensor indices or memory plan, and would mislead about the result's.
_STALE_METADATA = ("min_runtime_version", "CONVERSION_METADATA", "OfflineMemoryAllocation", "reduced_precision_support")
_WORTH_TELLING_BYTES = 256


def _pack(model: Model, context: Context) -> Model:
    metadata = {name: value for name, value in model.metadata.items() if name not in _STALE_METADATA}
    if stale := [name for name in model.metadata if name not in metadata]:
        context.changed(f"Drop metadata that describes only the source: {listed(stale)}")
    _report_sharing(model, context)
    if context.recipe.compress.strip_names:
        model = model.map_graphs(lambda graph: _with_short_names(graph, context))
    random = bool(context.samples and context.samples.random)
    description = "qtquant, calibrated on random data" if random else "qtquant"
    return Model(model.graphs, model.signatures, metadata, model.attachments, description)


def _report_sharing(model: Model, context: Context) -> None:
    """The writer stores equal constants once."""
    holders: defaultdict[object, dict[str, int]] = defaultdict(dict)
    for graph, node in model.nodes():
        for tensor in (graph.tensors[name] for name in node.inputs if name):
            if tensor.data and tensor.nbytes >= _WORTH_TELLING_BYTES:
                holders[tensor.data][node.name] = tensor.nbytes
    for nodes in holders.values():
        if len(nodes) > 1:
            context.changed(f"Store a constant of {size_text(max(nodes.values()))} once for {len(nodes)} nodes", *nodes)


def _with_short_names(graph: Graph, context: Context) -> Graph:
    ends = {*graph.inputs, *graph.outputs}
    tensors = {
        name: tensor if name in ends else replace(tensor, stored_name=f"{index:x}")
        for index, (name, tensor) in enumerate(graph.tensors.items())
    }
    context.changed(f"Shorten {counted(len(tensors) - len(ends), 'name')}")
    return replace(graph, tensors=tensors)


PACK = Pass("Pack", _pack, ("compress.strip_names", "samples"))
