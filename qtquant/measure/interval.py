"""How far a difference of two scores may be from what all possible samples would give."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from qtquant.tasks.base import Scorer

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 400
# Resamples are scored a block at a time, of about this many weights.
_BLOCK_WEIGHTS = 1 << 18
_MOST_SAMPLES = 10**7


@dataclass(frozen=True)
class Interval:
    samples: int
    # The standard error that resampling shows.
    spread: float
    # See `Task.grain`.
    grain: float

    @property
    def margin(self) -> float:
        """Half the 95% interval."""
        return self._margin_at(self.samples) if self.samples else 0.0

    def samples_for(self, margin: float) -> int | None:
        """How many samples like these would bring the margin down to that. None if no sensible number would."""
        count = max(self.samples, 2)
        while self._margin_at(count) > margin:
            count = math.ceil(1.02 * count)
            if count > _MOST_SAMPLES:
                return None
        return count

    def _margin_at(self, count: int) -> float:
        # Student's t, by the first terms of its expansion. SciPy's would add a tenth of a second to every start.
        freedom = max(count - 1, 1)
        t = _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)
        # As in Bonett and Price's interval for paired shares, one more sample is taken to have gone each way.
        return t * math.sqrt(self.spread**2 * self.samples / count + 2 * (self.grain / count) ** 2)


def paired_spread(result: Scorer, original: Scorer | None, samples: int) -> float:
    """The standard error of the difference, by a bootstrap that draws the same samples for both.

    Without an original, that of the result's own score.
    """
    generator, block = np.random.default_rng(0), min(max(_BLOCK_WEIGHTS // samples, 1), _RESAMPLES)
    differences = []
    for _ in range(math.ceil(_RESAMPLES / block)):
        draws = generator.integers(samples, size=(block, samples))
        weights = np.array([np.bincount(draw, minlength=samples) for draw in draws], float)
        differences.append(result(weights) - (original(weights) if original else 0))
    known = np.concatenate(differences)
    known = known[np.isfinite(known)]
    # Resamples of n samples vary less than new sets of n would.
    return float(known.std() * math.sqrt(samples / max(samples - 1, 1))) if known.size else 0.0
