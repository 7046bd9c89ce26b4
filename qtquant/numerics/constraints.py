"""What a weight's values must satisfy. Passes attach constraints; one solver meets them all at once."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from qtquant.numerics.affine import QuantizationParameters

ScaleRule: TypeAlias = Literal["mse", "max", "power2"]


@dataclass(frozen=True)
class Grid:
    """The values `code × scale`, with one scale for the tensor, for each output channel, or for each of its blocks."""

    bits: int = 8
    per_channel: bool = True
    scale_rule: ScaleRule = "mse"
    # Ascending, within ±127. None: every code within ±`largest_code`.
    codes: tuple[int, ...] | None = None
    # Learned in training, or set by the solver. None: the solver chooses by `scale_rule`.
    scales: tuple[float, ...] | None = None
    # In steps: how much farther than halfway a value must lie to round away from zero.
    dead_zone: float = 0.0
    # The inputs of a channel that share a scale. 0: all of them.
    block_size: int = 0

    @property
    def largest_code(self) -> int:
        if self.codes:
            return max(abs(code) for code in self.codes)
        return (1 << (self.bits - 1)) - 1

    def parameters(self, channel_axis: int) -> QuantizationParameters:
        """Once it has its scales."""
        assert self.scales is not None
        return QuantizationParameters(self.scales, 0, channel_axis if self.per_channel else 0, self.block_size)


@dataclass(frozen=True)
class Constraints:
    grid: Grid | None = None
    # The share of the values that are exactly zero.
    sparsity: float = 0.0
    # The most distinct codes, zero included. One codebook serves the tensor, under each channel's scale.
    clusters: int = 0
    float16: bool = False
    # The model was trained on this grid, so its values go to their nearest codes and nowhere else.
    learned: bool = False
    # The values meet all of the above. The mask is then their zeros, and the codebook `grid.codes`.
    met: bool = False

    @property
    def coarse(self) -> bool:
        """Whether meeting them costs enough accuracy to be worth the solver's full effort."""
        if self.sparsity or self.clusters:
            return True
        grid = self.grid
        return grid is not None and (grid.bits < 7 or bool(grid.codes) or not grid.per_channel)
