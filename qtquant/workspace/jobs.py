"""What the window asks of its workers. What they keep between jobs only saves time, so a killed one loses nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.data.samples import Preprocessing
from qtquant.data.shapes import is_channels_first
from qtquant.export.destination import Destination
from qtquant.export.snippets import Language, snippet
from qtquant.files import FileVersion
from qtquant.findings import Finding
from qtquant.formats.tflite import TfliteFile
from qtquant.graph import Model
from qtquant.measure.diagnosis.case import has_telling_labels
from qtquant.measure.measurement import describe
from qtquant.measure.run import Run
from qtquant.progress import SILENT, Progress
from qtquant.recipe import Recipe
from qtquant.search.limits import Limits
from qtquant.search.sensitivity import Sensitivity
from qtquant.session import Detail, Role, Session, distributions, exporting, previews
from qtquant.session.distributions import Distribution
from qtquant.tasks import Items
from qtquant.workspace.state import DataInfo, Inputs, OpenedModel
from qtquant.workspace.titles import recipe_title

_THUMBNAILS = 40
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
    info = _describe(session, role, version)
    if role is Role.CALIBRATION and Role.EVALUATION not in inputs.data and session.samples(Role.EVALUATION):
        return replace(info, held_out=_describe(session, Role.EVALUATION, version))
    return info


def _describe(session: Session, role: Role, version: FileVersion) -> DataInfo:
    samples = session.required_samples(role)
    names = [samples.source_names[position] for position in samples.positions] if samples.source_names else []
    task = next(iter(session.job(role).tasks), None)
    class_counts = _class_counts(samples) if task and task.labelled else {}
    return DataInfo(
        version=version,
        settings=session.recipe.data,
        task=session.recipe.task,
        description=samples.description,
        count=len(samples),
        value_range=samples.value_range,
        names=names,
        class_names=samples.class_names,
        findings=session.sample_findings(role),
        samples_id=session.measuring_id(samples),
        thumbnails=previews.thumbnails(samples.at_most(_THUMBNAILS)),
        preprocessing=next(iter(samples.preprocessing.values()), Preprocessing()),
        has_colours=_has_colours(next(iter(samples.shapes.values()))),
        kind=task.kind if task else None,
        labelled=bool(task and task.labelled),
        labels_check_feeding=bool(task and has_telling_labels(task, samples) and task.working_score is not None),
        class_counts=class_counts,
    )


def _has_colours(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3 and shape[-3 if is_channels_first(shape) else -1] == 3


def _class_counts(samples: Samples) -> dict[int, int]:
    items = Items(samples)
    counts: Counter[int] = Counter()
    for boxes in filter(None, items.boxes or ()):
        counts.update(boxes.classes.tolist())
    if items.classes is not None:
        counts.update(items.classes[items.classes != UNLABELLED].tolist())
    return dict(counts)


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


def snippets(inputs: Inputs, run: Run, *, progress: Progress) -> dict[Language, str]:
    session = _session(inputs, progress)
    usage, target = session.usage(run), (run.recipe or session.recipe).profile
    return {language: snippet(run.file, target, usage, language, Path("model.tflite")) for language in Language}
