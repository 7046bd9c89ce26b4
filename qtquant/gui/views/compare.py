"""All runs in a table, and their size against their accuracy."""

from dataclasses import dataclass
from functools import partial

import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPlainTextEdit

from qtquant.findings import Severity
from qtquant.gui import theme
from qtquant.gui.plots import Plot, pen
from qtquant.gui.table import Column, Table
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import (
    ElidedLabel,
    choice,
    column,
    command_button,
    configured,
    finding_text,
    row,
    silenced,
    split,
)
from qtquant.measure.figures import (
    HEADLINE_FIGURES,
    LATENCY,
    MODEL_FIGURES,
    SCORES,
    SQNR,
    Figure,
    Unit,
    available_figures,
    pareto_front,
)
from qtquant.measure.measurement import Measurement
from qtquant.measure.run import Run
from qtquant.recipe import Recipe
from qtquant.recipe.assignments import assignment
from qtquant.wording import counted
from qtquant.workspace.document import Change, Document

_ACCURACIES = (*SCORES, SQNR)
_AXIS_UNITS = {Unit.DECIBELS: ", dB", Unit.PERCENT: ", %"}
_SHORT_TITLES = {LATENCY: "Latency here"}
# Every percentage lies below this. An SQNR above it is as good as exact, and would flatten the plot.
_HIGHEST_PLOTTED = 100.1
# In pixels.
_CLICK_REACH = 14


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    measurement: Measurement
    # None for the original model.
    run: Run | None
    # Its figures are from other samples than the other runs'.
    is_stale: bool = False

    @property
    def short_name(self) -> str:
        return self.run.short_name if self.run else self.name


@dataclass(frozen=True)
class _Point:
    entry: Entry
    kibibytes: float
    accuracy: float


def _figure_column(figure: Figure, entries: list[Entry]) -> Column:
    best = figure.best([entry.measurement for entry in entries if entry.run])

    def is_best(entry: Entry) -> bool:
        return entry.run is not None and best is not None and figure.of(entry.measurement) == best

    return Column(
        key=figure,
        title=_SHORT_TITLES.get(figure, figure.title),
        text=lambda entry: figure.text(entry.measurement),
        value=lambda entry: figure.of(entry.measurement),
        explanation=f"{figure.explanation} The best run is in bold.",
        bold=is_best,
    )


def _differing_keys(entries: list[Entry]) -> set[str]:
    """The recipe keys on which the runs do not all agree."""
    recipes = [entry.run.recipe for entry in entries if entry.run and entry.run.recipe]
    keys: set[str] = set()
    for recipe in recipes:
        keys.update(recipe.differences(recipes[0]))
    return keys


def _settings_text(keys: set[str], entry: Entry) -> str:
    """The entry's settings for these keys, leaving out those at their defaults."""
    recipe = entry.run.recipe if entry.run else None
    if recipe is None:
        return "–"
    settings = []
    if "layers" in keys:
        settings += [rule.summary for rule in recipe.layers]
    for key, value in recipe.differences(Recipe()).items():
        if key in keys and key != "layers":
            settings.append(assignment(key.rpartition(".")[2], value))
    return ", ".join(settings) or "defaults"


def _columns(entries: list[Entry]) -> list[Column]:
    figures = available_figures(MODEL_FIGURES, [entry.measurement for entry in entries])
    return [
        Column("name", "Model", lambda entry: f"⚠ On other samples: {entry.name}" if entry.is_stale else entry.name),
        Column("verdict", "Verdict", lambda entry: entry.run.verdict.grade.title if entry.run else "–"),
        *(_figure_column(figure, entries) for figure in figures if figure in HEADLINE_FIGURES),
        Column("settings", "Settings that differ", partial(_settings_text, _differing_keys(entries))),
        *(_figure_column(figure, entries) for figure in figures if figure not in HEADLINE_FIGURES),
    ]


def _notes_text(run: Run | None) -> str:
    if run is None:
        return "Press Run, or try all presets.\n\nSelect two runs to see them side by side."
    findings = sorted(run.findings_beside_verdict, key=lambda finding: finding.severity is Severity.NOTE)
    warnings = sum(finding.severity is not Severity.NOTE for finding in findings)
    count = counted(warnings, "warning") if warnings else "no warnings"
    versions = ", ".join(f"{op} {version}" for op, version in run.measurement.operator_versions.items())
    paragraphs = [
        f"{run.name}, {count}",
        *map(finding_text, findings),
        f"{run.requirement.sentence} Its operators' versions are {versions}.".strip(),
    ]
    return "\n\n".join(paragraphs)


def _plottable_points(entries: list[Entry], figure: Figure) -> list[_Point]:
    points = []
    for entry in entries:
        accuracy = figure.of(entry.measurement)
        if accuracy is not None and accuracy < _HIGHEST_PLOTTED:
            points.append(_Point(entry, entry.measurement.bytes / 1024, accuracy))
    return points


class Compare(Pane):
    menu_requested = Signal(QPoint)

    def __init__(self, document: Document, commands: list[QAction]) -> None:
        super().__init__(document, Change.RUNS, Change.DATA)
        self._points: list[_Point] = []
        self._chosen: Figure | None = None
        self.table = Table("Runs", widest_column=215)
        self.plot = Plot("Size against accuracy", bottom="Size, KiB")
        self.accuracy = choice("Accuracy to plot")
        self.notes = configured(QPlainTextEdit(readOnly=True), accessibleName="Notes on the current run")
        self._measured_on = ElidedLabel(quiet=True)
        self.buttons = [command_button(action) for action in commands]

        controls = row(*self.buttons, (self._measured_on, 1), self.accuracy)
        below = split(Qt.Orientation.Horizontal, {self.plot: 440, self.notes: 280})
        body = split(Qt.Orientation.Vertical, {self.table: 200, below: 200})
        self.setLayout(column(controls, (body, 1), margin=4, spacing=4))

        self.table.picked.connect(self._show_picked)
        self.table.customContextMenuRequested.connect(self._request_menu)
        self.accuracy.currentIndexChanged.connect(self._choose_accuracy)
        self.plot.on_click(self._pick_point)

    def refresh(self) -> None:
        document = self.document
        if document.opened is None:
            return
        entries = [Entry("Original", document.original, run=None)]
        entries += [Entry(run.name, run.measurement, run, document.is_stale(run)) for run in document.runs]
        self.table.show_rows(_columns(entries), entries)
        self.table.select(lambda entry: entry.run is not None and entry.run in (document.current, document.baseline))
        if document.measuring:
            self._measured_on.setText(f"On {document.measuring.description}")
        else:
            self._measured_on.setText("Add samples to measure accuracy")
        self.notes.setPlainText(_notes_text(document.current))
        self._draw(entries)

    def _plotted_figure(self, entries: list[Entry]) -> Figure:
        """The chosen accuracy, or the first that was measured if the chosen one was not. Offers all that were."""
        available = available_figures(_ACCURACIES, [entry.measurement for entry in entries]) or [SQNR]
        figure = self._chosen if self._chosen and self._chosen in available else available[0]
        with silenced(self.accuracy):
            self.accuracy.clear()
            for offered in available:
                self.accuracy.addItem(f"Plot: {offered.title}", offered)
            self.accuracy.setCurrentIndex(available.index(figure))
        return figure

    def _choose_accuracy(self) -> None:
        self._chosen = self.accuracy.currentData()
        self.invalidate()

    def _draw(self, entries: list[Entry]) -> None:
        figure = self._plotted_figure(entries)
        self._points = _plottable_points(entries, figure)
        self.plot.clear()
        self.plot.name_axes(left=figure.title + _AXIS_UNITS.get(figure.unit, ""))

        coordinates = [(point.kibibytes, point.accuracy) for point in self._points]
        front = [self._points[index] for index in pareto_front(coordinates)]
        self.plot.plot(
            [point.kibibytes for point in front],
            [point.accuracy for point in front],
            pen=pen(theme.BLUE, 1.5, dashed=True),
        )
        for point in self._points:
            self._draw_point(point, on_front=point in front)
        self._frame_and_label_points()

    def _draw_point(self, point: _Point, *, on_front: bool) -> None:
        run = point.entry.run
        if run and run is self.document.current:
            colour = theme.ORANGE
        elif on_front:
            colour = theme.BLUE
        else:
            colour = theme.GREY
        symbol = "o" if run else "s"
        self.plot.plot(
            [point.kibibytes], [point.accuracy], symbol=symbol, symbolSize=10, symbolBrush=colour, symbolPen=None
        )

    def _frame_and_label_points(self) -> None:
        if not self._points:
            self.plot.setRange(xRange=(0, 1), yRange=(0, 1))
            return
        lowest = min(point.accuracy for point in self._points)
        highest = max(point.accuracy for point in self._points)
        width = max(point.kibibytes for point in self._points) * 1.15
        height = max(highest - lowest, 1)
        self.plot.setRange(xRange=(0, width), yRange=(lowest - 0.15 * height, highest + 0.3 * height), padding=0)

        def collide(first: _Point, second: _Point) -> bool:
            near_in_size = abs(first.kibibytes - second.kibibytes) <= 0.13 * width
            return near_in_size and abs(first.accuracy - second.accuracy) <= 0.16 * height

        labelled: list[_Point] = []
        # Where labels would collide, the current run's wins.
        for point in sorted(self._points, key=lambda point: point.entry.run is not self.document.current):
            if not any(collide(point, other) for other in labelled):
                labelled.append(point)
                text = pg.TextItem(point.entry.short_name[:14], color=theme.quiet(), anchor=(0.9, 1.0))
                text.setPos(point.kibibytes, point.accuracy)
                self.plot.addItem(text)

    def _request_menu(self, position: QPoint) -> None:
        index = self.table.rowAt(position.y())
        run = self.table.rows[index].run if index >= 0 else None
        if run is None:
            return
        if run is not self.document.current:
            self.document.show(None, run)
        self.menu_requested.emit(self.table.viewport().mapToGlobal(position))

    def _show_picked(self) -> None:
        runs = [entry.run for entry in self.table.selected() if entry.run]
        if len(runs) == 1:
            self.document.show(None, runs[0])
        elif len(runs) == 2:
            self.document.show(runs[0], runs[1])

    def _pick_point(self, position: QPointF) -> None:
        pixel_width, pixel_height = self.plot.getViewBox().viewPixelSize()

        def pixels_away(point: _Point) -> float:
            across = abs(point.kibibytes - position.x()) / pixel_width
            down = abs(point.accuracy - position.y()) / pixel_height
            return float(across + down)

        nearest = min(self._points, key=pixels_away, default=None)
        if nearest and nearest.entry.run and pixels_away(nearest) < _CLICK_REACH:
            self.document.show(None, nearest.entry.run)
