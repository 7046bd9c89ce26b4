"""The questions that the window asks. None blocks the event loop: each calls back with its answer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QInputDialog,
    QLayout,
    QMessageBox,
    QSpinBox,
    QWidget,
)

from qtquant.gui.layouts import column, row
from qtquant.gui.widgets import Label, button, configured

_Button = QDialogButtonBox.StandardButton
# The usual side of an image classifier's input.
_PROPOSED_SIZE = 224
_FORM_WIDTH = 400


def _ask(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()


def _first_suffix(name_filter: str) -> str:
    """For the filter "Samples (*.npz *.npy)", ".npz"."""
    patterns = name_filter.partition("*")[2]
    return patterns.split(" ")[0].rstrip(")")


def choose_file(
    parent: QWidget, title: str, start: Path, filters: str, chosen: Callable[[Path], None], *, saving: bool = False
) -> None:
    """When saving, `start` is the name to propose."""
    dialog = QFileDialog(parent, title, str(start.parent if saving else start), filters)
    if saving:
        dialog.setFileMode(QFileDialog.FileMode.AnyFile)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(start.suffix)
        dialog.selectFile(start.name)
        dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(_first_suffix(name_filter)))
    else:
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    dialog.fileSelected.connect(lambda name: chosen(Path(name)))
    _ask(dialog)


class _FileOrFolderDialog(QFileDialog):
    """No system's own dialog lets either be chosen."""

    def __init__(self, parent: QWidget, title: str, start: Path, filters: str, chosen: Callable[[Path], None]) -> None:
        super().__init__(parent, title, str(start), filters)
        self._chosen = chosen
        self.setOption(QFileDialog.Option.DontUseNativeDialog)
        self.setFileMode(QFileDialog.FileMode.ExistingFile)
        self.setLabelText(QFileDialog.DialogLabel.FileName, "File or folder:")
        self.setLabelText(QFileDialog.DialogLabel.Accept, "Choose")
        buttons = self.findChild(QDialogButtonBox)
        assert buttons is not None
        here = button("Choose this folder", lambda: self._choose(Path(self.directory().absolutePath())))
        buttons.addButton(here, QDialogButtonBox.ButtonRole.ActionRole)

    def accept(self) -> None:
        paths = [Path(name) for name in self.selectedFiles()]
        if paths and paths[0].exists():
            self._choose(paths[0])
        else:
            # It says that there is no such file.
            super().accept()

    def _choose(self, path: Path) -> None:
        self.reject()
        self._chosen(path)


def choose_file_or_folder(
    parent: QWidget, title: str, start: Path, filters: str, chosen: Callable[[Path], None]
) -> None:
    _ask(_FileOrFolderDialog(parent, title, start, filters, chosen))


def choose_name(
    parent: QWidget, title: str, name: str, refusal: Callable[[str], str], chosen: Callable[[str], None]
) -> None:
    """`refusal` says why a name cannot be taken, or nothing if it can."""
    dialog = configured(QInputDialog(parent), windowTitle=title, labelText="Name", textValue=name)

    def check(text: str) -> None:
        # The dialog makes its buttons only when it is laid out.
        buttons = dialog.findChild(QDialogButtonBox)
        assert buttons is not None
        reason = refusal(text.strip())
        dialog.setLabelText(reason or "Name")
        buttons.button(_Button.Ok).setEnabled(not reason)

    dialog.textValueChanged.connect(check)
    dialog.textValueSelected.connect(lambda text: chosen(text.strip()))
    dialog.resize(_FORM_WIDTH, dialog.sizeHint().height())
    _ask(dialog)


def confirm(parent: QWidget, text: str, choices: Mapping[str, Callable[[], object]], *, careful: bool = False) -> None:
    """Cancel is added. It is the default if `careful`, and otherwise the first choice is."""
    box = QMessageBox(QMessageBox.Icon.Question, "qtquant", text, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    for index, (title, action) in enumerate(choices.items()):
        if index == 0:
            option = box.addButton(title, QMessageBox.ButtonRole.AcceptRole)
            box.setDefaultButton(option)
        else:
            option = box.addButton(title, QMessageBox.ButtonRole.DestructiveRole)
        # The action waits until the box is gone, so that it can open another or close the window.
        option.clicked.connect(lambda _=False, action=action: QTimer.singleShot(0, parent, action))
    if careful:
        box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    _ask(box)


def ask_form(
    parent: QWidget, title: str, explanation: str, form: QLayout, accepted: Callable[[], None]
) -> QDialogButtonBox:
    dialog = configured(QDialog(parent), windowTitle=title)
    buttons = QDialogButtonBox(_Button.Ok | _Button.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(accepted)
    dialog.setMinimumWidth(_FORM_WIDTH)
    dialog.setLayout(column(Label(explanation, wrap=True), form, buttons, margin=18, spacing=12))
    _ask(dialog)
    return buttons


def _size_box(input_name: str, axis: int, size: int, proposed: int) -> QSpinBox:
    """A spin box for one axis, which can be edited only if the size is open, that is, negative."""
    box = QSpinBox(minimum=1, maximum=10**7, value=size if size > 0 else proposed)
    return configured(box, enabled=size < 0, accessibleName=f"Size {axis} of {input_name}")


def choose_shapes(
    parent: QWidget,
    patterns: Mapping[str, tuple[int, ...]],
    examples: Mapping[str, tuple[int, ...]],
    chosen: Callable[[dict[str, Any]], object],
) -> None:
    """`examples` has the shapes at which the model is known to work, if any are."""
    form = QFormLayout()
    boxes: dict[str, list[QSpinBox]] = {}
    for name, pattern in patterns.items():
        proposed = examples.get(name, [_PROPOSED_SIZE] * len(pattern))
        boxes[name] = [_size_box(name, axis, size, proposed[axis]) for axis, size in enumerate(pattern)]
        form.addRow(Label(name), row(*boxes[name]))

    def accept() -> None:
        chosen({name: [box.value() for box in axes] for name, axes in boxes.items()})

    explanation = (
        "The model leaves these sizes open, and a converted one needs them. Cancel takes them from the samples."
    )
    ask_form(parent, "Input shapes", explanation, form, accept)
