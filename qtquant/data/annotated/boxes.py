"""A set's boxes, from whichever format it has them in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qtquant.data.annotated import coco, voc, yolo
from qtquant.data.annotated.dataset import Dataset
from qtquant.data.class_names import ClassIndex
from qtquant.data.labels import are_numerals
from qtquant.data.truth import Boxes
from qtquant.findings import Code, Finding, Severity, Subject
from qtquant.wording import counted, listed


@dataclass(frozen=True)
class BoxLabels:
    # In fractions of each image. One that is not annotated has no entry.
    by_image: Mapping[Path, Boxes]
    class_names: Mapping[int, str]
    findings: tuple[Finding, ...] = ()


def read_box_labels(
    dataset: Dataset, images: Sequence[Path], class_names: Mapping[int, str], origin: str
) -> BoxLabels | None:
    """For these of its images. None if it has no boxes."""
    if dataset.coco_file:
        return BoxLabels(*coco.read_boxes(dataset.coco_file, dataset.images, class_names))
    if dataset.yolo_files:
        return _from_yolo(dataset.yolo_files, images, class_names, origin)
    if dataset.voc_files:
        return _from_voc(dataset.voc_files, class_names, origin)
    return None


def _from_yolo(
    files: Mapping[Path, Path], images: Sequence[Path], class_names: Mapping[int, str], origin: str
) -> BoxLabels:
    boxes = {image: yolo.read_boxes(files[image]) if image in files else Boxes.of([]) for image in images}
    bare = [image.name for image in images if image not in files]
    if not bare:
        return BoxLabels(boxes, class_names)
    text = f"{origin}: {counted(len(bare), 'image')} without a label file, taken to show nothing: {listed(bare)}"
    # A set has a few pictures of the background. Where most lack a file, the labels are more likely incomplete.
    severity = Severity.WARNING if 2 * len(bare) > len(images) else Severity.NOTE
    finding = Finding(Code.UNLABELLED_SAMPLES, text, Subject.samples(origin), severity=severity)
    return BoxLabels(boxes, class_names, (finding,))


def _from_voc(files: Mapping[Path, Path], class_names: Mapping[int, str], origin: str) -> BoxLabels:
    # All are read, so that the classes count alike whichever images are chosen.
    objects = {image: voc.read_objects(file, image) for image, file in files.items()}
    findings = []
    if not class_names:
        names = sorted({box.name.casefold() for boxes in objects.values() for box in boxes})
        are_numbers = are_numerals(names)
        class_names = {int(name): name for name in names} if are_numbers else dict(enumerate(names))
        if len(names) > 1 and not are_numbers:
            text = f"{origin}: the classes count in alphabetical order ({listed(names)}); task.classes gives another"
            findings.append(Finding(Code.CLASS_ORDER, text, Subject.samples(origin)))
    classes = ClassIndex(class_names)
    by_image = {
        image: Boxes.of([[classes.require(box.name, files[image]), *box.corners, box.standing] for box in boxes])
        for image, boxes in objects.items()
    }
    return BoxLabels(by_image, class_names, tuple(findings))
