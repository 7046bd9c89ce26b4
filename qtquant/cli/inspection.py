"""The `inspect` command's work, in the worker."""

from collections.abc import Sequence
from dataclasses import asdict

from qtquant.cli.requests import InspectRequest, Message, Outcome, Table
from qtquant.errors import RecipeError
from qtquant.export.schema import RunEntry, document
from qtquant.export.summary import Summary, TensorSummary
from qtquant.findings import Finding, Severity
from qtquant.measure.figures import HEADLINE_FIGURES, count_text
from qtquant.measure.output_figures import figures_by_output
from qtquant.measure.run import Run
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import parse_assignments
from qtquant.session import Session
from qtquant.session.advice import preset_advice
from qtquant.wording import counted, shape_text, size_text
from qtquant.workspace.project.archive import is_project
from qtquant.workspace.project.opening import list_runs


def inspect(request: InspectRequest, progress: Progress) -> Outcome:
    values = parse_assignments(request.settings)
    recipe = Recipe().with_values(values)
    if idle := [key for key in values if not key.startswith("data.shapes") or is_project(request.path)]:
        raise RecipeError(f"{idle[0]}: has no effect on what is shown; only data.shapes does, and only for a model")
    if is_project(request.path):
        runs = list_runs(request.path)
        if request.as_json:
            return Outcome([document(runs=[asdict(RunEntry.of(run)) for run in runs])])
        return _project_text(request.path.name, runs)
    session = Session.open(request.path, recipe, allow_code=request.allow_code, progress=progress)
    summary = Summary.of(session.source, recipe.data)
    if request.as_json:
        return Outcome([document(**asdict(summary))])
    return _model_text(
        request.path.name, summary, [*session.source.findings, *preset_advice(session.source.model, recipe)]
    )


def _project_text(name: str, runs: Sequence[Run]) -> Outcome:
    headline = f"{name}: a project with {counted(len(runs), 'run')}"
    if not runs:
        return Outcome([headline])
    figures = figures_by_output(HEADLINE_FIGURES, [run.measurement for run in runs])
    rows = [["Name", "Recipe", "Verdict", *(figure.title for figure in figures)]]
    for run in runs:
        recipe = run.recipe.title if run.recipe else "made by another tool"
        rows.append([run.name, recipe, run.verdict.grade.title, *(figure.text(run.measurement) for figure in figures)])
    return Outcome([headline, Table(rows, numeric_from=3)])


def _model_text(name: str, summary: Summary, findings: Sequence[Finding]) -> Outcome:
    work = f"{count_text(summary.macs)} MACs, {size_text(summary.peak_activation_bytes)} of activations at the peak"
    if summary.open_sizes:
        work = "with open sizes"
    headline = (
        f"{name}: {summary.format}, {counted(len(summary.layers), 'operator')}, "
        f"{size_text(summary.bytes)} as .tflite, {work}"
    )
    ends = [["", "Name", "Type", "Shape", "Scale", "Zero point"]]
    ends += [["input", *_tensor_cells(tensor)] for tensor in summary.inputs]
    ends += [["output", *_tensor_cells(tensor)] for tensor in summary.outputs]
    layers = [["Layer", "Operator", "Precision", "Result"]]
    layers += [[layer.name, layer.op, layer.precision, shape_text(layer.shape)] for layer in summary.layers]
    tables = Table(ends, numeric_from=4), Table(layers, numeric_from=4)
    notes = [finding.text for finding in findings if finding.severity is Severity.NOTE]
    return Outcome([headline, *tables, *notes], [Message(text) for text in summary.remarks if text not in notes])


def _tensor_cells(tensor: TensorSummary) -> list[str]:
    scales = ", ".join(f"{scale:g}" for scale in tensor.scales)
    return [tensor.name, tensor.type, shape_text(tensor.shape), scales, ", ".join(map(str, tensor.zero_points))]
