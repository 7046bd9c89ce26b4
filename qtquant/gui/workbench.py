"""The parts of the window, put together."""

import tempfile
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog

from qtquant.errors import QtquantError, internal_error
from qtquant.gui.activity import Activity
from qtquant.gui.command_table import command_table
from qtquant.gui.commands import Commands
from qtquant.gui.edits import Edits
from qtquant.gui.exports import Exports
from qtquant.gui.files import Files
from qtquant.gui.header import Header
from qtquant.gui.layouts import GAP, Look, column, pane, row
from qtquant.gui.menus import Menus
from qtquant.gui.notices import Notices
from qtquant.gui.page import Page
from qtquant.gui.pages import Pages
from qtquant.gui.ranking import IdleRanking
from qtquant.gui.recovery import Recovery
from qtquant.gui.runner import Runner
from qtquant.gui.runs import Runs
from qtquant.gui.sample_sets import SampleSets
from qtquant.gui.services import Services
from qtquant.gui.settings.editor import SettingsEditor
from qtquant.gui.sidebar.sidebar import Sidebar
from qtquant.gui.turns import Turns
from qtquant.gui.verdict import VerdictBar
from qtquant.gui.window import Window
from qtquant.measure.run import RunId
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.state import OpenedModel
from qtquant.workspace.store import Store

# How long the workers must have been idle before the store is tidied.
_TIDY_AFTER_MS = 300


class Workbench:
    def __init__(self, window: Window, recovery_folder: Path) -> None:
        self.window, self.document = window, Document()
        self._scratch = tempfile.TemporaryDirectory(prefix="qtquant-store-", ignore_cleanup_errors=True)
        self.store = Store(Path(self._scratch.name))
        self._tidy_timer = QTimer(window, singleShot=True, interval=_TIDY_AFTER_MS)
        # For what the user waits for; for layouts and previews; and for what nobody has asked for.
        self.runner, self.viewer, self.chores = (Runner(self.store, window) for _ in range(3))
        self.turns = Turns(window)
        # The user has agreed to close the window.
        self._leaving = False
        self._shown_model: OpenedModel | None = None
        self._shown_run_id: RunId | None = None

        self._build_actions()
        self.recovery = Recovery(recovery_folder, self.document, self.chores, window.banner)
        self._build_parts()
        self._connect()
        self._update()
        self.recovery.offer_what_was_left(self.files.recover)
        window.serve_requests(self.files.serve)
        self.viewer.submit(jobs.warm_up)

    def _build_actions(self) -> None:
        window, document, runner = self.window, self.document, self.runner
        self.notices: Notices = Notices(window, apply=lambda remedy: self.edits.apply(remedy))
        self.runs = Runs(
            window,
            document,
            runner,
            self.notices,
            read_samples_again=lambda: self.sample_sets.read_again(),
        )
        self._ranking = IdleRanking(document, runner, self.chores)
        self.edits = Edits(document, self.notices, run=self.runs.run)
        self.editor = SettingsEditor(document)
        self.sample_sets: SampleSets = SampleSets(
            window, document, runner, self.notices, self.edits, changed=self.runs.measure_stale
        )
        self.files = Files(window, document, runner, self.notices, self.sample_sets, self.edits, run=self.runs.run)
        self.exports = Exports(window, document, runner, self.notices, shown_picture=lambda: self.pages.shown_picture())
        self.commands = Commands(window, command_table(self), before_each=self.editor.commit)
        self.menus = Menus(window, self.commands, self.edits)

    def _build_parts(self) -> None:
        window = self.window
        services = Services(
            self.document,
            self.runner,
            self.viewer,
            self.turns,
            self.commands,
            self.menus,
            self.edits,
            self.editor,
            window.settings,
        )
        self.sidebar = Sidebar(services)
        self.verdict = VerdictBar(services)
        self.pages: Pages = Pages(services)
        self.header = Header(services, window, self.pages, self.sidebar.width())
        self.activity = Activity(window, self.runner, self.commands["stop"], self.sidebar.width())
        right = column(self.verdict, (self.pages, 1), margin=GAP, spacing=GAP)
        self._workspace = pane(row(self.sidebar, (right, 1), spacing=0), Look.CANVAS)
        window.body.insertWidget(0, self.header)
        window.stack.addWidget(self._workspace)

    @property
    def runners(self) -> tuple[Runner, ...]:
        return self.runner, self.viewer, self.chores

    @property
    def busy(self) -> bool:
        return self.turns.busy or any(runner.busy for runner in self.runners)

    def _connect(self) -> None:
        document = self.document
        self.window.may_close = self._may_close
        for runner in self.runners:
            runner.failed.connect(self.fail)
            runner.busy_changed.connect(self._tidy_timer.start)
        self._tidy_timer.timeout.connect(self._free_unused)
        document.listen(self._tidy_timer.start, Change.RUNS, Change.SAVED)
        self.runner.write_stopped.connect(
            lambda path: self.fail(QtquantError(f"writing {path.name} was stopped before it had finished"))
        )
        self.runner.stopped.connect(lambda: self.notices.remark("Stopped."))
        self.runner.busy_changed.connect(self._leave_once_written)
        self.runner.busy_changed.connect(self._update)
        self.editor.validity_changed.connect(self._update)
        self.pages.page_changed.connect(lambda: self.verdict.show_in_full(self.pages.page is Page.SUMMARY))
        document.listen(self._update, *Change)
        document.listen(self._close_what_is_outdated, Change.RUNS)

    def _close_what_is_outdated(self) -> None:
        """An open menu is about the run that was current, and a dialog about the model that was open."""
        document = self.document
        run_id = document.current.id if document.current else None
        is_other_model, is_other_run = document.opened is not self._shown_model, run_id != self._shown_run_id
        self._shown_model, self._shown_run_id = document.opened, run_id
        if is_other_model or is_other_run:
            self.menus.of_run.hide()
        if is_other_model:
            for dialog in self.window.findChildren(QDialog):
                dialog.reject()

    def _update(self) -> None:
        document = self.document
        self.commands.update()
        self.window.stack.setCurrentWidget(self._workspace if document.opened else self.window.welcome)
        path = document.path or (document.opened and document.opened.path)
        self.window.setWindowTitle(f"{path.name}[*] – qtquant" if path else "qtquant[*]")
        self.window.setWindowModified(document.has_unsaved_work)

    def _free_unused(self) -> None:
        if not any(runner.busy for runner in self.runners):
            self.store.free_unused()

    def fail(self, error: QtquantError) -> None:
        # A window that was waiting to close stays, so that the error is seen.
        self._leaving = False
        self.notices.fail(error, *self.sample_sets.offers_for(error))

    def report_bug(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self.fail(error if isinstance(error, QtquantError) else internal_error(error))

    def _may_close(self) -> bool:
        def leave() -> None:
            self._leaving = True
            self.window.close()

        if self.document.has_unsaved_work and not self._leaving:
            self.files.if_nothing_is_lost(leave)
            return False
        if self.runner.has_files_to_write:
            self._leaving = True
            self.runner.abandon()
            self.notices.remark("Closing once the files are written…")
            return False
        self.shut_down()
        return True

    def _leave_once_written(self) -> None:
        if self._leaving and not self.runner.busy:
            self.window.close()

    def shut_down(self) -> None:
        """Unsaved work stays recoverable, unless the user has let it go."""
        self._tidy_timer.stop()
        self.turns.clear()
        for runner in self.runners:
            runner.close()
        self.recovery.close(keep=self.document.has_unsaved_work and not self._leaving)
        self._scratch.cleanup()
