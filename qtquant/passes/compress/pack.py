"""The last changes before writing: less to store, and nothing stale."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

from qtquant.data import Samples
from qtquant.formats.tflite import memory_plan
from qtquant.graph import Graph, Model
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.recipe import Recipe
from qtquant.wording import counted, listed, size_text

# These describe the source's operators, tensor indices or memory plan, and would mislead about the result's.
_STALE_METADATA = ("min_runtime_version", "CONVERSION_METADATA", memory_plan.METADATA_NAME, "reduced_precision_support")
_WORTH_TELLING_BYTES = 256


@dataclass(frozen=True)
class PackSettings:
    strip_names: bool
    random_samples: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            strip_names=recipe.compress.strip_names,
            random_samples=bool(samples and samples.random),
        )


def _pack(model: Model, context: Context[PackSettings]) -> Model:
    metadata = {name: value for name, value in model.metadata.items() if name not in _STALE_METADATA}
    if stale := [name for name in model.metadata if name not in metadata]:
        context.changed(f"Drop metadata that describes only the source: {listed(stale)}")
    _report_sharing(model, context)
    if context.settings.strip_names:
        model = model.map_graphs(lambda graph: _with_short_names(graph, context))
    description = "qtquant, calibrated on random data" if context.settings.random_samples else "qtquant"
    return Model(model.graphs, model.signatures, metadata, model.attachments, description)


def _report_sharing(model: Model, context: Context[object]) -> None:
    """The writer stores equal constants once."""
    holders: defaultdict[object, dict[str, int]] = defaultdict(dict)
    for graph, node in model.nodes():
        for tensor in (graph.tensors[name] for name in node.inputs if name):
            if tensor.data and tensor.nbytes >= _WORTH_TELLING_BYTES:
                holders[tensor.data][node.name] = tensor.nbytes
    for nodes in holders.values():
        if len(nodes) > 1:
            context.changed(f"Store a constant of {size_text(max(nodes.values()))} once for {len(nodes)} nodes", *nodes)


def _with_short_names(graph: Graph, context: Context[object]) -> Graph:
    ends = {*graph.inputs, *graph.outputs}
    tensors = {
        name: tensor if name in ends else replace(tensor, stored_name=f"{index:x}")
        for index, (name, tensor) in enumerate(graph.tensors.items())
    }
    context.changed(f"Shorten {counted(len(tensors) - len(ends), 'name')}")
    return replace(graph, tensors=tensors)


PACK = Pass(
    id=PassId.PACK,
    stage=Stage.LOWER,
    run=_pack,
    settings=PackSettings.of,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
)
