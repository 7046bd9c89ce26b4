"""The commands' work, in the worker."""

import json
from collections.abc import Sequence
from pathlib import Path

from qtquant.cli.requests import CompareRequest, ConvertRequest, InspectRequest, Outcome, Table
from qtquant.data import Samples, load_samples
from qtquant.errors import FileError, RecipeError
from qtquant.export import files as export
from qtquant.export.report import FORMAT_VERSION, measurement_fields
from qtquant.files import check_destination
from qtquant.graph import Model
from qtquant.importers import load_model, retraced
from qtquant.measure.diagnosis import diagnose
from qtquant.measure.figures import MODEL_FIGURES, count_text, measured
from qtquant.measure.measurement import Measurement, describe, file_content, measure
from qtquant.measure.run import run_of
from qtquant.measure.summary import summarize
from qtquant.passes.pipeline import run_pipeline
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment, parse_assignments
from qtquant.search.tune import Budget, tune
from qtquant.wording import counted, shape_text, size_text


def convert(request: ConvertRequest, progress: Progress) -> Outcome:
    recipe, sources = _recipe(request), _check_destinations(request)
    if request.compiled:
        export.check_compilable(recipe)
    source = load_model(request.model, allow_code=request.allow_code, shapes=recipe.data.shapes, progress=progress)
    warnings = [f"{request.model.name}: {remark}" for remark in source.remarks]
    calibration = _samples(request.data, source, recipe, False, warnings, progress)
    measuring = _samples(request.evaluation, source, recipe, True, warnings, progress)
    # A report or a budget wants figures, even if only the calibration samples can give them.
    measuring = measuring or (calibration if request.report or request.budget else None)
    source = retraced(source, recipe.data, calibration or measuring, progress)
    if request.budget and calibration:
        conversion = tune(source, recipe, calibration, Budget(*request.budget), progress)
    else:
        conversion = run_pipeline(source, recipe, calibration, progress=progress)
    run = run_of(conversion.recipe.title, conversion, calibration, measuring, progress, by_layer=bool(request.report))
    content = file_content(source)
    original = (
        measure(source, source, content, measuring, recipe, progress)
        if measuring
        else describe(source, content, recipe)
    )
    files = dict(
        export.model_files(run, request.output, request.compiled, calibration or measuring, progress)
        if request.output
        else {}
    )
    if request.report:
        files[request.report] = export.report_file(request.model.name, original, run, request.report)
    if request.save_recipe:
        files[request.save_recipe] = conversion.recipe.to_toml().encode()
    lines = [
        f"Measured on {measuring.description}."
        if measuring
        else "Accuracy was not measured; --eval takes samples for that.",
        *run.caveats,
    ]
    if request.budget:
        lines += [
            "Tuned settings:",
            *(f"  {assignment(*pair)}" for pair in conversion.recipe.differences(recipe).items()),
        ]
    lines += [f"Wrote {path}" for path in files]
    warnings += [*(note.text for note in run.warnings), *run.measurement.remarks]
    return Outcome(
        [_comparison(["Original", "Result"], [original, run.measurement]), *lines],
        list(dict.fromkeys(warnings)),
        files,
        sources,
    )


def _recipe(request: ConvertRequest) -> Recipe:
    if request.preset and request.recipe:
        raise RecipeError("give --preset or --recipe, not both")
    recipe = Recipe.load(request.recipe) if request.recipe else Recipe.preset(request.preset or "int8")
    return recipe.with_values(parse_assignments(request.settings))


def _check_destinations(request: ConvertRequest) -> list[Path]:
    """Before the work, so that none is wasted. Returns what must not be overwritten."""
    model = request.model.parent if request.model.name == "saved_model.pb" else request.model
    sources = list(filter(None, (model, request.data, request.evaluation)))
    paths = [
        *(export.model_paths(request.output) if request.output else ()),
        *filter(None, (request.report, request.save_recipe)),
    ]
    if len({path.resolve() for path in paths}) < len(paths):
        raise FileError(f"{paths[-1]}: two outputs would be written to one file")
    if request.report:
        export.check_report_path(request.report)
    for path in paths:
        check_destination(path, [*sources, *filter(None, [request.recipe if path != request.save_recipe else None])])
    return sources


def _samples(
    path: Path | None, model: Model, recipe: Recipe, measuring: bool, warnings: list[str], progress: Progress
) -> Samples | None:
    if path is None:
        return None
    progress.begin(f"Read {path.name}")
    samples = load_samples(path, model, recipe.data, measuring=measuring, progress=progress)
    warnings += samples.warnings
    if advice := diagnose(model, samples, path, recipe.data, measuring, progress):
        warnings.append(f"{path}: {advice.text}")
    return samples


def _comparison(names: Sequence[str], measurements: Sequence[Measurement]) -> Table:
    rows = [[figure.title, *map(figure.text, measurements)] for figure in measured(MODEL_FIGURES, measurements)]
    return Table([["", *names], *rows])


def compare(request: CompareRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if key.partition(".")[0] not in ("data", "target")]:
        raise RecipeError(f"{idle[0]}: has no effect on a comparison; only target and the data keys do")
    models = [load_model(path, allow_code=request.allow_code, progress=progress) for path in request.models]
    warnings: list[str] = []
    samples, measurements = _samples(request.data, models[0], recipe, True, warnings, progress), []
    for path, model in zip(request.models, models, strict=True):
        progress.begin(f"Measure {path.name}")
        measurements.append(measure(models[0], model, file_content(model), samples, recipe, progress))
        warnings += [f"{path.name}: {remark}" for remark in measurements[-1].remarks]
    if request.as_json:
        entries = [
            {"path": str(path), **measurement_fields(one)}
            for path, one in zip(request.models, measurements, strict=True)
        ]
        return Outcome([json.dumps({"version": FORMAT_VERSION, "models": entries}, indent=2)], warnings)
    names = [path.name for path in request.models]
    names = names if len(set(names)) == len(names) else list(map(str, request.models))
    return Outcome([_comparison(names, measurements), f"Measured on {samples and samples.description}."], warnings)


def inspect(request: InspectRequest, progress: Progress) -> Outcome:
    summary = summarize(load_model(request.model, allow_code=request.allow_code, progress=progress))
    if request.as_json:
        return Outcome([json.dumps({"version": FORMAT_VERSION, **summary}, indent=2)])
    ends = [
        [
            role,
            end["name"],
            end["type"],
            shape_text(end["shape"]),
            *(", ".join(f"{value:g}" for value in end[key]) for key in ("scales", "zero_points")),
        ]
        for role in ("input", "output")
        for end in summary[f"{role}s"]
    ]
    layers = [
        [layer["name"], layer["op"], layer["precision"], shape_text(layer["shape"])] for layer in summary["layers"]
    ]
    headline = (
        f"{request.model.name}: {summary['format']}, {counted(len(layers), 'operator')}, "
        f"{size_text(summary['bytes'])} as .tflite, "
        f"{count_text(summary['macs'])} MACs, {size_text(summary['peak_activation_bytes'])} of activations at the peak"
    )
    tables = (
        Table([["", "Name", "Type", "Shape", "Scale", "Zero point"], *ends], 4),
        Table([["Layer", "Operator", "Precision", "Result"], *layers], 4),
    )
    return Outcome([headline, *tables], summary["remarks"])
