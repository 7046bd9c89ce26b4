"""The samples as the model sees them, with both models' answers."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QAbstractItemView, QSplitter, QStackedWidget

from qtquant.data.labels import UNLABELLED
from qtquant.data.shapes import is_channels_first
from qtquant.errors import QtquantError
from qtquant.gui import theme
from qtquant.gui.plots import Plot, pen
from qtquant.gui.runner import Runner
from qtquant.gui.table import Column, Table
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import ElidedLabel, choice, column, pane, row, sentence, silenced
from qtquant.measure.figures import db_text
from qtquant.measure.outputs import Answers, class_count
from qtquant.numerics.arrays import Array
from qtquant.wording import counted
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.state import SampleView

_TOP_CLASSES, _MATRIX_CLASSES, _CURVE_POINTS = 5, 40, 2000


def as_image(values: Array) -> Array | None:
    """Height × width, with or without three colours; None for what is better drawn as a curve."""
    values = np.squeeze(np.moveaxis(values, 1, -1) if is_channels_first(values.shape) else values).astype(np.float32)
    if values.ndim == 3 and min(values.shape[:2]) >= 8:
        return np.asarray(values[..., :3] if values.shape[2] in (3, 4) else values.max(2))
    return (
        values if values.ndim == 2 and min(values.shape) >= 8 and max(values.shape) <= 16 * min(values.shape) else None
    )


def _add_curve(plot: Plot, values: Array, colour: str) -> None:
    plot.plot(
        values.ravel().astype(float),
        pen=pen(colour),
        antialias=values.size < _CURVE_POINTS,
        autoDownsample=True,
        connect="finite",
    )
    plot.getAxis("bottom").setTicks([[(0, "0"), (values.size * 4 // 5, str(values.size * 4 // 5))]])


def _draw(plot: Plot, title: str, values: Array, colour: str, levels: tuple[float, float] | None = None) -> None:
    image = as_image(np.nan_to_num(values))
    plot.clear()
    plot.caption(title)
    plot.showAxes((image is None, False, False, image is None))
    plot.invertY(image is not None)
    plot.setAspectLocked(image is not None)
    if image is not None:
        low, high = levels or (float(image.min()), float(image.max()))
        plot.addItem(pg.ImageItem(image, levels=(low, high if high > low else low + 1)))
    else:
        _add_curve(plot, values, colour)
    plot.enableAutoRange()


class SamplesPane(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.DATA)
        self._runner = runner
        self.view: SampleView | None = None
        self.table, self._summary = Table("Samples", 110), ElidedLabel(quiet=True)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.mode, self.output = choice("What to show", ["Sample", "Confusion matrix"]), choice("Output", characters=8)
        self.input, self.classes, self.matrix = Plot("Input"), Plot("The likeliest classes"), Plot("Confusion matrix")
        self.outputs = [Plot(name) for name in ("Original output", "Result's output", "Difference")]
        self._answer, self._pages = QStackedWidget(), QStackedWidget()
        self._answer.addWidget(self.classes)
        self._answer.addWidget(pane(row(*self.outputs, spacing=2)))
        self._pages.addWidget(pane(column((self.input, 1), (self._answer, 1), spacing=2)))
        self._pages.addWidget(self.matrix)
        splitter = QSplitter()
        splitter.addWidget(self.table)
        splitter.addWidget(self._pages)
        self._splitter = splitter
        self.setLayout(column(row((self._summary, 1), self.output, self.mode), (splitter, 1), margin=4, spacing=4))
        self._cells: tuple[list[int], Array] = [], np.zeros((0, 0))
        self.classes.setMouseEnabled(False, False)
        self.table.picked.connect(self._request)
        self.mode.currentIndexChanged.connect(self._pages.setCurrentIndex)
        self.output.activated.connect(self._draw_sample)
        self.matrix.on_pointer("moved", self._read_cell)

    def _class_name(self, index: int) -> str:
        names = self.document.measuring.class_names if self.document.measuring else {}
        return "–" if index == UNLABELLED else names.get(index, str(index))

    def refresh(self) -> None:
        info, run = self.document.measuring, self.document.current
        count, answers = info.count if info else 0, run.measurement.answers if run else None
        answers = answers if answers and len(answers.sqnr_db) == count else None
        classifies = bool(answers and answers.classes and len(answers.classes) == count)
        columns = [Column("Sample", lambda at: info.names[at] if info and info.names else str(at))]
        order, differing = list(range(count)), 0
        if answers and classifies:
            for title, classes in (
                ("Label", answers.labels),
                ("Original", answers.original_classes),
                ("Result", answers.classes),
            ):
                columns += (
                    [Column(title, partial(self._class_at, classes), bold=partial(self._differs, answers, title))]
                    if classes
                    else []
                )
            differing = int(np.not_equal(answers.classes or [], answers.original_classes or []).sum())
        if answers:
            columns.append(Column("SQNR", lambda at: db_text(answers.sqnr_db[at]), answers.sqnr_db.__getitem__))
            order.sort(key=lambda at: (not (classifies and self._differs(answers, "Result", at)), answers.sqnr_db[at]))
        self.table.show_rows(columns, order)
        self.table.select(lambda at: at == order[0])
        summary = (
            f"{info.description}, spanning {info.value_range[0]:.4g} to {info.value_range[1]:.4g}"
            if info
            else "Add samples with Data."
        )
        self._summary.setText(summary + f"; {counted(differing, 'disagreement')}" * classifies)
        self.mode.setCurrentIndex(self.mode.currentIndex() * classifies)
        self.mode.setVisible(classifies)
        self._pages.setVisible(bool(count))
        self.input.clear()
        needed = self.table.horizontalHeader().length() + 22
        self._splitter.setSizes([needed, max(self.width() - needed, needed // 2)])
        if answers and classifies:
            self._draw_matrix(answers)
        self._request()

    def _class_at(self, classes: list[int], at: int) -> str:
        return self._class_name(classes[at])

    def _differs(self, answers: Answers, title: str, at: int) -> bool:
        return title == "Result" and bool(
            answers.classes and answers.original_classes and answers.classes[at] != answers.original_classes[at]
        )

    def _request(self) -> None:
        run, self.view = self.document.current, None
        self.output.hide()
        self._runner.cancel("sample")
        for at in self.table.selected():
            self._runner.submit(
                jobs.view_sample,
                self.document.inputs(),
                run and run.model,
                at,
                done=self._arrived,
                failed=self._failed,
                key="sample",
            )

    def _failed(self, error: QtquantError) -> None:
        self._summary.setText(sentence(str(error)))

    def _arrived(self, view: SampleView) -> None:
        self.view, chosen = view, self.output.currentText()
        with silenced(self.output):
            self.output.clear()
            self.output.addItems(list(view.expected))
            self.output.setCurrentText(chosen)
        self.output.setVisible(len(view.expected) > 1)
        self._draw_sample()

    def _draw_sample(self) -> None:
        if self.view is None:
            return
        values = next(iter(self.view.inputs.values()))
        _draw(self.input, f"Input, {float(values.min()):.3g} to {float(values.max()):.3g}", values, theme.BLUE)
        expected, actual = (
            self.view.expected[self.output.currentText()].astype(float),
            self.view.actual.get(self.output.currentText()),
        )
        classifies = self.document.source and class_count(self.document.source.model, False) and expected.size > 1
        self._answer.setCurrentIndex(0 if classifies else 1)
        if classifies:
            self._draw_classes(expected.ravel(), None if actual is None else actual.ravel())
        else:
            self._draw_outputs(expected, actual)

    def _draw_outputs(self, expected: Array, actual: Array | None) -> None:
        """Images stand side by side on one grey scale, and curves lie on top of each other."""
        original, result, difference = self.outputs
        levels, images = (float(expected.min()), float(expected.max())), as_image(expected) is not None
        _draw(original, "Original", expected, theme.BEFORE, levels)
        result.setVisible(images and actual is not None)
        difference.setVisible(actual is not None)
        if actual is None:
            return
        _draw(difference, "Difference", actual.reshape(expected.shape) - expected, theme.ERROR)
        if images:
            _draw(result, "Result", actual, theme.AFTER, levels)
        else:
            original.caption("Original (blue), result")
            _add_curve(original, actual, theme.AFTER)

    def _draw_classes(self, expected: Array, actual: Array | None) -> None:
        top = np.argsort(-np.maximum(expected, expected if actual is None else actual))[:_TOP_CLASSES]
        self.classes.clear()
        self.classes.invertY(True)
        self.classes.legend((-4, -4))
        for values, name, colour, shift in (
            (expected, "Original", theme.BEFORE, -0.38),
            (actual, "Result", theme.AFTER, 0),
        ):
            if values is None:
                continue
            self.classes.addItem(
                pg.BarGraphItem(
                    x0=0,
                    x1=values[top],
                    y0=np.arange(len(top)) + shift,
                    height=0.38,
                    brush=colour,
                    pen=pg.mkPen(None),
                    name=name,
                )
            )
        self.classes.getAxis("left").setTicks(
            [[(at, self._class_name(int(index))[:16]) for at, index in enumerate(top)]]
        )
        self.classes.enableAutoRange()

    def _draw_matrix(self, answers: Answers) -> None:
        truth, picks = np.array(answers.labels or answers.original_classes), np.array(answers.classes)
        truth, picks = truth[truth != UNLABELLED], picks[truth != UNLABELLED]
        # Of many classes, those that are confused most.
        classes, mistakes = np.unique([*truth, *picks]), np.concatenate([truth[truth != picks], picks[truth != picks]])
        shown = sorted(
            sorted(classes.tolist(), key=lambda index: -np.count_nonzero(mistakes == index))[:_MATRIX_CLASSES]
        )
        inside = np.isin(truth, shown) & np.isin(picks, shown)
        counts = np.zeros((len(shown), len(shown)), int)
        np.add.at(counts, (np.searchsorted(shown, truth[inside]), np.searchsorted(shown, picks[inside])), 1)
        self._cells = shown, counts
        self.matrix.clear()
        self.matrix.invertY(True)
        self.matrix.name_axes(left="Label" if answers.labels else "Original", bottom="Result")
        self.matrix.caption(
            f"The {len(shown)} most confused of {len(classes)} classes" if len(shown) < len(classes) else ""
        )
        image = pg.ImageItem(np.sqrt(counts), levels=(0, max(counts.max(initial=0), 1) ** 0.5))
        image.setColorMap(pg.ColorMap([0, 1], [theme.base(), theme.BLUE]))
        self.matrix.addItem(image)
        for (y, x), count in np.ndenumerate(counts if len(shown) <= 12 else np.zeros((0, 0))):
            if count:
                text = pg.TextItem(str(count), "white" if count > counts.max() / 3 else theme.text(), anchor=(0.5, 0.5))
                text.setPos(x + 0.5, y + 0.5)
                self.matrix.addItem(text)
        # Names would not fit along the bottom, so the left says which number each has.
        left = [f"{self._class_name(index)[:12]} {index}".removeprefix(f"{index} ") for index in shown]
        for side, texts, most in (
            ("left", left, 20),
            ("bottom", list(map(str, shown)), 24 // len(str(max(shown, default=0)))),
        ):
            self.matrix.getAxis(side).setStyle(tickLength=0)
            self.matrix.getAxis(side).setTicks(
                [[(at + 0.5, text) for at, text in enumerate(texts)][:: len(shown) // most + 1]]
            )
        self.matrix.setRange(xRange=(0, len(shown)), yRange=(0, len(shown)), padding=0)

    def _read_cell(self, place: QPointF) -> None:
        (shown, counts), x, y = self._cells, int(place.x()), int(place.y())
        if 0 <= x < len(shown) and 0 <= y < len(shown):
            truth, pick = self._class_name(shown[y]), self._class_name(shown[x])
            self._summary.setText(f"{counted(int(counts[y, x]), 'sample')} of {truth} taken for {pick}")
