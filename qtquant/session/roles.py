"""A session's samples, by what they are for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from qtquant.data import DataSource, Samples
from qtquant.data.feed import ShapeMismatch
from qtquant.errors import DataError
from qtquant.findings import Code
from qtquant.importers import Source
from qtquant.measure.sizes import open_inputs
from qtquant.progress import Progress
from qtquant.recipe import Recipe
from qtquant.recipe.data import DataSettings
from qtquant.session.samples import Role, SampleCache, SampleSet, path_of
from qtquant.session.shapes import with_shapes_of_samples


@dataclass
class Roles:
    # Samples are read against it. Asking for it may import the model again.
    source: Callable[[], Source]
    recipe: Recipe
    data: Mapping[Role, DataSource]
    cache: SampleCache
    progress: Progress
    # Looking for changes in a large folder takes time, so one session reads each set once.
    _sets: dict[Role, SampleSet] = field(default_factory=dict, init=False)

    @property
    def holdout(self) -> float:
        """The share of the calibration samples that is kept back. With a set to measure on, none is."""
        is_alone = set(self.data) == {Role.CALIBRATION}
        if self.recipe.data.holdout and is_alone and len(self.whole(Role.CALIBRATION).samples) > 1:
            return self.recipe.data.holdout
        return 0.0

    def has(self, role: Role) -> bool:
        return role in self.data or bool(self.holdout)

    def samples(self, role: Role) -> Samples | None:
        if self.holdout:
            return _split(self.whole(role).samples, self.holdout)[role]
        return self.whole(role).samples if role in self.data else None

    def required(self, role: Role) -> Samples:
        samples = self.samples(role)
        if samples is None:
            raise DataError(f"this needs {role.value} samples, and there are none", code=Code.NO_SAMPLES)
        return samples

    def calibration_under(self, holdout: float) -> Samples | None:
        """Those that calibrated a run which kept that share back."""
        if Role.CALIBRATION not in self.data:
            return None
        samples = self.whole(Role.CALIBRATION).samples
        return _split(samples, holdout)[Role.CALIBRATION] if holdout and len(samples) > 1 else samples

    def whole(self, role: Role) -> SampleSet:
        """The set that the role's samples are, or are a part of."""
        if role not in self.data:
            role = Role.CALIBRATION
        if role not in self._sets:
            settings = self._evaluation_settings() if role is Role.EVALUATION else self.recipe.data
            try:
                self._sets[role] = self.cache.read(
                    self.source(), self.data[role], role, settings, self.recipe.task.classes, self.progress
                )
            except ShapeMismatch as error:
                if settings == self.recipe.data:
                    raise
                calibration = path_of(self.data[Role.CALIBRATION]) or "the calibration samples"
                raise DataError(f"{error}; the result takes its sizes from {calibration}") from error
        return self._sets[role]

    def _evaluation_settings(self) -> DataSettings:
        """The calibration samples settle the result's open sizes, so the evaluation samples are read at those."""
        interface = self.source().interface
        if Role.CALIBRATION not in self.data or not open_inputs(interface.main):
            return self.recipe.data
        try:
            calibration = self.required(Role.CALIBRATION)
        except DataError:
            # Whatever needs those samples says what is wrong with them.
            return self.recipe.data
        return with_shapes_of_samples(calibration, self.recipe.data, interface)


def _split(whole: Samples, share: float) -> dict[Role, Samples]:
    kept, held = whole.split(share)
    # A copy of a calibration sample would measure no better than that sample itself.
    if (is_new := ~held.is_among(kept.checksums)).any() and not whole.in_a_row:
        held = held.take(np.flatnonzero(is_new))
    return {
        Role.CALIBRATION: kept.as_part_of(whole),
        Role.EVALUATION: replace(held.as_part_of(whole), source_id=f"{whole.source_id} held out {share}"),
    }
