"""A sortable table of rows that are worked out only when they are looked at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QAbstractItemView, QTableView

from qtquant.gui.widgets import configured, tip

_Role = Qt.ItemDataRole
_Index: TypeAlias = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


@dataclass(frozen=True)
class Column:
    title: str
    text: Callable[[Any], str]
    # What it sorts by, if it holds figures. Rows without one come last.
    value: Callable[[Any], Any] | None = None
    explanation: str = ""
    bold: Callable[[Any], bool] = lambda row: False


class _Rows(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.columns: Sequence[Column] = ()
        self.rows: list[Any] = []

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole or role == _Role.ToolTipRole:
            text = self.columns[index.column()].text(self.rows[index.row()])
            return text if role == _Role.DisplayRole else tip(text)
        if role == _Role.TextAlignmentRole:
            return self._alignment(index.column())
        if role == _Role.FontRole and self.columns[index.column()].bold(self.rows[index.row()]):
            font = QFont()
            font.setBold(True)
            return font
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        values = {
            _Role.DisplayRole: column.title,
            _Role.ToolTipRole: tip(column.explanation),
            _Role.TextAlignmentRole: self._alignment(section),
        }
        return values.get(role)  # type: ignore[call-overload]

    def _alignment(self, column: int) -> Qt.AlignmentFlag:
        side = Qt.AlignmentFlag.AlignRight if self.columns[column].value else Qt.AlignmentFlag.AlignLeft
        return side | Qt.AlignmentFlag.AlignVCenter


class Table(QTableView):
    # The user changed which rows are selected.
    picked = Signal()

    def __init__(self, name: str, widest: int = 190) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        configured(self, accessibleName=name, alternatingRowColors=True, tabKeyNavigation=False)
        self._rows, self._widest = _Rows(self), widest
        self._given: Sequence[Any] = ()
        self._order: tuple[str, Qt.SortOrder] = "", Qt.SortOrder.AscendingOrder
        self._by_code = False
        self.setModel(self._rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sorted_by_user)
        self.selectionModel().selectionChanged.connect(self._tell_of_pick)

    @property
    def rows(self) -> list[Any]:
        return self._rows.rows

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self._rows.columns]

    def show_rows(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        self._given = rows
        self._reset(columns)
        metrics, sample = self.fontMetrics(), rows[:: len(rows) // 60 + 1]
        for at, column in enumerate(columns):
            widest = max(map(metrics.horizontalAdvance, map(column.text, sample)), default=0) * 1.12
            self.setColumnWidth(
                at, int(max(min(widest + 12, self._widest), metrics.horizontalAdvance(column.title) + 24))
            )

    def sort_by(self, title: str, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if title in self.titles:
            self.horizontalHeader().setSortIndicator(self.titles.index(title), order)

    def _sorted_by_user(self, section: int, order: Qt.SortOrder) -> None:
        self._order, selected = (
            (self.titles[section] if 0 <= section < len(self.titles) else "", order),
            self.selected(),
        )
        self._reset(self._rows.columns)
        self.select(lambda row: any(row is other for other in selected), scroll=False)
        self.scrollToTop()

    def _reset(self, columns: Sequence[Column]) -> None:
        rows, (title, order) = list(self._given), self._order
        column = next((column for column in columns if column.title == title), None)
        if column:
            key = column.value or column.text
            rows = sorted(
                (row for row in rows if key(row) is not None), key=key, reverse=order == Qt.SortOrder.DescendingOrder
            ) + [row for row in rows if key(row) is None]
        self._by_code = True
        self._rows.beginResetModel()
        self._rows.columns, self._rows.rows = columns, rows
        self._rows.endResetModel()
        self._by_code = False
        header = self.horizontalHeader()
        header.blockSignals(True)
        header.setSortIndicator(columns.index(column) if column else -1, order)
        header.blockSignals(False)

    def _tell_of_pick(self) -> None:
        if not self._by_code:
            self.picked.emit()

    def selected(self) -> list[Any]:
        return [self.rows[index.row()] for index in self.selectionModel().selectedRows()]

    def select(self, wanted: Callable[[Any], bool], scroll: bool = True) -> None:
        places = [at for at, row in enumerate(self.rows) if wanted(row)]
        if sorted(index.row() for index in self.selectionModel().selectedRows()) == places:
            return
        selection, flags = QItemSelection(), QItemSelectionModel.SelectionFlag
        for at in places:
            selection.select(self._rows.index(at, 0), self._rows.index(at, len(self.titles) - 1))
        self._by_code = True
        self.selectionModel().select(selection, flags.ClearAndSelect)
        if places and scroll:
            self.selectionModel().setCurrentIndex(self._rows.index(places[0], 0), flags.NoUpdate)
            self.scrollTo(self._rows.index(places[-1], 0))
        self._by_code = False
