"""Reading a project, and finding its model and samples again."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from qtquant.errors import FileError, ModelError, QtquantError, RecipeError, UntrustedCodeError
from qtquant.files import FileVersion
from qtquant.findings import Code, Finding, Subject
from qtquant.formats.tflite import TfliteFile
from qtquant.formats.tflite.file import NodeLabel, labelled
from qtquant.importers import Source
from qtquant.measure.run import Run, RunId
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.workspace.jobs import open_model
from qtquant.workspace.project import schema
from qtquant.workspace.project.archive import damaged, unpacked
from qtquant.workspace.project.paths import restored_path, restored_recipe
from qtquant.workspace.state import OpenedModel, Project


def open_project(path: Path, allow_code: bool, *, progress: Progress) -> Project:
    progress.begin(f"Open {path.name}")
    index, recipe, runs = _read(path)
    folder = path.absolute().parent
    data = {role: _version(stored, folder) for role, stored in index.data.items()}
    saved_model = _version(index.model, folder)
    model, findings = _find_model(saved_model, recipe, runs, allow_code, progress)
    runs = tuple(model.take_over(run, saved_model) for run in runs)
    findings += filter(None, map(_change_in_samples, data.values()))
    current = next((run.id for run in runs if run.id == index.current), None)
    return Project(model, data, recipe, runs, current, tuple(findings))


def list_runs(path: Path) -> tuple[Run, ...]:
    """Needs neither the project's model nor its samples."""
    _, _, runs = _read(path)
    return runs


def _read(path: Path) -> tuple[schema.Index, Recipe, tuple[Run, ...]]:
    index, members = unpacked(path)
    folder = path.absolute().parent
    try:
        runs = tuple(_run(stored, members, folder) for stored in index.runs)
        return index, restored_recipe(index.recipe, folder), runs
    except ModelError as error:
        raise damaged(path, error) from error
    except RecipeError as error:
        raise FileError(f"{path}: has a recipe that this qtquant cannot read: {error}") from error


def _version(stored: schema.StoredPath, folder: Path) -> FileVersion:
    return FileVersion(restored_path(stored.path, folder), stored.sha256)


def missing_file(path: Path) -> Finding:
    return Finding(Code.FILE_MISSING, f"{path} is missing", Subject.file(str(path)))


def _change_in_samples(saved: FileVersion) -> Finding | None:
    if not saved.path.exists():
        return missing_file(saved.path)
    if not saved.is_current():
        text = f"{saved.path.name} has changed since the project was saved"
        return Finding(Code.FILE_CHANGED, text, Subject.file(str(saved.path)))
    return None


def _find_model(
    saved: FileVersion, recipe: Recipe, runs: tuple[Run, ...], allow_code: bool, progress: Progress
) -> tuple[OpenedModel, list[Finding]]:
    subject = Subject.file(str(saved.path))
    try:
        opened = open_model(saved.path, allow_code, recipe, progress=progress)
    except QtquantError as error:
        if not runs or isinstance(error, UntrustedCodeError):
            raise
        text = f"{error}; the float model saved with '{runs[0].name}' stands in for it"
        missing = Finding(Code.FILE_MISSING, text, subject)
        stand_in = Source(runs[0].float_model, version=saved, findings=(missing,))
        return OpenedModel(stand_in, saved, runs[0].original), [missing]
    if opened.version == saved:
        return opened, []
    text = f"{saved.path.name} has changed since the project was saved; its runs are of the earlier model"
    return opened, [Finding(Code.FILE_CHANGED, text, subject)]


def _run(stored: schema.StoredRun, members: Mapping[str, bytes], folder: Path) -> Run:
    file = _file(stored.result, members)
    untiled = _file(stored.untiled, members) if stored.untiled else None
    return Run(
        id=RunId(stored.id),
        title=stored.title,
        given_name=stored.given_name,
        pinned=stored.pinned,
        recipe=restored_recipe(stored.recipe, folder) if stored.recipe else None,
        file=file,
        untiled=untiled,
        model=(untiled or file).model,
        float_model=_file(stored.float_model, members).model,
        measurement=stored.measurement.restored(),
        original=stored.original.restored(),
        layers=tuple(layer.restored() for layer in stored.layers),
        records=tuple(record.restored() for record in stored.passes),
        input_findings=schema.restored_findings(stored.input_findings),
        measuring_findings=schema.restored_findings(stored.measuring_findings),
        calibration_checksums=stored.calibration_checksums,
    )


def _file(stored: schema.StoredModel, members: Mapping[str, bytes]) -> TfliteFile:
    file = TfliteFile.read(members.get(stored.member, b""))
    labels = [NodeLabel(node.name, node.origins, node.float_reason) for node in stored.nodes]
    return replace(file, model=file.model.with_graph(0, labelled(file.model.main, labels, stored.tensors)))
