"""What the window asks of its worker. What is cached here only saves time, so a killed worker loses nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from qtquant.backends.executor import Slice
from qtquant.data import Samples, load_samples
from qtquant.data.source import stamp
from qtquant.errors import DataError
from qtquant.export import files as export
from qtquant.files import write_all
from qtquant.formats.tflite.lookup import decoded
from qtquant.graph import Model
from qtquant.importers import load_model, retraced
from qtquant.measure.diagnosis import diagnose
from qtquant.measure.layers import with_activation_errors
from qtquant.measure.measurement import Measurement, describe, file_content, measure, overlap_remark
from qtquant.measure.outputs import feed_for, outputs_by_batch
from qtquant.measure.probe import origin_of
from qtquant.measure.run import Run, outside_run, run_of
from qtquant.numerics.arrays import Array
from qtquant.passes.pipeline import StepCache, run_pipeline
from qtquant.process.child import post
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.search.sensitivity import sensitivities
from qtquant.search.tune import Budget, tune
from qtquant.workspace.references import Reference
from qtquant.workspace.state import DataInfo, Inputs, Measured, Role, SampleView, Source

_OTHER_PREPROCESSING = "This run was made for other preprocessing than it is now measured with; run it again."
_STEPS = StepCache()
_SAMPLES: dict[Role, tuple[object, Samples]] = {}
_ACTIVATION_SAMPLES, _ACTIVATION_VALUES = 16, 200_000


def warm_up(*, progress: Progress) -> None:
    """Getting here has imported everything, so the first real job starts at once."""


@lru_cache(maxsize=2)
def _held(model: Model) -> Model:
    """The worker keeps one object for a model only while something refers to it, and the caches go by that object."""
    return model


def _samples(inputs: Inputs, role: Role, progress: Progress) -> Samples | None:
    if role not in inputs.data:
        return None
    path, model = inputs.data[role], _held(inputs.source.model)
    files = [(file, stamp(file)) for file in (path, *(sorted(path.rglob("*")) if path.is_dir() else ()))]
    key = model, inputs.recipe.data, files
    if role not in _SAMPLES or _SAMPLES[role][0] != key:
        progress.begin(f"Read {path.name}")
        _SAMPLES[role] = (
            key,
            load_samples(path, model, inputs.recipe.data, measuring=role == "evaluation", progress=progress),
        )
    return _SAMPLES[role][1]


def _required(inputs: Inputs, role: Role, progress: Progress) -> Samples:
    if (samples := _samples(inputs, role, progress)) is None:
        raise DataError("this needs samples; add some with Data")
    return samples


def open_model(path: Path, allow_code: bool, *, progress: Progress) -> Source:
    model = load_model(path, allow_code=allow_code, progress=progress)
    return Source(model, Reference.to(model.path or path), describe(model, file_content(model), Recipe()))


def open_data(inputs: Inputs, role: Role, *, progress: Progress) -> DataInfo:
    samples, path = _required(inputs, role, progress), inputs.data[role]
    names = [samples.source_names[position] for position in samples.positions] if samples.source_names else []
    advice = diagnose(inputs.source.model, samples, path, inputs.recipe.data, role == "evaluation", progress)
    return DataInfo(
        Reference.to(path),
        samples.description,
        len(samples),
        samples.value_range,
        names,
        samples.class_names,
        samples.warnings,
        advice,
        samples.source_id,
    )


def _original(inputs: Inputs, measuring: Samples | None, progress: Progress) -> Measurement:
    known, model = inputs.source.measurement, inputs.source.model
    if known.latency_ms is not None and known.samples_id == (measuring.source_id if measuring else ""):
        return known
    progress.begin("Measure the original")
    return replace(measure(model, model, file_content(model), measuring, inputs.recipe, progress), bytes=known.bytes)


def convert(inputs: Inputs, name: str, budget: Budget | None, *, progress: Progress) -> Measured:
    calibration, measuring = (_samples(inputs, role, progress) for role in ("calibration", inputs.measuring_role))
    source = retraced(_held(inputs.source.model), inputs.recipe.data, calibration or measuring, progress)
    if budget:
        conversion = tune(source, inputs.recipe, _required(inputs, "calibration", progress), budget, progress, _STEPS)
    else:
        conversion = run_pipeline(
            source,
            inputs.recipe,
            calibration,
            progress=progress,
            on_step=lambda step: post(progress, step),
            cache=_STEPS,
        )
    run, opened = run_of(name, conversion, calibration, measuring, progress), inputs.source.reference
    if source.path and (not opened.path.exists() or Reference.to(opened.path) != opened):
        run = replace(
            run,
            caveats=(
                *run.caveats,
                f"{opened.path.name} has changed on disk; this run is of the model as it was opened.",
            ),
        )
    return Measured(_original(inputs, measuring, progress), (run,))


def add_outside(inputs: Inputs, path: Path, *, progress: Progress) -> Measured:
    model, measuring = load_model(path, progress=progress), _samples(inputs, inputs.measuring_role, progress)
    run = outside_run(path.name, inputs.source.model, model, measuring, inputs.recipe, progress)
    return Measured(_original(inputs, measuring, progress), (run,))


def measure_again(inputs: Inputs, runs: Sequence[Run], *, progress: Progress) -> Measured:
    calibration, measuring = (_samples(inputs, role, progress) for role in ("calibration", inputs.measuring_role))
    results = []
    for run in runs:
        progress.begin(f"Measure {run.name}")
        measurement = measure(
            inputs.source.model, run.model, run.content, measuring, run.recipe or inputs.recipe, progress
        )
        layers = [replace(layer, output_sqnr_db=None) for layer in run.layers]
        layers = with_activation_errors(layers, run.reference, run.model, measuring, progress) if measuring else layers
        caveats = [text for text in run.caveats if "measuring samples" not in text and text != _OTHER_PREPROCESSING] + [
            overlap_remark(measuring, calibration)
        ] * bool(run.recipe)
        if run.recipe and run.recipe.data.pixel_settings != inputs.recipe.data.pixel_settings:
            caveats.append(_OTHER_PREPROCESSING)
        results.append(
            replace(run, measurement=measurement, layers=tuple(layers), caveats=tuple(filter(None, caveats)))
        )
    return Measured(_original(inputs, measuring, progress), tuple(results))


def rank_layers(inputs: Inputs, run: Run, *, progress: Progress) -> dict[str, float]:
    """The ranking leads to changes of the recipe, so it uses the calibration samples where there are any."""
    samples = _required(inputs, "calibration" if "calibration" in inputs.data else "evaluation", progress)
    progress.begin("Rank the layers")
    return sensitivities(run.reference, run.model, samples, progress)


def view_sample(inputs: Inputs, model: Model | None, index: int, *, progress: Progress) -> SampleView:
    sample, original = _required(inputs, inputs.measuring_role, progress).take([index]), inputs.source.model
    expected, actual = (
        dict(
            zip(
                original.main.outputs,
                (values[0] for values in next(outputs_by_batch(original, one, sample))),
                strict=True,
            )
        )
        if one
        else {}
        for one in (original, model)
    )
    return SampleView(
        index, {name: values[0] for name, values in sample.read(sample.positions).items()}, expected, actual
    )


def view_activations(
    inputs: Inputs, reference: Model, model: Model | None, tensor: str, *, progress: Progress
) -> tuple[Array | None, Array | None]:
    """Some of a tensor's values in the float model and in the result, one row a channel."""
    samples = _required(inputs, inputs.measuring_role, progress).at_most(_ACTIVATION_SAMPLES)
    batch, origin = samples.read(samples.positions), origin_of(reference.main, model.main, tensor) if model else tensor

    def by_channel(one: Model, name: str) -> Array:
        values = Slice(one.map_graphs(decoded), [name]).run(feed_for(inputs.source.model, one, batch))[name]
        rows = values.reshape(-1, values.shape[-1])
        return np.ascontiguousarray(rows[:: rows.size // _ACTIVATION_VALUES | 1].T, np.float32)

    return by_channel(reference, origin) if origin else None, by_channel(model, tensor) if model else None


def export_files(inputs: Inputs, run: Run, path: Path, kind: str, *, progress: Progress) -> list[Path]:
    """`kind` is "model", "compiled" or "report"."""
    progress.begin(f"Export {path.name}")
    files: Mapping[Path, bytes]
    if kind == "report":
        files = {path: export.report_file(inputs.source.reference.path.name, inputs.source.measurement, run, path)}
    else:
        samples = _samples(inputs, inputs.measuring_role, progress) if len(export.model_paths(path)) > 1 else None
        files = export.model_files(run, path, kind == "compiled", samples, progress)
    write_all(files, [inputs.source.reference.path, *inputs.data.values()])
    return list(files)
