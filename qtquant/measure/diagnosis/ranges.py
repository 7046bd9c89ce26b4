"""Calibration and measuring samples that were prepared in different ways."""

import numpy as np

from qtquant.data import Samples
from qtquant.findings import Code, Finding, Subject, SubjectKind

_SAMPLES = 16
# Samples of one kind differ far less than this in their typical size. Pixels of 0 to 1 and of 0 to 255 do far more.
_GROSS_FACTOR = 10
# A quarter of the measuring samples must pass the calibration samples' very largest value by this factor.
_CLIPPING_FACTOR = 1.25


def unlike_ranges(calibration: Samples, measuring: Samples, *, clips: bool) -> list[Finding]:
    """`clips` is whether the file holds its input to the calibration samples' range."""
    ours, theirs = _typical_peaks(calibration), _typical_peaks(measuring)
    for name in sorted(ours.keys() & theirs.keys()):
        smaller, larger = sorted((ours[name], theirs[name]))
        if 0 < _GROSS_FACTOR * smaller < larger:
            where = f" of '{name}'" if len(ours) > 1 else ""
            text = (
                f"the values{where} typically reach {ours[name]:.3g} in the calibration samples and {theirs[name]:.3g} "
                "in the measuring samples; prepare both sets in the same way"
            )
            return [Finding(Code.PREPROCESSING, text, Subject(SubjectKind.SAMPLES))]
    # Only the first input's whole range is known.
    reached, largest = theirs.get(next(iter(calibration.shapes)), 0), max(map(abs, calibration.value_range))
    if clips and reached > _CLIPPING_FACTOR * largest:
        text = (
            f"the measuring samples typically reach {reached:.3g}, and the calibration samples never pass "
            f"{largest:.3g}, where the file clips; calibrate on samples like those that it will get"
        )
        return [Finding(Code.NARROW_CALIBRATION, text, Subject(SubjectKind.SAMPLES))]
    return []


def _typical_peaks(samples: Samples) -> dict[str, float]:
    """By real input: what the louder quarter of the samples reach."""
    batch = samples.read(samples.at_most(_SAMPLES).positions)
    peaks = {
        name: np.abs(values).reshape(len(values), -1).max(1)
        for name, values in batch.items()
        if values.dtype.kind == "f"
    }
    return {name: float(np.quantile(by_sample, 0.75)) for name, by_sample in peaks.items()}
