"""Curves of fine-tuning, live or from a finished run."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from qtquant.gui import theme
from qtquant.gui.layouts import as_card, row
from qtquant.gui.plots import Plot, pen
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, heading


class Training(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.points: list[Mapping[str, float]] = []
        self.time_left = Label(tone=Tone.QUIET)
        losses = Plot("Loss", bottom="Step")
        losses.legend()
        noise = Plot("Noise factor", left="Noise factor", bottom="Step")
        noise.setYRange(0, 1)
        self._curves = {
            "loss": losses.plot(pen=pen(theme.SKY), name="Training loss", antialias=False),
            "held_back_loss": losses.plot(pen=pen(theme.ORANGE, 2), name="Held-back loss"),
            "noise": noise.plot(pen=pen(theme.GREEN, 2)),
        }
        title = row(heading("Fine-tuning"), None, self.time_left)
        plots = row((losses, 2), (noise, 1), spacing=2)
        as_card(self, title, (plots, 1))
        # Points can come faster than it is worth drawing them.
        self._timer = QTimer(self, singleShot=True, interval=150)
        self._timer.timeout.connect(self._draw)

    def show_points(self, points: Iterable[Mapping[str, float]]) -> None:
        self.points = list(points)
        self.time_left.clear()
        self._draw()

    def add(self, point: Mapping[str, float]) -> None:
        self.points.append(point)
        if "seconds_left" in point:
            minutes, seconds = divmod(round(point["seconds_left"]), 60)
            self.time_left.setText(f"{minutes}:{seconds:02} left. Stop keeps the best state so far.")
        if not self._timer.isActive():
            self._timer.start()

    def _draw(self) -> None:
        for key, curve in self._curves.items():
            points = [point for point in self.points if key in point]
            curve.setData([point["step"] for point in points], [point[key] for point in points])
