"""An editor for one recipe key, chosen by the key's type."""

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette, QStandardItemModel, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QCompleter, QLineEdit, QSizePolicy, QWidget

from qtquant.gui import theme
from qtquant.gui.widgets import configured, silenced, tip
from qtquant.recipe.assignments import parse_value, value_text

_SIZE_KEYS = ("device.flash", "device.ram")


class _Choice(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the panel must not change what it passes over."""
        event.ignore()


def _alternatives(annotation: Any) -> list[Any]:
    """The members of a union, or else the type alone, without any `Annotated` around them."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _alternatives(get_args(annotation)[0])
    if origin not in (Union, UnionType):
        return [annotation]
    alternatives = []
    for member in get_args(annotation):
        alternatives += _alternatives(member)
    return alternatives


def choices_of(annotation: Any) -> list[Any]:
    """The values that a type allows, None first. Empty if it is no list of choices, as a plain `bool` is not."""
    alternatives = _alternatives(annotation)
    optional = NoneType in alternatives
    if optional and bool in alternatives:
        return [None, True, False]
    choices: list[Any] = []
    for alternative in alternatives:
        if get_origin(alternative) is Literal:
            choices += get_args(alternative)
    if optional and choices:
        return [None, *choices]
    return choices


def _parse(text: str, annotation: Any) -> Any:
    """The value that was typed. Strings need no quotes, and lists and tables no brackets."""
    origin = get_origin(annotation)
    alternatives = _alternatives(annotation)
    bracketed = text.startswith(("[", "{"))
    if origin is dict:
        return parse_value(text if bracketed else f"{{{text}}}")
    if origin is tuple:
        return parse_value(text if bracketed else f"[{text}]")
    if not text:
        return None if NoneType in alternatives else text
    if str in alternatives:
        return text
    allows_list = any(get_origin(alternative) is tuple for alternative in alternatives)
    if allows_list and "," in text and not bracketed:
        return parse_value(f"[{text}]")
    return parse_value(text)


def _editable_text(value: Any) -> str:
    """The shortest text that `_parse` reads as this value."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, tuple | dict):
        return value_text(value)[1:-1]
    return value_text(value)


def _size_text(size: int | None) -> str:
    return f"{size >> 10} KiB" if size and size % 1024 == 0 else _editable_text(size)


def _choice_box(choices: list[Any]) -> QComboBox:
    box = configured(_Choice(minimumContentsLength=4), focusPolicy=Qt.FocusPolicy.StrongFocus)
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for value in choices:
        box.addItem("" if value is None else str(value).lower(), value)
    return box


def _open_choice_box(titles: Mapping[str, str], edited: Callable[[], None]) -> QComboBox:
    """For a text that is usually one of some known ones."""
    box = configured(_choice_box([None]), editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
    for value, title in titles.items():
        box.addItem(title, value)
    box.view().setMinimumWidth(box.view().sizeHintForColumn(0) + 24)
    line, completer = box.lineEdit(), box.completer()
    assert line is not None
    assert completer is not None
    line.setPlaceholderText("none")
    completer.setFilterMode(Qt.MatchFlag.MatchContains)
    completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
    box.activated.connect(edited)
    line.editingFinished.connect(edited)
    return box


class Field:
    def __init__(
        self, key: str, info: FieldInfo, edited: Callable[[str, Any], None], titles: Mapping[str, str] | None = None
    ) -> None:
        """`titles` are those of the values to offer for a text."""
        self._titles = titles
        self.key = key
        self.title = info.title or key
        self._annotation = info.annotation
        self.widget = self._editor(lambda: edited(key, self.value()))
        self.widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        for control in (self.widget, *self.widget.findChildren(QLineEdit)):
            control.setAccessibleName(self.title)
        description = (info.description or "").replace("`", "")
        self.widget.setToolTip(tip(f"{description}\n\n{key}"))

    def _editor(self, edited: Callable[[], None]) -> QWidget:
        if self._annotation is bool:
            check = QCheckBox(self.title)
            check.clicked.connect(edited)
            return check
        if self._titles:
            return _open_choice_box(self._titles, edited)
        if choices := choices_of(self._annotation):
            box = _choice_box(choices)
            box.activated.connect(edited)
            return box
        line = QLineEdit(placeholderText="none")
        line.editingFinished.connect(edited)
        return line

    def value(self) -> Any:
        if isinstance(self.widget, QCheckBox):
            return self.widget.isChecked()
        if isinstance(self.widget, QComboBox):
            text = self.widget.currentText().strip()
            is_typed = self._titles and text != self.widget.itemText(self.widget.currentIndex())
            return text or None if is_typed else self.widget.currentData()
        assert isinstance(self.widget, QLineEdit)
        return _parse(self.widget.text().strip(), self._annotation)

    def show(self, value: Any) -> None:
        with silenced(self.widget):
            if isinstance(self.widget, QCheckBox):
                self.widget.setChecked(value)
            elif isinstance(self.widget, QComboBox):
                self.widget.setCurrentIndex(max(self.widget.findData(value), 0))
                if self._titles and (line := self.widget.lineEdit()):
                    line.setText(self._titles.get(value, value or ""))
                    line.setCursorPosition(0)
            elif isinstance(self.widget, QLineEdit):
                self.widget.setText(_size_text(value) if self.key in _SIZE_KEYS else _editable_text(value))
                self.widget.setCursorPosition(0)

    def set_placeholder(self, text: str) -> None:
        assert isinstance(self.widget, QLineEdit)
        self.widget.setPlaceholderText(text)

    def mark(self, *, invalid: bool) -> None:
        palette = QPalette()
        if invalid:
            for role in theme.TEXT_ROLES:
                palette.setColor(role, QColor(theme.RED))
        self.widget.setPalette(palette)


def offer(box: QComboBox, refusals: dict[str, str]) -> None:
    """Greys out the items whose values are keys of `refusals`, each with its reason as a tooltip."""
    model = box.model()
    assert isinstance(model, QStandardItemModel)
    for index in range(box.count()):
        value = box.itemData(index)
        model.item(index).setEnabled(value not in refusals)
        model.item(index).setToolTip(tip(refusals.get(value, "")))
