"""Writing a project."""

import hashlib
from functools import cache
from pathlib import Path

from qtquant.files import FileVersion, write_atomically
from qtquant.formats.tflite import TfliteFile
from qtquant.measure.run import Run
from qtquant.progress import Progress
from qtquant.workspace.project import schema
from qtquant.workspace.project.archive import packed
from qtquant.workspace.project.paths import stored_path, stored_recipe
from qtquant.workspace.state import Project


def save_project(project: Project, path: Path, *, progress: Progress) -> None:
    progress.begin(f"Save {path.name}")
    folder = path.absolute().parent
    members: dict[str, bytes] = {}
    # Runs mostly share their float model, and writing a large one takes long.
    write_once = cache(TfliteFile.write)
    index = schema.Index(
        version=schema.FORMAT_VERSION,
        model=_stored_path(project.model.version, folder),
        data={role: _stored_path(version, folder) for role, version in project.data.items()},
        recipe=stored_recipe(project.recipe, folder),
        runs=[_stored_run(run, write_once(run.float_model), members, folder) for run in project.runs],
        current=project.current,
    )
    inputs = [file for version in (project.model.version, *project.data.values()) for file in version.files]
    write_atomically(path, packed(index, members), inputs)


def _stored_path(version: FileVersion, folder: Path) -> schema.StoredPath:
    return schema.StoredPath(path=stored_path(version.path, folder), sha256=version.sha256)


def _stored_run(run: Run, float_file: TfliteFile, members: dict[str, bytes], folder: Path) -> schema.StoredRun:
    assert run.id is not None
    return schema.StoredRun(
        id=run.id,
        title=run.title,
        given_name=run.given_name,
        pinned=run.pinned,
        recipe=stored_recipe(run.recipe, folder) if run.recipe else None,
        result=_stored_model(run.file, members),
        untiled=_stored_model(run.untiled, members) if run.untiled else None,
        float_model=_stored_model(float_file, members),
        measurement=schema.StoredMeasurement.of(run.measurement),
        original=schema.StoredMeasurement.of(run.original),
        layers=[schema.StoredLayer.model_validate(layer) for layer in run.layers],
        passes=[schema.StoredPass.of(record) for record in run.records],
        input_findings=schema.stored_findings(run.input_findings),
        measuring_findings=schema.stored_findings(run.measuring_findings),
        calibration_checksums=run.calibration_checksums,
    )


def _stored_model(file: TfliteFile, members: dict[str, bytes]) -> schema.StoredModel:
    """Adds the file to `members`, under a name that runs with the same bytes share."""
    content, graph = file.content, file.model.main
    member = f"models/{hashlib.sha256(content).hexdigest()[:24]}.tflite"
    members[member] = content
    nodes = [schema.StoredNode.model_validate(node) for node in graph.nodes]
    return schema.StoredModel(member=member, nodes=nodes, tensors=list(graph.tensors))
