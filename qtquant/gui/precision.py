"""The precisions that a layer can be given, and the menus that set them."""

from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from qtquant.gui.edits import Edits
from qtquant.recipe.layers import LayerRule

# By the value of a rule's `precision` and `weight_bits`.
ACTIVATIONS = {"int8": "8-bit activations", "int16": "16-bit activations", "float": "Keep in float"}
WEIGHTS = {bits: f"{bits}-bit weights" for bits in range(8, 1, -1)}
_USUAL_WIDTHS = (8, 4, 2)


def layer_menu(edits: Edits, parent: QWidget) -> QMenu:
    """It acts on the selected layers."""
    menu = QMenu("Precision", parent)
    for precision, title in ACTIVATIONS.items():
        menu.addAction(title, partial(edits.set_layers, {"precision": precision}))
    menu.addSeparator()
    other_widths = QMenu("Other widths", menu)
    for bits, title in WEIGHTS.items():
        place = menu if bits in _USUAL_WIDTHS else other_widths
        place.addAction(title, partial(edits.set_layers, {"weight_bits": bits}))
    menu.addMenu(other_widths)
    menu.addSeparator()
    menu.addAction("Do not fuse", partial(edits.set_layers, {"fusable": False}))
    all_unset = dict.fromkeys(LayerRule.model_fields.keys() - {"match"})
    menu.addAction("Follow the recipe", partial(edits.set_layers, all_unset))
    return menu
