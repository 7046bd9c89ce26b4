"""The pass runner: each pass with its switch, progress, time and record."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from qtquant.gui import theme
from qtquant.gui.runner import Runner
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import column, configured, sentence, silenced, tip
from qtquant.passes.base import NoteKind, Step
from qtquant.passes.order import PASSES
from qtquant.wording import listed
from qtquant.workspace.document import Change, Document

_NAME, _CHANGES, _TIME = range(3)
_DATA = Qt.ItemDataRole.UserRole
_MOST_NOTES = 500
_SIGNS = {NoteKind.WARNING: "⚠ ", NoteKind.CHANGED: "", NoteKind.DECLINED: "– "}


class Passes(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RECIPE, Change.RUNS)
        # The steps of the run in progress; None while there is none.
        self._live: dict[str, Step] | None = None
        self._running = ""
        blank = QPixmap(14, 14)
        blank.fill(Qt.GlobalColor.transparent)
        self._blank = QIcon(blank)
        self.tree = configured(QTreeWidget(), accessibleName="Passes", uniformRowHeights=True, indentation=14)
        self.tree.setHeaderLabels(["Pass", "Changes", "Time"])
        header = self.tree.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self.items = {pass_.name: QTreeWidgetItem(self.tree, [pass_.name]) for pass_ in PASSES}
        for at in (_CHANGES, _TIME):
            header.resizeSection(at, self.fontMetrics().horizontalAdvance("Changes") + 14)
            for item in (self.tree.headerItem(), *self.items.values()):
                item.setTextAlignment(at, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(column(self.tree, margin=4))
        self.tree.itemChanged.connect(self._switch)
        self.tree.itemExpanded.connect(self._list_notes)
        self.tree.itemSelectionChanged.connect(self._pick)
        runner.began.connect(self._begin)
        runner.advanced.connect(self._advance)
        runner.posted.connect(self._finish_step)
        runner.busy_changed.connect(lambda: self._end(runner.busy))
        document.listen(self._show_choice, Change.STEP)

    def _steps(self) -> dict[str, Step]:
        run = self.document.current
        return self._live if self._live is not None else {step.name: step for step in (run.steps if run else ())}

    def refresh(self) -> None:
        recipe, steps = self.document.recipe, self._steps()
        with silenced(self.tree):
            for pass_ in PASSES:
                item, step = self.items[pass_.name], steps.get(pass_.name)
                item.setHidden(not (pass_.applies(recipe) or step))
                item.setCheckState(_NAME, Qt.CheckState.Checked if pass_.enabled(recipe) else Qt.CheckState.Unchecked)
                if not (pass_.switch and pass_.applies(recipe)):
                    item.setData(_NAME, Qt.ItemDataRole.CheckStateRole, None)
                # As wide as a check box, so that the names line up.
                item.setIcon(_NAME, QIcon() if pass_.switch and pass_.applies(recipe) else self._blank)
                item.setToolTip(_NAME, tip(f"Switched by {pass_.switch}" if pass_.switch else "Always runs"))
                self._fill(item, step)

    def _fill(self, item: QTreeWidgetItem, step: Step | None) -> None:
        warned = bool(step and step.notes_of(NoteKind.WARNING))
        item.setText(_CHANGES, f"{'⚠ ' * warned}{len(step.notes_of(NoteKind.CHANGED))}" if step else "")
        item.setForeground(_CHANGES, QColor(theme.RED) if warned else theme.text())
        item.setText(_TIME, "" if step is None else "reused" if step.reused else f"{step.seconds:.2f} s")
        item.setForeground(_TIME, theme.quiet())
        if item.data(_NAME, _DATA) is not step:
            item.setData(_NAME, _DATA, step)
            item.takeChildren()
            item.setExpanded(False)
        policy = QTreeWidgetItem.ChildIndicatorPolicy
        item.setChildIndicatorPolicy(policy.ShowIndicator if step and step.notes else policy.DontShowIndicator)

    def _list_notes(self, item: QTreeWidgetItem) -> None:
        step: Step | None = item.data(_NAME, _DATA)
        if step is None or item.childCount():
            return
        with silenced(self.tree):
            for note in sorted(step.notes, key=lambda note: list(_SIGNS).index(note.kind))[:_MOST_NOTES]:
                subject = f"{listed(note.nodes, 2)}: " if note.nodes and note.kind is not NoteKind.WARNING else ""
                child = QTreeWidgetItem(item, [f"{_SIGNS[note.kind]}{subject}{sentence(note.text)}"])
                child.setFirstColumnSpanned(True)
                child.setToolTip(_NAME, tip(child.text(_NAME)))
                child.setData(_NAME, _DATA, note)
            if len(step.notes) > _MOST_NOTES:
                QTreeWidgetItem(
                    item, [f"{len(step.notes) - _MOST_NOTES} more are in the report"]
                ).setFirstColumnSpanned(True)

    def _switch(self, item: QTreeWidgetItem) -> None:
        for pass_ in PASSES:
            if item is self.items[pass_.name] and pass_.switch:
                self.document.set_recipe(
                    self.document.recipe.with_values({pass_.switch: item.checkState(_NAME) == Qt.CheckState.Checked})
                )

    def _pick(self) -> None:
        item = next(iter(self.tree.selectedItems()), None)
        parent = item.parent() if item else None
        self.document.show_step((parent or item).text(_NAME) if item else "")
        if item and parent and (note := item.data(_NAME, _DATA)) and note.nodes:
            self.document.select([note.nodes])

    def _show_choice(self) -> None:
        if not self.document.step:
            with silenced(self.tree):
                self.tree.clearSelection()
            self.tree.viewport().update()

    def _begin(self, task: str) -> None:
        if task == PASSES[0].name:
            self._live = {}
            self.refresh()
        self._running = task
        self._advance(0, 1)
        if task in self.items:
            self.tree.scrollToItem(self.items[task])

    def _advance(self, done: int, total: int) -> None:
        if self._running in self.items and self._live is not None and self._running not in self._live:
            with silenced(self.tree):
                self.items[self._running].setText(_TIME, f"▸ {done / max(total, 1):.0%}")

    def _finish_step(self, step: Step) -> None:
        if self._live is not None:
            self._live[step.name] = step
            with silenced(self.tree):
                self._fill(self.items[step.name], step)

    def _end(self, busy: bool) -> None:
        if self._live is not None and not busy:
            self._live = None
            self.refresh()
