"""An editor for one recipe key, chosen by the key's type."""

from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette, QStandardItemModel, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QSizePolicy, QWidget

from qtquant.gui import theme
from qtquant.gui.widgets import configured, silenced, tip
from qtquant.recipe.assignments import parse_value, value_text


class _Choice(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the panel must not change what it passes over."""
        event.ignore()


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return (annotation,) if get_origin(annotation) in (Literal, tuple, dict, None) else get_args(annotation)


def choices_of(annotation: Any) -> list[Any]:
    parts = _alternatives(annotation)
    literals = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
    if bool in parts and type(None) in parts:
        literals = [True, False]
    return [None] * (type(None) in parts) + literals if literals else []


class Field:
    def __init__(self, key: str, info: FieldInfo, edited: Callable[[str, Any], None]) -> None:
        self.key, self.title, self._annotation = key, info.title or key, info.annotation
        self.widget: QWidget
        if info.annotation is bool:
            self.widget = check = QCheckBox(self.title)
            check.clicked.connect(lambda: edited(key, self.value()))
        elif choices := choices_of(info.annotation):
            self.widget = box = configured(_Choice(minimumContentsLength=4), focusPolicy=Qt.FocusPolicy.StrongFocus)
            box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            for value in choices:
                box.addItem("" if value is None else str(value).lower(), value)
            box.activated.connect(lambda: edited(key, self.value()))
        else:
            self.widget = line = QLineEdit(placeholderText="none")
            line.editingFinished.connect(lambda: edited(key, self.value()))
        self.widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.widget.setAccessibleName(self.title)
        self.widget.setToolTip(tip(f"{(info.description or '').replace('`', '')}\n\n{key}"))

    def value(self) -> Any:
        if isinstance(self.widget, QCheckBox):
            return self.widget.isChecked()
        if isinstance(self.widget, QComboBox):
            return self.widget.currentData()
        assert isinstance(self.widget, QLineEdit)
        text, origin = self.widget.text().strip(), get_origin(self._annotation)
        if not text:
            return {tuple: [], dict: {}}.get(origin)  # type: ignore[arg-type]
        if "str" in repr(self._annotation) and origin is not dict:
            return text
        # Brackets may be left out.
        brackets = (
            "{}"
            if origin is dict
            else "[]"
            if origin is tuple or ("," in text and "tuple" in repr(self._annotation))
            else ""
        )
        return parse_value(f"{brackets[0]}{text}{brackets[1]}" if brackets and text[0] not in "[{" else text)

    def show(self, value: Any) -> None:
        with silenced(self.widget):
            if isinstance(self.widget, QCheckBox):
                self.widget.setChecked(value)
            elif isinstance(self.widget, QComboBox):
                self.widget.setCurrentIndex(max(self.widget.findData(value), 0))
            elif isinstance(self.widget, QLineEdit):
                text = "" if value is None else value if isinstance(value, str) else value_text(value)
                self.widget.setText(text[1:-1] if isinstance(value, tuple | dict) else text)
                self.widget.setCursorPosition(0)

    def mark(self, invalid: bool) -> None:
        palette = QPalette()
        for role in (
            (QPalette.ColorRole.Text, QPalette.ColorRole.ButtonText, QPalette.ColorRole.WindowText) if invalid else ()
        ):
            palette.setColor(role, QColor(theme.RED))
        self.widget.setPalette(palette)


def offer(box: QComboBox, refusals: dict[str, str]) -> None:
    """Greys out the items that are refused, each with its reason."""
    model = box.model()
    assert isinstance(model, QStandardItemModel)
    for at in range(box.count()):
        model.item(at).setEnabled(box.itemText(at) not in refusals)
        model.item(at).setToolTip(tip(refusals.get(box.itemText(at), "")))
