"""The recipes that Undo and Redo move between."""

from qtquant.recipe import Recipe


class History:
    def __init__(self, recipe: Recipe) -> None:
        self.present = recipe
        self.earlier: list[Recipe] = []
        self.later: list[Recipe] = []

    def add(self, recipe: Recipe) -> None:
        self.earlier.append(self.present)
        self.present, self.later = recipe, []

    def undo(self) -> None:
        if self.earlier:
            self.later.append(self.present)
            self.present = self.earlier.pop()

    def redo(self) -> None:
        if self.later:
            self.earlier.append(self.present)
            self.present = self.later.pop()
