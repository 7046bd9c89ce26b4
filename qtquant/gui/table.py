"""A sortable table of rows that are worked out only when they are looked at."""

from collections.abc import Callable, Hashable, Sequence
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

from qtquant.gui.widgets import configured, silenced, tip

_Role = Qt.ItemDataRole
_Index: TypeAlias = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
# Column widths are fitted to about this many rows, so that a long table opens at once.
_MEASURED_ROWS = 60


@dataclass(frozen=True)
class Column:
    # Identifies the column, so that the sort order outlasts a change of columns.
    key: Hashable
    title: str
    text: Callable[[Any], str]
    # What it sorts by, if it holds figures. Rows without one come last.
    value: Callable[[Any], Any] | None = None
    explanation: str = ""
    bold: Callable[[Any], bool] = lambda row: False

    def sorted(self, rows: Sequence[Any], order: Qt.SortOrder) -> list[Any]:
        sort_key = self.value or self.text
        known = [row for row in rows if sort_key(row) is not None]
        unknown = [row for row in rows if sort_key(row) is None]
        known.sort(key=sort_key, reverse=order == Qt.SortOrder.DescendingOrder)
        return known + unknown


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.value else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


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
        if not index.isValid():
            return None
        column = self.columns[index.column()]
        row = self.rows[index.row()]
        if role == _Role.DisplayRole:
            return column.text(row)
        if role == _Role.ToolTipRole:
            return tip(column.text(row))
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        if role == _Role.FontRole and column.bold(row):
            font = QFont()
            font.setBold(True)
            return font
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        if role == _Role.DisplayRole:
            return column.title
        if role == _Role.ToolTipRole:
            return tip(column.explanation)
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        return None


class Table(QTableView):
    # The user changed which rows are selected.
    picked = Signal()

    def __init__(self, name: str, widest_column: int = 190) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        configured(self, accessibleName=name, alternatingRowColors=True, tabKeyNavigation=False)
        self._model = _Rows(self)
        self._widest_column = widest_column
        self._unsorted_rows: Sequence[Any] = ()
        self._sort_key: Hashable = None
        self._sort_order = Qt.SortOrder.AscendingOrder
        # Blocking the selection's signals instead would also keep the view from repainting.
        self._selecting_by_code = False
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self._set_up_headers()
        self.selectionModel().selectionChanged.connect(self._tell_of_pick)

    def _set_up_headers(self) -> None:
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 7)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort)

    @property
    def rows(self) -> list[Any]:
        """The rows in the order shown."""
        return self._model.rows

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self._model.columns]

    def show_rows(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        self._unsorted_rows = rows
        self._reset(columns)
        measured_rows = rows[:: len(rows) // _MEASURED_ROWS + 1]
        for section, column in enumerate(columns):
            self.setColumnWidth(section, self._fitting_width(column, measured_rows))

    def _fitting_width(self, column: Column, rows: Sequence[Any]) -> int:
        width_of = self.fontMetrics().horizontalAdvance
        widest_text = max((width_of(column.text(row)) for row in rows), default=0)
        # Bold text is wider, and the title shares its room with the sort arrow.
        cell_width = min(widest_text * 1.12 + 12, self._widest_column)
        return int(max(cell_width, width_of(column.title) + 24))

    def sort_by(self, key: Hashable, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        """Sorts by the column with this key, if there is one."""
        keys = [column.key for column in self._model.columns]
        if key in keys:
            self.horizontalHeader().setSortIndicator(keys.index(key), order)

    def _sort(self, section: int, order: Qt.SortOrder) -> None:
        columns = self._model.columns
        self._sort_key = columns[section].key if 0 <= section < len(columns) else None
        self._sort_order = order
        selected = self.selected()
        self._reset(columns)
        self.select(lambda row: any(row is other for other in selected), scroll=False)
        self.scrollToTop()

    def _reset(self, columns: Sequence[Column]) -> None:
        keys = [column.key for column in columns]
        if self._sort_key in keys:
            section = keys.index(self._sort_key)
            rows = columns[section].sorted(self._unsorted_rows, self._sort_order)
        else:
            section = -1
            rows = list(self._unsorted_rows)
        self._selecting_by_code = True
        self._model.beginResetModel()
        self._model.columns = columns
        self._model.rows = rows
        self._model.endResetModel()
        self._selecting_by_code = False
        with silenced(self.horizontalHeader()):
            self.horizontalHeader().setSortIndicator(section, self._sort_order)

    def _tell_of_pick(self) -> None:
        if not self._selecting_by_code:
            self.picked.emit()

    def selected(self) -> list[Any]:
        return [self.rows[index.row()] for index in self.selectionModel().selectedRows()]

    def select(self, wanted: Callable[[Any], bool], *, scroll: bool = True) -> None:
        """Selects just the wanted rows, without emitting `picked`."""
        positions = [position for position, row in enumerate(self.rows) if wanted(row)]
        if sorted(index.row() for index in self.selectionModel().selectedRows()) == positions:
            return
        selection = QItemSelection()
        last_section = len(self._model.columns) - 1
        for position in positions:
            selection.select(self._model.index(position, 0), self._model.index(position, last_section))
        flags = QItemSelectionModel.SelectionFlag
        self._selecting_by_code = True
        self.selectionModel().select(selection, flags.ClearAndSelect)
        if positions and scroll:
            self.selectionModel().setCurrentIndex(self._model.index(positions[0], 0), flags.NoUpdate)
            self.scrollTo(self._model.index(positions[-1], 0))
        self._selecting_by_code = False
