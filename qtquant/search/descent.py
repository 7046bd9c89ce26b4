"""Going down the ladder, from one recipe with 8-bit weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtquant.graph import Node, Tensor
from qtquant.passes.memory.settings import plans_memory
from qtquant.passes.memory.tiles.cutting import layer_of
from qtquant.search.ladder import Rung, build_ladder
from qtquant.search.limits import Limit
from qtquant.search.trials import Trial, Trials


@dataclass(frozen=True)
class Descent:
    trials: Trials
    top: Trial
    # No rung packs a layer that could not be unpacked within this.
    ram: Limit | None

    @cached_property
    def rungs(self) -> list[Rung]:
        trials = self.trials
        model, job = trials.source.model, trials.exam.job
        return build_ladder(
            model, self.top.conversion, trials.samples, job, trials.progress, can_unpack=self._can_unpack
        )

    def at(self, rungs: Sequence[Rung]) -> Trial:
        """The trial that takes these rungs. Of a layer's rungs, the last holds."""
        recipe = self.top.recipe
        effects = {rung.layer: rung.effects for rung in rungs}
        rules = [{"match": layer, **values, "tuned": True} for layer, values in effects.items()]
        narrowed = recipe.with_values({"layers": [*recipe.to_dict()["layers"], *rules]})
        return self.trials.run(narrowed, f"{len(rules)} narrowed")

    def first_within(self, flash: Limit) -> Trial:
        """The trial with the fewest rungs that keeps to the flash, or else that with all of them.

        Sizes add up, so each trial tells how many more rungs are needed.
        """
        ladder = self.rungs
        saved = np.cumsum([0, *(rung.saved_bytes for rung in ladder)])
        trial, count = self.top, 0
        while (excess := trial.excess(flash)) and count < len(ladder):
            count = min(int(np.searchsorted(saved, saved[count] + excess)), len(ladder))
            trial = self.at(ladder[:count])
        needed = _without_overshoot(ladder[:count], flash.value - trial.footprint.flash)
        wider = self.at(needed) if len(needed) < count else trial
        return trial if wider.excess(flash) else wider

    def _can_unpack(self, layer: Node, weights: Tensor) -> bool:
        if self.ram is None or not plans_memory(self.top.recipe):
            return True
        if self.top.recipe.device.cmsis_nn and not self.top.recipe.compress.lookup_tables:
            # CMSIS-NN reads packed weights as they are.
            return True
        footprint = self.top.footprint
        at_layer = max((size for name, size in footprint.in_use.items() if layer_of(name) == layer.name), default=0)
        lasting = footprint.ram - max(footprint.in_use.values())
        return at_layer + weights.size + lasting <= self.ram.value


def _without_overshoot(rungs: Sequence[Rung], spare_bytes: float) -> list[Rung]:
    """The last rung may have saved far more than was lacking. That room takes back others, the dearest first."""
    kept: list[Rung] = []
    for rung in reversed(rungs):
        if rung.saved_bytes <= spare_bytes and all(later.layer != rung.layer for later in kept):
            spare_bytes -= rung.saved_bytes
        else:
            kept.append(rung)
    return kept[::-1]
