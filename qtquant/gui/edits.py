"""Changes to the recipe, as the user asks for them. One that is refused is told of, and changes nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qtquant.errors import RecipeError
from qtquant.findings import Remedy
from qtquant.graph import Node
from qtquant.gui.notices import Notices
from qtquant.recipe import Recipe
from qtquant.wording import counted
from qtquant.workspace.document import Document


class Edits:
    def __init__(self, document: Document, notices: Notices, run: Callable[[], None]) -> None:
        self._document, self._notices, self._run = document, notices, run

    def change(self, make: Callable[[], Recipe]) -> bool:
        """Returns whether it could be made."""
        try:
            self._document.set_recipe(make())
        except RecipeError as error:
            self._notices.fail(error)
            return False
        return True

    def set_values(self, values: Mapping[str, Any]) -> bool:
        return self.change(lambda: self._document.recipe.with_values(values))

    def set_layers(self, effects: Mapping[str, Any], nodes: Sequence[Node] = ()) -> None:
        """Without `nodes`, of the selected layers."""
        nodes = nodes or self._document.selected_nodes()
        if self.change(lambda: self._document.with_layer_effects(nodes, effects)):
            self._notices.remark(f"Set for {counted(len(nodes), 'layer')}. Press Run to see the effect.")

    def set_device(self, target: str | None, board: str | None) -> None:
        """A board brings its own target. What was set for the device before is dropped."""

        def for_device(recipe: Recipe) -> Recipe:
            on_target = recipe.with_values({"device": {}, "target": target or Recipe().target})
            return on_target.with_values({"device.board": board}) if board else on_target

        document = self._document
        try:
            document.set_recipe(for_device(document.recipe))
        except RecipeError:
            # Every device runs this preset.
            preset = document.recipe.preset_title
            if self.change(lambda: for_device(document.with_preset("int8"))):
                self._notices.remark(f"That device cannot run {preset}, so the preset is now int8.")

    def apply(self, remedy: Remedy) -> bool:
        return self.change(lambda: self._document.recipe.with_remedy(remedy))

    def mend(self, remedy: Remedy) -> None:
        """Applies a remedy to the recipe of the run that it was found in, and runs that."""
        run = self._document.current
        # Another task needs no other file, and all runs are measured again by themselves.
        only_judges = not remedy.rules and all(key.startswith("task.") for key in remedy.values)
        if run is None or run.recipe is None or only_judges:
            self.apply(remedy)
            return
        own, recipe = self._document.recipe.to_dict(), run.recipe
        # The samples and the task are the window's, and the same for all runs.
        if self.change(lambda: recipe.with_values({key: own[key] for key in ("data", "task")}).with_remedy(remedy)):
            self._run()
