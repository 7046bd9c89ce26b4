"""The fields of the recipe's keys, wherever they stand, and what has been typed in them but is not valid yet."""

from typing import Any

from PySide6.QtCore import QObject, Signal

from qtquant.errors import RecipeError
from qtquant.gui.settings.fields import Field
from qtquant.recipe import Recipe
from qtquant.recipe.targets import targets
from qtquant.workspace.document import Change, Document
from qtquant.workspace.titles import SIZE_KEYS, budget_text, key_info


class SettingsEditor(QObject):
    validity_changed = Signal()

    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        # Edits that make no valid recipe yet. Another edit may, so they are tried together.
        self._pending: dict[str, Any] = {}
        self.fields: list[Field] = []
        self.problem: RecipeError | None = None
        document.listen(self.revert, Change.RECIPE)

    @property
    def is_valid(self) -> bool:
        return not self._pending

    def new_field(self, key: str) -> Field:
        """A key may have several."""
        titles = {name: target.title for name, target in targets().items()} if key == "target" else None
        field = Field(key, key_info(key), self.edit, titles)
        self.fields.append(field)
        self._show(field)
        return field

    def commit(self) -> None:
        """Takes what is typed in the field that has the focus, for a command given in the middle of an edit."""
        for field in self.fields:
            if field.is_being_typed:
                self.edit(field.key, field.value())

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

    def undo(self) -> None:
        """An invalid edit never reached the recipe, so it alone is what goes."""
        if self.is_valid:
            self._document.undo()
        else:
            self.revert()

    def revert(self) -> None:
        """Shows the recipe as it is, dropping edits that are not valid."""
        self._pending = {}
        for field in self.fields:
            self._show(field)
        self._show_problem(None)

    def _show_problem(self, error: RecipeError | None) -> None:
        self.problem = error
        blamed = set(error.finding.subject.names) if error else set()
        if len(self._pending) == 1:
            blamed.update(self._pending)
        for field in self.fields:
            field.mark(invalid=field.key in blamed)
        self.validity_changed.emit()

    def _show(self, field: Field) -> None:
        recipe = self._document.recipe
        field.show(recipe.get(field.key))
        if field.key == "quantize.mode":
            profile = recipe.profile
            field.refuse(
                {mode: f"{profile.title} cannot run this: {why}." for mode, why in profile.refused_modes.items()}
            )
        elif field.key == "target":
            suited = recipe.device.targets or tuple(targets())
            field.refuse({name: "The device does not run it." for name in targets() if name not in suited})
        elif field.key == "compress.lookup_tables":
            field.widget.setEnabled(recipe.profile.lookup_tables)
        elif field.key.startswith("device."):
            field.set_placeholder(_of_board(recipe, field.key))
        if field.key == "device.ram":
            # Only Micro has an arena to hold against it. With no target chosen, a limit chooses Micro.
            field.widget.setEnabled(recipe.profile.is_micro or recipe.target == Recipe().target)


def _of_board(recipe: Recipe, key: str) -> str:
    """What the key comes to if it is left out."""
    board = recipe.device.found_board()
    if board is None:
        return "no limit" if key in SIZE_KEYS else "none"
    values = {
        "device.flash": budget_text(board.flash_for_model),
        "device.ram": budget_text(board.ram_for_model),
        "device.core": board.core,
        "device.clock_mhz": f"{board.clock_mhz:g}" if board.clock_mhz else "",
        "device.npu": board.npu,
    }
    return values.get(key) or "none"
