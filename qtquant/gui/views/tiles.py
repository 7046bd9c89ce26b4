"""A run's four headline figures: its score, flash, RAM and time."""

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from qtquant.gui import theme
from qtquant.gui.grades import GRADE_TONES
from qtquant.gui.layouts import GAP, as_card, row
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, paint_bar, tip
from qtquant.measure.figures import DEVICE_TIME, LATENCY, RAM, count_text
from qtquant.measure.output_figures import at_outputs
from qtquant.measure.task_score import Grade, TaskScore
from qtquant.wording import counted, size_text, time_text
from qtquant.workspace.sides import Side
from qtquant.workspace.standing import flash_bytes, points_text, ram_bytes, same_score, score_title, signed

# In pixels.
_THICKNESS, _SHORTEST_BAR = 6, 3


class Gauge(QWidget):
    """An amount as a bar against its limit, a score with its interval, or nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(16)
        # Of the budget if there is one, and else of the model on the left.
        self.share: float | None = None
        self.has_budget = False
        self.score: TaskScore | None = None

    def paintEvent(self, event: QPaintEvent) -> None:
        track = QRectF(0, (self.height() - _THICKNESS) / 2, self.width(), _THICKNESS)
        with QPainter(self) as painter:
            if self.share is not None and not self.has_budget:
                paint_bar(painter, track, theme.mixed(theme.base(), theme.BEFORE, 0.45))
                paint_bar(painter, _start_of(track, track.width() * self.share), theme.AFTER)
            elif self.share is not None:
                _paint_share(painter, track, self.share)
            elif self.score and self.score.result is not None:
                _paint_interval(painter, track, self.score, self.score.result)


def _start_of(track: QRectF, width: float) -> QRectF:
    return QRectF(track.topLeft(), QSizeF(width, track.height()))


def _paint_share(painter: QPainter, track: QRectF, share: float) -> None:
    """Past the limit, the track is the whole amount, and a tick is the limit."""
    paint_bar(painter, track, Tone.BAD.colour if share > 1 else theme.line())
    within_limit = 1 / share if share > 1 else share
    filled = _start_of(track, max(track.width() * within_limit, _SHORTEST_BAR))
    paint_bar(painter, filled, theme.AFTER)
    if share > 1:
        painter.fillRect(QRectF(filled.right() - 1, track.top() - 3, 2, track.height() + 6), theme.text())


def _paint_interval(painter: QPainter, track: QRectF, score: TaskScore, result: float) -> None:
    """The track is green from where a score is good."""
    low, high, good = result - score.margin, result + score.margin, score.levels.good
    marks = [low, high, good, *([] if score.original is None else [score.original])]
    slack = 0.15 * (max(marks) - min(marks)) or 1
    start, end = min(marks) - slack, max(marks) + slack

    def x_of(value: float) -> float:
        return track.width() * (value - start) / (end - start)

    paint_bar(painter, track, theme.line())
    paint_bar(painter, track.adjusted(x_of(good), 0, 0, 0), theme.mixed(theme.base(), theme.GREEN, 0.35))
    if score.original is not None:
        painter.fillRect(QRectF(x_of(score.original) - 1, track.top() - 3, 2, track.height() + 6), QColor(theme.BEFORE))
    colour, middle = GRADE_TONES[score.grade].colour, track.center().y()
    painter.setPen(QPen(colour, 1.5))
    painter.drawLine(QPointF(x_of(low), middle), QPointF(x_of(high), middle))
    for value in (low, high):
        painter.drawLine(QPointF(x_of(value), middle - 4), QPointF(x_of(value), middle + 4))
    painter.setBrush(colour)
    painter.drawEllipse(QPointF(x_of(result), middle), 3.5, 3.5)


class Tile(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.figure = Label(tone=Tone.QUIET), Label(bold=True, larger=1.85)
        self.gauge, self.remark = Gauge(), Label(tone=Tone.QUIET)
        as_card(self, self.title, self.figure, self.gauge, self.remark, spacing=2)

    def show_figure(
        self,
        title: str,
        figure: str,
        remark: str,
        explanation: str,
        *,
        share: float | None = None,
        score: TaskScore | None = None,
    ) -> None:
        is_over = share is not None and share > 1
        self.title.say(title, explanation=explanation)
        fails = is_over or (score is not None and score.grade is Grade.BAD)
        self.figure.say(figure, Tone.BAD if fails else Tone.PLAIN, explanation=explanation)
        self.remark.say(remark, Tone.BAD if is_over else Tone.QUIET)
        self.gauge.share, self.gauge.score = share, score
        self.gauge.update()
        self.setToolTip(tip(explanation))


class Tiles(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.score, self.flash, self.ram, self.time = tiles = Tile(), Tile(), Tile(), Tile()
        self.setLayout(row(*((tile, 1) for tile in tiles), spacing=GAP))

    def show_sides(self, left: Side, right: Side) -> None:
        self._show_score(left, right)
        self._show_memory(left, right)
        self._show_time(left, right)

    def _show_score(self, left: Side, right: Side) -> None:
        score = right.measurement.task
        if score is None:
            self.score.show_figure("Accuracy", "–", "Not measured", "It needs samples.")
            return
        earlier = same_score(left.measurement, score)
        # An original that scores next to nothing sets a level below zero.
        needed = f"needs {points_text(score, score.levels.good)}" if score.levels.good > 0 else "nothing to lose"
        # The margin is that of the difference from the original.
        remark = f"± {score.margin:.1f}; {needed}"
        if left.run and earlier and earlier.result is not None and score.result is not None:
            remark = f"{signed(score.result - earlier.result)} on {left.short_name}; {needed}"
        elif score.labelled and score.loss is not None:
            remark = f"Change {signed(-score.loss)} {remark}"
        meaning = (
            score.metric.explanation if score.labelled else "Without labels, the original's answers stand for them."
        )
        explanation = (
            f"{meaning} On {score.interval.samples:,} samples.\n\n"
            f"The blue tick is the original, and the whiskers are the 95% interval. The track is green from "
            f"{points_text(score, score.levels.good)}, where a result is good."
        )
        title = f"{at_outputs(score_title(score), score.outputs)}, on {counted(score.interval.samples, 'sample')}"
        self.score.show_figure(title, points_text(score, score.result), remark, explanation, score=score)

    def _show_memory(self, left: Side, right: Side) -> None:
        measurement, budgets = right.measurement, right.measurement.budgets
        title, explanation = "Flash" if budgets else "Size", "The model's file, without the runtime."
        amounts = flash_bytes(left.measurement), flash_bytes(measurement)
        _show_amount(self.flash, title, explanation, *amounts, budgets.flash if budgets else None, left.short_name)
        is_arena = measurement.footprint is not None and bool(measurement.footprint.in_use)
        title, explanation = "RAM" if is_arena else "Peak activations", RAM.explanation
        # An arena cannot be set beside bare activations.
        is_alike = is_arena == bool(left.measurement.footprint and left.measurement.footprint.in_use)
        before, budget = ram_bytes(left.measurement) if is_alike else None, budgets.ram if budgets else None
        _show_amount(self.ram, title, explanation, before, ram_bytes(measurement), budget, left.short_name)

    def _show_time(self, left: Side, right: Side) -> None:
        assert right.run is not None
        device = right.measurement.device
        work = f"{count_text(sum(layer.macs for layer in right.run.layers))} MACs"
        if device.vela_ms is not None:
            self.time.show_figure(
                "Time on the NPU", f"≈ {time_text(device.vela_ms)}", work, "Vela's estimate for one call."
            )
        elif device.device_ms is not None:
            figure = f"≈ {time_text(device.device_ms)}"
            self.time.show_figure("Time on the device", figure, f"Estimated; {work}", DEVICE_TIME.explanation)
        else:
            before, after = left.measurement.latency_ms, right.measurement.latency_ms
            remark = f"{_speed_text(before, after)}; {work}" if before and after else work
            explanation = f"{LATENCY.explanation} A Cortex-M board gets an estimate of its own."
            self.time.show_figure("Time on this computer", time_text(after) if after else "–", remark, explanation)


def _speed_text(before: float, after: float) -> str:
    ratio = max(before, after) / min(before, after)
    return "As fast" if ratio < 1.1 else f"{ratio:.1f}× {'faster' if after < before else 'slower'}"


def _show_amount(
    tile: Tile, title: str, explanation: str, before: int | None, amount: int | None, budget: int | None, left_name: str
) -> None:
    """The bar is against the budget, or without one, against the model on the left."""
    tile.gauge.has_budget = budget is not None
    if amount is None:
        tile.show_figure(title, "–", "Not known", explanation)
    elif budget is not None and amount > budget:
        remark = f"{size_text(amount - budget)} over {size_text(budget)}"
        tile.show_figure(title, size_text(amount), remark, explanation, share=amount / max(budget, 1))
    elif budget is not None:
        remark = f"{amount / max(budget, 1):.0%} of {size_text(budget)}"
        if before:
            remark += f"; was {size_text(before)}"
        tile.show_figure(title, size_text(amount), remark, explanation, share=amount / max(budget, 1))
    elif before:
        remark = _comparison(before, amount)
        explanation += f" Beside {left_name}."
        tile.show_figure(title, size_text(amount), remark, explanation, share=min(amount / before, 1))
    else:
        tile.show_figure(title, size_text(amount), "", explanation)


def _comparison(before: int, amount: int) -> str:
    ratio = max(before, amount) / max(min(before, amount), 1)
    if ratio < 1.01:
        return "As before"
    if ratio < 1.1:
        return f"{abs(amount - before) / before:.0%} {'less' if amount < before else 'more'} than {size_text(before)}"
    return f"{ratio:.1f}× {'smaller' if amount < before else 'larger'} than {size_text(before)}"
