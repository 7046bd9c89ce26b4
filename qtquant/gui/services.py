"""What the parts of the window work with."""

from dataclasses import dataclass

from PySide6.QtCore import QSettings

from qtquant.gui.commands import Commands
from qtquant.gui.edits import Edits
from qtquant.gui.menus import Menus
from qtquant.gui.page import Page
from qtquant.gui.runner import Runner
from qtquant.gui.settings.editor import SettingsEditor
from qtquant.gui.turns import Turns
from qtquant.workspace.document import Document


@dataclass(frozen=True)
class Services:
    document: Document
    # The worker that converts, and the one for layouts and previews, which need not wait for a conversion.
    runner: Runner
    viewer: Runner
    turns: Turns
    commands: Commands
    menus: Menus
    edits: Edits
    editor: SettingsEditor
    settings: QSettings

    def show_page(self, page: Page) -> None:
        self.commands[page.command].trigger()
