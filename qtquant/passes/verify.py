"""The last pass: our own check of the written file, and then a run of it."""

import numpy as np

from qtquant.data import Samples, random_samples
from qtquant.errors import ConversionError, RunError
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.graph import Model
from qtquant.graph.kernel_rules import kernel_problems
from qtquant.numerics.arrays import sqnr_between
from qtquant.passes.base import Context, Pass
from qtquant.runtime.executor import Batch, Slice, unrunnable_nodes
from qtquant.wording import listed

_SAMPLES = 4
# Below this the outputs have little to do with the source's.
_BROKEN_DB = 3.0
# Fusion alone changes nothing but the rounding of floats.
_EXACT_DB = 40.0


def _verify(model: Model, context: Context) -> Model:
    written = read_tflite(write_tflite(model), "the written model")
    if problems := kernel_problems(written, micro=context.recipe.profile.runtime == "micro"):
        raise ConversionError(f"the result would compute wrongly: {problems[0]}", "\n".join(problems))
    context.changed("The file follows the kernels' rules")
    source = context.history[0].model
    for index in model.entries:
        if foreign := unrunnable_nodes(model, index):
            kinds = listed(sorted({node.kind for node in foreign}))
            context.warn(f"the result was not run: this computer's LiteRT has no {kinds}", *foreign)
        elif all(model.graphs[index].tensors[name].dtype.is_numeric for name in model.graphs[index].inputs):
            _run(source, model, index, context)
    return model


def _run(source: Model, model: Model, index: int, context: Context) -> None:
    graph, samples = model.graphs[index], context.samples
    real = samples is not None and set(graph.inputs) <= set(samples.shapes)
    trial: Samples = samples if samples and real else random_samples(source, context.recipe.data, 1)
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
