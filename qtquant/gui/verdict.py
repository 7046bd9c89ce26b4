"""The current run's verdict, above every page, with buttons for what would change it."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from qtquant.findings import Code, Finding, Remedy
from qtquant.gui import theme
from qtquant.gui.widgets import button, configured, label, row, tip
from qtquant.measure.task_score import Grade
from qtquant.recipe.assignments import remedy_text
from qtquant.wording import capitalized
from qtquant.workspace.document import Change, Document

_COLOURS = {Grade.GOOD: theme.GREEN, Grade.DOUBTFUL: theme.ORANGE, Grade.BAD: theme.RED, Grade.UNMEASURED: theme.GREY}
_LONGEST_BUTTON = 34


class _Badge(QWidget):
    """The grade, as a word on its colour."""

    def __init__(self) -> None:
        super().__init__()
        self.grade = Grade.UNMEASURED
        self.setFont(label(bold=True).font())

    def show_grade(self, grade: Grade) -> None:
        self.grade, metrics = grade, self.fontMetrics()
        self.setAccessibleName(grade.title)
        self.setFixedSize(metrics.horizontalAdvance(grade.title) + 22, metrics.height() + 8)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(_COLOURS[self.grade]).darker(100 if self.grade is Grade.DOUBTFUL else 115))
            painter.drawRoundedRect(QRectF(self.rect()), self.height() / 2, self.height() / 2)
            painter.setPen(QColor("black" if self.grade is Grade.DOUBTFUL else "white"))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.grade.title)


class VerdictBar(QWidget):
    def __init__(
        self, document: Document, *, mend: Callable[[Remedy], None], answer: Callable[[Remedy], object]
    ) -> None:
        """`mend` applies a remedy and runs again. `answer` says what the model's task is, which needs no run."""
        super().__init__(visible=False, accessibleName="Verdict")
        self._document, self._mend, self._answer = document, mend, answer
        self._remedy: Remedy | None = None
        self.badge = _Badge()
        self.sentence = label(wrap=True)
        self.sentence.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.remedy_button = button("", self._take_remedy)
        self.task_button = QPushButton("What is this model?")
        self.task_menu = QMenu(self.task_button)
        self.task_button.setMenu(self.task_menu)
        layout = row(self.badge, (self.sentence, 1), self.task_button, self.remedy_button, spacing=10)
        layout.setContentsMargins(10, 6, 8, 6)
        self.setLayout(layout)
        document.listen(self._refresh, Change.RUNS)

    def _refresh(self) -> None:
        run = self._document.current
        self.setVisible(run is not None)
        if run is None:
            return
        verdict = run.verdict
        self.badge.show_grade(verdict.grade)
        # The badge says the sentence's first word.
        self.sentence.setText(capitalized(verdict.after_grade))
        questions = [finding for finding in run.findings if finding.code in (Code.UNSURE_TASK, Code.UNKNOWN_TASK)]
        self._ask(questions)
        remedies = verdict.cause.remedies if verdict.cause and verdict.cause not in questions else ()
        self._offer(remedies[0] if remedies and run.recipe else None)
        self.update()

    def _ask(self, questions: Sequence[Finding]) -> None:
        self.task_menu.clear()
        for question in questions:
            configured(self.task_button, toolTip=tip(question.text))
            for remedy in question.remedies:
                self.task_menu.addAction(remedy.title, partial(self._answer, remedy))
        self.task_button.setVisible(not self.task_menu.isEmpty())

    def _offer(self, remedy: Remedy | None) -> None:
        self._remedy = remedy
        self.remedy_button.setVisible(remedy is not None)
        if remedy:
            self.remedy_button.setText(remedy.title if len(remedy.title) <= _LONGEST_BUTTON else "Do that and run")
            self.remedy_button.setToolTip(tip(f"{remedy_text(remedy.title, remedy.values)}\n\nIt then runs again."))

    def _take_remedy(self) -> None:
        if self._remedy:
            self._mend(self._remedy)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.faded(_COLOURS[self.badge.grade], 28))
            painter.fillRect(0, self.height() - 1, self.width(), 1, theme.line())
