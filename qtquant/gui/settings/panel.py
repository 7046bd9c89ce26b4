"""Every recipe key, in sections that fold."""

from typing import Any

from PySide6.QtCore import QEvent, QSettings, Qt, Signal
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QWidget,
)

from qtquant.errors import RecipeError
from qtquant.gui import theme
from qtquant.gui.settings.fields import Field, offer
from qtquant.gui.settings.rules import Rules
from qtquant.gui.widgets import ElidedLabel, column, label, pane
from qtquant.recipe import Recipe
from qtquant.recipe.boards import boards
from qtquant.session import Role
from qtquant.wording import size_text
from qtquant.workspace.document import Change, Document

_SECTIONS = ("device", "data", "task", "fuse", "quantize", "compress", "memory", "finetune")
_UNFOLDED = ("device", "quantize")


def _problem_label() -> QLabel:
    problem = label(wrap=True)
    palette = QPalette()
    palette.setColor(QPalette.ColorRole.WindowText, QColor(theme.RED))
    problem.setPalette(palette)
    problem.setContentsMargins(6, 2, 6, 4)
    return problem


class SettingsPanel(QWidget):
    validity_changed = Signal()

    def __init__(self, document: Document, settings: QSettings) -> None:
        super().__init__()
        self._document = document
        self._settings = settings
        # Edits that make no valid recipe yet. Another edit may, so they are tried together.
        self._pending: dict[str, Any] = {}
        self.fields: dict[str, Field] = {}
        self.headers: dict[str, QPushButton] = {}
        self.rules = Rules(document)
        self.problem = _problem_label()
        self._calibration_label = ElidedLabel(quiet=True)
        self._evaluation_label = ElidedLabel(quiet=True)
        self.area = self._scrolling_sections()

        data_labels = column(self._calibration_label, self._evaluation_label, margin=8, spacing=2)
        self.setLayout(column(data_labels, (self.area, 1), self.problem, spacing=0))
        self.setMinimumWidth(200)
        document.listen(self.revert, Change.RECIPE)
        document.listen(self._show_data, Change.DATA)
        self.revert()

    @property
    def is_valid(self) -> bool:
        return not self._pending

    def _scrolling_sections(self) -> QScrollArea:
        sections = [self._section(name, self._form(name)) for name in _SECTIONS]
        sections.append(self._section("layers", column(self.rules)))
        area = QScrollArea(widgetResizable=True)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setFrameShape(QFrame.Shape.NoFrame)
        area.setWidget(pane(column(*sections, None, margin=4, spacing=0)))
        return area

    def _form(self, section: str) -> QLayout:
        form = QFormLayout(
            verticalSpacing=3,
            horizontalSpacing=6,
            fieldGrowthPolicy=QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow,
        )
        for name, info in type(getattr(self._document.recipe, section)).model_fields.items():
            key = f"{section}.{name}"
            titles = {name: board.title for name, board in boards().items()} if key == "device.board" else None
            field = Field(key, info, self.edit, titles)
            self.fields[field.key] = field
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
        body = pane(content)
        header = QPushButton(flat=True)
        header.setStyleSheet("text-align: left; padding: 4px 2px")
        header.setFont(label(bold=True).font())

        def set_unfolded(unfolded: bool) -> None:
            body.setVisible(unfolded)
            arrow = "▾" if unfolded else "▸"
            header.setText(f"{arrow}  {Recipe.model_fields[name].title}")
            self._settings.setValue(f"unfolded/{name}", unfolded)

        layout = column(header, body, spacing=0)
        header.clicked.connect(lambda: set_unfolded(body.isHidden()))
        # Without a parent, showing the body would open it as a window.
        body.setParent(self)
        set_unfolded(bool(self._settings.value(f"unfolded/{name}", defaultValue=name in _UNFOLDED, type=bool)))
        self.headers[name] = header
        return layout

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            # A style sheet freezes the colours that it was set under.
            for header in self.headers.values():
                header.setStyleSheet(header.styleSheet())

    def commit(self) -> None:
        """Takes what is typed in the field that has the focus, for a shortcut pressed in the middle of an edit."""
        for key, field in self.fields.items():
            if field.widget.hasFocus():
                self.edit(key, field.value())

    def edit(self, key: str, value: Any) -> None:
        # Leaving a field counts as editing it, which would make a value of Tune's the user's own.
        if self.is_valid and value == self._document.recipe.get(key):
            return
        self._pending[key] = value
        try:
            recipe = self._document.recipe.with_values(self._pending)
        except RecipeError as error:
            self._show_problem(error)
            return
        self._pending = {}
        self._document.set_recipe(recipe)
        self._show_problem(None)

    def _show_problem(self, error: RecipeError | None) -> None:
        self.problem.setText(str(error or ""))
        self.problem.setVisible(error is not None)
        blamed = set(error.finding.subject.names) if error else set()
        if len(self._pending) == 1:
            blamed.update(self._pending)
        for key, field in self.fields.items():
            field.mark(invalid=key in blamed)
        self.validity_changed.emit()

    def revert(self) -> None:
        """Shows the recipe as it is, dropping edits that are not valid."""
        self._pending = {}
        for key, field in self.fields.items():
            field.show(self._document.recipe.get(key))
        self._offer_what_the_target_runs()
        self._show_what_the_board_leaves()
        self._show_problem(None)

    def _offer_what_the_target_runs(self) -> None:
        profile = self._document.recipe.profile
        modes = self.fields["quantize.mode"].widget
        assert isinstance(modes, QComboBox)
        refusals = {mode: f"{profile.title} cannot run this: {why}." for mode, why in profile.refused_modes.items()}
        offer(modes, refusals)
        self.fields["compress.lookup_tables"].widget.setEnabled(profile.lookup_tables)

    def _show_what_the_board_leaves(self) -> None:
        board = self._document.recipe.device.found_board()
        self.fields["device.flash"].set_placeholder(size_text(board.flash_for_model) if board else "none")
        self.fields["device.ram"].set_placeholder(size_text(board.ram_for_model) if board else "none")
        self.fields["device.core"].set_placeholder((board and board.core) or "none")
        self.fields["device.clock_mhz"].set_placeholder(f"{board.clock_mhz:g}" if board and board.clock_mhz else "none")
        self.fields["device.npu"].set_placeholder((board and board.npu) or "none")

    def _show_data(self) -> None:
        calibrated_on = measured_on = "no samples yet"
        if calibration := self._document.data.get(Role.CALIBRATION):
            calibrated_on = calibration.description
            measured_on = calibration.held_out.description if calibration.held_out else "the same samples"
        if evaluation := self._document.data.get(Role.EVALUATION):
            measured_on = evaluation.description
        self._calibration_label.setText(f"Calibrate: {calibrated_on}")
        self._evaluation_label.setText(f"Measure: {measured_on}")
