"""The choices that every job makes: the preprocessing, the device and the preset."""

from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from qtquant.gui import dialogs
from qtquant.gui.services import Services
from qtquant.gui.widgets import Choice, tip
from qtquant.recipe import Recipe
from qtquant.recipe.boards import boards
from qtquant.recipe.recipe import PRESETS
from qtquant.recipe.targets import targets
from qtquant.workspace.document import Change
from qtquant.workspace.preprocessing import feedings

_PRESET_WORDING = {
    "int8": ("Full integer, 8 bits", "Up to 4× smaller; runs anywhere."),
    "int8-fast": ("Full integer, quick", "Plain ranges and rounding."),
    "int4": ("4-bit weights", "Up to 8× smaller, at some loss."),
    "int16x8": ("16-bit activations", "More exact, in twice the RAM."),
    "dynamic": ("Dynamic range", "8-bit weights; needs no samples."),
    "dynamic-int4": ("4-bit blocks", "For transformers: 7× smaller."),
    "weight-only": ("8-bit weights, float maths", "Small, but no faster."),
    "float16": ("16-bit float weights", "Half the size, next to no loss."),
    "float": ("Float, fused only", "No rounding at all."),
    "tvm": ("TVM's defaults", "One fixed range; needs no samples."),
}
_TARGET_TITLES = {"litert": "Any phone or computer", "android": "Android phone", "micro": "Any microcontroller"}


def device_title(target: str) -> str:
    """For a target without a board."""
    return _TARGET_TITLES.get(target, targets()[target].title)


class PreprocessingChoice(Choice):
    def __init__(self, services: Services) -> None:
        super().__init__("Preprocessing", characters=8)
        self._document = services.document
        self.activated.connect(lambda: services.edits.set_values(self._feedings[self.value].values))
        self._document.listen(self._refresh, Change.RECIPE, Change.DATA)
        self._refresh()

    def _refresh(self) -> None:
        self._feedings = feedings(self._document)
        titles = {
            index: f"{feeding.title} (suggested)" if feeding.suggested and not feeding.in_use else feeding.title
            for index, feeding in enumerate(self._feedings)
        }
        self.offer(titles, next(index for index, feeding in enumerate(self._feedings) if feeding.in_use))


class _Device(NamedTuple):
    target: str | None = None
    board: str | None = None


_OWN_BOARD = _Device()


class DeviceChoice(Choice):
    def __init__(self, services: Services) -> None:
        super().__init__("Device", characters=8)
        self._document, self._edits = services.document, services.edits
        self.activated.connect(self._take)
        self._document.listen(self._refresh, Change.RECIPE)
        self._refresh()

    def _refresh(self) -> None:
        recipe = self._document.recipe
        chosen = _Device(board=recipe.device.board) if recipe.device.board else _Device(target=recipe.target)
        titles: dict[object, str] = {}
        # A heading is an item that cannot be chosen.
        headings = {"PHONES AND COMPUTERS": False, "MICROCONTROLLERS AND NPUS": True}
        for heading, is_micro in headings.items():
            titles[heading] = heading
            for name, target in targets().items():
                if target.is_micro == is_micro:
                    titles[_Device(target=name)] = device_title(name)
        titles["BOARDS"] = "BOARDS"
        for name, board in sorted(boards().items(), key=lambda pair: pair[1].title.casefold()):
            titles[_Device(board=name)] = board.title
        if chosen not in titles:
            own = recipe.device.found_board()
            titles[chosen] = own.title if own else recipe.device.name
        titles[_OWN_BOARD] = "A board from a file…"
        self.offer(titles, chosen)
        self.refuse(dict.fromkeys([*headings, "BOARDS"], ""))
        self.setToolTip(tip(self.currentText()))

    def _take(self) -> None:
        device, window = self.value, self.window()
        self._refresh()
        if device == _OWN_BOARD:
            self._choose_board_file(window)
        elif device != self.value:
            self._edits.set_device(*device)

    def _choose_board_file(self, window: QWidget) -> None:
        assert self._document.opened is not None
        start = self._document.opened.path.parent
        dialogs.choose_file(
            window,
            "Choose a board's file",
            start,
            "Boards (*.toml)",
            lambda path: self._edits.set_device(None, str(path)),
        )


class PresetChoice(Choice):
    def __init__(self, services: Services) -> None:
        super().__init__("Preset", characters=8)
        self._document, self._edits = services.document, services.edits
        self.description = ""
        self.activated.connect(self._take)
        self._document.listen(self._refresh, Change.RECIPE)
        self._refresh()

    def _take(self) -> None:
        if name := self.value:
            self._edits.change(lambda: self._document.with_preset(name))
        self._refresh()

    def _refresh(self) -> None:
        recipe = self._document.recipe
        nearest, _ = recipe.nearest_preset()
        is_edited = recipe.preset_title != nearest
        titles: dict[str | None, str] = {None: f"{nearest}, edited"} if is_edited else {}
        titles |= {name: f"{name}: {_PRESET_WORDING[name][0]}" for name in PRESETS}
        self.offer(titles, None if is_edited else nearest)
        self.description = _PRESET_WORDING[nearest][1]
        refusals = {name: recipe.profile.refused_modes.get(Recipe.preset(name).quantize.mode) for name in PRESETS}
        self.refuse({name: f"The device cannot run this: {why}." for name, why in refusals.items() if why})
