"""The questions that the window asks. None blocks the event loop: each calls back with its answer."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QInputDialog,
    QMessageBox,
    QSpinBox,
    QWidget,
)

from qtquant.gui.widgets import choice, column, configured, label, row
from qtquant.search.tune import Budget

_Button = QDialogButtonBox.StandardButton


def _ask(dialog: QDialog) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.open()


def choose_file(
    parent: QWidget, title: str, start: Path, filters: str, chosen: Callable[[Path], None], saving: bool = False
) -> None:
    """Without `filters`, a folder is chosen. When saving, `start` is the name to propose."""
    dialog = QFileDialog(parent, title, str(start.parent if saving else start), filters)
    dialog.setFileMode(
        QFileDialog.FileMode.AnyFile
        if saving
        else QFileDialog.FileMode.ExistingFile
        if filters
        else QFileDialog.FileMode.Directory
    )
    dialog.setOption(QFileDialog.Option.ShowDirsOnly, not filters)
    if saving:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(start.suffix)
        dialog.selectFile(start.name)
        dialog.filterSelected.connect(
            lambda name: dialog.setDefaultSuffix(name.partition("*")[2].split(" ")[0].rstrip(")"))
        )
    dialog.fileSelected.connect(lambda name: chosen(Path(name)))
    _ask(dialog)


def choose_text(parent: QWidget, title: str, text: str, chosen: Callable[[str], None]) -> None:
    dialog = QInputDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setLabelText("Name")
    dialog.setTextValue(text)
    dialog.textValueSelected.connect(lambda value: chosen(value.strip() or text))
    _ask(dialog)


def confirm(parent: QWidget, text: str, choices: Mapping[str, Callable[[], object]], careful: bool = False) -> None:
    """Cancel is added. It is the default if `careful`, and otherwise the first choice is."""
    box = QMessageBox(QMessageBox.Icon.Question, "qtquant", text, QMessageBox.StandardButton.Cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    for at, (title, action) in enumerate(choices.items()):
        button = box.addButton(
            title, QMessageBox.ButtonRole.DestructiveRole if at else QMessageBox.ButtonRole.AcceptRole
        )
        # Once the box is gone, so that the action can open another or close the window.
        button.clicked.connect(lambda _=False, action=action: QTimer.singleShot(0, parent, action))
        if not at:
            box.setDefaultButton(button)
    if careful:
        box.setDefaultButton(QMessageBox.StandardButton.Cancel)
    _ask(box)


def _form(parent: QWidget, title: str, explanation: str, form: QFormLayout, accepted: Callable[[], None]) -> None:
    dialog, buttons = configured(QDialog(parent), windowTitle=title), QDialogButtonBox(_Button.Ok | _Button.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(accepted)
    dialog.setMinimumWidth(400)
    dialog.setLayout(column(label(explanation, wrap=True), form, buttons, margin=12, spacing=10))
    _ask(dialog)


def choose_shapes(
    parent: QWidget, patterns: Mapping[str, tuple[int, ...]], chosen: Callable[[dict[str, Any]], None]
) -> None:
    form, boxes = QFormLayout(), dict[str, list[QSpinBox]]()
    for name, pattern in patterns.items():
        boxes[name] = [
            configured(
                QSpinBox(minimum=1, maximum=10**7, value=size if size > 0 else 224),
                enabled=size < 0,
                accessibleName=f"Size {axis} of {name}",
            )
            for axis, size in enumerate(pattern)
        ]
        form.addRow(label(name), row(*boxes[name]))
    explanation = (
        "The model leaves these sizes open, and a converted one needs them. Cancel takes them from the samples."
    )
    _form(
        parent,
        "Input shapes",
        explanation,
        form,
        lambda: chosen({name: [box.value() for box in sizes] for name, sizes in boxes.items()}),
    )


def choose_budget(parent: QWidget, size: int, chosen: Callable[[Budget], None]) -> None:
    budgets: list[tuple[Any, str, str, float, float]] = [
        ("max_bytes", "Size at most", " KiB", 1024, size / 1024 * 0.75),
        ("min_sqnr", "SQNR at least", " dB", 1, 20),
        ("max_drop", "Top-1 lost at most", " points", 1, 1),
    ]
    kind, amount = (
        choice("Kind of budget", [budget[1] for budget in budgets]),
        configured(QDoubleSpinBox(decimals=1, maximum=1e7), accessibleName="Budget"),
    )

    def propose() -> None:
        _, _, unit, _, value = budgets[kind.currentIndex()]
        amount.setSuffix(unit)
        amount.setValue(value)

    kind.currentIndexChanged.connect(propose)
    propose()
    form = QFormLayout()
    form.addRow(kind, amount)
    explanation = "Searches each layer's weight width on the calibration samples, and ends in an ordinary recipe."
    _form(
        parent,
        "Tune",
        explanation,
        form,
        lambda: chosen(Budget(budgets[kind.currentIndex()][0], amount.value() * budgets[kind.currentIndex()][3])),
    )
