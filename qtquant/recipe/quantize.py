"""The `[quantize]` table."""

from typing import Literal, Self, TypeAlias

from pydantic import model_validator

from qtquant.recipe.section import Conflict, Indices, Section, setting

Mode: TypeAlias = Literal["integer", "dynamic", "weight_only", "float16", "none"]
IoType: TypeAlias = Literal["auto", "int8", "uint8", "int16", "float32"]
CalibrateMode: TypeAlias = Literal["mse", "minmax", "percentile", "kl_divergence", "global_scale"]
WeightScale: TypeAlias = Literal["mse", "max", "power2"]


class QuantizeSettings(Section):
    mode: Mode = setting(
        "integer",
        "Mode",
        "integer: weights and activations. dynamic: integer weights, and activations quantized as the model "
        "runs. weight_only and float16: narrow weights, widened to compute in float. none: stay in float.",
    )
    weight_bits: int = setting(
        8,
        "Weight bits",
        "The width of weights. Four or fewer are packed where the target runs that.",
        ge=2,
        le=8,
    )
    activation_bits: Literal[8, 16] = setting(8, "Activation bits", "The width of the tensors between layers.")
    per_channel: bool = setting(True, "Per channel", "Give each output channel's weights their own scale.")
    per_channel_dense: bool = setting(
        True, "Per channel in dense layers", "Off, dense layers get one scale, which older runtimes need."
    )
    block_size: int = setting(
        0,
        "Block size",
        "In dynamic mode, give dense layers of 4 bits or fewer a scale for each block of this many inputs. "
        "A multiple of 32, or 0 for no blocks.",
        ge=0,
        le=1024,
        multiple_of=32,
    )
    spare_sensitive_layers: bool = setting(
        True,
        "Spare sensitive layers",
        "Keep depthwise layers, tiny layers and minor tables at 8 bits; below 4 bits the first and last too, and "
        "with a block size those that cannot take blocks. Layer rules win.",
    )
    io_type: IoType = setting(
        "auto",
        "Input and output type",
        "The type of the model's real-valued inputs and outputs. auto: that of the activations.",
    )
    calibrate_mode: CalibrateMode = setting(
        "mse",
        "Activation ranges",
        "mse: least squared error. minmax: all that was seen. percentile: all but the rarest. kl_divergence: "
        "the closest distribution. global_scale: one fixed range, which needs no data.",
    )
    percentile: float = setting(
        99.999,
        "Percentile",
        "The share of the values, in percent, that percentile ranges cover.",
        gt=50,
        le=100,
    )
    global_scale: float = setting(
        8.0,
        "Global scale",
        "With global_scale ranges, every activation spans plus and minus this.",
        gt=0,
        le=1e30,
    )
    symmetric_activations: bool = setting(
        False,
        "Symmetric activations",
        "Give 8-bit activations a zero point of 0. 16-bit ones always have it.",
    )
    weight_scale: WeightScale = setting(
        "mse",
        "Weight ranges",
        "mse: least squared error. max: the largest weight. power2: that, rounded up to a power of two.",
    )
    mend: bool = setting(
        True,
        "Mend what rounding ruins",
        "Find what the activations' width would ruin, such as scores beside boxes, and rewrite or widen it. Off, it "
        "is only named. Needs data.",
    )
    mend_slowdown: float = setting(
        1.5,
        "Most slowdown of a mend",
        "How many times slower mending may make the file, by an estimate from its operators.",
        ge=1,
        le=1000,
    )
    unroll: bool = setting(
        False, "Unroll LSTMs", "Write a Keras or ONNX LSTM's steps out as plain operators, in place of the fused one."
    )
    equalize: bool = setting(
        True, "Equalize channels", "Rescale channels between layers so that one range suits them all."
    )
    even_outliers: bool = setting(
        True,
        "Even out outliers",
        "Scale a transformer's outlying channels around its dense layers, and in dynamic mode rotate them. Needs data.",
    )
    compensate_rounding: bool = setting(
        True, "Compensate rounding", "Let the weights not yet rounded make up for those that are. Needs data."
    )
    bias_correction: bool = setting(
        True, "Correct biases", "Move each layer's remaining mean error into its bias. Needs data."
    )
    solver_samples: int = setting(
        256, "Solver samples", "The most samples that rounding and bias correction use.", ge=1, le=100_000
    )
    skip_dense_layer: bool = setting(False, "Skip dense layers", "Leave dense layers in float.")
    skip_conv_layers: Indices = setting(
        (),
        "Skip convolutions",
        "Leave these convolutions in float. They count from 0, depthwise ones included.",
    )
    do_simulation: bool = setting(
        False, "Simulate only", "Write a float model that rounds and clips as the integer one would."
    )
    qnoise_factor: float = setting(
        1.0, "Noise factor", "In a simulation, blend from float (0) to fully quantized (1).", ge=0, le=1
    )

    @property
    def has_integer_weights(self) -> bool:
        return self.mode not in ("none", "float16")

    @property
    def computes_in_integers(self) -> bool:
        return self.mode == "integer" and not self.do_simulation

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.qnoise_factor < 1 and not self.do_simulation:
            raise Conflict("quantize.qnoise_factor", "below 1 needs quantize.do_simulation = true")
        if self.io_type not in ("auto", "float32") and not self.computes_in_integers:
            raise Conflict("quantize.io_type", f"{self.io_type} needs mode 'integer', without simulation")
        if self.weight_bits != 8 and not self.has_integer_weights:
            raise Conflict("quantize.weight_bits", f"has no effect in mode '{self.mode}'")
        if self.block_size and self.mode != "dynamic":
            raise Conflict("quantize.block_size", f"has no effect in mode '{self.mode}'")
        if self.activation_bits != 8 and self.mode != "integer":
            raise Conflict("quantize.activation_bits", f"has no effect in mode '{self.mode}'")
        return self
