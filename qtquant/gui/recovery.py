"""A copy of unsaved work, kept up to date, for the next window to offer if this one does not close properly."""

import secrets
import shutil
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, QTimer

from qtquant.errors import FileError, QtquantError
from qtquant.gui.banner import Banner, Offer
from qtquant.gui.runner import Runner
from qtquant.workspace.document import Change, Document
from qtquant.workspace.project.archive import SUFFIX
from qtquant.workspace.project.saving import save_project

# A burst of edits is written once.
_QUIET_MS = 1500


def _lock_of(folder: Path) -> QLockFile:
    lock = QLockFile(str(folder / "lock"))
    # However old it is, it holds for as long as its process lives.
    lock.setStaleLockTime(0)
    return lock


class Recovery(QObject):
    """Each window has a folder of its own under `root`, locked while it lives, with at most one project in it."""

    def __init__(self, root: Path, document: Document, runner: Runner, banner: Banner) -> None:
        super().__init__(runner)
        self._root, self._document, self._runner, self._banner = root, document, runner, banner
        self._folder = root / secrets.token_hex(8)
        self._lock = _lock_of(self._folder)
        self._has_failed = False
        # Opening a model hides the offer, which after a launch with a model nobody has seen. It is made once more.
        self._offer_again: Callable[[], None] | None = None
        document.listen(self._repeat_offer, Change.SOURCE)
        self.timer = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self.timer.timeout.connect(self._keep)
        document.listen(self.timer.start, Change.SOURCE, Change.DATA, Change.RECIPE, Change.RUNS, Change.SAVED)

    def offer_what_was_left(self, recover: Callable[[Path, Callable[[], None]], None], again: bool = False) -> None:
        """The latest first. `recover` opens a project, and calls back once it has."""
        left = [path for path in self._root.glob(f"*/*{SUFFIX}") if _lock_of(path.parent).tryLock(0)]
        self._offer_again = partial(self.offer_what_was_left, recover, again=True) if left and not again else None
        if not left:
            return
        path = max(left, key=lambda path: path.stat().st_mtime)
        time = datetime.fromtimestamp(path.stat().st_mtime)

        def accept() -> None:
            self._offer_again = None
            recover(path, partial(self._take_over, path))

        def discard() -> None:
            shutil.rmtree(path.parent, ignore_errors=True)
            self.offer_what_was_left(recover)

        self._banner.tell(
            f"qtquant did not close properly. It kept your unsaved work on {path.stem}, from {time:%Y-%m-%d %H:%M}.",
            offers=[Offer("Recover it", accept), Offer("Discard", discard)],
        )

    def _repeat_offer(self) -> None:
        if self._offer_again:
            self._offer_again()

    def _take_over(self, path: Path) -> None:
        """The recovered copy serves until ours is written. It lies as deep, so its relative paths still hold."""
        if self._prepare():
            path.replace(self._folder / path.name)
            shutil.rmtree(path.parent, ignore_errors=True)

    def _prepare(self) -> bool:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self._fail(FileError(f"{self._root}: {error.strerror}"))
            return False
        return self._lock.isLocked() or self._lock.tryLock(0)

    def _keep(self) -> None:
        if not self._document.has_unsaved_work:
            self._remove_all_but(None)
        elif self._prepare():
            path = self._folder / f"{self._document.stem}{SUFFIX}"
            done = partial(self._remove_all_but, path)
            self._runner.submit(
                save_project, self._document.project(), path, done=done, failed=self._fail, key=self, writes=path
            )

    def _remove_all_but(self, kept: Path | None, *_: object) -> None:
        for path in self._folder.glob(f"*{SUFFIX}"):
            # The work may have been saved while its copy was written.
            if path != kept or not self._document.has_unsaved_work:
                path.unlink(missing_ok=True)

    def _fail(self, error: QtquantError) -> None:
        if not self._has_failed:
            self._banner.tell(f"Unsaved work cannot be kept against a crash: {error}")
        self._has_failed = True

    def close(self, *, keep: bool) -> None:
        self.timer.stop()
        self._lock.unlock()
        if not keep:
            shutil.rmtree(self._folder, ignore_errors=True)
