"""Every recipe key, in sections that fold."""

from typing import Any

from PySide6.QtCore import QEvent, QSettings, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QLayout,
    QPushButton,
    QScrollArea,
    QWidget,
)

from qtquant.errors import RecipeError
from qtquant.gui import theme
from qtquant.gui.settings.fields import Field, offer
from qtquant.gui.settings.rules import Rules
from qtquant.gui.widgets import ElidedLabel, column, configured, label, pane
from qtquant.recipe import Recipe
from qtquant.workspace.document import Change, Document

_SECTIONS = ("data", "fuse", "quantize", "compress", "finetune")


class SettingsPanel(QWidget):
    validity_changed = Signal()

    def __init__(self, document: Document, settings: QSettings) -> None:
        super().__init__()
        self._document, self._settings = document, settings
        # Edits that make no valid recipe yet. Another edit may, so they are tried together.
        self._pending: dict[str, Any] = {}
        self.fields: dict[str, Field] = {}
        self.headers: dict[str, QPushButton] = {}
        self.rules, self.problem = Rules(document), label(wrap=True)
        palette = QPalette()
        palette.setColor(QPalette.ColorRole.WindowText, QColor(theme.RED))
        self.problem.setPalette(palette)
        self.problem.setContentsMargins(6, 2, 6, 4)
        self._data_labels = {"calibration": ElidedLabel(quiet=True), "evaluation": ElidedLabel(quiet=True)}
        sections = [self._section(name, self._form(name)) for name in _SECTIONS]
        self.area = configured(
            QScrollArea(widgetResizable=True), horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        )
        self.area.setFrameShape(QFrame.Shape.NoFrame)
        self.area.setWidget(
            pane(column(*sections, self._section("layers", column(self.rules)), None, margin=4, spacing=0))
        )
        self.setLayout(
            column(column(*self._data_labels.values(), margin=8, spacing=2), (self.area, 1), self.problem, spacing=0)
        )
        self.setMinimumWidth(200)
        document.listen(self.revert, Change.RECIPE)
        document.listen(self._show_data, Change.DATA)
        self.revert()

    @property
    def is_valid(self) -> bool:
        return not self._pending

    def _form(self, section: str) -> QLayout:
        form = QFormLayout(
            verticalSpacing=3,
            horizontalSpacing=6,
            fieldGrowthPolicy=QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow,
        )
        for name, info in type(getattr(self._document.recipe, section)).model_fields.items():
            field = self.fields[f"{section}.{name}"] = Field(f"{section}.{name}", info, self.edit)
            if isinstance(field.widget, QCheckBox):
                form.addRow(field.widget)
            else:
                caption = label(field.title)
                caption.setToolTip(field.widget.toolTip())
                caption.setBuddy(field.widget)
                form.addRow(caption, field.widget)
        return form

    def _section(self, name: str, content: QLayout) -> QLayout:
        content.setContentsMargins(8, 2, 4, 8)
        body, header = pane(content), QPushButton(flat=True)
        header.setStyleSheet("text-align: left; padding: 4px 2px")
        header.setFont(label(bold=True).font())

        def unfold(unfolded: bool) -> None:
            body.setVisible(unfolded)
            header.setText(f"{'▾' if unfolded else '▸'}  {Recipe.model_fields[name].title}")
            self._settings.setValue(f"unfolded/{name}", unfolded)

        layout = column(header, body, spacing=0)
        header.clicked.connect(lambda: unfold(body.isHidden()))
        body.setParent(self)
        unfold(bool(self._settings.value(f"unfolded/{name}", name == "quantize", bool)))
        self.headers[name] = header
        return layout

    def changeEvent(self, event: QEvent) -> None:
        # A style sheet freezes the colours that it was set under.
        for widget in self.headers.values() if event.type() == QEvent.Type.PaletteChange else ():
            widget.setStyleSheet(widget.styleSheet())

    def commit(self) -> None:
        """Takes what is typed in the field that has the focus, for a shortcut pressed in the middle of an edit."""
        for key, field in self.fields.items():
            if field.widget.hasFocus():
                self.edit(key, field.value())

    def edit(self, key: str, value: Any) -> None:
        self._pending[key] = value
        try:
            recipe = self._document.recipe.with_values(self._pending)
        except RecipeError as error:
            self._show_problem(str(error))
            return
        self._pending = {}
        self._document.set_recipe(recipe)
        self._show_problem("")

    def _show_problem(self, text: str) -> None:
        self.problem.setText(text)
        self.problem.setVisible(bool(text))
        for key, field in self.fields.items():
            field.mark(bool(text) and (text.startswith(key) or list(self._pending) == [key]))
        self.validity_changed.emit()

    def revert(self) -> None:
        """Shows the recipe as it is, dropping edits that are not valid."""
        recipe, self._pending = self._document.recipe, {}
        for key, field in self.fields.items():
            field.show(recipe.get(key))
        mode = self.fields["quantize.mode"].widget
        assert isinstance(mode, QComboBox)
        offer(
            mode,
            {
                name: f"{recipe.profile.title} cannot run this: {reason}."
                for name, reason in recipe.profile.refused_modes.items()
            },
        )
        self.fields["compress.lookup_tables"].widget.setEnabled(recipe.profile.lookup_tables)
        self._show_problem("")

    def _show_data(self) -> None:
        calibration, measuring = self._document.data.get("calibration"), self._document.data.get("evaluation")
        self._data_labels["calibration"].setText(
            f"Calibrate: {calibration.description if calibration else 'no samples yet'}"
        )
        otherwise = "the same samples" if calibration else "no samples yet"
        self._data_labels["evaluation"].setText(f"Measure: {measuring.description if measuring else otherwise}")
