"""Adding samples, and reading them again when their settings change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qtquant.errors import QtquantError
from qtquant.files import INDEX_SUFFIXES, JSON_LINES_SUFFIXES
from qtquant.findings import Code
from qtquant.gui import dialogs
from qtquant.gui.banner import Offer
from qtquant.gui.edits import Edits
from qtquant.gui.notices import Notices
from qtquant.gui.runner import Runner
from qtquant.gui.window import Window
from qtquant.session import Role
from qtquant.workspace import jobs
from qtquant.workspace.document import Change, Document
from qtquant.workspace.state import DataInfo

_FILTERS = "Samples (*.npz *.npy *.csv *.tsv *.txt *.jsonl *.ndjson *.yaml *.yml *.json);;All files (*)"
_PURPOSES = {Role.CALIBRATION: "calibrate", Role.EVALUATION: "measure"}


def is_tokenizer(path: Path) -> bool:
    return path.suffix.lower() == ".json" and "tokenizer" in path.name.lower()


def holds_samples(path: Path) -> bool:
    if path.is_dir():
        return not (path / "saved_model.pb").exists()
    suffixes = (".npz", ".npy", ".csv", ".tsv", ".txt", *JSON_LINES_SUFFIXES, *INDEX_SUFFIXES)
    return path.suffix.lower() in suffixes and not is_tokenizer(path)


def _is_of_tokenizer(error: QtquantError) -> bool:
    return error.finding.code in (Code.NO_TOKENIZER, Code.BAD_TOKENIZER)


class _WaitingText(NamedTuple):
    """Samples of text that wait for another tokenizer."""

    add_again: Callable[[], None]
    failed_tokenizer: str | None


class SampleSets:
    def __init__(
        self,
        window: Window,
        document: Document,
        runner: Runner,
        notices: Notices,
        edits: Edits,
        *,
        changed: Callable[[], None],
    ) -> None:
        self._window, self._document, self._runner, self._notices = window, document, runner, notices
        self._edits, self._changed = edits, changed
        self._waiting: _WaitingText | None = None
        document.listen(self._stop_waiting, Change.SOURCE)
        document.listen(self._follow_settings, Change.RECIPE)

    def choose(self, role: Role) -> None:
        window, title = self._window, f"Choose a folder or a file of samples to {_PURPOSES[role]} on"
        chosen = window.remembering_folder(partial(self.add, role, then=self._measure_on_split))
        dialogs.choose_file_or_folder(window, title, window.folder, _FILTERS, chosen)

    def offers_for(self, error: QtquantError) -> list[Offer]:
        return [Offer("Choose the tokenizer…", self.choose_tokenizer)] if _is_of_tokenizer(error) else []

    def choose_tokenizer(self) -> None:
        window, opened = self._window, self._document.opened
        assert opened is not None
        filters = "Tokenizers (*.json);;All files (*)"
        dialogs.choose_file(
            window, "Choose the model's tokenizer.json", opened.path.parent, filters, self.use_tokenizer
        )

    def use_tokenizer(self, path: Path) -> None:
        tokenizer = str(path.absolute())
        if tokenizer != self._document.recipe.data.tokenizer:
            self._edits.set_values({"data.tokenizer": tokenizer})
        elif self._waiting:
            # The file may have been mended.
            self._waiting.add_again()
        elif self._document.data:
            self.read_again()

    def _stop_waiting(self) -> None:
        self._waiting = None

    def add_dropped(self, paths: Sequence[Path]) -> None:
        self.add_all(self._by_role(paths), then=self._measure_on_split)

    def read_named(self, dropped: Sequence[Path]) -> None:
        """The sets that a document names when it has just been opened. A dropped set takes the place of one."""
        self.add_all(self._on_disk() | self._by_role(dropped), then=self._measure_on_split if dropped else None)

    def _measure_on_split(self) -> None:
        """A set that has its own part to measure on serves both roles, unless another measures already."""
        calibration = self._document.data.get(Role.CALIBRATION)
        is_split = calibration and any(finding.code is Code.SPLIT_SET for finding in calibration.findings)
        if calibration and is_split and Role.EVALUATION not in self._document.data:
            self.add(Role.EVALUATION, calibration.version.path)
        else:
            self._changed()

    def _on_disk(self) -> dict[Role, Path]:
        return {role: path for role, path in self._document.inputs().data.items() if path.exists()}

    def _by_role(self, dropped: Sequence[Path]) -> dict[Role, Path]:
        """One set calibrates, unless one already does. Of two, the first does."""
        if len(dropped) == 1 and Role.CALIBRATION in self._on_disk():
            return {Role.EVALUATION: dropped[0]}
        return dict(zip(Role, dropped, strict=False))

    def add_all(self, data: Mapping[Role, Path], then: Callable[[], None] | None = None) -> None:
        """One set after another, so that a failure ends it."""
        if not data:
            (then or self._changed)()
            return
        (role, path), *others = data.items()
        self.add(role, path, then=lambda: self.add_all(dict(others), then))

    def add(self, role: Role, path: Path, then: Callable[[], None] | None = None) -> None:
        def added(info: DataInfo) -> None:
            self._take(role, info)
            calibration = self._document.data.get(Role.CALIBRATION)
            if role is Role.EVALUATION and calibration and calibration.held_out:
                # None need be kept back now.
                self.read_again()
            (then or self._changed)()
            self._follow_settings()

        def failed(error: QtquantError) -> None:
            if _is_of_tokenizer(error):
                self._waiting = _WaitingText(partial(self.add, role, path, then), inputs.recipe.data.tokenizer)
            self._runner.failed.emit(error)

        self._stop_waiting()
        inputs = self._document.inputs()
        inputs = replace(inputs, data={**inputs.data, role: path})
        self._runner.submit(jobs.open_data, inputs, role, done=added, failed=failed, key=role)

    def forget_evaluation(self) -> None:
        self._document.remove_data(Role.EVALUATION)
        # Some of the calibration samples may be kept back in their place.
        self.read_again()

    def _take(self, role: Role, info: DataInfo) -> None:
        self._document.set_data(role, info)
        self._notices.clear_error()

    def _follow_settings(self) -> None:
        if self._waiting and self._waiting.failed_tokenizer != self._document.recipe.data.tokenizer:
            self._waiting.add_again()
        elif not all(info.is_read_with(self._document.recipe) for info in self._document.data.values()):
            self._window.banner.hide()
            self.read_again()

    def read_again(self) -> None:
        inputs = self._document.inputs()

        def read(infos: dict[Role, DataInfo]) -> None:
            # Other samples may have been added while this waited its turn.
            if self._document.inputs().data != inputs.data:
                self.read_again()
                return
            for role, info in infos.items():
                self._take(role, info)
            self._changed()

        self._runner.submit(jobs.open_all_data, inputs, done=read, key=jobs.open_all_data)
