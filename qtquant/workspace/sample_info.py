"""What the window is told of a set of samples."""

import math
from collections import Counter

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.data.samples import Preprocessing
from qtquant.data.shapes import is_channels_first
from qtquant.files import FileVersion
from qtquant.measure.diagnosis.case import has_telling_labels
from qtquant.session import Role, Session, previews
from qtquant.tasks import Items
from qtquant.workspace.state import DataInfo

_THUMBNAILS = 40


def describe_samples(session: Session, role: Role, version: FileVersion) -> DataInfo:
    samples = session.required_samples(role)
    names = [samples.source_names[position] for position in samples.positions] if samples.source_names else []
    texts = [samples.source_texts[position] for position in samples.positions] if samples.source_texts else []
    first_shape = next(iter(samples.shapes.values()))
    # For a Keras file that came from the cache, this is when TensorFlow loads.
    session.progress.begin(f"Try {session.source.name} on the samples")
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
        texts=list(map(previews.shown_text, texts)),
        tokens=math.prod(first_shape) // samples.batch_size if texts else 0,
        class_names=samples.class_names,
        findings=session.sample_findings(role),
        samples_id=session.measuring_id(samples),
        thumbnails=previews.thumbnails(samples.at_most(_THUMBNAILS)),
        preprocessing=next(iter(samples.preprocessing.values()), Preprocessing()),
        has_colours=_has_colours(first_shape),
        kind=task.kind if task else None,
        labelled=bool(task and task.labelled),
        labels_check_feeding=bool(task and has_telling_labels(task, samples) and task.working_score is not None),
        class_counts=class_counts,
        checksums=tuple(samples.checksums.tolist()),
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
