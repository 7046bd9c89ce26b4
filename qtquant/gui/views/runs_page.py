"""The Runs page: size against score, all runs in a table, and what differs between two recipes."""

import math

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QCheckBox

from qtquant.gui import theme
from qtquant.gui.choices import device_title
from qtquant.gui.grades import standing_of
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import GAP, card, column, pane, row, split
from qtquant.gui.services import Services
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.gui.views.pane import EmptyState, PagePane
from qtquant.gui.views.tradeoff import Point, Tradeoff
from qtquant.gui.widgets import Choice, Label, command_button, heading
from qtquant.measure.figures import (
    DEVICE_TIME,
    HEADLINE_FIGURES,
    LATENCY,
    MODEL_FIGURES,
    OPERATORS,
    SQNR,
    Figure,
    Unit,
    available_figures,
)
from qtquant.measure.measurement import Measurement
from qtquant.measure.output_figures import figures_by_output, score_figure, score_figures
from qtquant.measure.run import Run
from qtquant.measure.task_score import Grade, TaskScore
from qtquant.recipe import Recipe
from qtquant.workspace.differences import figure_differences, setting_differences
from qtquant.workspace.document import Change
from qtquant.workspace.sides import Side, operator_count
from qtquant.workspace.standing import flash_bytes, ram_bytes

_SHORT_TITLES = {LATENCY: "Time here", DEVICE_TIME: "Device time"}
_AXIS_UNITS = {Unit.DECIBELS: " dB", Unit.PERCENT: "%"}
# Every percentage lies below this. An SQNR above it is as good as exact, and would flatten the plot.
_HIGHEST_PLOTTED = 100.1


def _figure_column(figure: Figure, sides: list[Side]) -> Column:
    if figure is OPERATORS:
        counts = {side: operator_count(side.model) for side in sides}
        return Column(figure, figure.title, lambda side: f"{counts[side]:,}", counts.get, "As in the graph.")
    return Column(
        key=figure,
        title=_SHORT_TITLES.get(figure, figure.title),
        text=lambda side: figure.text(side.measurement),
        value=lambda side: figure.of(side.measurement),
        explanation=figure.explanation,
    )


class RunsPage(PagePane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.DATA, Change.RECIPE)
        commands = services.commands
        # Its rows are `Side`s.
        self.table = Table("Runs", widest_column=theme.lines(15))
        self.frozen_column = self.table.freeze_first_column()
        self.plot, self.accuracy = Tradeoff(), Choice("Score to plot")
        self.memory = Choice("Memory to plot", {"flash": "Flash", "ram": "RAM"})
        self.differences = Table("Differences", theme.lines(8))
        self._differences_note = Label(tone=Tone.QUIET, wrap=True)
        self._differences_title, self.all_figures = heading(), QCheckBox("All figures")
        self._measured_on = Label(tone=Tone.QUIET)
        self.buttons = {
            name: command_button(commands[name]) for name in ("rename", "pin", "delete", "outside", "presets")
        }

        plot = card(
            row(
                heading("Size against score"), Label("✕ marks a bad run", Tone.QUIET), None, self.accuracy, self.memory
            ),
            (self.plot, 1),
        )
        recipes = card(self._differences_title, self._differences_note, (self.differences, 1))
        table = card(
            row(heading("Runs"), 4, (self._measured_on, 1), self.all_figures, 4, *self.buttons.values()),
            (self.table, 1),
        )
        top = pane(row((plot, 7), (recipes, 4), spacing=GAP))
        body = split(Qt.Orientation.Vertical, {top: 320, table: 270}, (services.settings, "runs"))
        empty = EmptyState.before_a_run(services, "Every run is kept here, to set its size against its score.")
        self.set_content(column(body), empty)
        self._connect()

    def _connect(self) -> None:
        self.all_figures.toggled.connect(self.invalidate)
        self.table.picked.connect(self._show_picked)
        self.table.customContextMenuRequested.connect(self._show_menu)
        self.table.doubleClicked.connect(self._rename)
        self.plot.picked.connect(lambda run: self.document.show(self.document.baseline, run))
        for box in (self.accuracy, self.memory):
            box.activated.connect(self.invalidate)

    def release(self) -> None:
        self.table.show_rows([], [])
        self.plot.show_points([], budget=None, good=None)

    def refresh(self) -> None:
        document = self.document
        if document.current is None:
            return
        sides = [document.side(run) for run in (None, *document.listed_runs)]
        self.table.show_rows(self._columns(sides), sides)
        self.table.select(lambda side: side.run is not None and side.run in (document.current, document.baseline))
        info = document.measuring
        self._measured_on.say(f"on {info.description}" if info else "Add samples to measure their accuracy")
        self.buttons["pin"].setText("Unpin" if document.current.pinned else "Pin")
        self._draw(sides, document.current)
        self._show_differences(document.current)

    def _columns(self, sides: list[Side]) -> list[Column]:
        measurements = [side.measurement for side in sides]
        wanted = figures_by_output(HEADLINE_FIGURES, measurements)
        if self.all_figures.isChecked():
            wanted += MODEL_FIGURES
        figures = available_figures(list(dict.fromkeys(wanted)), measurements)
        standings = {side: standing_of(side.run, self.document) if side.run else ("–", Tone.QUIET) for side in sides}
        devices = {side: _device_text(side) for side in sides}
        on_several = len({devices[side] for side in sides if side.run}) > 1
        return [
            Column(
                "name", "Model", lambda side: side.name, icon=self._icon_of, stretches=not self.all_figures.isChecked()
            ),
            Column("verdict", "Verdict", lambda side: standings[side][0], tone=lambda side: standings[side][1]),
            *([Column("device", "Device", devices.__getitem__, widest=theme.lines(11))] if on_several else []),
            *(_figure_column(figure, sides) for figure in figures),
        ]

    def _is_compared(self, side: Side) -> bool:
        return side.run is self.document.current or side.run is self.document.baseline

    def _colour_of(self, side: Side) -> str:
        if side.run is self.document.current:
            return theme.AFTER
        return theme.BEFORE if side.run is self.document.baseline else theme.GREY

    def _icon_of(self, side: Side) -> QIcon:
        return (Icon.PIN if side.run and side.run.pinned else Icon.DOT).coloured(self._colour_of(side))

    def _draw(self, sides: list[Side], current: Run) -> None:
        measurements = [side.measurement for side in sides if side.run]
        figures = available_figures([*score_figures(measurements), SQNR], measurements) or [SQNR]
        self.accuracy.offer({figure: figure.title for figure in figures}, self.accuracy.value)
        figure, shows_flash = self.accuracy.value, self.memory.value == "flash"
        # Where labels have no room, the two that are compared keep theirs.
        ordered = sorted(sides, key=lambda side: (not self._is_compared(side), side.run is not current))
        points = [point for side in ordered if (point := self._point(side, figure, shows_flash=shows_flash))]
        # The budget is the present device's, so that runs that were made for another can be held to it.
        budgets = self.document.budgets
        budget = (budgets.flash if shows_flash else budgets.ram) if budgets else None
        score = _plotted_score(current.measurement, figure)
        good = score.levels.good if score and score.levels.good > 0 else None
        self.plot.set_unit("left", _AXIS_UNITS.get(figure.unit, ""))
        self.plot.show_points(points, budget=budget, good=good)

    def _point(self, side: Side, figure: Figure, *, shows_flash: bool) -> Point | None:
        value = figure.of(side.measurement)
        size = flash_bytes(side.measurement) if shows_flash else ram_bytes(side.measurement)
        if value is None or value >= _HIGHEST_PLOTTED or size is None:
            return None
        score = _plotted_score(side.measurement, figure)
        margin = score.margin if score and self._is_compared(side) else 0
        ceiling = 100 if score and not score.metric.in_decibels else math.inf
        is_bad = side.run is not None and side.run.verdict.grade is Grade.BAD
        return Point(side, size, value, margin, self._colour_of(side), is_bad, ceiling)

    def _show_differences(self, current: Run) -> None:
        """The original has no recipe, so the run before stands in for it, or for the first run its preset."""
        document = self.document
        earlier = [run for run in document.runs[: document.runs.index(current)] if run.recipe]
        other = document.baseline or (earlier[-1] if earlier else None)
        left_name, note, found = other.short_name if other else "", "", []
        if current.recipe is None or (other and other.recipe is None):
            note = "Another tool's file has no recipe."
        elif other and other.recipe:
            found = setting_differences(other.recipe, current.recipe)
            note = "" if found else "They have the same settings."
        else:
            left_name = current.recipe.nearest_preset()[0]
            found = setting_differences(Recipe.preset(left_name), current.recipe)
            note = "" if found else f"It has the settings of the preset {left_name}."
        if other:
            found += figure_differences(other, current)
        self._differences_title.say("Since the run before" if other and not document.baseline else "What differs")
        self._differences_note.say(note)
        self._differences_note.setVisible(bool(note))
        self.differences.horizontalHeader().setVisible(bool(found))
        columns = [
            Column("subject", "", lambda each: each.subject, bold=lambda each: not each.is_effect, stretches=True),
            Column("left", left_name, lambda each: each.left, tone=lambda each: Tone.QUIET),
            Column("right", current.short_name, lambda each: each.right),
        ]
        self.differences.show_rows(columns, found)

    def _show_menu(self, point: QPoint) -> None:
        index = self.table.rowAt(point.y())
        if index >= 0 and (run := self.table.rows[index].run):
            self.document.show(self.document.baseline, run)
            self.services.menus.of_run.popup(self.table.viewport().mapToGlobal(point))

    def _rename(self) -> None:
        if any(side.run for side in self.table.selected()):
            self.services.commands["rename"].trigger()

    def _show_picked(self) -> None:
        runs = [side.run for side in self.table.selected() if side.run]
        if len(runs) == 1:
            self.document.show(None, runs[0])
        elif len(runs) == 2:
            self.document.show(*sorted(runs, key=lambda run: run.id))


def _plotted_score(measurement: Measurement, figure: Figure) -> TaskScore | None:
    return next((score for score in measurement.scores if score_figure(score) is figure), None)


def _device_text(side: Side) -> str:
    if side.run is None or side.run.recipe is None:
        return "–"
    budgets = side.measurement.budgets
    return (budgets and budgets.board) or device_title(side.run.recipe.target)
