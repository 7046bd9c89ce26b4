"""Samples, and what models make of them, to draw.

They are pictures and not figures, so the source runs as a `.tflite`, which needs no framework.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from qtquant.data import Samples
from qtquant.data.labels import UNLABELLED
from qtquant.data.samples import Preprocessing
from qtquant.data.source import Text
from qtquant.formats.tflite import TfliteFile
from qtquant.measure.outputs import AlignedFile
from qtquant.numerics.arrays import Array
from qtquant.session.session import Session
from qtquant.tasks import Items
from qtquant.tasks.display import Display, Values, as_image
from qtquant.wording import shortened

_THUMBNAIL_SIDE = 128
_THUMBNAIL_POINTS = 400
_THUMBNAIL_LETTERS, _LETTERS = 200, 4000


@dataclass(frozen=True)
class InputView:
    """A sample's first input."""

    # Height × width × 3 bytes for an image, and otherwise the values in a row.
    picture: Array
    # Empty where the sample has no file of its own.
    name: str
    label: int | None
    # What was encoded, if the sample is text. Each sentence of a pair has a line.
    text: str | None = None

    @property
    def is_image(self) -> bool:
        return self.picture.ndim == 3


@dataclass(frozen=True)
class AnswerView:
    """What two models make of a sample at one task."""

    # The outputs that it is of.
    title: str
    left: Display
    right: Display | None
    # What the labels say, where those are boxes, masks or values.
    truth: Display | None


@dataclass(frozen=True)
class SampleView:
    index: int
    input: InputView
    # One for each task, the main one first.
    answers: tuple[AnswerView, ...]


def thumbnails(samples: Samples) -> tuple[InputView, ...]:
    return tuple(_view_input(samples.take([index]), small=True) for index in range(len(samples)))


def view_sample(sessions: Sequence[Session], files: Sequence[TfliteFile | None], index: int) -> SampleView:
    """For one or two models, each with a session at its own shapes. A file of None stands for the original."""
    shown = [_displays(session, file, index) for session, file in zip(sessions, files, strict=True)]
    session = sessions[-1]
    sample, model = session.required_samples(session.measuring_role).take([index]), session.runnable.model
    tasks = session.job(session.measuring_role, by_import=True).tasks
    titles = [", ".join(map(model.output_name, task.outputs)) for task in tasks] or [model.output_name(0)]
    truths = [task.display_labels(Items(sample)) if task.labelled else None for task in tasks] or [None]
    lefts = shown[0]
    rights: Sequence[Display | None] = shown[1] if len(shown) > 1 else [None] * len(lefts)
    return SampleView(index, _view_input(sample, small=False), tuple(map(AnswerView, titles, lefts, rights, truths)))


def _displays(session: Session, file: TfliteFile | None, index: int) -> list[Display]:
    sample, source = session.required_samples(session.measuring_role).take([index]), session.runnable
    items = Items(sample)
    outputs = items.split(AlignedFile(file or source.file, source.model).outputs(sample))
    tasks = session.job(session.measuring_role, by_import=True).tasks
    return [task.display(outputs, items) for task in tasks] or [Values(outputs[0][0])]


def _view_input(sample: Samples, *, small: bool) -> InputView:
    items = Items(sample)
    input_name, batch = next(iter(items.inputs.items()))
    values, image = batch[0], as_image(batch[0])
    if image is None:
        row = values.ravel().astype(np.float32)
        picture = row[:: row.size // _THUMBNAIL_POINTS + 1] if small else row
    else:
        pixels = Image.fromarray(_pixels(image, sample.preprocessing.get(input_name, Preprocessing()))).convert("RGB")
        if small:
            pixels.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        picture = np.asarray(pixels)
    name = sample.source_names[sample.positions[0]] if sample.source_names else ""
    label = UNLABELLED if items.classes is None else int(items.classes[0])
    text = None
    if sample.source_texts:
        text = shown_text(sample.source_texts[sample.positions[0]], _THUMBNAIL_LETTERS if small else _LETTERS)
    return InputView(picture, name, None if label == UNLABELLED else label, text)


def shown_text(text: Text, most_letters: int = _THUMBNAIL_LETTERS) -> str:
    """Each sentence on one line."""
    return "\n".join(shortened(" ".join(sentence.split()), most_letters) for sentence in text)


def _pixels(image: Array, preprocessing: Preprocessing) -> Array:
    """With the mean, the std and the colour order undone. What was never pixels is stretched from black to white."""
    mean, std, bgr = preprocessing.convention
    has_colours = image.ndim == 3
    if preprocessing.is_of_pixels and {np.size(mean), np.size(std)} <= {1, 3 if has_colours else 1}:
        pixels = image * np.asarray(std) + np.asarray(mean)
    else:
        pixels = (image - image.min()) * (255 / (float(np.ptp(image)) or 1))
    pixels = pixels[..., ::-1] if bgr and has_colours else pixels
    return np.asarray(pixels.round().clip(0, 255), np.uint8)
