"""A sortable table of rows that are worked out only when they are looked at."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRectF,
    Qt,
    Signal,
)
from PySide6.QtGui import QFontMetricsF, QIcon, QKeyEvent, QMouseEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from qtquant.gui import theme
from qtquant.gui.elision import elided_name
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, styled
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import configured, font, paint_bar, silenced, tip

_Role = Qt.ItemDataRole
_Index: TypeAlias = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
# Column widths are fitted to about this many rows, so that a long table opens at once.
_MEASURED_ROWS = 60
_BAR_WIDTH, _ARROW_WIDTH, _PADDING = 44, 16, 6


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
    tone: Callable[[Any], Tone] | None = None
    icon: Callable[[Any], QIcon] | None = None
    # The length of a bar beside the text, from 0 to 1, and its colour.
    bar: Callable[[Any], float] | None = None
    bar_colour: str = theme.AFTER
    # Whether a click on the cell opens a menu, which an arrow in it shows.
    opens_menu: bool = False
    # Whether it takes the room that the others leave.
    stretches: bool = False
    # In pixels, in place of the table's own limit.
    widest: int = 0
    # Sentences are known by their start, and are cut short at their end.
    is_prose: bool = False

    def sorted(self, rows: Sequence[Any], order: Qt.SortOrder) -> list[Any]:
        sort_key = self.value or self.text
        known = [row for row in rows if sort_key(row) is not None]
        unknown = [row for row in rows if sort_key(row) is None]
        known.sort(key=sort_key, reverse=order == Qt.SortOrder.DescendingOrder)
        return known + unknown


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.value and not column.opens_menu else Qt.AlignmentFlag.AlignLeft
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
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        if role == _Role.DisplayRole:
            return column.title
        if role == _Role.ToolTipRole:
            return tip(column.explanation)
        if role == _Role.InitialSortOrderRole:
            # Of costs, the greatest are what one looks for.
            return (Qt.SortOrder.DescendingOrder if column.bar else Qt.SortOrder.AscendingOrder).value
        if role == _Role.TextAlignmentRole:
            # A title at the far end of a bar would stand away from its figures.
            return Qt.AlignmentFlag.AlignCenter if column.bar else _alignment(column)
        return None


class _Cell(QStyledItemDelegate):
    """It paints from the column itself. Qt's own would ask the model, in Python, about ten things a cell."""

    def __init__(self, rows: _Rows) -> None:
        super().__init__(rows)
        self._rows = rows
        self._fonts = {False: font(), True: font(bold=True)}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        column, row, whole = self._rows.columns[index.column()], self._rows.rows[index.row()], option.rect
        colours = theme.colours()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(whole, colours.accent_soft)
        painter.fillRect(whole.left(), whole.bottom(), whole.width(), 1, colours.hover)
        area, middle = whole.adjusted(_PADDING, 0, -_PADDING - _room_at_right(column), 0), whole.center().y()
        if column.icon:
            side = option.decorationSize.width()
            column.icon(row).paint(painter, area.left(), middle - side // 2 + 1, side, side)
            area.setLeft(area.left() + side + _PADDING)

        painter.setFont(self._fonts[bool(column.bold(row))])
        painter.setPen(column.tone(row).colour if column.tone else colours.text)
        metrics = QFontMetricsF(painter.font())
        if column.is_prose:
            text = metrics.elidedText(column.text(row).replace("\n", " | "), Qt.TextElideMode.ElideRight, area.width())
        else:
            text = elided_name(column.text(row), metrics, area.width())
        painter.drawText(area, _alignment(column) | Qt.TextFlag.TextSingleLine, text)

        left = area.right() + _PADDING
        if column.bar and (share := column.bar(row)) > 0:
            paint_bar(painter, QRectF(left, middle - 2, max((_BAR_WIDTH - 4) * share, 2), 6), column.bar_colour)
        if column.opens_menu:
            Icon.DOWN.coloured().paint(painter, left, middle - 5, 12, 12)


def _room_at_right(column: Column) -> int:
    return _BAR_WIDTH if column.bar else _ARROW_WIDTH if column.opens_menu else 0


class Table(QTableView):
    # The user changed which rows are selected.
    picked = Signal()
    menu_cell_pressed = Signal(QModelIndex)

    def __init__(self, name: str, widest_column: int = 190, row_height: int = 0) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        configured(self, accessibleName=name, tabKeyNavigation=False)
        self._model = _Rows(self)
        self._widest_column = widest_column
        self._unsorted_rows: Sequence[Any] = ()
        self._sort_key: Hashable = None
        self._sort_order = Qt.SortOrder.AscendingOrder
        # Blocking the selection's signals instead would also keep the view from repainting.
        self._selecting_by_code = False
        self._row_height = row_height or theme.lines(1.7)
        self._widths: list[int] = []
        self._frozen: QTableView | None = None
        self._set_up(self)
        self.selectionModel().selectionChanged.connect(self._tell_of_pick)

    def _set_up(self, view: QTableView) -> None:
        view.setModel(self._model)
        view.setItemDelegate(_Cell(self._model))
        view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.verticalHeader().hide()
        view.verticalHeader().setDefaultSectionSize(self._row_height)
        header = configured(view.horizontalHeader(), highlightSections=False, sortIndicatorShown=True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort)

    def freeze_first_column(self) -> QTableView:
        """It stays in sight while the others scroll. Returns the view that shows it, which lies over this one."""
        self._frozen = frozen = styled(QTableView(self, showGrid=False, wordWrap=False), Look.FROZEN)
        self._set_up(frozen)
        configured(
            frozen,
            selectionModel=self.selectionModel(),
            focusPolicy=Qt.FocusPolicy.NoFocus,
            accessibleName=self.accessibleName(),
        )
        frozen.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        frozen.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        frozen.verticalScrollBar().valueChanged.connect(self.verticalScrollBar().setValue)
        self.verticalScrollBar().valueChanged.connect(frozen.verticalScrollBar().setValue)
        frozen.customContextMenuRequested.connect(self.customContextMenuRequested)
        frozen.doubleClicked.connect(self.doubleClicked)
        frozen.pressed.connect(lambda: self.setFocus())
        self.horizontalHeader().sectionResized.connect(self._place_frozen_column)
        return frozen

    def _place_frozen_column(self) -> None:
        if frozen := self._frozen:
            for section in range(1, len(self._model.columns)):
                frozen.hideColumn(section)
            frozen.setColumnWidth(0, self.columnWidth(0))
            frozen.setGeometry(0, 0, self.columnWidth(0) + 1, self.viewport().geometry().bottom() + 1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """A plain click on a cell with a menu keeps the other selected rows, so that the menu acts on them all."""
        index = self.indexAt(event.position().toPoint())
        is_plain = event.button() == Qt.MouseButton.LeftButton and event.modifiers() == Qt.KeyboardModifier.NoModifier
        if not (is_plain and index.isValid() and self._model.columns[index.column()].opens_menu):
            super().mousePressEvent(event)
            return
        if not self.selectionModel().isSelected(index):
            self.selectRow(index.row())
        self.menu_cell_pressed.emit(index)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        sections = [section for section, column in enumerate(self._model.columns) if column.opens_menu]
        if sections and self.currentIndex().isValid() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.menu_cell_pressed.emit(self.currentIndex().siblingAtColumn(sections[0]))
        else:
            super().keyPressEvent(event)

    @property
    def rows(self) -> list[Any]:
        """The rows in the order shown."""
        return self._model.rows

    @property
    def titles(self) -> list[str]:
        return [column.title for column in self._model.columns]

    def show_rows(self, columns: Sequence[Column], rows: Sequence[Any]) -> None:
        self._unsorted_rows = rows
        scrolled = self.verticalScrollBar().value()
        measured_rows = rows[:: len(rows) // _MEASURED_ROWS + 1]
        self._widths = [self._fitting_width(column, measured_rows) for column in columns]
        self._reset(columns)
        self._fit_columns()
        self.verticalScrollBar().setValue(scrolled)

    def _fit_columns(self) -> None:
        spare = self.viewport().width() - sum(self._widths)
        for section, (column, width) in enumerate(zip(self._model.columns, self._widths, strict=True)):
            # One that stretches also gives way, down to half its width.
            self.setColumnWidth(section, max(width + spare, width // 2) if column.stretches else width)
        self._place_frozen_column()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def _fitting_width(self, column: Column, rows: Sequence[Any]) -> int:
        width_of = self.fontMetrics().horizontalAdvance
        # Bold text is wider, and a row that was not measured may be a little so.
        widths = [width_of(column.text(row)) * (1.14 if column.bold(row) else 1.03) for row in rows]
        cell_width = min(max(widths, default=0), column.widest or self._widest_column) + _room_at_right(column)
        cell_width += max(self.iconSize().width(), 16) + _PADDING if column.icon else 0
        return int(max(cell_width, min(width_of(column.title), self._widest_column))) + 2 * _PADDING + 2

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
        for view in filter(None, (self, self._frozen)):
            with silenced(view.horizontalHeader()):
                view.horizontalHeader().setSortIndicator(section, self._sort_order)

    def _tell_of_pick(self) -> None:
        if not self._selecting_by_code:
            self.picked.emit()

    def selected(self) -> list[Any]:
        return [self.rows[position] for position in self._selected_positions()]

    def _selected_positions(self) -> list[int]:
        """In the order that they were selected. Qt's own `selectedRows` asks the model about every cell."""
        selection = self.selectionModel().selection()
        ranges = map(selection.at, range(selection.count()))
        return list(dict.fromkeys(position for part in ranges for position in range(part.top(), part.bottom() + 1)))

    def select(self, wanted: Callable[[Any], bool], *, scroll: bool = True) -> None:
        """Selects just the wanted rows, without emitting `picked`."""
        positions = [position for position, row in enumerate(self.rows) if wanted(row)]
        if sorted(self._selected_positions()) == positions:
            return
        selection = QItemSelection()
        last_section = len(self._model.columns) - 1
        # Neighbours go in as one range, since Qt tries every range on every cell that it paints.
        for _, group in groupby(enumerate(positions), key=lambda pair: pair[1] - pair[0]):
            neighbours = [position for _, position in group]
            selection.select(self._model.index(neighbours[0], 0), self._model.index(neighbours[-1], last_section))
        flags = QItemSelectionModel.SelectionFlag
        self._selecting_by_code = True
        self.selectionModel().select(selection, flags.ClearAndSelect)
        if positions and scroll:
            self.selectionModel().setCurrentIndex(self._model.index(positions[0], 0), flags.NoUpdate)
            self.scrollTo(self._model.index(positions[-1], 0))
        self._selecting_by_code = False
