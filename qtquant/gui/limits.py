"""The dialog that asks what the search for the best fit must keep to."""

from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox, QDialogButtonBox, QDoubleSpinBox, QFormLayout, QWidget

from qtquant.gui.dialogs import ask_form
from qtquant.gui.layouts import Look, styled
from qtquant.gui.widgets import configured, tip
from qtquant.measure.measurement import Measurement
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Limits, Measure
from qtquant.wording import listed, size_text

_ROWS = {
    Measure.FLASH: ("Size at most", "KiB"),
    Measure.RAM: ("RAM at most", "KiB"),
    Measure.SQNR: ("SQNR at least", "dB"),
    Measure.DROP: ("Score lost at most", "points"),
}
_PURPOSE = (
    "With a limit on size or RAM, it finds the most accurate result. With limits on accuracy alone, it finds the "
    "smallest. It ends in an ordinary recipe, and keeps its best so far if you stop it."
)


class _Row:
    def __init__(self, measure: Measure, proposed: float) -> None:
        title, unit = _ROWS[measure]
        self._measure, self._factor = measure, 1024 if measure.is_size else 1
        self.check = QCheckBox(title)
        self.amount = configured(QDoubleSpinBox(decimals=1, maximum=1e7, suffix=f" {unit}"), accessibleName=title)
        self.amount.setValue(proposed / self._factor)
        # Whoever types an amount wants it kept to.
        self.amount.valueChanged.connect(lambda: self.check.setChecked(True))

    @property
    def limit(self) -> Limit:
        return Limit(self._measure, self.amount.value() * self._factor)


def choose_limits(parent: QWidget, recipe: Recipe, known: Measurement, chosen: Callable[[Limits], None]) -> None:
    """Sizes are proposed at three quarters of those that are `known`."""
    explanation = _explanation(recipe)
    ram = known.footprint.ram if known.footprint else known.peak_activation_bytes or 0
    proposed = {Measure.FLASH: 0.75 * known.bytes, Measure.RAM: 0.75 * ram, Measure.SQNR: 20, Measure.DROP: 1}
    rows = {measure: _Row(measure, value) for measure, value in proposed.items()}
    form = QFormLayout()
    for row in rows.values():
        form.addRow(row.check, row.amount)
    if not recipe.profile.is_micro:
        for widget in (rows[Measure.RAM].check, rows[Measure.RAM].amount):
            configured(widget, enabled=False, toolTip=tip("Choose a board, or Micro or an Ethos-U as the target."))

    def limits() -> Limits:
        return tuple(row.limit for row in rows.values() if row.check.isChecked())

    buttons = ask_form(parent, "Find the best fit", explanation, form, lambda: chosen(limits()))
    start = styled(buttons.button(QDialogButtonBox.StandardButton.Ok), Look.PRIMARY)
    start.setText("Search")
    if not recipe.device.has_budgets:
        rows[Measure.FLASH].check.setChecked(True)
        for row in rows.values():
            row.check.toggled.connect(lambda: start.setEnabled(bool(limits())))


def _explanation(recipe: Recipe) -> str:
    budgets = recipe.device.budgets()
    if budgets is None:
        return _PURPOSE
    sizes = (("flash", budgets.flash), ("RAM", budgets.ram))
    room = listed(f"{size_text(size)} of {memory}" for memory, size in sizes if size is not None)
    return f"The aim is to fit {budgets.device}, with {room} for the model. Other limits are optional.\n\n{_PURPOSE}"
