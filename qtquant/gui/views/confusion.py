"""A classifier's confusion matrix, whose cells pick samples."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from qtquant.gui import theme
from qtquant.gui.layouts import Look, styled
from qtquant.gui.widgets import configured, font, silenced, tip
from qtquant.measure.confusion import Confusion
from qtquant.measure.scores import Answers
from qtquant.wording import counted, shortened

_MOST_CLASSES = 12
_LONGEST_NAME = 14
# One mistake among hundreds must still be seen.
_FAINTEST = 0.22


class ConfusionMatrix(QTableWidget):
    cell_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        configured(styled(self, Look.MATRIX), accessibleName="Confusion matrix", tabKeyNavigation=False)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setFont(font(larger=0.9))
        for header in (self.horizontalHeader(), self.verticalHeader()):
            configured(header, minimumSectionSize=theme.lines(0.9), highlightSections=False, sectionsClickable=False)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.confusion: Confusion | None = None
        self.itemSelectionChanged.connect(self.cell_changed)

    @property
    def cell(self) -> tuple[int, int] | None:
        """The true and the given class of the chosen cell."""
        items = self.selectedItems()
        if not items or self.confusion is None:
            return None
        return self.confusion.classes[items[0].row()], self.confusion.classes[items[0].column()]

    def show_answers(self, answers: Answers, class_name: Callable[[int], str]) -> None:
        chosen = self.cell
        self.confusion = confusion = Confusion.of(answers, _MOST_CLASSES)
        classes, counts = confusion.classes, confusion.counts
        names = list(map(class_name, classes))
        is_right = np.eye(len(classes), dtype=bool)
        most_right, most_wrong = counts[is_right].max(initial=1), counts[~is_right].max(initial=1)
        with silenced(self):
            self.clear()
            configured(self, rowCount=len(classes), columnCount=len(classes))
            # Names would not fit along the top, so the left says which number each has.
            self.setHorizontalHeaderLabels(list(map(str, classes)))
            self.setVerticalHeaderLabels(list(map(_numbered, names, classes)))
            for (row, column), count in np.ndenumerate(counts):
                item = _cell(int(count), *((theme.BLUE, most_right) if row == column else (theme.RED, most_wrong)))
                item.setToolTip(tip(f"{counted(int(count), 'sample')} of {names[row]} taken for {names[column]}"))
                self.setItem(row, column, item)
                item.setSelected((classes[row], classes[column]) == chosen)


def _numbered(name: str, index: int) -> str:
    if name == str(index):
        return name
    return f"{shortened(name, _LONGEST_NAME)}  {index}"


def _cell(count: int, colour: str, most: int) -> QTableWidgetItem:
    item = QTableWidgetItem(str(count or ""))
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if count:
        background = theme.mixed(theme.base(), colour, _FAINTEST + 0.6 * count / most)
    else:
        background = theme.mixed(theme.base(), theme.line(), 0.35)
    item.setBackground(background)
    item.setForeground(theme.legible_on(background))
    return item
