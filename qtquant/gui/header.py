"""The top of the window: the menu, the pages' tabs, the two models that they show, and Export."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QTabBar, QToolButton, QWidget

from qtquant.gui import theme
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, pane, row, styled
from qtquant.gui.page import Page
from qtquant.gui.pages import Pages
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Choice, Label, command_button, configured, icon_button, silenced, tip
from qtquant.gui.window import Window
from qtquant.workspace.document import Change


class Header(QWidget):
    def __init__(self, services: Services, window: Window, pages: Pages, sidebar_width: int) -> None:
        super().__init__()
        self._document, commands = services.document, services.commands
        self.menu_button = configured(
            QToolButton(), accessibleName="Menu", toolTip="Menu (F10)", menu=services.menus.main
        )
        self.menu_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        QShortcut(QKeySequence("F10"), window).activated.connect(self.menu_button.showMenu)
        self.open_button = command_button(window.open_action)
        self.export_button = command_button(commands["export"])
        self.left, self.right = Choice("Model on the left", characters=9), Choice("Model on the right", characters=13)
        self.tabs = self._tabs(pages)

        history = pane(row(icon_button(commands["undo"]), icon_button(commands["redo"]), spacing=0))
        corner = pane(row(self.menu_button, self.open_button, None, history, margin=(10, 0)))
        corner.setFixedWidth(sidebar_width)
        self._pair = pane(row(Label("Compare", Tone.QUIET), self.left, Label("with", Tone.QUIET), self.right))
        self._for_a_model = history, self.tabs, self.export_button
        styled(self, Look.HEADER).setLayout(
            row(corner, self.tabs, None, self._pair, 8, self.export_button, 10, spacing=0)
        )
        self.setFixedHeight(max(self.tabs.sizeHint().height(), theme.lines(2.9)))

        for box in (self.left, self.right):
            # They elide their text, and so are what gives way in a narrow window or under a wide font.
            box.setMinimumWidth(theme.lines(5))
            box.activated.connect(lambda: self._document.show(self.left.value, self.right.value))
        self._document.listen(self._refresh, Change.RUNS)
        theme.look().changed.connect(self._refresh)
        self._refresh()

    def _tabs(self, pages: Pages) -> QTabBar:
        tabs = configured(QTabBar(expanding=False, usesScrollButtons=False), accessibleName="Pages")
        tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for page in Page:
            tabs.setTabToolTip(tabs.addTab(page.title), page.shortcut)

        def follow() -> None:
            with silenced(tabs):
                tabs.setCurrentIndex(pages.page)

        tabs.currentChanged.connect(lambda index: pages.show_page(Page(index)))
        pages.page_changed.connect(follow)
        return tabs

    def _refresh(self) -> None:
        document = self._document
        self.menu_button.setIcon(Icon.MENU.coloured())
        for widget in self._for_a_model:
            widget.setVisible(document.opened is not None)
        self._pair.setVisible(bool(document.runs))
        runs = {run: run.name for run in document.listed_runs}
        others = {run: name for run, name in runs.items() if run is not document.current}
        self.left.offer({None: "Original", **others}, document.baseline)
        self.right.offer(runs, document.current)
        for box, colour in ((self.left, theme.BEFORE), (self.right, theme.AFTER)):
            box.setToolTip(tip(box.currentText()))
            for index in range(box.count()):
                box.setItemIcon(index, Icon.DOT.coloured(colour))
