"""The last pass: our own check of the written file, and then a run of it."""

from collections.abc import Mapping

import numpy as np

from qtquant.backends import micro
from qtquant.backends.executor import Batch, Slice, to_stored, unrunnable_nodes
from qtquant.data import Samples, random_samples
from qtquant.errors import ConversionError, RecipeError, RunError
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.graph.kernel_rules import kernel_problems
from qtquant.numerics.arrays import sqnr_between
from qtquant.passes.base import Context, Pass
from qtquant.recipe.support import LACKING, ON_CPU, shortfalls
from qtquant.wording import counted, listed

_SAMPLES = 3
# Below this the outputs have little to do with the source's.
_BROKEN_DB = 3.0
# Fusion alone changes nothing but the rounding of floats.
_EXACT_DB = 40.0


def _verify(model: Model, context: Context) -> Model:
    written = read_tflite(write_tflite(model), "the written model").map_graphs(decoded)
    if problems := kernel_problems(written, micro=context.recipe.profile.runtime == "micro"):
        raise ConversionError(f"the result would compute wrongly: {problems[0]}", "\n".join(problems))
    context.changed("The file follows the kernels' rules")
    found = shortfalls(model, context.recipe.profile)
    _report_shortfalls(model, found, context)
    source, plain = context.history[0].model, model.map_graphs(decoded)
    for index in model.entries:
        if foreign := unrunnable_nodes(plain, index):
            kinds = listed(sorted({node.kind for node in foreign}))
            context.warn(f"the result was not run: this computer's LiteRT has no {kinds}", *foreign)
        elif all(model.graphs[index].tensors[name].dtype.is_numeric for name in model.graphs[index].inputs):
            _run(source, plain, index, context)
    if context.recipe.compress.lookup_tables and micro.is_installed() and LACKING not in found.values():
        _run_on_micro(model, plain, context)
    return model


def _report_shortfalls(model: Model, found: Mapping[str, str], context: Context) -> None:
    profile = context.recipe.profile
    for kind, phrase in ((LACKING, "has no kernel for"), (ON_CPU, "leaves to the CPU")):
        if nodes := [node for _, node in model.nodes() if found.get(node.name) == kind]:
            kinds = listed(sorted({node.kind for node in nodes}), 8)
            context.warn(f"{profile.title} {phrase} {counted(len(nodes), 'operator')}: {kinds}", *nodes)


def _run_on_micro(model: Model, plain: Model, context: Context) -> None:
    """Only Micro loads lookup tables, so only Micro can show that they decode to the same weights."""
    samples = context.samples or random_samples(plain, context.recipe.data, 1)
    batch = samples.read(samples.positions[:1])
    inputs = [to_stored(batch[name], plain.main.tensors[name]) for name in plain.main.inputs]
    first, second = (micro.run_on_micro(write_tflite(form), inputs, len(form.main.outputs)) for form in (model, plain))
    if not all(map(np.array_equal, first.outputs, second.outputs)):
        raise ConversionError("Micro computes other results with the lookup tables than without")
    context.changed("The file runs on Micro")


def _run(source: Model, model: Model, index: int, context: Context) -> None:
    graph, samples = model.graphs[index], context.samples
    real = samples is not None and samples.feeds(graph)
    try:
        trial: Samples = samples if samples and real else random_samples(source, context.recipe.data, 1)
    except RecipeError:
        # The shapes are open, which the first pass has said.
        return
    batch = trial.read(trial.at_most(_SAMPLES).positions)
    try:
        expected = Slice(source, graph=index).run(batch)
    except RunError as error:
        context.warn(f"the result was not run, because the source does not run either: {error}")
        return
    try:
        actual = Slice(model, graph=index).run(batch)
    except RunError as error:
        raise ConversionError(f"the result does not run: {error}", error.details) from error
    context.changed("The file runs on LiteRT")
    lossless = not any(tensor.constraints or tensor.quantization for tensor in graph.tensors.values())
    if real or lossless:
        _compare(expected, actual, _EXACT_DB if lossless else _BROKEN_DB, context)


def _compare(expected: Batch, actual: Batch, least: float, context: Context) -> None:
    for name, values in expected.items():
        if values.dtype.kind != "f" or not np.isfinite(values).all() or not values.any():
            continue
        sqnr = sqnr_between(values, actual[name]) if values.shape == actual[name].shape else -np.inf
        if not sqnr >= least:
            context.warn(
                f"the output '{name}' is far from the source's ({sqnr:.1f} dB on {len(values)} samples); "
                "compare the two layer by layer to find where"
            )


VERIFY = Pass("Verify", _verify, ("target", "samples"))
