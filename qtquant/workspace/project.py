"""The project file: a zip of `project.json` and the `.tflite` files that it names. Nothing in it is pickled."""

import hashlib
import io
import os
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from qtquant.errors import FileError, ModelError, QtquantError, RecipeError, UntrustedCodeError
from qtquant.files import write_atomically
from qtquant.formats import limits
from qtquant.formats.tflite import read_tflite, write_tflite
from qtquant.graph import Constant, Model
from qtquant.graph.expand import expand
from qtquant.graph.renaming import with_tensor_names
from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.passes.base import Note, Step
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.workspace.jobs import open_model
from qtquant.workspace.references import Reference
from qtquant.workspace.state import Project, Role, Source

FORMAT_VERSION = 1
_INDEX = "project.json"


class _Reference(BaseModel):
    # Relative to the project's folder, with forward slashes.
    path: str
    sha256: str


class _Node(BaseModel):
    name: str
    origins: tuple[str, ...]
    float_reason: str


class _Model(BaseModel):
    """A `.tflite` has no names for nodes and may have shortened those of tensors, so both are kept here, in order."""

    member: str
    nodes: list[_Node]
    tensors: list[str]


class _Step(BaseModel):
    name: str
    seconds: float
    notes: tuple[Note, ...]
    curve: list[dict[str, float]] = []


class _Run(BaseModel):
    name: str
    recipe: dict[str, Any] | None
    result: _Model
    reference: _Model
    measurement: Measurement
    layers: tuple[LayerFigures, ...]
    steps: list[_Step]
    caveats: tuple[str, ...]


class _Version(BaseModel):
    version: int


class _Index(_Version):
    model: _Reference
    original: Measurement
    data: dict[Role, _Reference]
    recipe: dict[str, Any]
    runs: list[_Run]
    current: int | None


def is_project(path: Path) -> bool:
    """By its first member's name, so that looking costs the window nothing."""
    try:
        with path.open("rb") as file:
            start = file.read(30 + len(_INDEX))
    except OSError:
        return False
    return start.startswith(b"PK") and start.endswith(_INDEX.encode())


def save_project(project: Project, path: Path, *, progress: Progress) -> None:
    progress.begin(f"Save {path.name}")
    members: dict[str, bytes] = {}

    def relative(reference: Reference) -> _Reference:
        try:
            return _Reference(
                path=PurePath(os.path.relpath(reference.path, path.absolute().parent)).as_posix(),
                sha256=reference.sha256,
            )
        except ValueError:
            # Windows has no relative path to another drive.
            return _Reference(path=reference.path.as_posix(), sha256=reference.sha256)

    index = _Index(
        version=FORMAT_VERSION,
        model=relative(project.source.reference),
        original=project.source.measurement,
        data={role: relative(reference) for role, reference in project.data.items()},
        recipe=project.recipe.to_dict(),
        runs=[_stored_run(run, members) for run in project.runs],
        current=project.current,
    )
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_INDEX, index.model_dump_json(), zipfile.ZIP_DEFLATED)
        for name, member in members.items():
            archive.writestr(name, member)
    write_atomically(
        path, content.getvalue(), [project.source.reference.path, *(one.path for one in project.data.values())]
    )


def _stored_model(model: Model, content: bytes, members: dict[str, bytes]) -> _Model:
    member, graph = f"models/{hashlib.sha256(content).hexdigest()[:24]}.tflite", expand(model.main)
    members[member] = content
    nodes = [_Node(name=node.name, origins=node.origins, float_reason=node.float_reason) for node in graph.nodes]
    return _Model(member=member, nodes=nodes, tensors=list(graph.tensors))


def _stored_run(run: Run, members: dict[str, bytes]) -> _Run:
    return _Run(
        name=run.name,
        recipe=run.recipe.to_dict() if run.recipe else None,
        result=_stored_model(run.model, run.content, members),
        reference=_stored_model(run.reference, write_tflite(run.reference), members),
        measurement=run.measurement,
        layers=run.layers,
        steps=[
            _Step(name=step.name, seconds=step.seconds, notes=step.notes, curve=step.facts.get("curve", []))
            for step in run.steps
        ],
        caveats=run.caveats,
    )


def open_project(path: Path, allow_code: bool, *, progress: Progress) -> Project:
    progress.begin(f"Open {path.name}")
    try:
        with zipfile.ZipFile(path) as archive:
            if (
                sum(member.file_size for member in archive.infolist()) > 4 * limits.UNPACKED_BYTES
                or archive.getinfo(_INDEX).file_size > 4 * limits.CONFIG_BYTES
            ):
                raise FileError(f"{path}: unpacks to more than a project can hold")
            text = archive.read(_INDEX)
            if (version := _Version.model_validate_json(text).version) != FORMAT_VERSION:
                raise FileError(
                    f"{path}: is a project of version {version}; this qtquant reads version {FORMAT_VERSION}"
                )
            index = _Index.model_validate_json(text)
            runs, recipe = tuple(_run(stored, archive) for stored in index.runs), Recipe(**index.recipe)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or 'the project is damaged'}") from error
    except (
        ValidationError,
        ValueError,
        KeyError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        ModelError,
        RecipeError,
    ) as error:
        raise FileError(f"{path}: the project is damaged", str(error)) from error
    data = {role: _resolved(stored, path) for role, stored in index.data.items()}
    source, warnings = _source(_resolved(index.model, path), index.original, runs, allow_code, progress)
    current = index.current if index.current is not None and 0 <= index.current < len(runs) else None
    return Project(source, data, recipe, runs, current, (*warnings, *filter(None, map(_change_in, data.values()))))


def _resolved(stored: _Reference, project: Path) -> Reference:
    return Reference(Path(os.path.normpath(project.absolute().parent / stored.path)), stored.sha256)


def _change_in(reference: Reference) -> str:
    if not reference.path.exists():
        return f"{reference.path} is missing"
    return (
        ""
        if Reference.to(reference.path) == reference
        else f"{reference.path.name} has changed since the project was saved"
    )


def _source(
    reference: Reference, original: Measurement, runs: tuple[Run, ...], allow_code: bool, progress: Progress
) -> tuple[Source, list[str]]:
    try:
        opened = open_model(reference.path, allow_code, progress=progress)
    except QtquantError as error:
        if not runs or isinstance(error, UntrustedCodeError):
            raise
        return Source(runs[0].reference, reference, original), [
            f"{error}; the float model saved with '{runs[0].name}' stands in for it"
        ]
    if opened.reference != reference:
        return opened, [
            f"{reference.path.name} has changed since the project was saved; its runs are of the earlier model"
        ]
    return replace(opened, measurement=original), []


def _model(stored: _Model, content: bytes) -> Model:
    model = read_tflite(content)
    graph = with_tensor_names(model.main, dict(zip(model.main.tensors, stored.tensors, strict=True)))
    tensors = {
        name: replace(tensor, stored_name=own.file_name)
        for (name, tensor), own in zip(graph.tensors.items(), model.main.tensors.values(), strict=True)
    }
    nodes = tuple(replace(node, **names.model_dump()) for node, names in zip(graph.nodes, stored.nodes, strict=True))
    return model.with_graph(0, replace(graph, tensors=tensors, nodes=nodes))


def _run(stored: _Run, archive: zipfile.ZipFile) -> Run:
    content = archive.read(stored.result.member)
    model, reference = _model(stored.result, content), _model(stored.reference, archive.read(stored.reference.member))
    # The graphs between passes are not kept; an empty key says so.
    steps = tuple(
        Step(step.name, model, step.notes, {"curve": step.curve} if step.curve else {}, step.seconds, "")
        for step in stored.steps
    )
    recipe = Recipe(**stored.recipe) if stored.recipe else None
    return Run(
        stored.name,
        model,
        reference,
        Constant(np.frombuffer(content, np.uint8)),
        stored.measurement,
        stored.layers,
        recipe,
        steps,
        stored.caveats,
    )
