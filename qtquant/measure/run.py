"""A result with all that was measured of it."""

from dataclasses import dataclass, replace

import numpy as np

from qtquant.data import Samples
from qtquant.graph import Constant, Model
from qtquant.graph.names import Names
from qtquant.graph.renaming import with_tensor_names
from qtquant.measure.layers import LayerFigures, static_figures, with_activation_errors
from qtquant.measure.matching import by_structure
from qtquant.measure.measurement import Measurement, describe, file_content, measure, overlap_remark
from qtquant.passes.base import Note, NoteKind, Step
from qtquant.passes.conversion import Conversion
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    model: Model
    # The float model whose tensors and weights the result's stand for.
    reference: Model
    file: Constant
    measurement: Measurement
    layers: tuple[LayerFigures, ...]
    # None for a file that another tool made.
    recipe: Recipe | None = None
    steps: tuple[Step, ...] = ()
    # What to bear in mind when reading the figures.
    caveats: tuple[str, ...] = ()

    @property
    def content(self) -> bytes:
        return self.file.array.tobytes()

    @property
    def warnings(self) -> tuple[Note, ...]:
        return tuple(note for step in self.steps for note in step.notes_of(NoteKind.WARNING))


def _as_constant(content: bytes) -> Constant:
    return Constant(np.frombuffer(content, np.uint8))


def run_of(
    name: str,
    conversion: Conversion,
    calibration: Samples | None,
    measuring: Samples | None,
    progress: Progress = SILENT,
    by_layer: bool = True,
) -> Run:
    """Without samples or `by_layer`, only the file is wanted, and it is run only where a device's figures need that."""
    progress.begin("Measure")
    model, reference = conversion.model, conversion.reference
    if measuring or by_layer or conversion.recipe.profile.runtime == "micro":
        measurement = measure(conversion.source, model, conversion.content, measuring, conversion.recipe, progress)
    else:
        measurement = describe(model, conversion.content, conversion.recipe)
    facts = {
        key: step.facts[key].layers for step in conversion.steps for key in ("deflated", "encoded") if key in step.facts
    }
    layers = static_figures(reference, model, facts) if by_layer else []
    if by_layer and measuring:
        progress.begin("Compare layers")
        layers = with_activation_errors(layers, reference, model, measuring, progress)
    caveats = [overlap_remark(measuring, calibration), "Calibrated on random numbers." * conversion.random_data]
    return Run(
        name,
        model,
        reference,
        _as_constant(conversion.content),
        measurement,
        tuple(layers),
        conversion.recipe,
        conversion.steps,
        tuple(filter(None, caveats)),
    )


def outside_run(
    name: str, original: Model, model: Model, measuring: Samples | None, recipe: Recipe, progress: Progress = SILENT
) -> Run:
    """A file from another tool, with its nodes and tensors under our names where they could be matched."""
    progress.begin("Measure")
    content = file_content(model)
    measurement = measure(original, model, content, measuring, recipe, progress)
    fusing = [pass_ for pass_ in PASSES if pass_.name == "Prepare" or pass_.switch.startswith("fuse.")]
    reference = run_pipeline(original, Recipe(data=recipe.data), measuring, passes=fusing).model
    model = _under_our_names(reference, model)
    layers = static_figures(reference, model, {})
    if measuring:
        layers = with_activation_errors(layers, reference, model, measuring, progress)
    return Run(name, model, reference, _as_constant(content), measurement, tuple(layers))


def _under_our_names(reference: Model, model: Model) -> Model:
    graph, matched = model.main, by_structure(reference.main, model.main)
    names = Names(node.name for node in reference.main.nodes)
    nodes = [
        replace(node, name=ours.name, origins=ours.origins)
        if (ours := matched.get(node.name))
        else replace(node, name=names.claim(node.name), origins=())
        for node in graph.nodes
    ]
    # What was not matched must not pass for one of ours by a chance likeness of names.
    tensors = {node.output: matched[node.name].output for node in graph.nodes if node.name in matched}
    tensors |= dict(zip(graph.inputs, reference.main.inputs, strict=False)) if len(graph.inputs) == 1 else {}
    tensors |= {
        name: f"{name}#other"
        for name in graph.tensors
        if name in reference.main.tensors and name not in (*tensors, *graph.inputs, *graph.outputs)
    }
    return model.with_graph(0, with_tensor_names(replace(graph, nodes=tuple(nodes)), tensors))
