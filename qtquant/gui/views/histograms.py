"""The selected layer's weights or activations, before and after on the same axes, and their error."""

import weakref
from collections.abc import Callable
from enum import Enum
from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QSpinBox, QStackedWidget

from qtquant.errors import QtquantError
from qtquant.graph import Model, Node
from qtquant.graph.operators import operator_of
from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import as_card, column, pane, row
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views import bins
from qtquant.gui.views.histogram_plot import HistogramPlot
from qtquant.gui.views.pane import Pane
from qtquant.gui.views.range_handles import RangeHandles
from qtquant.gui.widgets import Choice, Label, Mark, configured, heading, sentence, silenced, tip
from qtquant.measure.figures import db_text
from qtquant.measure.matching import aliases, counterpart
from qtquant.measure.noise import sqnr_of
from qtquant.numerics.arrays import Array
from qtquant.session.distributions import Distribution
from qtquant.wording import counted, number_text, percent_text
from qtquant.workspace import jobs
from qtquant.workspace.document import Change

_ALL_CHANNELS = -1
# The share at each end that may be left off the axis. Layers or channels of many scales have far longer tails.
_OUTLYING, _OUTLYING_OF_MANY_SCALES = 0.001, 0.01


class Subject(Enum):
    """The values are titles."""

    WEIGHTS = "Weights"
    CHANNELS = "Channel ranges"
    ACTIVATIONS = "Activations"


class Histograms(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.SELECTION, Change.STEP, Change.DATA)
        self.values: Distribution | None = None
        # What the user chose, which a layer without weights overrides for the while.
        self._wanted = Subject.WEIGHTS
        self._asked_for: object = None
        self.title, self.readout, self._error_title = heading(), Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        self._keys = Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        self.message = configured(Label(tone=Tone.QUIET, wrap=True), alignment=Qt.AlignmentFlag.AlignCenter)
        self.plot = HistogramPlot("Histogram before and after")
        self.error_plot = HistogramPlot("Histogram of the error")
        self.handles = RangeHandles(services, self.plot, self.readout)
        self._summary = ""
        self._build_controls()
        self._lay_out()
        self._connect()

    def _build_controls(self) -> None:
        self.subject = Choice("What to show", {subject: subject.value for subject in Subject})
        self.channel = QSpinBox(minimum=_ALL_CHANNELS, value=_ALL_CHANNELS, prefix="Channel ")
        configured(self.channel, specialValueText="All channels", accessibleName="Channel", keyboardTracking=False)
        self.log = configured(QCheckBox("Log"), toolTip=tip("Logarithmic heights show the tails."))
        self.whole = configured(QCheckBox("Outliers"), toolTip=tip("Stretch the axis to the farthest values."))
        self.noise = configured(QSlider(Qt.Orientation.Horizontal), maximum=100, value=100, fixedWidth=48)
        configured(
            self.noise,
            accessibleName="Quantization noise",
            toolTip=tip("How much of the rounding is applied, from none to all. It changes only this picture."),
        )

    def _lay_out(self) -> None:
        self._after_key = pane(row(Mark(Icon.DOT, theme.AFTER), self._keys[1], spacing=0))
        keys = row(Mark(Icon.DOT, theme.BEFORE), self._keys[0], 6, self._after_key, 10, spacing=0)
        main = column((self.plot, 1), row(keys, (self.readout, 1), self.handles.reset_button, spacing=0), spacing=2)
        error_foot = row(
            Mark(Icon.DOT, theme.ERROR), (self._error_title, 1), Label("Applied", Tone.QUIET), 4, self.noise, spacing=0
        )
        # Errors are small numbers with many digits, on a short axis.
        self.error_plot.getAxis("bottom").setTickDensity(0.6)
        self._error_side = pane(column((self.error_plot, 1), error_foot, spacing=2))
        self._pages = QStackedWidget()
        self._pages.addWidget(self.message)
        self._pages.addWidget(pane(row((main, 7), (self._error_side, 3), spacing=14)))
        as_card(
            self,
            row((self.title, 1), self.whole, self.log, self.channel, self.subject, spacing=8),
            (self._pages, 1),
            spacing=2,
        )

    def _connect(self) -> None:
        self.subject.activated.connect(self._choose_subject)
        for signal in (self.channel.valueChanged, self.noise.valueChanged, self.log.toggled, self.whole.toggled):
            signal.connect(self._draw)
        for plot in (self.plot, self.error_plot):
            plot.described.connect(self.readout.say)
            plot.pointer_left.connect(lambda: self.readout.say(self._summary))
        self.document.listen(self._draw, Change.RECIPE)

    def _choose_subject(self) -> None:
        self._wanted = self.subject.value
        self.invalidate()

    def _models(self) -> tuple[Model | None, Model | None]:
        """In place of the original comes the float model after fusion, whose weights the result's stand for."""
        document = self.document
        before, after = document.pair()
        run = document.current
        if run and after is run.model and not (document.baseline or document.step):
            return run.float_model, after
        return before, after

    def refresh(self) -> None:
        before, after = self._models()
        assert before is not None
        nodes = self.document.selected_in(after) or self.document.selected_in(before)
        node = nodes[-1] if nodes else None
        subject = self._wanted if node else Subject.WEIGHTS
        if node and not operator_of(node).weights:
            subject = Subject.ACTIVATIONS
        self.subject.choose(subject)
        self.subject.setVisible(node is not None)
        self.title.say(f"{subject.value} of {node.name if node else 'the whole model'}")
        # A run that is only renamed or ranked has the same values.
        models = [weakref.ref(model) for model in (before, after) if model]
        samples = [info.samples_id for info in self.document.data.values()] if subject is Subject.ACTIVATIONS else None
        wanted = models, node and node.name, samples
        if wanted == self._asked_for:
            self._draw()
            return
        self._asked_for, self.values = wanted, None
        self.handles.follow(None)
        if subject is Subject.ACTIVATIONS and node:
            self._request_activations(before, after, node)
        else:
            self._submit(jobs.view_weights, before, after, aliases(node) if node else ())

    def _submit(self, job: Callable[..., Distribution], *arguments: object) -> None:
        self.services.viewer.submit(job, *arguments, done=self._show_values, failed=self._show_failure, key="histogram")

    def _request_activations(self, before: Model, after: Model | None, node: Node) -> None:
        self.services.viewer.cancel("histogram")
        if not self.document.data or not node.outputs:
            self._show_message("Add samples to see what this layer computes.")
            return
        self._show_message("Running the samples…")
        twin = counterpart(after.main, aliases(node)) if after else None
        self.handles.follow(twin if self.document.current and after is self.document.current.model else None)
        inputs = self.document.inputs_for(self.document.current)
        self._submit(jobs.view_activations, inputs, before, after if twin else None, (twin or node).output)

    def _show_failure(self, error: QtquantError) -> None:
        self._show_message(sentence(str(error)))

    def _show_message(self, text: str) -> None:
        self.message.setText(text)
        self._pages.setCurrentWidget(self.message)
        for control in (self.channel, self.log, self.whole):
            control.hide()

    def _show_values(self, values: Distribution) -> None:
        if not values.sides:
            self._show_message("There are no weights here. Choose a layer's activations to see what it computes.")
            return
        self.values = values
        with silenced(self.channel):
            self.channel.setMaximum(min(map(len, values.sides)) - 1)
        self._pages.setCurrentIndex(1)
        self._draw()

    def _draw(self) -> None:
        values = self.values
        if values is None or not self.isVisible():
            return
        shows_ranges = self.subject.value is Subject.CHANNELS
        self.channel.setVisible(not shows_ranges and len(values.sides[0]) > 1)
        self.log.setVisible(not shows_ranges)
        self._error_side.setVisible(values.paired and not shows_ranges)
        self._name_sides(values)
        self.plot.showAxis("left", shows_ranges)
        if shows_ranges:
            self.whole.hide()
            self.handles.hide()
            sides = zip((values.before, values.after), (theme.BEFORE, theme.AFTER), strict=True)
            self.plot.show_ranges([(rows, colour) for rows, colour in sides if rows is not None])
            self._summary = "Each channel's lowest and highest weight"
        else:
            self._draw_histograms(values)
        self.readout.say(self._summary)

    def _name_sides(self, values: Distribution) -> None:
        left, right = self.document.sides()
        are_runs = left.run is not None and right is not None and not self.document.step
        self._keys[0].say(left.short_name if are_runs else "Before" if right else "Original")
        self._keys[1].say(right.short_name if are_runs and right else "After")
        self._after_key.setVisible(values.after is not None)

    def _draw_histograms(self, values: Distribution) -> None:
        is_whole = self.channel.value() == _ALL_CHANNELS or len(values.sides[0]) == 1
        channel = None if is_whole else self.channel.value()
        before, after = (
            None if rows is None else (rows if is_whole else rows[channel]).ravel()
            for rows in (values.before, values.after)
        )
        if values.paired and before is not None and after is not None and self.noise.value() < 100:
            after = before + self.noise.value() / 100 * (after - before)
        sides = [side for side in (before, after) if side is not None]
        step = values.step_of(channel)
        # The clipping limits belong in the picture, though no value may reach them.
        limits = np.multiply(values.codes, step) if step else None
        whole = bins.whole_span([*sides, *([] if limits is None else [limits]), *self.handles.places()])
        main = bins.main_span(sides[0], whole, _OUTLYING if self.document.selection else _OUTLYING_OF_MANY_SCALES)
        self.whole.setVisible(main != whole and not self.handles.can_drag)
        # A range's handles must be in sight.
        span = whole if self.whole.isChecked() or self.handles.can_drag else main
        edges = bins.bin_edges(span, sides[0].size, step)

        series = []
        if before is not None:
            series.append((bins.counted_in(before, edges, as_levels=self.document.baseline is not None), theme.BEFORE))
        if after is not None:
            series.append((bins.counted_in(after, edges, step, as_levels=True), theme.AFTER))
        self.plot.show_counts(series, span, log=self.log.isChecked())
        self.plot.show_outliers(sides[0])
        can_drag = limits is not None and self.handles.show(sides[0], (limits[0], limits[1]), values.codes)
        if step:
            self.plot.show_grid(step, values.codes, with_limits=not can_drag)
        self._summary = self.handles.hint if can_drag else _summary(values, sides[0], step)
        if values.paired and before is not None and after is not None:
            self.services.turns.add(partial(self._draw_error, before, after))

    def _draw_error(self, before: Array, after: Array) -> None:
        # A pass that fuses changes the weights, and not what the model computes.
        is_error = self.document.baseline is None and self.document.step is None
        error, subject = after - before, "Error" if is_error else "Difference"
        if not error.any():
            self.error_plot.show_message("None at all")
            self._error_title.say(subject)
            return
        span = bins.main_span(error, bins.whole_span([error]), _OUTLYING_OF_MANY_SCALES)
        counts = bins.counted_in(error, bins.bin_edges(span, error.size // 4, step=None))
        self.error_plot.show_counts([(counts, theme.ERROR)], span, log=self.log.isChecked())
        sqnr = sqnr_of(before, after)
        self._error_title.say(
            f"{subject} {percent_text(100 * 10 ** (-sqnr / 20))}",
            explanation=f"Of the values' own size: {db_text(sqnr)}. The largest is {number_text(np.abs(error).max())}.",
        )


def _summary(values: Distribution, before: Array, step: float | None) -> str:
    if values.steps is None:
        return ""
    lowest, highest = values.codes
    levels = counted(highest - lowest + 1, "level")
    if step is None:
        return f"{levels} in each channel; pick one to see them"
    clipped = np.mean((before < (lowest - 0.5) * step) | (before > (highest + 0.5) * step))
    return f"{levels}, {step:.3g} apart; {percent_text(100 * clipped)} clipped"
