"""What the window shows before a model is open."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QLabel, QPushButton, QWidget

from qtquant.bundled import EXAMPLES, RESOURCES
from qtquant.gui import theme
from qtquant.gui.layouts import Look, clear, column, pane, row, styled
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, caption, command_button, configured, tip

_SHOWN_RECENT_FILES = 4


class _Entry(QPushButton):
    """A wide button with a title, and a line under it."""

    def __init__(self, title: str, line: str) -> None:
        super().__init__()
        configured(self, accessibleName=title, toolTip=tip(line), focusPolicy=Qt.FocusPolicy.TabFocus)
        self.setLayout(column(Label(title, bold=True), Label(line, Tone.QUIET), margin=(12, 8), spacing=2))

    def sizeHint(self) -> QSize:
        return QSize(theme.lines(10), theme.lines(2) + 20)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()


class Welcome(QWidget):
    # An `Example`, or a list of paths.
    requested = Signal(object)

    def __init__(self, open_action: QAction) -> None:
        super().__init__()
        # It starts with the focus itself, so that no button wears a ring before Tab is pressed.
        styled(self, Look.CANVAS).setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.open_button = command_button(open_action, "Open a model…", Look.PRIMARY)
        self.drop_zone = self._drop_zone()
        self.examples = {example.title: _Entry(example.title, example.description) for example in EXAMPLES}
        for example in EXAMPLES:
            self.examples[example.title].clicked.connect(partial(self._request, example))
        self._recent = column()
        examples = column(caption("Try an example"), *self.examples.values(), None)
        recent = column(caption("Recent"), self._recent, None)
        lists = row((examples, 1), (recent, 1), spacing=20)
        middle = pane(column(None, self.drop_zone, lists, None, spacing=24))
        middle.setFixedWidth(theme.lines(48))
        self.setLayout(row(None, middle, None))

    def _drop_zone(self) -> QWidget:
        logo = QLabel(pixmap=QIcon(str(RESOURCES / "icon.svg")).pixmap(56, 56))
        texts = (
            Label("Drop a model and a folder of samples", bold=True, larger=1.7),
            Label("qtquant makes it small, and shows whether it still does its job and fits your device."),
            Label(
                "ONNX, Keras, SavedModel or .tflite, with 100 to 200 images or sentences, or an .npz or .csv",
                Tone.QUIET,
            ),
        )
        for widget in (logo, *texts):
            widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
        return pane(
            column(logo, 4, *texts, 10, row(None, self.open_button, None), margin=(20, 40), spacing=8), Look.DROP
        )

    def _request(self, what: object, *_: object) -> None:
        self.requested.emit(what)

    def show_recent(self, paths: list[Path]) -> None:
        clear(self._recent)
        for path in paths[:_SHOWN_RECENT_FILES]:
            entry = _Entry(path.name, str(path.parent))
            entry.clicked.connect(partial(self._request, [path]))
            self._recent.addWidget(entry)
        if not paths:
            self._recent.addWidget(
                Label("The models and projects that you open will be listed here.", Tone.QUIET, wrap=True)
            )
