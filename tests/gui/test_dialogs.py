import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QLineEdit, QWidget

from qtquant.formats.tflite import TfliteFile
from qtquant.gui.dialogs import choose_name
from qtquant.gui.limits import choose_limits
from qtquant.measure.measurement import describe
from qtquant.recipe import Recipe
from qtquant.search.limits import Limit, Measure
from tests.nets import small_cnn


@pytest.fixture
def parent(qtbot):
    widget = QWidget()
    qtbot.addWidget(widget)
    return widget


def test_no_limit_above_the_devices_budget_is_proposed_or_taken(parent):
    recipe, chosen = Recipe(device={"flash": 2040}), []
    choose_limits(parent, recipe, describe(TfliteFile.write(small_cnn()), recipe.profile), chosen.append)
    size = parent.findChild(QDoubleSpinBox)
    assert size.value() == 1.9
    size.setValue(1)
    size.setValue(3)
    parent.findChild(QDialog).accept()
    assert chosen == [(Limit(Measure.FLASH, 1.9 * 1024),)]


def test_a_refused_name_shows_its_reason_and_enter_does_not_take_it(qtbot, parent):
    chosen = []
    choose_name(parent, "Rename", "old", lambda name: "It is taken." if name == "a" else "", chosen.append)
    dialog, field = parent.findChild(QDialog), parent.findChild(QLineEdit)
    field.setText("a ")
    qtbot.keyClick(field, Qt.Key.Key_Return)
    assert (dialog.labelText(), chosen) == ("It is taken.", [])
    qtbot.keyClicks(field, "b ")
    qtbot.keyClick(field, Qt.Key.Key_Return)
    assert chosen == ["a b"]
