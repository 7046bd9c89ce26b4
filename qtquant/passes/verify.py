"""The last pass. It writes the file, checks the bytes, and runs them beside the untouched source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from qtquant.backends.choice import backend_for, litert_runner_for, runs_on_micro
from qtquant.backends.executor import Slice, unrunnable_nodes
from qtquant.backends.micro import MicroRunner
from qtquant.backends.padding import Padding, without_padding
from qtquant.data import Samples, random_samples
from qtquant.errors import ConversionError, ModelError, RecipeError, RunError
from qtquant.findings import Code, Remedy, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.lookup import decoded, with_plain_weights
from qtquant.formats.tflite.memory_plan import plan_of
from qtquant.formats.tflite.metadata import as_its_pixels, takes_other_pixels
from qtquant.graph import Model
from qtquant.numerics.arrays import Array, sqnr_between
from qtquant.passes.base import Context, Pass
from qtquant.passes.forms import Form
from qtquant.passes.identifiers import PassId, Stage
from qtquant.passes.memo import Memo, sampled_ids
from qtquant.passes.memory.overlaps import plan_problems
from qtquant.passes.quantize.damage import Gauge
from qtquant.passes.records import has_tiles
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.recipe.support import Shortfall, shortfalls
from qtquant.recipe.targets import Target
from qtquant.wording import counted, listed

_SAMPLES = 3
# Below this on random numbers, the outputs have little to do with the source's.
_BROKEN_DB = 3.0
# Real samples judge better. Where a few of them come out below the first, more must reach the second.
_SUSPECT_DB, _FAR_DB = 16.0, 12.0
_MORE_SAMPLES = 32
_SUSPECTS = 8
# Fusion and equalization change nothing but the rounding of floats.
_EXACT_DB = 40.0

_SHORTFALLS = {
    Shortfall.LACKING: (Code.NO_KERNEL, "has no kernel for"),
    Shortfall.ON_CPU: (Code.ON_CPU, "leaves to the CPU"),
}


@dataclass(frozen=True)
class VerifySettings:
    target: Target
    samples: Samples | None
    shapes: DataSettings
    # What would give a ruined output more bits.
    remedies: tuple[Remedy, ...]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        remedies = []
        if recipe.quantize.io_type in ("int8", "uint8"):
            # One 8-bit scale cannot serve an input whose features differ greatly in size.
            remedies.append(Remedy("Do not force 8-bit inputs and outputs", {"quantize.io_type": "auto"}))
        if recipe.quantize.weight_bits < 8:
            remedies.append(Remedy("Use 8-bit weights", {"quantize.weight_bits": 8}))
        if recipe.quantize.mode == "integer" and recipe.quantize.activation_bits == 8:
            remedies.append(Remedy("Use 16-bit activations", {"quantize.activation_bits": 16}))
        return cls(recipe.profile, samples, DataSettings(shapes=recipe.data.shapes), tuple(remedies))


@dataclass(frozen=True)
class _Trial:
    """A few samples for one entry graph."""

    graph: int
    samples: Samples
    inputs: list[Array]
    # They are the user's, so that even a quantized model should follow the source on them.
    is_real: bool


def _verify(model: Model, context: Context[VerifySettings]) -> Model:
    try:
        file = context.product = TfliteFile.write(model)
    except ModelError as error:
        raise ConversionError(str(error), error.details) from error
    _check_read_back(model, file)
    plain = file.model.map_graphs(decoded)
    if problems := backend_for(context.settings.target).refusals(plain):
        raise ConversionError(f"the result would compute wrongly: {problems[0]}", "\n".join(problems))
    context.changed("The file follows the kernels' rules")
    _check_plan(file.model, context)
    lacks_kernels = Shortfall.LACKING in _report_shortfalls(file.model, context)
    for index in model.entries:
        if foreign := unrunnable_nodes(plain, index):
            kinds = listed(sorted({node.kind for node in foreign}))
            context.warn(Code.NOT_RUN, f"the result was not run: this computer's LiteRT has no {kinds}", *foreign)
        elif trial := _trial(index, context):
            _run_beside_source(model, file, trial, context)
            if index == 0 and runs_on_micro(file) and not lacks_kernels:
                _check_lookup_tables(file, trial, context)
    return model


def _check_read_back(model: Model, file: TfliteFile) -> None:
    """Needs no samples, so it also guards a file that cannot be run or judged here."""
    for given, written in zip(model.graphs, file.model.graphs, strict=True):
        for name, tensor in given.tensors.items():
            copy = written.tensors[name]
            same_form = (tensor.dtype, tensor.shape, tensor.quantization) == (copy.dtype, copy.shape, copy.quantization)
            if not same_form or (tensor.size and tensor.data != copy.data):
                raise ConversionError(f"the written model does not hold '{name}' as it was given")


def _check_plan(model: Model, context: Context[VerifySettings]) -> None:
    if problems := list(plan_problems(model)):
        raise ConversionError(f"the memory plan is wrong: {problems[0]}", "\n".join(problems))
    if plan_of(model):
        context.changed("No live tensors overlap in the memory plan")


def _report_shortfalls(model: Model, context: Context[VerifySettings]) -> set[Shortfall]:
    target = context.settings.target
    found = shortfalls(model, target)
    for shortfall, (code, phrase) in _SHORTFALLS.items():
        if nodes := [node for _, node in model.nodes() if found.get(node.name) is shortfall]:
            kinds = listed(sorted({node.kind for node in nodes}), 8)
            context.warn(code, f"{target.title} {phrase} {counted(len(nodes), 'operator')}: {kinds}", *nodes)
    return set(found.values())


def _trial(index: int, context: Context[VerifySettings]) -> _Trial | None:
    source, samples = context.source.model, context.settings.samples
    graph = source.graphs[index]
    if not all(graph.tensors[name].dtype.is_numeric for name in graph.inputs):
        context.warn(Code.NOT_RUN, "the result was not run: only numbers can be fed, and an input takes something else")
        return None
    is_real = samples is not None and samples.feeds(graph)
    if samples is None or not is_real:
        try:
            samples = random_samples(source, context.settings.shapes, 1)
        except RecipeError:
            # The shapes are open, which the first pass has said.
            return None
    samples = samples.at_most(_SAMPLES)
    batch = samples.read(samples.positions)
    return _Trial(index, samples, [batch[name] for name in graph.inputs], is_real)


def _check_lookup_tables(file: TfliteFile, trial: _Trial, context: Context[VerifySettings]) -> None:
    """Only Micro loads lookup tables, so only Micro can show that they decode to the same weights."""
    packed, plain = (MicroRunner(form).run(trial.inputs) for form in (file, with_plain_weights(file)))
    if not all(map(np.array_equal, packed, plain)):
        raise ConversionError("Micro computes other results with the lookup tables than without")
    context.changed("The file runs on Micro")


def _run_beside_source(model: Model, file: TfliteFile, trial: _Trial, context: Context[VerifySettings]) -> None:
    original = context.source.original
    try:
        expected = original.outputs(trial.samples, trial.graph)
    except RunError as error:
        context.warn(Code.NOT_RUN, f"the result was not checked, because the source does not run: {error}")
        return
    try:
        actual = _run(file, trial.graph, trial.inputs, context)
    except RunError as error:
        raise ConversionError(f"the result does not run: {error}", error.details) from error
    context.changed("The file runs on LiteRT")
    graph = model.graphs[trial.graph]
    is_lossless = not any(tensor.constraints or tensor.quantization for tensor in graph.tensors.values())
    must_be_exact = original.is_exact and is_lossless
    least_db = _SUSPECT_DB if trial.is_real else _BROKEN_DB
    sides = _unpadded(expected, actual, trial.graph, trial.samples, context)
    far = dict(_departures(graph.outputs, *sides, _EXACT_DB if must_be_exact else least_db))
    # Quantization's own noise would hide a small fault in the passes before it, so those are checked in float.
    if original.is_exact and (far or not is_lossless) and _report_faulty_pass(trial, expected, context):
        return
    # Random numbers lie outside the ranges of quantized activations, and so say nothing of such a model.
    if not trial.is_real and any(node.compute.is_integer for node in graph.nodes):
        return
    samples = trial.samples
    if far and trial.is_real and not must_be_exact and context.settings.samples:
        samples = context.settings.samples.at_most(_MORE_SAMPLES)
        far = _far_outputs(file, trial.graph, samples, context)
    if far:
        _report_far(far, file, trial.graph, samples, context)


def _run(file: TfliteFile, index: int, inputs: Sequence[Array], context: Context[VerifySettings]) -> list[Array]:
    """On the source's inputs."""
    if index == 0 and takes_other_pixels(file.model, context.source.model):
        inputs = [as_its_pixels(file.model, values) for values in inputs]
    return litert_runner_for(file, graph=index).run(inputs)


def _far_outputs(file: TfliteFile, index: int, samples: Samples, context: Context[VerifySettings]) -> dict[str, float]:
    batch = samples.read(samples.positions)
    inputs = [batch[name] for name in context.source.model.graphs[index].inputs]
    expected, actual = context.source.original.outputs(samples, index), _run(file, index, inputs, context)
    return dict(
        _departures(file.model.graphs[index].outputs, *_unpadded(expected, actual, index, samples, context), _FAR_DB)
    )


def _unpadded(
    expected: list[Array], actual: list[Array], index: int, samples: Samples, context: Context[VerifySettings]
) -> tuple[list[Array], list[Array]]:
    counted = Padding(context.model_before(Stage.QUANTIZE), index).at_outputs(samples)
    counted = {at: flags for at, flags in counted.items() if expected[at].shape == actual[at].shape == flags.shape}
    return without_padding(expected, counted), without_padding(actual, counted)


def _report_far(
    far: Mapping[str, float], file: TfliteFile, index: int, samples: Samples, context: Context[VerifySettings]
) -> None:
    gauge = Gauge(context.model_before(Stage.QUANTIZE), index, samples, context.memo)
    # Tiles and another input give the same values, and would hide the layers' own.
    is_repackaged = has_tiles(context.history) or takes_other_pixels(file.model, context.source.model)
    plain = (context.model_before(Stage.PACKAGE) if is_repackaged else file.model).map_graphs(decoded)
    damage = gauge.damage(plain)
    for name, sqnr in far.items():
        suspects = damage.suspects(name)[:_SUSPECTS] if name in damage.graph.tensors else []
        nodes = sorted(suspects, key=lambda node: gauge.own_sqnr(plain, node))[:1]
        tensor = file.model.graphs[index].tensors[name]
        how = f"{sqnr:.1f} dB" if tensor.is_float or tensor.quantization else f"{10 ** (-sqnr / 20):.0%} differ"
        text = f"the output '{name}' is far from the source's ({how} on {counted(len(samples), 'sample')})"
        context.warn(
            Code.FAR_FROM_SOURCE,
            f"{text}; the most is lost in '{nodes[0].name}'" if nodes else text,
            *nodes,
            subject=Subject.tensor(name),
            remedies=[*context.settings.remedies, *context.layer_remedy("Keep it in float", nodes, precision="float")],
        )


def _report_faulty_pass(trial: _Trial, expected: Sequence[Array], context: Context[VerifySettings]) -> bool:
    """Whether the float model departs from the source. If so, the first pass after which it does is named."""

    def departures(model: Model) -> list[tuple[str, float]]:
        names = model.graphs[trial.graph].outputs
        return list(_departures(names, expected, _float_outputs(model, trial, context.memo), _EXACT_DB))

    steps = [step for step in context.history if step.stage < Stage.QUANTIZE]
    if not departures(steps[-1].model):
        return False
    models = {"the import": context.source.model} | {f"'{step.pass_id.title}'": step.model for step in steps}
    culprit = next(title for title, model in models.items() if departures(model))
    name, sqnr = departures(models[culprit])[0]
    context.warn(
        Code.FLOAT_MISMATCH,
        f"after {culprit}, the output '{name}' differs from the source's even in float ({sqnr:.1f} dB on "
        f"{counted(len(trial.samples), 'sample')}); unless the model is that sensitive to rounding, this is a bug in "
        "qtquant",
        subject=Subject.tensor(name),
    )
    return True


def _float_outputs(model: Model, trial: _Trial, memo: Memo) -> list[Array]:
    """They are kept, since most changes to a recipe leave the float model as it was."""
    graph = model.graphs[trial.graph]
    ids = sampled_ids(model, trial.graph, graph.outputs, trial.samples)
    keys = {name: ("float output", value_id) for name, value_id in ids.items()}
    values = memo.find_all(np.ndarray, keys)
    if len(values) < len(keys):
        values = Slice(model, graph=trial.graph).run(dict(zip(graph.inputs, trial.inputs, strict=True)))
        for name, key in keys.items():
            memo.keep(key, values[name])
    return [values[name] for name in graph.outputs]


def _departures(
    names: Sequence[str], expected: Sequence[Array], actual: Sequence[Array], least_db: float
) -> Iterator[tuple[str, float]]:
    """The outputs that fall below that SQNR, with what they reach."""
    for name, wanted, values in zip(names, expected, actual, strict=True):
        if wanted.shape != values.shape:
            yield name, -np.inf
        elif wanted.dtype.kind != "f":
            # Classes and flags count by the share that differ. Rounding tips close calls, which random numbers are.
            share = float(np.mean(wanted != values)) if wanted.size and least_db > _BROKEN_DB else 0
            if share and (sqnr := -20 * np.log10(share)) < min(least_db, _SUSPECT_DB):
                yield name, sqnr
        else:
            finite = np.isfinite(wanted)
            # A NaN in the result makes the SQNR NaN, which counts as too low.
            if wanted[finite].any() and not (sqnr := sqnr_between(wanted[finite], values[finite])) >= least_db:
                yield name, sqnr


VERIFY = Pass(
    id=PassId.VERIFY,
    stage=Stage.VERIFY,
    run=_verify,
    settings=VerifySettings.of,
    needs=Form.LOWERED,
    leaves=Form.LOWERED,
)
