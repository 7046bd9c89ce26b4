"""Changes to the recipe, as the user asks for them. One that is refused is told of, and changes nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qtquant.errors import RecipeError
from qtquant.findings import Remedy
from qtquant.graph import Node
from qtquant.gui.notices import Notices
from qtquant.recipe import Recipe
from qtquant.recipe.layers import rule_names
from qtquant.wording import counted
from qtquant.workspace.differences import differing_keys
from qtquant.workspace.document import Document
from qtquant.workspace.editing import with_advice, with_device, with_layer_effects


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
        document = self._document
        assert document.opened is not None
        source = document.opened.source.model
        nodes = nodes or document.selected_nodes()
        if nodes and self.change(lambda: with_layer_effects(document.recipe, source, nodes, effects)):
            named = set(filter(None, rule_names(nodes, source)))
            self._notices.remark(f"Set for {counted(len(named), 'layer')}. Press Run to see the effect.")

    def set_device(self, target: str | None, board: str | None) -> None:
        document = self._document
        try:
            document.set_recipe(with_device(document.recipe, target, board))
        except RecipeError:
            preset = document.recipe.preset_title
            # Every device runs int8.
            if self.change(lambda: with_device(document.with_preset("int8"), target, board)):
                self._notices.remark(f"That device cannot run {preset}, so the preset is now int8.")

    def apply(self, remedy: Remedy) -> bool:
        """Without running again."""
        is_changed = self.change(lambda: self._document.recipe.with_remedy(remedy))
        if is_changed and self.runs_after(remedy):
            self._notices.remark("The settings are changed. Press Run for a file that is made with them.")
        return is_changed

    def runs_after(self, remedy: Remedy) -> bool:
        """Another task needs no other file, and all runs are measured again by themselves."""
        only_judges = not remedy.rules and all(key.startswith("task.") for key in remedy.values)
        run = self._document.current
        return run is not None and run.recipe is not None and not only_judges

    def follow_advice(self, remedy: Remedy) -> None:
        """Applies a finding's remedy, and runs again if there was a run."""
        document, before = self._document, self._document.recipe
        if not self.change(lambda: with_advice(before, document.current, remedy)):
            return
        expected = {*document.recipe.remedy_values(remedy), "before_tuning", "target"}
        if not expected.issuperset(differing_keys(document.recipe, before)):
            self._notices.remark("That was applied to the run's own settings. Undo brings back yours.")
        if self.runs_after(remedy):
            self._run()
