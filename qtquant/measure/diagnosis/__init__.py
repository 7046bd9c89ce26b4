"""Noticing that the samples do not suit the original, and finding the preprocessing that it wants."""

from qtquant.errors import RunError
from qtquant.findings import Finding
from qtquant.measure.diagnosis.by_labels import diagnose_by_labels
from qtquant.measure.diagnosis.by_signs import diagnose_by_signs
from qtquant.measure.diagnosis.case import Case
from qtquant.measure.diagnosis.ranges import unlike_ranges

__all__ = ["Case", "diagnose", "unlike_ranges"]


def diagnose(case: Case) -> Finding | None:
    try:
        return diagnose_by_labels(case) if case.has_telling_labels else diagnose_by_signs(case)
    except RunError:
        # Measuring says why the model does not run.
        return None
