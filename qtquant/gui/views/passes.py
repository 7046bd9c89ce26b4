"""The passes by phase, each with its switch, and what it changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from qtquant.gui import theme
from qtquant.gui.layouts import Look, as_card, row
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.views.pane import Pane
from qtquant.gui.widgets import button, configured, font, heading, sentence, silenced, tip
from qtquant.passes.base import Pass
from qtquant.passes.identifiers import PassId
from qtquant.passes.order import PASSES
from qtquant.passes.records import NoteKind, PassStarted, Record
from qtquant.wording import counted, listed
from qtquant.workspace.document import Change
from qtquant.workspace.phases import Phase
from qtquant.workspace.topics import gathered

_NAME, _OUTCOME = range(2)
_NODES = Qt.ItemDataRole.UserRole
_MOST_NOTES = 500


class _Line(NamedTuple):
    """A finding or note under its pass."""

    text: str
    nodes: tuple[str, ...]
    tone: Tone


def _lines_of(record: Record) -> list[_Line]:
    lines = []
    for topic in gathered(record.findings):
        more = f" (and {len(topic.texts) - 1:,} more like it)" if len(topic.texts) > 1 else ""
        lines.append(
            _Line(sentence(topic.texts[0]) + more, topic.layers, Tone.WARNING if topic.is_warning else Tone.PLAIN)
        )
    for kind, tone in ((NoteKind.CHANGED, Tone.PLAIN), (NoteKind.DECLINED, Tone.QUIET)):
        for note in record.notes_of(kind):
            subject = f"{listed(note.nodes, 2)}: " if note.nodes else ""
            lines.append(_Line(f"{subject}{sentence(note.text)}", note.nodes, tone))
    return lines


def _warnings(records: Sequence[Record]) -> int:
    """Findings of one kind count once."""
    return sum(topic.is_warning for topic in gathered(finding for record in records for finding in record.findings))


def _time_text(record: Record) -> str:
    return "Reused from an earlier run" if record.reused else f"Took {record.seconds:.2f} s"


def _show_outcome(item: QTreeWidgetItem, text: str, tone: Tone = Tone.QUIET) -> None:
    item.setText(_OUTCOME, text)
    item.setForeground(_OUTCOME, tone.colour)


class Passes(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RECIPE, Change.RUNS)
        # The records of the run in progress; None while there is none.
        self._live: dict[PassId, Record] | None = None
        self._running: PassId | None = None
        self._shown: dict[PassId, Record | None] = {}

        self.tree = configured(QTreeWidget(), accessibleName="Passes", uniformRowHeights=True, indentation=14)
        configured(self.tree, columnCount=2, headerHidden=True)
        header = configured(self.tree.header(), stretchLastSection=False)
        header.setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(_OUTCOME, self.fontMetrics().horizontalAdvance("888 changes") + 14)
        self.phases = {phase: QTreeWidgetItem(self.tree, [phase.value]) for phase in Phase}
        self.items = {each.id: QTreeWidgetItem(self.phases[Phase.of(each.id)], [each.id.title]) for each in PASSES}
        for item in (*self.phases.values(), *self.items.values()):
            item.setTextAlignment(_OUTCOME, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        for item in self.phases.values():
            item.setFont(_NAME, font(bold=True))
        self.phases[Phase.FUSE].setExpanded(True)
        self.back_button = button("Back to the result", lambda: self.document.show_step(None), look=Look.LINK)
        self.back_button.hide()
        as_card(self, row(heading("Passes"), None, self.back_button), (self.tree, 1), spacing=4)
        self.setMinimumWidth(theme.lines(16))

        self.tree.itemChanged.connect(self._switch)
        self.tree.itemExpanded.connect(self._list_notes)
        self.tree.itemSelectionChanged.connect(self._pick)
        self.tree.itemClicked.connect(self._unfold_phase)
        services.runner.posted.connect(self._follow)
        services.runner.busy_changed.connect(self._end)
        self.document.listen(self._show_choice, Change.STEP)

    def release(self) -> None:
        self._shown = {}

    def _records(self) -> dict[PassId, Record]:
        if self._live is not None:
            return self._live
        run = self.document.current
        return {record.pass_id: record for record in run.records} if run else {}

    def _pass_of(self, item: QTreeWidgetItem) -> Pass[Any] | None:
        """None for a phase."""
        return next((each for each in PASSES if any(self.items[each.id] is own for own in (item, item.parent()))), None)

    def refresh(self) -> None:
        recipe, records = self.document.recipe, self._records()
        with silenced(self.tree):
            for pass_ in PASSES:
                item, record = self.items[pass_.id], records.get(pass_.id)
                can_switch = bool(pass_.switch and pass_.applies(recipe))
                is_idle = record is not None and pass_.enabled(recipe) and not (record.notes or record.findings)
                item.setHidden(is_idle or not (record or pass_.applies(recipe)))
                item.setCheckState(_NAME, Qt.CheckState.Checked if pass_.enabled(recipe) else Qt.CheckState.Unchecked)
                if not can_switch:
                    item.setData(_NAME, Qt.ItemDataRole.CheckStateRole, None)
                item.setToolTip(_NAME, tip("Click to see the graph before and after it." if record else ""))
                self._fill(pass_.id, record)
            for phase in Phase:
                self._fill_phase(phase, [record for record in records.values() if Phase.of(record.pass_id) is phase])

    def _fill_phase(self, phase: Phase, records: list[Record]) -> None:
        item = self.phases[phase]
        if self._running and Phase.of(self._running) is phase:
            _show_outcome(item, "running", Tone.LINK)
        elif warnings := _warnings(records):
            _show_outcome(item, counted(warnings, "warning"), Tone.WARNING)
        else:
            _show_outcome(item, "✓" if records else "", Tone.GOOD)

    def _fill(self, pass_id: PassId, record: Record | None) -> None:
        item = self.items[pass_id]
        if record is None:
            _show_outcome(item, "running" if pass_id is self._running else "", Tone.LINK)
        elif warnings := _warnings([record]):
            _show_outcome(item, counted(warnings, "warning"), Tone.WARNING)
        else:
            changes = len(record.notes_of(NoteKind.CHANGED))
            _show_outcome(item, counted(changes, "change") if changes else "none")
        item.setToolTip(_OUTCOME, _time_text(record) if record else "")
        if pass_id not in self._shown or self._shown[pass_id] is not record:
            self._shown[pass_id] = record
            item.takeChildren()
            item.setExpanded(False)
        policy = QTreeWidgetItem.ChildIndicatorPolicy
        has_lines = record and (record.notes or record.findings)
        item.setChildIndicatorPolicy(policy.ShowIndicator if has_lines else policy.DontShowIndicator)

    def _list_notes(self, item: QTreeWidgetItem) -> None:
        pass_ = self._pass_of(item)
        record = self._shown.get(pass_.id) if pass_ else None
        if record is None or item.childCount():
            return
        lines = _lines_of(record)
        if len(lines) > _MOST_NOTES:
            lines[_MOST_NOTES:] = [_Line(f"{len(lines) - _MOST_NOTES} more are in the report", (), Tone.QUIET)]
        with silenced(self.tree):
            for line in lines:
                child = QTreeWidgetItem(item, [line.text])
                child.setFirstColumnSpanned(True)
                child.setForeground(_NAME, line.tone.colour)
                child.setToolTip(_NAME, tip(line.text))
                child.setData(_NAME, _NODES, list(line.nodes))

    def _unfold_phase(self, item: QTreeWidgetItem) -> None:
        if item.parent() is None:
            item.setExpanded(not item.isExpanded())

    def _switch(self, item: QTreeWidgetItem) -> None:
        if (pass_ := self._pass_of(item)) and pass_.switch:
            self.services.edits.set_values({pass_.switch: item.checkState(_NAME) == Qt.CheckState.Checked})
            # A refused edit changes no recipe, and the box must still go back.
            self.invalidate()

    def _pick(self) -> None:
        item = next(iter(self.tree.selectedItems()), None)
        pass_ = self._pass_of(item) if item else None
        self.document.show_step(pass_.id if pass_ and self._shown.get(pass_.id) else None)
        if item and (nodes := item.data(_NAME, _NODES)):
            self.document.select([nodes])

    def _show_choice(self) -> None:
        self.back_button.setVisible(self.document.step is not None)
        if not self.document.step:
            with silenced(self.tree):
                self.tree.clearSelection()
            self.tree.viewport().update()

    def _follow(self, event: object) -> None:
        if isinstance(event, PassStarted):
            if event.pass_id is PASSES[0].id:
                self._live = {}
            self._running = event.pass_id
        elif isinstance(event, Record) and self._live is not None:
            self._live[event.pass_id], self._running = event, None
        self.invalidate()

    def _end(self) -> None:
        if self._live is not None and not self.services.runner.busy:
            self._live = self._running = None
            self.invalidate()
