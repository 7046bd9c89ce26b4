"""What the pass that annotates a model may know. Its parts share it."""

from dataclasses import dataclass
from typing import Self

from qtquant.data import Samples
from qtquant.graph import Compute, Node, Op
from qtquant.recipe import Recipe
from qtquant.recipe.layers import PerLayer, Precision, Selector
from qtquant.recipe.quantize import IoType, Mode, WeightScale
from qtquant.recipe.targets import Target


@dataclass(frozen=True)
class AnnotateSettings:
    target: Target
    samples: Samples | None
    mode: Mode
    weight_bits: int
    activation_bits: int
    per_channel: bool
    per_channel_dense: bool
    block_size: int
    spare_sensitive_layers: bool
    io_type: IoType
    # Every activation gets one fixed range, so nothing is calibrated.
    global_scale: bool
    weight_scale: WeightScale
    skip_dense_layer: bool
    skip_conv_layers: tuple[int, ...]
    selectors: tuple[Selector, ...]
    layer_precision: PerLayer[Precision]
    layer_weight_bits: PerLayer[int]
    layer_per_channel: PerLayer[bool]
    layer_quantizer: PerLayer[str]

    @classmethod
    def of(cls, recipe: Recipe, samples: Samples | None) -> Self:
        quantize = recipe.quantize
        return cls(
            target=recipe.profile,
            samples=samples,
            mode=quantize.mode,
            weight_bits=quantize.weight_bits,
            activation_bits=quantize.activation_bits,
            per_channel=quantize.per_channel,
            per_channel_dense=quantize.per_channel_dense and recipe.profile.per_channel_dense,
            block_size=quantize.block_size,
            spare_sensitive_layers=quantize.spare_sensitive_layers,
            io_type=recipe.io_type,
            global_scale=quantize.calibrate_mode == "global_scale",
            weight_scale=quantize.weight_scale,
            skip_dense_layer=quantize.skip_dense_layer,
            skip_conv_layers=quantize.skip_conv_layers,
            selectors=tuple(rule.selector for rule in recipe.layers),
            layer_precision=recipe.per_layer(lambda rule: rule.precision),
            layer_weight_bits=recipe.per_layer(lambda rule: rule.weight_bits),
            layer_per_channel=recipe.per_layer(lambda rule: rule.per_channel),
            layer_quantizer=recipe.per_layer(lambda rule: rule.quantizer),
        )

    def wants_per_channel(self, node: Node) -> bool:
        wanted = self.layer_per_channel.of(node)
        if wanted is None:
            return self.per_channel and (self.per_channel_dense or node.op is not Op.FULLY_CONNECTED)
        return wanted

    def packs_table(self, node: Node) -> bool:
        """Whether an embedding is to have INT4 rows, which only a lookup into floats can read."""
        bits = self.layer_weight_bits.of(node) or self.weight_bits
        return bits <= 4 and self.target.packs_int4(Op.EMBEDDING_LOOKUP, Compute.DYNAMIC, per_channel=True)


def is_integer(recipe: Recipe) -> bool:
    return recipe.quantize.mode == "integer"


def is_calibrated(recipe: Recipe) -> bool:
    """Whether activations are rounded, to ranges that come from samples."""
    return is_integer(recipe) and recipe.quantize.calibrate_mode != "global_scale"
