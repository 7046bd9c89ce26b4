"""All that is known of the selected layer, and its settings."""

from collections.abc import Iterable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QTextBrowser, QWidget

from qtquant.graph import Node
from qtquant.graph.operators import operator_of
from qtquant.gui.views.inspector_pages import model_page, node_page
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import column, configured, pane, silenced, tip, titled_choice
from qtquant.recipe.layers import rule_for
from qtquant.workspace.document import Change, Document

PRECISIONS = ("float", "int16", "int8")
WIDTHS = (8, 7, 6, 5, 4, 3, 2)


def _override_box(name: str, values: Iterable[object]) -> QComboBox:
    """A combo box of the values, after None, which leaves the setting to the recipe."""
    return titled_choice(name, {None: "Recipe's", **{value: str(value) for value in values}})


def _show_override(box: QComboBox, value: object) -> None:
    index = 0 if value is None else box.findData(value)
    if index >= 0:
        box.setCurrentIndex(index)


class Inspector(Pane):
    # Effects for the rules of the selected layers.
    edited = Signal(dict)

    def __init__(self, document: Document) -> None:
        super().__init__(document, Change.RUNS, Change.SELECTION, Change.STEP, Change.RECIPE)
        self.text = configured(QTextBrowser(openLinks=False), accessibleName="Inspector")
        self.precision = _override_box("Precision of the layer", PRECISIONS)
        self.bits = _override_box("Weight bits of the layer", WIDTHS)
        self.fusable = configured(QCheckBox("Fusable"), toolTip=tip("Off, no fusion touches this node."))
        self._controls = self._form()
        self.setLayout(column((self.text, 1), self._controls, margin=4, spacing=4))

        self.precision.activated.connect(lambda: self._edit(precision=self.precision.currentData()))
        self.bits.activated.connect(lambda: self._edit(weight_bits=self.bits.currentData()))
        self.fusable.clicked.connect(lambda checked: self._edit(fusable=None if checked else False))

    def _form(self) -> QWidget:
        form = QFormLayout(verticalSpacing=3)
        form.setContentsMargins(2, 0, 0, 0)
        form.addRow("Precision", self.precision)
        form.addRow("Weight bits", self.bits)
        form.addRow(self.fusable)
        return pane(form)

    def _edit(self, **effects: Any) -> None:
        self.edited.emit(effects)
        # A refused edit changes no recipe, and the controls must still go back.
        self.refresh()

    def refresh(self) -> None:
        document = self.document
        focus = document.focus()
        self._controls.setVisible(focus is not None)
        if focus is None:
            self.text.setHtml(model_page(document.opened.source) if document.opened else "")
            return
        graph, node = focus
        self.text.setHtml(node_page(graph, node, document.current, selected_as=document.selection[-1]))
        self._show_rule(node)

    def _show_rule(self, node: Node) -> None:
        rule = rule_for(self.document.recipe.layers, node)
        with silenced(self.precision, self.bits, self.fusable):
            _show_override(self.precision, rule.precision)
            _show_override(self.bits, rule.weight_bits)
            self.fusable.setChecked(rule.fusable is not False)
        self.bits.setEnabled(bool(operator_of(node).weights))
