"""The Start page: the samples as the model will see them, and how they are fed to it."""

from collections import Counter
from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLayout, QRadioButton, QStackedWidget, QWidget

from qtquant.findings import distinct
from qtquant.gui import theme
from qtquant.gui.choices import DeviceChoice
from qtquant.gui.facts import SUITABILITY_MARKS
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import GAP, Look, as_card, clear, column, divider, pane, row
from qtquant.gui.services import Services
from qtquant.gui.settings.fold import form_of
from qtquant.gui.theme import Tone
from qtquant.gui.views.pane import Pane
from qtquant.gui.views.pictures import paint_input, write
from qtquant.gui.views.topics import TopicsCard
from qtquant.gui.widgets import Label, Mark, command_button, heading, paint_bar
from qtquant.session import Role
from qtquant.session.advice import preset_advice
from qtquant.wording import listed, number_text
from qtquant.workspace.document import Change
from qtquant.workspace.preprocessing import Feeding, feedings, suitability, takes_pixels
from qtquant.workspace.state import DataInfo
from qtquant.workspace.titles import room_text
from qtquant.workspace.topics import gathered

_FORMS = (
    "Images, with a subfolder for each class if you have labels\n"
    "A YOLO, COCO or VOC data set, or images with masks\n"
    "Sentences in a .txt, .csv or .jsonl file\n"
    "Or an .npz, .npy or .csv file of numbers"
)


class Thumbnails(QWidget):
    """As many as there is room for."""

    def __init__(self) -> None:
        super().__init__(accessibleName="Some of the samples")
        self.info: DataInfo | None = None

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.info is None or not self.info.thumbnails:
            return
        views, gap = self.info.thumbnails, 8
        has_titles = any(view.label is not None for view in views)
        title_height = theme.lines(1.2) if has_titles else 0
        is_text = views[0].text is not None
        aspect = 3.4 if is_text else 1 if views[0].is_image else 1.8
        rows = max(round(self.height() / (theme.lines(4.2 if is_text else 6) + title_height + gap)), 1)
        height = (self.height() + gap) / rows - gap - title_height
        columns = max(round((self.width() + gap) / (height * aspect + gap)), 1)
        width = (self.width() + gap) / columns - gap
        with QPainter(self) as painter:
            # Samples often come sorted by class, so those that are shown are spread over all.
            count = min(rows * columns, len(views))
            for place in range(count):
                view, (down, across) = views[place * len(views) // count], divmod(place, columns)
                area = QRectF(across * (width + gap), down * (height + title_height + gap), width, height)
                paint_input(painter, area, view)
                title = "" if view.label is None else self.info.class_name(view.label)
                under = QRectF(area.left(), area.bottom(), width, title_height)
                write(painter, under, title, theme.quiet(), Qt.AlignmentFlag.AlignHCenter)


class SplitBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(6)
        self.calibrating_share = 1.0

    def paintEvent(self, event: QPaintEvent) -> None:
        whole = QRectF(self.rect())
        cut = whole.width() * self.calibrating_share
        with QPainter(self) as painter:
            paint_bar(painter, QRectF(0, 0, max(cut - 1, 0), whole.height()), theme.BLUE)
            if self.calibrating_share < 1:
                paint_bar(painter, whole.adjusted(cut + 1, 0, 0, 0), theme.GREEN)


class SamplesCard(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.DATA)
        self.summary, self.classes = Label(tone=Tone.QUIET), Label(tone=Tone.QUIET)
        self._calibrating, self._measuring = Label(), Label()
        self._split, self.thumbnails = SplitBar(), Thumbnails()
        second_set = command_button(services.commands["evaluation"], "Measure on other samples…", Look.LINK)
        self._remove = command_button(services.commands["forget_evaluation"], "Remove the measuring set", Look.LINK)
        legend = row(
            Mark(Icon.DOT, theme.BLUE), self._calibrating, None, Mark(Icon.DOT, theme.GREEN), self._measuring, spacing=2
        )
        foot = row((self.classes, 1), self._remove, second_set)
        self._stack = QStackedWidget()
        self._stack.addWidget(self._drop_zone())
        self._stack.addWidget(pane(column(legend, self._split, 4, (self.thumbnails, 1), foot)))
        as_card(self, row(heading("Samples"), (self.summary, 1), spacing=10), (self._stack, 1), spacing=8)

    def _drop_zone(self) -> QWidget:
        texts = Label("Drop a folder of samples here", bold=True, larger=1.3), Label(_FORMS, Tone.QUIET, wrap=True)
        for label in texts:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.add_button = command_button(self.services.commands["calibration"], "Choose samples…")
        return pane(column(None, *texts, row(None, self.add_button, None), None, margin=16, spacing=12), Look.DROP)

    def refresh(self) -> None:
        document = self.document
        calibration, measuring = document.data.get(Role.CALIBRATION), document.measuring
        self._stack.setCurrentIndex(int(bool(measuring and measuring.count)))
        if measuring is None or not measuring.count:
            self.summary.say(f"{measuring.version.path.name} has not been read" if measuring else "")
            return
        shown = calibration or measuring
        low, high = shown.value_range
        if shown.texts:
            self.summary.say(f"which the model will see as {shown.tokens:,} tokens each")
        else:
            self.summary.say(f"as the model will see them, with values from {number_text(low)} to {number_text(high)}")
        self.thumbnails.info = shown
        self._remove.setVisible(Role.EVALUATION in document.data)

        calibrating = calibration.count if calibration else 0
        self._calibrating.say(
            f"{calibrating:,} to calibrate" + (f", from {calibration.version.path.name}" if calibration else "")
        )
        if Role.EVALUATION in document.data:
            self._measuring.say(f"{measuring.count:,} to measure, from {measuring.version.path.name}")
        else:
            self._measuring.say(
                "The same ones measure" if measuring is calibration else f"{measuring.count:,} kept back to measure"
            )
        total = calibrating + (0 if measuring is calibration else measuring.count)
        self._split.calibrating_share = calibrating / max(total, 1)
        self.classes.say(_labels_text(measuring, shown))
        self.update()


def _labels_text(measuring: DataInfo, shown: DataInfo) -> str:
    counts = Counter(shown.class_counts) + Counter({} if measuring is shown else measuring.class_counts)
    if len(counts) > 1 and len(set(counts.values())) == 1:
        return f"{len(counts):,} classes, {max(counts.values()):,} of each"
    if counts:
        names = listed((f"{measuring.class_name(index)} ({count:,})" for index, count in counts.most_common()), 3)
        return f"{len(counts):,} {'class' if len(counts) == 1 else 'classes'}: {names}"
    if not measuring.labelled:
        return "No labels: results are judged against the original's answers."
    return f"Labelled: {listed(measuring.class_names.values(), 6)}" if measuring.class_names else "Labelled"


class PreprocessingCard(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.DATA, Change.RECIPE)
        self.options: dict[str, QRadioButton] = {}
        self._list = column(spacing=7)
        self._mark, self._standing = Mark(), Label(tone=Tone.QUIET)
        self._for_colours = pane(form_of(services.editor, ["data.bgr"]))
        self._for_images = pane(
            column(divider(), form_of(services.editor, ["data.resize"]), self._for_colours, spacing=8)
        )
        self._explanation = Label("Feed the model as it was fed in training.", Tone.QUIET, wrap=True)
        standing = row(self._mark, (self._standing, 1), spacing=4)
        self.tokenizer_button = command_button(services.commands["tokenizer"], "Choose another tokenizer…", Look.LINK)
        parts = self._explanation, self._list, standing, row(self.tokenizer_button, None), self._for_images
        as_card(self, heading("Preprocessing"), *parts, None, spacing=8)

    def refresh(self) -> None:
        had_focus = any(option.hasFocus() for option in self.options.values())
        clear(self._list)
        self.options = {}
        group = pane(column(*map(self._option, feedings(self.document)), spacing=7))
        self._list.addWidget(group)
        if had_focus:
            next(option for option in self.options.values() if option.isChecked()).setFocus()
        info, standing = self.document.measuring, suitability(self.document)
        self._for_images.setVisible(takes_pixels(self.document))
        self.tokenizer_button.setVisible(bool(info and info.texts))
        self._for_colours.setVisible(info is None or info.has_colours)
        self._mark.show_icon(*SUITABILITY_MARKS[standing])
        self._standing.say(standing.value if standing else "It is checked on the samples")

    def _option(self, feeding: Feeding) -> QLayout:
        option = self.options[feeding.title] = QRadioButton(feeding.title)
        option.setChecked(feeding.in_use)
        option.clicked.connect(partial(self._choose, feeding))
        suggested = Label("Suggested" if feeding.suggested else "", Tone.GOOD, bold=True, larger=0.85)
        hint = row(theme.lines(1.5), Label(feeding.hint, Tone.QUIET, larger=0.9), spacing=0)
        return column(row(option, None, suggested), hint, spacing=0)

    def _choose(self, feeding: Feeding, *_: object) -> None:
        self.services.edits.set_values(feeding.values)
        # A refused choice changes no recipe, and the button must still go back.
        self.invalidate()


class DeviceCard(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.RECIPE)
        self.choice, self.room = DeviceChoice(services), Label(tone=Tone.QUIET, wrap=True)
        self.run_button = command_button(services.commands["run"], look=Look.PRIMARY)
        self.run_button.setIcon(Icon.RUN.coloured("white"))
        as_card(self, heading("Device"), self.choice, self.room, self.run_button, spacing=8)

    def refresh(self) -> None:
        board, budgets = self.document.recipe.device.found_board(), self.document.budgets
        room = room_text(budgets) if budgets else ""
        core = f"{board.core}. " if board and board.core else ""
        self.room.say(
            f"{core}The model may take {room}."
            if room
            else "Pick a board, and the result is held to its flash and RAM."
        )


class StartPage(Pane):
    def __init__(self, services: Services) -> None:
        super().__init__(services, Change.DATA, Change.RUNS, Change.RECIPE)
        self.samples, self.preprocessing = SamplesCard(services), PreprocessingCard(services)
        self.topics = TopicsCard(services)
        self.device = DeviceCard(services)
        steps = pane(column((self.preprocessing, 1), self.device, spacing=GAP))
        steps.setFixedWidth(theme.lines(20))
        self.setLayout(row((column((self.samples, 1), self.topics, spacing=GAP), 1), steps, spacing=GAP))

    def refresh(self) -> None:
        document = self.document
        assert document.opened is not None
        of_samples = [finding for info in document.data.values() for finding in info.findings]
        source = document.opened.source
        topics = gathered(distinct([*of_samples, *preset_advice(source.model, document.recipe), *source.findings]))
        self.topics.show_topics(topics)
        self.topics.setVisible(bool(topics))
        # It leads to the first run. After that, the sidebar's is enough.
        self.device.setVisible(not document.runs)
        self.topics.setFixedHeight(theme.lines(min(3 + 3.4 * len(topics), 13)))
