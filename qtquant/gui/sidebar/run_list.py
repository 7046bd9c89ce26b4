"""The runs, each with how it stands."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from qtquant.gui import theme
from qtquant.gui.grades import standing_of
from qtquant.gui.icons import Icon
from qtquant.gui.services import Services
from qtquant.gui.widgets import configured, font, silenced, tip
from qtquant.measure.run import Run
from qtquant.workspace.document import Change, Document

_Index = QModelIndex | QPersistentModelIndex
_ROW_LINES = 1.6
# However many runs there are, so that Run, above the list, stays in its place. A job's progress floats over the list.
_ROWS = 5


class RunList(QListWidget):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services, self._document = services, services.document
        self.runs: list[Run] = []
        configured(self, accessibleName="Runs", contextMenuPolicy=Qt.ContextMenuPolicy.CustomContextMenu)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(_ROWS * theme.lines(_ROW_LINES))
        self.setItemDelegate(_RunRow(self, self._document))
        self.currentRowChanged.connect(lambda row: self._document.show(self._document.baseline, self.runs[row]))
        self.itemDoubleClicked.connect(services.commands["rename"].trigger)
        self.customContextMenuRequested.connect(self._show_menu)
        self._document.listen(self._refresh, Change.RUNS, Change.RECIPE, Change.DATA)

    def _refresh(self) -> None:
        document = self._document
        self.runs = document.listed_runs
        with silenced(self):
            # The items stay, since a click on one is what may have led here.
            while self.count() > len(self.runs):
                self.takeItem(self.count() - 1)
            while self.count() < len(self.runs):
                self.addItem(QListWidgetItem())
            for row, run in enumerate(self.runs):
                self.item(row).setText(f"{run.id}  {run.given_name or run.title}")
                self.item(row).setToolTip(tip(f"{run.name}\n{run.verdict.text}"))
                if run is document.current:
                    self.setCurrentRow(row)
        self.viewport().update()

    def _show_menu(self, point: QPoint) -> None:
        if self.runs:
            self._services.menus.of_run.popup(self.viewport().mapToGlobal(point))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.scrollTo(self.currentIndex())

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.runs:
            with QPainter(self.viewport()) as painter:
                painter.setPen(theme.quiet())
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignLeft, "None yet")


class _RunRow(QStyledItemDelegate):
    def __init__(self, runs: RunList, document: Document) -> None:
        super().__init__(runs)
        self._list, self._document = runs, document

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(0, theme.lines(_ROW_LINES))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        run, area = self._list.runs[index.row()], option.rect.adjusted(7, 0, -7, 0)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QColor(theme.colours().link) if self._list.hasFocus() else Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.colours().accent_soft))
            painter.drawRoundedRect(QRectF(option.rect).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
        painter.setFont(font())
        middle = Qt.AlignmentFlag.AlignVCenter
        standing, tone = standing_of(run, self._document)
        painter.setPen(tone.colour)
        painter.drawText(area, middle | Qt.AlignmentFlag.AlignRight, standing)
        area.setRight(area.right() - painter.fontMetrics().horizontalAdvance(standing) - 8)
        if run.pinned:
            Icon.PIN.coloured(theme.quiet()).paint(painter, area.left(), area.center().y() - 6, 13, 13)
            area.setLeft(area.left() + 16)
        painter.setPen(theme.text())
        name = painter.fontMetrics().elidedText(index.data(), Qt.TextElideMode.ElideRight, area.width())
        painter.drawText(area, middle | Qt.TextFlag.TextSingleLine, name)
        painter.restore()
