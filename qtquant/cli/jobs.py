"""The work of `convert`, `tune`, `compare` and `export`, in the worker."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from qtquant.backends.requirements import Requirement
from qtquant.cli.requests import CompareRequest, ConvertRequest, ExportRequest, Headline, Message, Outcome, Table
from qtquant.errors import RecipeError
from qtquant.export.destination import Content, Destination
from qtquant.export.schema import Figures, FindingEntry, document
from qtquant.files import check_destination
from qtquant.findings import Finding, Severity, distinct
from qtquant.importers.sniff import model_path
from qtquant.measure.figures import MODEL_FIGURES, TIME_LEAVES_OUT
from qtquant.measure.measurement import Measurement
from qtquant.measure.output_figures import figures_by_output
from qtquant.measure.task_score import Grade
from qtquant.measure.verdict import Verdict
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment, parse_assignments, remedy_text
from qtquant.recipe.recipe import SITUATION
from qtquant.session import Detail, Role, Session
from qtquant.session.exporting import check_destinations, export
from qtquant.session.packaging import package

_EXPORT_KEYS = (
    *("target", "task.kind", "task.classes", "data.preprocessing", "data.mean", "data.std", "data.bgr"),
    *("data.preprocessed_inputs", "data.resize", "data.resize_filter", "data.crop_fraction"),
)
_NOT_MEASURED = "Accuracy was not measured; --eval takes samples for that."


def convert(request: ConvertRequest, progress: Progress) -> Outcome:
    recipe = _recipe(request)
    given = {Role.CALIBRATION: request.data, Role.EVALUATION: request.evaluation}
    data = {role: path for role, path in given.items() if path}
    destinations = _destinations(request)
    check_destinations(destinations, recipe, [model_path(request.model), *data.values()])
    _spare_recipe_file(request, destinations)

    session = Session.open(request.model, recipe, data, allow_code=request.allow_code, progress=progress)
    if request.limits is not None:
        run = session.tune(request.limits, Detail.LAYERS if request.report else Detail.FIGURES)
    else:
        run = session.convert(Detail.LAYERS if request.report else Detail.FILE)
    exported = export(session, run, destinations)

    files, recipe_used = exported.files, run.recipe or recipe
    findings = distinct([*run.findings_beside_verdict, *exported.findings])
    lines = [f"Measured on {run.measured_on}." if run.measurement.samples else _NOT_MEASURED]
    lines += _notes(findings, recipe_used)
    if request.limits is not None and run.recipe:
        lines += _tuned_settings(run.recipe, recipe)
    if run.measurement.device.device_ms is not None:
        lines.append(f"The device's time is an estimate. {TIME_LEAVES_OUT}")
    if run.measurement.device.vela_ms is not None:
        lines.append("Vela's time is for the NPU alone, without what is left to the CPU.")
    lines += _runtime_lines(run.requirement)
    lines += [f"Wrote {path}" for path in files.contents]
    is_plain = any(one.content is Content.MODEL and not one.is_for_micro for one in destinations)
    if is_plain and recipe_used.profile.accelerator:
        lines.append("That is the model before Vela. --vela, a C array or a .zip holds the one that the NPU runs.")
    if request.output and not request.snippet and request.output.suffix.lower() != ".zip":
        is_array = Destination(request.output, Content.MODEL).is_c_source
        lines.append(f"For code that calls it, add --snippet {'call.cc' if is_array else 'call.py or call.kt'}.")
    return Outcome(
        parts=[_side_by_side(["Original", "Result"], [run.original, run.measurement]), *lines],
        warnings=_warnings(findings, recipe_used),
        files=files,
        headlines=[_headline(run.verdict, recipe_used)],
        failed_check=request.check and run.verdict.grade is not Grade.GOOD,
    )


def _runtime_lines(requirement: Requirement) -> list[str]:
    lines = [requirement.sentence] if requirement.sentence else []
    if remedy := requirement.remedy:
        lines.append(f"  {remedy_text(remedy.title, remedy.values)}")
    return lines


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
        Content.SNIPPET: request.snippet,
    }
    return [Destination(path, content) for content, path in paths.items() if path]


def _spare_recipe_file(request: ConvertRequest, destinations: Sequence[Destination]) -> None:
    """Only `--save-recipe` may write over the recipe that was read."""
    for destination in destinations:
        if request.recipe and destination.content is not Content.RECIPE:
            for path in destination.paths():
                check_destination(path, [request.recipe])


def _tuned_settings(tuned: Recipe, given: Recipe) -> list[str]:
    values = tuned.differences(given)
    changes = [assignment(key, value) for key, value in values.items() if key not in ("before_tuning", "layers")]
    changes += [rule.summary for rule in tuned.layers if rule.tuned]
    if not changes:
        has_widths = any(rule.weight_bits or rule.quantizer for rule in given.layers)
        spared = " It leaves alone the layers that your own rules give a width." if has_widths else ""
        return [f"Tuning changed no setting.{spared}"]
    return ["Tuned settings:", *(f"  {change}" for change in changes)]


def compare(request: CompareRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if key.partition(".")[0] not in SITUATION]:
        raise RecipeError(
            f"{idle[0]}: has no effect on a comparison; only target and the device, data and task keys do"
        )
    first, *others = request.models
    data = {Role.EVALUATION: request.data}
    session = Session.open(first, recipe, data, allow_code=request.allow_code, progress=progress)
    comparison = session.compare([session.open_other(path, allow_code=request.allow_code) for path in others])

    findings, entries = list(comparison.findings), []
    for path, measurement, verdict in zip(request.models, comparison.measurements, comparison.verdicts, strict=True):
        findings += [replace(finding, text=f"{path.name}: {finding.text}") for finding in measurement.findings]
        entries.append({"path": str(path), **asdict(Figures.of(measurement, verdict, recipe))})
    if request.as_json:
        listed = [asdict(FindingEntry.of(finding, recipe)) for finding in findings]
        return Outcome([document(models=entries, findings=listed)], [_message(one, recipe) for one in findings])
    names = [path.name for path in request.models]
    if len(set(names)) < len(names):
        names = list(map(str, request.models))
    # The original's own verdict says little beside the others'.
    judged = list(zip(names, comparison.verdicts, strict=True))[1 if others else 0 :]
    return Outcome(
        parts=[
            _side_by_side(names, comparison.measurements),
            f"Measured on {comparison.samples.description}.",
            *_notes(findings, recipe),
        ],
        warnings=_warnings(findings, recipe),
        headlines=[Headline(verdict.grade.value, Message(f"{name}: {verdict.text}")) for name, verdict in judged],
    )


def export_file(request: ExportRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if key not in _EXPORT_KEYS and not key.startswith("device.")]:
        raise RecipeError(f"{idle[0]}: has no effect on an export, which leaves the file as it is")
    packaged = package(request.model, request.output, recipe, progress, snippet_path=request.snippet)
    lines = [*_notes(packaged.findings, recipe), *(f"Wrote {path}" for path in packaged.files.contents)]
    return Outcome(lines, _warnings(packaged.findings, recipe), packaged.files)


def _side_by_side(names: Sequence[str], measurements: Sequence[Measurement]) -> Table:
    figures = figures_by_output(MODEL_FIGURES, measurements)
    return Table([["", *names], *([figure.title, *map(figure.text, measurements)] for figure in figures)])


def _headline(verdict: Verdict, recipe: Recipe) -> Headline:
    """The remedies of any other cause are printed with that finding."""
    remedies = _message(verdict.own_finding, recipe).remedies if verdict.own_finding else ()
    return Headline(verdict.grade.value, Message(verdict.text, remedies))


def _notes(findings: Iterable[Finding], recipe: Recipe) -> list[str]:
    lines = []
    for note in (_message(finding, recipe) for finding in findings if finding.severity is Severity.NOTE):
        lines += [note.text, *(f"  {remedy}" for remedy in note.remedies)]
    return lines


def _warnings(findings: Iterable[Finding], recipe: Recipe) -> list[Message]:
    return [_message(finding, recipe) for finding in findings if finding.severity is not Severity.NOTE]


def _message(finding: Finding, recipe: Recipe) -> Message:
    return Message(finding.text, [remedy_text(one.title, recipe.remedy_values(one)) for one in finding.remedies])
