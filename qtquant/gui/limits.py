"""The dialog that asks what the search for the best fit must keep to."""

import math
from collections.abc import Callable

from PySide6.QtWidgets import QCheckBox, QDialogButtonBox, QDoubleSpinBox, QGridLayout, QWidget

from qtquant.gui.dialogs import ask_form
from qtquant.gui.layouts import Look, restyle
from qtquant.gui.widgets import configured, tip
from qtquant.measure.measurement import Measurement
from qtquant.recipe import Recipe
from qtquant.recipe.device import Budgets
from qtquant.search.limits import Limit, Limits, Measure
from qtquant.workspace.standing import ram_bytes
from qtquant.workspace.titles import room_text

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
    def __init__(self, measure: Measure, proposed: float, budget: int | None) -> None:
        title, unit = _ROWS[measure]
        self._measure, self._factor = measure, 1024 if measure.is_size else 1
        self.check = QCheckBox(title)
        self.amount = configured(QDoubleSpinBox(decimals=1, maximum=1e7, suffix=f" {unit}"), accessibleName=title)
        if budget is not None:
            # The search keeps to the device's budget whatever it is given. The box would round that up.
            self.amount.setMaximum(math.floor(10 * budget / self._factor) / 10)
        self.amount.setValue(proposed / self._factor)
        # Whoever types an amount wants it kept to.
        self.amount.valueChanged.connect(lambda: self.check.setChecked(True))

    @property
    def limit(self) -> Limit:
        return Limit(self._measure, self.amount.value() * self._factor)


def choose_limits(parent: QWidget, recipe: Recipe, known: Measurement, chosen: Callable[[Limits], None]) -> None:
    """Sizes are proposed at three quarters of those that are `known`, and never above the device's budgets."""
    budgets = recipe.device.budgets()
    most = {Measure.FLASH: budgets.flash, Measure.RAM: budgets.ram} if budgets else {}
    ram = ram_bytes(known) or 0
    proposed = {Measure.FLASH: 0.75 * known.bytes, Measure.RAM: 0.75 * ram, Measure.SQNR: 20, Measure.DROP: 1}
    rows = {measure: _Row(measure, value, most.get(measure)) for measure, value in proposed.items()}
    # A form would set each check box at the top of its row, above the text beside it.
    form = QGridLayout()
    form.setColumnStretch(1, 1)
    for index, row in enumerate(rows.values()):
        form.addWidget(row.check, index, 0)
        form.addWidget(row.amount, index, 1)
    if not recipe.profile.is_micro:
        for widget in (rows[Measure.RAM].check, rows[Measure.RAM].amount):
            configured(widget, enabled=False, toolTip=tip("Choose a board, or Micro or an Ethos-U as the target."))

    def limits() -> Limits:
        return tuple(row.limit for row in rows.values() if row.check.isChecked())

    buttons = ask_form(parent, "Find the best fit", _explanation(budgets), form, lambda: chosen(limits()))
    start = buttons.button(QDialogButtonBox.StandardButton.Ok)
    restyle(start, look=Look.PRIMARY.value)
    start.setText("Search")
    if budgets is None:
        rows[Measure.FLASH].check.setChecked(True)
        for row in rows.values():
            row.check.toggled.connect(lambda: start.setEnabled(bool(limits())))


def _explanation(budgets: Budgets | None) -> str:
    if budgets is None:
        return _PURPOSE
    room = room_text(budgets)
    return f"The aim is to fit {budgets.device}, with {room} for the model. Other limits are optional.\n\n{_PURPOSE}"
