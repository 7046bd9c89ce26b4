"""A set's images with their boxes and masks, all as the model's input has them."""

import os
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from qtquant.data.annotated.boxes import read_box_labels
from qtquant.data.annotated.dataset import Dataset
from qtquant.data.annotated.masks import read_masks
from qtquant.data.class_names import read_class_names
from qtquant.data.decoding import decode_files
from qtquant.data.source import Noun, RawSamples, Wanted
from qtquant.data.truth import Truth
from qtquant.errors import DataError
from qtquant.findings import Code, Finding, Subject
from qtquant.progress import Progress
from qtquant.wording import counted, listed


def read_dataset(origin: Path, dataset: Dataset, wanted: Wanted, progress: Progress) -> RawSamples:
    decoded = decode_files(origin, dataset.images, wanted, progress, are_images=True)
    images = [dataset.images[position] for position in decoded.kept]
    folder = os.path.commonpath([image.absolute().parent for image in images])
    unlabelled = RawSamples(
        columns={"x": decoded.column},
        frames=decoded.frames,
        names=[Path(os.path.relpath(image, folder)).as_posix() for image in images],
        noun=Noun.IMAGE,
        findings=decoded.findings,
        files=dataset.files,
    )
    try:
        return _with_labels(unlabelled, origin, dataset, images, wanted, progress)
    except DataError as error:
        if wanted.measuring and dataset.has_labels_in(origin):
            raise
        # Calibration needs no labels, and nobody asked for those that only lie beside a folder.
        text = f"{error}; the images are used without labels"
        finding = Finding(Code.UNUSABLE_LABELS, text, Subject.samples(str(origin)))
        return replace(unlabelled, findings=(*unlabelled.findings, finding))


def _with_labels(
    raw: RawSamples, origin: Path, dataset: Dataset, images: Sequence[Path], wanted: Wanted, progress: Progress
) -> RawSamples:
    class_names = wanted.class_names or (read_class_names(dataset.names_file) if dataset.names_file else {})
    offset, findings = wanted.settings.label_offset, raw.findings
    boxes = masks = None
    if labels := read_box_labels(dataset, images, class_names, str(origin)):
        boxes = [
            labels.by_image[image].placed(frame, offset) if image in labels.by_image else None
            for image, frame in zip(images, raw.frames, strict=True)
        ]
        class_names = labels.class_names
        findings += (*labels.findings, *_lacking("boxes", images, labels.by_image, origin))
    if dataset.mask_files:
        _, height, width, _ = raw.columns["x"].shape
        files = [dataset.mask_files.get(image) for image in images]
        masks = read_masks(files, raw.frames, (height, width), offset, progress)
        findings += _lacking("a mask", images, dataset.mask_files, origin)
    return replace(raw, truth=Truth(boxes=boxes, masks=masks), class_names=class_names, findings=findings)


def _lacking(what: str, images: Sequence[Path], labelled: Container[Path], origin: Path) -> tuple[Finding, ...]:
    missing = [image.name for image in images if image not in labelled]
    if not missing:
        return ()
    text = f"{origin}: {counted(len(missing), 'image')} without {what}, left out of the score: {listed(missing)}"
    return (Finding(Code.UNLABELLED_SAMPLES, text, Subject.samples(str(origin))),)
