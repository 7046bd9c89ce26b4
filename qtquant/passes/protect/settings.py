"""What the pass that separates unlike values may know. Its parts share it."""

from dataclasses import dataclass
from typing import Self

from qtquant.data import Samples
from qtquant.passes.cost import TimeLimit
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision
from qtquant.recipe.quantize import IoType
from qtquant.recipe.targets import Target


@dataclass(frozen=True)
class SeparateSettings:
    samples: Samples | None
    mends: bool
    limit: TimeLimit
    target: Target
    activation_bits: int
    io_type: IoType
    layer_precision: PerLayer[Precision]
    layer_quantizer: PerLayer[str]
    # Convolutions are picked by their numbers, which splitting one would shift.
    numbers_layers: bool

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        return cls(
            samples=samples,
            mends=recipe.quantize.mend,
            limit=TimeLimit.of(recipe),
            target=recipe.profile,
            activation_bits=recipe.quantize.activation_bits,
            io_type=recipe.io_type,
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
            layer_quantizer=recipe.per_layer(lambda rule: rule.quantizer),
            numbers_layers=bool(recipe.quantize.skip_conv_layers),
        )
