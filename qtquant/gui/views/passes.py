"""The pass runner: each pass with its switch, progress, time and record."""

from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from qtquant.findings import Severity
from qtquant.gui import theme
from qtquant.gui.runner import Runner
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import column, configured, finding_text, sentence, silenced, tip
from qtquant.passes.base import Pass
from qtquant.passes.identifiers import PassId
from qtquant.passes.order import PASSES
from qtquant.passes.records import NoteKind, PassStarted, Record
from qtquant.wording import listed
from qtquant.workspace.document import Change, Document

_NAME, _CHANGES, _TIME = range(3)
_DATA = Qt.ItemDataRole.UserRole
_MOST_NOTES = 500


class _Line(NamedTuple):
    """A finding or note under its pass."""

    text: str
    nodes: tuple[str, ...]


def _lines_of(record: Record) -> list[_Line]:
    lines = [_Line(finding_text(finding), finding.layers) for finding in record.findings]
    for kind, sign in ((NoteKind.CHANGED, ""), (NoteKind.DECLINED, "– ")):
        for note in record.notes_of(kind):
            subject = f"{listed(note.nodes, 2)}: " if note.nodes else ""
            lines.append(_Line(f"{sign}{subject}{sentence(note.text)}", note.nodes))
    return lines


class Passes(Pane):
    def __init__(self, document: Document, runner: Runner) -> None:
        super().__init__(document, Change.RECIPE, Change.RUNS)
        # The records of the run in progress; None while there is none.
        self._live: dict[PassId, Record] | None = None
        self._running: PassId | None = None
        self._shown: dict[PassId, Record | None] = {}
        blank = QPixmap(14, 14)
        blank.fill(Qt.GlobalColor.transparent)
        self._blank = QIcon(blank)
        self.tree = configured(QTreeWidget(), accessibleName="Passes", uniformRowHeights=True, indentation=14)
        self.tree.setHeaderLabels(["Pass", "Changes", "Time"])
        header = self.tree.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self.items = {pass_.id: QTreeWidgetItem(self.tree, [pass_.id.title]) for pass_ in PASSES}
        for at in (_CHANGES, _TIME):
            header.resizeSection(at, self.fontMetrics().horizontalAdvance("Changes") + 14)
            for item in (self.tree.headerItem(), *self.items.values()):
                item.setTextAlignment(at, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(column(self.tree, margin=4))
        self.tree.itemChanged.connect(self._switch)
        self.tree.itemExpanded.connect(self._list_notes)
        self.tree.itemSelectionChanged.connect(self._pick)
        runner.advanced.connect(self._advance)
        runner.posted.connect(self._follow)
        runner.busy_changed.connect(lambda: self._end(runner.busy))
        document.listen(self._show_choice, Change.STEP)

    def _records(self) -> dict[PassId, Record]:
        if self._live is not None:
            return self._live
        run = self.document.current
        return {record.pass_id: record for record in run.records} if run else {}

    def _pass_of(self, item: QTreeWidgetItem) -> Pass[Any]:
        return PASSES[self.tree.indexOfTopLevelItem(item.parent() or item)]

    def refresh(self) -> None:
        recipe, records = self.document.recipe, self._records()
        with silenced(self.tree):
            for pass_ in PASSES:
                item, record = self.items[pass_.id], records.get(pass_.id)
                can_switch = bool(pass_.switch and pass_.applies(recipe))
                item.setHidden(not (pass_.applies(recipe) or record))
                item.setCheckState(_NAME, Qt.CheckState.Checked if pass_.enabled(recipe) else Qt.CheckState.Unchecked)
                if not can_switch:
                    item.setData(_NAME, Qt.ItemDataRole.CheckStateRole, None)
                # As wide as a check box, so that the names line up.
                item.setIcon(_NAME, QIcon() if can_switch else self._blank)
                item.setToolTip(_NAME, tip(f"Switched by {pass_.switch}" if pass_.switch else "Always runs"))
                self._fill(pass_.id, record)

    def _fill(self, pass_id: PassId, record: Record | None) -> None:
        item = self.items[pass_id]
        changes = time = ""
        warns = record is not None and any(finding.severity is not Severity.NOTE for finding in record.findings)
        if record:
            changes = f"{'⚠ ' if warns else ''}{len(record.notes_of(NoteKind.CHANGED))}"
            time = "reused" if record.reused else f"{record.seconds:.2f} s"
        item.setText(_CHANGES, changes)
        item.setForeground(_CHANGES, QColor(theme.RED) if warns else theme.text())
        item.setText(_TIME, time)
        item.setForeground(_TIME, theme.quiet())
        if self._shown.get(pass_id) is not record:
            self._shown[pass_id] = record
            item.takeChildren()
            item.setExpanded(False)
        policy = QTreeWidgetItem.ChildIndicatorPolicy
        has_lines = record and (record.notes or record.findings)
        item.setChildIndicatorPolicy(policy.ShowIndicator if has_lines else policy.DontShowIndicator)

    def _list_notes(self, item: QTreeWidgetItem) -> None:
        record = self._shown.get(self._pass_of(item).id)
        if record is None or item.childCount():
            return
        lines = _lines_of(record)
        if len(lines) > _MOST_NOTES:
            lines[_MOST_NOTES:] = [_Line(f"{len(lines) - _MOST_NOTES} more are in the report", ())]
        with silenced(self.tree):
            for line in lines:
                child = QTreeWidgetItem(item, [line.text])
                child.setFirstColumnSpanned(True)
                child.setToolTip(_NAME, tip(line.text))
                child.setData(_NAME, _DATA, list(line.nodes))

    def _switch(self, item: QTreeWidgetItem) -> None:
        if switch := self._pass_of(item).switch:
            is_on = item.checkState(_NAME) == Qt.CheckState.Checked
            self.document.set_recipe(self.document.recipe.with_values({switch: is_on}))

    def _pick(self) -> None:
        item = next(iter(self.tree.selectedItems()), None)
        self.document.show_step(self._pass_of(item).id if item else None)
        if item and (nodes := item.data(_NAME, _DATA)):
            self.document.select([nodes])

    def _show_choice(self) -> None:
        if not self.document.step:
            with silenced(self.tree):
                self.tree.clearSelection()
            self.tree.viewport().update()

    def _follow(self, event: object) -> None:
        if isinstance(event, PassStarted):
            if event.pass_id is PASSES[0].id:
                self._live = {}
                self.refresh()
            self._running = event.pass_id
            self.tree.scrollToItem(self.items[event.pass_id])
        elif isinstance(event, Record) and self._live is not None:
            self._live[event.pass_id], self._running = event, None
            with silenced(self.tree):
                self._fill(event.pass_id, event)

    def _advance(self, done: int, total: int) -> None:
        if self._running:
            with silenced(self.tree):
                self.items[self._running].setText(_TIME, f"▸ {done / max(total, 1):.0%}")

    def _end(self, busy: bool) -> None:
        if self._live is not None and not busy:
            self._live = self._running = None
            self.refresh()
