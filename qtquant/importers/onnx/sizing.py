"""The sizes at which a model is imported. As many stay open as the model and TFLite allow."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from qtquant.findings import Code, Finding, Severity, Subject, SubjectKind
from qtquant.importers.building.errors import Misfit
from qtquant.importers.onnx.inputs import OPEN, Input
from qtquant.importers.onnx.refusals import Refused
from qtquant.importers.onnx.translation import Translation
from qtquant.wording import listed, shape_text

_log = logging.getLogger(__name__)

# To open a model that needs its sizes before they are known: the sides of images, and the lengths of sequences.
_ASSUMED_SIZES = (224, 256, 512, 640, 1024, 64)
_SECOND_OF_AUDIO = 16000
_Translate = Callable[[Sequence[Input]], Translation]


@dataclass(frozen=True)
class Sized:
    translation: Translation
    findings: tuple[Finding, ...] = ()
    # The open shapes of the inputs whose sizes were chosen here, and which samples may give others.
    unsettled: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


def with_most_open(translate: _Translate, inputs: Sequence[Input]) -> Sized:
    """Raises `Refused` or `Misfit` if even fixed sizes do not help."""
    if translation := _attempt(translate, inputs):
        return Sized(translation, _batch_findings([one for one in inputs if one.fixes_batch]))
    unsettled = {one.name: one.stored_sizes for one in inputs if OPEN in one.sizes}
    first_of_one = [one.with_open_sizes(lambda axis: OPEN if axis else 1) for one in inputs]
    if first_of_one != inputs and (translation := _attempt(translate, first_of_one)):
        fixed = [one for one in inputs if one.fixes_batch or one.sizes[:1] == (OPEN,)]
        return Sized(translation, _batch_findings(fixed), unsettled)
    return replace(_at_assumed_sizes(translate, inputs), unsettled=unsettled)


def _attempt(translate: _Translate, inputs: Sequence[Input]) -> Translation | None:
    """None if it fails while sizes are open, since it may work once they are fixed."""
    if not any(OPEN in one.sizes for one in inputs):
        return translate(inputs)
    try:
        translation = translate(inputs)
    except (Refused, Misfit) as error:
        _log.debug("No import at %s: %r", [one.sizes for one in inputs], error)
        return None
    # Whether a branch can run is known only at fixed sizes.
    return None if translation.switches else translation


def _batch_findings(inputs: Sequence[Input]) -> tuple[Finding, ...]:
    if not inputs:
        return ()
    names = tuple(one.name for one in inputs)
    text = (
        f"the batch, or first axis, of {listed(map(repr, names))} is fixed at 1, since the model converts only with "
        "that known; data.shapes can give it another size"
    )
    return (Finding(Code.FIXED_BATCH, text, Subject(SubjectKind.TENSORS, names), severity=Severity.NOTE),)


def _at_assumed_sizes(translate: _Translate, inputs: Sequence[Input]) -> Sized:
    """A graph to look at, until the samples tell the real sizes."""
    misfits = []
    for assumed in _assumptions(inputs):
        try:
            translation = translate(assumed)
        except Misfit as misfit:
            misfits.append(misfit)
            continue
        shapes = listed(f"'{one.name}' at {shape_text(one.stored_sizes)}" for one in assumed if one not in inputs)
        text = f"it converts only at fixed sizes; until the samples or data.shapes give them, it is shown with {shapes}"
        return Sized(translation, (Finding(Code.OPEN_SIZES, text, severity=Severity.NOTE),))
    raise misfits[0]


def _assumptions(inputs: Sequence[Input]) -> Iterator[list[Input]]:
    for size in _ASSUMED_SIZES:
        as_images = [_filled(one, size, from_axis=1) for one in inputs]
        as_signals = [_filled(one, size, from_axis=len(one.sizes) - 1) for one in inputs]
        yield as_images
        if as_signals != as_images:
            yield as_signals
    yield [_filled(one, _SECOND_OF_AUDIO, from_axis=len(one.sizes) - 1) for one in inputs]


def _filled(given: Input, size: int, *, from_axis: int) -> Input:
    """The first axis and the other open ones before `from_axis` count as batches."""
    return given.with_open_sizes(lambda axis: size if axis >= max(from_axis, 1) else 1)
