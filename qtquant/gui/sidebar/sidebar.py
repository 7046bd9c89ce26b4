"""The sidebar's parts, put together."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QLayout, QWidget

from qtquant.gui import theme
from qtquant.gui.choices import DeviceChoice, PreprocessingChoice, PresetChoice
from qtquant.gui.facts import SUITABILITY_MARKS, model_line, split_text
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, Part, column, divider, pane, row, scrolling, styled
from qtquant.gui.services import Services
from qtquant.gui.settings.fold import Fold, form_of
from qtquant.gui.settings.rules import Rules
from qtquant.gui.sidebar.run_list import RunList
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import Label, Mark, caption, command_button, sentence, tip
from qtquant.recipe import Recipe
from qtquant.recipe.data import USUAL_HOLDOUT
from qtquant.workspace.differences import differing_keys
from qtquant.workspace.document import Change
from qtquant.workspace.preprocessing import suitability
from qtquant.workspace.titles import SIZE_KEYS, budget_text

# These have a control of their own, outside the folds.
_IN_SIGHT = ("data.preprocessing", "device.board", *SIZE_KEYS)
_SIDE_MARGIN = 14
_RESERVES = "The rest of the board's flash and RAM is set aside for the runtime and your application."


def _keys(*sections: str) -> list[str]:
    keys = [f"{section}.{name}" for section in sections for name in type(Recipe().get(section)).model_fields]
    return [key for key in keys if key not in _IN_SIGHT]


class Sidebar(QWidget):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services, self._document = services, services.document
        self.folds: dict[str, Fold] = {}
        groups = self._model_group(), self._samples_group(), self._device_group(), self._quantization_group()
        self.settings_area = scrolling(column(*groups, None, margin=(_SIDE_MARGIN, 12), spacing=11))
        styled(self, Look.SIDEBAR).setLayout(column((self.settings_area, 1), self._foot(), spacing=0))
        # Leaves the border in sight.
        self.setContentsMargins(0, 0, 1, 0)
        self.setFixedWidth(theme.lines(18.6))

        self._document.listen(self._refresh, Change.SOURCE, Change.DATA, Change.RECIPE, Change.RUNS)
        services.editor.validity_changed.connect(self._show_problem)
        self._show_problem()

    def _group(self, title: str, *parts: Part, beside: QWidget | None = None) -> QLayout:
        return column(row(caption(title), None, *filter(None, [beside])), *parts, spacing=4)

    def _fold(self, title: str, keys: Sequence[str], content: Callable[[], QLayout] | None = None) -> Fold:
        services = self._services
        self.folds[title] = Fold(title, keys, content or partial(form_of, services.editor, keys), services.settings)
        return self.folds[title]

    def _model_group(self) -> QLayout:
        self.model_name, self.model_line = Label(bold=True), Label(tone=Tone.QUIET)
        return self._group("Model", column(self.model_name, self.model_line, spacing=2))

    def _samples_group(self) -> QLayout:
        self.samples_button = command_button(self._services.commands["calibration"], "Add…", Look.LINK)
        self.samples_line = Label()
        self.preprocessing = PreprocessingChoice(self._services)
        self._suitability_mark, self.suitability = Mark(), Label(tone=Tone.QUIET)
        self._feeding = pane(
            column(self.preprocessing, row(self._suitability_mark, (self.suitability, 1), spacing=4), spacing=4)
        )
        fold = self._fold("Reading and scoring", _keys("data", "task"))
        return self._group("Samples", self.samples_line, self._feeding, fold, beside=self.samples_button)

    def _device_group(self) -> QLayout:
        self.device = DeviceChoice(self._services)
        budgets, self.budget_line = row(), Label(tone=Tone.QUIET)
        for key in SIZE_KEYS:
            field = self._services.editor.new_field(key)
            field.show_title_inside()
            budgets.addWidget(field.widget, 1)
        fold = self._fold("Core and memory", ["target", *_keys("device", "memory")])
        return self._group("Device", self.device, budgets, self.budget_line, fold)

    def _quantization_group(self) -> QLayout:
        self.preset, self._preset_line = PresetChoice(self._services), Label(tone=Tone.QUIET)
        self.rules = Rules(self._document)
        folds = column(
            self._fold("Fusion", _keys("fuse")),
            self._fold("Calibration and rounding", _keys("quantize")),
            self._fold("Compression and training", _keys("compress", "finetune")),
            self._fold("Layer rules", ["layers"], lambda: column(self.rules)),
            spacing=1,
        )
        return self._group("Quantization", self.preset, self._preset_line, folds)

    def _foot(self) -> QLayout:
        commands = self._services.commands
        self.problem = Label(tone=Tone.BAD, wrap=True)
        self.run_button = command_button(commands["run"], look=Look.PRIMARY)
        self.run_button.setIcon(Icon.RUN.coloured("white"))
        self.tune_button = command_button(commands["tune"], "Find the best fit")
        self.run_list = RunList(self._services)
        self.restore_button = command_button(commands["restore"], "", Look.LINK)
        self.restore_button.setToolTip(tip("The settings above differ from those of the run that is shown."))
        buttons = row((self.run_button, 1), self.tune_button)
        policy = self.restore_button.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.restore_button.setSizePolicy(policy)
        runs = self._group("Runs", self.run_list, beside=self.restore_button)
        return column(divider(), column(self.problem, buttons, runs, margin=(_SIDE_MARGIN, 9), spacing=9), spacing=0)

    def _show_problem(self) -> None:
        problem = self._services.editor.problem
        self.problem.setText(sentence(str(problem or "")))
        self.problem.setVisible(problem is not None)

    def _refresh(self) -> None:
        document = self._document
        if document.opened is None:
            return
        self.model_name.say(document.opened.path.name, explanation=str(document.opened.path))
        self.model_line.say(model_line(document))
        self._show_samples()
        self._preset_line.say(self.preset.description)
        if board := document.recipe.device.found_board():
            whole = f"of the board's {budget_text(board.flash)} and {budget_text(board.ram)}"
            self.budget_line.say(whole, explanation=_RESERVES)
        else:
            self.budget_line.say("The most that the model may take")
        self._show_counts()
        run = document.current
        is_changed = bool(run and run.recipe and differing_keys(document.recipe, run.recipe))
        self.restore_button.setText(f"Back to run {run.id}'s settings" if run else "")
        self.restore_button.setVisible(is_changed)

    def _show_samples(self) -> None:
        document = self._document
        paths = "\n".join(str(info.version.path) for info in document.data.values())
        self.samples_line.say(split_text(document), Tone.PLAIN if document.data else Tone.QUIET, explanation=paths)
        self.samples_button.setText("Change…" if document.data else "Add…")
        self._feeding.setVisible(bool(document.data))
        standing = suitability(document)
        self._suitability_mark.show_icon(*SUITABILITY_MARKS[standing])
        self.suitability.say(standing.value if standing else "Not checked yet")

    def _show_counts(self) -> None:
        recipe = self._document.recipe
        preset = Recipe.preset(recipe.nearest_preset()[0])
        differing = set(differing_keys(recipe, preset)) - {"target"}
        if recipe.data.holdout not in (0, USUAL_HOLDOUT):
            differing.add("data.holdout")
        for fold in self.folds.values():
            fold.show_count(len(recipe.layers) if "layers" in fold.keys else len(differing.intersection(fold.keys)))
