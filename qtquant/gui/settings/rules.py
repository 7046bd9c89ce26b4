"""The list of layer rules, and the dialog that edits one."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QListWidget, QListWidgetItem, QWidget

from qtquant.errors import RecipeError
from qtquant.gui.layouts import column, row
from qtquant.gui.settings.fields import Field
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, button, configured, sentence, tip
from qtquant.measure.matching import aliases
from qtquant.recipe import Recipe
from qtquant.recipe.layers import LayerRule
from qtquant.wording import counted
from qtquant.workspace.document import Change, Document


def _match_counts(document: Document, rules: Sequence[LayerRule]) -> list[int]:
    """How many layers each rule selects, in the source or in the fused float model, whichever has more."""
    source = document.opened.source.model if document.opened else None
    fused = document.current.float_model if document.current else None
    counts = [0] * len(rules)
    for model in filter(None, (source, fused)):
        nodes = [node for _, node in model.nodes()]
        named = Counter(name for node in nodes for name in {*aliases(node)})
        for index, rule in enumerate(rules):
            # There may be a rule for each of hundreds of layers, and a plain name needs no search.
            count = named[rule.match] if rule.match in named and not rule.op else sum(map(rule.selects, nodes))
            counts[index] = max(counts[index], count)
    return counts


class RuleDialog(QDialog):
    """Edits the rule at `index`. An index past the last rule adds one."""

    def __init__(self, document: Document, index: int, parent: QWidget) -> None:
        super().__init__(parent)
        configured(self, windowTitle="Layer rule")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self._document = document
        self._index = index
        # The recipe with the rule as it is typed; None while that is not valid.
        self._recipe: Recipe | None = None
        # Once the user has changed a rule of Tune's, it is theirs.
        editable = {key: info for key, info in LayerRule.model_fields.items() if key != "tuned"}
        self.fields = {key: Field(key, info, lambda *_: self._check()) for key, info in editable.items()}
        self.verdict = Label(tone=Tone.QUIET, wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.buttons.accepted.connect(self._save)
        self.buttons.rejected.connect(self.reject)

        rules = document.recipe.layers
        rule = rules[index] if index < len(rules) else LayerRule.model_construct()
        self.setLayout(column(self._form(rule), self.verdict, self.buttons, margin=18))
        self._check()

    def _form(self, rule: LayerRule) -> QFormLayout:
        form = QFormLayout()
        for key, field in self.fields.items():
            field.show(getattr(rule, key))
            form.addRow(field.title, field.widget)
            if isinstance(field.widget, QLineEdit):
                field.widget.textEdited.connect(self._check)
        return form

    def _check(self) -> None:
        typed_rule = {key: field.value() for key, field in self.fields.items() if field.value() is not None}
        rules: list[dict[str, Any]] = self._document.recipe.to_dict()["layers"]
        # A slice, because a new rule's index lies past the end.
        rules[self._index : self._index + 1] = [typed_rule]
        try:
            self._recipe = self._document.recipe.with_values({"layers": rules})
            (count,) = _match_counts(self._document, [self._recipe.layers[self._index]])
            self.verdict.setText(f"Matches {counted(count, 'layer')}.")
        except RecipeError as error:
            self._recipe = None
            count = 0
            self.verdict.setText(sentence(str(error).partition(": ")[2]))
        self.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(count > 0)

    def _save(self) -> None:
        if self._recipe:
            self._document.set_recipe(self._recipe)
            self.accept()


class Rules(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self.list = configured(
            QListWidget(), accessibleName="Layer rules", horizontalScrollBarPolicy=Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        )
        self.list.setFixedHeight(96)
        self.add_button = button(
            "Add…", lambda: self.edit(len(document.recipe.layers)), "Or right-click a layer. Later rules win."
        )
        self.edit_button = button("Edit…", self._edit_current)
        self.remove_button = button("Remove", self._remove)
        buttons = (self.add_button, self.edit_button, self.remove_button)
        for widget in buttons:
            widget.setMinimumWidth(50)
        self.setLayout(column(self.list, row(*buttons, spacing=4), spacing=4))

        self.list.itemActivated.connect(self._edit_current)
        self.list.currentRowChanged.connect(self._enable_buttons)
        document.listen(self._refresh, Change.RECIPE, Change.SOURCE)
        self._enable_buttons()

    def _refresh(self) -> None:
        self.list.clear()
        self.list.setVisible(bool(self._document.recipe.layers))
        rules = self._document.recipe.layers
        for rule, count in zip(rules, _match_counts(self._document, rules), strict=True):
            item = QListWidgetItem(rule.summary if count else f"⚠ {rule.summary}", self.list)
            item.setToolTip(tip(f"{rule.summary}\nMatches {counted(count, 'layer')}."))
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        for widget in (self.edit_button, self.remove_button):
            widget.setEnabled(self.list.currentRow() >= 0)

    def edit(self, index: int) -> None:
        RuleDialog(self._document, index, self).open()

    def _edit_current(self) -> None:
        self.edit(self.list.currentRow())

    def _remove(self) -> None:
        rules = self._document.recipe.to_dict()["layers"]
        del rules[self.list.currentRow()]
        self._document.set_recipe(self._document.recipe.with_values({"layers": rules}))
