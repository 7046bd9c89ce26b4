"""An editor for one recipe key, chosen by the key's type."""

from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSizePolicy, QWidget

from qtquant.gui.layouts import restyle, row
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Choice, Label, silenced, tip
from qtquant.recipe.assignments import parse_value, value_text
from qtquant.workspace.titles import SIZE_KEYS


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


class _LineEdit(QLineEdit):
    """With nothing typed in it to take back, it leaves undo and redo to the window."""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and not self.isModified():
            keys = QKeySequence.StandardKey
            if event.matches(keys.Undo) or event.matches(keys.Redo):
                return False
        return super().event(event)


class Field:
    def __init__(
        self, key: str, info: FieldInfo, edited: Callable[[str, Any], None], titles: Mapping[str, str] | None = None
    ) -> None:
        """`titles` are those of the values to offer for a text."""
        self.key = key
        self.title = info.title or key
        self._annotation = info.annotation
        self.widget = self._editor(lambda: edited(key, self.value()), titles)
        self.widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.widget.setAccessibleName(self.title)
        description = (info.description or "").replace("`", "")
        self.widget.setToolTip(tip(f"{description}\n\n{key}"))

    def _editor(self, edited: Callable[[], None], titles: Mapping[str, str] | None) -> QWidget:
        if self._annotation is bool:
            check = QCheckBox(self.title)
            check.clicked.connect(edited)
            return check
        words = {value: "none" if value is None else str(value).lower() for value in choices_of(self._annotation)}
        if titles or words:
            box = Choice(self.title, titles or words, characters=4)
            box.activated.connect(edited)
            return box
        line = _LineEdit(placeholderText="none")
        line.editingFinished.connect(edited)
        return line

    @property
    def is_being_typed(self) -> bool:
        return isinstance(self.widget, QLineEdit) and self.widget.hasFocus() and self.widget.isModified()

    def value(self) -> Any:
        if isinstance(self.widget, QCheckBox):
            return self.widget.isChecked()
        if isinstance(self.widget, Choice):
            return self.widget.value
        assert isinstance(self.widget, QLineEdit)
        return _parse(self.widget.text().strip(), self._annotation)

    def show(self, value: Any) -> None:
        with silenced(self.widget):
            if isinstance(self.widget, QCheckBox):
                self.widget.setChecked(value)
            elif isinstance(self.widget, Choice):
                self.widget.choose(value)
            elif isinstance(self.widget, QLineEdit):
                self.widget.setText(_size_text(value) if self.key in SIZE_KEYS else _editable_text(value))
                self.widget.setCursorPosition(0)

    def show_title_inside(self) -> None:
        """At the left of a text field, whose value then stands at the right."""
        assert isinstance(self.widget, QLineEdit)
        title = Label(self.title, Tone.QUIET, larger=0.85)
        self.widget.setLayout(row(title, None, margin=(7, 0)))
        self.widget.setTextMargins(title.sizeHint().width() - 2, 0, -3, 0)
        self.widget.setAlignment(Qt.AlignmentFlag.AlignRight)

    def set_placeholder(self, text: str) -> None:
        if isinstance(self.widget, QLineEdit):
            self.widget.setPlaceholderText(text)

    def refuse(self, reasons: Mapping[Any, str]) -> None:
        assert isinstance(self.widget, Choice)
        self.widget.refuse(reasons)

    def mark(self, *, invalid: bool) -> None:
        if invalid or self.widget.property("invalid"):
            restyle(self.widget, invalid=invalid)
