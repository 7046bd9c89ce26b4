"""The status bar: the current run's headline figures, its findings, and the job in progress."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressBar, QStatusBar, QToolButton

from qtquant.findings import Severity
from qtquant.gui.runner import Runner
from qtquant.gui.widgets import ElidedLabel, configured
from qtquant.measure.figures import HEADLINE_FIGURES
from qtquant.measure.measurement import Measurement
from qtquant.wording import counted
from qtquant.workspace.document import Change, Document


def _headline(before: Measurement, after: Measurement) -> str:
    parts = []
    for figure in HEADLINE_FIGURES:
        texts = [figure.text(side) for side in (before, after) if figure.of(side) is not None]
        if texts:
            parts.append(f"{figure.title} {' → '.join(texts)}")
    return "   ·   ".join(parts)


class Status:
    def __init__(self, bar: QStatusBar, document: Document, runner: Runner, show_warnings: Callable[[], None]) -> None:
        self._document, self._runner = document, runner
        self.summary, self.task = ElidedLabel(), ElidedLabel(quiet=True)
        self.progress = configured(QProgressBar(textVisible=False), accessibleName="Progress")
        self.progress.setFixedSize(140, 10)
        self.warnings = configured(QToolButton(autoRaise=True), visible=False)
        self.warnings.clicked.connect(show_warnings)
        bar.setSizeGripEnabled(False)
        bar.setContentsMargins(6, 0, 6, 0)
        bar.addWidget(self.summary, 1)
        for widget in (self.task, self.progress, self.warnings):
            bar.addPermanentWidget(widget)
        runner.began.connect(self._begin)
        runner.advanced.connect(self._advance)
        runner.busy_changed.connect(self._show_activity)
        runner.stopped.connect(lambda: bar.showMessage("Stopped", 3000))
        document.listen(self._refresh, Change.RUNS)
        self._show_activity()

    def _begin(self, task: str) -> None:
        self.task.setText(task)
        self.progress.setRange(0, 0)

    def _advance(self, done: int, total: int) -> None:
        self.progress.setRange(0, total)
        self.progress.setValue(done)

    def _show_activity(self) -> None:
        for widget in (self.task, self.progress):
            widget.setVisible(self._runner.busy)
        if not self._runner.busy:
            self._begin("")

    def _refresh(self) -> None:
        run, baseline = self._document.current, self._document.baseline
        if run is None:
            self.summary.setText("")
            self.warnings.hide()
            return
        self.summary.setText(_headline(baseline.measurement if baseline else run.original, run.measurement))
        findings = run.findings_beside_verdict
        if warnings := [finding for finding in findings if finding.severity is not Severity.NOTE]:
            self.warnings.setText(f"⚠ {counted(len(warnings), 'warning')}")
        else:
            self.warnings.setText(counted(len(findings), "note"))
        self.warnings.setVisible(bool(findings))
