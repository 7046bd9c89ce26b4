"""What to bear in mind when reading a run's figures."""

from qtquant.data import Samples
from qtquant.findings import Code, Finding, Severity, Subject, SubjectKind
from qtquant.importers import Source
from qtquant.recipe.data import DataSettings

_SAMPLES = Subject(SubjectKind.SAMPLES)


def of_source(source: Source) -> list[Finding]:
    stands_in = any(finding.code is Code.FILE_MISSING for finding in source.findings)
    if source.version is None or stands_in or source.version.is_current():
        return []
    text = f"{source.name} has changed on disk; this run is of the model as it was opened."
    return [Finding(Code.FILE_CHANGED, text, Subject.file(source.name), severity=Severity.NOTE)]


def of_calibration(samples: Samples | None) -> list[Finding]:
    if samples is None or not samples.random:
        return []
    return [Finding(Code.RANDOM_SAMPLES, "Calibrated on random numbers.", _SAMPLES, severity=Severity.NOTE)]


def of_overlap(measuring: Samples | None, calibration: Samples | None) -> list[Finding]:
    if not (measuring and calibration and (shared := measuring.shared_with(calibration))):
        return []
    which = "The" if shared == len(measuring) else f"{shared} of the {len(measuring)}"
    text = f"{which} measuring samples are the calibration samples, so the accuracy shown is optimistic."
    return [Finding(Code.MEASURED_ON_CALIBRATION, text, _SAMPLES, severity=Severity.NOTE)]


def of_settings(made_with: DataSettings, measured_with: DataSettings) -> list[Finding]:
    """For a run that is measured again after the `[data]` table has changed."""
    findings = []
    if made_with.pixel_settings != measured_with.pixel_settings:
        text = "This run was made for other preprocessing than it is now measured with; run it again."
        findings.append(
            Finding(Code.OTHER_PREPROCESSING, text, Subject.setting("data.preprocessing"), severity=Severity.NOTE)
        )
    if made_with.shapes != measured_with.shapes:
        text = "This run keeps its own input shapes, which are not those that the settings now give."
        findings.append(Finding(Code.OTHER_SHAPES, text, Subject.setting("data.shapes"), severity=Severity.NOTE))
    return findings
