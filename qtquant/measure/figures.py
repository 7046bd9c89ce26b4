"""How figures are named and written, for the terminal, the report and the window alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from qtquant.wording import size_text


def db_text(value: float) -> str:
    return "exact" if value >= 150 else f"{value:.1f} dB"


def count_text(value: float) -> str:
    for limit, suffix in ((1e9, " G"), (1e6, " M"), (1e3, " k")):
        if value >= limit:
            return f"{value / limit:.1f}{suffix}"
    return f"{value:.0f}"


def _percent(value: float) -> str:
    return f"{value:.1f}%"


def _milliseconds(value: float) -> str:
    return f"{value:.2g} ms" if value < 10 else f"{value:,.0f} ms"


@dataclass(frozen=True)
class Figure:
    # The field of a `Measurement` or of `LayerFigures`.
    key: str
    title: str
    write: Callable[[Any], str]
    explanation: str
    # 1 where more is better, −1 where less is, and 0 where neither.
    sign: int = -1

    def of(self, figures: object) -> Any:
        return getattr(figures, self.key)

    def text(self, figures: object) -> str:
        return "–" if self.of(figures) is None else self.write(self.of(figures))

    def best(self, candidates: Sequence[object]) -> Any:
        """None unless there is a choice."""
        values = [value for value in map(self.of, candidates) if value is not None]
        return max(values, key=lambda value: self.sign * value) if self.sign and len(set(values)) > 1 else None


MODEL_FIGURES = (
    Figure("bytes", "Size", size_text, "The size of the .tflite file."),
    Figure("top1", "Top-1", _percent, "Samples whose class is their label.", 1),
    Figure("agreement", "Agreement", _percent, "Samples whose class is the original's.", 1),
    Figure("sqnr_db", "SQNR", db_text, "Signal to noise at the outputs, against the original. Higher is better.", 1),
    Figure(
        "latency_ms",
        "Latency on this computer",
        _milliseconds,
        "The best of many runs on one thread here. It says little of a device.",
    ),
    Figure("deflated_bytes", "Deflated", size_text, "The file compressed, as in an app's package."),
    Figure("peak_activation_bytes", "Peak activations", size_text, "An estimate of the working memory."),
    Figure("operators", "Operators", str, "Operators in the file."),
    Figure("float_operators", "In float", str, "Operators that compute in float.", 0),
    Figure("micro_arena_bytes", "Micro arena", size_text, "Measured here, where pointers are wider than on a device."),
    Figure("micro_agreement", "Micro agrees", _percent, "Samples on which Micro picks the class that LiteRT does.", 1),
    Figure("vela_flash_bytes", "Vela flash", size_text, "Flash that the compiled model needs."),
    Figure("vela_weight_bytes", "Vela weights", size_text, "The weights as Vela encodes them."),
    Figure("vela_sram_bytes", "Vela SRAM", size_text, "SRAM that the compiled model needs."),
    Figure("vela_ms", "Vela time", _milliseconds, "Vela's estimate for the NPU."),
)
HEADLINE_FIGURES = [
    figure
    for figure in MODEL_FIGURES
    if figure.key in ("bytes", "top1", "agreement", "sqnr_db", "latency_ms", "vela_flash_bytes")
]
LAYER_FIGURES = (
    Figure(
        "output_sqnr_db", "At output", db_text, "SQNR at the model's outputs when this layer alone is quantized.", 1
    ),
    Figure("weight_bits", "Bits", str, "The width that its weights need."),
    Figure("bytes", "Bytes", size_text, "Its constants in the file."),
    Figure("macs", "MACs", count_text, "Multiply-accumulates in one run."),
    Figure(
        "weight_sqnr_db", "Weight SQNR", db_text, "SQNR of its weights. Compensated rounding lowers this on purpose.", 1
    ),
    Figure("own_sqnr_db", "Own SQNR", db_text, "SQNR of its result when it is given the float model's inputs.", 1),
    Figure(
        "accumulated_sqnr_db", "Accumulated", db_text, "SQNR of its result, with the errors of all layers before it.", 1
    ),
    Figure("clipped_percent", "Clipped", lambda value: f"{value:.2f}%", "Float results beyond its range."),
    Figure("zero_percent", "Zeros", _percent, "Weights that are zero.", 0),
    Figure("deflated_bytes", "Deflated", size_text, "Its weights, deflated."),
    Figure("encoded_bytes", "Encoded", size_text, "Its weights as the target's NPU stores them."),
)


def measured(figures: Sequence[Figure], candidates: Sequence[object]) -> list[Figure]:
    """Those that at least one candidate has a value for."""
    return [figure for figure in figures if any(figure.of(candidate) is not None for candidate in candidates)]


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """Of (size, accuracy) pairs, the positions of those that nothing both smaller and better beats, by size."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=lambda index: (points[index][0], -points[index][1])):
        if not front or points[index][1] > points[front[-1]][1]:
            front.append(index)
    return front
