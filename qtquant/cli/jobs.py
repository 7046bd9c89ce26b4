"""The work of `convert`, `tune`, `compare` and `export`, in the worker."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from qtquant.cli.requests import CompareRequest, ConvertRequest, ExportRequest, Message, Outcome, Table
from qtquant.errors import RecipeError
from qtquant.export.destination import Content, Destination
from qtquant.export.schema import Figures, document
from qtquant.files import check_destination
from qtquant.findings import Finding, Severity
from qtquant.importers.sniff import model_path
from qtquant.measure.figures import MODEL_FIGURES, available_figures
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment, parse_assignments, remedy_text
from qtquant.session import Detail, Role, Session
from qtquant.session.exporting import check_destinations, export
from qtquant.session.packaging import package


def convert(request: ConvertRequest, progress: Progress) -> Outcome:
    recipe = _recipe(request)
    given = {Role.CALIBRATION: request.data, Role.EVALUATION: request.evaluation}
    data = {role: path for role, path in given.items() if path}
    destinations = _destinations(request)
    check_destinations(destinations, recipe, [model_path(request.model), *data.values()])
    _spare_recipe_file(request, destinations)

    session = Session.open(request.model, recipe, data, allow_code=request.allow_code, progress=progress)
    if request.budget:
        run = session.tune(request.budget, Detail.LAYERS if request.report else Detail.FIGURES)
    else:
        run = session.convert(Detail.LAYERS if request.report else Detail.FILE)
    files = export(session, run, destinations)

    lines = [_what_measured(session, run)]
    lines += [finding.text for finding in run.findings if finding.severity is Severity.NOTE]
    if request.budget and run.recipe:
        lines += _tuned_settings(run.recipe, recipe)
    lines += [f"Wrote {path}" for path in files.contents]
    warnings = [finding for finding in run.findings if finding.severity is not Severity.NOTE]
    table = _side_by_side(["Original", "Result"], [run.original, run.measurement])
    return Outcome([table, *lines], _messages(warnings, run.recipe or recipe), files)


def _recipe(request: ConvertRequest) -> Recipe:
    if request.preset and request.recipe:
        raise RecipeError("give --preset or --recipe, not both")
    recipe = Recipe.load(request.recipe) if request.recipe else Recipe.preset(request.preset or "int8")
    return recipe.with_values(parse_assignments(request.settings))


def _destinations(request: ConvertRequest) -> list[Destination]:
    paths = {
        Content.COMPILED_MODEL if request.compiled else Content.MODEL: request.output,
        Content.REPORT: request.report,
        Content.RECIPE: request.save_recipe,
    }
    return [Destination(path, content) for content, path in paths.items() if path]


def _spare_recipe_file(request: ConvertRequest, destinations: Sequence[Destination]) -> None:
    """Only `--save-recipe` may write over the recipe that was read."""
    for destination in destinations:
        if request.recipe and destination.content is not Content.RECIPE:
            for path in destination.paths():
                check_destination(path, [request.recipe])


def _tuned_settings(tuned: Recipe, given: Recipe) -> list[str]:
    changes = [assignment(key, value) for key, value in tuned.differences(given).items() if key != "before_tuning"]
    if not changes:
        return ["Tuning changed no setting. It leaves alone the layers that your own rules give a width."]
    return ["Tuned settings:", *(f"  {change}" for change in changes)]


def _what_measured(session: Session, run: Run) -> str:
    if run.measurement.samples_id:
        return f"Measured on {session.required_samples(session.measuring_role).description}."
    return "Accuracy was not measured; --eval takes samples for that."


def compare(request: CompareRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if key.partition(".")[0] not in ("data", "target")]:
        raise RecipeError(f"{idle[0]}: has no effect on a comparison; only target and the data keys do")
    first, *others = request.models
    data = {Role.EVALUATION: request.data}
    session = Session.open(first, recipe, data, allow_code=request.allow_code, progress=progress)
    comparison = session.compare([session.open_other(path, allow_code=request.allow_code) for path in others])

    findings = list(comparison.findings)
    entries = []
    for path, measurement in zip(request.models, comparison.measurements, strict=True):
        findings += [replace(finding, text=f"{path.name}: {finding.text}") for finding in measurement.findings]
        entries.append({"path": str(path), **asdict(Figures.of(measurement))})
    if request.as_json:
        return Outcome([document(models=entries)], _messages(findings, recipe))
    names = [path.name for path in request.models]
    if len(set(names)) < len(names):
        names = list(map(str, request.models))
    table = _side_by_side(names, comparison.measurements)
    return Outcome([table, f"Measured on {comparison.samples.description}."], _messages(findings, recipe))


def export_file(request: ExportRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if key != "target"]:
        raise RecipeError(f"{idle[0]}: has no effect on an export, which leaves the file as it is; only target does")
    packaged = package(request.model, request.output, recipe, progress)
    lines = [finding.text for finding in packaged.findings if finding.severity is Severity.NOTE]
    lines += [f"Wrote {path}" for path in packaged.files.contents]
    warnings = [finding for finding in packaged.findings if finding.severity is not Severity.NOTE]
    return Outcome(lines, _messages(warnings, recipe), packaged.files)


def _side_by_side(names: Sequence[str], measurements: Sequence[Measurement]) -> Table:
    figures = available_figures(MODEL_FIGURES, measurements)
    return Table([["", *names], *([figure.title, *map(figure.text, measurements)] for figure in figures)])


def _messages(findings: Iterable[Finding], recipe: Recipe) -> list[Message]:
    messages = []
    for finding in findings:
        remedies = [remedy_text(remedy.title, recipe.remedy_values(remedy)) for remedy in finding.remedies]
        messages.append(Message(finding.text, remedies))
    return messages
