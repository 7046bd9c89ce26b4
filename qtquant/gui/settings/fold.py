"""A section of expert settings, folded away, that shows how many of them differ from the preset."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QSettings, QSize
from PySide6.QtWidgets import QCheckBox, QLayout, QPushButton, QSizePolicy, QWidget

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, column, row, styled
from qtquant.gui.settings.editor import SettingsEditor
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, button, tip
from qtquant.wording import counted


def form_of(editor: SettingsEditor, keys: Sequence[str]) -> QLayout:
    form = column(spacing=4)
    for key in keys:
        field = editor.new_field(key)
        if isinstance(field.widget, QCheckBox):
            form.addWidget(field.widget)
            continue
        title = Label(field.title, wrap=True)
        title.setToolTip(field.widget.toolTip())
        title.setBuddy(field.widget)
        field.widget.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        field.widget.setFixedWidth(theme.lines(7.2))
        form.addLayout(row((title, 1), field.widget))
    return form


class Fold(QWidget):
    def __init__(self, title: str, keys: Sequence[str], content: Callable[[], QLayout], settings: QSettings) -> None:
        """`content` is called when it is first unfolded."""
        super().__init__()
        self.keys, self._settings, self._name = keys, settings, f"unfolded/{title}"
        self._content = content
        self.body = QWidget()
        self.body.setContentsMargins(4, 4, 0, 8)
        self.header: QPushButton = styled(button(title, lambda: self.set_unfolded(self.body.isHidden())), Look.FOLD)
        self.header.setIconSize(QSize(12, 12))
        self.count = Label(tone=Tone.LINK, bold=True, larger=0.9)
        self.header.setLayout(row(None, self.count, margin=(6, 0)))
        self.setLayout(column(self.header, self.body, spacing=0))
        self.set_unfolded(bool(settings.value(self._name, defaultValue=False, type=bool)))

    def set_unfolded(self, unfolded: bool) -> None:
        if unfolded and self.body.layout() is None:
            self.body.setLayout(self._content())
        self.body.setVisible(unfolded)
        self.header.setIcon((Icon.DOWN if unfolded else Icon.RIGHT).coloured())
        self._settings.setValue(self._name, unfolded)

    def show_count(self, count: int) -> None:
        self.count.setText(str(count or ""))
        self.header.setToolTip(tip(f"Differs from the preset in {counted(count, 'setting')}" if count else ""))
