"""Setting files that other tools made beside the source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qtquant.data import Samples
from qtquant.data.shapes import is_channels_first
from qtquant.errors import ModelError
from qtquant.findings import Finding
from qtquant.importers import Source
from qtquant.measure.layers import static_figures
from qtquant.measure.measurement import Measurement, describe
from qtquant.measure.run import Run
from qtquant.measure.sizes import open_inputs
from qtquant.measure.verdict import Verdict, judge, judge_original
from qtquant.passes.identifiers import Stage
from qtquant.passes.order import PASSES
from qtquant.passes.pipeline import run_pipeline
from qtquant.recipe import Recipe
from qtquant.session.inputs import SessionInputs
from qtquant.session.outside import under_our_names
from qtquant.session.runs import measured, measuring_on
from qtquant.session.samples import Role, path_of
from qtquant.session.shapes import with_shapes_of_model


@dataclass(frozen=True)
class Comparison:
    # The original's, and then each other file's.
    measurements: list[Measurement]
    verdicts: list[Verdict]
    samples: Samples
    # Of the samples and the original. Each measurement has its own.
    findings: tuple[Finding, ...]


def adopt(inputs: SessionInputs, other: Source) -> Run:
    source, measuring = inputs.traced(), inputs.samples(inputs.measuring_role)
    fusing = [pass_ for pass_ in PASSES if pass_.stage <= Stage.FUSE]
    float_model = run_pipeline(source, Recipe(data=inputs.recipe.data), measuring, passes=fusing).model
    file = under_our_names(_fitted(inputs, other, measuring).file, float_model.main)
    unmeasured = describe(file, inputs.recipe.profile)
    run = Run(
        title=other.name,
        file=file,
        model=file.model,
        float_model=float_model,
        measurement=unmeasured,
        original=unmeasured,
        layers=tuple(static_figures(float_model, file.model, None)),
    )
    try:
        return measured(inputs, run, source)
    except ModelError as error:
        raise ModelError(f"{other.name}: {error}", error.details) from error


def compare(inputs: SessionInputs, others: Sequence[Source]) -> Comparison:
    inputs = _at_size_of(inputs, others)
    inputs.recipe.device.check_board()
    samples = inputs.required_samples(Role.EVALUATION)
    source = inputs.traced()
    measuring = measuring_on(inputs, source, samples)
    original, measurements = measuring.of_original(), []
    for other in others:
        try:
            measurements.append(measuring.of_file(_fitted(inputs, other, samples).file, other.name))
        except ModelError as error:
            measured_on = f", on {samples.description}" if open_inputs(source.model.main) else ""
            raise ModelError(f"{other.name}: {error}{measured_on}", error.details) from error
    findings = (*measuring.findings, *source.original.findings)
    verdicts = [judge(one, original, [*findings, *one.findings], recipe=None) for one in measurements]
    return Comparison([original, *measurements], [judge_original(original, findings), *verdicts], samples, findings)


def _at_size_of(inputs: SessionInputs, others: Sequence[Source]) -> SessionInputs:
    """Images and text can be read at any size, so where the source's is open, the first file with one decides."""
    path = path_of(inputs.data[Role.EVALUATION]) if Role.EVALUATION in inputs.data else None
    takes_any_size = inputs.recipe.data.tokenizer or (path and path.is_dir())
    if takes_any_size and not inputs.recipe.data.shapes:
        for other in others:
            recipe = with_shapes_of_model(other.model, inputs.recipe, inputs.laid_out.interface)
            if recipe is not inputs.recipe:
                return replace(inputs, recipe=recipe)
    return inputs


def _fitted(inputs: SessionInputs, other: Source, samples: Samples | None) -> Source:
    """Another model, imported again if it needs the source's layout or the samples' sizes to stand beside it."""
    recipe, traces = inputs.recipe, inputs.caches.traces
    if any(is_channels_first(port.tensor.shape) for port in inputs.laid_out.model.ports):
        recipe = recipe.with_values({"data.layout": "source"})
    other = traces.laid_out(other, recipe.data, inputs.progress)
    return traces.traced_for(other, recipe, samples, inputs.progress) if other.unsettled else other
