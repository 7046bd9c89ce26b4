"""What to bear in mind when reading a run's figures."""

import filecmp
from collections.abc import Sequence

from qtquant.backends.padding import Padding
from qtquant.data import Samples
from qtquant.findings import Code, Finding, Remedy, Severity, Subject, SubjectKind
from qtquant.graph import Model
from qtquant.importers import Source
from qtquant.recipe import Recipe
from qtquant.recipe.data import USUAL_HOLDOUT, DataSettings

_SAMPLES = Subject(SubjectKind.SAMPLES)
# Real sets have a few copies, such as silence or an empty row.
_HARMLESS_OVERLAP = 0.02
_PADDING_SAMPLES = 64


def of_stand_in(source: Source) -> list[Finding]:
    """For a project whose model is gone, so that a run's float model is all there is to measure against."""
    return [finding for finding in source.findings if finding.code is Code.FILE_MISSING]


def of_source(source: Source) -> list[Finding]:
    if source.version is None or of_stand_in(source) or source.version.is_current():
        return []
    text = f"{source.name} has changed on disk; this run is of the model as it was opened."
    return [Finding(Code.FILE_CHANGED, text, Subject.file(source.name), severity=Severity.NOTE)]


def of_device(recipe: Recipe) -> list[Finding]:
    if recipe.device.memory_mode is None or recipe.profile.accelerator:
        return []
    text = f"device.memory_mode has no effect: it is for an Ethos-U, and the target is {recipe.profile.title}"
    return [Finding(Code.SETTING_NOT_HONOURED, text, Subject.setting("device.memory_mode"), severity=Severity.NOTE)]


def of_calibration(samples: Samples | None) -> list[Finding]:
    if samples is None or not samples.random:
        return []
    return [Finding(Code.RANDOM_SAMPLES, "Calibrated on random numbers.", _SAMPLES, severity=Severity.NOTE)]


def of_padding(float_model: Model, samples: Samples | None) -> list[Finding]:
    padding = Padding(float_model)
    if samples is None or not (share := 1 - padding.all_real_tokens(samples.at_most(_PADDING_SAMPLES)).mean()):
        return []
    text = f"About {share:.0%} of the samples' tokens are padding, which counts in no range and no figure."
    if any(name in padding for name in float_model.main.outputs):
        text += " The result's outputs at those tokens mean nothing; pool them under the mask."
    return [Finding(Code.PADDING, text, _SAMPLES, severity=Severity.NOTE)]


def of_overlap(measuring: Samples, calibration_checksums: Sequence[int], *, can_hold_out: bool) -> list[Finding]:
    shared = int(measuring.is_among(calibration_checksums).sum())
    if not shared:
        return []
    which = "The" if shared == len(measuring) else f"{shared} of the {len(measuring)}"
    if shared <= _HARMLESS_OVERLAP * len(measuring):
        text = f"{which} measuring samples are calibration samples too, which is too few to matter."
        return [Finding(Code.SHARED_SAMPLES, text, _SAMPLES, severity=Severity.NOTE)]
    text = f"{which} measuring samples are the calibration samples, so the accuracy shown is optimistic."
    remedies = (Remedy("Keep some back to measure on", {"data.holdout": USUAL_HOLDOUT}),) if can_hold_out else ()
    return [Finding(Code.MEASURED_ON_CALIBRATION, text, _SAMPLES, remedies, Severity.NOTE)]


def of_preprocessing(made_with: DataSettings, measured_with: DataSettings) -> list[Finding]:
    before, now = made_with.tokenizer_file, measured_with.tokenizer_file
    if before and now and before.is_file() and now.is_file() and not filecmp.cmp(before, now, shallow=False):
        text = "This run was made with another tokenizer than it is now measured with; run it again."
        return [Finding(Code.OTHER_PREPROCESSING, text, Subject.setting("data.tokenizer"), severity=Severity.NOTE)]
    if made_with.pixel_settings == measured_with.pixel_settings:
        return []
    text = "This run was made for other preprocessing than it is now measured with; run it again."
    return [Finding(Code.OTHER_PREPROCESSING, text, Subject.setting("data.preprocessing"), severity=Severity.NOTE)]


def of_shapes(own: Samples | None, others: Samples | None) -> list[Finding]:
    """`own` are the samples at an earlier run's shapes, and `others` the same at those that a new run would get."""
    if own is None or others is None or own.shapes == others.shapes:
        return []
    text = "This run is measured at its own input shapes, which are not those that a new run would get."
    return [Finding(Code.OTHER_SHAPES, text, Subject.setting("data.shapes"), severity=Severity.NOTE)]
