"""What is worth a look, each with a button for what would help."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from qtquant.findings import Remedy
from qtquant.gui.icons import Icon
from qtquant.gui.layouts import Look, as_card, clear, column, divider, pane, row, scrolling
from qtquant.gui.page import Page
from qtquant.gui.services import Services
from qtquant.gui.theme import Tone
from qtquant.gui.widgets import (
    Label,
    Mark,
    button,
    command_button,
    enabled_with,
    heading,
    menu_button,
    sentence,
    without_mnemonic,
)
from qtquant.recipe.assignments import remedy_text
from qtquant.wording import counted
from qtquant.workspace.topics import NextStep, Topic

_LONGEST_TITLE = 34
_MOST_LISTED = 40
_COMMANDS = {
    NextStep.FIND_FIT: "tune",
    NextStep.ADD_SAMPLES: "calibration",
    NextStep.RANK_LAYERS: "rank",
    NextStep.SHOW_SAMPLES: Page.SAMPLES.command,
}


def _is_answer(remedy: Remedy) -> bool:
    """Whether it says what the model's task is."""
    return "task.kind" in remedy.values


def topic_buttons(services: Services, topic: Topic, first_look: Look | None = None) -> list[QPushButton]:
    """One for its first remedy, with a menu of any others, and one for its next step."""
    buttons = []
    if topic.remedies and _is_answer(topic.remedies[0]):
        buttons.append(_remedy_menu(services, "What is this model?", topic.remedies))
    elif topic.remedies:
        buttons.append(_remedy_button(services, topic.remedies[0], first_look))
        if others := topic.remedies[1:]:
            buttons.append(_remedy_menu(services, "Other fixes", others))
    if step := topic.next_step:
        buttons.append(command_button(services.commands[_COMMANDS[step]], step.value, None if buttons else first_look))
    return buttons


def _remedy_button(services: Services, remedy: Remedy, look: Look | None) -> QPushButton:
    title = remedy.title if len(remedy.title) <= _LONGEST_TITLE else "Apply the fix"
    explanation = remedy_text(remedy.title, remedy.values) if remedy.values else remedy.title
    if services.edits.runs_after(remedy):
        explanation += "\n\nIt then runs again."
    widget = button(without_mnemonic(title), partial(services.edits.follow_advice, remedy), explanation, look)
    return _waiting_for_run(services, remedy, widget)


def _remedy_menu(services: Services, title: str, remedies: Sequence[Remedy]) -> QPushButton:
    menu = QMenu()
    for remedy in remedies:
        menu.addAction(without_mnemonic(remedy.title), partial(services.edits.follow_advice, remedy))
    widget = menu_button(title, menu)
    menu.setParent(widget, menu.windowFlags())
    return _waiting_for_run(services, remedies[0], widget)


def _waiting_for_run(services: Services, remedy: Remedy, widget: QPushButton) -> QPushButton:
    """A button that starts a run is enabled only when Run is."""
    return enabled_with(widget, services.commands["run"]) if services.edits.runs_after(remedy) else widget


class TopicRow(QWidget):
    def __init__(self, services: Services, topic: Topic) -> None:
        super().__init__()
        self._services, self.topic = services, topic
        if topic.is_warning:
            mark = Mark(Icon.WARNING, Tone.WARNING)
        else:
            mark = Mark(Icon.GOOD, Tone.GOOD) if topic.is_good_news else Mark(Icon.NOTE)
        self.text = Label(_as_sentence(topic.texts[0]), wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons = topic_buttons(services, topic)
        links = []
        if len(topic.texts) > 1:
            self._more = button(f"{len(topic.texts) - 1:,} more like it", self._list_all, look=Look.LINK)
            links.append(self._more)
        if topic.layers:
            title = "Show the layer" if len(topic.layers) == 1 else f"Show the {len(topic.layers):,} layers"
            links.append(button(title, self._show_layers, look=Look.LINK))
        texts = column(self.text, *([row(*links, None)] if links else []), spacing=1)
        marked_texts = row(column(mark, None), (texts, 1), spacing=7)
        centred = column(None, marked_texts, None, spacing=0)
        self.setLayout(row((centred, 1), *self.buttons, margin=(0, 5), spacing=7))

    def _list_all(self) -> None:
        texts = list(map(_as_sentence, self.topic.texts[:_MOST_LISTED]))
        if rest := len(self.topic.texts) - len(texts):
            texts.append(f"The report has {rest:,} more.")
        self.text.setText("\n".join(texts))
        self._more.hide()

    def _show_layers(self) -> None:
        self._services.document.select([(name,) for name in self.topic.layers])
        self._services.show_page(Page.GRAPH if len(self.topic.layers) == 1 else Page.LAYERS)


def _as_sentence(text: str) -> str:
    return sentence(text) + ("" if text.endswith((".", "?")) else ".")


class TopicsCard(QWidget):
    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services = services
        self.rows: list[TopicRow] = []
        self._count = Label(tone=Tone.QUIET)
        self._list = column(spacing=0)
        self._area = scrolling(column(self._list, None, spacing=0))
        as_card(self, row(heading("Worth a look"), self._count, None, spacing=10), (self._area, 1), spacing=5)

    def show_topics(self, topics: Sequence[Topic]) -> None:
        if self.rows and list(topics) == [each.topic for each in self.rows]:
            return
        clear(self._list)
        self.rows = [TopicRow(self._services, topic) for topic in topics]
        for each in self.rows:
            self._list.addWidget(divider())
            self._list.addWidget(each)
        if not topics:
            self._list.addWidget(divider())
            self._list.addWidget(
                pane(row(Mark(Icon.GOOD, Tone.GOOD), Label("Nothing stands out."), None, margin=(0, 6)))
            )
        warnings = sum(topic.is_warning for topic in topics)
        counts = [
            counted(count, noun) for count, noun in ((warnings, "warning"), (len(topics) - warnings, "note")) if count
        ]
        self._count.say(", ".join(counts))
