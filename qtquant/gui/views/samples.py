"""The table of samples with both models' answers, beside the chosen sample or the confusion matrix."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QAbstractItemView, QSplitter, QStackedWidget

from qtquant.data.labels import UNLABELLED
from qtquant.errors import QtquantError
from qtquant.gui.runner import Runner
from qtquant.gui.table import Column, Table
from qtquant.gui.views.classes import ClassTable
from qtquant.gui.views.confusion import ConfusionMatrix
from qtquant.gui.views.pane import Pane
from qtquant.gui.views.sample_plots import SamplePlots
from qtquant.gui.widgets import ElidedLabel, choice, column, row, sentence, silenced
from qtquant.measure.figures import db_text
from qtquant.measure.scores import Answers
from qtquant.session.previews import SampleView
from qtquant.wording import counted
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document


def _classifies(answers: Answers) -> bool:
    """Whether there is exactly one class for each sample."""
    return bool(answers.classes and len(answers.classes) == len(answers.sqnr_db))


def _disagreements(answers: Answers) -> set[int]:
    """The samples to which the result gives another class than the original does."""
    if not _classifies(answers):
        return set()
    pairs = zip(answers.classes or (), answers.original_classes or (), strict=False)
    return {sample for sample, (result, original) in enumerate(pairs) if result != original}


def _worst_first(answers: Answers) -> list[int]:
    """All samples: the disagreements and then the rest, each by rising SQNR."""
    disagreements = _disagreements(answers)
    return sorted(
        range(len(answers.sqnr_db)), key=lambda sample: (sample not in disagreements, answers.sqnr_db[sample])
    )


def _answer_columns(answers: Answers, class_name: Callable[[int], str]) -> list[Column]:
    def class_text(classes: list[int], sample: int) -> str:
        return class_name(classes[sample])

    columns = []
    if answers.classes and _classifies(answers):
        if answers.labels:
            columns.append(Column("label", "Label", partial(class_text, answers.labels)))
        if answers.original_classes:
            columns.append(Column("original", "Original", partial(class_text, answers.original_classes)))
        disagreements = _disagreements(answers)
        columns.append(
            Column(
                "result", "Result", partial(class_text, answers.classes), bold=lambda sample: sample in disagreements
            )
        )
    sqnr_db = answers.sqnr_db
    columns.append(Column("sqnr_db", "SQNR", lambda sample: db_text(sqnr_db[sample]), lambda sample: sqnr_db[sample]))
    return columns


class SamplesPane(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RUNS, Change.DATA)
        self._runner = runner
        self.view: SampleView | None = None
        # Its rows are the samples' indices.
        self.table = Table("Samples", widest_column=110)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self._summary = ElidedLabel(quiet=True)
        self.mode = choice("What to show")
        self.output = choice("Output", characters=8)
        self.plots = SamplePlots(self._class_name)
        self.matrix = ConfusionMatrix(self._class_name, self._summary.setText)
        self.classes = ClassTable()
        self._lay_out()

        self.table.picked.connect(self._request_sample)
        self.mode.currentIndexChanged.connect(self._show_page)
        self.output.activated.connect(self._draw_sample)

    def _lay_out(self) -> None:
        self._pages = QStackedWidget()
        self._pages.addWidget(self.plots)
        self._pages.addWidget(self.matrix)
        self._pages.addWidget(self.classes)
        self._splitter = QSplitter()
        self._splitter.addWidget(self.table)
        self._splitter.addWidget(self._pages)
        controls = row((self._summary, 1), self.output, self.mode)
        self.setLayout(column(controls, (self._splitter, 1), margin=4, spacing=4))

    def _class_name(self, index: int) -> str:
        if index == UNLABELLED:
            return "–"
        names = self.document.measuring.class_names if self.document.measuring else {}
        return names.get(index, str(index))

    def _sample_count(self) -> int:
        return self.document.measuring.count if self.document.measuring else 0

    def _answers(self) -> Answers | None:
        """The current run's answers, unless they are to another number of samples than are open."""
        run = self.document.current
        answers = run.measurement.answers if run else None
        if answers and len(answers.sqnr_db) == self._sample_count():
            return answers
        return None

    def refresh(self) -> None:
        answers = self._answers()
        classifies = answers is not None and _classifies(answers)
        self._fill_table(answers)
        self._summary.setText(self._summary_text(answers))
        scores = self.document.current.measurement.scores if self.document.current and answers else ()
        score = next((score for score in scores if score.by_class), None)
        self._offer_pages(confusion=classifies, by_class=score is not None)
        if score:
            self.classes.show_score(score)
        self._pages.setVisible(self._sample_count() > 0)
        self.plots.input.clear()
        self._make_room_for_table()
        if answers and classifies:
            self.matrix.show_answers(answers)
        self._request_sample()

    def _offer_pages(self, *, confusion: bool, by_class: bool) -> None:
        chosen = self.mode.currentText()
        with silenced(self.mode):
            self.mode.clear()
            self.mode.addItem("Sample", self.plots)
            if confusion:
                self.mode.addItem("Confusion matrix", self.matrix)
            if by_class:
                self.mode.addItem("By class", self.classes)
            self.mode.setCurrentIndex(max(self.mode.findText(chosen), 0))
        self.mode.setVisible(self.mode.count() > 1)
        self._show_page()

    def _show_page(self) -> None:
        self._pages.setCurrentWidget(self.mode.currentData())

    def _fill_table(self, answers: Answers | None) -> None:
        names = self.document.measuring.names if self.document.measuring else ()
        columns = [Column("sample", "Sample", lambda sample: names[sample] if names else str(sample))]
        if answers:
            columns += _answer_columns(answers, self._class_name)
            samples = _worst_first(answers)
        else:
            samples = list(range(self._sample_count()))
        self.table.show_rows(columns, samples)
        self.table.select(lambda sample: sample == samples[0])

    def _summary_text(self, answers: Answers | None) -> str:
        data = self.document.measuring
        if data is None:
            return "Add samples with Data."
        low, high = data.value_range
        text = f"{data.description}, spanning {low:.4g} to {high:.4g}"
        if answers and _classifies(answers):
            text += f"; {counted(len(_disagreements(answers)), 'disagreement')}"
        return text

    def _make_room_for_table(self) -> None:
        # The frame and the scroll bar come on top of the columns.
        table_width = self.table.horizontalHeader().length() + 22
        self._splitter.setSizes([table_width, max(self.width() - table_width, table_width // 2)])

    def _request_sample(self) -> None:
        run = self.document.current
        self.view = None
        self.output.hide()
        self._runner.cancel("sample")
        for sample in self.table.selected():
            self._runner.submit(
                jobs.view_sample,
                self.document.inputs_for_current(),
                run.file if run else None,
                sample,
                done=self._show_sample,
                failed=self._show_failure,
                key="sample",
            )

    def _show_failure(self, error: QtquantError) -> None:
        self._summary.setText(sentence(str(error)))

    def _show_sample(self, view: SampleView) -> None:
        self.view = view
        chosen_output = self.output.currentData()
        with silenced(self.output):
            self.output.clear()
            for name in view.expected:
                self.output.addItem(name, name)
            self.output.setCurrentIndex(max(self.output.findData(chosen_output), 0))
        self.output.setVisible(len(view.expected) > 1)
        self._draw_sample()

    def _draw_sample(self) -> None:
        if self.view is None:
            return
        first_input = next(iter(self.view.inputs.values()))
        self.plots.show_input(first_input)
        output_name = self.output.currentData()
        expected = self.view.expected[output_name].astype(float)
        actual = self.view.actual.get(output_name)
        if output_name in self.view.class_scores:
            self.plots.show_classes(expected, actual)
        else:
            self.plots.show_outputs(expected, actual)
