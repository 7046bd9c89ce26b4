"""How figures are named and written, for the terminal, the report and the window alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from qtquant.measure.layers import LayerFigures
from qtquant.measure.measurement import Measurement
from qtquant.measure.noise import NEARLY_EXACT_DB
from qtquant.measure.task_score import TaskScore
from qtquant.tasks import Metric
from qtquant.wording import size_text


def db_text(value: float) -> str:
    return "exact" if value >= NEARLY_EXACT_DB else f"{value:.1f} dB"


def count_text(value: float) -> str:
    for limit, suffix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if value >= limit:
            return f"{value / limit:.1f}{suffix}"
    return f"{value:.0f}"


class Unit(Enum):
    BYTES = auto()
    DECIBELS = auto()
    PERCENT = auto()
    # Where hundredths matter.
    FINE_PERCENT = auto()
    MILLISECONDS = auto()
    # Of a score that runs to 100.
    POINTS = auto()
    # Of any size, to four digits.
    REAL = auto()
    NUMBER = auto()
    # Shown in thousands or millions.
    LARGE_NUMBER = auto()

    def text(self, value: float) -> str:
        match self:
            case Unit.BYTES:
                return size_text(value)
            case Unit.DECIBELS:
                return db_text(value)
            case Unit.PERCENT:
                return f"{value:.1f}%"
            case Unit.FINE_PERCENT:
                return f"{value:.2f}%"
            case Unit.MILLISECONDS:
                return f"{value:.2g} ms" if value < 10 else f"{value:,.0f} ms"
            case Unit.POINTS:
                return f"{value:.1f}"
            case Unit.REAL:
                return f"{value:.4g}"
            case Unit.NUMBER:
                return str(value)
            case Unit.LARGE_NUMBER:
                return count_text(value)


class Better(Enum):
    HIGHER = auto()
    LOWER = auto()
    NEITHER = auto()


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    # Takes a `Measurement` or `LayerFigures`, and gives None for what was not measured.
    of: Callable[[Any], Any]
    unit: Unit
    explanation: str
    better: Better

    def text(self, figures: object) -> str:
        value = self.of(figures)
        return "–" if value is None else self.unit.text(value)

    def best(self, candidates: Sequence[object]) -> float | None:
        """None unless there is a choice."""
        values: set[float] = {value for value in map(self.of, candidates) if value is not None}
        if len(values) < 2 or self.better is Better.NEITHER:
            return None
        return max(values) if self.better is Better.HIGHER else min(values)

    def scale_values(self, candidates: Sequence[object]) -> list[float]:
        """The values that should set a plot's scale. An exact layer's decibels would swamp the others."""
        values = [value for value in map(self.of, candidates) if value is not None]
        return [value for value in values if self.unit is not Unit.DECIBELS or value < NEARLY_EXACT_DB]


def _of_model(
    title: str, of: Callable[[Measurement], float | None], unit: Unit, explanation: str, better: Better = Better.LOWER
) -> Figure:
    return Figure(title, of, unit, explanation, better)


def _of_layer(
    title: str, of: Callable[[LayerFigures], float | None], unit: Unit, explanation: str, better: Better = Better.LOWER
) -> Figure:
    return Figure(title, of, unit, explanation, better)


def _of_task(metric: Metric, unit: Unit, better: Better = Better.HIGHER, *, is_score: bool = False) -> Figure:
    """The worst value among the tasks that have it: as their score, or else beside it."""

    def of(measurement: Measurement) -> float | None:
        scores = [score for score in measurement.scores if (score.metric is metric) == is_score]
        values = [score.figures[metric] for score in scores if metric in score.figures]
        return (max if better is Better.LOWER else min)(values, default=None)

    explanation = f"{metric.explanation} Without labels, against the original's answers."
    return Figure(metric.title, of, unit, explanation, better)


SIZE = _of_model("Size", lambda m: m.bytes, Unit.BYTES, "The size of the .tflite file.")
TOP1 = _of_model("Top-1", lambda m: m.top1, Unit.PERCENT, "Samples whose class is their label.", Better.HIGHER)
AGREEMENT = _of_model(
    "Agreement", lambda m: m.agreement, Unit.PERCENT, "Samples whose class is the original's.", Better.HIGHER
)
SQNR = _of_model(
    "SQNR",
    lambda m: m.worst_sqnr_db,
    Unit.DECIBELS,
    "Signal to noise at the worst output, against the original. Higher is better.",
    Better.HIGHER,
)
_MEAN_SQNR = _of_model(
    "Mean SQNR",
    lambda m: m.sqnr_db if len(m.output_sqnr_db) > 1 else None,
    Unit.DECIBELS,
    "The mean over the outputs, which a least SQNR applies to.",
    Better.HIGHER,
)
_SCORE_UNITS = {
    **dict.fromkeys((Metric.F1, Metric.MAP50, Metric.MIOU, Metric.R2, Metric.AUC), Unit.POINTS),
    Metric.NEIGHBOURS: Unit.PERCENT,
    **dict.fromkeys((Metric.PSNR, Metric.SI_SNR, Metric.SNR), Unit.DECIBELS),
}
_SCORES_BY_METRIC = {metric: _of_task(metric, unit, is_score=True) for metric, unit in _SCORE_UNITS.items()}
# Every task's score. A model has those of its own tasks.
SCORES = (TOP1, AGREEMENT, *_SCORES_BY_METRIC.values())
_BESIDE_SCORES = (
    _of_task(Metric.TOP5, Unit.PERCENT),
    _of_task(Metric.F1, Unit.POINTS),
    _of_task(Metric.MAP, Unit.POINTS),
    _of_task(Metric.MAE, Unit.REAL, Better.LOWER),
    _of_task(Metric.FLIPS, Unit.PERCENT, Better.LOWER),
    _of_task(Metric.THRESHOLD, Unit.REAL, Better.NEITHER),
    _of_task(Metric.COSINE, Unit.REAL),
    _of_task(Metric.SSIM, Unit.REAL),
)
LATENCY = _of_model(
    "Latency on this computer",
    lambda m: m.latency_ms,
    Unit.MILLISECONDS,
    "The best of many runs on one thread here. It says little of a device.",
)
VELA_FLASH = _of_model(
    "Vela flash", lambda m: m.device.vela_flash_bytes, Unit.BYTES, "What the NPU reads of the compiled model."
)
RAM = _of_model(
    "RAM",
    lambda m: m.footprint.ram if m.footprint else None,
    Unit.BYTES,
    "The arena that Micro needs on a 32-bit core, which errs high if at all. On LiteRT, only the activations.",
)
TIME_LEAVES_OUT = (
    "It is for CMSIS-NN, and leaves out wait states, caches, and instructions of more or less than a cycle."
)
DEVICE_TIME = _of_model(
    "Device time, estimated",
    lambda m: m.device.device_ms,
    Unit.MILLISECONDS,
    f"One call on the board. {TIME_LEAVES_OUT}",
)
OPERATORS = _of_model("Operators", lambda m: m.operators, Unit.NUMBER, "Operators in the file.")
HEADLINE_FIGURES = (SIZE, RAM, *SCORES, SQNR, DEVICE_TIME, LATENCY, VELA_FLASH)
MODEL_FIGURES = (
    *(SIZE, RAM, *SCORES, *_BESIDE_SCORES, SQNR, _MEAN_SQNR, DEVICE_TIME),
    _of_model(
        "Instructions, estimated",
        lambda m: m.device.instructions,
        Unit.LARGE_NUMBER,
        "For one call with CMSIS-NN on the device's core, or else on a Cortex-M4.",
    ),
    LATENCY,
    _of_model("Deflated", lambda m: m.deflated_bytes, Unit.BYTES, "The file compressed, as in an app's package."),
    _of_model(
        "Peak activations",
        lambda m: None if m.footprint and m.footprint.in_use else m.peak_activation_bytes,
        Unit.BYTES,
        "An estimate of the working memory, where the RAM is not known.",
    ),
    OPERATORS,
    _of_model("In float", lambda m: m.float_operators, Unit.NUMBER, "Operators that compute in float.", Better.NEITHER),
    _of_model(
        "Micro arena here",
        lambda m: m.device.micro_arena_bytes,
        Unit.BYTES,
        "On this computer, whose pointers are wider than a device's.",
    ),
    _of_model(
        "Micro agrees",
        lambda m: m.device.micro_agreement,
        Unit.PERCENT,
        "Samples on which Micro picks the class that LiteRT does.",
        Better.HIGHER,
    ),
    _of_model(
        "Compiled size",
        lambda m: m.footprint.flash if m.footprint and m.device.vela_flash_bytes else None,
        Unit.BYTES,
        "The file as Vela compiles it, which is what goes into flash.",
    ),
    VELA_FLASH,
    _of_model("Vela weights", lambda m: m.device.vela_weight_bytes, Unit.BYTES, "The weights as Vela encodes them."),
    _of_model("Vela SRAM", lambda m: m.device.vela_sram_bytes, Unit.BYTES, "SRAM that the compiled model needs."),
    _of_model("Vela time", lambda m: m.device.vela_ms, Unit.MILLISECONDS, "Vela's estimate for the NPU."),
)

AT_OUTPUT = _of_layer(
    "At output",
    lambda layer: layer.output_sqnr_db,
    Unit.DECIBELS,
    "SQNR of what the model's answers are taken from, when this layer alone is quantized.",
    Better.HIGHER,
)
SCORE_ALONE = _of_layer(
    "Score alone",
    lambda layer: layer.output_score,
    Unit.POINTS,
    "The task's score against the float model's answers, when this layer alone is quantized.",
    Better.HIGHER,
)
LAYER_BYTES = _of_layer("Bytes", lambda layer: layer.bytes, Unit.BYTES, "Its constants in the file.")
OWN_SQNR = _of_layer(
    "Own SQNR",
    lambda layer: layer.own_sqnr_db,
    Unit.DECIBELS,
    "SQNR of its result when it is given the float model's inputs.",
    Better.HIGHER,
)
ACCUMULATED = _of_layer(
    "Accumulated",
    lambda layer: layer.accumulated_sqnr_db,
    Unit.DECIBELS,
    "SQNR of its result, with the errors of all layers before it.",
    Better.HIGHER,
)
_MACS = _of_layer("MACs", lambda layer: layer.macs, Unit.LARGE_NUMBER, "Multiply-accumulates in one run.")
# The window shows these among a layer's costs.
COST_FIGURES = (LAYER_BYTES, _MACS)
LAYER_FIGURES = (
    SCORE_ALONE,
    AT_OUTPUT,
    _of_layer("Bits", lambda layer: layer.weight_bits, Unit.NUMBER, "The width that its weights need."),
    LAYER_BYTES,
    _MACS,
    _of_layer(
        "Instructions", lambda layer: layer.instructions, Unit.LARGE_NUMBER, "An estimate for the device's core."
    ),
    _of_layer(
        "Weight SQNR",
        lambda layer: layer.weight_sqnr_db,
        Unit.DECIBELS,
        "SQNR of its weights. Compensated rounding lowers this on purpose.",
        Better.HIGHER,
    ),
    OWN_SQNR,
    ACCUMULATED,
    _of_layer("Clipped", lambda layer: layer.clipped_percent, Unit.FINE_PERCENT, "Float results beyond its range."),
    _of_layer("Zeros", lambda layer: layer.zero_percent, Unit.PERCENT, "Weights that are zero.", Better.NEITHER),
    _of_layer("Deflated", lambda layer: layer.deflated_bytes, Unit.BYTES, "Its weights, deflated."),
    _of_layer("Encoded", lambda layer: layer.encoded_bytes, Unit.BYTES, "Its weights as the target's NPU stores them."),
)


def figure_of(score: TaskScore) -> Figure | None:
    """The one among `SCORES` that holds it. None for a score of the user's own."""
    if score.metric is Metric.TOP1:
        return TOP1 if score.labelled else AGREEMENT
    return _SCORES_BY_METRIC.get(score.metric)


def available_figures(figures: Sequence[Figure], candidates: Sequence[object]) -> list[Figure]:
    """The figures that at least one candidate has a value for."""
    return [figure for figure in figures if any(figure.of(candidate) is not None for candidate in candidates)]
