"""What the window asks of its workers. What they keep between jobs only saves time, so a killed one loses nothing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.export.destination import Content, Destination
from qtquant.export.snippets import Language, snippet
from qtquant.files import FileVersion
from qtquant.findings import Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.measure.measurement import describe
from qtquant.measure.run import Run
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.search.limits import Limits
from qtquant.search.sensitivity import Sensitivity
from qtquant.session import Detail, Role, Session, distributions, exporting, previews
from qtquant.session.distributions import Distribution
from qtquant.workspace.sample_info import describe_samples
from qtquant.workspace.state import DataInfo, Inputs, OpenedModel
from qtquant.workspace.titles import recipe_title

# The open model's session, by the source's id. Its source has the framework loaded, and its caches are warm.
_open: dict[str, Session] = {}


def _keep(session: Session) -> None:
    _open.clear()
    _open[session.source.id] = replace(session, progress=SILENT)


def _session(inputs: Inputs, progress: Progress) -> Session:
    if inputs.source.id not in _open:
        _keep(Session(inputs.source))
    return replace(_open[inputs.source.id], recipe=inputs.recipe, data=inputs.data, progress=progress)


def warm_up(*, progress: Progress) -> None:
    """Getting here has imported everything, so the first real job starts at once."""


def open_model(path: Path, allow_code: bool, recipe: Recipe | None = None, *, progress: Progress) -> OpenedModel:
    session = Session.open(path, recipe, allow_code=allow_code, progress=progress)
    _keep(session)
    source = session.source
    assert source.version is not None
    return OpenedModel(source, source.version, describe(source.file, Recipe().profile))


def open_data(inputs: Inputs, role: Role, *, progress: Progress) -> DataInfo:
    session = _session(inputs, progress)
    version = FileVersion.of(inputs.data[role])
    info = describe_samples(session, role, version)
    if role is Role.CALIBRATION and Role.EVALUATION not in inputs.data and session.samples(Role.EVALUATION):
        return replace(info, held_out=describe_samples(session, Role.EVALUATION, version))
    return info


def open_all_data(inputs: Inputs, *, progress: Progress) -> dict[Role, DataInfo]:
    return {role: open_data(inputs, role, progress=progress) for role in inputs.data}


def convert(inputs: Inputs, limits: Limits | None, *, progress: Progress) -> Run:
    session = _session(inputs, progress)
    run = session.convert(Detail.LAYERS) if limits is None else session.tune(limits, Detail.LAYERS)
    session.caches.steps.keep_only(inputs.steps_in_use | {step.key for step in run.steps})
    return replace(run, title=recipe_title(inputs.recipe)) if limits is None else run


def add_outside(inputs: Inputs, path: Path, *, progress: Progress) -> Run:
    session = _session(inputs, progress)
    return session.adopt(session.open_other(path))


def measure_again(inputs: Inputs, runs: Sequence[Run], *, progress: Progress) -> list[Run]:
    session = _session(inputs, progress)
    return [session.measure_again(run) for run in runs]


def rank_layers(inputs: Inputs, run: Run, *, progress: Progress) -> dict[str, Sensitivity]:
    return _session(inputs, progress).rank_layers(run)


def view_sample(
    sides: Sequence[tuple[Inputs, TfliteFile | None]], index: int, *, progress: Progress
) -> previews.SampleView:
    sessions = [_session(inputs, progress) for inputs, _ in sides]
    return previews.view_sample(sessions, [file for _, file in sides], index)


def view_thumbnails(inputs: Inputs, indices: Sequence[int], *, progress: Progress) -> dict[int, previews.InputView]:
    session = _session(inputs, progress)
    samples = session.required_samples(session.measuring_role).take(indices)
    return dict(zip(indices, previews.thumbnails(samples), strict=True))


def view_weights(before: Model, after: Model | None, layer: tuple[str, ...], *, progress: Progress) -> Distribution:
    """Of the layer with those names, or without any, of the whole model."""
    return distributions.layer_weights(before, after, layer) if layer else distributions.model_weights(before, after)


def view_activations(
    inputs: Inputs, before: Model, after: Model | None, tensor: str, *, progress: Progress
) -> Distribution:
    return distributions.activations(_session(inputs, progress), before, after, tensor)


def export(
    inputs: Inputs, run: Run, destination: Destination, *, progress: Progress
) -> tuple[list[Path], tuple[Finding, ...]]:
    """The files that it wrote, and what is to be said of them."""
    exported = exporting.export(_session(inputs, progress), run, [destination])
    exported.files.write()
    return list(exported.files.contents), exported.findings


def snippets(inputs: Inputs, run: Run, path: Path, *, progress: Progress) -> dict[Language, str]:
    """Each calls the file of that path if its language can, and else a file of the usual name."""
    session = _session(inputs, progress)
    usage, target = session.usage(run), (run.recipe or session.recipe).profile
    for_cpp = path if Destination(path, Content.MODEL).is_for_micro else Path("model.cc")
    for_others = path if path.suffix.lower() == ".tflite" else Path("model.tflite")
    return {
        language: snippet(run.file, target, usage, language, for_cpp if language is Language.CPP else for_others)
        for language in Language
    }
