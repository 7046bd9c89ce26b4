"""Without labels, a model that is fed wrongly shows it in two ways, and both are required.

Its first layer's results are off scale, or it cannot decide on any sample. That costs little, and raises the
suspicion. Then its answers must make clearly more sense under another convention.
"""

from dataclasses import replace

import numpy as np

from qtquant.data import Samples
from qtquant.data.shapes import is_channels_first
from qtquant.findings import Finding
from qtquant.measure.diagnosis.case import Case
from qtquant.numerics.arrays import Array
from qtquant.tasks import Classification, Items

_GLANCE, _SAMPLES, _FEWEST_SAMPLES = 16, 32, 6
# A sign must grow by this factor, and by this much.
_CLEAR_FACTOR, _CLEAR_STEP = 1.5, 0.1
# Where the first layer gives no cause for doubt, all signs must reach this.
_CONVINCING = 0.5


def diagnose_by_signs(case: Case) -> Finding | None:
    if not case.takes_one_image or len(case.samples) < _FEWEST_SAMPLES:
        return None
    is_off_scale = case.is_off_scale(case.samples)
    if not (is_off_scale or _is_undecided(case)) or case.stored_convention(_SAMPLES) is None:
        return None
    present = _signs(case, case.samples.at_most(_SAMPLES))
    if not present.size:
        return None
    better = []
    for changes, samples in case.alternatives(_SAMPLES, swap_colours=False):
        if is_off_scale and case.is_off_scale(samples):
            continue
        signs = _signs(case, samples)
        is_clearer = np.any((signs > _CLEAR_FACTOR * present) & (signs > present + _CLEAR_STEP))
        if is_clearer and signs.sum() > present.sum() and (is_off_scale or signs.min() > _CONVINCING):
            better.append((signs.sum(), changes))
    if not better:
        return None
    low, high = case.samples.value_range
    problem = f"the original makes little sense of values from {low:.3g} to {high:.3g}"
    _, changes = max(better, key=lambda pair: pair[0])
    return case.finding(
        problem, changes, "its answers are far clearer, though only labels can tell the right one for sure"
    )


def _is_undecided(case: Case) -> bool:
    return isinstance(case.task, Classification) and case.task.is_undecided(case.outputs(case.samples.at_most(_GLANCE)))


def _signs(case: Case, samples: Samples) -> Array:
    mirrored = _mirrored(samples)
    signs = case.task.signs_of_sense(case.outputs(samples), case.outputs(mirrored), Items(samples))
    return np.array([sign if sign > 0 else 0.0 for sign in signs])


def _mirrored(samples: Samples) -> Samples:
    def read(positions: Array) -> dict[str, Array]:
        return {
            name: np.flip(values, -1 if is_channels_first(samples.shapes[name]) else -2).copy()
            for name, values in samples.read(positions).items()
        }

    return replace(samples, read=read, source_id=f"{samples.source_id} mirrored")
