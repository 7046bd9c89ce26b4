"""The Samples page: those that changed most, each in the task's own picture, and the scores by class."""

from dataclasses import replace
from functools import cache, partial

from PySide6.QtCore import QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QAbstractItemView

from qtquant.errors import QtquantError
from qtquant.gui import theme
from qtquant.gui.layouts import GAP, Look, card, column, pane, row, split
from qtquant.gui.services import Services
from qtquant.gui.table import Column, Table
from qtquant.gui.theme import Tone
from qtquant.gui.views.answers import AnswerPanels
from qtquant.gui.views.change_column import change_column
from qtquant.gui.views.classes import ClassTable
from qtquant.gui.views.confusion import ConfusionMatrix
from qtquant.gui.views.pane import EmptyState, PagePane
from qtquant.gui.views.pictures import ClassName, paint_input
from qtquant.gui.widgets import Choice, Label, button, command_button, heading, sentence
from qtquant.measure.figures import db_text
from qtquant.measure.output_figures import at_outputs
from qtquant.measure.task_score import TaskScore
from qtquant.session.previews import InputView, SampleView
from qtquant.tasks import Metric
from qtquant.wording import counted
from qtquant.workspace import jobs
from qtquant.workspace.document import Change
from qtquant.workspace.sample_changes import SampleChanges
from qtquant.workspace.state import DataInfo

_THUMBNAIL = 34


class SamplesPage(PagePane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RUNS, Change.DATA)
        self.view: SampleView | None = None
        self._changes: SampleChanges | None = None
        # Those of the current run, if it was measured on these samples.
        self._scores: tuple[TaskScore, ...] = ()
        self._is_users_choice = False
        self._had_classes = True
        self._is_stale = False
        # By sample, for the set that they are of.
        self._thumbnails: dict[int, QIcon] = {}
        self._thumbnails_of: DataInfo | None = None

        # Its rows are the samples' indices.
        self.table = Table("Samples", widest_column=theme.lines(6.5), row_height=_THUMBNAIL + 4)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
        self.summary = Label(tone=Tone.QUIET)
        self.matrix, self.classes = ConfusionMatrix(), ClassTable()
        self.show_all_button = button("Show all", self.matrix.clearSelection, look=Look.LINK)
        self.panels, self._title, self.output = AnswerPanels(), heading(), Choice("Output", characters=10)
        self.matrix_title, self.classes_title = heading(), heading()
        self._matrix_note = Label(tone=Tone.QUIET)
        self._lay_out()

        self._thumbnail_timer = QTimer(self, singleShot=True, interval=60)
        self._thumbnail_timer.timeout.connect(self._request_thumbnails)
        self.table.verticalScrollBar().valueChanged.connect(lambda: self._thumbnail_timer.start())
        self.table.picked.connect(self._request_sample)
        self.matrix.cell_changed.connect(self._list_samples)
        self.output.activated.connect(self._draw_sample)
        self.output.activated.connect(self._show_by_class)

    def _lay_out(self) -> None:
        settings = self.services.settings
        listing = card(row(heading("Samples"), (self.summary, 1), self.show_all_button, spacing=10), (self.table, 1))
        shown = card(row((self._title, 1), self.output), (self.panels, 1))
        self._matrix_card = card(row(self.matrix_title, (self._matrix_note, 1), spacing=10), (self.matrix, 1))
        self._classes_card = card(self.classes_title, (self.classes, 1))
        self._by_class = pane(row((self._matrix_card, 5), (self._classes_card, 4), spacing=GAP))
        self._right = right = split(Qt.Orientation.Vertical, {shown: 300, self._by_class: 290}, (settings, "sample"))
        whole = split(Qt.Orientation.Horizontal, {listing: 330, right: 660}, (settings, "samples"))
        text = "With samples, this page shows what the original and the result make of each."
        add = command_button(self.services.commands["calibration"], look=Look.PRIMARY)
        self.set_content(column(whole), EmptyState("No samples yet", text, add))

    @property
    def has_content(self) -> bool:
        return self.document.measuring is not None

    def refresh(self) -> None:
        info = self.document.measuring
        if info is None:
            return
        if info is not self._thumbnails_of:
            self._thumbnails, self._thumbnails_of = {}, info
        left, right = self.document.sides()
        self._is_stale = any(side and side.run and self.document.is_stale(side.run) for side in (left, right))
        self._changes = changes = None if self._is_stale else SampleChanges.of(left, right, info.count)
        self._scores = right.measurement.scores if right and changes else ()

        has_classes = changes is not None and changes.has_classes
        if changes and right and has_classes:
            answers = replace(changes.right, original_classes=changes.left.classes)
            self.matrix.show_answers(answers, self._class_names(info, self._classifier))
            self._describe_matrix(changes, left.short_name, right.short_name)
        self._show_by_class()
        has_class_scores = any(score.by_class for score in self._scores)
        self._matrix_card.setVisible(has_classes)
        self._classes_card.setVisible(has_class_scores)
        self._by_class.setVisible(has_classes or has_class_scores)
        # Without a matrix, the pictures get the room.
        if has_classes != self._had_classes:
            self._right.setSizes([310, 280] if has_classes else [410, 180])
        self._had_classes = has_classes
        self._list_samples()

    @property
    def _classifier(self) -> int:
        """The place among the tasks of the one whose answers are listed: the first classifier."""
        return next((place for place, score in enumerate(self._scores) if score.metric is Metric.TOP1), 0)

    def _has_the_labels(self, task: int) -> bool:
        """Whether the samples' labels and class names are those of the task at that place."""
        return task == 0 or (task < len(self._scores) and self._scores[task].labelled)

    def _class_names(self, info: DataInfo, task: int) -> ClassName:
        return info.class_name if self._has_the_labels(task) else str

    def _show_by_class(self) -> None:
        """For the chosen output, or if that has no classes, for the first that has."""
        left, right = self.document.sides()
        chosen = self.output.value or 0
        candidates = *self._scores[chosen : chosen + 1], *self._scores
        score = next((score for score in candidates if score.by_class), None)
        if score and right:
            self.classes_title.say(at_outputs("By class", score.outputs))
            self.classes.show_scores(score, left, right)

    def _describe_matrix(self, changes: SampleChanges, left_name: str, right_name: str) -> None:
        confusion = self.matrix.confusion
        assert confusion is not None
        self.matrix_title.say(at_outputs("Confusion", self._scores[self._classifier].outputs if self._scores else ()))
        note = f"Rows: {'label' if changes.right.labels else left_name}. Columns: {right_name}."
        if len(confusion.classes) < confusion.all_classes:
            note = f"The {len(confusion.classes)} most confused. {note}"
        self._matrix_note.say(note, explanation=f"{note} Click a cell to list its samples.")

    def _list_samples(self) -> None:
        info, changes = self.document.measuring, self._changes
        if info is None:
            return
        cell = self.matrix.cell if changes and changes.has_classes else None
        samples = changes.most_changed_first() if changes else list(range(info.count))
        if changes and cell:
            samples = [sample for sample in samples if changes.cell_of(sample) == cell]
            true, given = map(self._class_names(info, self._classifier), cell)
            self.summary.say(f"{len(samples):,} of {true} taken for {given}")
        elif changes and changes.has_classes:
            self.summary.say(f"{sum(map(changes.is_changed, samples)):,} of {info.count:,} changed their answer")
        elif self._is_stale:
            self.summary.say("The run has not been measured on these")
        else:
            self.summary.say(f"{info.count:,}, the most changed first" if changes else counted(info.count, "sample"))
        self.show_all_button.setVisible(cell is not None)

        chosen = next((sample for sample in self.table.selected() if sample in samples), None)
        self.table.show_rows(self._columns(info), samples)
        # Once the user has moved on from the top, that sample stays.
        keeps_choice = chosen is not None and self.view is not None and self._is_users_choice
        self.table.select(lambda sample: sample == (chosen if keeps_choice else self.table.rows[0]))
        self._request_sample()
        self._thumbnail_timer.start()

    def _columns(self, info: DataInfo) -> list[Column]:
        if info.texts:
            columns = [Column("sample", "Sentence", info.texts.__getitem__, stretches=True, is_prose=True)]
        else:
            columns = [Column("sample", "Sample", partial(_short_name, info), icon=self._thumbnail, stretches=True)]
        changes = self._changes
        if changes is None:
            return columns
        if changes.has_classes:
            columns.append(_answer_column(changes, self._class_names(info, self._classifier)))
        elif changes.right.scores:
            explanation = "The change of the task's score on this sample alone, in points."
            columns.append(change_column(changes.score_change, explanation))
        return [*columns, _sqnr_column(changes.right.sqnr_db)]

    def _thumbnail(self, sample: int) -> QIcon:
        return self._thumbnails.get(sample, _blank())

    def _request_thumbnails(self) -> None:
        if self._thumbnails_of and self._thumbnails_of.texts:
            return
        table = self.table
        first = max(table.rowAt(0), 0)
        in_sight = table.rows[first : first + table.height() // _THUMBNAIL + 2]
        if self.document.measuring is self._thumbnails_of and (missing := set(in_sight) - self._thumbnails.keys()):
            self.services.viewer.submit(
                jobs.view_thumbnails,
                self.document.inputs(),
                sorted(missing),
                done=partial(self._keep_thumbnails, self._thumbnails_of),
                failed=self._show_failure,
                key="thumbnails",
            )

    def _keep_thumbnails(self, info: DataInfo | None, views: dict[int, InputView]) -> None:
        if info is self._thumbnails_of:
            self._thumbnails |= {sample: _icon_of(view) for sample, view in views.items()}
            self.table.viewport().update()

    def _request_sample(self) -> None:
        document, viewer = self.document, self.services.viewer
        samples = self.table.selected()
        self._is_users_choice = bool(samples) and samples[0] != self.table.rows[0]
        if not samples:
            viewer.cancel("sample")
            self._show_message("No such sample")
            return
        runs = [document.baseline, document.current] if document.current else [None]
        # The original is read at the shapes of what it stands beside.
        sides = [(document.inputs_for(run or document.current), run.file if run else None) for run in runs]
        viewer.submit(
            jobs.view_sample, sides, samples[0], done=self._show_sample, failed=self._show_failure, key="sample"
        )

    def _show_failure(self, error: QtquantError) -> None:
        self._show_message(sentence(str(error)))

    def _show_message(self, text: str) -> None:
        self.view = None
        self._title.say(text)
        self.output.hide()
        self.panels.show_nothing()

    def _show_sample(self, view: SampleView) -> None:
        self.view = view
        self.output.offer({place: answer.title for place, answer in enumerate(view.answers)}, self.output.value)
        self.output.setVisible(len(view.answers) > 1)
        self._draw_sample()

    def _draw_sample(self) -> None:
        view, info = self.view, self.document.measuring
        if view is None or info is None:
            return
        names = [side.short_name for side in self.document.sides() if side]
        name = view.input.name or f"Sample {view.index}"
        self._title.say(name if view.input.text is None else sentence(name))
        task = self.output.value
        sample = view.input if self._has_the_labels(task) else replace(view.input, label=None)
        self.panels.show_answer(sample, view.answers[task], names, self._class_names(info, task))


def _answer_column(changes: SampleChanges, class_name: ClassName) -> Column:
    before, after = changes.left.classes, changes.right.classes
    assert before is not None
    assert after is not None

    def text(sample: int) -> str:
        given = class_name(after[sample])
        mark = {True: "✓ ", False: "✗ ", None: ""}[changes.is_right(sample, changes.right)]
        return mark + (f"{class_name(before[sample])} → {given}" if changes.is_changed(sample) else given)

    def tone(sample: int) -> Tone:
        """A changed answer is good news if it is now right, and bad if it was."""
        if not changes.is_changed(sample):
            return Tone.QUIET
        if changes.is_right(sample, changes.right):
            return Tone.GOOD
        return Tone.BAD if changes.is_right(sample, changes.left) else Tone.PLAIN

    return Column("answer", "Answer", text, tone=tone, widest=theme.lines(10))


def _sqnr_column(sqnr_db: list[float]) -> Column:
    explanation = "Signal to noise of its outputs, against the original's."
    return Column("sqnr", "SQNR", lambda sample: db_text(sqnr_db[sample]), sqnr_db.__getitem__, explanation)


def _short_name(info: DataInfo, sample: int) -> str:
    return info.names[sample].rpartition("/")[2] if info.names else str(sample)


@cache
def _blank() -> QIcon:
    return QIcon(_empty_pixmap())


def _empty_pixmap() -> QPixmap:
    pixmap = QPixmap(2 * _THUMBNAIL, 2 * _THUMBNAIL)
    pixmap.fill(Qt.GlobalColor.transparent)
    return pixmap


def _icon_of(view: InputView) -> QIcon:
    pixmap = _empty_pixmap()
    with QPainter(pixmap) as painter:
        paint_input(painter, QRectF(pixmap.rect()), view)
    icon = QIcon(pixmap)
    # Qt would otherwise tint it in a selected row.
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
