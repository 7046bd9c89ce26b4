"""The list of layer rules, and the dialog that edits one."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QListWidget, QListWidgetItem, QWidget

from qtquant.errors import RecipeError
from qtquant.gui.settings.fields import Field
from qtquant.gui.widgets import button, column, configured, label, row, sentence, tip
from qtquant.recipe import Recipe
from qtquant.recipe.layers import LayerRule
from qtquant.wording import counted
from qtquant.workspace.document import Change, Document


def _match_count(document: Document, rule: LayerRule) -> int:
    models = [
        document.source.model if document.source else None,
        document.current.reference if document.current else None,
    ]
    return max((sum(rule.selects(node) for _, node in model.nodes()) for model in models if model), default=0)


class RuleDialog(QDialog):
    def __init__(self, document: Document, index: int, parent: QWidget) -> None:
        super().__init__(parent)
        configured(self, windowTitle="Layer rule")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(380)
        self._document, self._index = document, index
        self._recipe: Recipe | None = None
        rule = document.recipe.layers[index] if index < len(document.recipe.layers) else LayerRule.model_construct()
        self.fields = {key: Field(key, info, lambda *_: self._check()) for key, info in LayerRule.model_fields.items()}
        form = QFormLayout()
        for key, field in self.fields.items():
            field.show(getattr(rule, key))
            form.addRow(field.title, field.widget)
            if isinstance(field.widget, QLineEdit):
                field.widget.textEdited.connect(self._check)
        self.verdict = label(quiet=True, wrap=True)
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        self.buttons.accepted.connect(self._save)
        self.buttons.rejected.connect(self.reject)
        self.setLayout(column(form, self.verdict, self.buttons, margin=12))
        self._check()

    def _check(self) -> None:
        rules: list[dict[str, Any]] = self._document.recipe.to_dict()["layers"]
        rules[self._index : self._index + 1] = [
            {key: field.value() for key, field in self.fields.items() if field.value() is not None}
        ]
        try:
            self._recipe = self._document.recipe.with_values({"layers": rules})
            count = _match_count(self._document, self._recipe.layers[self._index])
            self.verdict.setText(f"Matches {counted(count, 'layer')}.")
        except RecipeError as error:
            self._recipe, count = None, 0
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
        self.edit_button, self.remove_button = (
            button("Edit…", lambda: self.edit(self.list.currentRow())),
            button("Remove", self._remove),
        )
        for widget in (self.add_button, self.edit_button, self.remove_button):
            widget.setMinimumWidth(50)
        self.setLayout(
            column(self.list, row(self.add_button, self.edit_button, self.remove_button, spacing=4), spacing=4)
        )
        self.list.itemActivated.connect(lambda: self.edit(self.list.currentRow()))
        self.list.currentRowChanged.connect(self._enable)
        document.listen(self._refresh, Change.RECIPE, Change.SOURCE)
        self._enable()

    def _refresh(self) -> None:
        self.list.clear()
        for rule in self._document.recipe.layers:
            count = _match_count(self._document, rule)
            item = QListWidgetItem(f"{'' if count else '⚠ '}{rule.summary}", self.list)
            item.setToolTip(tip(f"{rule.summary}\nMatches {counted(count, 'layer')}."))
        self._enable()

    def _enable(self) -> None:
        for widget in (self.edit_button, self.remove_button):
            widget.setEnabled(self.list.currentRow() >= 0)

    def edit(self, index: int) -> None:
        RuleDialog(self._document, index, self).open()

    def _remove(self) -> None:
        rules = self._document.recipe.to_dict()["layers"]
        del rules[self.list.currentRow()]
        self._document.set_recipe(self._document.recipe.with_values({"layers": rules}))
