"""What the pass that lowers a model may know. Its parts share it."""

from dataclasses import dataclass
from typing import Self

from qtquant.data import Samples
from qtquant.recipe import Recipe
from qtquant.recipe.quantize import IoType, Mode
from qtquant.recipe.targets import Target


@dataclass(frozen=True)
class LowerSettings:
    target: Target
    mode: Mode
    io_type: IoType
    simulates: bool
    # A simulation's blend from float (0) to quantized (1).
    noise: float

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            target=recipe.profile,
            mode=recipe.quantize.mode,
            io_type=recipe.io_type,
            simulates=recipe.quantize.do_simulation,
            noise=recipe.quantize.qnoise_factor,
        )
